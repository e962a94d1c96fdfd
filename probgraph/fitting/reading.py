"""The one reader of a user's containers, which keeps what an array alone would lose.

Frames and columns of pandas, Polars and Arrow go through narwhals. No library is imported here
before the user has imported it, and narwhals only for what is not a number, a list or an array.
"""

import datetime
import importlib
import inspect
import math
import sys
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from probgraph.extras import require
from probgraph.fitting.columns import Column, MappedEnds, are_missing, bad_rows, rows_with
from probgraph.fitting.limits import require_room
from probgraph.graph import Array, Tensor
from probgraph.pickling import State, Stored

# By the position of a column, its distinct values in order. What is no frame is one column.
Levels: TypeAlias = Mapping[int, tuple[Any, ...]]

_PLAIN = np.ndarray, np.generic, int, float, list, tuple
_DATES, _DURATIONS = (
    (datetime.date, datetime.time, np.datetime64),
    (datetime.timedelta, np.timedelta64),
)


@dataclass(frozen=True, eq=False)
class RowIndex(Stored):
    """The labels that pandas or xarray gave some rows. It pickles without either."""

    labels: Any
    is_sorted: bool = False  # Whether SciPy has sorted the rows, so that their order is lost.

    def _stored_state(self) -> State:
        return {**vars(self), "labels": np.asarray(self.labels)}

    def equals(self, other: "RowIndex") -> bool:
        index = importlib.import_module("pandas").Index
        return bool(index(self.labels).equals(index(other.labels)))


@dataclass(eq=False)
class Input(Stored):
    """An argument as an array, and what its container said about it."""

    values: Column
    names: tuple[str, ...] | None = None  # Those of a frame's columns.
    index: RowIndex | None = None
    kinds: str = ""  # NumPy's kind for each column of a frame, before they were stacked.
    # Of the columns that hold positions among their levels.
    levels: Levels = field(default_factory=dict)
    # Of the categorical columns that hold their own numbers.
    categories: Levels = field(default_factory=dict)
    name: str | None = None  # That of a single column.


def as_column(value: Any, what: str) -> Column:
    """Numbers as an array, without copying them if they are one already."""
    return value if _is_ready(value) else read(value, what).values


def read(value: Any, what: str, levels: Levels | None = None) -> Input:
    """Numbers, with NaN for the missing ones.

    Text is refused unless `levels` is given. It is then coded by those, or else by its own.
    """
    if (_is_ready(value) and not levels) or isinstance(value, MappedEnds):
        return Input(value)
    if _is(value, "xarray", "DataArray"):
        labels = value.indexes.get(value.dims[1]) if value.ndim == 2 else None
        names = None if labels is None else tuple(map(str, labels))
        given = read(value.data, what, levels)
        return replace(given, names=names, index=_index(value), name=_name(value))
    if _is(value, "dask.array", "Array") or _is_partitioned(value):
        return _lazy(value, what, levels)
    names, columns = _columns(value, what)
    if not columns:
        return _parsed(_array(value, what), None, what, levels)
    if names is None:
        given = _series(columns[0], what, levels)
        return replace(given, index=_index(value), name=_name(columns[0]))
    parts = [
        _series(column, in_column(what, names[j]), levels and (level_of(levels, j) or {}))
        for j, column in enumerate(columns)
    ]
    return Input(
        np.moveaxis(np.stack([part.values for part in parts]), 0, 1),
        names,
        _index(value),
        "".join(part.values.dtype.kind for part in parts),
        {j: part.levels[0] for j, part in enumerate(parts) if part.levels},
        {j: part.categories[0] for j, part in enumerate(parts) if part.categories},
        None if names[1:] else names[0],
    )


def read_vector(value: Any, what: str) -> Input:
    """One number, or one for each row."""
    given = read(value, what)
    if given.values.ndim < 2:
        return given
    if given.values.shape[1:] != (1,):
        shape = given.values.shape
        raise ValueError(f"{what} must have one number per row, but its shape is {shape}.")
    return replace(given, values=given.values[:, 0])


