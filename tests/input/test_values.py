"""Values keep their meaning, and what has none is refused by name."""

import dataclasses
import datetime

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist

X = np.array([1.0, 2.0, 4.0, 7.0])
MASKED = np.ma.array(X, mask=[0, 0, 0, 1])
DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 4, 7)]
HOURS = X.astype("timedelta64[h]")


def line(b, x):
    return dist.Normal(b * x, 1.0)


PLACES = {
    "data": lambda x: pg.fit(dist.Normal, x),
    "weights": lambda x: pg.fit(dist.Normal, X, weights=x),
    "covariate 'x'": lambda x: pg.fit(line, X, init={"b": 0}, covariates={"x": x}),
    "Censored: time": lambda x: pg.fit(dist.Normal, pg.Censored.right(x, X < 5)),
    "predict: x": lambda x: pg.fit(line, X, init={"b": 0}, covariates={"x": X}).predict(x=x),
}
ROW_3 = "1 row with masked values; the first is row 3"
REFUSED = {
    "masked Dask": (da.from_array(MASKED, chunks=2), ROW_3),
    "masked later": (da.from_array(X, chunks=2).map_blocks(np.ma.masked_equal, 7, meta=X), ROW_3),
    "masked entries": (list(MASKED), ROW_3),
    "masked rows": (list(MASKED[:, None]), ROW_3),
    "LazyFrame": (pl.LazyFrame({"x": X}), r"is a LazyFrame.*\.collect\(\)"),
    "generator": ((x for x in X), r"is a generator.*list\(\.\.\.\)"),
    "view": (dict(enumerate(X)).values(), "is a dict_values"),
    "records": (np.rec.fromarrays([X, X]), "must be real numbers"),
    "set": (set(X), "is a set"),
    "Dataset": (xr.Dataset({"x": ("row", X)}), "is a Dataset"),
    "dates": (DAYS, "4 rows of dates.*Subtract an origin"),
    "pandas dates": (pd.Series(pd.to_datetime(DAYS, utc=True)), "4 rows of dates"),
    "Arrow dates": (pa.array(DAYS), "4 rows of dates"),
    "a frame's dates": (pl.DataFrame({"x": X, "day": DAYS}), r"'day'\) has 4 rows of dates"),
    "durations": (HOURS.astype("m8[ns]"), "4 rows of durations.*Divide by a unit"),
    "Dask durations": (dd.from_pandas(pd.Series(HOURS), 1), "4 rows of durations"),
    "a frame's durations": (pl.DataFrame({"x": X, "t": HOURS.astype("m8[ms]")}), "of durations"),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_says_what_it_was_given(case, place):
    value, words = REFUSED[case]
    with pytest.raises(ValueError, match=f"{place}.*{words}"):
        PLACES[place](value)


@pytest.mark.parametrize(
    "labels",
    [
        da.from_array(MASKED, chunks=2),
        list(MASKED),
        pa.array(["a", "b", "a", None]).dictionary_encode(),
        pl.DataFrame({"a": [1, 1, 2, None], "b": X}),
    ],
)
def test_a_missing_label(labels):
    with pytest.raises(ValueError, match="1 row with a missing label; the first is row 3"):
        pg.fit_groups(dist.Poisson, X, labels)


FRAMES = [pd.DataFrame, pl.DataFrame, pa.table, lambda x: dd.from_pandas(pd.DataFrame(x), 2)]


@pytest.mark.parametrize("frame", FRAMES)
def test_nan_is_reported_with_its_column(frame):
    good, bad = (frame({"one": np.ones(4), "age": [1.0, 2.0, x, 7.0]}) for x in (3.0, None))

    def fit(design):
        model = lambda b, X: dist.Normal(X @ b, 1.0)  # noqa: E731
        return pg.fit(model, X, init={"b": [0, 0]}, covariates={"X": design})

    with pytest.raises(ValueError, match=r"'X' \(column 'age'\) has 1 row with NaN.*row 2"):
        fit(bad)
    with pytest.raises(ValueError, match=r"data \(column 'age'\) has 1 row with NaN.*row 2"):
        pg.compare([dist.Normal], bad)
    with pytest.raises(ValueError, match=r"X \(column 'age'\) has NaN"):
        fit(good).predict(X=bad)


@pytest.mark.parametrize(
    "frame", [*FRAMES, lambda x: list(map(list, zip(*x.values(), strict=True)))]
)
def test_long_ids_beside_floats_stay_distinct(frame):
    ids = [2**60 + each for each in (0, 1, 2, 2)]
    fits = pg.fit_groups(dist.Poisson, X, frame({"id": ids, "dose": [0.5] * 4}))
    assert list(fits.groups) == [(each, 0.5) for each in ids[:3]]
    assert_allclose(fits.params["rate"], [1, 2, 5.5])


# In float32 the first rounds down, and the last up.
EDGES = np.array([10.7, 11.2, 11.6, 11.9, 12.0, 12.1, 12.4, 12.9, 13.3])
NARROW = EDGES.astype(np.float32)


@pytest.mark.parametrize(
    ("data", "window"),
    [
        (NARROW, (10.7, 13.3)),
        (NARROW[:, None], (np.full(9, 10.7), 13.3)),
        (pl.Series(NARROW), (10.7, 13.3)),
        (da.from_array(NARROW, chunks=5), (10.7, 13.3)),
        (pg.Censored.right(NARROW, np.ones(9)), (10.7, 13.3)),
    ],
)
def test_float32_data_on_a_limit_are_inside(data, window):
    expected = pg.fit(dist.Normal, EDGES, truncation=(10.7, 13.3), fixed={"scale": 1})
    result = pg.fit(dist.Normal, data, truncation=window, fixed={"scale": 1})
    assert result.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-6)


