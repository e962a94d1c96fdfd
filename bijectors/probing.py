"""What can be learnt about a map of single numbers by evaluating it: slope, direction, limits."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from probgraph import ops
from probgraph.autodiff import fwd_gradients
from probgraph.graph import (
    Program,
    Spec,
    Tensor,
    Value,
    as_value,
    constant,
    convert_to_tensor,
    graph_of,
    scratch,
    symbol,
)
from probgraph.parameters import Interval
from probgraph.runtime import compile_program

if TYPE_CHECKING:
    from probgraph.bijectors.bijector import Bijector

Map = Callable[[Value], Value]

# Positions in an interval, on the scale of its unconstrained form.
_POSITIONS = (-1e4, -300.0, -20.0, -5.0, -1.5, -0.3, 0.1, 0.7, 2.0, 6.0, 25.0, 300.0, 1e4)
# Further out than this, a correct formula may overflow to NaN.
_MODERATE = 10.0
# Values that differ by this share are equal but for rounding.
_ROUNDING = 1e-12
# A function with a limit has settled at these distances, whose cubes are still floats.
_FAR = 1e50, 1e100


def slope(function: Map, x: Value) -> Value:
    """The derivative of an elementwise function at each `x`, in forward mode."""
    if not isinstance(x, Tensor):
        y = function(x)
        if not isinstance(y, Tensor):
            return _plain_slope(function, x)
        with graph_of([y]).as_default():
            x = constant(x)
    # A copy, so that a parameter that was computed from x is held still.
    moving = ops.identity(x)
    return fwd_gradients([convert_to_tensor(function(moving))], [moving])[0]


def _plain_slope(function: Map, x: Value) -> Value:
    values = np.asarray(x)
    with scratch():
        argument = symbol(Spec(values.dtype, values.shape))
        program = Program((argument,), (convert_to_tensor(slope(function, argument)),))
    result: Value = compile_program(program)(values)[0]
    return result


def direction(bijector: Bijector, interval: Interval) -> Value:
    """Whether `bijector` increases across `interval`, judged at points spread over all scales.

    Raises:
        ValueError: If a plain bijector is seen to be undefined there, to turn, or never to move.
    """
    with np.errstate(all="ignore"):
        values = [bijector._forward(_point(interval, position)) for position in _POSITIONS]
        rises = reduce(ops.logical_or, [_exceeds(b, a) for a, b in pairwise(values)])
        if isinstance(rises, Tensor):
            return rises
        falls = reduce(ops.logical_or, [_exceeds(a, b) for a, b in pairwise(values)])
    moderate = (y for y, at in zip(values, _POSITIONS, strict=True) if abs(at) < _MODERATE)
    undefined = any(np.isnan(y).any() for y in moderate)
    if undefined or np.any(rises == falls):
        finding = "gives NaN" if undefined else "is not strictly monotone"
        raise ValueError(
            f"{type(bijector).__name__} {finding} between {interval.low} and {interval.high}, so "
            "it has no direction there. Apply it to a law with a narrower support, or declare its "
            "domain and is_increasing."
        )
    return rises


def _exceeds(a: Value, b: Value) -> Value:
    return ops.greater(a - b, _ROUNDING * ops.minimum(ops.abs(a), ops.abs(b)))


def _point(interval: Interval, position: float) -> Value:
    """`interval.constrain(position)`, for ends that may be infinite only in places."""
    low, high = interval.low, interval.high
    unbounded = ops.where(ops.is_inf(high), position, high - ops.exp(-position))
    reach = ops.where(ops.is_inf(high), ops.exp(position), (high - low) * ops.sigmoid(position))
    return ops.where(ops.is_inf(low), unbounded, low + reach)


def limit(function: Map, end: Value, otherwise: Value) -> Value:
    """The value that a monotone function tends to at `end`, or `otherwise` if it has no bound."""

    def from_afar() -> Value:
        # A formula such as x / (1 + |x|) is NaN at infinity, but has settled long before.
        far, farther = (function(ops.sign(end) * distance) for distance in _FAR)
        settled = ops.abs(far - farther) <= _ROUNDING * ops.maximum(ops.abs(far), 1.0)
        return ops.where(settled & (ops.abs(end) == math.inf), farther, otherwise)

    value = function(as_value(end))
    if isinstance(value, Tensor) or np.isnan(value).any():
        return ops.where(ops.is_nan(value), from_afar(), value)
    return value
