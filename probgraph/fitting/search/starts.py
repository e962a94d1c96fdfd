"""Where to start, and within what bounds."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from probgraph.distributions import Distribution
from probgraph.fitting.data.representatives import representatives
from probgraph.fitting.problem import Problem
from probgraph.fitting.search.objective import Bounds
from probgraph.fitting.search.outcome import Outcome
from probgraph.graph import Array

_FEW = 100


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


def second_looks(problem: Problem, bounds: Bounds, outcome: Outcome) -> list[Array]:
    """More starts for a family with a shape, which can have several maxima on few rows."""
    if not (
        problem.model.is_guessed and problem.layout.size == 3 and problem.survey.weight <= _FEW
    ):
        return []
    start = bounds.unconstrain(problem.layout.coordinates(problem.model.start))
    if outcome.spread is None or outcome.loose is not None:
        return [start + 1.5 * bounds.is_bounded, start - 1.5 * bounds.is_bounded]
    u = bounds.unconstrain(outcome.z)
    spread = outcome.spread / bounds.constrain(u)[1][:, None]
    profiles = spread @ spread.T / np.linalg.norm(spread, axis=1)[:, None]
    return [*(u + 3 * profiles), *(u - 3 * profiles)]
