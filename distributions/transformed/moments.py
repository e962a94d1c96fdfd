"""Moments of the image of a law, where the bijector is affine or the law is discrete."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from probgraph import ops
from probgraph.bijectors import Bijector
from probgraph.distributions.batches import Floats, in_blocks
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.numerical.substitution import summarize
from probgraph.graph import Array, Tensor, Value, op
from probgraph.ops import diagonals

if TYPE_CHECKING:
    from probgraph.distributions.transformed.law import Image

# A sum over atoms leaves out this much of each tail, and must have died away by then.
_TAIL = 1e-300
_NEGLIGIBLE = 1e-16
_MOST_TERMS = 10_000_000


def summed(law: Image, order: int) -> Value:
    """The mean, or for `order` 2 the variance, as a sum over a law on the whole numbers."""
    return summarize(law, partial(_summed, order=order), partial(_summed_rule, order=order))


def _summed_rule(law: Image, y: Tensor, g: Tensor, order: int) -> tuple[Value, Value]:
    inner, levels = law.distribution, ops.full_like(ops.stop_gradient(y), _TAIL)
    ends = inner.quantile(levels), inner.inverse_survival_function(levels)
    counts = _counts_between(*map(ops.stop_gradient, ends))
    masses, images = inner.prob(counts), law._bijector.forward(counts)
    if order == 2:
        images = ops.square(images - ops.reduce_sum(ops.chain(masses, images), 0))
    return ops.reduce_sum(ops.chain(masses, images), 0), g


@op(shape=lambda first, _: None if first is None else (None, *first))
def _counts_between(first: Array, last: Array) -> Array:
    """Along a new first axis, the counts from `first` to at least `last`."""
    length = np.max(last - first, initial=0, where=~np.isnan(first)) + 1
    return np.add.outer(np.arange(length), first)


def _summed(law: Image, order: int) -> Floats:
    def of_block(some: Image, count: int) -> Floats:
        inner, levels = some.distribution, np.full(count, _TAIL)
        first, last = inner.quantile(levels), inner.inverse_survival_function(levels)
        width = np.max(last - first) + 1
        if not width * count <= _MOST_TERMS:
            raise ValueError(
                f"TransformedDistribution: this moment is a sum of over {_MOST_TERMS:,} terms. "
                "Average a sample instead."
            )
        # One more on each side shows what the sum leaves out, which is nothing beyond an end.
        counts = first + np.arange(-1, width + 1)[:, None]
        masses, images = inner.prob(counts), some._bijector.forward(counts)
        terms = ops.chain(masses, images)
        if order == 2:
            terms = ops.chain(masses, np.square(images - terms.sum(axis=0)))
        left_out = np.abs(terms[[0, -1]])
        if np.any(np.isinf(left_out) | (left_out > _NEGLIGIBLE * np.abs(terms).sum(axis=0))):
            raise ArithmeticError(
                f"TransformedDistribution: this moment may be infinite, since its terms still "
                f"count where the tail of {type(inner).__name__} is down to {_TAIL}."
            )
        total: Floats = terms.sum(axis=0)
        return total

    return in_blocks(law, of_block)


def variance(law: Distribution, bijector: Bijector) -> Value:
    """The variance of each coordinate, for an affine bijector."""
    if bijector.forward_min_event_ndims:
        return diagonals.diag_part(covariance(law, bijector))
    result: Value = law.variance()
    for slope, _ in _linear_parts(bijector):
        result = result * slope * slope
    return result


def covariance(law: Distribution, bijector: Bijector) -> Value:
    """The covariance matrix, for a law on vectors and an affine bijector."""
    if not hasattr(law, "covariance"):
        raise NotImplementedError(f"{type(law).__name__} has no formula for its covariance.")
    result: Value = law.covariance()
    for linear, is_matrix in _linear_parts(bijector):
        if is_matrix:
            result = ops.matmul(ops.matmul(linear, result), linear, transpose_b=True)
        else:
            slopes = ops.broadcast_like(linear, diagonals.diag_part(result))
            result = ops.expand_dims(slopes, -1) * result * ops.expand_dims(slopes, -2)
    return result


def _linear_parts(bijector: Bijector) -> Iterator[tuple[Value, bool]]:
    for step in bijector._steps():
        if (linear := step._linear_part()) is not None:
            yield linear, step.forward_min_event_ndims > 0
