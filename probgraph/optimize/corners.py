"""Maxima at which the objective has a corner, or rests on a moving edge."""

from dataclasses import replace

import numpy as np

from probgraph.graph import Array
from probgraph.optimize.diagnostics import Diagnostics, rest_of
from probgraph.optimize.newton import STATIONARY, Run, information_at, newton
from probgraph.optimize.objective import Point, Unconstrained
from probgraph.optimize.optimum import Optimum

# The smoothing falls by this factor in each stage. It takes a few stages to tell a corner, and the
# most take it from one term's size to that term's rounding error.
_SHRINKAGE, _FEWEST_STAGES, _MOST_STAGES = 10, 3, 14
# The first smoothing changes each term by a share between these, and lies within so many decades.
_FIRST_CHANGE, _DECADES = (1e-3, 0.3), 30
# The last may change the value by this share of a unit, and this multiple of the rounding error.
_LAST_CHANGE, _NOISE_MULTIPLE = 1e-6, 1e3
# At a corner, the smoothed information is this many times the exact one, or the first stage's.
_SHARPER_THAN_EXACT, _SHARPER_THAN_FIRST = 3, 1e3
# Each coordinate that is held costs a bisection in each round, and the rounds grow with them too.
_MOST_HELD, _SPARE_ROUNDS = 12, 4
# A round that gains no more than this multiple of the rounding error is the last.
_IDLE_ROUND = 10
# A slope of this many standard errors, on both sides of its change of sign, is a jump.
_JUMP = 1e-4
# The bracket around that change grows by a factor, between these lengths in standard errors.
_FIRST_BRACKET, _LAST_BRACKET, _BRACKET_GROWTH, _BISECTIONS = 1e-3, 1e3, 4, 60
# A relative step that crosses an edge which bisection has found, and the least size to step from.
_ACROSS, _LEAST_SIZE = 1e-12, 1e-100


def central_path(objective: Unconstrained, u: Array, limit: int) -> list[Run]:
    """Follow the maximum of the smoothed objective as the smoothing goes to zero.

    This is an interior-point method: it reaches corners of |x| and moving edges in any number of
    dimensions. The list is empty if it does not apply, or did not get there.
    """

    def change(run: Run) -> float:
        return float(abs(run.point.value - objective.value(run.point.u)))

    smoothing = _first_smoothing(objective, u)
    runs: list[Run] = []
    while smoothing and len(runs) < _MOST_STAGES:
        stage = replace(objective, variant="smoothed", smoothing=smoothing)
        if not (point := stage.at(u)).is_finite:
            break
        run = newton(stage, point, limit)
        if runs and not run.is_stationary:
            break
        runs.append(run)
        u, smoothing = run.point.u, smoothing / _SHRINKAGE
        if len(runs) >= _FEWEST_STAGES and change(run) < STATIONARY * objective.unit + point.noise:
            break
    if len(runs) < _FEWEST_STAGES:
        return []
    allowed = _LAST_CHANGE * objective.unit + _NOISE_MULTIPLE * runs[-1].point.noise
    return runs if change(runs[-1]) <= allowed else []


def _first_smoothing(objective: Unconstrained, u: Array) -> float | None:
    """A smoothing that changes each term by about a tenth, in whatever units."""
    value, (least, most) = objective.value(u), np.multiply(_FIRST_CHANGE, objective.weight)

    def change_by(smoothing: float) -> float:
        return abs(replace(objective, variant="smoothed", smoothing=smoothing).value(u) - value)

    for smoothing in 10.0 ** -np.arange(_DECADES):
        if (change := change_by(smoothing)) <= most:
            break
    while 0 < change < least and smoothing < 10.0**_DECADES:
        change = change_by(smoothing := _SHRINKAGE * smoothing)
    return smoothing if 0 < change < np.inf else None


def by_smoothing(diagnostics: Diagnostics, u: Array, limit: int) -> Optimum | None:
    """The maximum at the end of the central path, if that is a corner."""
    if not (runs := central_path(diagnostics.objective, u, limit)):
        return None
    exact = diagnostics.objective.at(runs[-1].point.u)
    first, last = (each.point.information.diagonal() for each in (runs[0], runs[-1]))
    sharp = last > _SHARPER_THAN_EXACT * np.abs(exact.information.diagonal())
    sharp |= last > _SHARPER_THAN_FIRST * np.abs(first)
    return at_corner(diagnostics, exact, sharp) if exact.is_finite else None


