"""A term's log-likelihood as a function of what the effects add to its predictors."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from probgraph.compiler.derivatives import RowDerivatives
from probgraph.fitting.evaluation import blocks_of
from probgraph.fitting.model import Model
from probgraph.fitting.observations import Observations
from probgraph.graph import Array

# Models with the same graph share their functions, and so these too.
_derivatives = lru_cache(maxsize=16)(RowDerivatives)


class _Block(NamedTuple):
    places: Array | slice
    derivatives: RowDerivatives
    data: list[Array]
    programs: dict[str, Callable[..., Sequence[Array]]]


class Rows:
    """Weighted rows, given the covariates that are `channels`, stacked along the first axis.

    The methods are the programs of `RowDerivatives`, at the coordinates that were last placed.
    """

    def __init__(self, model: Model, rows: Observations, channels: Sequence[str]) -> None:
        self._slots, self._weights = list(model.space.slots.values()), rows.weights
        self._count, self._width, self._size = len(rows), len(channels), model.space.size
        self._blocks, self._coordinates = list[_Block](), list[Array]()
        columns = dict(map(model.compiled.rows, model.kinds))
        for places, function, block in blocks_of(model, rows):
            known = {place: index for index, place in enumerate(columns[function])}
            found = _derivatives(function, tuple(known.get(("covariates", x)) for x in channels))
            is_run = places[-1] - places[0] == len(places) - 1
            span = slice(places[0], places[-1] + 1) if is_run else places
            self._blocks.append(_Block(span, found, [block[i] for i in found.data_places], {}))

    def place(self, z: Array) -> None:
        self._coordinates = [z[slot.span].reshape(slot.shape) for slot in self._slots]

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

    def _run(self, name: str, count: int, shifts: Array, *weights: Array) -> tuple[Array, Array]:
        """A program's gradient in the coordinates, and its last `count` outputs, row by row."""
        gradient, rows = np.zeros(self._size), np.zeros((count, self._count))
        for places, derivatives, data, programs in self._blocks:
            if name not in programs:
                programs[name] = getattr(derivatives, name).bound(data)
            outputs = programs[name](*self._coordinates, *(x[places] for x in (*shifts, *weights)))
            first = len(outputs) - count
            for slot, part in zip(self._slots, outputs[:first], strict=False):
                gradient[slot.span] += np.ravel(part)
            for row, part in zip(rows, outputs[first:], strict=True):
                row[places] = part
        return gradient, rows
