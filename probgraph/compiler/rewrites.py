"""Rewrites of a scalarized summand, which go by what each node depends on.

They are right nearly always. Each either leaves a condition to check, or turns into NaN or infinity
where it is wrong, or cancels in a way that the error bound sees. Then the reference plan runs.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_

import numpy as np

from probgraph import graph, ops
from probgraph.graph import Array, Op, Tensor
from probgraph.runtime import rewrites
from probgraph.runtime.rewrites import Rewrite, scalar_value
from probgraph.runtime.simplify import Simplifier
from probgraph.runtime.speculation import conjuncts

_Nodes = Sequence[Tensor]
_ROWS, _PARAMETERS = 1, 2
_BOTH = _ROWS | _PARAMETERS


class Dependence:
    """Whether a node built from these symbols depends on the rows, the parameters, or both."""

    def __init__(self, columns: _Nodes, scalars: _Nodes, predictors: _Nodes) -> None:
        self._known = dict.fromkeys(columns, _ROWS) | dict.fromkeys(scalars, _PARAMETERS)
        self._known |= dict.fromkeys(predictors, _BOTH)

    def add(self, symbols: _Nodes, per_row: bool) -> None:
        """Know more symbols that vary with the parameters."""
        self._known |= dict.fromkeys(symbols, _BOTH if per_row else _PARAMETERS)

    def _of(self, node: Tensor) -> int:
        known = self._known
        if node not in known:
            for each in graph.topological_order([node], lambda x: () if x in known else x.inputs):
                if each not in known:
                    known[each] = reduce(or_, [known[x] for x in each.inputs], 0)
        return known[node]

    def is_per_row(self, node: Tensor) -> bool:
        return bool(self._of(node) & _ROWS)

    def is_varying(self, node: Tensor) -> bool:
        """Whether a node depends on the parameters."""
        return bool(self._of(node) & _PARAMETERS)

    def is_data(self, node: Tensor) -> bool:
        """Whether a node depends on the rows alone."""
        return self._of(node) == _ROWS

    def is_mixed(self, node: Tensor) -> bool:
        """Whether a node depends on the rows and on the parameters."""
        return self._of(node) == _BOTH

    def frontiers(self, outputs: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """What the outputs need from the data alone, and from the parameters alone."""
        order = graph.topological_order(outputs, lambda x: x.inputs if self.is_mixed(x) else ())
        return [*filter(self.is_data, order)], [x for x in order if self._of(x) == _PARAMETERS]


class Speculation:
    """Simplifies scalar graphs, and collects the conditions that it has assumed."""

    def __init__(self, dependence: Dependence) -> None:
        self.assumptions: dict[Tensor, None] = {}
        self._dependence = dependence
        self.simplify = Simplifier(self._rewrites_for)

    def _rewrites_for(self, op: Op) -> Sequence[Rewrite]:
        if (rule := op.expansion_rule) is not None:
            return [lambda node: graph.convert_to_tensor(rule(*node.inputs, **node.attrs))]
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
        known = self._dependence
        if not (known.is_mixed(inner) and any(map(known.is_data, inner.inputs))):
            return None
        left, right = map(ops.log, inner.inputs)
        return left + right if inner.op is ops.multiply else left - right


class Peephole:
    """Cheapens the work on rows once all derivatives are taken, so it need not suit them."""

    def __init__(self, dependence: Dependence) -> None:
        self._is_mixed, self._is_per_row = dependence.is_mixed, dependence.is_per_row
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


def _undo_exp(node: Tensor) -> Tensor | None:
    return node.inputs[0].inputs[0] if node.inputs[0].op is ops.exp else None


def _drop_zero_product(node: Tensor) -> Tensor | None:
    return graph.constant(0, node.dtype) if 0 in map(scalar_value, node.inputs) else None


def _power_by_exp(node: Tensor) -> Tensor | None:
    base, power = node.inputs
    return None if scalar_value(power) is not None else ops.exp(power * ops.log(base))


@graph.elementwise(dtype=lambda _, *dtypes: np.result_type(*dtypes))
def choose(condition: Array, x: Array, y: Array) -> Array:
    """`where`, without a pass over the rows if the condition is the same for all."""
    if not condition.ndim and x.dtype == y.dtype:
        chosen, other = (x, y) if condition else (y, x)
        if chosen.ndim >= other.ndim:
            return chosen
    return np.where(condition, x, y)


choose.native(np.where)
choose.gradient_rule = ops.where.gradient_rule

_TABLE: dict[Op, list[Rewrite]] = {
    ops.identity: [rewrites.drop_identity],
    ops.negative: [rewrites.cancel_double_negation],
    ops.multiply: [rewrites.drop_unit_factor],
    ops.chain: [_drop_zero_product, lambda node: ops.multiply(*node.inputs)],
    ops.pow: [rewrites.square_by_multiplying, _power_by_exp],
    ops.where: [lambda node: choose(*node.inputs)],
}
