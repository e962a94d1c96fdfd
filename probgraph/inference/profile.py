"""The profile likelihood of one entry: the most that the other parameters can make of each value.

An entry's position is its value on an unconstrained scale. The deviance is twice the fall of the
log-likelihood from its maximum. Use all of this with NumPy's floating-point warnings off.
"""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from probgraph import ops, optimize
from probgraph.autodiff import gradients
from probgraph.control import hessian
from probgraph.distributions.numerical.roots import first_crossing
from probgraph.fitting.geometry import LikelihoodGeometry
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.solve import interior_point
from probgraph.fitting.space import Slot
from probgraph.graph import Array, Program, Spec, Tensor, scratch, symbol
from probgraph.graph.floats import EPSILON
from probgraph.optimize import (
    Bounds,
    Objective,
    Optimum,
    Request,
    Sum,
    Sums,
    Unconstrained,
)
from probgraph.optimize.factors import finite, row_lengths
from probgraph.optimize.search import local_maximum
from probgraph.runtime import compile_program

# A function's value at some coordinates and, if the order is above 0, its gradient and Hessian.
Expansion: TypeAlias = Callable[[Array, int], Sequence[Array]]

# A large coordinate has diverged if it can move by this share of itself at little cost.
_DIVERGED = 0.01
# The penalty's curvature, as a multiple of the profile's.
_STIFFNESS = 100.0
# So many values of a penalised function are kept.
_REMEMBERED = 32
# An entry beyond this, with its coordinates at their extremes, has no end on that side.
_UNBOUNDED = 20.0
# Coordinates that put an entry on its end by rounding are drawn in by this factor.
_INWARD = 0.9
# Enough strides to cross the floats.
_MOST_STRIDES = 200
# A stride is level if it adds less than this to the deviance, and this share of the deviance so far
# or still to go. A profile has fallen at all once its deviance is a multiple of that.
_LEVEL, _LEVEL_SHARE, _FALLEN = 2e-4, 1e-3, 10
# A deviance below this beats the fit, as it may on the way to where a likelihood has no bound.
_HIGHER = -2e-2
# An end is found to this share of the deviance's root, which counts as at most so many times its
# goal, so that a cliff does not mislead the interpolation.
_TOLERANCE, _LARGEST_RATIO = 1e-8, 10
# A logarithm beyond this has left the floats.
_LAST_LOG = 300.0
# How many standard errors the maximum's tangent is followed for a start.
_STRAIGHT = 5.0
# The root of the deviance is nearly linear. The first stride aims this far beyond where that says,
# and so do later ones, which go at least this share of the distance so far.
_FIRST_OVERSHOOT, _OVERSHOOT, _LEAST_GROWTH = 1.05, 1.1, 0.3
# A stride is long from this share of the distance. One that finds no valid point shrinks by this.
_LONG_STRIDE, _RETREAT = 0.2, 0.25
# A deviance that grows by this factor in a stride, to within it of the goal, has left a plateau.
_STEEP = 100


class ProfileConstraint:
    """Holds an entry with the range `ends` at a position, by leaving its coordinate out.

    For an unbounded one that has diverged towards a limit, the position is `by_asinh`.
    """

    def __init__(self, span: slice, low: float, high: float, by_asinh: bool = False) -> None:
        self.span, self.ends, self._by_asinh = span, (float(low), float(high)), by_asinh
        self._bounds = Bounds(np.array([low]), np.array([high]))
        self.is_logarithmic = by_asinh or not self._bounds.is_identity

    def value_at(self, position: float) -> float:
        u = np.array([position])
        return float((np.sinh(u) if self._by_asinh else self._bounds.constrain(u))[0])

    def position_of(self, value: float) -> float:
        z = np.array([value])
        return float((np.arcsinh(z) if self._by_asinh else self._bounds.unconstrain(z))[0])

    def locate(self, u: Array) -> tuple[float, Array]:
        """The entry's position at some unconstrained coordinates, and its gradient in them."""
        own, slope = float(u[self.span.start]), np.eye(1, len(u), self.span.start)[0]
        return (self.position_of(own), slope / np.hypot(1, own)) if self._by_asinh else (own, slope)

    def applied(self, objective: Unconstrained, position: float, scale: float) -> Unconstrained:
        """An objective whose maximum is on the profile, well within `scale` of `position`."""
        held = np.arange(len(objective.bounds.low)) == self.span.start
        own = self.value_at(position) if self._by_asinh else position
        return objective.restricted(np.where(held, own, 0), held)


