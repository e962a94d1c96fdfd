"""Building: values, dtypes, shapes, names and memory."""

import gc
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import probgraph as pg
from probgraph import distributions as dist
from tests.support import run


def test_integers_stay_integers():
    W, x, b = pg.Variable(6), pg.placeholder(pg.int32, [3]), pg.constant(3)
    assert_array_equal(run(W * x + b, {x: [10, 20, 30]}), [63, 123, 183], strict=True)


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series, pl.Series])
def test_plain_values_give_arrays_and_build_nothing(container):
    column = container([1.0, 4.0])
    assert_array_equal(pg.sqrt(column, name="root"), [1.0, 2.0], strict=True)
    assert type(pg.reduce_sum(column)) is np.float64
    assert pg.get_default_graph().get_operations() == []
    assert_array_equal((pg.constant(2.0) * column).eval(), [2, 8])


def test_tensors_on_the_right_of_arrays_and_in_lists():
    x = pg.constant(2.0)
    for left in (np.ones(2), pd.Series([1.0, 1.0]), [1, 1]):
        assert_array_equal((left - x).eval(), [-1, -1])
    assert_array_equal(pg.exp([[x - 2, 0], [0, 0]]).eval(), np.ones((2, 2)))


@pytest.mark.parametrize("dtype", [bool, pg.uint8, pg.int32, pg.float32, pg.float64])
@pytest.mark.parametrize("other", [2, 0.5, np.float64(2), np.float32(2), np.int8(2)], ids=repr)
def test_dtypes_follow_numpy(dtype, other):
    array = np.ones(2, dtype)
    for function in (np.add, np.multiply, np.divide, np.power, np.maximum, np.less):
        tensor = function(pg.constant(array), other)
        assert_array_equal(tensor.eval(), function(array, other), strict=True)
        assert tensor.dtype == function(array, other).dtype


def test_equality_is_elementwise_and_hashing_is_by_identity():
    x = pg.constant([1, 2])
    assert_array_equal((x == [1, 3]).eval(), [True, False])
    assert len({x, x, pg.constant([1, 2])}) == 2
    with pytest.raises(TypeError, match=r"pg\.where"):
        bool(x > 0)
    with pytest.raises(TypeError, match="Saver"):
        pickle.dumps(x)


def test_shape_errors_come_while_building():
    x = pg.placeholder(pg.float64, [None, 3], name="x")
    assert (x @ np.ones((3, 5))).get_shape() == (None, 5)
    with pytest.raises(ValueError, match=r"'x'.*\(None, 3\) and \(2,\)"):
        x + np.ones(2)
    with pytest.raises(ValueError, match="contradicts"):
        x.set_shape([2, 2])


def test_a_stated_shape_is_checked_by_runs():
    x = pg.placeholder(pg.float64)
    y = pg.exp(x, name="y")
    y.set_shape([2])
    assert (y + 1).shape == (2,)
    with pytest.raises(ValueError, match=r"'y'.*must have shape \(2,\)"):
        (y + 1).eval({x: [1, 2, 3]})


def test_names_are_scoped():
    x = pg.constant(1.0, name="x")
    with pg.name_scope("a"), pg.name_scope("b"):
        inner = pg.reduce_sum(x * x, name="x")
    assert [x.name, pg.constant(1, name="x").name, inner.name] == ["x", "x_1", "a/b/x"]
    assert pg.gradients(inner, x)[0].name.startswith("gradients/")
    assert pg.get_default_graph().get_tensor_by_name("a/b/x:0") is inner


@given(st.lists(st.sampled_from(["x", "x_1", "x_2", "x_1_1", "x/y", "x_1/y", "x_01"]), min_size=9))
def test_a_name_is_never_reused(names):
    with pg.Graph().as_default():
        issued = [pg.constant(0, name=name).name for name in names]
    assert len(set(issued)) == len(issued)


def test_a_graph_keeps_only_variables_placeholders_and_named_nodes():
    pg.exp(pg.placeholder(pg.float64, name="x") + 1)
    pg.sin(pg.constant(1.0), name="kept")
    names = [each.name for each in pg.get_default_graph().get_operations()]
    assert names == ["x", "constant_1", "kept"]


def test_tensors_of_two_graphs_do_not_mix():
    x = pg.constant(1.0, name="x")
    with pg.Graph().as_default():
        y = pg.constant(1.0, name="y")
    assert (y + 1).graph is y.graph
    with pytest.raises(ValueError, match=r"'x' and 'y'.*as_default"):
        x + y
    with pytest.raises(ValueError, match=r"'y'.*pg\.Session\(graph="):
        pg.Session().run(y)


@pytest.mark.parametrize("shared", [False, True])
def test_pitfall_g28_building_in_a_loop_leaves_memory_level(shared):
    session = pg.Session() if shared else None

    def objects_after(passes):
        for _ in range(passes):
            dist.Normal(pg.constant(0.0), 1.0).sample([]).eval(session=session)
        gc.collect()
        return len(gc.get_objects()) + (len(session._values) if shared else 0)

    warm = objects_after(100)
    assert objects_after(200) < warm + 50


@pytest.mark.slow
def test_a_chain_of_100_000_ops_builds_differentiates_and_runs():
    y = x = pg.placeholder(pg.float64, [])
    for _ in range(100_000):
        y = y + x
    assert run([y, *pg.gradients(y, x)], {x: 0.5}) == [50_000.5, 100_001]
