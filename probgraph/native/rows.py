"""One vector function for a block of rows, from the data and the predictors to their totals.

Rows go by tiles that stay in the first-level cache. For each tile the designs are packed, then the
elementwise work is done in registers, and then the products with the designs are added up. Every
total has a lane for each element of a vector, and the lanes are added at the very end. Rows that
fill no vector make a last tile, so only a tile's totals need a mask.
"""

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from probgraph.graph import Array, Tensor, constant_op, topological_order
from probgraph.native import machine
from probgraph.native.elementary import LOG_PRODUCTS
from probgraph.native.ir import FLOAT, INTEGER, DType, Function, NoNativeForm
from probgraph.native.symbols import Memory, Symbol, as_symbol, counting

# The rows in a tile, and the room for a column of them. A power of two would collide in the cache.
_TILE, _PITCH = 256, 264
# Nodes of more instructions are left to loops of their own, in which none waits for another, so
# that the processor can overlap several steps.
_LONGEST_INLINE = 20
# So many instructions are repeated as quickly as their result is stored and loaded.
_LONGEST_REPEATED = 4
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
        stored = [np.empty(count + writer.lanes, each.dtype) for each in self.work.stored]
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
            if left is right:
                columns = np.arange(right.size)
                found = np.where(columns[:, None] <= columns, found, found.T)
            products.append(found)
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

        with self._each_tile(count):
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

    @contextmanager
    def _each_tile(self, count: Symbol) -> Iterator[None]:
        """Repeat what is written inside for `_rows` from `_first` on, which are `_padded`."""
        lanes, done = self.lanes, Memory.holding(count.like(0))
        with self.function.repeated() as end:
            self._first = done[...]
            left = count - self._first
            self.function.require((left > 0).name, end)
            self._padded = left.like(np.maximum(np.minimum(left & -lanes, _TILE), lanes))
            self._rows = left.like(np.minimum(left, self._padded))
            places = f"<{', '.join(f'i64 {lane}' for lane in range(lanes))}>"
            self._is_real = Symbol(self.function, places, INTEGER, lanes) < left
            yield
            done.assign(self._first + self._rows)

    def _vector(self, x: Any, dtype: DType = FLOAT) -> Symbol:
        return as_symbol(self.function, x, dtype, self.lanes)

    def _join(self, at: Any, running: Memory, by: np.ufunc = np.add) -> None:
        """Fold a tile's total into the block's."""
        total: Any = running.load(0, self.lanes)
        total = np.where(self._is_real, total, 0) if by is np.add else total
        self._totals.store(at, by(self._totals.load(at, self.lanes), total))

    def _column(self, dtype: DType, count: int = 1) -> Memory:
        """Room for some columns of a tile."""
        start, self.scratch = self.scratch, self.scratch + count * _PITCH
        return Memory.at_address(self._scratch + FLOAT.itemsize * start, dtype)

    def _packed(self, x: Memory, down: Symbol, across: Symbol, columns: Sequence[int]) -> Memory:
        """A tile of an array with some strides, column after column.

        Its last row fills what is missing. A vector that already lies so is not copied.
        """
        tile, start = self._column(x.dtype, math.prod(columns)), x.address + self._first * down
        is_ready = (down == x.dtype.itemsize) & (self._rows == self._padded) & np.bool_(not columns)
        with self.function.when((~is_ready).name), counting(self.function, self._padded) as row:
            address = start + np.minimum(row, self._rows - 1) * down
            for column in range(math.prod(columns)):
                tile.store(row + column * _PITCH, Memory.at_address(address, x.dtype).load(0))
                address = address + across
        chosen: Any = np.where(is_ready, start, tile.address)
        return Memory.at_address(chosen, x.dtype)

    def _predicted(self, design: Design, start: int) -> Memory:
        """A tile of a predictor, whose coefficients are among the numbers from `start` on."""
        tile, result = self._designs[design], self._column(FLOAT)
        with counting(self.function, self._padded, 1 if design.is_index else self.lanes) as row:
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
        """Those of some outputs, and of what they need, in one vector of rows."""
        values, needed = dict(self._scalars), self._needed(outputs)
        used = {*outputs, *(x for node in needed for x in node.inputs)}
        values |= {x: tile.load(row, self.lanes) for x, tile in self._tiles.items() if x in used}
        for node in needed:
            if node.op is constant_op:
                values[node] = self._vector(node.attrs["value"], node.dtype)
            else:
                values[node] = _lowered(node, [values[x] for x in node.inputs])
        return values

    def _long_nodes(self, outputs: Sequence[Tensor]) -> None:
        """Fill a column for each long node that some outputs need."""
        depths: dict[Tensor, int] = {}
        loops: dict[int, list[Tensor]] = {}
        for node in self._needed(outputs):
            is_long = (instructions(node) or 0) > _LONGEST_INLINE
            depths[node] = is_long + max((depths.get(x, 0) for x in node.inputs), default=0)
            if is_long:
                loops.setdefault(depths[node], []).append(node)
        for _, nodes in sorted(loops.items()):
            tiles = {x: self._column(x.dtype) for x in [*nodes, *self._shared(nodes, outputs)]}
            with counting(self.function, self._padded, self.lanes) as row:
                values = self._values(nodes, row)
                for node, tile in tiles.items():
                    tile.store(row, values[node])
            self._tiles |= tiles

    def _shared(self, nodes: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[Tensor]:
        """What some nodes need, and later ones would rather load than compute again."""
        own = self._needed(nodes)
        later = set(self._needed(outputs)).difference(own)
        wanted = {*outputs, *(x for node in later for x in node.inputs)}.difference(nodes)
        lengths = {
            x: sum(instructions(y) or 0 for y in self._needed([x])) for x in own if x in wanted
        }
        return [x for x, length in lengths.items() if length > _LONGEST_REPEATED]

    def _elementwise(self, stored: dict[Tensor, Memory], weights: dict[Tensor, Memory]) -> None:
        lanes, folds = self.lanes, self._work.folds
        outputs = [*stored, *weights, *(x for fold in folds for x in fold.factors)]
        uses = Counter([*outputs, *(x for node in self._needed(outputs) for x in node.inputs)])
        logs = {
            x: _SumOfLogs(x, self._column(FLOAT), self.lanes)
            for by, (x, *others) in folds
            if by is np.add and not others and uses[x] == 1 and x not in self._tiles and _is_log(x)
        }
        outputs = [x.inputs[0] if x in logs else x for x in outputs]
        self._long_nodes(outputs)
        running = [_running(self.function, _IDENTITIES[fold.by], lanes) for fold in folds]
        with counting(self.function, self._padded, lanes) as row:
            values = self._values(outputs, row)
            for node, memory in stored.items():
                memory.store(self._first + row, values[node])
            for node, memory in weights.items():
                memory.store(row, self._vector(values[node]))
            for total, (by, factors) in zip(running, folds, strict=True):
                if factors[0] in logs:
                    logs[factors[0]].gather(row, values[factors[0].inputs[0]])
                    continue
                x, *others = (self._vector(values[each]) for each in factors)
                before = total.load(0, lanes)
                total.store(0, x.intrinsic("fmuladd", *others, before) if others else by(before, x))
        for at, (total, (by, factors)) in enumerate(zip(running, folds, strict=True)):
            if factors[0] in logs:
                logs[factors[0]].add_to(total, self._padded)
            self._join(at * lanes, total, by)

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
            running = {at: _running(function, 0.0, lanes) for at in np.ndindex(height, _SQUARE)}
            with counting(function, self._padded, lanes) as row:
                weight = weights.load(row, lanes)
                xs = [weight * x.load(row, lanes) for x in lefts] or [weight]
                ys = [y.load(row, lanes) for y in rights]
                for (a, b), total in running.items():
                    total.store(0, xs[a].intrinsic("fmuladd", ys[b], total.load(0, lanes)))
            corner = start + (i * pitch + j) * lanes
            for (a, b), total in running.items():
                self._join(corner + (a * pitch + b) * lanes, total)


def _is_log(node: Tensor) -> bool:
    return node.op.native_form in LOG_PRODUCTS and node.inputs[0].dtype == FLOAT


class _SumOfLogs:
    """A tile's logarithms, of which only the sum is wanted.

    That is the logarithm of each lane's product, unless some product has lost digits.
    """

    def __init__(self, node: Tensor, column: Memory, lanes: int) -> None:
        self._node, self._column, self._lanes = node, column, lanes
        self._rule = LOG_PRODUCTS[node.op.native_form]
        self._product = _running(column.function, self._rule.identity, lanes)
        self._least = _running(column.function, np.inf, lanes)

    def gather(self, row: Symbol, x: Symbol) -> None:
        """Take in one vector of arguments."""
        least = self._least.load(0, self._lanes)
        product, witness = self._rule.times(self._product.load(0, self._lanes), x)
        self._column.store(row, x)
        self._product.store(0, product)
        self._least.store(0, np.where(witness < least, witness, least))

    def add_to(self, total: Memory, rows: Symbol) -> None:
        column, lanes = self._column, self._lanes
        product, least = self._product.load(0, lanes), self._least.load(0, lanes)
        is_exact = ((least >= self._rule.least) & (product < np.inf)).in_all_lanes()
        column.store(0, np.where(is_exact, product, column.load(0, lanes)))
        with counting(column.function, np.where(is_exact, lanes, rows), lanes) as row:
            total.store(0, total.load(0, lanes) + _lowered(self._node, [column.load(row, lanes)]))


def _running(function: Function, start: float, lanes: int) -> Memory:
    """A vector on the stack. Each tile's totals start afresh, to keep rounding errors small."""
    total = Memory.on_stack(function, FLOAT, (lanes,))
    total.store(0, as_symbol(function, start, FLOAT, lanes))
    return total
