"""The Gumbel law of minima."""

from math import inf, pi
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.listing import LOCATION, SCALE, Listing
from probgraph.distributions.univariate.gumbel import gumbel_loc_and_scale
from probgraph.distributions.univariate.location_scale import LocationScale
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, parameter, positive, real


class GumbelMin(LocationScale):
    """The law of minima with survival function exp(-exp(z)), for z = (x - loc) / scale."""

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"loc": LOCATION, "scale": SCALE},
        to_scipy=lambda stats, loc, scale: stats.gumbel_l(loc, scale),
        from_scipy={"gumbel_l": lambda: GumbelMin(0.0, 1.0)},
    )

    def _standard_log_prob(self, z: Value) -> Value:
        return ops.guard(z < inf, z - ops.exp(z), -inf)

    def _standard_log_cdf(self, z: Value) -> Value:
        return special.log1mexp_of_exp(z)

    def _standard_log_survival_function(self, z: Value) -> Value:
        return -ops.exp(z)

    def _standard_log_hazard(self, z: Value) -> Value:
        return z

    def _standard_quantile(self, p: Value) -> Value:
        return ops.log(-ops.log1p(-p))

    def _standard_inverse_survival_function(self, p: Value) -> Value:
        return ops.log(-ops.log(p))

    def _standard_mean(self) -> Value:
        return -np.euler_gamma

    def _standard_variance(self) -> Value:
        return pi**2 / 6

    def _standard_mode(self) -> Value:
        return 0.0

    def _standard_entropy(self) -> Value:
        return np.euler_gamma + 1

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Fit a Gumbel law to the negated values."""
        loc, scale = gumbel_loc_and_scale(-data)
        return cls(-loc, scale)
