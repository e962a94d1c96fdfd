"""The Laplace, or double exponential, law."""

from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.univariate.summaries import mean_and_deviation, median_and_spread
from probgraph.graph import Array, Value
from probgraph.parameters import Field, parameter, positive, real
from probgraph.special.logarithms import LOG_2


class Laplace(Distribution):
    """The density exp(-|x - loc| / scale) / (2 scale)."""

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    support = real

    @property
    def _kink(self) -> Value:
        return self.loc

    def _log_prob(self, x: Value) -> Value:
        return -ops.abs(x - self.loc) / self.scale - (ops.log(self.scale) + LOG_2)

    def _log_cdf(self, x: Value) -> Value:
        return _standard_log_cdf((x - self.loc) / self.scale)

    def _log_survival_function(self, x: Value) -> Value:
        return _standard_log_cdf((self.loc - x) / self.scale)

    def _log_hazard(self, x: Value) -> Value:
        z = (x - self.loc) / self.scale
        return ops.where(z < 0, z - ops.log(2 - ops.exp(z)), 0.0) - ops.log(self.scale)

    def _quantile(self, p: Value) -> Value:
        return self.loc + self.scale * _standard_quantile(p)

    def _inverse_survival_function(self, p: Value) -> Value:
        return self.loc - self.scale * _standard_quantile(p)

    def _mean(self) -> Value:
        return self.loc

    def _variance(self) -> Value:
        return 2 * ops.square(self.scale)

    def _mode(self) -> Value:
        return self.loc

    def _entropy(self) -> Value:
        return ops.log(self.scale) + LOG_2 + 1

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood: the median, and the mean distance from it."""
        median, spread = median_and_spread(data)
        return cls(median, mean_and_deviation(np.abs(data - median))[0] or spread)


def _standard_log_cdf(z: Value) -> Value:
    return ops.where(z < 0, z - LOG_2, ops.log1p(-0.5 * ops.exp(-z)))


def _standard_quantile(p: Value) -> Value:
    return ops.where(p < 0.5, ops.log(2 * p), -ops.log(2 * (1 - p)))
