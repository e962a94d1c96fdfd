"""The rows stage and its products with the designs, as one function of machine code.

Nodes without a native form run in NumPy. A further function then comes before them, and stores
their inputs. Each computes again whatever else it needs.
"""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from probgraph import graph, native, ops
from probgraph.compiler.designs import crossed
from probgraph.compiler.staging import Stages, row_dot, row_sum
from probgraph.compiler.summand import summed
from probgraph.graph import Array, Program, Tensor
from probgraph.native import Design, Fold, Product, RowLoop, Work
from probgraph.runtime import Compiled
from probgraph.runtime.codegen import generate

Map: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
# The instructions of each node; None for one that runs in NumPy.
_Lengths: TypeAlias = dict[Tensor, int | None]

# With more columns nearly all the work is in the Gram matrix, where BLAS is as quick.
_WIDEST_DESIGN = 64
# The seconds saved on a row for each node, and for each of its instructions.
_SAVED_BY_NODE, _SAVED_BY_INSTRUCTION = 2.5e-10, 1.7e-10
# The same for each design, and for each column of a dense one or for an index.
_SAVED_BY_DESIGN, _SAVED_BY_COLUMN, _SAVED_BY_INDEX = 3e-9, 3e-9, 1e-8
# The C library is slow at these, so their instructions save twice as much.
_SLOW_IN_NUMPY = (ops.log1p, ops.expm1)
# A block of about so many instructions runs much longer than a thread takes to wake. None needs
# fewer rows than the second number, which also suits the nodes that run in NumPy.
_IN_A_BLOCK, _SHORTEST_BLOCK = 6 * 10**7, 2**16
# The instructions around the elementwise ones: for a fold, a column and an array, and for a product
# with a dense design or with an index.
_IN_A_FOLD, _IN_A_COLUMN, _IN_AN_ARRAY, _IN_A_PRODUCT, _IN_A_SCATTER = 10, 10, 30, 150, 40


class Block(NamedTuple):
    """What the data stage leaves of a block for the rows stage."""

    designs: Sequence[Array]
    arrays: Sequence[Array]


class BlockTotals(NamedTuple):
    """A block's checks, its moving totals, and the derivatives that go through a design."""

    checks: Sequence[Array]
    totals: Sequence[Array]
    by_design: Sequence[Array]


