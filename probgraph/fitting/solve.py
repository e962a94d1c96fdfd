"""The strategy of a fit: which starts to try, on which rows, and in which parameters."""

import warnings
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from probgraph.compiler.summand import LARGEST_HESSIAN
from probgraph.distributions import Distribution
from probgraph.fitting.evaluation import RowLikelihood
from probgraph.fitting.geometry import LikelihoodGeometry, moving_ends
from probgraph.fitting.improved_starts import improved_starts
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.neighbours import best_corner
from probgraph.fitting.numerical_derivatives import Rationed
from probgraph.fitting.regression.model import RegressionModel
from probgraph.fitting.repair import repaired
from probgraph.fitting.space import ParameterSpace
from probgraph.fitting.terms import SAMPLE_ROWS, DataTerm
from probgraph.graph import Array
from probgraph.optimize import SAME_VALUE, Optimum, Options, Starts, Sum, Unconstrained, maximize
from probgraph.optimize.corners import constrained
from probgraph.optimize.diagnostics import Diagnostics
from probgraph.optimize.optimum import Reason

# A path from a good guess has this share of the usual smoothing, and so many steps in each stage.
_LIGHT_SMOOTHING, _STAGE_STEPS = 0.1, 40
# A fit without covariates that needs more steps than this is no better a start than its guess.
_BASELINE_STEPS = 50
# With fewer rows for each coordinate, a sample is a poor start, and may have no maximum.
_ROWS_FOR_EACH = 100


def solve(joint: JointLikelihood, options: Options, start: Array | None = None) -> Optimum:
    """The best verified maximum. Given the coordinates `start`, only that start is tried.

    Call it with NumPy's floating-point warnings off.
    """
    if start is None and (found := _in_search_form(joint, options)) is not None:
        # At a boundary, the family's own coordinates may be too ill-conditioned to verify it.
        return found if found.status == "boundary" else solve(joint, options, found.z)
    objective, geometry = joint.objective(), LikelihoodGeometry(joint)
    repair, unconstrain = partial(repaired, joint, objective), joint.bounds.unconstrain
    if start is not None:
        starts = Starts([unconstrain(start)], repair=repair)
    else:
        own, always, spare = candidate_starts(joint)
        origin = unconstrain(own)
        first = [origin if z is own else unconstrain(z) for z in always]
        later = [*map(unconstrain, spare)]
        # A guess goes first if it is better by more than one for each observation.
        if later and objective.value(later[0]) > objective.value(first[0]) + objective.weight:
            first, later = later, first
        if (rough := _from_sample(joint, objective, Starts(first, later), options)) is not None:
            first, later = [rough], [*first, *later]
        starts = Starts(first, later, repair, origin)
    is_auto = options.method == "auto" and not options.max_iterations
    if joint.differenced and is_auto:
        ration = Rationed(objective.objective, joint.space.size, len(starts.always))
        objective = replace(objective, objective=ration)
        geometry = LikelihoodGeometry(joint, ration)
        if joint.space.size <= LARGEST_HESSIAN:  # A Hessian costs few gradients, however large.
            options = options._replace(method="newton")
    with ExitStack() as stack:
        if joint.differenced:  # SciPy warns of many values that are only being tried.
            stack.enter_context(warnings.catch_warnings(action="ignore"))
        found = _on_an_end(joint, objective, geometry) if is_auto and start is None else None
        optimum = found or maximize(objective, starts, geometry, options)
        if is_auto and start is None:
            optimum = best_corner(joint, objective, geometry, optimum, options)
    for term in joint.data:
        if term.traits.extra_components and not term.model.is_function:
            optimum = _ordered(joint, term, optimum, options)
    return optimum


def _on_an_end(
    joint: JointLikelihood, objective: Unconstrained, geometry: LikelihoodGeometry
) -> Optimum | None:
    """The maximum near a family's guess, if its density jumps at an end that no bound stands for.

    That end will rest on a row, and Newton's method would crawl along it for a hundred steps.
    """
    term, own = joint.terms[0], joint.space.origin
    if not (joint.has_one_law and isinstance(term, DataTerm) and term.model.is_guessed):
        return None
    sides = [side for side in term.traits.moving_ends if (term, side) not in joint.end_coordinates]
    if not sides or not any(x.is_a_jump and x.side in sides for x in moving_ends(joint, own)):
        return None
    u = joint.bounds.unconstrain(own)
    found = constrained(Diagnostics(objective, geometry, u), u, _STAGE_STEPS, _LIGHT_SMOOTHING)
    if found is None or not found.value >= objective.value(u):
        return None
    found = geometry.review(found)
    return found if found.converged or found.status == "not_identified" else None


def _wholly_free_law(joint: JointLikelihood) -> Distribution | None:
    """The one law that is fitted, if nothing holds, bounds or pulls on any of its parameters."""
    law = joint.data[0].model.source if joint.has_one_law and not joint.priors else None
    if not isinstance(law, Distribution) or law._static_batch_shape != ():
        return None
    free = {name: x.constraint for name, x in law._declared().items() if x.free}
    return law if joint.space.constraints == free else None


