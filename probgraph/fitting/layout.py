"""Named parameters as one vector of coordinates."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from probgraph.fitting.models import Model, entrywise
from probgraph.graph import Array, Value
from probgraph.parameters import Constraint

# How far inside its set a start on the edge of a simplex is moved.
_NUDGE = 1e-3


class Slot(NamedTuple):
    """Where a parameter lies in the vector.

    The coordinates of a parameter are its own entries, unless they are tied together, as on a
    simplex. Then `tie` is the constraint, and the coordinates are its unconstrained numbers.
    """

    name: str
    span: slice
    shape: tuple[int, ...]
    tie: Constraint | None

    def value(self, coordinates: Value) -> Value:
        """The parameter, from its coordinates in their shape."""
        return coordinates if self.tie is None else self.tie.constrain(coordinates)


class Layout:
    """The slots of a model's free parameters, with the range of each coordinate."""

    def __init__(self, model: Model) -> None:
        self.slots: list[Slot] = []
        self.size = 0
        ranges = []
        for name, start in model.start.items():
            constraint = model.constraints[name]
            interval = entrywise(constraint)
            tie = constraint if interval is None else None
            shape = start.shape if tie is None else np.shape(_untied(tie, start))
            span = slice(self.size, self.size + math.prod(shape))
            self.slots.append(Slot(name, span, shape, tie))
            self.size = span.stop
            ranges.append((-np.inf, np.inf) if interval is None else (interval.low, interval.high))
        self.low, self.high = np.empty(self.size), np.empty(self.size)
        self.is_tied = np.empty(self.size, bool)
        for slot, (low, high) in zip(self.slots, ranges, strict=True):
            self.is_tied[slot.span] = slot.tie is not None
            self.low[slot.span].reshape(slot.shape)[...] = np.asarray(low)
            self.high[slot.span].reshape(slot.shape)[...] = np.asarray(high)

    def split(self, z: Array) -> list[Array]:
        """The coordinates of each parameter, in their shape."""
        return [z[s.span].reshape(s.shape) if s.shape else z[s.span.start] for s in self.slots]

    def params(self, z: Array) -> dict[str, Array]:
        """The parameters at a vector of coordinates."""
        pairs = zip(self.slots, self.split(z), strict=True)
        return {slot.name: np.asarray(slot.value(part))[()] for slot, part in pairs}

    def coordinates(self, params: Mapping[str, Value]) -> Array:
        """The inverse of `params`."""
        z = np.empty(self.size)
        for slot in self.slots:
            value = np.asarray(params[slot.name])
            z[slot.span] = np.ravel(value if slot.tie is None else _untied(slot.tie, value))
        return z

    def label(self, index: int | np.intp) -> str:
        """A coordinate as a user would write it, such as `beta[2]`."""
        slot = next(slot for slot in self.slots if slot.span.start <= index < slot.span.stop)
        if slot.tie is not None or not slot.shape:
            return slot.name
        position = np.unravel_index(index - slot.span.start, slot.shape)
        return f"{slot.name}[{', '.join(map(str, position))}]"


def _untied(tie: Constraint, value: Array) -> Array:
    raw = np.asarray(tie.unconstrain(value))
    if not np.isfinite(raw).all():
        centre = np.asarray(tie.constrain(np.zeros(raw.shape)))
        inside = np.where(
            np.isfinite(value), (1 - _NUDGE) * value + _NUDGE * centre, np.log(_NUDGE)
        )
        raw = np.asarray(tie.unconstrain(inside))
    return raw
