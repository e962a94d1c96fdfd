"""Every result as a data frame, and one group's own result."""

import datetime
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist

X = dist.Weibull(1.5, 10.0).sample(60, seed=0)
RESULT = pg.fit(dist.Weibull, X)


def test_a_plain_fit_has_limits_and_no_tests():
    table = RESULT.to_frame()
    assert list(table.index) == ["concentration", "scale"]
    pd.testing.assert_frame_equal(table[["low", "high"]], RESULT.confint(method="wald").to_frame())
    assert table[["z", "p_value"]].isna().all(axis=None)
    assert "5%" in RESULT.summary(0.9)
    assert "%" not in repr(RESULT)
    with pytest.raises(ValueError, match="exp=True needs"):
        RESULT.summary(exp=True)


def test_a_limit_stays_in_the_range_of_its_parameter():
    row = pg.fit(dist.Bernoulli, [1] * 9 + [0]).to_frame().loc["probs"]
    assert (row.low, row.high) == (pytest.approx(0.9 - 1.959964 * 0.009**0.5), 1)


def test_a_fit_without_a_maximum_has_no_limits():
    with pytest.warns(pg.ConvergenceWarning):
        result = pg.fit(dist.Normal, [1.0, 1.0, 1.0])
    assert result.to_frame()[["stderr", "low", "high"]].isna().all(axis=None)
    assert "NO MAXIMUM" in result.summary()


def test_the_other_results_give_their_numbers():
    found = RESULT.estimate(lambda law: law.quantile([0.1, 0.5]))
    assert_allclose(found.to_frame().T, [found.estimate, found.stderr, found.low, found.high])
    replicates = RESULT.bootstrap(20)
    ends = np.quantile(replicates.params["scale"], [0.1, 0.9])
    assert_allclose(replicates.to_frame(0.8).loc["scale", ["low", "high"]], ends)
    goodness = RESULT.goodness_of_fit(19)
    assert goodness.to_frame().p_value.to_dict() == goodness.p_values
    ranking = pg.compare([dist.Beta, dist.Exponential, dist.Weibull], X)
    table = ranking.to_frame()
    assert table.status.to_dict() == {
        "Weibull": "optimum",
        "Exponential": "optimum",
        "Beta": "failed",
    }
    assert table.aic["Weibull"] == RESULT.aic
    test = pg.likelihood_ratio_test(ranking["Exponential"].result, RESULT)
    assert test.to_frame().iloc[0].tolist() == [test.statistic, 1, test.p_value]
    assert all(
        each.summary() == repr(each) for each in (found, replicates, goodness, ranking, test)
    )


DAYS = [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)]


@pytest.mark.parametrize(
    ("labels", "second"),
    [
        ([7, 0], 0),
        (["north", "south"], "south"),
        ([("a", 1), ("a", 2)], ("a", 2)),
        (DAYS, DAYS[1]),
        (pd.to_datetime(DAYS), pd.Timestamp(DAYS[1])),
    ],
)
def test_a_group_gives_its_own_result(labels, second):
    fits = pg.fit_groups(dist.Weibull, X, pd.Series([*labels] * 30))
    alone = pg.fit(dist.Weibull, X[1::2])
    for own in (fits[second], pickle.loads(pickle.dumps(fits))[second]):
        assert_allclose(own.confint()["scale"], alone.confint()["scale"], rtol=1e-6)
    assert fits.to_frame()["scale_stderr"][second] == pytest.approx(alone.stderr["scale"])
    assert len(json.loads(json.dumps(fits.to_dict()))["groups"]) == len([*fits]) == 2
    with pytest.raises(KeyError, match="no group 'west'"):
        fits["west"]


def test_a_group_with_bad_data_says_so():
    with pytest.warns(pg.ConvergenceWarning):
        fits = pg.fit_groups(dist.Weibull, [1.0, 2, 3, -1, 2, 3], [0, 0, 0, 1, 1, 1])
    with pytest.raises(ValueError, match="outside the support"):
        fits[1]


def test_groups_pickle_without_a_model_that_does_not():
    scale = [10.0]
    model = lambda shape: dist.Weibull(shape, scale[0])  # noqa: E731
    fits = pg.fit_groups(model, X, [0, 1] * 30, init={"shape": 1.0})
    opened = pickle.loads(pickle.dumps(fits))
    assert opened.params["shape"][1] == pytest.approx(fits[1].params["shape"])
    with pytest.raises(ValueError, match="stored without their model"):
        opened[1]
    scale[0] = 20.0
    with pytest.raises(ValueError, match="has changed since the fit"):
        fits[1]


def test_intervals_print_as_a_table():
    intervals = pg.fit(dist.Normal, [-1.0, 1.0] * 50).confint(method="wald")
    rows = [line.split() for line in str(intervals).splitlines()[-2:]]
    assert rows == [["loc", "-0.1960", "0.1960"], ["scale", "0.8614", "1.1386"]]
    assert "inf" in str(pg.fit(dist.StudentT, np.linspace(0, 1, 60)).confint(names="df"))


def test_the_users_text_stays_text_in_a_table():
    ranking = pg.compare({"$1 to\n$2 <b>": RESULT})
    assert str(ranking).splitlines()[-1].startswith(r"$1 to\n$2 <b> ")
    assert ranking._repr_html_().startswith('<div class="tex2jax_ignore mathjax_ignore">')
    assert "&lt;b&gt;" in ranking._repr_html_()


def test_random_effects_print_as_their_tables():
    model = pg.Regression(dist.Normal, loc="(1 | site)")
    site = np.arange(60) % 5
    effects = pg.fit(model, X + 9 * site, covariates={"site": site}).random_effects
    assert str(effects) == f"'loc.site':\n{effects['loc.site']}"
