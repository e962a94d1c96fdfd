"""The Gumbel law."""

from math import inf, log, pi, sqrt
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.univariate.summaries import mean_and_deviation
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, parameter, positive, real


class Gumbel(Distribution):
    """The law of maxima with cdf exp(-exp(-z)), for z = (x - loc) / scale."""

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    support = real
    traits = Traits(single_peak=True)

    def _log_prob(self, x: Value) -> Value:
        z = (x - self.loc) / self.scale
        return ops.guard(z > -inf, -z - ops.exp(-z) - ops.log(self.scale), -inf)

    def _log_cdf(self, x: Value) -> Value:
        return -ops.exp((self.loc - x) / self.scale)

    def _log_survival_function(self, x: Value) -> Value:
        # Its own op: log1mexp(log_cdf) is -inf once exp(-z) underflows.
        return special.log1mexp_of_exp((self.loc - x) / self.scale)

    def _log_hazard(self, x: Value) -> Value:
        return gumbel_log_hazard((x - self.loc) / self.scale) - ops.log(self.scale)

    def _quantile(self, p: Value) -> Value:
        return self.loc - self.scale * ops.log(-ops.log(p))

    def _inverse_survival_function(self, p: Value) -> Value:
        return self.loc - self.scale * ops.log(-ops.log1p(-p))

    def _mean(self) -> Value:
        return self.loc + np.euler_gamma * self.scale

    def _variance(self) -> Value:
        return ops.square(pi * self.scale) / 6

    def _mode(self) -> Value:
        return self.loc

    def _entropy(self) -> Value:
        return ops.log(self.scale) + np.euler_gamma + 1

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The scale that matches the variance, and the likeliest location for that scale."""
        return cls(*gumbel_loc_and_scale(data))


def gumbel_log_hazard(z: Value) -> Value:
    """The log hazard of the standard Gumbel law."""
    z = ops.clip_by_value(z, -750.0, 750.0)  # Beyond these it is constant, but inf - inf is not.
    return (-z - special.log1mexp_of_exp(-z)) - ops.exp(-z)


def gumbel_loc_and_scale(data: Array) -> tuple[float, float]:
    """Starting values under which no exp(-z) exceeds the number of observations."""
    scale = mean_and_deviation(data)[1] * (sqrt(6) / pi)
    least = float(data.min())
    with np.errstate(under="ignore"):
        return least - scale * log(np.exp((least - data) / scale).sum() / data.size), scale
