"""The log-likelihood as a function of unconstrained numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from probgraph.fitting.likelihood.sums import Request, Sums
from probgraph.fitting.search.bounds import Bounds
from probgraph.graph import Array

EPSILON = float(np.finfo(np.float64).eps)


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
        return math.isfinite(self.value + np.add.reduce(self.curvature + self.gradient, None))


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

    @cached_property
    def is_bounded(self) -> Array:
        """Which free coordinates are logarithms or logits, so that a step of 1 has a meaning."""
        return self.bounds.is_bounded[self.free]

    def pace(self, move: Array) -> float:
        """The most that a move changes any of those."""
        return float(abs(move[self.is_bounded]).max(initial=0)) if self.bounds.bends else 0.0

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
        grain = EPSILON * float(abs(z).dot(np.sqrt(abs(hessian.diagonal()))))
        curvature = np.negative(hessian, order="C")
        if self.bounds.bends:
            curvature = curvature * slope * slope[:, None]
            curvature.reshape(-1)[:: len(u) + 1] -= gradient * bend
            gradient = gradient * slope
        noise = 4 * EPSILON * sums.magnitude + grain + grain * grain
        return Point(u, float(sums.value), gradient, curvature, float(noise), grain)

    def curvature_times(self, u: Array, directions: Array) -> Array:
        """Minus the Hessian times some columns, without forming the Hessian."""
        sums, _, slope, bend = self._sums(u, 2, directions)
        own = (sums.gradient[self.free] * bend)[:, None] * directions
        product: Array = -slope[:, None] * sums.hessian[self.free] - own
        return product
