"""The log-normal law."""

from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.univariate.summaries import mean_and_deviation, positive_part
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, parameter, positive, real
from probgraph.special.kernels.remainders import HALF_LOG_2PI
from probgraph.special.normal import log_normal_density, log_normal_hazard


class LogNormal(Distribution):
    """The law of exp(Y) for Y ~ Normal(loc, scale)."""

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    support = positive
    traits = Traits(single_peak=True)

    def _standardize(self, x: Value) -> Value:
        return (ops.log(x) - self.loc) / self.scale

    def _log_prob(self, x: Value) -> Value:
        return log_normal_density(self._standardize(x)) - ops.log(self.scale) - ops.log(x)

    def _log_cdf(self, x: Value) -> Value:
        return special.log_ndtr(self._standardize(x))

    def _log_survival_function(self, x: Value) -> Value:
        return special.log_ndtr(-self._standardize(x))

    def _log_hazard(self, x: Value) -> Value:
        return log_normal_hazard(self._standardize(x)) - ops.log(self.scale) - ops.log(x)

    def _quantile(self, p: Value) -> Value:
        return ops.exp(self.loc + self.scale * special.ndtri(p))

    def _inverse_survival_function(self, p: Value) -> Value:
        return ops.exp(self.loc - self.scale * special.ndtri(p))

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return ops.exp(self.loc + self.scale * source.normal(shape))

    def _mean(self) -> Value:
        return ops.exp(self.loc + ops.square(self.scale) / 2)

    def _variance(self) -> Value:
        squared = ops.square(self.scale)
        return ops.exp(2 * (self.loc + squared)) * -ops.expm1(-squared)

    def _mode(self) -> Value:
        return ops.exp(self.loc - ops.square(self.scale))

    def _entropy(self) -> Value:
        return self.loc + ops.log(self.scale) + HALF_LOG_2PI + 0.5

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood: the mean and standard deviation of the logarithms."""
        return cls(*mean_and_deviation(np.log(positive_part(data))))
