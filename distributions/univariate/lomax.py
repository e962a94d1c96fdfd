"""The Lomax law, which is Pareto's of the second kind."""

from math import inf
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import SCALE, Listing, Range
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
from probgraph.special.logarithms import log_quotient


class Lomax(Distribution):
    """The survival function (1 + x / scale)^-concentration, for x >= 0."""

    concentration: Field = parameter(positive)
    scale: Field = parameter(positive)
    support = nonnegative
    traits = Traits(limits={("concentration", inf): "Exponential"})
    _listing = Listing(
        {"concentration": Range(0.5, 2.5, 40, wide=(0.3, 20)), "scale": SCALE},
        to_scipy=lambda stats, concentration, scale: stats.lomax(concentration, scale=scale),
        from_scipy={"lomax": lambda c: Lomax(c, 1.0)},
    )

    def _log_base(self, x: Value) -> Value:
        """log(1 + x / scale), also where the quotient overflows."""
        z = x / self.scale
        return unless(z < inf, ops.log1p(z), lambda: log_quotient(x, self.scale))

    def _log_prob(self, x: Value) -> Value:
        c = self.concentration
        return log_quotient(c, self.scale) - (c + 1) * self._log_base(x)

    def _log_cdf(self, x: Value) -> Value:
        def near_zero() -> Value:
            exponent = ops.log(self.concentration) + log_quotient(x, self.scale)
            return special.log1mexp_of_exp(exponent)

        usual = special.log1mexp(self._log_survival_function(x))
        return unless(x / self.scale > NEGLIGIBLE, usual, near_zero)

    def _log_survival_function(self, x: Value) -> Value:
        return -self.concentration * self._log_base(x)

    def _log_hazard(self, x: Value) -> Value:
        return log_quotient(self.concentration, self.scale) - self._log_base(x)

    def _quantile(self, p: Value) -> Value:
        return self.scale * ops.expm1(-ops.log1p(-p) / self.concentration)

    def _inverse_survival_function(self, p: Value) -> Value:
        return self.scale * ops.expm1(-ops.log(p) / self.concentration)

    def _mean(self) -> Value:
        return ops.where(self.concentration > 1, self.scale / (self.concentration - 1), inf)

    def _variance(self) -> Value:
        c = self.concentration
        return ops.where(c > 2, ops.square(self._mean()) * (c / (c - 2)), inf)

    def _mode(self) -> Value:
        return 0.0

    def _entropy(self) -> Value:
        return 1 + 1 / self.concentration + log_quotient(self.scale, self.concentration)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The best of many scales, each with the concentration of greatest likelihood."""
        values = positive_part(data)
        rows, shares = order_statistics(values)
        logs = np.log(rows)
        scale = known_or(known, "scale", finite_exp(np.linspace(logs[0, 0], logs[-1, 0] + 3, 40)))
        with np.errstate(all="ignore"):
            exposure = shares @ np.logaddexp(0, logs - np.log(scale))
            concentration = finite_exp(-np.log(exposure))
        return likeliest(cls, values, known, concentration=concentration, scale=scale)
