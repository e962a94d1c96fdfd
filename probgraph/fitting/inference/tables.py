"""Tables that print as text or, in a notebook, as HTML, from the same fields."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

_PROSE_WIDTH = 80
_ERROR_DIGITS, PLAIN_DIGITS, _ALL_DIGITS = 3, 6, 17
_WHOLE_PART = re.compile(r"[-<]?\d+")


class Table(NamedTuple):
    """A title, some lines of prose, a grid whose first column holds names, and notes below."""

    title: str
    lead: Sequence[str]
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def text(self) -> str:
        """The table for a terminal."""
        blocks = [[self.title, *_wrapped(self.lead)], self._grid(), _wrapped(self.notes)]
        return "\n\n".join("\n".join(block) for block in blocks if block)

    def html(self) -> str:
        """The table for a notebook."""
        rows = "".join(_html_row("td", row) for row in self.rows)
        grid = f"<table><thead>{_html_row('th', self.header)}</thead><tbody>{rows}</tbody></table>"
        lead = "<br>".join([f"<strong>{escape(self.title)}</strong>", *map(escape, self.lead)])
        notes = "<br>".join(map(escape, self.notes))
        return f"<div><p>{lead}</p>{grid if rows else ''}<p>{notes}</p></div>"

    def _grid(self) -> list[str]:
        if not self.rows:
            return []
        names, *numbers = zip(*self.rows, strict=True)
        width = max(map(len, [self.header[0], *names]))
        columns = [[cell.ljust(width) for cell in [self.header[0], *names]]]
        for heading, cells in zip(self.header[1:], map(_on_the_point, numbers), strict=True):
            width = max(map(len, [heading, *cells]))
            columns.append([cell.rjust(width) for cell in [heading, *cells]])
        head, *body = ("   ".join(line) for line in zip(*columns, strict=True))
        return [head, "-" * len(head), *(line.rstrip() for line in body)]


class Tabular(ABC):
    """A result that prints as a table."""

    @abstractmethod
    def _table(self) -> Table: ...

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()


def _wrapped(paragraphs: Sequence[str]) -> list[str]:
    """Short paragraphs stay whole, and long ones break only between sentences."""
    sentences = [
        re.split(r"(?<=\.) (?=[A-Z])", text) if len(text) > _PROSE_WIDTH else [text]
        for text in paragraphs
    ]
    return [line for lines in sentences for line in lines]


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


def rounded(value: float, error: float, digits: int = PLAIN_DIGITS) -> str:
    """A number to the place of its error's third digit; to `digits` if it has no error."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return f"{value + 0.0:.{min(digits, _ALL_DIGITS)}g}"
    place = _exponent(error) - _ERROR_DIGITS + 1
    leading = _exponent(max(abs(value), error))
    place = max(place, leading - _ALL_DIGITS + 1)
    if place < 4 and leading > -5:
        return f"{value:z.{max(-place, 0)}f}"
    return f"{value:z.{max(_exponent(value) - place, 0)}e}"


def _exponent(value: float) -> int:
    return int(f"{value:.{_ERROR_DIGITS - 1}e}".partition("e")[2])


def p_value_text(p: float) -> str:
    """A probability to three digits."""
    return f"{p:#.3g}" if p >= 1e-300 else "<1e-300"


def counted(count: float, noun: str) -> str:
    """Such as "1 parameter" or "6,115 observations"."""
    return f"{count:,.12g} {noun}{'' if count == 1 else 's'}"
