import json
import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist
from tests.inference import fits
from tests.support import CASES, columns

GRAMS = columns("groundbeef.csv")["serving"]


def test_models_are_ranked_and_a_failure_is_listed_last():
    ranking = pg.compare([dist.Beta, dist.Weibull, dist.Gamma], GRAMS)
    assert [each.name for each in ranking] == ["Gamma", "Weibull", "Beta"]
    heights = np.array([CASES[f"groundbeef_{x}"]["log_likelihood"] for x in ("gamma", "weibull")])
    odds = np.exp(heights - heights[0])
    assert_allclose([each.aic for each in ranking], [*(4 - 2 * heights), np.nan])
    assert_allclose(ranking[1].bic, 2 * np.log(254) - 2 * heights[1])
    assert_allclose([each.weight for each in ranking], [*odds / odds.sum(), 0])
    assert ranking.best is ranking["Gamma"].result
    assert "outside the support" in ranking["Beta"].reason
    assert all(part in str(ranking) for part in ("FAILED", ranking["Beta"].reason[:40]))
    assert json.loads(json.dumps(ranking.to_dict(), allow_nan=False))["models"][2]["aic"] is None
    assert str(pickle.loads(pickle.dumps(ranking))) == str(ranking)


def test_an_unbounded_likelihood_does_not_win():
    ranking = pg.compare([dist.Normal, dist.Exponential], [2.0] * 5)
    assert list(ranking.ranked) == ["Exponential"]
    assert ranking[1].result.aic < ranking[0].aic
    assert "NO MAXIMUM" in str(ranking)
    hopeless = pg.compare([dist.Normal], [2.0] * 5)
    assert "NO MODEL CONVERGED" in str(hopeless)
    with pytest.raises(ValueError, match="No model converged"):
        hopeless.plot()


def test_keywords_reach_every_fit_and_results_can_take_part():
    keywords = {"weights": np.arange(254) % 3, "truncation": (5, None)}
    gamma = pg.fit(dist.Gamma, GRAMS, **keywords)
    ranking = pg.compare({"fresh": dist.Gamma, "given": gamma}, GRAMS, **keywords)
    assert ranking["fresh"].aic == ranking["given"].aic
    assert [each.name for each in pg.compare([gamma, gamma])] == ["Gamma", "Gamma (2)"]
    with pytest.raises(ValueError, match="same data"):
        pg.compare([gamma, dist.Weibull], GRAMS)


def test_masses_are_not_silently_compared_with_densities():
    counts = np.round(GRAMS)
    with pytest.warns(UserWarning, match="probabilities and others of densities"):
        assert "WARNING" in str(pg.compare([dist.Poisson, dist.Normal], counts))
    assert (
        len(pg.compare([dist.Poisson, dist.QuantizedDistribution(dist.Normal(0, 1))], counts)) == 2
    )


@pytest.mark.parametrize(
    ("models", "data", "keywords", "error", "message"),
    [
        ([], GRAMS, {}, ValueError, "models is empty"),
        (dist.Gamma, GRAMS, {}, TypeError, "a list or a dict"),
        (["gamma"], GRAMS, {}, TypeError, "neither a model nor a result"),
        ([dist.Gamma], None, {}, ValueError, "needs data"),
        ([dist.Gamma], [1.0, np.nan], {}, ValueError, "with NaN"),
        ([dist.Gamma], GRAMS, {"weight": 1}, TypeError, "weight"),
    ],
)
def test_the_callers_errors_are_raised(models, data, keywords, error, message):
    with pytest.raises(error, match=message):
        pg.compare(models, data, **keywords)


def test_the_ratio_test_of_a_normal_mean():
    x = fits.normal_draws()
    smaller, larger = pg.fit(dist.Normal, x, fixed={"loc": 2.5}), pg.fit(dist.Normal, x[::-1])
    found = pg.likelihood_ratio_test(smaller, larger)
    statistic = 40 * np.log(np.mean((x - 2.5) ** 2) / x.var())
    assert_allclose([found.statistic, found.p_value], [statistic, stats.chi2(1).sf(statistic)])
    assert found.to_dict()["df"] == 1
    assert "Normal within Normal" in str(found)
    assert "boundary" not in found.message


