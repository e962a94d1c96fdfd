"""The Laplace, or double exponential, law."""

from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.listing import LOCATION, SCALE, Listing
from probgraph.distributions.univariate.guesses import mean_and_deviation, median_and_spread
from probgraph.distributions.univariate.location_scale import LocationScale
from probgraph.graph import Array, Value
from probgraph.parameters import Field, parameter, positive, real
from probgraph.special.logarithms import LOG_2


class Laplace(LocationScale):
    """The density exp(-|x - loc| / scale) / (2 scale)."""

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    _is_symmetric = True
    _listing = Listing(
        {"loc": LOCATION, "scale": SCALE},
        to_scipy=lambda stats, loc, scale: stats.laplace(loc, scale),
        from_scipy={"laplace": lambda: Laplace(0.0, 1.0)},
    )

    @property
    def _kink(self) -> Value:
        return self.loc

    def _log_prob(self, x: Value) -> Value:
        return -ops.abs(x - self.loc) / self.scale - (ops.log(self.scale) + LOG_2)

    def _standard_log_cdf(self, z: Value) -> Value:
        return ops.where(z < 0, z - LOG_2, ops.log1p(-0.5 * ops.exp(-z)))

    def _standard_log_hazard(self, z: Value) -> Value:
        return ops.where(z < 0, z - ops.log(2 - ops.exp(z)), 0.0)

    def _standard_quantile(self, p: Value) -> Value:
        return ops.where(p < 0.5, ops.log(2 * p), -ops.log(2 * (1 - p)))

    def _standard_variance(self) -> Value:
        return 2.0

    def _standard_entropy(self) -> Value:
        return LOG_2 + 1

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood: the median, and the mean distance from it."""
        median, spread = median_and_spread(data)
        return cls(median, mean_and_deviation(np.abs(data - median))[0] or spread)