def read_labels(value: Any, what: str) -> Input:
    """Values of any type, each as it was given. A row of several stands for their tuple."""
    if _is(value, "xarray", "DataArray"):
        return replace(read_labels(value.data, what), index=_index(value))
    if _is(value, "dask.array", "Array"):
        return Input(_with_sizes(value).map_blocks(_unmasked_labels, dtype=value.dtype))
    if _is_partitioned(value):
        parts = value.to_delayed(optimize_graph=False)
        convert = partial(read_labels, what=what)
        return Input(_joined(parts, _described(parts, convert), convert))
    columns = _columns(value, what)[1]
    if len(columns) > 1 or any(getattr(x.dtype, "time_zone", None) for x in columns):
        lists = [np.fromiter(x.to_list(), object, len(x)) for x in columns]
        return Input(np.column_stack(lists), index=_index(value))
    if columns:
        return Input(_values(columns[0]), index=_index(value))
    if isinstance(value, list | tuple):
        kinds = set(map(type, value))  # NumPy would turn a mixture into text, or round it.
        if len(kinds) > 1 or tuple in kinds:
            given = (None if x is np.ma.masked else x for x in value)
            return Input(np.fromiter(given, object, len(value)))
        return Input(np.array(value, object if list in kinds else None))
    return Input(_unmasked_labels(value))


def categories_of(value: Any, what: str) -> tuple[tuple[Any, ...], bool] | None:
    """Those of one categorical column, and whether their order is its own; otherwise None."""
    columns = _columns(value._meta if _is_partitioned(value) else value, what)[1]
    if len(columns) != 1:
        return None
    import narwhals.stable.v2 as nw

    if _is_partitioned(value):
        is_known = value.ndim == 1 and value.dtype == "category" and value.cat.known
        return (tuple(value.cat.categories.tolist()), True) if is_known else None
    if own := _categories(columns[0]):
        return own, True
    is_unordered = columns[0].dtype == nw.Categorical
    return (tuple(sorted(columns[0].drop_nulls().unique())), False) if is_unordered else None


def named_columns(value: Any, what: str) -> dict[str, Any] | None:
    """The columns of a frame or a dict, or the entries of a labelled row. None if it is neither."""
    if _is(value, "xarray", "DataArray"):
        value = value.to_pandas()
    if _is(value, "dask.dataframe", "DataFrame"):
        return {str(key): value[key] for key in value.columns}
    if isinstance(value, Mapping) or _is(value, "pandas", "Series"):
        entries = dict(value.items())
        is_named = any(isinstance(key, str) for key in entries)
        return {str(key): x for key, x in entries.items()} if is_named else None
    names, columns = _columns(value, what)
    return (
        None if names is None else {k: x.to_native() for k, x in zip(names, columns, strict=True)}
    )


def frame_columns(value: Any, what: str) -> dict[str, Any]:
    """The columns of a frame or a dict, each as it is held. Anything else is refused."""
    if value is None or isinstance(value, Mapping):
        return {str(name): column for name, column in (value or {}).items()}
    if _is(value, "pandas", "DataFrame"):
        # A repeated name gives a frame, which is refused if it is used.
        return {str(name): value[name] for name in value.columns}
    if _is(value, "pandas", "Series") or (columns := named_columns(value, what)) is None:
        raise TypeError(
            f"{what} must be a dict by name or a data frame, but it is a {type(value).__name__}. "
            f"Write {what}={{'name': value}}."
        )
    return columns


def mispaired(indexes: Mapping[str, RowIndex | None]) -> list[str]:
    """A message for each other way in which rows are labelled, beside the first argument's.

    The indexes are those of all the arguments that have rows, the data first.
    """
    known = [(what, index) for what, index in indexes.items() if index]
    if known and known[0][1].is_sorted and len(indexes) > 1:
        raise ValueError(
            f"SciPy's CensoredData sorts its rows by their kind of censoring, so {[*indexes][1]} "
            "cannot be paired with them. Use pg.Censored, which keeps their order."
        )
    doubts, seen = [], [index for _, index in known[:1]]
    for what, index in known[1:]:
        if len(index.labels) == len(seen[0].labels) and not any(map(index.equals, seen)):
            seen.append(index)
            doubts.append(
                f"The indexes of {known[0][0]} and {what} differ, but rows are paired by position. "
                "Align them with .loc or .reindex, or pass .to_numpy() if their positions are "
                "right."
            )
    return doubts


