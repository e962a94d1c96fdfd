"""NumPy functions whose arguments or defaults differ from those of the matching op."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from probgraph.graph import Axes, Tensor, as_value, identity, implements, normalize_axis
from probgraph.ops import arithmetic, arrays, cumulative, elementary, indexing, logic, reductions
from probgraph.ops.products import matmul
from probgraph.ops.reshaping import expand_dims, reshape, squeeze, transpose
from probgraph.ops.sizes import shape_of, size, size_along


def _flat(x: Any) -> Any:
    return reshape(x, [-1])


def _flattening(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """NumPy reads axis=None as the flattened array, where TensorFlow's default is axis 0."""
    return lambda a, axis=None: function(_flat(a), 0) if axis is None else function(a, axis)


def _variance(a: Tensor, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Tensor:
    variance = reductions.reduce_variance(a, axis, keepdims)
    count = logic.cast(size(a) / size(variance), variance.dtype)
    return variance * (count / (count - ddof)) if ddof else variance


def _clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    a = a if a_min is None else logic.maximum(a, a_min)
    return a if a_max is None else logic.minimum(a, a_max)


def _dot(a: Any, b: Any) -> Any:
    a, b = as_value(a), as_value(b)
    if len(b.shape or ()) > 2:
        raise TypeError("np.dot on Tensors needs b to have at most two axes. Use @.")
    return a * b if () in (a.shape, b.shape) else matmul(a, b)


def _diff(a: Tensor, n: int = 1, axis: int = -1) -> Tensor:
    for _ in range(n):
        a = a[indexing.along(axis, slice(1, None))] - a[indexing.along(axis, slice(-1))]
    return a


def _roll(a: Tensor, shift: int, axis: int | None = None) -> Any:
    if axis is None:
        return reshape(_roll(_flat(a), shift, 0), shape_of(a))
    length = size_along(a, axis)
    return indexing.gather(a, (arrays.range(length) - shift) % length, axis)


def _with_axes(x: Any, count: int, axis: int = 0) -> Any:
    x = as_value(x)
    while x.ndim < count:
        x = expand_dims(x, axis)
    return x


def _hstack(tup: Sequence[Any]) -> Any:
    parts = [_with_axes(each, 1) for each in tup]
    return arrays.concat(parts, min(parts[0].ndim - 1, 1))


def _append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return arrays.concat([_flat(arr), _flat(values)] if axis is None else [arr, values], axis or 0)


def _swapaxes(a: Tensor, axis1: int, axis2: int) -> Tensor:
    order = list(range(a.ndim))
    order[axis1], order[axis2] = normalize_axis(axis2, a.ndim), normalize_axis(axis1, a.ndim)
    return transpose(a, order)


def _tile(A: Any, reps: Any) -> Any:
    x = _with_axes(A, np.size(reps))
    return arrays.tile(x, [*[1] * (x.ndim - np.size(reps)), *np.ravel(reps)])


_TABLE: dict[object, Callable[..., Any]] = {
    np.positive: identity,
    np.log2: lambda x: elementary.log(x) / math.log(2),
    np.log10: lambda x: elementary.log(x) / math.log(10),
    np.exp2: lambda x: elementary.pow(2.0, x),
    np.float_power: lambda x, y: elementary.pow(logic.cast(x, np.float64), y),
    np.round: lambda a, decimals=0: arithmetic.round(a * 10.0**decimals) / 10.0**decimals,
    np.clip: _clip,
    special.logit: lambda p: elementary.log(p) - elementary.log1p(-p),
    special.log1p: elementary.log1p,
    special.expm1: elementary.expm1,
    np.sum: reductions.reduce_sum,
    np.prod: reductions.reduce_prod,
    np.mean: reductions.reduce_mean,
    np.var: _variance,
    np.std: lambda *args, **kwargs: arithmetic.sqrt(_variance(*args, **kwargs)),
    np.max: reductions.reduce_max,
    np.amax: reductions.reduce_max,
    np.min: reductions.reduce_min,
    np.amin: reductions.reduce_min,
    np.all: reductions.reduce_all,
    np.any: reductions.reduce_any,
    np.argmax: _flattening(reductions.argmax),
    np.argmin: _flattening(reductions.argmin),
    np.cumsum: _flattening(cumulative.cumsum),
    np.cumprod: _flattening(cumulative.cumprod),
    np.sort: lambda a, axis=-1: _flattening(arrays.sort)(a, axis),
    np.argsort: lambda a, axis=-1: _flattening(arrays.argsort)(a, axis),
    np.diff: _diff,
    np.roll: _roll,
    np.dot: _dot,
    np.outer: lambda a, b: expand_dims(_flat(a), -1) * _flat(b),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.ravel: _flat,
    np.squeeze: squeeze,
    np.expand_dims: expand_dims,
    np.atleast_1d: functools.partial(_with_axes, count=1),
    np.transpose: lambda a, axes=None: transpose(a, axes),
    np.swapaxes: _swapaxes,
    np.flip: lambda m, axis=None: arrays.reverse(m, range(m.ndim) if axis is None else axis),
    np.take: lambda a, indices, axis=None: indexing.gather(
        _flat(a) if axis is None else a, indices, axis or 0
    ),
    np.tile: _tile,
    np.stack: arrays.stack,
    np.concatenate: arrays.concat,
    np.append: _append,
    np.hstack: _hstack,
    np.vstack: lambda tup: arrays.concat([_with_axes(each, 2) for each in tup], 0),
    np.column_stack: lambda tup: arrays.concat([_with_axes(each, 2, -1) for each in tup], 1),
}

for _function, _equivalent in _TABLE.items():
    implements(_function)(_equivalent)
