"""The sparse Jacobian of an array that has the rows last, and what linear maps make of it."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from probgraph import graph, ops
from probgraph.compiler.summand import NoPlan
from probgraph.graph import Array, Op, Tensor, first_dtype

Sizes: TypeAlias = tuple[int, ...]

# The place of a slope that is known not to matter.
NOWHERE = -1
# A Jacobian with more slopes than this for each row is too dense to be worth keeping.
_MOST_SLOPES = 2**14


class Jacobian(NamedTuple):
    """For each element, some slopes, and the places of the inner coordinates that they are in.

    Both broadcast to the array's sizes, which the slopes follow. A place may be repeated.
    """

    slopes: Tensor | None  # With the rows last. None stands for a single slope of 1.
    places: Array


class Gram(NamedTuple):
    """Matrices whose symmetric parts add to the Hessian, and the places of both their axes."""

    matrices: Tensor
    rows: Array
    columns: Array


def spread(x: Tensor, sizes: Sizes, rows: Tensor) -> Tensor:
    """An array broadcast to some sizes, and to the length of `rows`."""
    return x if x.shape == (*sizes, None) else _spread.build([x, rows], {"sizes": sizes})


def resized(x: Tensor, sizes: Sizes) -> Tensor:
    """The same elements of each row, in other sizes."""
    return x if _sizes(x) == sizes else _resized.build([x], {"sizes": sizes})


def rearranged(x: Tensor, positions: Array) -> Tensor:
    """The elements of each row that are at some flat positions."""
    count = math.prod(_sizes(x))
    if np.array_equal(positions.ravel(), np.arange(count)):
        return resized(x, positions.shape)
    return resized(x, (count,))[positions]


@graph.op(shape=lambda *_, sizes: (*sizes, None), dtype=first_dtype, shape_only=[1], keeps_nan=True)
def _spread(x: Array, rows: Array, *, sizes: Sizes) -> Array:
    return np.broadcast_to(x, (*sizes, len(rows)))


@graph.op(shape=lambda _, *, sizes: (*sizes, None), keeps_nan=True)
def _resized(x: Array, *, sizes: Sizes) -> Array:
    return x.reshape(*sizes, x.shape[-1])


@graph.op(shape=lambda *_, sizes: (*sizes, None), keeps_nan=True)
def _concatenated(*parts: Array, sizes: Sizes) -> Array:
    """Slopes side by side. NumPy's own would neither broadcast them nor keep rows contiguous."""
    whole, start = np.empty((*sizes, parts[0].shape[-1])), 0
    for part in parts:
        whole[..., start : (start := start + part.shape[-2]), :] = part
    return whole


_spread.vjp(lambda g, y, x, rows, *, sizes: (g, None))
_resized.vjp(lambda g, y, x, *, sizes: resized(g, _sizes(x)))


def _sizes(x: Tensor) -> Sizes:
    return tuple(n or 0 for n in (x.shape or ())[:-1])


def _padded(sizes: Sizes, ndim: int) -> Sizes:
    return (1,) * (ndim - len(sizes)) + sizes


def summed(
    terms: Sequence[tuple[Tensor, Jacobian]], sizes: Sizes, axes: Sizes, rows: Tensor
) -> Jacobian:
    """That of a sum along some axes, which are kept, of factors times arrays with Jacobians."""
    parts = [_term(factor, jacobian, sizes, axes, rows) for factor, jacobian in terms]
    parts = parts or [(spread(graph.constant(0.0), (1,), rows), np.array([NOWHERE]))]
    if len(parts) == 1:
        return Jacobian(*parts[0])
    shape = np.broadcast_shapes(*(_sizes(x)[:-1] for x, _ in parts))
    width = sum(at.shape[-1] for _, at in parts)
    slopes = _concatenated(*(x for x, _ in parts), sizes=(*shape, width))
    shape = np.broadcast_shapes(*(at.shape[:-1] for _, at in parts))
    places = [np.broadcast_to(at, (*shape, at.shape[-1])) for _, at in parts]
    return Jacobian(slopes, np.concatenate(places, -1))


