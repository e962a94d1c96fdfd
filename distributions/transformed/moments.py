"""Moments of the image of a law under an affine bijector."""

from collections.abc import Iterator

from probgraph import ops
from probgraph.bijectors import Bijector
from probgraph.distributions.distribution import Distribution
from probgraph.graph import Value
from probgraph.ops import diagonals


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
