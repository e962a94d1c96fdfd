"""The exponential law."""

from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import RATE, Listing
from probgraph.distributions.masking import unless
from probgraph.distributions.univariate.guesses import mean_and_deviation
from probgraph.graph import Array, Value
from probgraph.graph.floats import NEGLIGIBLE
from probgraph.parameters import Field, Traits, nonnegative, parameter, positive
from probgraph.special.logarithms import log_product


class Exponential(Distribution):
    """The density rate exp(-rate x), for x >= 0."""

    rate: Field = parameter(positive)
    support = nonnegative
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"rate": RATE},
        to_scipy=lambda stats, rate: stats.expon(scale=1 / rate),
        from_scipy={"expon": lambda: Exponential(1.0)},
    )

    def _log_prob(self, x: Value) -> Value:
        return ops.log(self.rate) - self.rate * x

    def _cdf(self, x: Value) -> Value:
        return -ops.expm1(-self.rate * x)

    def _log_cdf(self, x: Value) -> Value:
        z = self.rate * x
        return unless(z > NEGLIGIBLE, special.log1mexp(-z), lambda: log_product(self.rate, x))

    def _log_survival_function(self, x: Value) -> Value:
        return -self.rate * x

    def _log_hazard(self, x: Value) -> Value:
        return ops.log(self.rate)

    def _quantile(self, p: Value) -> Value:
        return -ops.log1p(-p) / self.rate

    def _inverse_survival_function(self, p: Value) -> Value:
        return -ops.log(p) / self.rate

    def _mean(self) -> Value:
        return 1 / self.rate

    def _variance(self) -> Value:
        return ops.square(1 / self.rate)

    def _mode(self) -> Value:
        return 0.0

    def _entropy(self) -> Value:
        return 1 - ops.log(self.rate)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood: one over the mean."""
        mean, _ = mean_and_deviation(np.maximum(data, 0))
        return cls(1 / (mean or 1.0))
