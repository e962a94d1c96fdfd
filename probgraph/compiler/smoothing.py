"""The edges and kinks of a graph, and a smooth graph that tends to it as a radius goes to zero.

An edge is an inequality beyond which a row has no finite value. It gets the inverse barrier
-radius^2 / gap which, unlike a logarithm, can be heavy without rewarding an ever wider gap. A kink
is where an `abs`, a `maximum`, a `minimum` or a `where` changes branch, and it is rounded.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from probgraph import graph, ops
from probgraph.compiler.summand import FLOAT
from probgraph.graph import Tensor, Value, constant_op, topological_order
from probgraph.ops import logic, reductions

_LESS, _GREATER = (ops.less, ops.less_equal), (ops.greater, ops.greater_equal)
_AND, _OR = (ops.logical_and, logic.bitwise_and), (ops.logical_or, logic.bitwise_or)
_NOT = (ops.logical_not, logic.invert)


class Statement(NamedTuple):
    """The rows as they are to be smoothed, and where they came from.

    Kinks are sought in the graph of what a user has `stated`. The branches in a family's own
    formulas join smoothly, so only an `abs` counts there.
    """

    rows: Tensor
    stated: Sequence[Tensor]
    bounded: Sequence[Tensor] = ()  # Parameters whose ranges the optimizer keeps to anyway.


class Surfaces:
    """The edges and kinks of a statement that move with some coordinates."""

    def __init__(self, statement: Statement, coordinates: Sequence[Tensor]) -> None:
        self._rows, stated, self._bounded = statement.rows, statement.stated, set(statement.bounded)
        self._order = topological_order([self._rows], lambda node: node.inputs)
        self._moving = graph.descendants(coordinates, self._order)
        own = set(topological_order(stated))
        values = topological_order([self._rows], lambda x: x.inputs if x.dtype == FLOAT else ())
        self.kinks = {x for x in values if self._is_kink(x) and (x in own or x.op is ops.abs)}
        self.edges = list(dict.fromkeys(filter(self._can_bind, self._inequalities(stated))))

    def _is_kink(self, node: Tensor) -> bool:
        if node.dtype != FLOAT or node not in self._moving:
            return False
        is_switch = node.op is ops.where and node.inputs[0] in self._moving
        return is_switch or node.op in (ops.abs, ops.maximum, ops.minimum)

    def _inequalities(self, stated: Sequence[Tensor]) -> Iterator[tuple[Value, Value]]:
        """Pairs of which the first must not exceed the second."""

        def passed_on(node: Tensor) -> Sequence[Tensor]:
            if node.op in (ops.guard, ops.where):
                return node.inputs[1:2] if _is_never_finite(node.inputs[2]) else ()
            # These can hide an input that is not finite, so the edges below are not the row's.
            masking = ops.logaddexp, ops.maximum, reductions.logsumexp_op, reductions.peak_op
            return () if node.op in masking else node.inputs

        for node in topological_order([self._rows], passed_on):
            if node.op in (ops.guard, ops.where) and passed_on(node):
                yield from filter(None, map(_sides, _conjuncts(node.inputs[0])))
        for node in topological_order(stated, lambda x: () if x.op is ops.guard else passed_on(x)):
            if node.op in (ops.log, ops.sqrt):
                yield 0.0, node.inputs[0]

    def _can_bind(self, pair: tuple[Value, Value]) -> bool:
        moving = [x for x in pair if isinstance(x, Tensor) and x in self._moving]
        numbers = [x for x in map(_number, pair) if x is not None]
        if numbers and moving:
            # A bound on an `abs` is a tolerance, as on the sum of a simplex.
            is_kept = moving[0] in self._bounded or moving[0].op is ops.abs
            # These only approach their ends, so a barrier would push them away for ever.
            ends = {ops.exp: [0], ops.softplus: [0], ops.sigmoid: [0, 1]}
            if is_kept or numbers[0] in ends.get(moving[0].op, []):
                return False
        return bool(moving) and all(map(math.isfinite, numbers))

    def with_barrier(self, radius: Tensor, rounded: bool) -> Tensor:
        """Each row's value plus its barrier, with the kinks as they are or `rounded`."""
        new: dict[Tensor, Tensor] = {}
        for node in self._order:
            inputs = [new[each] for each in node.inputs]
            new[node] = graph.rebuilt(node, inputs) if inputs else node
            if rounded and node in self.kinks:
                new[node] = graph.convert_to_tensor(_rounded(new[node], radius))
        rows = new[self._rows]
        for pair in self.edges:
            low, high = (new.get(x, x) if isinstance(x, Tensor) else x for x in pair)
            gap = graph.convert_to_tensor(high - low)
            # A gap that is always zero, as that of b * x where x is 0, needs no barrier.
            is_open = (gap < math.inf) & ops.not_equal(gap, 0)
            heights = ops.guard(is_open, 1 / ops.guard(is_open, gap, 1.0), 0.0)
            others = tuple(axis for axis, size in enumerate(gap.shape or ()) if size is not None)
            # With a known number of rows, they share the barrier of all the gaps.
            sharers = math.prod(size or 1 for size in self._rows.shape or ())
            rows = rows - ops.square(radius) * ops.reduce_sum(heights, axis=others) / sharers
        return rows


