"""The uniform law on an interval."""

from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import LOCATION, Listing, Range
from probgraph.distributions.univariate.guesses import mean_and_deviation
from probgraph.graph import Array, Value
from probgraph.parameters import Constraint, Field, Interval, greater_than, parameter, real
from probgraph.special.logarithms import log_quotient


class Uniform(Distribution):
    """The density 1 / (high - low) from low to high, both included."""

    low: Field = parameter(real)
    high: Field = parameter(real)
    _listing = Listing(
        {"low": LOCATION, "high": Range(3.5, 4, 9, wide=(1, 1), is_position=True)},
        to_scipy=lambda stats, low, high: stats.uniform(low, high - low),
        from_scipy={"uniform": lambda: Uniform(0.0, 1.0)},
    )

    @property
    def support(self) -> Interval:
        """From `low` to `high`."""
        return Interval(self.low, self.high)

    def _relations(self) -> dict[str, Constraint]:
        return {"high": greater_than(self.low, "low")}

    @property
    def _width(self) -> Value:
        return self.high - self.low

    def _log_prob(self, x: Value) -> Value:
        return -ops.log(self._width)

    def _cdf(self, x: Value) -> Value:
        return (x - self.low) / self._width

    def _survival_function(self, x: Value) -> Value:
        return (self.high - x) / self._width

    def _log_cdf(self, x: Value) -> Value:
        return self._log_share(x - self.low, self.high - x)

    def _log_survival_function(self, x: Value) -> Value:
        return self._log_share(self.high - x, x - self.low)

    def _log_share(self, part: Value, rest: Value) -> Value:
        small = log_quotient(part, self._width)
        return ops.where(part < rest, small, ops.log1p(-rest / self._width))

    def _quantile(self, p: Value) -> Value:
        return ops.where(p < 0.5, self.low + p * self._width, self.high - (1 - p) * self._width)

    def _inverse_survival_function(self, p: Value) -> Value:
        return ops.where(p < 0.5, self.high - p * self._width, self.low + (1 - p) * self._width)

    def _mean(self) -> Value:
        return self.low / 2 + self.high / 2

    def _variance(self) -> Value:
        return ops.square(self._width) / 12

    def _mode(self) -> Value:
        return self._mean()  # Every point is a mode.

    def _entropy(self) -> Value:
        return ops.log(self._width)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The range of the data, with a margin that leaves them strictly inside."""
        least, most = float(np.min(data)), float(np.max(data))
        margin = max(mean_and_deviation(data)[1] / data.size, *np.spacing(np.abs([least, most])))
        return cls(least - margin, most + margin)