class FusedRows:
    """Gives what `block_totals` gives, added over blocks. Nothing is compiled until it is needed.

    Attributes:
        is_possible: Whether it can be called.
        saving: About how many seconds it saves on each row.
        instructions: About how many it takes.
    """

    def __init__(self, stages: Stages) -> None:
        program, first = stages.rows.program, len(stages.positions)
        start = len(stages.scalars.program.outputs[stages.scalars.sections[2]])
        stop = start + len(stages.predictors)
        self._scalars, self._arrays = program.inputs[:start], program.inputs[stop:]
        sizes = map(len, stages.predictors)
        self._designs = list(map(Design, program.inputs[start:stop], sizes, stages.is_index))
        totals, checks, rows = (program.outputs[each] for each in stages.rows.sections)
        given = set(program.inputs)

        design = dict(enumerate(self._designs, first))
        self._asked = [
            Product(design.get(key[0]) if key[1:] else None, row, design[key[-1]], len(key))
            for key, row in zip(stages.row_keys, rows, strict=True)
        ]
        products = [_as_fused(each) for each in self._asked if not _is_sparse(each)]
        folds = {x: fold for x in _between(given, program.outputs) if (fold := _fold(x))}
        needed = [*rows, *(x for fold in folds.values() for x in fold.factors)]
        lengths = {x: native.instructions(x) for x in _between(given, needed)}
        self._parts, arrays = self._split(lengths, needed)
        stored = list(dict.fromkeys(each.weight for each in filter(_is_sparse, self._asked)))
        self._last = Work(self._scalars, arrays, self._designs, stored, [*folds.values()], products)

        # The checks compare the folds with scalars, and with extremes of each block's data.
        used = {y for x in _between({*given, *folds}, checks) for y in x.inputs}
        self._extremes = [at for at, x in enumerate(self._arrays) if x in used]
        inputs = (*self._scalars, *folds, *(self._arrays[at] for at in self._extremes))
        self._finish, self._totals = Program(inputs, (*totals, *checks)), len(totals)

        columns = [each.size for each in self._designs if not each.is_index]
        self.is_possible = bool(needed) and max(columns, default=0) <= _WIDEST_DESIGN
        self.saving = _saving(self._last, lengths)
        self.instructions = _instructions(self._last, lengths, 1 + len(self._parts))

    def longest_block(self, count: int) -> int:
        """The most of so many rows that a block should have. Two blocks are the least to share."""
        longest = 0 if self._parts else min(_IN_A_BLOCK // self.instructions, count // 2 + 1)
        return max(longest, _SHORTEST_BLOCK)

    def _split(
        self, lengths: _Lengths, needed: Sequence[Tensor]
    ) -> tuple[list[tuple[Work, Program]], list[Tensor]]:
        """Each turn of machine code with NumPy's after it, and the arrays that they all leave."""
        # Machine code has the even turns, and NumPy the odd ones.
        turns = {each.symbol: 0 for each in self._designs}
        for node, length in lengths.items():
            latest = max(turns.get(x, -1) for x in node.inputs)
            turns[node] = latest + (latest + (length is None)) % 2
        used = {*needed, *(x for node in lengths for x in node.inputs)}
        arrays, parts = [x for x in self._arrays if x in used], []
        for turn in sorted({each for each in turns.values() if each % 2}):
            nodes = [x for x in lengths if turns[x] == turn]
            stored = [*{y: None for x in nodes for y in x.inputs if turns.get(y, -1) % 2 == 0}]
            outputs = [x for x in nodes if not x._parts]
            program = Program((*self._scalars, *arrays, *stored), tuple(outputs))
            parts.append((Work(self._scalars, arrays, self._designs, stored), program))
            arrays = arrays + outputs
        return parts, arrays

    @cached_property
    def _compiled(self) -> tuple[list[tuple[RowLoop | None, Compiled]], RowLoop, Compiled]:
        parts = [(RowLoop(x) if x.stored else None, generate(y)) for x, y in self._parts]
        return parts, RowLoop(self._last), generate(self._finish)

    def start(self) -> None:
        """Begin to compile, which goes on beside whatever precedes the first call."""
        _ = self._compiled

    def __call__(
        self,
        scalars: Sequence[Array],
        betas: Sequence[Array],
        order: int,
        blocks: Sequence[Block],
        mapper: Map,
    ) -> BlockTotals:
        _, last, finish = self._compiled
        numbers = np.concatenate([np.array(scalars, float), *betas])
        results = mapper(partial(self._on_block, scalars, numbers, order), blocks)
        folds, products = last.added([totals for totals, _ in results])
        extremes = (np.array([x.arrays[at] for x in blocks]) for at in self._extremes)
        found = finish(*scalars, *folds, *extremes)
        fused, sparse = iter(products), iter(summed([others for _, others in results]))
        asked = (each for each in self._asked if each.order <= order)
        by_design = [next(sparse) if _is_sparse(x) else _as_asked(next(fused), x) for x in asked]
        checks = [each.all() for each in found[self._totals :]]
        totals = np.reshape(found[: self._totals], (-1, len(blocks))).sum(-1)
        return BlockTotals(checks, totals.tolist(), by_design)

    def _on_block(
        self, scalars: Sequence[Array], numbers: Array, order: int, block: Block
    ) -> tuple[Array, list[Any]]:
        """The totals of machine code, and the sparse products."""
        parts, last, _ = self._compiled
        values = dict(zip(self._arrays, block.arrays, strict=True))

        def run(loop: RowLoop) -> Array:
            arrays = [values[x] for x in loop.work.arrays]
            stored, totals = loop(numbers, arrays, block.designs, order)
            values.update(zip(loop.work.stored, stored, strict=True))
            return totals

        for (loop, function), (_, program) in zip(parts, self._parts, strict=True):
            if loop is not None:
                run(loop)
            found = function(*scalars, *(values[x] for x in program.inputs[len(scalars) :]))
            values.update(zip(program.outputs, found, strict=True))
        totals = run(last)
        designs = dict(zip(self._designs, block.designs, strict=True))
        return totals, [
            crossed(designs[left], values[weight], designs[right], (left.size, right.size))
            for left, weight, right, _ in filter(_is_sparse, self._asked)
            if left and order == 2
        ]


def _saving(work: Work, lengths: _Lengths) -> float:
    """The seconds saved on a row, as measured on two cores with vectors of four doubles."""
    weighted = sum((length or 0) * (1 + (x.op in _SLOW_IN_NUMPY)) for x, length in lengths.items())
    seconds = (weighted + len(work.folds)) * _SAVED_BY_INSTRUCTION
    seconds += (len(lengths) + len(work.folds)) * _SAVED_BY_NODE
    for _, size, is_index in work.designs:
        seconds += _SAVED_BY_DESIGN + (_SAVED_BY_INDEX if is_index else size * _SAVED_BY_COLUMN)
    return seconds


def _instructions(work: Work, lengths: _Lengths, functions: int) -> int:
    """About how many there are in some functions, the last of which does the `work`."""
    each = sum(filter(None, lengths.values())) + _IN_AN_ARRAY * len([*work.arrays, *work.designs])
    each += _IN_A_COLUMN * sum(x.size for x in work.designs if not x.is_index)
    products = sum(_IN_A_SCATTER if x.right.is_index else _IN_A_PRODUCT for x in work.products)
    return each * functions + _IN_A_FOLD * len(work.folds) + products


def _between(given: Collection[Tensor], outputs: Sequence[Tensor]) -> list[Tensor]:
    """The nodes that compute some outputs from what is given, and from constants."""
    order = graph.topological_order(outputs, lambda x: () if x in given else x.inputs)
    return [node for node in order if node.inputs and node not in given]


def _fold(node: Tensor) -> Fold | None:
    by = np.add if node.op in (row_sum, row_dot) else node.attrs.get("by")
    return Fold(np.minimum if by is np.logical_and else by, node.inputs) if by else None


def _is_sparse(asked: Product) -> bool:
    """Whether a product is of two different indexes."""
    left, _, right, _ = asked
    return left is not None and left is not right and left.is_index and right.is_index


def _as_fused(asked: Product) -> Product:
    """With any index on the right. That of an index with itself is only its diagonal."""
    left, weight, right, order = asked
    if left is None or not left.is_index:
        return asked
    return Product(None if left is right else right, weight, left, order)


def _as_asked(found: Array, asked: Product) -> Any:
    """The result of that, in the form that the assembly takes."""
    left, _, right, order = asked
    if left is None:
        return found if order == 1 else found[None]
    if left is right and left.is_index:
        levels = np.arange(left.size)
        return crossed(levels, found, levels, (left.size, left.size))
    return found.T if left.is_index else found
