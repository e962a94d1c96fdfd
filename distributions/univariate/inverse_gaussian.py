"""The inverse Gaussian, or Wald, law."""

from math import inf
from typing import Self

import numpy as np
import scipy.special

from probgraph import ops, special
from probgraph.distributions.listing import SCALE, Listing, Range
from probgraph.distributions.univariate.bases import PairedTails
from probgraph.distributions.univariate.guesses import mean_and_deviation, positive_part
from probgraph.graph import Array, Tensor, Value, elementwise
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, parameter, positive
from probgraph.special.definition import in_float64
from probgraph.special.kernels.branches import Floats, piecewise
from probgraph.special.kernels.remainders import HALF_LOG_2PI, polynomial
from probgraph.special.normal import (
    log_hazard_rise,
    log_normal_density,
    log_normal_hazard,
    normal_quantile,
)

# A smaller squared relative spread is rounding, and the data are constant.
_LEAST_EXCESS = 1e-30


class InverseGaussian(PairedTails):
    """The density sqrt(c / (2 pi x^3)) exp(-c (x - loc)^2 / (2 loc^2 x)), for x > 0.

    The mean is loc and the variance loc^3 / c, where c = concentration.
    """

    loc: Field = parameter(positive)
    concentration: Field = parameter(positive)
    support = positive
    traits = Traits(limits={("loc", inf): "Levy"}, single_peak=True)
    _listing = Listing(
        {"loc": SCALE, "concentration": Range(0.5, 4.5, 40, wide=(0.3, 30), power=1)},
        to_scipy=lambda stats, loc, concentration: stats.invgauss(
            loc / concentration, scale=concentration
        ),
        from_scipy={"invgauss": lambda mu: InverseGaussian(mu, 1.0)},
    )

    def _deviate(self, x: Value) -> tuple[Value, Value]:
        """The z for which the density falls as exp(-z^2 / 2), and w = sqrt(concentration / x)."""
        w = ops.sqrt(self.concentration) / ops.sqrt(x)
        return w * ((x - self.loc) / self.loc), w

    def _log_prob(self, x: Value) -> Value:
        z, _ = self._deviate(x)
        return log_normal_density(z) + 0.5 * ops.log(self.concentration) - 1.5 * ops.log(x)

    def _log_tails(self, x: Value) -> tuple[Value, Value]:
        """With the normal hazard h, the cdf is Phi(z) + phi(z) / h(z + 2 w)."""
        z, w = self._deviate(x)
        log_share = log_normal_hazard(-z) - log_normal_hazard(z + 2 * w)
        lower = special.log_ndtr(z) + ops.softplus(log_share)
        lower = ops.guard(z > -inf, lower, -inf)
        return lower, special.log_ndtr(-z) + special.log1mexp(-log_hazard_rise(z, 2 * w))

    def _log_hazard(self, x: Value) -> Value:
        z, w = self._deviate(x)
        kept = special.log1mexp(-log_hazard_rise(z, 2 * w))
        return log_normal_hazard(z) - kept + ops.log(w) - ops.log(x)

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        return self._point_at(normal_quantile(p, upper=upper))

    def _point_at(self, z: Value) -> Value:
        """The x whose deviate is z."""
        spread = ops.sqrt(self.loc / self.concentration)
        log_ratio = 2 * ops.asinh(z / 2 * spread)
        return self.loc * ops.exp(log_ratio)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        # Michael, Schucany and Haas (1976): choose between the two points with a given z^2.
        z = ops.abs(source.normal(shape))
        below, above = self._point_at(-z), self._point_at(z)
        x = ops.where(source.uniform(shape) * (self.loc + below) < self.loc, below, above)
        return _following(ops.stop_gradient(x), self.loc, self.concentration)

    def _mean(self) -> Value:
        return self.loc

    def _variance(self) -> Value:
        return ops.square(self.loc) * (self.loc / self.concentration)

    def _mode(self) -> Value:
        ratio = 1.5 * self.loc / self.concentration
        return self.loc / (ops.hypot(1, ratio) + ratio)

    def _entropy(self) -> Value:
        ratio = self.concentration / self.loc
        normal = HALF_LOG_2PI + 0.5 + ops.log(self.loc) - 0.5 * ops.log(ratio)
        return normal - 1.5 * _scaled_exponential_integral(2 * ratio)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood."""
        data = positive_part(data)
        mean, deviation = mean_and_deviation(data)
        excess = float(np.mean((data - mean) / mean * ((data - mean) / data)))
        return cls(mean, mean / (excess if excess > _LEAST_EXCESS else (deviation / mean) ** 2))


@elementwise
def _following(draw: Array, loc: Array, concentration: Array) -> Array:
    """A draw that moves with the parameters so as to keep its cdf."""
    return np.where((loc > 0) & (concentration > 0), draw, np.nan)


@_following.vjp
def _following_vjp(
    g: Tensor, x: Tensor, _: Tensor, loc: Tensor, concentration: Tensor
) -> tuple[None, Value, Value]:
    w = ops.sqrt(concentration / x)
    log_hazard = log_normal_hazard(w * (x / loc + 1))
    by_loc = 2 * w * ops.square(x / loc) * ops.exp(-log_hazard)
    # Scaling both parameters scales the draw.
    return None, ops.chain(g, by_loc), ops.chain(g, (x - loc * by_loc) / concentration)


@elementwise
@in_float64
def _scaled_exponential_integral(x: Floats) -> Floats:
    """exp(x) E1(x), by its asymptotic series where the first factor overflows."""
    return piecewise(
        x < 700,
        lambda x: np.exp(x) * scipy.special.exp1(x),
        lambda x: polynomial([1, 1, 2, 6, 24, 120, 720, 5040], -1 / x) / x,
        x,
    )


@_scaled_exponential_integral.vjp
def _scaled_exponential_integral_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    return ops.chain(g, y - 1 / x)
