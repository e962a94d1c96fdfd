"""How a covariate is shown to a model: as floats, but for the columns that it cannot take so."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from types import EllipsisType
from typing import Any, NoReturn, TypeAlias

import numpy as np

from probgraph.fitting.reading import Input, Levels, in_column
from probgraph.graph import Array, Spec, Tensor, get_default_graph, symbol
from probgraph.graph.sources import placeholder_op
from probgraph.pickling import Stored

# Columns, each as the name of a covariate and a position in it.
_Columns: TypeAlias = frozenset[tuple[str, int]]
_FLOAT, _INTEGER, _BOOLEAN = np.dtype(np.float64), np.dtype(np.int64), np.dtype(bool)


def only_indexes(what: str) -> ValueError:
    return ValueError(
        f"{what} holds text or categories, which can only index, as in effects[group]. Convert it "
        "to numbers, or pass a comparison with one level as a covariate of its own."
    )


class _Codes(np.ndarray[Any, Any]):
    """Positions among levels, which are no quantities to compute with."""

    def __array_finalize__(self, source: object) -> None:
        self.what: str = getattr(source, "what", "")

    def __array_ufunc__(self, *_: Any, **__: Any) -> NoReturn:
        raise only_indexes(self.what)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function not in (np.take, np.shape, np.ndim):
            raise only_indexes(self.what)
        return super().__array_function__(function, types, args, keywords)


class CovariateSymbol(Tensor):
    """The symbol of a covariate that has levels, or columns with dtypes of their own."""

    __slots__ = ("shown", "taken")

    def __init__(self, shown: "Covariate", spec: Spec, name: str) -> None:
        super().__init__(placeholder_op, (), {}, spec, get_default_graph(), name)
        self.shown = shown
        self.taken: dict[Tensor, int] = {}  # The position of each such column in the graph.

    def __getitem__(self, index: Any) -> Tensor:
        chosen = super().__getitem__(index)
        if (position := _column_of(index, self.shape)) in (exact := self.shown.exact or {}):
            chosen = chosen.astype(exact[position])
            self.taken[chosen] = position
        return chosen

    def _compare(self, function: np.ufunc, other: Any) -> Tensor:
        if self.shown.levels:  # A Tensor is unequal to any text, with no sign of that in the graph.
            raise only_indexes(f"covariate {self.name!r}")
        return super()._compare(function, other)


def _column_of(index: Any, shape: Any) -> Any:
    """The position of the one column that an index takes from a matrix, or None."""
    match index:
        case (slice() | EllipsisType(), int() | np.integer() as column) if len(shape) == 2:
            return range(shape[1])[column]
    return None


def _noting_no_axis(name: str) -> Callable[..., Any]:
    def method(self: "Frame", *args: Any, **keywords: Any) -> Any:
        if not args and "axis" not in keywords and self.ndim == 2 and self.shape[1] > 1:
            self.note(name)
        return getattr(np.asarray(self), name)(*args, **keywords)

    return method


class Frame(np.ndarray[Any, Any]):
    """A matrix whose columns can be taken by name, and each in a dtype of its own."""

    names: tuple[str, ...] = ()
    exact: Mapping[int, Array] = {}  # The columns that are not floats.
    note: Callable[[str], None]  # Hears of each reduction that pandas would take by column.

    sum, prod, mean, std, var = map(_noting_no_axis, ["sum", "prod", "mean", "std", "var"])
    min, max, any, all = map(_noting_no_axis, ["min", "max", "any", "all"])

    def __array_finalize__(self, source: object) -> None:
        self.note = getattr(source, "note", lambda _: None)

    def __getitem__(self, index: Any) -> Any:
        plain = np.asarray(self)
        match index:
            case str():
                return self[:, self._position(index)]
            case [str(), *_] if isinstance(index, list):
                plain, index = plain[:, [self._position(name) for name in index]], ...
        if (position := _column_of(index, self.shape)) in self.exact:
            return self.exact[position][index[0]]
        chosen = plain[index]
        if np.ndim(chosen) == 2 and not isinstance(index, tuple):  # A frame in pandas too.
            chosen = chosen.view(Frame)
            chosen.note = self.note
        return chosen

    def _position(self, name: str) -> int:
        if name not in self.names:
            raise KeyError(f"There is no column {name!r}, only {', '.join(self.names)}.")
        return self.names.index(name)


@dataclass(frozen=True)
class Covariate(Stored):
    """How a covariate is shown to a model."""

    dtype: np.dtype[Any]
    names: tuple[str, ...] | None
    # The columns of a matrix of floats that have another dtype when they are taken alone.
    exact: Mapping[int, np.dtype[Any]] | None = None
    levels: Levels | None = None

    def symbol(self, name: str, shape: tuple[int, ...]) -> Tensor:
        spec = Spec(self.dtype, (None, *shape))
        if self.levels and self.names:
            raise TypeError(f"The text in covariate {name!r} needs real arrays.")
        return (
            CovariateSymbol(self, spec, name) if self.levels or self.exact else symbol(spec, name)
        )

    def present(self, name: str, column: Array, doubts: list[str]) -> Array:
        """The column in the right dtype, read-only, and with its names if it has any."""

        def shown(values: Array, dtype: Any, position: int | None) -> Array:
            array = np.asarray(values, dtype).view()
            array.flags.writeable = False
            if position in (self.levels or ()):
                array = array.view(_Codes)
                array.what = self.title(name, position)  # type: ignore[attr-defined]
            return array

        def note(method: str) -> None:
            doubts.append(
                f"The model takes .{method}() over all the cells of covariate {name!r}, where "
                f"pandas goes by column. Give `axis`: .{method}(axis=0) for each column, or "
                "axis=None for all the cells."
            )

        if not (self.names or self.exact) or column.ndim != 2:
            return shown(column, self.dtype, 0)
        exact = {j: shown(column[:, j], dtype, j) for j, dtype in (self.exact or {}).items()}
        if self.levels:  # So that arithmetic on the whole matrix cannot pass for an answer.
            column = np.where(np.isin(range(column.shape[1]), [*self.levels]), np.nan, column)
        frame = shown(column, self.dtype, None).view(Frame)
        frame.names, frame.exact = self.names or (), exact
        frame.note = note if self.names else frame.note
        return frame

    def title(self, name: str, position: int | None) -> str:
        what = f"covariate {name!r}"
        if position is None or not self.exact:
            return what
        return in_column(what, self.names[position] if self.names else position)

    def integers(self, column: Array) -> Iterator[tuple[int, Array]]:
        """The parts of a column that are shown as integers, each after its position."""
        if self.dtype == _INTEGER:
            yield 0, column
        yield from ((j, column[..., j]) for j, x in (self.exact or {}).items() if x == _INTEGER)

    @property
    def has_integers(self) -> bool:
        return self.dtype == _INTEGER or _INTEGER in (self.exact or {}).values()


def as_floats(inputs: Mapping[str, Input]) -> dict[str, Covariate]:
    """The first way to show some covariates, which serves most models."""
    return {name: _shown(each, {}) for name, each in inputs.items()}


def _shown(given: Input, exact: Mapping[int, np.dtype[Any]]) -> Covariate:
    exact, levels = {**exact, **dict.fromkeys(given.levels, _INTEGER)}, given.levels or None
    is_whole = len(exact) == len(_kinds(given)) and len(set(exact.values())) == 1
    if is_whole and not (levels and given.names):
        return Covariate(exact[0], given.names, None, levels)
    return Covariate(_FLOAT, given.names, exact or None, levels)


def _kinds(given: Input) -> str:
    """NumPy's kind for each column that can have a dtype of its own."""
    values = given.values
    has_columns = values.ndim == 2 and (given.names or not given.levels)
    kinds: str = given.kinds or values.dtype.kind * (values.shape[1] if has_columns else 1)
    return kinds if has_columns else values.dtype.kind


