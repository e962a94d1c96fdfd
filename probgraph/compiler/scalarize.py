"""Rewrites a summand as arithmetic on scalars, for one row.

Small axes, such as that of a mixture's components, become separate expressions, and `X @ beta`
or `effects[group]` becomes one new symbol. All that remains is elementwise, and runs on columns.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from probgraph import graph, ops
from probgraph.compiler.summand import Summand
from probgraph.graph import Array, Op, Spec, Tensor
from probgraph.ops import arrays, broadcasting, indexing, products, reductions, reshaping
from probgraph.runtime.speculation import LONGEST_DOT
from probgraph.special.definition import equivalent

# Each element becomes NumPy calls of its own, so a longer axis is quicker left whole.
_MOST_ELEMENTS = 64
# The plan holds a dense Hessian.
_MOST_COORDINATES = 2000


class CannotScalarize(Exception):
    """The summand has an op or an axis that has no scalar form."""


class Predictor(NamedTuple):
    """A symbol that stands for `z[positions] @ design`, where `design` depends on data alone.

    A design of integers is an index: the symbol then stands for `z[positions][design]`.
    """

    symbol: Tensor
    positions: Array
    design: Tensor


def _logsumexp(terms: Sequence[Any]) -> Any:
    peak = ops.stop_gradient(reduce(ops.maximum, terms))
    return peak + ops.log(reduce(ops.add, [ops.exp(term - peak) for term in terms]))


_Fold = Callable[[Sequence[Any]], Any]
_FOLDS: dict[Op, _Fold] = {
    reductions.sum_op: lambda terms: reduce(ops.add, terms),
    reductions.prod_op: lambda terms: reduce(ops.multiply, terms),
    reductions.max_op: lambda terms: reduce(ops.maximum, terms),
    reductions.peak_op: lambda terms: reduce(ops.maximum, terms),
    reductions.min_op: lambda terms: reduce(ops.minimum, terms),
    reductions.all_op: lambda terms: reduce(ops.logical_and, terms),
    reductions.any_op: lambda terms: reduce(ops.logical_or, terms),
    reductions.logsumexp_op: _logsumexp,
}
# Their kernels only move the elements of their first input, so they work on arrays of Tensors.
MOVES = {
    *(indexing.getitem_op, broadcasting.broadcast_to_op, reshaping.reshape_op),
    *(reshaping.expand_dims_op, reshaping.squeeze_op, reshaping.transpose_op),
    reshaping.matrix_transpose,
}


class Scalarized:
    """A summand in scalar symbols. Build it in the scratch graph.

    Attributes:
        value: One row's log-likelihood.
        positions: For the symbol of each coordinate, its place in the vector.
        columns: A symbol for one row of each column. At run time it is given many rows.
        predictors: The linear predictors.
    """

    def __init__(self, summand: Summand) -> None:
        self.positions: dict[Tensor, int] = {}
        self.predictors: list[Predictor] = []
        specs = [Spec(x.dtype, (x.shape or ())[1:]) for x in summand.columns]
        self.columns = [graph.symbol(spec, "column") for spec in specs]
        self._row_of = dict(zip(summand.columns, self.columns, strict=True))
        order = graph.topological_order([summand.rows], _used_inputs)
        variables = [*summand.coordinates, summand.smoothing]
        self._varying = graph.descendants(variables, order, _used_inputs)
        self._grids: dict[Tensor, Any] = {summand.smoothing: _boxed(summand.smoothing)}
        if summand.size > _MOST_COORDINATES:
            raise CannotScalarize
        for x in summand.coordinates:
            self._grids[x] = _grid(sizes(x), lambda _: self._coordinate())
        for node in order:
            if node not in self._grids and node not in self._row_of:
                self._grids[node] = self._scalarized(node)
        self.value = graph.convert_to_tensor(self._grid_of(summand.rows).item())

    def _coordinate(self) -> Tensor:
        new = graph.symbol(Spec(np.dtype(np.float64), ()), "coordinate")
        self.positions[new] = len(self.positions)
        return new

    def _grid_of(self, node: Tensor) -> Array:
        """A node's elements: an array of scalar Tensors, or of numbers if they are constant."""
        if node not in self._grids:
            row = self._row_of[node]
            self._grids[node] = _grid(sizes(node), lambda at: row[..., *at[1:]] if at[1:] else row)
        grid: Array = self._grids[node]
        return grid

    def _scalarized(self, node: Tensor) -> Array:
        if node.op is graph.constant_op:
            return np.asarray(node.attrs["value"])
        if node.op is products.matmul_op and (predictor := self._predictor(*node.inputs)):
            return _boxed(predictor.symbol).reshape(sizes(node))
        if node.op is indexing.getitem_op and (predictor := self._lookup(node)):
            return _boxed(predictor.symbol).reshape(sizes(node))
        grids = [self._grid_of(each) for each in _used_inputs(node)]
        if node.op in (ops.guard, equivalent):
            usual = _elementwise(node, [*grids, grids[1]]) if node.op is ops.guard else grids[0]
            return np.broadcast_to(usual, sizes(node))
        if node.op in (ops.shape, ops.size, ops.rank):
            return np.asarray(node.op.kernel(grids[0]))
        if node.op is broadcasting.broadcast_op:
            return np.broadcast_arrays(*grids)[0]
        if node.op.is_elementwise:
            return _elementwise(node, grids)
        if node.op.gradient_rule and not node._parts and all(x.dtype != object for x in grids):
            return np.asarray(node.op(*grids, **node.attrs))
        if node.op in (graph.pack, arrays.concat_op):
            join = np.stack if node.op is graph.pack else np.concatenate
            return join([_objects(grid) for grid in grids], node.attrs["axis"])
        if node.op in MOVES and all(grid.dtype != object for grid in grids[1:]):
            places = np.arange(grids[0].size).reshape(grids[0].shape)
            moved = np.asarray(node.op.kernel(places, *(x[()] for x in grids[1:]), **node.attrs))
            return np.reshape(grids[0].take(moved.ravel()), moved.shape)
        if node.op in _FOLDS and node.inputs[0].dtype == node.dtype:
            return _folded(_FOLDS[node.op], grids[0], **node.attrs)
        if node.op is products.matmul_op and grids[1].ndim == 1:
            terms = _pointwise(ops.multiply, grids)
            return _folded(_FOLDS[reductions.sum_op], terms, axis=(-1,), keepdims=False)
        raise CannotScalarize

    def _predictor(self, matrix: Tensor, vector: Tensor) -> Predictor | None:
        if matrix in self._varying or matrix.shape is None or matrix.shape[:-1] != (None,):
            return None
        if (positions := self._coordinates_in(vector)) is None:
            return None
        if matrix not in self._row_of and self._grid_of(matrix).dtype != object:
            raise CannotScalarize
        if matrix in self._row_of:
            design = _transposed(self._row_of[matrix])
        else:
            design = _design(*self._grid_of(matrix).flat)
        return self._new_predictor(positions, ops.cast(design, np.float64))

    def _lookup(self, node: Tensor) -> Predictor | None:
        table, *indexes = node.inputs
        is_by_row = node.shape == (None,) and [x.shape for x in indexes] == [(None,)]
        if not is_by_row or indexes[0].dtype == bool or indexes[0] in self._varying:
            return None
        if None in (table.shape or [None]) or (positions := self._coordinates_in(table)) is None:
            return None
        index = _from_start(self._grid_of(indexes[0]).item(), size=len(positions))
        return self._new_predictor(positions, index)

    def _coordinates_in(self, vector: Tensor) -> Array | None:
        """The positions of a vector's elements, if they are distinct coordinates."""
        elements = self._grid_of(vector)
        positions = [self.positions.get(each) for each in elements.flat]
        is_distinct = None not in positions and len(set(positions)) == len(positions)
        return np.array(positions) if elements.ndim == 1 and is_distinct else None

    def _new_predictor(self, positions: Array, design: Tensor) -> Predictor:
        new = graph.symbol(Spec(np.dtype(np.float64), ()), "predictor")
        self.predictors.append(Predictor(new, positions, design))
        return self.predictors[-1]