def _number(value: Value) -> float | None:
    """The value of a scalar constant."""
    if not isinstance(value, Tensor):
        return float(value)
    return float(value.attrs["value"]) if value.op is constant_op and not value.shape else None


def _is_never_finite(node: Tensor) -> bool:
    if node.op is ops.where:
        return all(map(_is_never_finite, node.inputs[1:]))
    return node.op is constant_op and not np.isfinite(node.attrs["value"]).any()


def _conjuncts(condition: Tensor) -> list[Tensor]:
    joins = (*_AND, reductions.all_op)
    return topological_order([condition], lambda node: node.inputs if node.op in joins else ())


def _sides(condition: Tensor) -> tuple[Value, Value] | None:
    """The lesser and the greater side of a comparison that holds."""
    if condition.op not in (*_LESS, *_GREATER):
        return None
    first, second = condition.inputs
    return (first, second) if condition.op in _LESS else (second, first)


def _rounded(node: Tensor, radius: Tensor) -> Value:
    """A kink with sqrt(x^2 + radius^2) in place of |x|, where both its branches are finite."""
    *_, first, second = node.inputs * 2
    if node.op is ops.where:
        is_finite = ops.is_finite(first - second)
        share = _share(node.inputs[0], radius) - ops.cast(node.inputs[0], FLOAT)
        return node + share * ops.guard(is_finite, first - second, 0.0)
    if node.op is ops.abs:
        return ops.sqrt(ops.square(first) + ops.square(radius))
    gap = ops.guard(is_finite := ops.is_finite(first - second), first - second, 0.0)
    # This form of (sqrt(gap^2 + radius^2) - |gap|) / 2 does not cancel. Its |gap| takes the same
    # side of a tie as the node does.
    ahead = gap if node.op is ops.maximum else -gap
    size = ops.where(ahead >= 0, ahead, -ahead)
    excess = ops.square(radius) / (2 * (ops.sqrt(ops.square(gap) + ops.square(radius)) + size))
    return node + ops.guard(is_finite, excess if node.op is ops.maximum else -excess, 0.0)


def _share(condition: Tensor, radius: Tensor) -> Value:
    """A condition as a number from 0 to 1. It makes a `where` that is |x| convex, as |x| is."""
    if sides := _sides(condition):
        gap = ops.cast(sides[1], FLOAT) - sides[0]
        share = (1 + gap / (radius + ops.sqrt(ops.square(gap) + ops.square(radius)))) / 2
        return ops.guard(ops.is_finite(gap), share, ops.cast(condition, FLOAT))
    if condition.op not in (*_AND, *_OR, *_NOT):
        return ops.cast(condition, FLOAT)
    first, second = (_share(each, radius) for each in (condition.inputs * 2)[:2])
    if condition.op in _NOT:
        return 1 - first
    return first * second if condition.op in _AND else first + second - first * second
