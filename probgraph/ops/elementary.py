"""Powers, logarithms, trigonometry, and the gamma and error functions."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from probgraph.graph import Array, Op, Tensor, Value, ValueLike, composite, elementwise, implements
from probgraph.ops.arithmetic import chain, multiply, reciprocal, sqrt, square, ufunc
from probgraph.ops.logic import floating_dtype, guard

exp = ufunc(np.exp, "The exponential function.", lambda y, x: y)
expm1 = ufunc(np.expm1, "exp(x) - 1, accurate near 0.", lambda y, x: exp(x))
log = ufunc(np.log, "The natural logarithm.", lambda y, x: reciprocal(x))
log1p = ufunc(np.log1p, "log(1 + x), accurate near 0.", lambda y, x: reciprocal(1 + x))

pow: Op = ufunc(
    np.power,
    "x ** y.",
    lambda power, x, y: (chain(y, pow(x, y - 1)), chain(power, log(x))),
    name="pow",
)


@composite
def rsqrt(x: ValueLike) -> Value:
    """1 / sqrt(x)."""
    result: Value = reciprocal(sqrt(x))
    return result


xlogy = ufunc(
    special.xlogy,
    "x * log(y), and 0 where x is 0.",
    lambda _, x, y: (log(y), chain(x, reciprocal(y))),
)
xlogy.expansion(lambda x, y: x * log(y))

xlog1py = ufunc(
    special.xlog1py,
    "x * log(1 + y), and 0 where x is 0.",
    lambda _, x, y: (log1p(y), chain(x, reciprocal(1 + y))),
)
xlog1py.expansion(lambda x, y: x * log1p(y))


@implements(special.expit)
@elementwise(keeps_nan=True, is_native=True)
def sigmoid(x: Array) -> Array:
    """The logistic function, 1 / (1 + exp(-x))."""
    # Several times faster than scipy.special.expit, whose loop is not vectorised.
    result: Array = 1 / (1 + np.exp(-_floating(x)))
    return result


@sigmoid.vjp
def _sigmoid_vjp(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    # Not 1 - y, which rounds to zero from x = 37 up.
    return chain(g, y * sigmoid(-x))


@elementwise(keeps_nan=True, is_native=True)
def softplus(x: Array) -> Array:
    """log(1 + exp(x)), without overflow."""
    x = _floating(x)
    result: Array = np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    return result


softplus.vjp(lambda g, y, x: chain(g, sigmoid(x)))


@implements(special.log_expit)
@composite
def log_sigmoid(x: ValueLike) -> Value:
    """log(sigmoid(x)), accurate in both tails."""
    result: Value = -softplus(multiply(x, -1.0))
    return result


def _floating(x: Array) -> Array:
    return x.astype(floating_dtype(x.dtype), copy=False)


logaddexp = ufunc(
    np.logaddexp,
    "log(exp(x) + exp(y)), without overflow.",
    lambda total, x, y: tuple(guard(total != -np.inf, sigmoid(d), 0) for d in (x - y, y - x)),
)

sin = ufunc(np.sin, "The sine.", lambda y, x: cos(x))
cos: Op = ufunc(np.cos, "The cosine.", lambda y, x: -sin(x))
tan = ufunc(np.tan, "The tangent.", lambda y, x: 1 + square(y))
asin = ufunc(np.arcsin, "The inverse sine.", lambda y, x: rsqrt((1 - x) * (1 + x)), name="asin")
acos = ufunc(np.arccos, "The inverse cosine.", lambda y, x: -rsqrt((1 - x) * (1 + x)), name="acos")
atan = ufunc(np.arctan, "The inverse tangent.", lambda y, x: reciprocal(1 + square(x)), name="atan")
hypot = ufunc(np.hypot, "sqrt(x**2 + y**2), without overflow.", lambda r, x, y: (x / r, y / r))


@implements(np.arctan2)
@elementwise(keeps_nan=True, is_native=True)
def atan2(y: Array, x: Array) -> Array:
    """The angle of the point (x, y)."""
    angle: Array = np.arctan2(y, x)
    return angle


@atan2.vjp
def _atan2_vjp(g: Tensor, _: Tensor, y: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    inverse = reciprocal(hypot(x, y))
    scaled = chain(g, inverse)
    return chain(scaled, chain(x, inverse)), -chain(scaled, chain(y, inverse))


sinh = ufunc(np.sinh, "The hyperbolic sine.", lambda y, x: cosh(x))
cosh: Op = ufunc(np.cosh, "The hyperbolic cosine.", lambda y, x: sinh(x))
tanh = ufunc(np.tanh, "The hyperbolic tangent.", lambda y, x: 4 * sigmoid(2 * x) * sigmoid(-2 * x))
asinh = ufunc(np.arcsinh, "The inverse of sinh.", lambda y, x: 1 / hypot(1, x), name="asinh")
acosh = ufunc(
    np.arccosh, "The inverse of cosh.", lambda y, x: rsqrt(x - 1) * rsqrt(x + 1), name="acosh"
)
atanh = ufunc(
    np.arctanh, "The inverse of tanh.", lambda y, x: 1 / ((1 - x) * (1 + x)), name="atanh"
)

_ERF_SLOPE = 2 / math.sqrt(math.pi)
erf = ufunc(special.erf, "The error function.", lambda y, x: _ERF_SLOPE * exp(-square(x)))
erfc = ufunc(special.erfc, "1 - erf(x).", lambda y, x: -_ERF_SLOPE * exp(-square(x)))


def _trigamma(_: Tensor, x: Tensor) -> Tensor:
    return polygamma(1, x)


lgamma = ufunc(special.gammaln, "log |Gamma(x)|.", lambda y, x: digamma(x), name="lgamma")
digamma: Op = ufunc(special.digamma, "The derivative of lgamma.", _trigamma, name="digamma")


@elementwise(keeps_nan=True, is_native=True, name="polygamma")
def polygamma_op(x: Array, *, order: int) -> Array:
    """A derivative of digamma, from the Hurwitz zeta function."""
    x = _floating(x)
    factor = (-1.0) ** (order + 1) * math.factorial(order)
    result: Array = factor * special.zeta(x.dtype.type(order + 1), x)
    return result


polygamma_op.vjp(lambda g, y, x, *, order: chain(g, polygamma_op(x, order=order + 1)))


@composite
def polygamma(a: int, x: ValueLike) -> Value:
    """The derivative of digamma of order `a`, a plain whole number."""
    if isinstance(a, Tensor) or np.ndim(a) or not (a >= 0 and a % 1 == 0):
        raise ValueError(f"polygamma: a must be one whole number, 0 or more, but it is {a!r}.")
    result: Value = polygamma_op(x, order=int(a)) if a else digamma(x)
    return result
