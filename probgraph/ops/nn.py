"""Activations that map scores to probabilities, and their relatives."""

from __future__ import annotations

import math

import numpy as np

from probgraph.graph import (
    Array,
    Axes,
    Tensor,
    Value,
    ValueLike,
    as_axes,
    compatible,
    composite,
    normalize_axis,
    op,
)
from probgraph.ops.arithmetic import (
    abs,
    add,
    chain,
    divide,
    multiply,
    reciprocal,
    sign,
    square,
    stop_gradient,
    subtract,
)
from probgraph.ops.arrays import same_with_axis
from probgraph.ops.checks import same_shaped
from probgraph.ops.elementary import exp, rsqrt, softplus
from probgraph.ops.logic import as_floating, cast, is_finite, maximum, where
from probgraph.ops.reductions import peak_op, reduce_logsumexp, reduce_sum


@composite
def relu(features: ValueLike) -> Value:
    """max(x, 0), with derivative 0 at 0."""
    result: Value = maximum(0, features)
    return result


@op(shape=same_with_axis, dtype=lambda _, *, axis: bool)
def _is_first_peak(x: Array, *, axis: int) -> Array:
    mask, axis = np.zeros(x.shape, bool), normalize_axis(axis, x.ndim)
    if x.size:
        np.put_along_axis(mask, np.argmax(x, axis, keepdims=True), True, axis)
    return mask


def _below_peak(logits: ValueLike, axis: int) -> Value:
    """The logits less their largest, which becomes a constant 0.

    Its derivative is then minus the sum of the others', and not 1 - p, which rounds to zero.
    """
    x = _with_axes("logits", logits)
    is_peak = _is_first_peak(x, axis=axis)
    peak = reduce_sum(where(is_peak, x, 0), axis, keepdims=True)
    result: Value = where(is_peak & is_finite(x), 0, subtract(x, peak))
    return result


def _with_axes(name: str, value: ValueLike) -> Tensor | Array:
    x = as_floating(value)
    if x.shape == ():
        raise ValueError(f"{name} must have an axis of classes, but is the one number {value!r}.")
    return x


@composite
def softmax(logits: ValueLike, axis: int = -1) -> Value:
    """exp(x) / sum(exp(x)) along `axis`, without overflow."""
    terms = exp(_below_peak(logits, axis))
    result: Value = divide(terms, reduce_sum(terms, axis, keepdims=True))
    return result


@composite
def log_softmax(logits: ValueLike, axis: int = -1) -> Value:
    """x - log(sum(exp(x))) along `axis`, accurate for probabilities near 0 and near 1."""
    shifted = _below_peak(logits, axis)
    result: Value = subtract(shifted, reduce_logsumexp(shifted, axis, keepdims=True))
    return result


@composite
def sigmoid_cross_entropy_with_logits(labels: ValueLike, logits: ValueLike) -> Value:
    """-z log(sigmoid(x)) - (1 - z) log(sigmoid(-x)) for each label z and logit x, of one shape."""
    x = as_floating(logits)
    complaint = "labels must have the shape of logits, {}, but has {}. Reshape one of them."
    z = same_shaped(cast(labels, x.dtype), x, f"sigmoid_cross_entropy_with_logits: {complaint}")
    # Not softplus(x) - z x, which cancels where the prediction is confident and right.
    result: Value = add(chain(z, softplus(-x)), chain(subtract(1, z), softplus(x)))
    return result


@composite
def l2_normalize(x: ValueLike, axis: Axes = None, epsilon: float = 1e-12) -> Value:
    """x / sqrt(max(sum(x**2), epsilon)) over `axis`, without overflow."""
    if not epsilon >= 0:
        raise ValueError(f"l2_normalize: epsilon must be 0 or more, but it is {epsilon!r}.")
    x, floor = as_floating(x), math.sqrt(epsilon)
    unit = stop_gradient(maximum(peak_op(abs(x), axis=as_axes(axis), keepdims=True), floor))
    scaled = divide(x, unit)
    total = maximum(reduce_sum(square(scaled), axis, keepdims=True), square(divide(floor, unit)))
    result: Value = multiply(scaled, rsqrt(total))
    return result


@op(shape=same_with_axis, keeps_nan=True, name="sparsemax")
def _sparsemax(logits: Array, *, axis: int) -> Array:
    x = np.moveaxis(logits, normalize_axis(axis, logits.ndim), -1).astype(np.float64)
    peak = x.max(-1, keepdims=True, initial=-np.inf)
    # A logit 1 or more below the largest gets nothing, so clipping loses nothing.
    z = np.maximum(x - peak, -1)
    ordered = -np.sort(-z, -1)
    thresholds = (np.cumsum(ordered, -1) - 1) / np.arange(1, z.shape[-1] + 1)
    threshold = thresholds.max(-1, keepdims=True, initial=-1)
    p: Array = np.maximum(z - threshold, 0).astype(logits.dtype)
    return np.moveaxis(p, -1, axis)


@_sparsemax.vjp
def _sparsemax_vjp(g: Tensor, p: Tensor, logits: Tensor, *, axis: int) -> Tensor:
    support = stop_gradient(sign(p))
    share = reciprocal(reduce_sum(support, axis, keepdims=True))
    mean = chain(reduce_sum(chain(g, support), axis, keepdims=True), share)
    return chain(g - mean, support)


@composite
def sparsemax(logits: ValueLike, axis: int = -1) -> Value:
    """The point of the probability simplex nearest to `logits` (Martins and Astudillo, 2016).

    A logit of -inf gets 0. A row with a NaN or +inf, or with only -inf, gives NaN.
    """
    result: Value = _sparsemax(_with_axes("logits", logits), axis=axis)
    return result


@composite
def sparsemax_loss(logits: ValueLike, sparsemax: ValueLike, labels: ValueLike) -> Value:
    """(p - q) . z + (|q|**2 - |p|**2) / 2 for each row, whose gradient in z is p - q.

    Here z is `logits`, p is their `sparsemax`, and q is `labels`: rows of probabilities, such as
    one-hot vectors. The loss is finite where a logit is -inf and its label 0.
    """
    z = _with_axes("logits", logits)
    p, q = cast(sparsemax, z.dtype), cast(labels, z.dtype)
    for name, each in (("sparsemax", p), ("labels", q)):
        if not compatible(each.shape, z.shape):
            raise ValueError(
                f"sparsemax_loss: {name} must have the shape of logits, {z.shape}, but has "
                f"{each.shape}. Turn class numbers into rows with pg.one_hot."
            )
    # p and q each sum to 1, so a shift changes nothing but keeps large logits from cancelling.
    z = subtract(z, stop_gradient(peak_op(z, axis=(-1,), keepdims=True)))
    own = multiply(p, subtract(where(p > 0, z, 0), p / 2))
    result: Value = reduce_sum(add(own, chain(q, subtract(q / 2, z))), -1)
    return result
