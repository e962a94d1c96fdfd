"""The Cauchy law."""

from math import log, nan, pi
from typing import Self

from probgraph import ops
from probgraph.distributions.listing import LOCATION, SCALE, Listing
from probgraph.distributions.univariate.guesses import median_and_spread
from probgraph.distributions.univariate.location_scale import LocationScale
from probgraph.graph import Array, Value
from probgraph.parameters import Field, parameter, positive, real
from probgraph.special.logarithms import log1p_square


class Cauchy(LocationScale):
    """The density 1 / (pi scale (1 + z^2)), for z = (x - loc) / scale. It has no moments."""

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    _is_symmetric = True
    _listing = Listing(
        {"loc": LOCATION, "scale": SCALE},
        to_scipy=lambda stats, loc, scale: stats.cauchy(loc, scale),
        from_scipy={"cauchy": lambda: Cauchy(0.0, 1.0)},
    )

    def _standard_log_prob(self, z: Value) -> Value:
        return -log1p_square(z) - log(pi)

    def _log_cdf(self, x: Value) -> Value:
        return self._centred_log_cdf(x - self.loc)

    def _log_survival_function(self, x: Value) -> Value:
        return self._centred_log_cdf(self.loc - x)

    def _centred_log_cdf(self, gap: Value) -> Value:
        # Not from z, which may overflow.
        below, above = ops.atan2(self.scale, -gap) / pi, ops.atan2(self.scale, gap) / pi
        return ops.where(gap < 0, ops.log(below), ops.log1p(-above))

    def _standard_quantile(self, p: Value) -> Value:
        # The tangent is accurate only for a small angle, from the nearest of 0, 1/2 and 1.
        tails = -1 / ops.tan(pi * ops.where(p < 0.5, p, p - 1))
        return ops.where(ops.abs(p - 0.5) < 0.25, ops.tan(pi * (p - 0.5)), tails)

    def _standard_mean(self) -> Value:
        return nan

    def _standard_variance(self) -> Value:
        return nan

    def _standard_entropy(self) -> Value:
        return log(4 * pi)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the median and the median distance from it."""
        return cls(*median_and_spread(data))
