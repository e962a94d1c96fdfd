"""Rewrites for the tuned likelihood that are right nearly always.

Each either leaves a condition to check, or turns into NaN or infinity where it is wrong, or
cancels in a way that the error bound sees. In all three cases the plain likelihood takes over.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from probgraph import ops
from probgraph.fitting.likelihood.dependence import Dependence
from probgraph.graph import Array, Op, Tensor, constant, convert_to_tensor, elementwise
from probgraph.runtime import rewrites
from probgraph.runtime.rewrites import Rewrite, scalar_value
from probgraph.runtime.simplify import Simplifier
from probgraph.runtime.speculation import conjuncts


class Shortcuts:
    """Simplifies scalar graphs, and collects the conditions that it has assumed."""

    def __init__(self, kinds: Dependence) -> None:
        self.assumptions: dict[Tensor, None] = {}
        self._kinds = kinds
        self.simplify = Simplifier(self._rewrites_for)

    def _rewrites_for(self, op: Op) -> Sequence[Rewrite]:
        if op.expansion_rule is not None:
            return [_expand]
        if op is ops.guard:
            return [self._assume]
        if op is ops.log:
            return [_undo_exp, self._separate_logarithm]
        return _TABLE.get(op, ())

    def _assume(self, node: Tensor) -> Tensor | None:
        """Take a guard's usual branch."""
        self.assumptions.update(dict.fromkeys(conjuncts(node.inputs[0])))
        return ops.cast(node.inputs[1], node.dtype)

    def _separate_logarithm(self, node: Tensor) -> Tensor | None:
        """Split log(rate * x), so that log(x) is computed once for the whole fit."""
        (inner,) = node.inputs
        if inner.op not in (ops.multiply, ops.divide):
            return None
        if not (self._kinds.is_mixed(inner) and any(map(self._kinds.is_data, inner.inputs))):
            return None
        left, right = map(ops.log, inner.inputs)
        return left + right if inner.op is ops.multiply else left - right


class Polish:
    """Cheapens the work on rows once all derivatives are taken, so it need not suit them."""

    def __init__(self, kinds: Dependence) -> None:
        self._is_mixed, self._is_per_row = kinds.is_mixed, kinds.is_per_row
        table: dict[Op, list[Rewrite]] = {
            ops.stop_gradient: [rewrites.drop_identity],
            ops.negative: [rewrites.cancel_double_negation],
            ops.multiply: [self._move_negation],
            ops.divide: [self._multiply_by_reciprocal],
            ops.sigmoid: [self._share_exponential],
            ops.softplus: [self._share_exponential],
            **{op: [rewrites.absorb_negation] for op in (ops.add, ops.accumulate, ops.subtract)},
        }
        self.simplify = Simplifier(lambda op: table.get(op, ()))

    def _move_negation(self, node: Tensor) -> Tensor | None:
        """Put a sign where it is free, or else outside, where it may cancel."""
        for x, y in (node.inputs, node.inputs[::-1]):
            if x.op is ops.negative and self._is_mixed(x) and x.dtype == y.dtype == float:
                return -(x.inputs[0] * y) if self._is_per_row(y) else x.inputs[0] * -y
        return None

    def _multiply_by_reciprocal(self, node: Tensor) -> Tensor | None:
        x, y = node.inputs
        is_worthwhile = self._is_mixed(node) and not self._is_per_row(y) and y.dtype == float
        return x * ops.reciprocal(y) if is_worthwhile else None

    def _share_exponential(self, node: Tensor) -> Tensor | None:
        """Get softplus(x), sigmoid(x) and sigmoid(-x) from one exp(x)."""
        (x,) = node.inputs
        if not self._is_mixed(x):
            return None
        if node.op is ops.softplus:
            return ops.log1p(ops.exp(x))
        if x.op is ops.negative:
            return ops.reciprocal(1 + ops.exp(x.inputs[0]))
        return ops.exp(x) * ops.reciprocal(1 + ops.exp(x))


def _expand(node: Tensor) -> Tensor | None:
    assert node.op.expansion_rule is not None
    return convert_to_tensor(node.op.expansion_rule(*node.inputs, **node.attrs))


def _undo_exp(node: Tensor) -> Tensor | None:
    return node.inputs[0].inputs[0] if node.inputs[0].op is ops.exp else None


def _plain_product(node: Tensor) -> Tensor | None:
    return ops.multiply(*node.inputs)


def _drop_zero_product(node: Tensor) -> Tensor | None:
    return constant(0, node.dtype) if 0 in map(scalar_value, node.inputs) else None


def _power_by_exp(node: Tensor) -> Tensor | None:
    base, power = node.inputs
    return None if scalar_value(power) is not None else ops.exp(power * ops.log(base))


@elementwise(dtype=lambda _, *dtypes: np.result_type(*dtypes))
def _choose(condition: Array, x: Array, y: Array) -> Array:
    """`where`, without a pass over the rows if the condition is the same for all."""
    if not condition.ndim and x.dtype == y.dtype:
        chosen, other = (x, y) if condition else (y, x)
        if chosen.ndim >= other.ndim:
            return chosen
    return np.where(condition, x, y)


_choose.gradient_rule = ops.where.gradient_rule

_TABLE: dict[Op, list[Rewrite]] = {
    ops.identity: [rewrites.drop_identity],
    ops.negative: [rewrites.cancel_double_negation],
    ops.multiply: [rewrites.drop_unit_factor],
    ops.chain: [_drop_zero_product, _plain_product],
    ops.pow: [rewrites.square_by_multiplying, _power_by_exp],
    ops.where: [lambda node: _choose(*node.inputs)],
}
