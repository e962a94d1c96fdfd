"""The log-logistic, or Fisk, law."""

from math import inf, pi, sqrt
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.univariate.extremes import variance_exponent
from probgraph.distributions.univariate.summaries import mean_and_deviation, positive_part
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, nonnegative, parameter, positive, real
from probgraph.special.logarithms import log_quotient


class LogLogistic(Distribution):
    """The law of exp(Y) for Y ~ Logistic(loc, scale)."""

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    support = nonnegative
    traits = Traits(single_peak=True)

    def _standardize(self, x: Value) -> Value:
        return (ops.log(x) - self.loc) / self.scale

    def _log_prob(self, x: Value) -> Value:
        return self._log_hazard(x) + self._log_survival_function(x)

    def _log_cdf(self, x: Value) -> Value:
        return -ops.softplus(-self._standardize(x))

    def _log_survival_function(self, x: Value) -> Value:
        return -ops.softplus(self._standardize(x))

    def _log_hazard(self, x: Value) -> Value:
        # At zero the hazard is the limit of x^(1 / scale - 1) exp(-loc / scale) / scale.
        at_zero = ops.xlogy(1 / self.scale - 1, x) - self.loc / self.scale
        return ops.guard(x > 0, self._log_cdf(x) - ops.log(x), at_zero) - ops.log(self.scale)

    def _quantile(self, p: Value) -> Value:
        return ops.exp(self.loc + self.scale * log_quotient(p, 1 - p))

    def _inverse_survival_function(self, p: Value) -> Value:
        return ops.exp(self.loc - self.scale * log_quotient(p, 1 - p))

    def _mean(self) -> Value:
        angle = pi * self.scale
        return ops.where(self.scale < 1, ops.exp(self.loc) * angle / ops.sin(angle), inf)

    def _variance(self) -> Value:
        # The law is that of a ratio of two exponential draws, to the power `scale`.
        exponent = variance_exponent(self.scale) + variance_exponent(-self.scale)
        relative = ops.expm1(ops.square(self.scale) * exponent)
        return ops.where(self.scale < 0.5, ops.square(self._mean()) * relative, inf)

    def _mode(self) -> Value:
        peak = ops.exp(self.loc - 2 * self.scale * ops.atanh(self.scale))
        return ops.where(self.scale < 1, peak, 0.0)

    def _entropy(self) -> Value:
        return self.loc + ops.log(self.scale) + 2

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean and standard deviation of the logarithms."""
        mean, deviation = mean_and_deviation(np.log(positive_part(data)))
        return cls(mean, deviation * (sqrt(3) / pi))
