"""Grids: the elements of a node for one row, as an array of scalar Tensors or of numbers."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from probgraph import graph, ops
from probgraph.compiler.summand import NoPlan
from probgraph.graph import Array, Op, Tensor
from probgraph.ops import products, reshaping
from probgraph.ops.arrays import concat_op
from probgraph.ops.broadcasting import broadcast_op, broadcast_to_op
from probgraph.ops.indexing import Indices, getitem_op
from probgraph.ops.reductions import (
    all_op,
    any_op,
    logsumexp_op,
    max_op,
    min_op,
    peak_op,
    prod_op,
    sum_op,
)
from probgraph.special.definition import equivalent

# Each element becomes NumPy calls of its own, so a longer axis is quicker left whole.
MOST_ELEMENTS = 64
JOINS: dict[Op, Callable[..., Array]] = {graph.pack: np.stack, concat_op: np.concatenate}
_ONE_INDEX = (Indices(),), (..., Indices())


def _logsumexp(terms: Sequence[Any]) -> Any:
    peak = ops.stop_gradient(reduce(ops.maximum, terms))
    return peak + ops.log(reduce(ops.add, [ops.exp(term - peak) for term in terms]))


_Fold = Callable[[Sequence[Any]], Any]
_FOLDS: dict[Op, _Fold] = {
    sum_op: lambda terms: reduce(ops.add, terms),
    prod_op: lambda terms: reduce(ops.multiply, terms),
    max_op: lambda terms: reduce(ops.maximum, terms),
    peak_op: lambda terms: reduce(ops.maximum, terms),
    min_op: lambda terms: reduce(ops.minimum, terms),
    all_op: lambda terms: reduce(ops.logical_and, terms),
    any_op: lambda terms: reduce(ops.logical_or, terms),
    logsumexp_op: _logsumexp,
}
# Their kernels only move the elements of their first input, so they work on arrays of Tensors.
MOVES = {
    *(getitem_op, broadcast_to_op, reshaping.reshape_op),
    *(reshaping.expand_dims_op, reshaping.squeeze_op, reshaping.transpose_op),
    reshaping.matrix_transpose,
}


def used_inputs(node: Tensor) -> Sequence[Tensor]:
    """Not the branch that a guard is assumed to skip, nor a formula that has a cheaper form."""
    if node.op is ops.guard:
        return node.inputs[:2]
    return node.inputs[1:] if node.op is equivalent else node.inputs


def applied(node: Tensor, grids: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """A node's grid, from those of its used inputs. Raises NoPlan."""
    if node.op in (ops.guard, equivalent):
        usual = _elementwise(node, [*grids, grids[1]]) if node.op is ops.guard else grids[0]
        return np.broadcast_to(usual, shape)
    if node.op in (ops.shape, ops.size, ops.rank):
        return np.asarray(node.op.kernel(grids[0]))
    if node.op is broadcast_op:
        return np.broadcast_arrays(*grids)[0]
    if node.op.is_elementwise:
        return _elementwise(node, grids)
    if node.op.gradient_rule and not node._parts and all(x.dtype != object for x in grids):
        return np.asarray(node.op(*grids, **node.attrs))
    if node.op in JOINS:
        return JOINS[node.op]([_objects(grid) for grid in grids], node.attrs["axis"])
    if node.op in MOVES and all(grid.dtype != object for grid in grids[1:]):
        places = origins(node, grids[1:], grids[0].shape)
        return np.reshape(grids[0].take(places.ravel()), places.shape)
    if node.op is getitem_op and node.attrs["pattern"] in _ONE_INDEX and grids[0].ndim == 1:
        require_small(node, grids[0].size)
        return _pointwise(node, partial(_picked, node, grids[0]), grids[1:])
    if node.op in _FOLDS and node.inputs[0].dtype == node.dtype:
        return _folded(node, _FOLDS[node.op], grids[0], **node.attrs)
    if node.op is products.matmul_op:
        left, right = (grids[0], grids[1][..., None]) if grids[1].ndim == 1 else grids
        terms = _pointwise(
            node, ops.multiply, [np.atleast_2d(left)[..., None], right[..., None, :, :]]
        )
        return _folded(node, _FOLDS[sum_op], terms, (-2,), False).reshape(shape)
    raise _unsupported(node)


def origins(node: Tensor, others: Sequence[Array], shape: tuple[int, ...] | None = None) -> Array:
    """For one of the `MOVES`, where each element lay in its first input, given the others."""
    shape = sizes(node.inputs[0]) if shape is None else shape
    places = np.arange(math.prod(shape)).reshape(shape)
    return np.asarray(node.op.kernel(places, *(x[()] for x in others), **node.attrs))


def sizes(node: Tensor) -> tuple[int, ...]:
    """The shape of a node for one row."""
    if node.shape is None:
        raise _unsupported(node)
    return tuple(1 if size is None else size for size in node.shape)


def boxed(element: object) -> Array:
    return grid_of((), lambda _: element)


def grid_of(shape: tuple[int, ...], element: Callable[[tuple[int, ...]], object]) -> Array:
    # Through a ufunc, which stores each object without asking whether it is an array.
    places = list(np.ndindex(shape))
    grid = np.empty(len(places), object)
    np.frompyfunc(lambda index: element(places[index]), 1, 1)(np.arange(len(places)), out=grid)
    return grid.reshape(shape)


def require_small(node: Tensor, size: int) -> None:
    if not 0 < size <= MOST_ELEMENTS:
        raise NoPlan(
            f"`{node.op.name}` works on {size:,} numbers for each row, and the limit is "
            f"{MOST_ELEMENTS}"
        )


def _picked(node: Tensor, table: Array, index: Tensor) -> Any:
    """`table[index]`; NaN for an index that is not a position, so that the reference decides."""
    if node.dtype.kind != "f":
        raise _unsupported(node)
    chosen: Any = math.nan
    for position, element in enumerate(table):
        chosen = ops.where(index == position, element, chosen)
    return chosen


def _unsupported(node: Tensor) -> NoPlan:
    return NoPlan(f"`{node.op.name}` cannot be written as arithmetic on one row's numbers")


def _objects(grid: Array) -> Array:
    return grid if grid.dtype == object else grid_of(grid.shape, grid.__getitem__)


def _pointwise(node: Tensor, function: Callable[..., object], grids: Sequence[Array]) -> Array:
    spread = np.broadcast_arrays(*grids)
    require_small(node, spread[0].size or 1)
    return grid_of(spread[0].shape, lambda at: function(*(grid[at] for grid in spread)))


def _elementwise(node: Tensor, grids: Sequence[Array]) -> Array:
    if node.op is graph.item:
        return _pointwise(node, lambda values: values[node.attrs["index"]], grids)
    if "shape" in node.attrs:  # A check of a shape that is about to disappear.
        raise _unsupported(node)
    if node._parts or any(grid.dtype == object for grid in grids):
        return _pointwise(node, lambda *elements: node.op(*elements, **node.attrs), grids)
    return np.asarray(node.op(*grids, **node.attrs))


def _folded(
    node: Tensor, fold: _Fold, grid: Array, axis: tuple[int, ...] | None, keepdims: bool
) -> Array:
    axes = graph.normalize_axes(axis, grid.ndim)
    require_small(node, grid.size)
    moved = np.moveaxis(grid, axes, range(-len(axes), 0))
    kept = moved.shape[: grid.ndim - len(axes)]
    flat = moved.reshape(*kept, -1)
    result = grid_of(kept, lambda at: fold(list(flat[at])))
    return np.expand_dims(result, axes) if keepdims else result
