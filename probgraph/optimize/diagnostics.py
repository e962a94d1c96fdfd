"""Convergence diagnostics: what kind of point a run of Newton's method has reached.

Derivatives alone cannot be trusted at a stationary point, so its surroundings are probed.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from probgraph.graph import Array
from probgraph.optimize.factors import CovarianceFactor, embedded
from probgraph.optimize.information import factored, information_at
from probgraph.optimize.newton import NOISE_MULTIPLE, Run, newton
from probgraph.optimize.objective import EPSILON, Point, Unconstrained
from probgraph.optimize.optimum import Geometry, Optimum, Reason, Status

# Two values are equal within this share of a unit, and this multiple of their rounding error.
_EQUAL, _ROUNDING_MULTIPLE = 1e-7, 200
# The quadratic model is tested by moves that should fall this far, and at least this many times
# the rounding error. Their mean fall must be between these multiples of that.
_TEST_FALL, _TEST_FALL_IN_NOISE, _QUADRATIC_FALLS = 1e-5, 1e3, (0.7, 1.4)
# Along a curved valley the fall is larger, since the other coordinates are only searched for.
_VALLEY_FALL = 1e-3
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
# A logarithm that has moved this far from its start, and is still moving, is diverging. After so
# many steps, the shorter distance is enough.
FAR, _MANY_STEPS, _FAR_AFTER_MANY_STEPS = 12.0, 100, 4.0
# Far enough for exp to underflow or overflow, which puts a coordinate exactly on its bound.
TO_THE_END = 2000.0
# A quantity that changes less than this over as far again has converged.
_CONVERGED_IMAGE = 1e-9
# A coordinate with less than this share of a direction's largest motion moves by rounding alone.
_LEAST_MOTION = 1e-3
# The floats are too coarse once one ulp changes each term by this much.
_UNRESOLVED = 1e-2
# Rounding may stop the approach to a limit at this decrement, or once an ulp is this many
# standard errors.
_NEAR_A_LIMIT = 1e-4
# A log probability above this is a certainty.
CERTAIN = -1e-6


class Surroundings(NamedTuple):
    """What lies around a stationary point."""

    unidentified: Array  # The coordinates along whose profiles the objective is not quadratic.
    # A direction in which the objective rises for ever, if there is one.
    recession: Array | None = None
    is_quadratic: bool = False  # Whether it falls on all sides just as its information says.
    higher: Array | None = None  # A better point, if one was seen; then the rest is not known.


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
        chosen = np.flatnonzero(unidentified)[:_MOST_PROFILED]
        falls = [probe.profile_falls(index) for index in chosen]
    except _Higher as higher:
        return Surroundings(none, higher=higher.args[0])
    is_peak = all(falls) and len(chosen) == unidentified.sum()
    if is_peak and run.information.is_definite:
        return Surroundings(none, is_quadratic=not unidentified.any())
    return Surroundings(unidentified)


def rest_of(objective: Unconstrained, u: Array, held: Array) -> tuple[Run, Surroundings] | None:
    """The maximum over the coordinates not `held`, if one is reached, and its surroundings."""
    rest = objective.restricted(u, held)
    run = newton(rest, rest.at(u[~held]), _REST_STEPS)
    if run.termination == "converged":
        return run, Surroundings(np.zeros(len(run.point.u), bool))
    around = surroundings(rest, run, u[~held]) if run.is_stationary else None
    return (run, around) if around and around.higher is None else None


def profiled(objective: Unconstrained, u: Array, index: int) -> tuple[Array, float]:
    """The best point near `u` with the same value of one coordinate, and the value there."""
    held = np.arange(len(u)) == index
    rest, moved = objective.restricted(u, held), u.copy()
    if not (point := rest.at(u[~held])).is_finite:
        return u, -np.inf
    point = newton(rest, point, _PROFILE_STEPS).point
    moved[~held] = point.u
    return moved, point.value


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
        sharpness, error = self._sharpness[index], self._profiles[index, index]
        along = self._profiles[index] / self._profiles[index, index]
        unit = np.sqrt(self._objective.weight) / sharpness if sharpness else self._reach(along)

        def fall(distance: float) -> float:
            u, value = profiled(self._objective, self._point.u + distance * along, index)
            if self._is_higher(u, value):
                raise _Higher(u)
            return float(self._point.value - value)

        falls = [fall(x) for x in np.outer(_PROFILE_DISTANCES, [unit, -unit]).ravel()]
        if min(falls[-2:]) > self._tolerance or not self._information.is_definite:
            return min(falls[-2:]) > self._tolerance
        # A straight line leaves a narrow, curved valley at once, but its profile is quadratic.
        expected = max(_VALLEY_FALL * self._objective.unit, _TEST_FALL_IN_NOISE * self._point.noise)
        distance, (least, most) = np.sqrt(2 * expected) * error, _QUADRATIC_FALLS
        return all(least < fall(x) / expected < most for x in (distance, -distance))

    def _reach(self, direction: Array) -> float:
        """A distance along a direction without curvature at which the objective has fallen."""
        return next((x for x in _DECADES if self._fall(x * direction) > self._objective.unit), 1.0)


class Diagnostics:
    """Gives the status and the reason for the runs on one objective that began at `start`."""

    def __init__(self, objective: Unconstrained, geometry: Geometry, start: Array) -> None:
        self.objective, self.geometry, self.start = objective, geometry, start
        self._is_log = objective.is_bounded | geometry.is_logarithmic

    def is_unresolved(self, point: Point) -> bool:
        """Whether the peak has become narrower than the spacing of floats."""
        return bool(point.resolution**2 > _UNRESOLVED * self.objective.weight)

    def regular(self, point: Point, factor: CovarianceFactor) -> Optimum:
        """An interior maximum, with a covariance factor in the unconstrained coordinates."""
        if self.geometry.has_knots:
            # The outer product of the terms' slopes, along the axes that are not held.
            axes = np.compress(np.any(factor, axis=0), factor, axis=1)
            products = replace(self.objective, variant="outer_product").at(point.u).information
            if (scores := factored(axes.T @ products @ axes)).is_definite:
                factor = axes @ scores.factor
        z, first, _ = self.objective.bounds.expand(point.u)
        factor = first[:, None] * factor
        return Optimum(z, point.u, point.value, "optimum", "regular", covariance_factor=factor)

    def stationary(self, run: Run, around: Surroundings) -> Optimum:
        point, unidentified, recession = run.point, around.unidentified, around.recession
        if not unidentified.any():
            if run.information.is_definite:
                return self.regular(point, run.information.factor)
            return self.unverified(point, "failed", "saddle")
        if recession is None:
            travel = point.u - self.start
            far = unidentified & self._is_log & (np.abs(travel) > FAR)
            if found := self._at_limit(point, unidentified):
                return found
            if self.geometry.is_degenerate and far.any():
                # The peak has narrowed until rounding hides what is left to gain.
                return self._diverging(point, far, travel)
            return self.unverified(point, "not_identified", "ridge", unidentified)
        for group in self.geometry.together(self.objective.bounds.constrain(point.u)):
            recession[group] = recession[group].mean()
        motion = np.abs(recession) / np.where(self._is_log, 1, np.abs(point.u) + np.abs(recession))
        moving = motion > _LEAST_MOTION * np.nanmax(motion)
        # The direction may be too short to show an approach, so each logarithm takes a unit step.
        limit = self._limit(point.u, np.where(moving & self._is_log, np.sign(recession), recession))
        if (end := self._end(point, np.where(moving, recession, 0))) is None:
            found = self._at_limit(point, unidentified, limit)
            return found or self._diverging(point, moving, recession)
        if (unidentified & ~moving).any():
            rest = rest_of(self.objective, point.u, moving)
            if rest is None or (rest[1].unidentified.any() and rest[1].recession is None):
                return self.unverified(point, "not_identified", "ridge", unidentified & ~moving)
            unidentified = moving.copy()
            unidentified[~moving] = rest[1].unidentified
            if (unidentified & ~self._is_log).any():
                return self._diverging(point, unidentified & ~moving, point.u)
        z, value = self.objective.bounds.constrain(end), self.objective.value(end)
        found = self.boundary(point, unidentified, "bound", limit)
        return replace(found, z=z, value=value, involved=moving)

    def unfinished(self, run: Run) -> Optimum:
        """A point from which the slope still leads uphill."""
        point, travel = run.point, run.point.u - self.start
        is_exhausted = run.termination == "exhausted"
        is_slow = is_exhausted and run.iterations > _MANY_STEPS
        far = np.abs(travel) > (_FAR_AFTER_MANY_STEPS if is_slow else FAR)
        sharpness = np.sqrt(np.abs(point.information.diagonal()))
        if run.decrement < _NEAR_A_LIMIT * self.objective.unit + NOISE_MULTIPLE * point.noise:
            coarse = EPSILON * np.abs(point.u) * sharpness > _NEAR_A_LIMIT
            if found := self._at_limit(point, far | coarse):
                return found
        diverging = far & self._is_log
        if is_exhausted and diverging.any() and not self._keeps_rising(run, diverging, travel):
            diverging[:] = False
        if self.is_unresolved(point) or (diverging.any() and (is_slow or not is_exhausted)):
            return self._diverging(point, diverging if diverging.any() else far, travel)
        steepest = np.arange(len(far)) == np.nan_to_num(np.abs(point.gradient) / sharpness).argmax()
        reason: Reason = "exhausted" if is_exhausted else "stalled"
        return self.unverified(point, "failed", reason, steepest)

    def _keeps_rising(self, run: Run, far: Array, travel: Array) -> bool:
        """Whether some coordinate can go further. A scale may have come far and have settled."""
        u, factor = run.point.u, run.information.factor
        for index in np.flatnonzero(far)[:_MOST_PROFILED]:
            tangent = factor @ factor[index] / (factor[index] @ factor[index])
            moves = np.sign(travel[index]) * np.array([tangent, np.arange(len(u)) == index])
            moves = np.vstack([moves, travel / abs(travel[index])])
            start = max(u + moves, key=self.objective.value)
            value = profiled(self.objective, start, int(index))[1]
            # Where every such move crosses an edge, the run is being drawn into a pole there.
            if value > run.point.value - self.objective.unit or value == -np.inf:
                return True
        return False

    def boundary(self, point: Point, singular: Array, reason: Reason, limit: Any = None) -> Optimum:
        """A maximum at which the `singular` coordinates have no standard error."""
        singular = singular.copy()
        for group in self.geometry.together(self.objective.bounds.constrain(point.u)):
            singular[group[1:]] &= ~singular[group].all()  # Their differences have errors.
        rest = self.objective.restricted(point.u, singular)
        own = information_at(rest, rest.at(point.u[~singular])).factor
        factor = embedded(own, ~singular)
        facts = {"reason": reason, "involved": singular, "detail": limit, "singular": singular}
        return replace(self.regular(point, factor), status="boundary", **facts)

    def unverified(self, point: Point, status: Status, reason: Reason, *facts: Any) -> Optimum:
        """A point that is no verified maximum, with the coordinates involved and any detail."""
        z = self.objective.bounds.constrain(point.u)
        return Optimum(z, point.u, point.value, status, reason, *facts)

    def _limit(self, u: Array, move: Array) -> str | None:
        return self.geometry.limit(*map(self.objective.bounds.constrain, (u, u + move)))

    def _at_limit(self, point: Point, singular: Array, limit: str | None = None) -> Optimum | None:
        """A valid limit: the given one, or one that the search has come a long way towards."""
        travel = point.u - self.start
        onward = np.where(singular & (np.abs(travel) > FAR), RELATIVE_STEP * travel, 0)
        if limit is None and onward.any():
            limit = self._limit(point.u, onward)
        # A degenerate objective that has reached certainty is only collapsing.
        if limit is None or (self.geometry.is_degenerate and point.value > CERTAIN):
            return None
        return self.boundary(point, singular, "limit", limit)

    def _diverging(self, point: Point, moving: Array, heading: Array) -> Optimum:
        ends = np.where(heading > 0, self.objective.bounds.high, self.objective.bounds.low)
        return self.unverified(point, "no_maximum", "recession", moving, ends)

    def _end(self, point: Point, recession: Array) -> Array | None:
        """The end of a direction of recession, if it is a point at which the value is defined."""
        if recession[~self._is_log].any():
            return None
        end: Array = point.u + TO_THE_END * recession / np.abs(recession[recession != 0]).min()
        near, far = map(self.objective.bounds.constrain, (end, 2 * end - point.u))
        change = self.geometry.image(far) - self.geometry.image(near)
        if not (np.abs(change) <= _CONVERGED_IMAGE).all():
            return None
        least = point.value - tolerance(self.objective, point)
        return end if least <= self.objective.value(end) < np.inf else None
