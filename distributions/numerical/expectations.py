"""Expected values that are differentiable in a law's parameters, and in a function's Tensors.

An op finds the value, and the nodes and weights that gave it. In its gradient the law's own density
reweights those nodes, and they follow every end, corner and jump, so that what is differentiated is
smooth.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from probgraph import ops
from probgraph.distributions.batches import are_valid, in_pieces, members, padded
from probgraph.distributions.interval_mass import is_atom
from probgraph.distributions.numerical import following, moments
from probgraph.distributions.numerical.substitution import partials, require_fixed_atoms, substitute
from probgraph.distributions.numerical.traced import Function, Traced
from probgraph.graph import Array, Shape, Tensor, Value, op
from probgraph.graph.floats import NEAR_OVERFLOW
from probgraph.parameters.results import spanned_shape

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution

# Each law takes thousands of nodes, so this bounds the memory.
_LAWS_PER_BLOCK = 256


def expect(law: Distribution, function: Function) -> Value:
    """E[function(X)], in which any mass at infinity counts with the function's limit there."""
    within = _given_finite(law, function)
    if (log_never := law._log_mass_at_infinity) is None:
        return within
    points = math.inf, NEAR_OVERFLOW, NEAR_OVERFLOW / 3
    limit, far, nearer = (ops.cast(function(np.array(x)), np.float64) for x in points)
    # As in x * (x < u), a function may have a limit that it cannot compute.
    limit = ops.where(ops.is_nan(limit) & (far == nearer), far, limit)
    return ops.chain(-ops.expm1(log_never), within) + ops.chain(ops.exp(log_never), limit)


def mean(law: Distribution) -> Value:
    """E[X]: infinite if one tail diverges, and NaN if both do."""
    return _given_finite(law, ops.identity)


def variance(law: Distribution) -> Value:
    """E[(X - E[X])**2]: infinite if it diverges, and NaN if the mean is undefined."""
    centre = mean(law)
    return _given_finite(law, lambda x: ops.square(x - centre))


def entropy(law: Distribution) -> Value:
    """E[-log_prob(X)]."""
    return _given_finite(law, None)


def _given_finite(law: Distribution, function: Function | None) -> Value:
    try:
        traced = None if function is None else Traced(function, law.batch_shape)
    except (TypeError, ValueError) as error:
        error.add_note(
            "expect calls fn with an array or a Tensor of points, for a real number at each. Write "
            "it with NumPy's elementwise functions: np.maximum for max, and np.where for if."
        )
        raise
    values = [*law._tensors(), *(traced.captured if traced else [])]
    result: Value = expectation(*values, law=law, function=traced)[0]
    return result


def output_shapes(*_: Shape, law: Distribution, function: Traced | None) -> list[Shape]:
    """Those of an expected value, and of the tables of its rule."""
    shape = function.shape if function else law.batch_shape
    return [shape, *[None if shape is None else (None, *shape)] * 3]


@op(shape=output_shapes, dtype=lambda *_, **__: np.float64, outputs=4)
def expectation(*values: Array, law: Distribution, function: Traced | None) -> tuple[Array, ...]:
    """The expected value of `function`, or else of minus the log density; NaN for an invalid law.

    The `values` are those of the law's Tensors, then of the function's. If there are any, the
    nodes, weights and anchors of a rule follow, each along a new first axis.
    """
    own = len(law._tensors())
    law = substitute(law, values[:own])
    shape, pointwise = spanned_shape(law), list[Any]()
    if function:
        shape, pointwise = function.compiled(values[own:], shape)
    result = np.full(math.prod(shape), np.nan)
    nodes, points = [np.empty((3, 0))], [np.empty((2, 0))]
    positions = np.flatnonzero(are_valid(law, shape))
    for block in in_pieces(positions, _LAWS_PER_BLOCK):
        local = [lambda x, owner, f=f, block=block: f(x, block[owner]) for f in pointwise]
        found = moments.integrate(members(law, shape, block), block.size, local, bool(values))
        result[block] = found.value
        if values:
            nodes.append(np.array([block[found.owner], found.nodes, found.weights]))
            points.append(np.array([block[found.cut_owner], found.cuts]))
    return result.reshape(shape), *rule_tables(np.hstack(nodes), np.hstack(points), shape)


def rule_tables(nodes: Array, points: Array, shape: tuple[int, ...]) -> list[Array]:
    """The nodes, weights and anchors of a batch, each along a new first axis.

    The rows of `nodes` are flat positions, nodes and weights, and those of `points` flat positions
    and cuts.
    """
    (owner, x, weights), (cut_owner, cuts), count = nodes, points, math.prod(shape)
    owner, cut_owner, is_finite = owner.astype(np.intp), cut_owner.astype(np.intp), np.isfinite(x)
    anchors = following.anchor_table(cuts, cut_owner, x[is_finite], owner[is_finite], count)
    # A short rule is filled up with one of its nodes, at no weight.
    x, weights = padded(x, owner, count, np.nan), padded(weights, owner, count, 0.0)
    tables = np.where(np.isnan(x), x[0], x), weights, anchors
    return [table.reshape(len(table), *shape) for table in tables]


@expectation.vjp
def expectation_vjp(
    g: Sequence[Tensor],
    outputs: Sequence[Tensor],
    *values: Tensor,
    law: Distribution,
    function: Traced | None,
    wanted: Sequence[bool],
) -> tuple[Value | None, ...]:
    """The gradient of the sum over the nodes, which move and are reweighted with the law."""
    known, x, weights, anchors = map(ops.stop_gradient, outputs)
    # The outputs do not depend on these copies, so gradients in them are partial derivatives.
    copies, own = [ops.identity(value) for value in values], len(law._tensors())
    law = substitute(law, copies[:own])
    height = function.rebuilt(copies[own:]) if function else lambda x: -law.log_prob(x)
    with np.errstate(all="ignore"):
        if not law._range.integer:
            require_fixed_atoms(law)
            formulas = [height] * bool(function) + [law.log_prob] * law._hides_breakpoints
            shift, stretch = following.motion(law, formulas, anchors)(x)
            if isinstance(shift, Tensor):
                atom = is_atom(law, x)
                x, weights = (
                    x + ops.where(atom, 0.0, shift),
                    weights * ops.where(atom, 1.0, stretch),
                )
        log_density = law.log_prob(x)
        weights = ops.chain(weights, ops.exp(log_density - ops.stop_gradient(log_density)))
        # With the known value subtracted, the weights' derivatives multiply something small.
        total = ops.reduce_sum(ops.chain(weights, height(x) - known), 0)
        return partials(total / ops.reduce_sum(weights, 0), g[0], copies, wanted)
