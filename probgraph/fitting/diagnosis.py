"""How a search ended, in words: the status, its likely cause, and the cure."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from probgraph.compiler.summand import LARGEST_HESSIAN
from probgraph.fitting.geometry import (
    AS_INTERVALS,
    ENDS,
    LARGEST_DERIVATIVE_ERROR,
    NO_MAXIMUM,
    POWER_MARGIN,
    LikelihoodGeometry,
    is_separated,
    moving_ends,
)
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.numerical_derivatives import derivative_error
from probgraph.fitting.terms import DataTerm
from probgraph.graph import Array
from probgraph.optimize import Optimum, Status

# An end of the support is on a row once it is within this share of the data's spread.
_ON_A_ROW = 1e-6
STATUS_WORDS: Mapping[Status, str] = {
    "optimum": "converged to an optimum",
    "boundary": "converged on a boundary",
    "stopped": "stopped, not verified",
    "no_maximum": "NO MAXIMUM",
    "not_identified": "NOT IDENTIFIED",
    "failed": "FAILED",
}
VERIFIED = "A local maximum, verified by its gradient and curvature."
_UNRELIABLE = "where the usual theory does not hold: standard errors and intervals are unreliable."
_PLAIN = {
    "regular": VERIFIED,
    "matrix_free": "A local maximum, verified by products with the Hessian. Standard errors are "
    f"limited to {LARGEST_HESSIAN:,} parameters, besides the levels of one factor.",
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
    message = _PLAIN.get(optimum.reason) or _reason(joint, optimum)
    if optimum.singular is not None:
        message += f" There is no standard error for {_names(joint, optimum.singular)}."
        if optimum.reason == "corner":
            message += " A function that returns each row's term gets one."
    if optimum.converged and any(x.traits.has_caveats or x.traits.moving_ends for x in joint.data):
        with suppress(ValueError):
            for each in LikelihoodGeometry(joint).parameters(optimum.z):
                for sign, side, limit in each.traits._thresholds(each.field, unbounded=False):
                    if np.any(sign * (each.value - limit) > 0):
                        message += f" But {each.name} is {side} {limit:g}, {_UNRELIABLE}"
    if optimum.status == "optimum" and _UNRELIABLE not in message:
        # Unless the density vanishes faster than linearly, the information on an end is infinite.
        steep = [
            x for x in moving_ends(joint, optimum.z) if POWER_MARGIN < x.power < 1 + POWER_MARGIN
        ]
        if steep:
            message += (
                f" But the density rises from the {ENDS[steep[0].side]} end of the support as a "
                f"power of {steep[0].power:.2g}, {_UNRELIABLE}"
            )
    if names := joint.differenced:
        message += f" The derivatives of {' and '.join(names)} are numerical"
        error = derivative_error(joint.sum_of(joint.parts), optimum, joint.space.origin)
        if error is not None and error <= LARGEST_DERIVATIVE_ERROR:
            message += f", with an estimated error of {error:.0e} standard errors"
        message += "."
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
            places = _each(joint, involved, optimum.z, "{} = {:.14g}", None)
            limit = detail or _point_mass(joint, optimum.z)
            limit = f": {limit}" if limit else ""
            return f"The best value is at an edge, {'; '.join(places)}{limit}."
        case "recession":
            going = _each(joint, involved, detail, "{} goes to {:g}", "{} degenerates")
            others = np.count_nonzero(involved & ~joint.space.is_tied) - _MOST_NAMED
            going += [f"{others:,} more diverge"] * int(others > 0)
            course = " and ".join(going) or f"the law narrows in {_names(joint, ~involved)}"
            cause = _likely_cause(joint, involved, optimum.z, detail)
            return f"{NO_MAXIMUM}: it keeps rising as {course}. {cause}"
        case "pole":
            return (
                f"{NO_MAXIMUM}: it grows without bound through {names}, as the density at a row "
                f"becomes infinite. Fix or bound a parameter, or {AS_INTERVALS}."
            )
        case "ridge":
            cause, which = "it has no effect on these rows", "it"
            if np.count_nonzero(involved) > 1:
                cause = "only a combination of them matters, as with collinear covariates"
                which = "one"
            cure = f"Remove {which} from the model, or pass it in `fixed`."
            if which == "one" and any(
                involved[joint.space.mask(x.variances(term))].any() for term, x in joint.effects
            ):
                cause = "a random effect cannot be told from the residual, or from another effect"
            if any(
                involved[joint.space.slots[x.name].span].any() for x in joint.predictors if x.labels
            ):
                cure = "Remove a term from the formula, or merge levels."
            return f"The data do not identify {names}: {cause}. {cure}"
        case "unverified":
            return (
                f"No maximum could be verified, above all in {names}, which may not be identified "
                "or may need a larger max_iterations."
            )
    return f"The likelihood still rises in {names} {_obstacle(joint, optimum)}"


def _names(joint: JointLikelihood, mask: Array) -> str:
    labels = list(dict.fromkeys(map(joint.label, np.flatnonzero(mask))))
    others = len(labels) - _MOST_NAMED
    return ", ".join(labels[:_MOST_NAMED]) + (f" and {others} more" if others > 0 else "")


def _each(
    joint: JointLikelihood, mask: Array, values: Array, plain: str, tied: str | None
) -> list[str]:
    """A phrase for each coordinate in a mask. By default, a tied one's says it is on its edge."""
    slots, chosen = joint.space.slots.values(), np.flatnonzero(mask)[:_MOST_NAMED]
    form = [(tied or x.tie._on_edge) if x.tie else plain for x in slots for _ in values[x.span]]
    phrases = (form[i].format(joint.label(i), values[i]) for i in chosen)
    return list(dict.fromkeys(phrases))


