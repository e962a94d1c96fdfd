"""Kumaraswamy's law."""

from math import nan
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import Listing, Range
from probgraph.distributions.univariate.guesses import (
    finite_exp,
    known_or,
    likeliest,
    order_statistics,
)
from probgraph.graph import Array, Value
from probgraph.graph.floats import BELOW_ONE, NEAR_UNDERFLOW
from probgraph.parameters import Field, parameter, positive, unit_interval
from probgraph.special.gamma import log_rising
from probgraph.special.log_gamma_law import log_moment_ratio
from probgraph.special.logarithms import log_product
from probgraph.special.tails import log_complement


class Kumaraswamy(Distribution):
    """The cdf 1 - (1 - x^a)^b on `[0, 1]`.

    Here a = concentration1 and b = concentration0.
    """

    concentration1: Field = parameter(positive)
    concentration0: Field = parameter(positive)
    support = unit_interval
    _listing = Listing(
        {
            "concentration1": Range(0.5, 2.5, 40, wide=(0.3, 50)),
            "concentration0": Range(0.5, 4.5, 40, wide=(0.5, 1000)),
        }
    )

    def _log_power(self, x: Value) -> Value:
        return self.concentration1 * ops.log(x)

    def _log_density(self, x: Value, outer_power: Value) -> Value:
        """The logarithm of a b x^(a - 1) (1 - x^a)^outer_power, in which 0^0 is 1."""
        a, b = self.concentration1, self.concentration0
        outer = ops.chain(outer_power, special.log1mexp(self._log_power(x)))
        return log_product(a, b) + ops.xlogy(a - 1, x) + outer

    def _log_prob(self, x: Value) -> Value:
        return self._log_density(x, self.concentration0 - 1)

    def _log_cdf(self, x: Value) -> Value:
        log_power = self._log_power(x)
        return log_complement(self.concentration0, special.log1mexp(log_power), log_power)

    def _log_survival_function(self, x: Value) -> Value:
        return self.concentration0 * special.log1mexp(self._log_power(x))

    def _log_hazard(self, x: Value) -> Value:
        return self._log_density(x, -1.0)

    def _from_log_survival(self, log_p: Value) -> Value:
        return ops.exp(special.log1mexp(log_p / self.concentration0) / self.concentration1)

    def _quantile(self, p: Value) -> Value:
        return self._from_log_survival(ops.log1p(-p))

    def _inverse_survival_function(self, p: Value) -> Value:
        return self._from_log_survival(ops.log(p))

    def _mean(self) -> Value:
        b = self.concentration0
        return ops.exp(ops.log(b) + special.betaln(1 + 1 / self.concentration1, b))

    def _variance(self) -> Value:
        # X^a times an independent Gamma(1 + b) draw is exponential.
        t, q = 1 / self.concentration1, ops.rsqrt(1 + self.concentration0)
        ratio = ops.maximum(log_moment_ratio(t, 1.0) - log_moment_ratio(t * q, q), 0)
        return ops.exp(2 * ops.log(self._mean()) + ratio) * -ops.expm1(-ratio)

    def _mode(self) -> Value:
        # There is no single mode if the density is flat, or infinite at both ends.
        a, b = self.concentration1, self.concentration0
        end = ops.where((ops.maximum(a, b) < 1) | (a == b), nan, ops.where(a > b, 1.0, 0.0))
        log_power = -ops.log1p(a / (a - 1) * (b - 1))
        return ops.where(ops.minimum(a, b) > 1, ops.exp(log_power / a), end)

    def _entropy(self) -> Value:
        a, b = self.concentration1, self.concentration0
        return 1 - 1 / b + (1 - 1 / a) * log_rising(1.0, b, order=1) - log_product(a, b)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The best of many values of a, each with the b of greatest likelihood."""
        values = np.clip(np.asarray(data, np.float64), NEAR_UNDERFLOW, BELOW_ONE)
        rows, shares = order_statistics(values)
        logs = np.log(rows)
        a = known_or(known, "concentration1", np.geomspace(0.01, 300, 50) / -(shares @ logs))
        with np.errstate(all="ignore"):
            b = finite_exp(-np.log(-shares @ special.log1mexp(a * logs)))
        return likeliest(cls, values, known, concentration1=a, concentration0=b)