def least_exact(
    inputs: Mapping[str, Input],
    failure: Callable[[dict[str, Covariate]], Exception | None],
) -> dict[str, Covariate]:
    """The way to show covariates that a model accepts with the fewest integers and booleans.

    Integers wrap and booleans do not add, so a column is one only if the model fails on floats.
    Floats become integers only in order to index. If no way is accepted, the failure is raised.
    """
    kinds = {(k, j): kind for k, each in inputs.items() for j, kind in enumerate(_kinds(each))}
    floats = frozenset(column for column, kind in kinds.items() if kind == "f")
    wholes = [frozenset(column for column in kinds if column[0] == name) for name in inputs]
    everything: _Columns = frozenset(kinds)

    def way(chosen: _Columns) -> dict[str, Covariate]:
        dtypes = {column: _BOOLEAN if kinds[column] == "b" else _INTEGER for column in chosen}
        return {
            name: _shown(each, {j: dtype for (k, j), dtype in sorted(dtypes.items()) if k == name})
            for name, each in inputs.items()
        }

    @cache
    def error(chosen: _Columns) -> Exception | None:
        return failure(way(chosen))

    declared = everything - floats
    for chosen in (frozenset(), *wholes, declared, everything):
        if error(chosen) is None:
            for part in [*wholes, *(frozenset([x]) for x in sorted(chosen))]:
                chosen = chosen if error(chosen - part) else chosen - part
            if all(isinstance(error(chosen - {x}), IndexError) for x in chosen & floats):
                return way(chosen)
    as_given = error(declared)
    assert as_given is not None
    raise (isinstance(as_given, IndexError) and error(everything)) or as_given
