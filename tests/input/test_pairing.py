"""Rows stay with their own covariates, weights and labels, or the caller is told."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist

RNG = np.random.default_rng(1)
X = pd.Series(RNG.normal(size=40))
Y, ONES = 2 * X + RNG.normal(size=40), pd.Series(np.ones(40))
SHUFFLED = RNG.permutation(40)


def line(b, s, x):
    return dist.Normal(b * x, s)


def arguments(what, change):
    """A fit's arguments, of which one is changed."""
    given = {"x": X, "weights": ONES, "s": ONES, "low": -99 * ONES, "high": 99 * ONES}
    given |= {"second": ONES}
    given[what] = change(given[what])
    return {
        "data": pg.Censored.right(Y, given["second"]) if what == "second" else Y,
        "covariates": {"x": given["x"]},
        "fixed": {"s": given["s"]},
        "weights": given["weights"],
        "truncation": (given["low"], given["high"]),
    }


NAMES = {
    "x": "data and covariate 'x'",
    "weights": "data and weights",
    "s": r"data and fixed\['s'\]",
    "low": "data and truncation low",
    "high": "data and truncation high",
    "second": "Censored's time and Censored's event",
}
DIFFERENT = {
    "shuffled": lambda x: x.iloc[SHUFFLED],
    "shifted": lambda x: x.set_axis(x.index + 1),
    "xarray": lambda x: xr.DataArray(x.iloc[SHUFFLED]),
}


@pytest.mark.parametrize("how", DIFFERENT)
@pytest.mark.parametrize("what", NAMES)
def test_differing_indexes_warn_and_keep_the_positions(what, how):
    given, words = arguments(what, DIFFERENT[how]), f"indexes of {NAMES[what]} differ"
    with pytest.warns(UserWarning, match=words) as caught:
        result = pg.fit(line, init={"b": 0}, **given)
    assert [each.filename for each in caught] == [__file__]
    assert "WARNING: The indexes of" in str(pickle.loads(pickle.dumps(result)))
    by_position = arguments(what, lambda x: np.asarray(DIFFERENT[how](x)))
    assert result.params == pg.fit(line, init={"b": 0}, **by_position).params
    with pytest.raises(ValueError, match=words):
        pg.Likelihood(line, **given)
    with pytest.warns(UserWarning, match=words) as caught:
        fits = pg.fit_groups(line, groups=np.arange(40) % 2, init={"b": 0}, **given)
    assert len(caught) == 1
    assert "WARNING: The indexes of" in str(fits)


def test_the_other_places_where_indexes_meet():
    other, labels = ONES.iloc[SHUFFLED], pd.Series(np.arange(40) % 4).iloc[SHUFFLED]
    with pytest.warns(UserWarning, match="data and groups differ"):
        pg.fit_groups(dist.Normal, Y, labels)
    with pytest.warns(UserWarning, match="Censored's lower and Censored's upper differ"):
        pg.fit(dist.Normal, pg.Censored(Y, 99 * other * (Y < 0).to_numpy() + Y.to_numpy()))
    with pytest.warns(UserWarning, match="data and weights differ"):
        assert "WARNING: The indexes" in str(pg.compare([dist.Normal], Y, weights=other))
    with pytest.raises(ValueError, match=r"data and fixed\['scale'\] differ"):
        pg.maximize(pg.Likelihood(dist.Normal, Y), fixed={"scale": other})
    result = pg.fit(line, Y, init={"b": 0}, covariates={"x": X}, fixed={"s": ONES})
    with pytest.warns(UserWarning, match="x and s differ"):
        result.predict(x=X, s=other)
    for each in (result, pickle.loads(pickle.dumps(result))):
        for method in (each.robust, each.bootstrap):
            with pytest.raises(ValueError, match="fitted rows and cluster differ"):
                method(cluster=labels)
        assert each.robust(labels.sort_index()).converged


@pytest.mark.parametrize(
    "call",
    [
        lambda data: pg.fit(dist.Normal, data, weights=[1, 2, 3]),
        lambda data: pg.fit(dist.Normal, data, fixed={"scale": [1, 2, 3]}),
        lambda data: pg.fit_groups(dist.Normal, data, [0, 0, 1]),
        lambda data: pg.fit(dist.Normal, data).robust([0, 0, 1]),
    ],
)
def test_nothing_is_paired_with_rows_that_scipy_has_sorted(call):
    with pytest.raises(ValueError, match="CensoredData sorts its rows"):
        call(stats.CensoredData.right_censored([1.0, 2.0, 4.0], [True, False, False]))


COUNT = 2000
LEFT = pd.DataFrame({"key": RNG.permutation(COUNT), "x": RNG.normal(size=COUNT)})
LEFT["site"] = np.where(LEFT.x > 0, "b", "a")
RIGHT = pd.DataFrame({"key": LEFT.key, "y": 2 * LEFT.x + RNG.normal(size=COUNT)}).sample(
    frac=1, random_state=0
)
RIGHT["seen"], RIGHT["family"] = RIGHT.y < 2, (RIGHT.y * 4).round()
MERGED = LEFT.merge(RIGHT)
LAZY = {
    "merged": lambda: dd.from_pandas(LEFT, 4).merge(dd.from_pandas(RIGHT, 3), broadcast=False),
    "shuffled": lambda: dd.from_pandas(MERGED, 6).shuffle("key", npartitions=2),
    # A shuffle's order changes on some runs only, and this one's on every run.
    "redrawn": lambda: dd.from_pandas(MERGED, 2).map_partitions(lambda part: part.sample(frac=1)),
}
SHAPES = {"init": {"b": 0.0}, "fixed": {"s": 1.0}}


def slope(frame, model=line):
    data = pg.Censored.right(frame.y, frame.seen)
    return pg.fit(model, data, covariates={"x": frame.x * 1}, **SHAPES)


ON_A_FRAME = {
    "fit": lambda frame: slope(frame).params["b"],
    "gathered": lambda frame: slope(frame, lambda b, s, x: line(b, s, x - x.mean())).params["b"],
    "groups": lambda x: pg.fit_groups(line, x.y, x.site, covariates={"x": x.x}, **SHAPES).params[
        "b"
    ],
    "predict": lambda frame: np.sort(
        pg.fit(
            lambda b, X, y: dist.Normal(X @ b - y, 1.0),
            np.ones(COUNT),
            init={"b": [0.0]},
            covariates={"X": MERGED[["x"]], "y": MERGED.y},
        )
        .predict(X=frame, y=frame.y)
        .loc
    ),
    # With a free scale, the order of the rows would move the start, and so the last digits.
    "weights": lambda x: (
        pg.fit(dist.Normal, x.y, weights=x.y**2, fixed={"scale": 1}).robust().stderr["loc"]
    ),
    "clusters": lambda frame: slope(frame).robust(frame.family).stderr["b"],
}


@pytest.mark.slow
@pytest.mark.parametrize("call", ON_A_FRAME)
@pytest.mark.parametrize("how", LAZY)
def test_columns_of_a_reordered_dask_frame_stay_paired(how, call):
    assert_allclose(ON_A_FRAME[call](LAZY[how]()), ON_A_FRAME[call](MERGED), rtol=1e-7)


def test_lazy_clusters_cannot_follow_rows_that_were_gathered():
    frame = LAZY["redrawn"]()
    result = slope(frame, lambda b, s, x: line(b, s, x - x.mean()))
    with pytest.raises(ValueError, match="cluster is lazy"):
        result.robust(frame.family)