def _likely_cause(joint: JointLikelihood, moving: Array, z: Array, ends: Array) -> str:
    if not joint.has_one_law:
        return "Check the sign of each term and its normalising constant, or add a `prior`."
    (term,) = joint.data
    if term.summary.kinds in ({"right"}, {"left"}):
        return "All rows are censored on one side, so the data give only a bound."
    if term.summary.is_constant:
        return "The data are constant, or all rows allow one value, so they show no spread."
    if "exact" in term.summary.kinds and _has_an_end_on_a_row(term, joint.space.params(z)):
        return f"An end of the support nears a row. Fix or bound a parameter, or {AS_INTERVALS}."
    if not is_separated(joint, z):
        # Some limits are approached too slowly to be reached within the range of floats.
        further = np.where(moving & np.isin(ends, [0, np.inf]), np.where(ends, 2, 0.5) * z, z)
        if limit := LikelihoodGeometry(joint).limit(z, further):
            return f"Fit the limit instead: {limit}."
        return "The law may be collapsing onto some rows, or tending to one outside the family."
    free = moving & ~joint.bounds.is_bounded
    names = [name for name, slot in joint.space.slots.items() if free[slot.span].any()]
    example = ", ".join(f"{name!r}: dist.Normal(0.0, 2.5)" for name in names)
    return (
        "The likely cause is separation: the covariates predict some rows exactly. A prior gives "
        f"finite estimates{f', such as prior={{{example}}}' if example else ''}."
    )


def _has_an_end_on_a_row(term: DataTerm, params: Mapping[str, Array]) -> bool:
    with suppress(ValueError):
        support, x = term.law(params).support, term.sample.points()
        gaps = (np.abs(x - getattr(support, side)).min() for side in term.traits.moving_ends)
        return any(gap <= _ON_A_ROW * np.abs(x - np.median(x)).mean() for gap in gaps)
    return False


def _obstacle(joint: JointLikelihood, optimum: Optimum) -> str:
    if any(term.traits.is_network for term in joint.data):
        return "and a network seldom has a maximum. Train it with method=pg.Minibatch()."
    if any(term.traits.has_knots for term in joint.data):
        return (
            "but a spline's knot may be on a row, where the likelihood has a corner. Pass its "
            "bin_heights in `fixed`, or train it with method=pg.Minibatch()."
        )
    if optimum.reason == "exhausted":
        return "at the last iteration. Raise max_iterations, or start closer with `init`."
    words = "but no step gains. The model may jump or overflow here; try another start in `init`."
    if is_separated(joint, optimum.z):
        words += " Separation does that, and the covariates do predict some rows exactly."
    return words


def _point_mass(joint: JointLikelihood, z: Array) -> str | None:
    with suppress(ValueError, NotImplementedError, ArithmeticError):
        law = joint.only_term("A point mass").law(joint.space.params(z))
        if law.batch_shape == law.event_shape == () and law.variance() == 0:
            return f"the law becomes a point mass at {law.mean():g}"
    return None
