"""The Voigt profile of a spectral line."""

from math import log, nan, pi
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.listing import LOCATION, SCALE, Listing, Range
from probgraph.distributions.numerical.tails import TailsByQuadrature
from probgraph.distributions.univariate.cauchy import Cauchy
from probgraph.distributions.univariate.guesses import likeliest, median_and_spread
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, parameter, positive, real
from probgraph.special.faddeeva import faddeeva
from probgraph.special.kernels.remainders import HALF_LOG_2PI
from probgraph.special.normal import SQRT_2

# Where hypot(x - loc, half_width) is this many scales, the law is Cauchy's to within rounding.
_CAUCHY_FROM = 1e9
# The shares of the width that a start may give to the Cauchy part.
_SHARES = np.array([0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.9])


class Voigt(TailsByQuadrature):
    """The law of the sum of draws from Normal(loc, scale) and Cauchy(0, half_width).

    Its density is Re w(z) / (scale sqrt(2 pi)), for Faddeeva's function w and
    z = (x - loc + i half_width) / (scale sqrt(2)). It has no moments.
    """

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    half_width: Field = parameter(positive)
    support = real
    traits = Traits(limits={("half_width", 0.0): "Normal", ("scale", 0.0): "Cauchy"})
    _listing = Listing(
        {
            "loc": LOCATION,
            "scale": SCALE,
            "half_width": Range(0.1, 0.6, 10, wide=(0.05, 3), power=1),
        },
        is_candidate=False,  # It is a spectral line, whose tails are costly to integrate.
    )

    @property
    def _pivot(self) -> Value:
        return self.loc

    def _feels_normal_part(self, gap: Value) -> Value:
        return ops.hypot(gap, self.half_width) / _CAUCHY_FROM < self.scale

    def _centred_log_prob(self, gap: Value) -> Value:
        unit = SQRT_2 * self.scale
        height, _ = faddeeva(gap / unit, self.half_width / unit, n=0)
        profile = ops.log(height) - (ops.log(self.scale) + HALF_LOG_2PI)
        cauchy = ops.log(self.half_width) - log(pi) - 2 * ops.log(ops.hypot(gap, self.half_width))
        return ops.guard(self._feels_normal_part(gap), profile, cauchy)

    def _log_prob(self, x: Value) -> Value:
        return self._centred_log_prob(x - self.loc)

    def _log_density_ratio(self, x: Value, step: Value) -> Value:
        gap = x - self.loc
        return self._centred_log_prob(gap + step) - self._centred_log_prob(gap)

    def _log_mills_ratio(self, x: Value, upper: Value) -> Value:
        # Far out, the tail still counts beyond the largest float, where quadrature cannot go.
        gap = x - self.loc
        near, distance = self._feels_normal_part(gap), ops.where(upper, gap, -gap)
        r = ops.hypot(gap, self.half_width)
        sine = self.half_width / r
        arc = ops.where(sine < 1 / _CAUCHY_FROM, 1.0, ops.atan2(self.half_width, distance) / sine)
        integral = super()._log_mills_ratio(ops.where(near, x, self.loc), upper)
        return ops.guard(near, integral, ops.log(r) + ops.log(arc))

    @property
    def _cauchy_part(self) -> Cauchy:
        return Cauchy._unchecked(loc=0.0, scale=self.half_width)

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        distance = ops.hypot(self.scale * special.ndtri(p), self._cauchy_part._quantile(p))
        return self.loc + np.sign(0.5 - p if upper else p - 0.5) * distance

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        noise = self.scale * source.normal(shape) + self._cauchy_part._sample(shape, source)
        return self.loc + noise

    def _mean(self) -> Value:
        return nan

    def _variance(self) -> Value:
        return nan

    def _mode(self) -> Value:
        return self.loc

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the median and the median distance from it, with the likeliest of a few shapes."""
        median, spread = median_and_spread(data)
        # The quartile is close to half_width / 2 + hypot(half_width / 2, 0.6745 scale).
        scales, widths = spread * np.sqrt(1 - _SHARES) / special.ndtri(0.75), spread * _SHARES
        return likeliest(cls, data, known, loc=np.array(median), scale=scales, half_width=widths)
