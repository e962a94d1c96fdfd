"""Linear algebra on the last two axes; the axes before them are a batch, and broadcast."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from probgraph.graph import (
    Array,
    Shape,
    Tensor,
    Value,
    ValueLike,
    as_value,
    broadcast_shapes,
    compatible,
    composite,
    implements,
    op,
    same_as_first,
)
from probgraph.ops import matrix_kernels
from probgraph.ops.arithmetic import chain
from probgraph.ops.broadcasting import broadcast_like, ones_like
from probgraph.ops.diagonals import as_matrices, band_part, diag, diag_part
from probgraph.ops.matrix_kernels import Folding, columnwise, working_dtype
from probgraph.ops.products import chain_matmul
from probgraph.ops.reshaping import expand_dims, matrix_transpose, squeeze


def _square(shape: Shape) -> Shape:
    if as_matrices(shape) and shape and not compatible(shape[-1:], shape[-2:-1]):
        raise ValueError(f"the matrix must be square, but its shape is {shape}")
    return shape


def _system(matrix: Shape, rhs: Shape, **_: object) -> Shape:
    matrix, rhs = _square(matrix), as_matrices(rhs)
    if matrix is None or rhs is None:
        return None
    if not compatible(matrix[-1:], rhs[-2:-1]):
        raise ValueError(
            f"a matrix of shape {matrix} needs an operand with {matrix[-1]} rows, but its shape "
            f"is {rhs}; write a batch of vectors as vectors[..., None]"
        )
    rows = matrix[-1] if rhs[-2] is None else rhs[-2]
    return (*(broadcast_shapes(matrix[:-2], rhs[:-2]) or ()), rows, rhs[-1])


# One matrix against many operands. The gradient of `matmul` would make a matrix for each operand
# and then add them up; the rules of these two ops use only each other, and never do.


@op(shape=_system, dtype=working_dtype)
def _shared_product(matrix: Array, operand: Array, *, keep_zeros: bool) -> Array:
    """matrix @ operand, for a square matrix."""
    _system(matrix.shape, operand.shape)
    return columnwise(chain_matmul if keep_zeros else np.matmul, matrix, operand)


@op(shape=lambda left, right, like: like, dtype=working_dtype, shape_only=[2])
def _summed_outer(left: Array, right: Array, like: Array) -> Array:
    """left @ right.T, summed over the batch axes along which the matrix `like` is repeated."""
    folding = Folding(like, left, right)
    total = chain_matmul(folding.fold(left), folding.fold(right).swapaxes(-1, -2))
    return total.reshape(like.shape).astype(working_dtype(total.dtype, like.dtype), copy=False)


@_shared_product.vjp
def _shared_product_vjp(
    g: Tensor, y: Tensor, matrix: Tensor, operand: Tensor, **_: bool
) -> tuple[Tensor, Tensor]:
    by_operand = _shared_product(matrix_transpose(matrix), g, keep_zeros=True)
    return _summed_outer(g, operand, matrix), by_operand


@_summed_outer.vjp
def _summed_outer_vjp(
    g: Tensor, y: Tensor, left: Tensor, right: Tensor, like: Tensor
) -> tuple[Tensor, Tensor, None]:
    by_left = _shared_product(g, right, keep_zeros=True)
    return by_left, _shared_product(matrix_transpose(g), left, keep_zeros=True), None


def matvec(matrix: Value, vectors: Value) -> Value:
    """The product of each square matrix with each vector on the last axis."""
    return squeeze(_shared_product(matrix, expand_dims(vectors, -1), keep_zeros=False), -1)


# Linear systems.


@op(shape=_system, dtype=working_dtype, name="solve")
def _solve(matrix: Array, rhs: Array, *, lower: bool | None, keep_zeros: bool) -> Array:
    """The solution for the `lower` or upper triangle of the matrix, or with None for all of it.

    Gradients ask to `keep_zeros`: a zero right-hand side then gives zero, whatever the matrix.
    """
    _system(matrix.shape, rhs.shape)
    if lower is None:
        return columnwise(partial(matrix_kernels.solve_general, keep_zeros=keep_zeros), matrix, rhs)
    method = partial(matrix_kernels.solve_triangular, lower=lower, keep_zeros=keep_zeros)
    return columnwise(method, matrix, rhs)


@_solve.vjp
def _solve_vjp(
    g: Tensor, y: Tensor, matrix: Tensor, rhs: Tensor, *, lower: bool | None, keep_zeros: bool
) -> tuple[Tensor, Tensor]:
    by_rhs = _solve_transposed(matrix, g, lower)
    by_matrix = -_summed_outer(by_rhs, y, matrix)
    if lower is not None:
        by_matrix = band_part(by_matrix, -1, 0) if lower else band_part(by_matrix, 0, -1)
    return by_matrix, by_rhs


def _solve_transposed(matrix: Tensor, g: Tensor, lower: bool | None) -> Tensor:
    flipped = None if lower is None else not lower
    return _solve(matrix_transpose(matrix), g, lower=flipped, keep_zeros=True)


def _solved(matrix: ValueLike, rhs: ValueLike, lower: bool | None, adjoint: bool) -> Value:
    matrix, rhs = as_value(matrix), as_value(rhs)
    _square(matrix.shape)
    if rhs.shape is not None and len(rhs.shape) == 1:
        return squeeze(_solved(matrix, expand_dims(rhs, -1), lower, adjoint), -1)
    if adjoint:
        matrix, lower = matrix_transpose(matrix), None if lower is None else not lower
    result: Value = _solve(matrix, rhs, lower=lower, keep_zeros=False)
    if isinstance(result, np.ndarray) and not np.isfinite(result).all():
        pivots = slogdet(matrix).sign if lower is None else np.abs(diag_part(matrix)).min(axis=-1)
        _refuse(np.asarray(pivots) == 0, "is singular, so the system has no single solution")
    return result


def _refuse(failed: Array, complaint: str) -> None:
    if failed.any():
        which = f"matrix{np.argwhere(failed)[0].tolist()}" if failed.ndim else "The matrix"
        raise np.linalg.LinAlgError(f"{which} {complaint}.")


@implements(np.linalg.solve)
@composite
def solve(matrix: ValueLike, rhs: ValueLike, adjoint: bool = False) -> Value:
    """The x for which matrix @ x = rhs, or with `adjoint` for which matrix.T @ x = rhs.

    `rhs` is a batch of matrices, or one vector. A singular matrix raises
    `numpy.linalg.LinAlgError` if both are plain, and gives NaN in a graph.
    """
    return _solved(matrix, rhs, None, adjoint)


@composite
def triangular_solve(
    matrix: ValueLike, rhs: ValueLike, lower: bool = True, adjoint: bool = False
) -> Value:
    """`solve` for the `lower`, or else the upper, triangle of `matrix`; the rest is not read."""
    return _solved(matrix, rhs, bool(lower), adjoint)


def solve_vectors(factor: Value, vectors: Value, adjoint: bool = False) -> Value:
    """`triangular_solve` for each vector on the last axis."""
    return squeeze(triangular_solve(factor, expand_dims(vectors, -1), adjoint=adjoint), -1)


@implements(np.linalg.inv)
def inverse(a: Value) -> Value:
    """The inverse of each matrix."""
    return solve(a, diag(ones_like(diag_part(a))))


# Factorizations.


@op(shape=_square, dtype=working_dtype, name="cholesky")
def _cholesky(matrix: Array) -> Array:
    _square(matrix.shape)
    return matrix_kernels.factorize(matrix)


@_cholesky.vjp
def _cholesky_vjp(g: Tensor, factor: Tensor, matrix: Tensor) -> Tensor:
    def half(x: Tensor) -> Tensor:
        return band_part(x, -1, 0) - 0.5 * band_part(x, 0, 0)

    # The transpose of dL = L half(inv(L) dA inv(L).T), for a dA mirrored from its lower triangle.
    inner = half(chain_matmul(matrix_transpose(factor), g))
    once = _solve_transposed(factor, inner + matrix_transpose(inner), lower=True)
    return half(_solve_transposed(factor, matrix_transpose(once), lower=True))


@implements(np.linalg.cholesky)
@composite
def cholesky(input: ValueLike) -> Value:
    """The lower-triangular L with L @ L.T = input, of which only the lower triangle is read.

    A matrix that is not positive definite raises `numpy.linalg.LinAlgError` if it is plain, and
    gives NaN in a graph.
    """
    matrix = as_value(input)
    factor: Value = _cholesky(matrix)
    if isinstance(matrix, np.ndarray) and np.isnan(factor).any():
        failed = np.isnan(factor).any(axis=(-2, -1)) & ~np.isnan(matrix).any(axis=(-2, -1))
        _refuse(np.asarray(failed), "is not positive definite, so it has no Cholesky factor")
    return factor


class SignedLogDeterminant(NamedTuple):
    """A determinant, as sign * exp(logabsdet)."""

    sign: Value
    logabsdet: Value


def _batch(shape: Shape) -> Shape:
    return _square(shape) and shape and shape[:-2]


@op(shape=_batch, dtype=working_dtype, outputs=2, name="slogdet")
def _slogdet(matrix: Array) -> tuple[Array, ...]:
    _square(matrix.shape)
    return tuple(np.linalg.slogdet(matrix.astype(working_dtype(matrix.dtype), copy=False)))


@_slogdet.vjp
def _slogdet_vjp(g: tuple[Tensor | None, ...], y: object, matrix: Tensor) -> Tensor | None:
    if g[1] is None:
        return None
    weights = broadcast_like(expand_dims(g[1], -1), diag_part(matrix))
    return _solve_transposed(matrix, diag(weights), lower=None)


@implements(np.linalg.slogdet)
def slogdet(input: ValueLike, name: str | None = None) -> SignedLogDeterminant:
    """The sign of each determinant, and the logarithm of its size: 0 and -inf if it is zero."""
    return SignedLogDeterminant(*_slogdet(input, name=name))


@implements(np.linalg.det)
@op(shape=_batch, dtype=working_dtype)
def det(matrix: Array) -> Array:
    """The determinant of each matrix. Its two derivatives hold at singular matrices too."""
    _square(matrix.shape)
    result: Array = np.linalg.det(matrix.astype(working_dtype(matrix.dtype), copy=False))
    return result


@op(shape=same_as_first, dtype=working_dtype)
def _cofactors(matrix: Array, *direction: Array) -> Array:
    return matrix_kernels.cofactors(matrix, *direction)


det.vjp(lambda g, y, matrix: chain(expand_dims(g, (-2, -1)), _cofactors(matrix)))


@_cofactors.vjp
def _cofactors_vjp(
    g: Tensor, y: Tensor, matrix: Tensor, *direction: Tensor, wanted: Sequence[bool]
) -> tuple[Tensor | None, ...]:
    if direction and wanted[0]:
        raise NotImplementedError(
            "det has first and second derivatives, but a third was asked for. Use slogdet."
        )
    # The Hessian is symmetric, so one product serves for the matrix and for the direction.
    return *[None] * len(direction), _cofactors(matrix, g)
