"""How far exact data lie from a fitted law."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from probgraph.distributions.batches import members
from probgraph.graph import Array
from probgraph.inference.fitted_data import FittedData

# Cochran's rule. A small sample gets smaller classes, which the bootstrap allows for, so as to have
# two for each parameter and these to spare.
_EXPECTED_IN_A_CELL, _SPARE_CELLS = 5.0, 6
# Hosmer and Lemeshow's ten groups, or fewer so that each has this many rows.
_MOST_GROUPS, _ROWS_IN_A_GROUP = 10, 20
# With more distinct values than this, the classes grow as n^0.4, by Mann and Wald's rule: more
# would leave the test no power.
_MANY_VALUES, _CLASS_EXPONENT = 30, 0.4
# Limits on the work and the memory of finding the classes.
_CANDIDATE_EDGES, _ROWS_IN_A_BLOCK = 200, 4096


def continuous_distances(data: FittedData) -> dict[str, float]:
    """Kolmogorov and Smirnov's D and Anderson and Darling's A², from each row's probability."""
    below, above = (tail[1] for tail in data.log_tails())
    order = np.argsort(below - above)
    below, above, weights = below[order], above[order], data.weights[order]
    after, total = np.cumsum(weights), weights.sum()
    p, before = np.exp(below), after - weights
    ks = max((after / total - p).max(), (p - before / total).max())
    # A² is infinite with a row at a fitted end of the support. Given those, the rest are uniform.
    inside = np.isfinite(below + above)
    below, above, weights = below[inside], above[inside], weights[inside]
    ranks, total = 2 * np.cumsum(weights) - weights, weights.sum()
    squares = -total - weights @ (ranks * below + (2 * total - ranks) * above) / total
    return {"ks": float(ks), "anderson_darling": float(squares)}


class Cells(NamedTuple):
    """Classes for counts: the `rows` of each group, and the `edges` that end its classes."""

    rows: list[Array]
    edges: list[Array]

    @property
    def freedom(self) -> int:
        """The number of classes, less one for each group's total."""
        return sum(map(len, self.edges))

    def chi_square(self, data: FittedData) -> float:
        """Pearson's sum of (observed - expected)² / expected."""
        total = 0.0
        for rows, edges in zip(self.rows, self.edges, strict=True):
            classes = np.searchsorted(edges, data.rows.lower[rows])
            observed = np.bincount(classes, minlength=len(edges) + 1)
            expected = np.diff(_expected_up_to(data, rows, edges), prepend=0, append=len(rows))
            total += np.sum((observed - expected) ** 2 / expected, where=observed != expected)
        return float(total)


def cells_for(data: FittedData, parameters: int) -> Cells:
    """Neighbouring counts of unweighted rows, pooled until each class expects about five.

    In a regression the rows are first grouped by their fitted values, as by Hosmer and Lemeshow.
    """
    count = len(data.rows)
    groups = [np.arange(count)]
    if data.law.batch_shape not in ((), (1,)):
        fitted, many = data.fitted_values(), min(max(count // _ROWS_IN_A_GROUP, 2), _MOST_GROUPS)
        group = np.searchsorted(np.quantile(fitted, np.arange(1, many) / many), fitted)
        groups = [np.flatnonzero(group == each) for each in np.unique(group)]
    least = min(_EXPECTED_IN_A_CELL, count / (2 * parameters + _SPARE_CELLS))
    return Cells(groups, [np.array([*_pooled(data, rows, least)]) for rows in groups])


def _pooled(data: FittedData, rows: Array, least: float) -> Iterator[float]:
    values = np.unique(data.rows.lower[rows])
    candidates = np.unique(np.concatenate([values - 1, values]))
    enough = max(least, len(rows) ** (1 - _CLASS_EXPONENT) / 2 if len(values) > _MANY_VALUES else 0)
    candidates = candidates[:: math.ceil(len(candidates) / _CANDIDATE_EDGES)]
    used = 0.0
    for edge, expected in zip(candidates, _expected_up_to(data, rows, candidates), strict=True):
        if expected - used >= enough and len(rows) - expected >= enough:
            used = expected
            yield edge


def _expected_up_to(data: FittedData, rows: Array, edges: Array) -> Array:
    law = data.seen
    if law.batch_shape in ((), (1,)):
        return np.asarray(len(rows) * law.cdf(edges))
    total = np.zeros(len(edges))
    for block in np.array_split(rows, math.ceil(len(rows) / _ROWS_IN_A_BLOCK)):
        total += np.sum(members(law, (len(data.rows),), block).cdf(edges[:, None]), axis=1)
    return total