class Penalised(ProfileConstraint):
    """A function of several coordinates, as a share on a simplex or a quantile is.

    Wherever l(u) - k (h(u) - c)^2 / 2 is greatest, l is greatest among the points with the same
    position h. So a penalty of any stiffness k lands exactly on the profile, somewhere near c.
    """

    def __init__(self, function: Expansion, span: slice, bounds: Bounds, ends: Array) -> None:
        super().__init__(span, ends[0], ends[1])
        self._own = Bounds(bounds.low[span], bounds.high[span])
        # A search returns to many of its points, and a quantity may be an integral.
        self._cached = lru_cache(_REMEMBERED)(lambda z, order: function(np.array(z), order))

    def _function(self, z: Array, order: int) -> Sequence[Array]:
        return self._cached(tuple(z), 2 if order else 0)

    def locate(self, u: Array) -> tuple[float, Array]:
        own, slope = u[self.span], np.zeros(len(u))
        while self.ends[0] < self.ends[1] and own.any():
            if self._function(self._own.constrain(own), 0)[0] not in self.ends:
                break
            own = _INWARD * own
        z, rates, _ = self._own.expand(own)
        position, gradient, _ = self.expansion(z, 2)
        slope[self.span] = rates * gradient
        return position, slope

    def applied(self, objective: Unconstrained, position: float, scale: float) -> Unconstrained:
        every = np.arange(len(objective.bounds.low))
        penalty = _Penalty(self, position, _STIFFNESS / scale**2)
        parts = [(objective.objective, every), (penalty, every[self.span])]
        return replace(objective, objective=Sum(parts))

    def expansion(self, z: Array, order: int) -> tuple[float, Array, Array]:
        """The position, NaN unless it is inside the range, and its gradient and Hessian."""
        value, *derivatives = self._function(z, order)
        position = self.position_of(float(value)) if self.ends[0] < value < self.ends[1] else np.nan
        gradient, second = derivatives or (np.zeros(len(z)), 0.0)
        _, rate, bend = self._bounds.expand(np.array([position]))
        slope = gradient / rate
        return position, slope, (second - bend * np.outer(slope, slope)) / rate


def _tied_entry(slot: Slot, index: int, bounds: Bounds) -> Penalised:
    size = slot.span.stop - slot.span.start
    corners = optimize.TO_THE_END * np.concatenate([np.eye(size), np.ones((1, size))])
    values = (slot.value(corner.reshape(slot.shape)) for corner in (*corners, *-corners))
    extremes = np.array([np.ravel(np.asarray(each))[index] for each in values])
    extremes = np.where(abs(extremes) > _UNBOUNDED, extremes * np.inf, extremes)
    with scratch():
        raw = symbol(Spec(np.dtype(np.float64), (size,)))
        entry = ops.reshape(slot.value(ops.reshape(raw, slot.shape)), [-1])[index]
        program = compile_program(Program((raw,), expanded(entry, raw)))
    ends = np.array([np.nanmin(extremes), np.nanmax(extremes)])
    return Penalised(lambda z, _: program(z), slot.span, bounds, ends)


