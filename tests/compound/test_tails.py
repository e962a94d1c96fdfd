"""Far tails, narrow cells and closed ends, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph import distributions as dist
from tests.support import run

Quantized, Truncated = dist.QuantizedDistribution, dist.Truncated

# The lower and upper tails of standardised laws.
TAILS = {
    dist.Normal: mp.ncdf,
    dist.Logistic: lambda z: 1 / (1 + mp.exp(-z)),
    dist.Laplace: lambda z: mp.exp(z) / 2 if z < 0 else 1 - mp.exp(-z) / 2,
    dist.Cauchy: lambda z: 0.5 + mp.atan(z) / mp.pi,
}


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workdps(60):
        yield


def log_mass(family, loc, scale, lower, upper):
    """log P[lower < X <= upper] for a symmetric family."""
    a, b = ((mp.mpf(end) - loc) / scale for end in (lower, upper))
    a, b = (-b, -a) if a > 0 else (a, b)
    return mp.log(TAILS[family](b) - TAILS[family](a))


def test_pitfall_values():
    window = Truncated(dist.Normal(0.0, 1.0), -60.0, -45.0)
    assert_allclose(window.log_prob(-45.5), -18.8178442912523, rtol=1e-12)
    assert_allclose(
        Quantized(dist.Exponential(0.5)).log_prob([0, 3, 2000]),
        [-inf, -1.932752129567189, -1000.432752129567],
        rtol=1e-13,
    )
    assert_allclose(Quantized(dist.Normal(0.0, 1.0)).log_prob(45), -972.7036440307366, rtol=1e-13)
    cut = Quantized(dist.Normal(0.0, 1.0), low=-1, high=2)
    assert_allclose(cut.prob([-2, -1, 2, 3]), np.array([0, 1, 1, 0]) * 0.1586552539314571)
    counts = Truncated(dist.Poisson(1.5), low=1)
    assert_allclose(counts.prob([0, 1]), [0, 0.4308253751833024], rtol=1e-13)
    assert_allclose(counts.prob(np.arange(40)).sum(), 1, rtol=1e-14)
    draws = Truncated(dist.Normal(0.0, 1.0), low=40.0).sample([10000], seed=1)
    assert np.all((draws >= 40) & (draws < inf))
    assert_allclose(draws.mean(), 40.02497, atol=0.0015)


@pytest.mark.slow
@pytest.mark.parametrize("family", TAILS, ids=lambda family: family.__name__)
@given(
    loc=st.floats(-3, 3),
    log_scale=st.floats(-1, 9),
    z=st.one_of(st.just(0.0), st.floats(-3, 3), st.floats(-300, 300)),
)
def test_cells_are_right_at_any_depth_and_width(family, loc, log_scale, z):
    scale = 10**log_scale
    x = float(np.ceil(loc + z * scale))
    parameters = [pg.constant(loc), pg.constant(scale)]
    found = Quantized(family(*parameters)).log_prob(x)
    value, gradient = run([found, pg.gradients(found, parameters)])

    def exact(loc, scale):
        return log_mass(family, loc, scale, x - 1, x)

    expected = float(exact(mp.mpf(loc), mp.mpf(scale)))
    assert_allclose([value, Quantized(family(loc, scale)).log_prob(x)], expected, rtol=1e-12)
    slopes = [float(mp.diff(exact, (loc, scale), order, h=1e-20)) for order in [(1, 0), (0, 1)]]
    assert_allclose(gradient, slopes, rtol=1e-8, atol=1e-11 * abs(expected) / scale)


@pytest.mark.parametrize("family", TAILS, ids=lambda family: family.__name__)
@given(low=st.floats(-40, 40), log_width=st.floats(-9, 1), share=st.floats(0.01, 0.99))
def test_windows_are_right_at_any_depth_and_width(family, low, log_width, share):
    high, x = low + 10**log_width, low + share * 10**log_width
    law, whole = Truncated(family(0.0, 1.0), low, high), log_mass(family, 0, 1, low, high)
    expected = [log_mass(family, 0, 1, *ends) - whole for ends in [(low, x), (x, high)]]
    found = [law.log_cdf(x), law.log_survival_function(x)]
    assert_allclose(found, np.array(expected, float), rtol=1e-9)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 6, 17, 1000, 123_456])
def test_narrow_windows_of_counts(count):
    p, low = mp.mpf(1e-9), 700_000_000
    law = Truncated(dist.Geometric(probs=1e-9), low, low + count - 1)
    assert_allclose(law.prob(low), float(p / (1 - (1 - p) ** count)), rtol=1e-12)


@pytest.mark.parametrize("family", [dist.Normal, dist.Laplace])
def test_narrow_cells_have_second_derivatives(family):
    loc = pg.constant(0.3)
    (slope,) = pg.gradients(Quantized(family(loc, 1e3)).log_prob(1), [loc])
    expected = mp.diff(lambda loc: log_mass(family, loc, 1e3, 0, 1), 0.3, 2, h=1e-15)
    assert_allclose(run(pg.gradients(slope, [loc])), float(expected), rtol=1e-8)


def test_a_cell_with_a_rough_density_is_not_left_to_quadrature():
    law = dist.Beta(1e-3, 1e-3)
    expected = mp.betainc(1e-3, 1e-3, 0.1, 0.95, regularized=True)
    assert_allclose(law._log_window_mass(0.1, 0.95), float(mp.log(expected)), rtol=1e-11)


def test_the_valley_between_two_modes():
    weights = dist.Categorical(probs=[0.5, 0.5])
    law = Quantized(dist.MixtureSameFamily(weights, dist.Normal([-49.5, 50.5], 1.0)))
    assert_allclose(law.log_prob(1), float(log_mass(dist.Normal, 50.5, 1, 0, 1)), rtol=1e-13)
    classes = Truncated(dist.Categorical(logits=[0, -800, -801, 0]), 1, 2)
    assert_allclose(classes.prob(1), 1 / (1 + np.exp(-1)), rtol=1e-12)


def test_cells_narrower_than_floats():
    law = Quantized(dist.Cauchy(0.0, 1.0))
    assert_allclose(law.log_prob([1e15, 1e20]), -np.log(np.pi * np.array([1e30, 1e40])), rtol=1e-13)
    cut = Quantized(dist.Cauchy(0.0, 1.0), low=-1e20, high=1e20)
    assert_allclose(cut.prob([-1e20, 1e20]), 1e-20 / np.pi, rtol=1e-13)


def test_a_window_holds_the_atom_at_its_end():
    inner = dist.ZeroInflated(dist.Normal(0.0, 1.0), probs=0.5)
    for law in (Truncated(inner, low=0.0), Truncated(inner, high=0.0)):
        assert_allclose(law.prob(0.0), 2 / 3, rtol=1e-14)
        assert law.quantile(0.5) == law.mode() == 0
    assert_allclose(Truncated(inner, low=0.0).mean(), np.sqrt(2 / np.pi) / 3, rtol=1e-11)


def test_tails_near_one_keep_their_digits():
    normal = dist.Normal(0.0, 1.0)
    same = dist.Mixture(dist.Categorical(probs=[0.3, 0.7]), [normal, normal])
    assert_allclose(same.log_cdf(30.0), normal.log_cdf(30.0), rtol=1e-12)
    assert_allclose(Truncated(normal, low=0.0).log_cdf(30.0), 2 * normal.log_cdf(30.0), rtol=1e-12)
    inflated = dist.ZeroInflated(dist.Poisson(1.0), logits=900.0)
    assert_allclose(inflated.log_survival_function(0), -900 + np.log1p(-np.exp(-1)), rtol=1e-14)
    assert_allclose(dist.Categorical(probs=[1.0, 1e-30]).log_cdf(0), -1e-30, rtol=1e-13)
    assert_allclose(dist.Categorical(logits=[-900.0, 0.0]).log_cdf(0), -900, rtol=1e-14)


@pytest.mark.parametrize(
    "law",
    [
        Truncated(dist.Gamma(3.0, 1.0), low=2000.0),
        Truncated(dist.Weibull(2.0, 1.0), high=1e-200),
        Truncated(dist.StudentT(3.0, 0.0, 1.0), high=-1e50),
        Truncated(dist.Logistic(0.0, 1.0), 1e3, 1e3 + 1e-3),
    ],
    ids=str,
)
def test_quantiles_and_samples_of_far_windows(law):
    p = np.array([1e-3, 0.5, 0.99])
    assert_allclose(law.cdf(law.quantile(p)), p, rtol=1e-6)
    assert_allclose(law.cdf(law.sample(2000, seed=0)).mean(), 0.5, atol=0.03)


def test_a_far_window_of_counts_is_sampled_from_its_first_value():
    law = Truncated(dist.Poisson(2.0), low=1000)
    assert_array_equal(law.quantile([0.0, 0.99, 0.999]), [1000, 1000, 1001])
    assert law.sample(100, seed=0).min() == 1000


def test_one_sided_windows_build_one_tail():
    law = dist.Gamma(pg.constant(2.0), 1.0)

    def size(tensor):
        return len(pg.graph.topological_order([tensor]))

    assert size(law._log_window_mass(1.0, None)) == size(law.log_survival_function(1.0))
    assert size(law._log_interval_mass(-inf, 1.0)) == size(law.log_cdf(1.0))


def test_the_hazard_of_a_blend_does_not_cancel_far_out():
    inflated = dist.ZeroInflated(dist.Exponential(2.0), probs=0.1)
    assert_allclose(inflated.log_hazard([0, 1, 1e15]), np.log([0.1, 2, 2]), rtol=1e-14)
    mixture = dist.MixtureSameFamily(dist.Categorical(probs=[0.5, 0.5]), dist.Normal([0, 1], 1))
    assert_allclose(mixture.log_hazard(1e8), np.log(1e8 - 1), rtol=1e-14)


def test_a_tensor_that_moves_the_window_off_the_support_gives_nan():
    law = dist.Truncated(dist.Uniform(0.0, 1.0), low=pg.constant([0.5, 3.0]))
    assert_allclose(law.cdf(4.0).eval(), [1, np.nan])
    assert_allclose(law.log_prob(0.7).eval(), [np.log(2), np.nan])


@pytest.mark.parametrize("chance", [{"probs": 0.5}, {"logits": 0.0}])
def test_a_nearly_certain_zero_keeps_its_digits(chance):
    law = dist.ZeroInflated(dist.Poisson([1e-20, 0.1, 5.0]), **chance)
    assert_allclose(law.log_prob(0), np.log1p(np.expm1([-1e-20, -0.1, -5.0]) / 2), rtol=1e-14)
