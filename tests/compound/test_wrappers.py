"""Rules that hold for every wrapper around every kind of law, and for wrappers in each other."""

import pickle

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import probgraph as pg
from probgraph import distributions as dist
from tests.special.third_order import check_tails_to_third_order
from tests.support import check_derivatives, run

Quantized, Truncated, Inflated = dist.QuantizedDistribution, dist.Truncated, dist.ZeroInflated
THIRDS = dist.Categorical(probs=[0.2, 0.5, 0.3])
PAIR = dist.Categorical(logits=[0.3, -0.4])
NORMALS = dist.MixtureSameFamily(PAIR, dist.Normal([-3.0, 4.0], [1.0, 2.0]))
K = np.arange(-60.0, 200.0)


def quantized(cdf, low=-inf, high=inf):
    return np.diff(np.where(high <= K, 1, np.where(low > K, 0, cdf(K))), prepend=0)


def window(mass, low=-inf, high=inf):
    kept = mass * ((low <= K) & (high >= K))
    return kept / kept.sum()


def inflated(mass, share):
    return (1 - share) * mass + share * (K == 0)


def normals_cdf(x):
    share = 1 / (1 + np.exp(-0.7))
    return share * stats.norm.cdf(x, -3) + (1 - share) * stats.norm.cdf(x, 4, 2)


