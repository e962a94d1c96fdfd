"""NumPy's indexing, and the scatter that is its adjoint."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from probgraph.graph import (
    Array,
    Shape,
    Tensor,
    Value,
    ValueLike,
    Variable,
    as_axis,
    as_value,
    assign,
    broadcast_shapes,
    compatible,
    composite,
    current_value,
    first_dtype,
    normalize_axis,
    op,
    operand_for,
)
from probgraph.ops.broadcasting import broadcast_like, zeros
from probgraph.ops.sizes import join_shapes, rank, shape


class Indices(NamedTuple):
    """In an index pattern, the place of an input that holds integers."""


class Mask(NamedTuple):
    """In an index pattern, the place of a boolean input; `selected` counts its trues if known."""

    selected: int | None


class Slice(NamedTuple):
    """A hashable slice, whose ends may be inputs."""

    start: int | Indices | None
    stop: int | Indices | None
    step: int | Indices | None


Pattern = tuple[Any, ...]

# More than the distinct indexes in any one program, whose runs then build none again.
_INDEXES_KEPT = 1024


def _parse(index: Any) -> tuple[Pattern, list[Value]]:
    """Split an index into its fixed pattern and the arrays or Tensors in it."""
    inputs: list[Value] = []

    def parse(entry: Any) -> Any:
        if entry is None or entry is Ellipsis:
            return entry
        if isinstance(entry, slice):
            return Slice(parse(entry.start), parse(entry.stop), parse(entry.step))
        value = as_value(entry)
        if value.dtype.kind == "f":
            if isinstance(value, Tensor) or value.size:
                raise IndexError(f"An index must be integers or booleans, not {value.dtype}.")
            value = value.astype(np.int64)
        if isinstance(value, np.integer):
            return operator.index(value)
        inputs.append(value)
        if value.dtype != bool:
            return Indices()
        return Mask(None if isinstance(value, Tensor) else int(value.sum()))

    return tuple(map(parse, index if isinstance(index, tuple) else [index])), inputs


def as_index(pattern: Pattern, inputs: Sequence[Any]) -> tuple[Any, ...]:
    """Put the inputs back into a pattern."""
    if len(pattern) == 1 and type(pattern[0]) is not Slice:
        return tuple(inputs) or pattern
    return _filled(pattern, inputs) if inputs else _static_index(pattern)


@lru_cache(_INDEXES_KEPT)
def _static_index(pattern: Pattern) -> tuple[Any, ...]:
    return _filled(pattern, ())


def _filled(pattern: Pattern, inputs: Sequence[Any]) -> tuple[Any, ...]:
    remaining = iter(inputs)

    def entry(each: Any) -> Any:
        if isinstance(each, Slice):
            return slice(*map(entry, each))
        return next(remaining) if isinstance(each, Indices | Mask) else each

    return tuple(map(entry, pattern))


def _indexed_shape(whole: Shape, *shapes: Shape, pattern: Pattern) -> Shape:
    if whole is None or None in shapes:
        return None
    entries = list(zip(pattern, as_index(pattern, shapes), strict=True))
    used = sum(len(x) if isinstance(e, Mask) else e not in (None, ...) for e, x in entries)
    if used > len(whole) or pattern.count(...) > 1:
        raise IndexError(f"too many indices for {len(whole)} axes")
    sizes = iter(whole)
    kept: list[int | None] = []
    picked: list[Shape] = []
    places: list[int] = []
    first = 0
    for place, (entry, given) in enumerate(entries):
        if entry is None:
            kept.append(1)
        elif entry is Ellipsis:
            kept += [next(sizes) for _ in range(len(whole) - used)]
        elif isinstance(entry, Slice):
            kept.append(_sliced_size(entry, next(sizes)))
        else:
            first = first if places else len(kept)
            places.append(place)
            picked.append(_picked_shape(entry, given, sizes))
    # NumPy puts the index arrays' axes first, unless the arrays stand side by side.
    if places and places[-1] - places[0] >= len(places):
        first = 0
    return (*kept[:first], *(broadcast_shapes(*picked) or ()), *kept[first:], *sizes)


def _sliced_size(entry: Slice, size: int | None) -> int | None:
    if entry.step == 0:
        raise ValueError("a slice's step cannot be zero")
    if size is None or Indices() in entry:
        return None
    return len(range(size)[as_index((entry,), ())[0]])


def _picked_shape(entry: Any, given: Any, sizes: Iterator[int | None]) -> Shape:
    if isinstance(entry, Mask):
        covered = tuple(next(sizes) for _ in given)
        if not compatible(covered, given):
            raise IndexError(f"a mask of shape {given} does not match axes of sizes {covered}")
        return (entry.selected,)
    size = next(sizes)
    if isinstance(entry, Indices):
        return tuple(given)
    if size is not None and not -size <= entry < size:
        raise IndexError(f"index {entry} is out of range for an axis of size {size}")
    return ()


@op(shape=_indexed_shape, dtype=first_dtype, keeps_nan=True, name="getitem", is_native=True)
def getitem_op(x: Array, *inputs: Array, pattern: Pattern) -> Array:
    """x[index]."""
    selection: Array = x[as_index(pattern, inputs)][()]
    return selection


@getitem_op.vjp
def _getitem_vjp(
    g: Tensor, y: Tensor, x: Tensor, *inputs: Tensor, pattern: Pattern
) -> tuple[Tensor | None, ...]:
    return scatter_op(g, x, *inputs, pattern=pattern), *[None] * len(inputs)


@op(
    shape=lambda updates, like, *_, pattern: like,
    dtype=first_dtype,
    shape_only=[1],
    shaped_like=1,
    keeps_nan=True,
    name="scatter",
)
def scatter_op(updates: Array, like: Array, *inputs: Array, pattern: Pattern) -> Array:
    """Zeros shaped like `like`, with `updates` added at the index."""
    result = np.zeros(like.shape, updates.dtype)
    if inputs:
        np.add.at(result, as_index(pattern, inputs), updates)
    else:
        result[as_index(pattern, inputs)] = updates
    return result[()]


@scatter_op.native
def _native_scatter(updates: Array, like: Array, *inputs: Array, pattern: Pattern) -> Array:
    result = np.zeros_like(updates, shape=like.shape)
    np.add.at(result, as_index(pattern, inputs), updates)
    return result


@scatter_op.vjp
def _scatter_vjp(
    g: Tensor, y: Tensor, updates: Tensor, like: Tensor, *inputs: Tensor, pattern: Pattern
) -> tuple[Tensor | None, ...]:
    return getitem_op(g, *inputs, pattern=pattern), None, *[None] * len(inputs)


@composite
def getitem(x: ValueLike, index: Any) -> Value:
    """`x[index]` by NumPy's rules; any part of the index may be a Tensor."""
    pattern, inputs = _parse(index)
    result: Value = getitem_op(x, *inputs, pattern=pattern)
    return result


