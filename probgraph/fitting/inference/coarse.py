"""Tests of fit for rows that fix only a range of probabilities: censored ones, and counts.

If the law is right, a row's probability U = F(X) is uniform. So r(t) = P[U <= t | row] - t has
mean zero for every t, however the row was censored, provided the censoring says nothing more about
X. The mean of r over the rows takes the place of the empirical cdf's error.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from probgraph.fitting.data.observations import Observations
from probgraph.fitting.inference.evidence import Evidence
from probgraph.fitting.likelihood.likelihood import row_values
from probgraph.fitting.problem import Problem
from probgraph.fitting.search.outcome import Outcome
from probgraph.graph import Array

_GRID_POINTS, _ROWS_IN_A_BLOCK = 200, 4096
# The step, in standard errors, of the differences that give the rows' scores.
_STEP = 1e-3


class Grid(NamedTuple):
    """Evenly spaced probabilities at which the two cdfs are compared."""

    points: Array
    spacing: float

    @classmethod
    def over(cls, evidence: Evidence) -> Self:
        """The range about which the rows say anything."""
        ends = np.exp(evidence.log_tails()[0])
        inner = ends[(ends > 0) & (ends < 1)]
        first, last = (inner.min(), inner.max()) if inner.size and np.ptp(inner) else (0, 1)
        spacing = (last - first) / _GRID_POINTS
        return cls(first + spacing * (np.arange(_GRID_POINTS) + 0.5), spacing)

    def residuals(self, evidence: Evidence) -> Iterator[tuple[Array, Array]]:
        """Blocks of positions, with r at every point for each of those rows."""
        ends, count = np.exp(evidence.log_tails()[0]), len(evidence.rows)
        for block in np.array_split(np.arange(count), math.ceil(count / _ROWS_IN_A_BLOCK)):
            lower, upper = ends[:, block, None]
            within = np.where(upper > lower, (self.points - lower) / (upper - lower), 0)
            yield block, np.where(self.points >= upper, 1, within.clip(0, 1)) - self.points

    def distances(self, sums: Array, total: float) -> dict[str, Array]:
        """D and A², from the sums of r over `total` observations, along the last axis."""
        squares = sums**2 @ (self.spacing / (self.points * (1 - self.points))) / total
        return {"ks": np.abs(sums).max(axis=-1) / total, "anderson_darling": squares}

    def observed(self, evidence: Evidence) -> dict[str, float]:
        """The distances of some rows from their laws."""
        weights = evidence.weights
        sums = np.sum([weights[block] @ r for block, r in self.residuals(evidence)], axis=0)
        return {name: float(x) for name, x in self.distances(sums, weights.sum()).items()}


def null_spread(
    problem: Problem, outcome: Outcome, rows: Observations, evidence: Evidence, grid: Grid
) -> Array:
    """A matrix S for which the sums of r have covariance S S' if the model is right.

    Estimation removes from r its regression on the rows' scores. Normal draws with the covariance
    of what is left are the multiplier bootstrap of Lin, Wei and Ying (1993).
    """
    roots = np.sqrt(evidence.weights)[:, None]
    scores = roots * _scores(problem, outcome, rows)
    basis, sizes, _ = np.linalg.svd(scores / np.linalg.norm(scores, axis=0), full_matrices=False)
    basis = basis[:, sizes > 1e-5]
    slopes = sum(basis[block].T @ (roots[block] * r) for block, r in grid.residuals(evidence))
    # A regression fits its own rows too well, as much as they have leverage on it.
    leverage = np.square(basis / np.maximum(roots, 1)).sum(axis=1, keepdims=True).clip(max=0.9)
    covariance, before = np.zeros((_GRID_POINTS, _GRID_POINTS)), 0.0
    for block, r in grid.residuals(evidence):
        left = (roots[block] * r - basis[block] @ slopes) / (1 - leverage[block])
        covariance += left.T @ left
        before += np.square(roots[block] * r).sum()
    if np.trace(covariance) <= 1e-9 * before:
        raise saturated()
    variances, axes = np.linalg.eigh(covariance)
    spread: Array = axes * np.sqrt(variances.clip(0))
    return spread


def _scores(problem: Problem, outcome: Outcome, rows: Observations) -> Array:
    """The slope of each weighted row's log-likelihood along each direction of uncertainty."""
    if outcome.spread is None:
        raise ValueError("goodness_of_fit needs standard errors for these data; the fit has none.")

    def values(z: Array) -> Array:
        return row_values(problem.setting, problem.formulas, rows, z)

    steps = _STEP * math.sqrt(min(1, problem.survey.weight / len(rows))) * outcome.spread.T
    slopes = np.reshape(
        [values(outcome.z + step) - values(outcome.z - step) for step in steps], (-1, len(rows))
    )
    counted = slopes if rows.weights is None else slopes[:, rows.weights > 0]
    finite = np.where(np.isfinite(counted), counted, 0)
    return finite[finite.any(axis=1)].T


def saturated() -> ValueError:
    """The error for a model that can match any data of this kind."""
    return ValueError(
        "goodness_of_fit has nothing to test: the data fall into so few classes that the model's "
        "parameters can match them all."
    )
