"""The Gompertz law."""

from math import inf, log
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import RATE, Listing, Range
from probgraph.distributions.masking import unless
from probgraph.distributions.univariate.guesses import (
    finite_exp,
    known_or,
    likeliest,
    order_statistics,
    positive_part,
)
from probgraph.graph import Array, Value
from probgraph.graph.floats import NEGLIGIBLE
from probgraph.parameters import Field, Traits, nonnegative, parameter, positive
from probgraph.special.box_cox import scaled_log1p
from probgraph.special.definition import with_expansion
from probgraph.special.log_gamma_law import exp_remainder
from probgraph.special.logarithms import log_quotient

# Beyond this, exp overflows although its product with a small rate may not.
_LARGEST_EXPONENT = 600.0


class Gompertz(Distribution):
    """The hazard rate exp(growth x), for x >= 0."""

    growth: Field = parameter(positive)
    rate: Field = parameter(positive)
    support = nonnegative
    traits = Traits(limits={("growth", 0.0): "Exponential"}, single_peak=True)
    _listing = Listing(
        {
            "growth": RATE,
            "rate": Range(0.01, 0.2, 10, wide=(1e-6, 3), power=-1),
        },
        to_scipy=lambda stats, growth, rate: stats.gompertz(rate / growth, scale=1 / growth),
        from_scipy={"gompertz": lambda c: Gompertz(1.0, c)},
    )

    def _log_prob(self, x: Value) -> Value:
        tail = self._log_survival_function(x)
        return unless(self.growth * x < inf, self._log_hazard(x) + tail, lambda: -inf)

    def _log_cdf(self, x: Value) -> Value:
        def log_cumulative_hazard() -> Value:
            return self._log_hazard(x) + ops.log(exp_remainder(x, -self.growth, terms=1))

        tail = self._log_survival_function(x)
        return unless(tail < -NEGLIGIBLE, special.log1mexp(tail), log_cumulative_hazard)

    def _log_survival_function(self, x: Value) -> Value:
        growth, rate = self.growth, self.rate
        exponent = growth * x
        exposure = exp_remainder(x, growth, terms=1)
        usual = rate * with_expansion(exposure, lambda: ops.expm1(exponent) / growth)
        is_usual = exponent < _LARGEST_EXPONENT
        return -unless(is_usual, usual, lambda: ops.exp(exponent + log_quotient(rate, growth)))

    def _log_hazard(self, x: Value) -> Value:
        return ops.log(self.rate) + self.growth * x

    def _quantile(self, p: Value) -> Value:
        return scaled_log1p(-ops.log1p(-p), self.rate, self.growth)

    def _inverse_survival_function(self, p: Value) -> Value:
        return scaled_log1p(-ops.log(p), self.rate, self.growth)

    def _mode(self) -> Value:
        return ops.maximum(log_quotient(self.growth, self.rate), 0) / self.growth

    def _entropy(self) -> Value:
        return 1 - self._log_hazard(self._mean())

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The best of many growths, each with the rate of greatest likelihood."""
        values = positive_part(data)
        rows, shares = order_statistics(values)
        log_top = log(values.max())
        growth = known_or(known, "growth", finite_exp(np.linspace(-2, 5.5, 40) - log_top))
        with np.errstate(all="ignore"):
            rate = finite_exp(np.log(growth) - np.log(shares @ np.expm1(growth * rows)))
        return likeliest(cls, values, known, growth=growth, rate=rate)
