"""Maps of whole vectors, which lie along the last axis."""

import numpy as np

from probgraph import ops
from probgraph.bijectors.bijector import Bijector, EventShape, with_size
from probgraph.bijectors.ranges import of_rank
from probgraph.graph import Array, Value, ValueLike, as_value
from probgraph.ops import diagonals, linalg
from probgraph.parameters import (
    Constraint,
    Field,
    log_weights,
    lower_cholesky,
    parameter,
    real_vector,
    simplex,
)
from probgraph.parameters.constraint import Satisfying, entries
from probgraph.parameters.structured import log_shares
from probgraph.parameters.values import static_shape


class SoftmaxCentered(Bijector):
    """Maps k numbers to k + 1 shares that sum to one: the softmax of x with a zero appended.

    The log-determinant is that of the first k shares, in which densities on the simplex, such as
    Dirichlet's, are stated.
    """

    domain = real_vector
    codomain = simplex

    def _forward(self, x: Value) -> Value:
        return simplex.constrain(x)

    def _inverse(self, y: Value) -> Value:
        return simplex.unconstrain(y)

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return ops.reduce_sum(log_shares(log_weights.constrain(x)), axis=-1)

    def _inverse_log_det_jacobian(self, y: Value) -> Value:
        return -ops.reduce_sum(ops.log(y), axis=-1)

    def _forward_event_shape(self, shape: EventShape) -> EventShape:
        return (None if shape[0] is None else shape[0] + 1,)

    def _inverse_event_shape(self, shape: EventShape) -> EventShape:
        if shape[0] == 0:
            raise ValueError("SoftmaxCentered: y needs at least one share, but it is empty.")
        return (None if shape[0] is None else shape[0] - 1,)


def _gaps(y: Value) -> Value:
    vectors = as_value(y)
    return ops.subtract(vectors[..., 1:], vectors[..., :-1])


def _ascends(y: Value) -> Value:
    return real_vector.contains(y) & ops.reduce_all(_gaps(y) > 0, axis=-1)


class Ascending(Bijector):
    """Maps x to the increasing vector that starts at x[0] and rises by exp(x[i]) at each i > 0."""

    domain = real_vector
    codomain = Satisfying(_ascends, "a strictly increasing vector", 1)

    def _forward(self, x: Value) -> Value:
        x = as_value(x)
        steps: Value = ops.concat([x[..., :1], ops.exp(x[..., 1:])], axis=-1)
        return ops.cumsum(steps, axis=-1)

    def _inverse(self, y: Value) -> Value:
        x: Value = ops.concat([as_value(y)[..., :1], ops.log(_gaps(y))], axis=-1)
        return x

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return ops.reduce_sum(as_value(x)[..., 1:], axis=-1)


class Permute(Bijector):
    """Reorders a negative `axis`, by default the last: y[..., i] = x[..., permutation[i]]."""

    permutation: ValueLike
    axis: int = -1

    def _check(self) -> None:
        if not (isinstance(self.axis, int) and self.axis < 0):
            raise ValueError(f"Permute: axis must count from the end, as -1 does, not {self.axis}.")
        order = as_value(self.permutation)
        if not (
            isinstance(order, np.ndarray)
            and order.ndim == 1
            and np.array_equal(np.sort(order), np.arange(order.size))
        ):
            raise ValueError(
                "Permute: permutation must be a plain list of the numbers from 0 to n - 1, each "
                f"once, but it is {self.permutation!r}."
            )
        # A tuple, so that the caller's array cannot change this object later.
        vars(self)["permutation"] = tuple(order.astype(int).tolist())

    @property
    def domain(self) -> Constraint:
        """All arrays that have the `axis`."""
        return of_rank(real_vector, -self.axis)

    @property
    def codomain(self) -> Constraint:
        """The same as the domain."""
        return self.domain

    @property
    def _order(self) -> Array:
        return np.array(self.permutation, np.intp)

    def _forward(self, x: Value) -> Value:
        return ops.gather(x, self._order, axis=self.axis)

    def _inverse(self, y: Value) -> Value:
        return ops.gather(y, np.argsort(self._order), axis=self.axis)

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return 0.0

    def _forward_event_shape(self, shape: EventShape) -> EventShape:
        return with_size(self, shape, self._order.size, "permutation")

    def _linear_part(self) -> Value | None:
        return np.eye(self._order.size)[self._order] if self.axis == -1 else None

    def _image(self, values: Constraint) -> Constraint:
        return values if entries(values) is simplex else super()._image(values)


class ScaleMatvecTriL(Bijector):
    """Maps x to scale_tril @ x, or with `adjoint` to scale_tril.T @ x.

    The matrix is lower triangular, with a positive diagonal.
    """

    scale_tril: Field = parameter(lower_cholesky)
    adjoint: bool = False
    domain = real_vector
    codomain = real_vector

    def _forward(self, x: Value) -> Value:
        return linalg.matvec(self._linear_part(), x)

    def _inverse(self, y: Value) -> Value:
        return linalg.solve_vectors(self.scale_tril, y, adjoint=self.adjoint)

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return ops.reduce_sum(ops.log(diagonals.diag_part(self.scale_tril)), axis=-1)

    def _forward_event_shape(self, shape: EventShape) -> EventShape:
        size = (static_shape(self.scale_tril) or (None,))[-1]
        return with_size(self, shape, size, "scale_tril")

    def _linear_part(self) -> Value:
        return ops.matrix_transpose(self.scale_tril) if self.adjoint else self.scale_tril
