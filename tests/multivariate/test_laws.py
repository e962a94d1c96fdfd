"""The multivariate laws, against SciPy and mpmath."""

import itertools
import pickle
import tracemalloc

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import probgraph as pg
from probgraph import distributions as dist
from probgraph.distributions import multivariate
from tests.support import check_derivatives, run


def factor(rng, *shape):
    size = shape[-1]
    diagonal = rng.uniform(0.5, 2, shape)[..., None] * np.eye(size)
    return np.tril(rng.normal(0, 0.5, (*shape, size)), -1) + diagonal


def normal_oracle(loc, covariance):
    oracle = stats.multivariate_normal(loc, covariance)
    return oracle.logpdf, loc, covariance, oracle.entropy()


def dirichlet_oracle(concentration):
    oracle, total = stats.dirichlet(concentration), concentration.sum()
    covariance = (np.diag(oracle.mean()) - np.outer(oracle.mean(), oracle.mean())) / (total + 1)
    return lambda x: oracle.logpdf(x.T), oracle.mean(), covariance, oracle.entropy()


def multinomial_oracle(total_count, probs=None, logits=None):
    oracle = stats.multinomial(
        int(total_count), special.softmax(logits) if probs is None else probs
    )
    return oracle.logpmf, oracle.mean(), oracle.cov(), oracle.entropy()


def student_oracle(df, loc, scale_tril):
    oracle = stats.multivariate_t(loc, scale_tril @ scale_tril.T, df)
    return oracle.logpdf, loc, oracle.shape * df / (df - 2), oracle.entropy()


def tallies(total, size):
    heads = np.indices([total + 1] * (size - 1)).reshape(size - 1, -1).T
    return np.column_stack([heads, total - heads.sum(axis=1)])[heads.sum(axis=1) <= total]


def dirichlet_multinomial_oracle(total_count, concentration):
    oracle = stats.dirichlet_multinomial(concentration, int(total_count))
    entropy = stats.entropy(oracle.pmf(tallies(int(total_count), len(concentration))))
    return oracle.logpmf, oracle.mean(), oracle.cov(), entropy


def independent_oracle(loc, scale):
    oracle = stats.logistic(loc, scale)
    return lambda x: oracle.logpdf(x).sum(-1), loc, np.diag(oracle.var()), oracle.entropy().sum()


# For each law: how to draw one for a shape batch + (size,), and its oracle for one member.
LAWS = {
    "MultivariateNormalTriL": (
        lambda rng, *shape: dist.MultivariateNormalTriL(
            rng.normal(size=shape), factor(rng, *shape)
        ),
        lambda loc, scale_tril: normal_oracle(loc, scale_tril @ scale_tril.T),
    ),
    "MultivariateNormalDiag": (
        lambda rng, *shape: dist.MultivariateNormalDiag(
            rng.normal(size=shape), rng.uniform(0.1, 3, shape)
        ),
        lambda loc, scale_diag: normal_oracle(loc, np.diag(scale_diag**2)),
    ),
    "MultivariateStudentT": (
        lambda rng, *shape: dist.MultivariateStudentT(
            rng.uniform(6, 9, shape[:-1]), rng.normal(size=shape), factor(rng, *shape)
        ),
        student_oracle,
    ),
    "DirichletMultinomial": (
        lambda rng, *shape: dist.DirichletMultinomial(
            rng.integers(1, 10, shape[:-1]), rng.uniform(0.2, 4, shape)
        ),
        dirichlet_multinomial_oracle,
    ),
    "Dirichlet": (
        lambda rng, *shape: dist.Dirichlet(rng.uniform(0.5, 40, shape)),
        dirichlet_oracle,
    ),
    "Multinomial": (
        lambda rng, *shape: dist.Multinomial(
            rng.integers(5, 60, shape[:-1]), probs=special.softmax(rng.normal(size=shape), -1)
        ),
        multinomial_oracle,
    ),
    "Multinomial by logits": (
        lambda rng, *shape: dist.Multinomial(np.full(shape[:-1], 9), logits=rng.normal(size=shape)),
        multinomial_oracle,
    ),
    "Independent": (
        lambda rng, *shape: dist.Independent(
            dist.Logistic(rng.normal(size=shape), rng.uniform(1, 2, shape)), 1
        ),
        independent_oracle,
    ),
}
each_law = pytest.mark.parametrize("name", LAWS)


