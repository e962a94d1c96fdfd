"""The standard normal cdf, its logarithm, inverse and hazard, and the error function's kin."""

from math import pi, sqrt

import numpy as np
from scipy import special

from probgraph import ops
from probgraph.graph import Tensor, Value, elementwise, implements
from probgraph.special.definition import in_float64
from probgraph.special.kernels.branches import Floats, piecewise, repair
from probgraph.special.kernels.remainders import HALF_LOG_2PI, unit_quadrature

SQRT_2 = sqrt(2)

_FRACTION_START = 8.0  # Beyond this, the hazard less x has lost two digits.
_FRACTION_DEPTH = 20  # Enough for 17 digits at the start, and more beyond it.
_SHORT_STEP = 0.02  # Over this share of max(|x|, 1), four nodes integrate the excess to rounding.


def log_normal_density(x: Value) -> Value:
    """The log density of the standard normal law."""
    return -0.5 * ops.square(x) - HALF_LOG_2PI


@implements(special.ndtr)
@elementwise
@in_float64
def ndtr(x: Floats) -> Floats:
    """The cdf of the standard normal law."""
    return special.ndtr(x)


ndtr.native(special.ndtr)


@ndtr.vjp
def _ndtr_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    return ops.chain(g, ops.exp(log_normal_density(x)))


@implements(special.log_ndtr)
@elementwise
@in_float64
def log_ndtr(x: Floats) -> Floats:
    """The log cdf of the standard normal law."""
    return special.log_ndtr(x)


log_ndtr.native(special.log_ndtr)


@log_ndtr.vjp
def _log_ndtr_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    # Not exp(log density - y), which loses as many digits as x^2 has.
    return ops.chain(g, normal_hazard(-x))


@implements(special.ndtri)
@elementwise
@in_float64
def ndtri(p: Floats) -> Floats:
    """The quantile function of the standard normal law."""
    return special.ndtri(p)


ndtri.native(special.ndtri)


@ndtri.vjp
def _ndtri_vjp(g: Tensor, y: Tensor, p: Tensor) -> Value:
    return ops.chain(g, ops.exp(-log_normal_density(y)))


def normal_quantile(p: Value, *, upper: bool) -> Value:
    """The point with `p` in the lower or the `upper` tail of the standard normal law."""
    return -ndtri(p) if upper else ndtri(p)


implements(special.erfcinv)(lambda p: -ndtri(p / 2) / SQRT_2)


@implements(special.erfinv)
@elementwise
@in_float64
def erfinv(p: Floats) -> Floats:
    """The inverse of the error function."""
    return special.erfinv(p)


@erfinv.vjp
def _erfinv_vjp(g: Tensor, y: Tensor, p: Tensor) -> Value:
    return ops.chain(g, sqrt(pi) / 2 * ops.exp(ops.square(y)))


@implements(special.erfcx)
@elementwise
@in_float64
def erfcx(x: Floats) -> Floats:
    """The scaled complementary error function, exp(x^2) erfc(x)."""
    return special.erfcx(x)


erfcx.native(special.erfcx)


@erfcx.vjp
def _erfcx_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    # Equal to 2 x y - 2 / sqrt(pi), which cancels for large x.
    return ops.chain(g, -SQRT_2 * y * normal_excess(SQRT_2 * x))


@elementwise
@in_float64
def normal_hazard(x: Floats) -> Floats:
    """The density of the standard normal law over its survival function."""
    return _hazard(x)


@normal_hazard.vjp
def _normal_hazard_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    return ops.chain(g, ops.chain(y, _excess_given_hazard(x, y)))


@elementwise
@in_float64
def log_normal_hazard(x: Floats) -> Floats:
    """The logarithm of `normal_hazard`, also where that underflows."""
    return piecewise(
        x < -10, lambda x: -0.5 * x * x - HALF_LOG_2PI, lambda x: np.log(_hazard(x)), x
    )


@log_normal_hazard.vjp
def _log_normal_hazard_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    return ops.chain(g, normal_excess(x))


def log_hazard_rise(x: Value, step: Value) -> Value:
    """log h(x + step) - log h(x), for the normal hazard h and a positive step.

    Where the two would cancel, it is the integral of the derivative.
    """
    nodes, weights = unit_quadrature(4)
    slopes = [
        weight * normal_excess(x + node * step) for node, weight in zip(nodes, weights, strict=True)
    ]
    difference = log_normal_hazard(x + step) - log_normal_hazard(x)
    is_short = step < _SHORT_STEP * ops.maximum(ops.abs(x), 1)
    return ops.where(is_short, step * sum(slopes), difference)


def normal_excess(x: Value) -> Value:
    """The mean of Z - x given Z > x, for a standard normal Z."""
    return _excess_given_hazard(x, normal_hazard(x))


@elementwise
@in_float64
def _excess_given_hazard(x: Floats, hazard: Floats) -> Floats:
    def laplace_fraction(x: Floats) -> Floats:
        result = np.zeros_like(x)
        for n in range(_FRACTION_DEPTH, 0, -1):
            result = n / (x + result)
        return result

    return repair(hazard - x, x > _FRACTION_START, laplace_fraction, x)


@_excess_given_hazard.vjp
def _excess_vjp(g: Tensor, y: Tensor, x: Tensor, hazard: Tensor) -> tuple[Value, None]:
    # The hazard is a function of x, so the whole derivative is given to x.
    return ops.chain(g, hazard * y - 1), None


def _hazard(x: Floats) -> Floats:
    return sqrt(2 / pi) / special.erfcx(x / SQRT_2)
