"""What to call each entry of a parameter, with a frame's column names for its coefficients."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from probgraph.fitting.inference.tables import PLAIN_DIGITS, rounded
from probgraph.fitting.problem import Problem
from probgraph.graph import Array

# For some parameters, a name for each position along the first axis.
AxisNames: TypeAlias = Mapping[str, Sequence[str]]

_PROBED_ROWS, _MOST_PROBED_COLUMNS = 16, 500
_FIRST_SHOWN, _LAST_SHOWN, _MOST_SHOWN = 10, 3, 40


class Entry(NamedTuple):
    """One number of a parameter."""

    name: str
    where: tuple[int, ...]

    def label(self, axis_names: AxisNames) -> str:
        """Such as `scale`, `beta[age]` or `scale_tril[1, 0]`."""
        if not self.where:
            return self.name
        first, *rest = self.where
        shown = axis_names[self.name][first] if self.name in axis_names else first
        return f"{self.name}[{', '.join(map(str, [shown, *rest]))}]"


def entries_called(name: str, params: Mapping[str, Array], axis_names: AxisNames) -> list[Entry]:
    """All the entries of a parameter, or the one with a label."""
    owner = name if name in params else str(name).partition("[")[0]
    parameters_called(owner, params)
    entries = [Entry(owner, where) for where in np.ndindex(params[owner].shape)]
    chosen = [each for each in entries if name in (owner, each.label(axis_names), each.label({}))]
    if not chosen:
        labels = ", ".join(each.label(axis_names) for each in entries[:_FIRST_SHOWN])
        raise ValueError(f"There is no entry {name!r}. Those of {owner} begin: {labels}.")
    return chosen


def parameters_called(names: str | Iterable[str] | None, params: Mapping[str, Array]) -> list[str]:
    """Names of parameters, checked; all of them for None."""
    chosen = [names] if isinstance(names, str) else list(params if names is None else names)
    for name in chosen:
        if name not in params:
            raise ValueError(f"There is no parameter {name!r}. The fit has: {', '.join(params)}.")
    return chosen


def entry_rows(
    name: str,
    estimate: Array,
    stderr: Array,
    limits: Sequence[Array],
    axis_names: AxisNames,
    digits: Callable[[float], int] = lambda _: PLAIN_DIGITS,
) -> Iterator[list[str]]:
    """A table's row for each entry, or for the first and the last entries of a long parameter.

    `digits` says how many to give of an estimate that has no error.
    """
    positions = range(estimate.size)
    hidden = positions[_FIRST_SHOWN:-_LAST_SHOWN] if len(positions) > _MOST_SHOWN else range(0)
    for position in [*positions[: hidden.start], *positions[hidden.stop :]]:
        if hidden and position == hidden.stop:
            yield [f"... {len(hidden):,} more"] + [""] * (2 + len(limits))
        where = tuple(map(int, np.unravel_index(position, estimate.shape)))
        numbers = [float(each[where]) for each in (estimate, stderr, *limits)]
        cells = [rounded(number, numbers[1], digits(number)) for number in numbers]
        yield [Entry(name, where).label(axis_names), *cells]


def coefficient_names(problem: Problem) -> AxisNames:
    """The column names that belong to each parameter whose entries multiply a frame's columns.

    Equal lengths prove nothing, so the model is tried: a coefficient matters when its column is
    not zero, and only then. An intercept may come before the coefficients or after them.
    """
    found: dict[str, Sequence[str]] = {}
    for frame, (_, columns) in problem.setting.covariates.items():
        if not columns or len(columns) > _MOST_PROBED_COLUMNS:
            continue
        for name, start in problem.model.start.items():
            spare = (len(start) if start.ndim else 0) - len(columns)
            for first in dict.fromkeys([0, spare] if spare >= 0 else []):
                if name not in found and _multiplies(problem, name, first, frame):
                    names = [str(position) for position in range(len(start))]
                    names[first : first + len(columns)] = columns
                    found[name] = names
    return found


def _multiplies(problem: Problem, name: str, first: int, frame: str) -> bool:
    """Whether the parameter's entries, from `first` on, go with the frame's columns in order."""
    count = None if problem.setting.mixes_rows else _PROBED_ROWS
    covariates = problem.observations.take(slice(count)).covariates
    start, rows = problem.model.start, len(covariates[frame])

    def matters(column: int, values: Array) -> bool:
        table, nudged = np.array(covariates[frame], float), np.array(start[name])
        table[:, column] = values
        nudged[first + column] += 1e-3 * (1 + abs(nudged[first + column]))
        before, after = (
            problem.law({**start, name: each}, {**covariates, frame: table})._leaves()
            for each in (start[name], nudged)
        )
        pairs = zip(before, after, strict=True)
        return not all(np.array_equal(np.asarray(a.value), np.asarray(b.value)) for a, b in pairs)

    # The model is the user's, and may refuse made-up covariates in any way.
    with suppress(Exception), np.errstate(all="ignore"):
        return all(
            matters(column, np.linspace(0.5, 1, rows)) and not matters(column, np.zeros(rows))
            for column in range(covariates[frame].shape[1])
        )
    return False
