"""NumPy functions whose arguments or defaults differ from those of the matching op."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from probgraph.graph import (
    Array,
    Axes,
    Tensor,
    as_axes,
    as_value,
    as_values,
    compatible,
    identity,
    implements,
    normalize_axes,
    normalize_axis,
    op,
)
from probgraph.ops.arithmetic import floor, sign, sqrt, ufunc
from probgraph.ops.arithmetic import round as rint
from probgraph.ops.arrays import argsort, concat, pad, reverse, sort, split, stack, tile
from probgraph.ops.arrays import range as arange
from probgraph.ops.broadcasting import broadcast_like, ones_like, zeros_like
from probgraph.ops.cumulative import cumprod, cumsum
from probgraph.ops.diagonals import diag_part
from probgraph.ops.elementary import expm1, lgamma, log1p, xlogy
from probgraph.ops.elementary import pow as power
from probgraph.ops.indexing import along, gather, take_along_axis
from probgraph.ops.logic import (
    as_floating,
    cast,
    equal,
    floating_dtype,
    guard,
    is_nan,
    maximum,
    minimum,
    where,
)
from probgraph.ops.products import matmul
from probgraph.ops.reductions import (
    argmax,
    argmin,
    reduce_all,
    reduce_any,
    reduce_logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
    reduce_variance,
)
from probgraph.ops.reshaping import expand_dims, reshape, squeeze, transpose
from probgraph.ops.sizes import shape_of, size, size_along


def _flat(x: Any) -> Any:
    return reshape(x, [-1])


def _flattening(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """NumPy reads axis=None as the flattened array, where TensorFlow's default is axis 0."""
    return lambda a, axis=None: function(_flat(a), 0) if axis is None else function(a, axis)


def _reducing(function: Callable[..., Tensor], default: Axes = None) -> Callable[..., Tensor]:
    """A reduction with NumPy's arguments. A ufunc's `reduce` has the default axis 0."""
    return lambda a, axis=default, *, keepdims=False: function(a, axis, keepdims)


def _round(a: Tensor, decimals: int = 0) -> Any:
    if a.dtype.kind != "f" and decimals >= 0:
        return a
    scale = 10.0 ** abs(decimals)
    rounded = rint(a * scale) / scale if decimals > 0 else rint(a / scale) * scale
    return cast(rounded, a.dtype)


