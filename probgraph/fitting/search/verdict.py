"""Decides what kind of point a climb has reached."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from probgraph.fitting.problem import Problem
from probgraph.fitting.search import wording
from probgraph.fitting.search.axes import principal_axes
from probgraph.fitting.search.newton import Climb
from probgraph.fitting.search.objective import EPSILON, Objective, Point
from probgraph.fitting.search.outcome import Outcome, Status
from probgraph.fitting.search.probing import Surroundings, rest_of
from probgraph.graph import Array

# A logarithm that has moved this far from its start, and is still moving, is running away.
FAR = 12.0
# Far enough along an escape for exp to underflow, which puts a coordinate exactly on its bound.
_TO_THE_END = 2000.0


class Judge:
    """Turns the climbs on one problem into outcomes."""

    def __init__(self, problem: Problem, objective: Objective) -> None:
        self._problem, self._objective = problem, objective
        self._has_unit = objective.is_bounded | problem.layout.is_tied

    def is_unresolved(self, point: Point) -> bool:
        """Whether the law has become narrower than the spacing of floats."""
        return point.grain**2 > 1e-2 * self._objective.weight

    def regular(self, climb: Climb) -> Outcome:
        """An interior maximum."""
        z, slope, _ = self._objective.bounds.constrain(climb.point.u)
        spread = slope[:, None] * climb.axes.vectors
        return Outcome(z, climb.point.value, "optimum", wording.VERIFIED, spread)

    def level(self, climb: Climb, around: Surroundings, start: Array) -> Outcome:
        """A point at which nothing is left to gain."""
        point, loose, escape = climb.point, around.loose, around.escape
        if not loose.any():
            is_concave = climb.axes.signs.min(initial=1) == 1
            return (
                self.regular(climb) if is_concave else self._doubt(point, "failed", wording.SADDLE)
            )
        if escape is None:
            travel = point.u - start
            far = loose & self._has_unit & (np.abs(travel) > FAR)
            if found := self._at_limit(point, loose, start):
                return found
            if self._problem.survey.is_constant and far.any():
                # The law has narrowed until rounding hides what is left to gain.
                return self._runaway(point, far, travel)
            return self.ridge(point, loose)
        motion = np.abs(escape) / np.where(self._has_unit, 1, np.abs(point.u) + np.abs(escape))
        moving = motion > 1e-3 * np.nanmax(motion)  # The others move by rounding alone.
        limit = wording.limiting_law(self._problem, self._z(point.u), self._z(point.u + escape))
        if (end := self._end(point, np.where(moving, escape, 0))) is None:
            return self._at_limit(point, loose, start, limit) or self._runaway(
                point, moving, escape
            )
        if (loose & ~moving).any():
            rest = rest_of(self._objective, point.u, moving)
            if rest is None or (rest[1].loose.any() and rest[1].escape is None):
                return self.ridge(point, loose & ~moving)
            loose = moving.copy()
            loose[~moving] = rest[1].loose
            if (loose & ~self._has_unit).any():
                return self._runaway(point, loose & ~moving, point.u)
        z = self._z(end)
        outcome = self.on_edge(point, loose, wording.edge(self._problem, z, moving, limit))
        return replace(outcome, z=z, value=self._objective.value(end))

    def unfinished(self, climb: Climb, start: Array) -> Outcome:
        """A point from which the slope still leads uphill."""
        point, travel = climb.point, climb.point.u - start
        is_cut_short = climb.ending == "exhausted"
        is_crawling = is_cut_short and climb.iterations > 100
        far = np.abs(travel) > (FAR / 3 if is_crawling else FAR)
        sharpness = np.sqrt(np.abs(point.curvature.diagonal()))
        promise = point.gradient @ climb.axes.step(point.gradient)
        if promise < 1e-4 * self._objective.unit + 100 * point.noise:
            # Rounding may stop the approach to a limit when next to nothing is left to gain.
            coarse = EPSILON * np.abs(point.u) * sharpness > 1e-4
            if found := self._at_limit(point, far | coarse, start):
                return found
        running = far & self._has_unit
        if self.is_unresolved(point) or (running.any() and (is_crawling or not is_cut_short)):
            return self._runaway(point, running if running.any() else far, travel)
        steepest = int(np.nan_to_num(np.abs(point.gradient) / sharpness).argmax())
        message = wording.still_rising(self._problem, steepest, is_cut_short)
        return self._doubt(point, "failed", message)

    def on_edge(self, point: Point, loose: Array, message: str) -> Outcome:
        """A maximum at which the `loose` coordinates have no standard error."""
        rest = self._objective.holding(point.u, loose)
        vectors = principal_axes(rest, rest.at(point.u[~loose])).vectors
        z, slope, _ = self._objective.bounds.constrain(point.u)
        spread = np.zeros((len(z), vectors.shape[1]))
        spread[~loose] = slope[~loose, None] * vectors
        message += f" There is no standard error for {wording.names(self._problem, loose)}."
        return Outcome(z, point.value, "boundary", message, spread, loose)

    def ridge(self, point: Point, loose: Array) -> Outcome:
        """A maximum that is no better than its neighbours in the `loose` coordinates."""
        return self._doubt(point, "not_identified", wording.ridge(self._problem, loose))

    def _at_limit(
        self, point: Point, loose: Array, start: Array, limit: str | None = None
    ) -> Outcome | None:
        """A limiting law: the given one, or one that the search has come a long way towards."""
        travel = point.u - start
        onward = np.where(loose & (np.abs(travel) > FAR), travel / 16, 0)
        if limit is None and onward.any():
            limit = wording.limiting_law(self._problem, self._z(point.u), self._z(point.u + onward))
        # On constant data, a law that gives them full weight is only collapsing onto them.
        is_collapsing = self._problem.survey.is_constant and point.value > -1e-6
        if limit is None or is_collapsing:
            return None
        return self.on_edge(point, loose, f"The best fit is a limit: {limit}.")

    def _runaway(self, point: Point, moving: Array, heading: Array) -> Outcome:
        bounds = self._objective.bounds
        ends = np.where(heading > 0, bounds.high, bounds.low)
        return self._doubt(point, "no_maximum", wording.runaway(self._problem, moving, ends))

    def _doubt(self, point: Point, status: Status, message: str) -> Outcome:
        facts, z = self._problem.survey, self._z(point.u)
        size = max((abs(end) for end in (facts.least, facts.most) if np.isfinite(end)), default=0)
        if size and not 1e-140 < size < 1e140:
            message = f"Data of size {size:.0e} overflow the Hessian. Rescale them."
            return Outcome(z, point.value, "failed", message)
        return Outcome(z, point.value, status, message)

    def _z(self, u: Array) -> Array:
        return self._objective.bounds.constrain(u)[0]

    def _end(self, point: Point, escape: Array) -> Array | None:
        """The end of an escape, if the parameters converge there and the law is still valid."""
        if escape[~self._has_unit].any():
            return None
        end: Array = point.u + _TO_THE_END * escape / np.abs(escape[escape != 0]).min()
        near, far = (self._problem.layout.params(self._z(u)) for u in (end, 2 * end - point.u))
        if not all((np.abs(far[name] - near[name]) <= 1e-9).all() for name in near):
            return None
        slack = 1e-7 * self._objective.unit + 200 * point.noise
        return end if point.value - slack <= self._objective.value(end) < np.inf else None
