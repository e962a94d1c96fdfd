"""The triangular law."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.listing import Listing, Range
from probgraph.distributions.univariate.bases import PairedTails
from probgraph.distributions.univariate.guesses import mean_and_deviation, refined, typical
from probgraph.distributions.univariate.two_piece import ramp
from probgraph.graph import Array, Value
from probgraph.parameters import Constraint, Field, Interval, greater_than, parameter, real
from probgraph.parameters.interval import WordedInterval
from probgraph.special.logarithms import LOG_2, log_quotient

# The search for a start tries so many positions of each end. Each pass keeps the peaks within so
# much of the best log-likelihood, and spreads the positions over the range that those need.
_POSITIONS, _SLACKS = 24, (1.0, 0.1, 0.0)


class Triangular(PairedTails):
    """The density that rises in a straight line from zero at low to peak, and so falls to high."""

    low: Field = parameter(real)
    high: Field = parameter(real)
    peak: Field = parameter(real)
    _listing = Listing(
        {
            "low": Range(-3, -1.2, -0.5, wide=(-1, -1), is_position=True),
            "high": Range(3.5, 4, 9, wide=(1, 1), is_position=True),
            "peak": Range(-0.4, 0.7, 3.4, wide=(-0.98, 0.98), is_position=True),
        },
        to_scipy=lambda stats, low, high, peak: stats.triang(
            (peak - low) / (high - low), low, high - low
        ),
        from_scipy={"triang": lambda c: Triangular(0.0, 1.0, c)},
    )

    @property
    def support(self) -> Interval:
        """From `low` to `high`."""
        return Interval(self.low, self.high)

    def _relations(self) -> dict[str, Constraint]:
        words = f"{greater_than(self.low, 'low').description} and less than high"
        between = WordedInterval(self.low, self.high, open_low=True, open_high=True, words=words)
        return {"high": greater_than(self.low, "low"), "peak": between}

    @property
    def _kink(self) -> Value:
        return self.peak

    def _widths(self) -> tuple[Value, Value, Value]:
        """Those of the rising side, the falling side and the whole."""
        return self.peak - self.low, self.high - self.peak, self.high - self.low

    def _log_prob(self, x: Value) -> Value:
        below, above = x - self.low, self.high - x
        rising = log_quotient(below, below + ramp(self.peak - x))
        falling = log_quotient(above, above + ramp(x - self.peak))
        return rising + falling + (LOG_2 - ops.log(self.high - self.low))

    def _log_tails(self, x: Value) -> tuple[Value, Value]:
        left, right, width = self._widths()
        below, above = x - self.low, self.high - x
        corner_below = log_quotient(below, left) + log_quotient(below, width)
        corner_above = log_quotient(above, right) + log_quotient(above, width)
        # Past the peak, a tail is a whole side and a trapezoid.
        falling, rising = 1 + above / right, 1 + below / left
        after, before = (x - self.peak) * falling, (self.peak - x) * rising
        lower, upper = log_quotient(left + after, width), log_quotient(right + before, width)
        is_rising = x < self.peak
        return ops.where(is_rising, corner_below, lower), ops.where(is_rising, upper, corner_above)

    def _log_hazard(self, x: Value) -> Value:
        return ops.where(x < self.peak, super()._log_hazard(x), LOG_2 - ops.log(self.high - x))

    def _quantile(self, p: Value) -> Value:
        left, right, width = self._widths()
        share = _share_at(p, left / width, right / width)
        return self.low + width * share

    def _inverse_survival_function(self, p: Value) -> Value:
        left, right, width = self._widths()
        share = _share_at(p, right / width, left / width)
        return self.high - width * share

    def _mean(self) -> Value:
        return self.low / 3 + self.high / 3 + self.peak / 3

    def _variance(self) -> Value:
        left, right, width = self._widths()
        return (ops.square(left) + right * width) / 18

    def _mode(self) -> Value:
        return self.peak

    def _entropy(self) -> Value:
        return ops.log(self.high - self.low) + (0.5 - LOG_2)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Close to the estimate of maximum likelihood: the peak is at a row, and all are tried."""
        x = np.sort(data, axis=None)
        given = {name: typical(value) for name, value in known.items()}
        peaks = np.array([given["peak"]]) if "peak" in given else x
        least, most = min(x[0], peaks[0]), max(x[-1], peaks[-1])
        unit = max(most - least, mean_and_deviation(x)[1])
        rooms = {"below": least - given.get("low", least), "above": given.get("high", most) - most}
        rooms = {side: room / unit for side, room in rooms.items() if room > 0}
        below, above, best = _margins_and_peak((x - least) / unit, (peaks - least) / unit, rooms)
        low = min(least - unit * below, np.nextafter(least, -np.inf))
        return cls(low, max(most + unit * above, np.nextafter(most, np.inf)), peaks[best])


def _share_at(p: Value, near: Value, far: Value) -> Value:
    """The quantile on (0, 1), for sides of widths `near` and `far`."""
    left_over = ops.sqrt((1 - p) * far)
    past_peak = (near + p * far) / (1 + left_over)
    return ops.where(p < near, ops.sqrt(p) * ops.sqrt(near), past_peak)


def _margins_and_peak(
    x: Array, peaks: Array, fixed: Mapping[str, float]
) -> tuple[float, float, int]:
    """How far the ends lie beyond sorted rows that start from zero, and which peak is likeliest."""
    span, kept = max(x[-1], peaks[-1]), np.arange(len(peaks))
    below, above = (
        np.array([fixed[side]]) if side in fixed else np.geomspace(1e-3 / x.size, 2, _POSITIONS)
        for side in ("below", "above")
    )
    for slack in _SLACKS:
        rising = _side_scores(x, peaks[kept], below)
        falling = _side_scores(span - x[::-1], span - peaks[kept], above)
        widths, each = -x.size * np.log(span + below[:, None] + above), np.arange(len(kept))
        j = np.full(len(kept), len(above) // 2)
        for _ in range(2):  # The ends hardly depend on each other.
            i = np.argmax(rising + widths[:, j], axis=0)
            j = np.argmax(falling + widths.T[:, i], axis=0)
        scores = rising[i, each] + falling[j, each] + widths[i, j]
        close = scores >= scores.max() - slack
        best = below[i[close][0]], above[j[close][0]], kept[close][0]
        kept, below, above = kept[close], refined(below, i[close]), refined(above, j[close])
    return best


def _side_scores(x: Array, peaks: Array, margins: Array) -> Array:
    """By margin and peak, the sum of the log heights of the rows below the peak, which has 1."""
    counts, margins = np.searchsorted(x, peaks), margins[:, None]
    totals = np.cumsum(np.log(x[: counts.max()] + margins), axis=1)
    scores: Array = np.pad(totals, ((0, 0), (1, 0)))[:, counts] - counts * np.log(peaks + margins)
    return scores
