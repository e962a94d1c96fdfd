"""A term's log-likelihood as a function of what the effects add to its predictors."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from probgraph.compiler import BLOCK_ROWS, NOT_ASKED, RowFunction, Sums
from probgraph.compiler.derivatives import (
    Bound,
    ReferenceDerivatives,
    RowDerivatives,
    SpecialisedDerivatives,
    Task,
)
from probgraph.compiler.specialised import is_trusted
from probgraph.compiler.summand import NoPlan
from probgraph.fitting.evaluation import blocks_of
from probgraph.fitting.model import Model
from probgraph.fitting.observations import Observations
from probgraph.graph import Array

# With fewer rows, specialised code saves less than it costs to compile.
_ROWS_WORTH_SPECIALISING = BLOCK_ROWS
# It cancels no worse after the coordinates have changed by this share.
_NEARBY = 0.01


@lru_cache(maxsize=32)  # Models with the same graph share their functions, and so these too.
def _derivatives(
    function: RowFunction, places: tuple[int | None, ...], is_special: bool
) -> RowDerivatives | None:
    with suppress(NoPlan):
        return (SpecialisedDerivatives if is_special else ReferenceDerivatives)(function, places)
    return None


class _Block(NamedTuple):
    places: Array | slice
    function: RowFunction
    channels: tuple[int | None, ...]  # Where they lie among its columns.
    columns: list[Array]
    tasks: dict[tuple[Task, bool], Bound | None]


class Rows:
    """Weighted rows, given the covariates that are `channels`, stacked along the first axis.

    The methods are the tasks of `RowDerivatives`, at the coordinates that were last placed.
    """

    def __init__(self, model: Model, rows: Observations, channels: Sequence[str]) -> None:
        self._weights, self._count, self._width = rows.weights, len(rows), len(channels)
        self._size, self._blocks = model.space.size, list[_Block]()
        # Where specialised code was last judged, and whether it is accurate there, once known.
        self._judged: Array = np.full(self._size, np.nan)
        self._is_special: bool | None = False
        self._total, columns = rows.frequencies.sum(), dict(map(model.compiled.rows, model.kinds))
        for places, function, block in blocks_of(model, rows):
            known = {place: index for index, place in enumerate(columns[function])}
            own = tuple(known.get(("covariates", name)) for name in channels)
            is_run = places[-1] - places[0] == len(places) - 1
            span = slice(places[0], places[-1] + 1) if is_run else places
            self._blocks.append(_Block(span, function, own, block[: len(known)], {}))

    def place(self, z: Array) -> None:
        self._z = z[: self._size].copy()
        is_large = self._count > _ROWS_WORTH_SPECIALISING
        if is_large and not np.allclose(self._z, self._judged, _NEARBY, 0):
            self._judged, self._is_special = self._z, None

    def values(self, shifts: Array) -> Array:
        return np.asarray(self._weighted(self._run("values", 1, shifts)[1])[0])

    def expansion(self, shifts: Array) -> tuple[Array, Array, Array]:
        width = self._width
        found = self._weighted(self._run("expansion", 1 + width + width**2, shifts)[1])
        return found[0], found[1 : 1 + width], found[1 + width :].reshape(width, width, -1)

    def third(self, shifts: Array, second: Array) -> Array:
        weights = self._weighted(second.reshape(-1, self._count))
        return self._run("third", self._width, shifts, *weights)[1]

    def gradient(self, shifts: Array, value: float, first: Array, second: Array) -> Array:
        weights = [np.full(self._count, value), *first, *second.reshape(-1, self._count)]
        return self._run("gradient", 0, shifts, *map(self._weighted, weights))[0]

    def plain_gradient(self, shifts: Array, weights: Array) -> tuple[Array, Array]:
        return self._run("plain_gradient", self._width, shifts, self._weighted(weights))

    def _weighted(self, rows: Array) -> Array:
        return rows if self._weights is None else rows * self._weights

    def _run(self, task: Task, count: int, shifts: Array, *weights: Array) -> tuple[Array, Array]:
        """A task's gradient, and its `count` outputs for each row."""
        if self._is_special is None:
            self._is_special = False
            if found := self._attempt("magnitude", True, 2, [*shifts]):
                value, size = self._weighted(found[1]).sum(axis=1)
                sums = Sums(value, size, NOT_ASKED, NOT_ASKED)
                self._is_special = bool(is_trusted(sums, self._total, self._count))
        inputs = [*shifts, *weights]
        found = self._attempt(task, True, count, inputs) if self._is_special else None
        found = found or self._attempt(task, False, count, inputs)
        assert found is not None
        return found

    def _attempt(
        self, task: Task, is_special: bool, count: int, inputs: list[Array]
    ) -> tuple[Array, Array] | None:
        """None if specialised code cannot answer."""
        gradient, rows = np.zeros(self._size), np.zeros((count, self._count))
        for places, function, channels, columns, tasks in self._blocks:
            if (task, is_special) not in tasks:
                derivatives = _derivatives(function, channels, is_special)
                tasks[task, is_special] = derivatives.bound(task, columns) if derivatives else None
            run = tasks[task, is_special]
            if not (found := run and run(self._z, [each[places] for each in inputs])):
                return None
            gradient += found[0]
            for row, part in zip(rows, found[1], strict=True):
                row[places] = part
        if is_special and not np.isfinite(gradient.sum() + rows.sum()):
            return None
        return gradient, rows
