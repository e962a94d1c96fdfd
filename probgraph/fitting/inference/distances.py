"""How far exact data lie from a fitted law."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from probgraph.distributions.batches import members
from probgraph.fitting.inference.evidence import Evidence
from probgraph.graph import Array

_EXPECTED_IN_A_CELL = 5.0
_CANDIDATE_EDGES, _MOST_GROUPS, _ROWS_IN_A_BLOCK = 200, 10, 4096


def continuous_distances(evidence: Evidence) -> dict[str, float]:
    """Kolmogorov and Smirnov's D and Anderson and Darling's A², from each row's probability."""
    below, above = (tail[1] for tail in evidence.log_tails())
    order = np.argsort(below - above)
    below, above, weights = below[order], above[order], evidence.weights[order]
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

    def chi_square(self, evidence: Evidence) -> float:
        """Pearson's sum of (observed - expected)² / expected."""
        total = 0.0
        for rows, edges in zip(self.rows, self.edges, strict=True):
            classes = np.searchsorted(edges, evidence.rows.lower[rows])
            observed = np.bincount(classes, minlength=len(edges) + 1)
            expected = np.diff(_expected_up_to(evidence, rows, edges), prepend=0, append=len(rows))
            total += np.sum((observed - expected) ** 2 / expected, where=observed != expected)
        return float(total)


def cells_for(evidence: Evidence, parameters: int) -> Cells:
    """Neighbouring counts of unweighted rows, pooled until each class expects about five.

    In a regression the rows are first grouped by their fitted values, as by Hosmer and Lemeshow.
    """
    count = len(evidence.rows)
    groups = [np.arange(count)]
    if evidence.law.batch_shape not in ((), (1,)):
        fitted, many = evidence.fitted_values(), min(max(count // 20, 2), _MOST_GROUPS)
        group = np.searchsorted(np.quantile(fitted, np.arange(1, many) / many), fitted)
        groups = [np.flatnonzero(group == each) for each in np.unique(group)]
    # A small sample gets smaller classes, which the bootstrap allows for, to have enough of them.
    least = min(_EXPECTED_IN_A_CELL, count / (2 * parameters + 6))
    return Cells(groups, [np.array([*_pooled(evidence, rows, least)]) for rows in groups])


def _pooled(evidence: Evidence, rows: Array, least: float) -> Iterator[float]:
    values = np.unique(evidence.rows.lower[rows])
    candidates = np.unique(np.concatenate([values - 1, values]))
    # Mann and Wald's rule keeps the classes from becoming so many that the test has no power.
    enough = max(least, len(rows) ** 0.6 / 2 if len(values) > 30 else 0)
    candidates = candidates[:: math.ceil(len(candidates) / _CANDIDATE_EDGES)]
    used = 0.0
    for edge, expected in zip(candidates, _expected_up_to(evidence, rows, candidates), strict=True):
        if expected - used >= enough and len(rows) - expected >= enough:
            used = expected
            yield edge


def _expected_up_to(evidence: Evidence, rows: Array, edges: Array) -> Array:
    law = evidence.seen
    if law.batch_shape in ((), (1,)):
        return np.asarray(len(rows) * law.cdf(edges))
    total = np.zeros(len(edges))
    for block in np.array_split(rows, math.ceil(len(rows) / _ROWS_IN_A_BLOCK)):
        total += np.sum(members(law, (len(evidence.rows),), block).cdf(edges[:, None]), axis=1)
    return total
