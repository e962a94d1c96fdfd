"""Gradients kept as the few pieces that are not zero.

A step that reads `x[i]` has a gradient as large as `x`. Building it on every step would make a
loop's gradient quadratic in time, so bodies hand on the pieces, which are put together once.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from probgraph import ops
from probgraph.graph import Array, Tensor, first_dtype, op, same_shape
from probgraph.ops.indexing import Pattern, as_index, scatter_op

# The memory that a piece takes apart from its values, in elements.
_OVERHEAD = 32


class Pieces:
    """Zeros shaped like an array, plus values at some indices."""

    __slots__ = ("_weight", "dtype", "ndim", "parts", "shape")

    def __init__(self, like: Array) -> None:
        self.shape, self.ndim, self.dtype = like.shape, like.ndim, like.dtype
        self.parts: list[tuple[Any, Array]] = []
        self._weight = 0

    def put(self, index: Any, values: Array) -> None:
        """Add values at an index."""
        self.parts.append((index, values))
        self._weight += values.size + _OVERHEAD

    def __iadd__(self, other: Pieces | Array) -> Self:
        if isinstance(other, Pieces):
            self.parts += other.parts
            self._weight += other._weight
        else:
            self.put(..., other)
        if self._weight > 2 * math.prod(self.shape) + 64 * _OVERHEAD:
            whole = self.assembled()
            self.parts, self._weight = [], 0
            self.put(..., whole)
        return self

    def assembled(self) -> Array:
        """The array that the pieces stand for."""
        result = np.zeros(self.shape, self.dtype)
        for index, values in self.parts:
            if index is not ... and np.ndarray in map(type, index):
                np.add.at(result, index, values)
            else:
                result[index] += values
        return result[()]


@op(
    shape=lambda _, like, *__, **___: like,
    dtype=first_dtype,
    shape_only=[1],
    shaped_like=1,
    is_native=True,
)
def _piece(updates: Array, like: Array, *inputs: Array, pattern: Pattern) -> Pieces:
    """What `scatter` gives, as one piece."""
    result = Pieces(like)
    result.put(as_index(pattern, inputs), updates)
    return result


_piece.gradient_rule = scatter_op.gradient_rule


@op(shape=lambda like, *_: like, dtype=first_dtype, shape_only=[0], shaped_like=0, is_native=True)
def _pooled(like: Array, *terms: Pieces | Array) -> Pieces:
    """The sum of arrays and of pieces."""
    result = Pieces(like)
    for term in terms:
        result += term
    return result


_pooled.vjp(lambda g, y, like, *terms: (None, *[g] * len(terms)))


@op(shape=lambda _, like: like, dtype=first_dtype, shape_only=[1], shaped_like=1)
def assemble(pieces: Pieces | Array, like: Array) -> Array:
    """The gradient for `like` as an array, which is what every op outside this module needs."""
    return pieces.assembled() if isinstance(pieces, Pieces) else pieces


assemble.vjp(lambda g, y, pieces, like: (g, None))


def in_pieces(gradient: Tensor, x: Tensor) -> Tensor | None:
    """The gradient for `x` as `Pieces`, if indexing gave rise to any part of it."""
    terms = _terms(gradient, x)
    if not any(term.op in (scatter_op, assemble) for term in terms):
        return None
    parts = [_unassembled(term) for term in terms]
    return parts[0] if len(parts) == 1 else _pooled(x, *parts)


def _terms(gradient: Tensor, x: Tensor) -> Sequence[Tensor]:
    """The contributions that were added up to make a gradient."""
    terms, pending, opened = [], [gradient], set()
    while pending:
        node = pending.pop()
        # A sum that is used twice stays whole, or n doublings would make 2**n terms.
        is_sum = node.op is ops.accumulate and node not in opened
        if is_sum and all(same_shape(each, x) for each in node.inputs):
            opened.add(node)
            pending += node.inputs
        else:
            terms.append(node)
    return terms


def _unassembled(term: Tensor) -> Tensor:
    if term.op is scatter_op:
        return _piece(*term.inputs, **term.attrs)
    return term.inputs[0] if term.op is assemble else term


def no_pieces(x: Tensor) -> Tensor:
    """A gradient of zero for `x`, which costs nothing."""
    return _pooled(x)
