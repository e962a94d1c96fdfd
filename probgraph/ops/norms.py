"""Norms of vectors, of matrices and of lists of gradients."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from probgraph.graph import Array, Axes, Tensor, Value, ValueLike, as_axes, identity, implements
from probgraph.ops.arithmetic import sqrt, square, stop_gradient
from probgraph.ops.arrays import add_n
from probgraph.ops.logic import as_floating, cast, guard, is_finite, maximum, where
from probgraph.ops.reductions import peak_op, reduce_max, reduce_min, reduce_sum
from probgraph.ops.reshaping import squeeze


def _root(total: Any, order: float = 2) -> Any:
    """The root of a sum of powers. At zero its derivatives are zero, as those of `abs` are."""
    return guard(total != 0, sqrt(total) if order == 2 else total ** (1 / order), 0)


def _vector_norm(x: Any, order: float, axis: Axes, keepdims: bool) -> Any:
    if order == 2:
        return _root(reduce_sum(square(x), axis, keepdims))
    if order in (np.inf, -np.inf):
        return (reduce_max if order > 0 else reduce_min)(abs(x), axis, keepdims)
    if order in (0, 1):
        return reduce_sum(abs(x) if order else cast(x != 0, x.dtype), axis, keepdims)
    return _root(reduce_sum(abs(x) ** order, axis, keepdims), order)


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Any:
    x = as_floating(x)
    if ord is None and axis is None:
        return _vector_norm(x, 2, None, keepdims)
    axes = tuple(range(x.ndim)) if axis is None else as_axes(axis) or ()
    if len(axes) not in (1, 2):
        raise ValueError(f"norm works over one axis or two, not {axes}. Say which with axis.")
    if ord is None or (len(axes) == 2 and ord in ("fro", "f")):
        return _vector_norm(x, 2, axes, keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        return _vector_norm(x, float(ord), axes, keepdims)
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(
            f"norm does not support ord={ord!r} over the axes {axes} of a Tensor. A vector takes "
            "any number, and a matrix 'fro', 1, -1, inf or -inf."
        )
    summed, compared = axes if ord in (1, -1) else axes[::-1]
    extreme = (reduce_max if ord > 0 else reduce_min)(
        _vector_norm(x, 1, summed, True), compared, True
    )
    return extreme if keepdims else squeeze(extreme, axes)


def _global_norm(values: list[Tensor | Array]) -> Any:
    """In units of the largest element, since gradients that need clipping have vast squares."""
    peaks = [peak_op(abs(x), axis=None, keepdims=False) for x in values]
    peak = stop_gradient(functools.reduce(maximum, peaks, 0.0))
    unit = where(peak > 0, peak, 1)
    totals: list[Any] = [reduce_sum(square(x / unit)) for x in values]
    return unit * _root(add_n(totals or [0.0]))


def _as_norm(name: str, value: ValueLike) -> Any:
    norm = as_floating(value)
    if norm.shape not in ((), None) or (not isinstance(norm, Tensor) and norm < 0):
        raise ValueError(
            f"clip_by_global_norm: {name} must be one number, 0 or more, but it is {value!r}."
        )
    return norm


def clip_by_global_norm(
    t_list: Iterable[ValueLike | None],
    clip_norm: ValueLike,
    use_norm: ValueLike | None = None,
    name: str | None = None,
) -> tuple[list[Any], Value]:
    """The values times min(1, clip_norm / norm), and that norm: the root of all their squares.

    `use_norm` stands in for the norm. An entry that is None stays None. If the norm is not finite,
    or `clip_norm` is a Tensor that is negative, every value becomes NaN.
    """
    if isinstance(t_list, Tensor | np.ndarray) or not isinstance(t_list, Iterable):
        raise TypeError(f"clip_by_global_norm: t_list must be a list, but it is {t_list!r}.")
    values = [None if each is None else as_floating(each) for each in t_list]
    limit = _as_norm("clip_norm", clip_norm)
    if not isinstance(limit, Tensor) and np.isnan(limit):
        raise ValueError("clip_by_global_norm: clip_norm is nan. For no limit, pass np.inf.")
    with np.errstate(all="ignore"):
        present = [x for x in values if x is not None]
        norm = _global_norm(present) if use_norm is None else _as_norm("use_norm", use_norm)
        is_valid = is_finite(norm) & (norm >= 0) & (limit >= 0)
        scale = guard(is_valid, where(norm > limit, limit / norm, 1), np.nan)
        clipped = [None if x is None else x * cast(scale, x.dtype) for x in values]
    return clipped, norm if name is None else identity(norm, name=name)
