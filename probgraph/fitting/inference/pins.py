"""Ways to hold one entry of a parameter in place while the likelihood is maximised."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields

import numpy as np

from probgraph import ops
from probgraph.autodiff import gradients
from probgraph.control import hessian
from probgraph.fitting.inference.summit import Summit
from probgraph.fitting.layout import Slot
from probgraph.fitting.likelihood.tracing import FLOAT
from probgraph.fitting.search.bounds import Bounds
from probgraph.fitting.search.objective import Objective, Point
from probgraph.graph import Array, Program, Spec, convert_to_tensor, scratch, symbol
from probgraph.parameters import Interval
from probgraph.runtime import compile_program

# Far enough for exp to overflow, which puts a tied entry at an end of its range.
_FAR = 2000.0
# The penalty's curvature, as a multiple of the profile's.
_STIFFNESS = 100.0


class Pin(ABC):
    """One entry, with range `ends`. Its place is its value on an unconstrained scale.

    Attributes:
        span: The coordinates that decide the entry.
    """

    def __init__(self, span: slice, low: float, high: float) -> None:
        self.span, self.ends = span, (float(low), float(high))
        self._bounds = Bounds(np.array([low]), np.array([high]))

    @property
    def is_logarithmic(self) -> bool:
        """Whether places are logarithms or logits."""
        return bool(self._bounds.is_bounded[0])

    def value_at(self, place: float) -> float:
        """The entry at a place."""
        return float(self._bounds.constrain(np.array([place]))[0][0])

    def place_of(self, value: float) -> float:
        """The inverse of `value_at`."""
        return float(self._bounds.unconstrain(np.array([value]))[0])

    @abstractmethod
    def locate(self, u: Array) -> tuple[float, Array]:
        """The entry's place at some unconstrained coordinates, and its gradient in them."""

    @abstractmethod
    def applied(self, objective: Objective, place: float, scale: float) -> Objective:
        """An objective whose maximum is on the profile, at `place` or well within `scale` of it."""


def pin_for(slot: Slot, position: int, summit: Summit) -> Pin:
    """The pin for the entry at a flat position of a parameter."""
    if slot.tie:
        return Tied(slot, position)
    index, bounds = slot.span.start + position, summit.objective.bounds
    size = abs(summit.u[index])
    is_far = size > _FAR and not (bounds.is_bounded[index] or summit.spread[index].any())
    if is_far and summit.reach(np.eye(len(summit.u))[index]) > size / 100:
        return Remote(index, bounds)
    return Held(index, bounds)


class Held(Pin):
    """An entry that is a coordinate, and is simply left out of the search."""

    def __init__(self, index: int, bounds: Bounds) -> None:
        super().__init__(slice(index, index + 1), bounds.low[index], bounds.high[index])
        self._mask = np.arange(len(bounds.low)) == index

    def locate(self, u: Array) -> tuple[float, Array]:
        """The coordinate itself."""
        return float(u[self.span.start]), self._mask.astype(float)

    def applied(self, objective: Objective, place: float, scale: float) -> Objective:
        """The objective in the other coordinates."""
        return objective.holding(np.where(self._mask, place, 0), self._mask)


class Remote(Held):
    """An unbounded coordinate that has run off towards a limit. Its place is its asinh."""

    is_logarithmic = True

    def value_at(self, place: float) -> float:
        """The sinh of a place."""
        return float(np.sinh(place))

    def place_of(self, value: float) -> float:
        """The asinh of a value."""
        return float(np.arcsinh(value))

    def locate(self, u: Array) -> tuple[float, Array]:
        """The asinh of the coordinate."""
        value, slope = super().locate(u)
        return self.place_of(value), slope / np.hypot(1, value)

    def applied(self, objective: Objective, place: float, scale: float) -> Objective:
        """The objective in the other coordinates."""
        return super().applied(objective, self.value_at(place), scale)


class Tied(Pin):
    """An entry that depends on several coordinates, as a share on a simplex does.

    Wherever l(u) - k (h(u) - c)^2 / 2 is greatest, l is greatest among the points with the same
    h. So a penalty of any stiffness k lands exactly on the profile of h, somewhere near c.
    """

    def __init__(self, slot: Slot, position: int) -> None:
        size = slot.span.stop - slot.span.start
        corners = np.concatenate([np.eye(size), np.ones((1, size))])
        extremes = np.array(
            [
                np.ravel(np.asarray(slot.value(corner.reshape(slot.shape))))[position]
                for corner in _FAR * np.concatenate([corners, -corners])
            ]
        )
        extremes = np.where(abs(extremes) > _FAR / 100, extremes * np.inf, extremes)
        super().__init__(slot.span, np.nanmin(extremes), np.nanmax(extremes))
        with scratch():
            raw = symbol(Spec(FLOAT, (size,)))
            entry = ops.reshape(slot.value(ops.reshape(raw, slot.shape)), [-1])[position]
            place = convert_to_tensor(Interval(*self.ends).unconstrain(entry))
            (slope,) = gradients(place, [raw])
            outputs = (place, ops.zeros_like(raw) if slope is None else slope, hessian(place, raw))
            self._derivatives = compile_program(Program((raw,), outputs))

    def locate(self, u: Array) -> tuple[float, Array]:
        """The entry, through the map from its coordinates."""
        return self._expansion(u)[:2]

    def applied(self, objective: Objective, place: float, scale: float) -> Objective:
        """The objective less the penalty."""
        stiffness = _STIFFNESS / scale**2

        def penalty(u: Array) -> tuple[float, Array, Array]:
            here, slope, bend = self._expansion(u)
            pull = stiffness * (here - place)
            curvature = stiffness * np.outer(slope, slope) + pull * bend
            return pull * (here - place) / 2, pull * slope, curvature

        own = {each.name: getattr(objective, each.name) for each in fields(objective) if each.init}
        return _Penalised(**own, penalty=penalty)

    def _expansion(self, u: Array) -> tuple[float, Array, Array]:
        slope, bend = np.zeros(len(u)), np.zeros((len(u), len(u)))
        place, slope[self.span], bend[self.span, self.span] = self._derivatives(u[self.span])
        return float(place), slope, bend


@dataclass(frozen=True, eq=False)
class _Penalised(Objective):
    """An objective less a `penalty`, which comes with its gradient and its Hessian."""

    penalty: Callable[[Array], tuple[float, Array, Array]] = field(kw_only=True)

    def value(self, u: Array) -> float:
        value = super().value(u) - self.penalty(u)[0]
        return value if value == value else -np.inf

    def value_and_gradient(self, u: Array) -> tuple[float, Array]:
        (value, gradient), (cost, slope, _) = super().value_and_gradient(u), self.penalty(u)
        return value - cost, gradient - slope

    def at(self, u: Array) -> Point:
        point, (cost, slope, bend) = super().at(u), self.penalty(u)
        return point._replace(
            value=point.value - cost,
            gradient=point.gradient - slope,
            curvature=point.curvature + bend,
        )

    def curvature_times(self, u: Array, directions: Array) -> Array:
        product: Array = super().curvature_times(u, directions) + self.penalty(u)[2] @ directions
        return product
