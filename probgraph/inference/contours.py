"""Joint confidence regions of two entries, with the other parameters profiled out.

A region is cut into slices along the first entry, and the ends of each slice are crossings of the
second entry's profile there. So it may be as narrow and as bent as it likes.
"""

import math
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.interpolate import Akima1DInterpolator

from probgraph.fitting.labels import Entry
from probgraph.fitting.result import FitResult
from probgraph.graph import Array
from probgraph.inference.intervals import Profiles, entries_called
from probgraph.inference.profile import (
    Penalised,
    Profile,
    ProfileConstraint,
    ProfilePoint,
)
from probgraph.optimize import Unconstrained

_INNER_LEVELS = (0.5, 0.8)
# An outline is smooth in the angle whose cosine spaces the slices, so it needs only so many.
_SLICES, _POINTS_BETWEEN = 13, 8
# A region with no end on some side is followed so many standard errors, or at most so far in
# logarithms.
_ERRORS_IN_VIEW, _LOGS_IN_VIEW = 8.0, 5.0
# An entry is a function of the other if that leaves it this share of its error.
_DETERMINED = 1e-7
# Interpolation leaves a flag of 1 within this of itself.
_ROUNDING = 1e-9


class Region(NamedTuple):
    """A polygon, with a column for each vertex. Those that are not `is_edge` only close it."""

    level: float
    outline: Array
    is_edge: Array


class Contours(NamedTuple):
    labels: list[str]
    estimate: list[float]
    regions: list[Region]  # From the smallest.


@np.errstate(all="ignore")
def profile_contours(result: FitResult, names: Sequence[str], level: float) -> Contours:
    """The regions in which the deviance is below the quantiles of chi-square on two degrees."""
    entries = [entry for name in names for entry in entries_called(result, name)]
    labels = [entry.label(result._joint.axis_names) for entry in entries]
    if len(entries) != 2 or entries[0] == entries[1]:
        raise ValueError(
            f"Contours need two different numbers, but {tuple(names)} names "
            f"{', '.join(labels) or 'none'}. Pass two labels from the result's table."
        )
    result._require_maximum("plot_profile")
    profiles = Profiles(result, level, 2, "plot_profile")
    for label, (name, where) in zip(labels, entries, strict=True):
        if not result.stderr[name][where] > 0:
            raise ValueError(
                f"{label} has no standard error, so chi-square does not give its contours. "
                f"Plot its own profile, with plot_profile({label!r})."
            )
    pair = _Pair(profiles, entries, labels)
    regions = [pair.region(each) for each in (*(x for x in _INNER_LEVELS if x < level), level)]
    profiles.warn()
    return Contours(labels, [float(result.params[k][where]) for k, where in entries], regions)


class _Pair:
    def __init__(self, profiles: Profiles, entries: list[Entry], labels: list[str]) -> None:
        self._profiles, self._label = profiles, " and ".join(labels)
        self._first, self._second = map(profiles.of, entries)
        near = profiles.near
        self._constraints = self._first.constraint, self._second.constraint
        slopes = [each.locate(near.u)[1] for each in self._constraints]
        moves, others = np.array(slopes) @ (factor := np.asarray(near.covariance_factor))
        # The covariance given the first entry.
        across = np.eye(len(moves)) - np.outer(moves, moves) / (moves @ moves)
        self._factor = factor @ across
        if np.linalg.norm(others @ across) < _DETERMINED * np.linalg.norm(others):
            raise ValueError(f"{self._label} determine each other. Plot the profile of one.")

    def region(self, level: float) -> Region:
        goal, constraints = -2 * math.log1p(-level), self._constraints
        (start, is_closed), (stop, is_shut) = (self._end(self._first, x, goal) for x in (-1, 1))
        angles = np.linspace(0, np.pi, _SLICES)
        places = start.position + (stop.position - start.position) * (1 - np.cos(angles)) / 2
        middles = [self._slice(self._first.at(place), goal) for place in places[1:-1]]
        slices = [self._slice(start, goal * (not is_closed)), *middles]
        slices.append(self._slice(stop, goal * (not is_shut)))
        fine = np.linspace(0, np.pi, (_SLICES - 1) * _POINTS_BETWEEN + 1)
        lower, upper = Akima1DInterpolator(angles, slices, method="makima")(fine).swapaxes(0, 1)
        # Each end is repeated, so that an open one can be left undrawn.
        ends = [*lower[-1, :2], is_shut], [*upper[0, :2], is_closed]
        ring = np.vstack([lower, ends[0], upper[::-1], ends[1], lower[0]]).T
        outline = [[*map(each.value_at, x)] for each, x in zip(constraints, ring, strict=False)]
        return Region(level, np.array(outline), ring[2] > 1 - _ROUNDING)

    def _slice(self, centre: ProfilePoint, goal: float) -> list[list[float]]:
        """The two ends of the slice through a point of the first entry's profile.

        Each is the positions of both entries, and whether the region ends there.
        """
        ends = [(centre, True)] * 2
        if centre.deviance < goal:
            near = copy(self._profiles.near)
            near.u = near.inside = centre.u
            near.value, near.covariance_factor = near.value - centre.deviance / 2, self._factor
            both = _Both(self._second.constraint, self._first, centre.position)
            profile = Profile(near, both, has_error=True)
            ends = [self._end(profile, side, goal - centre.deviance) for side in (-1, 1)]
        return [[*(x.locate(at.u)[0] for x in self._constraints), is_edge] for at, is_edge in ends]

    def _end(self, profile: Profile, side: int, goal: float) -> tuple[ProfilePoint, bool]:
        """A crossing and True, or a point far along a profile that has none."""
        if point := self._profiles.crossing(self._label, profile, side, goal):
            return point, True
        # Every open slice ends at one place.
        whole = profile if profile is self._first else self._second
        reach = _ERRORS_IN_VIEW * whole.scale
        reach = min(reach, _LOGS_IN_VIEW) if whole.constraint.is_logarithmic else reach
        return profile.at(whole.points[0].position + side * reach), False


class _Both(ProfileConstraint):
    """Holds one entry wherever it is asked to, and that of another profile at one position."""

    def __init__(self, own: ProfileConstraint, other: Profile, position: float) -> None:
        super().__init__(own.span, *own.ends)
        self._own, self._other = own, (other.constraint, position, other.scale)

    def locate(self, u: Array) -> tuple[float, Array]:
        return self._own.locate(u)

    def applied(self, objective: Unconstrained, position: float, scale: float) -> Unconstrained:
        held = np.full(len(objective.bounds.low), np.nan)
        for constraint, place, width in (self._other, (self._own, position, scale)):
            if isinstance(constraint, Penalised):
                objective = constraint.applied(objective, place, width)
            else:
                held[constraint.span] = place
        return objective.restricted(np.nan_to_num(held), ~np.isnan(held))
