"""Hosking's generalized logistic law."""

from math import inf, log
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.listing import LOCATION, SCALE, Listing, Range
from probgraph.distributions.univariate.bases import TailIndexed
from probgraph.distributions.univariate.guesses import matching_quantiles, typical
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, parameter, positive, real
from probgraph.special.box_cox import scaled_expm1
from probgraph.special.definition import with_expansion
from probgraph.special.gamma import log_gamma_slope, variance_exponent
from probgraph.special.logarithms import log_quotient


class GeneralizedLogistic(TailIndexed):
    """The cdf 1 / (1 + (1 + c z)^(-1 / c)), for z = (x - loc) / scale and c = concentration.

    The upper tail is heavy for `c > 0` and ends for `c < 0`; the lower does the reverse.
    At c = 0 the law is logistic. Hosking's k is -c, and SciPy's `genlogistic` is another family.
    """

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    concentration: Field = parameter(real)
    traits = Traits(
        irregular_below={"concentration": -0.5},
        unbounded_below={"concentration": -1},
        irregular_above={"concentration": 0.5},
        unbounded_above={"concentration": 1},
    )
    _listing = Listing(
        {"loc": LOCATION, "scale": SCALE, "concentration": Range(-0.8, 0.15, 0.8)},
    )

    def _log_prob(self, x: Value) -> Value:
        y, c = self._to_standard(x), self.concentration
        below = ops.chain(1 - c, y) - 2 * ops.softplus(y)
        above = -ops.chain(1 + c, y) - 2 * ops.softplus(-y)
        return with_expansion(ops.where(y < 0, below, above), lambda: below) - ops.log(self.scale)

    def _log_cdf(self, x: Value) -> Value:
        return -ops.softplus(-self._to_standard(x))

    def _log_survival_function(self, x: Value) -> Value:
        return -ops.softplus(self._to_standard(x))

    def _log_hazard(self, x: Value) -> Value:
        y, c = self._to_standard(x), self.concentration
        below, above = ops.chain(1 - c, y) - ops.softplus(y), -ops.chain(c, y) - ops.softplus(-y)
        return ops.where(y < 0, below, above) - ops.log(self.scale)

    def _quantile(self, p: Value) -> Value:
        return self._from_standard(log_quotient(p, 1 - p))

    def _inverse_survival_function(self, p: Value) -> Value:
        return self._from_standard(log_quotient(1 - p, p))

    def _standard_at_mean(self) -> Value:
        """log E[exp(c Y)] / c, where exp(Y) is a ratio of two exponential draws."""
        return log_gamma_slope(self.concentration) - log_gamma_slope(-self.concentration)

    def _mean(self) -> Value:
        c = self.concentration
        finite = self._from_standard(self._standard_at_mean())
        return ops.where(ops.abs(c) < 1, finite, ops.where(c > 0, inf, -inf))

    def _variance(self) -> Value:
        c = self.concentration
        relative = scaled_expm1(variance_exponent(c) + variance_exponent(-c), ops.square(c))
        finite = ops.square(self.scale * ops.exp(c * self._standard_at_mean())) * relative
        return ops.where(ops.abs(c) < 0.5, finite, inf)

    def _mode(self) -> Value:
        # That is the end of the support once the density has a pole there.
        c = self.concentration
        end = self.loc - ops.divide(self.scale, c)
        return ops.where(ops.abs(c) < 1, self._from_standard(-2 * ops.atanh(c)), end)

    def _entropy(self) -> Value:
        return ops.log(self.scale) + 2

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match quantiles for the likeliest shape whose support holds the data."""
        law = matching_quantiles(cls, data, known, concentration=np.arange(-9, 10) / 10)
        if np.isfinite(law.log_prob(data)).all():
            return law
        # The shape is known. Move the end beyond the data, by the parameter that is free.
        loc, scale, c = map(typical, law.parameters.values())
        nearest = float(data.min() if c > 0 else data.max())
        z = typical(scaled_expm1(-np.sign(c) * log(10 * data.size), c))
        if "scale" in known:
            return cls(nearest - scale * z, scale, c)
        return cls(loc, max(scale, (nearest - loc) / z), c)
