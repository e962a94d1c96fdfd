"""The best verified maximum from several starts, by Newton's method or by L-BFGS."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from probgraph.compiler.assembly import LARGEST_DENSE
from probgraph.compiler.summand import LARGEST_HESSIAN
from probgraph.graph import Array
from probgraph.optimize import corners
from probgraph.optimize.diagnostics import FAR, Diagnostics
from probgraph.optimize.information import TooDense
from probgraph.optimize.lbfgs import irregular_direction, lbfgs
from probgraph.optimize.newton import Run, newton
from probgraph.optimize.objective import Point, Unconstrained
from probgraph.optimize.optimum import Geometry, Optimum
from probgraph.optimize.probes import profiled, surroundings, tolerance

# A later start must beat the best maximum by this share of a unit, so that ties go to the first.
RIVAL_MARGIN = 1e-8
# The same in a preliminary search, which knows the values only to some hundredths.
_PRELIMINARY_MARGIN = 0.1
# Restarts cost too much with more coordinates than this.
_MOST_RESTARTED = 12
# A symmetric objective is restarted so many times near its start, and near where it ended.
_NUDGES_OF_THE_START, _NUDGES_OF_THE_END = 4, 2
# A nudge's standard deviation, as a share of what one term could resolve.
_NUDGE = 0.5
# Another mode is sought this many standard errors away or, without those, this far in logarithms.
_ERRORS_AWAY, _LOGS_AWAY = 3, 1.5
# The most coordinates for which "auto" forms a Hessian at every step when each of its columns costs
# a gradient.
_LARGEST_COSTLY_HESSIAN = 60
# The default limits on steps, that on costly ones after L-BFGS, and that from a start nearby.
_NEWTON_STEPS, _LBFGS_STEPS, _FINISHING_STEPS, _NEARBY_STEPS = 300, 3000, 20, 100
# The steps in which a start must pass a known maximum, and how often probing may resume a search.
_TRIAL_STEPS, _RESUMPTIONS = 50, 8
# L-BFGS may diverge to the end of the floats. It is brought back to here, to leave room to probe.
_FARTHEST_LOG = 4 * FAR
# Values that differ by less than this share of a unit belong to one maximum.
SAME_VALUE = 1e-6
# A gain that is of no account to a search nearby: it would not move the end of an interval.
_CLOSE = 1e-3
# Strides along a valley double while they gain, so this many cross several decades.
_VALLEY_STRIDES = 40
# Later paths start this share of the way back from where Newton's method stopped. Each has its
# share of the usual smoothing.
_NEARBY, _SMOOTHING_SHARES = 1e-3, (0.1, 1e-2, 1e-3)
# Relative moves that may bring a point inside a moving edge, from an ulp's size to a thousand.
_INWARD_MOVES = 4.0 ** np.arange(-20, 5)


class Starts(NamedTuple):
    """Unconstrained points from which to search."""

    always: Sequence[Array]  # All are tried.
    spare: Sequence[Array] = ()  # They are tried until some search has converged.
    # Gives a point with a finite value, near one without, if no start has any.
    repair: Callable[[Array], Array] = lambda u: u
    # Restarts are made near this point and near the best optimum; none are without it.
    origin: Array | None = None


def maximize(
    objective: Unconstrained, starts: Starts, geometry: Geometry, options: Options
) -> Optimum:
    """The highest verified maximum or, if there is none, the first search's account of why not.

    Call it with NumPy's floating-point warnings off. Raises ValueError if no start is finite.
    """
    found: list[Optimum] = []
    rival, is_settled = -np.inf, False
    margin = (_PRELIMINARY_MARGIN if options.is_preliminary else RIVAL_MARGIN) * objective.unit

    def attempt(u: Array) -> None:
        nonlocal rival, is_settled
        if is_settled:
            return
        ridges = [each for each in found if each.reason == "ridge"]
        optimum = search(objective, u, geometry, options, rival + margin, ridges)
        if optimum and not optimum.value < rival + margin:
            found.append(geometry.review(optimum))
            rival = found[-1].value if found[-1].converged else rival
            is_settled = rival == -np.inf and geometry.is_conclusive(found[-1])

    def best() -> Optimum:
        above = found
        if found[1:] and starts.origin is not None:
            # A maximum below the start is no answer, since the search from there says more.
            floor = objective.value(starts.origin) - SAME_VALUE * objective.unit
            above = [each for each in found if not each.value < floor] or found
        return next((each for each in reversed(above) if each.converged), above[0])

    for u in starts.always:
        attempt(u)
    for u in starts.spare:
        if rival == -np.inf:
            attempt(u)
    if not found:
        attempt(starts.repair(starts.always[0]))
    if not found:
        raise ValueError("The objective or its derivatives are not finite at any start.")
    if starts.origin is not None and not is_settled:
        if (first := best()).status == "not_identified":
            # A ridge stands unless it is clearly beaten: a point on it can pass for a maximum.
            rival = first.value + SAME_VALUE * objective.unit
        for u in restarts(objective, first, starts.origin, geometry, options.seed):
            attempt(u)
        is_free = options.method == "auto" and not options.max_iterations
        is_lost = best().status in ("no_maximum", "failed") and not geometry.is_degenerate
        if is_free and is_lost and len(starts.origin) <= _MOST_RESTARTED:
            # Newton's first steps can leap past a regular maximum that shorter ones would reach.
            cautious = options._replace(method="lbfgs", max_iterations=_NEWTON_STEPS)
            last = search(objective, starts.origin, geometry, cautious, -np.inf)
            if last and (last := geometry.review(last)).status == "optimum":
                found.append(last)
    return best()


def restarts(
    objective: Unconstrained, optimum: Optimum, origin: Array, geometry: Geometry, seed: int
) -> list[Array]:
    """More starts, where the first optimum may not be the best.

    A symmetric start, such as two equal components, can stop on a ridge or on a bound, which a
    nudge leaves.
    """
    is_final = optimum.status == "optimum" and not geometry.is_multimodal
    if is_final or len(origin) > _MOST_RESTARTED:
        return []
    bounds = objective.bounds
    u = bounds.unconstrain(optimum.z)  # This is clear of any bound.
    if geometry.is_symmetric:
        return _nudged(objective, [origin] * _NUDGES_OF_THE_START + [u] * _NUDGES_OF_THE_END, seed)
    if optimum.status == "not_identified":
        return _nudged(objective, [u], seed)
    if not geometry.is_multimodal:
        return []
    if optimum.covariance_factor is None or optimum.singular is not None:
        return [origin + _LOGS_AWAY * bounds.is_bounded, origin - _LOGS_AWAY * bounds.is_bounded]
    factor = np.asarray(optimum.covariance_factor) / bounds.expand(u)[1][:, None]
    profiles = factor @ factor.T / np.linalg.norm(factor, axis=1)[:, None]
    return [*(u + _ERRORS_AWAY * profiles), *(u - _ERRORS_AWAY * profiles)]


def _nudged(objective: Unconstrained, points: list[Array], seed: int) -> list[Array]:
    rng, moved = np.random.default_rng(seed), []
    for u in points:
        units = np.sqrt(objective.weight / np.abs(objective.at(u).information.diagonal()))
        units = np.where(objective.is_bounded | ~np.isfinite(units), np.fmin(units, 1), units)
        moved.append(u + _NUDGE * units * rng.normal(size=len(u)))
    return moved


class Options(NamedTuple):
    """How to search; `report` is called after each step, and `seed` decides the restarts."""

    method: Literal["auto", "newton", "lbfgs"] = "auto"
    max_iterations: int | None = None
    report: Callable[[], object] = lambda: None
    seed: int = 0
    is_preliminary: bool = False  # Whether the maximum is wanted only as the start of another.

    def newton(self, objective: Unconstrained, point: Point, limit: int) -> Run:
        return newton(objective, point, limit, self.report, is_preliminary=self.is_preliminary)


def search(
    objective: Unconstrained,
    start: Array,
    geometry: Geometry,
    options: Options,
    rival: float,
    ridges: Sequence[Optimum] = (),
) -> Optimum | None:
    """The optimum from one start; None if the objective is not finite there.

    It may also be None if the search does not pass `rival`, the value of a known maximum. If it
    ends on one of the known `ridges`, that is not diagnosed again.
    """
    if _is_sparse(len(start), geometry):
        try:
            sparse = replace(objective, keeps_sparse=True)
            return _search(Diagnostics(sparse, geometry, start, ridges), options, rival)
        except TooDense:
            if options.method == "newton":
                raise
    return _search(Diagnostics(objective, geometry, start, ridges), options, rival)


def _is_sparse(size: int, geometry: Geometry) -> bool:
    """Whether the information can stay sparse. At corners it is needed whole."""
    has_corners = geometry.has_kinks or geometry.has_knots or geometry.has_moving_edges
    return size > LARGEST_DENSE and not has_corners and geometry.has_sparse_hessian()


def _search(diagnostics: Diagnostics, options: Options, rival: float) -> Optimum | None:
    objective, geometry, start = diagnostics.objective, diagnostics.geometry, diagnostics.start
    u, limit, used = start, options.max_iterations or _NEWTON_STEPS, 0
    is_too_large = len(u) > LARGEST_HESSIAN and not objective.keeps_sparse
    if is_too_large and options.method == "newton":
        raise TooDense(len(u))
    if is_too_large or _needs_lbfgs(len(u), geometry, options.method):
        value, gradient = objective.value_and_gradient(u)
        if not np.isfinite(value + gradient.sum()):
            return None
        u, used = lbfgs(objective, u, options.max_iterations or _LBFGS_STEPS, options.report)
        if is_too_large:
            return _matrix_free(objective, u)
        limit = _FINISHING_STEPS if len(u) > _LARGEST_COSTLY_HESSIAN else limit
        limit = min(limit, options.max_iterations - used) if options.max_iterations else limit
    point = objective.at(u)
    if used and not point.is_finite:
        nearer = u.clip(start - _FARTHEST_LOG, start + _FARTHEST_LOG)
        point = objective.at(np.where(objective.is_bounded, nearer, u))
    if not point.is_finite:
        return diagnostics.unverified(point, "failed", "overflow") if used else None
    if rival > -np.inf and not (geometry.has_kinks or geometry.has_moving_edges):
        # A poor start may end on a ridge or an asymptote, which is slow to reach and to diagnose.
        trial = options.newton(objective, point, min(limit, _TRIAL_STEPS))
        if trial.termination != "stalled" and trial.point.value <= rival:
            return None
        if (further := objective.at(trial.point.u)).is_finite:
            point, limit = further, limit - trial.iterations
    return _by_newton(diagnostics, point, limit, options)


def _needs_lbfgs(size: int, geometry: Geometry, method: str) -> bool:
    if method != "auto":
        return method == "lbfgs" and size > 0
    return size > _LARGEST_COSTLY_HESSIAN and not geometry.has_cheap_hessian()


def _by_newton(diagnostics: Diagnostics, point: Point, limit: int, options: Options) -> Optimum:
    """Newton's method on the objective as it is and, if a surface stops that, along the surface."""
    objective, geometry, first = diagnostics.objective, diagnostics.geometry, point.u
    floor = point.value - SAME_VALUE * objective.unit - point.noise

    def constrained(u: Array, share: float = 1) -> Optimum | None:
        dense = Diagnostics(replace(objective, keeps_sparse=False), geometry, diagnostics.start)
        found = corners.constrained(dense, u, limit, share)
        # A degenerate peak that has shrunk to the rounding error has corners everywhere.
        travel = objective.log_step(found.u - diagnostics.start) if found else 0
        return None if geometry.is_degenerate and travel >= FAR else found

    from_start = cache(lambda: constrained(first))
    if geometry.has_kinks and (found := from_start()) and found.converged and found.value >= floor:
        return found
    optimum, run, is_smooth = _unconstrained(diagnostics, point, limit, options)
    is_slow = run.termination == "exhausted" and not options.max_iterations
    # With a moving edge, a slow run is one into a pole, and striding on would only cost time.
    is_valley = is_slow and optimum.status == "failed" and not geometry.has_moving_edges
    if is_valley and len(first) <= _MOST_RESTARTED:
        further = _unconstrained(diagnostics, _along_valley(objective, run), limit, options)
        if further[0].status == "optimum":
            optimum, run, is_smooth = further
    # An edge leaves no stationary point, so a verified one is inside, though its valley be curved.
    is_smooth |= (
        optimum.status == "optimum" and geometry.has_moving_edges and not geometry.has_kinks
    )
    is_final = is_smooth or optimum.status == "boundary"
    is_final |= run.termination == "exhausted" and bool(options.max_iterations)
    is_final |= len(first) > LARGEST_HESSIAN
    if is_final or not geometry.has_surfaces() or geometry.review(optimum) is not optimum:
        return optimum
    margin = SAME_VALUE * objective.unit + min(run.point.noise, objective.unit)
    # A heavy smoothing may lead to a plateau, or to a lower hill than Newton's method was on.
    nearby = optimum.u + _NEARBY * (first - optimum.u)
    for found in chain([from_start()], (constrained(nearby, x) for x in _SMOOTHING_SHARES)):
        if found and found.value >= optimum.value - margin:
            if found.converged:
                return found
            if found.value > optimum.value + margin or optimum.status == "failed":
                optimum = found
        if is_slow or optimum.status == "no_maximum":
            break
    return optimum


