"""Ops that reduce axes. `axis` is one axis, several, or None for all."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from probgraph.graph import (
    Array,
    Axes,
    Op,
    Shape,
    Tensor,
    Value,
    ValueFunction,
    ValueLike,
    as_axes,
    as_axis,
    as_value,
    composite,
    normalize_axes,
)
from probgraph.ops.arithmetic import (
    add,
    chain,
    divide,
    multiply,
    reciprocal,
    sqrt,
    square,
    stop_gradient,
    subtract,
)
from probgraph.ops.broadcasting import broadcast_like
from probgraph.ops.cumulative import cumprod, summed_dtype
from probgraph.ops.elementary import exp, log
from probgraph.ops.logic import as_floating, cast, floating_dtype, where
from probgraph.ops.reshaping import expand_dims, reshape
from probgraph.ops.sizes import shape_of, size_along
from probgraph.ops.sizes import size as total_size

Reduced = tuple[int, ...] | None

# NumPy makes a call for each row when it reduces the last axis. With rows so short and so many, as
# for the components of a mixture, it is several times quicker to reduce a copy by columns.
_SHORT_ROW, _MANY_ELEMENTS = 8, 4096


def _reduced_shape(x: Shape, *, axis: Reduced, keepdims: bool) -> Shape:
    if x is None:
        return () if axis is None and not keepdims else None
    axes = normalize_axes(axis, len(x))
    return tuple(1 if i in axes else n for i, n in enumerate(x) if keepdims or i not in axes)


def _reduction(name: str, reduce: Callable[..., Any], dtype: Callable[..., Any] | None) -> Op:
    def kernel(x: Array, *, axis: Reduced, keepdims: bool) -> Any:
        is_last = axis in ((-1,), (1,)) and x.ndim == 2
        if is_last and x.shape[1] < _SHORT_ROW and x.shape[0] * x.shape[1] > _MANY_ELEMENTS:
            x = np.asfortranarray(x)
        return reduce(x, axis, keepdims=keepdims)

    return Op(kernel, _reduced_shape, dtype, name=name, keeps_nan=True, is_native=True)


def _public(reduction: Op, doc: str) -> ValueFunction:
    def function(input_tensor: ValueLike, axis: Axes = None, keepdims: bool = False) -> Any:
        return reduction(input_tensor, axis=as_axes(axis), keepdims=keepdims)

    function.__name__ = function.__qualname__ = reduction.name
    function.__doc__ = doc
    return composite(function)


def _restored(y: Tensor, axis: Reduced, keepdims: bool) -> Tensor:
    """A reduction's result, or its gradient, in a shape that broadcasts against the input."""
    return y if keepdims or axis is None else expand_dims(y, axis)


sum_op = _reduction("reduce_sum", np.add.reduce, summed_dtype)
sum_op.vjp(lambda g, y, x, **how: broadcast_like(_restored(g, **how), x))
reduce_sum = _public(sum_op, "The sum over `axis`.")

prod_op = _reduction("reduce_prod", np.multiply.reduce, summed_dtype)
reduce_prod = _public(prod_op, "The product over `axis`.")


@prod_op.vjp
def _prod_vjp(g: Tensor, y: Tensor, x: Tensor, *, axis: Reduced, keepdims: bool) -> Tensor:
    # The product of the other elements, without dividing by one that may be zero.
    if axis is None:
        return chain(g, reshape(product_of_others(reshape(x, [-1]), 0), shape_of(x)))
    result = broadcast_like(_restored(g, axis, keepdims), x)
    for each in axis:
        result, x = chain(result, product_of_others(x, each)), reduce_prod(x, each, keepdims=True)
    return result


@composite
def product_of_others(x: Value, axis: int) -> Value:
    """For each element, the product of the others along an axis."""
    before = cumprod(x, axis, exclusive=True)
    result: Value = chain(before, cumprod(x, axis, exclusive=True, reverse=True))
    return result


def _extreme_vjp(g: Tensor, y: Tensor, x: Tensor, *, axis: Reduced, keepdims: bool) -> Tensor:
    ties = cast(x == _restored(y, axis, keepdims), y.dtype)
    return chain(_restored(g, axis, keepdims), ties / reduce_sum(ties, axis, keepdims=True))


max_op = _reduction("reduce_max", np.maximum.reduce, None)
max_op.vjp(_extreme_vjp)
reduce_max = _public(max_op, "The largest element over `axis`. Ties share the gradient.")

min_op = _reduction("reduce_min", np.minimum.reduce, None)
min_op.vjp(_extreme_vjp)
reduce_min = _public(min_op, "The smallest element over `axis`. Ties share the gradient.")

