"""One vector loop over a block of rows, from the data and the predictors to their totals.

Rows go by tiles that stay in the first-level cache. For each tile the designs are packed, then the
elementwise work is done in registers, and then the products with the designs are added up. Every
total has a lane for each element of a vector, and the lanes are added at the very end.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from probgraph.graph import Array, Tensor, constant_op, topological_order
from probgraph.native import machine
from probgraph.native.ir import FLOAT, INTEGER, DType, Function, NoNativeForm
from probgraph.native.symbols import Memory, Symbol, as_symbol, counting

# The rows in a tile, and the room for a column of them. A power of two would collide in the cache.
_TILE, _PITCH = 256, 264
# Two vectors at a time keep the processor busy while each waits for its last result.
_INTERLEAVED = 2
# A square of so many columns of a Gram matrix, with its operands, fits in sixteen registers.
_SQUARE = 3
_IDENTITIES = {np.add: 0.0, np.maximum: -np.inf, np.minimum: np.inf}


class Design(NamedTuple):
    """A linear predictor's symbol, its number of coefficients, and whether it is a look-up."""

    symbol: Tensor
    size: int
    is_index: bool


class Fold(NamedTuple):
    """The sum, the maximum or the minimum over rows. Only a sum may have two factors."""

    by: np.ufunc
    factors: Sequence[Tensor]


class Product(NamedTuple):
    """The sum over rows of a weight times the outer product of two designs, or times one.

    Only the right one may be an index. It is wanted from derivatives of some `order` on.
    """

    left: Design | None
    weight: Tensor
    right: Design
    order: int


class Work(NamedTuple):
    """The inputs of a loop, and its outputs. All nodes between them have native forms."""

    scalars: Sequence[Tensor]
    arrays: Sequence[Tensor]
    designs: Sequence[Design]
    stored: Sequence[Tensor]
    folds: Sequence[Fold] = ()
    products: Sequence[Product] = ()


def instructions(node: Tensor) -> int | None:
    """How many a node takes in a vector loop; None if it has no form there."""
    function = Function()
    try:
        _lowered(node, [Symbol(function, "%x", x.dtype, lanes=2) for x in node.inputs])
    except NoNativeForm:
        return None
    return len(function)


def _lowered(node: Tensor, inputs: Sequence[Symbol]) -> Symbol:
    if not (node.op.native_form and node.op.is_elementwise) or node._parts:
        raise NoNativeForm
    return inputs[0].like(node.op.native_form(*inputs, **node.attrs), node.dtype)


