"""NumPy kernels for batches of matrices.

None of them copies a matrix for each vector that it meets, loops over a large batch, or raises
because one matrix of a batch is singular.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from probgraph.graph import Array
from probgraph.ops.arithmetic import chain
from probgraph.ops.products import chain_matmul
from probgraph.ops.reductions import product_of_others

Binary = Callable[[Array, Array], Array]

# Up to this size, substitution in NumPy is as fast as a call to BLAS.
_SMALL = 3
# SciPy has its own copy of BLAS. Many columns wake its threads, which then fight NumPy's for the
# cores and cost milliseconds. That pays only for a solve of more multiplications than this.
_LONG = 5e7


class Folding:
    """Turns the batch axes along which a matrix is only repeated into columns of its operand."""

    def __init__(self, matrix: Array, *operands: Array) -> None:
        self._batch = np.broadcast_shapes(*(x.shape[:-2] for x in (matrix, *operands)))
        rank = len(self._batch)
        own = (1,) * (rank + 2 - matrix.ndim) + matrix.shape[:-2]
        kept = [axis for axis in range(rank) if own[axis] != 1]
        repeated = [axis for axis in range(rank) if own[axis] == 1]
        self._order = (*kept, rank, *repeated, rank + 1)
        self.count = math.prod(own)
        self._repeats = math.prod(self._batch[axis] for axis in repeated)

    def fold(self, operand: Array) -> Array:
        """The operand with three axes: one for the distinct matrices, rows, and columns."""
        rows, columns = operand.shape[-2:]
        spread = np.broadcast_to(operand, (*self._batch, rows, columns))
        return spread.transpose(self._order).reshape(self.count, rows, self._repeats * columns)

    def unfold(self, folded: Array, columns: int) -> Array:
        """The inverse of `fold`, for an operand that had so many columns."""
        shape = (*self._batch, folded.shape[1], columns)
        spread = folded.reshape([shape[axis] for axis in self._order])
        return spread.transpose(np.argsort(self._order))


def columnwise(method: Binary, matrix: Array, operand: Array) -> Array:
    """Broadcast a `method` that takes two stacks of matrices and treats each column alone."""
    dtype = working_dtype(matrix.dtype, operand.dtype)
    folding = Folding(matrix, operand)
    stack = matrix.astype(dtype, copy=False).reshape(folding.count, *matrix.shape[-2:])
    result = method(stack, folding.fold(operand.astype(dtype, copy=False)))
    return folding.unfold(result, operand.shape[-1])


def working_dtype(*dtypes: np.dtype[np.generic], **_: object) -> np.dtype[np.generic]:
    """The float type that LAPACK computes in: float32 if that holds the inputs, else float64."""
    common = np.result_type(*dtypes)
    return np.dtype(np.float32 if common.kind == "f" and common.itemsize <= 4 else np.float64)


def solve_triangular(matrices: Array, columns: Array, *, lower: bool, keep_zeros: bool) -> Array:
    """Solve a stack of triangular systems; with `keep_zeros`, products are those of `chain`."""
    count, size, width = columns.shape
    is_narrow, is_long = count * width <= size, size * size * width > _LONG
    if size <= _SMALL or count > size or not (columns.size and (is_narrow or is_long)):
        result = _substitute(matrices, columns, lower, np.matmul, np.divide)
    else:
        from scipy.linalg import blas  # Imported late, since it would slow `import probgraph`.

        trsm = blas.strsm if matrices.dtype == np.float32 else blas.dtrsm
        solved = [trsm(1.0, a, b, lower=lower) for a, b in zip(matrices, columns, strict=True)]
        result = solved[0][None] if count == 1 else np.stack(solved)
    if keep_zeros and np.isnan(result).any():
        return _substitute(matrices, columns, lower, chain_matmul, lambda x, y: chain(x, 1 / y))
    return result


def _substitute(
    matrices: Array, columns: Array, lower: bool, product: Binary, quotient: Binary
) -> Array:
    """Solve for one half of the unknowns and then the other, so that products do the work."""
    order = slice(None, None, 1 if lower else -1)
    matrices, result = matrices[:, order, order].copy(), columns[:, order].copy()
    size = matrices.shape[-1]
    for end in range(1, size + 1):
        row = slice(end - 1, end)
        result[:, row] = quotient(result[:, row], matrices[:, row, row])
        half = end & -end  # The length of the first half that ends here.
        if end < size:
            known, rest = slice(end - half, end), slice(end, end + half)
            # NumPy's matrix product is slow when it has nothing to add up.
            times = np.multiply if half == 1 and product is np.matmul else product
            result[:, rest] -= times(matrices[:, rest, known], result[:, known])
    return result[:, order]


def solve_general(matrices: Array, columns: Array, *, keep_zeros: bool) -> Array:
    """Solve a stack of systems, with NaN for singular ones; `keep_zeros` spares zero columns."""
    try:
        result = np.linalg.solve(matrices, columns)
    except np.linalg.LinAlgError:
        singular = ~np.isfinite(np.linalg.slogdet(matrices).logabsdet)[:, None, None]
        identity = np.eye(matrices.shape[-1], dtype=matrices.dtype)
        solved = np.linalg.solve(np.where(singular, identity, matrices), columns)
        result = np.where(singular, np.nan, solved)
    if keep_zeros and np.isnan(result).any():
        return np.where(columns.any(axis=1, keepdims=True), result, 0)
    return result


def factorize(matrices: Array) -> Array:
    """Cholesky factors, whose lower triangle is NaN for a matrix that is not positive definite."""
    matrices = matrices.astype(working_dtype(matrices.dtype), copy=False)
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        pass
    # NumPy does not say which matrices failed, so factorize them all, column by column.
    factor = np.zeros_like(matrices)
    for j in range(matrices.shape[-1]):
        column = matrices[..., j:, j] - (factor[..., j:, :j] @ factor[..., j, :j, None])[..., 0]
        factor[..., j:, j] = column / np.sqrt(column[..., :1])
    failed = np.isnan(factor).any(axis=(-2, -1), keepdims=True)
    return np.tril(np.where(failed, np.nan, factor))


def cofactors(matrices: Array, direction: Array | None = None) -> Array:
    """The gradient of each determinant, or the derivative of that in a direction.

    In the singular vectors' coordinates these are products of singular values. Nothing is divided,
    so they hold at singular matrices too.
    """
    is_finite = np.isfinite(matrices).all((-2, -1), keepdims=True)
    matrices = np.where(is_finite, matrices, 0).astype(working_dtype(matrices.dtype))
    # Rows and columns are scaled by powers of two, or small ones would drown in the large.
    rows = np.frexp(abs(matrices).max(-1, keepdims=True, initial=0))[1]
    columns = np.frexp(abs(np.ldexp(matrices, -rows)).max(-2, keepdims=True, initial=0))[1]
    u, values, vt = np.linalg.svd(np.ldexp(matrices, -rows - columns))
    is_diagonal = np.eye(matrices.shape[-1], dtype=bool)
    if direction is None:
        inner = is_diagonal * product_of_others(values[..., None, :], -1)
    else:
        change = u.mT @ np.ldexp(direction, -rows - columns) @ vt.mT
        without_two = product_of_others(np.where(is_diagonal, 1, values[..., None, :]), -1)
        without_two = np.where(is_diagonal, 0, without_two)
        inner = is_diagonal * (without_two @ np.linalg.diagonal(change)[..., None])
        inner = inner - without_two * change.mT
        is_finite = is_finite | ~direction.any((-2, -1), keepdims=True)
    sign = np.sign(np.linalg.det(u @ vt))[..., None, None]
    total = rows.sum(-2, keepdims=True) + columns.sum(-1, keepdims=True)
    return np.where(is_finite, np.ldexp(sign * (u @ inner @ vt), total - rows - columns), np.nan)
