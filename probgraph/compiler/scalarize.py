"""Rewrites a summand as arithmetic on scalars, for one row.

Small axes, such as that of a mixture's components, become separate expressions, and `X @ beta`
or `effects[group]` becomes one new symbol. All that remains is elementwise, and runs on columns.
An array of the parameters alone, or of the data alone, that has no such form is computed whole.
"""

import math
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from probgraph import graph, ops
from probgraph.compiler import grids
from probgraph.compiler.coordinates import Coordinates
from probgraph.compiler.grids import JOINS, MOVES, boxed, grid_of, sizes, used_inputs
from probgraph.compiler.predictors import FEWEST_TERMS, Predictors, factoriser
from probgraph.compiler.summand import FLOAT, NoPlan, Summand
from probgraph.graph import Array, Program, Spec, Tensor
from probgraph.ops import indexing, products, reductions
from probgraph.runtime import Compiled, compile_program
from probgraph.runtime.speculation import LONGEST_DOT


class Scalarized:
    """A summand's `value` for one row, in `coordinates` and `predictors`.

    Build it in the scratch graph. With `moving` columns, no coordinate is derived.
    """

    def __init__(self, summand: Summand, moving: Sequence[Tensor]) -> None:
        self.coordinates, self.predictors = Coordinates(summand), Predictors()
        self._columns, self._may_derive = summand.columns, not moving
        self._rows = {x: graph.symbol(_row_spec(x), "column") for x in summand.columns}
        order = graph.topological_order([summand.rows])
        self._by_row = graph.descendants([*summand.columns, summand.smoothing], order, _inputs)
        variables = [*summand.coordinates, summand.smoothing, *moving]
        self._varying = graph.descendants(variables, order, _inputs)
        self._selections = set(summand.coordinates)  # Nodes whose elements are all coordinates.
        self._grids: dict[Tensor, Array] = {summand.smoothing: boxed(summand.smoothing)}
        self._failures: dict[Tensor, NoPlan] = {}
        self._design, self._entries = cache(self._new_design), dict[Any, Any]()
        for node in graph.topological_order([summand.rows], used_inputs):
            if node.inputs and self._selections.issuperset(self._sources_of(node) or [node]):
                self._selections.add(node)
            elif node.inputs or node.op is graph.constant_op:
                try:
                    self._grids[node] = self._scalarized(node)
                except NoPlan as error:  # It matters only if the elements are asked for.
                    self._failures[node] = error
        self.value = graph.convert_to_tensor(self._grid(summand.rows).item())

    def row_of(self, node: Tensor) -> Tensor:
        """One row of a node that depends on the data alone."""
        if node not in self._rows:
            reached = set(graph.topological_order([node]))
            columns = [x for x in self._columns if x in reached]
            rows = map(self.row_of, columns)
            self._rows[node] = _computed(*rows, function=_RowWise(columns, node))
        return self._rows[node]

    def _is_data(self, node: Tensor) -> bool:
        return node not in self._varying and (node.shape or ()).count(None) == 1

    def _grid(self, node: Tensor) -> Array:
        if node not in self._grids:
            self._grids[node] = self._taken_apart(node)
        return self._grids[node]

    def _taken_apart(self, node: Tensor) -> Array:
        """The grid of a column, of coordinates, or of a node that is computed whole."""
        if node in self._rows or (self._is_data(node) and not node._parts):
            row = self.row_of(node)
            elements = grid_of(sizes(row), lambda at: row[..., *at] if at else row)
            return elements.reshape(sizes(node))
        if node in self._by_row or node._parts:
            raise self._failures[node]
        grids.require_small(node, math.prod(sizes(node)) or 1)
        places, symbol = self._places(node), self.coordinates.symbol
        return grid_of(places.shape, lambda at: ops.cast(symbol(int(places[at])), node.dtype))

    def _scalarized(self, node: Tensor) -> Array:
        if node.op is graph.constant_op:
            return np.asarray(node.attrs["value"])
        if node not in self._by_row:
            # It is derived as a whole, so that the arrays on the way to it add no variables.
            for each in self._failures.keys() & used_inputs(node):
                if not (node.op.is_elementwise and each.shape == ()):
                    raise self._failures[each]
        elif node in self._varying and (found := self._linear(node)) is not None:
            return found.reshape(sizes(node))
        inputs = [self._grid(each) for each in used_inputs(node)]
        return grids.applied(node, inputs, () if node._parts else sizes(node))

    def _linear(self, node: Tensor) -> Array | None:
        """The elements of a node that multiplies or indexes parameters by data."""
        if node.op is indexing.getitem_op:
            return self._lookup(node)
        if node.op is products.matmul_op:
            left, right = node.inputs
            if left.shape and left.shape[:-1] == (None,):
                return self._products(left, right, axis=0)
            if right.shape and right.shape[1:] == (None,):
                return self._products(right, left, axis=-1)
        if node.op is reductions.sum_op and node.shape in ((None,), (None, 1)):
            return self._sum_of_products(node.inputs[0])
        return None

    def _sum_of_products(self, terms: Tensor) -> Array | None:
        if len(shape := terms.shape or ()) != 2 or shape[0] is not None:
            return None
        matrix, vector = factoriser(self._varying.__contains__)(terms)
        if matrix is None or vector is None or matrix.shape != shape or vector.shape is None:
            return None
        # The factors may be new nodes.
        order = graph.topological_order([matrix, vector])
        self._by_row = graph.descendants(self._by_row, order, _inputs)
        self._varying = graph.descendants(self._varying, order, _inputs)
        is_long = vector.shape in (shape[1:], (1, *shape[1:])) and sizes(terms)[1] >= FEWEST_TERMS
        return self._products(matrix, vector, axis=-1) if is_long else None

    def _products(self, matrix: Tensor, coefficients: Tensor, axis: int) -> Array | None:
        """The predictors in which a matrix of data meets an axis of a vector or a matrix."""
        if not self._is_data(matrix) or coefficients in self._by_row or coefficients.ndim > 2:
            return None
        is_long = self._may_derive and sizes(coefficients)[axis] >= FEWEST_TERMS
        if not (is_long or coefficients in self._selections):
            return None
        places = self._places(coefficients)
        if len(np.unique(places)) < places.size:
            if not is_long:
                return None
            places = self.coordinates.derive(coefficients)
        lines, design = np.moveaxis(places, axis, -1), self._design(matrix)
        return grid_of(lines.shape[:-1], lambda at: self.predictors.symbol(lines[at], design))

    def _new_design(self, matrix: Tensor) -> Tensor:
        design: Tensor = ops.cast(_transposed(self.row_of(matrix)), FLOAT)
        return design

    def _lookup(self, node: Tensor) -> Array | None:
        """The elements of `table[index]`, in which each row has indexes of its own."""
        (table, *indexes), pattern = node.inputs, node.attrs["pattern"]
        is_by_row = indexes and all(self._is_data(x) and x.shape == (None,) for x in indexes)
        axes = _indexed_axes(pattern, table.ndim)
        if table in self._by_row or not is_by_row or len(axes) != len(indexes):
            return None
        shape = sizes(table)
        places = np.arange(math.prod(shape)).reshape(shape)
        steps = places[tuple(slice(None) if axis in axes else 0 for axis in range(len(shape)))]
        index = self._index(steps.shape, *indexes)
        firsts = grids.origins(node, [np.zeros(1, np.intp)] * len(indexes))
        grids.require_small(node, firsts.size)
        return grid_of(
            firsts.shape, lambda at: self._entry(table, firsts[at] + steps.ravel(), index)
        )

    def _index(self, shape: tuple[int, ...], *indexes: Tensor) -> Tensor:
        if (key := (shape, *indexes)) not in self._entries:
            self._entries[key] = _flat_index(*map(self.row_of, indexes), shape=shape)
        index: Tensor = self._entries[key]
        return index

    def _entry(self, table: Tensor, at: Array, index: Tensor) -> Any:
        """`table.flat[at][index]`. Arithmetic on a table is done on the entry, which is sparse."""
        if (key := (table, at.tobytes(), index)) not in self._entries:
            self._entries[key] = self._new_entry(table, at, index)
        return self._entries[key]

    def _new_entry(self, table: Tensor, at: Array, index: Tensor) -> Any:
        if table not in self._varying and self._grid(table).dtype != object:
            values = self._grid(table).take(at)
            return values[0] if (values == values[0]).all() else _taken(values, index)
        if math.prod(sizes(table)) == 1:
            return self._grid(table).item()
        if table.op in MOVES and (others := self._constants(table.inputs[1:])) is not None:
            return self._entry(table.inputs[0], grids.origins(table, others).take(at), index)
        if table.op.is_elementwise and "shape" not in table.attrs:
            entries = []
            for each in used_inputs(table):
                places = np.arange(math.prod(sizes(each))).reshape(sizes(each))
                own = np.broadcast_to(places, sizes(table)).take(at)
                entries.append(_element(self._entry(each, own, index)))
            return grids.applied(table, entries, ()).item()
        places = self._places(table).take(at)
        if len(distinct := np.unique(places)) < len(places):
            places, index = distinct, _taken(np.searchsorted(distinct, places), index)
        return ops.cast(self.predictors.symbol(places, index), table.dtype)

    def _constants(self, nodes: Sequence[Tensor]) -> list[Array] | None:
        found = [self._grids.get(each) for each in nodes]
        numbers = [each for each in found if each is not None and each.dtype != object]
        return numbers if len(numbers) == len(nodes) else None

    def _sources_of(self, node: Tensor) -> Sequence[Tensor]:
        """The inputs whose elements a node of the parameters alone only rearranges."""
        if node in self._by_row or node.shape is None:
            return ()
        if node.op in MOVES and self._constants(node.inputs[1:]) is not None:
            return node.inputs[:1]
        return node.inputs if node.op in JOINS else ()

    def _places(self, node: Tensor) -> Array:
        """The positions of a node's elements among the coordinates, derived if need be."""
        if node in self.coordinates.places:
            return self.coordinates.places[node]
        parts = [self._places(each) for each in self._sources_of(node)]
        if node.op in JOINS and parts:
            return JOINS[node.op](parts, node.attrs["axis"])
        if parts:
            return np.asarray(
                parts[0].take(grids.origins(node, self._constants(node.inputs[1:]) or ()))
            )
        if not self._may_derive:
            raise NoPlan(f"`{node.op.name}` is computed from the parameters as a whole")
        return self.coordinates.derive(node)


