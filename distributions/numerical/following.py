"""Move the nodes of a quadrature with the ends, corners and jumps of its integrand.

Between two such anchors the integrand is smooth, so the moved sum has the derivatives of the
integral. This is Leibniz's rule, in a form that also holds at a pole.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from probgraph import ops
from probgraph.autodiff import gradients
from probgraph.distributions.batches import Floats, Indices, padded
from probgraph.distributions.numerical.traced import Function, switches
from probgraph.graph import (
    Array,
    Tensor,
    Value,
    descendants,
    op,
    substitute,
    topological_order,
)

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution

# Maps fixed points to how far they move, and to the factor by which lengths grow there.
Motion = Callable[[Value], tuple[Value, Value]]

# Each step of the chord method makes one more order of a root's derivatives exact.
_CHORD_STEPS = 3
# An anchor that lies outside the nodes by this share of their span has no mass beside it. To
# follow it, as the remote end of a nearly Gumbel law, would only lose digits.
_MARGIN = 0.25


def anchor_table(
    points: Floats, owner: Indices, nodes: Floats, node_owner: Indices, count: int
) -> Floats:
    """For each of `count` laws a column of its distinct points near its nodes, sorted, then NaN."""
    least, most = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(least, node_owner, nodes)
    np.maximum.at(most, node_owner, nodes)
    margin = _MARGIN * (most - least)
    near = ((least - margin)[owner] <= points) & (points <= (most + margin)[owner])
    owner, points = np.unique([owner[near], points[near]], axis=1)
    return padded(points, owner.astype(np.intp), count, np.nan)


def motion(law: Distribution, functions: Sequence[Function], anchors: Tensor) -> Motion:
    """The piecewise linear motion that keeps `anchors` at the law's breakpoints, and at the roots
    of the switching functions of `functions`. It is zero in value, but not in derivative."""
    x = ops.identity(anchors)
    candidates = [x - point for point in law._breakpoints()]
    candidates += [switch for function in functions for switch in switches(function(x), x)]
    order = topological_order(candidates, lambda node: () if node is x else node.inputs)
    on_x = descendants([x], order, lambda node: node.inputs)
    if not any(node.op.name != "constant" and node not in on_x for node in order):
        return lambda _: (0.0, 1.0)
    moves, places = ops.reshape(_root_moves(candidates, x), [-1]), ops.reshape(anchors, [-1])

    def move(points: Value) -> tuple[Value, Value]:
        left, right = _neighbours(points, anchors)
        lower, upper = ops.gather(places, left), ops.gather(places, right)
        before = ops.gather(moves, left)
        rate = ops.where(lower < upper, ops.reciprocal(upper - lower), 0.0)
        growth = ops.gather(moves, right) - before
        return before + ops.chain(rate, points - lower) * growth, 1 + rate * growth

    return move


def _root_moves(candidates: Sequence[Tensor], x: Tensor) -> Value:
    """How each of `x` moves, as a root of the candidate whose Newton step from it is shortest."""
    chosen: Value = 0.0
    rate: Value = 0.0
    shortest: Value = np.inf
    for switch in candidates:
        (slope,) = gradients(switch, [x])
        if slope is not None:
            inverse = ops.stop_gradient(ops.reciprocal(slope))
            step = ops.stop_gradient(ops.abs(switch * inverse))
            nearer = (step < shortest) & (inverse != 0)
            chosen, rate = ops.where(nearer, switch, chosen), ops.where(nearer, inverse, rate)
            shortest = ops.where(nearer, step, shortest)
    moves: Value = ops.zeros_like(x)
    if isinstance(chosen, Tensor):
        for _ in range(_CHORD_STEPS):
            (residual,) = substitute([chosen], {x: ops.stop_gradient(x) + moves})
            moves = moves - rate * (residual - ops.stop_gradient(residual))
    return moves


@op(shape=lambda x, anchors: x, dtype=lambda *_: np.int64, outputs=2)
def _neighbours(x: Array, anchors: Array) -> tuple[Array, ...]:
    """The flat positions of the anchors on each side of x; beyond the last, that one twice."""
    passed = sum(row < x for row in anchors)
    last = np.maximum(np.isfinite(anchors).sum(axis=0) - 1, 0)
    column = np.arange(last.size).reshape(last.shape)
    return tuple(np.clip(passed - back, 0, last) * last.size + column for back in (1, 0))
