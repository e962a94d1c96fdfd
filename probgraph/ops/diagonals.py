"""Bands and diagonals of matrices, which lie on the last two axes."""

from __future__ import annotations

import operator

import numpy as np
from numpy.typing import DTypeLike

from probgraph.graph import (
    Array,
    Shape,
    Tensor,
    Value,
    ValueLike,
    as_value,
    composite,
    implements,
    op,
)
from probgraph.ops import arrays
from probgraph.ops.broadcasting import broadcast_like, fill, ones
from probgraph.ops.indexing import getitem
from probgraph.ops.logic import minimum
from probgraph.ops.reshaping import expand_dims
from probgraph.ops.sizes import join_shapes, size_along


def as_matrices(shape: Shape, **_: object) -> Shape:
    """The shape rule of an op that maps each matrix to one of the same shape."""
    if shape is not None and len(shape) < 2:
        raise ValueError(f"a matrix needs at least two axes, but the shape is {shape}")
    return shape


@op(shape=as_matrices, name="band_part")
def _band(x: Array, *, first: int | None, last: int | None) -> Array:
    """x with zeros outside the diagonals from `first` to `last`; those above count as positive."""
    as_matrices(x.shape)
    x = x if first is None else np.triu(x, first)
    return x if last is None else np.tril(x, last)


_band.vjp(lambda g, y, x, **ends: _band(g, **ends))
implements(np.tril)(lambda m, k=0: _band(m, first=None, last=k))
implements(np.triu)(lambda m, k=0: _band(m, first=k, last=None))


@composite
def band_part(input: ValueLike, num_lower: int, num_upper: int) -> Value:
    """Keep the diagonal, with so many diagonals below and above it; a negative count keeps all."""
    below, above = operator.index(num_lower), operator.index(num_upper)
    return _band(
        as_value(input), first=-below if below >= 0 else None, last=above if above >= 0 else None
    )


@composite
def diag(diagonal: ValueLike) -> Value:
    """The diagonal matrix of each vector on the last axis."""
    vectors = as_value(diagonal)
    if vectors.shape == ():
        raise ValueError("diag: diagonal needs at least one axis, but it is a scalar.")
    return band_part(broadcast_like(expand_dims(vectors, -1), expand_dims(vectors, -2)), 0, 0)


@composite
def eye(
    num_rows: ValueLike,
    num_columns: ValueLike | None = None,
    batch_shape: ValueLike | None = None,
    dtype: DTypeLike = np.float64,
) -> Value:
    """Identity matrices, square by default: an array, unless a size is a Tensor."""
    sizes = [num_rows, num_rows if num_columns is None else num_columns]
    matrix: Value = band_part(ones(sizes, dtype), 0, 0)
    result: Value = matrix if batch_shape is None else fill(join_shapes(batch_shape, sizes), matrix)
    return result


@implements(np.linalg.diagonal)
@composite
def diag_part(input: ValueLike) -> Value:
    """The diagonal of each matrix."""
    matrices = as_value(input)
    as_matrices(matrices.shape)
    positions = arrays.range(minimum(size_along(matrices, -2), size_along(matrices, -1)))
    return getitem(matrices, (..., positions, positions))


@implements(np.diag)
def _numpy_diag(v: Tensor) -> Tensor:
    if v.shape is None or len(v.shape) not in (1, 2):
        raise ValueError(f"np.diag needs one or two axes, but {v.name!r} has shape {v.shape}.")
    return diag(v) if len(v.shape) == 1 else diag_part(v)
