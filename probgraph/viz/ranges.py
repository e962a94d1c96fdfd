"""How much of the line a plot shows, on what scale, and in which bins."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from probgraph.graph import Array
from probgraph.graph.floats import LEAST_NORMAL
from probgraph.inference.fitted_data import FittedData, Steps
from probgraph.viz.scales import Asinh, Log, Scale

# Positive data get a log axis if their bulk spans this ratio, or their median is this far below
# the top of the bulk.
_DECADES, _SKEWED = 1000, 15
# Values more than this many interquartile ranges from the quartiles are left to the Q-Q plot.
_FENCE = 8
# A tail is heavy if it reaches this many of them from the quartiles by its last half percent. An
# exponential tail reaches 3.6.
_HEAVY = 6
# In the choice of an axis, right-censored rows weigh at most this share of the others.
_RUNNING = 0.25
# More bars or bins cannot be told apart, and so many points make a curve look smooth.
_MOST_BARS, _MOST_BINS, _GRID_POINTS = 60, 50, 500
# The first edge is moved by this share of its bin, which then holds the least row.
_NUDGE = 1e-9


class Range(NamedTuple):
    """The values from `first` to `last`, in about `bin_count` bins; `is_whole` for integers."""

    first: float
    last: float
    bin_count: int
    is_log: bool
    is_whole: bool

    @property
    def scale(self) -> Scale:
        return Log(self.is_whole) if self.is_log else Scale(self.is_whole)

    @property
    def limits(self) -> tuple[float, float]:
        """The ends of the axis, with a margin."""
        return self.scale.limits(self.bins(), margin=0.03)

    def grid(self) -> Array:
        """Points at which to draw a curve."""
        return self.scale.spaced(*self.limits, _GRID_POINTS)

    def bins(self) -> Array:
        """The edges of a histogram whose bins hold their upper ends."""
        if not self.is_whole:
            edges = self.scale.spaced(self.first, self.last, self.bin_count + 1)
            edges[[0, -1]] = self.first, self.last
            edges[0] -= max(_NUDGE * (edges[1] - edges[0]), 2 * np.spacing(abs(edges[0])))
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
        return np.diff(self.scale.forward(edges))

    def centres(self, edges: Array) -> Array:
        """The middles of bins along the axis."""
        return self.scale.inverse(self.scale.forward(edges[:-1]) + self.widths(edges) / 2)

    def heights(self, steps: Steps, x: Array) -> Array:
        """The data's cdf, with an interval's mass spread evenly, and none shown for an open one."""
        bounded = np.isfinite(steps.right - steps.left)
        if self.is_log:
            bounded &= steps.left > 0
        left, right, mass = steps.left[bounded], steps.right[bounded], steps.mass[bounded]
        if self.is_whole:
            left, right = np.where(left < right, left + 0.5, left), right + 0.5 * (left < right)
        left, right, x = map(self.scale.forward, (left, right, x))
        # The steps are in order and do not overlap, so each point is within at most one.
        done = np.searchsorted(right, x, "right")
        left, right, rise = (np.append(each, 0)[done] for each in (left, right, mass))
        shares = np.where(left < right, (x - left) / (right - left), 0).clip(0, 1)
        heights: Array = np.append(0, np.cumsum(mass))[done] + shares * rise
        return heights


def finite_ends(data: FittedData) -> tuple[Array, Array, bool]:
    """The ends of some rows, their say in the choice of an axis, and whether any is open below."""
    weights, is_running = data.weights, data.rows.top == np.inf
    # Thousands that never fail must not squeeze the few that do into a corner.
    share = weights[~is_running].sum() / max(weights[is_running].sum(), LEAST_NORMAL)
    weights = np.where(is_running, weights * min(_RUNNING * share or 1, 1), weights)
    ends, weights = np.append(data.rows.lower, data.rows.top), np.tile(weights, 2)
    # An interval that is open below says nothing about the scale, but the axis must show it.
    start = np.asarray(data.law._range.low).min()
    is_open = ~data.is_exact & (data.rows.lower <= start) & (data.rows.top < np.inf)
    kept = np.isfinite(ends) & ~np.append(is_open, np.zeros(len(is_open), bool))
    ends = np.floor(ends[kept]) if data.law._range.integer else ends[kept]
    return ends, weights[kept], bool(is_open.any())


def range_of(data: FittedData) -> Range:
    """The range that suits the finite ends of some rows."""
    ends, weights, is_open = finite_ends(data)
    start, is_whole = np.asarray(data.law._range.low).min(), data.law._range.integer
    is_log = spans_decades(ends, weights)
    places = np.log10(ends) if is_log else ends
    lower, upper = quantiles(places, weights, [0.25, 0.75])
    reach = _FENCE * (upper - lower) or np.inf
    inside = (places >= lower - reach) & (places <= upper + reach)
    first, last = ends[inside].min(), ends[inside].max()
    if is_open and not is_log and first - start <= last - first:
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


def has_heavy_tail(values: Array, weights: Array) -> bool:
    least, lower, upper, most = quantiles(values, weights, [0.005, 0.25, 0.75, 0.995])
    return bool(max(most - upper, lower - least) > _HEAVY * (upper - lower) > 0)


def scale_for(values: Array, weights: Array, is_whole: bool = False) -> Scale:
    """A scale on which to show every one of some values, with the bulk of them still apart."""
    lower, median, upper = quantiles(values, weights, [0.25, 0.5, 0.75])
    has_outliers = np.ptp(values) > 4 * _FENCE * (upper - lower) > 0
    if not (spans_decades(values, weights) or has_heavy_tail(values, weights) or has_outliers):
        return Scale(is_whole)
    if values.min() > 0 and median < _SKEWED * (upper - lower):
        return Log(is_whole)
    width = 10 ** np.floor(np.log10(min(upper - lower, abs(median - lower) * 4 or np.inf) or 1))
    centre = np.round(median / width) * width if abs(median) > 3 * (upper - lower) else 0.0
    return Asinh(is_whole, centre, width)


def quantiles(values: Array, weights: Array, shares: list[float]) -> Array:
    """The least values at or below which lie these shares of the weight."""
    found: Array = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    return found
