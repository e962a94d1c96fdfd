"""How much of the line a plot shows, on what scale, and in which bins."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from probgraph.graph import Array
from probgraph.inference.fitted_data import FittedData

# Positive data get a log axis if their bulk spans this ratio, or their median is this far below
# the top of the bulk.
_DECADES, _SKEWED = 1000, 15
# Values more than this many interquartile ranges from the quartiles are left to the Q-Q plot.
_FENCE = 8
_MOST_BARS, _MOST_BINS, _GRID_POINTS = 60, 50, 500


class Range(NamedTuple):
    """The values from `first` to `last`, in about `bin_count` bins; `is_whole` for integers."""

    first: float
    last: float
    bin_count: int
    is_log: bool
    is_whole: bool

    def position(self, x: Array) -> Array:
        """Where values lie along the axis."""
        return np.log10(x) if self.is_log else x

    @property
    def limits(self) -> tuple[float, float]:
        """The ends of the axis, with a margin."""
        edges = self.bins()
        ends = self.position(edges[[0, -1]])
        ends = ends + 0.03 * np.ptp(ends) * np.array([-1, 1])
        first, last = 10**ends if self.is_log else ends
        return first, last

    def grid(self) -> Array:
        """Points at which to draw a curve."""
        return self._spaced(*self.limits, _GRID_POINTS)

    def bins(self) -> Array:
        """The edges of a histogram whose bins hold their upper ends."""
        if not self.is_whole:
            edges = self._spaced(self.first, self.last, self.bin_count + 1)
            edges[0] -= max(1e-9 * (edges[1] - edges[0]), 2 * np.spacing(abs(edges[0])))
            return edges
        span = self.last - self.first + 1
        if self.is_log:
            return (
                np.unique(np.round(np.geomspace(self.first, self.last + 1, self.bin_count))) - 0.5
            )
        step = 1 if span <= _MOST_BARS else np.ceil(span / self.bin_count)
        return np.arange(self.first - 0.5, self.last + step, step)

    def widths(self, edges: Array) -> Array:
        """The widths of bins along the axis."""
        return np.diff(self.position(edges))

    def centres(self, edges: Array) -> Array:
        """The middles of bins along the axis."""
        middles: Array = self.position(edges[:-1]) + self.widths(edges) / 2
        return 10**middles if self.is_log else middles

    def scale_for(self, values: Array) -> tuple[str, dict[str, float]]:
        """A matplotlib scale, and its options, on which to show every one of some values."""
        if self.is_log and (values > 0).all():
            return "log", {}
        width = self.last - self.first
        is_near_zero = max(abs(self.first), abs(self.last)) < 2 * width
        if values.size and np.ptp(values) > 3 * width and is_near_zero:
            return "symlog", {"linthresh": 10 ** np.floor(np.log10(width / 4))}
        return "linear", {}

    def _spaced(self, first: float, last: float, count: int) -> Array:
        return (np.geomspace if self.is_log else np.linspace)(first, last, count)


def range_of(data: FittedData) -> Range:
    """The range that suits the finite ends of some rows."""
    ends, weights = np.append(data.rows.lower, data.rows.top), np.tile(data.weights, 2)
    # An interval that is open below says nothing about the scale, but the axis must show it.
    start = np.asarray(data.law._range.low).min()
    is_open = ~data.is_exact & (data.rows.lower <= start) & (data.rows.top < np.inf)
    kept = np.isfinite(ends) & ~np.append(is_open, np.zeros(len(is_open), bool))
    is_whole = data.law._range.integer
    ends, weights = np.floor(ends[kept]) if is_whole else ends[kept], weights[kept]
    is_log = spans_decades(ends, weights)
    places = np.log10(ends) if is_log else ends
    lower, upper = quantiles(places, weights, [0.25, 0.75])
    reach = _FENCE * (upper - lower) or np.inf
    inside = (places >= lower - reach) & (places <= upper + reach)
    first, last = ends[inside].min(), ends[inside].max()
    if is_open.any() and not is_log and first - start <= last - first:
        first = start
    if first == last and not is_whole:
        first, last = first - (abs(first) or 1) / 10, last + (abs(last) or 1) / 10
    # Freedman and Diaconis's rule, for the observations that a histogram can place.
    placed = data.weights[np.isfinite(data.rows.top - data.rows.lower)]
    size = max(placed.sum(), len(placed))
    count = np.ptp(places[inside]) * size ** (1 / 3) / (2 * (upper - lower) or np.inf)
    count = min(max(count, np.log2(size + 1) + 2, 5), _MOST_BINS, max(len(np.unique(ends)) / 2, 5))
    return Range(first, last, int(count), is_log, is_whole)


def spans_decades(values: Array, weights: Array) -> bool:
    """Whether values are better seen on a log axis."""
    low, median, high = quantiles(values, weights, [0.02, 0.5, 0.98])
    return bool(values.min() > 0 and (high > _DECADES * low or high > _SKEWED * median))


def quantiles(values: Array, weights: Array, shares: list[float]) -> Array:
    """The least values at or below which lie these shares of the weight."""
    found: Array = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    return found