def scipy_censored(value: Any) -> list[Array] | None:
    """The rows of `scipy.stats.CensoredData` as pairs of ends, in a block for each kind."""
    if not _is(value, "scipy.stats", "CensoredData"):
        return None
    exact, left, right = value._uncensored, value._left, value._right
    ends = (exact, exact), (-np.inf, left), (right, np.inf), value._interval.T
    return [np.column_stack(np.broadcast_arrays(*pair)) for pair in ends]


def in_column(what: str, name: object) -> str:
    return f"{what} (column {name!r})"


def level_of(levels: Levels, position: int) -> Levels | None:
    """Those of one column of a frame, for reading it alone."""
    return {0: levels[position]} if position in levels else None


def coded(values: Array, levels: tuple[Any, ...], what: str) -> Array:
    """The position of each value among some levels, and NaN for a missing one."""
    places = {level: place for place, level in enumerate(levels)}
    found = (places.get(x, np.nan) for x in values.ravel().tolist())
    codes = np.fromiter(found, float, values.size).reshape(values.shape)
    if np.isnan(codes).any():
        hint = f"The levels are: {', '.join(map(str, levels))}."
        _refuse(values, np.isnan(codes) & ~are_missing(values), what, "with an unknown level", hint)
    return codes


def _is(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_partitioned(value: object) -> bool:
    return _is(value, "dask.dataframe", "DataFrame") or _is(value, "dask.dataframe", "Series")


def _is_ready(value: Any) -> bool:
    return type(value) in (np.ndarray, np.memmap) and value.dtype.kind in "biuf"


def _index(value: Any) -> RowIndex | None:
    if _is(value, "xarray", "DataArray"):
        labels = value.indexes.get(value.dims[0]) if value.ndim else None
        return None if labels is None else RowIndex(labels)
    has_index = _is(value, "pandas", "Series") or _is(value, "pandas", "DataFrame")
    return RowIndex(value.index) if has_index else None


def _name(column: Any) -> str | None:
    return None if column.name in (None, "") else str(column.name)


def _columns(value: Any, what: str) -> tuple[tuple[str, ...] | None, list[Any]]:
    """A frame's names and narwhals series; one series without a name; or nothing."""
    if isinstance(value, _PLAIN):
        return None, []
    import narwhals.stable.v2 as nw

    names = None
    if _is(value, "pandas", "DataFrame"):  # Its names may repeat, which narwhals refuses.
        names, value = value.columns, value.set_axis(range(value.shape[1]), axis=1)
    elif _is(value, "pandas.api.extensions", "ExtensionArray"):
        value = sys.modules["pandas"].Series(value)
    elif _is(value, "pyarrow", "Array"):
        value = sys.modules["pyarrow"].chunked_array([value])
    elif _is(value, "pyarrow", "RecordBatch"):
        value = sys.modules["pyarrow"].table(value)
    found = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(found, nw.LazyFrame):
        raise ValueError(
            f"{what} is a {type(value).__name__}, a query that has not run. Call .collect() once, "
            "and take every argument from its result."
        )
    if isinstance(found, nw.DataFrame):
        return tuple(map(str, found.columns if names is None else names)), [*found.iter_columns()]
    return None, [found] if isinstance(found, nw.Series) else []


def _series(series: Any, what: str, levels: Levels | None) -> Input:
    return _parsed(_values(series), _categories(series), what, levels)


def _categories(series: Any) -> tuple[Any, ...] | None:
    import narwhals.stable.v2 as nw

    # Polars shares the categories of its Categorical among columns, so they have no order.
    if series.dtype == nw.Categorical and not series.implementation.is_polars():
        return tuple(series.cat.get_categories().to_list())
    return tuple(series.dtype.categories) if series.dtype == nw.Enum else None


def _values(series: Any) -> Array:
    values: Array = series.to_numpy()
    if series.dtype.is_numeric() or not series.null_count():
        return values
    # Arrow gives the missing entries of a dictionary the value of some level.
    return np.where(series.is_null().to_numpy(), np.array(None), values.astype(object))


def _array(value: Any, what: str) -> Array:
    if isinstance(value, Tensor):
        raise TypeError(f"{what} must be numbers, but it is {value!r}. Pass its value: .eval().")
    if inspect.ismethod(value):
        raise TypeError(
            f"{what} is the method {value.__name__}, not numbers. For a column of that name, "
            f"write frame[{value.__name__!r}]."
        )
    if _is(value, "scipy.sparse", "sparray") or _is(value, "scipy.sparse", "spmatrix"):
        cure = "A sparse matrix is made dense. Pass a factor as one column, for effects[group]."
        require_room(what, value.shape[-1], math.prod(value.shape[:-1]), cure)
        return np.asarray(value.toarray())
    if isinstance(value, Iterator | Mapping | MappingView | Set):
        hint = "Pass one of its entries." if isinstance(value, Mapping) else "Pass list(...) of it."
        raise ValueError(f"{what} is a {type(value).__name__}, not an array of numbers. {hint}")
    if _has_mask(value):
        _refuse_masked(value, what)
    try:
        array = np.asarray(value)
    except ValueError:
        hint = "Make it rectangular."
        if what == "data" and isinstance(value, tuple) and len(value) == 2:
            hint += " A histogram is pg.Censored(edges[:-1], edges[1:]), with weights=counts."
        raise ValueError(f"{what} has rows of unequal lengths. {hint}") from None
    # NumPy writes the numbers in a list as text if some other entry is.
    return np.array(value, object) if array.dtype.kind in "US" else array


def _has_mask(value: object) -> bool:
    if not isinstance(value, list | tuple):
        return isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value)
    return not {bool, int, float}.issuperset(map(type, value)) and any(map(_has_mask, value))