def _variance(a: Tensor, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Tensor:
    variance = reduce_variance(a, axis, keepdims)
    count = cast(size(a) / size(variance), variance.dtype)
    return variance * (count / (count - ddof)) if ddof else variance


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    a_min, a_max = min if a_min is None else a_min, max if a_max is None else a_max
    a = a if a_min is None else maximum(a, a_min)
    return a if a_max is None else minimum(a, a_max)


def _without_nan(x: Any, y: Any) -> tuple[Any, Any]:
    return where(is_nan(x), y, x), where(is_nan(y), x, y)


def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    def edge(end: Any) -> Any:
        end = as_values([end, a])[0]
        return broadcast_like(end, a[along(axis, slice(1))]) if end.shape == () else end

    a = as_value(a)
    if n < 0:
        raise ValueError(f"diff: n must be 0 or more, but it is {n}.")
    a = a if prepend is None or not n else concat([edge(prepend), a], axis)
    a = a if append is None or not n else concat([a, edge(append)], axis)
    for _ in range(n):
        later, earlier = a[along(axis, slice(1, None))], a[along(axis, slice(-1))]
        a = later != earlier if a.dtype == bool else later - earlier
    return a


def _roll(a: Any, shift: Any, axis: Axes = None) -> Any:
    if axis is None:
        return reshape(_roll(_flat(a), shift, 0), shape_of(a))
    pairs: Any = [(shift, axis)] if isinstance(shift, Tensor) else np.broadcast(shift, axis)
    for step, each in pairs:
        length = size_along(a, each)
        a = gather(a, (arange(length) - step) % length, each)
    return a


@op(shape=lambda *_: (None,), dtype=lambda *_: np.int64, name="repeat")
def _repeated_positions(length: Array, repeats: Array) -> Array:
    return np.repeat(np.arange(int(length)), repeats)


def _repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    a, counts = _flat(a) if axis is None else a, as_value(repeats)
    if counts.dtype.kind == "f" and counts.shape != (0,):
        raise TypeError(f"repeat: repeats must be integers, but they are {counts.dtype}.")
    positions = _repeated_positions(size_along(a, axis or 0), cast(counts, np.int64))
    return gather(a, positions, axis or 0)


def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    if (dtype := as_value(indices).dtype).kind not in "iu":
        raise IndexError(f"take_along_axis: indices must be integers, but they are {dtype}.")
    return take_along_axis(_flat(arr) if axis is None else arr, indices, axis=axis or 0)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions = list(map(as_value, condlist))
    result, *choices = as_values([default, *choicelist])
    if not len(conditions) == len(choices) > 0:
        raise ValueError(
            f"select: condlist has {len(conditions)} entries and choicelist {len(choices)}. "
            "Give one choice for each condition, and at least one."
        )
    if any(each.dtype != bool for each in conditions):
        dtypes = ", ".join(str(each.dtype) for each in conditions)
        raise TypeError(f"select: condlist must hold booleans, but it holds {dtypes}.")
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = where(condition, choice, result)
    return result


def _average(
    a: Any, axis: Axes = None, weights: Any = None, returned: bool = False, keepdims: bool = False
) -> Any:
    a = as_value(a)
    w: Any = as_floating(ones_like(a)) if weights is None else as_value(weights)
    axes = () if weights is None or axis is None else normalize_axes(axis, a.ndim)
    if list(axes) != sorted(axes):
        raise ValueError(f"average: with weights, axis must be in order, but it is {axis}.")
    if axes and w.ndim < a.ndim and compatible(w.shape, tuple(a.shape[each] for each in axes)):
        w = expand_dims(w, [each for each in range(a.ndim) if each not in axes])
    elif not compatible(w.shape, a.shape):
        raise ValueError(
            f"average: weights must have the shape of a, {a.shape}, or its sizes along "
            f"axis={axis}, but has {w.shape}."
        )
    w = cast(w, floating_dtype(np.result_type(a.dtype, w.dtype)))
    total = reduce_sum(broadcast_like(w, a), axis, keepdims)
    mean = reduce_sum(a * w, axis, keepdims) / total
    return (mean, total) if returned else mean


def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    start, stop = map(as_floating, as_values([start, stop]))
    shares = np.linspace(0, 1, num, endpoint, dtype=np.result_type(start.dtype, stop.dtype))
    shares = shares.reshape(-1, *[1] * max(start.ndim, stop.ndim))
    return start * (1 - shares) + stop * shares


def _with_axes(x: Any, count: int, axis: int = 0) -> Any:
    x = as_value(x)
    while x.ndim < count:
        x = expand_dims(x, axis)
    return x


def _at_least(count: int) -> Callable[..., Any]:
    def function(*arys: Any) -> Any:
        results = tuple(_with_axes(each, count) for each in arys)
        return results[0] if len(results) == 1 else results

    return function


def _concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Any:
    return concat(list(map(_flat, arrays)) if axis is None else arrays, axis or 0)


def _hstack(tup: Sequence[Any]) -> Any:
    parts = [_with_axes(each, 1) for each in tup]
    return concat(parts, min(parts[0].ndim - 1, 1))


def _swapaxes(a: Tensor, axis1: int, axis2: int) -> Tensor:
    order = list(range(a.ndim))
    order[axis1], order[axis2] = normalize_axis(axis2, a.ndim), normalize_axis(axis1, a.ndim)
    return transpose(a, order)


def _moveaxis(a: Tensor, source: Axes, destination: Axes) -> Tensor:
    # NumPy moves the axes of an empty array whose sizes number them.
    numbered = np.broadcast_to(0, range(a.ndim))
    return transpose(
        a, np.moveaxis(numbered, as_axes(source) or (), as_axes(destination) or ()).shape
    )


def _diagonal(a: Tensor) -> Tensor:
    return diag_part(_moveaxis(a, (0, 1), (-2, -1)))


def _split(ary: Tensor, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    if isinstance(indices_or_sections, int | np.integer):
        return split(ary, indices_or_sections, axis)
    return [ary[along(axis, slice(*ends))] for ends in pairwise([0, *indices_or_sections, None])]


def _pad(array: Tensor, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    if np.ndim(constant_values):
        raise ValueError(f"pad: constant_values must be one number, not {constant_values!r}.")
    return pad(array, np.broadcast_to(pad_width, (array.ndim, 2)), mode.upper(), constant_values)


def _tile(A: Any, reps: Any) -> Any:
    x = _with_axes(A, np.size(reps))
    return tile(x, [*[1] * (x.ndim - np.size(reps)), *np.ravel(reps)])


# Not quotients of logarithms: floor(log(1000) / log(10)) is 2.
ufunc(np.log2, "The logarithm to base 2.", lambda y, x: 1 / (x * math.log(2)))
ufunc(np.log10, "The logarithm to base 10.", lambda y, x: 1 / (x * math.log(10)))
ufunc(np.exp2, "2 ** x.", lambda y, x: y * math.log(2))
ufunc(special.logit, "log(p / (1 - p)).", lambda y, p: 1 / (p * (1 - p)))

_TABLE: dict[object, Callable[..., Any]] = {
    np.positive: identity,
    np.float_power: lambda x, y: power(cast(x, np.float64), y),
    np.round: _round,
    np.around: _round,
    np.clip: _clip,
    np.select: _select,
    np.copy: lambda a: a,
    np.empty_like: zeros_like,
    np.linspace: _linspace,
    np.fmax: lambda x, y: maximum(*_without_nan(x, y)),
    np.fmin: lambda x, y: minimum(*_without_nan(x, y)),
    special.loggamma: lambda x: guard(x >= 0, lgamma(x), np.nan),
    np.trunc: lambda x: sign(x) * floor(abs(x)),
    np.heaviside: lambda x, at_zero: where(equal(x, 0), at_zero, maximum(sign(as_floating(x)), 0)),
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.degrees: lambda x: x * (180 / math.pi),
    special.entr: lambda x: guard(~(x < 0), -xlogy(x, x), -np.inf),
    special.log1p: log1p,
    special.expm1: expm1,
    np.sum: _reducing(reduce_sum),
    np.prod: _reducing(reduce_prod),
    np.mean: _reducing(reduce_mean),
    np.average: _average,
    np.nansum: _reducing(lambda a, *how: reduce_sum(where(a == a, a, 0), *how)),
    np.nanmean: _reducing(
        lambda a, axis, keep: _average(where(a == a, a, 0), axis, a == a, False, keep)
    ),
    np.count_nonzero: _reducing(lambda a, *how: reduce_sum(a != 0, *how)),
    np.ptp: _reducing(lambda a, *how: reduce_max(a, *how) - reduce_min(a, *how)),
    np.var: _variance,
    np.std: functools.wraps(_variance)(lambda *args, **kwargs: sqrt(_variance(*args, **kwargs))),
    np.max: _reducing(reduce_max),
    np.amax: _reducing(reduce_max),
    np.min: _reducing(reduce_min),
    np.amin: _reducing(reduce_min),
    np.all: _reducing(reduce_all),
    np.any: _reducing(reduce_any),
    np.add.reduce: _reducing(reduce_sum, 0),
    np.multiply.reduce: _reducing(reduce_prod, 0),
    np.maximum.reduce: _reducing(reduce_max, 0),
    np.minimum.reduce: _reducing(reduce_min, 0),
    np.logical_and.reduce: _reducing(reduce_all, 0),
    np.logical_or.reduce: _reducing(reduce_any, 0),
    np.logaddexp.reduce: _reducing(reduce_logsumexp, 0),
    np.add.accumulate: cumsum,
    np.multiply.accumulate: cumprod,
    np.argmax: _flattening(argmax),
    np.argmin: _flattening(argmin),
    np.cumsum: _flattening(cumsum),
    np.cumprod: _flattening(cumprod),
    np.sort: lambda a, axis=-1: _flattening(sort)(a, axis),
    np.argsort: lambda a, axis=-1: _flattening(argsort)(a, axis),
    np.diff: _diff,
    np.roll: _roll,
    np.linalg.matmul: matmul,
    np.linalg.multi_dot: lambda arrays: functools.reduce(matmul, arrays),
    np.diagonal: _diagonal,
    np.trace: lambda a: reduce_sum(_diagonal(a), -1),
    np.outer: lambda a, b: expand_dims(_flat(a), -1) * _flat(b),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: size(a) if axis is None else size_along(a, axis),
    np.ravel: _flat,
    np.squeeze: squeeze,
    np.expand_dims: expand_dims,
    np.atleast_1d: _at_least(1),
    np.atleast_2d: _at_least(2),
    np.broadcast_arrays: lambda *args: tuple(
        functools.reduce(broadcast_like, args, x) for x in args
    ),
    np.transpose: lambda a, axes=None: transpose(a, axes),
    np.swapaxes: _swapaxes,
    np.moveaxis: _moveaxis,
    np.flip: lambda m, axis=None: reverse(m, range(m.ndim) if axis is None else axis),
    np.take: lambda a, indices, axis=None: gather(
        _flat(a) if axis is None else a, indices, axis or 0
    ),
    np.take_along_axis: _take_along_axis,
    np.repeat: _repeat,
    np.tile: _tile,
    np.pad: _pad,
    np.split: _split,
    np.stack: stack,
    np.concatenate: _concatenate,
    np.append: lambda arr, values, axis=None: _concatenate([arr, values], axis),
    np.hstack: _hstack,
    np.vstack: lambda tup: concat([_with_axes(each, 2) for each in tup], 0),
    np.column_stack: lambda tup: concat([_with_axes(each, 2, -1) for each in tup], 1),
}

for _function, _equivalent in _TABLE.items():
    implements(_function)(_equivalent)
