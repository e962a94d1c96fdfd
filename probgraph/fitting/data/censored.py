"""Observations that are known only to lie in intervals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from probgraph.fitting.data.columns import Column, MappedEnds, as_vector, bad_rows, is_dask

_FLAGS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False, init=False)
class Censored:
    """Rows with `lower < X <= upper`. Equal ends are an exact value; an infinite end is open.

    For counts, "5 or more" is `Censored(4, inf)`. Either end may be one number for all rows.
    """

    lower: Column
    upper: Column

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        ends = _same_length({"lower": lower, "upper": upper})
        vars(self).update(lower=ends[0], upper=ends[1])

    @classmethod
    def right(cls, time: ArrayLike, event: ArrayLike) -> Self:
        """Exact times where `event` is true, and `X > time` where it is false."""
        times, seen = _same_length({"time": time, "event": event})
        return cls(times, _exact_or(times, _flags(seen, "event"), np.inf))

    @classmethod
    def left(cls, value: ArrayLike, detected: ArrayLike) -> Self:
        """Exact values where `detected` is true, and `X <= value` where it is false."""
        values, seen = _same_length({"value": value, "detected": detected})
        return cls(_exact_or(values, _flags(seen, "detected"), -np.inf), values)

    def __len__(self) -> int:
        return len(self.lower)

    def __repr__(self) -> str:
        return f"<Censored data: {len(self)} rows>"


def _same_length(given: dict[str, Any]) -> list[Column]:
    columns = [as_vector(value, f"Censored: {name}") for name, value in given.items()]
    lengths = [len(column) for column in columns if column.ndim]
    if len(set(lengths)) > 1:
        first, second = given
        raise ValueError(
            f"Censored: {first} has {lengths[0]} rows but {second} has {lengths[1]}. "
            "Give both one value per row."
        )
    return [x if x.ndim else np.broadcast_to(x, max(lengths, default=1)) for x in columns]


def _exact_or(values: Column, seen: Column, end: float) -> Column:
    if isinstance(values, np.memmap) and not is_dask(seen):
        return MappedEnds(values, seen, end)
    return np.where(seen, values, np.float64(end))


def _flags(column: Column, name: str) -> Column:
    """The column, if all its values are 0 or 1."""
    if column.dtype == bool:
        return column
    if not is_dask(column):
        pieces = np.array_split(column, 1 + len(column) // _FLAGS_AT_ONCE)
        if all(((piece == 0) | (piece == 1)).all() for piece in pieces):
            return column
    odd = (column != 0) & (column != 1)
    if count := int(odd.sum()):
        row = int(odd.argmax())
        value = column[row].compute() if is_dask(column) else column[row]
        cure = f"Pass a condition, such as {name}=(status == 2)."
        raise bad_rows(
            f"Censored: {name}", "with a value other than 0 or 1", count, row, value, cure
        )
    return column
