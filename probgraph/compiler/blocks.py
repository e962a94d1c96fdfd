"""Runs a function's plans over rows: tallied and cut into blocks, or in a batch of groups."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np

from probgraph.compiler.plans import Plans, RowFunction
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
