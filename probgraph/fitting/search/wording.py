"""The messages of outcomes, which name the parameter and the likely cause."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from probgraph.bijectors import AutoregressiveNetwork
from probgraph.fitting.problem import Problem
from probgraph.graph import Array

VERIFIED = "A local maximum, verified by its gradient and curvature."
SADDLE = "The search ended at a saddle point. Pass another start in `init`."
_MOST_NAMED = 8


def names(problem: Problem, mask: Array) -> str:
    """The coordinates in a mask, as a list in words."""
    labels = list(dict.fromkeys(map(problem.layout.label, np.flatnonzero(mask))))
    others = len(labels) - _MOST_NAMED
    return ", ".join(labels[:_MOST_NAMED]) + (f" and {others} more" if others > 0 else "")


def ridge(problem: Problem, loose: Array) -> str:
    """For coordinates that the data do not pin down."""
    cause, which = "it has no effect on these rows", "it"
    if np.count_nonzero(loose) > 1:
        cause, which = "only a combination of them matters, as with collinear covariates", "one"
    return (
        f"The data do not identify {names(problem, loose)}: {cause}. "
        f"Remove {which} from the model, or pass it in `fixed`."
    )


def runaway(problem: Problem, moving: Array, ends: Array) -> str:
    """For coordinates that go to the `ends` of their ranges while the likelihood rises."""
    layout = problem.layout
    going = dict.fromkeys(
        f"{layout.label(i)} {'degenerates' if layout.is_tied[i] else f'goes to {ends[i]:g}'}"
        for i in np.flatnonzero(moving)[:_MOST_NAMED]
    )
    course = " and ".join(going) or f"the law narrows in {names(problem, ~moving)}"
    return f"The likelihood has no maximum: it keeps rising as {course}. {_likely_cause(problem)}"


def _likely_cause(problem: Problem) -> str:
    if problem.survey.kinds in ({"right"}, {"left"}):
        return "All rows are censored on one side, so the data give only a bound."
    if problem.survey.is_constant:
        return "The data are constant, or all rows allow one value, so they show no spread."
    if problem.observations.covariates:
        return "The likely cause is separation: the covariates predict some rows exactly."
    return "The law may be collapsing onto some rows, or tending to one outside the family."


def still_rising(problem: Problem, index: int, is_cut_short: bool) -> str:
    """For a search that ran out of steps, or else could take no more."""
    cause = "but no step gains. The model may jump or overflow here; try another start in `init`."
    if any(isinstance(part, AutoregressiveNetwork) for part in problem.formulas.parts):
        cause = "and a network seldom has a maximum. Train it with method=pg.Minibatch()."
    elif is_cut_short:
        cause = "at the last iteration. Raise max_iterations, or start closer with `init`."
    elif problem.observations.covariates:
        cause += " Separation does that: check whether the covariates predict some rows exactly."
    return f"The likelihood still rises in {problem.layout.label(index)} {cause}"


def edge(problem: Problem, z: Array, moving: Array, limit: str | None) -> str:
    """For coordinates that lie on the ends of their ranges."""
    layout = problem.layout
    places = dict.fromkeys(
        f"an entry of {layout.label(i)} is 0"
        if layout.is_tied[i]
        else f"{layout.label(i)} = {z[i]:.14g}"
        for i in np.flatnonzero(moving)[:_MOST_NAMED]
    )
    limit = limit or _point_mass(problem, z)
    return f"The best value is at an edge, {'; '.join(places)}{f': {limit}' if limit else ''}."


def _point_mass(problem: Problem, z: Array) -> str | None:
    with suppress(ValueError, NotImplementedError, ArithmeticError):
        law = problem.law_at(z)
        if law.batch_shape == law.event_shape == () and law.variance() == 0:
            return f"the law becomes a point mass at {law.mean():g}"
    return None


def limiting_law(problem: Problem, z: Array, further: Array) -> str | None:
    """The law that is approached on the way from `z` to `further`, if a family declares one."""
    with suppress(ValueError):
        pairs = zip(problem.law_at(z)._parts(), problem.law_at(further)._parts(), strict=True)
        for (prefix, old), (_, new) in pairs:
            for (name, end), limit in getattr(old, "_limits", {}).items():
                before, after = (np.asarray(x.parameters.get(name, np.nan)) for x in (old, new))
                if _approaches(before, after, end):
                    return f"as {prefix}{name} goes to {end:g}, the law becomes {limit}"
    return None


def _approaches(before: Array, after: Array, end: float) -> bool:
    if np.isinf(end):
        return bool(np.any((np.sign(end) * before > 10) & (after / before > 1.01)))
    return bool(np.any(np.abs(after - end) < 0.99 * np.abs(before - end)))