@composite
def scatter(updates: ValueLike, like: ValueLike, index: Any) -> Value:
    """Zeros shaped like `like`, with `updates` added at `index`. Repeated indices add up."""
    pattern, inputs = _parse(index)
    result: Value = scatter_op(updates, like, *inputs, pattern=pattern)
    return result


def along(axis: int, entry: Any) -> tuple[Any, ...]:
    """The index that applies `entry` to one axis, whatever the rank."""
    whole = (slice(None),) * (axis if as_axis(axis) >= 0 else -1 - axis)
    return (*whole, entry) if axis >= 0 else (..., entry, *whole)


@composite
def gather(params: ValueLike, indices: ValueLike, axis: int = 0) -> Value:
    """The slices of `params` at `indices` along `axis`. Negative indices count from the end."""
    params, indices = as_value(params), as_value(indices)
    if indices.dtype == bool:
        raise IndexError("gather: indices must be integers. For a mask, write params[mask].")
    if params.shape is not None:
        normalize_axis(axis, len(params.shape))
    result: Value = getitem(params, along(axis, indices))
    return result


def _taken_shape(x: Shape, indices: Shape, *, axis: int) -> Shape:
    if x is None or indices is None:
        return None
    if len(x) != len(indices):
        raise ValueError("indices must have as many axes as the array")
    axis = normalize_axis(axis, len(x))
    return broadcast_shapes((*x[:axis], 1, *x[axis + 1 :]), indices)


@op(shape=_taken_shape, dtype=first_dtype, keeps_nan=True)
def take_along_axis(x: Array, indices: Array, *, axis: int) -> Array:
    """From each line of x along `axis`, the elements at that line's indices."""
    return np.take_along_axis(x, indices, axis)


@op(shape=lambda g, indices, like, *, axis: like, dtype=first_dtype, shape_only=[2])
def _add_along_axis(g: Array, indices: Array, like: Array, *, axis: int) -> Array:
    result = np.zeros(like.shape, g.dtype)
    index: list[Array] = list(np.indices(like.shape, sparse=True))
    index[axis] = indices
    np.add.at(result, tuple(index), g)
    return result


take_along_axis.vjp(lambda g, y, x, i, *, axis: (_add_along_axis(g, i, x, axis=axis), None))
_add_along_axis.vjp(
    lambda gg, y, g, i, like, *, axis: (take_along_axis(gg, i, axis=axis), None, None)
)


@composite
def unsorted_segment_sum(data: ValueLike, segment_ids: ValueLike, num_segments: ValueLike) -> Value:
    """The sum of the rows of `data` that have each id. Rows with a negative id are dropped."""
    data, ids = as_value(data), as_value(segment_ids)
    if ids.dtype.kind not in "iu" and ids.shape != (0,):
        raise TypeError(f"segment_ids must be integers, but they are {ids.dtype}. Use pg.cast.")
    if data.shape is None or ids.shape is None:
        row_shape: ValueLike = shape(data)[rank(ids) :]
    else:
        trailing = enumerate(data.shape[len(ids.shape) :], len(ids.shape))
        row_shape = [shape(data)[axis] if n is None else n for axis, n in trailing]
    kept = ids >= 0
    like = zeros(join_shapes([num_segments], row_shape), data.dtype)
    result: Value = scatter(getitem(data, kept), like, getitem(ids, kept))
    return result


def scatter_add(
    ref: Variable, indices: ValueLike, updates: ValueLike, name: str | None = None
) -> Tensor:
    """A node that adds `updates` to the rows of `ref` at `indices`. Repeated indices add up."""
    delta, rows = operand_for(ref, updates), as_value(indices)
    old = current_value(ref, delta, *[x for x in [rows] if isinstance(x, Tensor)])
    return assign(ref, old + scatter(broadcast_like(delta, old[rows]), old, rows), name)
