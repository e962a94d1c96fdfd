"""The normal law."""

from typing import Self

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.univariate.summaries import mean_and_deviation
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, parameter, positive, real
from probgraph.special.kernels.remainders import HALF_LOG_2PI
from probgraph.special.normal import log_normal_hazard


class Normal(Distribution):
    """The density exp(-z^2 / 2) / (scale sqrt(2 pi)), for z = (x - loc) / scale."""

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    support = real
    traits = Traits(single_peak=True)

    def _log_prob(self, x: Value) -> Value:
        z = (x - self.loc) / self.scale
        return -0.5 * ops.square(z) - (ops.log(self.scale) + HALF_LOG_2PI)

    def _cdf(self, x: Value) -> Value:
        return special.ndtr((x - self.loc) / self.scale)

    def _survival_function(self, x: Value) -> Value:
        return special.ndtr((self.loc - x) / self.scale)

    def _log_cdf(self, x: Value) -> Value:
        return special.log_ndtr((x - self.loc) / self.scale)

    def _log_survival_function(self, x: Value) -> Value:
        return special.log_ndtr((self.loc - x) / self.scale)

    def _log_hazard(self, x: Value) -> Value:
        return log_normal_hazard((x - self.loc) / self.scale) - ops.log(self.scale)

    def _quantile(self, p: Value) -> Value:
        return self.loc + self.scale * special.ndtri(p)

    def _inverse_survival_function(self, p: Value) -> Value:
        return self.loc - self.scale * special.ndtri(p)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return self.loc + self.scale * source.normal(shape)

    def _mean(self) -> Value:
        return self.loc

    def _variance(self) -> Value:
        return ops.square(self.scale)

    def _stddev(self) -> Value:
        return self.scale

    def _mode(self) -> Value:
        return self.loc

    def _entropy(self) -> Value:
        return ops.log(self.scale) + HALF_LOG_2PI + 0.5

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood: the mean and standard deviation."""
        return cls(*mean_and_deviation(data))
