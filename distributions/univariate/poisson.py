"""The Poisson law."""

from typing import Self

from probgraph import ops
from probgraph.distributions.listing import Listing, Range
from probgraph.distributions.univariate.counts import CountDistribution, once_per_count
from probgraph.distributions.univariate.guesses import positive_mean
from probgraph.distributions.univariate.sampling import poisson_draw
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import (
    OptionalField,
    Traits,
    alternative,
    nonnegative,
    nonnegative_integers,
    parameter,
    real,
)
from probgraph.special.densities import log_poisson_mass
from probgraph.special.incomplete import log_gamma_tail


class Poisson(CountDistribution):
    """The mass rate^k exp(-rate) / k! at k = 0, 1, 2, ...

    Pass exactly one of `rate` and `log_rate`.

    Examples:
        >>> dist.Poisson(rate=2.0).prob([0, 1, 2]).round(3)
        array([0.135, 0.271, 0.271])
        >>> print(dist.Poisson(log_rate=0.0).mean())
        1.0
    """

    rate: OptionalField = parameter(nonnegative, default=None)
    log_rate: OptionalField = alternative(real, to="rate", default=None, kw_only=True)
    support = nonnegative_integers
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"rate": Range(0.5, 4.5, 40, wide=(0.2, 1e6)), "log_rate": Range(-3, 0.7, 3)},
        to_scipy=lambda stats, rate: stats.poisson(rate),
        from_scipy={"poisson": lambda mu: Poisson(mu)},
    )

    def _rate_and_log(self) -> tuple[Value, Value]:
        if self.rate is not None:
            return self.rate, ops.log(self.rate)
        assert self.log_rate is not None
        return ops.exp(self.log_rate), self.log_rate

    @once_per_count
    def _log_prob(self, x: Value) -> Value:
        rate, log_rate = self._rate_and_log()
        return log_poisson_mass(x, rate, log_rate)

    @once_per_count
    def _log_cdf(self, x: Value) -> Value:
        rate, log_rate = self._rate_and_log()
        # The first form has a slope at a rate of zero, where the logarithm has none.
        return ops.where(x == 0, -rate, log_gamma_tail(x + 1, rate, log_rate, upper=True))

    @once_per_count
    def _log_survival_function(self, x: Value) -> Value:
        rate, log_rate = self._rate_and_log()
        return log_gamma_tail(x + 1, rate, log_rate, upper=False)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return poisson_draw(self._mean(), shape, source)

    def _mean(self) -> Value:
        return self._rate_and_log()[0]

    def _variance(self) -> Value:
        return self._mean()

    def _mode(self) -> Value:
        return ops.floor(self._mean())

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood, which is the mean, kept above zero."""
        return cls(positive_mean(data))
