"""The monotone spline of neural spline flows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from probgraph import ops
from probgraph.bijectors.bijector import OnePass
from probgraph.graph import Value
from probgraph.parameters import Constraint, Field, parameter, positive_vector, real, simplex
from probgraph.parameters.values import as_floating, last_size, static_shape

_OWNER = "RationalQuadraticSpline"
# Loose enough for bins that were computed in float32. The heights are scaled to close the gap.
_TOTAL_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class _SameTotal(Constraint):
    """Positive vectors with the sum of `widths`, which have one free dimension fewer."""

    widths: Value
    event_ndims = 1
    description = "positive, with the same sum as bin_widths"

    def contains(self, value: Value) -> Value:
        """Whether each vector is positive and has that sum."""
        with np.errstate(all="ignore"):
            ratio = ops.reduce_sum(value, axis=-1) / ops.reduce_sum(self.widths, axis=-1)
        is_level = ops.abs(ratio - 1) <= _TOTAL_TOLERANCE
        return ops.logical_and(positive_vector.contains(value), is_level)

    def constrain(self, raw: Value) -> Value:
        """Shares of the sum."""
        return simplex.constrain(raw) * _total(self.widths)

    def unconstrain(self, value: Value) -> Value:
        """The inverse of `constrain`."""
        return simplex.unconstrain(value)


class _Bins(NamedTuple):
    """The ends on both axes and the three slopes: of all bins along a last axis, or of one each."""

    left: Value
    right: Value
    bottom: Value
    top: Value
    first: Value
    mean: Value
    last: Value

    def locate(self, point: Value, starts: Value, stops: Value) -> tuple[Value, Value, "_Bins"]:
        """Whether each point is in a bin, the point or else the first knot, and its bin."""
        low, high = ops.getitem(starts, (..., 0)), ops.getitem(stops, (..., -1))
        inside = (low <= point) & (point < high)
        at: Value = ops.where(inside, point, low)
        column = ops.expand_dims(at, -1)
        is_own = (starts <= column) & (column < stops)
        return inside, at, _Bins(*(ops.reduce_sum(ops.where(is_own, x, 0.0), -1) for x in self))

    def odds(self, t: Value, u: Value) -> tuple[Value, Value]:
        """Numbers in the ratio y - bottom : top - y, at the share t = 1 - u of the width."""
        below, above = self.mean * t + self.first * u, self.mean * u + self.last * t
        return t * below, u * above

    def log_slope(self, t: Value, u: Value) -> Value:
        below, above = self.odds(t, u)
        ends = self.first * ops.square(u) + self.last * ops.square(t)
        between = 2 * self.mean * t * u
        return ops.log(ends + between) + 2 * ops.log(self.mean / (below + above))


class RationalQuadraticSpline(OnePass):
    """The increasing spline of Durkan, Bekasov, Murray and Papamakarios (2019).

    In each bin it is a ratio of two quadratics. Outside the bins it is the identity, which it
    meets with slope 1. The last axis of each vector runs over the bins, and the others are batch
    axes. A fit moves the inner knots and their slopes, and holds both ends.

    Attributes:
        bin_widths: The distances between the knots along x.
        bin_heights: Those along y, which have the same sum.
        knot_slopes: The slope at each inner knot, or one slope for them all.
        range_min: The first knot, on both axes.
    """

    bin_widths: Field = parameter(positive_vector)
    bin_heights: Field = parameter(positive_vector)
    knot_slopes: Field = parameter(positive_vector)
    range_min: Field = parameter(real, default=-1.0, free=False)
    domain = real
    codomain = real
    is_increasing = True

    def __post_init__(self) -> None:
        slopes = as_floating(self.knot_slopes, _OWNER, "knot_slopes")
        if static_shape(slopes) == ():
            vars(self)["knot_slopes"] = ops.expand_dims(slopes, 0)
        super().__post_init__()

    def _check(self) -> None:
        bins, heights, slopes = (
            last_size(vars(self)[name], f"{_OWNER}: {name}")
            for name in ("bin_widths", "bin_heights", "knot_slopes")
        )
        if not bins or heights != bins or slopes not in (1, bins - 1):
            raise ValueError(
                f"{_OWNER}: k bins need k bin_widths, k bin_heights and k - 1 knot_slopes, but "
                f"their last axes have sizes {bins}, {heights} and {slopes}."
            )

    def _relations(self) -> dict[str, Constraint]:
        return {"bin_heights": _SameTotal(self.bin_widths)}

    def _ranges_in_a_fit(self) -> dict[str, Constraint]:
        return dict.fromkeys(["bin_widths", "bin_heights"], _SameTotal(self.bin_widths))

    def _forward_with_log_det(self, x: Value) -> tuple[Value, Value]:
        bins = self._bins()
        inside, at, own = bins.locate(x, bins.left, bins.right)
        t, u = _shares(at - own.left, own.right - at)
        y = _between(own.bottom, own.top, *_shares(*own.odds(t, u)))
        return ops.where(inside, y, x), ops.where(inside, own.log_slope(t, u), 0.0)

    def _inverse_with_log_det(self, y: Value) -> tuple[Value, Value]:
        bins = self._bins()
        inside, at, own = bins.locate(y, bins.bottom, bins.top)
        below, above = _shares(at - own.bottom, own.top - at)
        # The positive root z = t / u of above mean z^2 + b z - below mean, in the form that adds.
        b = above * own.first - below * own.last
        rising, falling = 2 * own.mean * below, 2 * own.mean * above
        root = ops.sqrt(ops.square(b) + rising * falling)
        t, u = _shares(ops.where(b < 0, root - b, rising), ops.where(b < 0, falling, root + b))
        x = _between(own.left, own.right, t, u)
        return ops.where(inside, x, y), ops.where(inside, -own.log_slope(t, u), 0.0)

    def _corners(self) -> list[Value]:
        return list(ops.unstack(self._knots(self.bin_widths), axis=-1))

    def _bins(self) -> _Bins:
        widths = self.bin_widths
        stretch = _total(widths) / _total(self.bin_heights)
        heights = self.bin_heights * stretch
        xs, ys = self._knots(widths), self._knots(heights)
        slopes = _padded(self.knot_slopes * ops.ones_like(_tail(widths)), 1.0, both=True)
        ends = _head(xs), _tail(xs), _head(ys), _tail(ys)
        return _Bins(*ends, _head(slopes), heights / widths, _tail(slopes))

    def _knots(self, sizes: Value) -> Value:
        return ops.expand_dims(self.range_min, -1) + _padded(ops.cumsum(sizes, axis=-1), 0.0)


def _head(vectors: Value) -> Value:
    return ops.getitem(vectors, np.s_[..., :-1])


def _tail(vectors: Value) -> Value:
    return ops.getitem(vectors, np.s_[..., 1:])


def _total(sizes: Value) -> Value:
    return ops.reduce_sum(sizes, axis=-1, keepdims=True)


def _padded(vectors: Value, value: float, *, both: bool = False) -> Value:
    """The vectors with `value` before them, or on `both` sides."""
    end = ops.zeros_like(_total(vectors)) + value
    padded: Value = ops.concat([end, vectors, *[end] * both], axis=-1)
    return padded


def _shares(first: Value, second: Value) -> tuple[Value, Value]:
    total = first + second
    return first / total, second / total


def _between(low: Value, high: Value, t: Value, u: Value) -> Value:
    """The point at the share t = 1 - u of the way, measured from the nearer end."""
    span = high - low
    point: Value = ops.where(t < u, low + span * t, high - span * u)
    return point
