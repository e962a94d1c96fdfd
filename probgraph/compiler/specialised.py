"""The specialised plan: runs a summand's stages on blocks of rows, and assembles the results."""

import math
from collections.abc import Sequence
from functools import cached_property, partial, reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from probgraph.compiler.assembly import Assembly
from probgraph.compiler.designs import crossed, predicted, projected
from probgraph.compiler.fused import Block, BlockTotals, FusedRows, Map
from probgraph.compiler.staging import staged
from probgraph.compiler.summand import NOT_ASKED, Request, Summand, Sums, summed
from probgraph.graph import Array
from probgraph.runtime import compile_program

# The terms of the value may be this many times their sum, or as large as the second limit,
# before the rounding of sufficient statistics matters.
_CANCELLATION, _HARMLESS_MAGNITUDE = 1e3, 1e6


class Prepared(NamedTuple):
    """What a plan needs of some rows: their number, their fixed totals, and their blocks."""

    rows: int
    totals: Sequence[Array]
    blocks: list[Block]


class SpecialisedPlan:
    """The value, gradient and Hessian in one pass. Raises NoPlan if there is no such plan.

    `block_totals` and `assembly` also serve a batch of sums. Its members then lie along the
    first axis of a block and of its sums, and along the last axis of what is assembled.

    Attributes:
        has_free_hessian: Whether the value alone takes as much work as all three.
    """

    def __init__(self, summand: Summand) -> None:
        self.stages = stages = staged(summand)
        self.assembly = Assembly(stages, stages.size)
        self.has_free_hessian = not (stages.predictors or stages.chain_rule)

    @cached_property
    def fused(self) -> FusedRows:
        """The other back end for the work on blocks."""
        return FusedRows(self.stages)

    def prepare(self, blocks: Sequence[Sequence[Array]], mapper: Map) -> Prepared | None:
        """The data's part of the work; None if the data break an assumption."""
        function = self.stages.data.function
        totals, checks, designs, arrays = self.stages.data.sections
        results = mapper(lambda block: function(*block), blocks)
        sums = summed([each[totals] for each in results])
        if not (all(all(each[checks]) for each in results) and math.isfinite(sum(sums))):
            return None
        kept = [] if self.stages.rows.is_empty else results
        rows = sum(len(block[0]) for block in blocks)
        return Prepared(rows, sums, [Block(each[designs], each[arrays]) for each in kept])

    def admits(self, columns: Sequence[Array]) -> Array:
        """Which rows meet the plan's assumptions about the data."""
        conditions = compile_program(self.stages.assumed)(*columns)
        usual: Array = reduce(np.logical_and, conditions, np.ones(len(columns[0]), bool))
        return usual

    def evaluate(
        self,
        request: Request,
        prepared: Prepared,
        mapper: Map,
        is_native: bool = False,
        slack: float = 1,
    ) -> Sums | None:
        """The sums at a point; None if the reference plan must decide.

        Their terms may cancel `slack` times as much as a value allows.
        """
        stages, chain = self.stages, self.stages.chain_rule
        z = chain.extended(request.z) if chain else request.z
        coefficients, checks, scalars = stages.scalars.sections
        found = stages.scalars.function(*z[stages.positions], np.float64(request.smoothing))
        if not all(found[checks]):
            return None
        betas = [z[positions] for positions in stages.predictors]
        run = partial(self.block_totals, found[scalars], betas, request.order)
        if not prepared.blocks:
            moving = BlockTotals((), (), ())
        elif is_native:
            moving = self.fused(found[scalars], betas, request.order, prepared.blocks, mapper)
        else:
            moving = _added(mapper(run, prepared.blocks))
        if not all(moving.checks):
            return None
        factors = np.array([*found[coefficients], *prepared.totals, *moving.totals])
        sums = self.assembly(factors, moving.by_design)
        if not is_trusted(sums, slack * prepared.totals[0], prepared.rows):
            return None
        if chain and not (sums := chain.pulled_back(request.z, sums, request.order)).is_finite:
            return None
        return sums if request.order == 2 else sums._replace(hessian=NOT_ASKED)

    def block_totals(
        self, scalars: Sequence[Array], betas: Sequence[Array], order: int, block: Block
    ) -> BlockTotals:
        """The work on one block, with the derivatives in predictors up to an order."""
        stages, designs = self.stages, block.designs
        if order == 2 and designs:
            # A copy that stays in the cache is quicker than one kept for the whole fit.
            designs = [np.ascontiguousarray(each) for each in designs]
        totals, checks, rows = stages.rows.sections
        found = stages.rows.function(*scalars, *map(predicted, designs, betas), *block.arrays)
        results, first = [], len(stages.positions)
        shapes = self.assembly.design_shapes
        for key, shape, row in zip(stages.row_keys, shapes, found[rows], strict=True):
            if len(key) > order:
                break
            right = designs[key[-1] - first]
            if len(key) == 1:
                results.append(projected(right, shape[-1], row))
            elif key[0] < first:
                results.append(projected(right, shape[-1], row)[..., None, :])
            else:
                results.append(crossed(designs[key[0] - first], row, right, shape))
        return BlockTotals(found[checks], found[totals], results)


def _added(blocks: Sequence[BlockTotals]) -> BlockTotals:
    if len(blocks) == 1:
        return blocks[0]
    checks, totals, by_design = zip(*blocks, strict=True)
    return BlockTotals([*chain(*checks)], summed(totals), summed(by_design))


def is_trusted(sums: Sums, weight: Array, rows: Array | int) -> Array:
    """Whether the sums over some rows are finite, and have lost little by cancellation."""
    size = sums.magnitude
    is_harmless = (size <= _HARMLESS_MAGNITUDE) & (size * rows <= _HARMLESS_MAGNITUDE * weight)
    trusted: Array = is_harmless | (size < _CANCELLATION * (abs(sums.value) + weight))
    return trusted
