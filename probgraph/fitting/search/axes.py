"""Directions of unit curvature, from which come Newton's step and the covariance."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from probgraph.fitting.search.objective import Objective, Point
from probgraph.graph import Array

# Below this ratio of eigenvalues, a Hessian formed in the model's own coordinates has lost half
# its digits, as it does when a covariate has a large offset.
ILL_CONDITIONED = 1e-8
# Each refinement may resolve curvatures this much smaller. What is still flat after both differs
# from zero by less than the data's rounding.
_REFINEMENTS = (1e-12, 1e-10)
_FLAT = 1e-2
# Along a flat axis, which is some 1e12 standard errors long, a greater rise is no rounding error.
_SLOPING = 1e3


class Axes(NamedTuple):
    """Conjugate directions, each scaled so that the curvature along it is 1 or -1.

    Attributes:
        vectors: The directions, as columns.
        signs: 1 where the objective is concave, -1 where it is convex or linear, 0 where flat.
        is_refined: Whether the Hessian was too ill-conditioned to be used as it came.
    """

    vectors: Array
    signs: Array
    is_refined: bool = False

    def step(self, gradient: Array) -> Array:
        """Newton's step, but uphill along convex directions too, and none along flat ones."""
        step: Array = self.vectors.dot(gradient.dot(self.vectors) * abs(self.signs))
        return step


def principal_axes(objective: Objective, point: Point) -> Axes:
    """The axes at a point. They do not depend on the units of the coordinates."""
    curvature = point.curvature
    diagonal, stand_in = abs(curvature.diagonal()), np.zeros(len(curvature))
    if np.count_nonzero(diagonal) < len(diagonal):
        # Where the objective is linear, the rows' mean score stands in for the curvature.
        stand_in = np.where(diagonal > 0, 0, point.gradient**2 / objective.weight)
        curvature = curvature - np.diag(stand_in)
        diagonal = np.where(diagonal + stand_in > 0, diagonal + stand_in, 1)
    scale = diagonal[:, None] ** -0.5
    values, rotation = _eigen(curvature * scale * scale.T)
    vectors, sizes = scale * rotation, abs(values)
    if min(sizes.tolist(), default=1) > ILL_CONDITIONED:
        return Axes(vectors / np.sqrt(sizes), np.sign(values))

    for floor in _REFINEMENTS:
        vectors = vectors / np.sqrt(np.maximum(sizes, floor))
        products = objective.curvature_times(point.u, vectors) - stand_in[:, None] * vectors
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
    return Axes(vectors, signs, is_refined=True)


def _eigen(matrix: Array) -> tuple[Array, Array]:
    if not math.isfinite(np.vdot(matrix, matrix)):
        return np.zeros(len(matrix)), np.eye(len(matrix))
    return np.linalg.eigh(matrix)
