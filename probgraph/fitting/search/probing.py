"""Examines a level point by looking around it, where derivatives alone cannot be trusted."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from probgraph.fitting.search.newton import Climb, climb
from probgraph.fitting.search.objective import EPSILON, Objective
from probgraph.graph import Array

# Multiples of a direction to try: finely spaced, so as not to step over a hill on a plateau.
_DISTANCES = 1.3 ** np.arange(-8, 26)
# Moves along a profile, in units of what one observation could resolve.
_PROFILE_DISTANCES = (0.1, 0.3, 1.0)
_COORDINATES_SCANNED, _PROFILE_STEPS = 6, 15


class Surroundings(NamedTuple):
    """What lies around a level point.

    Attributes:
        loose: The coordinates that the data do not pin down.
        escape: A direction in which the objective rises for ever, if there is one.
        is_peak: Whether the objective falls along the profiles of the loose coordinates,
            although it has no curvature there: a corner.
        higher: A better point, if one was seen; then the rest is not settled.
    """

    loose: Array
    escape: Array | None = None
    is_peak: bool = False
    higher: Array | None = None


def surroundings(objective: Objective, reached: Climb, start: Array) -> Surroundings:
    """Look around the end of a climb that began at `start`."""
    probe = _Probe(objective, reached)
    try:
        loose = probe.not_quadratic()
        for direction in probe.candidates(start, loose):
            if probe.is_escape(direction):
                return Surroundings(loose, direction)
        scanned = np.flatnonzero(loose)[:_COORDINATES_SCANNED]
        falls = [probe.profile_falls(index) for index in scanned]
    except _Higher as higher:
        return Surroundings(np.zeros(len(start), bool), higher=higher.args[0])
    is_peak = all(falls) and len(scanned) == loose.sum()
    if is_peak and reached.axes.signs.min(initial=1) == 1:
        return Surroundings(np.zeros(len(start), bool))
    return Surroundings(loose, is_peak=is_peak and bool(loose.any()))


def rest_of(objective: Objective, u: Array, held: Array) -> tuple[Climb, Surroundings] | None:
    """The top over the coordinates that are not `held`, if one is reached, and its surroundings."""
    rest = objective.holding(u, held)
    reached = climb(rest, rest.at(u[~held]), 4 * _PROFILE_STEPS)
    if reached.ending == "settled":
        return reached, Surroundings(np.zeros(len(reached.point.u), bool))
    around = surroundings(rest, reached, u[~held]) if reached.ending == "level" else None
    return (reached, around) if around and around.higher is None else None


class _Higher(Exception):
    """A better point was seen."""


class _Probe:
    def __init__(self, objective: Objective, reached: Climb) -> None:
        self._objective, self._point, self._axes = objective, reached.point, reached.axes
        self._sharpness = np.sqrt(np.abs(self._point.curvature.diagonal()))
        self._tolerance = 1e-7 * objective.unit + 200 * self._point.noise
        # Row j is the move along coordinate j's profile that is one standard error long.
        vectors = self._axes.vectors
        rows = vectors / np.abs(vectors).max(axis=1, keepdims=True, initial=0)
        self._profiles = rows / np.linalg.norm(rows, axis=1, keepdims=True) @ vectors.T

    def _fall(self, move: Array) -> float:
        value = self._objective.value(self._point.u + move)
        if self._is_higher(self._point.u + move, value):
            # The nearest better point is the least likely to lie on another plateau.
            while self._is_higher(u := self._point.u + move / 2, self._objective.value(u)):
                move = move / 2
            raise _Higher(self._point.u + move)
        return self._point.value - value

    def _is_higher(self, u: Array, value: float) -> bool:
        rounding = 200 * EPSILON * float(np.abs(u) @ self._sharpness)
        return self._point.value + self._tolerance + rounding < value < np.inf

    def not_quadratic(self) -> Array:
        """The coordinates along whose profiles the fall is not what the curvature says."""
        drop = max(1e-5 * self._objective.unit, 1e3 * self._point.noise)
        falls = [(self._fall(x), self._fall(-x)) for x in np.sqrt(2 * drop) * self._profiles]
        return np.array([not (min(x) > 0 and 1.4 < sum(x) / drop < 2.8) for x in falls], bool)

    def candidates(self, start: Array, loose: Array) -> Iterator[Array]:
        """Directions that may be escapes: Newton's step, the way come, and single coordinates."""
        u, is_bounded = self._point.u, self._objective.is_bounded
        for heading in (self._axes.step(self._point.gradient), u - start):
            direction = np.where(loose, heading, 0)
            if direction.any():
                yield direction / max(self._objective.pace(direction), 1)
        for index in np.flatnonzero(loose)[:_COORDINATES_SCANNED]:
            direction = np.zeros(len(u))
            direction[index] = 1 if is_bounded[index] else u[index] / 16 or 1
            yield from (direction, -direction)

    def is_escape(self, direction: Array) -> bool:
        """Whether the objective falls clearly behind the point, and not at all ahead of it."""
        clear = 1e-2 * self._objective.unit + 10 * self._tolerance
        pace = self._objective.pace(direction)
        for distance in _DISTANCES:
            ahead, behind = self._fall(distance * direction), self._fall(-distance * direction)
            # Once a logarithm has moved far, overflow may be all that a fall shows.
            if ahead > 0.1 * clear and distance * pace < 8:
                return False
            if behind > clear:
                return True
        return False

    def profile_falls(self, index: int) -> bool:
        """Whether moving one coordinate either way loses something, however the rest respond."""
        u, sharpness = self._point.u, self._sharpness[index]
        along = self._profiles[index] / self._profiles[index, index]
        unit = np.sqrt(self._objective.weight) / sharpness if sharpness else self._reach(along)
        held, falls = np.arange(len(u)) == index, []
        for distance in np.outer(_PROFILE_DISTANCES, [unit, -unit]).ravel():
            moved = u + distance * along
            rest = self._objective.holding(moved, held)
            point = rest.at(moved[~held])
            if point.is_finite:
                point = climb(rest, point, _PROFILE_STEPS).point
                moved[~held] = point.u
                if self._is_higher(moved, point.value):
                    raise _Higher(moved)
            falls.append(self._point.value - point.value if point.is_finite else np.inf)
        return min(falls[-2:]) > self._tolerance

    def _reach(self, direction: Array) -> float:
        """A distance along a direction without curvature at which the objective has fallen."""
        distances = 10.0 ** np.arange(-12, 13)
        return next((x for x in distances if self._fall(x * direction) > self._objective.unit), 1.0)