def example(name, *shape):
    return LAWS[name][0](np.random.default_rng(0), *shape)


def summaries(law, x):
    return [law.log_prob(x), law.mean(), law.variance(), law.stddev(), law.covariance(), law.mode()]


def test_every_law_is_listed():
    assert set(multivariate.__all__) <= {*LAWS, "HiddenMarkovModel"}  # It has its own file.


@each_law
@given(st.integers(0, 2**32), st.sampled_from([(), (2,), (2, 1)]), st.integers(2, 5))
def test_matches_scipy(name, seed, batch, size):
    make, oracle = LAWS[name]
    law = make(np.random.default_rng(seed), *batch, size)
    x = law.sample(3, seed=seed)
    assert (law.batch_shape, law.event_shape, x.shape) == (batch, (size,), (3, *batch, size))
    for index in np.ndindex(batch):
        log_prob, mean, covariance, entropy = oracle(
            **{k: v[index] for k, v in law.parameters.items()}
        )
        assert_allclose(law.log_prob(x)[:, *index], log_prob(x[:, *index]), rtol=1e-9, atol=1e-11)
        assert_allclose(law.mean()[index], mean, rtol=1e-12)
        assert_allclose(law.covariance()[index], covariance, rtol=1e-11)
        assert_allclose(law.variance()[index], covariance.diagonal(), rtol=1e-11)
        assert_allclose(law.entropy()[index], entropy, rtol=1e-9, atol=1e-11)


@each_law
@pytest.mark.parametrize("known", ["all", "rank"])
def test_graphs_agree_with_arrays(name, known):
    law = pickle.loads(pickle.dumps(example(name, 2, 3)))
    x = law.sample([4], seed=0)[:, :1]
    inputs = {
        key: pg.placeholder(pg.float64, value.shape if known == "all" else [None] * value.ndim)
        for key, value in law.parameters.items()
    }
    feeds, fed = {inputs[k]: v for k, v in law.parameters.items()}, law.with_parameters(inputs)
    for found, expected in zip(run(summaries(fed, x), feeds), summaries(law, x), strict=True):
        assert_allclose(found, expected, rtol=1e-13, strict=True)
    draws = run(fed.sample([5, 1], seed=0), feeds)
    assert draws.shape == (5, 1, 2, 3)
    assert np.isfinite(law.log_prob(draws)).all()
    invalid = {key: np.nan * value for key, value in feeds.items()}
    for each in run([*summaries(fed, x), fed.sample(seed=0)], invalid):
        assert np.isnan(each).all()


@each_law
def test_draws_have_the_moments(name):
    law = example(name, 3)
    x = law.sample(40_000, seed=0)
    spread = law.stddev()
    assert_allclose((x.mean(axis=0) - law.mean()) / spread, 0, atol=0.02)
    assert_allclose((np.cov(x.T) - law.covariance()) / np.outer(spread, spread), 0, atol=0.04)
    assert law.log_prob(law.mode()) >= law.log_prob(x).max()


@each_law
def test_derivatives(name):
    law = example(name, 2, 3)
    free = {key: each for key, each in law._declared().items() if each.free}
    x = law.sample(2, seed=0)

    def log_prob(*raw):
        values = {k: v.constraint.constrain(r) for (k, v), r in zip(free.items(), raw, strict=True)}
        return law.with_parameters(values).log_prob(x)

    check_derivatives(log_prob, *(v.constraint.unconstrain(v.value) for v in free.values()))


@each_law
def test_odd_arguments(name):
    law = example(name, 3)
    assert_array_equal(law.log_prob([[np.nan, 0, 1], [np.inf, 0, 1]]), [np.nan, -np.inf])
    assert law.log_prob(law.sample(0, seed=0)).shape == (0,)
    single = law.with_parameters({k: np.float32(v) for k, v in law.parameters.items()})
    assert single.log_prob(single.sample(seed=0)).dtype == np.float32
    with pytest.raises(ValueError, match="event shape"):
        law.log_prob([1.0, 0.0])
    with pytest.raises(TypeError, match="not univariate"):
        law.cdf([0.2, 0.3, 0.5])


