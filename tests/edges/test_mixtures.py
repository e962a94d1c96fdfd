"""A mixture never ends below its start, and prefers a regular maximum to a spike."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist
from tests.edges.checks import assert_maximum, climb, positive

HOURS = np.array([0.1, 0.1, 0.15, 0.6, 0.8, 0.8, 1.2, 2.5, 3, 4, 4, 6, 10, 10, 12.5, 20, 20])
HOURS = np.append(HOURS, [43, 43, 48, 48, 54, 74, 84, 94, 168, 263, 593, 1370])
FAILED = HOURS < 1370


def few_failures(model, unit=1.0, **keywords):
    data = pg.Censored.right(HOURS / unit, FAILED)
    return pg.fit(model, data, weights=np.where(FAILED, 1, 4128), **keywords)


def mostly_lasting(share, shape, scale, rate):
    laws = [dist.Weibull(shape, scale), dist.Exponential(rate)]
    return dist.Mixture(dist.Categorical(probs=pg.stack([share, 1 - share])), laws)


@pytest.mark.parametrize("unit", [1.0, 24.0])
def test_a_share_that_never_fails(unit):
    laws = [dist.Weibull(0.5, 28.0 / unit), dist.Exponential(1e-9 * unit)]
    result = few_failures(dist.Mixture(dist.Categorical(probs=[0.007, 0.993]), laws), unit)
    right = {
        "cat.probs": [0.0067445, 0.9932555],
        "components.0.concentration": 0.4959762,
        "components.0.scale": 28.367197 / unit,
    }
    assert_maximum(result, "boundary", -293.0328880 + 28 * np.log(unit), right)
    assert result.params["components.1.rate"] < 1e-12
    assert np.isnan(result.stderr["components.1.rate"])


def test_a_share_that_never_fails_in_a_function():
    init = {"shape": positive(0.5), "scale": positive(28.0), "rate": positive(1e-9)}
    result = few_failures(mostly_lasting, init=init | {"share": pg.Parameter(0.007, 0, 1)})
    right = {"share": 0.0067445, "shape": 0.4959762, "scale": 28.367197, "rate": 0}
    assert_maximum(result, "boundary", -293.0328880, right)


SHARES, SHAPES, SCALES = [0.137272, 0.862728], [18.13296, 4.443155], [8.592163, 31.51421]


def tied_failures(start, unit=1.0):
    data = pg.Censored.right(np.array([2, 8, 9, 20, 20]) / unit, [1, 1, 1, 1, 0])
    return pg.fit(start, data, weights=[1, 9, 5, 10, 75])


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1.0, 1000.0])
def test_a_regular_maximum_is_preferred_to_a_spike(unit):
    laws = dist.Weibull([5.0, 2.0], [8.0 / unit, 40.0 / unit])
    result = tied_failures(dist.MixtureSameFamily(dist.Categorical(probs=[0.14, 0.86]), laws), unit)
    right = dict(zip(result.params, [SHARES, SHAPES, np.divide(SCALES, unit)], strict=True))
    assert_maximum(result, "optimum", -108.8354388 + 25 * np.log(unit), right)


def test_a_regular_maximum_is_preferred_among_listed_components():
    laws = [dist.Weibull(5.0, 8.0), dist.Weibull(2.0, 40.0)]
    result = tied_failures(dist.Mixture(dist.Categorical(probs=[0.14, 0.86]), laws))
    values = [SHARES, SHAPES[0], SCALES[0], SHAPES[1], SCALES[1]]
    assert_maximum(result, "optimum", -108.8354388, dict(zip(result.params, values, strict=True)))


@pytest.mark.slow
@pytest.mark.parametrize("window", [(0.0, np.inf), (1.0, 12.0)])
def test_a_narrow_peak_that_the_start_is_on_is_kept(window):
    rng = np.random.default_rng(0)
    x = np.append(rng.exponential(5, 600), rng.normal(7, 0.03, 20))
    x = x[(window[0] < x) & (x < window[1])]

    def log_likelihood(share, loc, scale, rate):
        peak, rest = stats.norm(loc, scale), stats.expon(0, 1 / rate)
        mass = share * np.diff(peak.cdf(window)) + (1 - share) * np.diff(rest.cdf(window))
        return np.log((share * peak.pdf(x) + (1 - share) * rest.pdf(x)) / mass).sum()

    (share, *others), value = climb(log_likelihood, [0.03, 7.0, 0.03, 0.2])
    laws = [dist.Normal(7.0, 0.05), dist.Exponential(0.3)]
    start = dist.Mixture(dist.Categorical(probs=[0.05, 0.95]), laws)
    result = pg.fit(start, x, truncation=window if window[0] else None)
    assert_maximum(
        result, "optimum", value, dict(zip(list(result.params)[1:], others, strict=True))
    )
    assert_allclose(result.params["cat.probs"][0], share, rtol=1e-5)
