"""log(1 + c z) / c, its inverse and Box and Cox's transform, which pass smoothly through c = 0."""

from math import factorial

import numpy as np
from scipy import special

from probgraph import ops
from probgraph.graph import Tensor, Value, elementwise, implements
from probgraph.special.definition import in_float64
from probgraph.special.kernels import remainders
from probgraph.special.kernels.branches import Floats, piecewise, repair

# The closed forms of the derivatives cancel below this c z. That of the value only underflows.
_CANCELS, _UNDERFLOWS = 0.05, 1e-100
# By way of log1p, the second derivative in c loses as many digits as 1 / c^2 has.
_LEAST_SQUARE = 1e-8


@in_float64
def _scaled_log1p(x: Floats, scale: Floats, c: Floats, *, order: int = 0) -> Floats:
    """log(1 + c z) / c for z = x / scale, which is z at c = 0, or its derivative in c.

    Beyond the pole, where 1 + c z <= 0, it keeps the infinite value that it has there. It divides
    by the scale itself because far out the slope in z underflows, while that in scale does not.
    """

    def series(x: Floats, scale: Floats, c: Floats) -> Floats:
        z = x / scale
        terms = [factorial(order + n) / factorial(n) / (order + n + 1) for n in range(16)]
        return z * (-z) ** order * remainders.polynomial(terms, np.where(c == 0, 0.0, -c * z))

    def overflowed(x: Floats, scale: Floats, c: Floats) -> Floats:
        logarithm: Floats = np.log(abs(x)) + np.log(abs(c)) - np.log(scale)
        return logarithm

    def recurrence(x: Floats, scale: Floats, c: Floats) -> Floats:
        logarithm = np.log1p(np.maximum(c * (x / scale), -1))
        result = repair(logarithm, logarithm == np.inf, overflowed, x, scale, c) / c
        for n in range(1, order + 1):
            result = -(factorial(n - 1) * (-1 / (c + scale / x)) ** n + n * result) / c
        return result

    near_zero = (abs(c * (x / scale)) < (_CANCELS if order else _UNDERFLOWS)) | (c == 0)
    return piecewise(near_zero, series, recurrence, x, scale, c)


scaled_log1p = elementwise(_scaled_log1p)
_scaled_log1p_derivative = elementwise(_scaled_log1p, name="scaled_log1p_derivative")


@scaled_log1p.vjp
@_scaled_log1p_derivative.vjp
def _scaled_log1p_vjp(
    g: Tensor, y: Tensor, x: Tensor, scale: Tensor, c: Tensor, *, order: int = 0
) -> tuple[Value, Value, Value]:
    inverse = 1 / (scale + c * x)
    share = x * inverse
    power = factorial(order) * (-share) ** order if order else 1.0
    return (
        ops.chain(g, power * inverse),
        ops.chain(g, -power * share / scale),
        ops.chain(g, _scaled_log1p_derivative(x, scale, c, order=order + 1)),
    )


@scaled_log1p.expansion
def _scaled_log1p_expansion(x: Value, scale: Value, c: Value) -> Value:
    return ops.guard(ops.square(c) > _LEAST_SQUARE, ops.log1p(x * (c / scale)) / c, np.nan)


@implements(special.exprel)
@elementwise
@in_float64
def exprel(x: Floats) -> Floats:
    """(exp(x) - 1) / x, which is 1 at zero."""
    return special.exprel(x)


@elementwise
@in_float64
def _exprel_derivative(x: Floats, *, order: int) -> Floats:
    return special.hyp1f1(order + 1, order + 2, x) / (order + 1)


@exprel.vjp
@_exprel_derivative.vjp
def _exprel_vjp(g: Tensor, y: Tensor, x: Tensor, *, order: int = 0) -> Value:
    return ops.chain(g, _exprel_derivative(x, order=order + 1))


def scaled_expm1(x: Value, c: Value) -> Value:
    """(exp(c x) - 1) / c: the inverse of `scaled_log1p`."""
    return x * exprel(c * x)


@implements(special.boxcox)
@elementwise
@in_float64
def boxcox(x: Floats, lmbda: Floats) -> Floats:
    """(x^lmbda - 1) / lmbda, which is log(x) at lmbda = 0."""
    return special.boxcox(x, lmbda)


@boxcox.vjp
def _boxcox_vjp(g: Tensor, y: Tensor, x: Tensor, lmbda: Tensor) -> tuple[Value, Value]:
    return _power_gradients(g, y, x, ops.log(x), lmbda)


@implements(special.boxcox1p)
@elementwise
@in_float64
def _boxcox1p(x: Floats, lmbda: Floats) -> Floats:
    return special.boxcox1p(x, lmbda)


@_boxcox1p.vjp
def _boxcox1p_vjp(g: Tensor, y: Tensor, x: Tensor, lmbda: Tensor) -> tuple[Value, Value]:
    return _power_gradients(g, y, 1 + x, ops.log1p(x), lmbda)


def _power_gradients(
    g: Tensor, y: Tensor, base: Tensor, log: Tensor, c: Tensor
) -> tuple[Value, Value]:
    """Those of y = (base^c - 1) / c. The closed form of that in c cancels where c log is small."""
    near = ops.square(log) * _exprel_derivative(c * log, order=1)
    far = (ops.chain(base**c, log) - y) / c
    return ops.chain(g, base ** (c - 1)), ops.chain(g, ops.where(abs(c * log) < 1, near, far))


@implements(special.inv_boxcox)
def _inv_boxcox(y: Value, lmbda: Value) -> Value:
    x: Value = ops.guard(ops.multiply(y, lmbda) >= -1, ops.exp(scaled_log1p(y, 1, lmbda)), np.nan)
    return x
