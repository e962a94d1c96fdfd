"""The Weibull law."""

from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import SCALE, Listing, Range
from probgraph.distributions.univariate.guesses import positive_part
from probgraph.distributions.univariate.gumbel import gumbel_loc_and_scale
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, nonnegative, parameter, positive
from probgraph.special.gamma import variance_exponent
from probgraph.special.logarithms import log_quotient


class Weibull(Distribution):
    """The survival function exp(-(x / scale)^concentration), for x >= 0.

    Examples:
        >>> life = dist.Weibull(concentration=1.5, scale=1000.0)
        >>> life.survival_function([100.0, 1000.0]).round(3)
        array([0.969, 0.368])
        >>> print(life.quantile(0.1).round(1))
        223.1
    """

    concentration: Field = parameter(positive)
    scale: Field = parameter(positive)
    support = nonnegative
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"concentration": Range(0.5, 1.7, 40, wide=(0.3, 20)), "scale": SCALE},
        to_scipy=lambda stats, concentration, scale: stats.weibull_min(concentration, scale=scale),
        from_scipy={"weibull_min": lambda c: Weibull(c, 1.0)},
    )

    def _log_prob(self, x: Value) -> Value:
        return self._log_hazard(x) + self._log_survival_function(x)

    def _log_cdf(self, x: Value) -> Value:
        return special.log1mexp_of_exp(self.concentration * log_quotient(x, self.scale))

    def _log_survival_function(self, x: Value) -> Value:
        return -ops.exp(self.concentration * log_quotient(x, self.scale))

    def _log_hazard(self, x: Value) -> Value:
        # `chain` makes the power 0^0 equal to 1.
        power = ops.chain(self.concentration - 1, log_quotient(x, self.scale))
        return power + log_quotient(self.concentration, self.scale)

    def _quantile(self, p: Value) -> Value:
        return self.scale * (-ops.log1p(-p)) ** (1 / self.concentration)

    def _inverse_survival_function(self, p: Value) -> Value:
        return self.scale * (-ops.log(p)) ** (1 / self.concentration)

    def _mean(self) -> Value:
        return self.scale * ops.exp(ops.lgamma(1 + 1 / self.concentration))

    def _variance(self) -> Value:
        t = -1 / self.concentration
        return ops.square(self._mean()) * ops.expm1(ops.square(t) * variance_exponent(t))

    def _mode(self) -> Value:
        k = self.concentration
        return ops.where(k > 1, self.scale * ops.exp(ops.log1p(-1 / k) / k), 0.0)

    def _entropy(self) -> Value:
        k = self.concentration
        return np.euler_gamma * (1 - 1 / k) + log_quotient(self.scale, k) + 1

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Fit a Gumbel law to the negated logarithms."""
        loc, scale = gumbel_loc_and_scale(-np.log(positive_part(data)))
        return cls(1 / scale, np.exp(-loc))
