"""The products with a linear predictor's design, which is a matrix or an index.

A matrix has the shape (coefficients, rows), after the batch's axis if there is one. An index gives
each row the position of its one coefficient, and has no batch. Without a batch `dot` is used, which
unlike `@` lets other threads run when the result is short.
"""

from typing import Any

import numpy as np
from scipy import sparse

from probgraph.graph import Array

# BLAS spends most of a long, thin matrix product on packing it.
_LONG, _THIN = 2048, 32
# A table of two indexes with no more cells than this is quicker dense.
_SMALL_TABLE = 2**15


def predicted(design: Array, beta: Array) -> Array:
    if design.ndim == 1:
        return beta.take(design)
    rows: Array = beta.dot(design) if beta.ndim == 1 else (beta[:, None] @ design)[:, 0]
    return rows


def projected(design: Array, size: int, row: Array) -> Array:
    """From each row's derivative in the predictor to their total in its `size` coefficients."""
    if row.shape[-1:] != design.shape[-1:]:
        row = np.broadcast_to(row, design.shape[:-2] + design.shape[-1:])
    if design.ndim == 1:
        return np.bincount(design, row, size)
    totals: Array = design.dot(row) if row.ndim == 1 else (design @ row[..., None])[..., 0]
    return totals


def crossed(left: Array, row: Array, right: Array, shape: tuple[int, ...]) -> Any:
    """The same for a second derivative in two predictors: left diag(row) right'.

    That of two large indexes is sparse, since each block of rows keeps its own until all are added.
    """
    if left.ndim == right.ndim == 1:
        if shape[0] * shape[1] <= _SMALL_TABLE:
            cells = left.astype(np.intp) * shape[1] + right
            return projected(cells, shape[0] * shape[1], row).reshape(shape)
        if left is right:
            return sparse.diags_array(projected(left, shape[0], row), format="csr")
        return sparse.csr_array(
            (np.broadcast_to(row, left.shape), (left, right)), (shape[0], shape[1])
        )
    if left.ndim == 1:
        return crossed(right, row, left, shape[::-1]).T
    if right.ndim == 1:
        return np.array([np.bincount(right, column * row, shape[1]) for column in left])
    if left is not right or left.ndim > 2 or left.shape[1] < _LONG or shape[0] > _THIN:
        return (left * (row[..., None, :] if row.ndim > 1 else row)) @ right.mT
    totals = np.empty(shape)
    for index, column in enumerate(left):
        totals[index, index:] = totals[index:, index] = left[index:].dot(column * row)
    return totals
