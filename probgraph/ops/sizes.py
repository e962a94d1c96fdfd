"""Shapes as values, for sizes that are known only at run time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from probgraph.graph import (
    Array,
    Shape,
    Tensor,
    ValueLike,
    as_value,
    constant_op,
    is_static,
    normalize_axis,
    op,
    pack,
)
from probgraph.graph import broadcast_shapes as broadcast_static

RuntimeShape: TypeAlias = tuple[int, ...] | Tensor


@op(shape=lambda x: (None if x is None else len(x),), dtype=lambda _: np.int64, shape_only=[0])
def shape(input: Array) -> Array:
    """The sizes of the axes, as a vector of integers."""
    return np.array(input.shape, np.int64)


@op(shape=lambda _: (), dtype=lambda _: np.int64, shape_only=[0])
def rank(input: Array) -> np.int64:
    """The number of axes."""
    return np.int64(input.ndim)


@op(shape=lambda _: (), dtype=lambda _: np.int64, shape_only=[0])
def size(input: Array) -> np.int64:
    """The number of elements."""
    return np.int64(input.size)


def shape_of(x: ValueLike) -> RuntimeShape:
    """A shape as a tuple if it is known now, and as a Tensor if not."""
    value = as_value(x)
    return value.shape if is_static(value.shape) else shape(value)  # type: ignore[return-value]


def as_runtime_shape(sizes: ValueLike) -> RuntimeShape:
    """Check a shape that a user wrote: a size, or a vector of sizes that may hold Tensors."""
    value = as_value(sizes)
    is_empty = value.shape == (0,)
    if (value.dtype.kind not in "iu" and not is_empty) or len(value.shape or ()) > 1:
        raise TypeError(f"A shape must be a vector of integers, but it is {sizes!r}.")
    if isinstance(value, Tensor):
        return pack(value, axis=0) if value.shape == () else value
    return tuple(np.atleast_1d(value).tolist())


def known_sizes(sizes: RuntimeShape) -> Shape:
    """What is known of a run-time shape while the graph is built."""
    if isinstance(sizes, tuple):
        return sizes
    if sizes.op is constant_op:
        return tuple(sizes.attrs["value"].tolist())
    if sizes.op is shape:
        return sizes.inputs[0].shape
    if sizes.op is pack:
        return tuple(int(x.attrs["value"]) if x.op is constant_op else None for x in sizes.inputs)
    if sizes.op is _combine_shapes:
        return sizes.attrs["known"]  # type: ignore[no-any-return]
    return None if not sizes.shape or sizes.shape[0] is None else (None,) * sizes.shape[0]


def size_vector(sizes: RuntimeShape) -> Tensor | Array:
    """A run-time shape as an input for an op."""
    return sizes if isinstance(sizes, Tensor) else np.array(sizes, np.int64)


@op(
    shape=lambda *_, known, join: (None if known is None else len(known),),
    dtype=lambda *_, **__: np.int64,
)
def _combine_shapes(*shapes: Array, known: Shape, join: bool) -> Array:
    sizes = np.concatenate(shapes) if join else np.broadcast_shapes(*map(tuple, shapes))
    return np.array(sizes, np.int64)


def _combined(shapes: Sequence[ValueLike], join: bool) -> RuntimeShape:
    parts = [x if type(x) is tuple and _all_ints(x) else as_runtime_shape(x) for x in shapes]
    known: list[Any] = [known_sizes(part) for part in parts]
    joined = None if not join or None in known else sum(known, ())
    result = joined if join else broadcast_static(*known)
    if is_static(result):
        return result
    sizes: Tensor = _combine_shapes(*map(size_vector, parts), known=result, join=join)
    return sizes


def _all_ints(sizes: tuple[Any, ...]) -> bool:
    return all(type(each) is int for each in sizes)


def join_shapes(*shapes: ValueLike) -> RuntimeShape:
    """Run-time shapes, one after another."""
    return _combined(shapes, join=True)


def broadcast_shapes(*shapes: ValueLike) -> RuntimeShape:
    """The broadcast of run-time shapes."""
    return _combined(shapes, join=False)


def size_along(x: ValueLike, axis: int) -> int | Tensor:
    """The size of one axis: an int if it is known now, and a Tensor if not."""
    value = as_value(x)
    known = None if value.shape is None else value.shape[normalize_axis(axis, len(value.shape))]
    return shape(value)[axis] if known is None else known


def sizes_of(x: Tensor | Array, count: int) -> list[int | Tensor]:
    """The sizes of all axes of a value, for a caller that has one argument for each."""
    if x.shape is not None and len(x.shape) != count:
        raise ValueError(
            f"A value of shape {x.shape} needs {len(x.shape)} entries, one per axis, not {count}."
        )
    return [size_along(x, axis) for axis in range(count)]
