"""Dask arrays are fitted where they lie."""

import os
import pickle
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist
from probgraph.fitting import observations
from probgraph.fitting.evaluation import RowLikelihood
from tests.scale.models import assert_same_fit, fit_arguments, with_columns


def in_chunks(rows):
    return lambda column: da.from_array(column, (rows, *column.shape[1:]))


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize(
    ("name", "scheme"),
    [
        ("Gamma", "exact"),
        ("Poisson", "weighted"),
        ("Weibull", "everything"),
        ("own family", "right"),
        ("lifetime", "right"),
        ("mixture", "exact"),
    ],
)
def test_chunks_give_the_answer_of_memory(name, scheme):
    arguments = fit_arguments(name, scheme, 3000)
    assert_same_fit(pg.fit(**with_columns(arguments, in_chunks(1100))), pg.fit(**arguments))


def test_columns_may_be_chunked_differently_or_lie_in_memory():
    arguments = fit_arguments("counts", "weighted", 3000)
    covariates = arguments["covariates"]
    uneven = {
        "data": da.from_array(arguments["data"], ((0, 1, 1999, 1000),)),
        "covariates": {**covariates, "X": da.from_array(covariates["X"], (700, 2))},
    }
    assert_same_fit(pg.fit(**{**arguments, **uneven}), pg.fit(**arguments))


def test_the_guess_and_the_start_share_one_sample(monkeypatch):
    firsts, draw = [], observations._sample_chunk
    monkeypatch.setattr(observations, "_sample_chunk", lambda *x: firsts.append(x[1]) or draw(*x))
    x = np.random.default_rng(0).logistic(size=70_000)
    assert pg.fit(dist.Logistic, da.from_array(x, 35_000)).converged
    assert sorted(firsts) == [0, 35_000]


def test_unknown_chunk_sizes_and_a_chunk_without_weight():
    x = np.random.default_rng(0).normal(size=3000)
    lazy = da.from_array(x, 1000)
    assert_same_fit(pg.fit(dist.HalfNormal, lazy[lazy > 0]), pg.fit(dist.HalfNormal, x[x > 0]))
    weights = da.from_array(np.arange(3000) >= 1000, 1000)
    assert_same_fit(pg.fit(dist.Normal, lazy, weights=weights), pg.fit(dist.Normal, x[1000:]))


def test_bad_rows_are_counted_over_all_chunks():
    x = np.ones(3000) + np.arange(3000)
    x[[1500, 2900]] = np.nan
    with pytest.raises(ValueError, match=r"2 rows with NaN; the first is row 1500"):
        pg.fit(dist.Gamma, da.from_array(x, 1000))
    with pytest.raises(ValueError, match=r"2 rows .*support.* row 1500"):
        pg.fit(dist.Gamma, da.from_array(np.nan_to_num(x, nan=-1), 1000))


def test_a_model_that_mixes_rows_sees_all_chunks():
    t = np.linspace(0, 1, 3000)
    y = 2 * t + np.random.default_rng(0).normal(size=3000)
    fit = pg.fit(
        lambda b, t: dist.Normal(b * (t - t.mean()), 1.0),
        da.from_array(y, 1000),
        init={"b": 0.0},
        covariates={"t": da.from_array(t, 1000)},
    )
    assert_allclose(fit.params["b"], np.polyfit(t, y, 1)[0], rtol=1e-8)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_in_mid_fit(monkeypatch):
    rows, chunk = 400_000, 50_000
    rng = da.random.default_rng(0)
    design = da.concatenate(
        [da.ones((rows, 1), chunks=chunk), rng.normal(size=(rows, 2), chunks=(chunk, 2))], axis=1
    )
    times = rng.weibull(1.5, rows, chunks=chunk) * da.exp(design @ np.array([1.0, 0.5, -0.3]))
    columns = da.minimum(times, 5), times < 5, design, rng.integers(1, 4, rows, chunks=chunk)

    def fit(time, event, design, weights):
        return pg.fit(
            lambda beta, shape, X: dist.Weibull(shape, np.exp(X @ beta)),
            pg.Censored.right(time, event),
            init={"beta": np.zeros(3), "shape": pg.Parameter(1.0, low=0)},
            covariates={"X": design},
            weights=weights,
        )

    expected = fit(*dask.compute(*columns))
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, protocol="tcp", **options) as cluster,
        Client(cluster) as client,
    ):
        stored = client.persist(list(columns))
        wait(stored)
        doomed = cluster.workers[0]
        evaluate, gather, passes, gathered = RowLikelihood.evaluate, client.gather, [], []

        def gather_and_weigh(*futures, **options):
            results = gather(*futures, **options)
            gathered.append(len(pickle.dumps(results)))
            return results

        def evaluate_and_lose_a_worker(likelihood, request):
            if likelihood.observations.is_remote:
                passes.append(request)
                if len(passes) == 2:
                    assert client.has_what()[doomed.worker_address]
                    os.kill(doomed.pid, signal.SIGKILL)
            return evaluate(likelihood, request)

        monkeypatch.setattr(RowLikelihood, "evaluate", evaluate_and_lose_a_worker)
        monkeypatch.setattr(client, "gather", gather_and_weigh)
        result = fit(*stored)
    assert len(passes) >= 2
    assert 0 < sum(gathered) < sum(column.nbytes for column in columns) / 10
    assert_same_fit(result, expected)
