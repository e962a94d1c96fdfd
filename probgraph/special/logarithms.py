"""Logarithms and exponentials in the forms that neither cancel nor overflow."""

from math import factorial

import numpy as np
from scipy import special

from probgraph import ops
from probgraph.graph import Tensor, Value, elementwise, implements
from probgraph.special.definition import in_float64
from probgraph.special.kernels import jets, remainders
from probgraph.special.kernels.branches import Floats, piecewise, repair

LOG_2 = float(np.log(2))


@elementwise
@in_float64
def log1mexp(x: Floats) -> Floats:
    """log(1 - exp(x)) for x <= 0: from the logarithm of a probability, that of its complement."""
    return jets.log1mexp(x)


@log1mexp.vjp
def _log1mexp_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    # Not -1 / expm1(-x), whose own derivative is inf / inf below x = -710.
    return ops.chain(g, -ops.exp(x - y))


@elementwise
@in_float64
def log1mexp_of_exp(x: Floats) -> Floats:
    """log(1 - exp(-exp(x))), which is x far to the left, where exp(x) underflows."""
    return np.where(x < -40, x, jets.log1mexp(-np.exp(x)))


@log1mexp_of_exp.vjp
def _log1mexp_of_exp_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    x = ops.minimum(x, 50.0)  # The slope is zero long before, and this avoids inf - inf.
    return ops.chain(g, ops.exp(ops.where(x < -40, 0.0, x - y) - ops.exp(x)))


def log_tail(this: Value, other: Value) -> Value:
    """The logarithm of a tail, given forms of it and of its complement that hold below one half."""
    return ops.where(other < -LOG_2, log1mexp(other), this)


@elementwise
@in_float64
def log1pmx(x: Floats) -> Floats:
    """log(1 + x) - x, with full relative accuracy near zero."""
    return np.where(x == np.inf, -np.inf, remainders.log1pmx(x))


@log1pmx.vjp
def _log1pmx_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    return ops.chain(g, -x / (1 + x))


@elementwise
@in_float64
def log1p_square(x: Floats) -> Floats:
    """log(1 + x^2), also where the square overflows."""
    result = np.log1p(x * x)
    return repair(result, result == np.inf, lambda x: 2 * np.log(abs(x)), x)


@log1p_square.vjp
def _log1p_square_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    cosine = ops.exp(-0.5 * y)
    return ops.chain(g, 2 * (x * cosine) * cosine)


@log1p_square.expansion
def _log1p_square_expansion(x: Value) -> Value:
    return ops.log1p(ops.square(x))


@elementwise
@in_float64
def log_product(x: Floats, y: Floats) -> Floats:
    """log(x y) for positive factors, also where the product leaves the range of floats."""
    result = np.log(x * y)
    return repair(result, abs(result) > 700, lambda x, y: np.log(x) + np.log(y), x, y)


@log_product.vjp
def _log_product_vjp(g: Tensor, _: Tensor, x: Tensor, y: Tensor) -> tuple[Value, Value]:
    return ops.chain(g, 1 / x), ops.chain(g, 1 / y)


@log_product.expansion
def _log_product_expansion(x: Value, y: Value) -> Value:
    return ops.log(x) + ops.log(y)


@elementwise
@in_float64
def log_quotient(x: Floats, y: Floats) -> Floats:
    """log(x / y) for positive arguments, however close together or far apart they are."""
    return remainders.log_ratio(x, y, x - y, np.log(x))


@log_quotient.vjp
def _log_quotient_vjp(g: Tensor, _: Tensor, x: Tensor, y: Tensor) -> tuple[Value, Value]:
    return ops.chain(g, 1 / x), ops.chain(g, -1 / y)


@log_quotient.expansion
def _log_quotient_expansion(x: Value, y: Value) -> Value:
    return ops.log(x) - ops.log(y)


@elementwise
@in_float64
def scaled_log1p(x: Floats, c: Floats, *, order: int = 0) -> Floats:
    """log(1 + c x) / c, which is x at c = 0, or its derivative of that order in c.

    Beyond the pole, where 1 + c x <= 0, it keeps the infinite value that it has there.
    """

    def series(x: Floats, c: Floats) -> Floats:
        terms = [factorial(order + n) / factorial(n) / (order + n + 1) for n in range(16)]
        return x * (-x) ** order * remainders.polynomial(terms, np.where(c == 0, 0.0, -c * x))

    def recurrence(x: Floats, c: Floats) -> Floats:
        logarithm = np.log1p(np.maximum(c * x, -1))
        logarithm = repair(
            logarithm, logarithm == np.inf, lambda x, c: np.log(abs(x)) + np.log(abs(c)), x, c
        )
        result = logarithm / c
        for n in range(1, order + 1):
            result = -(factorial(n - 1) * (-1 / (c + 1 / x)) ** n + n * result) / c
        return result

    # The closed form of the value itself fails only where c x underflows.
    near_zero = (abs(c * x) < (0.05 if order else 1e-100)) | (c == 0)
    return piecewise(near_zero, series, recurrence, x, c)


@scaled_log1p.vjp
def _scaled_log1p_vjp(
    g: Tensor, y: Tensor, x: Tensor, c: Tensor, *, order: int = 0
) -> tuple[Value, Value]:
    slope = 1 / (1 + c * x)
    if order:
        slope = factorial(order) * (-x * slope) ** order * slope
    return ops.chain(g, slope), ops.chain(g, scaled_log1p(x, c, order=order + 1))


@implements(special.exprel)
@elementwise
@in_float64
def exprel(x: Floats, *, order: int = 0) -> Floats:
    """(exp(x) - 1) / x, which is 1 at zero, or its derivative of that order."""
    return special.hyp1f1(order + 1, order + 2, x) / (order + 1) if order else special.exprel(x)


@exprel.vjp
def _exprel_vjp(g: Tensor, y: Tensor, x: Tensor, *, order: int = 0) -> Value:
    return ops.chain(g, exprel(x, order=order + 1))


def scaled_expm1(x: Value, c: Value) -> Value:
    """(exp(c x) - 1) / c: the inverse of `scaled_log1p`."""
    return x * exprel(c * x)
