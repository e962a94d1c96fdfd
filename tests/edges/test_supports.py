"""Ends of the support that depend on several parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist
from tests.edges.checks import assert_maximum, climb, errors_from, positive


def placed(law, loc, scale, *first):
    return dist.TransformedDistribution(law, bij.Chain([bij.Shift(loc), bij.Scale(scale), *first]))


@pytest.mark.parametrize("origin", [3.0, -100.0])
def test_a_half_normal_made_as_the_root_of_a_gamma(origin):
    x = origin + 2 * np.abs(np.random.default_rng(0).normal(size=40))
    result = pg.fit(
        lambda loc, scale: placed(dist.Gamma(0.5, 0.5), loc, scale, bij.Power(0.5)),
        x,
        init={"loc": origin - 1, "scale": positive(1.0)},
    )
    scale = np.sqrt(np.mean((x - x.min()) ** 2))
    value = stats.halfnorm.logpdf(x, x.min(), scale).sum()
    assert_maximum(result, "boundary", value, {"scale": scale})
    assert_allclose(result.params["loc"], x.min(), rtol=0, atol=1e-7)
    assert_allclose(list(result.stderr.values()), [np.nan, scale / np.sqrt(80)], rtol=1e-5)


def test_an_exponential_made_as_the_root_of_a_weibull():
    x = 3 + np.random.default_rng(0).exponential(2, 40)
    result = pg.fit(
        lambda loc, scale: placed(dist.Weibull(0.5, 1.0), loc, scale, bij.Power(0.5)),
        x,
        init={"loc": 2.0, "scale": positive(1.0)},
    )
    scale = x.mean() - x.min()
    assert_maximum(result, "boundary", -40 * (1 + np.log(scale)), {"loc": x.min(), "scale": scale})
    assert_allclose(list(result.stderr.values()), [np.nan, scale / np.sqrt(40)], rtol=1e-5)


HEAVY = np.array([0.026, 0.081, 0.143, 0.212, 0.29, 0.379, 0.481, 0.6, 0.739, 0.905])
HEAVY = np.append(HEAVY, [1.105, 1.353, 1.667, 2.077, 2.636, 3.444, 4.714, 7, 12.333, 39])
FEW = np.array([1.01, 1.04, 1.08, 1.13, 1.19, 1.26, 1.35, 1.48, 1.66, 1.95, 2.5, 3.4, 6.8])


def shifted_pareto(x, shift=0.0):
    """The fit of an instance, whose parameters are the index, the scale and the shift."""
    result = pg.fit(dist.TransformedDistribution(dist.Pareto(1.0, 1.0), bij.Shift(shift)), x)
    return result, list(result.params)


def scaled_pareto(x):
    return pg.fit(
        lambda index, scale, shift: placed(dist.Pareto(index, 1.0), shift, scale),
        x,
        init={"index": positive(1.0), "scale": positive(1.0), "shift": x.min() - 1.5},
    )


@pytest.mark.parametrize("origin", [0.0, 100.0])
def test_a_shifted_pareto_law(origin):
    result, names = shifted_pareto(HEAVY + origin, origin)
    right = dict(zip(names, [1.0149811, 0.9688717, origin - 0.9428717], strict=True))
    assert_maximum(result, "boundary", -38.7749407, right)


def test_a_shifted_pareto_law_written_with_a_bijector_for_its_scale():
    right = {"index": 1.0149811, "scale": 0.9688717, "shift": -0.9428717}
    assert_maximum(scaled_pareto(HEAVY), "boundary", -38.7749407, right)


def test_a_shifted_pareto_law_on_many_lomax_draws():
    x = np.random.default_rng(0).pareto(3, 1000)
    best, value = climb(lambda c, s: stats.lomax.logpdf(x, c, x.min(), s).sum(), [3, 1])
    result, names = shifted_pareto(x)
    assert_maximum(result, "boundary", value, dict(zip(names[:2], best, strict=True)))


@pytest.mark.parametrize("origin", [0.0, 100.0])
def test_the_errors_of_a_shifted_pareto_law_allow_for_its_scale(origin):
    result, names = shifted_pareto(FEW + origin, origin)
    assert result.status == "boundary"
    assert_allclose(list(result.params.values()), [1.245922, 0.451736, origin + 0.558264], 1e-5)
    assert_allclose([result.stderr[name] for name in names[:2]], [0.8767828, 0.5266642], 1e-5)


def test_the_errors_of_a_shifted_pareto_law_are_those_of_the_lomax_law():
    c, s, n = 1.0149811, 0.9688717, len(HEAVY)
    z = HEAVY - HEAVY.min()
    cross = -np.sum(z / (s * (s + z)))
    information = [[n / c**2, cross], [cross, n * c / s**2 - (c + 1) * np.sum((s + z) ** -2.0)]]
    errors = scaled_pareto(HEAVY).stderr
    assert_allclose([errors["index"], errors["scale"]], errors_from(information), rtol=1e-5)


CUT = np.array([3.1, 3.9, 4.3, 4.6, 4.9, 5.1, 5.3, 5.6, 5.9, 6.3, 6.9, 8.2])
LOC, SCALE = 4.8507172, 2.1433356


@pytest.mark.slow
@pytest.mark.parametrize("origin", [0.0, -5.0, 100.0])
def test_cut_offs_in_standard_units(origin):
    result = pg.fit(
        lambda m, s, a, b: dist.Truncated(dist.Normal(m, s), m + a * s, m + b * s),
        CUT + origin,
        init={"m": 5.0 + origin, "s": positive(1.0), "a": -3.0, "b": 4.0},
    )
    right = {"s": SCALE, "a": (3.1 - LOC) / SCALE, "b": (8.2 - LOC) / SCALE}
    assert_maximum(result, "boundary", -19.0516926, right)
    assert_allclose(result.params["m"] - origin, LOC, rtol=1e-5)


def test_cut_offs_by_their_centre_and_width():
    result = pg.fit(
        lambda m, s, c, w: dist.Truncated(dist.Normal(m, s), c - w / 2, c + w / 2),
        CUT,
        init={"m": 5.0, "s": positive(1.0), "c": 5.0, "w": positive(8.0)},
    )
    assert_maximum(result, "boundary", -19.0516926, {"m": LOC, "s": SCALE, "c": 5.65, "w": 5.1})


STEEP = np.array([1.01, 1.049, 1.103, 1.166, 1.237, 1.316, 1.402, 1.493, 1.589, 1.691])
STEEP = np.append(STEEP, [1.797, 1.907, 2.022, 2.141, 2.263, 2.39, 2.519, 2.653, 2.789, 2.929])


def power_law(x, origin):
    return pg.fit(
        lambda a, low, width: placed(dist.Beta(a, 1.0), low, width),
        x + origin,
        init={"a": positive(2.0), "low": 0.8 + origin, "width": positive(2.4)},
    )


def power_law_by_its_ends(x, origin):
    return pg.fit(
        lambda a, low, high: placed(dist.Beta(a, 1.0), low, high - low),
        x + origin,
        init={"a": positive(2.0), "low": 0.8 + origin, "high": 3.2 + origin},
    )


POWER_LAWS = [(power_law, 0.0), (power_law, 100.0), (power_law_by_its_ends, 0.0)]


@pytest.mark.slow
@pytest.mark.parametrize(("fit", "origin"), POWER_LAWS)
def test_a_power_law_whose_likelihood_is_unbounded(fit, origin):
    with pytest.warns(pg.ConvergenceWarning, match="low"):
        result = fit(STEEP, origin)
    assert result.status == "no_maximum"
    assert_allclose(result.params["low"] - origin, 1.01, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("fit", "origin"), POWER_LAWS)
def test_a_power_law_with_a_regular_maximum(fit, origin):
    x = 1 + 2 * np.random.default_rng(0).beta(3, 1, 250)
    (a, low), value = climb(
        lambda a, low: (
            stats.powerlaw.logpdf((x - low) / (x.max() - low), a).sum()
            - len(x) * np.log(x.max() - low)
        ),
        [3, 1],
    )
    result = fit(x, origin)
    assert_maximum(result, "boundary", value, {"a": a, "low": low + origin})