all_op = _reduction("reduce_all", np.logical_and.reduce, lambda _, **__: bool)
reduce_all = _public(all_op, "Whether every element over `axis` is true.")

any_op = _reduction("reduce_any", np.logical_or.reduce, lambda _, **__: bool)
reduce_any = _public(any_op, "Whether some element over `axis` is true.")


def _peak(x: Array, axis: Reduced, keepdims: bool) -> Array:
    peak = x.max(axis, keepdims=keepdims, initial=-np.inf)
    return np.where(np.isfinite(peak), peak, 0)[()]


# What to subtract before exponentiating. It cancels, so it needs no gradient.
peak_op = _reduction("peak", _peak, None)


def _logsumexp(x: Array, axis: Reduced, keepdims: bool) -> Array:
    x = x.astype(floating_dtype(x.dtype), copy=False)
    peak = _peak(x, axis, keepdims=True)
    # The largest terms are counted apart, so that log1p keeps a small remainder.
    on_top = x == peak
    rest = np.add.reduce(np.where(on_top, 0, np.exp(x - peak)), axis, keepdims=True)
    count = np.add.reduce(on_top, axis, keepdims=True, dtype=x.dtype)
    total: Array = peak + np.log1p(rest + (count - 1))
    return total if keepdims else np.squeeze(total, axis)[()]


logsumexp_op = _reduction("reduce_logsumexp", _logsumexp, floating_dtype)
reduce_logsumexp = _public(logsumexp_op, "log(sum(exp(x))) over `axis`, without overflow.")


@logsumexp_op.vjp
def _logsumexp_vjp(g: Tensor, y: Tensor, x: Tensor, *, axis: Reduced, keepdims: bool) -> Tensor:
    # Not exp(x - y): for large x, the rounding of y spoils the shares.
    terms = exp(x - stop_gradient(peak_op(x, axis=axis, keepdims=True)))
    shares = chain(terms, reciprocal(reduce_sum(terms, axis, keepdims=True)))
    return chain(_restored(g, axis, keepdims), shares)


@composite
def reduce_weighted_logsumexp(
    logx: ValueLike, w: ValueLike, axis: Axes = None, keepdims: bool = False
) -> Value:
    """log(sum(w * exp(logx))) over `axis`, for w >= 0, with the right gradient where w is 0."""
    logx, w, axis = as_floating(logx), as_value(w), as_axes(axis)
    counted = where(w != 0, logx, -np.inf)
    peak = stop_gradient(peak_op(counted, axis=axis, keepdims=True))
    total = reduce_sum(chain(w, exp(subtract(logx, peak))), axis, keepdims=True)
    result: Value = reduce_sum(add(log(total), peak), axis, keepdims)
    return result


@composite
def reduce_mean(input_tensor: ValueLike, axis: Axes = None, keepdims: bool = False) -> Value:
    """The mean over `axis`. As in NumPy, the mean of integers is a float."""
    x, axes = as_floating(input_tensor), as_axes(axis)
    sizes = [total_size(x)] if axes is None else [size_along(x, each) for each in axes]
    # float16 cannot hold a count above 65,504.
    dtype = np.promote_types(x.dtype, np.float32)
    count = cast(functools.reduce(multiply, sizes or [1]), dtype)
    result: Value = cast(divide(reduce_sum(cast(x, dtype), axes, keepdims), count), x.dtype)
    return result


@composite
def reduce_variance(input_tensor: ValueLike, axis: Axes = None, keepdims: bool = False) -> Value:
    """The mean squared distance from the mean, over `axis`."""
    x = as_value(input_tensor)
    result: Value = reduce_mean(square(subtract(x, reduce_mean(x, axis, True))), axis, keepdims)
    return result


@composite
def reduce_std(input_tensor: ValueLike, axis: Axes = None, keepdims: bool = False) -> Value:
    """The square root of `reduce_variance`."""
    result: Value = sqrt(reduce_variance(input_tensor, axis, keepdims))
    return result


def _position(find: Callable[..., Any], doc: str) -> ValueFunction:
    position = _reduction(
        find.__name__,
        lambda x, axis, **how: find(x, *normalize_axes(axis, x.ndim), **how),
        lambda _, **__: np.int64,
    )

    def function(input: ValueLike, axis: int = 0, output_type: DTypeLike = np.int64) -> Any:
        axes = (0 if axis is None else as_axis(axis),)
        return cast(position(input, axis=axes, keepdims=False), output_type)

    function.__name__ = function.__qualname__ = find.__name__
    function.__doc__ = doc
    return composite(function)


argmax = _position(np.argmax, "The first index of the largest element along `axis`.")
argmin = _position(np.argmin, "The first index of the smallest element along `axis`.")
