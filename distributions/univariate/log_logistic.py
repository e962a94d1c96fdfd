"""The log-logistic, or Fisk, law."""

from math import inf, pi, sqrt
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.listing import LOG_SCALE, Listing, Range
from probgraph.distributions.masking import unless
from probgraph.distributions.univariate.guesses import mean_and_deviation, positive_part
from probgraph.distributions.univariate.location_scale import LogLocationScale
from probgraph.distributions.univariate.logistic import Logistic
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, nonnegative, parameter, positive, real
from probgraph.special.gamma import variance_exponent


class LogLogistic(LogLocationScale):
    """The law of exp(Y) for Y ~ Logistic(loc, scale)."""

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    support = nonnegative
    traits = Traits(single_peak=True)
    _standard = Logistic(0.0, 1.0)
    _listing = Listing(
        {"loc": LOG_SCALE, "scale": Range(0.1, 0.3, 1.5, wide=(0.1, 2))},
        to_scipy=lambda stats, loc, scale: stats.fisk(1 / scale, scale=np.exp(loc)),
        from_scipy={"fisk": lambda c: LogLogistic(0.0, 1 / c)},
    )

    def _log_prob(self, x: Value) -> Value:
        # The standard density takes one softplus, where the hazard and the tail take one each.
        return unless(x > 0, super()._log_prob(x), lambda: self._log_hazard(x))

    def _log_hazard(self, x: Value) -> Value:
        # At zero the hazard is the limit of x^(1 / scale - 1) exp(-loc / scale) / scale.
        at_zero = ops.xlogy(1 / self.scale - 1, x) - self.loc / self.scale
        return ops.guard(x > 0, self._log_cdf(x) - ops.log(x), at_zero) - ops.log(self.scale)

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

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean and standard deviation of the logarithms."""
        mean, deviation = mean_and_deviation(np.log(positive_part(data)))
        return cls(mean, deviation * (sqrt(3) / pi))
