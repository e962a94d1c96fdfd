"""Laplace's approximation to an integral over effects, as a function of the other parameters.

For a log density f(z, u) with the mode u and the information H there, the logarithm of the integral
is f - log det H / 2. With S = H^-1 held constant, its exact gradient is that in z of

    f - trace(S H) / 2 + v . df/du,    where v = S d(f - trace(S H) / 2)/du,

in which the last term accounts for the move of the mode.
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from probgraph.compiler import NOT_ASKED, Request, Sums
from probgraph.graph import Array
from probgraph.optimize import Objective
from probgraph.optimize.newton import ARMIJO
from probgraph.optimize.sparse import Factor, Pattern, factor_of

# The determinant changes with the first power of a mode's error, and differences magnify that. So
# the search goes on to this decrement for each effect or, from the second, until rounding stops it.
_CONVERGED, _NEAR = 1e-20, 1e-9
# On an asymptote the decrement vanishes too, but a step stays above this share of the effects.
_STILL = 1e-6
# Newton's method comes down an exponential by one unit in each step.
_MOST_STEPS = 200
# A step that fails is shortened by this factor, at most so often.
_SHORTER, _MOST_BACKTRACKS = 0.3, 40


class Expansion(NamedTuple):
    """The log density at some effects, with its gradient in them."""

    value: float
    magnitude: float
    gradient: Array
    curvature: Array  # That from which the information is assembled.
    detail: Any = None


class Mode(NamedTuple):
    """A verified maximum over the effects, and its factored information."""

    effects: Array
    expansion: Expansion
    factor: Factor


class Laplace(Objective):
    """The approximation, to first order. It is NaN wherever the mode cannot be found."""

    has_terms = False
    pattern: Pattern

    def __init__(self, start: Array) -> None:
        self._start = self._last = start
        self._found: tuple[Array, Mode] | None = None

    @abstractmethod
    def _place(self, z: Array) -> None:
        """Set the parameters at which the other methods work."""

    @abstractmethod
    def _value(self, effects: Array) -> float: ...

    @abstractmethod
    def _expanded(self, effects: Array) -> Expansion: ...

    @abstractmethod
    def _information(self, curvature: Array) -> Array:
        """Its entries in the `pattern`."""

    @abstractmethod
    def _stand_ins(self, curvature: Array) -> Iterator[Array]:
        """Curvatures to step by where the density is not concave. The last must be definite."""

    @abstractmethod
    def _integral(self, mode: Mode, order: int) -> Sums: ...

    def evaluate(self, request: Request) -> Sums:
        if (mode := self.mode(request.z)) is None:
            return Sums(np.nan, np.nan, np.full(len(request.z), np.nan), NOT_ASKED)
        return self._integral(mode, request.order)

    def mode(self, z: Array) -> Mode | None:
        """The mode at some parameters, sought from the last one and then from the start."""
        if self._found and np.array_equal(self._found[0], z):
            return self._found[1]
        self._place(z)
        self._found = None
        for start in [self._last] + [self._start] * (self._last is not self._start):
            if mode := self._climbed(start):
                self._last, self._found = mode.effects, (z.copy(), mode)
                return mode
        return None

    def _factor(self, curvature: Array) -> Factor | None:
        values = self._information(curvature)
        return factor_of(self.pattern.matrix(values)) if np.isfinite(values).all() else None

    def _climbed(self, effects: Array) -> Mode | None:
        known, factor, before, now = None, None, np.inf, self._expanded(effects)
        for _ in range(_MOST_STEPS):
            if not np.isfinite(now.value + now.gradient.sum()):
                return None
            if known is None or not np.array_equal(known, now.curvature):
                known, factor = now.curvature, self._factor(now.curvature)
            used = factor or next(filter(None, map(self._factor, self._stand_ins(known))), None)
            if used is None:
                return None
            step = used.solve(now.gradient)
            decrement, size = float(step @ now.gradient), max(len(effects), 1)
            is_near = decrement < _NEAR * size
            is_level = decrement <= _CONVERGED * size or (is_near and decrement > before / 2)
            if factor and is_level and abs(step).max() <= _STILL * (1 + abs(effects).max()):
                return Mode(effects, now, factor)
            new = self._expanded(effects + step)
            if not ((factor and is_near) or new.value >= now.value + ARMIJO * decrement):
                if (shorter := self._shortened(effects, now, step)) is None:
                    return None
                step, new = shorter, self._expanded(effects + shorter)
            if not is_near and np.array_equal(effects + step, effects):
                return None  # The peak is narrower than the spacing of the floats.
            effects, before, now = effects + step, decrement, new
        return None

    def _shortened(self, effects: Array, now: Expansion, step: Array) -> Array | None:
        for _ in range(_MOST_BACKTRACKS):
            step = _SHORTER * step
            if self._value(effects + step) >= now.value + ARMIJO * (step @ now.gradient):
                return step
        return None
