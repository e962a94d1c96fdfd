"""Joining, splitting, repeating and ordering arrays."""

from __future__ import annotations

import builtins
import functools
import itertools
from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from probgraph.graph import (
    Array,
    Axes,
    Shape,
    Tensor,
    Value,
    ValueLike,
    as_axes,
    as_axis,
    as_value,
    as_values,
    composite,
    convert_exactly,
    first_dtype,
    holds_tensor,
    merge_shapes,
    normalize_axes,
    normalize_axis,
    op,
    pack,
    same_as_first,
)
from probgraph.ops.arithmetic import add
from probgraph.ops.broadcasting import broadcast_to, zeros
from probgraph.ops.checks import same_shaped
from probgraph.ops.indexing import along, getitem, scatter, take_along_axis
from probgraph.ops.logic import cast, equal, where
from probgraph.ops.reshaping import expand_dims, reshape
from probgraph.ops.sizes import shape, size_along, sizes_of


def _listed(function: str, values: Sequence[ValueLike]) -> list[Value]:
    if not isinstance(values, Sized):
        raise TypeError(f"{function} takes a list of values, but got {values!r}.")
    if len(values) == 0:
        raise ValueError(f"{function}: values is empty. Pass at least one value.")
    return as_values(list(values))


@composite
def stack(values: Sequence[ValueLike], axis: int = 0) -> Value:
    """Join values of one shape along a new axis."""
    result: Value = pack(*_listed("stack", values), axis=as_axis(axis))
    return result


@composite
def add_n(inputs: Sequence[ValueLike]) -> Value:
    """The sum of values of one shape."""
    first, *rest = _listed("add_n", inputs)
    complaint = "add_n: inputs must have one shape, but have {} and {}. To broadcast them, use +."
    result: Value = functools.reduce(add, [same_shaped(x, first, complaint) for x in rest], first)
    return result


def _concatenated(*shapes: Shape, axis: int) -> Shape:
    known = [each for each in shapes if each is not None]
    if not known:
        return None
    axis = normalize_axis(axis, len(known[0]))
    others: list[Shape] = [(*each[:axis], None, *each[axis + 1 :]) for each in known]
    rest = functools.reduce(merge_shapes, others) or ()
    sizes: list[Any] = [each and each[axis] for each in shapes]
    return (*rest[:axis], None if None in sizes else sum(sizes), *rest[axis + 1 :])


@op(shape=_concatenated, keeps_nan=True, name="concat", is_native=True)
def concat_op(*values: Array, axis: int) -> Array:
    """The values, joined along an axis."""
    return np.concatenate(values, axis)


@concat_op.vjp
def _concat_vjp(g: Tensor, y: Tensor, *values: Tensor, axis: int) -> tuple[Value, ...]:
    return tuple(_pieces(g, [size_along(each, axis) for each in values], axis))


def _pieces(x: ValueLike, sizes: Sequence[Any], axis: int, name: str | None = None) -> list[Any]:
    ends = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [getitem(x, along(axis, slice(start, stop)), name=name) for start, stop in ends]


@composite
def concat(values: Sequence[ValueLike], axis: int = 0) -> Value:
    """Join values along an axis that they have."""
    result: Value = concat_op(*_listed("concat", values), axis=as_axis(axis))
    return result


@op(shape=same_as_first, dtype=first_dtype, keeps_nan=True)
def _having_size(x: Array, size: Array, *, axis: int) -> Array:
    if x.shape[axis] != size:
        raise ValueError(f"the pieces cover {size} elements, but axis {axis} has {x.shape[axis]}")
    return x


_having_size.vjp(lambda g, y, x, size, *, axis: (g, None))


def _covered(function: str, x: ValueLike, size: Any, axis: int) -> ValueLike:
    """`x`, with a check that cutting `size` elements from an axis leaves none out."""
    actual = size_along(x, axis)
    if isinstance(actual, Tensor) or isinstance(size, Tensor):
        checked: Tensor = _having_size.build([as_value(x), as_value(size)], {"axis": axis})
        return checked
    if actual != size:
        raise ValueError(
            f"{function}: the pieces cover {size} elements, but axis {axis} has {actual}. "
            "Ask for pieces that fill it exactly."
        )
    return x