def test_parameters_broadcast_and_have_defaults():
    rng = np.random.default_rng(0)
    law = dist.MultivariateNormalTriL(rng.normal(size=(4, 1, 3)), factor(rng, 2, 3))
    assert law.log_prob(np.zeros((5, 1, 1, 3))).shape == (5, 4, 2)
    assert law.covariance().shape == (4, 2, 3, 3)
    x, standard = np.array([0.3, -1.0]), stats.multivariate_normal(np.zeros(2))
    for law in [
        dist.MultivariateNormalTriL(np.zeros(2)),
        dist.MultivariateNormalTriL([0.0], np.eye(2)),
        dist.MultivariateNormalTriL(scale_tril=np.eye(2)),
        dist.MultivariateNormalDiag(np.zeros(2), [1.0]),
        dist.MultivariateNormalDiag(scale_diag=np.ones(2)),
    ]:
        assert_allclose([law.log_prob(x), law.entropy()], [standard.logpdf(x), standard.entropy()])
        assert_array_equal(law.covariance(), np.eye(2), strict=True)
    assert dist.Multinomial([[3], [4]], probs=np.eye(3)).sample(5, seed=0).shape == (5, 2, 3, 3)


def test_independent_joins_any_number_of_axes():
    inner = dist.Dirichlet(np.arange(1.0, 25).reshape(2, 3, 2, 2))
    law = dist.Independent(inner, 2)
    x = law.sample(5, seed=0)
    assert (law.batch_shape, law.event_shape) == ((2,), (3, 2, 2))
    assert list(law.parameters) == ["concentration"]
    assert_allclose(law.log_prob(x), inner.log_prob(x).sum(axis=(2, 3)))
    assert dist.Independent(dist.Poisson([1.0, 2.0]), 1).prob([1.0, 0.5]) == 0


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_normal_in_extreme_units(unit):
    law = example("MultivariateNormalTriL", 3)
    scaled = law.with_parameters({key: unit * value for key, value in law.parameters.items()})
    x = law.sample(50, seed=0)
    assert_allclose(scaled.log_prob(unit * x), law.log_prob(x) - 3 * np.log(unit), rtol=1e-14)
    assert scaled.log_prob([1e300, -1e300, 1e300]) < -1e190
    assert_allclose(scaled.stddev(), unit * law.stddev(), rtol=1e-14)
    guess = dist.MultivariateNormalTriL.initial_guess(unit * x)
    assert_allclose(guess.scale_tril / unit, np.linalg.cholesky(np.cov(x.T, bias=True)), rtol=1e-12)


@pytest.mark.parametrize(
    ("concentration", "x"),
    [
        ([2.5e11, 2.5e11, 5e11], [0.25 + 2.0**-21, 0.25, 0.5 - 2.0**-21]),
        ([1e-200, 1e-100, 3e-8], [0.25, 0.25, 0.5]),
        ([1e10, 0.5, 2.0], [1 - 2.0**-32, 2.0**-33, 2.0**-33]),
    ],
)
def test_dirichlet_at_extreme_concentrations(concentration, x):
    with mp.workdps(250):
        a = [mp.mpf(each) for each in concentration]
        log_beta = sum(map(mp.loggamma, a)) - mp.loggamma(sum(a))
        log_prob = sum((b - 1) * mp.log(share) for b, share in zip(a, x, strict=True)) - log_beta
        entropy = log_beta - sum((b - 1) * (mp.digamma(b) - mp.digamma(sum(a))) for b in a)
        variance = a[0] * (a[1] + a[2]) / sum(a) ** 2 / (sum(a) + 1)
    law = dist.Dirichlet(concentration)
    found = [law.log_prob(x), law.entropy(), law.variance()[0]]
    assert_allclose(found, [float(each) for each in (log_prob, entropy, variance)], rtol=1e-11)


