"""Bad input names its cause, and rows with gaps are refused or dropped."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist
from tests.regression.cases import simulated

FRAME = simulated().rename(columns={"z": "weight"})


def fit(formula, frame=FRAME, **keywords):
    return pg.fit(pg.Regression(dist.Normal, loc=formula), frame["y"], covariates=frame, **keywords)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("x + wieght", "no column 'wieght'. Did you mean 'weight'"),
        ("center(Weight)", "no column 'Weight'. Did you mean 'weight'"),
        ("x + scale", "no column 'scale'"),
        ("x + offset(np.log(exposure))", "no column 'exposure'"),
        ("spline(x)", "no function 'spline'"),
        ("y ~ x + g", "left-hand side.*loc='x \\+ g'"),
        ("x +", "syntax"),
        ("x + (g", "syntax"),
        ("I(x +)", "syntax"),
        (".", "dot"),
        ("np.log(x)", r"term np.log\(x\) has \d+ rows with NaN or infinity; the first is row 1"),
        ("g:I(1 / (k - 1))", "NaN or infinity"),
        ("x + offset(np.log(k - 1))", r"offset\(np.log\(k - 1\)\) has \d+ rows"),
        ("x + offset(g)", "offset must be a number"),
        ("x + g:offset(weight)", "offset must be added once"),
        ("x - offset(weight)", "offset must be added once"),
        ("x + C(k > 0)", r"C\(k > 0\) has only one level"),
        ("C(g, levels=['a', 'b'])", r"unknown level \(c\)"),
        ("np.log(g)", "cannot be evaluated"),
    ],
)
def test_a_bad_formula_is_refused(formula, words):
    with pytest.raises(ValueError, match=words):
        fit(formula)


@pytest.mark.parametrize(
    ("words", "call"),
    [
        (
            "no parameter 'scael'. Did you mean 'scale'",
            lambda: pg.Regression(dist.Weibull, scael="x"),
        ),
        ("Did you mean 'mean'", lambda: pg.Regression(dist.Gamma, means="x")),
        ("written with.*Keep to one", lambda: pg.Regression(dist.Gamma, mean="x", rate="x")),
        ("two forms", lambda: pg.Regression(dist.Bernoulli, probs="x", logits="x")),
        ("never estimated", lambda: pg.Regression(dist.Binomial, total_count="x")),
        ("must be text", lambda: pg.Regression(dist.Normal, loc=0.0)),
        ("family must be", lambda: pg.Regression("y ~ x")),
        ("'probit'.*'prob'", lambda: pg.Regression(dist.Normal, loc="x", links={"loc": "prob"})),
        ("bijector", lambda: pg.Regression(dist.Normal, loc="x", links={"loc": bij.Exp})),
        ("has no formula", lambda: pg.Regression(dist.Normal, loc="x", links={"scale": "log"})),
        ("also in `fixed`", lambda: fit("x", fixed={"loc": 0.0})),
        ("its 2 coefficients", lambda: fit("x", init={"loc": [1.0, 2, 3]})),
        ("init names 'sigma'", lambda: fit("x", init={"sigma": 1.0})),
        ('"raise" or "drop"', lambda: fit("x", missing="omit")),
        ("only one level", lambda: fit("g", FRAME[FRAME.g == "a"].astype({"g": "category"}))),
        ("dates", lambda: fit("x", FRAME.assign(x=pd.Timestamp("2020-01-01")))),
        ("text", lambda: fit("x", FRAME.assign(x=["n/a", *FRAME.x[1:]]))),
        ("shape", lambda: fit("x", pd.concat([FRAME, FRAME.x], axis=1))),
        ("no column 'x'", lambda: pg.fit(pg.Regression(dist.Normal, loc="x"), FRAME.y)),
        ("5 rows but data has 200", lambda: fit("x", {"x": FRAME.x[:5], "y": FRAME.y})),
        ("pg.Regression", lambda: pg.fit(dist.Normal, FRAME.y, covariates=FRAME)),
        ("unknown level.*'d'.*a, b, c", lambda: fit("g").predict(g=["a", "d"])),
        (r"unknown level \(4\).*1, 2, 3", lambda: fit("C(k)").predict(k=4)),
        ("lack the column 'x'", lambda: fit("x + g").predict(FRAME[["g"]])),
        ("got 'xx'", lambda: fit("x").predict(FRAME, xx=1)),
        ("x is missing in 1 of 2", lambda: fit("x").predict(x=[1, None])),
        ("equally many rows", lambda: fit("x + g").predict(x=[1, 2, 3], g=["a", "b"])),
        ("NaN or infinity", lambda: fit("np.log(weight)").predict(weight=0)),
    ],
)
def test_a_bad_argument_is_refused(words, call):
    with pytest.raises((ValueError, TypeError), match=words):
        call()


def test_a_power_outside_i_is_pointed_out():
    with pytest.warns(UserWarning, match=r"I\(x \*\* 2\)") as caught:
        pg.Regression(dist.Normal, loc="x + x**2")
    assert caught[0].filename == __file__


def test_a_frame_in_another_order_is_pointed_out():
    with pytest.warns(UserWarning, match="indexes of data and covariate 'x' differ") as caught:
        pg.fit(pg.Regression(dist.Normal, loc="x + g"), FRAME.y, covariates=FRAME[::-1])
    assert len(caught) == 1


def test_collinear_columns_are_named():
    with pytest.warns(pg.ConvergenceWarning, match=r"identify loc\[x\], loc\[twice\]:.*a term"):
        assert fit("x + g + twice", FRAME.assign(twice=2 * FRAME.x)).status == "not_identified"


def test_separation_is_named_and_a_prior_cures_it():
    model, y = pg.Regression(dist.Bernoulli, probs="x + g"), (FRAME.y > 1.5) & (FRAME.g != "c")
    with pytest.warns(pg.ConvergenceWarning, match=r"probs\[g\[T.c\]\] goes to -inf.*separation"):
        assert pg.fit(model, y, covariates=FRAME).status == "no_maximum"
    assert pg.fit(model, y, covariates=FRAME, prior={"probs": dist.Normal(0.0, 2.5)}).converged


def with_gaps():
    frame = FRAME.assign(died=(FRAME.k > 1) * 1.0, time=np.exp(FRAME.y), entry=0.01, other=np.nan)
    for row, name in enumerate(["time", "died", "x", "g", "weight", "entry", "k"]):
        frame.loc[3 * row, name] = None
    return frame


def survival(frame, **keywords):
    return pg.fit(
        pg.Regression(dist.Weibull, scale="center(x) + g"),
        pg.Censored.right(frame["time"], frame["died"]),
        covariates=frame,
        weights=frame["weight"],
        truncation=(frame["entry"], None),
        fixed={"concentration": frame["k"]},
        **keywords,
    )


@pytest.mark.parametrize("convert", [pd.DataFrame, pd.DataFrame.convert_dtypes, pl.from_pandas])
def test_a_gap_in_anything_that_the_fit_uses_drops_its_row(convert):
    frame = with_gaps()
    result = survival(convert(frame), missing="drop")
    expected = survival(frame.drop(columns="other").dropna())
    pd.testing.assert_frame_equal(result.to_frame(), expected.to_frame())
    assert "7 incomplete rows dropped" in str(result)
    assert result.to_dict()["n_dropped"] == 7


def test_gaps_are_named_and_counted():
    words = r"data \(time\) has 2 rows.*'x' has 1 row.*'g' has 1 row.*missing=\"drop\".* 7 rows"
    with pytest.raises(ValueError, match=words):
        survival(with_gaps())
    with pytest.raises(ValueError, match=r"Every row.*'other' has 200 rows"):
        fit("other", with_gaps(), missing="drop")


def test_any_model_can_drop_rows():
    frame = with_gaps()
    masked = np.ma.masked_greater(FRAME.y.to_numpy(), 3)
    assert pg.fit(dist.Normal, masked, missing="drop").params["loc"] == pytest.approx(masked.mean())
    line = pg.fit(
        lambda a, b, x: dist.Normal(a + b * x, 1.0),
        frame.y,
        covariates=frame,
        init={"a": 0, "b": 0},
        missing="drop",
    )
    assert_allclose([*line.params.values()], fit("x", frame, missing="drop").params["loc"])


def test_an_error_says_that_it_does_not_count_dropped_rows():
    with pytest.raises(ValueError, match="outside the support") as caught:
        pg.fit(dist.Gamma, [np.nan, 1.0, -2.0, 3.0], missing="drop")
    assert "among the 3" in caught.value.__notes__[0]


def test_clusters_label_the_rows_as_they_were_given():
    frame = with_gaps()
    result, complete = fit("x + k", frame, missing="drop"), frame.dropna(subset=["x", "k"])
    expected = fit("x + k", complete)
    assert_allclose(result.robust(frame.k).covariance, expected.robust(complete.k).covariance)
    ours, theirs = result.bootstrap(5, cluster=frame.n), expected.bootstrap(5, cluster=complete.n)
    assert_allclose(ours.params["loc"], theirs.params["loc"])
    with pytest.raises(ValueError, match="200 rows as they were given"):
        result.robust(complete.k.to_numpy())


def test_fits_that_dropped_different_rows_are_not_compared():
    frame = with_gaps()
    frame["y"] = (frame.y > 1.5) | frame.x.isna() | frame.g.isna()
    models = [pg.Regression(dist.Bernoulli, probs=formula) for formula in ("x", "g")]
    fits = [pg.fit(model, frame.y, covariates=frame, missing="drop") for model in models]
    for call in (
        lambda: pg.likelihood_ratio_test(*fits),
        lambda: pg.compare(fits),
        lambda: pg.compare(models, frame.y, covariates=frame, missing="drop"),
    ):
        with pytest.raises(ValueError, match="dropped different rows"):
            call()
