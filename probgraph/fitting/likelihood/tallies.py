"""Collapses repeated rows into weights."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from probgraph.graph import Array

_ROWS_WORTH_TALLYING = 256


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
