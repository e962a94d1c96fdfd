"""Constraints on vectors and matrices."""

import math

import numpy as np

from probgraph import ops
from probgraph.graph import Value, as_value
from probgraph.parameters.constraint import Constraint, Each
from probgraph.parameters.interval import positive, real
from probgraph.parameters.values import batch_axes, last_size, static_shape

# Loose enough for shares that were rounded to float32.
_SUM_TOLERANCE = 1e-6


class _Simplex(Constraint):
    """Vectors of k shares that sum to one, which have k - 1 free dimensions."""

    event_ndims = 1
    description = "a vector of nonnegative shares that sum to 1"
    _bijector_name = "SoftmaxCentered()"

    def contains(self, value: Value) -> Value:
        """Whether each vector has no negative entry and sums to one."""
        total = ops.reduce_sum(ops.cast(value, np.float64), axis=-1)
        return ops.reduce_all(value >= 0, axis=-1) & (ops.abs(total - 1) <= _SUM_TOLERANCE)

    def constrain(self, raw: Value) -> Value:
        """The softmax of `raw` with a zero appended."""
        return ops.exp(log_shares(log_weights.constrain(raw)))

    def unconstrain(self, value: Value) -> Value:
        """The logarithms of the shares relative to the last one."""
        return log_weights.unconstrain(ops.log(value))


class _LogWeights(Constraint):
    """Vectors of k logits. Adding a constant changes nothing, so k - 1 dimensions are free."""

    event_ndims = 1
    description = "a vector of numbers or -inf, at least one of them finite"

    def contains(self, value: Value) -> Value:
        """Whether each vector can be normalised."""
        return real.contains(ops.reduce_logsumexp(value, axis=-1))

    def constrain(self, raw: Value) -> Value:
        """`raw` with a zero appended."""
        last = ops.zeros_like(ops.reduce_sum(raw, axis=-1, keepdims=True))
        logits: Value = ops.concat([raw, last], axis=-1)
        return logits

    def unconstrain(self, value: Value) -> Value:
        """The logits relative to the last one."""
        logits = as_value(value)
        return ops.subtract(logits[..., :-1], logits[..., -1:])


def log_shares(logits: Value) -> Value:
    """The logarithm of the softmax along the last axis."""
    # Shifting first keeps the rounding of large logits out of the result.
    shifted = logits - ops.stop_gradient(ops.reduce_max(logits, axis=-1, keepdims=True))
    return shifted - ops.reduce_logsumexp(shifted, axis=-1, keepdims=True)


class _LowerCholesky(Constraint):
    """Lower-triangular n by n matrices with a positive diagonal: n (n + 1) / 2 free dimensions."""

    event_ndims = 2
    description = "lower triangular with a positive diagonal"
    _bijector_name = "FillScaleTriL()"

    def contains(self, value: Value) -> Value:
        """Whether each matrix is finite, zero above its diagonal and positive on it."""
        ones = ops.ones_like(value)
        offset = ops.cumsum(ones, axis=-1) - ops.cumsum(ones, axis=-2)
        allowed = ops.where(offset > 0, value == 0, (offset < 0) | (value > 0))
        return ops.reduce_all(allowed & real.contains(value), axis=(-2, -1))

    def constrain(self, raw: Value) -> Value:
        """Fill the triangle row by row, then scale each row by exp of its diagonal entry.

        The entries below the diagonal are thus free of the units of their row.
        """
        size = math.isqrt(2 * last_size(raw, "A Cholesky factor"))
        rows, columns = np.tril_indices(size)
        positions = np.zeros((size, size), dtype=np.intp)
        positions[rows, columns] = np.arange(rows.size)
        filled = ops.gather(raw, positions, axis=-1)
        below = ops.where(np.tri(size, k=-1, dtype=bool), filled, 0.0)
        unit: Value = ops.where(np.eye(size, dtype=bool), 1.0, below)
        log_diagonal: Value = ops.gather(raw, positions.diagonal()[:, None], axis=-1)
        return ops.exp(log_diagonal) * unit

    def unconstrain(self, value: Value) -> Value:
        """The inverse of `constrain`."""
        size = last_size(value, "A Cholesky factor")
        rows, columns = np.tril_indices(size)
        flat = ops.reshape(value, ops.join_shapes(batch_axes(value, 2), (size * size,)))
        entries: Value = ops.gather(flat, rows * size + columns, axis=-1)
        diagonal: Value = ops.gather(flat, rows * size + rows, axis=-1)
        raw: Value = ops.where(rows == columns, ops.log(diagonal), entries / diagonal)
        return raw

    def _check_shape(self, value: Value, owner: str, name: str) -> None:
        super()._check_shape(value, owner, name)
        shape = static_shape(value)
        if shape is not None and None not in shape[-2:] and shape[-1] != shape[-2]:
            raise ValueError(f"{owner}: {name} must be square, but its shape is {shape}.")


simplex = _Simplex()
log_weights = _LogWeights()
lower_cholesky = _LowerCholesky()
real_vector = Each(real)
positive_vector = Each(positive)