class RowLoop:
    """Some work, compiled."""

    def __init__(self, work: Work) -> None:
        self._work, self._writer = work, _Writer(work, machine.vector_width())
        self._code = machine.Code(str(self._writer.function))
        identities = [_IDENTITIES[each.by] for each in work.folds]
        self._identities = np.repeat(identities, self._writer.lanes)

    def __call__(
        self, numbers: Array, arrays: Sequence[Array], designs: Sequence[Array], order: int
    ) -> tuple[list[Array], Array]:
        """The stored rows, and the totals, of one block.

        `numbers` holds the scalars and then the designs' coefficients.
        """
        work, writer = self._work, self._writer
        count = max(each.shape[-1] for each in (*arrays, *designs) if each.ndim)
        stored = [np.empty(count + _TILE, each.dtype) for each in work.stored]
        totals, scratch = np.zeros(writer.totals), np.empty(writer.scratch)
        totals[: len(self._identities)] = self._identities
        table = [count, order, *map(id, [numbers, totals, scratch, *stored])]
        sources = list(map(np.asarray, [*arrays, *designs], writer.dtypes))
        for x, columns in zip(sources, writer.columns, strict=True):
            spread = x if x.shape == (*columns, count) else np.broadcast_to(x, (*columns, count))
            table += [id(x), spread.strides[-1], spread.strides[0]]
        if not self._code(table):
            raise IndexError("A predictor's index is out of range for its coefficients.")
        return [each[:count] for each in stored], totals

    def added(self, blocks: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        """Each block's folds, and the products of them all, from the totals of each block."""
        work, writer, edge = self._work, self._writer, len(self._identities)
        lanes = np.array([x[:edge] for x in blocks]).reshape(
            len(blocks), len(work.folds), writer.lanes
        )
        by_ufunc = {by: by.reduce(lanes, -1).T for by in {each.by for each in work.folds}}
        whole, products = sum(blocks[1:], blocks[0]), []
        for (left, _, right, _), (start, shape) in zip(work.products, writer.products, strict=True):
            found = whole[start:][: math.prod(shape)].reshape(shape)
            found = found.T if right.is_index else found.sum(-1)[:, : right.size]
            found = found[: left.size] if left else found[0]
            products.append(np.triu(found) + np.triu(found, 1).T if left is right else found)
        return [by_ufunc[each.by][at] for at, each in enumerate(work.folds)], products


class _Writer:
    """Writes the function, and lays out its totals and its scratch space, counted in doubles."""

    def __init__(self, work: Work, width: int) -> None:
        self.function, self.lanes, self._width = Function(), _INTERLEAVED * width, width
        self.dtypes = [x.dtype for x in work.arrays]
        self.dtypes += [INTEGER if x.is_index else FLOAT for x in work.designs]
        self.columns = [()] * len(work.arrays) + [
            (x.size,) * (not x.is_index) for x in work.designs
        ]
        self.totals, self.scratch = len(work.folds) * self.lanes, _PITCH
        self.products: list[tuple[int, tuple[int, ...]]] = []

        table = Memory(self.function, "%table", INTEGER)
        entries = (table.load(place) for place in range(2**31))
        count, order = next(entries), next(entries)
        self._numbers, self._totals = (Memory.of_array(next(entries), FLOAT) for _ in range(2))
        # It starts on a cache line, somewhere in a first column that is left unused.
        self._scratch = Memory.of_array(next(entries), FLOAT).address & -64
        stored = {x: Memory.of_array(next(entries), x.dtype) for x in work.stored}
        sources = [
            (Memory.of_array(next(entries), x).address, next(entries), next(entries))
            for x in self.dtypes
        ]
        scalars = {x: self._spread(at, x.dtype) for at, x in enumerate(work.scalars)}
        weights = {each.weight: self._column(FLOAT) for each in work.products}

        with counting(self.function, count, _TILE) as first:
            rows: Any = np.minimum(count - first, _TILE)
            tiles = [
                self._packed(address + first * step, step, across, rows, dtype, columns)
                for (address, step, across), dtype, columns in zip(
                    sources, self.dtypes, self.columns, strict=True
                )
            ]
            arrays = dict(zip(work.arrays, tiles, strict=False))
            self._designs = dict(zip(work.designs, tiles[len(arrays) :], strict=True))
            start = len(scalars)
            for design in work.designs:
                arrays[design.symbol] = self._predicted(design, start)
                start += design.size
            self._elementwise(work, scalars, arrays, stored, weights, first, rows)
            for each in work.products:
                with self.function.when((order >= each.order).name):
                    write = self._scattered if each.right.is_index else self._crossed
                    write(each.left, weights[each.weight], each.right)

    def _spread(self, place: int, dtype: DType = FLOAT) -> Symbol:
        return as_symbol(self.function, self._numbers.load(place), dtype, self.lanes)

    def _column(self, dtype: DType, count: int = 1) -> Memory:
        """Room for some columns of a tile."""
        self.scratch += count * _PITCH
        return Memory.at_address(self._scratch + 8 * (self.scratch - count * _PITCH), dtype)

    def _packed(
        self, start: Symbol, step: Any, across: Any, rows: Any, dtype: DType, columns: Sequence[int]
    ) -> Memory:
        """A whole tile of an input, column after column. Its last row fills what is missing."""
        tile = self._column(dtype, math.prod(columns))
        is_ready = (step == dtype.itemsize) & (rows == _TILE) & np.bool_(not columns)
        with self.function.when((~is_ready).name), counting(self.function, _TILE) as row:
            address = start + np.minimum(row, rows - 1) * step
            for column in range(math.prod(columns)):
                tile.store(row + column * _PITCH, Memory.at_address(address, dtype).load(0))
                address = address + across
        chosen: Any = np.where(is_ready, start, tile.address)
        return Memory.at_address(chosen, dtype)

    def _predicted(self, design: Design, start: int) -> Memory:
        """A tile of a predictor, whose coefficients are among the numbers from `start` on."""
        tile, result = self._designs[design], self._column(FLOAT)
        with counting(self.function, _TILE, 1 if design.is_index else self.lanes) as row:
            if design.is_index:
                result.store(row, self._numbers.load(start + self._index(design, row)))
            else:
                total = self._spread(start) * tile.load(row, self.lanes)
                for column in range(1, design.size):
                    entries = tile.load(row + column * _PITCH, self.lanes)
                    total = entries.intrinsic("fmuladd", self._spread(start + column), total)
                result.store(row, total)
        return result

    def _index(self, design: Design, row: Symbol) -> Symbol:
        index = self._designs[design].load(row)
        self.function.require(((index >= 0) & (index < design.size)).name)
        return index

    def _elementwise(
        self,
        work: Work,
        scalars: dict[Tensor, Symbol],
        arrays: dict[Tensor, Memory],
        stored: dict[Tensor, Memory],
        weights: dict[Tensor, Memory],
        first: Symbol,
        rows: Symbol,
    ) -> None:
        function, lanes = self.function, self.lanes
        # Each tile's totals start afresh, which keeps their rounding errors small.
        running = [Memory.on_stack(function, FLOAT, (lanes,)) for _ in work.folds]
        for total, fold in zip(running, work.folds, strict=True):
            total.store(0, as_symbol(function, _IDENTITIES[fold.by], FLOAT, lanes))
        steps = Symbol(
            function, f"<{', '.join(f'double {n}.0' for n in range(lanes))}>", FLOAT, lanes
        )
        with counting(function, _TILE, lanes) as row:
            values = scalars | {x: tile.load(row, lanes) for x, tile in arrays.items()}
            factors = (x for fold in work.folds for x in fold.factors)
            _evaluate([*stored, *weights, *factors], values, steps)
            is_real = steps < rows - row
            for node, memory in stored.items():
                memory.store(first + row, values[node])
            for node, memory in weights.items():
                memory.store(row, np.where(is_real, values[node], 0.0))
            for total, (by, nodes) in zip(running, work.folds, strict=True):
                x, y = steps.like(values[nodes[0]]), values[nodes[1]] if nodes[1:] else None
                x = steps.like(np.where(is_real, x, 0)) if by is np.add else x
                before = total.load(0, lanes)
                total.store(0, by(before, x) if y is None else x.intrinsic("fmuladd", y, before))
        for at, (total, fold) in enumerate(zip(running, work.folds, strict=True)):
            before = self._totals.load(at * lanes, lanes)
            self._totals.store(at * lanes, fold.by(before, total.load(0, lanes)))

    def _total(self, *shape: int) -> int:
        """Where a new product begins among the totals."""
        self.products.append((self.totals, shape))
        self.totals += math.prod(shape)
        return self.products[-1][0]

    def _scattered(self, left: Design | None, weights: Memory, right: Design) -> None:
        """Add each row's terms to the totals at its index."""
        size = left.size if left else 1
        start = self._total(right.size, size)
        with counting(self.function, _TILE) as row:
            at, weight = start + self._index(right, row) * size, weights.load(row)
            for column in range(size):
                term = weight * self._designs[left].load(row + column * _PITCH) if left else weight
                self._totals.store(at + column, self._totals.load(at + column) + term)

    def _crossed(self, left: Design | None, weights: Memory, right: Design) -> None:
        """Add left diag(weights) right', square by square; of a symmetric one, the upper half."""
        function, width = self.function, self._width
        height, size = (_SQUARE, left.size) if left else (1, 1)
        pitch = right.size + -right.size % _SQUARE
        start = self._total(size + -size % height, pitch, width)

        def columns(design: Design, first: Symbol) -> list[Memory]:
            places = (np.minimum(first + n, design.size - 1) * _PITCH for n in range(_SQUARE))
            return [Memory(function, self._designs[design].at(x), FLOAT) for x in places]

        with (
            counting(function, size, height) as i,
            counting(function, right.size, _SQUARE, i if left is right else 0) as j,
        ):
            lefts, rights = columns(left, i) if left else [], columns(right, j)
            running = {
                x: Memory.on_stack(function, FLOAT, (width,)) for x in np.ndindex(height, _SQUARE)
            }
            for total in running.values():
                total.store(0, as_symbol(function, 0, FLOAT, width))
            with counting(function, _TILE, width) as row:
                weight = weights.load(row, width)
                xs = [weight * x.load(row, width) for x in lefts] or [weight]
                ys = [y.load(row, width) for y in rights]
                for (a, b), total in running.items():
                    total.store(0, xs[a].intrinsic("fmuladd", ys[b], total.load(0, width)))
            corner = start + (i * pitch + j) * width
            for (a, b), total in running.items():
                at = corner + (a * pitch + b) * width
                self._totals.store(at, self._totals.load(at, width) + total.load(0, width))


def _evaluate(outputs: Iterable[Tensor], values: dict[Tensor, Symbol], like: Symbol) -> None:
    """Add the outputs, and the nodes on the way to them, to the values that are known."""
    for node in topological_order(outputs, lambda x: () if x in values else x.inputs):
        if node.op is constant_op:
            values[node] = like.like(node.attrs["value"], node.dtype)
        elif node not in values:
            values[node] = _lowered(node, [values[x] for x in node.inputs])
