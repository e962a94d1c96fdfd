"""Where to start, and within what bounds."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from probgraph import ops
from probgraph.distributions import Distribution
from probgraph.fitting.data.representatives import representatives
from probgraph.fitting.problem import Problem
from probgraph.fitting.search.objective import Bounds
from probgraph.graph import Array, Tensor
from probgraph.runtime.rewrites import scalar_value


def bounds_for(problem: Problem) -> Bounds:
    """The coordinates' ranges, narrowed so that an end of the support spares the data."""
    layout, traced = problem.layout, problem.formulas.traced
    low, high = layout.low.copy(), layout.high.copy()
    for side, end in problem.formulas.moving_ends.items():
        for slot, coordinate in zip(layout.slots, traced.coordinates, strict=True):
            index = slot.span.start
            if slot.shape or not _is_same(end, coordinate):
                continue
            if side == "low" and low[index] < problem.survey.least:
                high[index] = min(high[index], problem.survey.least)
            elif side == "high" and high[index] > problem.survey.most:
                low[index] = max(low[index], problem.survey.most)
    return Bounds(low, high)


def _is_same(end: Tensor, coordinate: Tensor) -> bool:
    """Whether an end is a coordinate, perhaps as the shift of a law that starts at zero."""
    while end.op in (ops.add, ops.identity) and end is not coordinate:
        others = [each for each in end.inputs if scalar_value(each) != 0]
        if len(others) != 1:
            return False
        (end,) = others
    return end is coordinate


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
