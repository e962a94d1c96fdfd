"""The rows stage and its products with the designs, as one loop of machine code.

Nodes without a native form run in NumPy. A further loop then comes before them, and stores their
inputs. Each loop computes again whatever else it needs, which is quicker than fetching it.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from probgraph import graph, native
from probgraph.compiler.designs import crossed
from probgraph.compiler.staging import Stages, row_dot, row_sum
from probgraph.compiler.summand import summed
from probgraph.graph import Array, Program, Tensor, constant_op
from probgraph.native import Design, Fold, Product, RowLoop, Work
from probgraph.runtime import Compiled
from probgraph.runtime.codegen import generate

Map: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]

# With more columns nearly all the work is in the Gram matrix, where BLAS is as quick.
_WIDEST_DESIGN = 64
# The seconds saved on a row for each instruction, and for each column of a design.
_SAVED_BY_INSTRUCTION, _SAVED_BY_COLUMN = 2.5e-10, 4e-9
# The instructions around the elementwise ones: for a fold, a column, an array and a product.
_IN_A_FOLD, _IN_A_COLUMN, _IN_AN_ARRAY, _IN_A_PRODUCT = 10, 10, 30, 150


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
    """Gives what `block_totals` gives, added over blocks. Nothing is compiled until it is called.

    Attributes:
        is_possible: Whether it can be called.
        saving: About how many seconds it saves on each row.
        instructions: About how many it takes.
    """

    def __init__(self, stages: Stages) -> None:
        program, first = stages.rows.program, len(stages.positions)
        count = len(stages.scalars.program.outputs[stages.scalars.sections[2]])
        scalars, symbols = program.inputs[:count], program.inputs[count:][: len(stages.predictors)]
        self._arrays = program.inputs[count + len(symbols) :]
        designs = list(map(Design, symbols, map(len, stages.predictors), stages.is_index))
        totals, checks, rows = (program.outputs[each] for each in stages.rows.sections)
        given = set(program.inputs)
        order = graph.topological_order(program.outputs, lambda x: () if x in given else x.inputs)
        folds = {x: fold for x in order if x not in given and (fold := _fold(x))}
        self._keys = {
            key: (
                designs[key[0] - first] if key[1:] and key[0] >= first else None,
                row,
                designs[key[-1] - first],
            )
            for key, row in zip(stages.row_keys, rows, strict=True)
        }
        products = {key: x for key, each in self._keys.items() if (x := _product(*each, len(key)))}
        self._fused_keys = list(products)
        unfused = [row for key, (_, row, _) in self._keys.items() if key not in products]

        needed = [*rows, *(x for fold in folds.values() for x in fold.factors)]
        nodes = graph.topological_order(needed, lambda x: () if x in given else x.inputs)
        sizes = {
            x: native.instructions(x) for x in nodes if not (x in given or x.op is constant_op)
        }
        # Machine code has the even turns, and NumPy the odd ones.
        turns = dict.fromkeys(nodes, -1) | dict.fromkeys(symbols, 0)
        for node, size in sizes.items():
            latest = max(turns[x] for x in node.inputs)
            turns[node] = latest + (latest + (size is None)) % 2
        known = [x for x in self._arrays if x in turns]

        def work(stored: Sequence[Tensor], *totals: Any) -> Work:
            arrays = [x for x in known if x.dtype != object]
            return Work(scalars, arrays, designs, list(dict.fromkeys(stored)), *totals)

        self._parts: list[tuple[Work, Program]] = []
        for turn in sorted({turns[x] for x, size in sizes.items() if size is None}):
            outputs = [x for x in sizes if turns[x] == turn]
            before = work([y for x in outputs for y in x.inputs if turns[y] % 2 == 0])
            self._parts.append(
                (before, Program((*scalars, *known, *before.stored), tuple(outputs)))
            )
            known += outputs
        self._last = work(unfused, list(folds.values()), list(products.values()))
        # The checks compare the folds with scalars, and with extremes of each block's data.
        ends = graph.topological_order(
            checks, lambda x: () if x in given or x in folds else x.inputs
        )
        self._extremes = [at for at, x in enumerate(self._arrays) if x in set(ends)]
        inputs = (*scalars, *folds, *(self._arrays[at] for at in self._extremes))
        self._finish, self._totals = Program(inputs, (*totals, *checks)), len(totals)

        elementwise, columns = (
            sum(filter(None, sizes.values())),
            [x.size for x in designs if not x.is_index],
        )
        self.is_possible = bool(needed) and max(columns, default=0) <= _WIDEST_DESIGN
        saved = (elementwise + len(folds)) * _SAVED_BY_INSTRUCTION
        self.saving = saved + (sum(columns) + len(products)) * _SAVED_BY_COLUMN
        each_loop = elementwise + _IN_A_COLUMN * sum(columns) + _IN_AN_ARRAY * len(known + designs)
        totalling = _IN_A_FOLD * len(folds) + _IN_A_PRODUCT * len(products)
        self.instructions = each_loop * (1 + len(self._parts)) + totalling

    @cached_property
    def _compiled(self) -> tuple[list[tuple[RowLoop | None, Compiled]], RowLoop, Compiled]:
        parts = [(RowLoop(x) if x.stored else None, generate(y)) for x, y in self._parts]
        return parts, RowLoop(self._last), generate(self._finish)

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
        totals, unfused = zip(
            *mapper(partial(self._on_block, scalars, numbers, order), blocks), strict=True
        )
        folds, products = last.added(totals)
        extremes = (np.array([x.arrays[at] for x in blocks]) for at in self._extremes)
        found = finish(*scalars, *folds, *extremes)
        fused, others = dict(zip(self._fused_keys, products, strict=True)), iter(summed(unfused))
        by_design = [
            _as_asked(fused[key], left, right, len(key)) if key in fused else next(others)
            for key, (left, _, right) in self._keys.items()
            if len(key) <= order
        ]
        checks = [each.all() for each in found[self._totals :]]
        return BlockTotals(checks, [each.sum() for each in found[: self._totals]], by_design)

    def _on_block(
        self, scalars: Sequence[Array], numbers: Array, order: int, block: Block
    ) -> tuple[Array, list[Any]]:
        parts, last, _ = self._compiled
        values = dict(zip(self._arrays, block.arrays, strict=True))

        def run(loop: RowLoop, work: Work) -> Array:
            arrays = [values[x] for x in work.arrays]
            stored, totals = loop(numbers, arrays, block.designs, order)
            values.update(zip(work.stored, stored, strict=True))
            return totals

        for (work, program), (loop, function) in zip(self._parts, parts, strict=True):
            if loop is not None:
                run(loop, work)
            found = function(*scalars, *(values[x] for x in program.inputs[len(scalars) :]))
            values.update(zip(program.outputs, found, strict=True))
        totals, designs = (
            run(last, self._last),
            dict(zip(self._last.designs, block.designs, strict=True)),
        )
        return totals, [
            crossed(designs[left], values[row], designs[right], (left.size, right.size))
            for key, (left, row, right) in self._keys.items()
            if left and key not in self._fused_keys and len(key) <= order
        ]


def _fold(node: Tensor) -> Fold | None:
    by = np.add if node.op in (row_sum, row_dot) else node.attrs.get("by")
    return by and Fold(np.minimum if by is np.logical_and else by, node.inputs)


def _product(left: Design | None, row: Tensor, right: Design, order: int) -> Product | None:
    """None for that of two indexes, which is sparse."""
    if left is None or not left.is_index:
        return Product(left, row, right, order)
    if left is right:
        return Product(None, row, right, order)
    return None if right.is_index else Product(right, row, left, order)


def _as_asked(found: Array, left: Design | None, right: Design, order: int) -> Any:
    """The result of `_product`, in the form that the assembly takes."""
    if left is None:
        return found if order == 1 else found[None]
    if left is right and left.is_index:
        levels = np.arange(left.size)
        return crossed(levels, found, levels, (left.size, left.size))
    return found.T if left.is_index else found
