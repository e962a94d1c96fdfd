"""How results hand out their numbers: read-only, as JSON data, and as tables of text or HTML."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from html import escape
from itertools import accumulate
from typing import Any, NamedTuple, NoReturn, Self, TypeVar, cast

import numpy as np

from probgraph.extras import require
from probgraph.fitting.labels import AxisNames, ByLabel, Entry, entries_of
from probgraph.graph import Array
from probgraph.pickling import State, Stored

_Item = TypeVar("_Item")
Rows = Sequence[Sequence[str]]

_PROSE_WIDTH = 80
# The digits of an error, of a number that has none, and of a float.
_ERROR_DIGITS, _PLAIN_DIGITS, _ALL_DIGITS = 3, 6, 17
# A number is written out unless it would end in this many zeros, or begin with more.
_MOST_ZEROS = 4
# A parameter with more entries than the last of these shows only its first and last few.
_FIRST_SHOWN, _LAST_SHOWN, _MOST_SHOWN = 10, 3, 40
# A smaller one is about to underflow, and is shown as a bound.
_LEAST_P_VALUE = 1e-300
_WHOLE_PART = re.compile(r"[-<]?\d+")


class Frozen(Stored, dict[str, _Item]):
    """A dict that cannot be changed, with arrays that cannot either."""

    def __init__(self, values: Mapping[str, _Item] | Iterable[tuple[str, _Item]] = ()) -> None:
        super().__init__({name: read_only(value) for name, value in dict(values).items()})

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("A result cannot be changed. Take a copy with dict(...).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __repr__(self) -> str:
        if self and all(isinstance(each, Tabular) for each in self.values()):
            return "\n\n".join(f"{name!r}:\n{each!r}" for name, each in self.items())
        return super().__repr__()

    def _stored_state(self) -> State:
        return dict(self)

    @classmethod
    def _from_stored(cls, state: State) -> Self:
        return cls(state)


class Labelled(ByLabel, Frozen[Array]):
    """The same for a regression's numbers, in which a coefficient's label is a key too."""


def read_only(value: _Item) -> _Item:
    """For an array, a copy that cannot be written to; a NumPy scalar if it has no axes."""
    if not isinstance(value, np.ndarray):
        return value
    copy = value.copy()
    copy.flags.writeable = False
    return cast(_Item, copy if copy.ndim else copy[()])


def by_name(flat: Array, like: Mapping[str, Array]) -> dict[str, Array]:
    """The last axis of `flat`, which runs over all the entries of `like`, split by parameter."""
    pieces, start = {}, 0
    for name, value in like.items():
        piece = flat[..., start : start + value.size]
        pieces[name], start = piece.reshape(flat.shape[:-1] + value.shape), start + value.size
    return pieces


def plain(value: object) -> Any:
    """Dicts, lists, text and numbers only. JSON has no NaN or infinity, so those become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def labels_of(axis_names: AxisNames, name: str, shape: tuple[int, ...]) -> list[str]:
    return [each.label(axis_names) for each in entries_of(name, shape)]


def labels_by_name(axis_names: AxisNames, like: Mapping[str, Array]) -> dict[str, Any]:
    """An item "labels" for a result's dict, if some parameter's entries have names."""
    labels = {name: labels_of(axis_names, name, x.shape) for name, x in like.items()}
    return {"labels": labels} if axis_names else {}


def data_frame(columns: Mapping[str, Any], index: Any, index_name: str) -> Any:
    """A pandas frame."""
    pandas = require("pandas", "formula")
    if isinstance(index, np.ndarray) and index.dtype.kind == "f":
        index = index.astype(np.result_type(index, np.float32))  # pandas has no index of float16.
    return pandas.DataFrame(columns, pandas.Index(index, name=index_name, tupleize_cols=False))


def entry_frame(axis_names: AxisNames, columns: Mapping[str, Mapping[str, Array]]) -> Any:
    """A frame with a row for each entry, from columns that are arrays by a parameter's name."""
    like = next(iter(columns.values()))
    labels = [x for name, value in like.items() for x in labels_of(axis_names, name, value.shape)]
    flat = {k: np.concatenate([[], *map(np.ravel, x.values())]) for k, x in columns.items()}
    return data_frame(flat, labels, "parameter")


class Table(NamedTuple):
    """A title, some lines of prose, a grid whose first column holds names, and notes below."""

    title: str
    lead: Sequence[str]
    header: Sequence[str]
    rows: Rows
    notes: Sequence[str] = ()

    def text(self) -> str:
        blocks = [[self.title, *_wrapped(self.lead)], self._grid(), _wrapped(self.notes)]
        return "\n\n".join("\n".join(block) for block in blocks if block)

    def html(self) -> str:
        rows = "".join(_html_row("td", row) for row in self.rows)
        grid = f"<table><thead>{_html_row('th', self.header)}</thead><tbody>{rows}</tbody></table>"
        lead = "<br>".join([f"<strong>{escape(self.title)}</strong>", *map(escape, self.lead)])
        notes = "<br>".join(map(escape, self.notes))
        # Without these classes, a notebook typesets whatever lies between two dollar signs.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}<p>{lead}</p>{grid if rows else ''}<p>{notes}</p></div>"

    def _grid(self) -> list[str]:
        if not self.rows:
            return []
        labels, *numbers = zip(*self.rows, strict=True)
        # A line break or a tab in a level's name would break the grid.
        names = ["".join(x if x.isprintable() else repr(x)[1:-1] for x in each) for each in labels]
        width = max(map(len, [self.header[0], *names]))
        columns = [[cell.ljust(width) for cell in [self.header[0], *names]]]
        for heading, cells in zip(self.header[1:], map(_on_the_point, numbers), strict=True):
            width = max(map(len, [heading, *cells]))
            columns.append([cell.rjust(width) for cell in [heading, *cells]])
        head, *body = ("   ".join(line) for line in zip(*columns, strict=True))
        return [head, "-" * len(head), *(line.rstrip() for line in body)]


