"""The exponentially modified Gaussian, or ex-Gaussian, law."""

from math import inf
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.listing import LOCATION, SCALE, Listing, Range
from probgraph.distributions.univariate.bases import PairedTails
from probgraph.distributions.univariate.guesses import known_or, likeliest, mean_and_deviation
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, parameter, positive, real
from probgraph.special.normal import (
    log_hazard_rise,
    log_normal_density,
    log_normal_hazard,
    normal_excess,
)

_NEWTON_STEPS = 6  # From the start used below, enough for any parameters.


class ExponentiallyModifiedGaussian(PairedTails):
    """The law of the sum of independent draws from Normal(loc, scale) and Exponential(rate)."""

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    rate: Field = parameter(positive)
    support = real
    traits = Traits(limits={("rate", inf): "Normal", ("scale", 0): "shifted Exponential"})
    _listing = Listing(
        {
            "loc": LOCATION,
            "scale": SCALE,
            "rate": Range(0.1, 0.6, 10, wide=(0.05, 3), power=-1),
        },
        to_scipy=lambda stats, loc, scale, rate: stats.exponnorm(1 / (rate * scale), loc, scale),
        from_scipy={"exponnorm": lambda K: ExponentiallyModifiedGaussian(0.0, 1.0, 1 / K)},
    )

    def _standardized(self, x: Value) -> tuple[Value, Value]:
        """The point z and the rate k, on the scale of the normal draw."""
        return (x - self.loc) / self.scale, self.rate * self.scale

    def _log_carried(self, x: Value) -> Value:
        """The log chance that the exponential draw carries the normal one past x.

        That chance is exp(k^2 / 2 - k z) Phi(z - k), or phi(z) / h(k - z) for the normal hazard h.
        """
        z, k = self._standardized(x)
        exponential = ops.square(k) / 2 - self.rate * (x - self.loc) + special.log_ndtr(z - k)
        return ops.where(z > k, exponential, log_normal_density(z) - log_normal_hazard(k - z))

    def _log_prob(self, x: Value) -> Value:
        return ops.log(self.rate) + self._log_carried(x)

    def _log_tails(self, x: Value) -> tuple[Value, Value]:
        z, k = self._standardized(x)
        lower = special.log_ndtr(z) + special.log1mexp(-log_hazard_rise(-z, k))
        return lower, ops.logaddexp(special.log_ndtr(-z), self._log_carried(x))

    def _log_hazard(self, x: Value) -> Value:
        z, k = self._standardized(x)
        return ops.log(self.rate) - ops.softplus(log_normal_hazard(k - z) - log_normal_hazard(z))

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        z, wait = (-special.ndtri(p), -np.log(p)) if upper else (special.ndtri(p), -np.log1p(-p))
        return self.loc + self.scale * z + wait / self.rate

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        wait = -ops.log(source.uniform(shape)) / self.rate
        return self.loc + self.scale * source.normal(shape) + wait

    def _mean(self) -> Value:
        return self.loc + 1 / self.rate

    def _variance(self) -> Value:
        return ops.square(self._stddev())

    def _stddev(self) -> Value:
        return ops.hypot(self.scale, 1 / self.rate)

    def _mode(self) -> Value:
        # The mode is at z = k - t, where the normal hazard at t is k.
        k = self.rate * self.scale
        t = ops.stop_gradient(ops.where(k > 1, k - 1 / k, -ops.sqrt(-2 * ops.log(k))))
        for _ in range(_NEWTON_STEPS):
            t = t - (log_normal_hazard(t) - ops.log(k)) / normal_excess(t)
        return self.loc + self.scale * normal_excess(t)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean, with the likeliest of some ways to share the spread between the draws."""
        mean, deviation = mean_and_deviation(data)
        ratios = np.geomspace(0.03, 4, 12)
        wait = deviation / np.hypot(1, ratios)
        if (reach := mean - float(data.min())) > 0:
            # Near the exponential limit, or with outliers, the least row says more than the spread.
            steep = np.geomspace(1 / data.size, 0.5, 12)
            ratios, wait = np.append(ratios, steep), np.append(wait, reach / (1 + 1.5 * steep))
        rate = known_or(known, "rate", 1 / wait)
        return likeliest(cls, data, known, loc=mean - 1 / rate, scale=wait * ratios, rate=rate)
