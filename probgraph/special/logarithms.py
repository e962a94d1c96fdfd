"""Logarithms and exponentials in the forms that neither cancel nor overflow."""

import numpy as np

from probgraph import ops
from probgraph.graph import Tensor, Value, elementwise
from probgraph.special.definition import in_float64
from probgraph.special.kernels import jets, remainders
from probgraph.special.kernels.branches import Floats, repair

LOG_2 = float(np.log(2))
# A number whose logarithm is below this is lost beside 1.
LOG_NEGLIGIBLE = -40.0


@elementwise
@in_float64
def log1mexp(x: Floats) -> Floats:
    """log(1 - exp(x)) for `x <= 0`: from the log of a probability, that of its complement."""
    return jets.log1mexp(x)


@log1mexp.native
def _native_log1mexp(x: Floats) -> Floats:
    return np.where(x < -LOG_2, np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


@log1mexp.vjp
def _log1mexp_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    # Not -1 / expm1(-x), whose own derivative is inf / inf below x = -710.
    return ops.chain(g, -ops.exp(x - y))


@elementwise
@in_float64
def log1mexp_of_exp(x: Floats) -> Floats:
    """log(1 - exp(-exp(x))), which is x far to the left, where exp(x) underflows."""
    return np.where(x < LOG_NEGLIGIBLE, x, jets.log1mexp(-np.exp(x)))


log1mexp_of_exp.native(lambda x: np.where(x < LOG_NEGLIGIBLE, x, _native_log1mexp(-np.exp(x))))


@log1mexp_of_exp.vjp
def _log1mexp_of_exp_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    x = ops.minimum(x, 50.0)  # The slope is zero long before, and this avoids inf - inf.
    return ops.chain(g, ops.exp(ops.where(x < LOG_NEGLIGIBLE, 0.0, x - y) - ops.exp(x)))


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
def expm1mx(x: Floats) -> Floats:
    """exp(x) - 1 - x, with full relative accuracy near zero."""
    return remainders.expm1mx(x)


@expm1mx.vjp
def _expm1mx_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    return ops.chain(g, ops.expm1(x))


@elementwise
@in_float64
def log1p_square(x: Floats) -> Floats:
    """log(1 + x^2), also where the square overflows."""
    result = np.log1p(x * x)
    return repair(result, result == np.inf, lambda x: 2 * np.log(abs(x)), x)


log1p_square.native(lambda x: np.where(x * x == np.inf, 2 * np.log(abs(x)), np.log1p(x * x)))


@log1p_square.vjp
def _log1p_square_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    cosine = ops.exp(-0.5 * y)
    return ops.chain(g, 2 * (x * cosine) * cosine)


@log1p_square.expansion
def _log1p_square_expansion(x: Value) -> Value:
    return ops.log1p(ops.square(x))


@elementwise
@in_float64
def log_cosh(x: Floats) -> Floats:
    """log(cosh(x)), with full relative accuracy near zero and no overflow."""
    return np.where(abs(x) < -LOG_NEGLIGIBLE, np.log1p(2 * np.sinh(x / 2) ** 2), abs(x) - LOG_2)


@log_cosh.vjp
def _log_cosh_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    return ops.chain(g, ops.tanh(x))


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
