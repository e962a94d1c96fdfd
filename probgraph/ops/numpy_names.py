"""NumPy functions whose arguments or defaults differ from those of the matching op."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from probgraph.graph import Axes, Tensor, as_axes, as_value, identity, implements, normalize_axis
from probgraph.ops.arithmetic import round as rint
from probgraph.ops.arithmetic import sqrt, ufunc
from probgraph.ops.arrays import argsort, concat, pad, reverse, sort, split, stack, tile
from probgraph.ops.arrays import range as arange
from probgraph.ops.cumulative import cumprod, cumsum
from probgraph.ops.diagonals import diag_part
from probgraph.ops.elementary import expm1, log1p
from probgraph.ops.elementary import pow as power
from probgraph.ops.indexing import along, gather
from probgraph.ops.logic import cast, maximum, minimum
from probgraph.ops.products import matmul
from probgraph.ops.reductions import (
    argmax,
    argmin,
    reduce_all,
    reduce_any,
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


def _reducing(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """NumPy's third argument is not `keepdims`, so it must not be taken for it."""
    return lambda a, axis=None, *, keepdims=False: function(a, axis, keepdims)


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


def _dot(a: Any, b: Any) -> Any:
    a, b = as_value(a), as_value(b)
    if len(b.shape or ()) > 2:
        raise TypeError("np.dot on Tensors needs b to have at most two axes. Use @.")
    return a * b if () in (a.shape, b.shape) else matmul(a, b)


def _diff(a: Tensor, n: int = 1, axis: int = -1) -> Tensor:
    for _ in range(n):
        a = a[along(axis, slice(1, None))] - a[along(axis, slice(-1))]
    return a


def _roll(a: Tensor, shift: int, axis: int | None = None) -> Any:
    if axis is None:
        return reshape(_roll(_flat(a), shift, 0), shape_of(a))
    length = size_along(a, axis)
    return gather(a, (arange(length) - shift) % length, axis)


def _with_axes(x: Any, count: int, axis: int = 0) -> Any:
    x = as_value(x)
    while x.ndim < count:
        x = expand_dims(x, axis)
    return x


def _hstack(tup: Sequence[Any]) -> Any:
    parts = [_with_axes(each, 1) for each in tup]
    return concat(parts, min(parts[0].ndim - 1, 1))


def _append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return concat([_flat(arr), _flat(values)] if axis is None else [arr, values], axis or 0)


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
    special.log1p: log1p,
    special.expm1: expm1,
    np.sum: _reducing(reduce_sum),
    np.prod: _reducing(reduce_prod),
    np.mean: _reducing(reduce_mean),
    np.var: _variance,
    np.std: lambda *args, **kwargs: sqrt(_variance(*args, **kwargs)),
    np.max: _reducing(reduce_max),
    np.amax: _reducing(reduce_max),
    np.min: _reducing(reduce_min),
    np.amin: _reducing(reduce_min),
    np.all: _reducing(reduce_all),
    np.any: _reducing(reduce_any),
    np.argmax: _flattening(argmax),
    np.argmin: _flattening(argmin),
    np.cumsum: _flattening(cumsum),
    np.cumprod: _flattening(cumprod),
    np.sort: lambda a, axis=-1: _flattening(sort)(a, axis),
    np.argsort: lambda a, axis=-1: _flattening(argsort)(a, axis),
    np.diff: _diff,
    np.roll: _roll,
    np.dot: _dot,
    np.linalg.matmul: matmul,
    np.diagonal: _diagonal,
    np.trace: lambda a: reduce_sum(_diagonal(a), -1),
    np.outer: lambda a, b: expand_dims(_flat(a), -1) * _flat(b),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: size(a) if axis is None else size_along(a, axis),
    np.ravel: _flat,
    np.squeeze: squeeze,
    np.expand_dims: expand_dims,
    np.atleast_1d: functools.partial(_with_axes, count=1),
    np.transpose: lambda a, axes=None: transpose(a, axes),
    np.swapaxes: _swapaxes,
    np.moveaxis: _moveaxis,
    np.flip: lambda m, axis=None: reverse(m, range(m.ndim) if axis is None else axis),
    np.take: lambda a, indices, axis=None: gather(
        _flat(a) if axis is None else a, indices, axis or 0
    ),
    np.tile: _tile,
    np.pad: _pad,
    np.split: _split,
    np.stack: stack,
    np.concatenate: concat,
    np.append: _append,
    np.hstack: _hstack,
    np.vstack: lambda tup: concat([_with_axes(each, 2) for each in tup], 0),
    np.column_stack: lambda tup: concat([_with_axes(each, 2, -1) for each in tup], 1),
}

for _function, _equivalent in _TABLE.items():
    implements(_function)(_equivalent)
