"""Maximum likelihood in one call."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from probgraph.fitting.arguments import as_seed, as_workers, check_count
from probgraph.fitting.data.censored import Censored
from probgraph.fitting.models import ModelLike
from probgraph.fitting.parameter import Parameter
from probgraph.fitting.problem import Problem, pose
from probgraph.fitting.progress import progress_bar
from probgraph.fitting.result import FitResult
from probgraph.fitting.search.methods import Options
from probgraph.fitting.search.minibatch import Minibatch, train
from probgraph.fitting.search.outcome import ConvergenceWarning, Outcome
from probgraph.fitting.search.repair import repaired
from probgraph.fitting.search.solve import objective_for, solve
from probgraph.fitting.search.starts import bounds_for


def fit(
    model: ModelLike,
    data: ArrayLike | Censored,
    *,
    init: Mapping[str, ArrayLike | Parameter] | None = None,
    fixed: Mapping[str, ArrayLike] | None = None,
    covariates: Mapping[str, ArrayLike] | None = None,
    weights: ArrayLike | None = None,
    truncation: tuple[ArrayLike | None, ArrayLike | None] | None = None,
    method: Literal["auto", "newton", "lbfgs"] | Minibatch = "auto",
    max_iterations: int | None = None,
    seed: int | np.random.Generator = 0,
    workers: int | None = None,
    progress: bool | None = None,
) -> FitResult:
    """Estimate a model's parameters by maximum likelihood, with their uncertainty.

    Args:
        model: A family such as `dist.Weibull`; a distribution, whose values are the start; or a
            function that returns one, whose arguments are named in `init`, `fixed` and
            `covariates`.
        data: Observations along the first axis, or `Censored`. Memory-mapped and Dask arrays are
            read where they lie.
        init: Starting values by name. For a function, these are the free parameters, each
            unconstrained unless it is a `Parameter` with bounds.
        fixed: Parameters held at one value, or at one value per row.
        covariates: A function's arguments that have one row per observation.
        weights: How many times each row counts.
        truncation: `(low, high)`, each None, a number or one per row: only values with
            `low <= X <= high` could have been seen.
        method: "newton", "lbfgs", a `Minibatch`, or "auto" to choose by the number of parameters.
        max_iterations: The most steps from each start.
        seed: Decides the subsample that starts a large fit, a mixture's starts, and minibatches.
        workers: Threads for large data; one by default. The result does not depend on it.
        progress: Whether to show a bar; by default, only for long work that someone is watching.

    Returns:
        The estimates, with a `status` that says what they are.

    Raises:
        ValueError: For bad data, with the number of bad rows and the first of them.

    Warns:
        ConvergenceWarning: If there is no maximum, it is not unique, or it was not found.
    """
    result = quiet_fit(
        model,
        data,
        init=init,
        fixed=fixed,
        covariates=covariates,
        weights=weights,
        truncation=truncation,
        method=method,
        max_iterations=max_iterations,
        seed=seed,
        workers=workers,
        progress=progress,
    )
    if not (result.converged or result.status == "stopped"):
        name = result._problem.model.name
        warnings.warn(f"{name}: {result.message}", ConvergenceWarning, stacklevel=2)
    return result


def quiet_fit(
    model: ModelLike,
    data: ArrayLike | Censored,
    *,
    method: Literal["auto", "newton", "lbfgs"] | Minibatch = "auto",
    max_iterations: int | None = None,
    seed: int | np.random.Generator = 0,
    workers: int | None = None,
    progress: bool | None = None,
    **inputs: Any,
) -> FitResult:
    """`fit` without its warning, for callers that report the status themselves."""
    is_named = isinstance(method, str) and method in ("auto", "newton", "lbfgs")
    if not (is_named or isinstance(method, Minibatch)):
        raise ValueError(
            f'method must be "auto", "newton", "lbfgs" or pg.Minibatch(...), but it is {method!r}.'
        )
    check_count("max_iterations", 1 if max_iterations is None else max_iterations)
    seed, workers = as_seed(seed), as_workers(workers)
    with np.errstate(all="ignore"):
        problem = pose(model, data, seed=seed, workers=workers, **inputs)
        if isinstance(method, Minibatch):
            outcome = _train(problem, method, progress)
        else:
            with progress_bar(progress, "Fitting", None) as tick:
                outcome = solve(problem, Options(method, max_iterations, tick))
        return FitResult._of(problem, outcome)


def _train(problem: Problem, options: Minibatch, progress: bool | None) -> Outcome:
    objective = objective_for(problem, problem.likelihood(), bounds_for(problem))
    u = objective.bounds.unconstrain(problem.layout.coordinates(problem.model.start))
    if not np.isfinite(objective.value(u)):
        u = repaired(problem, objective, u)
    return train(problem, objective, u, options, progress)
