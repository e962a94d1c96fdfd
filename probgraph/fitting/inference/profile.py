"""The profile log-likelihood of one entry: the most that the others can make of each value."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from probgraph.fitting.inference.pins import Pin
from probgraph.fitting.inference.summit import Summit
from probgraph.graph import Array

_MOST_STRIDES = 200
# For a logarithm: the first and the longest stride, and the end of the range of floats.
_FIRST_LOG_STRIDE, _LONGEST_LOG_STRIDE, _LAST_LOG = 2.0, 8.0, 300.0
# A profile that is still level this far out, as a logarithm or in its own scale, never falls.
_LEVEL_LOGS, _LEVEL_SCALES = 70.0, 1e6
_LEVEL, _TOLERANCE = 1e-6, 1e-8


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
        else:
            self._tangent = slope / (slope @ slope)
            self.scale = 1.0 if pin.is_logarithmic else self._scale_without_error(place)

    def _scale_without_error(self, place: float) -> float:
        point, along = self._summit.objective.at(self._summit.u), self._tangent
        sharpness = abs(along @ point.curvature @ along) + (along @ point.gradient) ** 2
        return float(np.fmin(sharpness**-0.5, abs(place) or 1.0))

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
        guesses = [nearest.u + (place - nearest.place) * tangent, nearest.u]
        warm = max(guesses, key=lambda u: objective.value(u[objective.free]))
        # A neighbour may have run onto a plateau, from which no slope leads back.
        fresh = summit.inside + (place - origin.place) * self._tangent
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
        stride = min(1.05 * self.scale * _root(drop), _FIRST_LOG_STRIDE if is_log else math.inf)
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
            is_long = stride >= min(distance / 4, _LONGEST_LOG_STRIDE if is_log else math.inf)
            is_level = is_long and far.drop - near.drop < _LEVEL
            is_remote = distance > (_LEVEL_LOGS if is_log else _LEVEL_SCALES * self.scale)
            # An asymptote may be trusted at once, but a plateau around the maximum may yet end.
            has_levelled = is_level and (is_remote or 1e-3 < near.drop < far.drop + _LEVEL)
            if has_levelled or far.value == end or (is_log and abs(far.place) > _LAST_LOG):
                return None
            # The root of the drop is nearly linear. Aim a little beyond where that says.
            wanted = distance * max(1.1 * _root(drop) / max(_root(far.drop), 1e-9) - 1, 0.3)
            near, stride = far, min(wanted, 2 * stride, _LONGEST_LOG_STRIDE if is_log else math.inf)
        return near._replace(is_verified=False)

    def _between(self, near: Spot, far: Spot, drop: float) -> Spot:
        from scipy.optimize import brentq

        def excess(place: float) -> float:
            miss = min(_root(self.at(place).drop) / _root(drop), 10) - 1
            return miss if abs(miss) > _TOLERANCE else 0.0

        closeness = _TOLERANCE * min(self.scale, abs(far.place - near.place)) / 100 or 1e-300
        return self.at(brentq(excess, near.place, far.place, xtol=closeness, disp=False))


def _root(drop: float) -> float:
    """The distance from the maximum, in standard errors, at which a parabola falls by `drop`."""
    return math.sqrt(2 * max(drop, 0))
