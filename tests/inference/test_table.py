import dataclasses
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import probgraph as pg
from probgraph import distributions as dist
from probgraph.fitting.reports import rounded
from tests.inference import fits


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (4.008339, 0.34191, "4.008"),
        (26296.8, 12251.4, "26297"),
        (1e9 + 0.12345, 0.18, "1000000000.123"),
        (1.23456e-9, 2.5e-11, "1.2346e-09"),
        (3.21e12, 4e10, "3.2100e+12"),
        (-1e-7, 0.5, "0.000"),
        (2.0, 0.9996, "2.00"),
        (1234567.8, np.nan, "1.23457e+06"),
        (np.nan, np.nan, "nan"),
    ],
)
def test_a_number_has_the_digits_that_its_error_supports(value, error, text):
    assert rounded(value, error) == text


def test_the_table_of_a_censored_fit():
    lines = str(fits.case("genfan_weibull")).splitlines()
    assert lines[:2] == [
        "Weibull fitted to 70 observations (right-censored)",
        "Status: converged to an optimum",
    ]
    assert lines[4:] == [
        "parameter        estimate   std. error",
        "--------------------------------------",
        "concentration       1.058        0.268",
        "scale           26297        12251",
        "",
        "Log-likelihood -135.153, AIC 274.305, BIC 278.802, 2 free parameters",
    ]


def test_a_failure_is_in_capitals_and_its_numbers_are_not_called_estimates():
    result = fits.without_maximum()
    for text in (str(result), result._repr_html_()):
        assert "NO MAXIMUM" in text
        assert "estimate" not in text
        assert "censored on one side" in text


def test_an_estimate_with_no_error_keeps_the_digits_behind_an_offset():
    rows = str(pg.fit(dist.Uniform, 1e9 + np.array([0.125, 0.5, 0.875]))).splitlines()
    assert ["low", "1000000000.125", "nan"] in [row.split() for row in rows]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_names_its_coefficients(frame):
    text = str(fits.lung(frame))
    assert all(f"beta[{name}]" in text for name in ("one", "age", "female", "ecog"))


def regression(mean, **init):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a<b": rng.normal(size=50), "c": rng.normal(size=50)})

    def model(X, t, **p):
        return dist.Normal(mean(X, t, **p), 1.0)

    covariates = {"X": X, "t": rng.normal(size=50)}
    return pg.fit(model, rng.normal(size=50), init=init, covariates=covariates)


def test_an_unrelated_vector_of_the_same_length_keeps_its_numbers():
    result = regression(lambda X, t, g, b: X @ b + g[0] + g[1] * t, g=[0, 0], b=[0, 0])
    assert all(label in str(result) for label in ("g[0]", "g[1]", "b[a<b]", "b[c]"))
    assert "b[a&lt;b]" in result._repr_html_()
    assert "a<b" not in result._repr_html_()


def test_names_follow_what_the_model_does():
    assert "b[1]" in str(regression(lambda X, t, b: X[:, ::-1] @ b, b=[0, 0]))
    centred = str(regression(lambda X, t, b: b[0] + (X - X.mean(0)) @ b[1:], b=[0, 0, 0]))
    assert centred.index("b[0]") < centred.index("b[a<b]") < centred.index("b[c]")


def test_a_huge_parameter_is_abridged():
    text = str(pg.fit(dist.MultivariateNormalTriL, np.random.default_rng(0).normal(size=(60, 7))))
    assert all(part in text for part in ("loc[6]", "... 36 more", "scale_tril[6, 6]"))
    assert "scale_tril[3, 3]" not in text


def test_to_dict_is_strict_json():
    result = fits.student_on_light_tails()
    data = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert data == result.to_dict()
    assert data["stderr"]["df"] is None
    assert data["params"] == result.params
    assert data["covariance"][1][1] == result.covariance[1, 1]
    assert (data["status"], data["converged"], data["n_obs"]) == ("boundary", True, 60)
    assert json.dumps(fits.without_maximum().to_dict(), allow_nan=False)


def test_a_result_is_immutable_before_and_after_pickling():
    result = fits.lung(pd.DataFrame)
    assert result.covariance.shape == (5, 5)
    copy = pickle.loads(pickle.dumps(result))
    assert str(copy) == str(result)
    assert copy.confint(names="shape") == result.confint(names="shape")
    for each in (result, copy):
        with pytest.raises(dataclasses.FrozenInstanceError):
            each.status = "failed"
        with pytest.raises(TypeError, match="cannot be changed"):
            each.params["shape"] = 1.0
        for array in (each.params["beta"], each.covariance):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 1.0


def test_later_work_notices_that_large_data_have_changed():
    small, large = fits.normal_draws(), fits.normal_draws(600_000)
    safe, exposed = pg.fit(dist.Normal, small), pg.fit(dist.Normal, large)
    before = safe.confint()
    assert exposed.confint(names="loc")
    small[0], large[0] = 50.0, 50.0
    assert safe.confint() == before
    for work in (exposed.confint, exposed.bootstrap, exposed.goodness_of_fit, exposed.plot):
        with pytest.raises(ValueError, match="data have changed since the fit"):
            work()
    assert exposed.confint(method="wald")
