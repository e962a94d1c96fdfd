"""The half-normal law."""

from math import pi, sqrt
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import SCALE, Listing
from probgraph.distributions.univariate.guesses import mean_and_deviation
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, nonnegative, parameter, positive
from probgraph.special.kernels.remainders import HALF_LOG_2PI
from probgraph.special.logarithms import LOG_2, log_quotient
from probgraph.special.normal import SQRT_2, log_normal_density, log_normal_hazard

# Below this, erf(z) is its first term to within rounding.
_LINEAR = 1e-9


class HalfNormal(Distribution):
    """The law of |Y| for Y ~ Normal(0, scale)."""

    scale: Field = parameter(positive)
    support = nonnegative
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"scale": SCALE},
        to_scipy=lambda stats, scale: stats.halfnorm(scale=scale),
        from_scipy={"halfnorm": lambda: HalfNormal(1.0)},
    )

    def _log_prob(self, x: Value) -> Value:
        return log_normal_density(x / self.scale) + (LOG_2 - ops.log(self.scale))

    def _log_cdf(self, x: Value) -> Value:
        z = x / self.scale / SQRT_2
        # Where z underflows, erf(z) is still 2 z / sqrt(pi).
        near_zero = log_quotient(x, self.scale) + (LOG_2 - HALF_LOG_2PI)
        below = ops.where(z < _LINEAR, near_zero, ops.log(ops.erf(z)))
        return ops.where(z < 0.5, below, ops.log1p(-ops.erfc(z)))

    def _log_survival_function(self, x: Value) -> Value:
        z = x / self.scale
        return ops.where(z < 1, ops.log1p(-ops.erf(z / SQRT_2)), special.log_ndtr(-z) + LOG_2)

    def _log_hazard(self, x: Value) -> Value:
        return log_normal_hazard(x / self.scale) - ops.log(self.scale)

    def _quantile(self, p: Value) -> Value:
        return self.scale * SQRT_2 * special.erfinv(p)

    def _inverse_survival_function(self, p: Value) -> Value:
        return -self.scale * special.ndtri(p / 2)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return self.scale * ops.abs(source.normal(shape))

    def _mean(self) -> Value:
        return self.scale * sqrt(2 / pi)

    def _variance(self) -> Value:
        return ops.square(self.scale) * (1 - 2 / pi)

    def _mode(self) -> Value:
        return 0.0

    def _entropy(self) -> Value:
        return ops.log(self.scale) + HALF_LOG_2PI + 0.5 - LOG_2

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood: the root mean square."""
        return cls(np.hypot(*mean_and_deviation(data)))
