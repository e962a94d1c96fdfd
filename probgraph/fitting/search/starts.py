"""Where to start, and within what bounds."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from probgraph.distributions import Distribution
from probgraph.distributions.compound.fitted_mixture import FittedMixture
from probgraph.fitting.data.representatives import representatives
from probgraph.fitting.problem import Problem
from probgraph.fitting.search.bounds import Bounds
from probgraph.fitting.search.objective import Objective
from probgraph.fitting.search.outcome import Outcome
from probgraph.graph import Array

_FEW_ROWS, _FEW_PARAMETERS = 100, 12


def bounds_for(problem: Problem) -> Bounds:
    """The coordinates' ranges, narrowed so that an end of the support spares the data."""
    layout, facts = problem.layout, problem.survey
    low, high = layout.low.copy(), layout.high.copy()
    for side in problem.formulas.moving_ends:
        index = _parameter_at_end(problem, side)
        if index is not None and side == "low" and low[index] < facts.least:
            high[index] = min(high[index], facts.least)
        elif index is not None and side == "high" and high[index] > facts.most:
            low[index] = max(low[index], facts.most)
    return Bounds(low, high)


def _parameter_at_end(problem: Problem, side: str) -> int | None:
    """The coordinate, if any, that an end of the support equals at two unrelated points."""
    layout = problem.layout
    start, ranges = layout.coordinates(problem.model.start), Bounds(layout.low, layout.high)
    u = ranges.unconstrain(start)
    moved = ranges.constrain(u + 2.0**-30 * (1 + np.abs(u)) * np.linspace(1, 2, len(u)))[0]
    matches = np.ones(len(u), bool)
    for z in (moved, start):
        try:
            law = problem.law_at(z)
        except ValueError:
            return None
        ends = np.asarray(getattr(law.support, side))
        matches &= (ends.min() == z) & (ends.max() == z)
        if not matches.any():
            return None
    return int(matches.argmax())


def other_starts(problem: Problem) -> tuple[list[Array], list[Array]]:
    """Coordinates guessed from the data: those always worth trying, and those for emergencies."""
    law = problem.model.source
    if not isinstance(law, Distribution) or problem.model.is_guessed:
        return [], []
    points, _ = representatives(problem.sample, problem.survey)

    def coordinates(laws: list[Distribution]) -> list[Array]:
        return [problem.layout.coordinates(each.parameters) for each in laws]

    with suppress(ValueError):
        scattered = law._alternative_starts(points, np.random.default_rng(problem.seed))
        return coordinates(scattered), [] if scattered else coordinates([law._restarted(points)])
    return [], []


def second_looks(problem: Problem, objective: Objective, outcome: Outcome) -> list[Array]:
    """More starts, where the first maximum may not be the only one.

    A family with a shape can have several on few rows, and a symmetric start, such as two equal
    components, can stop on a ridge, or with a share of zero, which a nudge leaves.
    """
    bounds, size = objective.bounds, problem.layout.size
    has_shape = problem.model.is_guessed and size == 3 and problem.survey.weight <= _FEW_ROWS
    if size > _FEW_PARAMETERS or (outcome.status == "optimum" and not has_shape):
        return []
    start = bounds.unconstrain(problem.layout.coordinates(problem.model.start))
    u = bounds.unconstrain(outcome.z)
    is_mixture = any(isinstance(part, FittedMixture) for part in problem.formulas.parts)
    if callable(problem.model.source) and is_mixture:
        return _nudged(problem, objective, [start] * 4 + [u] * 2)
    if outcome.status == "not_identified":
        return _nudged(problem, objective, [u])
    if not has_shape:
        return []
    if outcome.spread is None or outcome.loose is not None:
        return [start + 1.5 * bounds.is_bounded, start - 1.5 * bounds.is_bounded]
    spread = outcome.spread / bounds.constrain(u)[1][:, None]
    profiles = spread @ spread.T / np.linalg.norm(spread, axis=1)[:, None]
    return [*(u + 3 * profiles), *(u - 3 * profiles)]


def _nudged(problem: Problem, objective: Objective, points: list[Array]) -> list[Array]:
    """Each point, moved at random by about half of what one observation could resolve."""
    rng, moved = np.random.default_rng(problem.seed), []
    for u in points:
        units = np.sqrt(objective.weight / np.abs(objective.at(u).curvature.diagonal()))
        units = np.where(objective.is_bounded | ~np.isfinite(units), np.fmin(units, 1), units)
        moved.append(u + 0.5 * units * rng.normal(size=len(u)))
    return moved
