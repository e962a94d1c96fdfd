"""The Rayleigh law."""

from math import hypot, pi, sqrt
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import SCALE, Listing
from probgraph.distributions.masking import unless
from probgraph.distributions.univariate.guesses import mean_and_deviation, positive_part
from probgraph.graph import Array, Value
from probgraph.graph.floats import NEGLIGIBLE
from probgraph.parameters import Field, Traits, nonnegative, parameter, positive
from probgraph.special.logarithms import LOG_2, log_quotient


class Rayleigh(Distribution):
    """The survival function exp(-(x / scale)^2 / 2), for x >= 0."""

    scale: Field = parameter(positive)
    support = nonnegative
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"scale": SCALE},
        to_scipy=lambda stats, scale: stats.rayleigh(scale=scale),
        from_scipy={"rayleigh": lambda: Rayleigh(1.0)},
    )

    def _log_prob(self, x: Value) -> Value:
        return self._log_hazard(x) + self._log_survival_function(x)

    def _log_cdf(self, x: Value) -> Value:
        # Close to zero the cdf is the cumulative hazard, which may underflow.
        tail, scale = self._log_survival_function(x), self.scale
        usual = special.log1mexp(tail)
        return unless(tail < -NEGLIGIBLE, usual, lambda: 2 * log_quotient(x, scale) - LOG_2)

    def _log_survival_function(self, x: Value) -> Value:
        return -0.5 * ops.square(x / self.scale)

    def _log_hazard(self, x: Value) -> Value:
        return log_quotient(x, self.scale) - ops.log(self.scale)

    def _quantile(self, p: Value) -> Value:
        return self.scale * ops.sqrt(-2 * ops.log1p(-p))

    def _inverse_survival_function(self, p: Value) -> Value:
        return self.scale * ops.sqrt(-2 * ops.log(p))

    def _mean(self) -> Value:
        return sqrt(pi / 2) * self.scale

    def _variance(self) -> Value:
        return (2 - pi / 2) * ops.square(self.scale)

    def _mode(self) -> Value:
        return self.scale

    def _entropy(self) -> Value:
        return ops.log(self.scale) + (1 + (np.euler_gamma - LOG_2) / 2)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood: the root of half the mean square."""
        return cls(hypot(*mean_and_deviation(positive_part(data))) / sqrt(2))