def _used_inputs(node: Tensor) -> Sequence[Tensor]:
    """Not the branch that a guard is assumed to skip, nor a formula that has a cheaper form."""
    if node.op is ops.guard:
        return node.inputs[:2]
    return node.inputs[1:] if node.op is equivalent else node.inputs


@graph.op(shape=lambda *columns: (len(columns),))
def _design(*columns: Array) -> Array:
    """Columns, some of which may be constants, as the rows of a matrix."""
    return np.stack(np.broadcast_arrays(*columns), axis=-2)


@graph.op(shape=lambda shape, *, size: shape, dtype=lambda *_, **__: np.intp)
def _from_start(index: Array, *, size: int) -> Array:
    """An index without negative positions."""
    return np.arange(size)[index]


@graph.op(shape=lambda shape: shape)
def _transposed(matrix: Array) -> Array:
    # A small design is put in order once, and a large one block by block as it is used.
    return matrix.mT.copy() if matrix.shape[-2] < LONGEST_DOT else matrix.mT


def sizes(node: Tensor) -> tuple[int, ...]:
    """The shape of a node for one row."""
    if node.shape is None:
        raise CannotScalarize
    return tuple(1 if size is None else size for size in node.shape)


def _boxed(element: object) -> Array:
    return _grid((), lambda _: element)


def _grid(shape: tuple[int, ...], element: Callable[[tuple[int, ...]], object]) -> Array:
    # Through a ufunc, which stores each object without asking whether it is an array.
    places = list(np.ndindex(shape))
    grid = np.empty(len(places), object)
    np.frompyfunc(lambda index: element(places[index]), 1, 1)(np.arange(len(places)), out=grid)
    return grid.reshape(shape)


def _objects(grid: Array) -> Array:
    return grid if grid.dtype == object else _grid(grid.shape, grid.__getitem__)


def _pointwise(function: Callable[..., object], grids: Sequence[Array]) -> Array:
    spread = np.broadcast_arrays(*grids)
    if spread[0].size > _MOST_ELEMENTS:
        raise CannotScalarize
    return _grid(spread[0].shape, lambda at: function(*(grid[at] for grid in spread)))


def _elementwise(node: Tensor, grids: Sequence[Array]) -> Array:
    if node.op is graph.item:
        return _pointwise(lambda values: values[node.attrs["index"]], grids)
    if "shape" in node.attrs:  # A check of a shape that is about to disappear.
        raise CannotScalarize
    if node._parts or any(grid.dtype == object for grid in grids):
        return _pointwise(lambda *elements: node.op(*elements, **node.attrs), grids)
    return np.asarray(node.op(*grids, **node.attrs))


def _folded(fold: _Fold, grid: Array, axis: tuple[int, ...] | None, keepdims: bool) -> Array:
    axes = graph.normalize_axes(axis, grid.ndim)
    if not grid.size or grid.size > _MOST_ELEMENTS:
        raise CannotScalarize
    moved = np.moveaxis(grid, axes, range(-len(axes), 0))
    kept = moved.shape[: grid.ndim - len(axes)]
    flat = moved.reshape(*kept, -1)
    result = _grid(kept, lambda at: fold(list(flat[at])))
    return np.expand_dims(result, axes) if keepdims else result
