"""The log-likelihood as a function of unconstrained numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from probgraph.fitting.likelihood.sums import Request, Sums
from probgraph.graph import Array

EPSILON = float(np.finfo(np.float64).eps)


class Bounds:
    """Maps the real line onto each coordinate's range, by exp or by a sigmoid."""

    def __init__(self, low: Array, high: Array) -> None:
        self.low, self.high = low, high
        below, above = low > -np.inf, high < np.inf
        self.is_bounded = below | above
        self._between = np.flatnonzero(below & above)
        self._half = np.flatnonzero(below != above)
        self._sign = np.where(below, 1.0, -1.0)[self._half]
        self._end = np.where(below, low, high)[self._half]

    def constrain(self, u: Array) -> tuple[Array, Array, Array]:
        """The coordinates z, with their first and second derivatives in u."""
        z, slope, bend = u.copy(), np.ones(len(u)), np.zeros(len(u))
        if self._half.size:
            slope[self._half] = distance = np.exp(self._sign * u[self._half])
            bend[self._half] = offset = self._sign * distance
            z[self._half] = self._end + offset
        if (both := self._between).size:
            low, high = self.low[both], self.high[both]
            p, q = 1 / (1 + np.exp(-u[both])), 1 / (1 + np.exp(u[both]))
            z[both] = np.where(p < q, low + (high - low) * p, high - (high - low) * q)
            slope[both] = (high - low) * p * q
            bend[both] = slope[both] * (q - p)
        return z, slope, bend

    def unconstrain(self, z: Array) -> Array:
        """The inverse of `constrain`, with a coordinate on or beyond an end moved inside."""
        u = z.copy()
        gap = self._sign * (z[self._half] - self._end)
        u[self._half] = self._sign * np.log(
            np.where(gap > 0, gap, np.maximum(-gap, 1e-2 * (abs(self._end) + (self._end == 0))))
        )
        if (both := self._between).size:
            width = self.high[both] - self.low[both]
            gaps = np.array([z[both] - self.low[both], self.high[both] - z[both]])
            inside = np.log(np.where(gaps > 0, np.minimum(gaps, width), 1e-2 * width))
            u[both] = inside[0] - inside[1]
        return u


class Point(NamedTuple):
    """The objective at `u`.

    `curvature` is minus the Hessian, and `noise` bounds the value's error. `grain` is one ulp of
    the parameters in standard errors, which is what rounding inside the model costs.
    """

    u: Array
    value: float
    gradient: Array
    curvature: Array
    noise: float
    grain: float

    @property
    def is_finite(self) -> bool:
        """Whether the value and both derivatives are."""
        return math.isfinite(self.value + self.gradient.sum() + self.curvature.sum())


@dataclass(frozen=True, eq=False)
class Objective:
    """What the optimizers climb. Use it with NumPy's floating-point warnings off.

    Attributes:
        evaluate: The likelihood, in the bounded coordinates.
        bounds: Their ranges.
        unit: A change of log-likelihood that matters statistically: 1, unless weights are tiny.
        weight: The number of observations.
        softness: How much a softened likelihood is softened.
        anchor: With `free`, the point at which the other coordinates are held.
        free: The positions of the coordinates that vary, if not all do.
    """

    evaluate: Callable[[Request], Sums]
    bounds: Bounds
    unit: float
    weight: float
    softness: float = 0.0
    anchor: Array | None = None
    free: Array | slice = field(default_factory=lambda: slice(None))

    def holding(self, u: Array, held: Array) -> Self:
        """The objective in the coordinates that the mask `held` leaves free."""
        free = np.arange(len(self.bounds.low))[self.free]
        return replace(self, anchor=self.whole(u), free=free[~held])

    def whole(self, u: Array) -> Array:
        """All the unconstrained coordinates, given the free ones."""
        if self.anchor is None:
            return u
        result = self.anchor.copy()
        result[self.free] = u
        return result

    @property
    def is_bounded(self) -> Array:
        """Which free coordinates are logarithms or logits, so that a step of 1 has a meaning."""
        return self.bounds.is_bounded[self.free]

    def _sums(
        self, u: Array, order: int, along: Array | None = None
    ) -> tuple[Sums, Array, Array, Array]:
        z, slope, bend = self.bounds.constrain(self.whole(u))
        directions = None
        if along is not None:
            directions = np.zeros((len(z), along.shape[1]))
            directions[self.free] = slope[self.free, None] * along
        sums = self.evaluate(Request(z, order, directions, self.softness))
        return sums, z[self.free], slope[self.free], bend[self.free]

    def value(self, u: Array) -> float:
        """The log-likelihood; -inf where it is undefined."""
        value = float(self._sums(u, 0)[0].value)
        return value if value == value else -math.inf

    def value_and_gradient(self, u: Array) -> tuple[float, Array]:
        """The log-likelihood and its gradient."""
        sums, _, slope, _ = self._sums(u, 1)
        return float(sums.value), sums.gradient[self.free] * slope

    def at(self, u: Array) -> Point:
        """The log-likelihood with both derivatives."""
        sums, z, slope, bend = self._sums(u, 2)
        gradient, hessian = sums.gradient[self.free], sums.hessian[self.free][:, self.free]
        curvature = hessian * slope * -slope[:, None]
        curvature.flat[:: len(u) + 1] -= gradient * bend
        grain = EPSILON * float(np.abs(z) @ np.sqrt(np.abs(hessian.diagonal())))
        noise = 4 * EPSILON * sums.magnitude + grain + grain * grain
        return Point(u, float(sums.value), gradient * slope, curvature, float(noise), grain)

    def curvature_times(self, u: Array, directions: Array) -> Array:
        """Minus the Hessian times some columns, without forming the Hessian."""
        sums, _, slope, bend = self._sums(u, 2, directions)
        own = (sums.gradient[self.free] * bend)[:, None] * directions
        product: Array = -slope[:, None] * sums.hessian[self.free] - own
        return product
