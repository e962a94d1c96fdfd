"""Convergence diagnostics: what kind of point a run of Newton's method has reached."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from probgraph.graph import Array
from probgraph.graph.floats import EPSILON
from probgraph.optimize.factors import CovarianceFactor, embedded
from probgraph.optimize.information import factored, information_at
from probgraph.optimize.newton import NOISE_MULTIPLE, Run
from probgraph.optimize.objective import Point, Unconstrained
from probgraph.optimize.optimum import REDUNDANT, Geometry, Optimum, Reason, Status
from probgraph.optimize.probes import (
    MOST_PROFILED,
    RELATIVE_STEP,
    Surroundings,
    profiled,
    rest_of,
    tolerance,
)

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


class Diagnostics:
    """Gives the status and the reason for the runs on one objective that began at `start`.

    Attributes:
        ridges: Those on which runs from other starts have ended.
    """

    def __init__(
        self,
        objective: Unconstrained,
        geometry: Geometry,
        start: Array,
        ridges: Sequence[Optimum] = (),
    ) -> None:
        self.objective, self.geometry, self.start, self.ridges = objective, geometry, start, ridges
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
            detail = REDUNDANT if around.is_redundant else None
            return self.unverified(point, "not_identified", "ridge", unidentified, detail)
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
            rest = rest_of(self.objective, point.u, moving, point)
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
        for index in np.flatnonzero(far)[:MOST_PROFILED]:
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
        own = information_at(rest, point.among(~singular)).factor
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
