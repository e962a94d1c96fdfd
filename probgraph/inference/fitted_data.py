"""Rows of data beside their fitted law, and the cdf that they show with no law at all."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from probgraph.distributions import Distribution
from probgraph.distributions.batches import members
from probgraph.distributions.compound.truncated import windowed
from probgraph.distributions.interval_mass import just_below
from probgraph.fitting.observations import Observations
from probgraph.fitting.terms import DataTerm
from probgraph.graph import Array

# EM converges slowly, so it stops once no mass changes by this much, or after so many rounds.
_SETTLED, _MOST_ITERATIONS = 1e-10, 5000
# A plot cannot wait for more than this many visits to a row.
_MOST_WORK = 2e7
# A survival, and a difference of cdfs, that is zero but for rounding.
_NO_SURVIVAL, _LEAST_MASS = 1e-12, 1e-15
# A mass below this share of one row's is on its way to zero.
_VANISHING = 1e-4
# More steps than this cannot be told apart in a plot.
_MOST_POINTS, _MOST_RATES = 1500, 30
# An estimated cdf that is this close to 1 has reached it.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class FittedData:
    """Rows in memory that all have weight, and one law for them all or one for each."""

    rows: Observations
    law: Distribution

    @classmethod
    def of(cls, term: DataTerm, params: Mapping[str, Array], rows: Observations) -> Self:
        """Some of a term's rows, with its law at some parameters."""
        whole = cls(rows, term.law(params, rows))
        kept = np.flatnonzero(whole.weights)
        return whole if len(kept) == len(rows) else whole.take(kept, whole.weights[kept])

    def take(self, positions: Array, weights: Array | None) -> Self:
        """The rows at some positions, which may repeat, with new weights."""
        law = members(self.law, (len(self.rows),), positions)
        return type(self)(replace(self.rows.take(positions), weights=weights), law)

    def one_row_each(self) -> Self:
        """Rows with whole weights, as one unweighted row for each observation."""
        positions = np.repeat(np.arange(len(self.rows)), self.weights.astype(np.intp))
        return self.take(positions, None)

    @property
    def weights(self) -> Array:
        return np.asarray(self.rows.frequencies)

    @property
    def is_exact(self) -> Array:
        exact: Array = self.rows.lower == self.rows.top
        return exact

    @property
    def name(self) -> str:
        """What the user's column is called."""
        return self.rows.name or "value"

    @property
    def union(self) -> tuple[Array | None, Array | None]:
        """The least window that holds those of all the rows, with None for an open end."""
        low, high = self.rows.low, self.rows.high
        return None if low is None else np.min(low), None if high is None else np.max(high)

    @cached_property
    def seen(self) -> Distribution:
        """The law of each row, given that it lay in its truncation window."""
        return windowed(self.law, self.rows.low, self.rows.high)

    def log_tails(self) -> tuple[Array, Array]:
        """The log cdf and the log survival function at the two ends of each row.

        Each has shape (2, rows). The ends of an exact value differ only if it has mass.
        """
        lower = self.rows.lower
        if self.law._has_atoms:
            lower = np.where(self.is_exact, np.asarray(just_below(self.law, lower)), lower)
        ends = self.rows.top[None] if lower is self.rows.top else np.stack([lower, self.rows.top])
        tails = self.seen.log_cdf(ends), self.seen.log_survival_function(ends)
        below, above = (np.broadcast_to(np.asarray(each), (2, *lower.shape)) for each in tails)
        return below, above

    def log_likelihoods(self) -> Array:
        """That of each row, without its weight."""
        exact = np.asarray(self.seen.log_prob(self.rows.lower))
        if self.is_exact.all():
            return exact
        masses = np.asarray(self.seen._log_interval_mass(self.rows.lower, self.rows.top))
        return np.where(self.is_exact, exact, masses)

    def normal_scores(self, *places: Array | float) -> list[Array]:
        """The standard normal quantile of a point in each row's range of probabilities.

        A place is 0 at the lower end and 1 at the upper. Uniform places give the randomised
        quantile residuals of Dunn and Smyth (1996), which are standard normal if the law is right.
        """
        tails, scores = self.log_tails(), []
        for place in places:
            below, above = (
                np.logaddexp(np.log1p(-place) + tail[0], np.log(place) + tail[1]) for tail in tails
            )
            smaller = special.ndtri_exp(np.minimum(below, above))
            scores.append(np.where(below < above, smaller, -smaller))
        return scores

    def fitted_values(self) -> Array:
        """The centre of each row's law: its median or, for counts, its mean, which has no steps.

        For counts out of totals that differ between rows, it is the mean share of the total.
        """
        law, most = self.law, np.asarray(self.law._range.high)
        centre = law.mean() if law._has_atoms and law._defines("_mean") else law.quantile(0.5)
        if law._range.integer and 0 < np.ptp(most) < np.inf:
            centre = centre / np.maximum(most, 1)
        return np.broadcast_to(np.asarray(centre), len(self.rows))


