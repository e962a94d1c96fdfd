"""The incomplete gamma and beta functions, against continued fractions in high precision."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from benchmarks.oracle import beta_tails, gamma_tails, mp
from probgraph import special
from probgraph.special.chance import Chance
from probgraph.special.incomplete import log_beta_tail, log_gamma_tail
from probgraph.special.kernels import incomplete_beta, incomplete_gamma, jets
from probgraph.special.kernels.power_series import log_series
from tests.special.third_order import assert_third_derivatives
from tests.support import run

shapes = (st.floats(-5, 4.5) | st.floats(-1, 1.5)).map(lambda power: 10.0**power)
deviations = st.floats(-4, 4) | st.floats(-40, 40)


def true_jet(function, point, units):
    """The value, gradient and Hessian, by differences with 70 digits."""
    steps = [mp.mpf(unit) * 1e-16 for unit in units]

    def at(*moves):
        moved = list(map(mp.mpf, point))
        for i, sign in moves:
            moved[i] += sign * steps[i]
        return function(*moved)

    gradient = [(at((i, 1)) - at((i, -1))) / (2 * step) for i, step in enumerate(steps)]
    hessian = [
        mp.fsum(s * t * at((i, s), (j, t)) for s in (1, -1) for t in (1, -1))
        / 4
        / steps[i]
        / steps[j]
        for i, j in jets.pairs(len(point))
    ]
    return np.array([at(), *gradient, *hessian], float)


def assert_jets_close(found, expected, units):
    """Twelve digits of the value, ten of the gradient and eight of the Hessian."""
    sizes = np.array([1, *units, *(units[i] * units[j] for i, j in jets.pairs(len(units)))])
    found, expected = found * sizes, expected * sizes
    for rows, rtol in (slice(1), 2e-12), (slice(len(units) + 1), 1e-10), (slice(None), 1e-8):
        floor = 1e-13 * abs(expected[rows]).max() + 1e-290
        assert_allclose(found[rows], expected[rows], rtol=rtol, atol=floor)


@pytest.mark.slow
@settings(max_examples=30)
@given(shapes, deviations, st.booleans())
@example(2.0, 0.0, True)
@example(1e6, 0.1, True)
@example(1.999, 0.001, False)
@np.errstate(all="ignore")
def test_gamma_with_two_derivatives_alone_and_in_a_long_array(a, deviation, upper):
    a = np.float64(a)
    x = max(a, 1) * np.exp(deviation * min(a**-0.5, 0.3))
    expected = true_jet(lambda a, u: gamma_tails(a, mp.exp(u))[upper], [a, mp.log(x)], [a, 1])
    for points in np.array([x]), np.full(600, x):
        arguments = a, points, np.log(points)
        assert_jets_close(
            incomplete_gamma.log_tail_jet(*arguments, upper=upper)[:, 0], expected, [a, 1]
        )
        value = (special.log_gammaincc if upper else special.log_gammainc)(a, points)
        assert_allclose(value, expected[0], rtol=2e-12, atol=1e-300)


@pytest.mark.slow
@settings(max_examples=30)
@given(shapes, shapes, deviations)
@example(2.0, 2.0, 0.0)
@example(3e4, 1e5, 0.2)
@example(1e-5, 1e-5, 0.0)
@np.errstate(all="ignore")
def test_beta_with_two_derivatives(a, b, deviation):
    logit = np.log((a + 1) / (b + 1)) + deviation * min((1 / a + 1 / b) ** 0.5, 0.4)
    x = 1 / (1 + np.exp(-logit))

    def true_tail(a, b, u):
        return beta_tails(a, b, 1 / (1 + mp.exp(-u)), 1 / (1 + mp.exp(u)))[0]

    expected = true_jet(true_tail, [a, b, mp.log(x / (1 - mp.mpf(x)))], [a, b, 1])
    found = incomplete_beta.log_tail_jet(*np.array([a, b, x, 1 - x, np.log(x), np.log1p(-x)]))
    assert_jets_close(found, expected, [a, b, 1])
    assert_allclose(special.log_betainc(a, b, x), expected[0], rtol=2e-12, atol=1e-300)


@pytest.mark.parametrize("a", [1e14, 1e18, 1e26])
def test_huge_shapes_near_the_mean_follow_the_edgeworth_series(a):
    x = a + np.array([-6, -1, 0, 0.3, 5]) * np.sqrt(a)
    z = (x - a) / np.sqrt(a)
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    expected = special.ndtr(z) - density * (z * z - 1) / (3 * np.sqrt(a))
    assert_allclose(special.gammainc(a, x), expected, rtol=1e-10)
    shape = pg.constant(np.full(5, a))
    (slope,) = run(pg.gradients(special.gammainc(shape, x), [shape]))
    assert_allclose(slope * np.sqrt(a), -density, rtol=1e-4)


def test_the_edges_of_the_domain():
    a, x = np.array([[2, 0], [2, inf], [0, 1], [inf, 1], [0, 0], [inf, inf], [-1, 1], [2, -1]]).T
    expected = np.array([0, 1, 1, 0, nan, nan, nan, nan])
    assert_array_equal(special.gammainc(a, x), expected)
    assert_array_equal(special.gammaincc(a, x), 1 - expected)
    a, b, x = np.array(
        [[2, 3, 0], [2, 3, 1], [0, 3, 0.5], [2, 0, 0.5], [0, 0, 0.5], [2, 3, 1.5], [-1, 3, 0.5]]
    ).T
    assert_array_equal(special.betainc(a, b, x), expected[:-1])
    assert_array_equal(special.betaincc(a, b, x), 1 - expected[:-1])


def test_slopes_at_the_edges_of_the_domain():
    x = pg.constant(0.0)
    ys = special.gammainc(1, x), special.log_gammaincc(1, x), special.log_betaincc(1, 3, x)
    assert_allclose(run([pg.gradients(y, [x])[0] for y in ys]), [1, -1, -3])


def test_the_slope_far_beyond_the_reach_of_a_difference_of_logarithms():
    x = pg.constant(1e18)
    assert_allclose(run(pg.gradients(special.log_gammaincc(3.0, x), [x])), -1, rtol=1e-14)


@pytest.mark.slow
@settings(max_examples=15)
@given(shapes, deviations, st.booleans(), st.sampled_from([1, 600]))
@example(2.0, 0.0, True, 1)
@example(1e6, 0.1, True, 1)
@example(3.0, 40.0, True, 1)
@example(3.0, 140.0, True, 1)
@example(3.0, 5.0, True, 600)
def test_gamma_to_third_order(a, deviation, upper, rows):
    u = np.log(max(a, 1)) + deviation * min(a**-0.5, 0.3)
    assert_third_derivatives(
        lambda a, u: log_gamma_tail(a, pg.exp(u + np.zeros(rows)), u, upper=upper)[0],
        lambda a, u: gamma_tails(a, mp.exp(u))[upper],
        [a, u],
        [min(a, a**0.5), min(1, a**-0.5)],
    )


@pytest.mark.slow
@settings(max_examples=10)
@given(shapes, shapes, deviations)
@example(2.0, 2.0, 0.0)
@example(3e4, 1e5, 0.2)
@example(1e12, 0.5, -40.0)
def test_beta_to_third_order(a, b, deviation):
    spread = min((1 / a + 1 / b) ** 0.5, 1)
    assert_third_derivatives(
        lambda a, b, u: log_beta_tail(a, b, Chance.of(logits=u)),
        lambda a, b, u: beta_tails(a, b, 1 / (1 + mp.exp(-u)), 1 / (1 + mp.exp(u)))[0],
        [a, b, np.log((a + 1) / (b + 1)) + deviation * spread],
        [a * spread, b * spread, spread],
    )


def test_a_fourth_derivative_raises():
    a = pg.constant(1.5)
    (third,) = pg.gradients(pg.gradients(pg.gradients(special.gammainc(a, 0.4), [a]), [a]), [a])
    with pytest.raises(NotImplementedError, match="a fourth"):
        pg.gradients(third, [a])


def test_a_series_that_does_not_converge_raises():
    with pytest.raises(ArithmeticError, match="diverged"):
        log_series(*np.array([0.5, 0.5, 0.999]), derivatives=False)
