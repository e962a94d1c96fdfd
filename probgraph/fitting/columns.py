"""Arrays with one entry per row, wherever they lie: in memory, in a file, or in Dask."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from probgraph.graph import Array, Tensor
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


def bad_rows(what: str, problem: str, count: int, row: int, value: object, hint: str) -> ValueError:
    rows = "1 row" if count == 1 else f"{count} rows"
    return ValueError(f"{what} has {rows} {problem}; the first is row {row} ({value}). {hint}")


def as_column(value: Any, what: str) -> Column:
    """Numbers as an array, without copying them if they are one already."""
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value
    if isinstance(value, MappedEnds):
        return value
    if isinstance(value, Tensor):
        raise TypeError(f"{what} must be numbers, but it is {value!r}. Pass its value: .eval().")
    if is_dask(value):
        return _dask_column(value, what)
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        masked = np.flatnonzero(np.atleast_1d(value.mask).reshape(max(len(value), 1), -1).any(1))
        raise bad_rows(what, "with masked values", len(masked), masked[0], "--", "Drop them.")
    try:
        array = value if isinstance(value, np.memmap) else np.asarray(value)
    except ValueError:
        raise ValueError(f"{what} has rows of unequal lengths. Make it rectangular.") from None
    return array if array.dtype.kind in "biuf" else _parsed(array, value, what)


def _dask_column(value: Any, what: str) -> Column:
    array = value.to_dask_array(lengths=True) if hasattr(value, "to_dask_array") else value
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{what} must be real numbers, but it is {array.dtype}. Convert it.")
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _parsed(array: Array, original: object, what: str) -> Array:
    """Objects as floats, with NaN for the missing ones. Text is refused, even if it is digits."""
    if array.dtype.kind in "US" and isinstance(original, list | tuple):
        array = np.array(original, object)
    entries = np.atleast_1d(array)
    missing = np.frompyfunc(lambda x: x is None or type(x).__name__ == "NAType", 1, 1)
    numeric = np.frompyfunc(lambda x: hasattr(x, "__float__") and not _is_foreign(x), 1, 1)
    absent = missing(entries).astype(bool) & (array.dtype.kind == "O")
    wrong = ~absent & ~(numeric(entries).astype(bool) & (array.dtype.kind == "O"))
    if wrong.any():
        rows = np.flatnonzero(wrong.reshape(len(wrong), -1).any(1))
        shown, hint = repr(entries[wrong].tolist()[0]), "Convert it to numbers first."
        raise bad_rows(what, "of text or other non-numbers", len(rows), rows[0], shown, hint)
    return np.where(absent, np.nan, entries).astype(np.float64).reshape(array.shape)


def _is_foreign(entry: object) -> bool:
    return isinstance(entry, str | bytes | complex | np.datetime64 | np.timedelta64)


def as_vector(value: Any, what: str) -> Column:
    """One number, or one for each row."""
    column = as_column(value, what)
    if column.ndim == 2 and column.shape[1] == 1:
        return column[:, 0]
    if column.ndim > 1:
        raise ValueError(f"{what} must have one number per row, but its shape is {column.shape}.")
    return column


def column_names(value: object) -> tuple[str, ...] | None:
    """The column names of a pandas, Polars or Dask frame."""
    names = getattr(value, "columns", None)
    return None if names is None else tuple(map(str, names))


class Frame(np.ndarray[Any, Any]):
    """A matrix whose columns can also be taken by name, as from the data frame that it was."""

    names: tuple[str, ...] = ()

    def __getitem__(self, index: Any) -> Any:
        plain = np.asarray(self)
        if isinstance(index, str):
            return plain[:, self._position(index)]
        if isinstance(index, list) and index and isinstance(index[0], str):
            return plain[:, [self._position(name) for name in index]]
        return plain[index]

    def _position(self, name: str) -> int:
        if name not in self.names:
            raise KeyError(f"There is no column {name!r}, only {', '.join(self.names)}.")
        return self.names.index(name)


@dataclass(frozen=True)
class Covariate(Stored):
    """How a covariate is shown to a model."""

    dtype: np.dtype[Any]
    names: tuple[str, ...] | None

    def present(self, column: Array) -> Array:
        """The column in the right dtype, read-only, and with its names if it has any."""
        array = np.asarray(column, self.dtype).view()
        array.flags.writeable = False
        if self.names is None or array.ndim != 2:
            return array
        frame = array.view(Frame)
        frame.names = self.names
        return frame


def numbered(labels: Any, count: int, what: str) -> tuple[Array, Array]:
    """The distinct labels of `count` rows, sorted if they can be, and the number of each row's."""
    given = _as_labels(labels)
    if given.shape != (count,):
        raise ValueError(
            f"{what} must have one label for each of the {count} rows of data, but its shape is "
            f"{given.shape}."
        )
    distinct, numbers = _unique(given)
    is_object = given.dtype == object
    missing = np.frompyfunc(_is_missing, 1, 1)(distinct) if is_object else distinct != distinct
    if (wrong := np.flatnonzero(missing.astype(bool)[numbers])).size:
        hint = "Drop those rows, or give them a label."
        raise bad_rows(what, "with a missing label", len(wrong), wrong[0], given[wrong[0]], hint)
    return distinct, numbers


def _as_labels(groups: Any) -> Array:
    if isinstance(groups, list | tuple):
        kinds = set(map(type, groups))
        if len(kinds) > 1 or tuple in kinds:  # NumPy would turn these into text, or a matrix.
            return np.fromiter(groups, object, len(groups))
    if np.ma.is_masked(groups):
        return np.where(groups.mask, np.array(None), groups.data)
    labels = np.asarray(groups)
    if labels.ndim != 2:
        return labels
    return labels[:, 0] if labels.shape[1] == 1 else _as_labels(list(map(tuple, labels.tolist())))


def _unique(given: Array) -> tuple[Array, Array]:
    if given.dtype != object:
        return np.unique(given, return_inverse=True)
    distinct = list(dict.fromkeys(given))
    with suppress(TypeError):
        distinct = sorted(distinct)
    places = {label: place for place, label in enumerate(distinct)}
    numbers = np.fromiter(map(places.__getitem__, given), np.intp, len(given))
    return np.fromiter(distinct, object, len(distinct)), numbers


def _is_missing(label: Any) -> bool:
    if isinstance(label, tuple):
        return any(map(_is_missing, label))
    return label is None or type(label).__name__ == "NAType" or bool(label != label)
