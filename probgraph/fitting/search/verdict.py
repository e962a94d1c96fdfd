"""Says what kind of point a climb has reached, in words that name the parameter and the cause."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from probgraph.distributions import Distribution
from probgraph.fitting.problem import Problem
from probgraph.fitting.search.axes import principal_axes
from probgraph.fitting.search.newton import Climb
from probgraph.fitting.search.objective import EPSILON, Objective, Point
from probgraph.fitting.search.outcome import Outcome, Status
from probgraph.fitting.search.probing import Surroundings, rest_of
from probgraph.graph import Array

VERIFIED = "A local maximum, verified by its gradient and curvature."
# A logarithm that has moved this far from its start, and is still moving, is running away.
FAR = 12.0
# Far enough along an escape for exp to underflow, which puts a coordinate exactly on its bound.
_TO_THE_END = 2000.0


class Judge:
    """Turns the climbs on one problem into outcomes."""

    def __init__(self, problem: Problem, objective: Objective) -> None:
        self._problem, self._objective = problem, objective
        self._has_unit = objective.is_bounded | problem.layout.is_tied

    def regular(self, climb: Climb) -> Outcome:
        """An interior maximum."""
        z, slope, _ = self._objective.bounds.constrain(climb.point.u)
        spread = slope[:, None] * climb.axes.vectors
        return Outcome(z, climb.point.value, "optimum", VERIFIED, spread, None, climb.iterations)

    def level(self, climb: Climb, around: Surroundings) -> Outcome:
        """A point at which nothing is left to gain."""
        point, loose = climb.point, around.loose
        if not loose.any() and climb.axes.signs.min(initial=1) == 1:
            return self.regular(climb)
        if not loose.any():
            return self._unverified(
                point, "failed", "The search ended at a saddle point. Pass another start in `init`."
            )
        if around.escape is None:
            return self.ridge(point, loose)
        moving = self._moving(point, around.escape)
        end = self._end(point, np.where(moving, around.escape, 0))
        limit = self._limit(point.u, around.escape)
        if limit is not None and end is None:
            return self.on_edge(point, loose, f"The best fit is a limit: {limit}.")
        if end is None:
            return self._runaway(point, moving, around.escape)
        if (loose & ~moving).any():
            rest = rest_of(self._objective, point.u, moving)
            if rest is None or (rest[1].loose.any() and rest[1].escape is None):
                return self.ridge(point, loose & ~moving)
            loose = moving.copy()
            loose[~moving] = rest[1].loose
            if (loose & ~self._has_unit).any():
                return self._runaway(point, loose & ~moving, point.u)
        z = self._z(end)
        places = "; ".join(self._edges(z, moving))
        cause = f": {limit}" if limit else self._degenerate(z)
        outcome = self.on_edge(point, loose, f"The best value is at an edge, {places}{cause}.")
        return replace(outcome, z=z, value=self._objective.value(end))

    def is_unresolved(self, point: Point) -> bool:
        """Whether the law has become narrower than the spacing of floats."""
        return point.grain**2 > 1e-2 * self._objective.weight

    def unfinished(self, climb: Climb, start: Array, limit: int) -> Outcome:
        """A point from which the slope still leads uphill."""
        point, travel = climb.point, climb.point.u - start
        is_long = climb.ending == "exhausted" and climb.iterations > 100
        far = np.abs(travel) > (FAR / 3 if is_long else FAR)
        running = far & self._has_unit
        if far.any() and not self.is_constant and (edge := self._near_limit(climb, far, travel)):
            return edge
        if self.is_unresolved(point) or (
            running.any() and (is_long or climb.ending != "exhausted")
        ):
            return self._runaway(point, running if running.any() else far, travel)
        slopes = np.abs(point.gradient) / np.sqrt(np.abs(point.curvature.diagonal()))
        steepest = self._problem.layout.label(int(np.nan_to_num(slopes).argmax()))
        if climb.ending == "exhausted":
            cause = f"after {limit} iterations. Raise max_iterations, or start closer with `init`."
        else:
            cause = (
                "but no step gains. The model may have a jump here; try another start in `init`."
            )
        return self._unverified(
            point, "failed", f"The likelihood still rises in {steepest} {cause}"
        )

    def _near_limit(self, climb: Climb, far: Array, travel: Array) -> Outcome | None:
        """A limiting law that the search has come as close to as rounding allows."""
        point = climb.point
        limit = self._limit(point.u, np.where(far, travel / 16, 0))
        promise = point.gradient @ climb.axes.step(point.gradient)
        if limit is None or promise > 1e-4 * self._objective.unit + 100 * point.noise:
            return None
        grains = EPSILON * np.abs(point.u) * np.sqrt(np.abs(point.curvature.diagonal()))
        return self.on_edge(point, far | (grains > 1e-4), f"The best fit is a limit: {limit}.")

    @property
    def is_constant(self) -> bool:
        """Whether one value would account for all the rows."""
        return self._problem.survey.most <= self._problem.survey.least

    def on_edge(self, point: Point, loose: Array, message: str) -> Outcome:
        """A maximum at which the `loose` coordinates have no standard error."""
        rest = self._objective.holding(point.u, loose)
        vectors = principal_axes(rest, rest.at(point.u[~loose])).vectors
        z, slope, _ = self._objective.bounds.constrain(point.u)
        spread = np.zeros((len(z), vectors.shape[1]))
        spread[~loose] = slope[~loose, None] * vectors
        message += f" There is no standard error for {self.names(loose)}."
        return Outcome(z, point.value, "boundary", message, spread, loose)

    def _unverified(self, point: Point, status: Status, message: str) -> Outcome:
        facts = self._problem.survey
        size = max((abs(end) for end in (facts.least, facts.most) if np.isfinite(end)), default=0)
        if size and not 1e-140 < size < 1e140:
            status, message = (
                "failed",
                f"Data of size {size:.0e} overflow the Hessian. Rescale them.",
            )
        return Outcome(self._z(point.u), point.value, status, message)

    def ridge(self, point: Point, loose: Array) -> Outcome:
        """A maximum that is no better than its neighbours in the `loose` coordinates."""
        several = np.count_nonzero(loose) > 1
        cause = (
            "only a combination of them matters, as with collinear covariates"
            if several
            else "it has no effect on these rows"
        )
        message = (
            f"The data do not identify {self.names(loose)}: {cause}. "
            f"Remove {'one' if several else 'it'} from the model, or pass it in `fixed`."
        )
        return self._unverified(point, "not_identified", message)

    def _runaway(self, point: Point, moving: Array, heading: Array) -> Outcome:
        bounds, layout = self._objective.bounds, self._problem.layout
        ends = np.where(heading > 0, bounds.high, bounds.low)
        going = [f"{layout.label(i)} goes to {ends[i]:g}" for i in np.flatnonzero(moving)[:6]]
        course = " and ".join(going) or f"the law narrows in {self.names(~moving)}"
        message = f"The likelihood has no maximum: it keeps rising as {course}. {self._cause()}"
        return self._unverified(point, "no_maximum", message)

    def _cause(self) -> str:
        facts, covariates = self._problem.survey, self._problem.observations.covariates
        if facts.kinds in ({"right"}, {"left"}):
            return "All rows are censored on one side, so the data give only a bound."
        if self.is_constant:
            return "The data are constant, or all rows allow one value, so they show no spread."
        if covariates:
            return "The likely cause is separation: the covariates predict some rows exactly."
        return "The law may be collapsing onto some rows, or tending to one outside the family."

    def names(self, mask: Array) -> str:
        """The coordinates in a mask, as a list in words."""
        labels = list(dict.fromkeys(map(self._problem.layout.label, np.flatnonzero(mask))))
        return ", ".join(labels[:8]) + (f" and {len(labels) - 8} more" if labels[8:] else "")

    def _z(self, u: Array) -> Array:
        return self._objective.bounds.constrain(u)[0]

    def _moving(self, point: Point, escape: Array) -> Array:
        """The coordinates that really move along an escape, and not by rounding alone."""
        motion = np.abs(escape) / np.where(self._has_unit, 1, np.abs(point.u) + np.abs(escape))
        moving: Array = np.nan_to_num(motion) > 1e-3 * np.nanmax(motion)
        return moving

    def _end(self, point: Point, escape: Array) -> Array | None:
        """The end of an escape, if the parameters converge there and the law is still valid."""
        layout, moving = self._problem.layout, escape != 0
        if (moving & ~self._has_unit).any():
            return None
        end = point.u + _TO_THE_END * escape / np.abs(escape[moving]).min()
        params = layout.params(self._z(end))
        if not all(np.isfinite(value).all() for value in params.values()):
            return None
        for slot in layout.slots:
            if (
                slot.tie
                and moving[slot.span].any()
                and np.abs(params[slot.name]).max() > _TO_THE_END / 2
            ):
                return None
        slack = 1e-7 * self._objective.unit + 200 * point.noise
        return end if point.value - slack <= self._objective.value(end) < np.inf else None

    def _edges(self, z: Array, moving: Array) -> Iterator[str]:
        layout = self._problem.layout
        labels = {layout.label(index): index for index in np.flatnonzero(moving)}
        for label, index in labels.items():
            yield (
                f"an entry of {label} is 0"
                if layout.is_tied[index]
                else f"{label} = {z[index]:.14g}"
            )

    def law_at(self, z: Array) -> Distribution:
        """The law at some coordinates, for the sampled rows."""
        problem = self._problem
        return problem.law(problem.layout.params(z), problem.sample.covariates)

    def _limit(self, u: Array, escape: Array) -> str | None:
        """The limiting law that an escape leads to, if a family declares one."""
        with suppress(ValueError):
            here, ahead = (self.law_at(self._z(u + k * escape)) for k in (0, 1))
            for (prefix, old), (_, new) in zip(here._parts(), ahead._parts(), strict=True):
                for (name, end), limit in getattr(old, "_limits", {}).items():
                    before, after = (np.asarray(x.parameters.get(name, np.nan)) for x in (old, new))
                    if _approaches(before, after, end):
                        return (
                            f"as {prefix}{name} goes to {end:g}, {type(old).__name__.strip('_')} "
                            f"becomes {limit}"
                        )
        return None

    def _degenerate(self, z: Array) -> str:
        with suppress(ValueError, NotImplementedError):
            law = self.law_at(z)
            if law.batch_shape == law.event_shape == () and law.variance() == 0:
                return f": the law becomes a point mass at {law.mean():g}"
        return ""


def _approaches(before: Array, after: Array, end: float) -> bool:
    if np.isinf(end):
        return bool(np.any((np.sign(end) * before > 10) & (after / before > 1.01)))
    return bool(np.any(np.abs(after - end) < 0.99 * np.abs(before - end)))
