"""Runs a function's plans over rows: tallied and cut into blocks, or in a batch of groups."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from probgraph import native
from probgraph.compiler.assembly import by_products
from probgraph.compiler.plans import Plans, RowFunction
from probgraph.compiler.specialised import SpecialisedPlan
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
# Machine code never waits for the interpreter's lock, so even the two blocks of a sample gain.
_NATIVE_BLOCKS_WORTH_THREADS = 2
# With fewer rows in all passes together, no instruction saves what it takes to compile.
_VISITS_WORTH_COMPILING = 250_000
# Rows are tallied if a glimpse, of at most this share and about this many, repeats so often.
_GLIMPSED_SHARE, _GLIMPSED_ROWS, _REPEATED_SHARE = 0.25, 4096, 0.25
# A Hessian needs fewer digits than a value, so its terms may cancel this many times as much.
_SLACK = 1e5


class Mapper:
    """Like `map`, on up to `workers` threads: the caller's, and others that start when needed.

    With no number of workers, NumPy gets one thread and machine code all the cores.
    """

    def __init__(self, workers: int, fewest_blocks: int = _BLOCKS_WORTH_THREADS) -> None:
        self._workers, self._fewest_blocks = workers, fewest_blocks
        self._pool = ThreadPoolExecutor(workers - 1, "probgraph") if workers > 1 else None

    @cached_property
    def for_native(self) -> "Mapper":
        return self if self._workers else Mapper(_cores(), _NATIVE_BLOCKS_WORTH_THREADS)

    def __call__(self, function: Callable[[Any], _Result], blocks: Sequence[Any]) -> list[_Result]:
        if self._pool is None or len(blocks) < self._fewest_blocks:
            return list(map(function, blocks))
        waiting, results = deque(range(len(blocks))), dict[int, _Result]()

        @np.errstate(all="ignore")
        def work() -> None:
            try:
                for at in _taken(waiting):
                    results[at] = function(blocks[at])
            finally:
                waiting.clear()  # After an error or Ctrl-C, the other threads stop too.

        others = [self._pool.submit(work) for _ in blocks[1 : self._workers]]
        work()
        for each in others:
            if not each.cancel():
                each.result()
        return [results[at] for at in range(len(blocks))]


def _taken(waiting: deque[int]) -> Iterator[int]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workload(NamedTuple):
    """About how many `passes` a fit makes, and the plans that it has already `compiled`."""

    passes: float
    compiled: set[SpecialisedPlan]

    def is_native(self, plan: SpecialisedPlan, rows: int) -> bool:
        """Whether machine code is to sum some rows."""
        forced, visits = native.forced(), rows * self.passes
        if forced is False or plan.stages.rows.is_empty:
            return False
        if forced or plan in self.compiled:
            return plan.fused.is_possible
        if visits < _VISITS_WORTH_COMPILING or not plan.fused.is_possible:
            return False
        cost = native.compiling_seconds(plan.fused.instructions, is_loaded=bool(self.compiled))
        if visits * plan.fused.saving > cost and native.is_available():
            self.compiled.add(plan)
        return plan in self.compiled


class BlockSum:
    """The sum over rows that share their plans.

    Given a way to `reload` the columns, a long one keeps only what its specialised plan needs.
    """

    def __init__(
        self,
        plans: Plans,
        columns: Columns,
        mapper: Mapper,
        workload: Workload,
        reload: Load | None,
    ) -> None:
        self._plans, self._mapper = plans, mapper
        self._count = count = len(columns[0])
        self.prepared = None
        if plan := plans.quickest:
            scalar = plan if isinstance(plan, SpecialisedPlan) else None
            self._is_native = bool(scalar and workload.is_native(scalar, count))
            if scalar and self._is_native:
                scalar.fused.start()
            self._rows_mapper = mapper = mapper.for_native if self._is_native else mapper
            is_narrow = self._is_native or (scalar and not scalar.stages.predictors)
            longest = _LONGEST_BLOCK if is_narrow else BLOCK_ROWS
            length = min(longest, BLOCK_ROWS * (1 + count // (_BLOCKS_WANTED * BLOCK_ROWS)))
            if scalar and scalar.assembly.is_sparse:  # Each block keeps its totals for all levels.
                length = max(length, BLOCK_ROWS * (2 * scalar.stages.size // BLOCK_ROWS))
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

    def quickly(self, request: Request) -> Sums | None:
        """The sums by the specialised plan, if it can vouch for them."""
        plan = self._plans.quickest
        if plan and self.prepared and request.directions is None:
            return plan.evaluate(request, self.prepared, self._rows_mapper, self._is_native)
        return None

    def evaluate(self, request: Request) -> Sums:
        if sums := self.quickly(request):
            return sums
        plan = self._plans.quickest
        is_whole = request.order == 2 and request.directions is None
        if not (is_whole and isinstance(plan, SpecialisedPlan) and plan.assembly.is_sparse):
            return self._by_reference(request)
        # The reference plan would take a pass for each level.
        if prepared := self.prepared:
            sums = plan.evaluate(request, prepared, self._rows_mapper, self._is_native, _SLACK)
            if sums is not None:
                return self._by_reference(request._replace(order=1))._replace(hessian=sums.hessian)
        return by_products(self._by_reference, request, plan.assembly.diagonal)

    def _by_reference(self, request: Request) -> Sums:
        columns = self._reload() if self._reload else self._columns
        blocks = _cut(columns, BLOCK_ROWS) if self._plans.is_separable else [columns]
        evaluate = native.searching()(self._plans.reference.evaluate)
        return total(self._mapper(partial(evaluate, request), blocks))


def block_sums(
    function: RowFunction,
    variant: Variant,
    columns: Columns,
    reload: Load,
    mapper: Mapper,
    workload: Workload,
) -> list[BlockSum]:
    """Prepare the sum over `columns`, which `reload` gives again. Any extra one holds weights."""
    weighted = len(columns) > len(function.columns)
    tally = tallied(columns, weighted) if function.count is None else None
    plans, columns = function.plans(variant, weighted or bool(tally)), tally or columns
    whole = BlockSum(plans, columns, mapper, workload, None if tally else reload)
    if whole.prepared or not plans.quickest:
        return [whole]
    # A few rows that break an assumption need not send all the others to the reference plan.
    usual = plans.quickest.admits(columns)
    if usual.all():
        return [whole]
    masks = filter(np.any, (usual, ~usual))
    return [BlockSum(plans, [x[mask] for x in columns], mapper, workload, None) for mask in masks]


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
