"""Random expression graphs: rewrites and generated code must not change what arrays give."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import ops
from probgraph.graph import compatible

STEPS = [
    *(pg.add, pg.subtract, pg.multiply, pg.divide, pg.chain, pg.maximum, pg.pow),
    ops.broadcast_like,
    lambda a, b: pg.where(pg.greater(a, b), a, b),
    lambda a, b: pg.reduce_sum(pg.multiply(a, b)),
    lambda a, b: pg.reduce_mean(pg.stack([a, a]), 0),
    lambda a, b: pg.multiply(pg.ones_like(a), b),
    lambda a, b: pg.subtract(a, pg.negative(b)),
    lambda a, b: pg.multiply(pg.negative(a), b),
    *(
        lambda a, _, function=function: function(a)
        for function in (pg.negative, pg.exp, pg.log, pg.sqrt, pg.abs, pg.tanh)
    ),
    lambda a, _: pg.cast(pg.is_nan(a), pg.float64),
    *(lambda a, _, c=c: pg.multiply(a, c) for c in (0, 1, -1, 1.0)),
    *(lambda a, _, c=c: pg.pow(a, c) for c in (1, 2)),
]
LEAVES = [
    np.array([[0.5, -1.5, 0.0], [2.0, 1.0, 3.0]]),
    np.array([0.0, np.inf, -2.0]),
    np.array([[np.nan], [0.25]]),
    np.float64(0.0),
    np.float64(-1.0),
    np.array([0.5, 2, -1], np.float32),
]
programs = st.lists(st.tuples(*[st.integers(0, 1000)] * 3), min_size=3, max_size=14)


def evaluate(program, leaves):
    values = list(leaves)
    for step, a, b in program:
        values.append(STEPS[step % len(STEPS)](values[-1 - a % 4], values[b % len(values)]))
    return values[len(leaves) :]


def placeholder_for(value, kind):
    return pg.placeholder(value.dtype, [value.shape, [None] * value.ndim, None][kind])


@settings(max_examples=200)
@given(programs, st.permutations(LEAVES), st.lists(st.integers(0, 4), min_size=6, max_size=6))
def test_the_compiled_path_agrees_with_the_array_path(program, leaves, kinds):
    inputs = [
        placeholder_for(x, kind) if kind < 3 else pg.constant(x) if kind == 3 else x
        for x, kind in zip(leaves, kinds, strict=True)
    ]
    feeds = {x: value for x, value, kind in zip(inputs, leaves, kinds, strict=True) if kind < 3}
    tensors = evaluate(program, inputs)
    found = pg.Session().run(tensors, feeds)
    for tensor, actual, desired in zip(tensors, found, evaluate(program, leaves), strict=True):
        rtol = 100 * np.finfo(desired.dtype).eps
        assert_allclose(actual, desired, rtol=rtol, strict=True)
        assert tensor.dtype == desired.dtype
        assert compatible(tensor.shape, desired.shape)