class Steps(NamedTuple):
    """A cdf that rises by `mass` somewhere from `left` to `right`, which may be one point."""

    name: str
    left: Array
    right: Array
    mass: Array
    sizes: Array  # At each step, the size of a complete sample that would be as precise.

    @property
    def cdf(self) -> Array:
        """The height after each step."""
        return np.cumsum(self.mass).clip(max=1)

    @property
    def positions(self) -> Array:
        """The height at which to plot each step's right end.

        A step at one point is plotted halfway up; one across an interval is known at its end.
        """
        return self.cdf - np.where(self.left == self.right, self.mass / 2, 0)

    @property
    def shown(self) -> Array:
        """The steps that become points: all of a few, or both tails and some of the rest."""
        usable = np.isfinite(self.right) & ((self.left == self.right) | (self.cdf < 1 - _ROUNDING))
        kept = np.flatnonzero(usable)
        if len(kept) <= _MOST_POINTS:
            return kept
        crowded_at_the_ends = (1 - np.cos(np.linspace(0, np.pi, _MOST_POINTS))) / 2
        return np.unique(kept[np.round(crowded_at_the_ends * (len(kept) - 1)).astype(int)])

    def within(self, law: Distribution) -> Self:
        """The same, with an interval that is open below going no lower than a law's support."""
        start = np.asarray(just_below(law, np.asarray(law._range.low).min()))
        is_open = self.left == -np.inf
        return self._replace(left=np.where(is_open, np.minimum(start, self.right), self.left))

    def band(self, p: Array, level: float) -> tuple[Array, Array]:
        """Pointwise limits for the true probability where the estimate is `p`, one per step.

        For a complete sample these are the quantiles of an order statistic's Beta law.
        """
        below, above = p * self.sizes + 0.5, (1 - p) * self.sizes + 0.5
        tail = (1 - level) / 2
        return special.betaincinv(below, above, tail), special.betaincinv(below, above, 1 - tail)


@np.errstate(all="ignore")
def empirical_cdf(data: FittedData) -> Steps:
    """The nonparametric maximum-likelihood cdf, given the union of the truncation windows."""
    rows, weights = data.rows, data.weights
    lower, upper, (low, high) = rows.lower, rows.top, rows.window
    is_common = low.min() == low.max()
    if not (data.law._has_atoms or is_common):
        # Ties come from rounding. By convention, one who enters at t is not at risk at t.
        low = np.where(np.isfinite(low) & (low < upper), np.nextafter(low, np.inf), low)
    same_high = high.min() == high.max()
    if same_high and (data.is_exact | (upper == np.inf)).all():
        entry = np.full(len(rows), -np.inf) if is_common else low
        return kaplan_meier(lower, data.is_exact, weights, entry)
    return turnbull(lower, upper, weights, low, high)


