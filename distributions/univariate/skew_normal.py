"""Azzalini's skew-normal law."""

from math import inf, pi, sqrt
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.listing import LOCATION, SCALE, Listing, Range
from probgraph.distributions.univariate.guesses import mean_and_deviation
from probgraph.distributions.univariate.location_scale import LocationScale
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, parameter, positive, real
from probgraph.special.kernels.remainders import HALF_LOG_2PI
from probgraph.special.logarithms import LOG_2, log1p_square
from probgraph.special.normal import (
    SQRT_2,
    log_normal_density,
    log_normal_hazard,
    normal_excess,
    normal_quantile,
)
from probgraph.special.owen import log_wedge
from probgraph.special.tails import log_tail

_NEWTON_STEPS = 9  # From the start used below, enough for any skewness.
_SPACING = 0.3  # The step at which the trapezoid rule has the entropy to rounding.
# Below this log tail, rounding may swamp the difference of two, which is known to be negative.
_DEEP_TAIL = -1e12


class SkewNormal(LocationScale):
    """The density 2 phi(z) Phi(skewness z) / scale, for z = (x - loc) / scale.

    phi and Phi are the standard normal density and cdf. The law is normal for a skewness of zero,
    and tends to a half-normal one as that grows.
    """

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    skewness: Field = parameter(real)
    traits = Traits(
        limits={
            ("skewness", inf): "HalfNormal",
            ("skewness", -inf): "mirrored HalfNormal",
        }
    )
    _listing = Listing(
        {"loc": LOCATION, "scale": SCALE, "skewness": Range(-8, 2.5, 8, wide=(-5, 5))},
        to_scipy=lambda stats, loc, scale, skewness: stats.skewnorm(skewness, loc, scale),
        from_scipy={"skewnorm": lambda a: SkewNormal(0.0, 1.0, a)},
    )

    def _standard_log_prob(self, z: Value) -> Value:
        return log_normal_density(z) + special.log_ndtr(ops.chain(self.skewness, z)) + LOG_2

    def _standard_log_cdf(self, z: Value) -> Value:
        return _log_lower_tail(z, self.skewness)

    def _standard_log_survival_function(self, z: Value) -> Value:
        return _log_lower_tail(-z, -self.skewness)

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        return self._mean() + self._stddev() * normal_quantile(p, upper=upper)

    def _standard_sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        z = self.skewness * ops.abs(source.normal(shape)) + source.normal(shape)
        return z / ops.hypot(1, self.skewness)

    def _standard_mean(self) -> Value:
        return sqrt(2 / pi) * self.skewness / ops.hypot(1, self.skewness)

    def _standard_variance(self) -> Value:
        return 1 - ops.square(self._standard_mean())

    def _standard_mode(self) -> Value:
        # The mode is at z = skewness r, where log(r) = log hazard(-skewness^2 r).
        squared = ops.square(self.skewness)
        log_size = log1p_square(self.skewness)
        log_r = ops.stop_gradient(ops.log1p(ops.sqrt(2 * log_size)) - log_size)
        for _ in range(_NEWTON_STEPS):
            w = squared * ops.exp(log_r)
            log_r = log_r - (log_r - log_normal_hazard(-w)) / (1 + w * normal_excess(-w))
        return self.skewness * ops.exp(log_r)

    def _standard_entropy(self) -> Value:
        # The mean of log Phi(skewness z), by the trapezoid rule in t = z sqrt(1 + skewness^2).
        stretch = ops.expand_dims(ops.hypot(1, self.skewness), -1)
        z = _SPACING * np.arange(-32, 33) / stretch
        tilt = special.log_ndtr(ops.expand_dims(self.skewness, -1) * z)
        terms = ops.exp(log_normal_density(z) + tilt) * tilt / stretch
        mean_tilt = 2 * _SPACING * ops.reduce_sum(terms, -1)
        return HALF_LOG_2PI + 0.5 - LOG_2 - mean_tilt

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match three moments, keeping off a skewness of zero, where the likelihood is level."""
        mean, deviation = mean_and_deviation(data)
        third = float(np.mean(((data - mean) / deviation) ** 3))
        # The distance from loc to the mean, in standard deviations.
        shift = np.copysign(np.cbrt(np.clip(abs(third), 0.02, 0.9) * 2 / (4 - pi)), third)
        delta = sqrt(pi / 2) * shift / np.hypot(1, shift)
        scale = deviation * np.hypot(1, shift)
        return cls(mean - deviation * shift, scale, delta / sqrt(1 - delta**2))


def _log_lower_tail(z: Value, skewness: Value) -> Value:
    """Each tail is a wedge of the plane, or a sum of one with a larger and simpler region."""
    # Not abs, whose slope at zero would belong to neither side.
    left = z < 0
    distance, leaning = ops.where(left, -z, z), ops.where(left, skewness, -skewness)
    light = leaning > 0
    wedge = log_wedge(distance, ops.where(light, leaning, -leaning))
    normal = special.log_ndtr(-distance)
    heavy = normal + ops.log(2 - ops.exp(ops.where(normal > _DEEP_TAIL, wedge - normal, -inf)))
    outward = ops.where(light, wedge, heavy)
    inward = log_tail(ops.log(ops.erf(distance / SQRT_2) + ops.exp(wedge)), outward)
    inward = ops.where(light, special.log1mexp(wedge), inward)
    return ops.where(left, log_tail(outward, inward), inward)
