"""The log-normal law."""

from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.listing import LOG_SCALE, Listing, Range
from probgraph.distributions.univariate.guesses import mean_and_deviation, positive_part
from probgraph.distributions.univariate.location_scale import LogLocationScale
from probgraph.distributions.univariate.normal import Normal
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, parameter, positive, real


class LogNormal(LogLocationScale):
    """The law of exp(Y) for Y ~ Normal(loc, scale).

    Examples:
        >>> law = dist.LogNormal(loc=np.log(100.0), scale=0.5)
        >>> print(law.median().round(1), law.mean().round(1))
        100.0 113.3
    """

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    traits = Traits(single_peak=True)
    _standard = Normal(0.0, 1.0)
    _listing = Listing(
        {"loc": LOG_SCALE, "scale": Range(0.1, 0.3, 1.5, wide=(0.1, 3))},
        to_scipy=lambda stats, loc, scale: stats.lognorm(scale, scale=np.exp(loc)),
        from_scipy={"lognorm": lambda s: LogNormal(0.0, s)},
    )

    def _mean(self) -> Value:
        return ops.exp(self.loc + ops.square(self.scale) / 2)

    def _variance(self) -> Value:
        squared = ops.square(self.scale)
        return ops.exp(2 * (self.loc + squared)) * -ops.expm1(-squared)

    def _mode(self) -> Value:
        return ops.exp(self.loc - ops.square(self.scale))

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood: the mean and standard deviation of the logarithms."""
        return cls(*mean_and_deviation(np.log(positive_part(data))))
