"""The same numbers give the same answer, in every container and at every entry point."""

import functools
import pickle
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import sparse, stats

import probgraph as pg
from probgraph import distributions as dist
from tests.support import ROOT

RNG, N = np.random.default_rng(0), 48
TABLE = pd.DataFrame(
    {
        "one": np.ones(N),
        "age": RNG.integers(20, 80, N),
        "treated": RNG.random(N) < 0.5,
        "site": np.array(["west", "east", "north"])[np.arange(N) % 3],
        "family": np.arange(N) // 4,
        "time": RNG.weibull(1.5, N) + 0.1,
        "event": RNG.random(N) < 0.8,
        "weight": RNG.integers(1, 4, N),
        "entry": RNG.random(N) / 10,
        "shape": RNG.uniform(1, 2, N),
    }
)
DESIGN = ["one", "age", "treated"]
NULLABLE = TABLE.convert_dtypes()
ARROW = TABLE.convert_dtypes(dtype_backend="pyarrow")


def of_frame(frame):
    return frame.__getitem__, frame.__getitem__


def of_arrays(column, matrix=None):
    def values(name):
        return np.array(TABLE[name].tolist())

    def design(names):
        return (matrix or column)(TABLE[names].to_numpy(float))

    return lambda name: column(values(name)), design


def of_arrow(table, column=lambda x: x):
    return lambda name: column(table[name]), table.select


def labelled(values):
    coords = {"row": np.arange(N) + 5, **({"column": DESIGN} if values.ndim > 1 else {})}
    return xr.DataArray(values, coords)


# For each container, how to take a column and several columns.
NAMED = {
    "pandas": of_frame(TABLE.set_axis(RNG.permutation(N))),
    "pandas nullable": of_frame(NULLABLE),
    "pandas on Arrow": of_frame(ARROW),
    "pandas objects": of_frame(TABLE.astype(object)),
    "pandas categories": of_frame(TABLE.astype("category")),
    "pandas arrays": (lambda name: NULLABLE[name].array, NULLABLE.__getitem__),
    "one-column frames": (
        lambda k: TABLE[[k] if k in ("time", "weight") else k],
        TABLE.__getitem__,
    ),
    "Polars": of_frame(pl.from_pandas(TABLE)),
    "Polars categories": of_frame(pl.from_pandas(TABLE).cast({"site": pl.Categorical})),
    "Arrow table": of_arrow(pa.table(TABLE)),
    "Arrow batch": of_arrow(pa.record_batch(TABLE)),
    "Arrow dictionary": of_arrow(pa.table(TABLE.astype({"site": "category"}))),
    "Dask frame": of_frame(dd.from_pandas(TABLE, npartitions=2)),
    "Dask nullable": of_frame(dd.from_pandas(NULLABLE, npartitions=2)),
    "Dask on Arrow": of_frame(dd.from_pandas(ARROW, npartitions=2)),
    "xarray": of_arrays(labelled),
    "xarray chunked": of_arrays(lambda x: labelled(x).chunk(row=30)),
}
CONTAINERS = {
    "list": of_arrays(np.ndarray.tolist),
    "unmasked": of_arrays(np.ma.array),
    "Dask array": of_arrays(lambda x: da.from_array(x, chunks=30)),
    "Dask unmasked": of_arrays(lambda x: da.from_array(np.ma.array(x), chunks=30)),
    "sparse array": of_arrays(np.array, sparse.csr_array),
    "sparse matrix": of_arrays(np.array, sparse.coo_matrix),
    **NAMED,
}


def lifetime(beta, m, shape, X, site):
    return dist.Weibull(shape, np.exp(X[:, 1:] @ beta + m[site]))


def simple(beta, shape, X):
    return dist.Weibull(shape, np.exp(X @ beta))


def arguments(column, design):
    return {
        "data": pg.Censored.right(column("time"), column("event")),
        "covariates": {"X": design(DESIGN), "site": column("site")},
        "fixed": {"shape": column("shape")},
        "weights": column("weight"),
        "truncation": (column("entry"), None),
    }


INIT = {"beta": np.zeros(2), "m": np.zeros(3)}


def numbers(result):
    return np.hstack([*result.params.values(), *result.stderr.values(), result.log_likelihood])


@functools.cache
def fitted(column, design):
    return pg.fit(lifetime, init=INIT, **arguments(column, design))


