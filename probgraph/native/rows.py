"""One vector function for a block of rows, from the data and the predictors to their totals.

Rows go by tiles that stay in the first-level cache. For each tile the designs are packed, then the
elementwise work is done in registers, and then the products with the designs are added up. Every
total has a lane for each element of a vector, and the lanes are added at the very end.
"""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from probgraph.graph import Array, Tensor, constant_op, topological_order
from probgraph.native import machine
from probgraph.native.ir import FLOAT, INTEGER, DType, Function, NoNativeForm
from probgraph.native.symbols import Memory, Symbol, as_symbol, counting

# The rows in a tile, and the room for a column of them. A power of two would collide in the cache.
_TILE, _PITCH = 256, 264
# A node of more instructions gets a loop of its own, short enough for the processor to overlap
# several steps while each waits for its last result.
_LONGEST_INLINE = 20
# A square of so many columns of a Gram matrix, with its operands, fits in sixteen registers.
_SQUARE = 3
_IDENTITIES: dict[np.ufunc, float] = {np.add: 0.0, np.maximum: -np.inf, np.minimum: np.inf}

_lengths: dict[Hashable, int | None] = {}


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

    Only the right one may be an index. It is skipped unless derivatives of its `order` are wanted.
    """

    left: Design | None
    weight: Tensor
    right: Design
    order: int


class Work(NamedTuple):
    """The inputs of a function, and its outputs. All nodes between them have native forms."""

    scalars: Sequence[Tensor]
    arrays: Sequence[Tensor]
    designs: Sequence[Design]
    stored: Sequence[Tensor]
    folds: Sequence[Fold] = ()
    products: Sequence[Product] = ()


def instructions(node: Tensor) -> int | None:
    """How many a node takes on vectors; None if it has no form for those."""
    key = (node.op, *(x.dtype for x in node.inputs), *map(repr, node.attrs.values()))
    if node.op.native_form and key not in _lengths:
        function = Function()
        try:
            _lowered(node, [Symbol(function, "%x", x.dtype, lanes=2) for x in node.inputs])
            _lengths[key] = len(function)
        except NoNativeForm:
            _lengths[key] = None
    return _lengths.get(key)


def _lowered(node: Tensor, inputs: Sequence[Symbol]) -> Symbol:
    if not (node.op.native_form and node.op.is_elementwise) or node._parts:
        raise NoNativeForm
    return inputs[0].like(node.op.native_form(*inputs, **node.attrs), node.dtype)


class RowLoop:
    """Some work, compiled."""

    def __init__(self, work: Work) -> None:
        self.work, self._writer = work, _Writer(work, machine.vector_width())
        self._code = machine.Code(str(self._writer.function))
        self._code.start()
        self._identities = np.repeat([_IDENTITIES[x.by] for x in work.folds], self._writer.lanes)

    def __call__(
        self, numbers: Array, arrays: Sequence[Array], designs: Sequence[Array], order: int
    ) -> tuple[list[Array], Array]:
        """The stored rows, and the totals, of one block.

        `numbers` holds the scalars and then the designs' coefficients, as doubles.
        """
        writer = self._writer
        sources = list(map(np.asarray, [*arrays, *designs], writer.dtypes))
        count = max([each.shape[-1] for each in sources if each.ndim])
        stored = [np.empty(count + _TILE, each.dtype) for each in self.work.stored]
        totals, scratch = np.zeros(writer.totals), np.empty(writer.scratch)
        totals[: len(self._identities)] = self._identities
        table = [count, order, *map(id, [numbers, totals, scratch, *stored])]
        for x, columns in zip(sources, writer.columns, strict=True):
            spread = x if x.shape == (*columns, count) else np.broadcast_to(x, (*columns, count))
            table += [id(x), spread.strides[-1], spread.strides[0]]
        if not self._code(table):
            raise IndexError("A predictor's index is out of range for its coefficients.")
        return [each[:count] for each in stored], totals

    def added(self, blocks: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        """Each block's folds, and the products of them all, from the totals of each block."""
        work, writer = self.work, self._writer
        heads = np.array([each[: len(self._identities)] for each in blocks])
        lanes = heads.reshape(len(blocks), len(work.folds), writer.lanes)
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

    def __init__(self, work: Work, lanes: int) -> None:
        self.function, self.lanes, self._work = Function(), lanes, work
        self.dtypes = [x.dtype for x in work.arrays]
        self.dtypes += [INTEGER if x.is_index else FLOAT for x in work.designs]
        self.columns: list[tuple[int, ...]] = [()] * len(work.arrays)
        self.columns += [() if x.is_index else (x.size,) for x in work.designs]
        self.totals, self.scratch = len(work.folds) * lanes, _PITCH
        self.products: list[tuple[int, tuple[int, ...]]] = []

        entry = map(Memory(self.function, "%table", INTEGER).load, itertools.count()).__next__
        count, order = entry(), entry()
        self._numbers, self._totals, scratch = (Memory.of_array(entry(), FLOAT) for _ in range(3))
        # It starts on a cache line, somewhere in a first column that is left unused.
        self._scratch = scratch.address & -64
        stored = {x: Memory.of_array(entry(), x.dtype) for x in work.stored}
        sources = [(Memory.of_array(entry(), x), entry(), entry()) for x in self.dtypes]
        scalars = enumerate(work.scalars)
        self._scalars = {x: self._vector(self._numbers.load(at), x.dtype) for at, x in scalars}
        weights = {each.weight: self._column(FLOAT) for each in work.products}

        with counting(self.function, count, _TILE) as first:
            self._first, self._rows = first, first.like(np.minimum(count - first, _TILE))
            tiles = [self._packed(*x, y) for x, y in zip(sources, self.columns, strict=True)]
            self._tiles = dict(zip(work.arrays, tiles, strict=False))
            self._designs = dict(zip(work.designs, tiles[len(work.arrays) :], strict=True))
            starts = itertools.accumulate((x.size for x in work.designs), initial=len(work.scalars))
            for design, start in zip(work.designs, starts, strict=False):
                self._tiles[design.symbol] = self._predicted(design, start)
            self._elementwise(stored, weights)
            for each in work.products:
                with self.function.when((order >= each.order).name):
                    write = self._scattered if each.right.is_index else self._crossed
                    write(each.left, weights[each.weight], each.right)

    def _vector(self, x: Any, dtype: DType = FLOAT) -> Symbol:
        return as_symbol(self.function, x, dtype, self.lanes)

    def _running(self, start: float) -> Memory:
        """A vector on the stack. Each tile's totals start afresh, to keep rounding errors small."""
        total = Memory.on_stack(self.function, FLOAT, (self.lanes,))
        total.store(0, self._vector(start))
        return total

    def _join(self, at: Any, running: Memory, by: np.ufunc = np.add) -> None:
        """Fold a tile's total into the block's."""
        self._totals.store(at, by(self._totals.load(at, self.lanes), running.load(0, self.lanes)))

    def _column(self, dtype: DType, count: int = 1) -> Memory:
        """Room for some columns of a tile."""
        start, self.scratch = self.scratch, self.scratch + count * _PITCH
        return Memory.at_address(self._scratch + FLOAT.itemsize * start, dtype)

    def _packed(self, x: Memory, down: Symbol, across: Symbol, columns: Sequence[int]) -> Memory:
        """A whole tile of an array with some strides, column after column.

        Its last row fills what is missing. A vector that already lies so is not copied.
        """
        tile, start = self._column(x.dtype, math.prod(columns)), x.address + self._first * down
        is_ready = (down == x.dtype.itemsize) & (self._rows == _TILE) & np.bool_(not columns)
        with self.function.when((~is_ready).name), counting(self.function, _TILE) as row:
            address = start + np.minimum(row, self._rows - 1) * down
            for column in range(math.prod(columns)):
                tile.store(row + column * _PITCH, Memory.at_address(address, x.dtype).load(0))
                address = address + across
        chosen: Any = np.where(is_ready, start, tile.address)
        return Memory.at_address(chosen, x.dtype)

    def _predicted(self, design: Design, start: int) -> Memory:
        """A tile of a predictor, whose coefficients are among the numbers from `start` on."""
        tile, result = self._designs[design], self._column(FLOAT)
        with counting(self.function, _TILE, 1 if design.is_index else self.lanes) as row:
            if design.is_index:
                total = self._numbers.load(start + self._index(design, row))
            else:
                total = self._vector(0.0)
                for column in range(design.size):
                    entries = tile.load(row + column * _PITCH, self.lanes)
                    total = entries.intrinsic("fmuladd", self._numbers.load(start + column), total)
            result.store(row, total)
        return result

    def _index(self, design: Design, row: Symbol) -> Symbol:
        index = self._designs[design].load(row)
        self.function.require(((index >= 0) & (index < design.size)).name)
        return index

    def _needed(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """The nodes between what is at hand and some outputs."""
        given = {*self._scalars, *self._tiles}
        order = topological_order(outputs, lambda x: () if x in given else x.inputs)
        return [node for node in order if node not in given]

    def _values(self, outputs: Sequence[Tensor], row: Symbol) -> dict[Tensor, Symbol]:
        """Those of some outputs in one vector of rows. LLVM drops the loads that go unused."""
        values = self._scalars | {x: tile.load(row, self.lanes) for x, tile in self._tiles.items()}
        for node in self._needed(outputs):
            if node.op is constant_op:
                values[node] = self._vector(node.attrs["value"], node.dtype)
            else:
                values[node] = _lowered(node, [values[x] for x in node.inputs])
        return values

    def _elementwise(self, stored: dict[Tensor, Memory], weights: dict[Tensor, Memory]) -> None:
        function, lanes, folds = self.function, self.lanes, self._work.folds
        outputs = [*stored, *weights, *(x for fold in folds for x in fold.factors)]
        for node in self._needed(outputs):
            if (instructions(node) or 0) > _LONGEST_INLINE:
                tile = self._column(node.dtype)
                with counting(function, _TILE, lanes) as row:
                    tile.store(row, self._values([node], row)[node])
                self._tiles[node] = tile
        running = [self._running(_IDENTITIES[fold.by]) for fold in folds]
        steps = f"<{', '.join(f'double {lane}.0' for lane in range(lanes))}>"
        with counting(function, _TILE, lanes) as row:
            values = self._values(outputs, row)
            is_real = Symbol(function, steps, FLOAT, lanes) < self._rows - row
            for node, memory in stored.items():
                memory.store(self._first + row, values[node])
            for node, memory in weights.items():
                memory.store(row, np.where(is_real, self._vector(values[node]), 0))
            for total, (by, factors) in zip(running, folds, strict=True):
                x, *others = (self._vector(values[each]) for each in factors)
                x = self._vector(np.where(is_real, x, 0)) if by is np.add else x
                before = total.load(0, lanes)
                total.store(0, x.intrinsic("fmuladd", *others, before) if others else by(before, x))
        for at, (total, fold) in enumerate(zip(running, folds, strict=True)):
            self._join(at * lanes, total, fold.by)

    def _product(self, *shape: int) -> int:
        """Where a new product begins among the totals."""
        self.products.append((self.totals, shape))
        self.totals += math.prod(shape)
        return self.products[-1][0]

    def _scattered(self, left: Design | None, weights: Memory, right: Design) -> None:
        """Add each row's terms to the totals at its index."""
        size = left.size if left else 1
        start = self._product(right.size, size)
        with counting(self.function, self._rows) as row:
            at, weight = start + self._index(right, row) * size, weights.load(row)
            for column in range(size):
                term = weight * self._designs[left].load(row + column * _PITCH) if left else weight
                self._totals.store(at + column, self._totals.load(at + column) + term)

    def _crossed(self, left: Design | None, weights: Memory, right: Design) -> None:
        """Add left diag(weights) right', square by square; of a symmetric one, the upper half."""
        function, lanes = self.function, self.lanes
        height, size = (_SQUARE, left.size) if left else (1, 1)
        pitch = right.size + -right.size % _SQUARE
        start = self._product(size + -size % height, pitch, lanes)

        def columns(design: Design, first: Symbol) -> list[Memory]:
            places = (np.minimum(first + n, design.size - 1) * _PITCH for n in range(_SQUARE))
            return [Memory(function, self._designs[design].at(x), FLOAT) for x in places]

        with (
            counting(function, size, height) as i,
            counting(function, right.size, _SQUARE, i if left is right else 0) as j,
        ):
            lefts, rights = columns(left, i) if left else [], columns(right, j)
            running = {at: self._running(0.0) for at in np.ndindex(height, _SQUARE)}
            with counting(function, _TILE, lanes) as row:
                weight = weights.load(row, lanes)
                xs = [weight * x.load(row, lanes) for x in lefts] or [weight]
                ys = [y.load(row, lanes) for y in rights]
                for (a, b), total in running.items():
                    total.store(0, xs[a].intrinsic("fmuladd", ys[b], total.load(0, lanes)))
            corner = start + (i * pitch + j) * lanes
            for (a, b), total in running.items():
                self._join(corner + (a * pitch + b) * lanes, total)
