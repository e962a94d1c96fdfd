"""What is known about a model's likelihood beforehand, applied to an outcome."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from probgraph.distributions import Distribution
from probgraph.fitting.data.representatives import representatives
from probgraph.fitting.problem import Problem
from probgraph.fitting.search.outcome import Outcome

# A search that the edge of the support has stopped ends just short of the threshold.
_MARGIN = 0.02


def applied(problem: Problem, outcome: Outcome) -> Outcome:
    """The outcome, with a warning or a harsher verdict where the fitted law calls for one."""
    if thresholds := problem.formulas.thresholds:
        name = problem.layout.slots[thresholds[0]].name
        message = (
            f"The likelihood has no slope in {name}, which changes the model only in jumps. "
            "Pass it in `fixed`, and fit once for each value worth trying."
        )
        return replace(outcome, status="failed", message=message, spread=None, loose=None)
    if problem.formulas.has_caveats:
        with suppress(ValueError):  # A failed search may end where the law is not valid.
            law = problem.law_at(outcome.z)
            return _for_collapse(problem, law, _for_shape(problem, law, outcome))
    return outcome


def _for_shape(problem: Problem, law: Distribution, outcome: Outcome) -> Outcome:
    margin = 0 if outcome.status == "optimum" else _MARGIN
    for prefix, part in law._parts():
        values = {name: np.asarray(value) for name, value in part.parameters.items()}
        for name, limit in getattr(part, "_unbounded_below", {}).items():
            is_bounded = outcome.converged and "exact" not in problem.survey.kinds
            is_held = outcome.converged and prefix + name in _held(problem)
            if np.min(values[name]) < limit + margin and not (
                is_bounded or is_held or law._has_atoms
            ):
                return _no_maximum(
                    outcome,
                    f"{prefix}{name} runs below {limit:g}, where it grows without bound as the end "
                    "of the support nears the last row. Fix or bound it, or choose another family.",
                )
        for name, limit in getattr(part, "_irregular_below", {}).items():
            if np.min(values[name]) < limit and outcome.converged:
                caveat = (
                    f" But {prefix}{name} is below {limit:g}, where the usual theory does not "
                    "hold: standard errors and intervals are unreliable."
                )
                outcome = replace(outcome, message=outcome.message + caveat)
    return outcome


def _held(problem: Problem) -> set[str]:
    source = problem.model.source
    return (
        set(source.parameters) - set(problem.model.start)
        if isinstance(source, Distribution)
        else set()
    )


def _for_collapse(problem: Problem, law: Distribution, outcome: Outcome) -> Outcome:
    if "exact" not in problem.survey.kinds or law._has_atoms or problem.sample.covariates:
        return outcome
    name = law._collapse(representatives(problem.sample, problem.survey)[0])
    if name is None:
        return outcome
    return _no_maximum(
        outcome,
        f"a component has collapsed onto a point ({name}). Use fewer components, bound that "
        "parameter, or say how the data were rounded with dist.QuantizedDistribution.",
    )


def _no_maximum(outcome: Outcome, cause: str) -> Outcome:
    message = f"The likelihood has no maximum: {cause}"
    return replace(outcome, status="no_maximum", message=message, spread=None, loose=None)
