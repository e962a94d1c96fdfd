"""Repairs a start at which the likelihood is not finite, or says which rows are at fault."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from probgraph.fitting.data.observations import Observations
from probgraph.fitting.data.survey import Fault, Survey, fault, raise_first
from probgraph.fitting.likelihood.likelihood import formulas_on, row_values
from probgraph.fitting.likelihood.tracing import Setting
from probgraph.fitting.problem import Problem
from probgraph.fitting.search.objective import Objective
from probgraph.graph import Array

_REPAIR_ROUNDS = 4
_COORDINATES_REPAIRED = 24


def repaired(problem: Problem, objective: Objective, u: Array) -> Array:
    """A point near `u` with a finite likelihood. Raises ValueError if the data allow none."""
    setting, formulas = problem.setting, problem.formulas
    z = objective.bounds.constrain(u)[0]
    if not formulas.moving_ends:
        _raise_for_rows(problem, z, _outside_support)
    rows = problem.sample
    if np.isfinite(row_values(setting, formulas, rows, z)).all():
        rows = problem.observations.loaded() if problem.observations.nbytes < 2**27 else rows

    def badness(trial: Array) -> tuple[int, float]:
        values = row_values(setting, formulas, rows, objective.bounds.constrain(trial)[0])
        finite = np.isfinite(values)
        return int(np.count_nonzero(~finite)), -float(values[finite].sum())

    best = u
    for _ in range(_REPAIR_ROUNDS):
        best = min([best, *_moves(objective, best, problem.survey)], key=badness)
        if objective.at(best).is_finite:
            return best
    _raise_for_rows(problem, z, _outside_support)
    _raise_for_rows(problem, z, _not_finite)
    raise ValueError(
        f"The log-likelihood or its derivatives are not finite at the start "
        f"({_shown(problem.setting, z)}) or anywhere near it. Pass another start in `init`; "
        "rescale data whose size is beyond 1e-140 to 1e140."
    )


def _moves(objective: Objective, u: Array, facts: Survey) -> Iterator[Array]:
    """Points that differ from `u` in one coordinate: by factors, or to the data's own sizes."""
    ends = [end for end in (facts.least, facts.most) if np.isfinite(end)] or [1.0]
    margin = np.ptp(ends) or 1.0
    sizes = [
        0.0,
        1.0,
        -1.0,
        np.mean(ends),
        margin,
        2 * margin,
        min(ends) - margin,
        max(ends) + margin,
    ]
    sizes += [np.log(2 * max(np.abs(ends)) + 1e-300)]
    for index in range(min(len(u), _COORDINATES_REPAIRED)):
        steps = u[index] + np.outer([1, -1], 2.0 ** np.arange(6)).ravel()
        for value in steps if objective.is_bounded[index] else [*sizes, *steps, u[index] / 8]:
            yield np.where(np.arange(len(u)) == index, value, u)


def _raise_for_rows(problem: Problem, z: Array, find: Callable[..., list[Fault]]) -> None:
    observations = problem.observations
    if problem.setting.mixes_rows:
        raise_first(find(observations.loaded(), 0, problem.setting, z))
    else:
        raise_first(x for found in observations.map_chunks(find, problem.setting, z) for x in found)


def _outside_support(rows: Observations, first: int, setting: Setting, z: Array) -> list[Fault]:
    shown = {name: setting.covariates[name].present(x) for name, x in rows.covariates.items()}
    try:
        law = setting.model.build(setting.layout.params(z), shown)
    except ValueError:
        return []
    support, name = law.support, type(law).__name__
    lower, upper = rows.lower, rows.lower if rows.upper is None else rows.upper
    ends = [lower] if rows.upper is None else [lower, upper]
    exact = (lower == upper).reshape(len(rows), -1).all(axis=1)
    outside, on_edge = exact & ~np.asarray(support.contains(lower)), np.zeros(len(rows), bool)
    if not support.event_ndims:
        low, high, atoms = law._range.low, law._range.high, law._has_atoms
        outside |= ~exact & ((lower >= high) | (upper < low) | ((upper == low) & (not atoms)))
        outside |= ~exact & law._range.integer & (np.floor(lower) == np.floor(upper))
        on_edge = exact & ~outside & (not atoms) & ((lower == low) | (lower == high))
    counted = True if rows.weights is None else rows.weights > 0
    moves = bool(formulas_on(setting, rows).moving_ends)
    rule = support.description if law.batch_shape == () else "inside its row's range"
    cure = f"A value must be {rule}: drop those rows, or choose another family."
    if moves:
        cure = (
            f"No start near {_shown(setting, z)} covers them: pass another in `init`, or drop them."
        )
    faults = [
        *fault("data", f"outside the support of {name}", outside & counted, ends, first, cure)
    ]
    if on_edge.any() and not moves:
        problem = f"on the edge of the support of {name}, where its density is 0 or infinite"
        cure = "If they stand for small values, pass them as pg.Censored(-inf, limit)."
        faults += fault("data", problem, on_edge & counted, ends, first, cure)
    return faults


def _not_finite(rows: Observations, first: int, setting: Setting, z: Array) -> list[Fault]:
    values = row_values(setting, formulas_on(setting, rows), rows, z)
    problem = f"whose likelihood is 0 or undefined at the start ({_shown(setting, z)})"
    cure = "Pass a start in `init` that gives valid parameters and has all the data in its support."
    return [*fault("data", problem, ~np.isfinite(values), [rows.lower], first, cure)]


def _shown(setting: Setting, z: Array) -> str:
    params = setting.layout.params(z).items()
    return ", ".join(f"{name}={np.array2string(np.asarray(x), threshold=6)}" for name, x in params)
