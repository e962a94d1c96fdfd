"""`fit_groups` gives each group what `fit` gives it."""

import datetime
import importlib
import pickle
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph import distributions as dist
from tests.scale.models import LAWS, assert_same_fit, fit_arguments, with_columns


@pytest.fixture
def alone(monkeypatch):
    """A list that grows whenever a group is fitted on its own."""
    module = importlib.import_module("probgraph.fitting.groups")
    calls, solve = [], module.solve
    monkeypatch.setattr(module, "solve", lambda *given: calls.append(1) or solve(*given))
    return calls


def ragged_labels(rows, groups, seed=99):
    shares = np.arange(2.0, groups + 2)
    return np.random.default_rng(seed).choice(groups, rows, p=shares / shares.sum())


def fit_or_error(arguments):
    try:
        return pg.fit(**arguments)
    except ValueError as error:
        return error


def assert_fitted_as_alone(arguments, labels):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pg.ConvergenceWarning)
        fits = pg.fit_groups(groups=labels, **arguments)
        assert_array_equal(fits.groups, np.unique(labels))
        for index, label in enumerate(fits.groups):
            own = with_columns(arguments, lambda column, label=label: column[labels == label])
            if isinstance(expected := fit_or_error(own), ValueError):
                assert (fits.status[index], fits.message[index]) == ("failed", str(expected))
                assert all(np.isnan(values[index]).all() for values in fits.params.values())
                continue
            found = SimpleNamespace(
                status=fits.status[index],
                log_likelihood=fits.log_likelihood[index],
                params={name: values[index] for name, values in fits.params.items()},
                stderr={name: values[index] for name, values in fits.stderr.items()},
            )
            assert_same_fit(found, expected, 1e-3)
            assert fits.message[index] == expected.message
            assert (fits.converged[index], fits.n_obs[index]) == (
                expected.converged,
                expected.n_obs,
            )
    return fits


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "scheme"),
    [
        *((name, "exact") for name in ["Beta", "Binomial", "Cauchy", "Gamma", "Normal", "Poisson"]),
        *((name, "exact") for name in ["own family", "quantized", "zero-inflated", "truncated"]),
        *((name, "exact") for name in ["counts", "two predictors", "curve"]),
        *((name, "everything") for name in ["Weibull", "Normal", "lifetime"]),
        ("logistic", "weighted"),
        ("Gamma", "right"),
    ],
)
def test_instances_and_functions_are_batched(name, scheme, alone):
    assert_fitted_as_alone(fit_arguments(name, scheme, 900), ragged_labels(900, 5))
    assert len(alone) <= 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["Weibull", "LogNormal", "Cauchy", "StudentT", "GeneralizedExtremeValue"]
)
def test_bare_families_on_few_rows_in_units_that_differ(name, alone):
    labels = ragged_labels(400, 12)
    data = LAWS[name].sample(400, seed=1) * 10.0 ** (labels - 6)
    assert_fitted_as_alone({"model": type(LAWS[name]), "data": data}, labels)
    assert len(alone) < 8


@pytest.mark.parametrize(
    "law",
    [
        dist.Laplace(0.0, 1.0),
        dist.Uniform(0.0, 1.0),
        LAWS["mixture"],
        dist.MultivariateNormalTriL([0.0, 1.0], np.eye(2)),
        dist.Dirichlet([2.0, 3.0, 4.0]),
    ],
    ids=lambda law: type(law).__name__,
)
def test_corners_edges_mixtures_and_vectors(law):
    fits = assert_fitted_as_alone({"model": law, "data": law.sample(243, 1)}, np.arange(243) % 3)
    assert fits.converged.all()


def test_a_model_that_mixes_rows_mixes_them_within_a_group():
    arguments = fit_arguments("curve", "exact", 300)
    arguments |= {"model": lambda b, t: dist.Normal(b * (t - t.mean()), 1.0), "init": {"b": 0.0}}
    assert_fitted_as_alone(arguments, ragged_labels(300, 3))


def test_fixed_values_bounds_and_a_column_of_data():
    rng, labels = np.random.default_rng(0), ragged_labels(300, 4)
    trials = rng.integers(1, 30, 300)
    successes = rng.binomial(trials, 0.2 + 0.1 * labels)
    binomial = {"model": dist.Binomial, "data": successes[:, None]}
    assert_fitted_as_alone(binomial | {"fixed": {"total_count": trials}}, labels)
    assert_fitted_as_alone(binomial | {"fixed": {"total_count": 30}}, labels)
    bounded = {"init": {"loc": pg.Parameter(0.0, high=1.5)}, "fixed": {"scale": 1.0}}
    fits = assert_fitted_as_alone(
        {"model": dist.Normal, "data": rng.normal(labels), **bounded}, labels
    )
    assert list(fits.status) == ["optimum", "optimum", "boundary", "boundary"]


def test_columns_of_a_frame_by_name():
    frame = pd.DataFrame({"dose": np.linspace(1, 2, 60), "batch": np.arange(60) % 2})
    y = frame["dose"] * (3 + frame["batch"])
    fits = pg.fit_groups(
        lambda b, X: dist.Normal(b * X["dose"], 1.0),
        y,
        frame["batch"],
        init={"b": 0.0},
        covariates={"X": frame},
    )
    assert_allclose(fits.params["b"], [3, 4])


