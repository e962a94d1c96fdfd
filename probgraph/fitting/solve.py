"""The strategy of a fit: which starts to try, on which rows, and how to repair a bad one."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from probgraph.compiler.summand import LARGEST_HESSIAN
from probgraph.distributions import Distribution
from probgraph.fitting.diagnosis import LARGEST_DATA, LikelihoodGeometry, moving_ends
from probgraph.fitting.evaluation import RowLikelihood, row_values
from probgraph.fitting.improved_starts import improved_starts
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.model import Model
from probgraph.fitting.neighbours import best_corner
from probgraph.fitting.numerical_derivatives import Rationed
from probgraph.fitting.observations import Observations
from probgraph.fitting.regression.model import RegressionModel
from probgraph.fitting.space import ParameterSpace
from probgraph.fitting.terms import SAMPLE_ROWS, DataTerm
from probgraph.fitting.validation import Fault, fault, raise_first
from probgraph.graph import Array
from probgraph.optimize import SAME_VALUE, Optimum, Options, Starts, Sum, Unconstrained, maximize
from probgraph.optimize.corners import constrained
from probgraph.optimize.diagnostics import Diagnostics
from probgraph.parameters import Interval

# Limits on the work: each round moves one of so many coordinates, and tries some twenty values for
# each, on up to this much data.
_ROUNDS, _MOST_COORDINATES, _MOST_BYTES = 4, 24, 2**27
# The moves to try in a logarithm, and the factor by which any other coordinate is shrunk.
_STEPS, _SHRINKAGE = np.outer([1, -1], 2.0 ** np.arange(6)).ravel(), 8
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
        # At a limit, the family's own coordinates may be too ill-conditioned to verify it again.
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
    sides = [side for side in term.traits.moving_ends if joint.end_coordinate(term, side) is None]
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
    if not (found.status == "optimum" or (found.status == "boundary" and found.detail)):
        return None
    other = other.with_parameters(inner.params(found.z))
    z = space.coordinates({name: getattr(other, name) for name in space.start})
    u, every = joint.bounds.unconstrain(z), np.ones(space.size, bool)
    return Optimum(z, u, found.value, found.status, "limit", every, found.detail, singular=every)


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
        optimum = maximize(rough, starts, LikelihoodGeometry(small), Options(options.method))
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


def require_finite_functions(joint: JointLikelihood) -> None:
    """Refuse a start at which a bare function or a prior is not finite."""
    for term in (*joint.functions, *joint.priors):
        start = joint.bounds.constrain(joint.bounds.unconstrain(joint.space.origin))
        z = start[joint.positions(term)]
        values = np.ravel(term.values(z))
        if (wrong := np.flatnonzero(~np.isfinite(values))).size:
            where = f" in row {wrong[0]}, and {len(wrong) - 1} more," if values[1:].size else ""
            value = str(values[wrong[0]]).replace("nan", "NaN")
            what = f"The log density of {term.name}" if term.target else f"The function {term.name}"
            raise ValueError(
                f"{what} is {value}{where} at the start ({_shown(term.space, z)}). Pass a "
                "start in `init` at which it is finite, and check its data for NaN. "
                "pg.Parameter(value, low=0) keeps a parameter positive."
            )


def repaired(joint: JointLikelihood, objective: Unconstrained, u: Array) -> Array:
    """A point near `u` with a finite likelihood. Raises ValueError if the data allow none."""
    z, data = objective.bounds.constrain(u), [(term, joint.positions(term)) for term in joint.data]
    samples = []
    for term, at in data:
        if not term.traits.moving_ends:
            _raise_for_rows(term, z[at], _outside_support)
        is_blind = np.isfinite(row_values(term.model, term.sample, z[at])).all()
        is_small = term.observations.nbytes < _MOST_BYTES
        rows = term.observations.loaded() if is_blind and is_small else term.sample
        samples.append((term.model, rows, at))
    functions = [*joint.functions, *joint.priors]

    def badness(trial: Array) -> tuple[int, float]:
        z = objective.bounds.constrain(trial)
        parts = [row_values(model, rows, z[at]) for model, rows, at in samples]
        values = np.hstack(parts + [x.values(z[joint.positions(x)]) for x in functions])
        finite = np.isfinite(values)
        return int(np.count_nonzero(~finite)), -float(values[finite].sum())

    ends = [end for term in joint.data for end in term.summary.finite_ends] or [1.0]
    for _ in range(_ROUNDS):
        u = min([u, *_moves(objective, u, ends)], key=badness)
        if objective.at(u).is_finite:
            return u
    for find in (_outside_support, _not_finite):
        for term, at in data:
            _raise_for_rows(term, z[at], find)
    raise ValueError(
        f"The log-likelihood or its derivatives are not finite at the start "
        f"({_shown(joint.space, z)}) or anywhere near it. Pass another start in `init`; "
        f"rescale data whose size is beyond {1 / LARGEST_DATA:g} to {LARGEST_DATA:g}."
    )


def _moves(objective: Unconstrained, u: Array, ends: list[float]) -> Iterator[Array]:
    """Points that differ from `u` in one coordinate: by factors, or to the data's own sizes."""
    width = np.ptp(ends) or 1.0
    sizes = [0.0, 1.0, -1.0, np.mean(ends), width, 2 * width, min(ends) - width, max(ends) + width]
    sizes += [np.log(2 * max(np.abs(ends)) + np.finfo(float).tiny)]
    for index in range(min(len(u), _MOST_COORDINATES)):
        others = [] if objective.is_bounded[index] else [*sizes, u[index] / _SHRINKAGE]
        for value in [*others, *u[index] + _STEPS]:
            yield np.where(np.arange(len(u)) == index, value, u)


