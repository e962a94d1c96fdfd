"""Distances for rows that fix only a range of probabilities, and their multiplier bootstrap.

If the law is right, a row's probability U = F(X) is uniform. So r(t) = P[U <= t | row] - t has
mean zero for every t, however the row was censored, provided the censoring says nothing more about
X. The mean of r over the rows takes the place of the empirical cdf's error.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from probgraph.graph import Array
from probgraph.inference.fitted_data import FittedData

# Fine enough for a distance to three digits; a block of them stays within megabytes.
_GRID_POINTS, _ROWS_IN_A_BLOCK = 200, 4096
# Scores with a smaller singular value are collinear. Residuals that keep less than this share of
# their variance are explained altogether.
_COLLINEAR, _EXPLAINED = 1e-5, 1e-9
# The correction for leverage would otherwise blow up a row that decides a parameter alone.
_LARGEST_LEVERAGE = 0.9


class Grid(NamedTuple):
    """Evenly spaced probabilities at which the two cdfs are compared."""

    points: Array
    spacing: float

    @classmethod
    def over(cls, data: FittedData) -> Self:
        """The range about which the rows say anything."""
        ends = np.exp(data.log_tails()[0])
        inner = ends[(ends > 0) & (ends < 1)]
        first, last = (inner.min(), inner.max()) if inner.size and np.ptp(inner) else (0, 1)
        spacing = (last - first) / _GRID_POINTS
        return cls(first + spacing * (np.arange(_GRID_POINTS) + 0.5), spacing)

    def residuals(self, data: FittedData) -> Iterator[tuple[Array, Array]]:
        """Blocks of positions, with r at every point for each of those rows."""
        ends, count = np.exp(data.log_tails()[0]), len(data.rows)
        for block in np.array_split(np.arange(count), math.ceil(count / _ROWS_IN_A_BLOCK)):
            lower, upper = ends[:, block, None]
            within = np.where(upper > lower, (self.points - lower) / (upper - lower), 0)
            yield block, np.where(self.points >= upper, 1, within.clip(0, 1)) - self.points

    def distances(self, sums: Array, total: float) -> dict[str, Array]:
        """D and A², from the sums of r over `total` observations, along the last axis."""
        squares = sums**2 @ (self.spacing / (self.points * (1 - self.points))) / total
        return {"ks": np.abs(sums).max(axis=-1) / total, "anderson_darling": squares}

    def observed(self, data: FittedData) -> dict[str, float]:
        """The distances of some rows from their laws."""
        weights = data.weights
        sums = np.sum([weights[block] @ r for block, r in self.residuals(data)], axis=0)
        return {name: float(x) for name, x in self.distances(sums, weights.sum()).items()}


def null_factor(data: FittedData, scores: Array, grid: Grid) -> Array:
    """A matrix F for which the sums of r have covariance F F' if the model is right.

    Estimation removes from r its regression on the rows' scores. Normal draws with the covariance
    of what is left are the multiplier bootstrap of Lin, Wei and Ying (1993).
    """
    roots = np.sqrt(data.weights)[:, None]
    scores = np.where(np.isfinite(scores), roots * scores, 0)
    scores = scores[:, scores.any(axis=0)]
    basis, sizes, _ = np.linalg.svd(scores / np.linalg.norm(scores, axis=0), full_matrices=False)
    basis = basis[:, sizes > _COLLINEAR]
    slopes = sum(basis[block].T @ (roots[block] * r) for block, r in grid.residuals(data))
    # A regression fits its own rows too well, as much as they have leverage on it.
    leverage = np.square(basis / np.maximum(roots, 1)).sum(axis=1, keepdims=True)
    leverage = leverage.clip(max=_LARGEST_LEVERAGE)
    covariance, before = np.zeros((_GRID_POINTS, _GRID_POINTS)), 0.0
    for block, r in grid.residuals(data):
        left = (roots[block] * r - basis[block] @ slopes) / (1 - leverage[block])
        covariance += left.T @ left
        before += np.square(roots[block] * r).sum()
    if np.trace(covariance) <= _EXPLAINED * before:
        raise saturated()
    variances, axes = np.linalg.eigh(covariance)
    factor: Array = axes * np.sqrt(variances.clip(0))
    return factor


def saturated() -> ValueError:
    """The error for a model that can match any data of this kind."""
    return ValueError(
        "goodness_of_fit has nothing to test: the data fall into so few classes that the model's "
        "parameters can match them all."
    )