@pytest.mark.parametrize("low", [np.float32(10.3), np.full(3, 10.3, np.float32)])
def test_data_on_a_float32_limit_are_inside(low):
    result = pg.fit(dist.Exponential, [10.3, 11.3, 12.3], truncation=(low, None))
    assert result.params["rate"] == pytest.approx(1, rel=1e-5)


def test_the_next_float32_is_outside():
    with pytest.raises(ValueError, match="1 row outside the truncation window"):
        pg.fit(dist.Normal, np.nextafter(NARROW, np.float32(0)), truncation=(10.7, None))


def test_events_given_as_upper_ends():
    for event in (X < 5, [1, 1, 0, 1], [2, 2, 1, 2]):
        with pytest.raises(ValueError, match=r"pg\.Censored\.right\(time, event\)"):
            pg.fit(dist.Weibull, pg.Censored(X, event))
    with pytest.raises(ValueError, match="Swap the ends"):
        pg.fit(dist.Weibull, pg.Censored(X + 1, X))
    with pytest.warns(UserWarning, match=r"pg\.Censored\.right"):
        pg.fit(dist.Exponential, pg.Censored(X / 10, X > 0))


def test_defaults_are_not_estimated():
    def model(k=1.0, s=10.0):
        return dist.Weibull(k, s)

    with pytest.warns(UserWarning, match="`init` is missing: the defaults of k, s"):
        result = pg.fit(model, X)
    assert result.message.startswith("Nothing was estimated")
    assert "`init` is missing" in str(result)
    assert result.log_likelihood == pytest.approx(model().log_prob(X).sum())
    with pytest.warns(UserWarning, match="`init` is missing") as caught:
        pg.fit_groups(model, X, [0, 0, 1, 1])
    assert len(caught) == 1
    for term in (pg.Likelihood(model, X), lambda k=1.0: -k * X):
        with pytest.raises(ValueError, match="`init` is missing"):
            pg.maximize(term)
    assert pg.fit(model, X, fixed={"k": 1, "s": 2}).message.startswith("Nothing was estimated")
    assert pg.fit(dist.Poisson, X, fixed={"rate": 1}).message.startswith("Nothing was estimated")
    assert "verified" in pg.fit(model, X, init={"s": 1.0}).message


def test_results_convert_as_dataclasses():
    comparison = pg.compare([dist.Normal, dist.Gamma], X)
    assert list(pd.DataFrame(list(comparison)).aic) == [each.aic for each in comparison]
    result, fits = comparison.best, pg.fit_groups(dist.Poisson, X, [0, 0, 1, 1])
    for each in (result, result.robust(), result.bootstrap(3), fits):
        np.testing.assert_equal(dict(dataclasses.asdict(each)["params"]), dict(each.params))
