"""Arrays with one entry per row, wherever they lie: in memory, in a file, or in Dask."""

from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from probgraph.extras import require
from probgraph.graph import Array
from probgraph.pickling import Stored

# A NumPy array, which may be memory-mapped, a Dask array, or MappedEnds.
Column: TypeAlias = Any


class MappedEnds(Stored):
    """The other end of each value in a file, worked out only for the rows that are read."""

    ndim, dtype = 1, np.dtype(np.float64)

    def __init__(self, values: Array, seen: Array, end: float) -> None:
        self._values, self._seen, self._end = values, seen, np.float64(end)
        self.shape, self.size, self.nbytes = values.shape, values.size, 8 * values.size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, rows: Any) -> Array:
        return np.where(self._seen[rows], self._values[rows], self._end)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


def is_dask(value: object) -> bool:
    """Whether a value is a Dask collection, decided without importing Dask."""
    return hasattr(value, "__dask_graph__")


def computed(columns: list[Column]) -> list[Column]:
    """Dask arrays in memory. They take one run, since two may shuffle their rows differently."""
    if not any(map(is_dask, columns)):
        return columns
    return list(require("dask", "dask").compute(*columns, traverse=False, optimize_graph=False))


def bad_rows(what: str, problem: str, count: int, row: int, value: object, hint: str) -> ValueError:
    rows = "1 row" if count == 1 else f"{count} rows"
    return ValueError(f"{what} has {rows} {problem}; the first is row {row} ({value}). {hint}")


def rows_with(wrong: Array) -> Array:
    """The positions of the rows in which a mask has some true entry."""
    return np.flatnonzero(np.atleast_1d(wrong.any(axis=tuple(range(1, wrong.ndim)))))


def numbered(labels: Array, count: int, what: str) -> tuple[Array, Array]:
    """The distinct labels of `count` rows, sorted if they can be, and the number of each row's."""
    if labels.ndim == 2:
        tuples = map(tuple, labels.tolist())
        labels = labels[:, 0] if labels.shape[1] == 1 else np.fromiter(tuples, object, len(labels))
    if labels.shape != (count,):
        raise ValueError(
            f"{what} must have one label for each of the {count} rows of data, but its shape is "
            f"{labels.shape}."
        )
    distinct, numbers = _unique(labels)
    if (wrong := np.flatnonzero(are_missing(distinct)[numbers])).size:
        hint = "Drop those rows, or give them a label."
        raise bad_rows(what, "with a missing label", len(wrong), wrong[0], labels[wrong[0]], hint)
    return distinct, numbers


def _unique(given: Array) -> tuple[Array, Array]:
    if given.dtype != object:
        return np.unique(given, return_inverse=True)
    distinct = list(dict.fromkeys(given))
    with suppress(TypeError):
        distinct = sorted(distinct)
    places = {label: place for place, label in enumerate(distinct)}
    numbers = np.fromiter(map(places.__getitem__, given), np.intp, len(given))
    return np.fromiter(distinct, object, len(distinct)), numbers


def are_missing(array: Array) -> Array:
    """Where an array has NaN, NaT, None or pandas' NA."""
    if array.dtype != object:
        return np.asarray(array != array)
    if {str}.issuperset(map(type, array.flat)):  # Ten times as quick as asking each.
        return np.zeros(array.shape, bool)
    return np.asarray(np.frompyfunc(_is_missing, 1, 1)(array), bool)


def _is_missing(label: Any) -> bool:
    if isinstance(label, tuple):
        return any(map(_is_missing, label))
    return label is None or type(label).__name__ == "NAType" or bool(label != label)