def test_the_ratio_test_says_when_the_chi_square_law_is_wrong():
    counts = np.random.default_rng(0).negative_binomial(2, 0.5, 200)
    poisson = pg.fit(dist.Poisson, counts)
    inflated = dist.ZeroInflated(dist.Poisson(1.0), probs=0.5)
    for model in (dist.NegativeBinomial, inflated):
        assert "halve it" in pg.likelihood_ratio_test(poisson, pg.fit(model, counts)).message
    held = pg.fit(inflated, counts, fixed={"probs": 0.0})
    assert "halve it" in pg.likelihood_ratio_test(held, pg.fit(inflated, counts)).message
    single = pg.fit(dist.Normal, columns("faithful.csv")["waiting"])
    found = pg.likelihood_ratio_test(single, fits.case("faithful_normal_mixture"))
    assert "more components" in found.message


def test_the_ratio_test_refuses_what_cannot_be_nested():
    gamma, exponential = fits.case("groundbeef_gamma"), pg.fit(dist.Exponential, GRAMS)
    refusals = [
        (gamma, exponential, "more parameters"),
        (exponential, pg.fit(dist.Gamma, GRAMS[1:]), "same data"),
        (exponential, pg.fit(dist.Gamma, GRAMS, truncation=(5, None)), "same data"),
        (gamma, pg.fit(dist.StudentT, GRAMS), "not nested"),
        (exponential, fits.without_maximum(), "needs a converged fit"),
    ]
    for smaller, larger, message in refusals:
        with pytest.raises(ValueError, match=message):
            pg.likelihood_ratio_test(smaller, larger)
    with pytest.raises(TypeError, match="smaller must be the result of"):
        pg.likelihood_ratio_test(dist.Exponential, gamma)


# More rows than a fit keeps as its sample. The first two are the extremes.
MANY = np.append([0.001, 30.0], np.random.default_rng(0).gamma(2.0, 1.0, 20_000))
LAST = np.arange(len(MANY)) == len(MANY) - 1


def assert_refused(smaller, larger, message="same data"):
    with pytest.raises(ValueError, match=message):
        pg.likelihood_ratio_test(smaller, larger)
    with pytest.raises(ValueError, match=message):
        pg.compare([smaller, larger])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {"data": np.where(LAST, np.nextafter(MANY, 0), MANY)}),
        ({}, {"truncation": (0.0005, None)}),
        ({"truncation": (None, 40)}, {"truncation": (None, np.where(LAST, 41, 40))}),
        ({"weights": 1 + LAST}, {"weights": 1 + np.roll(LAST, -1)}),
        (
            {"data": pg.Censored.right(MANY, ~LAST)},
            {"data": pg.Censored.right(MANY, ~np.roll(LAST, -1))},
        ),
    ],
    ids=["value", "window", "one window", "weights", "censoring"],
)
def test_many_rows_that_differ_at_all_are_refused(one, other):
    smaller = pg.fit(dist.Exponential, **{"data": MANY} | one)
    assert_refused(smaller, pg.fit(dist.Gamma, **{"data": MANY} | other))


def test_many_rows_may_be_shuffled_tallied_chunked_or_split_among_terms():
    x = np.round(MANY - 1, 1)
    values, counts = np.unique(x + 0.0, return_counts=True)
    smaller = pg.fit(dist.Normal, x, fixed={"loc": 1.0})
    statistic = len(x) * np.log(np.mean((x - 1) ** 2) / x.var())
    for larger in [
        pg.fit(
            dist.Normal, pg.Censored(x[::-1], x[::-1]), truncation=(np.full(len(x), -np.inf), None)
        ),
        pg.fit(dist.Normal, np.append(values, 99), weights=np.append(counts, 0)),
        pg.fit(dist.Normal, da.from_array(x, chunks=7000)),
        pg.maximize([pg.Likelihood(dist.Normal, part) for part in np.split(x, [50])], {}),
    ]:
        assert_allclose(pg.likelihood_ratio_test(smaller, larger).statistic, statistic, atol=1e-6)


def test_vectors_that_are_paired_differently_are_other_data():
    x = np.random.default_rng(0).normal(size=(20_000, 2))
    paired_anew = np.column_stack([x[:, 0], x[::-1, 1]])

    def model(loc, scale=1.0):
        return dist.Independent(dist.Normal(loc, scale), 1)

    smaller = pg.fit(model, x, init={"loc": np.zeros(2)})
    assert_refused(smaller, pg.fit(model, paired_anew, init={"loc": np.zeros(2), "scale": 1.0}))


def test_an_array_that_was_refilled_between_fits_is_other_data():
    x = np.tile(MANY, 30)
    smaller = pg.fit(dist.Exponential, x)
    x[2:1000] = 1.0
    assert_refused(smaller, pg.fit(dist.Gamma, x), "data have changed")
