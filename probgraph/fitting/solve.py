"""The strategy of a fit: which starts to try, and on which rows."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

import numpy as np

from probgraph.fitting.evaluation import RowLikelihood
from probgraph.fitting.geometry import LikelihoodGeometry
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.repair import repaired
from probgraph.fitting.terms import SAMPLE_ROWS, DataTerm
from probgraph.graph import Array
from probgraph.optimize import SAME_VALUE, Optimum, Options, Starts, Sum, Unconstrained, maximize

# With fewer rows than this, a fit to a sample saves less than it costs.
_ROWS_WORTH_SAMPLING = 4 * SAMPLE_ROWS


def solve(joint: JointLikelihood, options: Options, start: Array | None = None) -> Optimum:
    """The best verified maximum. Given the coordinates `start`, only that start is tried.

    Call it with NumPy's floating-point warnings off.
    """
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
    optimum = maximize(objective, starts, geometry, options)
    for term in joint.data:
        if term.model.traits.extra_components and not term.model.is_function:
            optimum = _ordered(joint, term, objective, optimum, options)
    return optimum


def candidate_starts(joint: JointLikelihood) -> tuple[Array, list[Array], list[Array]]:
    """The given start; all that are always tried, in their order; and those to spare."""
    own = joint.space.coordinates(joint.space.start)
    always, spare = [own], list[Array]()
    for term in joint.data:
        if term.model.can_guess:
            guesses = term.model.starts(term.points, joint.seed)
            others, more = ([_with(own, joint.positions(term), z) for z in x] for x in guesses)
            # Once a start from the data has converged, a poor one is quickly dropped. But among
            # equal maxima the first stands, and a function's start says which component is which.
            always, spare = (
                always + others if term.model.is_function else others + always,
                spare + more,
            )
    return own, always, spare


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
    if not any(
        isinstance(part, RowLikelihood)
        and len(part.observations) > _ROWS_WORTH_SAMPLING
        and not (part.model.mixes_rows or part.is_summarised)
        for part in parts
    ):
        return None
    with suppress(ValueError):  # The errors for all the rows will be the ones to report.
        small = joint.with_terms(
            x.with_rows(x.sample) if isinstance(x, DataTerm) else x for x in joint.terms
        )
        rough = Unconstrained(small.sum_of([*small.terms, *small.priors]), joint.bounds)
        starts = starts._replace(repair=partial(repaired, small, rough))
        optimum = maximize(rough, starts, LikelihoodGeometry(small), Options(options.method))
        if optimum.status == "optimum":
            return optimum.u
    return None


def _ordered(
    joint: JointLikelihood,
    term: DataTerm,
    objective: Unconstrained,
    found: Optimum,
    options: Options,
) -> Optimum:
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
