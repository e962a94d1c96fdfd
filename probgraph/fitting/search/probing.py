"""Examines a level point by looking around it, where derivatives alone cannot be trusted."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from probgraph.fitting.search.newton import Climb
from probgraph.fitting.search.objective import Objective
from probgraph.graph import Array

_DISTANCES = 1.3 ** np.arange(-8, 26)
_FAR_ENOUGH = 8.0
_COORDINATES_SCANNED = 8


class Surroundings(NamedTuple):
    """What lies around a level point.

    Attributes:
        loose: The coordinates that are not pinned down as the curvature says they are.
        escape: A direction in which the objective rises for ever, if there is one.
        higher: A better point, if one was seen; then the rest is not settled.
    """

    loose: Array
    escape: Array | None = None
    higher: Array | None = None


class _Higher(Exception):
    """A better point was seen."""


def surroundings(objective: Objective, climb: Climb, start: Array) -> Surroundings:
    """Look around the end of a climb that began at `start`."""
    point = climb.point
    tolerance = 1e-7 * objective.unit + 200 * point.noise

    def fall(move: Array) -> float:
        value = objective.value(point.u + move)
        if point.value + tolerance < value < np.inf:
            raise _Higher(point.u + move)
        return point.value - value

    try:
        drop = max(1e-5 * objective.unit, 1e3 * point.noise)
        pairs = [(fall(move), fall(-move)) for move in _profile_moves(climb, drop)]
        loose = np.array([not (min(x) > 0 and 1.4 * drop < sum(x) < 2.8 * drop) for x in pairs])
        for direction in _candidates(objective, climb, start, loose):
            if _is_escape(fall, direction, 1e-2 * objective.unit + 10 * tolerance):
                return Surroundings(loose, direction)
    except _Higher as higher:
        return Surroundings(np.zeros(len(start), bool), higher=higher.args[0])
    return Surroundings(loose)


def _profile_moves(climb: Climb, drop: float) -> Array:
    """For each coordinate, the move along its profile that should lower the objective by `drop`."""
    vectors = climb.axes.vectors
    sizes = np.abs(vectors).max(axis=1, keepdims=True)
    directions = vectors / sizes / np.linalg.norm(vectors / sizes, axis=1, keepdims=True)
    moves: Array = np.sqrt(2 * drop) * directions @ vectors.T
    return moves


def _candidates(objective: Objective, climb: Climb, start: Array, loose: Array) -> Iterator[Array]:
    if not loose.any():
        return
    point = climb.point
    for heading in (climb.axes.step(point.gradient), point.u - start):
        direction = np.where(loose, heading, 0)
        if direction.any():
            longest = np.abs(direction[objective.is_bounded]).max(initial=0)
            yield direction / longest if longest > 1 else direction
    for index in np.flatnonzero(loose)[:_COORDINATES_SCANNED]:
        direction = np.zeros(len(start))
        direction[index] = 1 if objective.is_bounded[index] else point.u[index] / 16 or 1
        yield from (direction, -direction)


def _is_escape(fall: Callable[[Array], float], direction: Array, clear: float) -> bool:
    """Whether the objective falls clearly behind the point, and not at all ahead of it."""
    level_for = 0.0
    for distance in _DISTANCES:
        ahead, behind = fall(distance * direction), fall(-distance * direction)
        if ahead < 0.1 * clear:
            level_for = distance
        elif level_for < _FAR_ENOUGH:  # Beyond that, overflow may be all that was found.
            return False
        if behind > clear:
            return True
    return False
