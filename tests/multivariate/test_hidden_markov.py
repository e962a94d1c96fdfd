"""The hidden Markov model, against the forward algorithm and against sums over all paths."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist
from probgraph.distributions.multivariate.forward_backward import expectations
from tests.multivariate.support import assert_is_the_maximum
from tests.support import check_derivatives, run

HALVES, STICKY = np.array([0.5, 0.5]), np.array([[0.9, 0.1], [0.2, 0.8]])
FIRST, ONWARD = np.array([1.0, 0, 0]), np.array([[0.9, 0.1, 0], [0, 0.8, 0.2], [0, 0, 1]])
LEVELS = np.array([0.0, 4.0, 8.0])


def chain(initial, transition, observation, steps):
    laws = (dist.Categorical(probs=each) for each in (initial, transition))
    return dist.HiddenMarkovModel(*laws, observation, steps)


def two_levels(steps, loc=(0.0, 3.0)):
    return chain(HALVES, STICKY, dist.Normal(loc, [1.0, 1.0]), steps)


@np.errstate(divide="ignore")
def forward(initial, transition, evidence):
    """The textbook recursion, for log densities of shape (sequences..., steps, states)."""
    alpha = np.log(initial) + evidence[..., 0, :]
    for row in np.moveaxis(evidence, -2, 0)[1:]:
        alpha = np.logaddexp.reduce(alpha[..., None] + np.log(transition), axis=-2) + row
    return np.logaddexp.reduce(alpha, axis=-1)


def all_paths(initial, transition, evidence):
    """Each path, the probability of its states, and the log density of the data given them."""
    paths = np.array(list(itertools.product(range(len(initial)), repeat=len(evidence))))
    chances = initial[paths[:, 0]] * transition[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    return paths, chances, evidence[np.arange(len(evidence)), paths].sum(axis=1)


def shares(rng, zeros, *shape):
    weights = rng.random(shape) * ((rng.random(shape) > zeros) | (np.arange(shape[-1]) == 0))
    return weights / weights.sum(axis=-1, keepdims=True)


@given(
    st.integers(0, 2**32),
    st.integers(1, 3),
    st.integers(1, 7),
    st.sampled_from([0, 0.5]),
    st.sampled_from([1, 300]),
)
def test_it_equals_sums_over_all_paths(seed, states, steps, zeros, spread):
    rng = np.random.default_rng(seed)
    initial, transition = shares(rng, 0.3, states), shares(rng, zeros, states, states)
    loc, x, mask = rng.normal(size=states), rng.normal(0, spread, steps), rng.random(steps) < 0.2
    law = chain(initial, transition, dist.Normal(loc, 1.0), steps)
    evidence = stats.norm.logpdf(x[:, None], loc)
    paths, chances, heights = all_paths(initial, transition, evidence)
    assert_allclose(law.mean(), chances @ loc[paths], atol=1e-13)
    assert_allclose(law.variance(), 1 + chances @ (loc[paths] - law.mean()) ** 2)
    with np.errstate(divide="ignore"):
        log_chances = np.log(chances)
    assert_allclose(law.log_prob(x), np.logaddexp.reduce(log_chances + heights), rtol=1e-13)

    joint = log_chances + all_paths(initial, transition, evidence * ~mask[:, None])[2]
    joint -= np.logaddexp.reduce(joint)
    visits = np.where(paths[..., None] == np.arange(states), joint[:, None, None], -np.inf)
    gaps = np.where(mask, np.nan, x)
    marginals, mode = law.posterior_marginals(gaps, mask), law.posterior_mode(gaps, mask)
    assert (type(marginals), marginals.batch_shape) == (dist.Categorical, (steps,))
    assert_allclose(marginals.logits, np.logaddexp.reduce(visits), rtol=1e-9, atol=1e-9)
    assert mode.dtype == np.int64
    assert_allclose(joint[(paths == mode).all(axis=1)], joint.max(), atol=1e-9)


@pytest.mark.parametrize("transition", [ONWARD, 0.97 * ONWARD + 0.01], ids=["onward", "dense"])
@pytest.mark.parametrize(("sequences", "steps"), [(1, 5000), (200, 11)])
def test_long_and_many_sequences_equal_the_forward_algorithm(transition, sequences, steps):
    law = chain(FIRST, transition, dist.Normal(LEVELS, 1.0), steps)
    # Backwards in time, so that the likeliest states are often out of reach.
    x = law.sample(sequences, seed=0)[:, ::-1]
    expected = forward(FIRST, transition, stats.norm.logpdf(x[..., None], LEVELS))
    assert_allclose(law.log_prob(x), expected, rtol=1e-12)
    assert_allclose(np.exp(law.posterior_marginals(x).logits).sum(axis=-1), 1)


@pytest.mark.parametrize("transition", [ONWARD, 0.97 * ONWARD + 0.01], ids=["onward", "dense"])
def test_the_expected_counts_of_em_equal_sums_over_all_paths(transition):
    evidence = stats.norm.logpdf(np.array([0.3, 90.0, 4.1, -70.0, 8.2])[:, None], LEVELS)
    paths, chances, heights = all_paths(FIRST, transition, evidence)
    with np.errstate(divide="ignore"):
        joint = np.log(chances) + heights
        total, states, moves = expectations(np.log(FIRST), np.log(transition), evidence.T)
    weights, visits = np.exp(joint - np.logaddexp.reduce(joint)), np.eye(3)[paths]
    assert_allclose(total, np.logaddexp.reduce(joint), rtol=1e-13)
    assert_allclose(states, np.einsum("p,pti->it", weights, visits), atol=1e-12)
    pairs = np.einsum("p,pti,ptj->ij", weights, visits[:, :-1], visits[:, 1:])
    assert_allclose(moves, pairs, atol=1e-12)


def test_a_state_whose_probability_underflows_can_still_win():
    law = chain(HALVES, np.eye(2), dist.Normal([0.0, 10.0], 1.0), 201)
    x = np.repeat([0.0, 10.0], [100, 101])
    assert_allclose(law.log_prob(x), np.log(0.5) + stats.norm.logpdf(x, 10).sum())
    assert_allclose(law.posterior_marginals(x).logits[:, 0], -50)
    assert law.posterior_mode(x).all()


OBSERVATIONS = {
    "counts": lambda a: dist.Poisson(a),
    "classes": lambda a: dist.Categorical(logits=a[..., None] * np.arange(3) / 4),
    "bounded": lambda a: dist.Uniform(0.0, a),
    "vectors": lambda a: dist.MultivariateNormalDiag(a[..., None] * np.ones(3), [1.0, 2.0, 3.0]),
    "tallies": lambda a: dist.DirichletMultinomial(6, a[..., None] + np.arange(3)),
    "joined": lambda a: dist.Independent(dist.Gamma(a[..., None], [1.0, 2.0])),
    "atoms": lambda a: dist.Hurdle(dist.Exponential(a), 1 / (1 + a)),
}


@pytest.mark.parametrize("name", OBSERVATIONS)
def test_batches_of_any_observations_on_arrays_and_tensors(name):
    rng, make = np.random.default_rng(0), OBSERVATIONS[name]
    values = shares(rng, 0, 2), shares(rng, 0, 4, 1, 2, 2), rng.uniform(1, 6, (3, 2))
    law = pickle.loads(pickle.dumps(chain(*values[:2], make(values[2]), 5)))
    x, event = law.sample(2, seed=0), make(values[2]).event_shape
    assert (law.batch_shape, law.event_shape, x.shape) == (
        (4, 3),
        (5, *event),
        (2, 4, 3, 5, *event),
    )
    for i, j in np.ndindex(4, 3):
        evidence = np.stack([make(a).log_prob(x[:, i, j]) for a in values[2][j]], axis=-1)
        assert_allclose(law.log_prob(x)[:, i, j], forward(values[0], values[1][i, 0], evidence))

    def answers(law):
        return [
            law.log_prob(x),
            law.posterior_marginals(x).logits,
            law.posterior_mode(x),
            law.mean(),
        ]

    inputs = [pg.placeholder(pg.float64, shape) for shape in [(2,), (None, 1, 2, 2), (None, 2)]]
    fed, feeds = chain(*inputs[:2], make(inputs[2]), 5), dict(zip(inputs, values, strict=True))
    for found, expected in zip(run(answers(fed), feeds), answers(law), strict=True):
        assert_allclose(found, expected, rtol=1e-12, atol=1e-15, strict=True)
    assert np.isfinite(law.log_prob(run(fed.sample(seed=0), feeds))).all()


def test_draws_follow_the_law():
    law = chain([0.2, 0.8], STICKY, dist.Bernoulli(probs=[0.1, 0.7]), 3)
    seen, counts = np.unique(law.sample(20_000, seed=0), axis=0, return_counts=True)
    assert stats.chisquare(counts, 20_000 * law.prob(seen)).pvalue > 0.01


def test_odd_sequences_leave_the_others_alone():
    rate = pg.constant([1.0, 5.0])
    x = np.array([[1, 0, 7], [1, np.nan, 7], [1, -2, 7], [1, 0.5, 7]])
    law = chain(HALVES, STICKY, dist.Poisson(rate), 3)
    alone = law.log_prob(x[0])
    assert_array_equal(run(law.log_prob(x)), [run(alone), np.nan, -np.inf, -np.inf])
    assert_allclose(*run([pg.gradients(y, rate)[0] for y in (law.log_prob(x)[0], alone)]))
    assert_array_equal(np.isnan(run(law.posterior_marginals(x).logits)[:, 0, 0]), [0, 1, 1, 1])
    assert chain(HALVES, STICKY, dist.Gamma([0.5, 2.0], 1.0), 3).log_prob([1, 0, 1]) == np.inf
    assert two_levels(3).log_prob(np.empty((0, 3))).shape == (0,)


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("method", ["log_prob", "posterior_marginals"])
def test_derivatives(method, zeros):
    rng = np.random.default_rng(0)
    allowed = (FIRST > 0, ONWARD > 0) if zeros else (True, True)

    def function(initial, transition, loc, x):
        weights = (np.exp(raw) * ok for raw, ok in zip((initial, transition), allowed, strict=True))
        probs = (each / np.sum(each, axis=-1, keepdims=True) for each in weights)
        found = getattr(chain(*probs, dist.Normal(loc, 1.0), 6), method)(x)
        return found if method == "log_prob" else np.exp(found.logits)

    check_derivatives(function, *(rng.normal(size=shape) for shape in [3, (3, 3), 3, (2, 6)]))


@settings(max_examples=10)
@given(st.integers(0, 2**32))
def test_the_slope_at_a_probability_of_zero(seed):
    rng = np.random.default_rng(seed)
    x, towards = rng.normal(4, 2, 5), (shares(rng, 0, 3), shares(rng, 0, 3, 3))

    def moved(step):
        pairs = zip((FIRST, ONWARD), towards, strict=True)
        return [start + step * (end - start) for start, end in pairs]

    _, chances, heights = all_paths(*moved(1e-100j), stats.norm.logpdf(x[:, None], LEVELS))
    step = pg.constant(0.0)
    slope = pg.gradients(chain(*moved(step), dist.Normal(LEVELS, 1.0), 5).log_prob(x), step)[0]
    assert_allclose(run(slope), np.log(chances @ np.exp(heights)).imag * 1e100, rtol=1e-9)


@pytest.mark.parametrize("outlier", [1e3, -1e8, 1e100])
@pytest.mark.parametrize("transition", [ONWARD, 0.97 * ONWARD + 0.01], ids=["onward", "dense"])
def test_zeros_and_outliers_leave_derivatives_finite(transition, outlier):
    x = np.array([0.3, outlier, 4.1, 3.0, outlier, 8.2, 7.0])
    free = pg.constant([0.0, *LEVELS])
    weights = transition * np.exp(free[0] * np.eye(3))
    law = chain(FIRST, weights / np.sum(weights, 1, keepdims=True), dist.Normal(free[1:], 1.0), 7)
    value = law.log_prob(x)
    value, slope, hessian = run([value, pg.gradients(value, free)[0], pg.hessian(value, free)])
    assert_allclose(value, forward(FIRST, transition, stats.norm.logpdf(x[:, None], LEVELS)))
    assert_allclose(slope[1:].sum(), 2 * outlier, rtol=1e-2)
    assert np.isfinite(slope).all()
    assert np.isfinite(hessian).all()


def test_one_sequence_ends_on_the_boundary_with_errors_for_the_rest():
    x = two_levels(150).sample(1, seed=0)
    result = pg.fit(two_levels(150, loc=[2.0, 1.0]), x)
    assert (result.status, result.n_params, result.n_obs) == ("boundary", 7, 1)
    first = result.params["initial_distribution.probs"]
    assert sorted(first) == [0, 1]
    assert np.isnan(result.stderr["initial_distribution.probs"]).all()
    assert_allclose(result.params["observation_distribution.loc"], [0, 3], atol=0.4)

    def log_likelihood(v):
        evidence = stats.norm.logpdf(x[0, :, None], v[2:4], v[4:])
        return forward(first, np.column_stack([v[:2], 1 - v[:2]]), evidence)

    assert_is_the_maximum(result, log_likelihood, [2, 4, 6, 7, 8, 9])
    again = pickle.loads(pickle.dumps(result))
    assert str(again).startswith("HiddenMarkovModel(Normal) fitted")
    assert_allclose(again.distribution.log_prob(x), result.log_likelihood)

    logits = (dist.Categorical(logits=np.log(each)) for each in (HALVES, STICKY))
    other = pg.fit(dist.HiddenMarkovModel(*logits, dist.Normal([0.0, 3.0], [1.0, 1.0]), 150), x)
    name = "observation_distribution.loc"
    assert other.status == "boundary"
    assert_allclose(other.stderr[name], result.stderr[name], rtol=1e-5)


def test_a_function_with_covariates_counts_and_fixed_zeros():
    def pieces(stay, level, slope, dose):
        moves = [[stay[0], 1 - stay[0], 0.0], [0.0, stay[1], 1 - stay[1]], [0.0, 0.0, 1.0]]
        return moves, np.exp(level + slope * dose[:, None])

    def model(stay, level, slope, dose):
        moves, rate = pieces(stay, level, slope, dose)
        return chain(FIRST, moves, dist.Poisson(rate), 20)

    def log_likelihood(v):
        moves, rate = pieces(v[:2], v[2:5], v[5], dose)
        return forward(FIRST, moves, stats.poisson.logpmf(x[..., None], rate[:, None])).sum()

    dose = np.linspace(-1, 1, 30)
    x = model([0.8, 0.9], np.array([0.0, 2.0, 1.0]), 0.5, dose).sample(seed=0)
    init = {"stay": pg.Parameter([0.5, 0.5], 0, 1), "level": np.ones(3), "slope": 0.0}
    result = pg.fit(model, x, covariates={"dose": dose}, init=init)
    assert result.status == "optimum"
    assert_is_the_maximum(result, log_likelihood, np.arange(6))
    assert result.predict(dose=[0.0, 1.0]).mean().shape == (2, 20)


def test_vector_observations_in_any_units():
    def model(units):
        law = dist.MultivariateNormalDiag(units * [[0.0, 0.0], [3.0, 1.0]], units * np.ones((2, 2)))
        return chain(HALVES, STICKY, law, 20)

    ones, units = np.ones(2), np.array([1e-6, 1e5])
    x = model(ones).sample(12, seed=0)
    plain, scaled = pg.fit(model(ones), x), pg.fit(model(units), x * units)
    name = "observation_distribution.loc"
    assert plain.status == scaled.status == "optimum"
    assert_allclose(plain.params[name], [[0, 0], [3, 1]], atol=0.3)
    assert_allclose(scaled.params[name] / units, plain.params[name], rtol=1e-6)


def test_a_state_that_collapses_onto_a_stuck_reading_is_no_maximum():
    x = np.append(np.random.default_rng(0).normal(size=10), np.full(10, 9.0))
    with pytest.warns(pg.ConvergenceWarning, match=r"collapsed .*observation_distribution\.scale"):
        assert pg.fit(two_levels(20), x[None], max_iterations=10).status == "no_maximum"


NORMALS = dist.Normal([0.0, 3.0], 1.0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: chain(HALVES, STICKY, NORMALS, 0), "num_steps must be .* but it is 0"),
        (lambda: chain(HALVES, STICKY, NORMALS, 2.5), "plain integer"),
        (lambda: chain(HALVES, HALVES, NORMALS, 3), r"2 by 2 matrix.*\(2,\)"),
        (lambda: chain(HALVES, STICKY, dist.Normal(LEVELS, 1.0), 3), "must end in 2"),
        (lambda: chain(pg.placeholder(pg.float64, [None]), STICKY, NORMALS, 3), "set_shape"),
        (lambda: two_levels(3).log_prob(np.ones(4)), r"event shape \(3,\)"),
        (lambda: two_levels(3).posterior_mode([0, np.nan, 1]), r"at \[1\].*mask"),
        (lambda: two_levels(3).posterior_marginals(np.ones(3), [0, 1, 0]), "boolean"),
        (lambda: pg.fit(dist.HiddenMarkovModel, np.eye(3)), "Fit an instance"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()
