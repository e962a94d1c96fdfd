"""The logistic law."""

from math import pi, sqrt
from typing import Self

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.univariate.summaries import mean_and_deviation
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, parameter, positive, real
from probgraph.special.definition import with_expansion
from probgraph.special.logarithms import log_quotient


class Logistic(Distribution):
    """The cdf 1 / (1 + exp(-z)), for z = (x - loc) / scale."""

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    support = real
    traits = Traits(single_peak=True)

    def _log_prob(self, x: Value) -> Value:
        z = (x - self.loc) / self.scale
        careful = -ops.softplus(-z) - ops.softplus(z)
        return with_expansion(careful, lambda: z - 2 * ops.softplus(z)) - ops.log(self.scale)

    def _log_cdf(self, x: Value) -> Value:
        return -ops.softplus((self.loc - x) / self.scale)

    def _log_survival_function(self, x: Value) -> Value:
        return -ops.softplus((x - self.loc) / self.scale)

    def _log_hazard(self, x: Value) -> Value:
        return self._log_cdf(x) - ops.log(self.scale)

    def _quantile(self, p: Value) -> Value:
        return self.loc + self.scale * log_quotient(p, 1 - p)

    def _inverse_survival_function(self, p: Value) -> Value:
        return self.loc - self.scale * log_quotient(p, 1 - p)

    def _mean(self) -> Value:
        return self.loc

    def _variance(self) -> Value:
        return ops.square(pi * self.scale) / 3

    def _mode(self) -> Value:
        return self.loc

    def _entropy(self) -> Value:
        return ops.log(self.scale) + 2

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean and standard deviation."""
        mean, deviation = mean_and_deviation(data)
        return cls(mean, deviation * (sqrt(3) / pi))
