"""The Crystal Ball law: a normal peak with a power-law tail."""

from math import inf
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.listing import LOCATION, SCALE, Listing, Range
from probgraph.distributions.univariate.guesses import matching_quantiles
from probgraph.distributions.univariate.location_scale import LocationScale
from probgraph.distributions.univariate.two_piece import ramp
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Interval, Traits, parameter, positive, real
from probgraph.special.box_cox import scaled_expm1, scaled_log1p
from probgraph.special.kernels.remainders import HALF_LOG_2PI
from probgraph.special.normal import (
    log_normal_density,
    log_normal_hazard,
    normal_excess,
    normal_hazard,
)
from probgraph.special.tails import log_tail


class CrystalBall(LocationScale):
    """The density proportional to exp(-z^2 / 2) above z = -t, with a power-law tail below.

    Here z = (x - loc) / scale and t = threshold. The tail is exp(-t^2 / 2) (1 - t (z + t) /
    power)^-power, which joins the peak with the same slope.
    """

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    threshold: Field = parameter(positive)
    power: Field = parameter(Interval(1.0, open_low=True))
    traits = Traits(
        limits={
            ("threshold", inf): "Normal",
            ("threshold", 0): "mirrored, shifted Lomax",
            ("power", inf): "a Normal core with an exponential tail",
        }
    )
    _listing = Listing(
        {
            "loc": LOCATION,
            "scale": SCALE,
            "threshold": Range(0.3, 0.9, 4, wide=(0.4, 2.5)),
            "power": Range(1.5, 4.5, 30, wide=(1.5, 20)),
        },
        to_scipy=lambda stats, loc, scale, threshold, power: stats.crystalball(
            threshold, power, loc, scale
        ),
        from_scipy={"crystalball": lambda beta, m: CrystalBall(0.0, 1.0, beta, m)},
    )

    def _breakpoints(self) -> list[Value]:
        return [self._located(-self.threshold)]

    def _log_surplus(self) -> Value:
        """The logarithm of what the tail holds beyond a normal tail, before normalising."""
        t = self.threshold
        gain = 1 / (self.power - 1) + normal_excess(t) / normal_hazard(t)
        return log_normal_density(t) - ops.log(t) + ops.log(gain)

    def _log_total(self) -> Value:
        """The logarithm of the mass of the standard normal density, once it has that tail."""
        return ops.softplus(self._log_surplus())

    def _tail_logit(self) -> Value:
        """The log odds of a draw from the tail."""
        t = self.threshold
        return log_normal_hazard(-t) - ops.log(t) + ops.log1p(1 / (self.power - 1))

    def _split(self, x: Value) -> tuple[Value, Value, Value]:
        """Whether x is in the tail, the nearest z of the core, and the fall in log density."""
        t, z = self.threshold, self._standardize(x)
        is_tail = z < -t
        depth = ops.where(is_tail, self.loc - x - t * self.scale, 0.0)
        fall = scaled_log1p(depth, self.scale / t, 1 / self.power)
        return is_tail, ops.where(is_tail, -t, z), fall

    def _log_prob(self, x: Value) -> Value:
        # As `_split`, in ramps. Towards the Lomax limit the join is a kink that must be rounded.
        t, z = self.threshold, self._standardize(x)
        gap = x - self.loc + t * self.scale
        z = ops.where(gap < 0, ramp(gap) / self.scale - t, z + ramp(-gap) / self.scale)
        fall = scaled_log1p(ramp(-gap), self.scale / t, 1 / self.power)
        return log_normal_density(z) - fall - (self._log_total() + ops.log(self.scale))

    def _log_tails(self, x: Value) -> tuple[Value, Value]:
        """The log cdf and log survival function, each accurate while its tail is the smaller."""
        is_tail, z, fall = self._split(x)
        in_tail = ops.log_sigmoid(self._tail_logit()) - (self.power - 1) / self.power * fall
        lower = ops.logaddexp(special.log_ndtr(z), self._log_surplus()) - self._log_total()
        upper = special.log_ndtr(-z) - self._log_total()
        upper = ops.where(is_tail, special.log1mexp(in_tail), upper)
        return ops.where(is_tail, in_tail, lower), upper

    def _log_cdf(self, x: Value) -> Value:
        return log_tail(*self._log_tails(x))

    def _log_survival_function(self, x: Value) -> Value:
        return self._log_tails(x)[1]

    def _log_hazard(self, x: Value) -> Value:
        is_tail, z, _ = self._split(x)
        in_core = log_normal_hazard(z) - ops.log(self.scale)
        return ops.where(is_tail, super()._log_hazard(x), in_core)

    def _standard_quantile(self, p: Value) -> Value:
        return self._standard_point(p, 1 - p, ops.log(p))

    def _standard_inverse_survival_function(self, p: Value) -> Value:
        return self._standard_point(1 - p, p, ops.log1p(-p))

    def _standard_point(self, p: Value, q: Value, log_p: Value) -> Value:
        """The z with `p` below it and `q` above."""
        t, surplus = self.threshold, ops.exp(self._log_surplus())
        fall = (ops.log_sigmoid(self._tail_logit()) - log_p) * (self.power / (self.power - 1))
        in_tail = -t - scaled_expm1(fall, 1 / self.power) / t
        below, above = p - q * surplus, q + q * surplus
        in_core = ops.where(above < 0.5, -special.ndtri(above), special.ndtri(below))
        return ops.where(fall > 0, in_tail, in_core)

    # The law mixes a truncated normal one with -t less a Lomax draw.

    def _shares(self) -> tuple[Value, Value]:
        """The chances of the tail and of the core."""
        return ops.sigmoid(self._tail_logit()), ops.sigmoid(-self._tail_logit())

    def _mean_depth(self) -> Value:
        return self.power / (self.power - 2) / self.threshold

    def _standard_mean(self) -> Value:
        t, (tail, core) = self.threshold, self._shares()
        finite = core * normal_hazard(-t) - tail * (t + self._mean_depth())
        return ops.where(self.power > 2, finite, -inf)

    def _standard_variance(self) -> Value:
        t, (tail, core), depth = self.threshold, self._shares(), self._mean_depth()
        of_tail = ops.square(depth) * ((self.power - 1) / (self.power - 3))
        of_core = 1 - normal_hazard(-t) * normal_excess(-t)
        between = ops.square(normal_excess(-t) + depth)
        finite = ops.chain(tail, of_tail + core * between) + core * of_core
        return ops.where(self.power > 3, finite, inf)

    def _standard_mode(self) -> Value:
        return 0.0

    def _standard_entropy(self) -> Value:
        t, (tail, core) = self.threshold, self._shares()
        of_tail = ops.square(t) / 2 + self.power / (self.power - 1)
        of_core = (1 - t * normal_hazard(-t)) / 2
        return HALF_LOG_2PI + self._log_total() + ops.chain(tail, of_tail) + core * of_core

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match quantiles for the likeliest of some shapes."""
        threshold, power = np.geomspace(0.15, 3, 14), 1 + np.geomspace(0.25, 30, 8)
        return matching_quantiles(cls, data, known, threshold=threshold, power=power)