def _raise_for_rows(term: DataTerm, z: Array, find: Callable[..., list[Fault]]) -> None:
    if term.model.mixes_rows:
        raise_first(find(term.observations.loaded(), 0, term.model, z))
    else:
        raise_first(x for found in term.observations.map_chunks(find, term.model, z) for x in found)


def _outside_support(rows: Observations, first: int, model: Model, z: Array) -> list[Fault]:
    try:
        covariates = None if model.mixes_rows else rows.covariates
        law = model.distribution(model.space.params(z), covariates)
    except ValueError:
        return []
    support, name = law.support, type(law).__name__
    lower, upper = rows.lower, rows.top
    ends = [lower] if rows.upper is None else [lower, upper]
    exact = (lower == upper).reshape(len(rows), -1).all(axis=1)
    outside, on_edge = exact & ~np.asarray(support.contains(lower)), np.zeros(len(rows), bool)
    if isinstance(support, Interval):
        low, high, atoms = support.low, support.high, law._has_atoms
        outside |= ~exact & ((lower >= high) | (upper < low) | ((upper == low) & (not atoms)))
        outside |= ~exact & law._range.integer & (np.floor(lower) == np.floor(upper))
        on_edge = exact & ~outside & (not atoms) & ((lower == low) | (lower == high))
    counted, problem = rows.frequencies > 0, f"outside the support of {name}"
    if model.traits.moving_ends:
        start = _shown(model.space, z)
        hint = f"No start near {start} covers them: pass another in `init`, or drop them."
        return [*fault("data", problem, outside & counted, ends, first, hint)]
    rule = support.description if law.batch_shape == () else "inside its row's range"
    hint = f"A value must be {rule}: drop those rows, or choose another family."
    faults = [*fault("data", problem, outside & counted, ends, first, hint)]
    problem = f"on the edge of the support of {name}, where its density is 0 or infinite"
    hint = "If they stand for small values, pass them as pg.Censored(-inf, limit)."
    return [*faults, *fault("data", problem, on_edge & counted, ends, first, hint)]


def _not_finite(rows: Observations, first: int, model: Model, z: Array) -> list[Fault]:
    wrong = ~np.isfinite(row_values(model, rows, z))
    problem = f"whose likelihood is 0 or undefined at the start ({_shown(model.space, z)})"
    hint = "Pass a start in `init` that gives valid parameters and has all the data in its support."
    return [*fault("data", problem, wrong, [rows.lower], first, hint)]


def _shown(space: ParameterSpace, z: Array) -> str:
    params = space.params(z).items()
    return ", ".join(f"{name}={np.array2string(np.asarray(x), threshold=6)}" for name, x in params)
