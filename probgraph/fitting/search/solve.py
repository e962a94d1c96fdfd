"""The strategy of a fit: which starts to try, on which rows, and which outcome to keep."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from probgraph.distributions import Distribution
from probgraph.fitting.likelihood.likelihood import Likelihood
from probgraph.fitting.problem import SAMPLE_ROWS, Problem
from probgraph.fitting.search import caveats
from probgraph.fitting.search.bounds import Bounds
from probgraph.fitting.search.methods import Options, from_start
from probgraph.fitting.search.objective import Objective
from probgraph.fitting.search.outcome import Outcome
from probgraph.fitting.search.repair import repaired
from probgraph.fitting.search.starts import bounds_for, other_starts, second_looks
from probgraph.graph import Array


def objective_for(problem: Problem, likelihood: Likelihood, bounds: Bounds) -> Objective:
    """A problem's likelihood in unconstrained coordinates."""
    weight = problem.survey.weight
    return Objective(
        likelihood.evaluate, bounds, min(1.0, weight / len(problem.observations)), weight
    )


def solve(problem: Problem, options: Options, start: Array | None = None) -> Outcome:
    """The best verified maximum. Given the coordinates `start`, only that start is tried.

    Call it with NumPy's floating-point warnings off.
    """
    likelihood, bounds = problem.likelihood(), bounds_for(problem)
    objective = objective_for(problem, likelihood, bounds)
    always, spare = other_starts(problem) if start is None else ([], [])
    own = problem.layout.coordinates(problem.model.start) if start is None else start
    # Starts from the data come first: once one has converged, a poor start is quickly dropped.
    starts, spares = ([bounds.unconstrain(z) for z in each] for each in ([*always, own], spare))
    if spares and objective.value(spares[0]) > objective.value(starts[0]) + objective.weight:
        starts, spares = spares, starts

    is_large = len(problem.observations) > 4 * SAMPLE_ROWS and not problem.setting.mixes_rows
    if is_large and start is None and not likelihood.is_cheap:
        rough = _from_sample(problem, bounds, starts, spares, options)
        starts, spares = ([rough], [*starts, *spares]) if rough is not None else (starts, spares)
    outcome = _best(problem, objective, starts, spares, options)
    if start is None and (around := second_looks(problem, objective, outcome)):
        outcome = _best(problem, objective, around, [], options, outcome)
    return _ordered(problem, objective, outcome, options)


def _from_sample(
    problem: Problem, bounds: Bounds, starts: list[Array], spares: list[Array], options: Options
) -> Array | None:
    """A start from a fit to some of the rows, after which a few full passes suffice."""
    with suppress(ValueError):  # The errors for all the rows will be the ones to report.
        small = problem.with_observations(problem.sample)
        objective = objective_for(small, small.likelihood(), bounds)
        outcome = _best(small, objective, starts, spares, Options(options.method))
        if outcome.status == "optimum":
            return bounds.unconstrain(outcome.z)
    return None


def _best(
    problem: Problem,
    objective: Objective,
    starts: list[Array],
    spares: list[Array],
    options: Options,
    *known: Outcome,
) -> Outcome:
    """The best outcome from all the `starts`; the `spares` are tried until one converges.

    Among equally good outcomes, the earliest stands.
    """
    outcomes, tolerance = list(known), 1e-8 * objective.unit

    # A known ridge stands unless it is clearly beaten: a point on it can pass for a maximum.
    ridges = [x.value + 1e-6 * objective.unit for x in known if x.status == "not_identified"]

    def attempt(u: Array) -> None:
        best = max([-np.inf, *ridges, *(each.value for each in outcomes if each.converged)])
        outcome = from_start(problem, objective, u, options, best + tolerance)
        if outcome and not outcome.value < best + tolerance:
            outcomes.append(caveats.applied(problem, outcome))

    for u in starts:
        attempt(u)
    for u in spares:
        if not any(each.converged for each in outcomes):
            attempt(u)
    if not outcomes:
        attempt(repaired(problem, objective, starts[0]))
    return next((each for each in reversed(outcomes) if each.converged), outcomes[0])


def _ordered(problem: Problem, objective: Objective, outcome: Outcome, options: Options) -> Outcome:
    """The same maximum, with a mixture's components in their standard order."""
    source = problem.model.source
    if problem.model.is_guessed or not (outcome.converged and isinstance(source, Distribution)):
        return outcome
    law = source.with_parameters(problem.layout.params(outcome.z))
    z = problem.layout.coordinates(law._ordered().parameters)
    if np.allclose(z, problem.layout.coordinates(law.parameters), rtol=1e-12, atol=0):
        return outcome
    # With a fixed or bounded parameter, the components may not be interchangeable.
    again = from_start(problem, objective, objective.bounds.unconstrain(z), Options(options.method))
    is_same = again and again.converged and again.value >= outcome.value - 1e-6 * objective.unit
    return replace(again, iterations=outcome.iterations) if again and is_same else outcome
