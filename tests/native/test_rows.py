"""Fused rows against the NumPy back end, and the choice between the two."""

import gc
import subprocess
import sys
import threading
import weakref

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph import distributions as dist
from probgraph.compiler import Mapper, Request
from probgraph.compiler.assembly import dense
from probgraph.compiler.reference import ReferencePlan
from probgraph.fitting import tracing
from probgraph.fitting.joint import joined
from probgraph.native import choice, machine, rows
from tests.support import ROOT

POSITIVE = pg.Parameter(1.3, low=0)


def several_predictors(count, rng):
    def model(a, b, effects, others, df, X, Z, g, h):
        return dist.StudentT(df, X @ a + effects[g] + others[h], np.exp(Z @ b + others[g % 4] / 9))

    X, Z = rng.normal(size=(count, 14))[::-1, ::2], np.asfortranarray(rng.normal(size=(count, 2)))
    init = {
        k: rng.normal(size=n) / 4 for k, n in [("a", 7), ("b", 2), ("effects", 300), ("others", 4)]
    }
    covariates = {
        "X": X,
        "Z": Z,
        "g": rng.integers(300, size=count),
        "h": rng.integers(-4, 4, count),
    }
    term = pg.Likelihood(model, rng.normal(size=count), covariates=covariates)
    return term, init | {"df": POSITIVE}


def special_functions_between(count, rng):
    def model(b, scale, X):
        return dist.LogNormal(np.sin(np.exp(X @ b)), scale)

    data = pg.Censored.right(rng.lognormal(size=count), np.arange(count) % 3 > 0)
    given = {"covariates": {"X": rng.normal(size=(count, 3))}, "weights": rng.uniform(1, 2, count)}
    return pg.Likelihood(model, data, **given), {"b": np.full(3, 0.1), "scale": POSITIVE}


def checked_rows(count, rng):
    def model(low, slope, x, is_late):
        return dist.GeneralizedPareto(low, pg.where(is_late, 1 + slope * x, 2.0), slope)

    covariates = {"x": rng.random(count).astype("f4"), "is_late": rng.random(count) < 0.5}
    term = pg.Likelihood(model, rng.gamma(2, size=count), covariates=covariates)
    return term, {"low": -0.5, "slope": 0.2}


def mixture(count, rng):
    law = dist.MixtureSameFamily(
        dist.Categorical(probs=[0.4, 0.6]), dist.Normal([-1.0, 1.0], [1.0, 2.0])
    )
    return pg.Likelihood(law, rng.normal(size=count)), None


def sums_of(case, count, order=2, workers=1, shift=0.0):
    term, init = case(count, np.random.default_rng(count))
    joint = joined([term], init, None, None, 0, workers)
    with np.errstate(all="ignore"):
        return joint.data[0].conditional().evaluate(Request(joint.space.origin + shift, order))


@pytest.mark.parametrize(
    "case", [several_predictors, special_functions_between, checked_rows, mixture]
)
@pytest.mark.parametrize(("count", "order"), [(2, 2), (7, 2), (256, 1), (257, 2), (17_001, 2)])
def test_both_back_ends_give_the_same_sums(case, count, order, backend, native_calls, monkeypatch):
    backend("numpy")
    expected = sums_of(case, count, order)
    assert not native_calls
    backend("native")
    monkeypatch.setattr(ReferencePlan, "evaluate", None)
    found = sums_of(case, count, order)
    assert set(native_calls) == {True}
    assert_allclose(found.value, expected.value, rtol=1e-13)
    assert_allclose(found.gradient, expected.gradient, rtol=1e-11, atol=1e-14 * count)
    if order == 2:
        assert_allclose(
            dense(found.hessian), dense(expected.hessian), rtol=1e-11, atol=1e-14 * count
        )


def test_a_row_outside_the_support_is_noticed(backend):
    backend("native")
    assert sums_of(checked_rows, 17_001, shift=np.array([0.55, 0])).value == -np.inf


def test_the_number_of_threads_changes_no_bit(backend):
    backend("native")
    first, *others = (sums_of(special_functions_between, 60_000, workers=n) for n in (1, 0, 3))
    for other in others:
        for mine, theirs in zip(other, first, strict=True):
            assert_array_equal(mine, theirs)


@pytest.mark.parametrize("index", [-1, 3, 2**40])
def test_an_index_is_checked_before_it_is_used(index):
    design = rows.Design(pg.placeholder(pg.float64, ()), 3, is_index=True)
    loop = rows.RowLoop(rows.Work([], [], [design], [design.symbol]))
    (found,), _ = loop(np.array([4.0, 5.0, 6.0]), [], [np.array([2, 0])], 2)
    assert_array_equal(found, [6, 4])
    with pytest.raises(IndexError, match="out of range"):
        loop(np.zeros(3), [], [np.array([0, index, 1])], 2)


def test_ctrl_c_stops_every_thread():
    started, is_interrupted = [], threading.Event()

    def work(block):
        started.append(block)
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        is_interrupted.wait()

    mapper = Mapper(2)
    with pytest.raises(KeyboardInterrupt):
        mapper(work, range(100))
    is_interrupted.set()
    mapper._pool.shutdown()
    assert len(started) <= 2


def test_code_is_freed_with_its_plan(backend, monkeypatch):
    backend("native")
    monkeypatch.setattr(tracing, "_kept", {})
    result = pg.fit(dist.Logistic, np.random.default_rng(0).normal(size=50))
    plan = result._joint.data[0].row_functions[0].plans("exact", False).specialised
    code = weakref.ref(plan.fused._compiled[1]._code)
    tracing._kept.clear()
    del result, plan
    gc.collect()
    assert code() is None