def _in_search_form(joint: JointLikelihood, options: Options) -> Optimum | None:
    """The point found in other parameters, if a law offers those and all its own are free."""
    law = _wholly_free_law(joint)
    if law is None or (other := law._search_form()) is None:
        return None
    (term,), space = joint.data, joint.space
    assert isinstance(other, Distribution)
    declared = other._declared()
    inner = ParameterSpace(
        {name: np.asarray(x.value)[()] for name, x in declared.items()},
        {name: x.constraint for name, x in declared.items()},
    )
    term = replace(term, model=replace(term.model, source=other, space=inner))
    found = solve(replace(joint, space=inner, terms=(term,)), options)
    reason: Reason = "barrier" if found.reason == "barrier" else "limit"
    is_named = found.status == "boundary" and (found.detail or reason == "barrier")
    if not (found.status == "optimum" or is_named):
        return None
    other = other.with_parameters(inner.params(found.z))
    z = space.coordinates({name: getattr(other, name) for name in space.start})
    u, every = joint.bounds.unconstrain(z), np.ones(space.size, bool)
    return Optimum(z, u, found.value, found.status, reason, every, found.detail, singular=every)


def candidate_starts(joint: JointLikelihood) -> tuple[Array, list[Array], list[Array]]:
    """The given start; all that are always tried, in their order; and those to spare."""
    own = joint.space.origin
    if improved := improved_starts(joint):
        return own, improved, [own]
    always, spare = [own], list[Array]()
    for term in joint.data:
        if (z := _from_baseline(term)) is not None:
            always, spare = [_with(x, joint.positions(term), z) for x in always], [own, *spare]
        if term.model.can_guess:
            guesses = term.model.starts(term.points, joint.seed)
            others, more = ([_with(own, joint.positions(term), z) for z in x] for x in guesses)
            # Once a start from the data has converged, a poor one is quickly dropped. But among
            # equal maxima the first stands, and a function's start says which component is which.
            always = always + others if term.model.is_function else others + always
            spare += more
            law = _wholly_free_law(joint)
            if others and law is not None and law._improves_own_start:
                always, spare = others, [own]
    return own, always, spare


def _from_baseline(term: DataTerm) -> Array | None:
    """A regression's start from its fit without covariates, if that has a regular maximum."""
    if (base := term.baseline) is None or not isinstance(term.model, RegressionModel):
        return None
    with suppress(ValueError):  # The errors of the regression itself will be the ones to report.
        base = base.with_rows(base.sample) if len(base.observations) > SAMPLE_ROWS else base
        joint = JointLikelihood(base.space, (base,), seed=term.seed)
        found = solve(joint, Options(max_iterations=_BASELINE_STEPS, seed=term.seed))
        if found.status == "optimum":
            return term.model.from_baseline(base.space.params(found.z))
    return None


def _with(z: Array, positions: Array, values: Array) -> Array:
    changed = z.copy()
    changed[positions] = values
    return changed


def _from_sample(
    joint: JointLikelihood, objective: Unconstrained, starts: Starts, options: Options
) -> Array | None:
    """For large data, a start from a fit to some of the rows, after which a few passes suffice."""
    whole = objective.objective
    parts = [part for part, _ in whole.parts] if isinstance(whole, Sum) else [whole]
    if not any(isinstance(part, RowLikelihood) and part.is_worth_sampling for part in parts):
        return None
    if joint.space.size * _ROWS_FOR_EACH > SAMPLE_ROWS:
        return None
    with suppress(ValueError):  # The errors for all the rows will be the ones to report.
        sampled = {x: (y := x.separated).with_rows(y.sample) for x in joint.data}
        small = joint.with_terms(sampled[x] if isinstance(x, DataTerm) else x for x in joint.terms)
        rough = Unconstrained(small.sum_of(small.parts), joint.bounds)
        starts = starts._replace(repair=partial(repaired, small, rough))
        options = Options(options.method, is_preliminary=True)
        optimum = maximize(rough, starts, LikelihoodGeometry(small), options)
        if optimum.status == "optimum":
            return optimum.u
    return None


def _ordered(joint: JointLikelihood, term: DataTerm, found: Optimum, options: Options) -> Optimum:
    """The same maximum, with a mixture's components in their standard order."""
    model, params = term.model, joint.space.params(found.z)
    if model.is_guessed or not found.converged:
        return found
    law = model.pattern(params)
    before, after = model.coordinates_of(law), model.coordinates_of(law._ordered())
    if np.array_equal(before, after):
        return found
    # With a fixed or bounded parameter, or another term, they may not be interchangeable.
    starts = Starts([joint.bounds.unconstrain(_with(found.z, joint.positions(term), after))])
    with suppress(ValueError):
        objective = joint.objective()
        again = maximize(objective, starts, LikelihoodGeometry(joint), Options(options.method))
        if again.converged and again.value >= found.value - SAME_VALUE * objective.unit:
            return again
    return found


def interior_point(joint: JointLikelihood, optimum: Optimum) -> Array:
    """The optimum's `u`, which is found again for an unversioned pickle, where it is NaN."""
    if not np.isnan(optimum.u).any():
        return optimum.u
    if optimum.status != "boundary":
        return joint.bounds.unconstrain(optimum.z)
    return solve(joint, Options(), joint.space.coordinates(joint.space.params(optimum.z))).u
