"""The observed information, factored so as to give Newton's step and the covariance."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from probgraph.graph import Array
from probgraph.optimize.objective import Point, Unconstrained, diagonal

# Below this ratio of eigenvalues, a Hessian formed in the model's own coordinates has lost half
# its digits, as it does when a covariate has a large offset.
_ILL_CONDITIONED = 1e-8
# Each refinement may resolve eigenvalues this much smaller. One that is still below `_FLAT` after
# both differs from zero by less than the data's rounding.
_REFINEMENTS, _FLAT = (1e-12, 1e-10), 1e-2
# Along a flat axis, which is some 1e12 standard errors long, a greater rise is no rounding error.
_SLOPING = 1e3


class Information(NamedTuple):
    """A matrix I, or a batch of them, as F with F' I F = diag(signs). Units do not matter to it.

    Attributes:
        factor: F. Where I is positive definite, the covariance is F F'.
        signs: 1 where the objective is concave, -1 where it is convex or linear, 0 where flat.
        is_ill_conditioned: Whether I could not be used as it came.
    """

    factor: Array
    signs: Array
    is_ill_conditioned: Any = False

    @property
    def is_definite(self) -> Any:
        """Whether the objective is concave in every direction."""
        return np.minimum.reduce(self.signs, -1, initial=1) == 1

    def solve(self, gradient: Array) -> Array:
        """Newton's step, but uphill along convex directions too, and none along flat ones."""
        return times(self.factor, times(self.factor.mT, gradient) * abs(self.signs))


def times(matrix: Array, vector: Array) -> Array:
    """A matrix times a vector, or each of a batch times its own."""
    product: Array = (
        matrix.dot(vector) if vector.ndim == 1 else np.einsum("gij,gj->gi", matrix, vector)
    )
    return product


def factored(matrix: Array) -> Information:
    """The factor from the eigenvectors of the matrix, once that is scaled to a unit diagonal."""
    scale, values, rotation = _scaled_eigen(matrix, abs(diagonal(matrix)))
    sizes = abs(values)
    is_ill_conditioned = np.minimum.reduce(sizes, -1, initial=1) <= _ILL_CONDITIONED
    factor = scale * rotation / np.sqrt(sizes)[..., None, :]
    return Information(factor, np.sign(values), is_ill_conditioned)


def information_at(objective: Unconstrained, point: Point) -> Information:
    """The information at a point, measured again along its eigenvectors if it is ill-conditioned.

    Rounding then costs the square root of what it did.
    """
    if not (information := factored(point.information)).is_ill_conditioned:
        return information
    # Where the objective is linear, the square of the terms' mean slope stands in for curvature.
    sizes = abs(point.information.diagonal())
    stand_in = np.where(sizes > 0, 0, point.gradient**2 / objective.weight)
    sizes = np.where(sizes + stand_in > 0, sizes + stand_in, 1)
    scale, values, rotation = _scaled_eigen(point.information - np.diag(stand_in), sizes)
    vectors, sizes = scale * rotation, abs(values)
    if sizes.min() > _ILL_CONDITIONED:
        return Information(vectors / np.sqrt(sizes), np.sign(values))

    for floor in _REFINEMENTS:
        vectors = vectors / np.sqrt(np.maximum(sizes, floor))
        products = objective.information_times(point.u, vectors) - stand_in[:, None] * vectors
        values, rotation = _eigen((vectors.T @ products + products.T @ vectors) / 2)
        vectors, sizes = vectors @ rotation, np.abs(values)
        if sizes.min() > _FLAT:
            break
    vectors = vectors / np.sqrt(np.maximum(sizes, _FLAT))
    slopes, signs = np.abs(point.gradient @ vectors), np.sign(values)
    linear, flat = (sizes <= _FLAT) & (slopes > _SLOPING), (sizes <= _FLAT) & (slopes <= _SLOPING)
    vectors[:, linear] *= np.sqrt(objective.weight) / slopes[linear]
    signs[linear], signs[flat] = -1, 0
    if flat.any():
        # Rounding leaks the long flat axes into the others, and steps would drift along them.
        leak = np.linalg.qr(vectors[:, flat] / scale)[0]
        vectors[:, ~flat] -= scale * (leak @ (leak.T @ (vectors[:, ~flat] / scale)))
    return Information(vectors, signs, is_ill_conditioned=True)


def _scaled_eigen(matrix: Array, sizes: Array) -> tuple[Array, Array, Array]:
    scale = sizes[..., None] ** -0.5
    return scale, *_eigen(matrix * scale * scale.mT)


def _eigen(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors. A matrix that is not finite counts as zero."""
    if not math.isfinite(np.vdot(matrix, matrix)):
        matrix = np.where(np.isfinite(np.square(matrix).sum((-2, -1), keepdims=True)), matrix, 0)
    return np.linalg.eigh(matrix)
