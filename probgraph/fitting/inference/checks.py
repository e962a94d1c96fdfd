"""What must hold before anything is inferred from a fit."""

from __future__ import annotations

import numbers

import numpy as np

from probgraph.fitting.data.observations import Observations
from probgraph.fitting.likelihood.sums import Request
from probgraph.fitting.problem import Problem
from probgraph.fitting.search.outcome import Outcome
from probgraph.graph import Array

_GATHERED_BYTES = 2**30


def check_level(level: object) -> None:
    """Require a confidence level."""
    if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
        raise ValueError(f"level must be between 0 and 1, such as 0.95, but it is {level!r}.")


def require_maximum(outcome: Outcome, what: str) -> None:
    """Refuse to do `what` for a fit that has not converged."""
    if outcome.converged:
        return
    cure = ' Pass its params as `init` to a fit with method="auto".' * (outcome.status == "stopped")
    raise ValueError(
        f"{what} needs a converged fit, but the status is {outcome.status!r}. "
        f"{outcome.message}{cure}"
    )


@np.errstate(all="ignore")
def require_unchanged(problem: Problem, outcome: Outcome) -> None:
    """Refuse to go on if the log-likelihood at the estimate is no longer what the fit found."""
    if not np.isfinite(outcome.value):
        return
    sums = problem.likelihood().evaluate(Request(outcome.z, 0))
    rounding = 1e3 * np.finfo(float).eps * (sums.magnitude + _in_standard_errors(outcome))
    if not outcome.converged and np.isfinite(sums.value):
        # A runaway ends where rounding decides the value, so only a gross change shows.
        rounding += 1e-2 * abs(outcome.value)
    if not abs(sums.value - outcome.value) <= 1e-4 + 1e-10 * abs(outcome.value) + rounding:
        raise ValueError(
            f"The data have changed since the fit: the log-likelihood at the estimate was "
            f"{outcome.value:.10g} and is now {sums.value:.10g}. fit does not copy data above "
            "4 MiB, nor arrays that a model closes over. Fit again, passing a copy."
        )


def _in_standard_errors(outcome: Outcome) -> float:
    """The size of the coordinates, which says how much their rounding costs."""
    if outcome.spread is None:
        return 0.0
    errors: Array = np.linalg.norm(outcome.spread, axis=1)
    return float(np.sum(np.abs(outcome.z) / errors, where=errors > 0))


def all_rows(problem: Problem, what: str) -> Observations:
    """The observations in memory, unless they are too large for that."""
    size = problem.observations.nbytes
    if size > _GATHERED_BYTES:
        raise ValueError(
            f"{what} works in memory, on up to 1 GiB of data, but these take {size / 2**30:.1f} "
            "GiB. Fit a sample of the rows for it."
        )
    return problem.observations.loaded()
