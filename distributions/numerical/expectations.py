"""Expected values that are differentiable in the parameters of a univariate law.

An op lays out nodes and weights at the parameters' values, with no gradient. The law's own density
then reweights them, and they follow the ends of the support and any corner of the density, so
that what is differentiated is smooth. This gives the derivatives of every order at those values.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from probgraph import ops
from probgraph.distributions.batches import Floats
from probgraph.distributions.interval_mass import is_atom
from probgraph.distributions.numerical import moments
from probgraph.distributions.numerical.substitution import (
    require_fixed_atoms,
    substitute,
    summarize,
    valid_members,
)
from probgraph.graph import Array, Shape, Tensor, Value, op
from probgraph.parameters.results import spanned_shape

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution


def mean(law: Distribution) -> Value:
    """E[X]: infinite if one tail diverges, and NaN if both do."""
    return summarize(law, moments.mean, _mean_rule)


def variance(law: Distribution) -> Value:
    """E[(X - E[X])**2]: infinite if it diverges, and NaN if the mean is undefined."""
    return summarize(law, moments.variance, _variance_rule)


def entropy(law: Distribution) -> Value:
    """E[-log_prob(X)]."""
    return summarize(law, moments.entropy, _entropy_rule)


# Each rule subtracts the known value, so that the weights' derivatives multiply something small.


def _mean_rule(law: Distribution, y: Tensor, g: Tensor) -> tuple[Value, Value]:
    return expect(law, lambda x: x - ops.stop_gradient(y), order=1), g


def _variance_rule(law: Distribution, y: Tensor, g: Tensor) -> tuple[Value, Value]:
    x, weights = weighted_nodes(law, order=2)
    x = x - ops.stop_gradient(_average(weights, x))
    squares = ops.square(x - _average(weights, x))
    return _average(weights, squares - ops.stop_gradient(y)), g


def _entropy_rule(law: Distribution, y: Tensor, g: Tensor) -> tuple[Value, Value]:
    return expect(law, lambda x: -law.log_prob(x) - ops.stop_gradient(y), order=0), g


def expect(law: Distribution, function: Callable[[Value], Value], order: int) -> Value:
    """E[function(X)], for a smooth function that grows no faster than x**order."""
    x, weights = weighted_nodes(law, order)
    return _average(weights, function(x))


def _average(weights: Value, heights: Value) -> Value:
    return ops.reduce_sum(ops.chain(weights, heights), 0)


def weighted_nodes(law: Distribution, order: int) -> tuple[Value, Value]:
    """Points and their probabilities, along a new first axis, that stand in for the law."""
    rule = quadrature_nodes(*map(ops.stop_gradient, law._tensors()), law=law, order=order)
    x, stretch = (rule[0], 1.0) if law._range.integer else _following(law, rule[0])
    log_density = law.log_prob(x)
    change = ops.exp(log_density - ops.stop_gradient(log_density))
    weights = rule[1] * stretch * change
    return x, weights / ops.reduce_sum(weights, 0)


def _following(law: Distribution, x: Value) -> tuple[Value, Value]:
    """`x` as a piecewise linear function of the law's breakpoints, and the slope of that in x."""
    require_fixed_atoms(law)
    points = law._breakpoints()
    if not any(isinstance(point, Tensor) for point in points):
        return x, 1.0
    low, high, zero = law._range.low, law._range.high, ops.zeros(law._batch_shape())
    # In a tie with an end of the support, the end decides how the nodes move.
    rows = [ops.minimum(high, ops.maximum(low, point)) + zero for point in points]
    ordered = ops.sort(ops.stack(rows), axis=0)
    points = [ordered[i] for i in range(len(rows))]
    places = [ops.stop_gradient(point) for point in points]
    moves = [ops.where(ops.is_finite(a), b - a, 0.0) for a, b in zip(places, points, strict=True)]
    shift: Value = moves[0]
    slope: Value = 0.0
    for (lower, before), (upper, after) in itertools.pairwise(zip(places, moves, strict=True)):
        # Beyond the last finite breakpoint, the nodes move with it.
        inside = (lower < x) & (x <= upper)
        rate = ops.where(inside, ops.reciprocal(upper - lower), 0.0)
        passed = (x > upper) | (lower == -math.inf)
        share, growth = ops.where(passed, 1.0, ops.chain(rate, x - lower)), after - before
        shift, slope = shift + share * growth, slope + rate * growth
    atom = is_atom(law, x)
    return x + ops.where(atom, 0.0, shift), ops.where(atom, 1.0, 1 + slope)


def _nodes_shape(*_: Shape, law: Distribution, order: int) -> Shape:
    return None if law.batch_shape is None else (2, None, *law.batch_shape)


@op(shape=_nodes_shape, dtype=lambda *_, **__: np.dtype(np.float64))
def quadrature_nodes(*values: Array, law: Distribution, order: int) -> Array:
    """The nodes and the weights for `law`, whose Tensors have the given `values`."""
    law = substitute(law, values)
    shape = spanned_shape(law)
    valid, positions = valid_members(law)
    rules: list[Floats] = moments.rules(valid, order) if positions.size else []
    length = max((rule.shape[1] for rule in rules), default=1)
    table = np.full((2, length, math.prod(shape)), np.nan)
    for position, rule in zip(positions, rules, strict=True):
        # A short rule is filled up with one of its nodes, at no weight.
        table[:, :, position] = [[rule[0, rule[1].argmax()]], [0.0]]
        table[:, : rule.shape[1], position] = rule
    return table.reshape(2, length, *shape)
