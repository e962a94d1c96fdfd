"""Arithmetic, and the product through which every gradient rule multiplies."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from probgraph.graph import Array, Op, Tensor, Value, elementwise, implements


@elementwise(hasty_code="{0} * {1}", keeps_nan=True)
def chain(x: Array, y: Array) -> Array:
    """The product x * y, but zero wherever either factor is zero, even if the other is not finite.

    Gradient rules multiply with it, so that a branch that was not taken cannot poison a
    gradient. Its own rule uses it too, which makes that hold at every order.
    """
    product = x * y
    failed = product != product
    return np.where(failed & ((x == 0) | (y == 0)), 0, product) if failed.any() else product


@chain.native
def _native_chain(x: Array, y: Array) -> Array:
    product = x * y
    return np.where(np.isnan(product), np.where((x == 0) | (y == 0), 0, product), product)


@chain.vjp
def _product_vjp(g: Tensor, _: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return chain(g, y), chain(g, x)


def ufunc(
    kernel: np.ufunc,
    doc: str,
    derivative: Callable[..., Value | tuple[Value, ...]] | None = None,
    **options: Any,
) -> Op:
    """The op for a NumPy or SciPy ufunc, which from then on accepts Tensors.

    `derivative(result, *inputs)` gives the partial derivative for each input.
    """
    result = implements(kernel)(
        elementwise(kernel, **{"keeps_nan": True, **options}, is_native=True)
    )
    result.__doc__ = doc
    if derivative is not None:

        @result.vjp
        def rule(g: Tensor, y: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
            partials = derivative(y, *inputs)
            return tuple(chain(g, p) for p in (partials if type(partials) is tuple else [partials]))

    return result


add = ufunc(np.add, "x + y.", code="{0} + {1}")
add.vjp(lambda g, _, x, y: (g, g))

subtract = ufunc(np.subtract, "x - y.", code="{0} - {1}")
subtract.vjp(lambda g, _, x, y: (g, -g))

negative = ufunc(np.negative, "-x.", code="-{0}")
negative.vjp(lambda g, _, x: -g)

multiply = ufunc(np.multiply, "x * y.", code="{0} * {1}")
multiply.vjp(_product_vjp)

divide = ufunc(np.divide, "x / y.", name="divide", code="{0} / {1}")


@divide.vjp
def _divide_vjp(g: Tensor, quotient: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    # Not x / y**2, which overflows long before the gradient does.
    scaled = chain(g, reciprocal(y))
    return scaled, -chain(scaled, quotient)


@implements(np.reciprocal)
@elementwise(code="1.0 / {0}", keeps_nan=True, is_native=True)
def reciprocal(x: Array) -> Array:
    """1 / x."""
    return 1.0 / x


reciprocal.vjp(lambda g, y, x: -chain(chain(g, y), y))

square = ufunc(np.square, "x * x.", lambda y, x: 2 * x)
sqrt = ufunc(np.sqrt, "The square root.", lambda y, x: 0.5 * reciprocal(y))
abs = ufunc(np.absolute, "|x|, with derivative 0 at 0.", lambda y, x: sign(x), name="abs")
implements(np.fabs)(abs)

sign: Op = ufunc(np.sign, "-1, 0 or 1.", lambda y, x: 0.0)
floor = ufunc(np.floor, "The largest whole number that is at most x.", lambda y, x: 0.0)
ceil = ufunc(np.ceil, "The smallest whole number that is at least x.", lambda y, x: 0.0)
round = ufunc(
    np.rint, "The nearest whole number; halves go to even.", lambda y, x: 0.0, name="round"
)
floordiv = ufunc(np.floor_divide, "x // y.", lambda _, x, y: (0.0, 0.0), name="floordiv")
mod = ufunc(np.mod, "x % y, with the sign of y.", lambda _, x, y: (1.0, -(x // y)), name="mod")


@elementwise(code="{0} + {1}", keeps_nan=True, is_native=True)
def accumulate(x: Array, y: Array) -> Array:
    """The sum of two contributions to one gradient.

    Unlike a sum that a formula wrote, such as x - loc, it may be multiplied out.
    """
    total: Array = x + y
    return total


accumulate.vjp(lambda g, _, x, y: (g, g))


@elementwise(code="{0}", keeps_nan=True, is_native=True)
def stop_gradient(input: Array) -> Array:
    """The same value, which derivatives treat as a constant."""
    return input
