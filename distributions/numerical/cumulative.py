"""The tails of a family that gives only its density, as running sums over a partition.

All the points of one law share its panels. For Tensors an op finds those with no gradient, and the
law's own density reweights their nodes, which follow its anchors.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from probgraph import ops, special
from probgraph.distributions.batches import (
    Floats,
    Indices,
    are_valid,
    flat,
    in_pieces,
    members,
    padded,
    parameter_rows,
    ranks,
)
from probgraph.distributions.numerical import following
from probgraph.distributions.numerical.partition import ORDER, Partition, partition
from probgraph.distributions.numerical.substitution import substitute
from probgraph.graph import Array, Shape, Tensor, Value, op
from probgraph.parameters.construction import common_shape
from probgraph.parameters.results import spanned_shape

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution

# Each law takes thousands of nodes, so this bounds the memory.
_LAWS_PER_BLOCK = 512
# The total mass may miss 1 by this much, as it does if a constant is given to seven digits.
_NORMALIZED = 1e-6
# A panel with this share of a tail adds nothing to its derivatives.
_LOG_NEGLIGIBLE = math.log(1e-20)
# A log tail of this size is known to 1e-6.
_FARTHEST_HAZARD = 1e10
# Stands for the logarithm of no mass, where a difference of two must not be NaN.
_NOTHING = -1e300


def log_tail(law: Distribution, x: Value, *, upper: bool) -> Value:
    """log P[X > x] or log P[X <= x], as the smaller of the two or as its complement."""
    if law._symbolic or isinstance(x, Tensor):
        is_upper, smaller = _differentiable(law, x)
    else:
        is_upper, smaller = _plain(law, np.asarray(x))
    return ops.where(ops.equal(is_upper, upper), smaller, special.log1mexp(smaller))


def log_hazard(log_density: Value, log_tail: Value) -> Value:
    """The difference of the two, or NaN where they are so large that it has few digits left."""
    cancels = (log_tail < -_FARTHEST_HAZARD) & (log_tail > -math.inf)
    return ops.guard(ops.logical_not(cancels), log_density - log_tail, math.nan)


@np.errstate(all="ignore")
def normalization_error(law: Distribution) -> str | None:
    """What is wrong with the total mass of one plain law, if anything."""
    found, _ = partition(law, 1, np.empty(0), np.empty(0, np.intp))
    return _complaint(law, 1, np.logaddexp.reduce(found.log_mass, keepdims=True))


def _complaint(law: Distribution, count: int, log_total: Floats) -> str | None:
    (wrong,) = np.nonzero(~(np.abs(log_total) <= _NORMALIZED))
    if not wrong.size:
        return None
    culprit, total = members(law, (count,), int(wrong[0])), np.exp(log_total[wrong[0]])
    if np.isnan(total):
        return f"{culprit!r} has a density too rough for quadrature. Define _log_cdf too."
    return (
        f"{culprit!r} has a total mass of {total:.7g}, and not 1. Either _log_prob is not "
        "normalized over the support, or has a peak too narrow to find; then define _log_cdf too."
    )


class _Block(NamedTuple):
    """Some laws, and the points that lie inside their supports."""

    laws: Indices  # Flat positions in the batch,
    points: Indices  # and among the points.
    panels: Partition
    anchors: Floats
    log_total: Floats
    first: Indices  # The panel with which the smaller tail of each point starts.
    is_upper: Array
    log_tail: Floats  # Not yet divided by the total mass.


def _blocks(law: Distribution, x: Floats, owner: Indices) -> Iterator[_Block]:
    """Go through the valid members of a plain batch that own some of the points `x`."""
    shape, support = spanned_shape(law), law._range
    low, high = flat(support.low, shape)[owner], flat(support.high, shape)[owner]
    inside = (low - support.integer < x) & (x < high)
    inside &= are_valid(law, shape)[owner]
    used = np.unique(owner[inside])
    for laws in in_pieces(used, _LAWS_PER_BLOCK):
        (points,) = np.nonzero(inside & (laws[0] <= owner) & (owner <= laws[-1]))
        some, local = members(law, shape, laws), np.searchsorted(laws, owner[points])
        panels, anchors = partition(some, laws.size, x[points], local)
        (below, above), index = panels.log_tails(laws.size), panels.locate(x[points], local)
        is_upper = above[index + 1] < below[index]
        log_total = above[np.searchsorted(panels.owner, np.arange(laws.size))]
        smaller = np.minimum(below[index], above[index + 1])
        # A formula that fails at the point itself has failed throughout its tail.
        log_density = members(some, laws.shape, local)._log_prob(x[points])
        smaller[np.isnan(flat(log_density, local.shape))] = np.nan
        yield _Block(laws, points, panels, anchors, log_total, index + is_upper, is_upper, smaller)


def _plain(law: Distribution, x: Array) -> tuple[Array, Floats]:
    batch = spanned_shape(law)
    shape, count = np.broadcast_shapes(x.shape, batch), math.prod(batch)
    owner = np.arange(count)
    if count > 1:  # Searches repeat each law for each of its points.
        rows = parameter_rows(law, batch)
        _, first, inverse = np.unique(rows, return_index=True, return_inverse=True, axis=1)
        owner = first[inverse.ravel()]
    owner = flat(owner.reshape(batch), shape).astype(np.intp)
    is_upper, smaller = np.zeros(owner.size, bool), np.full(owner.size, np.nan)
    for block in _blocks(law, flat(x, shape), owner):
        some = members(law, batch, block.laws)
        if complaint := _complaint(some, block.laws.size, block.log_total):
            raise ValueError(complaint)
        is_upper[block.points] = block.is_upper
        smaller[block.points] = block.log_tail - block.log_total[block.panels.owner[block.first]]
    return is_upper.reshape(shape), smaller.reshape(shape)


def _differentiable(law: Distribution, x: Value) -> tuple[Value, Value]:
    fixed = [ops.stop_gradient(value) for value in (x, *law._tensors())]
    is_upper, known, index, nodes, shares, log_mass, log_tails, anchors = tail_rule(*fixed, law=law)
    shift: Value = 0.0
    if law._symbolic and not law._range.integer:
        move = following.motion(law, [law._log_prob], anchors)
        (moves, stretch), (shift, _) = move(nodes), move(fixed[0] + ops.zeros_like(known))
        nodes, shares = nodes + moves, shares * stretch
    # Each tail as a multiple of its known value, less 1: zero, but for its derivatives.
    change: Value = 0.0
    if law._symbolic:
        log_density = law._log_prob(nodes)
        growth = ops.chain(shares, ops.exp(log_density - ops.stop_gradient(log_density)))
        growth = ops.reduce_sum(ops.where(ops.is_finite(log_density), growth, 0.0), 0)
        growth = growth - ops.stop_gradient(growth)
        sums = [_running_sum(growth, log_mass, log_tails[i], back=bool(i)) for i in range(2)]
        change = ops.gather(ops.reshape(ops.stack(sums), [-1]), index)
    if not law._range.integer:
        # The edge at x has moved with the nodes. Two of Gauss's nodes span the way back to x.
        gap = x - fixed[0] - shift
        for place in (0.5 - 0.5 / 3**0.5, 0.5 + 0.5 / 3**0.5):
            mass = ops.chain(gap / 2, ops.exp(law._log_prob(x - place * gap) - known))
            change = change + ops.where(is_upper, -mass, mass)
    return is_upper, known + ops.where(ops.is_finite(known), ops.log1p(change), 0.0)


def _rule_shapes(x: Shape, *_: Shape, law: Distribution) -> list[Shape]:
    batch = law.batch_shape
    shape = common_shape({"x": x, "the parameters": batch}, type(law).__name__)
    leading = (ORDER, None), (ORDER, None), (None,), (2, None), (None,)
    return [shape] * 3 + [None if batch is None else (*axes, *batch) for axes in leading]


@op(shape=_rule_shapes, dtype=lambda *_, law: [bool, float, np.int64, *[float] * 5], outputs=8)
def tail_rule(x: Array, *values: Array, law: Distribution) -> tuple[Array, ...]:
    """The smaller tail at `x` of `law`, whose Tensors have the given `values`, and how it is made.

    For each point: whether that is the upper tail, its logarithm, and its flat position among the
    running sums. For each panel that counts: the nodes, their shares, its log mass, and the two
    running sums. Then the anchors. A law whose total mass is not 1 gets NaN, like an invalid one.
    """
    law = substitute(law, values)
    batch = spanned_shape(law)
    shape, count = np.broadcast_shapes(np.shape(x), batch), math.prod(batch)
    owner = flat(np.arange(count).reshape(batch), shape).astype(np.intp)
    is_upper, row = np.zeros(owner.size, bool), np.zeros(owner.size, np.int64)
    known = np.full(owner.size, np.nan)
    tables, points = [np.empty((2 * ORDER + 4, 0))], [np.empty((2, 0))]
    for block in _blocks(law, flat(x, shape), owner):
        panels, size = block.panels, block.laws.size
        log_total = np.where(np.abs(block.log_total) <= _NORMALIZED, block.log_total, np.nan)
        is_upper[block.points] = block.is_upper
        known[block.points] = block.log_tail - log_total[panels.owner[block.first]]
        starts = np.full((2, panels.owner.size), np.inf)
        starts[block.is_upper.astype(int), block.first] = np.nan_to_num(block.log_tail, nan=np.inf)
        least = [panels.running(starts[i], np.minimum, size, back=not i) for i in range(2)]
        keep = panels.log_mass > np.minimum(*least) + _LOG_NEGLIGIBLE
        keep[block.first] = True
        row[block.points] = ranks(panels.owner[keep])[np.cumsum(keep)[block.first] - 1]
        logs = np.fmax([panels.log_mass, *panels.log_tails(size)], _NOTHING)
        tables.append(
            np.vstack([block.laws[panels.owner], panels.nodes, panels.shares, logs])[:, keep]
        )
        points.append(np.array([np.tile(block.laws, len(block.anchors)), block.anchors.ravel()]))
    table, (point_owner, cuts) = np.hstack(tables), np.hstack(points)
    laws, nodes = table[0].astype(np.intp), table[1 : 1 + ORDER]
    anchors = following.anchor_table(
        cuts, point_owner.astype(np.intp), nodes.ravel(), np.tile(laws, ORDER), count
    )
    nodes = padded(nodes, laws, count, np.nan)
    shares = padded(table[1 + ORDER : -3], laws, count, 0.0)
    logs = padded(table[-3:], laws, count, _NOTHING)
    index = (is_upper * logs.shape[1] + row) * count + owner
    by_law = np.where(np.isnan(nodes), nodes[:, :1], nodes), shares, logs[0], logs[1:], anchors
    return (
        *(each.reshape(shape) for each in (is_upper, known, index)),
        *(each.reshape(*each.shape[:-1], *batch) for each in by_law),
    )


@op(shape=lambda values, *_, back: values)
def _running_sum(values: Array, log_weights: Array, log_totals: Array, *, back: bool) -> Array:
    """cumsum(values * exp(log_weights)) / exp(log_totals) on the first axis, without underflow."""
    step = -1 if back else 1
    logs = log_weights + np.log(np.maximum([values, -values], 0))
    gains, losses = np.exp(np.logaddexp.accumulate(logs[:, ::step], axis=1)[:, ::step] - log_totals)
    total: Array = gains - losses
    return total


@_running_sum.vjp
def _running_sum_vjp(
    g: Tensor, y: Tensor, values: Tensor, log_weights: Tensor, log_totals: Tensor, *, back: bool
) -> tuple[Tensor | None, ...]:
    return _running_sum(g, -log_totals, -log_weights, back=not back), None, None
