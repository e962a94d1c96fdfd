"""The profile log-likelihood of one entry: the most that the others can make of each value."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from probgraph.fitting.inference.pins import Pin
from probgraph.fitting.inference.summit import Summit
from probgraph.graph import Array

_MOST_STRIDES = 200
# A stride that adds less than this to the drop is level; an end is found to this share of its root.
_LEVEL, _TOLERANCE = 1e-4, 1e-8
# A logarithm beyond this has left the floats.
_LAST_LOG = 300.0
# How many standard errors the maximum's tangent is followed for a start.
_STRAIGHT = 5.0


class _Pace(NamedTuple):
    """Distances along a profile.

    Attributes:
        first: The longest first stride, and `longest` any later one.
        asymptote: From here on, a profile that has fallen and then levelled stays level.
        plateau: From here on, so does one that has not fallen at all.
    """

    first: float
    longest: float
    asymptote: float
    plateau: float


_IN_LOGARITHMS = _Pace(2.0, 8.0, 6.0, 70.0)


class Spot(NamedTuple):
    """A point of the profile, which lies `drop` below the maximum where the entry is `value`."""

    place: float
    value: float
    drop: float
    u: Array
    is_verified: bool = True

    @property
    def is_higher(self) -> bool:
        """Whether it beats the fit, as it may on the way to where a likelihood has no bound."""
        return self.drop < -1e-2


class Profile:
    """Follows a profile outwards from the maximum, starting each search from those before it.

    Use it with NumPy's floating-point warnings off.

    Attributes:
        scale: A distance between places over which the profile changes noticeably.
        spots: The points found so far; the first is the maximum.
    """

    def __init__(self, summit: Summit, pin: Pin, has_error: bool) -> None:
        self.pin, self._summit = pin, summit
        place, slope = pin.locate(summit.u)
        self.spots = [Spot(place, pin.value_at(place), 0.0, summit.u)]
        moves = slope @ summit.spread
        self.scale = float(np.linalg.norm(moves)) if has_error else 0.0
        if self.scale:
            self._tangent = summit.spread @ (moves / self.scale) / self.scale
            pace = _Pace(math.inf, math.inf, 30 * self.scale, 1e6 * self.scale)
        else:
            self._tangent = slope / (slope @ slope)
            reach = float(np.fmin(summit.reach(self._tangent), abs(place) or 1.0))
            self.scale = 1.0 if pin.is_logarithmic else reach
            # At a corner or a cliff the reach is far too short, so much that is steep looks level.
            pace = _Pace(math.inf, math.inf, 1e15 * reach, 1e15 * reach)
        self._pace = _IN_LOGARITHMS if pin.is_logarithmic else pace

    def at(self, place: float) -> Spot:
        """The profile at a place; its drop is infinite if no start there is possible."""
        summit, origin = self._summit, self.spots[0]
        objective = self.pin.applied(summit.objective, place, self.scale)
        nearest, *others = sorted(self.spots, key=lambda spot: abs(spot.place - place))
        if nearest.place == place:
            return nearest
        tangent = self._tangent
        if others:
            tangent = (nearest.u - others[0].u) / (nearest.place - others[0].place)

        def start(u: Array, move: Array) -> Array:
            return max(u + move, u, key=lambda each: objective.value(each[objective.free]))

        warm = start(nearest.u, (place - nearest.place) * tangent)
        # A neighbour may have run onto a plateau, from which no slope leads back.
        reach = np.clip(place - origin.place, -_STRAIGHT * self.scale, _STRAIGHT * self.scale)
        fresh = start(summit.inside, reach * self._tangent)
        top = summit.highest(objective, [warm] if np.array_equal(warm, fresh) else [warm, fresh])
        if top is None or not math.isfinite(height := summit.objective.value(top.u)):
            return Spot(place, self.pin.value_at(place), math.inf, nearest.u)
        value = self.pin.value_at(self.pin.locate(top.u)[0])
        self.spots.append(Spot(place, value, summit.outcome.value - height, top.u, top.is_verified))
        return self.spots[-1]

    def crossing(self, side: int, drop: float) -> Spot | None:
        """Where the profile first falls by `drop`, going down (-1) or up (1); None if never."""
        near, is_log, is_level = self.spots[0], self.pin.is_logarithmic, False
        origin, end = near.place, self.pin.ends[side > 0]
        pace = self._pace
        stride = min(1.05 * self.scale * _root(drop), pace.first)
        for _ in range(_MOST_STRIDES):
            far = self.at(near.place + side * stride)
            if is_level and far.drop >= drop and not far.is_verified:
                return None
            if far.drop == math.inf:
                # Either the start was too far from its neighbour, or the likelihood ends here.
                stride /= 4
                if stride < _TOLERANCE * self.scale:
                    return near
                continue
            if far.drop >= drop:
                return self._between(near, far, drop)
            if far.is_higher:
                return None
            distance = abs(far.place - origin)
            is_long = distance > pace.asymptote and stride >= min(distance / 5, pace.longest)
            # Rounding may spoil an asymptote further out, so a negligible rise must end the search.
            negligible = _LEVEL + 1e-3 * min(near.drop, drop - far.drop)
            is_level = is_long and far.drop - near.drop < negligible
            has_levelled = is_level and (near.drop > 10 * _LEVEL or distance > pace.plateau)
            if has_levelled or far.value == end or (is_log and abs(far.place) > _LAST_LOG):
                return None
            # The root of the drop is nearly linear. Aim a little beyond where that says.
            wanted = distance * max(1.1 * _root(drop) / max(_root(far.drop), 1e-9) - 1, 0.3)
            is_off_plateau = far.drop > max(100 * near.drop, drop / 100)
            longest = pace.first if is_off_plateau else pace.longest
            near, stride = far, min(wanted, 2 * stride, longest)
        return near._replace(is_verified=False)

    def _between(self, near: Spot, far: Spot, drop: float) -> Spot:
        from scipy.optimize import brentq

        def excess(place: float) -> float:
            miss = min(_root(self.at(place).drop) / _root(drop), 10) - 1
            return miss if abs(miss) > _TOLERANCE else 0.0

        closeness = _TOLERANCE * min(self.scale, abs(far.place - near.place)) / 100 or 1e-300
        found = self.at(brentq(excess, near.place, far.place, xtol=closeness, disp=False))
        return found if found.drop < math.inf else found._replace(is_verified=False)


def _root(drop: float) -> float:
    """The distance from the maximum, in standard errors, at which a parabola falls by `drop`."""
    return math.sqrt(2 * max(drop, 0))
