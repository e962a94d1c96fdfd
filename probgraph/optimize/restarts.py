"""The best verified maximum from several starts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from probgraph.graph import Array
from probgraph.optimize.objective import Unconstrained
from probgraph.optimize.optimum import Geometry, Optimum
from probgraph.optimize.search import SAME_VALUE, Options, search

# A later start must beat the best maximum by this share of a unit, so that ties go to the first.
RIVAL_MARGIN = 1e-8
# Restarts cost too much with more coordinates than this.
_MOST_RESTARTED = 12
# A symmetric objective is restarted so many times near its start, and near where it ended.
_NUDGES_OF_THE_START, _NUDGES_OF_THE_END = 4, 2
# A nudge's standard deviation, as a share of what one term could resolve.
_NUDGE = 0.5
# Another mode is sought this many standard errors away or, without those, this far in logarithms.
_ERRORS_AWAY, _LOGS_AWAY = 3, 1.5


class Starts(NamedTuple):
    """Unconstrained points from which to search.

    Attributes:
        always: All are tried.
        spare: They are tried until some search has converged.
        repair: Gives a point with a finite value, near one without, if no start has any.
        origin: Restarts are made near this point and near the best optimum; none are without it.
    """

    always: Sequence[Array]
    spare: Sequence[Array] = ()
    repair: Callable[[Array], Array] = lambda u: u
    origin: Array | None = None


def maximize(
    objective: Unconstrained, starts: Starts, geometry: Geometry, options: Options
) -> Optimum:
    """The highest verified maximum or, if there is none, the first search's account of why not.

    Call it with NumPy's floating-point warnings off. Raises ValueError if no start is finite.
    """
    found: list[Optimum] = []
    rival = -np.inf

    def attempt(u: Array) -> None:
        nonlocal rival
        optimum = search(objective, u, geometry, options, rival + RIVAL_MARGIN * objective.unit)
        if optimum and not optimum.value < rival + RIVAL_MARGIN * objective.unit:
            found.append(geometry.review(optimum))
            rival = found[-1].value if found[-1].converged else rival

    def best() -> Optimum:
        return next((each for each in reversed(found) if each.converged), found[0])

    for u in starts.always:
        attempt(u)
    for u in starts.spare:
        if rival == -np.inf:
            attempt(u)
    if not found:
        attempt(starts.repair(starts.always[0]))
    if not found:
        raise ValueError("The objective or its derivatives are not finite at any start.")
    if starts.origin is not None:
        if (first := best()).status == "not_identified":
            # A ridge stands unless it is clearly beaten: a point on it can pass for a maximum.
            rival = first.value + SAME_VALUE * objective.unit
        for u in restarts(objective, first, starts.origin, geometry, options.seed):
            attempt(u)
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
    factor = optimum.covariance_factor / bounds.expand(u)[1][:, None]
    profiles = factor @ factor.T / np.linalg.norm(factor, axis=1)[:, None]
    return [*(u + _ERRORS_AWAY * profiles), *(u - _ERRORS_AWAY * profiles)]


def _nudged(objective: Unconstrained, points: list[Array], seed: int) -> list[Array]:
    rng, moved = np.random.default_rng(seed), []
    for u in points:
        units = np.sqrt(objective.weight / np.abs(objective.at(u).information.diagonal()))
        units = np.where(objective.is_bounded | ~np.isfinite(units), np.fmin(units, 1), units)
        moved.append(u + _NUDGE * units * rng.normal(size=len(u)))
    return moved
