"""Kinks along a surface that involves several parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist
from tests.edges.checks import assert_maximum, climb, errors_from, normal_profile, positive

X = np.tile(np.arange(11.0), 6)


def ramp_data(seed):
    """Rows of a ramp, and the foot, slope and value of their maximum.

    Seed 9 has it on the kink at x = 8, seed 36 on that at x = 2, and seed 30 just beside both.
    """
    y = 5 * np.clip((X - 2) / 6, 0, 1) + np.random.default_rng(seed).normal(0, 0.5, len(X))
    best, value = climb(lambda k, b: normal_profile(y - 5 * np.clip(b * (X - k), 0, 1)), [1.5, 0.2])
    return y, *best, value


@pytest.mark.parametrize("origin", [0.0, -5.0, 1000.0])
@pytest.mark.parametrize("seed", [9, 30, 36])
def test_a_ramp_reaches_the_top_of_its_ridge(seed, origin):
    y, foot, slope, value = ramp_data(seed)
    result = pg.fit(
        lambda a, b, s, x: dist.Normal(5 * np.clip(a + b * x, 0, 1), s),
        y,
        covariates={"x": X + origin},
        init={"a": -0.2 - 0.14 * origin, "b": 0.14, "s": positive(1.0)},
    )
    assert_maximum(result, "optimum", value, {"a": -slope * (foot + origin), "b": slope})
    assert all(error > 0 for error in result.stderr.values())


@pytest.mark.parametrize("seed", [9, 30, 36])
def test_a_ramp_written_by_its_middle_and_width(seed):
    y, foot, slope, value = ramp_data(seed)
    result = pg.fit(
        lambda middle, width, s, x: dist.Normal(
            np.minimum(np.maximum(2.5 + 5 * (x - middle) / width, 0), 5), s
        ),
        y,
        covariates={"x": X},
        init={"middle": 5.0, "width": positive(7.0), "s": positive(1.0)},
    )
    assert_maximum(result, "optimum", value, {"middle": foot + 0.5 / slope, "width": 1 / slope})


HINGES = {
    "maximum": lambda z: np.maximum(z, 0),
    "abs": lambda z: (z + np.abs(z)) / 2,
    "where": lambda z: np.where(z > 0, z, 0.0),
}


@pytest.mark.parametrize(
    ("form", "origin"), [("maximum", 0.0), ("maximum", 1000.0), ("abs", -5.0), ("where", 0.0)]
)
def test_a_hinge_on_a_row_has_errors_between_those_of_its_two_sides(form, origin):
    y = 1 + np.maximum(X - 5, 0) + np.random.default_rng(4).normal(0, 1, len(X))
    result = pg.fit(
        lambda a, b, k, s, x: dist.Normal(a + b * HINGES[form](x - k), s),
        y,
        covariates={"x": X + origin},
        init={"a": 0.0, "b": 0.5, "k": origin + 4.5, "s": positive(1.0)},
    )
    z = np.maximum(X - 5, 0)
    b, a = np.polyfit(z, y, 1)
    residuals = y - a - b * z
    assert_maximum(result, "optimum", normal_profile(residuals), {"a": a, "b": b})
    assert_allclose(result.params["k"] - origin, 5, atol=1e-7)

    def slope_error(is_rising):
        jacobian = np.column_stack([np.ones(len(X)), z, -b * is_rising])
        information = jacobian.T @ jacobian
        information[[1, 2], [2, 1]] += residuals @ is_rising
        return errors_from(information / np.mean(residuals**2))[1]

    least, most = sorted([slope_error(X > 5), slope_error(X >= 5)])
    assert least * (1 - 1e-6) <= result.stderr["b"] <= most * (1 + 1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
def test_a_level_top_between_two_rows_is_a_corner_in_any_units(unit):
    result = pg.fit(dist.Laplace, unit * np.array([-3.0, -1.0, 0.0, 1.0, 2.0, 5.0]))
    assert result.status == "optimum"
    assert 0 <= result.params["loc"] <= unit
    assert_allclose(list(result.stderr.values()), 2 * unit / np.sqrt(6), rtol=1e-6)


def expected_errors(log_likelihood, at, weights):
    """From the expected information, with scores by differences on a fine grid of outcomes."""
    steps = 1e-7 * np.eye(len(at))
    scores = np.array([log_likelihood(*(at + x)) - log_likelihood(*(at - x)) for x in steps]) / 2e-7
    return np.sqrt(np.diag(np.linalg.inv(scores * weights @ scores.T)))


def test_errors_at_a_corner_keep_their_correlation_with_the_others():
    law = stats.laplace_asymmetric(1 / 1.7)
    result = pg.fit(dist.AsymmetricLaplace, law.ppf((np.arange(2001) + 0.5) / 2001))
    grid = law.ppf((np.arange(20_000) + 0.5) / 20_000)

    def rows(loc, scale, skewness):
        return stats.laplace_asymmetric.logpdf(grid, 1 / skewness, loc, scale)

    right = expected_errors(rows, np.array([0, 1, 1.7]), 2001 / len(grid))
    assert_allclose(list(result.stderr.values()), right, 0.01)


@pytest.mark.parametrize("count", [1000, 1001, 1002, 1003])
def test_a_censored_laplace_has_the_same_errors_on_a_row_and_between_rows(count):
    def censored(size):
        x = stats.laplace.ppf((np.arange(size) + 0.5) / size)
        limits = np.where(np.arange(size) % 3, np.inf, -0.7)
        return np.minimum(x, limits), x <= limits

    (grid, seen), result = (
        censored(30_000),
        pg.fit(dist.Laplace, pg.Censored.right(*censored(count))),
    )

    def rows(*parameters):
        law = stats.laplace(*parameters)
        return np.where(seen, law.logpdf(grid), law.logsf(grid))

    right = expected_errors(rows, np.array([0.0, 1.0]), count / len(grid))
    assert_allclose(list(result.stderr.values()), right, 0.02)
