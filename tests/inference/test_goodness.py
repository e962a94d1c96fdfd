import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist
from tests.inference import fits


def test_statistics_match_their_definitions_and_p_values_allow_for_estimation():
    x = np.random.default_rng(4).gamma(1.25, size=60)
    found = pg.fit(dist.Exponential, x).goodness_of_fit(499)
    samples = np.sort([x, *np.random.default_rng(0).exponential(size=(5000, 60))])
    p, ranks = stats.expon.cdf(samples / samples.mean(axis=1, keepdims=True)), np.arange(60) + 0.5
    oracles = {
        "ks": np.abs(p - ranks / 60).max(axis=1) + 1 / 120,
        "anderson_darling": -60 - (np.log(p) + np.log1p(-p[:, ::-1])) @ ranks / 30,
    }
    for name, (observed, *null) in oracles.items():
        assert_allclose(found.statistics[name], observed, rtol=1e-8)
        assert_allclose(found.p_values[name], np.mean(null >= observed), atol=0.06)
    assert_allclose(found.statistics["ks"], stats.kstest(x, stats.expon(0, x.mean()).cdf).statistic)
    assert found.method == "parametric bootstrap"
    assert json.loads(json.dumps(found.to_dict()))["p_values"] == found.p_values
    assert "Anderson-Darling" in str(found)


def test_weights_are_repeated_rows():
    x, weights = fits.normal_draws(12), np.arange(12) % 4
    tallied = pg.fit(dist.Normal, x, weights=weights).goodness_of_fit(19)
    listed = pg.fit(dist.Normal, np.repeat(x, weights)).goodness_of_fit(19)
    assert tallied.statistics == pytest.approx(listed.statistics)
    assert tallied.p_values == listed.p_values


def test_each_row_is_judged_by_its_own_law_and_window():
    rng = np.random.default_rng(0)
    t, low = rng.normal(size=(2, 80))
    x = stats.truncnorm(low - t, np.inf, t).rvs(random_state=rng)
    result = pg.fit(
        lambda b, t: dist.Normal(b * t, 1.0),
        x,
        init={"b": 0.0},
        covariates={"t": t},
        truncation=(low, None),
    )
    mean = result.params["b"] * t
    oracle = stats.kstest(stats.truncnorm(low - mean, np.inf, mean).cdf(x), "uniform")
    assert_allclose(result.goodness_of_fit(9).statistics["ks"], oracle.statistic)


def test_chi_square_of_the_horse_kicks():
    found = fits.case("horse_kicks_poisson").goodness_of_fit(299)
    expected = 280 * np.append(stats.poisson(0.7).pmf([0, 1, 2]), stats.poisson(0.7).sf(2))
    oracle = stats.chisquare([144, 91, 32, 13], expected, ddof=1)
    assert found.statistics == pytest.approx({"chi_square": oracle.statistic})
    assert_allclose(found.p_values["chi_square"], oracle.pvalue, atol=0.1)


def test_the_ends_of_a_uniform_do_not_make_the_statistic_infinite():
    rng = np.random.default_rng(0)
    right, wrong = (
        pg.fit(dist.Uniform, x).goodness_of_fit(19) for x in (rng.random(50), rng.beta(5, 1, 50))
    )
    assert right.p_values["anderson_darling"] > wrong.p_values["anderson_darling"] == 0.05


def test_wrong_models_are_rejected():
    rng = np.random.default_rng(0)
    t = rng.normal(size=300)
    curved = rng.random(300) < 1 / (1 + np.exp(2 - 2 * t**2))
    zeros = rng.lognormal(0, 1.5, 300) * (rng.random(300) < 0.7)
    results = [
        fits.case("groundbeef_gamma"),
        pg.fit(dist.Poisson, rng.negative_binomial(1, 0.2, 100)),
        pg.fit(dist.ZeroInflated(dist.Exponential(1.0), probs=0.5), zeros),
        pg.fit(
            lambda b, t: dist.Bernoulli(logits=b[0] + b[1] * t),
            curved,
            init={"b": [0.0, 0.0]},
            covariates={"t": t},
        ),
    ]
    assert [min(each.goodness_of_fit(19).p_values.values()) for each in results] == [0.05] * 4


def censored(x, scheme, rng):
    first, second = np.sort(rng.exponential(1.5, (2, len(x))), axis=0)
    if scheme == "right":
        return pg.Censored.right(np.minimum(x, second), x <= second)
    if scheme == "left":
        return pg.Censored.left(np.maximum(x, 0.5), x > 0.5)
    lower = np.select([x > second, x > first], [second, first], 0)
    return pg.Censored(lower, np.select([x > second, x > first], [np.inf, second], first))


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["right", "left", "inspected twice"])
def test_censored_p_values_are_uniform_for_the_right_model_and_small_for_a_wrong_one(scheme):
    rng = np.random.default_rng(0)
    tests = [
        pg.fit(dist.Weibull, censored(rng.weibull(1.5, 150), scheme, rng)).goodness_of_fit(199, rng)
        for _ in range(60)
    ]
    assert tests[0].method == "multiplier bootstrap"
    for name in ("ks", "anderson_darling"):
        assert stats.kstest([each.p_values[name] for each in tests], "uniform").pvalue > 0.01
    wrong = pg.fit(dist.Weibull, censored(rng.lognormal(0, 1, 3000), scheme, rng))
    assert max(wrong.goodness_of_fit().p_values.values()) < 0.01


def test_multipliers_agree_with_refits_where_both_apply():
    x = fits.normal_draws(300, seed=2)
    refitted = pg.fit(dist.Normal, x).goodness_of_fit()
    multiplied = pg.fit(dist.Normal, x, weights=np.full(300, 1 + 1e-9)).goodness_of_fit()
    assert multiplied.method != refitted.method
    assert multiplied.statistics == pytest.approx(refitted.statistics, rel=0.1)
    assert multiplied.p_values == pytest.approx(refitted.p_values, abs=0.1)


def test_what_cannot_be_tested_is_refused():
    two_classes = pg.Censored([0.0] * 5 + [1.0] * 7, [1.0] * 5 + [np.inf] * 7)
    for result in (pg.fit(dist.Bernoulli, [0, 1, 1] * 20), pg.fit(dist.Exponential, two_classes)):
        with pytest.raises(ValueError, match="nothing to test"):
            result.goodness_of_fit()
    with pytest.raises(ValueError, match="multivariate"):
        pg.fit(dist.MultivariateNormalTriL, fits.normal_draws().reshape(20, 2)).goodness_of_fit()
