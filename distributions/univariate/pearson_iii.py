"""Pearson's law of type III."""

from math import inf, sqrt
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import LOCATION, SCALE, Listing, Range
from probgraph.distributions.masking import unless
from probgraph.distributions.univariate.guesses import mean_and_deviation, typical
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Interval, Traits, parameter, positive, real
from probgraph.special import log_gamma_law
from probgraph.special.box_cox import scaled_log1p
from probgraph.special.definition import with_expansion

# A start has no row further than this share of the way from the mean to the end of the support.
_REACH = 0.98


class PearsonIII(Distribution):
    """The shifted gamma law with mean `loc`, standard deviation `scale` and that `skewness`.

    It is normal for a skewness of zero, and mirrored for a negative one. The support ends at
    loc - 2 scale / skewness.
    """

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    skewness: Field = parameter(real)
    # These are the gamma shapes of 2 and 1, on either side.
    traits = Traits(
        irregular_below={"skewness": -sqrt(2)},
        irregular_above={"skewness": sqrt(2)},
        unbounded_below={"skewness": -2},
        unbounded_above={"skewness": 2},
    )
    _listing = Listing(
        {"loc": LOCATION, "scale": SCALE, "skewness": Range(-1.9, 0.7, 1.9, wide=(-1.8, 1.8))},
        to_scipy=lambda stats, loc, scale, skewness: stats.pearson3(skewness, loc, scale),
        from_scipy={"pearson3": lambda skew: PearsonIII(0.0, 1.0, skew)},
    )

    @property
    def support(self) -> Interval:
        """The side of loc - 2 scale / skewness on which `loc` lies."""
        end, skewness = self._end(), self.skewness
        return Interval(ops.where(skewness > 0, end, -inf), ops.where(skewness < 0, end, inf))

    def _end(self) -> Value:
        return self.loc - ops.divide(self.scale, self.skewness / 2)

    def _to_log_gamma(self, x: Value) -> tuple[Value, Value]:
        """The matching point of `log_gamma_law`, and its shape."""
        q = self.skewness / 2
        return scaled_log1p(x - self.loc, self.scale, q), q

    def _from_log_gamma(self, w: Value) -> Value:
        z = log_gamma_law.exp_remainder(w, self.skewness / 2, terms=1)
        # Rounding could carry a point past the end.
        return ops.clip_by_value(self.loc + self.scale * z, self.support.low, self.support.high)

    def _or_at_end(self, x: Value, w: Value, value: Value) -> Value:
        """A log density or log hazard, which at the end of the support is the density's limit."""

        def limit() -> Value:
            # Rounding may put x at the end, or overflow put it infinitely far the other way.
            power = ops.where(w * self.skewness > 0, 1.0, 2 - ops.abs(self.skewness))
            return ops.xlogy(power, 0.0) - ops.log(self.scale)

        return unless(ops.is_finite(w) & (x != self._end()), value, limit)

    def _log_prob(self, x: Value) -> Value:
        w, q = self._to_log_gamma(x)

        def plain() -> Value:
            excess = (x - self.loc) * (q / self.scale)
            u = ops.log1p(excess)
            density = log_gamma_law.log_peak(q) + (u - excess) / ops.square(q) - u
            usual = ops.guard(ops.abs(q) > log_gamma_law.PLAIN_SHAPE, density, np.nan)
            return usual - ops.log(self.scale)

        careful = log_gamma_law.log_density(w, q) - q * w - ops.log(self.scale)
        return with_expansion(self._or_at_end(x, w, careful), plain)

    def _log_cdf(self, x: Value) -> Value:
        w, q = self._to_log_gamma(x)
        return log_gamma_law.log_upper_tail(-w, -q)

    def _log_survival_function(self, x: Value) -> Value:
        tail: Value = log_gamma_law.log_upper_tail(*self._to_log_gamma(x))
        return tail

    def _log_hazard(self, x: Value) -> Value:
        w, q = self._to_log_gamma(x)
        hazard = log_gamma_law.log_hazard(w, q) - q * w - ops.log(self.scale)
        at_top = (q < 0) & ((w == inf) | (x == self._end()))
        return ops.where(at_top, inf, self._or_at_end(x, w, hazard))

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        return self._from_log_gamma(log_gamma_law.rough_quantile(p, self.skewness / 2, upper=upper))

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return self._from_log_gamma(log_gamma_law.draw(self.skewness / 2, shape, source))

    def _mean(self) -> Value:
        return self.loc

    def _variance(self) -> Value:
        return ops.square(self.scale)

    def _mode(self) -> Value:
        peak = self.loc - self.scale * self.skewness / 2
        return ops.where(ops.abs(self.skewness) < 2, peak, self._end())

    def _entropy(self) -> Value:
        q = self.skewness / 2
        return log_gamma_law.entropy(q) + q * log_gamma_law.mean(q) + ops.log(self.scale)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match three moments, as far as that keeps the end of the support clear of the data."""
        mean, deviation = mean_and_deviation(data)
        third = float(np.clip(np.mean(((data - mean) / deviation) ** 3), -1.8, 1.8))
        guess = {"loc": mean, "scale": deviation, "skewness": third} | known
        loc, scale, skewness = (typical(guess[name]) for name in ("loc", "scale", "skewness"))
        reach = max(skewness * (loc - float(x)) / scale for x in (data.min(), data.max())) / 2
        excess = max(reach / _REACH, 1)
        if "skewness" not in known:
            return cls(loc, scale, skewness / excess)
        if "scale" not in known or excess == 1:
            return cls(loc, scale * excess, skewness)
        return cls(loc - 2 * scale / skewness * (reach - _REACH), scale, skewness)
