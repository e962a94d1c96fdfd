"""Ops that give the same elements another shape."""

from __future__ import annotations

import math

import numpy as np

from probgraph.graph import (
    Array,
    Axes,
    Shape,
    Tensor,
    Value,
    ValueLike,
    as_axes,
    composite,
    first_dtype,
    implements,
    is_static,
    normalize_axes,
    op,
)
from probgraph.ops.sizes import as_runtime_shape, known_sizes, shape_of, size_vector


def _reshaped(old: Shape, _: Shape, *, known: Shape) -> Shape:
    if not is_static(old) or not is_static(known):
        return None if known is None else tuple(None if n == -1 else n for n in known)
    given = math.prod(n for n in known if n != -1)
    new = tuple(math.prod(old) // max(given, 1) if n == -1 else n for n in known)
    if math.prod(new) != math.prod(old) or known.count(-1) > 1 or min(known, default=0) < -1:
        raise ValueError(f"{math.prod(old)} elements do not fill the shape {known}")
    return new


@op(shape=_reshaped, dtype=first_dtype, keeps_nan=True, name="reshape", is_native=True)
def reshape_op(x: Array, sizes: Array, *, known: Shape) -> Array:
    """The same elements in the shape `sizes`."""
    return x.reshape(sizes)[()]


@reshape_op.vjp
def _reshape_vjp(
    g: Tensor, y: Tensor, x: Tensor, sizes: Tensor, **_: object
) -> tuple[Tensor, None]:
    return reshape(g, shape_of(x)), None


@implements(np.reshape)
@composite
def reshape(tensor: ValueLike, shape: ValueLike) -> Value:
    """The same elements in another shape, in which one size may be -1 to mean the rest."""
    sizes = as_runtime_shape(shape)
    result: Value = reshape_op(tensor, size_vector(sizes), known=known_sizes(sizes))
    return result


def _expanded(old: Shape, *, axis: tuple[int, ...]) -> Shape:
    if old is None:
        return None
    new_rank, sizes = len(old) + len(axis), iter(old)
    added = normalize_axes(axis, new_rank)
    return tuple(1 if index in added else next(sizes) for index in range(new_rank))


@op(shape=_expanded, keeps_nan=True, name="expand_dims", is_native=True)
def expand_dims_op(x: Array, *, axis: tuple[int, ...]) -> Array:
    """x with new axes of size one."""
    return x[..., None] if axis == (-1,) else np.expand_dims(x, axis)


@expand_dims_op.vjp
def _expand_dims_vjp(g: Tensor, y: Tensor, x: Tensor, *, axis: tuple[int, ...]) -> Tensor:
    return squeeze(g, axis)


@composite
def expand_dims(input: ValueLike, axis: Axes) -> Value:
    """Insert an axis of size one at each position in `axis`."""
    result: Value = expand_dims_op(input, axis=as_axes(axis))
    return result


def _squeezed(old: Shape, *, axis: tuple[int, ...] | None) -> Shape:
    if old is None or (axis is None and None in old):
        return None
    if axis is None:
        return tuple(n for n in old if n != 1)
    dropped = normalize_axes(axis, len(old))
    if any(old[index] not in (1, None) for index in dropped):
        raise ValueError(f"only axes of size 1 can be squeezed, but axis is {axis}")
    return tuple(n for index, n in enumerate(old) if index not in dropped)


@op(shape=_squeezed, keeps_nan=True, name="squeeze", is_native=True)
def squeeze_op(x: Array, *, axis: tuple[int, ...] | None) -> Array:
    """x without axes of size one."""
    return np.squeeze(x, axis)[()]


squeeze_op.vjp(lambda g, y, x, *, axis: reshape(g, shape_of(x)))


@composite
def squeeze(input: ValueLike, axis: Axes = None) -> Value:
    """Remove the axes in `axis`, or else all axes, of size one."""
    result: Value = squeeze_op(input, axis=as_axes(axis))
    return result


def _transposed(old: Shape, *, perm: tuple[int, ...] | None) -> Shape:
    if old is None or perm is None:
        return old and old[::-1]
    if len(perm) != len(old):
        raise ValueError(f"perm {perm} must list each of the {len(old)} axes once")
    return tuple(old[index] for index in normalize_axes(perm, len(old)))


@op(shape=_transposed, keeps_nan=True, name="transpose", is_native=True)
def transpose_op(x: Array, *, perm: tuple[int, ...] | None) -> Array:
    """x with its axes permuted."""
    return x.transpose(perm)


@transpose_op.vjp
def _transpose_vjp(g: Tensor, y: Tensor, x: Tensor, *, perm: tuple[int, ...] | None) -> Tensor:
    return transpose(g, perm and np.argsort(normalize_axes(perm, len(perm))))


@composite
def transpose(a: ValueLike, perm: Axes = None) -> Value:
    """Permute the axes; by default, reverse them."""
    result: Value = transpose_op(a, perm=as_axes(perm))
    return result


def _matrix_transposed(old: Shape) -> Shape:
    if old is not None and len(old) < 2:
        raise ValueError("a matrix needs at least two axes")
    return old and (*old[:-2], old[-1], old[-2])


@implements(np.matrix_transpose)
@op(shape=_matrix_transposed, keeps_nan=True, is_native=True)
def matrix_transpose(a: Array) -> Array:
    """Swap the last two axes."""
    return a.swapaxes(-1, -2)


matrix_transpose.vjp(lambda g, y, a: matrix_transpose(g))
