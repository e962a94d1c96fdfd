import numpy as np
from numpy.testing import assert_allclose
from scipy import optimize, stats

from probgraph import distributions as dist
from probgraph.fitting.observations import Observations
from probgraph.inference.fitted_data import FittedData, empirical_cdf, turnbull

inf = np.inf
NORMAL = dist.Normal(0.0, 1.0)


def estimate(lower, upper=None, weights=None, low=None, high=None, law=NORMAL):
    given = [
        None if x is None else np.asarray(x, float) for x in (lower, upper, weights, low, high)
    ]
    return empirical_cdf(FittedData(Observations(*given), law))


def test_complete_data_give_the_empirical_cdf_and_the_bands_of_order_statistics():
    tallied = estimate([3, 1, 2, 1], weights=[1, 2, 4, 1])
    assert_allclose([tallied.right, tallied.cdf], [[1, 2, 3], [3 / 8, 7 / 8, 1]])
    steps, ranks = estimate(np.arange(9)), np.arange(1, 10)
    assert_allclose(steps.band((ranks - 0.5) / 9, 0.9), stats.beta(ranks, 10 - ranks).interval(0.9))


def test_kaplan_meier_and_greenwood_match_scipy():
    rng = np.random.default_rng(0)
    time, event = np.ceil(rng.exponential(10, 200)), rng.random(200) < 0.6
    event[time == time.max()] = False
    steps = estimate(time, np.where(event, time, inf))
    oracle = stats.ecdf(stats.CensoredData.right_censored(time, ~event)).cdf
    assert steps.name == "Kaplan-Meier"
    assert_allclose(steps.cdf[:-1], oracle.evaluate(steps.right[:-1]))
    p, x = steps.cdf[3:15], steps.right[3:15]
    high = oracle.confidence_interval(0.95).high.evaluate(x)
    assert_allclose(high - p, 1.959963984540054 * np.sqrt(p * (1 - p) / steps.sizes[3:15]))


def test_delayed_entry_by_hand():
    # At risk: three at time 2, then three at time 4, which the last row enters too late for.
    lower, upper, entry = [2, 4, 5, 6, 7], [2, 4, inf, 6, 7], [0, 1, 1, 3, 4]
    assert_allclose(estimate(lower, upper, low=entry).cdf, [1 / 3, 5 / 9, 7 / 9, 1])
    # A count can equal the low end of its window.
    assert_allclose(estimate(lower, upper, low=entry, law=dist.Poisson(1.0)).cdf[1], 1 / 2)


def test_turnbull_by_hand():
    # The likelihood is a (a + b) b^2 for the masses of (1, 2] and (3, 4].
    steps = estimate([0, 1, 3], [2, 4, 5], weights=[1, 1, 2])
    assert steps.name == "Turnbull"
    assert_allclose([steps.left, steps.right, steps.mass], [[1, 3], [2, 4], [1 / 3, 2 / 3]], 1e-7)


def test_turnbull_of_left_censored_rows_mirrors_kaplan_meier():
    rng = np.random.default_rng(0)
    x, seen = rng.normal(size=60), rng.random(60) < 0.7
    steps = estimate(np.where(seen, x, -inf), x)
    mirrored = stats.ecdf(stats.CensoredData.right_censored(-x, ~seen)).sf
    assert_allclose(steps.cdf, mirrored.evaluate(-steps.right - 1e-9), atol=1e-7)


def test_turnbull_of_current_status_is_isotonic_regression():
    rng = np.random.default_rng(0)
    visits = np.sort(rng.random(40))
    failed = rng.random(40) <= visits
    steps = estimate(np.where(failed, -inf, visits), np.where(failed, visits, inf))
    ours = (steps.right <= visits[:, None]) @ steps.mass
    assert_allclose(ours, optimize.isotonic_regression(failed.astype(float)).x, atol=2e-3)


def test_turnbull_with_delayed_entry_is_kaplan_meier():
    rng = np.random.default_rng(0)
    entry = rng.random(50) * (np.arange(50) % 2)
    time = entry + rng.exponential(size=50)
    upper = np.where(rng.random(50) < 0.7, time, inf)
    ours = turnbull(time, upper, np.ones(50), entry, np.full(50, inf))
    assert_allclose(ours.cdf, estimate(time, upper, low=entry).cdf, atol=1e-6)


def test_right_truncation_mirrors_delayed_entry():
    x, high = np.array([1.0, 2, 3, 4, 5]), np.array([3.5, 6, 4.5, 6, 6])
    assert_allclose(estimate(x, high=high).mass, estimate(-x, low=-high).mass[::-1], atol=1e-7)
