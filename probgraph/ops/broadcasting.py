"""Ops that repeat a value to fill a shape, and the sum that undoes it."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from probgraph.graph import (
    Array,
    Shape,
    Tensor,
    Value,
    ValueLike,
    as_dtype,
    as_value,
    composite,
    elementwise,
    first_dtype,
    implements,
    op,
    same_shape,
)
from probgraph.graph import broadcast_shapes as broadcast_static
from probgraph.ops.logic import cast
from probgraph.ops.sizes import as_runtime_shape, known_sizes, size_vector


@elementwise(dtype=first_dtype, shape_only=[1], keeps_nan=True, name="broadcast")
def broadcast_op(x: Array, like: Array) -> Array:
    """x, repeated to the shape that it would have in a sum with `like`."""
    if x.shape == like.shape:
        return x
    result = np.empty(np.broadcast(x, like).shape if x.ndim else like.shape, x.dtype)
    result[...] = x
    return result[()]


broadcast_op.native(lambda x, like: np.broadcast_to(x, np.broadcast_shapes(x.shape, like.shape)))
broadcast_op.vjp(lambda g, y, x, like: (g, None))


@composite
def broadcast_like(x: ValueLike, like: ValueLike) -> Value:
    """`x`, repeated to the shape that it would have in a sum with `like`."""
    x, like = as_value(x), as_value(like)
    if isinstance(x, Tensor) and isinstance(like, Tensor) and same_shape(x, like):
        return x
    return broadcast_op(x, like)


def _broadcast_to_shape(old: Shape, _: Shape, *, known: Shape) -> Shape:
    if known is not None and old is not None:
        grown = broadcast_static(old, known) or ()
        if len(old) > len(known) or any(
            n == 1 and m not in (1, None) for n, m in zip(known, grown, strict=True)
        ):
            raise ValueError(f"shape {old} does not broadcast to {known}")
    if any(n is not None and n < 0 for n in known or ()):
        raise ValueError(f"shape {known} has a negative size")
    return known


@op(
    shape=_broadcast_to_shape,
    dtype=first_dtype,
    keeps_nan=True,
    name="broadcast_to",
    is_native=True,
)
def broadcast_to_op(x: Array, sizes: Array, *, known: Shape) -> Array:
    """A read-only view of x, repeated to the shape `sizes`."""
    return np.broadcast_to(x, tuple(sizes))[()]


broadcast_to_op.vjp(lambda g, y, x, sizes, *, known: (g, None))


@implements(np.broadcast_to)
@composite
def broadcast_to(input: ValueLike, shape: ValueLike) -> Value:
    """`input`, repeated to fill `shape`."""
    sizes = as_runtime_shape(shape)
    result: Value = broadcast_to_op(input, size_vector(sizes), known=known_sizes(sizes))
    return result


@op(
    shape=lambda g, like: like,
    dtype=first_dtype,
    shape_only=[1],
    shaped_like=1,
    keeps_nan=True,
    is_native=True,
)
def unbroadcast(g: Array, like: Array) -> Array:
    """Sum `g` over the axes along which `like` was broadcast."""
    if g.shape == like.shape:
        return g
    extra = g.ndim - like.ndim
    stretched = [extra + index for index, n in enumerate(like.shape) if n == 1]
    total: Array = np.add.reduce(g, (*range(extra), *stretched)).reshape(like.shape)[()]
    return total


unbroadcast.vjp(lambda gg, y, g, like: (broadcast_like(gg, g), None))


@composite
def fill(dims: ValueLike, value: ValueLike) -> Value:
    """An array of shape `dims` that holds `value` everywhere."""
    result = broadcast_to(value, dims)
    return result if isinstance(result, Tensor) else result.copy()


@composite
def zeros(shape: ValueLike, dtype: DTypeLike = np.float64) -> Value:
    """Zeros of the given shape: an array, unless the shape holds a Tensor."""
    result: Value = fill(shape, as_dtype(dtype).type(0))
    return result


@composite
def ones(shape: ValueLike, dtype: DTypeLike = np.float64) -> Value:
    """Ones of the given shape: an array, unless the shape holds a Tensor."""
    result: Value = fill(shape, as_dtype(dtype).type(1))
    return result


@implements(np.full_like)
def full_like(tensor: ValueLike, fill_value: ValueLike, dtype: DTypeLike | None = None) -> Value:
    """`fill_value`, with the shape and by default the dtype of `tensor`."""
    like = as_value(tensor)
    result: Value = broadcast_op(cast(fill_value, like.dtype if dtype is None else dtype), like)
    return result


@implements(np.zeros_like)
@composite
def zeros_like(tensor: ValueLike, dtype: DTypeLike | None = None) -> Value:
    """Zeros with the shape, and by default the dtype, of `tensor`."""
    return full_like(tensor, 0, dtype)


@implements(np.ones_like)
@composite
def ones_like(tensor: ValueLike, dtype: DTypeLike | None = None) -> Value:
    """Ones with the shape, and by default the dtype, of `tensor`."""
    return full_like(tensor, 1, dtype)