def kaplan_meier(time: Array, event: Array, weights: Array, entry: Array) -> Steps:
    """The product-limit estimate, with Greenwood's variance. A row is at risk from its entry."""
    time = np.maximum(time, entry)
    times, position = np.unique(time[event], return_inverse=True)
    events = np.bincount(position, weights[event], len(times))
    entered = _weight_below(entry, weights, np.nextafter(times, np.inf))
    at_risk = entered - _weight_below(time, weights, times)
    hazard = np.minimum(events / at_risk, 1)
    survival = np.concatenate([[1], np.cumprod(1 - hazard)])
    greenwood = np.cumsum(hazard / (at_risk - events))
    sizes = (1 - survival[1:]) / (survival[1:] * greenwood)
    # Greenwood's formula fails where the curve reaches zero, so the size before that is kept.
    known = survival[1:] > _NO_SURVIVAL
    sizes = np.where(known, sizes, sizes[known][-1] if known.any() else weights.sum())
    name = "data" if event.all() and entry.max() == -np.inf else "Kaplan-Meier"
    steps = [times, times, survival[:-1] * hazard, sizes]
    if survival[-1] > _NO_SURVIVAL:
        beyond = [time.max(), np.inf, survival[-1], sizes[-1] if sizes.size else weights.sum()]
        steps = [np.append(column, last) for column, last in zip(steps, beyond, strict=True)]
    return Steps(name, *steps)


