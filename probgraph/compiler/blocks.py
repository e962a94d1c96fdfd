"""Runs a function's plans over rows: tallied and cut into blocks, or in a batch of groups."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np

from probgraph.compiler.plans import Plans, RowFunction
from probgraph.compiler.specialised import Block, BlockTotals, SpecialisedPlan, is_trusted
from probgraph.compiler.summand import Request, Sums, Variant, total
from probgraph.graph import Array
from probgraph.runtime.speculation import LONGEST_DOT

Columns: TypeAlias = list[Array]
Load: TypeAlias = Callable[[], Columns]
_Result = TypeVar("_Result")

# Blocks with wide rows, as in a design or the reference plan, must stay in the processor's cache.
BLOCK_ROWS = LONGEST_DOT
# Others grow with the data, since threads must take turns between one NumPy call and the next.
_LONGEST_BLOCK, _BLOCKS_WANTED = 8 * BLOCK_ROWS, 16
# With fewer blocks or rows, starting threads or sorting costs more than it saves.
_BLOCKS_WORTH_THREADS, _ROWS_WORTH_TALLYING = 3, 256
# Rows are tallied if a glimpse, of at most this share and about this many, repeats so often.
_GLIMPSED_SHARE, _GLIMPSED_ROWS, _REPEATED_SHARE = 0.25, 4096, 0.25
# Enough to spread the cost of each NumPy call, and still in the processor's cache.
_CELLS_IN_A_BUCKET = 4 * BLOCK_ROWS


class Mapper:
    """Like `map`, on up to `workers` threads, which start when first needed and end with it."""

    def __init__(self, workers: int) -> None:
        self._pool = ThreadPoolExecutor(workers, "probgraph") if workers > 1 else None

    def __call__(self, function: Callable[[Any], _Result], blocks: Sequence[Any]) -> list[_Result]:
        if self._pool is None or len(blocks) < _BLOCKS_WORTH_THREADS:
            return list(map(function, blocks))
        return list(self._pool.map(np.errstate(all="ignore")(function), blocks))


class BlockSum:
    """The sum over rows that share their plans.

    Given a way to `reload` the columns, a long one keeps only what its specialised plan needs.
    """

    def __init__(self, plans: Plans, columns: Columns, mapper: Mapper, reload: Load | None) -> None:
        self._plans, self._mapper = plans, mapper
        self._count = count = len(columns[0])
        self.prepared = None
        if plan := plans.specialised:
            longest = BLOCK_ROWS if plan.stages.predictors else _LONGEST_BLOCK
            length = min(longest, BLOCK_ROWS * (1 + count // (_BLOCKS_WANTED * BLOCK_ROWS)))
            self.prepared = plan.prepare(_cut(columns, length), mapper)
        self._reload = reload if self.prepared and count > BLOCK_ROWS else None
        self._columns = [] if self._reload else columns

    @property
    def is_summarised(self) -> bool:
        """Whether an evaluation touches few rows, because of tallies or sufficient statistics."""
        return self._count <= BLOCK_ROWS or bool(self.prepared and not self.prepared.blocks)

    def arrays(self) -> Iterator[Array]:
        yield from self._columns
        for designs, arrays in self.prepared.blocks if self.prepared else ():
            yield from (*designs, *arrays)

    def evaluate(self, request: Request) -> Sums:
        """The sums, by the specialised plan if it can vouch for them."""
        plan = self._plans.specialised
        if plan and self.prepared and request.directions is None:
            sums = plan.evaluate(request, self.prepared, self._mapper)
            if sums is not None:
                return sums
        columns = self._reload() if self._reload else self._columns
        blocks = _cut(columns, BLOCK_ROWS) if self._plans.is_separable else [columns]
        return total(self._mapper(partial(self._plans.reference.evaluate, request), blocks))


def block_sums(
    function: RowFunction, variant: Variant, columns: Columns, reload: Load, mapper: Mapper
) -> list[BlockSum]:
    """Prepare the sum over `columns`, which `reload` gives again. Any extra one holds weights."""
    weighted = len(columns) > len(function.columns)
    tally = tallied(columns, weighted) if function.count is None else None
    plans, columns = function.plans(variant, weighted or bool(tally)), tally or columns
    whole = BlockSum(plans, columns, mapper, None if tally else reload)
    if whole.prepared or not plans.specialised:
        return [whole]
    # A few rows that break an assumption need not send all the others to the reference plan.
    usual = plans.specialised.admits(columns)
    if usual.all():
        return [whole]
    masks = filter(np.any, (usual, ~usual))
    return [BlockSum(plans, [column[mask] for column in columns], mapper, None) for mask in masks]


def _cut(columns: list[Array], length: int) -> list[list[Array]]:
    """Blocks of up to `length` rows, each one dot product or a whole number of them."""
    count = len(columns[0])
    if count <= LONGEST_DOT:
        return [columns]
    whole = count - count % LONGEST_DOT
    cuts = sorted({*range(0, whole, length), whole, count})
    return [[column[start:stop] for column in columns] for start, stop in pairwise(cuts)]


def tallied(columns: Sequence[Array], weighted: bool) -> list[Array] | None:
    """The distinct rows and then their total weights, if many rows repeat."""
    values, weights = (columns[:-1], columns[-1]) if weighted else (columns, None)
    count = len(values[0])
    if count < _ROWS_WORTH_TALLYING or len(values) > 2:
        return None
    if any(column.ndim > 1 or column.dtype != float for column in values):
        return None
    step, most = max(1, count // _GLIMPSED_ROWS), int(_GLIMPSED_SHARE * count)
    glimpse = np.sort(_keys([column[::step][:most] for column in values]))
    if np.count_nonzero(glimpse[1:] == glimpse[:-1]) < _REPEATED_SHARE * len(glimpse):
        return None
    distinct, totals = _count_keys(_keys(values), weights)
    return [*(part.copy() for part in (distinct.real, distinct.imag)[: len(values)]), totals]


def _keys(values: Sequence[Array]) -> Array:
    """One sortable number for each row of one or two columns."""
    return values[0] if len(values) == 1 else np.stack(values, axis=1).view(np.complex128)[:, 0]


def _count_keys(keys: Array, weights: Array | None) -> tuple[Array, Array]:
    lowest = keys.min()
    if keys.dtype == float and keys.max() - lowest <= len(keys):
        steps = (keys - lowest).astype(np.intp)
        if (steps + lowest == keys).all():
            totals = np.bincount(steps, weights).astype(np.float64)
            seen = np.flatnonzero(totals)
            return seen + lowest, totals[seen]
    if weights is None:
        distinct, counts = np.unique(keys, return_counts=True)
        return distinct, counts.astype(np.float64)
    distinct, groups = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(groups, weights)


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
                self._buckets.append((groups, Block(found[designs], found[arrays])))

    def evaluate(self, groups: Array, z: Array) -> Sums:
        """The sums of some groups at the columns of `z`, with the groups along the last axis."""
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
