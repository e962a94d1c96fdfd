"""The search from one start: by Newton's method, or by L-BFGS with a check at the end."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from probgraph.fitting.problem import Problem
from probgraph.fitting.search import kinks, lbfgs
from probgraph.fitting.search.newton import climb
from probgraph.fitting.search.objective import Objective, Point
from probgraph.fitting.search.outcome import Outcome
from probgraph.fitting.search.probing import surroundings
from probgraph.fitting.search.verdict import FAR, Judge
from probgraph.graph import Array

# The most parameters for which a Hessian is formed at all, and for which "auto" forms one at
# every step when each of its columns costs a pass over the rows.
_LARGEST_HESSIAN, _LARGEST_CHEAP_HESSIAN = 2000, 60
_NEWTON_STEPS, _LBFGS_STEPS, _POLISHING_STEPS = 300, 3000, 20
_TRIAL_STEPS, _RESUMPTIONS = 50, 8


@dataclass(frozen=True)
class Options:
    """How to search; `report` is called after each step."""

    method: Literal["auto", "newton", "lbfgs"] = "auto"
    max_iterations: int | None = None
    report: Callable[[], object] = lambda: None


def from_start(
    problem: Problem, objective: Objective, u: Array, options: Options, rival: float = -np.inf
) -> Outcome | None:
    """The outcome from one start; None if the likelihood is not finite there.

    It may also be None if the climb does not pass `rival`, the height of a known maximum.
    """
    start, limit, used = u, options.max_iterations or _NEWTON_STEPS, 0
    if _method(problem, options) == "lbfgs":
        value, gradient = objective.value_and_gradient(u)
        if not np.isfinite(value + gradient.sum()):
            return None
        u, used = lbfgs.approach(
            objective, u, options.max_iterations or _LBFGS_STEPS, options.report
        )
        if len(u) > _LARGEST_HESSIAN:
            return replace(_without_hessian(problem, objective, u), iterations=used)
        if len(u) > _LARGEST_CHEAP_HESSIAN:
            limit = _POLISHING_STEPS
        if options.max_iterations:
            limit = min(limit, options.max_iterations - used)
    point = objective.at(u)
    if used and not point.is_finite:
        # L-BFGS follows a runaway to the end of the floats, which leaves no room to judge it.
        nearer = u.clip(start - 4 * FAR, start + 4 * FAR)
        point = objective.at(np.where(objective.is_bounded, nearer, u))
    if not point.is_finite:
        message = "The search ran to where the Hessian overflows: there may be no maximum."
        z = objective.bounds.constrain(u)[0]
        return Outcome(z, point.value, "failed", message, iterations=used) if used else None
    if rival > -np.inf and not (problem.formulas.has_kink or problem.formulas.moving_ends):
        # A poor start may end on a ridge or an asymptote, which takes long to reach and to judge.
        trial = climb(objective, point, min(limit, _TRIAL_STEPS), options.report)
        if trial.ending != "stuck" and trial.point.value <= rival:
            return None
        if (further := objective.at(trial.point.u)).is_finite:
            point, used = further, used + trial.iterations
            limit -= trial.iterations
    outcome = _by_newton(problem, objective, start, point, limit, options)
    return replace(outcome, iterations=outcome.iterations + used) if used else outcome


def _method(problem: Problem, options: Options) -> str:
    size = problem.layout.size
    if options.method == "newton" and size > _LARGEST_HESSIAN:
        raise ValueError(
            f'method="newton" needs a dense Hessian, which is limited to {_LARGEST_HESSIAN:,} '
            f'parameters, but the model has {size:,}. Use method="lbfgs" or pg.Minibatch.'
        )
    if options.method != "auto" or size <= _LARGEST_CHEAP_HESSIAN:
        return "lbfgs" if options.method == "lbfgs" and size else "newton"
    weighted = problem.observations.weights is not None
    plans = [problem.formulas.plans(kind, "likelihood", weighted) for kind in problem.survey.kinds]
    return "newton" if all(each.tuned for each in plans) else "lbfgs"


def _by_newton(
    problem: Problem, objective: Objective, start: Array, point: Point, limit: int, options: Options
) -> Outcome:
    """Go on from `point`, in a search that began at `start`."""
    judge, first, used = Judge(problem, objective), point.u, 0

    def credible(corner: Outcome | None) -> Outcome | None:
        """On constant data, a law that has shrunk to the rounding error has corners everywhere."""
        if corner is None or not problem.survey.is_constant:
            return corner
        travel = objective.bounds.unconstrain(corner.z) - start
        return corner if objective.pace(travel) < FAR else None

    def softened() -> Outcome | None:
        return credible(kinks.through_softening(problem, objective, first, limit))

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
    outcome = judge.unfinished(reached._replace(iterations=used), start)
    is_cut_short = reached.ending == "exhausted" and options.max_iterations
    if not (outcome.converged or is_cut_short or judge.is_unresolved(reached.point)):
        found = softened() or credible(kinks.by_holding(problem, objective, reached.point, limit))
        if found and found.value >= outcome.value - 1e-6 * objective.unit - reached.point.noise:
            outcome = found
    return replace(outcome, iterations=used)


def _without_hessian(problem: Problem, objective: Objective, u: Array) -> Outcome:
    z, value = objective.bounds.constrain(u)[0], objective.value(u)
    doubt = lbfgs.doubt(objective, u)
    if doubt is None:
        message = (
            "A local maximum, verified by products with the Hessian. Standard errors are "
            f"limited to {_LARGEST_HESSIAN:,} parameters."
        )
        return Outcome(z, value, "optimum", message)
    message = (
        f"No maximum could be verified, above all in {problem.layout.label(abs(doubt).argmax())}"
        ", which may not be identified or may need a larger max_iterations."
    )
    return Outcome(z, value, "failed", message)
