"""Every argument of a result's methods takes odd values, or refuses them in the library's words."""

import traceback
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist
from tests.odd_input import EXTREME, NOT_REAL, ODD, SAME_VALUES, attempt

RNG = np.random.default_rng(0)
X = RNG.uniform(size=24)
Y, SITE = RNG.weibull(2, 24) * np.exp(X), np.arange(24.0) % 6
JUNK = [None, "", "x", -1, 2.5, np.nan, True, [], ["x"], [[0.5]], {}, {"x": None}, np.ones(2)]


@cache
def result():
    return pg.fit(pg.Regression(dist.Weibull, scale="x"), Y, covariates={"x": X})


@cache
def groups():
    return pg.fit_groups(dist.Exponential, Y, SITE % 2)


@cache
def replicates():
    return result().bootstrap(2)


def median(law):
    return law.quantile(0.5)


def estimate(fn=median, at=None, method="delta", **keywords):
    return result().estimate(fn, at, method=method, **keywords)


def derive(fn=lambda p: p["concentration"], **keywords):
    return result().derive(fn, **keywords)


def hazard(x):
    figure = result().robust().plot(plt.Figure().add_subplot(), kind="hazard", at={"x": x})
    return figure.axes[0].lines[0].get_ydata()


ARGUMENTS = {
    "summary level": lambda x: result().summary(x),
    "summary exp": lambda x: result().summary(exp=x),
    "to_frame level": lambda x: result().to_frame(x),
    "confint level": lambda x: result().confint(x, "wald"),
    "confint method": lambda x: result().confint(method=x),
    "confint names": lambda x: result().confint(method="wald", names=x),
    "derive method": lambda x: derive(method=x),
    "derive side": lambda x: derive(side=x),
    "derive's value": lambda x: derive(lambda p: x),
    "estimate fn": lambda x: estimate(x),
    "estimate's dict": lambda x: estimate(lambda law: {"a": law.concentration, "b": x}),
    "estimate at": lambda x: estimate(at=x),
    "estimate level": lambda x: estimate(level=x),
    "estimate link": lambda x: estimate(link=x),
    "predict rows": lambda x: result().predict(x),
    "robust cluster": lambda x: result().robust(x),
    "robust sampling_weights": lambda x: result().robust(sampling_weights=x),
    "bootstrap cluster": lambda x: result().bootstrap(2, cluster=x),
    "replicates' level": lambda x: replicates().to_frame(x),
    "compare models": lambda x: pg.compare(x, Y),
    "likelihood_ratio_test": lambda x: pg.likelihood_ratio_test(x, result()),
    "plot kind": lambda x: result().plot(kind=x, at={"x": 0.5}),
    "plot at": lambda x: result().plot(kind="hazard", at=x),
    "plot level": lambda x: result().plot(level=x),
    "plot_profile name": lambda x: result().plot_profile(x),
    "plot_profile pair": lambda x: result().plot_profile(("concentration", x)),
    "groups' kind": lambda x: groups().plot(kind=x),
    "groups' level": lambda x: groups().plot(level=x),
}
# Each takes one number for every row, and gives an array.
COLUMNS = {
    "predict": (X, lambda x: result().predict({"x": x}).scale),
    "estimate": (X, lambda x: estimate(at={"x": x}).high),
    "robust": (SITE, lambda x: result().robust(x).stderr["scale"]),
    "bootstrap": (SITE, lambda x: result().bootstrap(2, cluster=x).params["scale"]),
    "plot": (X[:1], hazard),
}


def is_accidental(outcome):
    """Whether it is an error that no `raise` of the library made."""
    if not isinstance(outcome, Exception):
        return False
    last = traceback.extract_tb(outcome.__traceback__)[-1]
    return not ("probgraph" in last.filename and last.line.startswith("raise"))


def accidents(call, values):
    outcomes = [(x, attempt(lambda x: str(call(x)), x)) for x in values]
    return [(x, outcome) for x, outcome in outcomes if is_accidental(outcome)]


@pytest.mark.parametrize("name", ARGUMENTS)
def test_an_odd_argument_is_taken_or_refused(name):
    assert accidents(ARGUMENTS[name], JUNK) == []


@pytest.mark.parametrize("name", COLUMNS)
def test_an_odd_column_is_taken_or_refused(name):
    column, call = COLUMNS[name]
    changes = [*ODD.values(), *EXTREME.values(), *NOT_REAL]
    assert accidents(call, [change(column) for change in changes]) == []


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_means_the_same_however_it_is_held(name):
    column, call = COLUMNS[name]
    expected = call(column)
    for change in SAME_VALUES.values():
        assert_allclose(call(change(column)), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("call", "error", "cure"),
    [
        (lambda: result().vcov, AttributeError, "Use covariance"),
        (lambda: result().quantile, AttributeError, r"Use distribution\.quantile"),
        (lambda: result().nothing, AttributeError, "no attribute 'nothing'"),
        (lambda: result().confint("scale"), ValueError, "pass names='scale'"),
        (lambda: result().estimate("quantile", 0.1), TypeError, "such as lambda law"),
        (lambda: groups()[0].predict(0.1), TypeError, r"call estimate\(lambda"),
        (lambda: result().robust("site"), TypeError, r"cluster=table\['site'\]"),
        (lambda: result().robust(sampling_weights=X), TypeError, "go to fit"),
        (lambda: result().plot(kind="qq"), ValueError, "Without `kind`.*Q-Q"),
        (lambda: result().plot_profile("a", "b"), TypeError, r"one pair: \('a', 'b'\)"),
        (lambda: pg.compare(result(), result()), TypeError, "one FitResult. Put them in a list"),
        (lambda: pg.compare(Y), TypeError, r'compare\("auto", data\)'),
    ],
)
def test_a_call_from_another_library_is_told_the_cure(call, error, cure):
    with pytest.raises(error, match=cure):
        call()
