"""Factors the information: by Cholesky's method if it can, and else so as to find what is flat.

A sparse one first has its diagonal blocks eliminated, which leaves a small Schur complement.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from probgraph.compiler.summand import LARGEST_HESSIAN
from probgraph.graph import Array
from probgraph.optimize.factors import SparseFactor
from probgraph.optimize.objective import Point, Unconstrained, diagonal

# The information times some columns, measured from the rows.
_Times: TypeAlias = Callable[[Array], Array]

# Up to this size, the eigenvectors cost next to nothing.
_LARGEST_EIGEN = 3
# Below this ratio of eigenvalues, a Hessian formed in the model's own coordinates has lost half
# its digits, as it does when a covariate has a large offset.
_ILL_CONDITIONED = 1e-8
# Each refinement may resolve eigenvalues this much smaller. One that is still below `_FLAT` after
# both differs from zero by less than the data's rounding.
_REFINEMENTS, _FLAT = (1e-12, 1e-10), 1e-2
_FLATTEST = math.prod(_REFINEMENTS) * _FLAT
# Along a flat axis, which is some 1e12 standard errors long, a greater rise is no rounding error.
_SLOPING = 1e3
# A diagonal block is eliminated if it has this many coordinates, and this share of those left.
_LEAST_BLOCK, _LEAST_SHARE = 32, 0.05
# A smaller pivot has underflowed, or its reciprocal soon overflows.
_LEAST_PIVOT = 1e-280


class TooDense(ValueError):
    """More coordinates than `LARGEST_HESSIAN` lie outside the diagonal blocks."""

    def __init__(self, size: int) -> None:
        super().__init__(
            f"Newton's method needs a dense Hessian, which is limited to {LARGEST_HESSIAN:,} "
            f"parameters besides the levels of one factor, but there are {size:,}. Use "
            'method="lbfgs" or pg.Minibatch.'
        )


class Information(NamedTuple):
    """A matrix I, or a batch of them, as F with F' I F = diag(signs). Units do not matter to it."""

    factor: Any  # F, an array or a SparseFactor. If I is positive definite, F F' is the covariance.
    signs: Array  # 1 where the objective is concave, -1 where it is convex or linear, 0 where flat.
    is_ill_conditioned: Any = np.False_  # Whether I could not be used as it came.

    @property
    def is_definite(self) -> Any:
        return np.minimum.reduce(self.signs, -1, initial=1) == 1

    @property
    def variances(self) -> Array:
        factor = self.factor
        found: Array = (
            np.vecdot(factor, factor) if isinstance(factor, np.ndarray) else factor.lengths**2
        )
        return found

    def solve(self, gradient: Array) -> Array:
        """Newton's step, but uphill along convex directions too, and none along flat ones."""
        slopes = gradient @ self.factor if gradient.ndim == 1 else times(self.factor.mT, gradient)
        return times(self.factor, slopes * abs(self.signs))


def times(matrix: Array, x: Array) -> Array:
    """A matrix times a vector, or each of a batch times its own."""
    product: Array = matrix.dot(x) if x.ndim == 1 else np.einsum("gij,gj->gi", matrix, x)
    return product


def factored(matrix: Array) -> Information:
    """The factor from the eigenvectors of the matrix, once that is scaled to a unit diagonal."""
    scale, values, rotation = _scaled_eigen(matrix, abs(diagonal(matrix)))
    sizes = abs(values)
    is_ill_conditioned = np.minimum.reduce(sizes, -1, initial=1) <= _ILL_CONDITIONED
    factor = scale * rotation / np.sqrt(sizes)[..., None, :]
    return Information(factor, np.sign(values), is_ill_conditioned)


def information_at(objective: Unconstrained, point: Point, enough: float = math.inf) -> Information:
    """The information at a point, measured again if it is ill-conditioned.

    That takes a product with each eigenvector of a small eigenvalue. Rounding then costs the square
    root of what it did. It is not done if a step without it has a decrement above `enough`.
    """
    matrix, measure = point.information, partial(objective.information_times, point.u)
    sizes, weight = abs(matrix.diagonal()), objective.weight
    if isinstance(matrix, np.ndarray):
        return _dense(matrix, sizes, point.gradient, weight, measure, enough)
    return _sparse(matrix, sizes, point.gradient, weight, measure, enough)


