"""Stacks of a loop's values, whose shapes may differ from step to step."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from probgraph import ops
from probgraph.graph import Array, Shape, Spec, Tensor, first_dtype, is_static, op


def stack_rows(rows: Sequence[Array], spec: Spec) -> Array:
    """The rows along a new first axis, padded with zeros to one shape."""
    if not rows:
        return np.zeros((0, *(size or 0 for size in spec.shape or ())), spec.dtype)
    if is_static(spec.shape) or len(shapes := {row.shape for row in rows}) == 1:
        return np.array(rows, spec.dtype)
    if len(set(map(len, shapes))) > 1:
        raise ValueError(
            "a loop variable changes its rank, so the loop has no gradient. Keep the rank fixed"
        )
    largest = np.max(list(shapes), axis=0)
    return np.array([resize.kernel(row, largest, known=None) for row in rows], spec.dtype)


@op(shape=lambda *_, known: known, dtype=first_dtype, is_native=True)
def resize(x: Array, sizes: Array, *, known: Shape) -> Array:
    """x, cut or padded with zeros at the end of each axis."""
    shape = tuple(sizes.tolist())
    if x.shape == shape:
        return x
    result = np.zeros(shape, x.dtype)
    if x.size and result.size:
        corner = tuple(map(slice, map(min, x.shape, shape)))
        result[corner] = x[corner]
    return result


resize.vjp(lambda g, y, x, sizes, *, known: (resized(g, x), None))


def resized(x: Tensor, like: Tensor) -> Tensor:
    """`x`, cut or padded to the shape of `like`."""
    if is_static(x.shape) and x.shape == like.shape:
        return x
    return resize(x, ops.shape(like), known=like.shape)