def _unconstrained(
    diagnostics: Diagnostics, point: Point, limit: int, options: Options
) -> tuple[Optimum, Run, bool]:
    """The optimum, the last run, and whether the objective was seen to be quadratic there."""
    objective, used = diagnostics.objective, 0
    for _ in range(_RESUMPTIONS):
        run = options.newton(objective, point, max(limit - used, 0))
        used += run.iterations
        if diagnostics.is_unresolved(run.point) or not run.is_stationary:
            break
        if run.termination == "converged":
            return diagnostics.regular(run.point, run.information.factor), run, True
        for ridge in diagnostics.ridges:
            if abs(ridge.value - run.point.value) < tolerance(objective, run.point):
                return ridge, run, False
        if (around := surroundings(objective, run, diagnostics.start)).higher is None:
            return diagnostics.stationary(run, around), run, around.is_quadratic
        if not (point := objective.at(around.higher)).is_finite:
            break
    return diagnostics.unfinished(run._replace(iterations=used)), run, False


def _along_valley(objective: Unconstrained, run: Run) -> Point:
    """A point further along a narrow, curved valley, in which straight steps must be short.

    It strides in the coordinate that moves most, and the others are maximised after each stride.
    """
    u, value, move = run.point.u, run.point.value, run.information.solve(run.point.gradient)
    index = int(np.argmax(move**2 * np.abs(run.point.information.diagonal())))
    for _ in range(_VALLEY_STRIDES):
        new, reached = profiled(objective, u + move, index)
        u, value, move = (new, reached, 2 * (new - u)) if reached > value else (u, value, move / 4)
    return point if (point := objective.at(u)).is_finite else run.point