class Summary(str):
    """A table as text, which a terminal and a notebook show as a table."""

    html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html

    @classmethod
    def of(cls, table: Table) -> Self:
        summary = cls(table.text())
        summary.html = table.html()
        return summary


class Tabular(Stored, ABC):
    """A result that prints as a table."""

    @abstractmethod
    def _table(self) -> Table: ...

    @abstractmethod
    def to_frame(self) -> Any:
        """Its numbers, unrounded, as a pandas frame."""

    def summary(self) -> str:
        """Its table, as text."""
        return Summary.of(self._table())

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()


class Record(Tabular):
    """A result whose public fields are all that it has to say."""

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain JSON data, with None for NaN."""
        return {name: plain(value) for name, value in vars(self).items() if name[0] != "_"}


def _wrapped(paragraphs: Sequence[str]) -> list[str]:
    """Short paragraphs stay whole, and long ones break only between sentences."""
    split = re.compile(r"(?<=\.) (?=[A-Z])").split
    return [line for x in paragraphs for line in (split(x) if len(x) > _PROSE_WIDTH else [x])]


def _on_the_point(cells: Sequence[str]) -> list[str]:
    """The cells, padded so that their decimal points line up."""
    points = [found.end() if (found := _WHOLE_PART.match(cell)) else len(cell) for cell in cells]
    shifted = [" " * (max(points) - at) + cell for cell, at in zip(cells, points, strict=True)]
    width = max(map(len, shifted))
    return [cell.ljust(width) for cell in shifted]


def _html_row(tag: str, cells: Sequence[str]) -> str:
    sides = ["left"] + ["right"] * (len(cells) - 1)
    pairs = zip(cells, sides, strict=True)
    inside = "".join(f'<{tag} style="text-align:{side}">{escape(x)}</{tag}>' for x, side in pairs)
    return f"<tr>{inside}</tr>"


def rounded(value: float, error: float, digits: int = _PLAIN_DIGITS) -> str:
    """A number to the place of its error's third digit; to `digits` if it has no error."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return f"{value + 0.0:.{min(digits, _ALL_DIGITS)}g}"
    place = _exponent(error) - _ERROR_DIGITS + 1
    leading = _exponent(max(abs(value), error))
    place = max(place, leading - _ALL_DIGITS + 1)
    if place < _MOST_ZEROS and leading >= -_MOST_ZEROS:
        return f"{value:z.{max(-place, 0)}f}"
    return f"{value:z.{max(_exponent(value) - place, 0)}e}"


def _exponent(value: float) -> int:
    return int(f"{value:.{_ERROR_DIGITS - 1}e}".partition("e")[2])


def p_value_text(p: float) -> str:
    return f"{p:#.3g}" if p >= _LEAST_P_VALUE else f"<{_LEAST_P_VALUE}"


def counted(count: float, noun: str) -> str:
    """Such as "1 parameter" or "6,115 observations"."""
    return f"{count:,.12g} {noun}{'' if count == 1 else 's'}"


def entry_rows(
    axis_names: AxisNames,
    *columns: Mapping[str, Array],
    span: Any = (0, 0),
    runs: Mapping[str, list[int]] | None = None,
    further: Callable[[Entry], list[str]] | None = None,
) -> Rows:
    """A table's row for each entry, or for the first and the last entries of a long run of them.

    The columns are the estimates, their errors, and any others; `further` gives more cells. An
    estimate with no error keeps more digits if it lies in a `span` of data with an offset. A
    parameter is one run, unless `runs` has the lengths of several.
    """
    rows = []
    for name, estimate in columns[0].items():
        for position, skipped in _shown((runs or {}).get(name, [estimate.size])):
            rows += [[f"... {skipped:,} more"] + [""] * len(columns)] * bool(skipped)
            entry = Entry(name, tuple(map(int, np.unravel_index(position, estimate.shape))))
            numbers = [float(each[name][entry.where]) for each in columns]
            cells = [rounded(number, numbers[1], _digits(number, *span)) for number in numbers]
            rows.append([entry.label(axis_names), *cells, *(further(entry) if further else [])])
    return rows


def _shown(runs: list[int]) -> Iterator[tuple[int, int]]:
    """The positions to show, each with the number left out before it."""
    for length, stop in zip(runs, accumulate(runs), strict=True):
        positions = range(stop - length, stop)
        hidden = positions[_FIRST_SHOWN:-_LAST_SHOWN] if length > _MOST_SHOWN else range(stop, stop)
        for position in (*range(positions.start, hidden.start), *range(hidden.stop, stop)):
            yield position, len(hidden) * (position == hidden.stop)


def _digits(value: float, least: float, most: float) -> int:
    width = most - least
    is_offset = 0 < width < abs(value) and least - width <= value <= most + width
    return _PLAIN_DIGITS + (int(math.log10(abs(value) / width)) if is_offset else 0)