# Each law with its masses on K, worked out with SciPy alone.
DISCRETE = {
    "quantized": (Quantized(dist.Normal(1.3, 4.0)), quantized(stats.norm(1.3, 4).cdf)),
    "quantized, cut": (
        Quantized(dist.Logistic(0.4, 2.0), -2, 5),
        quantized(stats.logistic(0.4, 2).cdf, -2, 5),
    ),
    "quantized, cut outside": (
        Quantized(dist.Uniform(0.5, 3.2), -4, 9),
        quantized(stats.uniform(0.5, 2.7).cdf),
    ),
    "quantized counts": (
        Quantized(dist.Poisson(3.0), 1, 5),
        quantized(stats.poisson(3).cdf, 1, 5),
    ),
    "quantized mixture": (Quantized(NORMALS, high=6), quantized(normals_cdf, high=6)),
    "quantized window": (
        Quantized(Truncated(dist.Gamma(2.0, 0.5), 1.5, 7.25)),
        window(quantized(lambda x: stats.gamma.cdf(np.clip(x, 1.5, 7.25), 2, scale=2)), 0),
    ),
    "quantized atom": (
        Quantized(Inflated(dist.Exponential(0.5), probs=0.2)),
        inflated(quantized(stats.expon(scale=2).cdf), 0.2),
    ),
    "truncated counts": (
        Truncated(dist.Poisson(4.0), 1.5, 9),
        window(stats.poisson(4).pmf(K), 2, 9),
    ),
    "truncated quantized": (
        Truncated(Quantized(dist.Normal(0.0, 3.0), high=4), low=-1),
        window(quantized(stats.norm(0, 3).cdf, high=4), -1),
    ),
    "truncated twice": (
        Truncated(Truncated(dist.Binomial(12, probs=0.4), low=2), high=7),
        window(stats.binom(12, 0.4).pmf(K), 2, 7),
    ),
    "inflated": (
        Inflated(dist.Poisson(2.5), probs=0.3),
        inflated(stats.poisson(2.5).pmf(K), 0.3),
    ),
    "hurdle": (
        Inflated(Truncated(dist.Poisson(6.0), low=3), logits=0.0),
        inflated(window(stats.poisson(6).pmf(K), 3), 0.5),
    ),
    "categorical": (THIRDS, 0.2 * (K == 0) + 0.5 * (K == 1) + 0.3 * (K == 2)),
    "truncated categorical": (
        Truncated(dist.Categorical(logits=np.log([1, 2, 3, 4])), 1, 2),
        0.4 * (K == 1) + 0.6 * (K == 2),
    ),
    "mixed counts": (
        dist.Mixture(
            THIRDS, [dist.Poisson(1.0), dist.Binomial(30, probs=0.7), dist.Geometric(probs=0.3)]
        ),
        0.2 * stats.poisson(1).pmf(K)
        + 0.5 * stats.binom(30, 0.7).pmf(K)
        + 0.3 * stats.geom(0.3, -1).pmf(K),
    ),
}
CONTINUOUS = {
    "window": Truncated(dist.Normal(1.0, 2.0), -0.5, 4.0),
    "far window": Truncated(dist.Normal(0.0, 1.0), -60.0, -45.0),
    "pole": Truncated(dist.Gamma(0.6, 2.0), high=3.0),
    "corner": Truncated(dist.Laplace(0.3, 1.0), low=-1.0),
    "mixture": NORMALS,
    "truncated mixture": Truncated(NORMALS, -3.5, 7.0),
    "two families": dist.Mixture(PAIR, [dist.Weibull(2.0, 1.0), dist.LogNormal(1.0, 0.3)]),
}
ALL = {name: law for name, (law, _) in DISCRETE.items()} | CONTINUOUS
ALL["atom"] = Inflated(dist.Normal(1.0, 2.0), probs=0.3)
METHODS = ["log_prob", "prob", "cdf", "log_cdf", "survival_function", "log_survival_function"]


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_laws_match_their_tables(name):
    law, mass = DISCRETE[name]
    close = {"rtol": 1e-10, "atol": 2e-15}
    assert_allclose(law.prob(K), mass, **close)
    assert_array_equal(law.prob(K + 0.5), 0)
    for x in (K, K + 0.5):
        assert_allclose(law.cdf(x), np.cumsum(mass), **close)
        assert_allclose(law.survival_function(x), 1 - np.cumsum(mass), **close)
    likely = mass > 1e-5
    at_least = np.cumsum(mass[::-1])[::-1]
    assert_allclose(np.exp(law.log_hazard(K[likely])), mass[likely] / at_least[likely], rtol=1e-9)
    mean = mass @ K
    assert_allclose([law.mean(), law.variance()], [mean, mass @ (K - mean) ** 2], rtol=1e-10)
    assert_allclose(law.entropy(), stats.entropy(mass), rtol=1e-10)
    assert_allclose(mass[law.mode() == K], mass.max(), rtol=1e-14)


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_quantiles_and_samples(name):
    law, mass = DISCRETE[name]
    k = K[mass > 1e-9]
    assert_array_equal(law.quantile(law.cdf(k)), k)
    assert_array_equal(law.inverse_survival_function(law.survival_function(k)), k)
    assert_array_equal(law.quantile(law.cdf(k) - law.prob(k) / 2), k)
    draws = law.sample(4000, seed=0)
    assert np.all(law.prob(draws) > 0)
    assert np.abs(np.mean(draws[:, None] <= K, axis=0) - np.cumsum(mass)).max() < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_laws_agree_with_their_densities(name):
    law = CONTINUOUS[name]
    p = np.array([1e-14, 0.01, 0.4, 0.9, 1 - 1e-14])
    x = law.quantile(p)

    def integral(function, upper=x[-1]):
        return integrate.quad(lambda t: function(t) * law.prob(t), x[0], upper, epsrel=1e-10)[0]

    assert_allclose([integral(np.ones_like, end) for end in x[2:]], p[2:], rtol=1e-8)
    assert_allclose(law.inverse_survival_function(1 - p[1:4]), x[1:4], rtol=1e-12)
    mean = law.mean()
    assert_allclose(mean, integral(lambda t: t), rtol=1e-8)
    assert_allclose(law.variance(), integral(lambda t: (t - mean) ** 2), rtol=1e-8)
    assert_allclose(law.entropy(), -integral(law.log_prob), rtol=1e-8)
    assert law.log_prob(law.mode()) >= law.log_prob(np.linspace(x[0], x[-1], 2000)).max()
    assert_allclose(law.log_hazard(x[:4]), law.log_prob(x[:4]) - np.log1p(-p[:4]), atol=1e-10)
    assert stats.kstest(law.sample(2000, seed=0), law.cdf).pvalue > 0.001


