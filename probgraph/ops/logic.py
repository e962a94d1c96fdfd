"""Comparisons, conditions and choices."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from probgraph.graph import (
    Array,
    Op,
    Tensor,
    Value,
    ValueLike,
    as_dtype,
    as_value,
    composite,
    elementwise,
    implements,
)
from probgraph.ops.arithmetic import ufunc

# These are annotated for the tables of other modules, which mypy may check before this one.
equal: Op = ufunc(np.equal, "x == y.", code="{0} == {1}")
not_equal: Op = ufunc(np.not_equal, "x != y.", code="{0} != {1}")
less: Op = ufunc(np.less, "x < y.", code="{0} < {1}")
less_equal: Op = ufunc(np.less_equal, "x <= y.", code="{0} <= {1}")
greater: Op = ufunc(np.greater, "x > y.", code="{0} > {1}")
greater_equal: Op = ufunc(np.greater_equal, "x >= y.", code="{0} >= {1}")

logical_and: Op = ufunc(np.logical_and, "Whether both are true.")
logical_or: Op = ufunc(np.logical_or, "Whether either is true.")
logical_xor: Op = ufunc(np.logical_xor, "Whether exactly one is true.")
logical_not: Op = ufunc(np.logical_not, "Whether x is false.")

bitwise_and: Op = ufunc(np.bitwise_and, "x & y.", code="{0} & {1}")
bitwise_or: Op = ufunc(np.bitwise_or, "x | y.", code="{0} | {1}")
bitwise_xor: Op = ufunc(np.bitwise_xor, "x ^ y.", code="{0} ^ {1}")
invert: Op = ufunc(np.invert, "~x.", code="~{0}")

is_nan: Op = ufunc(np.isnan, "Whether x is NaN.", name="is_nan")
is_inf: Op = ufunc(np.isinf, "Whether x is infinite.", name="is_inf")
is_finite: Op = ufunc(np.isfinite, "Whether x is neither infinite nor NaN.", name="is_finite")


@implements(np.where)
@elementwise(is_native=True)
def where(condition: Array, x: Array, y: Array) -> Array:
    """x where the condition holds and y elsewhere. The other branch never reaches a gradient."""
    return np.where(condition, x, y)


@where.vjp
def _where_vjp(g: Tensor, _: Tensor, condition: Tensor, *__: Tensor) -> tuple[Tensor | None, ...]:
    return None, where(condition, g, 0), where(condition, 0, g)


@elementwise
def guard(ok: Array, value: Array, otherwise: Array) -> Array:
    """`where` for a condition that nearly always holds, such as being inside the support."""
    fits = ok.shape in ((), value.shape) and otherwise.shape in ((), value.shape)
    if fits and value.dtype == otherwise.dtype and (ok.all() if ok.ndim else ok):
        return value
    return np.where(ok, value, otherwise)


guard.native(np.where)


@guard.vjp
def _guard_vjp(g: Tensor, _: Tensor, ok: Tensor, *__: Tensor) -> tuple[Tensor | None, ...]:
    return None, guard(ok, g, 0), where(ok, 0, g)


maximum: Op = ufunc(np.maximum, "The larger of x and y. In a tie, x gets the gradient.")
maximum.vjp(lambda g, y, a, b: _where_vjp(g, y, a >= b)[1:])

minimum: Op = ufunc(np.minimum, "The smaller of x and y. In a tie, x gets the gradient.")
minimum.vjp(lambda g, y, a, b: _where_vjp(g, y, a <= b)[1:])


@composite
def clip_by_value(t: ValueLike, clip_value_min: ValueLike, clip_value_max: ValueLike) -> Value:
    """`t`, moved into the range from `clip_value_min` to `clip_value_max`."""
    clipped: Value = minimum(maximum(t, clip_value_min), clip_value_max)
    return clipped


@elementwise(dtype=lambda _, *, dtype: dtype, keeps_nan=True, name="cast", is_native=True)
def cast_op(x: Array, *, dtype: DTypeLike) -> Array:
    """x in another dtype."""
    return x.astype(dtype)


# `gradients` gives each gradient the dtype of its Tensor.
cast_op.vjp(lambda g, y, x, *, dtype: g)


@implements(np.astype)
@composite
def cast(x: ValueLike, dtype: DTypeLike) -> Value:
    """`x` in another dtype. Floats become integers by rounding towards zero."""
    value, target = as_value(x), as_dtype(dtype)
    return value if value.dtype == target else cast_op(value, dtype=target)


def floating_dtype(dtype: np.dtype[np.generic], **_: object) -> np.dtype[np.generic]:
    """A float type as it is, and float64 for integers and booleans."""
    return dtype if dtype.kind == "f" else np.dtype(np.float64)


def as_floating(x: ValueLike) -> Tensor | Array:
    """`x` in its `floating_dtype`."""
    value = as_value(x)
    dtype = floating_dtype(value.dtype)
    return value if value.dtype == dtype else cast_op(value, dtype=dtype)
