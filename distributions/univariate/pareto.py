"""The Pareto law."""

from math import inf
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import SCALE, Listing, Range
from probgraph.distributions.starting_values import LEAST_MARGIN
from probgraph.distributions.univariate.guesses import mean_and_deviation, positive_part
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Interval, parameter, positive
from probgraph.special.logarithms import log_quotient


class Pareto(Distribution):
    """The survival function (scale / x)^concentration, for x >= scale."""

    concentration: Field = parameter(positive)
    scale: Field = parameter(positive)
    _listing = Listing(
        {"concentration": Range(0.5, 4.5, 40, wide=(0.5, 10)), "scale": SCALE},
        to_scipy=lambda stats, concentration, scale: stats.pareto(concentration, scale=scale),
        from_scipy={"pareto": lambda b: Pareto(b, 1.0)},
    )

    @property
    def support(self) -> Interval:
        """From `scale` up."""
        return Interval(self.scale)

    def _log_prob(self, x: Value) -> Value:
        return self._log_hazard(x) + self._log_survival_function(x)

    def _log_survival_function(self, x: Value) -> Value:
        return -self.concentration * log_quotient(x, self.scale)

    def _log_hazard(self, x: Value) -> Value:
        return log_quotient(self.concentration, x)

    def _quantile(self, p: Value) -> Value:
        return self.scale * ops.exp(-ops.log1p(-p) / self.concentration)

    def _inverse_survival_function(self, p: Value) -> Value:
        return self.scale * p ** (-1 / self.concentration)

    def _mean(self) -> Value:
        a = self.concentration
        return ops.where(a > 1, self.scale * (a / (a - 1)), inf)

    def _variance(self) -> Value:
        a = self.concentration
        return ops.where(a > 2, ops.square(self.scale / (a - 1)) * (a / (a - 2)), inf)

    def _mode(self) -> Value:
        return self.scale

    def _entropy(self) -> Value:
        return log_quotient(self.scale, self.concentration) + 1 / self.concentration + 1

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The likeliest concentration for a `scale` that, if unknown, is just below the data."""
        data = positive_part(data)
        least = float(np.min(data))
        margin = max(mean_and_deviation(log_quotient(data, least))[1] / data.size, LEAST_MARGIN)
        scale = float(np.min(np.asarray(known.get("scale", least / (1 + margin)))))
        return cls(1 / max(float(np.mean(log_quotient(data, scale))), margin), scale)
