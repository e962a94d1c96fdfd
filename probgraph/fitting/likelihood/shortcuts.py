"""Rewrites for the tuned likelihood that are right nearly always.

Each either leaves a condition to check, or turns into NaN or infinity where it is wrong, or
cancels in a way that the error bound sees. In all three cases the plain likelihood takes over.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from probgraph import ops
from probgraph.fitting.likelihood.dependence import Dependence
from probgraph.graph import (
    Array,
    Op,
    Tensor,
    constant,
    convert_to_tensor,
    elementwise,
)
from probgraph.ops.logic import bitwise_and
from probgraph.runtime import rewrites
from probgraph.runtime.rewrites import Rewrite, scalar_value
from probgraph.runtime.simplify import Simplifier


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
        self.assumptions.update(dict.fromkeys(_conjuncts(node.inputs[0])))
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


def _conjuncts(condition: Tensor) -> Iterator[Tensor]:
    pending = [condition]
    while pending:
        node = pending.pop()
        if node.op in (ops.logical_and, bitwise_and) and node.dtype == bool:
            pending += node.inputs
        elif not scalar_value(node):
            yield node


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
