"""Sums of positive terms that are a smooth function of their index, with one peak.

The sum goes outward from the peak in panels of 16 nodes, until the rest is negligible. Its work
grows at most as the logarithm of the number of terms that count, by two means:

- Where the terms change slowly, a panel spans 16 * 2^level of them. Its nodes and weights are
  those of Gauss's rule for a sum, whose orthogonal polynomials are Gram's.
- In a bell that is whole, every h-th term may stand for h terms. This is the trapezoidal rule,
  whose error is exp(-2 pi^2 (width / h)^2).

The derivatives of the logarithm of the sum are moments of those of the log terms.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probgraph.graph.floats import EPSILON, NEGLIGIBLE
from probgraph.special.kernels import jets
from probgraph.special.kernels.branches import Floats, in_blocks, repair
from probgraph.special.kernels.remainders import deviance
from probgraph.special.kernels.saddle_point import log_poisson_peak

Rows = Sequence[Floats]
Features = Callable[[Rows], Rows]

# The terms that stand for one panel.
_NODES = 16
# The rule is right to rounding if the log terms of a panel differ by no more than this.
_GENTLE = 10.0
# Log terms of this size differ mostly by rounding, and the largest has the digits of the sum.
_VAST = 1e14
# From this level on the rule is Gauss-Legendre's, to within rounding.
_CONTINUOUS = 30
# The most that one panel's level differs from the last one's.
_LEAP = 16
# Panels that double in length cross all the floats in about a thousand steps.
_MOST_PANELS = 4000
_NONE = np.zeros((1, 1))


class Series(NamedTuple):
    """An array of sums, each over the whole numbers from `first` to `last`.

    Attributes:
        name: Whose sum it is, for the error if it cannot be finished.
        terms: `terms(anchor, offset, *arguments)` is the log term at anchor + offset, and then any
            other rows, such as its derivatives. The index comes in two parts so that its distance
            from a mean stays exact at any size. Terms must be analytic at all positive indices.
        peak: About where the largest term is. NaN makes the sum NaN.
        width: The standard deviation of a bell that neither end cuts off, and otherwise zero.
    """

    name: str
    terms: Callable[..., Rows]
    arguments: Rows
    first: Floats | float
    last: Floats | float
    peak: Floats
    width: Floats | float = 0.0

    def log_sum(self, *, derivatives: bool) -> Floats:
        """The jet of the logarithm of the sum, for `terms` that take the same keyword."""
        series = self._replace(terms=partial(self.terms, derivatives=derivatives))
        top, (log_ratio, *means) = np.split(series.averages(_jet_features), 2)
        count = jets.variable_count(1 + len(means))
        for position, (i, j) in enumerate(jets.pairs(count), count):
            means[position] = means[position] - means[i] * means[j]
        total: Floats = top + np.stack([log_ratio, *means])
        return total

    def averages(self, features: Features) -> Floats:
        """The rows of the largest term; the log of the sum over that term; the mean features.

        The features are functions of the further rows, less their values at the largest term.
        """
        inputs = [np.asarray(x) for x in (self.first, self.last, self.peak, self.width)]

        def of_block(*flat: Floats) -> Floats:
            # An argument that all share stays one number, so that terms can be tabulated.
            pairs = zip(self.arguments, flat[4:], strict=True)
            arguments = [whole.reshape(()) if whole.size == 1 else part for whole, part in pairs]
            return _sum(Series(self.name, self.terms, arguments, *flat[:4]), features)

        return in_blocks(of_block, *inputs, *self.arguments)


def _jet_features(rows: Rows) -> Rows:
    count = jets.variable_count(1 + len(rows))
    hessian = zip(jets.pairs(count), rows[count:], strict=True)
    return [*rows[:count], *(rows[i] * rows[j] + row for (i, j), row in hessian)]


def _sum(series: Series, features: Features) -> Floats:
    """`Series.averages` for vectors. Positions count strides from the anchor."""
    anchor = np.clip(np.rint(series.peak), series.first, series.last)
    anchor = np.where(series.first <= series.last, anchor, np.nan)
    # This keeps the error below exp(-40), also in a bell as skewed as Poisson's.
    stride = np.fmax(np.floor(series.width / 1.5 - 1), 1)
    below, above = (np.floor(x / stride) for x in (anchor - series.first, series.last - anchor))
    start = -np.minimum(below, np.maximum(_NODES // 2 - 1, _NODES - 1 - above))
    nodes = start + np.arange(_NODES)[:, None]
    logs, *rows = series.terms(anchor, np.minimum(nodes, above) * stride, *series.arguments)
    logs = np.where(nodes > above, -np.inf, logs)
    largest = logs.argmax(axis=0), np.arange(anchor.size)
    top = np.stack([np.broadcast_to(row, logs.shape)[largest] for row in (logs, *rows)])
    is_resolved = abs(top[0]) < _VAST

    def weighted(shares: Floats, rows: Rows, top: Floats) -> Floats:
        # A row that is the same for all terms is not worth an array.
        pairs = zip(rows, top[1:], strict=True)
        found = features([row - origin if row.ndim == 2 else _NONE for row, origin in pairs])
        sums = np.stack([shares.sum(axis=0), *(np.einsum("ij,ij->j", shares, x) for x in found)])
        if np.isnan(sums).any():  # The derivatives of a vanishing term may have overflowed.
            for row, feature in zip(sums[1:], found, strict=True):
                row[:] = np.sum(shares * feature, axis=0, where=shares > 0)
        return sums

    shares = np.where(is_resolved, np.exp(logs - top[0]), 0.0)
    sides = (1, start + _NODES, above, shares[-1].copy()), (-1, 1 - start, below, shares[0].copy())
    shares[largest] = 0  # Kept apart, so that the logarithm of a sum near 1 keeps its digits.
    sums = weighted(shares, rows, top)
    for sign, position, reach, edge in sides:
        levels = np.zeros(anchor.size, np.intp)
        for _ in range(_MOST_PANELS):
            left = reach - position + 1
            matters = edge * position > NEGLIGIBLE * (1 + sums[0])
            some = np.flatnonzero(matters & (left > 4 * EPSILON * position))
            if not some.size:
                break
            # A panel stays half its length away from zero, where terms may be singular.
            index = anchor[some] / stride[some] + sign * position[some]
            room = np.minimum(left[some], index * (2 if sign > 0 else 2 / 3))
            level = np.maximum(np.minimum(levels[some], np.frexp(room / _NODES)[1] - 1), 0)
            nodes, weights = _panels(level)
            if np.any(left[some] < _NODES):
                inside = nodes < left[some]
                nodes, weights = nodes * inside, weights * inside
            offset = (position[some] + nodes) * (sign * stride[some])
            arguments = [x[some] if x.ndim else x for x in series.arguments]
            logs, *rows = series.terms(anchor[some], offset, *arguments)
            ratios = np.exp(logs - top[0, some])
            panel = weighted(ratios * weights, rows, top[:, some])
            # A panel with a small share of the sum needs fewer digits.
            allowed = _GENTLE + np.log1p((1 + sums[0, some]) / (panel[0] + NEGLIGIBLE**2))
            slack = np.log2(allowed / np.ptp(logs, axis=0)) / 2
            levels[some] = level + np.floor(np.fmin(np.fmax(slack, -_LEAP), _LEAP))
            kept = (slack >= 0) | (level == 0)
            some = some[kept]
            sums[:, some] += panel[:, kept]
            position[some] += np.ldexp(float(_NODES), level[kept])
            edge[some] = ratios[-1, kept]
        else:
            sums[0, some] = np.inf
    if not np.isfinite(sums[0]).all():
        raise ArithmeticError(
            f"{series.name}: the sum of over 2**53 terms around the index "
            f"{anchor[~np.isfinite(sums[0])][0]:g} cannot be finished, since floats cannot tell "
            "them apart. At such a size, use a continuous law."
        )
    return np.vstack([top, np.log1p(sums[0]) + np.log(stride), sums[1:] / (1 + sums[0])])


def _panels(level: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """The nodes and weights of the rules for the sums over 0 <= k < 16 * 2^level."""
    level = level if np.ptp(level) else level[:1]  # One rule for all is broadcast.
    length = np.ldexp(float(_NODES), level)
    nodes, weights = _gram_rules()[:, :, np.minimum(level, _CONTINUOUS)] * length
    return nodes - 0.5, weights


@cache
def _gram_rules() -> Floats:
    """Gauss's rules for the mean over the midpoints of equal cells of [0, 1], by Golub-Welsch."""
    cells, k = _NODES * 2.0 ** np.arange(_CONTINUOUS + 1)[:, None], np.arange(1, _NODES)
    jacobi = np.zeros((cells.size, _NODES, _NODES))
    jacobi[:, k, k - 1] = k / 2 * np.sqrt((1 - (k / cells) ** 2) / (4 * k * k - 1))
    roots, vectors = np.linalg.eigh(jacobi)
    nodes, weights = roots + 0.5, vectors[:, 0] ** 2
    nodes[0], weights[0] = (np.arange(_NODES) + 0.5) / _NODES, 1 / _NODES
    return np.stack([nodes.T, weights.T])


def tabulated(function: Callable[[Floats], Floats], k: Floats) -> Floats:
    """`function(k)`, from a table if `k` holds the same few whole numbers many times."""
    least, most = k.min(initial=np.inf), k.max(initial=0)
    if 0 <= most - least < k.size / 4 and np.array_equal(k, np.rint(k)):
        table = function(least + np.arange(most - least + 1))
        found: Floats = table.take((k - least).astype(np.intp), axis=-1)
        return found
    return function(k)


def log_poisson_term(count: Floats, mean: Floats, gap: Floats, log_mean: Floats) -> Floats:
    """The log Poisson mass, given gap = mean - count more exactly than those two would give it."""

    def at_own_mean(k: Floats) -> Floats:
        return repair(log_poisson_peak(k), k == 0, np.zeros_like, k)

    return tabulated(at_own_mean, count) - deviance(count, mean, gap, log_mean)
