"""New data sets like the one that was fitted, and the fits to them."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from probgraph.fitting.data.observations import Observations
from probgraph.fitting.inference.evidence import Evidence
from probgraph.fitting.problem import Problem
from probgraph.fitting.progress import progress_bar
from probgraph.fitting.search.methods import Options
from probgraph.fitting.search.outcome import ConvergenceWarning, Outcome
from probgraph.fitting.search.solve import solve
from probgraph.graph import Array

_MOST_SIMULATED = 200_000
# With more failures than this share, the replicates that remain may not represent the rest.
_TOLERATED_FAILURES = 0.05


def resampled(rows: Observations, rng: np.random.Generator) -> Observations:
    """Observations drawn with replacement, as new weights for the same rows.

    Each row thus keeps its censoring, its window, its covariates and its place among the others.
    """
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    counts = rng.multinomial(round(weights.sum()), weights / weights.sum())
    return replace(rows, weights=counts.astype(float))


def obstacle_to_simulating(problem: Problem, rows: Observations) -> str | None:
    """Why the fitted law is not enough to make data like these, if it is not."""
    if problem.survey.kinds != {"exact"}:
        return "the model does not say how the rows came to be censored"
    if rows.weights is not None and (rows.weights % 1).any():
        return "the weights are not whole numbers"
    if rows.weights is not None and problem.setting.mixes_rows and (rows.weights != 1).any():
        return "the rows have weights, and the model mixes them"
    if problem.survey.weight > _MOST_SIMULATED:
        return f"there are more than {_MOST_SIMULATED:,} observations"
    return None


def one_row_each(evidence: Evidence) -> Evidence:
    """Exact rows with whole weights, as one unweighted row for each observation."""
    positions = np.repeat(np.arange(len(evidence.rows)), evidence.weights.astype(np.intp))
    return evidence.take(positions).weighted(None)


def simulated(evidence: Evidence, rng: np.random.Generator) -> Observations:
    """A new value for each row, from its own law and inside its own window."""
    law, rows = evidence.seen, evidence.rows
    draws = law.sample(() if law.batch_shape == (len(rows),) else len(rows), seed=rng)
    values: Array = np.asarray(draws, float).reshape(rows.lower.shape)
    return replace(rows, lower=values, upper=None if rows.upper is None else values)


class Refits:
    """The verified fits to `count` data sets from `draw`. Use it with NumPy's warnings off.

    Attributes:
        failures: How many of the others ended in each way.
    """

    def __init__(
        self,
        problem: Problem,
        outcome: Outcome,
        draw: Callable[[], Observations],
        count: int,
        progress: bool | None,
    ) -> None:
        self._problem, self._draw, self._count, self._progress = problem, draw, count, progress
        # An estimate on an edge or a plateau is no place from which to start.
        self._starts = [outcome.z, None] if outcome.status == "optimum" else [None]
        self.failures: Counter[str] = Counter()

    def __iter__(self) -> Iterator[tuple[Observations, Array]]:
        """Each data set that could be fitted, with the coordinates of its estimate."""
        with progress_bar(self._progress, "Refitting", self._count) as tick:
            for _ in range(self._count):
                rows = self._draw()
                if (z := self._refit(rows)) is not None:
                    yield rows, z
                tick()

    def report(self) -> None:
        """Raise if next to none converged; warn the user's own code if many failed."""
        failed, note = self.failures.total(), failure_note(self.failures, self._count)
        if self._count - failed < 2:
            raise ValueError(f"{note} The data say too little for this model.")
        if failed > _TOLERATED_FAILURES * self._count:
            message = f"{note} Those that remain may not be representative."
            warnings.warn(message, ConvergenceWarning, stacklevel=5)

    def _refit(self, rows: Observations) -> Array | None:
        status = "invalid_data"
        for start in self._starts:
            try:
                outcome = solve(self._problem.with_observations(rows), Options(), start=start)
            except ValueError:  # A draw may round to a point where the density is zero.
                continue
            if outcome.converged:
                return outcome.z
            status = outcome.status
        self.failures[status] += 1
        return None


def failure_note(failures: Mapping[str, int], count: int) -> str:
    """How many replicates failed, and how."""
    if not failures:
        return f"All {count:,} replicates converged."
    ways = ", ".join(f"{number:,} {status}" for status, number in failures.items())
    return f"{sum(failures.values()):,} of {count:,} replicates FAILED and are left out: {ways}."
