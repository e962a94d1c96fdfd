"""The map from unconstrained vectors onto Cholesky factors."""

import math

import numpy as np

from probgraph import ops
from probgraph.bijectors.bijector import Bijector, EventShape, total_log_det
from probgraph.bijectors.exponential import Softplus
from probgraph.bijectors.ranges import escapes
from probgraph.graph import Array, Value
from probgraph.ops import diagonals
from probgraph.parameters import (
    Constraint,
    lower_cholesky,
    nonnegative,
    real,
    real_vector,
)
from probgraph.parameters.constraint import Satisfying
from probgraph.parameters.values import all_of_last, last_size


class FillScaleTriL(Bijector):
    """Maps n (n + 1) / 2 numbers to an n by n lower-triangular matrix with a positive diagonal.

    The triangle is filled in TensorFlow Probability's order, a clockwise spiral: 1 to 6 become
    [[4, 0, 0], [6, 5, 0], [3, 2, 1]]. The diagonal then goes through `diag_bijector`, by default
    Softplus, and `diag_shift` is added to it. The size must be known when the graph is built.
    """

    diag_bijector: Bijector | None = None
    diag_shift: float | None = 1e-5
    domain = real_vector

    def _check(self) -> None:
        diagonal = self._diagonal
        if (
            not isinstance(diagonal, Bijector)
            or diagonal.forward_min_event_ndims
            or escapes(real, diagonal.domain)
            or escapes(diagonal.codomain, nonnegative)
        ):
            raise ValueError(
                "FillScaleTriL: diag_bijector must map each number to a positive one, as Exp() "
                f"does, but it is {diagonal!r}."
            )
        if not (isinstance(self._shift, int | float | np.floating) and 0 <= self._shift < math.inf):
            raise ValueError(
                "FillScaleTriL: diag_shift must be None or one plain number, zero or positive, but "
                f"it is {self.diag_shift!r}."
            )

    def _absorbed_ndims(self, field: str, index: int) -> int:
        return 1

    @property
    def codomain(self) -> Constraint:
        """The Cholesky factors whose diagonal can be reached."""

        def reachable(y: Value) -> Value:
            diagonal = self._diagonal.codomain.contains(diagonals.diag_part(y) - self._shift)
            return ops.logical_and(lower_cholesky.contains(y), all_of_last(diagonal, 1))

        return Satisfying(reachable, lower_cholesky.description, 2)

    @property
    def _diagonal(self) -> Bijector:
        return Softplus() if self.diag_bijector is None else self.diag_bijector

    @property
    def _shift(self) -> float:
        return 0.0 if self.diag_shift is None else self.diag_shift

    def _forward(self, x: Value) -> Value:
        positions = self._positions(x)
        diagonal = self._diagonal._forward(ops.gather(x, positions.diagonal(), axis=-1))
        below: Value = ops.where(
            np.tri(len(positions), k=-1, dtype=bool), ops.gather(x, positions, axis=-1), 0.0
        )
        return below + diagonals.diag(diagonal + self._shift)

    def _inverse(self, y: Value) -> Value:
        size = last_size(y, "FillScaleTriL")
        diagonal = self._diagonal._inverse(diagonals.diag_part(y) - self._shift)
        filled = ops.where(np.eye(size, dtype=bool), ops.expand_dims(diagonal, -1), y)
        rows, columns = np.tril_indices(size)
        order = np.argsort(_spiral(size)[rows, columns])
        return ops.getitem(filled, (..., rows[order], columns[order]))

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        raw = ops.gather(x, self._positions(x).diagonal(), axis=-1)
        return total_log_det(self._diagonal._forward_log_det_jacobian(raw), raw, 0, 1)

    def _forward_event_shape(self, shape: EventShape) -> EventShape:
        size = None if shape[0] is None else _side(shape[0])
        return size, size

    def _inverse_event_shape(self, shape: EventShape) -> EventShape:
        if None not in shape and shape[0] != shape[1]:
            raise ValueError(f"FillScaleTriL: y must be square, but its shape ends in {shape}.")
        return (None if shape[1] is None else shape[1] * (shape[1] + 1) // 2,)

    def _positions(self, x: Value) -> Array:
        return _spiral(_side(last_size(x, "FillScaleTriL")))


def _side(count: int) -> int:
    size = math.isqrt(2 * count)
    if size * (size + 1) != 2 * count:
        raise ValueError(
            f"FillScaleTriL: x needs n (n + 1) / 2 numbers, such as 1, 3, 6 or 10, but has {count}."
        )
    return size


def _spiral(size: int) -> Array:
    """The position in the vector of each entry of the lower triangle."""
    positions = np.arange(size * (size + 1) // 2)
    return np.concatenate([positions[size:], positions[::-1]]).reshape(size, size)
