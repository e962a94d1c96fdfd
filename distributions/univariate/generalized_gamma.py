"""The generalized gamma law, in Prentice's form."""

from math import inf
from typing import Self

import numpy as np
import scipy.special

from probgraph import ops
from probgraph.distributions.listing import LOG_SCALE, Listing, Range
from probgraph.distributions.univariate.bases import PowerAtZero
from probgraph.distributions.univariate.guesses import (
    known_or,
    likeliest,
    mean_and_deviation,
    positive_part,
)
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, parameter, positive, real
from probgraph.special import log_gamma_law
from probgraph.special.box_cox import scaled_log1p

# With a smaller squared concentration, the law is log-normal to within rounding.
_LEAST_SQUARE = 1e-16


class GeneralizedGammaFormulas(PowerAtZero):
    """The law of exp(loc + scale W), for W in `log_gamma_law`, in any parametrisation."""

    def _scale_and_shape(self) -> tuple[Value, Value]:
        raise NotImplementedError

    def _centred_log(self, x: Value) -> Value:
        """log(x) - loc."""
        raise NotImplementedError

    def _from_centred_log(self, y: Value) -> Value:
        raise NotImplementedError

    def _standardize(self, x: Value) -> tuple[Value, Value]:
        """The matching point of W, and its shape."""
        scale, q = self._scale_and_shape()
        return self._centred_log(x) / scale, q

    def _leading_term(self) -> tuple[Value, Value]:
        scale, q = self._scale_and_shape()
        log_height = log_gamma_law.log_peak(q) + scale * scale - ops.log(scale)
        return ops.where(q > 0, ops.reciprocal(scale * q), inf), log_height + self._centred_log(1.0)

    def _log_prob_of_log(self, x: Value) -> Value:
        scale, _ = self._scale_and_shape()
        return log_gamma_law.log_density(*self._standardize(x)) - ops.log(scale)

    def _log_cdf(self, x: Value) -> Value:
        w, q = self._standardize(x)
        return log_gamma_law.log_upper_tail(-w, -q)

    def _log_survival_function(self, x: Value) -> Value:
        tail: Value = log_gamma_law.log_upper_tail(*self._standardize(x))
        return tail

    def _log_hazard_of_log(self, x: Value) -> Value:
        scale, _ = self._scale_and_shape()
        return log_gamma_law.log_hazard(*self._standardize(x)) - ops.log(scale)

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        scale, q = self._scale_and_shape()
        return self._from_centred_log(scale * log_gamma_law.rough_quantile(p, q, upper=upper))

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        scale, q = self._scale_and_shape()
        return self._from_centred_log(scale * log_gamma_law.draw(q, shape, source))

    def _mean(self) -> Value:
        return self._from_centred_log(log_gamma_law.log_moment(*self._scale_and_shape()))

    def _variance(self) -> Value:
        ratio = log_gamma_law.log_moment_ratio(*self._scale_and_shape())
        return ops.square(self._mean()) * ops.expm1(ratio)

    def _mode(self) -> Value:
        scale, q = self._scale_and_shape()
        peak = self._from_centred_log(scale * scaled_log1p(-scale, 1.0, q))
        return ops.where(scale * q < 1, peak, 0.0)

    def _entropy(self) -> Value:
        scale, q = self._scale_and_shape()
        mean_log = scale * log_gamma_law.mean(q) - self._centred_log(1.0)
        return log_gamma_law.entropy(q) + ops.log(scale) + mean_log


class GeneralizedGamma(GeneralizedGammaFormulas):
    """The law of exp(loc + scale log(q^2 G) / q), for q = concentration and G ~ Gamma(1 / q^2, 1).

    This is the form of Prentice (1974). It is LogNormal at q = 0, Weibull at 1, Frechet at -1, and
    Gamma at q = scale.
    """

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    concentration: Field = parameter(real)
    traits = Traits(
        limits={("concentration", -inf): "Pareto", ("concentration", inf): "a power law"}
    )
    _listing = Listing(
        {
            "loc": LOG_SCALE,
            "scale": Range(0.1, 0.5, 1.5, wide=(0.1, 3)),
            "concentration": Range(-2, 0.6, 2, wide=(-2, 3)),
        },
        from_scipy={"gengamma": lambda a, c: _from_stacy(a, c)},
    )

    def _scale_and_shape(self) -> tuple[Value, Value]:
        return self.scale, self.concentration

    def _centred_log(self, x: Value) -> Value:
        return ops.log(x) - self.loc

    def _from_centred_log(self, y: Value) -> Value:
        return ops.exp(self.loc + y)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The best of many concentrations, each matching the mean and variance of log(data)."""
        values = positive_part(data)
        mean, deviation = mean_and_deviation(np.log(values))
        q = known_or(known, "concentration", np.sinh(np.linspace(-2, 2, 20)))
        a = 1 / np.maximum(q * q, _LEAST_SQUARE)
        scale = known_or(known, "scale", deviation / np.sqrt(a * scipy.special.zeta(2, a)))
        loc = np.asarray(mean - scale * log_gamma_law.mean(q))
        return likeliest(cls, values, known, loc=loc, scale=scale, concentration=q)


def _from_stacy(a: Value, c: Value) -> GeneralizedGamma:
    """The law of G^(1 / c) for G ~ Gamma(a, 1)."""
    q = ops.sign(c) * ops.rsqrt(a)
    return GeneralizedGamma(ops.log(a) / c, q / c, q)