def _dense(
    matrix: Array, sizes: Array, gradient: Array, weight: float, measure: _Times, enough: float
) -> Information:
    """`sizes` are those of the terms that were summed into the diagonal."""
    if len(sizes) > _LARGEST_EIGEN and (found := _by_cholesky(matrix, sizes)):
        return found
    stand_in = np.zeros(len(sizes))
    if np.count_nonzero(sizes) < len(sizes):
        # Where the objective is linear, the terms' squared mean slope stands in for curvature.
        stand_in = np.where(sizes > 0, 0, gradient**2 / weight)
        sizes = np.where(sizes + stand_in > 0, sizes + stand_in, 1)
        matrix = matrix - np.diag(stand_in)
    scale, values, rotation = _scaled_eigen(matrix, sizes)
    vectors, sizes = scale * rotation, abs(values)
    if np.minimum.reduce(sizes, initial=1) > _ILL_CONDITIONED:
        return Information(vectors / np.sqrt(sizes), np.sign(values))
    rough, known = vectors / np.sqrt(np.maximum(sizes, _REFINEMENTS[0])), sizes > _REFINEMENTS[0]
    gains = np.square(gradient @ rough)
    gain, neglected = gains[known].sum(), gains[~known].sum()
    if enough == -math.inf or (gain > enough and neglected < _ILL_CONDITIONED * gain):
        return Information(rough, np.sign(values) * known, np.True_)

    for floor in _REFINEMENTS:
        lengths, again = np.maximum(sizes, floor), ~(sizes > _FLAT)
        vectors, matrix = vectors / np.sqrt(lengths), np.diag(values / lengths)
        chosen = vectors[:, again]
        products = measure(chosen) - stand_in[:, None] * chosen
        matrix[:, again] = measured = vectors.T @ products
        matrix[again] = measured.T
        matrix[np.ix_(again, again)] = (measured[again] + measured[again].T) / 2
        values, rotation = _eigen(matrix)
        vectors, sizes = vectors @ rotation, np.abs(values)
        if sizes.min() > _FLAT:
            break
    vectors = vectors / np.sqrt(np.maximum(sizes, _FLAT))
    slopes, signs = np.abs(gradient @ vectors), np.sign(values)
    linear, flat = (sizes <= _FLAT) & (slopes > _SLOPING), (sizes <= _FLAT) & (slopes <= _SLOPING)
    vectors[:, linear] *= np.sqrt(weight) / slopes[linear]
    signs[linear], signs[flat] = -1, 0
    if flat.any():
        # Rounding leaks the long flat axes into the others, and steps would drift along them.
        leak = np.linalg.qr(vectors[:, flat] / scale)[0]
        vectors[:, ~flat] -= scale * (leak @ (leak.T @ (vectors[:, ~flat] / scale)))
    return Information(vectors, signs, np.True_)


def _by_cholesky(matrix: Array, sizes: Array) -> Information | None:
    """The inverse Cholesky factor, if the matrix is positive definite and well conditioned."""
    root, failure = lapack.dpotrf(matrix)
    if failure:
        return None
    factor = lapack.dtrtri(root, overwrite_c=True)[0]
    # The trace of the scaled inverse is at least the reciprocal of the least eigenvalue.
    trace = np.vecdot(factor, factor).dot(sizes)
    return Information(factor, np.ones(len(matrix))) if trace < 1 / _ILL_CONDITIONED else None


def _scaled_eigen(matrix: Array, sizes: Array) -> tuple[Array, Array, Array]:
    scale = sizes[..., None] ** -0.5
    return scale, *_eigen(matrix * scale * scale.mT)


