"""The generalized Pareto law."""

from math import inf
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import LOCATION, SCALE, TAIL_INDEX, Listing
from probgraph.distributions.masking import unless
from probgraph.distributions.univariate.guesses import median_and_spread, positive_part, typical
from probgraph.graph import Array, Value
from probgraph.graph.floats import ROOT_OF_UNDERFLOW
from probgraph.parameters import Field, Interval, Traits, parameter, positive, real
from probgraph.special.box_cox import scaled_expm1, scaled_log1p
from probgraph.special.logarithms import LOG_2, log_quotient


class GeneralizedPareto(Distribution):
    """The survival function (1 + c z)^(-1 / c), for z = (x - loc) / scale >= 0.

    Here c = concentration. The tail is heavy for `c > 0`, exponential at 0, and ends for `c < 0`.
    """

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    concentration: Field = parameter(real)
    traits = Traits(irregular_below={"concentration": -0.5}, unbounded_below={"concentration": -1})
    _listing = Listing(
        {"loc": LOCATION, "scale": SCALE, "concentration": TAIL_INDEX},
        to_scipy=lambda stats, loc, scale, concentration: stats.genpareto(
            concentration, loc, scale
        ),
        from_scipy={"genpareto": lambda c: GeneralizedPareto(0.0, 1.0, c)},
    )

    @property
    def support(self) -> Interval:
        """From `loc` up, and for a negative concentration as far as loc - scale / concentration."""
        c = self.concentration
        return Interval(self.loc, ops.where(c < 0, self.loc - ops.divide(self.scale, c), inf))

    def _cumulative_hazard(self, x: Value) -> Value:
        return scaled_log1p(x - self.loc, self.scale, self.concentration)

    def _log_prob(self, x: Value) -> Value:
        # `chain` keeps the top of the support in the uniform law that c = -1 gives.
        return -ops.chain(1 + self.concentration, self._cumulative_hazard(x)) - ops.log(self.scale)

    def _log_cdf(self, x: Value) -> Value:
        gap, usual = x - self.loc, special.log1mexp(self._log_survival_function(x))
        # Close to loc the cdf is z, which may underflow.
        is_ordinary = gap / self.scale > ROOT_OF_UNDERFLOW
        return unless(is_ordinary, usual, lambda: log_quotient(gap, self.scale))

    def _log_survival_function(self, x: Value) -> Value:
        return -self._cumulative_hazard(x)

    def _log_hazard(self, x: Value) -> Value:
        return -ops.chain(self.concentration, self._cumulative_hazard(x)) - ops.log(self.scale)

    def _quantile(self, p: Value) -> Value:
        return self.loc + self.scale * scaled_expm1(-ops.log1p(-p), self.concentration)

    def _inverse_survival_function(self, p: Value) -> Value:
        return self.loc + self.scale * scaled_expm1(-ops.log(p), self.concentration)

    def _mean(self) -> Value:
        c = self.concentration
        return ops.where(c < 1, self.loc + self.scale / (1 - c), inf)

    def _variance(self) -> Value:
        c = self.concentration
        return ops.where(c < 0.5, ops.square(self.scale / (1 - c)) / (1 - 2 * c), inf)

    def _mode(self) -> Value:
        return ops.where(self.concentration < -1, self.support.high, self.loc)

    def _entropy(self) -> Value:
        return ops.log(self.scale) + self.concentration + 1

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match two quantiles of the excess over `loc`, which if unknown is just below the data."""
        least = float(np.min(data))
        margin = max(median_and_spread(data)[1] / data.size, np.spacing(abs(least)))
        loc = known.get("loc", least - margin)
        excess = positive_part(np.asarray(data - loc))
        median, upper = np.quantile(excess, [0.5, 0.75])
        c = float(np.clip(np.log2(max(upper / median - 1, 0.1)), -0.45, 3))
        c = typical(known.get("concentration", c))
        return cls(loc, max(median / scaled_expm1(LOG_2, c), -1.05 * c * excess.max()), c)
