import json
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist
from tests.inference import fits


def test_a_b10_life_matches_the_delta_method_by_hand():
    result = fits.case("genfan_weibull")
    k, scale, h = result.params["concentration"], result.params["scale"], -np.log(0.9)
    life = scale * h ** (1 / k)
    gradient = np.array([-life * np.log(h) / k**2, life / scale])
    error = np.sqrt(gradient @ result.covariance @ gradient)
    found = result.derive(lambda p: dist.Weibull(**p).quantile(0.1), level=0.9)
    reach = 1.6448536269514722 * error
    assert_allclose(
        [found.estimate, found.stderr, found.low, found.high],
        [life, error, life - reach, life + reach],
        rtol=1e-10,
    )
    assert isinstance(found.estimate, float)
    assert "90%" in str(found)
    assert str(pickle.loads(pickle.dumps(found))) == str(found)


def test_an_array_valued_quantity():
    result, X = fits.case("lung_weibull_aft"), np.arange(12.0).reshape(3, 4)
    found = result.derive(lambda p: X @ p["beta"])
    assert_allclose(found.stderr**2, np.diag(X @ result.covariance[:4, :4] @ X.T))
    assert "value[2]" in str(found)


def test_tied_shares_sum_to_one_with_no_error():
    found = fits.case("faithful_normal_mixture").derive(
        lambda p: np.sum(p["mixture_distribution.probs"])
    )
    assert_allclose([found.estimate, found.stderr], [1, 0], atol=1e-12)


def test_only_what_depends_on_a_parameter_with_no_error_is_nan():
    result = fits.student_on_light_tails()
    found = result.derive(lambda p: [2 * p["loc"], p["loc"] + 1 / p["df"], 1.0])
    assert_allclose(found.stderr, [2 * result.stderr["loc"], np.nan, 0])
    assert np.isfinite(found.estimate).all()
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["low"][1] is None


def test_derive_explains_what_it_needs():
    result = fits.case("genfan_weibull")
    with pytest.raises(TypeError, match="one dict of Tensors, named concentration, scale"):
        result.derive(lambda p: math.log(p["scale"]))
    with pytest.raises(TypeError, match="vary smoothly"):
        result.derive(lambda p: p["scale"] > 1)
    with pytest.raises(TypeError, match="fn must be a function"):
        result.derive("scale")
    assert not pg.get_default_graph().get_operations()


ROW = {"ecog": 1, "female": 0, "age": 60, "one": 1}
TWO = {name: [value, value] for name, value in ROW.items()}


@pytest.mark.parametrize(
    ("X", "shape"),
    [
        ([1, 60, 0, 1], ()),
        (ROW, ()),
        (pd.Series(ROW), ()),
        ([[1, 60, 0, 1]], (1,)),
        ({**ROW, "age": [60, 60, 60]}, (3,)),
        (pd.DataFrame({**TWO, "note": ["a", "b"]}), (2,)),
        (pl.DataFrame(TWO), (2,)),
    ],
)
def test_predict_takes_rows_in_any_form(X, shape):
    result = fits.lung(pd.DataFrame)
    law = result.predict(X=X)
    assert law.batch_shape == shape
    assert_allclose(law.scale, np.exp(result.params["beta"] @ [1, 60, 0, 1]))


def test_predict_needs_values_that_were_fixed_for_each_row():
    result = fits.case("menarche_logit")
    share = 1 / (1 + np.exp(-result.params["beta"] @ [1, 13]))
    law = result.predict(X=[1, 13], total_count=[10, 20])
    assert_allclose(law.mean(), [10 * share, 20 * share])
    with pytest.raises(ValueError, match="predict needs total_count"):
        result.predict(X=[1, 13])
    with pytest.raises(ValueError, match=r"X has 3 and total_count has 2|total_count has 2 and X"):
        result.predict(X=np.ones((3, 2)), total_count=[10, 20])


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        ({"Z": [1]}, "got 'Z', but the covariates are: X"),
        ({"X": [1, 2, 3]}, r"shape \(3,\), but each of its rows had shape \(4,\)"),
        ({"X": {"age": 1}}, "lacks the column 'one'"),
        ({"X": [1, np.nan, 0, 1]}, "has NaN"),
        ({"X": [1, "old", 0, 1]}, "text"),
    ],
)
def test_predict_refuses_bad_covariates(covariates, message):
    with pytest.raises(ValueError, match=message):
        fits.lung(pd.DataFrame).predict(**covariates)


def test_predict_keeps_an_index_whole():
    covariates = {"group": np.arange(40) % 2}
    result = pg.fit(
        lambda means, group: dist.Normal(means[group], 1.0),
        fits.normal_draws(),
        init={"means": [0.0, 0.0]},
        covariates=covariates,
    )
    assert result.predict(group=1).loc == result.params["means"][1]
    with pytest.raises(ValueError, match="group must hold int64 values"):
        result.predict(group=0.5)


def test_predict_warns_only_if_new_rows_would_change_each_other():
    y, X = fits.normal_draws(), pd.DataFrame({"t": np.arange(40.0)})

    def fitted(column):
        model = lambda b, X: dist.Normal(b * column(X), 1.0)  # noqa: E731
        return pg.fit(model, y, init={"b": 0.0}, covariates={"X": X})

    by_name = fitted(lambda X: X["t"])
    assert by_name.predict(X={"t": 2}).loc == 2 * by_name.params["b"]
    with pytest.warns(UserWarning, match="mixes rows"):
        fitted(lambda X: X["t"] - X["t"].mean()).predict(X=X[:5])
