"""Mixtures and the Categorical law that weighs them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist
from tests.support import check_derivatives, run

WEIGHTS = np.array([0.25, 0.75])


def same_family(weights, loc, scale=1.0):
    return dist.MixtureSameFamily(dist.Categorical(probs=weights), dist.Normal(loc, scale))


def listed(weights, loc, scale=1.0):
    components = [dist.Normal(loc[..., j], scale) for j in range(2)]
    return dist.Mixture(dist.Categorical(probs=weights), components)


both_kinds = pytest.mark.parametrize("build", [same_family, listed])


@both_kinds
def test_gradient_at_a_weight_of_zero(build):
    w, loc = pg.constant(0.0), pg.constant([0.0, 2.0])
    law = build([w, 1 - w], loc)
    log_prob = law.log_prob(0.5)
    value, (by_loc, by_w) = run([log_prob, pg.gradients(log_prob, [loc, w])])
    assert_allclose([value, *by_loc, by_w], [-2.043938533204673, 0, -1.5, np.e - 1], rtol=1e-13)
    for method in ("cdf", "sf"):
        first, second = getattr(stats.norm([0, 2]), method)(0.5)
        tail = law.cdf(0.5) if method == "cdf" else law.survival_function(0.5)
        assert_allclose(run(pg.gradients(tail, [w])), [first - second], rtol=1e-13)


def test_gradient_at_no_inflation():
    share = pg.constant(0.0)
    log_prob = dist.ZeroInflated(dist.Poisson(2.0), probs=share).log_prob([0, 3])
    assert_allclose(run(pg.fwd_gradients([log_prob], [share]))[0], [np.exp(2) - 1, -1], rtol=1e-13)


@both_kinds
def test_batches_and_posterior_shares(build):
    loc, x = np.array([[0.0, 2.0], [1.0, -5.0], [3.0, 3.0]]), np.array([[0.5], [-1.0]])
    law = build(WEIGHTS, loc)
    joint = WEIGHTS * stats.norm.pdf(x[..., None], loc)
    assert law.batch_shape == (3,)
    assert_allclose(law.prob(x), joint.sum(-1), rtol=1e-13)
    assert_allclose(law.cdf(x), stats.norm.cdf(x[..., None], loc) @ WEIGHTS, rtol=1e-13)
    assert_allclose(law.posterior_probs(x), joint / joint.sum(-1, keepdims=True), rtol=1e-13)
    assert_allclose(law.cdf(law.quantile([[0.1], [0.6]])), [[0.1] * 3, [0.6] * 3], rtol=1e-13)
    assert_allclose(law.sample(4000, seed=0).mean(axis=0), loc @ WEIGHTS, atol=0.15)
    assert_array_equal(law.posterior_probs(1e4)[0], [0, 1])


@pytest.mark.slow
@both_kinds
@pytest.mark.parametrize("shapes", ["static", "rank", "nothing"])
def test_derivatives_whatever_is_known_of_shapes(build, shapes):
    def outputs(raw, loc, x):
        law = build(dist.simplex.constrain(raw), loc)
        return law.log_prob(x) + law.log_cdf(x) + law.posterior_probs(x)[..., 0] + law.mean()

    check_derivatives(outputs, [0.3], [[0.0, 2.0], [1.0, -1.0]], [0.5, 0.1], shapes=shapes)


@both_kinds
def test_samples_carry_gradients_to_the_weights(build):
    w = pg.constant(0.25)
    draws = build([w, 1 - w], np.array([0.0, 2.0])).sample(4000, seed=0)
    assert_allclose(run(pg.gradients(pg.reduce_mean(draws), [w])), [-2.0], rtol=0.05)


@both_kinds
def test_too_few_weights_at_run_time_give_nan(build):
    weights = pg.placeholder(pg.float64, [None])
    assert np.isnan(build(weights, np.zeros(2)).log_prob(0.0).eval({weights: [1.0]}))


def test_multivariate_components():
    loc, x = np.array([[0.0, 1.0, 2.0], [3.0, -1.0, 0.0]]), np.arange(12.0).reshape(4, 3) / 5
    weights = dist.Categorical(probs=WEIGHTS)
    expected = np.transpose([stats.multivariate_normal(row).pdf(x) for row in loc]) @ WEIGHTS
    for law in (
        dist.MixtureSameFamily(weights, dist.MultivariateNormalTriL(loc, np.eye(3))),
        dist.Mixture(weights, [dist.MultivariateNormalTriL(row, np.eye(3)) for row in loc]),
    ):
        assert (law.batch_shape, law.event_shape) == ((), (3,))
        assert_allclose(law.prob(x), expected, rtol=1e-13)
        assert law.posterior_probs(x).shape == (4, 2)
        draws = law.sample(5000, seed=0)
        assert_allclose(law.mean(), WEIGHTS @ loc)
        assert_allclose(draws.mean(axis=0), law.mean(), atol=0.1)
        assert_allclose(draws.var(axis=0), law.variance(), rtol=0.1)
        with pytest.raises(TypeError, match="not univariate"):
            law.cdf(x)
        with pytest.raises(ValueError, match="must be univariate"):
            dist.Truncated(law, low=0)


def test_a_gap_between_components():
    halves = dist.Categorical(probs=[0.5, 0.5])
    law = dist.MixtureSameFamily(halves, dist.Uniform([0.0, 2.0], [1.0, 3.0]))
    assert_allclose(law.quantile([0, 0.25, 0.5, 0.75, 1]), [0, 0.5, 1, 2.5, 3], rtol=1e-14)
    assert_array_equal(law.prob([-1, 0.5, 1.5]), [0, 0.5, 0])
    assert np.isnan(law.posterior_probs(1.5)).all()
    assert_allclose(law.entropy(), np.log(2), rtol=1e-11)


def test_masses_are_not_added_to_densities():
    law = dist.Mixture(dist.Categorical(probs=WEIGHTS), [dist.Poisson(1.0), dist.Normal(0.0, 1.0)])
    assert_allclose(law.prob([1.0, 0.5]), WEIGHTS * [np.exp(-1), stats.norm.pdf(0.5)], rtol=1e-13)
    assert_array_equal(law.posterior_probs([1.0, 0.5]), np.eye(2))


@pytest.mark.parametrize("form", ["probs", "logits"])
def test_a_batch_of_categoricals(form):
    probs = np.array([[0.2, 0.0, 0.8], [0.5, 0.25, 0.25]])
    law = dist.Categorical(**{form: probs if form == "probs" else pg.log(probs) + 700})
    x = np.arange(-1, 4)[:, None]
    assert_allclose(law.prob(x).T, np.pad(probs, [(0, 0), (1, 1)]), rtol=1e-12)
    assert_allclose(law.cdf(x).T, np.pad(probs, [(0, 0), (1, 1)]).cumsum(axis=1), rtol=1e-12)
    assert_array_equal(law.quantile([[0.19], [0.21], [0.7]]), [[0, 0], [2, 0], [2, 1]])
    assert_allclose(law.entropy(), stats.entropy(probs, axis=1), rtol=1e-12)
    assert_array_equal(law.mode(), [2, 0])
    shares = np.mean(law.sample(4000, seed=0)[..., None] == np.arange(3), axis=0)
    assert_allclose(shares, probs, atol=0.03)


@pytest.mark.parametrize("shapes", ["static", "rank", "nothing"])
def test_categorical_derivatives(shapes):
    def outputs(logits):
        law = dist.Categorical(logits=logits)
        return law.log_prob([2, 0]) + law.log_cdf([1, 0]) + law.entropy() + law.variance()

    check_derivatives(outputs, [[0.1, -1.0, 2.0], [0.0, 0.5, 0.3]], shapes=shapes)


PAIR = dist.Categorical(probs=WEIGHTS)


@pytest.mark.parametrize(
    ("build", "kind", "message"),
    [
        (lambda: dist.Categorical(probs=[0.5, 0.6]), ValueError, "sum to 1"),
        (lambda: dist.Categorical(probs=[]), ValueError, "sum to 1"),
        (lambda: dist.Categorical(logits=[-np.inf] * 2), ValueError, "one of them finite"),
        (lambda: dist.Mixture(PAIR, [dist.Normal(0, 1)]), ValueError, "2 classes, but there are 1"),
        (lambda: dist.Mixture(WEIGHTS, []), TypeError, "cat takes Categorical"),
        (lambda: dist.Mixture(PAIR, dist.Normal(0, 1)), TypeError, "must be a list"),
        (lambda: same_family(WEIGHTS, [0, 1, 2]), ValueError, r"end in 2, but it is \(3,\)"),
        (lambda: same_family(WEIGHTS, 0.0), ValueError, "must end in 2"),
        (
            lambda: dist.Mixture(PAIR, [dist.Normal(0, 1), dist.Dirichlet([1, 1])]),
            ValueError,
            "one event shape",
        ),
    ],
)
def test_bad_mixtures_are_refused(build, kind, message):
    with pytest.raises(kind, match=message):
        build()