def expanded(value: Tensor, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A number with its gradient and Hessian in a vector."""
    (slope,) = gradients(value, [z])
    return value, ops.zeros_like(z) if slope is None else slope, hessian(value, z)


@dataclass
class _Penalty(Objective):
    constraint: Penalised
    goal: float
    stiffness: float

    def evaluate(self, request: Request) -> Sums:
        position, slope, second = self.constraint.expansion(request.z, request.order)
        pull = self.stiffness * (position - self.goal)
        matrix = -self.stiffness * np.outer(slope, slope) - pull * second
        matrix = matrix if request.directions is None else matrix @ request.directions
        return Sums(-pull * (position - self.goal) / 2, 0.0, -pull * slope, matrix)


class _Strides(NamedTuple):
    """Distances along a profile."""

    asymptote: float  # From here on, a profile that has fallen and then levelled stays level.
    plateau: float  # From here on, so does one that has not fallen at all.
    first: float = math.inf  # The longest first stride, and `longest` any later one.
    longest: float = math.inf


# For a logarithm, and for anything else in multiples of its standard error.
_IN_LOGARITHMS = _Strides(6.0, 70.0, first=2.0, longest=8.0)
_IN_STANDARD_ERRORS = 30, 1e6
# At a corner or a cliff the local scale is far too short, so much that is steep looks level.
_IN_LOCAL_SCALES = 1e15, 1e15


class Neighbourhood:
    """A verified maximum in unconstrained coordinates, as the start of searches nearby.

    Attributes:
        u: The maximum or, if that is on an edge, a point within rounding of it.
        inside: A start for searches. It is `u`, until it is moved off any plateau.
        covariance_factor: That of `u`, for use with the slopes at the point `sloping`.
    """

    def __init__(self, joint: JointLikelihood, optimum: Optimum) -> None:
        self.objective, self.geometry = joint.objective(), LikelihoodGeometry(joint)
        self.value, self.u = optimum.value, interior_point(joint, optimum)
        self.inside, self.sloping, factor = self.u.copy(), self.u, optimum.covariance_factor
        factor = np.zeros((len(self.u), 1)) if factor is None else factor
        self.covariance_factor = finite(factor / joint.bounds.expand(self.u)[1][:, None])

    @cached_property
    def _derivatives(self) -> tuple[Array, Array]:
        point = replace(self.objective, keeps_sparse=True).at(self.u)
        return point.gradient, point.information

    def without_plateaus(self) -> Self:
        """The same, with a stand-in for each missing error: what holds at `inside`."""
        other, no_error = copy(self), row_lengths(self.covariance_factor) == 0
        sizes = np.where(self.objective.is_bounded, 1, abs(self.inside - self.u))
        other.covariance_factor = np.hstack([self.covariance_factor, np.diag(sizes)[:, no_error]])
        other.sloping = self.inside
        return other

    def constraint(self, slot: Slot, index: int) -> ProfileConstraint:
        """The way to hold the entry at a flat index of a parameter."""
        if slot.tie:
            return _tied_entry(slot, index, self.objective.bounds)
        at, bounds = slot.span.start + index, self.objective.bounds
        size = abs(self.u[at])
        is_far = size > optimize.TO_THE_END and not (
            bounds.is_bounded[at] or self.covariance_factor[at].any()
        )
        is_far = is_far and self.local_scale(np.eye(1, len(self.u), at)[0]) > _DIVERGED * size
        return ProfileConstraint(slice(at, at + 1), bounds.low[at], bounds.high[at], is_far)

    def local_scale(self, direction: Array) -> float:
        """How far along a direction the log-likelihood changes by about 1, before any refit."""
        slope, curvature = (each @ direction for each in self._derivatives)
        return float((abs(curvature @ direction) + slope**2) ** -0.5)


class ProfilePoint(NamedTuple):
    """A point of a profile, at which the entry is `value`."""

    position: float
    value: float
    deviance: float
    u: Array
    is_verified: bool = True

    @property
    def is_higher(self) -> bool:
        return self.deviance < _HIGHER


class Profile:
    """Follows a profile outwards from the maximum, starting each search from those before it.

    Attributes:
        scale: A distance between positions over which the profile changes noticeably.
        points: Those found so far; the first is the maximum.
    """

    def __init__(self, near: Neighbourhood, constraint: ProfileConstraint, has_error: bool) -> None:
        self.constraint, self._near = constraint, near
        position, slope = constraint.locate(near.u)
        self.points = [ProfilePoint(position, constraint.value_at(position), 0.0, near.u)]
        moves = constraint.locate(near.sloping)[1] @ near.covariance_factor
        self.scale = float(np.linalg.norm(moves)) if has_error else 0.0
        if self.scale:
            self._tangent = near.covariance_factor @ (moves / self.scale) / self.scale
            strides = _Strides(*np.multiply(_IN_STANDARD_ERRORS, self.scale))
        else:
            self._tangent = slope / (slope @ slope)
            local = float(np.fmin(near.local_scale(self._tangent), abs(position) or 1.0))
            self.scale = 1.0 if constraint.is_logarithmic else local
            strides = _Strides(*np.multiply(_IN_LOCAL_SCALES, local))
        self._strides = _IN_LOGARITHMS if constraint.is_logarithmic else strides

    def at(self, position: float, hint: Array | None = None) -> ProfilePoint:
        """The profile at a position; its deviance is infinite if no start there is possible."""
        near, constraint, origin = self._near, self.constraint, self.points[0].position
        objective = constraint.applied(near.objective, position, self.scale)
        nearest, *others = sorted(self.points, key=lambda each: abs(each.position - position))
        if nearest.position == position:
            return nearest
        tangent = self._tangent
        if others:
            tangent = (nearest.u - others[0].u) / (nearest.position - others[0].position)

        def start(u: Array, move: Array) -> Array:
            return max((u + move)[objective.free], u[objective.free], key=objective.value)

        warm = start(nearest.u, (position - nearest.position) * tangent)
        warm = warm if hint is None else max(warm, hint[objective.free], key=objective.value)
        # A neighbour may have run onto a plateau, from which no slope leads back.
        straight = np.clip(position - origin, -_STRAIGHT * self.scale, _STRAIGHT * self.scale)
        fresh = start(near.inside, straight * self._tangent)
        starts = [warm] if np.array_equal(warm, fresh) else [warm, fresh]
        best = local_maximum(objective, starts, near.geometry)
        if best is None or not math.isfinite(fall := near.value - near.objective.value(best.u)):
            return ProfilePoint(position, constraint.value_at(position), math.inf, nearest.u)
        value = constraint.value_at(constraint.locate(best.u)[0])
        self.points.append(ProfilePoint(position, value, 2 * fall, best.u, best.is_verified))
        return self.points[-1]

    def crossing(self, side: int, goal: float, hint: Array | None = None) -> ProfilePoint | None:
        """Where the deviance first reaches `goal`, going down (-1) or up (1); None if never.

        The `hint` is that point on the profile of a similar quantity.
        """
        near, strides, is_level = self.points[0], self._strides, False
        origin, end = near.position, self.constraint.ends[side > 0]
        stride = min(_FIRST_OVERSHOOT * self.scale * math.sqrt(goal), strides.first)
        if hint is not None and (reach := side * (self.constraint.locate(hint)[0] - origin)) > 0:
            stride = _FIRST_OVERSHOOT * reach
        for _ in range(_MOST_STRIDES):
            far, hint = self.at(near.position + side * stride, hint), None
            if far.is_higher or (is_level and far.deviance >= goal and not far.is_verified):
                return None
            if far.deviance == math.inf:
                # Either the start was too far from its neighbour, or the likelihood ends here.
                if (stride := _RETREAT * stride) < _TOLERANCE * self.scale:
                    return near
                continue
            if far.deviance >= goal:
                return self._between(near, far, goal)
            distance = abs(far.position - origin)
            is_long = stride >= min(_LONG_STRIDE * distance, strides.longest)
            # Rounding may spoil an asymptote further out, so a negligible rise must end the search.
            negligible = _LEVEL + _LEVEL_SHARE * min(near.deviance, goal - far.deviance)
            is_level = is_long and distance > strides.asymptote
            is_level &= far.deviance - near.deviance < negligible
            is_final = near.deviance > _FALLEN * _LEVEL or distance > strides.plateau
            is_last = self.constraint.is_logarithmic and abs(far.position) > _LAST_LOG
            if (is_level and is_final) or is_last or far.value == end:
                return None
            shortfall = math.sqrt(goal / far.deviance) if far.deviance > 0 else math.inf
            wanted = distance * max(_OVERSHOOT * shortfall - 1, _LEAST_GROWTH)
            is_steep = far.deviance > max(_STEEP * near.deviance, goal / _STEEP)
            longest = strides.first if is_steep else strides.longest
            near, stride = far, min(wanted, 2 * stride, longest)
        return near._replace(is_verified=False)

    def _between(self, near: ProfilePoint, far: ProfilePoint, goal: float) -> ProfilePoint:
        """The crossing, among positions so close together that nothing between them matters."""
        width = far.position - near.position
        count = math.ceil(min(_STEEP / _TOLERANCE * max(abs(width) / self.scale, 1), 1 / EPSILON))

        @cache
        def point(step: float) -> ProfilePoint:
            return far if step == count else self.at(near.position + step / count * width)

        def excess(step: float) -> float:
            miss = min(math.sqrt(max(point(step).deviance, 0) / goal), _LARGEST_RATIO) - 1
            return miss if abs(miss) > _TOLERANCE else 0.0

        first, last = np.zeros(1), np.full(1, float(count))
        (step,) = first_crossing(
            lambda steps, _: np.array([excess(*steps)]), last, last, first, last, integer=True
        )
        found = point(
            step - 1 if step and excess(step) and -excess(step - 1) < excess(step) else step
        )
        return found if found.deviance < math.inf else found._replace(is_verified=False)
