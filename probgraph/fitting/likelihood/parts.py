"""Rows of one kind, cut into blocks and ready to be summed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from probgraph.fitting.data.observations import Observations
from probgraph.fitting.data.survey import Kind, kinds_of
from probgraph.fitting.likelihood.formulas import Formulas, Plans, Variant
from probgraph.fitting.likelihood.sums import Request, Sums, total
from probgraph.fitting.likelihood.threads import Mapper
from probgraph.fitting.likelihood.tracing import Setting
from probgraph.graph import Array

# Blocks stay in the processor's cache. Much larger ones would also wake the threads of BLAS,
# which is ruinous on a busy machine.
BLOCK_ROWS = 8192
_ROWS_WORTH_TALLYING = 256


class Part:
    """The rows of one kind in one chunk. `load` gives their plans and columns, again if need be."""

    def __init__(
        self, setting: Setting, load: Callable[[], tuple[Plans, list[Array]]], mapper: Mapper
    ) -> None:
        self._setting, self._load = setting, load
        self._plans, columns = load()
        tuned = self._plans.tuned
        self._prepared = tuned and tuned.prepare(self._cut(columns), mapper)
        if self._prepared is None or len(columns[0]) <= BLOCK_ROWS:
            self._blocks = self._cut(columns)

    @cached_property
    def _blocks(self) -> list[list[Array]]:
        return self._cut(self._load()[1])

    def _cut(self, columns: list[Array]) -> list[list[Array]]:
        if self._setting.mixes_rows or len(columns[0]) <= BLOCK_ROWS:
            return [columns]
        starts = range(0, len(columns[0]), BLOCK_ROWS)
        return [[column[start : start + BLOCK_ROWS] for column in columns] for start in starts]

    @property
    def is_summarised(self) -> bool:
        """Whether an evaluation touches few rows, because of tallies or sufficient statistics."""
        return len(self._prepared.blocks if self._prepared else self._blocks) <= 1

    def arrays(self) -> Iterator[Array]:
        """Every array that the part keeps alive."""
        for designs, arrays in self._prepared.blocks if self._prepared else ():
            yield from (*designs, *arrays)
        for block in vars(self).get("_blocks", ()):
            yield from block

    def evaluate(self, request: Request, mapper: Mapper) -> Sums:
        """The sums over these rows, by the tuned plan if it can vouch for them."""
        tuned = self._plans.tuned
        if tuned and self._prepared and request.directions is None:
            sums = tuned.evaluate(request, self._prepared, mapper)
            if sums is not None:
                return sums
        plain = partial(self._plans.plain.evaluate, self._setting.layout, request)
        return total(mapper(plain, self._blocks))


def parts_of(
    rows: Callable[[], Observations],
    setting: Setting,
    formulas: Formulas,
    variant: Variant,
    mapper: Mapper,
) -> list[Part]:
    """Split a chunk by kind, so that no row computes a branch that it does not use."""
    loaded = [(chunk := rows(), masks := kinds_of(chunk))]

    def load(kind: Kind) -> tuple[Plans, list[Array]]:
        again, kinds = loaded[0] if loaded else (fresh := rows(), kinds_of(fresh))
        plans = formulas.plans(kind, variant, weighted=again.weights is not None)
        columns = columns_for(plans, again, kinds[kind], setting)
        tally = None if setting.mixes_rows else tallied(columns, again.weights is not None)
        return (plans, columns) if tally is None else (formulas.plans(kind, variant, True), tally)

    parts = [Part(setting, partial(load, kind), mapper) for kind in masks]
    loaded.clear()
    return parts


def columns_for(
    plans: Plans, rows: Observations, mask: Array | None, setting: Setting
) -> list[Array]:
    """The inputs of a plan for the rows that a mask selects."""
    columns = [
        np.asarray(rows.covariates[name[0]], setting.covariates[name[0]].dtype)
        if name
        else getattr(rows, field)
        for field, *name in plans.places
    ]
    weights = [] if rows.weights is None else [rows.weights]
    if mask is None and not setting.mixes_rows:
        return columns + weights
    chosen = np.arange(len(rows)) if mask is None else np.flatnonzero(mask)
    if setting.mixes_rows:
        return [*columns, chosen, *(each[chosen] for each in weights)]
    return [column.take(chosen, axis=0) for column in columns + weights]


def tallied(columns: Sequence[Array], weighted: bool) -> list[Array] | None:
    """The distinct rows and then their total weights, if many rows repeat."""
    values, weights = (columns[:-1], columns[-1]) if weighted else (columns, None)
    count = len(values[0])
    if count < _ROWS_WORTH_TALLYING or len(values) > 2:
        return None
    if any(column.ndim > 1 or column.dtype != float for column in values):
        return None
    glimpse = _keys([column[:: max(1, count // 4096)][: count // 4] for column in values])
    glimpse = np.sort(glimpse)
    if np.count_nonzero(glimpse[1:] == glimpse[:-1]) < len(glimpse) / 4:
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
