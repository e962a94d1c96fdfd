"""The strategy of a fit with effects: first without them, then the marginal, then their modes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from probgraph.compiler.summand import LARGEST_HESSIAN
from probgraph.fitting.effects.base import Marginal
from probgraph.fitting.effects.geometry import MarginalGeometry
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.repair import repaired
from probgraph.fitting.solve import candidate_starts, solve
from probgraph.fitting.terms import DataTerm, Term
from probgraph.graph import Array
from probgraph.optimize import (
    Objective,
    Optimum,
    Options,
    Starts,
    Sum,
    Unconstrained,
    maximize,
)
from probgraph.optimize.differences import approached
from probgraph.optimize.newton import newton
from probgraph.optimize.probes import surroundings

# A fit without the effects that needs more steps than this is no better a start than its own.
_POOLED_STEPS = 30


def solved(
    joint: JointLikelihood, options: Options, start: Array | None = None
) -> tuple[JointLikelihood, Optimum]:
    """As `solve`, for any likelihood. It is returned too, with any effects at their modes."""
    if not joint.effects:
        return joint, solve(joint, options, start)
    if joint.space.size > LARGEST_HESSIAN:
        raise ValueError(
            f"Beside random effects or smooths, a model is limited to {LARGEST_HESSIAN:,} other "
            f"parameters, but there are {joint.space.size:,}. Make a factor of many levels a "
            "random effect too, as in (1 | site)."
        )
    for term, _ in joint.effects:
        _require_curvature(term)
    z, collinear = _start(joint) if start is None else (start, np.zeros(len(start), bool))
    joint = _replaced(
        joint,
        {
            x: replace(x, effects=replace(each, centre=z[joint.positions(x)]))
            for x, each in joint.effects
        },
    )
    parts = {term: term.objective() for term in joint.parts}
    whole = Sum([(each, joint.positions(term)) for term, each in parts.items()])
    objective, u = Unconstrained(whole, joint.bounds), joint.bounds.unconstrain(z)
    _require_mode(objective, u)
    starts, geometry = Starts([u]), MarginalGeometry(joint, objective, u, collinear)
    if options.method == "auto" and not options.max_iterations:
        spare = [u] * (start is None and not collinear.any())
        starts = Starts([approached(objective, u, options.report)], spare)
        options = options._replace(method="newton")
    return _settled(joint, parts, maximize(objective, starts, geometry, options))


def _replaced(joint: JointLikelihood, terms: Mapping[Term, Term]) -> JointLikelihood:
    return joint.with_terms(terms.get(term, term) for term in joint.terms)


def _require_mode(objective: Unconstrained, u: Array) -> None:
    try:
        is_finite = np.isfinite(objective.value_and_gradient(u)[0])
    except NotImplementedError as error:
        error.add_note("Effects need a third derivative. Give a family of yours its own _log_prob.")
        raise
    if not is_finite:
        raise ValueError(
            "The random effects have no smooth mode at the start, so there is no Laplace's "
            "approximation to begin from. Pass another start in `init`, keep a bounded parameter "
            "in its range by its link, and give no effect to an end of the support. If covariates "
            "predict some rows exactly, leave reml out, and give their coefficients a prior."
        )


def _settled(
    joint: JointLikelihood, parts: Mapping[Term, Objective], optimum: Optimum
) -> tuple[JointLikelihood, Optimum]:
    """With the modes in each term, and the integrated coefficients and their errors filled in."""
    z, u, factor = optimum.z.copy(), optimum.u.copy(), optimum.covariance_factor
    factor = np.zeros((len(z), 0)) if factor is None else np.asarray(factor)
    settled: dict[Term, Term] = {}
    for term, effects in joint.effects:
        at, marginal = joint.positions(term), parts[term]
        assert isinstance(marginal, Marginal)
        settled[term], z[at], own = effects.settled(term, marginal, z[at], factor[at])
        factor = np.pad(factor, [(0, 0), (0, own.shape[1] - factor.shape[1])])
        factor[at], u[at[marginal.inner]] = own, z[at[marginal.inner]]
    known = None if optimum.covariance_factor is None else factor
    optimum = replace(optimum, z=z, u=u, covariance_factor=known)
    return _replaced(joint, settled), optimum


def _require_curvature(term: DataTerm) -> None:
    if term.traits.has_kink or term.traits.has_knots or term.traits.differenced:
        title = term.model.title
        lack = "numerical derivatives" if term.traits.differenced else "a corner in its density"
        raise ValueError(
            f"Random effects, smooths and REML need three exact derivatives, but {title} has "
            f"{lack}. Use a smooth family of probgraph's, such as dist.StudentT."
        )


def _start(joint: JointLikelihood) -> tuple[Array, Array]:
    """The fit without effects, with guesses at the variances; and what that cannot identify."""
    pooled = _replaced(joint, {term: replace(term, effects=None) for term, _ in joint.effects})
    objective, held = pooled.objective(), np.zeros(joint.space.size, bool)
    u = joint.bounds.unconstrain(candidate_starts(pooled)[1][0])
    u = u if objective.at(u).is_finite else repaired(pooled, objective, u)
    for term, effects in joint.effects:
        held |= joint.space.mask(effects.variances(term))
        held[joint.positions(term)[effects.penalised(term)]] = True
        _require_unshared(joint, term, joint.positions(term)[effects.integrated(term)])
    rest, collinear = objective.restricted(u, held), np.zeros_like(held)
    if (run := newton(rest, rest.at(u[~held]), _POOLED_STEPS)).termination == "converged":
        u = rest.whole(run.point.u)
    elif run.is_stationary and not run.information.signs.all():
        collinear[~held] = surroundings(rest, run, u[~held]).unidentified
    z = joint.bounds.constrain(u)
    for term, effects in joint.effects:
        z[joint.positions(term)] = effects.started(term, z[joint.positions(term)])
    return z, collinear


def _require_unshared(joint: JointLikelihood, term: DataTerm, integrated: Array) -> None:
    """Refuse anything else that bears on coefficients which a term integrates out."""
    others = [x for each in joint.parts if each is not term for x in joint.positions(each)]
    for index in integrated[np.isin(integrated, others) | joint.bounds.is_bounded[integrated]]:
        raise ValueError(
            f"{joint.label(index)} is integrated out, by REML or as part of a smooth, so its "
            "parameter can have no bound, no prior and no other term. Remove that, or use bs(x)."
        )