def _inputs(node: Tensor) -> Sequence[Tensor]:
    return node.inputs


def _element(value: Any) -> Array:
    return np.asarray(value) if isinstance(value, np.generic | bool | int | float) else boxed(value)


def _row_spec(node: Tensor) -> Spec:
    return Spec(node.dtype, tuple(size for size in node.shape or () if size is not None))


def _indexed_axes(pattern: indexing.Pattern, rank: int) -> list[int]:
    """The axes of a table along which arrays of integers pick."""
    entries = [each for each in pattern if each is not None]
    skipped = rank - len(entries)
    return [
        axis + skipped * (... in entries[:axis])
        for axis, entry in enumerate(entries)
        if isinstance(entry, indexing.Indices)
    ]


class _RowWise:
    """A node as a function of some columns, whose rows may lie in a batch."""

    def __init__(self, columns: Sequence[Tensor], node: Tensor) -> None:
        self._program, self.spec = Program(tuple(columns), (node,)), _row_spec(node)
        self._axis, self._rank = (node.shape or ()).index(None), columns[0].ndim - 1

    @cached_property
    def _compiled(self) -> Compiled:
        return compile_program(self._program)

    def __call__(self, *columns: Array) -> Array:
        rows = columns[0].shape[: columns[0].ndim - self._rank]
        (found,) = self._compiled(*(x.reshape(-1, *x.shape[len(rows) :]) for x in columns))
        by_row: Array = np.moveaxis(found, self._axis, 0)
        return by_row.reshape(*rows, *by_row.shape[1:])


@graph.op(
    shape=lambda *_, function: function.spec.shape, dtype=lambda *_, function: function.spec.dtype
)
def _computed(*columns: Array, function: _RowWise) -> Array:
    return function(*columns)


@graph.op(shape=lambda *_, **__: (), dtype=lambda *_, **__: np.intp)
def _flat_index(*indexes: Array, shape: tuple[int, ...]) -> Array:
    """The position in a flattened table. A negative index counts from the end."""
    positions = [np.arange(size)[index] for size, index in zip(shape, indexes, strict=True)]
    return np.asarray(np.ravel_multi_index(positions, shape) if shape[1:] else positions[0])


@graph.op(shape=lambda *_: (), dtype=graph.first_dtype)
def _taken(values: Array, index: Array) -> Array:
    return np.asarray(values.take(index))


@graph.op(shape=lambda shape: shape)
def _transposed(matrix: Array) -> Array:
    # A small design is put in order once, and a large one block by block as it is used.
    return matrix.mT.copy() if matrix.shape[-2] < LONGEST_DOT else matrix.mT