@pytest.mark.parametrize(("triple", "width"), [("aarch64-apple-darwin", 2), ("x86_64-linux", 8)])
def test_the_code_suits_other_processors(triple, width, backend, texts, monkeypatch):
    backend("native")
    monkeypatch.setattr(tracing, "_kept", {})
    monkeypatch.setattr(machine, "vector_width", lambda: width)
    found = sums_of(special_functions_between, 300)
    pg.scan(lambda v, x: pg.exp(-v) + x, np.ones(3), 0.0).eval()
    backend("numpy")
    assert_allclose(found.hessian, sums_of(special_functions_between, 300).hessian, rtol=1e-11)
    llvm = machine.binding()
    llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple).create_target_machine()
    assert "fmla.2d" in target.emit_assembly(llvm.parse_assembly(texts[0])) or width > 2
    assert target.emit_object(llvm.parse_assembly(texts[-1]))
    assert not {"fast", "nnan", "ninf", "nsz", "reassoc", "arcp"} & set(" ".join(texts).split())


@pytest.fixture(scope="module")
def lifetimes():
    return dist.LogLogistic(2.0, 3.0).sample(800_000, seed=0)


def test_the_size_of_the_work_decides_and_nothing_else(lifetimes, backend, native_calls):
    backend("auto")
    before = pg.fit(dist.LogLogistic, lifetimes[:20_000])
    assert not native_calls
    large = pg.fit(dist.LogLogistic, lifetimes)
    assert native_calls
    assert pg.fit(dist.LogLogistic, lifetimes, workers=1).params == large.params
    native_calls.clear()
    assert pg.fit(dist.LogLogistic, lifetimes[:20_000]).params == before.params
    assert not native_calls


def test_dask_chunks_count_as_one_fit(lifetimes, backend, native_calls):
    backend("auto")
    lazy = pg.fit(dist.LogLogistic, da.from_array(lifetimes, chunks=100_000))
    assert native_calls
    backend("numpy")
    expected = pg.fit(dist.LogLogistic, lifetimes)
    assert_allclose(lazy.log_likelihood, expected.log_likelihood, rtol=1e-13)


@pytest.mark.parametrize("form", ["fit", "maximize"])
def test_a_search_compiles_a_loop_that_one_run_would_not(form, backend, native_calls):
    backend("auto")
    series = np.random.default_rng(0).normal(size=5000)

    def model(share, scale):
        return dist.Normal(pg.scan(lambda m, x: share * (x - m), np.roll(series, 1), 0.0), scale)

    model(0.1, 1.0).mean().eval()
    assert not native_calls
    init = {"share": 0.1, "scale": POSITIVE}
    if form == "fit":
        result = pg.fit(model, series, init=init)
    else:
        result = pg.maximize(lambda share, scale: model(share, scale).log_prob(series), init)
    assert native_calls
    assert result.status == "optimum"
    assert abs(result.params["share"]) < 3 * result.stderr["share"]


@pytest.mark.parametrize(("total", "compiles"), [(lambda x: x[0] + x[1], True), (np.sum, False)])
def test_runs_add_up_only_if_the_bits_cannot_change(total, compiles, backend, native_calls):
    backend("auto")
    states, session = (
        pg.scan(lambda v, x: pg.exp(-v) + total(x), np.ones((3000, 2)), 0.0),
        pg.Session(),
    )
    first = session.run(states)
    assert not native_calls
    for _ in range(12):
        assert_array_equal(session.run(states), first)
    assert bool(native_calls) == compiles


def test_a_long_while_loop_turns_native_by_itself(backend, native_calls):
    backend("auto")
    assert pg.while_loop(lambda i: i < 10**7, lambda i: i + 1, [0]).eval() == 10**7
    assert native_calls == [True]


def test_the_switch_refuses_other_settings(backend):
    backend("llvm")
    with pytest.raises(ValueError, match=r"PROBGRAPH_BACKEND must be .* but it is 'llvm'"):
        pg.fit(dist.Logistic, [1.0, 2.0, 4.0])


WITHOUT = """
import os, sys, numpy as np, probgraph as pg
from probgraph import distributions as dist

pg.fit(dist.Logistic, [1.0, 2.0, 4.0]), pg.scan(pg.add, np.ones(9)).eval()
assert "llvmlite" not in sys.modules
sys.modules["llvmlite"] = None
print(pg.fit(dist.LogLogistic, dist.LogLogistic(2.0, 3.0).sample(800_000, seed=0)).status)
print(pg.while_loop(lambda i: i < 10**5, lambda i: i + 1, [0]).eval())
os.environ["PROBGRAPH_BACKEND"] = "native"
pg.fit(dist.Logistic, [1.0, 2.0, 4.0])
"""


@pytest.mark.slow
def test_llvmlite_is_neither_imported_early_nor_needed(backend):
    backend("auto")
    done = subprocess.run([sys.executable, "-c", WITHOUT], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "optimum\n100000\n", done.stderr
    assert 'pip install "probgraph[native]"' in done.stderr


def test_an_old_llvmlite_counts_as_none(monkeypatch):
    monkeypatch.setattr("llvmlite.__version__", "0.43.0")
    monkeypatch.setattr(machine, "binding", machine.binding.__wrapped__)
    assert not choice.is_available.__wrapped__()
