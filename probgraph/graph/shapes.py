"""Static shapes: a tuple with None for each unknown size, or None when the rank is unknown."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import TypeAlias, TypeGuard

Shape: TypeAlias = tuple[int | None, ...] | None
Axes: TypeAlias = int | Sequence[int] | None


def is_static(shape: Shape) -> TypeGuard[tuple[int, ...]]:
    """Whether every size is known."""
    return shape is not None and None not in shape


def as_shape(shape: int | Iterable[int | None] | None) -> Shape:
    """Check a shape that a user wrote."""
    if shape is None:
        return None
    try:
        entries = shape if isinstance(shape, Iterable) else [shape]
        sizes = tuple(None if size is None else operator.index(size) for size in entries)
    except TypeError:
        raise TypeError(f"shape must hold integers or None, but it is {shape!r}.") from None
    if any(size is not None and size < 0 for size in sizes):
        raise ValueError(f"shape {sizes} has a negative size. Write None for an unknown size.")
    return sizes


def same_as_first(shape: Shape, *_: Shape, **__: object) -> Shape:
    """The shape rule of an op whose result is shaped like its first input."""
    return shape


def broadcast_shapes(*shapes: Shape, **_: object) -> Shape:
    """The shape that NumPy's broadcasting gives."""
    result: tuple[int | None, ...] = ()
    for shape in shapes:
        if shape is None:
            return None
        if not result:
            result = shape
        elif shape and shape != result:
            rank = max(len(result), len(shape))
            padded = [(1,) * (rank - len(each)) + each for each in (result, shape)]
            pairs = list(zip(*padded, strict=True))
            if any(len(set(pair) - {1, None}) > 1 for pair in pairs):
                raise ValueError(f"shapes {result} and {shape} do not broadcast together")
            result = tuple(a if b == 1 or (b is None and a != 1) else b for a, b in pairs)
    return result


def compatible(first: Shape, second: Shape) -> bool:
    """Whether one array could have both shapes."""
    if first is None or second is None or first == second:
        return True
    return len(first) == len(second) and all(
        a == b or a is None or b is None for a, b in zip(first, second, strict=True)
    )


def merge_shapes(first: Shape, second: Shape) -> Shape:
    """Everything that two descriptions of one shape say together."""
    if not compatible(first, second):
        raise ValueError(f"shapes {first} and {second} must be equal")
    if first is None or second is None:
        return second if first is None else first
    return tuple(b if a is None else a for a, b in zip(first, second, strict=True))


def as_axis(axis: int) -> int:
    """Check one axis that a user wrote."""
    try:
        return operator.index(axis)
    except TypeError:
        raise TypeError(f"axis must be one plain integer, but it is {axis!r}.") from None


def normalize_axis(axis: int, rank: int) -> int:
    """Count an axis from the front."""
    if not -rank <= as_axis(axis) < rank:
        raise ValueError(f"axis {axis} is out of range for a value of rank {rank}")
    return axis % rank


def normalize_axes(axes: Axes, rank: int) -> tuple[int, ...]:
    """Count axes from the front; None means all of them."""
    listed = as_axes(axes)
    if listed is None:
        return tuple(range(rank))
    result = tuple(normalize_axis(axis, rank) for axis in listed)
    if len(set(result)) < len(result):
        raise ValueError(f"axis {listed} names an axis twice")
    return result


def as_axes(axes: Axes) -> tuple[int, ...] | None:
    """One axis or several as a tuple, which can be an op's attribute."""
    if axes is None:
        return None
    try:
        return tuple(map(operator.index, axes if isinstance(axes, Iterable) else [axes]))
    except TypeError:
        raise TypeError(f"axis must be plain integers, but it is {axes!r}.") from None