def turnbull(lower: Array, upper: Array, weights: Array, low: Array, high: Array) -> Steps:
    """Turnbull's (1976) self-consistent estimate for censored and truncated rows, by EM.

    Its variance has no simple form. The sizes count the rows known to lie on one side of a step.
    """
    ends = np.unique(np.concatenate([lower, upper, low, high]))

    # The line is cut into cells: cell 2k is the k-th end, and cell 2k + 1 the gap after it.
    def cell(x: Array) -> Array:
        return 2 * np.searchsorted(ends, x)

    opens, closes = cell(low), cell(high)
    first = np.maximum(cell(lower) + (lower < upper), opens)
    last = np.minimum(cell(upper), closes)
    # Mass lies only where the gaining of a row, or the leaving of a window (Frydman, 1994), is
    # next followed by the opposite.
    starts = np.unique(np.concatenate([first, closes + 1]))
    stops = np.unique(np.concatenate([last, opens - 1]))
    starts = starts[starts <= last.max()]
    stops, latest = np.unique(stops[np.searchsorted(stops, starts)][::-1], return_index=True)
    starts = starts[::-1][latest]

    def span(begin: Array, end: Array) -> Array:
        return np.stack([np.searchsorted(starts, begin), np.searchsorted(stops, end, "right")])

    spans = np.concatenate([span(first, last), span(opens, closes)])
    spans, alike = np.unique(spans, axis=1, return_inverse=True)
    weights = np.bincount(alike.ravel(), weights)
    mass = _self_consistent(spans[:2], spans[2:], weights, len(starts))
    straddling = _cover(spans[:2] - [[0], [1]], weights, len(starts))
    sizes = np.maximum(_cover(spans[2:], weights, len(starts)) - straddling, 1)
    kept = mass > _VANISHING * weights.min() / weights.sum()
    left, right = ends[starts // 2], ends[(stops + 1) // 2]
    return Steps("Turnbull", left[kept], right[kept], mass[kept] / mass[kept].sum(), sizes[kept])


def _self_consistent(inside: Array, window: Array, weights: Array, count: int) -> Array:
    """The masses of `count` steps, given the range of them in each row and in its window."""
    mass = np.full(count, 1 / count)
    for _ in range(min(_MOST_ITERATIONS, int(_MOST_WORK / len(weights)))):
        cdf = np.concatenate([[0], np.cumsum(mass)])
        masses = np.array([cdf[end] - cdf[begin] for begin, end in (inside, window)])
        per_row, per_window = weights / np.maximum(masses, _LEAST_MASS)
        exposure = _cover(window, per_window, count)
        new = mass * np.where(exposure > 0, _cover(inside, per_row, count) / exposure, 0).clip(0)
        previous, mass = mass, new / new.sum()
        if np.abs(mass - previous).max() < _SETTLED:
            break
    return mass


@np.errstate(all="ignore")
def hazard_rates(data: FittedData, steps: Steps, start: float) -> tuple[Array, Array]:
    """Edges from `start` on, with about equally many events between them, and each bin's events
    over its time at risk.

    Where events are known only by Turnbull's estimate, each of its masses lies midway in its step.
    """
    rows, is_whole = data.rows, data.law._range.integer
    # How much of a step lies before the start is unknown.
    start = steps.right[(steps.left < start) & (steps.right < np.inf)].max(initial=start)
    time, event, weights, entry = rows.lower, data.is_exact, data.weights, rows.window[0]
    if steps.name == "Turnbull":
        event, weights, entry = np.isfinite(steps.right), steps.mass, np.full(1, -np.inf)
        middle = (np.maximum(steps.left, start) + is_whole + steps.right) / 2
        time = np.where(event, np.maximum(middle, np.nextafter(steps.left, np.inf)), steps.left)
    known = np.isfinite(steps.right) & (steps.right > start)
    if not known.any():
        return np.array([start]), np.zeros(0)
    count = data.weights[np.isfinite(rows.top)].sum()
    shares = np.linspace(0, 1, int(np.clip(np.round(2 * count**0.3) - 1, 1, _MOST_RATES)) + 1)[1:]
    sizes = np.bincount(np.searchsorted(steps.right, time[event]), weights[event], len(known))
    ends = np.quantile(steps.right[known], shares, weights=sizes[known], method="inverted_cdf")
    edges = np.unique(np.append(start, ends))
    events = np.diff([weights @ (event & (time <= edge)) for edge in edges])
    lived = [np.minimum(time, x) - np.clip(entry - is_whole, start, x) for x in edges]
    return edges, events / np.diff([weights @ each.clip(0) for each in lived])


@np.errstate(all="ignore")
def bin_counts(data: FittedData, law: Distribution, edges: Array) -> tuple[Array, Array]:
    """The weight of the rows known to lie in each bin (a, b], and what a law expects of that.

    Each row expects its window's share in the bin. What a censored row that reaches beyond the
    bin is likely to have in it cannot be seen, and is taken off.
    """
    rows, weights = data.rows, data.weights
    low, high = rows.window
    low = np.asarray(just_below(law, low))
    lower, top = np.maximum(rows.lower, low), np.minimum(rows.top, high)
    bins = np.searchsorted(edges, top)
    is_known = data.is_exact | (lower + law._range.integer / 2 >= np.append(-np.inf, edges)[bins])
    seen = np.bincount(bins[is_known], weights[is_known], len(edges) + 1)[1:-1]

    def spread(first: Array, last: Array, amounts: Array) -> Array:
        """The total in each bin, when the law shares each amount out over its own interval."""
        # In the far upper tail, only the survival function has any digits.
        begin, end, cuts = (np.asarray(law.log_survival_function(x)) for x in (first, last, edges))
        amounts = amounts / np.expm1(end - begin)
        below = [np.nansum(amounts * np.expm1(np.clip(x, end, begin) - begin)) for x in cuts]
        return np.diff(below)

    is_common = not any(end is not None and end.ndim for end in (rows.low, rows.high))
    expected = spread(low[:1], high[:1], weights.sum()) if is_common else spread(low, high, weights)
    return seen, expected - spread(lower[~is_known], top[~is_known], weights[~is_known])


def _cover(spans: Array, amounts: Array, count: int) -> Array:
    """At each of `count` positions, the total amount of the half-open spans that cover it."""
    begin, end = (np.bincount(each, amounts, count + 1) for each in spans)
    return np.cumsum(begin - end)[:count]


def _weight_below(values: Array, weights: Array, limits: Array) -> Array:
    order = np.argsort(values)
    totals = np.concatenate([[0], np.cumsum(weights[order])])
    return totals[np.searchsorted(values[order], limits)]
