"""The logistic law."""

from math import pi, sqrt
from typing import Self

from probgraph import ops
from probgraph.distributions.listing import LOCATION, SCALE, Listing
from probgraph.distributions.univariate.guesses import mean_and_deviation
from probgraph.distributions.univariate.location_scale import LocationScale
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, parameter, positive, real
from probgraph.special.definition import with_expansion
from probgraph.special.logarithms import log_quotient


class Logistic(LocationScale):
    """The cdf 1 / (1 + exp(-z)), for z = (x - loc) / scale."""

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    _is_symmetric = True
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"loc": LOCATION, "scale": SCALE},
        to_scipy=lambda stats, loc, scale: stats.logistic(loc, scale),
        from_scipy={"logistic": lambda: Logistic(0.0, 1.0)},
    )

    def _standard_log_prob(self, z: Value) -> Value:
        careful = -ops.softplus(-z) - ops.softplus(z)
        return with_expansion(careful, lambda: z - 2 * ops.softplus(z))

    def _standard_log_cdf(self, z: Value) -> Value:
        return -ops.softplus(-z)

    def _standard_log_survival_function(self, z: Value) -> Value:
        return -ops.softplus(z)

    def _standard_log_hazard(self, z: Value) -> Value:
        return self._standard_log_cdf(z)

    def _standard_quantile(self, p: Value) -> Value:
        return log_quotient(p, 1 - p)

    def _standard_variance(self) -> Value:
        return pi**2 / 3

    def _standard_entropy(self) -> Value:
        return 2.0

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean and standard deviation."""
        mean, deviation = mean_and_deviation(data)
        return cls(mean, deviation * (sqrt(3) / pi))