def test_bad_groups_spoil_no_other():
    labels = np.repeat(np.arange(12), 30)
    x, weights = LAWS["Weibull"].sample(360, seed=0), np.ones(360)
    upper = x.copy()
    x[3] = upper[3] = np.nan
    x[30:60] = upper[30:60] = 2.0
    x[70] = upper[70] = -1.0
    upper[95] = x[95] / 2
    upper[120:150] = np.inf
    weights[150], weights[180:210] = -1, 0
    x[215] = upper[215] = 1e300
    labels[-1] = 12
    arguments = {"model": dist.Weibull, "data": pg.Censored(x, upper), "weights": weights}
    fits = assert_fitted_as_alone(arguments, labels)
    assert list(np.flatnonzero(fits.converged)) == [7, 8, 9, 10, 11]
    # Even the group with a row of 1e300 has a maximum, where the shape's profile score is zero.
    logs, shape = np.log(x[210:240]), fits.params["concentration"][7]
    assert_allclose(np.average(logs, weights=np.exp(shape * logs)) - logs.mean(), 1 / shape, 1e-6)
    with pytest.warns(pg.ConvergenceWarning, match="5 optimum.* Group 0: data has 1 row") as caught:
        pg.fit_groups(groups=labels, **arguments)
    assert len(caught) == 1


def test_a_separated_group_has_no_maximum():
    arguments, labels = fit_arguments("logistic", "exact", 300), np.arange(300) % 3
    arguments["data"][labels == 1] = arguments["covariates"]["X"][labels == 1, 1] > 0
    fits = assert_fitted_as_alone(arguments, labels)
    assert list(fits.status) == ["optimum", "no_maximum", "optimum"]


def test_thousands_of_groups_beside_a_long_one(alone):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(3001), [*rng.integers(5, 200, 3000), 20_000]))
    x = rng.normal(labels, 1 + labels % 7)
    fits, threaded = (pg.fit_groups(dist.Normal, x, labels, workers=n) for n in (1, 3))
    sizes = np.bincount(labels)
    means = np.bincount(labels, x) / sizes
    deviations = np.sqrt(np.bincount(labels, (x - means[labels]) ** 2) / sizes)
    assert_allclose(fits.params["loc"], means, atol=1e-7)
    assert_allclose(fits.params["scale"], deviations, rtol=1e-7)
    assert_allclose(fits.stderr["loc"], deviations / np.sqrt(sizes), rtol=1e-4)
    assert_array_equal(fits.log_likelihood, threaded.log_likelihood)
    assert len(alone) == 2


DAYS = [datetime.date(2020, 1, day) for day in (1, 2)]


@pytest.mark.parametrize(
    ("first", "second", "container"),
    [
        (-7, 10**12, np.array),
        (0.25, 0.5, list),
        (False, True, tuple),
        ("east", "west", list),
        ("east", "west", pd.Series),
        ("east", "west", pd.Categorical),
        ("east", "west", pl.Series),
        (*DAYS, list),
        (*map(np.datetime64, DAYS), np.array),
        (("a", 2), ("b", 1), list),
        ((1, 2), (2, 1), np.array),
        (1, "1", list),
    ],
)
def test_labels_of_any_kind(first, second, container):
    fits = pg.fit_groups(dist.Poisson, [1, 7, 3, 9], container([first, second] * 2))
    assert list(fits.groups) == [first, second]
    assert_allclose(fits.params["rate"], [2, 8])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"groups": [0, 1]}, "one label for each of the 4 rows"),
        ({"groups": 3}, "one label for each"),
        ({"groups": [0, 0, np.nan, 1.0]}, "1 row with a missing label; the first is row 2"),
        ({"groups": ["a", None, "b", None]}, "2 rows with a missing label"),
        ({"groups": pd.array(["a", "a", pd.NA, "b"])}, "missing label"),
        ({"groups": np.ma.masked_equal([0, 0, 1, 9], 9)}, "missing label"),
        ({"data": [], "groups": []}, "empty"),
        ({"init": {"mean": 1.0}}, "init names 'mean'"),
        ({"weights": [1, 2]}, "weights has 2 rows"),
        ({"method": pg.Minibatch()}, "method must be"),
        ({"workers": 0}, "workers must be"),
        ({"model": dist.Categorical}, "the same shape"),
    ],
)
def test_a_wrong_call_raises(keywords, message):
    arguments = {"model": dist.Poisson, "data": [0, 1, 2, 3], "groups": [0, 0, 1, 1]}
    with pytest.raises(ValueError, match=message):
        pg.fit_groups(**arguments | keywords)


def test_an_iteration_limit_applies_to_each_group():
    with pytest.warns(pg.ConvergenceWarning, match="2 failed"):
        pg.fit_groups(**fit_arguments("curve", "exact", 80), groups=[0, 1] * 40, max_iterations=1)


def test_the_result_prints_pickles_and_cannot_be_changed():
    fits = pg.fit_groups(**fit_arguments("counts", "exact", 3000), groups=np.arange(3000) % 100)
    text = repr(fits)
    assert len(fits) == 100
    assert text.startswith("Fits of 100 groups: 100 optimum")
    assert "beta[2]" in text
    assert len(text.splitlines()) < 20
    assert "<table>" in fits._repr_html_()
    assert repr(pickle.loads(pickle.dumps(fits))) == text
    with pytest.raises(ValueError, match="read-only"):
        fits.params["beta"][0] = 0


@pytest.mark.parametrize("wrong", [np.nan, 99.0])
def test_the_comparison_of_fits_sees_a_wrong_estimate_that_has_no_error(wrong):
    fit = pg.fit(dist.Uniform, [1.0, 2.0, 4.0])
    fields = {name: getattr(fit, name) for name in ("status", "log_likelihood", "stderr")}
    with pytest.raises(AssertionError, match="high"):
        assert_same_fit(SimpleNamespace(params={**fit.params, "high": wrong}, **fields), fit)
