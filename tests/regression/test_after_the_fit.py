"""A regression works wherever a model does, and its labels go with it."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist
from tests.regression.cases import simulated

FRAME = simulated()
COUNTS = pg.Regression(dist.Poisson, rate="x + g + offset(np.log(z))")
LABELS = ["rate[Intercept]", "rate[x]", "rate[g[T.b]]", "rate[g[T.c]]"]
DESIGN = np.column_stack([np.ones(200), FRAME.x, FRAME.g == "b", FRAME.g == "c"])


@pytest.fixture(scope="module")
def result():
    return pg.fit(COUNTS, FRAME.n, covariates=FRAME)


def test_the_frame_has_walds_limits_and_tests(result):
    table, mean = result.to_frame(level=0.9), result.distribution.mean()
    errors = np.sqrt(np.diag(np.linalg.inv(DESIGN.T * mean @ DESIGN)))
    assert list(table.index) == LABELS
    assert list(table) == ["estimate", "stderr", "low", "high", "z", "p_value"]
    assert_allclose(table[["low", "high"]].T, stats.norm.interval(0.9, table.estimate, errors))
    assert_allclose(table.p_value, stats.chi2.sf((table.estimate / errors) ** 2, 1), rtol=1e-6)


def test_a_summary_shows_ratios_with_their_limits(result):
    row = result.to_frame().loc["rate[x]"]
    line = next(x for x in result.summary(exp=True).splitlines() if x.startswith("rate[x]"))
    expected = [row.estimate, row.stderr, *np.exp([row.estimate, row.low, row.high]), row.z]
    assert_allclose([*map(float, line.split()[1:7])], expected, rtol=2e-3)
    assert result.summary() == repr(result) == repr(result.summary())
    assert "p-value" in result.summary()._repr_html_()


def test_labels_reach_intervals_quantities_and_dicts(result):
    low, high = result.confint()["rate"]
    assert result.confint(names=["rate[x]"]) == {"rate[x]": pytest.approx((low[1], high[1]))}
    assert result.confint()["rate[g[T.c]]"] == (low[3], high[3])
    assert list(result.confint().to_frame().index) == LABELS
    ratio = result.derive(lambda p: np.exp(p["rate[x]"]), method="profile")
    assert_allclose([ratio.low, ratio.high], np.exp([low[1], high[1]]), rtol=1e-4)
    assert result.derive(lambda p: np.exp(p["rate"])).to_frame().index[2] == "value[g[T.b]]"
    assert json.loads(json.dumps(result.to_dict()))["labels"] == {"rate": LABELS}
    with pytest.raises(ValueError, match=r"Did you mean 'rate\[g\[T.c\]\]'"):
        result.confint(names="rate[g[c]]")


def test_a_property_at_new_rows_has_the_error_of_its_predictor(result):
    rows = pd.DataFrame({"x": [0.0, 1.0], "g": ["a", "c"], "z": 2.0})
    found = result.estimate(lambda law: law.mean(), at=rows, method="delta")
    design = np.array([[1, 0, 0, 0], [1, 1, 0, 1]])
    mean = 2 * np.exp(design @ result.params["rate"])
    assert_allclose(found.estimate, mean)
    assert_allclose(found.stderr, mean * np.sqrt(np.diag(design @ result.covariance @ design.T)))


def test_regressions_are_compared_and_tested(result):
    small = pg.Regression(dist.Poisson, rate="offset(np.log(z))")
    ranking = pg.compare([small, COUNTS, dist.Poisson], FRAME.n, covariates=FRAME)
    assert ranking[0].name == "Poisson(rate ~ x + g + offset(np.log(z)))"
    assert ranking[0].aic == pytest.approx(result.aic)
    assert ranking["Poisson"].aic == pytest.approx(pg.fit(dist.Poisson, FRAME.n).aic)
    test = pg.likelihood_ratio_test(ranking[1].result, result)
    null = stats.poisson.logpmf(FRAME.n, FRAME.z * FRAME.n.sum() / FRAME.z.sum()).sum()
    assert (test.df, test.statistic) == (3, pytest.approx(2 * (result.log_likelihood - null)))


def test_a_prior_on_the_coefficients_is_a_ridge():
    model, prior = pg.Regression(dist.Normal, loc="x + g"), {"loc": dist.Normal(0.0, 0.5)}
    ridge = pg.fit(
        model, FRAME.y, covariates=FRAME, prior=prior, fixed={"scale": 1}, init={"loc": 2}
    )
    expected = np.linalg.solve(DESIGN.T @ DESIGN + 4 * np.eye(4), DESIGN.T @ FRAME.y)
    assert_allclose(ridge.params["loc"], expected)


def test_halves_of_the_rows_share_their_coefficients(result):
    terms = [pg.Likelihood(COUNTS, half.n, covariates=half) for half in (FRAME[:90], FRAME[90:])]
    pd.testing.assert_frame_equal(pg.maximize(terms).to_frame(), result.to_frame(), rtol=1e-5)


def test_a_fit_starts_from_earlier_coefficients(result):
    again = pg.fit(COUNTS, FRAME.n, covariates=FRAME, init=result.params, max_iterations=1)
    assert again.status == "optimum"


def test_resampling_and_goodness_of_fit_keep_the_design(result):
    for parametric in (False, True):
        replicates = result.bootstrap(100, parametric=parametric).to_frame()
        assert list(replicates.index) == LABELS
        assert_allclose(replicates.stderr, result.stderr["rate"], rtol=0.3)
    assert result.goodness_of_fit(39).p_values["chi_square"] > 0.05
    wrong = pg.fit(COUNTS, 3 * FRAME.n, covariates=FRAME)
    assert wrong.goodness_of_fit(39).p_values["chi_square"] == 1 / 40


def test_a_pickle_holds_nothing_of_formulaic_or_pandas(result):
    stored = pickle.dumps(result)
    assert b"formulaic" not in stored
    assert b"pandas" not in stored
    opened = pickle.loads(stored)
    assert (repr(opened), opened.params["rate[x]"]) == (repr(result), result.params["rate"][1])
    assert repr(pickle.loads(pickle.dumps(COUNTS))) == repr(COUNTS)


def test_a_result_keeps_its_rows_when_the_frame_changes():
    columns = {name: FRAME[name].to_numpy(copy=True) for name in "xzg"}
    result = pg.fit(pg.Regression(dist.Normal, loc="center(x)"), FRAME.y, covariates=columns)
    expected = result.predict(x=1.0).mean()
    columns["x"] += 5
    assert pickle.loads(pickle.dumps(result)).predict(x=1.0).mean() == expected


@pytest.mark.parametrize(
    ("model", "column"),
    [
        (COUNTS, "n"),
        (pg.Regression(dist.Gumbel, loc="x", scale="z"), "y"),
        (pg.Regression(dist.OrderedLogistic, loc="x + g"), "class"),
    ],
    ids=str,
)
def test_each_group_gets_the_fit_of_its_own_rows(model, column):
    frame = FRAME.assign(**{"class": FRAME.n.clip(upper=2)}).astype({"k": float})
    frame.loc[3, "x"] = frame.loc[8, "k"] = np.nan
    fits = pg.fit_groups(model, frame[column], frame.k, covariates=frame, missing="drop")
    assert "2 incomplete rows dropped" in str(fits)
    for label, rows in frame.dropna().groupby("k"):
        alone, row = pg.fit(model, rows[column], covariates=rows), fits.to_frame().loc[label]
        table = alone.to_frame()
        assert_allclose(row[table.index].astype(float), table.estimate, atol=1e-6)
        pd.testing.assert_frame_equal(fits[label].to_frame(), table, atol=1e-6)
        assert_allclose(fits[label].predict(rows).mean(), alone.distribution.mean(), atol=1e-5)
