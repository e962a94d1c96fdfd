"""The profile likelihood of one entry: the most that the other parameters can make of each value.

An entry's position is its value on an unconstrained scale. The deviance is twice the fall of the
log-likelihood from its maximum. Use all of this with NumPy's floating-point warnings off.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from probgraph.fitting.geometry import LikelihoodGeometry
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.solve import interior_point
from probgraph.graph import Array
from probgraph.inference.profile_constraints import ProfileConstraint
from probgraph.optimize import Optimum, local_maximum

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


class _Strides(NamedTuple):
    """Distances along a profile.

    Attributes:
        asymptote: From here on, a profile that has fallen and then levelled stays level.
        plateau: From here on, so does one that has not fallen at all.
        first: The longest first stride, and `longest` any later one.
    """

    asymptote: float
    plateau: float
    first: float = math.inf
    longest: float = math.inf


_IN_LOGARITHMS = _Strides(6.0, 70.0, first=2.0, longest=8.0)
_IN_STANDARD_ERRORS = 30, 1e6
# At a corner or a cliff the local scale is far too short, so much that is steep looks level.
_IN_LOCAL_SCALES = 1e15, 1e15


class Neighbourhood:
    """A verified maximum in unconstrained coordinates, as the start of searches nearby.

    Attributes:
        u: The maximum or, if that is on an edge, a point within rounding of it.
        inside: A start for searches. It is `u`, until it is moved off any plateau.
        covariance_factor: That of `u`.
    """

    def __init__(self, joint: JointLikelihood, optimum: Optimum) -> None:
        self.objective, self.geometry = joint.objective(), LikelihoodGeometry(joint)
        self.value, self.u = optimum.value, interior_point(joint, optimum)
        self.inside, factor = self.u.copy(), optimum.covariance_factor
        factor = np.zeros((len(self.u), 1)) if factor is None else factor
        self.covariance_factor = np.nan_to_num(factor / joint.bounds.expand(self.u)[1][:, None])

    @cached_property
    def _derivatives(self) -> tuple[Array, Array]:
        point = self.objective.at(self.u)
        return point.gradient, point.information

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
        """Whether it beats the fit."""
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
        moves = slope @ near.covariance_factor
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

    def at(self, position: float) -> ProfilePoint:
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

    def crossing(self, side: int, goal: float) -> ProfilePoint | None:
        """Where the deviance first reaches `goal`, going down (-1) or up (1); None if never."""
        near, strides, is_level = self.points[0], self._strides, False
        origin, end = near.position, self.constraint.ends[side > 0]
        stride = min(_FIRST_OVERSHOOT * self.scale * math.sqrt(goal), strides.first)
        for _ in range(_MOST_STRIDES):
            far = self.at(near.position + side * stride)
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
            has_levelled = is_level and (
                near.deviance > _FALLEN * _LEVEL or distance > strides.plateau
            )
            is_last = self.constraint.is_logarithmic and abs(far.position) > _LAST_LOG
            if has_levelled or is_last or far.value == end:
                return None
            shortfall = math.sqrt(goal / far.deviance) if far.deviance > 0 else math.inf
            wanted = distance * max(_OVERSHOOT * shortfall - 1, _LEAST_GROWTH)
            is_steep = far.deviance > max(_STEEP * near.deviance, goal / _STEEP)
            near, stride = (
                far,
                min(wanted, 2 * stride, strides.first if is_steep else strides.longest),
            )
        return near._replace(is_verified=False)

    def _between(self, near: ProfilePoint, far: ProfilePoint, goal: float) -> ProfilePoint:
        from scipy.optimize import brentq

        def excess(position: float) -> float:
            miss = min(math.sqrt(max(self.at(position).deviance, 0) / goal), _LARGEST_RATIO) - 1
            return miss if abs(miss) > _TOLERANCE else 0.0

        width = min(self.scale, abs(far.position - near.position))
        closeness = _TOLERANCE * width / _STEEP or np.finfo(float).tiny
        found = self.at(brentq(excess, near.position, far.position, xtol=closeness, disp=False))
        return found if found.deviance < math.inf else found._replace(is_verified=False)