def _refuse_masked(value: Any, what: str, first: int = 0) -> None:
    if isinstance(value, np.ndarray):
        rows = rows_with(np.ma.getmaskarray(value))
    else:
        rows = np.flatnonzero(list(map(_has_mask, value)))
    raise bad_rows(what, "with masked values", len(rows), first + rows[0], "--", "Drop them.")


def _unmasked_labels(value: Any) -> Array:
    is_masked = np.ma.is_masked(value)
    return np.where(value.mask, np.array(None), value.data) if is_masked else np.asarray(value)


def _sort(entry: object) -> str:
    if isinstance(entry, _DURATIONS):
        return "durations"
    if isinstance(entry, _DATES) or _is(entry, "pandas", "Period"):
        return "dates"
    if isinstance(entry, str | bytes):
        return "text"
    is_number = hasattr(entry, "__float__") and not isinstance(entry, complex | np.complexfloating)
    return "number" if is_number or entry is None else "other"


def _parsed(array: Array, categories: Any, what: str, levels: Levels | None) -> Input:
    """An array of any dtype as numbers. Text is never read as the number that it spells."""
    if levels:
        return Input(coded(array, levels[0], what), levels=levels)
    own = {0: categories} if categories else {}
    if array.dtype.kind in "biuf":
        return Input(array, categories=own)
    is_given = ~are_missing(array)
    examples = {type(x): x for x in array[is_given]}.values() if array.size else []
    sorts = set(map(_sort, examples))
    if sorts <= {"number"} and (array.dtype == object or not array.size):
        values = np.where(is_given, array.astype(object, copy=False), np.nan)
        inferred = np.array(values.tolist()).reshape(values.shape)
        return Input(
            inferred if inferred.dtype.kind in "bi" else values.astype(float), categories=own
        )
    if levels is not None and (categories or sorts == {"text"}):
        found = categories or tuple(sorted(set(array[is_given].tolist())))
        return _parsed(array, None, what, {0: found})
    each = np.reshape([_sort(x) for x in array.flat], array.shape)
    hint = "Subtract an origin and divide by a unit, as in (t - t0) / np.timedelta64(1, 'D')."
    _refuse(array, each == "dates", what, "of dates or other non-numbers", hint)
    hint = "Divide by a unit, as in t / np.timedelta64(1, 'h')."
    _refuse(array, each == "durations", what, "of durations or other non-numbers", hint)
    wrong = (each != "number") & is_given
    hint = "Convert it to numbers first, or compare it with a level, as in column == 'yes'."
    if not array.ndim and sorts == {"text"}:
        hint = f"If that names a column, pass the column itself: frame[{str(array)!r}]."
    _refuse(array, wrong, what, "of text or other non-numbers", hint)
    raise ValueError(f"{what} must be real numbers, but it is {array.dtype}. Convert it.")


