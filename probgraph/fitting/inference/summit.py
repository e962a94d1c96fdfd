"""A fit's maximum, as the start of searches nearby."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from probgraph.fitting.problem import Problem
from probgraph.fitting.search.kinks import softened_climbs
from probgraph.fitting.search.newton import climb
from probgraph.fitting.search.objective import Objective, Point
from probgraph.fitting.search.outcome import Outcome
from probgraph.fitting.search.solve import objective_for
from probgraph.fitting.search.starts import bounds_for
from probgraph.graph import Array

_STEPS = 100
# A gain in log-likelihood that would not move the end of an interval noticeably.
_CLOSE = 1e-3


class Top(NamedTuple):
    """The end of a search, in all the unconstrained coordinates."""

    u: Array
    value: float
    is_verified: bool


class Summit:
    """A verified maximum in unconstrained coordinates. Use it with NumPy's warnings off.

    Attributes:
        u: The maximum or, if that is on an edge, a point within rounding of it.
        inside: A start for searches. It is `u`, until it is moved off any plateau.
        spread: A matrix S for which the covariance of `u` is S S'.
    """

    def __init__(self, problem: Problem, outcome: Outcome) -> None:
        self.problem, self.outcome = problem, outcome
        self.objective = objective_for(problem, problem.likelihood(), bounds_for(problem))
        bounds = self.objective.bounds
        self.u = (
            self._near_edge() if outcome.status == "boundary" else bounds.unconstrain(outcome.z)
        )
        self.inside = self.u.copy()
        spread = np.zeros((len(self.u), 1)) if outcome.spread is None else outcome.spread
        self.spread: Array = np.nan_to_num(spread / bounds.constrain(self.u)[1][:, None])

    def _near_edge(self) -> Array:
        """An edge is infinitely far in these coordinates, so it is approached from within."""
        layout, bounds = self.problem.layout, self.objective.bounds
        edge = layout.params(self.outcome.z)
        best = bounds.unconstrain(layout.coordinates(edge))
        within, highest = layout.params(bounds.constrain(best)[0]), self.objective.value(best)
        for share in 10.0 ** -np.arange(1, 300):
            if highest > self.outcome.value - 1e-9 * self.objective.unit:
                break
            between = {name: x + share * (within[name] - x) for name, x in edge.items()}
            u = bounds.unconstrain(layout.coordinates(between))
            if (value := self.objective.value(u)) > highest:
                best, highest = u, value
            elif all(np.array_equal(between[name], x) for name, x in edge.items()):
                break
        return best

    def reach(self, direction: Array) -> float:
        """How far along a direction the log-likelihood changes by about 1, before any refit."""
        point = self._point
        sharpness = abs(direction @ point.curvature @ direction) + (direction @ point.gradient) ** 2
        return float(sharpness**-0.5)

    @cached_property
    def _point(self) -> Point:
        return self.objective.at(self.u)

    def highest(self, objective: Objective, starts: Sequence[Array]) -> Top | None:
        """The maximum of a pinned objective; None if it is finite at none of the `starts`.

        Later starts are tried only if the first leads to no regular maximum.
        """
        tops: list[Top] = []
        formulas, free = self.problem.formulas, [start[objective.free] for start in starts]
        if not free[0].size:
            return Top(objective.whole(free[0]), objective.value(free[0]), True)
        if formulas.moving_ends and all(objective.value(u) == -np.inf for u in free):
            free = _covering(objective, free[0])
        for u in free:
            if not (point := objective.at(u)).is_finite:
                continue
            point, axes, ending, _ = climb(objective, point, _STEPS)
            # A climb along an asymptote may end in any way, but has next to nothing left to gain.
            is_top = ending == "level" or bool(point.gradient @ axes.step(point.gradient) < _CLOSE)
            tops.append(Top(objective.whole(point.u), point.value, is_top))
            if ending == "settled":
                break
            if formulas.has_kink or (formulas.moving_ends and not is_top):
                for last in softened_climbs(self.problem, objective, u, _STEPS)[-1:]:
                    corner, value = last.point.u, objective.value(last.point.u)
                    is_reached = abs(value - last.point.value) < _CLOSE
                    tops.append(Top(objective.whole(corner), value, is_reached))
        if not tops:
            return None
        best = max(tops, key=lambda top: top.value)
        is_confirmed = any(top.is_verified and top.value > best.value - _CLOSE for top in tops)
        return best._replace(is_verified=is_confirmed)


def _covering(objective: Objective, u: Array) -> list[Array]:
    """A point near `u` whose support holds all the rows, if moving one coordinate gives one."""
    moves = np.diag(np.where(objective.is_bounded | (u == 0), 1, np.abs(u)))
    for size in 4.0 ** np.arange(-20, 5):
        for move in (*moves, *-moves):
            if np.isfinite(objective.value(u + size * move)):
                return [u + size * move]
    return []
