"""Runs a function's plans over rows: tallied, and cut into blocks."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from probgraph import native
from probgraph.compiler.assembly import by_products
from probgraph.compiler.layered import LayeredPlan
from probgraph.compiler.plans import Plans, RowFunction
from probgraph.compiler.specialised import SpecialisedPlan
from probgraph.compiler.summand import NOT_ASKED, Request, Sums, Variant, total
from probgraph.compiler.threads import Mapper, even_pieces
from probgraph.graph import Array
from probgraph.runtime.speculation import LONGEST_DOT

Columns: TypeAlias = list[Array]
Load: TypeAlias = Callable[[], Columns]

# Blocks with wide rows, as in a design or the reference plan, must stay in the processor's cache.
BLOCK_ROWS = LONGEST_DOT
# Others grow with the data, since threads must take turns between one NumPy call and the next.
_LONGEST_BLOCK, _BLOCKS_WANTED = 8 * BLOCK_ROWS, 16
# With fewer rows, sorting costs more than it saves.
_ROWS_WORTH_TALLYING = 256
# With fewer rows in all passes together, no instruction saves what it takes to compile.
_VISITS_WORTH_COMPILING = 250_000
# Rows are tallied if a glimpse, of at most this share and about this many, repeats so often.
_GLIMPSED_SHARE, _GLIMPSED_ROWS, _REPEATED_SHARE = 0.25, 4096, 0.25
# A Hessian needs fewer digits than a value, so its terms may cancel this many times as much.
_SLACK = 1e5


class Workload(NamedTuple):
    """About how many `passes` a fit makes, and the plans that it has already `compiled`.

    A function that sums only some `share` of the rows need only repay that share of loading LLVM.
    """

    passes: float
    compiled: set[SpecialisedPlan]
    share: float = 1

    def is_native(self, plan: SpecialisedPlan, rows: int) -> bool:
        """Whether machine code is to sum some rows."""
        forced, visits = native.forced(), rows * self.passes
        if forced is False or plan.stages.rows.is_empty:
            return False
        if forced or plan in self.compiled:
            return plan.fused.is_possible
        if visits < _VISITS_WORTH_COMPILING or not plan.fused.is_possible:
            return False
        cost = native.compiling_seconds(plan.fused.instructions, 0 if self.compiled else self.share)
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
        self._latest: tuple[object, Sums | None] = None, None
        self.prepared = None
        if plan := plans.quickest:
            self._is_native = False
            if isinstance(plan, SpecialisedPlan) and workload.is_native(plan, count):
                plan.fused.start()
                self._is_native, mapper = True, mapper.for_long_calls
            self._rows_mapper = mapper
            self.prepared = plan.prepare(_blocks(plan, columns, self._is_native), mapper)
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
        if not (plan and self.prepared and request.directions is None):
            return None
        arguments = self.prepared, self._rows_mapper, self._is_native
        if not (isinstance(plan, SpecialisedPlan) and plan.has_free_hessian):
            return plan.evaluate(request, *arguments)
        # A line search asks for the value, and then for the derivatives at the same point.
        point, (latest, sums) = (request.z.tobytes(), request.smoothing), self._latest
        if point != latest:
            sums = plan.evaluate(request._replace(order=2), *arguments)
            self._latest = point, sums
        return sums._replace(hessian=NOT_ASKED) if sums and request.order < 2 else sums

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


def _blocks(
    plan: SpecialisedPlan | LayeredPlan, columns: Columns, is_native: bool
) -> list[Columns]:
    """Some rows, in blocks of the length that suits a plan."""
    if not isinstance(plan, SpecialisedPlan):
        return _cut(columns, BLOCK_ROWS)
    # Each block keeps its totals for all the levels of an index, so it needs more rows than those.
    count, least = len(columns[0]), 2 * plan.stages.size * plan.assembly.is_sparse
    if is_native:
        pieces = even_pieces(count, max(plan.fused.longest_block(count), 2 * least))
        return [[column[rows] for column in columns] for rows in pieces]
    longest = BLOCK_ROWS if plan.stages.predictors else _LONGEST_BLOCK
    length = min(longest, BLOCK_ROWS * (1 + count // (_BLOCKS_WANTED * BLOCK_ROWS)))
    return _cut(columns, max(length, least - least % BLOCK_ROWS))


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