def _refuse(array: Array, wrong: Array, what: str, problem: str, hint: str) -> None:
    if (rows := rows_with(wrong)).size:
        first = array[wrong][0]
        shown = repr(str(first)) if isinstance(first, str) else first
        raise bad_rows(what, problem, len(rows), rows[0], shown, hint)


def _lazy(value: Any, what: str, levels: Levels | None) -> Input:
    """A Dask collection, whose every piece is read as it would be in memory."""
    is_array = _is(value, "dask.array", "Array")
    if is_array and value.dtype.kind in "biuf" and not levels:
        meta = np.empty((0,) * value.ndim, value.dtype)
        return Input(_with_sizes(value).map_blocks(_unmasked, what, meta=meta))
    if is_array:
        value = _with_sizes(value).rechunk(dict.fromkeys(range(1, value.ndim), -1))
    # Optimised, each column of a merged frame would get a shuffle, and an order, of its own.
    parts = value.to_delayed(optimize_graph=False)
    parts = list(parts.flat) if is_array else parts
    what = f"A chunk of {what}"
    found = _described(parts, partial(read, what=what, levels=levels))
    inputs = [each for size, each in found if size] or [found[0][1]]
    whole = replace(
        inputs[0],
        levels=_united([x.levels for x in inputs]),
        categories=_united([x.categories for x in inputs]),
    )
    convert = partial(read, what=what, levels=whole.levels or levels)
    return replace(whole, values=_joined(parts, found, convert))


def _with_sizes(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _unmasked(block: Any, what: str, block_info: Any = None) -> Array:
    if np.ma.is_masked(block):
        first = block_info[0]["array-location"][0][0] if block.ndim else 0
        _refuse_masked(block, f"A chunk of {what}", first)
    return np.asarray(block)


def _united(found: Sequence[Levels]) -> Levels:
    """The levels of all the pieces: in their order if they agree, and otherwise sorted."""
    orders = {j: {each[j] for each in found if j in each} for j in set().union(*found)}
    return {j: tuple(sorted(set().union(*x))) if len(x) > 1 else x.pop() for j, x in orders.items()}


def _described(parts: list[Any], convert: Callable[[Any], Input]) -> Sequence[tuple[int, Input]]:
    """The length of each delayed piece, and how it is read, without its rows."""

    def describe(part: Any) -> tuple[int, Input]:
        given = convert(part)
        return len(given.values), replace(given, values=given.values[:0].copy(), index=None)

    dask = require("dask", "dask")
    return list(dask.compute(*map(dask.delayed(describe), parts)))


def _block(convert: Callable[[Any], Input], dtype: np.dtype[Any], part: Any) -> Array:
    return np.asarray(convert(part).values, dtype)


def _joined(parts: list[Any], found: Sequence[tuple[int, Input]], convert: Any) -> Column:
    dask, arrays = require("dask", "dask"), require("dask.array", "dask")
    pieces = [(x, size, each.values) for x, (size, each) in zip(parts, found, strict=True) if size]
    if not pieces:
        return found[0][1].values
    dtype = np.result_type(*{empty.dtype for *_, empty in pieces})
    block = dask.delayed(partial(_block, convert, dtype))
    return arrays.concatenate(
        [
            arrays.from_delayed(block(x), (size, *empty.shape[1:]), dtype)
            for x, size, empty in pieces
        ]
    )
