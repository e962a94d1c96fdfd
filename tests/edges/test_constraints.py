"""Maxima on an edge of the valid parameters, where a rate is zero or a risk is one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist
from tests.edges.checks import assert_maximum, positive

GROUP = np.repeat([0, 1, 2], 4)
COUNTS = np.array([3, 1, 4, 2, 0, 0, 0, 0, 6, 5, 9, 4])
MEANS = np.array([2.5, 0, 6])


def test_a_group_of_zeros_has_a_rate_of_zero_and_no_error():
    result = pg.fit(
        lambda m, g: dist.Poisson(m[g]), COUNTS, covariates={"g": GROUP}, init={"m": np.ones(3)}
    )
    value = stats.poisson.logpmf(COUNTS, MEANS[GROUP]).sum()
    assert_maximum(result, "boundary", value, {"m": MEANS})
    assert_allclose(result.stderr["m"], np.sqrt([2.5 / 4, np.nan, 6 / 4]), rtol=1e-5)


def test_a_group_of_zeros_written_as_a_contrast():
    result = pg.fit(
        lambda beta, X: dist.Poisson(X @ beta),
        COUNTS,
        covariates={"X": np.column_stack([np.ones(12), GROUP == 1, GROUP == 2])},
        init={"beta": [1.0, 0.0, 0.0]},
    )
    value = stats.poisson.logpmf(COUNTS, MEANS[GROUP]).sum()
    assert_maximum(result, "boundary", value, {"beta": [2.5, -2.5, 3.5]})
    assert_allclose(result.stderr["beta"][2], np.sqrt((2.5 + 6) / 4), rtol=1e-5)


def test_a_group_of_successes_has_a_risk_of_one_and_no_error():
    result = pg.fit(
        lambda p, g: dist.Binomial(10.0, probs=p[g]),
        10 - COUNTS,
        covariates={"g": GROUP},
        init={"p": np.full(3, 0.5)},
    )
    p = 1 - MEANS / 10
    value = stats.binom.logpmf(10 - COUNTS, 10, p[GROUP]).sum()
    assert_maximum(result, "boundary", value, {"p": p})
    errors = np.where(p < 1, np.sqrt(p * (1 - p) / 40), np.nan)
    assert_allclose(result.stderr["p"], errors, rtol=1e-5)


def linear_rate(y, x):
    init = {"a": 2.0 - x[0], "b": 1.0}
    return pg.fit(lambda a, b, x: dist.Poisson(a + b * x), y, covariates={"x": x}, init=init)


@pytest.mark.parametrize("origin", [0.0, 100.0])
@pytest.mark.parametrize("seed", range(6))
def test_a_rate_in_proportion_to_a_covariate(seed, origin):
    x = np.repeat(np.arange(6.0), 5)
    y = np.random.default_rng(seed).poisson(3 * x)
    b = y.sum() / x.sum()
    assert np.sum(y[x > 0] / (b * x[x > 0])) < len(x), "The likelihood must fall off the edge."
    value = stats.poisson.logpmf(y, b * x).sum()
    assert_maximum(linear_rate(y, x + origin), "boundary", value, {"a": -b * origin, "b": b})


RISING = [0, 0, 1, 3, 2, 6, 7, 9]


@pytest.mark.parametrize("first", [1.0, 0.0, -7.0, 1000.0])
def test_a_linear_rate_that_is_zero_at_the_first_row(first):
    result = linear_rate(RISING, first + np.arange(8))
    assert_maximum(result, "boundary", -11.9174388, {"a": -first, "b": 1})
    # Along the edge, the total count is Poisson with mean 28 b.
    assert_allclose(result.stderr["b"], 28**-0.5, rtol=1e-5)


def test_a_linear_rate_written_by_its_mean_and_relative_slope():
    result = pg.fit(
        lambda mean, slope, x: dist.Poisson(mean * (1 + slope * (x - 4.5))),
        RISING,
        covariates={"x": np.arange(1.0, 9)},
        init={"mean": positive(1.0), "slope": 0.0},
    )
    assert_maximum(result, "boundary", -11.9174388, {"mean": 3.5, "slope": 1 / 3.5})
    assert_allclose(result.stderr["mean"], np.sqrt(3.5 / 8), rtol=1e-5)


RESPONDING, DOSE, LOG_RATIO = np.array([5, 9, 16, 20]), np.arange(4.0), 0.3807206


def relative_risk(origin):
    return pg.fit(
        lambda a, b, dose: dist.Binomial(20.0, probs=np.exp(a + b * dose)),
        RESPONDING,
        covariates={"dose": DOSE + origin},
        init={"a": -1.0, "b": 0.0},
    )


@pytest.mark.parametrize("origin", [0.0, -3.0, 100.0])
def test_a_relative_risk_with_every_subject_responding_at_the_top_dose(origin):
    result = relative_risk(origin)
    assert_maximum(result, "boundary", -5.7764915, {"a": -LOG_RATIO * (3 + origin), "b": LOG_RATIO})
    gap = 3 - DOSE[:3]
    p = np.exp(-LOG_RATIO * gap)
    information = np.sum((20 - RESPONDING[:3]) * gap**2 * p / (1 - p) ** 2)
    assert_allclose(result.stderr["b"], information**-0.5, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("origin", [0.0, -3.0, 100.0])
def test_the_profile_of_a_relative_risk_follows_the_edge(origin):
    interval = relative_risk(origin).confint(names="b")["b"]
    assert_allclose(interval, [0.2572, 0.5417], rtol=0, atol=1e-4)


def test_a_relative_risk_written_as_a_power():
    result = pg.fit(
        lambda base, ratio, dose: dist.Binomial(20.0, probs=base * ratio**dose),
        RESPONDING,
        covariates={"dose": DOSE},
        init={"base": positive(0.3), "ratio": positive(1.0)},
    )
    right = {"base": np.exp(-3 * LOG_RATIO), "ratio": np.exp(LOG_RATIO)}
    assert_maximum(result, "boundary", -5.7764915, right)


DEFICIT, TEMPLATES = [11, 6, 2, 0, 0], {"s": [0.0, 1, 4, 6, 2], "b": [8.0, 5, 3, 1.5, 0.5]}


def test_two_templates_with_a_negative_signal():
    result = pg.fit(
        lambda mu, k, s, b: dist.Poisson(mu * s + k * b),
        DEFICIT,
        covariates=TEMPLATES,
        init={"mu": 1.0, "k": 1.0},
    )
    assert_maximum(result, "boundary", -5.3549652, {"mu": -19 / 59, "k": 19 / 14.75})
    # Along the edge, the total count is Poisson with mean 14.75 k.
    assert_allclose(result.stderr["k"], np.sqrt(19) / 14.75, rtol=1e-5)


def test_two_templates_written_by_their_total_and_share():
    result = pg.fit(
        lambda total, share, s, b: dist.Poisson(total * (share * s / 13 + (1 - share) * b / 18)),
        DEFICIT,
        covariates=TEMPLATES,
        init={"total": positive(30.0), "share": 0.4},
    )
    assert_maximum(result, "boundary", -5.3549652, {"total": 19, "share": -13 / 59})
    assert_allclose(result.stderr["total"], np.sqrt(19), rtol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        lambda N, p: dist.Binomial(N, probs=p),
        lambda N, p: dist.Binomial(N + 2, probs=p),
        lambda N, p: dist.BetaBinomial(N, 50 * p, 50 * (1 - p)),
    ],
)
def test_a_whole_number_is_not_estimated(model):
    with pytest.raises(ValueError, match=r"whole number.*`fixed`"):
        pg.fit(model, [7, 9, 8, 10, 6, 8, 9], init={"N": 40.0, "p": 0.5})
