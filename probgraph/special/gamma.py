"""The gamma function, its ratios, and differences of its logarithm that would cancel as written."""

import numpy as np
from scipy import special

from probgraph import ops
from probgraph.graph import Tensor, Value, elementwise, implements
from probgraph.special.definition import in_float64
from probgraph.special.kernels import remainders
from probgraph.special.kernels.branches import Floats, repair

# The gamma function overflows soon after this.
_LARGEST_ARGUMENT = 171
# The series of log Gamma(1 - t) from its second term on (DLMF 5.7.3), and how far it has 17 digits.
_ZETA_SERIES, _ZETA_SERIES_END = [float(special.zeta(n)) / n for n in range(2, 16)], 0.05


@elementwise
@in_float64
def stirling_error(x: Floats, *, order: int = 0) -> Floats:
    """log Gamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2, or its derivative of that order."""
    return remainders.stirling_error(x, order)


@stirling_error.vjp
def _stirling_error_vjp(g: Tensor, y: Tensor, x: Tensor, *, order: int = 0) -> Value:
    return ops.chain(g, stirling_error(x, order=order + 1))


@elementwise
@in_float64
def log_rising(x: Floats, step: Floats, *, order: int = 0) -> Floats:
    """log Gamma(x + step) - log Gamma(x), or its derivative of that order in x."""
    return remainders.log_rising(x, step, order)


@log_rising.vjp
def _log_rising_vjp(
    g: Tensor, y: Tensor, x: Tensor, step: Tensor, *, order: int = 0
) -> tuple[Value, Value]:
    by_step = ops.polygamma(order, x + step) if order else ops.digamma(x + step)
    return ops.chain(g, log_rising(x, step, order=order + 1)), ops.chain(g, by_step)


@implements(special.betaln)
@elementwise
@in_float64
def betaln(a: Floats, b: Floats) -> Floats:
    """log |B(a, b)| = log |Gamma(a) Gamma(b) / Gamma(a + b)|."""
    small, large = np.minimum(a, b), np.maximum(a, b)
    # SciPy's form loses up to six digits when one argument is much the larger.
    result = special.gammaln(small) - remainders.log_rising(large, small)
    return repair(result, (small <= 0) | (large == np.inf), special.betaln, a, b)


@betaln.vjp
def _betaln_vjp(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Value, Value]:
    return ops.chain(g, -log_rising(a, b, order=1)), ops.chain(g, -log_rising(b, a, order=1))


@implements(special.gamma)
@elementwise
@in_float64
def gamma(x: Floats) -> Floats:
    """Gamma(x), which is (x - 1)! at whole numbers."""
    return special.gamma(x)


gamma.vjp(lambda g, y, x: ops.chain(g, y * ops.digamma(x)))


@implements(special.beta)
@elementwise
@in_float64
def beta(a: Floats, b: Floats) -> Floats:
    """B(a, b) = Gamma(a) Gamma(b) / Gamma(a + b)."""
    # There SciPy goes through its own betaln.
    is_large = (a + b > _LARGEST_ARGUMENT) & (a > 0) & (b > 0)
    return repair(special.beta(a, b), is_large, lambda a, b: np.exp(betaln(a, b)), a, b)


def _times_digamma(y: Tensor, x: Tensor, a: Tensor, factor: Value = 1.0) -> Value:
    """y digamma(x) for x <= 1/2, where y = factor B(a, 1 - x) sin(pi x) / pi.

    By the reflection formula, which holds also at the poles, where this is zero times infinity.
    """
    x = ops.minimum(x, 0.5)  # Where it is not used, polygamma(1 - x) would take x steps.
    rest = beta(a, 1 - x) * factor
    return y * ops.digamma(1 - x) - ops.cos(np.pi * x) * rest


@beta.vjp
def _beta_vjp(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Value, Value]:
    total, low, high = a + b, ops.minimum(a, b), ops.maximum(b, a)
    by_total = _times_digamma(y, total, high, np.pi / ops.sin(np.pi * low))

    def slope(a: Tensor, b: Tensor) -> Tensor:
        usual = -y * log_rising(a, b, order=1)
        return ops.guard((low > 0) | (total > 0.5), usual, y * ops.digamma(a) - by_total)

    return ops.chain(g, slope(a, b)), ops.chain(g, slope(b, a))


@implements(special.binom)
@elementwise
@in_float64
def binom(n: Floats, k: Floats) -> Floats:
    """Gamma(n + 1) / (Gamma(k + 1) Gamma(n - k + 1)), which is NaN at a negative whole n."""
    return special.binom(n, k)


@binom.vjp
def _binom_vjp(g: Tensor, y: Tensor, n: Tensor, k: Tensor) -> tuple[Value, Value]:
    def by_divisor(x: Tensor) -> Tensor:
        return ops.guard(x > 0.5, y * ops.digamma(ops.maximum(x, 0.5)), _times_digamma(y, x, n + 1))

    other = n - k + 1
    by_other = by_divisor(other)
    usual = y * log_rising(ops.maximum(other, 0.5), k, order=1)
    by_n = ops.guard(other > 0.5, usual, y * ops.digamma(n + 1) - by_other)
    return ops.chain(g, by_n), ops.chain(g, by_other - by_divisor(k + 1))


def log_gamma_slope(t: Value) -> Value:
    """log Gamma(1 - t) / t, which is Euler's constant at zero.

    Gamma(1 - t) is the mean of E^-t for an exponential draw E, as the laws of extremes need it.
    """
    return np.euler_gamma + t * _log_gamma_curvature(t)


def variance_exponent(t: Value) -> Value:
    """The c for which the variance of E^-t is expm1(c t^2) times its squared mean."""
    return 4 * _log_gamma_curvature(2 * t) - 2 * _log_gamma_curvature(t)


def _log_gamma_curvature(t: Value) -> Value:
    """(log_gamma_slope(t) - Euler's constant) / t."""
    series: Value = 0.0
    for coefficient in reversed(_ZETA_SERIES):
        series = series * t + coefficient
    closed = (ops.lgamma(1 - t) / t - np.euler_gamma) / t
    return ops.where(ops.abs(t) < _ZETA_SERIES_END, series, closed)
