"""Runs a specialised plan for many groups of rows at once, each at a point of its own."""

from collections.abc import Iterator, Sequence

import numpy as np

from probgraph.compiler.blocks import BLOCK_ROWS, Columns
from probgraph.compiler.fused import Block, BlockTotals
from probgraph.compiler.specialised import SpecialisedPlan, is_trusted
from probgraph.compiler.summand import Sums
from probgraph.compiler.threads import Mapper
from probgraph.graph import Array

# Enough to spread the cost of each NumPy call, and still in the processor's cache.
_CELLS_IN_A_BUCKET = 4 * BLOCK_ROWS
# A batch has a column for each level of an index. With more, fits are quicker one by one.
_MOST_LEVELS = 32


class BatchedSum:
    """The sums of one function over the rows of each group. Those not to be trusted are NaN.

    The plan is a weighted one. `rows` holds group after group, of the given `sizes`.
    """

    def __init__(self, plan: SpecialisedPlan, rows: Columns, sizes: Array, mapper: Mapper) -> None:
        self._plan, self._sizes, self._mapper, self._buckets = plan, sizes, mapper, []
        stage = self._plan.stages.data
        totals, checks, designs, arrays = stage.sections
        self._totals = np.zeros((totals.stop, len(sizes)))
        for groups, padded in _padded(rows, sizes):
            found = stage.function(*padded)
            holds = _all(found[checks], len(groups))
            self._totals[:, groups] = np.where(holds, found[totals], np.nan)
            if not self._plan.stages.rows.is_empty:
                matrices = list(map(_as_matrix, found[designs], plan.stages.predictors))
                self._buckets.append((groups, Block(matrices, found[arrays])))

    def evaluate(self, groups: Array, z: Array) -> Sums:
        """The sums of some groups at the columns of `z`, with the groups along the last axis."""
        if (chain := self._plan.stages.chain_rule) is None:
            return self._sums(groups, z)
        if not len(groups):
            return Sums(*(np.empty((*[len(z)] * rank, 0)) for rank in (0, 0, 1, 2)))
        sums = self._sums(groups, np.column_stack([chain.extended(point) for point in z.T]))
        members = (Sums(*(field[..., index] for field in sums)) for index in range(len(groups)))
        found = [chain.pulled_back(point, x, 2) for point, x in zip(z.T, members, strict=True)]
        found = [x if x.is_finite else x._replace(value=np.nan) for x in found]
        return Sums(*(np.stack(field, -1) for field in zip(*found, strict=True)))

    def _sums(self, groups: Array, z: Array) -> Sums:
        plan, stages, count = self._plan, self._plan.stages, len(groups)
        coefficients, checks, scalars = stages.scalars.sections
        found = stages.scalars.function(*z[stages.positions], np.float64(0))
        places = np.full(len(self._sizes), -1)
        places[groups] = np.arange(count)

        def sums_of(bucket: tuple[Array, Block]) -> tuple[Array, BlockTotals]:
            asked = places[bucket[0]] >= 0
            at, block = places[bucket[0][asked]], bucket[1]
            if not asked.all():
                block = Block(*([x[asked] for x in section] for section in block))
            betas = [z[np.ix_(positions, at)].T for positions in stages.predictors]
            return at, plan.block_totals([x[at, None] for x in found[scalars]], betas, 2, block)

        ok, moving = _all(found[checks], count), np.zeros((stages.rows.sections[0].stop, count))
        by_design = [np.zeros((*shape, count)) for shape in plan.assembly.design_shapes]
        buckets = [bucket for bucket in self._buckets if places[bucket[0]].max() >= 0]
        for at, (conditions, found_totals, parts) in self._mapper(sums_of, buckets):
            ok[at] &= _all(conditions, len(at))
            moving[:, at] = np.reshape(found_totals, (-1, len(at)))
            for whole, part in zip(by_design, parts, strict=True):
                whole[..., at] = np.moveaxis(part, 0, -1)
        factors = [np.broadcast_to(each, count) for each in found[coefficients]]
        totals = self._totals[:, groups]
        sums = plan.assembly(np.array([*factors, *totals, *moving]), by_design)
        ok &= is_trusted(sums, totals[0], self._sizes[groups])
        return sums._replace(value=np.where(ok, sums.value, np.nan))


def can_batch(plan: SpecialisedPlan) -> bool:
    """Whether no predictor has too many levels for a column each."""
    pairs = zip(plan.stages.predictors, plan.stages.is_index, strict=True)
    is_narrow = all(len(positions) <= _MOST_LEVELS for positions, is_index in pairs if is_index)
    return is_narrow and not plan.assembly.is_sparse


def _as_matrix(design: Array, positions: Array) -> Array:
    """A batch's design, with an index as the indicators of its levels."""
    is_index = design.dtype.kind == "i"
    return 1.0 * (design[:, None] == np.arange(len(positions))[:, None]) if is_index else design


def _padded(columns: Sequence[Array], sizes: Array) -> Iterator[tuple[Array, list[Array]]]:
    """Groups of about one size, with their columns as matrices, padded at a weight of zero."""
    starts = np.cumsum(sizes) - sizes
    waiting = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    while waiting.size:
        width = sizes[waiting[0]]
        groups, waiting = np.split(waiting, [max(1, _CELLS_IN_A_BUCKET // width)])
        steps, lengths = np.arange(width), sizes[groups, None]
        rows = starts[groups, None] + np.minimum(steps, lengths - 1)
        *values, weights = (column.take(rows, axis=0) for column in columns)
        yield groups, [*values, weights * (steps < lengths)]


def _all(conditions: Sequence[Array], count: int) -> Array:
    holds = np.ones(count, bool)
    for condition in conditions:
        holds &= np.ravel(condition).astype(bool)
    return holds
