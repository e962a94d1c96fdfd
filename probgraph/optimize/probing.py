"""Examines a stationary point by looking around it, where derivatives alone cannot be trusted."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from probgraph.graph import Array
from probgraph.optimize.newton import Run, newton
from probgraph.optimize.objective import EPSILON, Point, Unconstrained

# Two values are equal within this share of a unit, and this multiple of their rounding error.
_EQUAL, _ROUNDING_MULTIPLE = 1e-7, 200
# The quadratic model is tested by moves that should fall this far, and at least this many times
# the rounding error. Their mean fall must be between these multiples of that.
_TEST_FALL, _TEST_FALL_IN_NOISE, _QUADRATIC_FALLS = 1e-5, 1e3, (0.7, 1.4)
# A fall of this share of a unit is clear, and this share of a clear fall is no longer level.
_CLEAR_FALL, _LEVEL_SHARE = 1e-2, 0.1
# Once a logarithm has moved further, overflow may be all that a fall shows.
_TRUSTED_LOG_STEP = 8
# Multiples of a direction to try: finely spaced, so as not to step over a hill on a plateau.
_DISTANCES = 1.3 ** np.arange(-8, 26)
# A coordinate with no unit of its own is moved by this share of its size.
RELATIVE_STEP = 1 / 16
# Moves along a profile, in units of what one term could resolve; and where that is not known.
_PROFILE_DISTANCES, _DECADES = (0.1, 0.3, 1.0), 10.0 ** np.arange(-12, 13)
# Limits on the work: the coordinates that are profiled, and the steps of each search for the rest.
_MOST_PROFILED, _PROFILE_STEPS, _REST_STEPS = 6, 15, 60


class Surroundings(NamedTuple):
    """What lies around a stationary point.

    Attributes:
        unidentified: The coordinates along whose profiles the objective is not quadratic.
        recession: A direction in which the objective rises for ever, if there is one.
        is_corner: Whether it falls along all those profiles, although it has no curvature there.
        higher: A better point, if one was seen; then the rest is not known.
    """

    unidentified: Array
    recession: Array | None = None
    is_corner: bool = False
    higher: Array | None = None


def tolerance(objective: Unconstrained, point: Point) -> float:
    """The difference within which a value counts as equal to that of a point."""
    return float(_EQUAL * objective.unit + _ROUNDING_MULTIPLE * point.noise)


def surroundings(objective: Unconstrained, run: Run, start: Array) -> Surroundings:
    """Look around the end of a run that began at `start`."""
    probe, none = _Probe(objective, run), np.zeros(len(start), bool)
    try:
        unidentified = probe.not_quadratic()
        for direction in probe.candidates(start, unidentified):
            if probe.is_recession(direction):
                return Surroundings(unidentified, direction)
        profiled = np.flatnonzero(unidentified)[:_MOST_PROFILED]
        falls = [probe.profile_falls(index) for index in profiled]
    except _Higher as higher:
        return Surroundings(none, higher=higher.args[0])
    is_peak = all(falls) and len(profiled) == unidentified.sum()
    if is_peak and run.information.is_definite:
        return Surroundings(none)
    return Surroundings(unidentified, is_corner=is_peak and bool(unidentified.any()))


def rest_of(objective: Unconstrained, u: Array, held: Array) -> tuple[Run, Surroundings] | None:
    """The maximum over the coordinates not `held`, if one is reached, and its surroundings."""
    rest = objective.restricted(u, held)
    run = newton(rest, rest.at(u[~held]), _REST_STEPS)
    if run.termination == "converged":
        return run, Surroundings(np.zeros(len(run.point.u), bool))
    around = surroundings(rest, run, u[~held]) if run.is_stationary else None
    return (run, around) if around and around.higher is None else None


class _Higher(Exception):
    """A better point was seen."""


class _Probe:
    def __init__(self, objective: Unconstrained, run: Run) -> None:
        self._objective, self._point, self._information = objective, run.point, run.information
        self._sharpness = np.sqrt(np.abs(self._point.information.diagonal()))
        self._tolerance = tolerance(objective, run.point)
        # Row j is the move along coordinate j's profile that is one standard error long.
        factor = run.information.factor
        rows = factor / np.abs(factor).max(axis=1, keepdims=True, initial=0)
        self._profiles = rows / np.linalg.norm(rows, axis=1, keepdims=True) @ factor.T

    def _fall(self, move: Array) -> float:
        value = self._objective.value(self._point.u + move)
        if self._is_higher(self._point.u + move, value):
            # The nearest better point is the least likely to lie on another plateau.
            while self._is_higher(u := self._point.u + move / 2, self._objective.value(u)):
                move = move / 2
            raise _Higher(self._point.u + move)
        return float(self._point.value - value)

    def _is_higher(self, u: Array, value: float) -> bool:
        rounding = _ROUNDING_MULTIPLE * EPSILON * float(np.abs(u) @ self._sharpness)
        return bool(self._point.value + self._tolerance + rounding < value < np.inf)

    def not_quadratic(self) -> Array:
        """The coordinates along whose profiles the fall is not what the information says."""
        expected = max(_TEST_FALL * self._objective.unit, _TEST_FALL_IN_NOISE * self._point.noise)
        falls = [(self._fall(x), self._fall(-x)) for x in np.sqrt(2 * expected) * self._profiles]
        least, most = (2 * expected * multiple for multiple in _QUADRATIC_FALLS)
        return np.array([not (min(x) > 0 and least < sum(x) < most) for x in falls], bool)

    def candidates(self, start: Array, unidentified: Array) -> Iterator[Array]:
        """Possible directions of recession: Newton's step, the way come, and single coordinates."""
        u, is_bounded = self._point.u, self._objective.is_bounded
        for heading in (self._information.solve(self._point.gradient), u - start):
            direction = np.where(unidentified, heading, 0)
            if direction.any():
                yield direction / max(self._objective.log_step(direction), 1)
        for index in np.flatnonzero(unidentified)[:_MOST_PROFILED]:
            direction = np.zeros(len(u))
            direction[index] = 1 if is_bounded[index] else RELATIVE_STEP * u[index] or 1
            yield from (direction, -direction)

    def is_recession(self, direction: Array) -> bool:
        """Whether the objective falls clearly behind the point, and not at all ahead of it."""
        clear = _CLEAR_FALL * self._objective.unit + self._tolerance / _LEVEL_SHARE
        log_step = self._objective.log_step(direction)
        for distance in _DISTANCES:
            ahead, behind = self._fall(distance * direction), self._fall(-distance * direction)
            if ahead > _LEVEL_SHARE * clear and distance * log_step < _TRUSTED_LOG_STEP:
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
            rest = self._objective.restricted(moved, held)
            point = rest.at(moved[~held])
            if point.is_finite:
                point = newton(rest, point, _PROFILE_STEPS).point
                moved[~held] = point.u
                if self._is_higher(moved, point.value):
                    raise _Higher(moved)
            falls.append(self._point.value - point.value if point.is_finite else np.inf)
        return bool(min(falls[-2:]) > self._tolerance)

    def _reach(self, direction: Array) -> float:
        """A distance along a direction without curvature at which the objective has fallen."""
        return next((x for x in _DECADES if self._fall(x * direction) > self._objective.unit), 1.0)
