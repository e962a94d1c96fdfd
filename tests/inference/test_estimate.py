"""Properties of the fitted law, against models that have them as a parameter and closed forms."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import probgraph as pg
from probgraph import distributions as dist
from probgraph.inference.profile import Profile
from tests.inference import fits
from tests.support import columns

GEV = dist.GeneralizedExtremeValue
FANS, SEA = columns("genfan.csv"), columns("portpirie.csv")["level"]
HOURS = pg.Censored.right(FANS["lower"], ~np.isnan(FANS["upper"]))
DROP = stats.chi2.ppf(0.95, 1) / 2


def positive(value):
    return pg.Parameter(value, low=0)


def limits(found):
    return [found.low, found.high]


def by_life(value, k):
    return dist.Weibull(k, value / (-np.log(0.9)) ** (1 / k))


def by_reliability(value, k):
    return dist.Weibull(k, 300 / (-np.log(value)) ** (1 / k))


def by_level(value, scale, c):
    return GEV(value - GEV(0.0, scale, c).inverse_survival_function(0.01), scale, c)


@pytest.mark.parametrize(
    ("family", "data", "fn", "model", "init"),
    [
        (
            *(dist.Weibull, HOURS, lambda law: law.quantile(0.1), by_life),
            {"value": positive(3e3), "k": 1.0},
        ),
        (
            *(dist.Weibull, HOURS, lambda law: law.survival_function(300.0), by_reliability),
            {"value": pg.Parameter(0.99, 0, 1), "k": 1.0},
        ),
        (
            *(GEV, SEA, lambda law: law.inverse_survival_function(0.01), by_level),
            {"value": 4.7, "scale": 0.2, "c": 0.0},
        ),
    ],
)
def test_a_profile_is_that_of_the_reparameterised_model(family, data, fn, model, init):
    found, direct = pg.fit(family, data).estimate(fn), pg.fit(model, data, init=init)
    assert found.method == "profile"
    assert_allclose(
        [found.estimate, found.stderr], [direct.params["value"], direct.stderr["value"]], 1e-5
    )
    assert_allclose(limits(found), direct.confint(names="value")["value"], 1e-6)


@pytest.mark.slow
def test_a_curve_has_the_limits_of_its_points():
    result, t = pg.fit(dist.Weibull, HOURS), np.array([0, 1e-3, 10, 5e3, 2e4, 1e5])
    curve = result.estimate(lambda law: law.survival_function(t))
    points = [result.estimate(lambda law, x=x: law.survival_function(x)) for x in t]
    assert_allclose(np.transpose(limits(curve)), list(map(limits, points)), 1e-6)
    assert (curve.low[0], curve.high[0], curve.high.max()) == (1, 1, 1)
    assert 0 < curve.low[-1] < 1e-5


def test_each_point_of_a_curve_starts_from_the_limit_before_it(monkeypatch):
    searches, crossing = [], Profile.crossing

    def recorded(profile, side, goal, hint):
        found = crossing(profile, side, goal, hint)
        searches.append((hint, found.u, profile.points[1].deviance / goal))
        return found

    monkeypatch.setattr(Profile, "crossing", recorded)
    periods = np.geomspace(2, 1000, 50)
    pg.fit(GEV, SEA).estimate(lambda law: law.inverse_survival_function(1 / periods), side="upper")
    hints, ends, first_tries = zip(*searches, strict=True)
    assert_allclose(hints[1:], ends[:-1])
    # A first try aims 5% beyond the limit. From the maximum alone, the last ones fall far short.
    assert_allclose(np.sqrt(first_tries[1:]), 1.05, atol=0.03)


@pytest.mark.parametrize("mean", [-40.0, -0.1, 0.1, 0.6, 1e9])
def test_a_normal_mean_has_the_same_profile_wherever_it_lies(mean):
    x = mean + stats.norm.ppf(np.linspace(0.05, 0.95, 12))
    found = pg.fit(dist.Normal, x).estimate(lambda law: law.mean())
    reach = x.std() * np.sqrt(np.expm1(2 * DROP / len(x)))
    assert_allclose(np.subtract(limits(found), x.mean()), [-reach, reach], 1e-4)


@pytest.mark.parametrize("method", ["profile", "delta"])
def test_one_limit_is_that_of_an_interval_with_twice_the_risk(method):
    result = pg.fit(dist.Weibull, HOURS)

    def life(**keywords):
        return result.estimate(lambda law: law.quantile(0.1), method=method, **keywords)

    both, lower, upper = (
        life(level=0.8),
        life(level=0.9, side="lower"),
        life(level=0.9, side="upper"),
    )
    assert_allclose([lower.low, upper.high], limits(both), 1e-7)
    assert (lower.high, upper.low) == (np.inf, 0 if method == "profile" else -np.inf)
    assert_allclose(life(level=0.1, side="lower").low, both.high, 1e-7)
    assert "one-sided lower 90%" in str(lower)
    assert "high" not in str(lower)


@pytest.mark.parametrize(
    ("link", "to", "back"), [("log", np.log, np.exp), ("logit", special.logit, special.expit)]
)
def test_the_delta_method_works_on_the_scale_of_the_link(link, to, back):
    result = pg.fit(dist.Weibull, HOURS)
    found = result.estimate(lambda law: law.survival_function(300.0), method="delta", link=link)
    linked = result.derive(lambda p: to(dist.Weibull(**p).survival_function(300.0)))
    assert_allclose(limits(found), back(limits(linked)), 1e-10)


def test_a_rate_on_its_boundary_gives_intervals_that_start_there():
    result, most = pg.fit(dist.Poisson, [0] * 20), DROP / 20
    found = result.estimate(lambda law: [law.mean(), law.prob(0), 5 + law.mean(), -law.mean()])
    assert_allclose(
        limits(found), [[0, np.exp(-most), 5, -most], [most, 1, 5 + most, 0]], 1e-6, 1e-12
    )


def test_the_end_of_a_uniform_law_keeps_its_own_cutoff():
    x = [0.2, 3.1, 7.4, 5.0]
    found = pg.fit(dist.Uniform, x, fixed={"low": 0}).estimate(lambda law: law.mean())
    assert_allclose(limits(found), [3.7, 3.7 * 20 ** (1 / len(x))], 1e-6)


def test_a_quantity_of_two_ends_that_rest_on_rows():
    found = pg.fit(dist.Uniform, np.linspace(1, 2, 20)).estimate(lambda law: law.mean())
    reach = (20 ** (1 / 20) - 1) / 2  # One end moves, and the other stays on its row.
    assert_allclose(limits(found), [1.5 - reach, 1.5 + reach], 1e-6)


def test_a_fixed_parameter_is_in_the_law():
    x = dist.GeneralizedPareto(2.0, 1.0, 0.1).sample(200, seed=0)
    result = pg.fit(dist.GeneralizedPareto, x, fixed={"loc": 2.0})
    found = result.estimate(lambda law: law.mean())
    derived = result.derive(lambda p: 2 + p["scale"] / (1 - p["concentration"]), method="profile")
    assert_allclose([found.stderr, *limits(found)], [derived.stderr, *limits(derived)], 1e-7)


def growth(shift=0.0):
    girls = columns("menarche.csv")
    return pg.fit(
        lambda a, b, age, n: dist.Binomial(n, logits=a + b * (age - shift)),
        girls["reached"],
        init={"a": 0.0, "b": 0.0},
        covariates={"age": girls["age"], "n": girls["total"]},
    )


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_a_mean_at_new_rows_is_the_intercept_of_a_model_centred_there(container):
    rows = {"age": [10.0, 13.0], "n": [1, 1]} | ({} if container is dict else {"name": ["a", "b"]})
    found = growth().estimate(lambda law: law.mean(), container(rows))
    right = [special.expit(growth(age).confint(names="a")["a"]) for age in rows["age"]]
    assert_allclose(np.transpose(limits(found)), right, 1e-6)


def test_one_row_gives_a_number_and_no_rows_those_of_the_fit():
    result = growth()
    one = result.estimate(lambda law: law.mean(), {"age": 13, "n": 1}, method="delta")
    assert isinstance(one.estimate, float)
    assert_allclose(one.estimate, result.predict(age=13, n=1).mean())
    own = result.estimate(lambda law: law.mean(), method="delta")
    assert_allclose(own.estimate, result.distribution.mean())


def test_the_law_is_the_model_as_it_was_fitted():
    offset, x = np.array(5.0), fits.normal_draws()
    result = pg.fit(lambda m: dist.Normal(m + offset, 1.0), x, init={"m": 0.0})
    offset += 100
    assert_allclose(result.estimate(lambda law: law.mean()).estimate, np.mean(x))


def test_a_robust_result_uses_the_delta_method():
    robust = growth().robust()
    found = robust.estimate(lambda law: law.logits, {"age": 0, "n": 1})
    assert_allclose(limits(found), robust.confint()["a"])
    with pytest.raises(ValueError, match="assumes that the model is right"):
        robust.derive(lambda p: p["a"], method="profile")


def test_a_quantile_of_counts_says_that_it_has_no_profile():
    result = pg.fit(dist.Poisson, [380, 421, 396, 402, 386])
    with pytest.warns(UserWarning, match="no profile for value") as caught:
        found = result.estimate(lambda law: law.quantile(0.9))
    assert caught[0].filename == __file__
    assert_allclose(limits(found), [405, 441], atol=1)


def test_a_mean_that_may_be_infinite_has_no_upper_limit():
    x = np.array([1.1, 1.3, 1.6, 2.0, 3.5, 4.0])
    found = pg.fit(dist.Pareto, x, fixed={"scale": 1.0}).estimate(lambda law: law.mean())

    def excess(a):
        return stats.pareto.logpdf(x, a).sum() - stats.pareto.logpdf(x, best).sum() + DROP

    best = 1 / np.log(x).mean()
    assert excess(1) > 0
    top = optimize.brentq(excess, best, 50)
    assert_allclose(limits(found), [top / (top - 1), np.inf], 1e-6)


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"method": "wald"}, ValueError, "method must be 'profile' or 'delta', but it is 'wald'"),
        ({"side": "left"}, ValueError, "side must be"),
        ({"link": "probit"}, ValueError, "link must be"),
        ({"link": "logit"}, ValueError, "strictly between 0 and 1, but fn gives"),
        ({"at": 13}, TypeError, r"at must be a dict or a data frame .*\(age, n\)"),
        ({"at": {"age": 13}}, ValueError, "needs n"),
        ({"at": {"age": np.arange(300), "n": 1}}, ValueError, 'use method="delta"'),
        ({"level": 95}, ValueError, "level"),
    ],
)
def test_bad_arguments_are_named(keywords, error, words):
    with pytest.raises(error, match=words):
        growth().estimate(lambda law: law.mean(), **keywords)


def test_the_keys_of_a_dict_label_its_values():
    result = pg.fit(dist.Weibull, HOURS)
    both = result.estimate(lambda law: {"B10": law.quantile(0.1), "shape": law.concentration})
    assert_allclose(both.to_frame().loc["value[shape]"][2:], result.confint()["concentration"])
    assert "value[B10]" in str(both)
    with pytest.raises(ValueError, match=r"one shape, but they have \(\) and \(2,\)"):
        result.estimate(lambda law: {"a": law.mean(), "b": law.quantile([0.1, 0.5])})


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_new_rows_label_only_the_values_that_are_their_own(container):
    result, rows = growth(), container({"age": [10.0, 13.5], "n": [1, 1]})

    def labels(fn):
        return list(result.estimate(fn, rows, method="delta").to_frame().index)

    assert labels(lambda law: law.mean()) == ["value[age = 10]", "value[age = 13.5]"]
    for fn in (lambda law: law.mean()[::-1], lambda law: law.mean() / np.sum(law.mean())):
        assert labels(fn) == ["value[0]", "value[1]"]


def test_an_estimate_that_does_not_exist_is_explained():
    result = pg.fit(dist.Weibull, HOURS)
    assert "outside 0 to 1" in str(result.estimate(lambda law: law.quantile(10)))
