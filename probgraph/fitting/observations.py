"""All the per-row inputs of a fit, and the ways to visit them in pieces."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from probgraph.compiler.threads import ROWS_IN_A_LONG_CALL, Mapper, even_pieces
from probgraph.extras import require
from probgraph.fitting.arguments import briefly, with_usage
from probgraph.fitting.classes import Categories
from probgraph.fitting.columns import Column, MappedEnds, bad_rows, computed, is_dask
from probgraph.fitting.reading import Input, RowIndex, read, read_vector, scipy_censored
from probgraph.graph import Array
from probgraph.pickling import Stored

_Result = TypeVar("_Result")
_Indexes = dict[str, RowIndex | None]
# A chunk and its temporaries take some tens of megabytes.
_NUMBERS_IN_A_CHUNK, _ROWS_IN_A_CHUNK = 2**22, 2**20
# Each chunk adds serial work to every pass, so data in memory may have this share in one.
_SHARE_IN_A_CHUNK = 0.25
# The most data that are brought into memory unasked.
GATHERED_BYTES = 2**30
_FIELDS = ("lower", "upper", "weights", "low", "high")


@dataclass(frozen=True, eq=False, init=False)
class Censored(Stored):
    """Rows with `lower < X <= upper`. Equal ends are an exact value; an infinite end is open.

    For counts, "5 or more" is `Censored(4, inf)`. Either end may be one number for all rows.

    Examples:
        >>> hours = pg.Censored.right([10.0, 30.0, 60.0], event=[True, True, False])
        >>> hours.upper
        array([10., 30., inf])
        >>> print(f"{pg.fit(dist.Exponential, hours).distribution.mean():.1f}")
        50.0
    """

    lower: Column
    upper: Column

    @with_usage("For times and events, write pg.Censored.right(time, event).")
    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        ends, notes = _same_length({"lower": lower, "upper": upper}, named=2)
        vars(self).update(lower=ends[0], upper=ends[1], **notes)

    @classmethod
    def right(cls, time: ArrayLike, event: ArrayLike) -> Self:
        """Exact times where `event` is true, and `X > time` where it is false."""
        (times, seen), notes = _same_length({"time": time, "event": event})
        return cls._of(times, _exact_or(times, _flags(seen, "event"), np.inf), notes)

    @classmethod
    def left(cls, value: ArrayLike, detected: ArrayLike) -> Self:
        """Exact values where `detected` is true, and `X <= value` where it is false."""
        (values, seen), notes = _same_length({"value": value, "detected": detected})
        return cls._of(_exact_or(values, _flags(seen, "detected"), -np.inf), values, notes)

    @classmethod
    def _of(cls, lower: Column, upper: Column, notes: dict[str, Any]) -> Self:
        return cls._from_stored({"lower": lower, "upper": upper, **notes})

    def __len__(self) -> int:
        return len(self.lower)

    def __repr__(self) -> str:
        return f"<Censored data: {len(self)} rows>"


def _same_length(given: dict[str, Any], named: int = 1) -> tuple[list[Column], dict[str, Any]]:
    """Two columns, with their indexes and the name of the quantity in the first `named`."""
    inputs = {name: read_vector(value, f"Censored: {name}") for name, value in given.items()}
    columns = [each.values for each in inputs.values()]
    lengths = [len(column) for column in columns if column.ndim]
    if len(set(lengths)) > 1:
        first, second = given
        raise ValueError(
            f"Censored: {first} has {lengths[0]} rows but {second} has {lengths[1]}. "
            "Give both one value per row."
        )
    columns = [x if x.ndim else np.broadcast_to(x, max(lengths, default=1)) for x in columns]
    indexes = {f"Censored's {name}": each.index for name, each in inputs.items()}
    names = dict.fromkeys(each.name for each in [*inputs.values()][:named] if each.name)
    return columns, {"_indexes": indexes, "_name": " to ".join(names) or None}


def _exact_or(values: Column, seen: Column, end: float) -> Column:
    """The other end of each row. It is NaN where the value or `seen` is missing."""
    is_mapped = isinstance(values, np.memmap) and not is_dask(seen)
    if is_mapped and not np.isnan(seen.min(initial=0)):
        return MappedEnds(values, seen, end)

    def chosen(rows: slice, out: Array | None = None) -> Column:
        # np.where takes twice as long, since it mispredicts a branch at every other row.
        infinities = (0.5 - seen[rows].astype(np.float32)) * end
        outermost = np.maximum if end > 0 else np.minimum
        return outermost(values[rows].astype(float, copy=False), infinities, out=out)

    if is_dask(values) or is_dask(seen):
        return chosen(slice(None))
    ends = np.empty(len(values))
    for rows in even_pieces(len(ends), ROWS_IN_A_LONG_CALL):
        chosen(rows, out=ends[rows])
    return ends


def _flags(column: Column, name: str) -> Column:
    """The column, if all its values are 0, 1 or missing."""
    if column.dtype == bool:
        return column
    if not is_dask(column):
        pieces = np.array_split(column, 1 + len(column) // _ROWS_IN_A_CHUNK)
        if all(((piece == 0) | (piece == 1)).all() for piece in pieces):
            return column
    odd = (column != 0) & (column != 1) & (column == column)
    if count := int(odd.sum()):
        row = int(odd.argmax())
        value = column[row].compute() if is_dask(column) else column[row]
        hint = f"Pass a condition, such as {name}=(status == 2)."
        raise bad_rows(
            f"Censored: {name}", "with a value other than 0 or 1", count, row, value, hint
        )
    return column


@dataclass(frozen=True, eq=False)
class Observations(Stored):
    """Rows of data."""

    lower: Column  # The values, or with `upper` the lower ends of censored rows.
    upper: Column | None = None  # The upper ends, or None if every row is exact.
    weights: Column | None = None  # Frequencies, or None.
    # The lower end of the truncation window: None, a number, or one per row.
    low: Column | None = None
    high: Column | None = None  # Its upper end.
    # The model's other per-row arguments, by name.
    covariates: Mapping[str, Column] = field(default_factory=dict)
    # The names of each frame's columns, by what messages call the frame.
    column_names: Mapping[str, tuple[str, ...]] | None = None
    name: str | None = None  # That of the column of values, for the axis of a plot.

    def __len__(self) -> int:
        return len(self.lower)

    @cached_property
    def columns(self) -> list[Column]:
        """Everything that has one entry per row."""
        own = [getattr(self, name) for name in _FIELDS]
        return [x for x in own if x is not None and x.ndim] + list(self.covariates.values())

    @property
    def frequencies(self) -> Column:
        """How many times each row counts."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def top(self) -> Column:
        """The upper end of each row, which is its value if it is exact."""
        return self.lower if self.upper is None else self.upper

    @property
    def window(self) -> list[Array]:
        """The two ends of each row's truncation window."""
        ends = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        return [np.broadcast_to(end, len(self)) for end in ends]

    @property
    def nbytes(self) -> int:
        return sum(int(column.nbytes) for column in self.columns)

    @cached_property
    def is_remote(self) -> bool:
        """Whether some column is a Dask array."""
        return any(map(is_dask, self.columns))

    @property
    def is_mapped(self) -> bool:
        """Whether some column lies in a file."""
        return any(isinstance(column, np.memmap) for column in self.columns)

    def with_columns(self, change: Callable[[Column], Column]) -> Self:
        """A copy with `change` applied to each of `columns`, in their order."""
        own = [getattr(self, name) for name in _FIELDS]
        changed: list[Any] = [x if x is None or not x.ndim else change(x) for x in own]
        changed.append({name: change(x) for name, x in self.covariates.items()})
        changed += [self.column_names, self.name]
        return type(self)(*changed)

    def outline(self) -> Self:
        """The same columns, without rows."""
        return self.with_columns(lambda column: np.empty((0, *column.shape[1:])))

    def take(self, rows: slice | Array) -> Self:
        """Some rows in memory, with everything but the covariates in float64."""
        if self.is_remote:
            return self.with_values(computed([x[rows] for x in self.columns])).loaded()
        taken = self.with_columns(lambda column: np.asarray(column[rows]))
        other = [k for k in _FIELDS if (x := getattr(taken, k)) is not None and x.dtype != float]
        if not other:
            return taken
        floats = {name: getattr(taken, name).astype(float) for name in other}
        return replace(taken, **floats | _on_limits(taken))

    def with_values(self, columns: Iterable[Column]) -> Self:
        """A copy in which `columns` are others."""
        remaining = iter(columns)
        return self.with_columns(lambda _: next(remaining))

    def loaded(self) -> Self:
        return self.take(slice(None))

    def in_memory(self, what: str) -> Self:
        """The same, for work that is refused if they are too large."""
        return self.small(what).loaded()

    def small(self, what: str) -> Self:
        if self.nbytes > GATHERED_BYTES:
            raise ValueError(
                f"{what} works in memory, on up to 1 GiB of data, but these take "
                f"{self.nbytes / 2**30:.1f} GiB. Fit a sample of the rows for it."
            )
        return self

    def chunks(self) -> list[slice]:
        """Ranges of rows that are small enough to work on in memory."""
        if self.is_remote:
            sizes = next(filter(is_dask, self.columns)).chunks[0]
            edges = list(itertools.accumulate(sizes, initial=0))
        else:
            width = sum(column.size for column in self.columns) // len(self)
            share = 0 if self.is_mapped else math.ceil(_SHARE_IN_A_CHUNK * len(self))
            step = min(max(_ROWS_IN_A_CHUNK, share), _NUMBERS_IN_A_CHUNK // max(width, 1)) or 1
            edges = [*range(0, len(self), step), len(self)]
        return [slice(start, stop) for start, stop in itertools.pairwise(edges) if stop > start]

    def map_chunks(self, function: Callable[..., _Result], *arguments: Any) -> list[_Result]:
        """`function(rows, first_row, *arguments)` for each chunk, run where the chunk lies."""
        if not self.is_remote:
            return [function(self.take(rows), rows.start, *arguments) for rows in self.chunks()]
        dask = require("dask", "dask")
        outline = self.outline()
        job = dask.delayed(_Job(function, outline, arguments), traverse=False)
        pairs = zip(self.chunks(), self._delayed_chunks, strict=True)
        tasks = [dask.delayed(_Job.run)(job, rows.start, *pieces) for rows, pieces in pairs]
        return list(dask.compute(*tasks))

    def map_pieces(self, function: Callable[[Self, int], _Result], workers: int) -> list[_Result]:
        """The same on threads, with chunks that are cut further so as to stay in the cache."""
        if self.is_remote or len(self) <= ROWS_IN_A_LONG_CALL:
            return self.map_chunks(function)
        pieces = even_pieces(len(self), min(ROWS_IN_A_LONG_CALL, self.chunks()[0].stop))
        mapper = Mapper(workers).for_long_calls
        return mapper(lambda rows: function(self.take(rows), rows.start), pieces)

    @cached_property
    def _delayed_chunks(self) -> list[tuple[Any, ...]]:
        from_array = require("dask.array", "dask").from_array
        sizes = tuple(rows.stop - rows.start for rows in self.chunks())

        def aligned(column: Column) -> Any:
            layout = (sizes, *column.shape[1:])
            return column.rechunk(layout) if is_dask(column) else from_array(column, layout)

        # Optimised apart, columns would each repeat the work that they share, such as a shuffle.
        pieces = (aligned(x).to_delayed(optimize_graph=False).ravel() for x in self.columns)
        return list(zip(*pieces, strict=True))

    def sample(self, size: int, seed: int) -> Self:
        """About `size` rows drawn evenly at random, with their weights, in memory."""
        if len(self) <= size and not self.is_remote:
            return self.loaded()
        if (size, seed) not in self._samples:
            self._samples[size, seed] = self._drawn(size, seed)
        return self._samples[size, seed]

    @cached_property
    def _samples(self) -> dict[tuple[int, int], Self]:
        """The guess and the start of the search ask for the same one, which may take a pass."""
        return {}

    def _drawn(self, size: int, seed: int) -> Self:
        if not self.is_remote:
            return self.take(_stratified(len(self), size, seed))
        parts = self.map_chunks(_sample_chunk, size / len(self), seed)
        return self.with_values(map(np.concatenate, zip(*(x.columns for x in parts), strict=True)))

    def points(self) -> Array:
        """One representative value for each row of a table in memory."""
        if self.upper is None:
            return np.asarray(self.lower)
        lower = np.where(np.isfinite(self.lower), self.lower, self.upper)
        upper = np.where(np.isfinite(self.upper), self.upper, lower)
        return np.asarray(np.divide(lower, 2) + np.divide(upper, 2))


def loaded_together(tables: list[Observations], labels: Column) -> tuple[list[Observations], Any]:
    """Some rows in memory, and labels that stay paired with them."""
    columns = iter(computed([*(column for rows in tables for column in rows.columns), labels]))
    return [rows.with_values(columns).loaded() for rows in tables], next(columns)


@np.errstate(over="ignore")
def _on_limits(rows: Observations) -> dict[str, Any]:
    """The ends in float64, where any that only rounding puts outside its window is on the limit."""
    ends = {k: x for k, x in (("lower", rows.lower), ("upper", rows.upper)) if x is not None}
    moved: dict[str, Array] = {}
    for limit, is_beyond in ((rows.low, np.less), (rows.high, np.greater)):
        if limit is None or rows.lower.shape[1:] not in ((), (1,)):
            continue
        floats = [x.dtype for x in (*ends.values(), limit) if x.dtype.kind == "f"]
        narrow = min(floats, key=lambda dtype: dtype.itemsize, default=np.dtype(float))
        limit = np.reshape(limit, (-1, *rows.lower.shape[1:]))
        for name, end in ends.items() if narrow.itemsize < np.dtype(float).itemsize else ():
            wide = moved.get(name, end.astype(float))
            is_same = (end.astype(narrow) == limit.astype(narrow)) & np.isfinite(end)
            moved[name] = np.where(is_same & is_beyond(wide, limit), limit, wide)
    return moved


def _stratified(count: int, size: int, seed: int) -> Array:
    """One row at random from each of `size` equal stretches, so that no order is mistaken."""
    jitter = np.random.default_rng(seed).random(size)
    return np.minimum(((np.arange(size) + jitter) * (count / size)).astype(np.intp), count - 1)


def _sample_chunk(rows: Observations, first: int, share: float, seed: int) -> Observations:
    size = int(np.ceil(share * len(rows)))
    return rows if size >= len(rows) else rows.take(_stratified(len(rows), size, seed + first))


class _Job:
    """A function to run on each Dask chunk. Being opaque, it is shipped and not searched."""

    def __init__(self, function: Any, outline: Observations, arguments: tuple[Any, ...]) -> None:
        self._function, self._outline, self._arguments = function, outline, arguments

    def run(self, first: int, *columns: Array) -> Any:
        rows = self._outline.with_values(columns).loaded()
        with np.errstate(all="ignore"):
            return self._function(rows, first, *self._arguments)


@dataclass(eq=False)
class Gathered(Stored):
    """Rows, and what their containers said about them."""

    rows: Observations
    covariates: dict[str, Input]
    indexes: _Indexes  # Of each argument that has rows, by what messages call it.
    categories: Categories | None = None  # Of the data.

    def with_covariates(self, covariates: Mapping[str, Any]) -> Self:
        """The same with more covariates, as a user holds them."""
        if not covariates:
            return self
        added = {name: read(x, f"covariate {name!r}", {}) for name, x in covariates.items()}
        titled = {f"covariate {name!r}": x for name, x in added.items()}
        _require_rows(titled, len(self.rows))
        names = {
            **(self.rows.column_names or {}),
            **{k: x.names for k, x in titled.items() if x.names},
        }
        columns = {**self.rows.covariates, **{name: x.values for name, x in added.items()}}
        rows = replace(self.rows, covariates=columns, column_names=names or None)
        indexes = self.indexes | {what: x.index for what, x in titled.items()}
        return replace(self, rows=rows, covariates=self.covariates | added, indexes=indexes)


def gather(data: Any, weights: Any, truncation: Any, covariates: Mapping[str, Any]) -> Gathered:
    """Convert what a user passed to `fit`, and check that the lengths agree."""
    inputs: dict[str, Input] = {}
    categories = None
    if blocks := scipy_censored(data):
        lower, upper = np.concatenate(blocks).T.copy()
        is_sorted = sum(len(block) > 0 for block in blocks) > 1
        indexes: _Indexes = {"data": RowIndex((), is_sorted)} if is_sorted else {}
    elif isinstance(data, Censored):
        lower, upper, indexes = data.lower, data.upper, vars(data).get("_indexes", {})
    else:
        inputs["data"], categories = Categories.read(data)
        lower, upper, indexes = inputs["data"].values, None, {}
    if lower.ndim == 0:
        raise ValueError(f"data must have one row per observation, but it is {lower}. Use a list.")
    if lower.size == 0:
        raise ValueError(f"data is empty: its shape is {lower.shape}. Pass at least one row.")
    if truncation is not None and (not hasattr(truncation, "__len__") or len(truncation) != 2):
        raise ValueError(
            f"truncation must be a pair (low, high), but it is {briefly(truncation)}. "
            "Write None for an open end, as in (entry, None) for delayed entry."
        )
    low, high = (None, None) if truncation is None else truncation
    given = {"weights": weights, "truncation low": low, "truncation high": high}
    own = {what: read_vector(x, what) for what, x in given.items() if x is not None}
    inputs |= {what: x for what, x in own.items() if x.values.ndim or what == "weights"}
    _require_rows(inputs, len(lower))
    weights, low, high = (own[what].values if what in own else None for what in given)
    names = {what: x.names for what, x in inputs.items() if x.names} or None
    name = inputs["data"].name if "data" in inputs else getattr(data, "_name", None)
    window = _end(low, min), _end(high, max)
    rows = Observations(lower, upper, weights, *window, {}, names, name)
    indexes = indexes | {what: x.index for what, x in inputs.items()}
    return Gathered(rows, {}, indexes, categories).with_covariates(covariates)


def _require_rows(inputs: Mapping[str, Input], count: int) -> None:
    for what, each in inputs.items():
        if each.values.shape[:1] != (count,):
            found = f"{len(each.values)} rows" if each.values.ndim else "a single value"
            raise ValueError(
                f"{what} has {found} but data has {count} rows. Give it one row per "
                "observation; a constant of the model belongs in `fixed`."
            )


def _end(column: Column | None, outermost: Callable[..., float]) -> Column | None:
    """One end of the window, or None if it is open."""
    if column is None or column.ndim:
        return column
    value = np.asarray(column)[()]
    # A float32 limit of 10.7 may stand for its own value, or for the decimal that it prints as.
    limit = outermost(float(value), float(str(value) if value.dtype.kind == "f" else value))
    return None if limit == outermost(-np.inf, np.inf) else np.float64(limit)
