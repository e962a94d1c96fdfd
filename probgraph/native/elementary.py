"""Exponentials and logarithms of vectors of doubles, without branches and within 2 ulp.

A fused loop that calls the C library for each row is no quicker than NumPy. The reductions of the
argument are the usual ones, as in fdlibm, and the polynomials come from `mpmath.chebyfit`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from probgraph.graph.floats import LEAST_NORMAL
from probgraph.native.ir import FLOAT, INTEGER

# log(2) in two parts. The first has so few bits that its product with any exponent is exact.
_LOG_2_HIGH, _LOG_2_LOW = float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33")
_FRACTION_BITS, _BIAS = 52, 1023
# Adding this rounds a number to a whole one, which is then in the lowest bits of the sum.
_ROUNDER = 1.5 * 2.0**_FRACTION_BITS
# (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2, from the constant term up.
_EXP_REMAINDER = (
    *(0.5000000000000001, 0.16666666666666669, 0.041666666666624136, 0.008333333333330063),
    *(0.001388888891720967, 0.00019841269863050506, 2.4801521302241082e-05),
    *(2.7557268464831627e-06, 2.7620085455018414e-07, 2.510038319586702e-08),
)
# (2 atanh(s) - 2 s) / s^3 in powers of s^2, for |s| <= 3 - sqrt(8).
_ATANH_REMAINDER = (
    *(0.666666666666667, 0.3999999999989945, 0.28571428626001427, 0.22222211130560726),
    *(0.18182889433757515, 0.15331711346672997, 0.14616576421644387),
)


def _bits(x: float) -> int:
    return int(np.float64(x).view(INTEGER))


def _multiply_add(x: Any, y: Any, z: Any) -> Any:
    """x y + z, rounded once where the processor can."""
    return x.intrinsic("fmuladd", y, z)


def _polynomial(x: Any, coefficients: Sequence[Any]) -> Any:
    """By Estrin's scheme, whose steps wait for each other less than those of Horner's do."""
    if len(coefficients) == 1:
        return coefficients[0]
    pairs = zip(coefficients[::2], coefficients[1::2], strict=False)
    joined = [_multiply_add(x, high, low) for low, high in pairs]
    return _polynomial(x * x, [*joined, *coefficients[2 * len(joined) :]])


def _clipped(x: Any, low: float, high: float) -> Any:
    x = np.where(x < low, low, x)
    return np.where(x > high, high, x)


def _exp_parts(x: Any) -> tuple[Any, Any, Any, Any]:
    """a, b, r and q with exp(x) = a b (1 + r + q). Two powers of 2 can span every result."""
    # The lowest bits of these sums are the biased exponents of a and b together, and of a alone.
    both = _multiply_add(x, 1 / math.log(2), _ROUNDER + 2 * _BIAS)
    k = both - (_ROUNDER + 2 * _BIAS)
    half = _multiply_add(k, 0.5, _ROUNDER + _BIAS).view(INTEGER)
    r, low = _multiply_add(k, -_LOG_2_HIGH, x), k * -_LOG_2_LOW
    whole = r + low
    q = _multiply_add(whole * whole, _polynomial(whole, _EXP_REMAINDER), low)
    a, b = (
        n.apply(f"shl {n.type} {{0}}, {n.like(_FRACTION_BITS).name}", INTEGER).view(FLOAT)
        for n in (half, both.view(INTEGER) - half)
    )
    return a, b, r, q


def _exp(x: Any) -> Any:
    a, b, r, q = _exp_parts(_clipped(x, -746.0, 710.0))
    return (1 + (r + q)) * a * b


def _expm1(x: Any) -> Any:
    a, b, r, q = _exp_parts(_clipped(x, -40.0, 710.0))
    return np.where(x == 0, x, _multiply_add(q, a, _multiply_add(r, a, a - 1 / b)) * b)


def _logarithm(x: Any, exponent: Any, correction: Any) -> Any:
    """log(x) + exponent log(2) + correction, for a normal x and a tiny correction."""
    # x is 2^k (1 + f), with 1 + f between sqrt(1 / 2) and sqrt(2).
    shifted = x.view(INTEGER) + (_bits(1.0) - _bits(0.5**0.5))
    top = shifted.apply(f"lshr {shifted.type} {{0}}, {shifted.like(_FRACTION_BITS).name}", INTEGER)
    k = (top + _bits(_ROUNDER)).view(FLOAT) - (_ROUNDER + _BIAS - exponent)
    f = ((shifted & (2**_FRACTION_BITS - 1)) + _bits(0.5**0.5)).view(FLOAT) - 1
    # log(1 + f) = 2 atanh(s) = f - h + s (h + s^2 times the remainder).
    s, h = f / (2 + f), 0.5 * f * f
    rest = _multiply_add(s * s, _polynomial(s * s, _ATANH_REMAINDER), h)
    small = _multiply_add(s, rest, _multiply_add(k, _LOG_2_LOW, correction))
    return _multiply_add(k, _LOG_2_HIGH, f - (h - small))


def _log(x: Any) -> Any:
    is_subnormal = x < LEAST_NORMAL
    result = _logarithm(np.where(is_subnormal, x * 2.0**54, x), np.where(is_subnormal, -54.0, 0), 0)
    result = np.where(x < np.inf, result, x)
    return np.where(x <= 0, np.where(x == 0, -np.inf, np.nan), result)


def _log1p(x: Any) -> Any:
    u = 1 + x
    result = _logarithm(u, 0, (x - (u - 1)) * (1 / u))
    result = np.where((u < np.inf) & (u != 1), result, x)
    return np.where(u <= 0, np.where(u == 0, -np.inf, np.nan), result)


def _logaddexp(x: Any, y: Any) -> Any:
    return np.maximum(x, y) + _log1p(_exp(np.where(x == y, 0.0, -abs(x - y))))


FUNCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.exp: _exp,
    np.expm1: _expm1,
    np.log: _log,
    np.log1p: _log1p,
    np.logaddexp: _logaddexp,
}


class LogProduct(NamedTuple):
    """How to merge two arguments of a logarithm into the one that gives the sum.

    `times` gives that and a witness. A finite result is accurate if no witness was below `least`.
    """

    identity: float
    times: Callable[[Any, Any], tuple[Any, Any]]
    least: float


LOG_PRODUCTS: dict[Any, LogProduct] = {
    np.log: LogProduct(1.0, lambda x, y: (product := x * y, product), LEAST_NORMAL),
    # (1 + x) (1 + y) - 1, which keeps the digits of tiny terms if none is negative.
    np.log1p: LogProduct(0.0, lambda x, y: (_multiply_add(x, y, x + y), y), 0.0),
}
