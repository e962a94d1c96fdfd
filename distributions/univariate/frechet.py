"""The Frechet, or inverse Weibull, law."""

from math import inf
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.listing import SCALE, Listing, Range
from probgraph.distributions.univariate.guesses import positive_part
from probgraph.distributions.univariate.gumbel import Gumbel, gumbel_loc_and_scale
from probgraph.distributions.univariate.location_scale import LogLocationScale
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, parameter, positive
from probgraph.special.gamma import variance_exponent
from probgraph.special.logarithms import log_quotient


class Frechet(LogLocationScale):
    """The cdf exp(-(x / scale)^-concentration), for x > 0."""

    concentration: Field = parameter(positive)
    scale: Field = parameter(positive)
    traits = Traits(single_peak=True)
    _standard = Gumbel(0.0, 1.0)
    _listing = Listing(
        {"concentration": Range(0.5, 4.5, 40, wide=(0.3, 20)), "scale": SCALE},
        to_scipy=lambda stats, concentration, scale: stats.invweibull(concentration, scale=scale),
        from_scipy={"invweibull": lambda c: Frechet(c, 1.0)},
    )

    def _standardize(self, x: Value) -> Value:
        return self.concentration * log_quotient(x, self.scale)

    def _located(self, z: Value) -> Value:
        return self.scale * ops.exp(z / self.concentration)

    def _log_stretch(self) -> Value:
        return -ops.log(self.concentration)

    def _mean(self) -> Value:
        k = self.concentration
        return ops.where(k > 1, self.scale * ops.exp(ops.lgamma((k - 1) / k)), inf)

    def _variance(self) -> Value:
        t = 1 / self.concentration
        relative = ops.expm1(ops.square(t) * variance_exponent(t))
        return ops.where(t < 0.5, ops.square(self._mean()) * relative, inf)

    def _mode(self) -> Value:
        return self._located(-ops.log1p(1 / self.concentration))

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Fit a Gumbel law to the logarithms."""
        loc, scale = gumbel_loc_and_scale(np.log(positive_part(data)))
        return cls(1 / scale, np.exp(loc))
