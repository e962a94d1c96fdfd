"""Ways to hold one entry of a parameter at a position while the likelihood is maximised."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from probgraph import ops
from probgraph.autodiff import gradients
from probgraph.control import hessian
from probgraph.fitting.space import Slot
from probgraph.graph import Array, Program, Spec, scratch, symbol
from probgraph.optimize import TO_THE_END, Bounds, Objective, Request, Sum, Sums, Unconstrained
from probgraph.runtime import compile_program

# The penalty's curvature, as a multiple of the profile's.
_STIFFNESS = 100.0
# An entry beyond this, with its coordinates at their extremes, has no end on that side.
_UNBOUNDED = 20.0
# Coordinates that put an entry on its end by rounding are drawn in by this factor.
_INWARD = 0.9


class ProfileConstraint(ABC):
    """One entry, with range `ends`, which the coordinates in `span` decide."""

    def __init__(self, span: slice, low: float, high: float) -> None:
        self.span, self.ends = span, (float(low), float(high))
        self._bounds = Bounds(np.array([low]), np.array([high]))

    @property
    def is_logarithmic(self) -> bool:
        """Whether positions are logarithms or logits."""
        return not self._bounds.is_identity

    def value_at(self, position: float) -> float:
        """The entry at a position."""
        return float(self._bounds.constrain(np.array([position]))[0])

    def position_of(self, value: float) -> float:
        """The inverse of `value_at`."""
        return float(self._bounds.unconstrain(np.array([value]))[0])

    @abstractmethod
    def locate(self, u: Array) -> tuple[float, Array]:
        """The entry's position at some unconstrained coordinates, and its gradient in them."""

    @abstractmethod
    def applied(self, objective: Unconstrained, position: float, scale: float) -> Unconstrained:
        """An objective whose maximum is on the profile, well within `scale` of `position`."""


class Held(ProfileConstraint):
    """An entry that is a coordinate, and is simply left out of the search."""

    def __init__(self, index: int, bounds: Bounds) -> None:
        super().__init__(slice(index, index + 1), bounds.low[index], bounds.high[index])
        self._mask = np.arange(len(bounds.low)) == index

    def locate(self, u: Array) -> tuple[float, Array]:
        """The coordinate itself."""
        return float(u[self.span.start]), self._mask.astype(float)

    def applied(self, objective: Unconstrained, position: float, scale: float) -> Unconstrained:
        """The objective in the other coordinates."""
        return objective.restricted(np.where(self._mask, position, 0), self._mask)


class HeldByAsinh(Held):
    """An unbounded coordinate that has diverged towards a limit: position = asinh(value)."""

    is_logarithmic = True

    def value_at(self, position: float) -> float:
        """The sinh of a position."""
        return float(np.sinh(position))

    def position_of(self, value: float) -> float:
        """The asinh of a value."""
        return float(np.arcsinh(value))

    def locate(self, u: Array) -> tuple[float, Array]:
        """The asinh of the coordinate."""
        value, slope = super().locate(u)
        return self.position_of(value), slope / np.hypot(1, value)

    def applied(self, objective: Unconstrained, position: float, scale: float) -> Unconstrained:
        """The objective in the other coordinates."""
        return super().applied(objective, self.value_at(position), scale)


class Penalised(ProfileConstraint):
    """An entry that depends on several coordinates, as a share on a simplex does.

    Wherever l(u) - k (h(u) - c)^2 / 2 is greatest, l is greatest among the points with the same
    position h. So a penalty of any stiffness k lands exactly on the profile, somewhere near c.
    """

    def __init__(self, slot: Slot, index: int) -> None:
        size = slot.span.stop - slot.span.start
        corners = TO_THE_END * np.concatenate([np.eye(size), np.ones((1, size))])
        values = (slot.value(corner.reshape(slot.shape)) for corner in (*corners, *-corners))
        extremes = np.array([np.ravel(np.asarray(each))[index] for each in values])
        extremes = np.where(abs(extremes) > _UNBOUNDED, extremes * np.inf, extremes)
        super().__init__(slot.span, np.nanmin(extremes), np.nanmax(extremes))
        with scratch():
            raw = symbol(Spec(np.dtype(np.float64), (size,)))
            entry = ops.reshape(slot.value(ops.reshape(raw, slot.shape)), [-1])[index]
            (slope,) = gradients(entry, [raw])
            outputs = (entry, ops.zeros_like(raw) if slope is None else slope, hessian(entry, raw))
            self._entry = compile_program(Program((raw,), outputs))

    def locate(self, u: Array) -> tuple[float, Array]:
        """The entry's position, through the map from its coordinates."""
        raw, slope = u[self.span], np.zeros(len(u))
        while self.ends[0] < self.ends[1] and self._entry(raw)[0] in self.ends and raw.any():
            raw = _INWARD * raw
        position, slope[self.span], _ = self._expansion(raw)
        return position, slope

    def applied(self, objective: Unconstrained, position: float, scale: float) -> Unconstrained:
        """The objective less the penalty."""
        every = np.arange(len(objective.bounds.low))
        penalty = _Penalty(self._expansion, position, _STIFFNESS / scale**2)
        parts = [(objective.objective, every), (penalty, every[self.span])]
        return replace(objective, objective=Sum(parts))

    def _expansion(self, raw: Array) -> tuple[float, Array, Array]:
        """The position with its gradient and Hessian; NaN on an end of the range."""
        value, gradient, second = self._entry(raw)
        position = np.nan if value in self.ends else self.position_of(float(value))
        _, rate, bend = self._bounds.expand(np.array([position]))
        slope = gradient / rate
        return position, slope, (second - bend * np.outer(slope, slope)) / rate


class _Penalty(Objective):
    def __init__(
        self,
        expansion: Callable[[Array], tuple[float, Array, Array]],
        goal: float,
        stiffness: float,
    ) -> None:
        self._expansion, self._goal, self._stiffness = expansion, goal, stiffness

    def evaluate(self, request: Request) -> Sums:
        position, slope, second = self._expansion(request.z)
        pull = self._stiffness * (position - self._goal)
        matrix = -self._stiffness * np.outer(slope, slope) - pull * second
        matrix = matrix if request.directions is None else matrix @ request.directions
        return Sums(-pull * (position - self._goal) / 2, 0.0, -pull * slope, matrix)
