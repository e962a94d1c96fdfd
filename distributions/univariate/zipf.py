"""Zipf's law."""

from math import inf, log, nan
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import Listing, Range
from probgraph.distributions.univariate.counts import once_per_count, positive_integers
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Interval, Traits, parameter
from probgraph.special.hurwitz import zeta, zeta_excess

_ABOVE_ONE = Interval(1.0, inf, open_low=True)
# Long before this, the chance that a draw is rejected has stopped changing.
_VAST_DRAW = 1e100


class Zipf(Distribution):
    """The mass k^-power / zeta(power) at k = 1, 2, 3, ..., for power > 1."""

    power: Field = parameter(_ABOVE_ONE)
    support = positive_integers
    traits = Traits(limits={("power", inf): "a point mass at 1"}, single_peak=True)
    _listing = Listing(
        {"power": Range(1.2, 3.3, 8, wide=(1.1, 5))},
        to_scipy=lambda stats, power: stats.zipf(power),
        from_scipy={"zipf": lambda a: Zipf(a)},
    )

    def _log_zeta(self) -> Value:
        return ops.log1p(zeta(self.power, 2.0))

    def _log_prob(self, x: Value) -> Value:
        return -self.power * ops.log(x) - self._log_zeta()

    def _log_over_integral(self, start: Value) -> Value:
        """The log of the sum of k^-power from `start` on, over the integral from there."""
        return ops.log1p((self.power - 1) * zeta_excess(self.power, start))

    @once_per_count
    def _log_survival_function(self, x: Value) -> Value:
        correction = self._log_over_integral(x + 1) - self._log_over_integral(1.0)
        return (1 - self.power) * ops.log1p(x) + correction

    def _log_cdf(self, x: Value) -> Value:
        return special.log1mexp(self._log_survival_function(x))

    def _log_hazard(self, x: Value) -> Value:
        return ops.log((self.power - 1) / x) - self._log_over_integral(x)

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        log_tail = ops.log(p) if upper else ops.log1p(-p)
        start = ops.exp((log_tail + self._log_over_integral(1.0)) / (1 - self.power))
        return ops.maximum(start, 1.0)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return source.draw(_zipf, shape, self.power)

    def _moments(self) -> tuple[Value, Value]:
        """E[X - 1] and E[(X - 1)^2], which do not cancel where X is nearly always 1."""
        mass, first, second = (zeta(self.power - order, 2.0) for order in range(3))
        return (first - mass) / (1 + mass), (second - 2 * first + mass) / (1 + mass)

    def _mean(self) -> Value:
        return ops.where(self.power > 2, 1 + self._moments()[0], inf)

    def _variance(self) -> Value:
        first, second = self._moments()
        return ops.where(self.power > 3, second - ops.square(first), inf)

    def _mode(self) -> Value:
        return 1.0

    def _entropy(self) -> Value:
        # The mean of log X is minus the slope of log zeta; the sum from 2 on has all of that.
        s, rest = self.power, zeta(self.power, 2.0)
        excess_slope = zeta_excess(s, 2.0, order=1) - 1 / ops.square(s - 1)
        slope = ops.exp((1 - s) * log(2)) * excess_slope - log(2) * rest
        return ops.log1p(rest) - s * slope / (1 + rest)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The likeliest power on a grid."""
        mean_log = max(float(np.log(np.maximum(data, 1)).mean()), 0.5 / data.size)
        powers = 1 + np.geomspace(1e-3, 30, 200)
        return cls(powers[np.argmin(powers * mean_log + np.log(np.asarray(zeta(powers))))])


def _zipf(rng: np.random.Generator, power: Array, size: tuple[int, ...]) -> Array:
    """Rejection from a rounded Pareto law (Devroye, 1986). NumPy's sampler stops at 2**63."""
    index = np.broadcast_to(np.where(power > 1, power - 1, nan), size).ravel()
    draws, pending = np.empty(index.size), np.arange(index.size)
    while pending.size:
        a = index[pending]
        draws[pending] = np.floor(np.exp(rng.standard_exponential(a.size) / a))
        k = np.minimum(draws[pending], _VAST_DRAW)
        envelope = k * np.expm1(-a * np.log1p(1 / k)) / np.expm1(-a * log(2))
        pending = pending[rng.random(a.size) * envelope > 1]
    return draws.reshape(size)