def _counts(what: str, value: object) -> Array:
    """Plain whole numbers, as integers."""
    if holds_tensor(value):
        raise TypeError(f"{what} cannot be a Tensor, but it is {value!r}. Pass plain numbers.")
    return convert_exactly(value, np.dtype(np.int64), what)


def split(
    value: ValueLike,
    num_or_size_splits: int | Sequence[int],
    axis: int = 0,
    *,
    name: str | None = None,
) -> list[Any]:
    """Cut an axis into that many equal pieces, or into pieces of those sizes (one may be -1).

    The pieces are called `name`, `name_1`, and so on.
    """
    value = as_value(value)
    total = size_along(value, axis)
    given = _counts("split: num_or_size_splits", num_or_size_splits)
    sizes: list[Any] = given.ravel().tolist()
    if given.ndim == 0 and given > 0:
        sizes = [total // sizes[0]] * sizes[0]
    elif given.ndim != 1 or sizes.count(-1) > 1 or min(sizes, default=-2) < -1:
        raise ValueError(
            f"split: cannot make the pieces {num_or_size_splits}. Pass their number, or a list of "
            "their sizes, of which one may be -1."
        )
    elif -1 in sizes:
        rest = total - sum(sizes) - 1
        sizes[sizes.index(-1)] = where(rest > 0, rest, 0)
    return _pieces(_covered("split", value, sum(sizes), axis), sizes, axis, name)


def unstack(
    value: ValueLike, num: int | None = None, axis: int = 0, *, name: str | None = None
) -> list[Any]:
    """The slices along an axis. `num` is their number, needed only if it is not static.

    The slices are called `name`, `name_1`, and so on.
    """
    value = as_value(value)
    count = size_along(value, axis) if num is None else int(_counts("unstack: num", num))
    if isinstance(count, Tensor):
        raise ValueError(f"unstack: the size of axis {axis} of {value!r} is unknown. Pass num.")
    checked = _covered("unstack", value, count, axis)
    return [getitem(checked, along(axis, index), name=name) for index in builtins.range(count)]


@composite
def tile(input: ValueLike, multiples: ValueLike) -> Value:
    """Repeat the whole of `input`, `multiples[i]` times along axis `i`."""
    x, counts = as_value(input), as_value(multiples)
    if counts.shape == ():
        raise ValueError(f"tile: multiples must be a list with a count per axis, not {counts}.")
    sizes = sizes_of(x, len(counts))
    repeats: list[Any] = [
        n if isinstance(n, Tensor) else int(_counts("tile: multiples", n)) for n in counts
    ]
    pairs = list(zip(repeats, sizes, strict=True))
    spread = expand_dims(x, builtins.range(0, 2 * len(sizes), 2))
    repeated = broadcast_to(spread, [n for pair in pairs for n in pair])
    result: Value = reshape(repeated, [count * n for count, n in pairs])
    return result if isinstance(result, Tensor) else np.array(result)


@composite
def pad(
    tensor: ValueLike,
    paddings: Sequence[Sequence[int]],
    mode: str = "CONSTANT",
    constant_values: ValueLike = 0,
) -> Value:
    """Add `paddings[i]` = (before, after) elements to axis `i`.

    `mode` is "CONSTANT", or "REFLECT" or "SYMMETRIC" to mirror without or with the edge.
    """
    x, widths = as_value(tensor), np.asarray(paddings)
    if widths.ndim != 2 or widths.shape[1] != 2 or widths.dtype.kind != "i" or (widths < 0).any():
        raise ValueError(f"pad: paddings must be a pair of counts per axis, but is {paddings}.")
    if str(mode).upper() not in ("CONSTANT", "REFLECT", "SYMMETRIC"):
        raise ValueError(f"pad: mode must be CONSTANT, REFLECT or SYMMETRIC, but it is {mode!r}.")
    edges = list(zip(widths.tolist(), sizes_of(x, len(widths)), strict=True))
    if mode.upper() != "CONSTANT":
        for axis, (width, n) in enumerate(edges):
            x = getitem(x, along(axis, _mirrored(n, width=tuple(width), mode=mode.lower())))
        return x
    like = zeros([before + n + after for (before, after), n in edges], bool)
    inner = tuple(slice(before, before + n) for (before, _), n in edges)
    inside = scatter(True, like, inner)
    result: Value = where(inside, scatter(x, like, inner), cast(constant_values, x.dtype))
    return result


@op(shape=lambda _, **__: (None,))
def _mirrored(size: Array, *, width: tuple[int, int], mode: Any) -> Array:
    indices: Array = np.pad(np.arange(int(size)), width, mode)
    return indices


@composite
def reverse(tensor: ValueLike, axis: Axes) -> Value:
    """Reverse the order of the elements along each axis in `axis`."""
    if axis is None:
        raise TypeError("reverse: axis is None. List the axes, or use np.flip to reverse them all.")
    x = as_value(tensor)
    result: Value = x
    for each in (as_axes(axis) or ()) if x.shape is None else normalize_axes(axis, x.ndim):
        result = getitem(result, along(each, slice(None, None, -1)))
    return result


@op(shape=lambda *_: (None,), name="range")
def _range(start: Array, limit: Array, delta: Array) -> Array:
    if start.size != 1 or limit.size != 1 or delta.size != 1:
        raise ValueError("range: start, limit and delta must each be one number.")
    if delta == 0:
        raise ValueError("range: delta must not be zero.")
    dtype = np.result_type(start, limit, delta)
    return np.arange(start.item(), limit.item(), delta.item(), dtype=dtype)


_range.vjp(lambda g, y, start, limit, delta: (g, None, g * _range(0, shape(y)[0], 1)))


@composite
def range(
    start: ValueLike,
    limit: ValueLike | None = None,
    delta: ValueLike = 1,
    dtype: DTypeLike | None = None,
) -> Value:
    """The numbers from `start` up to, but not including, `limit`; or from 0 up to `start`."""
    ends = (0, start) if limit is None else (start, limit)
    result: Value = _range(*as_values([*ends, delta]))
    return result if dtype is None else cast(result, dtype)


@composite
def one_hot(
    indices: ValueLike,
    depth: ValueLike,
    on_value: ValueLike = 1.0,
    off_value: ValueLike = 0.0,
    axis: int = -1,
    dtype: DTypeLike | None = None,
) -> Value:
    """Vectors of length `depth` that are on at each index; one out of range is all off."""
    if not holds_tensor(depth) and (_counts("one_hot: depth", depth) < 0).any():
        raise ValueError(f"one_hot: depth must be 0 or more, but it is {depth!r}.")
    levels, spread = range(depth), expand_dims(indices, axis)
    if axis != -1:
        later = -1 - axis if axis < 0 else spread.ndim - 1 - axis
        levels = reshape(levels, [-1, *[1] * later])
    result = where(equal(spread, levels), on_value, off_value)
    final: Value = result if dtype is None else cast(result, dtype)
    return final


def same_with_axis(x: Shape, *, axis: int, **_: object) -> Shape:
    """The shape rule of an op that works along one axis and keeps the shape."""
    if x is not None:
        normalize_axis(axis, len(x))
    return x


@op(shape=same_with_axis, dtype=lambda *_, **__: np.int64, name="argsort")
def _argsort(x: Array, *, axis: int, descending: bool) -> Array:
    axis = normalize_axis(axis, x.ndim)
    if not descending:
        return np.argsort(x, axis, kind="stable")
    backwards = np.argsort(np.flip(x, axis), axis, kind="stable")
    order: Array = x.shape[axis] - 1 - np.flip(backwards, axis)
    return order


@composite
def argsort(values: ValueLike, axis: int = -1, direction: str = "ASCENDING") -> Value:
    """The indices that sort `values` along an axis; ties keep their order."""
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"direction must be ASCENDING or DESCENDING, but it is {direction!r}.")
    result: Value = _argsort(values, axis=axis, descending=direction == "DESCENDING")
    return result


@composite
def sort(values: ValueLike, axis: int = -1, direction: str = "ASCENDING") -> Value:
    """`values` in "ASCENDING" or "DESCENDING" order along an axis."""
    values = as_value(values)
    return take_along_axis(values, argsort(values, axis, direction), axis=axis)
