"""Matrix products."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from probgraph.graph import (
    Array,
    Shape,
    Tensor,
    Value,
    ValueLike,
    broadcast_shapes,
    compatible,
    composite,
    implements,
    op,
)
from probgraph.ops.arithmetic import chain
from probgraph.ops.broadcasting import unbroadcast
from probgraph.ops.reshaping import expand_dims, matrix_transpose, reshape
from probgraph.ops.sizes import shape_of


def _product_shape(a: Shape, b: Shape) -> Shape:
    if a == () or b == ():
        raise ValueError("a matrix product needs at least one axis; use * for a scalar")
    if a is None or b is None:
        return None
    inner = b[-2:][0]
    if not compatible(a[-1:], (inner,)):
        raise ValueError(f"the inner sizes {a[-1]} and {inner} differ")
    columns = b[-1:] if len(b) > 1 else ()
    return (*(broadcast_shapes(a[:-2], b[:-2]) or ()), *a[-2:-1], *columns)


@implements(np.matmul)
@op(shape=_product_shape, code="{0} @ {1}", keeps_nan=True, name="matmul")
def matmul_op(a: Array, b: Array) -> Array:
    """a @ b."""
    product: Array = a @ b
    return product


@op(shape=_product_shape, hasty_code="{0} @ {1}", keeps_nan=True)
def chain_matmul(a: Array, b: Array) -> Array:
    """a @ b, in which a term with a zero factor is zero, as in `chain`."""
    product: Array = a @ b
    if not np.isnan(product).any():
        return product

    def meet(left: Array, right: Array) -> Array:
        met: Array = left.astype(np.float32) @ right.astype(np.float32) > 0
        return met

    def reaches_infinity(a: Array) -> Array:
        from_left = meet(a == np.inf, b > 0) | meet(a == -np.inf, b < 0)
        return from_left | meet(a > 0, b == np.inf) | meet(a < 0, b == -np.inf)

    finite = np.where(np.isfinite(a), a, 0) @ np.where(np.isfinite(b), b, 0)
    infinite = np.where(reaches_infinity(a), np.inf, 0) - np.where(reaches_infinity(-a), np.inf, 0)
    undefined = meet(np.isnan(a), b != 0) | meet(a != 0, np.isnan(b))
    return np.where(undefined, np.nan, finite + infinite).astype(product.dtype)[()]


def _sum_of_products(times: Any, a: Array, b: Array) -> Array:
    """a @ b, from an elementwise product."""
    _product_shape(a.shape, b.shape)  # An inner size of 1 must not be broadcast.
    if b.ndim > 1:
        a, b = a[..., None], b[..., None, :, :] if a.ndim > 1 else b
    total: Array = np.add.reduce(times(a, b), -min(b.ndim, 2))
    return total


matmul_op.native(partial(_sum_of_products, np.multiply))
chain_matmul.native(partial(_sum_of_products, chain.native_form))


@op(shape=lambda x, *, axis: None, keeps_nan=True)
def _as_matrix(x: Array, *, axis: int) -> Array:
    return np.expand_dims(x, axis) if x.ndim == 1 else x


_as_matrix.vjp(lambda g, y, x, *, axis: reshape(g, shape_of(x)))


@chain_matmul.vjp
@matmul_op.vjp
def _matmul_vjp(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    ranks = [None if x.shape is None else len(x.shape) for x in (a, b)]
    if ranks == [1, 1]:
        return chain(g, b), chain(g, a)
    if ranks == [2, 1]:
        return chain(expand_dims(g, -1), b), chain_matmul(g, a)
    if ranks == [1, 2]:
        return chain_matmul(b, g), chain(expand_dims(a, -1), g)
    if None not in ranks and 1 not in ranks:
        return chain_matmul(g, matrix_transpose(b)), chain_matmul(matrix_transpose(a), g)
    left, right = _matrix(a, 0), _matrix(b, -1)
    g = reshape(g, shape_of(left @ right))
    for_left = unbroadcast(chain_matmul(g, matrix_transpose(right)), left)
    for_right = unbroadcast(chain_matmul(matrix_transpose(left), g), right)
    return reshape(for_left, shape_of(a)), reshape(for_right, shape_of(b))


def _matrix(x: Tensor, axis: int) -> Tensor:
    """An operand as NumPy sees it: a vector becomes one row or one column."""
    if x.shape is None:
        return _as_matrix(x, axis=axis)
    return expand_dims(x, axis) if len(x.shape) == 1 else x


@composite
def matmul(
    a: ValueLike, b: ValueLike, transpose_a: bool = False, transpose_b: bool = False
) -> Value:
    """The matrix product, with NumPy's rules for vectors and batches."""
    result: Value = matmul_op(
        matrix_transpose(a) if transpose_a else a, matrix_transpose(b) if transpose_b else b
    )
    return result
