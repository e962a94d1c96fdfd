"""The strategy of a fit: which starts, on which rows, by which method."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from probgraph.distributions import Distribution
from probgraph.fitting.likelihood.likelihood import Likelihood
from probgraph.fitting.problem import SAMPLE_ROWS, Problem
from probgraph.fitting.search import caveats, kinks, lbfgs
from probgraph.fitting.search.newton import climb
from probgraph.fitting.search.objective import Bounds, Objective, Point
from probgraph.fitting.search.outcome import Outcome
from probgraph.fitting.search.probing import surroundings
from probgraph.fitting.search.repair import repaired
from probgraph.fitting.search.starts import bounds_for, other_starts, second_looks
from probgraph.fitting.search.verdict import FAR, Judge
from probgraph.graph import Array

# The most parameters for which a Hessian is formed at all, and for which "auto" forms one at
# every step when each of its columns costs a pass over the rows.
LARGEST_HESSIAN, _LARGEST_CHEAP_HESSIAN = 2000, 60
_NEWTON_STEPS, _LBFGS_STEPS, _POLISHING_STEPS = 300, 3000, 20
_RESUMPTIONS = 8


@dataclass(frozen=True)
class Options:
    """How to search; `report` is called after each step."""

    method: Literal["auto", "newton", "lbfgs"] = "auto"
    max_iterations: int | None = None
    report: Callable[[], object] = lambda: None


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
    starts, spares = ([bounds.unconstrain(z) for z in each] for each in ([own, *always], spare))
    if spares and objective.value(spares[0]) > objective.value(starts[0]) + objective.weight:
        starts, spares = spares, starts

    is_large = len(problem.observations) > 4 * SAMPLE_ROWS and not problem.setting.mixes_rows
    if is_large and start is None and not likelihood.is_cheap:
        rough = _from_sample(problem, bounds, starts, spares, options)
        starts, spares = ([rough], [*starts, *spares]) if rough is not None else (starts, spares)
    outcome = _best(problem, objective, starts, spares, options)
    if start is None and (around := second_looks(problem, objective, outcome)):
        again = _best(problem, objective, around, [], options, outcome)
        is_no_gain = again.value < outcome.value + 1e-6 * objective.unit
        outcome = outcome if outcome.status == "not_identified" and is_no_gain else again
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
    """The best outcome from all the `starts`; the `spares` are tried until one converges."""
    outcomes, tolerance = list(known), 1e-8 * objective.unit

    def attempt(u: Array) -> None:
        outcome = _from_start(problem, objective, u, options)
        if outcome and not any(
            each.converged and abs(each.value - outcome.value) < tolerance for each in outcomes
        ):
            outcomes.append(caveats.applied(problem, outcome))

    for u in starts:
        attempt(u)
    for u in spares:
        if not any(each.converged for each in outcomes):
            attempt(u)
    if not outcomes:
        attempt(repaired(problem, objective, starts[0]))
    if not any(each.converged for each in outcomes):
        return outcomes[0]
    outcomes = [each for each in outcomes if each.converged]
    # Among equally good outcomes, the earliest start's is the one that the user expects.
    close = max(each.value for each in outcomes) - tolerance
    return next(each for each in outcomes if each.value >= close)


def _from_start(
    problem: Problem, objective: Objective, u: Array, options: Options
) -> Outcome | None:
    """The outcome from one start; None if the likelihood is not finite there."""
    limit, used = options.max_iterations or _NEWTON_STEPS, 0
    if _method(problem, options) == "lbfgs":
        value, gradient = objective.value_and_gradient(u)
        if not np.isfinite(value + gradient.sum()):
            return None
        u, used = lbfgs.approach(
            objective, u, options.max_iterations or _LBFGS_STEPS, options.report
        )
        if len(u) > LARGEST_HESSIAN:
            return replace(_without_hessian(problem, objective, u), iterations=used)
        if len(u) > _LARGEST_CHEAP_HESSIAN:
            limit = _POLISHING_STEPS
        if options.max_iterations:
            limit = min(limit, options.max_iterations - used)
    point = objective.at(u)
    if not point.is_finite:
        message = "The search ran to where the Hessian overflows: there may be no maximum."
        z = objective.bounds.constrain(u)[0]
        return Outcome(z, point.value, "failed", message, iterations=used) if used else None
    outcome = _by_newton(problem, objective, point, limit, options)
    return replace(outcome, iterations=outcome.iterations + used) if used else outcome


def _method(problem: Problem, options: Options) -> str:
    size = problem.layout.size
    if options.method == "newton" and size > LARGEST_HESSIAN:
        raise ValueError(
            f'method="newton" needs a dense Hessian, which is limited to {LARGEST_HESSIAN:,} '
            f'parameters, but the model has {size:,}. Use method="lbfgs" or pg.Minibatch.'
        )
    if options.method != "auto" or size <= _LARGEST_CHEAP_HESSIAN:
        return "lbfgs" if options.method == "lbfgs" and size else "newton"
    weighted = problem.observations.weights is not None
    plans = [problem.formulas.plans(kind, "likelihood", weighted) for kind in problem.survey.kinds]
    return "newton" if all(each.tuned for each in plans) else "lbfgs"


def _by_newton(
    problem: Problem, objective: Objective, point: Point, limit: int, options: Options
) -> Outcome:
    judge, start, used = Judge(problem, objective), point.u, 0

    def credible(corner: Outcome | None) -> Outcome | None:
        """On constant data, a law that has shrunk to the rounding error has corners everywhere."""
        if corner is None or not problem.survey.is_constant:
            return corner
        travel = np.abs(objective.bounds.unconstrain(corner.z) - start)[objective.is_bounded]
        return corner if travel.max(initial=0) < FAR else None

    def softened() -> Outcome | None:
        return credible(kinks.through_softening(problem, objective, start, limit))

    if problem.formulas.has_kink and (found := softened()):
        return found
    for _ in range(_RESUMPTIONS):
        reached = climb(objective, point, max(limit - used, 0), options.report)
        used += reached.iterations
        if judge.is_unresolved(reached.point) or reached.ending in ("stuck", "exhausted"):
            break
        if reached.ending == "settled":
            return replace(judge.regular(reached), iterations=used)
        around = surroundings(objective, reached, start)
        if around.is_peak:
            flat = around.loose & (reached.point.curvature.diagonal() == 0)
            found = softened() or credible(kinks.at_corner(problem, objective, reached.point, flat))
            if found:
                return replace(found, iterations=used)
        if around.higher is None:
            return replace(judge.level(reached, around, start), iterations=used)
        if not (point := objective.at(around.higher)).is_finite:
            break
    outcome = judge.unfinished(
        reached._replace(iterations=used), start, options.max_iterations or limit
    )
    is_cut_short = reached.ending == "exhausted" and options.max_iterations
    if not (outcome.converged or is_cut_short or judge.is_unresolved(reached.point)):
        found = softened() or credible(kinks.by_holding(problem, objective, reached.point, limit))
        if found and found.value >= outcome.value - 1e-6 * objective.unit - reached.point.noise:
            outcome = found
    return replace(outcome, iterations=used)


def _without_hessian(problem: Problem, objective: Objective, u: Array) -> Outcome:
    z, value, doubt = (
        objective.bounds.constrain(u)[0],
        objective.value(u),
        lbfgs.doubt(objective, u),
    )
    if doubt is None:
        message = (
            "A local maximum, verified by products with the Hessian. Standard errors are "
            f"limited to {LARGEST_HESSIAN:,} parameters."
        )
        return Outcome(z, value, "optimum", message)
    message = (
        f"No maximum could be verified, above all in {problem.layout.label(abs(doubt).argmax())}"
        ", which may not be identified or may need a larger max_iterations."
    )
    return Outcome(z, value, "failed", message)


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
    again = _from_start(
        problem, objective, objective.bounds.unconstrain(z), Options(options.method)
    )
    is_same = again and again.converged and again.value >= outcome.value - 1e-6 * objective.unit
    return replace(again, iterations=outcome.iterations) if again and is_same else outcome
