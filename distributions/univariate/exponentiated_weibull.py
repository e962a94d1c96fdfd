"""The exponentiated Weibull law."""

from math import inf
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import SCALE, Listing, Range
from probgraph.distributions.univariate.bases import PowerAtZero
from probgraph.distributions.univariate.guesses import (
    finite_exp,
    known_or,
    likeliest,
    mean_and_deviation,
    order_statistics,
    positive_part,
)
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, parameter, positive
from probgraph.special.definition import with_expansion
from probgraph.special.log_gamma_law import exp_remainder
from probgraph.special.logarithms import LOG_NEGLIGIBLE, log_product, log_quotient
from probgraph.special.tails import log_complement, log_cumulative_hazard, log_logit_hazard

_NEWTON_STEPS = 14  # From the start used below, enough for any parameters.


class ExponentiatedWeibull(PowerAtZero):
    """The cdf (1 - exp(-(x / scale)^concentration))^exponent, for x >= 0."""

    concentration: Field = parameter(positive)
    scale: Field = parameter(positive)
    exponent: Field = parameter(positive)
    traits = Traits(limits={("exponent", inf): "Frechet", ("exponent", 0.0): "a power law"})
    _listing = Listing(
        {
            "concentration": Range(0.5, 1.7, 20, wide=(0.4, 10)),
            "scale": SCALE,
            "exponent": Range(0.3, 1.4, 20, wide=(0.2, 10)),
        },
        to_scipy=lambda stats, concentration, scale, exponent: stats.exponweib(
            exponent, concentration, scale=scale
        ),
        from_scipy={"exponweib": lambda a, c: ExponentiatedWeibull(c, 1.0, a)},
    )

    def _weibull(self, x: Value) -> tuple[Value, Value, Value]:
        """For an exponent of 1: the logarithms of the cumulative hazard and of both tails."""
        y = self.concentration * log_quotient(x, self.scale)
        return y, special.log1mexp_of_exp(y), -ops.exp(y)

    def _leading_term(self) -> tuple[Value, Value]:
        return self.concentration * self.exponent, -ops.log(self.scale)

    def _log_prob_of_log(self, x: Value) -> Value:
        (y, log_p, log_q), exponent = self._weibull(x), self.exponent
        careful = ops.guard(y < inf, _log_logit_slope(y, log_p) + exponent * log_p + log_q, -inf)
        powers = with_expansion(
            careful, lambda: y + (exponent - 1) * special.log1mexp(log_q) + log_q
        )
        return powers + log_product(self.concentration, exponent)

    def _log_cdf(self, x: Value) -> Value:
        return self.exponent * self._weibull(x)[1]

    def _log_survival_function(self, x: Value) -> Value:
        return log_complement(self.exponent, *self._weibull(x)[1:])

    def _log_hazard_of_log(self, x: Value) -> Value:
        y, log_p, log_q = self._weibull(x)
        hazard = _log_logit_slope(y, log_p) + log_logit_hazard(self.exponent, log_p, log_q)
        return hazard + ops.log(self.concentration)

    def _from_log_cdf(self, log_p: Value) -> Value:
        y = log_cumulative_hazard(log_p / self.exponent)
        return self.scale * ops.exp(y / self.concentration)

    def _quantile(self, p: Value) -> Value:
        return self._from_log_cdf(ops.log(p))

    def _inverse_survival_function(self, p: Value) -> Value:
        return self._from_log_cdf(ops.log1p(-p))

    def _mean(self) -> Value:
        # With a scale of 1 the quadrature cannot run out of floats on account of the units.
        return self.scale * Distribution._mean(self.with_parameters({"scale": 1.0}))

    def _variance(self) -> Value:
        unit = self.with_parameters({"scale": 1.0})
        return self.scale * (self.scale * Distribution._variance(unit))

    def _mode(self) -> Value:
        # There h = (x / scale)^k solves h + 1 / k - 1 = (exponent - 1) h / expm1(h).
        k, exponent = self.concentration, self.exponent
        h = ops.maximum(log_quotient(exponent, 1 + 1 / k), 0)
        for remaining in range(_NEWTON_STEPS, 0, -1):
            # At the root, two steps give the first three derivatives.
            h = ops.stop_gradient(h) if remaining == 2 else h
            share = special.exprel(-h)
            pull = (exponent - 1) * ops.exp(-h) / share
            decay = exp_remainder(-1.0, h, terms=2) / share
            h = h + (pull + (1 - 1 / k) - h) / (1 + pull * decay)
        return ops.where(k * exponent > 1, self.scale * ops.maximum(h, 0) ** (1 / k), 0.0)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The best of many exponents, each matching the mean and variance of log(data)."""
        values = positive_part(data)
        mean, deviation = mean_and_deviation(np.log(values))
        exponent = known_or(known, "exponent", np.geomspace(0.1, 100, 16))
        levels, shares = order_statistics((np.arange(1000) + 0.5) / 1000)
        with np.errstate(all="ignore"):
            y = np.asarray(log_cumulative_hazard(np.log(levels) / exponent))
        centre = shares @ y
        power = known_or(known, "concentration", np.sqrt(shares @ (y - centre) ** 2) / deviation)
        scale = finite_exp(mean - centre / power)
        return likeliest(cls, values, known, concentration=power, scale=scale, exponent=exponent)


def _log_logit_slope(y: Value, log_p: Value) -> Value:
    """The logarithm of the derivative in y of the logit of p = 1 - exp(-exp(y))."""
    # Far to the left the two are equal, and their slopes would swamp that of a small exponent.
    return ops.where(y < LOG_NEGLIGIBLE, 0.0, y - log_p)
