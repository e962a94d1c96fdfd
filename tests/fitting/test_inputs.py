"""What `fit` accepts, and how it refuses the rest."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph import distributions as dist

COUNTS = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3]
AGE = [200, 120, 250, 130, 210, 255, 140, 240, 190, 180]
FORMS = {
    "list": list,
    "tuple": tuple,
    "uint8": lambda x: np.array(x, np.uint8),
    "float32": lambda x: np.array(x, np.float32),
    "object": lambda x: np.array(x, object),
    "strided": lambda x: np.repeat(x, 2)[::2],
    "read-only": lambda x: np.broadcast_to(x, len(x)),
    "unmasked": np.ma.array,
    "pandas": lambda x: pd.Series(x, index=range(len(x), 0, -1)),
    "nullable": lambda x: pd.Series(x, dtype="Int64"),
    "polars": pl.Series,
}


def curve(a, b, age):
    return dist.Poisson(np.exp(a + b * age**2 / 1e4))


def fit_curve(form):
    data = pg.Censored.right(form(COUNTS), form([1, 1, 0, 1, 1, 1, 0, 1, 1, 1]))
    return pg.fit(
        curve,
        data,
        init={"a": 0, "b": 0},
        covariates={"age": form(AGE)},
        weights=form(COUNTS),
        truncation=(form([1] * 10), None),
    )


@pytest.mark.parametrize("form", FORMS)
def test_every_container_gives_the_same_fit(form):
    assert fit_curve(FORMS[form]).params == fit_curve(lambda x: np.array(x, float)).params


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("predictor", [lambda b, X: X @ b, lambda b, X: b[0] + b[1] * X["age"]])
def test_frames(frame, predictor):
    X = frame({"one": [1.0] * 10, "age": AGE})
    result = pg.fit(
        lambda b, X: dist.Normal(predictor(b, X), 1.0),
        frame({"y": COUNTS}),
        init={"b": [0, 0]},
        covariates={"X": X},
    )
    assert_allclose(result.params["b"], np.polyfit(AGE, COUNTS, 1)[::-1])
    assert result.distribution.batch_shape == (10,)


@pytest.mark.parametrize("pick", [lambda m, g: m[g], lambda m, g: np.eye(2)[g] @ m])
def test_integer_covariates_index(pick):
    groups = np.arange(10) % 2
    result = pg.fit(
        lambda m, g: dist.Poisson(pick(m, g)),
        COUNTS,
        init={"m": pg.Parameter([1, 1], low=0)},
        covariates={"g": groups},
    )
    assert_allclose(result.params["m"], [np.mean(COUNTS[::2]), np.mean(COUNTS[1::2])])


def test_a_column_is_read_as_a_vector():
    column = np.reshape(COUNTS, (-1, 1))
    for model, init in [(dist.Poisson, None), (lambda rate: dist.Poisson(rate), {"rate": 1})]:
        assert pg.fit(model, column, init=init).params["rate"] == pytest.approx(3.9)


def test_arguments_are_unchanged_and_later_changes_do_not_matter():
    given = {"init": {"a": np.zeros(()), "b": 0}, "covariates": {"age": np.array(AGE, float)}}
    before = copy.deepcopy(given)
    result = pg.fit(curve, COUNTS, **given)
    np.testing.assert_equal(given, before)
    given["covariates"]["age"][:] = 0
    assert_array_equal(result.distribution.rate, curve(**result.params, age=np.array(AGE)).rate)


NAN, INF = np.nan, np.inf
TWO = [1.0, 2.0, 4.0]
BAD = [
    ("data is empty", dist.Normal, [], {}),
    ("one row per observation", dist.Normal, 3.0, {}),
    ("2 rows with NaN.*row 1", dist.Normal, [1, NAN, None], {}),
    ("1 row with NaN.*row 2", dist.Normal, pd.Series([1, 2, None], dtype="Int64"), {}),
    ("1 row with NaN.*row 2", dist.Normal, pl.Series([1.0, 2.0, None]), {}),
    ("1 row with an infinite.*row 0", dist.Normal, [-INF, 1], {}),
    ("1 row with masked.*row 1", dist.Normal, np.ma.array(TWO, mask=[0, 1, 0]), {}),
    ("1 row of text.*row 2.*n/a", dist.Normal, [1, 2, "n/a"], {}),
    ("2 rows of text", dist.Normal, np.array(["1", "2"]), {}),
    ("non-numbers", dist.Normal, [1j, 2], {}),
    ("non-numbers", dist.Normal, np.array(["2020", "2021"], "datetime64[Y]"), {}),
    ("unequal lengths", dist.Normal, [[1, 2], [3]], {}),
    (r"shape \(3, 2\)", dist.Normal, np.ones((3, 2)), {}),
    (r"shape \(3, 2\)", dist.Normal(0.0, 1.0), np.ones((3, 2)), {}),
    ("2 rows outside the support of Gamma.*row 1", dist.Gamma, [1, -1, 2, -3], {}),
    ("1 row outside the support of Beta", dist.Beta, [0.5, 0.2, 1.5], {}),
    ("1 row on the edge", dist.Weibull, [1, 0, 2], {}),
    ("1 row outside the support of Poisson.*2.5", dist.Poisson, [1, 2.5], {}),
    ("1 row outside.*row 2", dist.Binomial, [1, 2, 7], {"fixed": {"total_count": [3, 4, 5]}}),
    ("1 row outside.*row 0", dist.Pareto, [1, 3, 4], {"fixed": {"scale": 2}}),
    ("1 row outside.*row 1", dist.Gamma, pg.Censored([1, -5, 2], [2, -1, 2]), {}),
    ("1 row outside.*row 1", dist.Poisson, pg.Censored([1, 2.2], [1, 2.7]), {}),
    ("1 row with lower > upper.*row 1", dist.Normal, pg.Censored([1, 3], [2, 2]), {}),
    ("1 row with NaN.*-inf or inf", dist.Normal, pg.Censored([1, 3], [2, NAN]), {}),
    ("says nothing", dist.Normal, pg.Censored([-INF], [INF]), {}),
    ("weights has 1 row with a negative.*row 2", dist.Normal, TWO, {"weights": [1, 1, -1]}),
    ("weights has 1 row with NaN", dist.Normal, TWO, {"weights": [1, NAN, 1]}),
    ("weights sum to 0", dist.Normal, TWO, {"weights": [0, 0, 0]}),
    ("weights has 2 rows but data has 3", dist.Normal, TWO, {"weights": [1, 1]}),
    ("1 row outside the truncation.*row 0", dist.Normal, TWO, {"truncation": (1.5, None)}),
    ("outside the truncation", dist.Normal, pg.Censored(TWO, INF), {"truncation": (None, 4)}),
    ("low > high", dist.Normal, TWO, {"truncation": (5, 0)}),
    ("truncation has 3 rows with NaN", dist.Normal, TWO, {"truncation": (NAN, None)}),
    ("must be a pair", dist.Normal, TWO, {"truncation": 0}),
    ("names 'mu'.*loc, scale", dist.Normal, TWO, {"fixed": {"mu": 0}}),
    ("both fixed and covariates", curve, TWO, {"fixed": {"age": 0}, "covariates": {"age": TWO}}),
    ("scale must be positive", dist.Normal, TWO, {"fixed": {"scale": -1}}),
    ("scale must be positive", dist.Normal(0.0, 1.0), TWO, {"fixed": {"scale": [1, 1, -1]}}),
    ("has 2 rows but data has 3", dist.Normal, TWO, {"fixed": {"scale": [1, 2]}}),
    ("Start from finite", dist.Normal, TWO, {"init": {"loc": NAN}}),
    ("total_count is not estimated", dist.Binomial, TWO, {}),
    ("need a model", dist.Normal, TWO, {"covariates": {"x": TWO}}),
    ("missing a required argument: 'age'", curve, TWO, {"init": {"a": 0, "b": 0}}),
    ("does not match a, c", curve, TWO, {"init": {"a": 0, "c": 0}}),
    (
        "'age' has 1 row with NaN",
        curve,
        TWO,
        {"init": {"a": 0, "b": 0}, "covariates": {"age": [1, NAN, 2]}},
    ),
    (
        r"shape \(3, 1\)",
        curve,
        TWO,
        {"init": {"a": 0, "b": 0}, "covariates": {"age": np.ones((3, 1))}},
    ),
    ("method must be", dist.Normal, TWO, {"method": "bfgs"}),
    ("max_iterations must be", dist.Normal, TWO, {"max_iterations": 0}),
    ("workers must be", dist.Normal, TWO, {"workers": 1.5}),
    ("seed must be", dist.Normal, TWO, {"seed": -1}),
]


@pytest.mark.parametrize(("words", "model", "data", "keywords"), BAD, ids=[row[0] for row in BAD])
def test_bad_input(words, model, data, keywords):
    with pytest.raises(ValueError, match=words):
        pg.fit(model, data, **keywords)


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("lower has 2 rows but upper has 3", lambda: pg.Censored([1, 2], TWO)),
        ("other than 0 or 1.*row 1", lambda: pg.Censored.right(TWO, [1, 2, 1])),
        ("not between", lambda: pg.Parameter(-1, low=0)),
        ("less than high", lambda: pg.Parameter(1, 1, 1)),
        ("batch_size", lambda: pg.Minibatch(batch_size=0)),
        ("validation", lambda: pg.Minibatch(validation=1)),
    ],
)
def test_bad_descriptions(words, call):
    with pytest.raises(ValueError, match=words):
        call()


def test_wrong_kinds_of_model():
    with pytest.raises(TypeError, match=r"fit\(model, data\)"):
        pg.fit(TWO, dist.Normal)
    with pytest.raises(TypeError, match="must return a distribution"):
        pg.fit(lambda a: a, TWO, init={"a": 1})
    with pytest.raises(TypeError, match="plain parameters"):
        pg.fit(pg.trainable(dist.Normal(0.0, 1.0)), TWO)
    offset = pg.Variable(1.0, name="offset")
    with pytest.raises(ValueError, match="'offset'"):
        pg.fit(lambda a: dist.Normal(a + offset, 1.0), TWO, init={"a": 1})
