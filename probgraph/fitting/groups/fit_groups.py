"""One model fitted to each of many groups of rows."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from probgraph.fitting.arguments import as_seed, as_workers, check_count
from probgraph.fitting.data.censored import Censored
from probgraph.fitting.groups.ledger import Ledger
from probgraph.fitting.groups.result import GroupFits
from probgraph.fitting.groups.strategy import common_start, from_own_starts
from probgraph.fitting.groups.task import Task
from probgraph.fitting.models import ModelLike
from probgraph.fitting.parameter import Parameter
from probgraph.fitting.problem import Problem
from probgraph.fitting.progress import progress_bar
from probgraph.fitting.result import FitResult
from probgraph.fitting.search.methods import Options
from probgraph.fitting.search.outcome import ConvergenceWarning
from probgraph.fitting.search.solve import solve
from probgraph.runtime.speculation import LONGEST_DOT

_EXAMPLES = 9
_PROBLEMS_AT_ONCE = 2048


def fit_groups(
    model: ModelLike,
    data: ArrayLike | Censored,
    groups: ArrayLike,
    *,
    init: Mapping[str, ArrayLike | Parameter] | None = None,
    fixed: Mapping[str, ArrayLike] | None = None,
    covariates: Mapping[str, ArrayLike] | None = None,
    weights: ArrayLike | None = None,
    truncation: tuple[ArrayLike | None, ArrayLike | None] | None = None,
    method: Literal["auto", "newton", "lbfgs"] = "auto",
    max_iterations: int | None = None,
    seed: int | np.random.Generator = 0,
    workers: int | None = None,
    progress: bool | None = None,
) -> GroupFits:
    """Fit a model to each group of rows, with the answers that `fit` gives for each alone.

    The groups climb together by one vectorised Newton's method. Those that do not settle at a
    regular maximum, and all if `max_iterations` or "lbfgs" is asked for, are fitted one by one.

    Args:
        model: A family, a distribution or a function, as for `fit`.
        data: The observations of all the groups, or `Censored`.
        groups: A label for each row: a number, text, a date, or a tuple of them.
        init: Starting values, the same for all groups. This and the rest are as for `fit`.

    Returns:
        Estimates, errors and a status for each group. One with bad data has the status "failed".

    Raises:
        ValueError: For arguments with which no group can be fitted.

    Warns:
        ConvergenceWarning: Once, if some groups have no verified maximum.
    """
    if method not in ("auto", "newton", "lbfgs"):
        raise ValueError(f'method must be "auto", "newton" or "lbfgs", but it is {method!r}.')
    check_count("max_iterations", 1 if max_iterations is None else max_iterations)
    seed, workers = as_seed(seed), as_workers(workers)
    with np.errstate(all="ignore"):
        task = Task(
            model,
            data,
            groups,
            init={} if init is None else init,
            fixed={} if fixed is None else fixed,
            covariates={} if covariates is None else covariates,
            weights=weights,
            truncation=truncation,
            seed=seed,
            workers=workers,
        )
        result = _fit_all(task, Options(method, max_iterations), progress)
    if not result.converged.all():
        summary = f"Some groups have no verified maximum: {result._tally()}."
        warnings.warn(f"{summary} {result._complaints()[0]}", ConvergenceWarning, stacklevel=2)
    return result


def _fit_all(task: Task, options: Options, progress: bool | None) -> GroupFits:
    grouping, examples = task.grouping, _examples(task)
    ledger, climber = Ledger(grouping, examples[0]), None
    # A long group gains nothing from company.
    is_batched = grouping.are_sound() & (grouping.sizes <= LONGEST_DOT)
    batched = np.flatnonzero(is_batched)
    if len(batched) > 1 and options.method != "lbfgs" and options.max_iterations is None:
        climber = task.climber(examples[0], batched)
    if climber and (start := common_start(examples)) is not None:
        ledger.enter_peaks(batched, climber.climb(batched, np.tile(start, (len(batched), 1))))

    remaining = ledger.open_groups()
    with progress_bar(progress, "Fitting groups", len(remaining)) as tick:
        posed = _problems(task, remaining, ledger.refuse)
        while problems := dict(islice(posed, _PROBLEMS_AT_ONCE)):
            together = {group: each for group, each in problems.items() if is_batched[group]}
            outcomes = from_own_starts(climber, together) if climber else {}
            for group, problem in problems.items():
                try:
                    outcome = outcomes.get(group) or solve(problem, options)
                except ValueError as error:
                    ledger.refuse(group, error)
                else:
                    ledger.enter(group, FitResult._of(problem, outcome))
                tick()
    return ledger.result()


def _examples(task: Task) -> list[Problem]:
    """The problems of a few of the larger groups. If no group has one, the call is at fault."""
    errors: list[ValueError] = []
    by_size = np.argsort(-task.grouping.sizes, kind="stable").tolist()
    posed = _problems(task, by_size, lambda _, error: errors.append(error))
    if not (examples := [problem for _, problem in islice(posed, _EXAMPLES)]):
        raise errors[0]
    return examples


def _problems(
    task: Task, groups: Iterable[int], refuse: Callable[[int, ValueError], None]
) -> Iterator[tuple[int, Problem]]:
    for group in groups:
        try:
            problem = task.problem(group)
        except ValueError as error:
            refuse(group, error)
        else:
            yield group, problem
