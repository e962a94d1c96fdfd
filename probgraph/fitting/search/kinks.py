"""Maxima at which the likelihood has a corner, or touches an end of the support."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from probgraph.fitting.problem import Problem
from probgraph.fitting.search.axes import principal_axes
from probgraph.fitting.search.newton import Climb, climb
from probgraph.fitting.search.objective import Objective, Point
from probgraph.fitting.search.outcome import Outcome
from probgraph.fitting.search.probing import rest_of
from probgraph.fitting.search.verdict import Judge
from probgraph.fitting.search.wording import names
from probgraph.graph import Array

_STAGES, _MOST_HELD = 14, 12


def softened_climbs(problem: Problem, objective: Objective, u: Array, limit: int) -> list[Climb]:
    """Follow the maximum of the softened likelihood as the softness goes to zero.

    This is an interior-point method: it reaches corners of |z| and moving ends of the support
    in any number of dimensions. The list is empty if it does not apply, or did not get there.
    """
    soft = replace(objective, evaluate=problem.likelihood("softened").evaluate)
    softness = _first_softness(soft, objective, u)
    climbs: list[Climb] = []
    while softness and len(climbs) < _STAGES:
        stage = replace(soft, softness=softness)
        if not (point := stage.at(u)).is_finite:
            break
        reached = climb(stage, point, limit)
        if reached.ending not in ("settled", "level") and climbs:
            break
        climbs.append(reached)
        u, softness = reached.point.u, softness / 10
        if len(climbs) > 2 and _error(objective, reached) < 1e-10 * objective.unit + point.noise:
            break
    if len(climbs) < 3:
        return []
    allowed = 1e-6 * objective.unit + 1e3 * climbs[-1].point.noise
    return climbs if _error(objective, climbs[-1]) <= allowed else []


def through_softening(
    problem: Problem, objective: Objective, u: Array, limit: int
) -> Outcome | None:
    """The outcome at the end of `softened_climbs`, if that is a corner."""
    climbs = softened_climbs(problem, objective, u, limit)
    if not climbs:
        return None
    # Softening makes a corner a sharp bend, so curvature there grows as the softness shrinks.
    first, last = climbs[0].point, climbs[-1].point
    hard = objective.at(last.u)
    sharp = last.curvature.diagonal() > 3 * np.abs(hard.curvature.diagonal())
    sharp |= last.curvature.diagonal() > 1e3 * np.abs(first.curvature.diagonal())
    if not hard.is_finite or not sharp.any():
        return None
    return at_corner(problem, objective, hard, sharp)


def _error(objective: Objective, reached: Climb) -> float:
    return abs(reached.point.value - objective.value(reached.point.u))


def _first_softness(soft: Objective, hard: Objective, u: Array) -> float | None:
    """A softness that changes each row's log-likelihood by about a tenth, in whatever units."""
    value = hard.value(u)
    for softness in 10.0 ** np.array([0, *range(-1, -30, -1)]):
        change = abs(replace(soft, softness=softness).value(u) - value)
        if change <= 0.3 * hard.weight:
            break
    while 0 < change < 1e-3 * hard.weight and softness < 1e30:
        softness *= 10
        change = abs(replace(soft, softness=softness).value(u) - value)
    return softness if 0 < change < np.inf else None


def by_holding(problem: Problem, objective: Objective, point: Point, limit: int) -> Outcome | None:
    """Verify a corner that lies across single coordinates, by holding them and fitting the rest."""
    held = np.zeros(len(point.u), bool)
    if len(held) > _MOST_HELD:
        return None
    for _ in range(4 + len(held)):
        before = point.value
        for index in range(len(held)):
            point, held[index] = _along_one(objective, point, index)
        if not held.any():
            return None
        rest = objective.holding(point.u, held)
        reached = climb(rest, rest.at(point.u[~held]), limit)
        point = objective.at(rest.whole(reached.point.u))
        if not point.is_finite:
            return None
        if point.value - before <= 1e-10 * objective.unit + 10 * point.noise:
            is_top = reached.ending in ("settled", "level")
            return at_corner(problem, objective, point, held) if is_top else None
    return None


def _along_one(objective: Objective, point: Point, index: int) -> tuple[Point, bool]:
    """Bisect for where the slope in one coordinate changes sign, and say if it jumps there."""
    slope, unit = point.gradient[index], np.arange(len(point.u)) == index
    scale = np.sqrt(abs(point.curvature[index, index]) + slope**2 / objective.weight)
    jump = max(1e-4, 1e3 * point.grain) * scale
    if not abs(slope) > jump:
        return point, False

    def slope_at(distance: float) -> float:
        value, gradient = objective.value_and_gradient(point.u + distance * unit)
        return gradient[index] / slope if np.isfinite(value) else -np.inf

    near, far = 0.0, np.sign(slope) * 1e-3 / scale
    while slope_at(far) > 0:
        if abs(far) * scale > 1e3:
            return point, False
        near, far = far, 4 * far
    for _ in range(60):
        middle = (near + far) / 2
        near, far = (middle, far) if slope_at(middle) > 0 else (near, middle)
    new = objective.at(point.u + near * unit)
    if not (new.is_finite and new.value >= point.value - point.noise):
        return point, False
    return new, bool(abs(new.gradient[index]) > jump)


def at_corner(problem: Problem, objective: Objective, point: Point, sharp: Array) -> Outcome | None:
    """The outcome at a corner, if the smooth coordinates have a regular maximum there."""
    judge, rest = Judge(problem, objective), rest_of(objective, point.u, sharp)
    if not sharp.any() or rest is None or rest[1].loose.any() or judge.is_unresolved(point):
        return None
    smooth = rest[0]
    point = objective.at(objective.holding(point.u, sharp).whole(smooth.point.u))
    if problem.formulas.moving_ends and not problem.formulas.has_kink:
        return judge.on_edge(point, sharp, "The best fit has an end of the support at a row.")
    steps = np.diag(1e-12 * np.maximum(np.abs(point.u), 1e-100))[sharp]
    if any(objective.value(point.u + step) == -np.inf for step in [*steps, *-steps]):
        return judge.on_edge(point, sharp, "The best value is at the edge of the valid parameters.")
    # A corner has no curvature to measure. The scores' outer product estimates the same thing.
    scores = replace(objective, evaluate=problem.likelihood("scores").evaluate)
    scores = scores.holding(point.u, ~sharp)
    corner = scores.at(point.u[sharp])
    axes = principal_axes(scores, corner)
    if judge.is_unresolved(corner):
        return None
    if not axes.signs.all():
        return judge.ridge(point, sharp)
    vectors = np.zeros((len(sharp), len(sharp)))
    vectors[np.ix_(sharp, sharp)], vectors[np.ix_(~sharp, ~sharp)] = (
        axes.vectors,
        smooth.axes.vectors,
    )
    outcome = judge.regular(Climb(point, axes._replace(vectors=vectors), "settled", 0))
    return replace(outcome, message=f"A local maximum, at a corner in {names(problem, sharp)}.")
