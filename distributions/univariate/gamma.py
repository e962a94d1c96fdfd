"""The gamma law."""

from math import log, sqrt
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import scipy.special

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import RATE, Listing, Range
from probgraph.distributions.univariate.guesses import mean_and_deviation, positive_part
from probgraph.distributions.univariate.sampling import log_gamma_draw
from probgraph.graph import Array, Value, ValueLike
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, nonnegative, parameter, positive, renamed
from probgraph.special.densities import log_gamma_density
from probgraph.special.gamma import stirling_error
from probgraph.special.incomplete import gamma_quantile, log_gamma_tail
from probgraph.special.kernels.remainders import HALF_LOG_2PI
from probgraph.special.logarithms import log_product

# Rounding may be most of a smaller log(mean) - mean(log), and the law is then close to normal.
_LEAST_GAP = 1e-6


class GammaFormulas(Distribution):
    """The formulas of the gamma law, for any parametrisation of it."""

    support = nonnegative

    def _shape_and_rate(self) -> tuple[Value, Value]:
        raise NotImplementedError

    def _log_prob(self, x: Value) -> Value:
        return log_gamma_density(*self._shape_and_rate(), x)

    def _log_cdf(self, x: Value) -> Value:
        a, rate = self._shape_and_rate()
        return log_gamma_tail(a, rate * x, log_product(rate, x), upper=False)

    def _log_survival_function(self, x: Value) -> Value:
        a, rate = self._shape_and_rate()
        return log_gamma_tail(a, rate * x, log_product(rate, x), upper=True)

    def _log_hazard(self, x: Value) -> Value:
        a, rate = self._shape_and_rate()
        z = rate * x
        # Far out, density and survival cancel, and their ratio is a short series (DLMF 8.11.2).
        series: Value = 0.0
        for n in range(8, 0, -1):
            series = (a - n) / z * (1 + series)
        far = ops.log(rate) - ops.log1p(series)
        return ops.where(z > 100 * (a + 8), far, super()._log_hazard(x))

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        a, rate = self._shape_and_rate()
        return gamma_quantile(a, p, upper=upper) / rate

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        a, rate = self._shape_and_rate()
        return ops.exp(log_gamma_draw(a, shape, source) - ops.log(rate))

    def _mean(self) -> Value:
        a, rate = self._shape_and_rate()
        return a / rate

    def _variance(self) -> Value:
        a, rate = self._shape_and_rate()
        return a / rate / rate

    def _mode(self) -> Value:
        a, rate = self._shape_and_rate()
        return ops.maximum(a - 1, 0) / rate

    def _entropy(self) -> Value:
        a, rate = self._shape_and_rate()
        return log_gamma_entropy(a) + ops.digamma(a) - ops.log(rate)


class Gamma(GammaFormulas):
    """The density rate^a x^(a - 1) exp(-rate x) / Gamma(a), for x >= 0 and a = concentration.

    Examples:
        >>> law = dist.Gamma(concentration=3.0, rate=2.0)
        >>> print(law.mean(), law.variance())
        1.5 0.75
    """

    concentration: Field = parameter(positive)
    rate: Field = parameter(positive)
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"concentration": Range(0.5, 4.5, 40, wide=(0.2, 100)), "rate": RATE},
        to_scipy=lambda stats, concentration, rate: stats.gamma(concentration, scale=1 / rate),
        from_scipy={"gamma": lambda a: Gamma(a, 1.0)},
    )

    def _shape_and_rate(self) -> tuple[Value, Value]:
        return self.concentration, self.rate

    @classmethod
    def _parametrisations(cls) -> list[type[Distribution]]:
        return [GammaByMean] if cls is Gamma else []

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood."""
        shape, mean = gamma_shape_and_mean(positive_part(data))
        return cls(shape, shape / mean)


class GammaByMean(Gamma):
    """The gamma law with rate = concentration / mean."""

    mean_value: Field = renamed(positive, name="mean")
    traits = Traits(single_peak=True)

    if TYPE_CHECKING:

        def __init__(self, concentration: ValueLike, mean_value: ValueLike) -> None: ...

    else:
        # Declaring an inherited field as a class variable takes it out of the constructor.
        rate: ClassVar = property(lambda self: self.concentration / self.mean_value)

    def _mean(self) -> Value:
        return self.mean_value

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood."""
        return cls(*gamma_shape_and_mean(positive_part(data)))


def log_gamma_entropy(a: Value) -> Value:
    """The entropy of the logarithm of a Gamma(a) draw: a + log Gamma(a) - a digamma(a)."""
    remainder = stirling_error(a) - a * stirling_error(a, order=1)
    return HALF_LOG_2PI + 0.5 - 0.5 * ops.log(a) + remainder


def gamma_shape_and_mean(data: Array) -> tuple[float, float]:
    """For positive data, the shape of greatest likelihood (Minka, 2002), and the mean."""
    mean, deviation = mean_and_deviation(data)
    gap = log(mean) - float(np.log(data).sum()) / data.size
    if gap < _LEAST_GAP:
        return (mean / deviation) ** 2, mean
    shape = (3 - gap + sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(2):  # That is right to 1.5%, and each of Newton's steps doubles the digits.
        excess = log(shape) - scipy.special.digamma(shape) - gap
        shape /= 1 + excess / (1 - shape * scipy.special.zeta(2, shape))
    return shape, mean