def test_dirichlet_on_and_off_the_edge():
    law = dist.Dirichlet([1.0, 2.0, 1.0])
    assert_allclose(law.prob([[0, 0.5, 0.5], [0.5, 0, 0.5], [0.3, 0.3, 0.3]]), [3, 0, 0])
    assert np.isnan(dist.Dirichlet([0.5, 0.5]).mode()).all()


def test_dirichlet_draws_survive_tiny_concentrations_and_carry_gradients():
    x = dist.Dirichlet([1e-5, 3e-5, 4e-5]).sample(20_000, seed=1)
    assert_allclose(x.sum(axis=1), 1)
    assert_allclose((x > 0.5).mean(axis=0), [1 / 8, 3 / 8, 1 / 2], atol=0.015)
    a = pg.constant([0.5, 1.5, 2.0])
    share = pg.reduce_mean(dist.Dirichlet(a).sample(20_000, seed=1)[:, 0])
    assert_allclose(run(pg.gradients(share, a))[0], np.array([3.5, -0.5, -0.5]) / 16, rtol=0.03)


def test_multinomial_at_extreme_parameters():
    counts = [250_000_400_000, 249_999_900_000, 499_999_700_000]
    with mp.workdps(50):
        terms = (
            k * mp.log(p) - mp.loggamma(k + 1)
            for k, p in zip(counts, [0.25, 0.25, 0.5], strict=True)
        )
        expected = float(mp.loggamma(10**12 + 1) + sum(terms))
    huge = dist.Multinomial(1e12, probs=[0.25, 0.25, 0.5])
    assert_allclose(huge.log_prob(counts), expected, rtol=1e-12)
    with pytest.raises(ValueError, match="Average -log_prob"):
        huge.entropy()
    assert_allclose(dist.Multinomial(3, logits=[0, -2000]).log_prob([2, 1]), np.log(3) - 2000)
    sure = dist.Multinomial(3, probs=[0.0, 1.0])
    assert_array_equal(sure.log_prob([[0, 3], [1, 2], [0, 2], [-1, 4]]), [0, *[-np.inf] * 3])
    assert_array_equal([sure.entropy(), dist.Multinomial(0, probs=[0.5, 0.5]).log_prob([0, 0])], 0)


@given(st.integers(0, 2**32), st.integers(0, 7))
def test_the_multinomial_mode_is_the_likeliest_tally(seed, total):
    law = dist.Multinomial(total, logits=np.random.default_rng(seed).normal(size=4))
    masses = law.prob(list(itertools.product(range(total + 1), repeat=4)))
    assert_allclose([masses.sum(), masses.max()], [1, law.prob(law.mode())])


@given(st.integers(0, 2**32), st.integers(0, 7))
def test_the_dirichlet_multinomial_mode_is_the_likeliest_tally(seed, total):
    law = dist.DirichletMultinomial(
        total, np.random.default_rng(seed).choice([0.3, 0.8, 1, 2.5, 6], 3)
    )
    masses = law.prob(tallies(total, 3))
    assert_allclose([masses.sum(), masses.max()], [1, law.prob(law.mode())])


@pytest.mark.parametrize("size", [1e-200, 1e-3, 1e4, 1e9, 1e15, 1e200])
@pytest.mark.parametrize("counts", [[3, 0, 9], [0, 12, 0], [2 * 10**8 + 7, 3 * 10**8, 5 * 10**8]])
def test_dirichlet_multinomial_at_extreme_parameters(size, counts):
    a, n = size * np.array([2.0, 3.0, 5.0]), sum(counts)

    def log_multisets(a, count):
        return mp.loggamma(a + count) - mp.loggamma(a) - mp.loggamma(count + 1)

    with mp.workdps(250):
        exact = list(map(mp.mpf, a))
        expected = sum(map(log_multisets, exact, counts)) - log_multisets(sum(exact), n)
    assert_allclose(dist.DirichletMultinomial(n, a).log_prob(counts), float(expected), rtol=1e-11)


