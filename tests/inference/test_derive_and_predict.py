import json
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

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


def test_derive_refuses_a_function_that_ignores_its_argument():
    fans, girls = fits.case("genfan_weibull"), fits.case("menarche_logit")
    law = fans.distribution
    for result, fn in [
        (fans, lambda p: fans.distribution.quantile(0.1)),
        (fans, lambda p: law.mean() * pg.ones_like(p["scale"])),
        (fans, lambda p: np.log(fans.params["scale"])),
        (girls, lambda p: girls.predict(X=[1, 13], total_count=1).mean()),
    ]:
        with pytest.raises(ValueError, match=r"does not use the parameters.*call estimate"):
            result.derive(fn)


def test_derive_warns_of_an_entry_that_was_read_from_the_result():
    result = fits.case("genfan_weibull")
    with pytest.warns(UserWarning, match="Some entries of fn do not depend") as caught:
        result.derive(lambda p: [p["scale"], result.distribution.mean()])
    assert caught[0].filename == __file__


def test_a_quantile_of_counts_is_as_uncertain_as_their_rate():
    result = pg.fit(dist.Poisson, [380, 421, 396, 402, 386])
    found = result.derive(lambda p: [dist.Poisson(**p).quantile(0.9), p["rate"]])
    ends = stats.poisson.ppf(0.9, stats.norm.interval(0.95, 397, np.sqrt(397 / 5)))
    assert_allclose([found.low[0], found.high[0]], ends, rtol=0, atol=0.5)
    assert_allclose(found.stderr[1], np.sqrt(397 / 5), rtol=1e-9)


def test_steps_in_several_parameters_and_turning_points_have_errors():
    result = pg.fit(dist.Normal, fits.normal_draws())
    (loc, scale), errors = result.params.values(), result.stderr
    spread = np.hypot(*errors.values())

    def steps(p):
        total = p["loc"] + p["scale"]
        is_far = np.where(total > loc + scale + spread, 1.0, 0.0)
        return [np.floor(100 * total) / 100, is_far, (p["loc"] - loc) ** 2]

    right = [spread, np.sqrt(stats.norm.sf(1)), np.sqrt(3) * errors["loc"] ** 2]
    assert_allclose(result.derive(steps).stderr, right, rtol=0.1)


def test_draws_that_are_no_valid_law_are_left_out():
    found = pg.fit(dist.Poisson, [1, 0]).derive(lambda p: dist.Poisson(**p).quantile(0.9))
    rates = stats.truncnorm(-1, np.inf, 0.5, 0.5).ppf(np.linspace(0, 1, 2001)[1:-1])
    right = np.sqrt(np.mean((stats.poisson.ppf(0.9, rates) - found.estimate) ** 2))
    assert_allclose(found.stderr, right, rtol=0.02)


def test_a_step_in_a_parameter_with_no_error_is_nan():
    found = pg.fit(dist.Uniform, [0.2, 3.1, 7.4]).derive(lambda p: np.ceil(p["high"]))
    assert np.isnan(found.stderr)
    zeros = pg.fit(dist.Poisson, np.zeros(5))
    assert np.isnan(zeros.derive(lambda p: dist.Poisson(**p).quantile(0.9)).stderr)


def test_derive_says_how_to_pass_a_fixed_parameter():
    x = np.random.default_rng(0).pareto(4, 200)
    result = pg.fit(dist.GeneralizedPareto, x, fixed={"loc": 0.0})
    with pytest.raises(TypeError, match=r"held fixed is not in the dict.*\*\*p, loc=0.0"):
        result.derive(lambda p: dist.GeneralizedPareto(**p).mean())
    found = result.derive(lambda p: dist.GeneralizedPareto(**p, loc=0.0).mean())
    assert_allclose(found.estimate, result.distribution.mean())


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
