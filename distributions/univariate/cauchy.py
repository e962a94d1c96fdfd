"""The Cauchy law."""

from math import log, nan, pi
from typing import Self

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.univariate.summaries import median_and_spread
from probgraph.graph import Array, Value
from probgraph.parameters import Field, parameter, positive, real
from probgraph.special.logarithms import log1p_square


class Cauchy(Distribution):
    """The density 1 / (pi scale (1 + z^2)), for z = (x - loc) / scale. It has no moments."""

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    support = real

    def _log_prob(self, x: Value) -> Value:
        return -log1p_square((x - self.loc) / self.scale) - (ops.log(self.scale) + log(pi))

    def _log_cdf(self, x: Value) -> Value:
        return self._centred_log_cdf(x - self.loc)

    def _log_survival_function(self, x: Value) -> Value:
        return self._centred_log_cdf(self.loc - x)

    def _centred_log_cdf(self, gap: Value) -> Value:
        below, above = ops.atan2(self.scale, -gap) / pi, ops.atan2(self.scale, gap) / pi
        return ops.where(gap < 0, ops.log(below), ops.log1p(-above))

    def _quantile(self, p: Value) -> Value:
        return self.loc + self.scale * _standard_quantile(p)

    def _inverse_survival_function(self, p: Value) -> Value:
        return self.loc - self.scale * _standard_quantile(p)

    def _mean(self) -> Value:
        return nan

    def _variance(self) -> Value:
        return nan

    def _mode(self) -> Value:
        return self.loc

    def _entropy(self) -> Value:
        return ops.log(self.scale) + log(4 * pi)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the median and the median distance from it."""
        return cls(*median_and_spread(data))


def _standard_quantile(p: Value) -> Value:
    # The tangent is accurate only for a small angle, measured from the nearest of 0, 1/2 and 1.
    tails = -1 / ops.tan(pi * ops.where(p < 0.5, p, p - 1))
    return ops.where(ops.abs(p - 0.5) < 0.25, ops.tan(pi * (p - 0.5)), tails)
