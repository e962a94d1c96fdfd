"""NumPy's functions for curves that are given by points or by coefficients."""

from __future__ import annotations

from typing import Any

import numpy as np

from probgraph.graph import Tensor, as_value, as_values, compatible, implements, normalize_axis
from probgraph.ops.arithmetic import chain
from probgraph.ops.arrays import argsort, concat
from probgraph.ops.arrays import range as arange
from probgraph.ops.broadcasting import ones_like, zeros_like
from probgraph.ops.indexing import along, gather
from probgraph.ops.logic import cast, floating_dtype, guard, is_nan, maximum, minimum, where
from probgraph.ops.reductions import reduce_all, reduce_sum
from probgraph.ops.reshaping import expand_dims
from probgraph.ops.sizes import size_along

# No vector that fits in memory is longer.
_LONGEST = 2**40
# Up to so many points, it costs less to weigh them all than to look up the four around each x.
_FEW_POINTS = 12


def _vector(what: str, value: Any) -> Any:
    vector = as_value(value)
    if not compatible(vector.shape, (None,)) or vector.shape == (0,):
        raise ValueError(
            f"{what} must be a vector that is not empty, but has shape {vector.shape}."
        )
    return vector


def _bisected(a: Any, v: Any, side: str) -> Any:
    """In elementwise steps, so that a fit sees that the rows of `v` stay apart. NaN gives 0."""
    length = size_along(a, 0)
    count: Any = 0
    for bit in reversed(range((length if isinstance(length, int) else _LONGEST).bit_length())):
        more = minimum(count + 2**bit, length)
        last = gather(a, more - 1)
        count = where(v > last if side == "left" else v >= last, more, count)
    return count


@implements(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', but it is {side!r}.")
    a, v = _vector("searchsorted: a", a), as_value(v)
    # NumPy sorts NaN last.
    for_nan = reduce_sum(a == a) if side == "left" else size_along(a, 0)
    return where(is_nan(v), for_nan, _bisected(a, v, side))


def _weighted_mean(x: Any, points: Any, values: Any) -> Any:
    """Linear interpolation along the last axis, which is exact at a point whatever the next holds.

    Each corner is a `maximum` and a `minimum`, so that a fit can find an optimum that lies on one.
    """
    x, start, end = expand_dims(x, -1), points[..., :-1], points[..., 1:]
    # Ties go so that at a point the slope is that on its right.
    inside = minimum(end, maximum(x, start))
    # An interval without width is a jump.
    is_jump = start == end
    width = end - start + is_jump
    rising = (inside - start + (is_jump & (x >= end))) / width
    falling = (end - inside + (is_jump & (x < end))) / width
    weights = concat([ones_like(x), rising], -1) * concat([falling, ones_like(x)], -1)
    return reduce_sum(chain(weights, values), -1)


@implements(np.interp)
def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    given: list[Any] = as_values([x, _vector("interp: xp", xp), _vector("interp: fp", fp)])
    dtype = floating_dtype(np.result_type(*(each.dtype for each in given)))
    x, xp, fp = (cast(each, dtype) for each in given)
    if not compatible(xp.shape, fp.shape):
        raise ValueError(f"interp: xp and fp need one shape, but have {xp.shape} and {fp.shape}.")
    if period is not None:
        if not isinstance(period, Tensor) and period == 0:
            raise ValueError("interp: period must not be zero.")
        period, left, right = abs(cast(period, dtype)), None, None
        order = argsort(xp % period)
        x, xp, fp = x % period, gather(xp % period, order), gather(fp, order)
        xp, fp = concat([xp[-1:] - period, xp, xp[:1] + period]), concat([fp[-1:], fp, fp[:1]])
    is_valid = reduce_all(xp[:-1] <= xp[1:])
    if not isinstance(is_valid, Tensor) and not is_valid:
        raise ValueError(f"interp: xp must be increasing, but it is {xp}. Sort xp, and fp with it.")
    length = size_along(xp, 0)
    if isinstance(is_equal := length == size_along(fp, 0), Tensor):
        is_valid = is_valid & is_equal
    if isinstance(length, Tensor) or length > _FEW_POINTS:
        first = maximum(minimum(_bisected(xp, x, "right") - 2, length - 4), 0)
        nearest = minimum(expand_dims(first, -1) + np.arange(4), length - 1)
        y = _weighted_mean(x, gather(xp, nearest), gather(fp, nearest))
    else:
        y = _weighted_mean(x, xp, fp)
    y = y if left is None else where(x < xp[0], cast(left, dtype), y)
    y = y if right is None else where(x > xp[-1], cast(right, dtype), y)
    return guard(is_valid & (x == x), y, np.nan)


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    x = x if isinstance(x, int | float) else as_value(x)
    if isinstance(p, Tensor) and not (p.shape and p.shape[0] is not None):
        p, x = as_values([_vector("polyval: p", p), x])
        powers = cast(arange(size_along(p, 0))[::-1], np.result_type(p.dtype, x.dtype))
        return reduce_sum(p * expand_dims(x, -1) ** powers, -1)
    x, *coefficients = as_values([x, *p])
    y = zeros_like(x)
    for coefficient in coefficients:
        y = y * x + coefficient
    return y


@implements(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = as_value(y)
    axis = axis if axis < 0 else normalize_axis(axis, y.ndim) - y.ndim
    if x is not None:
        x = as_value(x)
        x = expand_dims(x, range(axis + 1, 0)) if axis < -1 and x.ndim == 1 else x
        dx = np.diff(x, axis=axis)
    heights = y[along(axis, slice(1, None))] + y[along(axis, slice(-1))]
    return reduce_sum(dx * heights / 2, axis)
