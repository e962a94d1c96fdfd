"""The ops that reduce a block's rows, which lie along the last axis. Groups may lie before it."""

from __future__ import annotations

import numpy as np

from probgraph import ops
from probgraph.fitting.likelihood.dependence import Dependence
from probgraph.graph import Array, Tensor, op
from probgraph.runtime.speculation import LONGEST_DOT

_BELOW, _ABOVE = (ops.less, ops.less_equal), (ops.greater, ops.greater_equal)


@op(shape=lambda _: ())
def row_sum(x: Array) -> Array:
    """The sum over rows."""
    total: Array = np.add.reduce(x, -1)
    return total


@op(shape=lambda *_: ())
def row_dot(x: Array, y: Array) -> Array:
    """The sum over rows of a product."""
    if x.shape[-1] > LONGEST_DOT and not x.shape[-1] % LONGEST_DOT:
        pieces = (*x.shape[:-1], -1, LONGEST_DOT)
        total: Array = np.add.reduce(np.vecdot(x.reshape(pieces), y.reshape(pieces)), -1)
    else:
        total = x.dot(y) if x.ndim == 1 else np.vecdot(x, y)
    return total


@op(shape=lambda _: (), dtype=lambda _: np.float64)
def row_count(column: Array) -> np.float64:
    """The number of rows, where there are no groups."""
    return np.float64(len(column))


@op(shape=lambda _, **__: ())
def _folded(x: Array, *, by: np.ufunc) -> Array:
    # Each group's result keeps an axis, as its scalars do.
    result: Array = by.reduce(x, -1, keepdims=x.ndim > 1)
    return result


def in_every_row(condition: Tensor, kinds: Dependence) -> Tensor:
    """Whether a condition holds throughout. A limit is compared with the extreme row alone."""
    if condition.op in (*_BELOW, *_ABOVE):
        left, right = condition.inputs
        is_below = condition.op in _BELOW
        if not kinds.is_per_row(right):
            return condition.op(_extreme(left, largest=is_below), right)
        if not kinds.is_per_row(left):
            return condition.op(left, _extreme(right, largest=not is_below))
    return _folded(ops.cast(condition, bool), by=np.logical_and)


def _extreme(x: Tensor, largest: bool) -> Tensor:
    if x.op is ops.exp:
        return ops.exp(_extreme(x.inputs[0], largest))
    return _folded(x, by=np.maximum if largest else np.minimum)
