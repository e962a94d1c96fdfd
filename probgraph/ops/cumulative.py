"""Running sums and products."""

from __future__ import annotations

import numpy as np

from probgraph.graph import (
    Array,
    Tensor,
    Value,
    ValueLike,
    as_value,
    composite,
    normalize_axis,
    op,
    same_as_first,
)
from probgraph.ops.arithmetic import chain
from probgraph.ops.arrays import concat, same_with_axis
from probgraph.ops.arrays import reverse as flip
from probgraph.ops.broadcasting import full_like
from probgraph.ops.indexing import along, getitem


def summed_dtype(dtype: np.dtype[np.generic], **_: object) -> np.dtype[np.generic]:
    """The dtype of a sum or product, for which NumPy widens small integers."""
    return np.add.reduce(np.zeros(1, dtype), keepdims=True).dtype


def _delayed(x: Value, axis: int, first: float) -> Value:
    """x moved one step along an axis, with `first` in the place that opens."""
    head = full_like(getitem(x, along(axis, slice(1))), first)
    result: Value = concat([head, getitem(x, along(axis, slice(-1)))], axis)
    return result


@op(shape=same_with_axis, dtype=summed_dtype, keeps_nan=True, name="cumsum")
def _cumsum(x: Array, *, axis: int) -> Array:
    return np.cumsum(x, normalize_axis(axis, x.ndim))


@_cumsum.vjp
def _cumsum_vjp(g: Tensor, y: Tensor, x: Tensor, *, axis: int) -> Tensor:
    return cumsum(g, axis, reverse=True)


@op(shape=same_with_axis, dtype=summed_dtype, keeps_nan=True, name="cumprod")
def _cumprod(x: Array, *, axis: int) -> Array:
    return np.cumprod(x, normalize_axis(axis, x.ndim))


@_cumprod.vjp
def _cumprod_vjp(g: Tensor, y: Tensor, x: Tensor, *, axis: int) -> Tensor:
    # Not a division by x, which fails at zeros.
    return chain(_adjoint_recurrence(x, g, axis), _delayed(y, axis, 1))


@op(shape=same_as_first, keeps_nan=True)
def _recurrence(a: Array, b: Array, *, axis: int) -> Array:
    """y[i] = a[i] * y[i - 1] + b[i], by doubling the span that each element covers."""
    a, y = np.moveaxis(a, axis, 0).copy(), np.moveaxis(b, axis, 0).astype(np.result_type(a, b))
    for doubling in range(len(y).bit_length()):
        span = 1 << doubling
        y[span:] += chain(a[span:], y[:-span])
        a[span:] = chain(a[span:], a[:-span])
    return np.moveaxis(y, 0, axis)


@_recurrence.vjp
def _recurrence_vjp(g: Tensor, y: Tensor, a: Tensor, b: Tensor, *, axis: int) -> tuple[Tensor, ...]:
    adjoint = _adjoint_recurrence(a, g, axis)
    return chain(adjoint, _delayed(y, axis, 0)), adjoint


def _adjoint_recurrence(a: Tensor, g: Tensor, axis: int) -> Tensor:
    """s[i] = a[i + 1] * s[i + 1] + g[i]."""
    return flip(_recurrence(_delayed(flip(a, axis), axis, 0), flip(g, axis), axis=axis), axis)


@composite
def cumsum(x: ValueLike, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Value:
    """Running sums; `exclusive` leaves each element out of its own, `reverse` starts at the end."""
    value: Value = flip(x, axis) if reverse else as_value(x)
    result = _cumsum(_delayed(value, axis, 0) if exclusive else value, axis=axis)
    return flip(result, axis) if reverse else result


@composite
def cumprod(x: ValueLike, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Value:
    """Running products, with the options of `cumsum`."""
    value: Value = flip(x, axis) if reverse else as_value(x)
    result = _cumprod(_delayed(value, axis, 1) if exclusive else value, axis=axis)
    return flip(result, axis) if reverse else result