def _term(
    factor: Tensor, jacobian: Jacobian, sizes: Sizes, axes: Sizes, rows: Tensor
) -> tuple[Tensor, Array]:
    places = jacobian.places.reshape(_padded(jacobian.places.shape, len(sizes) + 1))
    if math.prod(sizes) * (width := places.shape[-1]) > _MOST_SLOPES:
        raise NoPlan(f"each row has over {_MOST_SLOPES:,} first derivatives")
    slopes = ops.expand_dims(factor, -2) if factor.ndim else factor
    slopes = slopes if jacobian.slopes is None else ops.chain(slopes, jacobian.slopes)
    own = _padded(_sizes(slopes), len(sizes) + 1)
    shape = (*(sizes[axis] if axis in axes else n for axis, n in enumerate(own[:-1])), width)
    slopes = spread(slopes, shape, rows)
    if not axes:
        return slopes, places
    # Slopes in one coordinate are added up, and those in different ones are put side by side.
    if shared := [axis for axis in axes if places.shape[axis] == 1 < sizes[axis]]:
        slopes = ops.reduce_sum(slopes, shared, keepdims=True)
    positions = np.arange(math.prod(_sizes(slopes))).reshape(_sizes(slopes))
    positions, places = (_side_by_side(x, axes) for x in (positions, places))
    matters = (places != NOWHERE).reshape(-1, places.shape[-1]).any(axis=0)
    return rearranged(slopes, positions[..., matters]), places[..., matters]


def _side_by_side(x: Array, axes: Sizes) -> Array:
    kept = [1 if axis in axes else n for axis, n in enumerate(x.shape[:-1])]
    return np.moveaxis(x, axes, range(-1 - len(axes), -1)).reshape(*kept, -1)


def reshaped(jacobian: Jacobian, old: Sizes, new: Sizes) -> Jacobian:
    """That of an array with other axes of size one."""

    def changed(shape: Sizes) -> Sizes:
        long = (n for n, size in zip(_padded(shape[:-1], len(old)), old, strict=True) if size > 1)
        return *(next(long) if size > 1 else 1 for size in new), shape[-1]

    slopes, places = jacobian
    assert slopes is not None
    return Jacobian(resized(slopes, changed(_sizes(slopes))), places.reshape(changed(places.shape)))


def _whole(jacobian: Jacobian, sizes: Sizes, rows: Tensor) -> tuple[Tensor, Array]:
    slopes, places = jacobian
    assert slopes is not None
    shape = *sizes, places.shape[-1]
    return spread(slopes, shape, rows), np.broadcast_to(places, shape)


def taken(jacobian: Jacobian, sizes: Sizes, positions: Array, rows: Tensor) -> Jacobian:
    """That of the elements at some flat positions."""
    slopes, places = _whole(jacobian, sizes, rows)
    positions = positions[..., None] * places.shape[-1] + np.arange(places.shape[-1])
    return Jacobian(rearranged(slopes, positions), places.take(positions))


def joined(join: Op, parts: Sequence[tuple[Jacobian, Sizes]], axis: int, rows: Tensor) -> Jacobian:
    """That of arrays of some sizes, stacked or concatenated along an axis."""
    width, found = max(x.places.shape[-1] for x, _ in parts), []
    for jacobian, sizes in parts:
        slopes, places = _whole(jacobian, sizes, rows)
        if lacking := width - places.shape[-1]:
            zeros = spread(graph.constant(0.0), (lacking,), rows)
            slopes = _concatenated(slopes, zeros, sizes=(*sizes, width))
            places = np.concatenate([places, np.full((*sizes, lacking), NOWHERE)], -1)
        found.append((slopes, places))
    return Jacobian(*(join(*each, axis=axis) for each in zip(*found, strict=True)))


def gram(weights: Tensor, left: Jacobian, right: Jacobian, sizes: Sizes) -> Gram:
    """For each element, the weighted sum over rows of the products of two sets of slopes."""
    if left.slopes is None:
        left, right = right, left
    if left.slopes is None:
        matrices = ops.reduce_sum(weights, -1)[..., None, None]
    elif right.slopes is None:
        matrices = left.slopes @ weights[..., None]
    elif left is right:
        matrices = _weighted_square(left.slopes, weights[..., None, :])
    else:
        matrices = (weights[..., None, :] * left.slopes) @ ops.matrix_transpose(right.slopes)
    rows, columns = (np.broadcast_to(x.places, (*sizes, x.places.shape[-1])) for x in (left, right))
    return Gram(matrices, rows[..., None], columns[..., None, :])


def _square_shape(slopes: graph.Shape, weights: graph.Shape) -> graph.Shape:
    shape = graph.broadcast_shapes(slopes, weights) or ()
    return *shape[:-1], shape[-2]


@graph.op(shape=_square_shape, keeps_nan=True)
def _weighted_square(slopes: Array, weights: Array) -> Array:
    """Weights of one sign leave a matrix times its own transpose, which is half the work."""
    sign = 1 if weights.min() >= 0 else -1 if weights.max() <= 0 else 0
    if not sign:
        return np.asarray((weights * slopes) @ slopes.mT)
    root = np.sqrt(abs(weights)) * slopes
    return np.asarray(sign * (root @ root.mT))
