"""An optimum in words, which name the parameter and the likely cause."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from probgraph.fitting.geometry import LikelihoodGeometry
from probgraph.fitting.joint import JointLikelihood
from probgraph.graph import Array
from probgraph.optimize import LARGEST_HESSIAN, Optimum, Status

STATUS_WORDS: Mapping[Status, str] = {
    "optimum": "converged to an optimum",
    "boundary": "converged on a boundary",
    "stopped": "stopped, not verified",
    "no_maximum": "NO MAXIMUM",
    "not_identified": "NOT IDENTIFIED",
    "failed": "FAILED",
}
VERIFIED = "A local maximum, verified by its gradient and curvature."
_PLAIN = {
    "regular": VERIFIED,
    "matrix_free": "A local maximum, verified by products with the Hessian. Standard errors are "
    f"limited to {LARGEST_HESSIAN:,} parameters.",
    "barrier": "The best fit has an end of the support at a row.",
    "domain": "The best value is at the edge of the valid parameters.",
    "saddle": "The search ended at a saddle point. Pass another start in `init`.",
    "overflow": "The search ran to where the Hessian overflows: there may be no maximum.",
}
# More names than this make a message too long to read.
_MOST_NAMED = 8


class ConvergenceWarning(UserWarning):
    """A fit found no verified maximum. The result's `message` says the same as the warning."""


def describe(joint: JointLikelihood, optimum: Optimum) -> str:
    """The message of a result."""
    message = _PLAIN.get(optimum.reason) or _reason(joint, optimum)
    if optimum.singular is not None:
        message += f" There is no standard error for {_names(joint, optimum.singular)}."
        message += " A function that returns each row's term gets one." * (
            optimum.reason == "corner"
        )
    if optimum.converged and any(term.model.traits.has_caveats for term in joint.data):
        with suppress(ValueError):
            for each in LikelihoodGeometry(joint).parameters(optimum.z):
                limit = each.traits.irregular_below.get(each.field, -np.inf)
                if np.any(each.value < limit):
                    message += (
                        f" But {each.name} is below {limit:g}, where the usual theory does not "
                        "hold: standard errors and intervals are unreliable."
                    )
    return message


def _reason(joint: JointLikelihood, optimum: Optimum) -> str:
    reason, involved, detail = optimum.reason, optimum.involved, optimum.detail
    if involved is None:
        return str(detail)
    names = _names(joint, involved)
    match reason:
        case "corner":
            return f"A local maximum, at a corner in {names}."
        case "limit":
            return f"The best fit is a limit: {detail}."
        case "bound":
            places = _each(joint, involved, optimum.z, "{} = {:.14g}", "an entry of {} is 0")
            limit = detail or _point_mass(joint, optimum.z)
            return (
                f"The best value is at an edge, {'; '.join(places)}{f': {limit}' if limit else ''}."
            )
        case "recession":
            going = " and ".join(
                _each(joint, involved, detail, "{} goes to {:g}", "{} degenerates")
            )
            course = going or f"the law narrows in {_names(joint, ~involved)}"
            cause = _likely_cause(joint, involved)
            return f"The likelihood has no maximum: it keeps rising as {course}. {cause}"
        case "ridge":
            cause, which = "it has no effect on these rows", "it"
            if np.count_nonzero(involved) > 1:
                cause = "only a combination of them matters, as with collinear covariates"
                which = "one"
            return (
                f"The data do not identify {names}: {cause}. "
                f"Remove {which} from the model, or pass it in `fixed`."
            )
        case "unverified":
            return (
                f"No maximum could be verified, above all in {names}, which may not be identified "
                "or may need a larger max_iterations."
            )
    return f"The likelihood still rises in {names} {_obstacle(joint, reason == 'exhausted')}"


def _names(joint: JointLikelihood, mask: Array) -> str:
    labels = list(dict.fromkeys(map(joint.label, np.flatnonzero(mask))))
    others = len(labels) - _MOST_NAMED
    return ", ".join(labels[:_MOST_NAMED]) + (f" and {others} more" if others > 0 else "")


def _each(joint: JointLikelihood, mask: Array, values: Array, plain: str, tied: str) -> list[str]:
    """A phrase for each coordinate in a mask, from its label and its value."""
    phrases = (
        (tied if joint.space.is_tied[i] else plain).format(joint.label(i), values[i])
        for i in np.flatnonzero(mask)[:_MOST_NAMED]
    )
    return list(dict.fromkeys(phrases))


def _likely_cause(joint: JointLikelihood, moving: Array) -> str:
    if not joint.has_one_law:
        return "Check the sign of each term and its normalising constant, or add a `prior`."
    (term,) = joint.data
    if term.summary.kinds in ({"right"}, {"left"}):
        return "All rows are censored on one side, so the data give only a bound."
    if term.summary.is_constant:
        return "The data are constant, or all rows allow one value, so they show no spread."
    if not term.observations.covariates:
        return "The law may be collapsing onto some rows, or tending to one outside the family."
    free = moving & ~joint.bounds.is_bounded
    example = ", ".join(
        f"{name!r}: dist.Normal(0.0, 2.5)"
        for name, slot in joint.space.slots.items()
        if free[slot.span].any()
    )
    return (
        "The likely cause is separation: the covariates predict some rows exactly. A prior gives "
        f"finite estimates{f', such as prior={{{example}}}' if example else ''}."
    )


def _obstacle(joint: JointLikelihood, is_exhausted: bool) -> str:
    if any(term.model.traits.is_network for term in joint.data):
        return "and a network seldom has a maximum. Train it with method=pg.Minibatch()."
    if is_exhausted:
        return "at the last iteration. Raise max_iterations, or start closer with `init`."
    words = "but no step gains. The model may jump or overflow here; try another start in `init`."
    if any(term.observations.covariates for term in joint.data):
        words += " Separation does that: check whether the covariates predict some rows exactly."
    return words


def _point_mass(joint: JointLikelihood, z: Array) -> str | None:
    with suppress(ValueError, NotImplementedError, ArithmeticError):
        law = joint.only_term("A point mass").law(joint.space.params(z))
        if law.batch_shape == law.event_shape == () and law.variance() == 0:
            return f"the law becomes a point mass at {law.mean():g}"
    return None
