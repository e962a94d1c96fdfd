"""The inverse gamma law."""

from math import inf
from typing import Self

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import SCALE, Listing, Range
from probgraph.distributions.univariate.gamma import gamma_shape_and_mean, log_gamma_entropy
from probgraph.distributions.univariate.guesses import positive_part
from probgraph.distributions.univariate.sampling import log_gamma_draw
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, parameter, positive
from probgraph.special.densities import log_poisson_mass
from probgraph.special.incomplete import gamma_quantile, log_gamma_tail
from probgraph.special.logarithms import log_quotient


class InverseGamma(Distribution):
    """The law of scale / Y for Y ~ Gamma(concentration, 1)."""

    concentration: Field = parameter(positive)
    scale: Field = parameter(positive)
    support = positive
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"concentration": Range(0.5, 4.5, 40, wide=(0.5, 50)), "scale": SCALE},
        to_scipy=lambda stats, concentration, scale: stats.invgamma(concentration, scale=scale),
        from_scipy={"invgamma": lambda a: InverseGamma(a, 1.0)},
    )

    def _log_prob(self, x: Value) -> Value:
        mass = log_poisson_mass(self.concentration, self.scale / x, log_quotient(self.scale, x))
        return mass + log_quotient(self.concentration, x)

    def _log_cdf(self, x: Value) -> Value:
        a, scale = self.concentration, self.scale
        return log_gamma_tail(a, scale / x, log_quotient(scale, x), upper=True)

    def _log_survival_function(self, x: Value) -> Value:
        a, scale = self.concentration, self.scale
        return log_gamma_tail(a, scale / x, log_quotient(scale, x), upper=False)

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        return self.scale / gamma_quantile(self.concentration, p, upper=not upper)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return ops.exp(ops.log(self.scale) - log_gamma_draw(self.concentration, shape, source))

    def _mean(self) -> Value:
        return ops.where(self.concentration > 1, self.scale / (self.concentration - 1), inf)

    def _variance(self) -> Value:
        a = self.concentration
        return ops.where(a > 2, ops.square(self._mean()) / (a - 2), inf)

    def _mode(self) -> Value:
        return self.scale / (self.concentration + 1)

    def _entropy(self) -> Value:
        a = self.concentration
        return log_gamma_entropy(a) - ops.digamma(a) + ops.log(self.scale)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood."""
        shape, mean = gamma_shape_and_mean(1 / positive_part(data))
        return cls(shape, shape / mean)