def _matrix_free(objective: Unconstrained, u: Array) -> Optimum:
    z, value = objective.bounds.constrain(u), objective.value(u)
    if (direction := irregular_direction(objective, u)) is None:
        return Optimum(z, u, value, "optimum", "matrix_free")
    worst = np.arange(len(u)) == abs(direction).argmax()
    return Optimum(z, u, value, "failed", "unverified", worst)


class LocalMaximum(NamedTuple):
    """The end of a search nearby, in all the unconstrained coordinates."""

    u: Array
    value: float
    is_verified: bool


def local_maximum(
    objective: Unconstrained, starts: Sequence[Array], geometry: Geometry
) -> LocalMaximum | None:
    """The greatest value near some starts, with no diagnosis; None if it is finite at none.

    Later starts are tried only if the first leads to no regular maximum.
    """
    found: list[LocalMaximum] = []
    if not (size := starts[0].size):
        return LocalMaximum(objective.whole(starts[0]), objective.value(starts[0]), True)
    is_outside = size <= LARGEST_HESSIAN and all(objective.value(u) == -np.inf for u in starts)
    if is_outside and geometry.has_surfaces():
        starts = _moved_inside(objective, starts[0])
    smooth = replace(objective, keeps_sparse=True) if _is_sparse(size, geometry) else objective
    for u in starts:
        if not (point := smooth.at(u)).is_finite:
            continue
        run = newton(smooth, point, _NEARBY_STEPS)
        # A run along an asymptote may end in any way, but has next to nothing left to gain.
        is_maximum = run.termination == "stationary" or run.decrement < _CLOSE
        found.append(LocalMaximum(objective.whole(run.point.u), run.point.value, is_maximum))
        if run.termination == "converged" or size > LARGEST_HESSIAN:
            break
        if geometry.has_kinks or (not run.is_stationary and geometry.has_surfaces()):
            for last in corners.reached(corners.central_path(objective, u, _NEARBY_STEPS))[-1:]:
                found.append(LocalMaximum(objective.whole(last.run.point.u), last.value, True))
    if not found:
        return None
    best = max(found, key=lambda each: each.value)
    is_confirmed = any(each.is_verified and each.value > best.value - _CLOSE for each in found)
    return best._replace(is_verified=is_confirmed)


def _moved_inside(objective: Unconstrained, u: Array) -> list[Array]:
    """A point near `u` at which the objective is finite, if moving one coordinate gives one."""
    moves = np.diag(np.where(objective.is_bounded | (u == 0), 1, np.abs(u)))
    trials = (u + size * move for size in _INWARD_MOVES for move in (*moves, *-moves))
    return next(([each] for each in trials if np.isfinite(objective.value(each))), [])
