"""The Gumbel law."""

from math import inf, log, pi, sqrt
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.listing import LOCATION, SCALE, Listing
from probgraph.distributions.univariate.guesses import mean_and_deviation
from probgraph.distributions.univariate.location_scale import LocationScale
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, parameter, positive, real


class Gumbel(LocationScale):
    """The law of maxima with cdf exp(-exp(-z)), for z = (x - loc) / scale."""

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"loc": LOCATION, "scale": SCALE},
        to_scipy=lambda stats, loc, scale: stats.gumbel_r(loc, scale),
        from_scipy={"gumbel_r": lambda: Gumbel(0.0, 1.0)},
    )

    def _standard_log_prob(self, z: Value) -> Value:
        return ops.guard(z > -inf, -z - ops.exp(-z), -inf)

    def _standard_log_cdf(self, z: Value) -> Value:
        return -ops.exp(-z)

    def _standard_log_survival_function(self, z: Value) -> Value:
        # Its own op: log1mexp(log_cdf) is -inf once exp(-z) underflows.
        return special.log1mexp_of_exp(-z)

    def _standard_log_hazard(self, z: Value) -> Value:
        return gumbel_log_hazard(z)

    def _standard_quantile(self, p: Value) -> Value:
        return -ops.log(-ops.log(p))

    def _standard_inverse_survival_function(self, p: Value) -> Value:
        return -ops.log(-ops.log1p(-p))

    def _standard_mean(self) -> Value:
        return np.euler_gamma

    def _standard_variance(self) -> Value:
        return pi**2 / 6

    def _standard_mode(self) -> Value:
        return 0.0

    def _standard_entropy(self) -> Value:
        return np.euler_gamma + 1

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