def groups(column, design):
    given = arguments(column, design) | {"covariates": {"X": design(DESIGN)}}
    fits = pg.fit_groups(simple, groups=column("site"), init={"beta": np.zeros(3)}, **given)
    assert list(fits.groups) == ["east", "north", "west"]
    return np.column_stack([fits.params["beta"], fits.log_likelihood])


def comparison(column, _):
    found = pg.compare([dist.Weibull, dist.Gamma], column("time"), weights=column("weight"))
    return [each.aic for each in found]


def prediction(column, design):
    law = fitted(column, design).predict(
        X=design(DESIGN), site=column("site"), shape=column("shape")
    )
    return law.mean()


def resampled(column, _):
    result = pg.fit(dist.Exponential, column("time"))
    return result.bootstrap(3, cluster=column("family")).params["rate"]


CALLS = {
    "fit": lambda *given: numbers(fitted(*given)),
    "maximize": lambda *x: numbers(pg.maximize(pg.Likelihood(lifetime, **arguments(*x)), INIT)),
    "fit_groups": groups,
    "compare": comparison,
    "predict": prediction,
    "distribution": lambda *given: fitted(*given).distribution.mean(),
    "robust": lambda column, design: numbers(fitted(column, design).robust(column("family"))),
    "bootstrap": resampled,
    "pickle": lambda *given: pickle.loads(pickle.dumps(fitted(*given))).distribution.mean(),
}
PLAIN = of_arrays(np.array)


@functools.cache
def expected(call):
    return CALLS[call](*PLAIN)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_answer_of_an_array(container, call):
    found = CALLS[call](*CONTAINERS[container])
    assert_allclose(found, expected(call), rtol=1e-7, equal_nan=False)


def test_that_answer_is_the_one_for_codes_made_by_hand():
    given = arguments(*PLAIN)
    given["covariates"]["site"] = np.array([2, 0, 1])[np.arange(N) % 3]
    assert_allclose(numbers(pg.fit(lifetime, init=INIT, **given)), expected("fit"), rtol=1e-12)


@pytest.mark.parametrize("container", NAMED)
def test_names_and_levels_label_the_table(container):
    column, design = CONTAINERS[container]
    assert "m[north]" in str(fitted(column, design))
    given = {"covariates": {"X": design(DESIGN)}, "fixed": {"shape": 1.5}}
    assert "beta[age]" in str(pg.fit(simple, column("time"), init={"beta": np.zeros(3)}, **given))


def test_a_frame_may_repeat_a_name():
    X, given = TABLE[DESIGN], {"init": {"beta": np.zeros(3)}, "fixed": {"shape": 1.5}}
    fits = [
        pg.fit(simple, TABLE.time, covariates={"X": each}, **given)
        for each in (X, X.set_axis(["a", "a", "b"], axis=1))
    ]
    assert_allclose(*map(numbers, fits))
    with pytest.raises(ValueError, match="repeated column name"):
        fits[1].predict(X={"a": 1, "b": 0})


@pytest.mark.parametrize("container", ["pandas", "pandas categories", "xarray"])
def test_a_pickle_needs_neither_the_container_nor_a_path_inside_the_package(container):
    likelihood = pg.Likelihood(lifetime, **arguments(*CONTAINERS[container]) | {"fixed": None})
    stored = pickle.dumps([likelihood, fitted(*CONTAINERS[container])])
    assert not any(name in stored for name in (b"pandas", b"xarray", b"probgraph."))
    again = pg.maximize(pickle.loads(stored)[0], INIT, fixed={"shape": TABLE["shape"].to_numpy()})
    assert_allclose(numbers(again), expected("fit"), rtol=1e-7)


def test_scipys_censored_data():
    data = stats.CensoredData([1, 2, 4], left=[1.5], right=[3, 5], interval=[[2, 3.5]])
    same = pg.Censored([1, 2, 4, -np.inf, 3, 5, 2], [1, 2, 4, 1.5, np.inf, np.inf, 3.5])
    result = pg.fit(dist.Normal, data)
    assert_allclose(list(result.params.values()), stats.norm.fit(data), rtol=1e-4)
    assert_allclose(numbers(result), numbers(pg.fit(dist.Normal, same)))
    assert_allclose(numbers(result), numbers(pg.maximize(pg.Likelihood(dist.Normal, data))))
    assert pg.compare([dist.Normal], data).best.aic == pytest.approx(result.aic)


def test_arrays_and_lists_need_no_frame_library():
    code = (
        "import sys, probgraph as pg; pg.fit(pg.distributions.Normal, [1, 2, 4]); "
        "print({'narwhals', 'pandas', 'dask', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).strip() == b"set()"
