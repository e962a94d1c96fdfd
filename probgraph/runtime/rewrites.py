"""Local rewrites. Each saves work and keeps the value, the shape and the dtype.

Arrays never pass through them, so numerical stability belongs in ops and formulas, not here.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from probgraph import ops
from probgraph.graph import (
    Op,
    Tensor,
    constant,
    constant_op,
    is_static,
    same_shape,
)
from probgraph.ops.broadcasting import broadcast_op
from probgraph.ops.reductions import sum_op
from probgraph.special.definition import equivalent

Rewrite = Callable[[Tensor], Tensor | None]
_REWRITES: dict[Op, list[Rewrite]] = defaultdict(list)


def rewrite(*targets: Op) -> Callable[[Rewrite], Rewrite]:
    """Register a rewrite for the nodes of some ops."""

    def register(function: Rewrite) -> Rewrite:
        for target in targets:
            _REWRITES[target].append(function)
        return function

    return register


def rewrites_for(op: Op) -> list[Rewrite]:
    """The rewrites to try on an op's nodes, in order."""
    return _REWRITES.get(op, [])


def scalar_value(node: Tensor) -> float | None:
    """The value of a scalar constant."""
    return float(node.attrs["value"]) if node.op is constant_op and node.shape == () else None


@rewrite(ops.identity, ops.stop_gradient)
def drop_identity(node: Tensor) -> Tensor | None:
    """Replace identity(x) by x."""
    return node.inputs[0]


@rewrite(ops.shape, ops.size, ops.rank)
def fold_static_shape(node: Tensor) -> Tensor | None:
    """Answer a question about a static shape without computing the value."""
    shape = node.inputs[0].shape
    return constant(node.op(np.broadcast_to(0, shape))) if is_static(shape) else None


@rewrite(ops.negative)
def cancel_double_negation(node: Tensor) -> Tensor | None:
    """Replace -(-x) by x."""
    match node:
        case Tensor(ops.negative, [Tensor(ops.negative, [x])]):
            return x
    return None


@rewrite(ops.multiply, ops.chain)
def drop_unit_factor(node: Tensor) -> Tensor | None:
    """Replace 1 * x by x, and -1 * x by -x."""
    for factor, other in (node.inputs, node.inputs[::-1]):
        if scalar_value(factor) in (1, -1) and other.dtype == node.dtype != bool:
            return other if scalar_value(factor) == 1 else -other
    return None


@rewrite(ops.chain)
def relax_chain(node: Tensor) -> Tensor | None:
    """A constant factor that is finite and not zero makes `chain` a plain product."""
    values = [scalar_value(each) for each in node.inputs]
    return ops.multiply(*node.inputs) if any(v and np.isfinite(v) for v in values) else None


@rewrite(ops.multiply, ops.chain, ops.divide)
def lift_negation(node: Tensor) -> Tensor | None:
    """Replace (-x) * y by -(x * y), where the sign may cancel or join a subtraction."""
    x, y = node.inputs
    if x.op is ops.negative and x.dtype.kind == "f" and x.shape != ():
        return -node.op(x.inputs[0], y)
    if y.op is ops.negative and y.dtype.kind == "f" and y.shape != ():
        return -node.op(x, y.inputs[0])
    return None


@rewrite(ops.add, ops.accumulate, ops.subtract)
def absorb_negation(node: Tensor) -> Tensor | None:
    """Replace x + (-y) by x - y, and x - (-y) by x + y."""
    x, y = node.inputs
    if y.op is ops.negative and y.dtype.kind == "f":
        return x + y.inputs[0] if node.op is ops.subtract else x - y.inputs[0]
    if x.op is ops.negative and x.dtype.kind == "f" and node.op is not ops.subtract:
        return y - x.inputs[0]
    return None


@rewrite(ops.pow)
def square_by_multiplying(node: Tensor) -> Tensor | None:
    """Replace x ** 2 by square(x), and x ** 1 by x."""
    x, power = node.inputs
    if x.dtype == node.dtype and scalar_value(power) in (1, 2):
        return ops.square(x) if scalar_value(power) == 2 else x
    return None


@rewrite(equivalent)
def drop_expansion(node: Tensor) -> Tensor | None:
    """Keep the careful form of a formula; the cheap one, which only `fit` uses, gives a shape."""
    return broadcast_op(*node.inputs)


@rewrite(broadcast_op, ops.unbroadcast)
def drop_idle_broadcast(node: Tensor) -> Tensor | None:
    """Skip a broadcast, or its undoing, that changes no shape."""
    return node.inputs[0] if same_shape(node, node.inputs[0]) or same_shape(*node.inputs) else None


@rewrite(ops.negative, ops.multiply, ops.chain, ops.divide, ops.add, ops.subtract, ops.accumulate)
def delay_broadcast(node: Tensor) -> Tensor | None:
    """Compute on a value before it is repeated; often the repetition is then not needed."""
    for index, each in enumerate(node.inputs):
        if each.op is broadcast_op:
            value, like = each.inputs
            inputs = [*node.inputs[:index], value, *node.inputs[index + 1 :]]
            return broadcast_op(node.op(*inputs), like)
    return None


@rewrite(ops.unbroadcast)
def sum_for_scalar(node: Tensor) -> Tensor | None:
    """The gradient for a scalar is a plain sum."""
    return ops.reduce_sum(node.inputs[0]) if node.shape == () else None


@rewrite(sum_op)
def lift_from_sum(node: Tensor) -> Tensor | None:
    """Replace sum(-x) by -sum(x)."""
    (x,) = node.inputs
    return (
        -sum_op(*x.inputs, **node.attrs) if x.op is ops.negative and x.dtype.kind == "f" else None
    )