def _eigen(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors. A matrix that is not finite counts as zero."""
    if not math.isfinite(np.vdot(matrix, matrix)):
        matrix = np.where(np.isfinite(np.square(matrix).sum((-2, -1), keepdims=True)), matrix, 0)
    return np.linalg.eigh(matrix)


def _sparse(
    matrix: Any, sizes: Array, gradient: Array, weight: float, measure: _Times, enough: float
) -> Information:
    """Block elimination. Each row of `axes` is a coordinate, and how those eliminated follow it."""
    axes: Any = sparse.eye_array(size := len(sizes), format="csr")
    done, signs, is_ill_conditioned = list[Any](), list[Array](), False
    while (block := _diagonal_block(matrix)).sum() >= max(_LEAST_BLOCK, _LEAST_SHARE * len(sizes)):
        own, pivots, scales = axes[block], matrix.diagonal()[block], sizes[block]
        if (doubtful := abs(pivots) < _ILL_CONDITIONED * scales).any():
            # The axes do not interact, so that one product measures them all.
            lengths = np.where(doubtful, scales, np.inf) ** -0.5
            measured = own @ measure((lengths @ own)[:, None])[:, 0] / lengths
            pivots, is_ill_conditioned = np.where(doubtful, measured, pivots), True
        least = np.where(scales > _LEAST_PIVOT, _FLATTEST * scales, _FLATTEST)
        is_curved = abs(pivots) > np.where(scales > _LEAST_PIVOT, least, np.inf)
        rest, slopes = matrix[~block], own @ gradient
        if (is_curved & (pivots < 0)).any():
            # A level near its inflection would leap, and the gains of the rest would hide its loss.
            floors = slopes**2 * len(pivots) / weight
            pivots = np.where(abs(pivots) < floors, -floors, pivots)
        across = rest[:, block]
        multipliers = across.copy()
        multipliers.data /= np.where(is_curved, pivots, np.inf)[across.indices]
        matrix, axes = rest[:, ~block] - multipliers @ across.T, axes[~block] - multipliers @ own
        is_linear = slopes**2 > _SLOPING**2 * least
        pivots = np.where(is_curved, pivots, np.where(is_linear, -(slopes**2) / weight, 0))
        own.data *= np.repeat(np.where(pivots, abs(pivots), least) ** -0.5, np.diff(own.indptr))
        done, signs, sizes = [*done, own], [*signs, np.sign(pivots)], sizes[~block]
        enough -= np.square(own @ gradient) @ abs(signs[-1])
    if len(sizes) > LARGEST_HESSIAN:
        raise TooDense(len(sizes))
    border = axes.T.tocsr()
    last = _dense(
        matrix.toarray(),
        sizes,
        axes @ gradient,
        weight,
        lambda x: axes @ measure(border @ x),
        enough,
    )
    own = sparse.vstack([*done, sparse.csr_array((len(sizes), size))], format="csr").T.tocsr()
    every = np.concatenate([*signs, last.signs])
    is_doubtful = last.is_ill_conditioned | ~every.all() | is_ill_conditioned
    return Information(SparseFactor(own, border, last.factor), every, is_doubtful)


def _diagonal_block(matrix: Any) -> Array:
    """A mask of many coordinates, no two of which share an entry.

    They are the longest such run, as a factor's levels are, or else each that has fewer entries
    than its neighbours, which serves if a level's several effects lie side by side.
    """
    size, counts, columns = matrix.shape[0], np.diff(matrix.indptr), matrix.indices
    if size < _LEAST_BLOCK:
        return np.zeros(size, bool)
    every, starts = np.arange(size), np.zeros(size, np.intp)
    rows = np.repeat(every, counts)
    np.maximum.at(starts, rows, np.where(columns < rows, columns + 1, 0).astype(np.intp))
    starts = np.maximum.accumulate(starts)
    last = np.argmax(every - starts)
    run: Array = (starts[last] <= every) & (every <= last)
    if run.sum() > _LEAST_SHARE * size:
        return run
    ranks, sparsest = counts.astype(np.intp) * size + every, np.ones(size, bool)
    sparsest[rows[ranks[columns] < ranks[rows]]] = False
    return sparsest
