"""What users of R, statsmodels and lifelines type first works, or is told what to write."""

import numpy as np
import pandas as pd
import pytest

import probgraph as pg
from probgraph import distributions as dist

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({k: RNG.uniform(1, 2, 40) for k in ("time", "x", "s", "karno.score")})
FRAME = FRAME.assign(count=RNG.poisson(3, 40), status=["dead", "alive"] * 20)
MODEL = pg.Regression(dist.Weibull, scale="x")


def fit(formula):
    return pg.fit(pg.Regression(dist.Normal, loc=formula), FRAME.time, covariates=FRAME)


@pytest.mark.parametrize(
    ("cure", "call"),
    [
        ("covariates=frame", lambda: pg.fit(MODEL, FRAME)),
        ("covariates=frame", lambda: pg.fit(MODEL, FRAME.time)),
        ("covariates=frame", lambda: pg.fit(MODEL, FRAME.time, FRAME)),
        ("covariates=frame", lambda: pg.fit(dist.Weibull, "time ~ x", data=FRAME)),
        ("frame['time']", lambda: pg.fit(MODEL, "time", covariates=FRAME)),
        ("frame['count']", lambda: pg.fit(dist.Poisson, FRAME.count)),
        ('scale="age"', lambda: pg.Regression(dist.Weibull, "time ~ x")),
        ("'shape'. The parameters are: conc", lambda: pg.Regression(dist.Weibull, shape="x")),
        ("dist.ZeroInflated.of(", lambda: pg.Regression(dist.ZeroInflated, rate="x")),
        ("Censored.right(", lambda: pg.fit(dist.Weibull, FRAME.time, event=FRAME.x > 1.5)),
        ("Censored.right(", lambda: pg.Censored(FRAME.time, event=FRAME.x > 1.5)),
        ("column == 'yes'", lambda: pg.Censored.right(FRAME.time, FRAME.status)),
        ("truncation=(entry, None)", lambda: pg.fit(dist.Weibull, FRAME.time, entry=FRAME.x)),
        ("shape (40,). Write None", lambda: pg.fit(dist.Weibull, FRAME.time, truncation=FRAME.x)),
        ("offset(log(", lambda: pg.fit(MODEL, FRAME.time, covariates=FRAME, offset=FRAME.x)),
        ("pg.Parameter(", lambda: pg.fit(dist.Normal, FRAME.x, bounds={"loc": (0, 1)})),
        ("weights=counts", lambda: pg.fit(dist.Normal, np.histogram(FRAME.x))),
        ("Write `karno.score`, with the backticks", lambda: fit("log(karno.score)")),
        ("goes in backticks", lambda: fit("x + cell type")),
        ("Write C(x)", lambda: fit("factor(status)")),
        ("x ** 2", lambda: fit("I(x^2)")),
        ("but not by. Write", lambda: fit("s(x, by=status)")),
        ("s is both a column and a function", lambda: fit("s + s(x)")),
        (
            "a whole number",
            lambda: pg.fit(pg.Regression(dist.Poisson, rate="x"), FRAME.time, covariates=FRAME),
        ),
    ],
)
def test_the_error_names_the_cure(cure, call):
    with pytest.raises((TypeError, ValueError)) as caught:
        call()
    assert cure in str(caught.value)


def test_an_error_inside_the_model_is_left_as_it_is():
    with pytest.raises(TypeError, match=r"^object of type 'int' has no len\(\)$"):
        pg.fit(lambda a: len(1), FRAME.x, init={"a": 0.0})


@pytest.mark.parametrize(
    ("awkward", "plain"),
    [
        ("s + log(s)", "a + log(a)"),
        ("s(`karno.score`, k=4)", "s(b, k=4)"),
        ("s(x, 4)", "s(x, k=4)"),
    ],
)
def test_an_awkward_name_gives_the_same_fit(awkward, plain):
    frame = FRAME.rename(columns={"s": "a", "karno.score": "b"})
    expected = pg.fit(pg.Regression(dist.Normal, loc=plain), frame.time, covariates=frame)
    assert fit(awkward).log_likelihood == pytest.approx(expected.log_likelihood)
