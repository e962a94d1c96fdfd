"""A start at which the likelihood is not finite: a point nearby, or the rows that allow none."""

from collections.abc import Callable, Iterator

import numpy as np

from probgraph.fitting.evaluation import row_values
from probgraph.fitting.geometry import LARGEST_DATA
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.model import Model
from probgraph.fitting.observations import Observations
from probgraph.fitting.space import ParameterSpace
from probgraph.fitting.terms import DataTerm
from probgraph.fitting.validation import Fault, fault, raise_first
from probgraph.graph import Array
from probgraph.graph.floats import LEAST_NORMAL
from probgraph.optimize import Unconstrained
from probgraph.parameters import Interval

# Limits on the work: each round moves one of so many coordinates, and tries some twenty values for
# each, on up to this much data.
_ROUNDS, _MOST_COORDINATES, _MOST_BYTES = 4, 24, 2**27
# The moves to try in a logarithm, and the factor by which any other coordinate is shrunk.
_STEPS, _SHRINKAGE = np.outer([1, -1], 2.0 ** np.arange(6)).ravel(), 8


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
    sizes += [np.log(2 * max(np.abs(ends)) + LEAST_NORMAL)]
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
    rule = support.description
    if law.batch_shape != ():
        is_whole = isinstance(support, Interval) and law._range.integer
        rule = "a whole number " * bool(is_whole) + "inside its row's range"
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
