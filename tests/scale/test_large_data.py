"""Threads, memory and files."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph import distributions as dist
from probgraph.fitting.evaluation import RowLikelihood
from probgraph.fitting.observations import Observations
from tests.scale.models import assert_same_fit, fit_arguments, with_columns


def peak_bytes(arguments):
    tracemalloc.start()
    try:
        return pg.fit(**arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def size_of(arguments):
    sizes = []
    with_columns(arguments, lambda column: sizes.append(column.nbytes) or column)
    return sum(sizes)


@pytest.fixture
def to_file(tmp_path):
    def mapped(column):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, column)
        return np.load(path, mmap_mode="r")

    return mapped


@pytest.mark.parametrize(
    "case", [("StudentT", "exact"), ("Weibull", "right"), ("logistic", "weighted")], ids="-".join
)
def test_the_number_of_workers_changes_no_digit(case):
    arguments = fit_arguments(*case, 700_001)
    first, *others = (pg.fit(**arguments, workers=workers) for workers in (1, 2, 5, None))
    for other in others:
        assert other.log_likelihood == first.log_likelihood
        assert_array_equal(other.covariance, first.covariance)
        for name, value in first.params.items():
            assert_array_equal(other.params[name], value)


def test_workers_change_no_digit_of_the_plain_plan_either(by_reference):
    arguments = fit_arguments("Exponential", "exact", 700_001)
    with by_reference():
        first, second = (pg.fit(**arguments, workers=workers) for workers in (1, 3))
    assert first.params == second.params
    assert first.log_likelihood == second.log_likelihood


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [("Weibull", "exact"), ("Gamma", "exact"), ("Poisson", "exact"), ("lifetime", "right")],
    ids="-".join,
)
def test_memory_beyond_the_data_is_under_twice_the_data(case):
    arguments = fit_arguments(*case, 2_000_000)
    fit, peak = peak_bytes(arguments)
    assert fit.converged
    assert peak < 2 * size_of(arguments)


@pytest.mark.parametrize(
    "case", [("Gamma", "exact"), ("Weibull", "everything"), ("lifetime", "right")], ids="-".join
)
def test_files_give_the_answer_of_memory(case, to_file):
    arguments = fit_arguments(*case, 1_200_000 if case[1] == "exact" else 150_000)
    assert_same_fit(pg.fit(**with_columns(arguments, to_file)), pg.fit(**arguments), 1e-7)


@pytest.mark.slow
def test_a_file_is_never_held_whole(to_file, monkeypatch):
    monkeypatch.setattr("probgraph.fitting.observations._ROWS_IN_A_CHUNK", 2**16)
    monkeypatch.setattr("probgraph.fitting.evaluation._LEAST_ROOM", 2**20)
    x = dist.Weibull(1.7, 8.0).sample(6_000_000, seed=0).astype(np.float32)
    fit, peak = peak_bytes({"model": dist.Weibull, "data": to_file(x)})
    assert peak < x.nbytes / 2
    assert_same_fit(fit, pg.fit(dist.Weibull, x.astype(float)))


def test_censored_times_and_events_in_files_are_not_loaded(to_file, monkeypatch):
    monkeypatch.setattr("probgraph.fitting.observations._ROWS_IN_A_CHUNK", 2**16)
    monkeypatch.setattr("probgraph.fitting.evaluation._LEAST_ROOM", 2**20)
    rng = np.random.default_rng(0)
    times, events = rng.exponential(2.0, 3_000_000), rng.integers(0, 2, 3_000_000, np.int8)
    files = to_file(times), to_file(events)
    tracemalloc.start()
    try:
        fit = pg.fit(dist.Exponential, pg.Censored.right(*files))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < times.nbytes / 2
    assert_allclose(fit.params["rate"], events.sum() / times.sum(), rtol=1e-8)


def test_kinds_and_supports_that_appear_only_in_the_last_chunk():
    x = np.random.default_rng(0).exponential(2.0, 1_100_000)
    upper = x.copy()
    upper[-1] = np.inf
    fit = pg.fit(dist.Exponential, pg.Censored(x, upper))
    assert_allclose(fit.params["rate"], (len(x) - 1) / x.sum(), rtol=1e-9)
    x[-2] = -1
    with pytest.raises(ValueError, match=r"1 row .* row 1099998"):
        pg.fit(dist.Exponential, x)


def test_a_chunk_in_which_no_row_has_weight():
    x = np.random.default_rng(0).exponential(2.0, 1_100_000)
    weights = (np.arange(len(x)) >= 1_050_000).astype(float)
    fit = pg.fit(dist.Exponential, x, weights=weights)
    assert_allclose(fit.params["rate"], 1 / x[1_050_000:].mean(), rtol=1e-8)


@pytest.mark.parametrize("workers", [1, 3])
def test_many_censored_rows_are_split_with_their_covariates_and_weights(workers):
    rng, count = np.random.default_rng(0), 300_001
    times, events = rng.exponential(2.0, count), np.arange(count) * rng.random(count) > 5e4
    exposure, weights = rng.uniform(1, 2, (count, 2)), rng.uniform(0, 2, count)
    fit = pg.fit(
        lambda rate, X: dist.Exponential(rate * X[:, 1]),
        pg.Censored.right(times, events),
        init={"rate": pg.Parameter(1.0, low=0)},
        covariates={"X": exposure},
        weights=weights,
        workers=workers,
    )
    expected = weights @ events / (weights @ (times * exposure[:, 1]))
    assert_allclose(fit.params["rate"], expected, rtol=1e-9)


def test_bad_rows_among_many_are_counted_and_numbered():
    data = np.ones(600_000)
    data[[200_001, 400_000, -1]] = np.nan
    with pytest.raises(ValueError, match="3 rows with NaN; the first is row 200001"):
        pg.fit(dist.Exponential, data)


@pytest.mark.parametrize("flags", [bool, np.int8, float])
def test_many_times_and_events_become_ends(flags):
    rng = np.random.default_rng(0)
    times, seen = rng.normal(size=600_001).astype(np.float32), rng.random(600_001) < 0.5
    right, left = (x(times, seen.astype(flags)) for x in (pg.Censored.right, pg.Censored.left))
    assert_array_equal(right.upper, np.where(seen, times, np.inf).astype(float), strict=True)
    assert_array_equal(left.lower, np.where(seen, times, -np.inf).astype(float), strict=True)


def test_chunks_grow_with_data_in_memory_but_not_with_a_file(to_file):
    def lengths(column):
        return [rows.stop - rows.start for rows in Observations(column).chunks()]

    assert lengths(np.zeros(10**7, np.int8)) == [2_500_000] * 4
    assert max(lengths(np.broadcast_to(0, 10**9))) == 2**22
    assert max(lengths(to_file(np.zeros(10**7, np.int8)))) == 2**20


@pytest.mark.parametrize("share", [0.3, 0.02])
@pytest.mark.parametrize("start", [(5.0, -1.0), (-1.0, 5.0)])
def test_the_start_says_which_component_is_which_among_many_rows(start, share):
    def model(probs, loc, scale):
        return dist.MixtureSameFamily(dist.Categorical(probs=probs), dist.Normal(loc, scale))

    data = model([share, 1 - share], [0.0, 4.0], 1.0).sample(70_000, seed=0)
    fit = pg.fit(model, data, init={"probs": [0.5, 0.5], "loc": start, "scale": [1.0, 1.0]})
    assert_allclose(fit.params["loc"], np.clip(start, 0, 4), atol=0.15)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", [dist.Bernoulli, dist.Poisson])
def test_a_sample_in_which_a_level_has_no_events_gives_no_start(family, seed, monkeypatch):
    """Its coefficient would be far down an asymptote, which takes many passes to climb."""
    rng, count, calls, evaluate = np.random.default_rng(seed), 150_000, [], RowLikelihood.evaluate
    X = np.column_stack([np.ones(count), rng.normal(size=count), np.arange(count) % 250 == 0])

    def model(b, X):
        return family(logits=X @ b) if family is dist.Bernoulli else family(np.exp(X @ b))

    y = model(np.array([-0.5, 0.5, -30]), X).sample(seed=rng)
    y[[250, 500]] = 1
    monkeypatch.setattr(RowLikelihood, "evaluate", lambda *x: calls.append(x) or evaluate(*x))
    fit = pg.fit(model, y, covariates={"X": X}, init={"b": np.zeros(3)})
    assert fit.status == "optimum"
    assert not next(request for rows, request in calls if rows.weight == count).z.any()