@pytest.mark.parametrize("df", [1e-60, 1e-3, 3.0, 1e9, 1e15, 1e60])
@pytest.mark.parametrize("distance", [0.0, 2.0, 1e60, 1e250])
def test_student_t_and_its_slope_at_extreme_parameters(df, distance):
    def exact(log_df):
        half, squares = mp.exp(log_df) / 2, mp.mpf(distance) ** 2
        peak = mp.loggamma(half + 1.5) - mp.loggamma(half) - 1.5 * mp.log(2 * mp.pi * half)
        return peak - (half + 1.5) * mp.log1p(squares / (2 * half))

    with mp.workdps(200):
        value, slope = exact(mp.log(df)), mp.diff(exact, mp.log(df), h=mp.mpf("1e-30"))
    free = pg.constant(df)
    found = dist.MultivariateStudentT(free, np.zeros(3)).log_prob([0.0, -distance, 0.0])
    assert_allclose(run(found), float(value), rtol=1e-12)
    assert_allclose(df * run(pg.gradients(found, free))[0], float(slope), rtol=1e-8)


def test_student_t_moments_that_do_not_exist():
    law = dist.MultivariateStudentT([0.5, 1.5], [1.0, 2.0])
    assert_array_equal(law.mean(), [[np.nan, np.nan], [1, 2]])
    assert_array_equal(law.stddev(), [[np.nan] * 2, [np.inf] * 2])
    assert_array_equal(law.covariance(), [[[np.nan] * 2] * 2, [[np.inf, np.nan], [np.nan, np.inf]]])


def test_many_vectors_under_one_factor_need_memory_of_a_few_times_the_data():
    rng = np.random.default_rng(0)
    scale_tril, x = np.eye(100) + factor(rng, 100) / 20, rng.normal(size=(100_000, 100))
    tracemalloc.start()
    found = dist.MultivariateNormalTriL(np.ones(100), scale_tril).log_prob(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * x.nbytes
    oracle = stats.multivariate_normal(np.ones(100), scale_tril @ scale_tril.T)
    assert_allclose(found[-5:], oracle.logpdf(x[-5:]))


@pytest.mark.parametrize("rows", [[[0.25, 0.75]], [[0.25, 0.75]] * 3, [[0.25, 0.75], [0.5, 0.5]]])
@pytest.mark.parametrize("name", sorted({*LAWS} & {*multivariate.__all__} - {"Independent"}))
def test_a_guess_is_valid_even_for_degenerate_data(name, rows):
    data = np.array(rows) * (4 if "Multinomial" in name else 1)
    assert np.isfinite(getattr(dist, name).initial_guess(data).log_prob(data)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        pytest.param(
            lambda: dist.MultivariateNormalTriL([0.0, 0.0], [[1.0, 0.0], [0.5, -2.0]]),
            "positive diagonal",
            id="G7",
        ),
        (lambda: dist.MultivariateNormalTriL([0.0, 0.0], np.ones((2, 2))), "lower triangular"),
        (lambda: dist.MultivariateNormalTriL([0.0, 0.0], [[1.0]]), "sizes must agree"),
        (lambda: dist.MultivariateNormalDiag([0.0, 0.0], [1.0, 1.0, 1.0]), "sizes must agree"),
        (lambda: dist.MultivariateNormalDiag(), "pass loc or a scale"),
        (lambda: dist.MultivariateNormalDiag.initial_guess(np.ones(4)), "one vector in each row"),
        (lambda: dist.MultivariateStudentT(3.0, [0.0] * 3, np.eye(2)), "StudentT: the sizes must"),
        (lambda: dist.MultivariateStudentT(3.0), "pass loc or a scale"),
        (lambda: dist.DirichletMultinomial(3, [1.0]), "DirichletMultinomial: .* two or more"),
        (lambda: dist.DirichletMultinomial(1e7, [1.0, 1.0]).entropy(), "Average -log_prob"),
        (lambda: dist.Dirichlet([1.0]), "two or more"),
        (lambda: dist.Dirichlet([1.0, 0.0]), "positive"),
        (lambda: dist.Multinomial(3, probs=[0.5, 0.6]), "sum to 1"),
        (lambda: dist.Independent(dist.Normal(0.0, 1.0), 1), "batch shape"),
        (lambda: dist.Independent(dist.Normal([0.0], 1.0), -1), "0 or more"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()