@pytest.mark.slow
@pytest.mark.parametrize("name", ALL)
def test_tensor_parameters_give_the_same_answers(name):
    law = ALL[name]
    lifted = law.with_parameters({key: pg.constant(v) for key, v in law.parameters.items()})
    p = np.array([0.0, 0.1, 0.6, 1.0, 1.5, nan])
    x = np.concatenate([law.quantile(p), [-inf, inf, 0.0, 0.5, -1e300, 1e300]])
    calls = [(method, x) for method in [*METHODS, "log_hazard"]]
    calls += [("quantile", p), ("inverse_survival_function", p)]
    found = run([getattr(lifted, method)(points) for method, points in calls])
    clone = pickle.loads(pickle.dumps(law))
    for (method, points), values in zip(calls, found, strict=True):
        assert_allclose(values, getattr(clone, method)(points), rtol=1e-12, err_msg=method)
        if method in METHODS:
            assert_array_equal(np.isnan(values), np.isnan(points), err_msg=method)
    assert np.all(law.log_prob(run(lifted.sample(50, seed=0))) > -inf)


# One law for each route by which a derivative can travel.
ROUTES = ["quantized, cut", "quantized mixture", "truncated counts", "hurdle", "window", "atom"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*ROUTES, "mixed counts", "pole", "two families"])
def test_derivatives_to_second_order(name):
    law = ALL[name]
    free = {key: each for key, each in law._declared().items() if each.free}
    x, p = law.quantile([0.27, 0.45]) + (name == "atom"), [0.15, 0.8]

    def outputs(*raws):
        pairs = zip(free.items(), raws, strict=True)
        moved = law.with_parameters({k: each.constraint.constrain(raw) for (k, each), raw in pairs})
        values = [moved.log_prob(x), moved.log_cdf(x), moved.survival_function(x)]
        return pg.concat([*values, moved.quantile(p)], 0)

    check_derivatives(outputs, *(c.unconstrain(value) for value, c, _ in free.values()), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*ROUTES, "mixed counts", "pole", "two families"])
def test_derivatives_to_third_order(name):
    check_tails_to_third_order(ALL[name], ALL[name].quantile([0.27, 0.45]))


@pytest.mark.parametrize("wrap", [Quantized, Truncated])
def test_cut_offs_broadcast_with_the_batch(wrap):
    locs, lows = [-1.0, 0.5, 2.0], [[-inf], [0.0]]
    law = wrap(dist.Normal(locs, 2.0), lows, 5)
    singles = [[wrap(dist.Normal(loc, 2.0), low, 5) for loc in locs] for (low,) in lows]
    assert law.batch_shape == (2, 3)
    assert law.sample(4, seed=0).shape == (4, 2, 3)
    for method, arguments in [("log_prob", [1]), ("cdf", [1]), ("quantile", [0.3]), ("mean", [])]:
        expected = [[getattr(each, method)(*arguments) for each in row] for row in singles]
        assert_allclose(getattr(law, method)(*arguments), expected, rtol=1e-12)
    assert_allclose(law.mode(), [[each.mode() for each in row] for row in singles])


def test_an_invalid_tensor_inside_gives_nan_everywhere():
    inner = dist.Normal(0.0, pg.constant([1.0, -1.0]))
    for law in (Truncated(inner, 0, 2), Quantized(inner, 0, 2), Inflated(inner, probs=0.5)):
        values = run([law.log_prob(-5.0), law.cdf(1.0), law.quantile(0.3), law.sample(seed=0)])
        assert_array_equal(np.isnan(values), [[False, True]] * 4)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Truncated(dist.Normal(0, 1), 2, 1), "high must be at least low"),
        (lambda: Truncated(dist.Normal(0, 1), 1, 1), "probability zero"),
        (lambda: Truncated(dist.Gamma(2, 1), high=[1, -1]), r"zero .* at batch index \[1\]"),
        (lambda: Truncated(dist.Poisson(2), 1.2, 1.8), "probability zero"),
        (lambda: Truncated(dist.Normal(0, 1), nan), "low must be a number"),
        (lambda: Quantized(dist.Normal(0, 1), 0.5), "low must be a whole number"),
        (lambda: Quantized(dist.Normal(0, 1), 3, 2), "high must be at least low"),
        (lambda: Quantized(dist.Normal(0, 1), inf), "low must be"),
        (lambda: Inflated(dist.Poisson(2)), "exactly one of probs and logits"),
        (lambda: Inflated(dist.Poisson(2), probs=1.2), "between 0 and 1"),
        (lambda: Truncated.initial_guess(np.ones(3)), "Fit an instance"),
    ],
)
def test_bad_wrappers_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
