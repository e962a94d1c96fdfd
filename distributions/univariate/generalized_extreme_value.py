"""The generalized extreme value law."""

from math import inf, log
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.listing import LOCATION, SCALE, TAIL_INDEX, Listing
from probgraph.distributions.univariate.bases import TailIndexed
from probgraph.distributions.univariate.guesses import typical
from probgraph.distributions.univariate.gumbel import gumbel_loc_and_scale, gumbel_log_hazard
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, parameter, positive, real
from probgraph.special.box_cox import scaled_expm1
from probgraph.special.gamma import log_gamma_slope, variance_exponent


class GeneralizedExtremeValue(TailIndexed):
    """The cdf exp(-(1 + c z)^(-1 / c)), for z = (x - loc) / scale and c = concentration.

    The upper tail is heavy for `c > 0` and ends for `c < 0`. At c = 0 the law is Gumbel's.
    SciPy's `genextreme` has the opposite sign of c.

    Examples:
        >>> floods = dist.GeneralizedExtremeValue(loc=100.0, scale=20.0, concentration=0.1)
        >>> floods.inverse_survival_function([1 / 10, 1 / 100]).round(1)
        array([150.5, 216.8])
    """

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    concentration: Field = parameter(real)
    traits = Traits(irregular_below={"concentration": -0.5}, unbounded_below={"concentration": -1})
    _listing = Listing(
        {"loc": LOCATION, "scale": SCALE, "concentration": TAIL_INDEX},
        to_scipy=lambda stats, loc, scale, concentration: stats.genextreme(
            -concentration, loc, scale
        ),
        from_scipy={"genextreme": lambda c: GeneralizedExtremeValue(0.0, 1.0, -c)},
    )

    def _log_prob(self, x: Value) -> Value:
        y = self._to_standard(x)
        density = -ops.chain(1 + self.concentration, y) - ops.exp(-y) - ops.log(self.scale)
        return ops.guard(y > -inf, density, -inf)

    def _log_cdf(self, x: Value) -> Value:
        return -ops.exp(-self._to_standard(x))

    def _log_survival_function(self, x: Value) -> Value:
        return special.log1mexp_of_exp(-self._to_standard(x))

    def _log_hazard(self, x: Value) -> Value:
        y = self._to_standard(x)
        hazard = gumbel_log_hazard(y) - ops.chain(self.concentration, y) - ops.log(self.scale)
        return ops.guard(y > -inf, hazard, -inf)

    def _quantile(self, p: Value) -> Value:
        return self._from_standard(-ops.log(-ops.log(p)))

    def _inverse_survival_function(self, p: Value) -> Value:
        return self._from_standard(-ops.log(-ops.log1p(-p)))

    def _mean(self) -> Value:
        c = self.concentration
        return ops.where(c < 1, self._from_standard(log_gamma_slope(c)), inf)

    def _variance(self) -> Value:
        c = self.concentration
        relative = scaled_expm1(variance_exponent(c), ops.square(c))
        finite = ops.square(self.scale * ops.exp(ops.lgamma(1 - c))) * relative
        return ops.where(c < 0.5, finite, inf)

    def _mode(self) -> Value:
        c = self.concentration
        return ops.where(c > -1, self._from_standard(-ops.log1p(c)), self.support.high)

    def _entropy(self) -> Value:
        return ops.log(self.scale) + np.euler_gamma * (1 + self.concentration) + 1

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match three quantiles, with the end of the support kept well away from the data."""
        # These quantiles lie at -1, 0.5 and 2 on the Gumbel scale.
        low, middle, high = np.quantile(data, np.exp(-np.exp([1.0, -0.5, -2.0])))
        if low < middle < high:
            c = float(np.clip(log((high - middle) / (middle - low)) / 1.5, -0.45, 3))
            scale = (middle - low) / (scaled_expm1(0.5, c) - scaled_expm1(-1.0, c))
            loc = middle - scale * scaled_expm1(0.5, c)
        else:
            c, (loc, scale) = 0.0, gumbel_loc_and_scale(data)
        c = typical(known.get("concentration", c))
        # Widen the law until no point is further out than one draw in 10 n would be.
        lowest = scaled_expm1(-log(log(10 * data.size)), c)
        highest = -0.95 / c if c < 0 else inf
        return cls(loc, max(scale, (data.min() - loc) / lowest, (data.max() - loc) / highest), c)