def by_holding(diagnostics: Diagnostics, point: Point, limit: int) -> Optimum | None:
    """Verify a corner that lies across single coordinates, by holding them and fitting the rest."""
    objective, held = diagnostics.objective, np.zeros(len(point.u), bool)
    if len(held) > _MOST_HELD:
        return None
    for _ in range(_SPARE_ROUNDS + len(held)):
        before = point.value
        for index in range(len(held)):
            point, held[index] = _along_one(objective, point, index)
        if not held.any():
            return None
        rest = objective.restricted(point.u, held)
        run = newton(rest, rest.at(point.u[~held]), limit)
        if not (point := objective.at(rest.whole(run.point.u))).is_finite:
            return None
        if point.value - before <= STATIONARY * objective.unit + _IDLE_ROUND * point.noise:
            return at_corner(diagnostics, point, held) if run.is_stationary else None
    return None


def _along_one(objective: Unconstrained, point: Point, index: int) -> tuple[Point, bool]:
    """Bisect for where the slope in one coordinate changes sign, and say if it jumps there."""
    slope, unit = point.gradient[index], np.arange(len(point.u)) == index
    scale = np.sqrt(abs(point.information[index, index]) + slope**2 / objective.weight)
    jump = max(_JUMP, _NOISE_MULTIPLE * point.resolution) * scale
    if not abs(slope) > jump:
        return point, False

    def is_rising(distance: float) -> bool:
        value, gradient = objective.value_and_gradient(point.u + distance * unit)
        return bool(np.isfinite(value) and gradient[index] / slope > 0)

    near, far = 0.0, np.sign(slope) * _FIRST_BRACKET / scale
    while is_rising(far):
        if abs(far) * scale > _LAST_BRACKET:
            return point, False
        near, far = far, _BRACKET_GROWTH * far
    for _ in range(_BISECTIONS):
        middle = (near + far) / 2
        near, far = (middle, far) if is_rising(middle) else (near, middle)
    new = objective.at(point.u + near * unit)
    if not (new.is_finite and new.value >= point.value - point.noise):
        return point, False
    return new, bool(abs(new.gradient[index]) > jump)


def at_corner(diagnostics: Diagnostics, point: Point, sharp: Array) -> Optimum | None:
    """The optimum at a corner in the `sharp` coordinates, if the others have a regular maximum."""
    objective, geometry = diagnostics.objective, diagnostics.geometry
    rest = rest_of(objective, point.u, sharp) if sharp.any() else None
    if rest is None or rest[1].unidentified.any() or diagnostics.is_unresolved(point):
        return None
    point = objective.at(objective.restricted(point.u, sharp).whole(rest[0].point.u))
    if geometry.has_moving_edges and not geometry.has_kinks:
        return diagnostics.boundary(point, sharp, "barrier")
    steps = np.diag(_ACROSS * np.maximum(np.abs(point.u), _LEAST_SIZE))[sharp]
    if any(objective.value(point.u + step) == -np.inf for step in [*steps, *-steps]):
        return diagnostics.boundary(point, sharp, "domain")
    if not objective.objective.has_terms:
        return replace(diagnostics.boundary(point, sharp, "corner"), status="optimum")
    # A corner has no curvature. The outer product of the terms' slopes estimates the same thing.
    scores = replace(objective, variant="outer_product").restricted(point.u, ~sharp)
    corner = scores.at(point.u[sharp])
    information = information_at(scores, corner)
    if diagnostics.is_unresolved(corner):
        return None
    if not information.signs.all():
        return diagnostics.unverified(point, "not_identified", "ridge", sharp)
    factor = np.zeros((len(sharp), len(sharp)))
    factor[np.ix_(sharp, sharp)] = information.factor
    factor[np.ix_(~sharp, ~sharp)] = rest[0].information.factor
    return replace(diagnostics.regular(point, factor), reason="corner", involved=sharp)
