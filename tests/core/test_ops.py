import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph import ops
from tests.core.op_table import PLAIN, TABLE
from tests.support import check_derivatives, run


@pytest.mark.parametrize("entry", TABLE, ids=str)
def test_arrays_match_the_oracle_and_build_nothing(entry):
    value = entry.function(*entry.arguments)
    assert isinstance(value, np.ndarray | np.generic)
    assert_allclose(value, entry.oracle(*entry.arguments), rtol=1e-13, atol=1e-15, strict=True)
    assert pg.get_default_graph().get_operations() == []


@pytest.mark.parametrize("shapes", ["static", "rank", "nothing"])
@pytest.mark.parametrize("entry", TABLE, ids=str)
def test_derivatives(entry, shapes):
    order = 3 if shapes == "static" and entry.name != "det" else 2  # det refuses a third.
    check_derivatives(entry.function, *entry.arguments, shapes=shapes, order=order)


@pytest.mark.parametrize("entry", TABLE, ids=str)
def test_float32_stays_float32(entry):
    xs = [pg.constant(x, pg.float32) for x in entry.arguments]
    y = entry.function(*xs)
    gradients = [g for g in pg.gradients(y, xs) if g is not None]
    assert {each.dtype for each in [y, *gradients, *run([y, *gradients])]} == {np.dtype("float32")}


@pytest.mark.parametrize("name", PLAIN)
def test_ops_without_derivatives(name):
    oracle, arguments = PLAIN[name]
    function = getattr(pg, name)
    symbolic = function(*map(pg.constant, arguments))
    assert_array_equal(function(*arguments), oracle(*arguments), strict=True)
    assert_array_equal(symbolic.eval(), oracle(*arguments), strict=True)
    assert symbolic.dtype == symbolic.eval().dtype


def test_every_op_is_listed():
    exported = {
        x for x in ops.__all__ if isinstance(getattr(ops, x), pg.graph.Op) or x in pg.__all__
    }
    stateful = {"Assert", "scatter_add", "random_normal", "random_uniform", "broadcast_shapes"}
    assert exported - stateful <= {entry.name for entry in TABLE} | set(PLAIN)


def test_the_mean_of_more_values_than_float16_can_count():
    assert pg.reduce_mean(np.full(70_000, 0.25, np.float16)) == np.float16(0.25)


def test_uniform_draws_stay_below_maxval_where_floats_are_sparse():
    draws = pg.random_uniform([100], 2.0**24, 2.0**24 + 4, pg.float32, seed=0).eval()
    assert set(draws.tolist()) == {2**24, 2**24 + 2}
