"""Burr's law of type XII, also called Singh and Maddala's."""

from math import inf
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.listing import SCALE, Listing, Range
from probgraph.distributions.univariate.generalized_beta_prime import (
    BetaPrimeFormulas,
    matching_power_and_scale,
)
from probgraph.distributions.univariate.guesses import known_or, likeliest, positive_part
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, parameter, positive
from probgraph.special.definition import with_expansion
from probgraph.special.logarithms import log_product
from probgraph.special.tails import log_complement


class Burr(BetaPrimeFormulas):
    """Type XII: the survival function (1 + (x / scale)^power)^-concentration, for x >= 0."""

    power: Field = parameter(positive)
    concentration: Field = parameter(positive)
    scale: Field = parameter(positive)
    traits = Traits(limits={("concentration", inf): "Weibull", ("concentration", 0.0): "Pareto"})
    _listing = Listing(
        {
            "power": Range(0.7, 2.5, 20, wide=(0.5, 20)),
            "concentration": Range(0.5, 1.4, 40, wide=(0.2, 10)),
            "scale": SCALE,
        },
        to_scipy=lambda stats, power, concentration, scale: stats.burr12(
            power, concentration, scale=scale
        ),
        from_scipy={"burr12": lambda c, d: Burr(c, d, 1.0)},
    )

    def _shapes(self) -> tuple[Value, Value]:
        return 1.0, self.concentration

    def _log_prob_of_log(self, x: Value) -> Value:
        y, c = self._to_logit(x), self.concentration
        rise = ops.softplus(y)
        powers = with_expansion(ops.log_sigmoid(y) - c * rise, lambda: y - (c + 1) * rise)
        return powers + log_product(self.power, c)

    def _log_cdf(self, x: Value) -> Value:
        y = self._to_logit(x)
        return log_complement(self.concentration, -ops.softplus(y), ops.log_sigmoid(y))

    def _log_survival_function(self, x: Value) -> Value:
        return -self.concentration * ops.softplus(self._to_logit(x))

    def _log_hazard_of_log(self, x: Value) -> Value:
        return ops.log_sigmoid(self._to_logit(x)) + log_product(self.power, self.concentration)

    def _from_log_survival(self, log_p: Value) -> Value:
        log_root = log_p / self.concentration
        return self._from_logit(special.log1mexp(log_root) - log_root)

    def _quantile(self, p: Value) -> Value:
        return self._from_log_survival(ops.log1p(-p))

    def _inverse_survival_function(self, p: Value) -> Value:
        return self._from_log_survival(ops.log(p))

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The best of many concentrations, each matching the mean and variance of log(data)."""
        values, c = positive_part(data), known_or(known, "concentration", np.geomspace(0.1, 30, 16))
        rest = matching_power_and_scale(values, known, 1.0, c)
        return likeliest(cls, values, known, concentration=c, **rest)
