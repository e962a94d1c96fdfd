"""The linear algebra of a predictor `X @ beta` on one block.

A design has the shape (coefficients, rows), after an axis of groups if there are any. Without
groups `dot` is used, which unlike `@` lets other threads run when the result is short.
"""

from __future__ import annotations

import numpy as np

from probgraph.graph import Array

# BLAS spends most of a long, thin matrix product on packing it.
_LONG, _THIN = 2048, 32


def predicted(design: Array, beta: Array) -> Array:
    """Each row's predictor."""
    rows: Array = beta.dot(design) if beta.ndim == 1 else (beta[:, None] @ design)[:, 0]
    return rows


def projected(design: Array, row: Array) -> Array:
    """From each row's derivative in the predictor to their total in the coefficients."""
    if row.shape[-1:] != design.shape[-1:]:
        row = np.broadcast_to(row, design.shape[:-2] + design.shape[-1:])
    totals: Array = design.dot(row) if row.ndim == 1 else (design @ row[..., None])[..., 0]
    return totals


def crossed(left: Array, row: Array, right: Array) -> Array:
    """The same for a second derivative in two predictors: left diag(row) right'."""
    size = len(left)
    if left is not right or left.ndim > 2 or left.shape[1] < _LONG or size > _THIN:
        totals: Array = (left * (row[..., None, :] if row.ndim > 1 else row)) @ right.mT
        return totals
    totals = np.empty((size, size))
    for index, column in enumerate(left):
        totals[index, index:] = totals[index:, index] = left[index:].dot(column * row)
    return totals
