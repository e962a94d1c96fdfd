"""Find, for many increasing functions at once, the least point where each reaches zero."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probgraph.distributions.batches import Floats, Indices
from probgraph.graph.floats import LARGEST

# Maps points, and the numbers of the functions wanted there, to the values of those functions.
Residual = Callable[[Floats, Indices], Floats]

# After this many steps only the floats in the bracket are halved, which ends within 64 more.
_INTERPOLATING_STEPS = 60


class _Point(NamedTuple):
    x: Floats
    residual: Floats

    def select(self, keep: NDArray[np.bool_]) -> "_Point":
        return _Point(self.x[keep], self.residual[keep])


def _either(condition: NDArray[np.bool_], first: _Point, second: _Point) -> _Point:
    return _Point(*(np.where(condition, *pair) for pair in zip(first, second, strict=True)))


def first_crossing(
    residual: Residual, start: Floats, step: Floats, low: Floats, high: Floats, *, integer: bool
) -> Floats:
    """The least float, or whole number, in [low, high] at which each residual is not negative.

    The search strides out from `start`, by `step` at first, until it has a bracket, and then
    shrinks that by Chandrupatla's rule (Advances in Engineering Software 28, 1997): inverse
    quadratic interpolation where that is safe, and bisection elsewhere. It ends at neighbouring
    numbers or at a residual of exactly zero, so it always converges. A NaN residual gives NaN.
    """
    floor = np.minimum(low - 1, np.nextafter(low, -np.inf)) if integer else low
    below, above = _bracket(residual, start, step, floor, high)
    roots = _shrink(residual, below, above, integer)
    # A root beyond the range of floats rounds to infinity.
    return np.where(roots == -LARGEST, -np.inf, roots)


def _bracket(
    residual: Residual, start: Floats, step: Floats, low: Floats, high: Floats
) -> tuple[_Point, _Point]:
    below = _Point(low.copy(), np.full(low.shape, -np.inf))
    above = _Point(high.copy(), np.full(high.shape, np.inf))
    active, x, growth = np.arange(start.size), start, 1.0
    while active.size:
        values = residual(x, active)
        for side, found in ((below, values < 0), (above, ~(values < 0))):
            side.x[active[found]], side.residual[active[found]] = x[found], values[found]
        x = np.clip(np.where(values < 0, x + step, x - step), -LARGEST, LARGEST)
        # Once a stride has crossed the root, the next would leave the bracket.
        keep = (below.x[active] < x) & (x < above.x[active]) & (np.abs(values) > 0)
        growth *= 4
        active, x, step = active[keep], x[keep], step[keep] * growth
    return below, above


def _shrink(residual: Residual, newest: _Point, opposite: _Point, integer: bool) -> Floats:
    roots = np.empty(newest.x.shape)
    active, dropped, steps = np.arange(roots.size), newest, 0
    while True:
        rising = newest.residual < 0
        below, above = _either(rising, newest, opposite), _either(rising, opposite, newest)
        first, last = np.nextafter(below.x, np.inf), np.nextafter(above.x, -np.inf)
        if integer:
            first, last = np.ceil(first), np.floor(last)
        roots[active] = np.where(np.isnan(above.residual), np.nan, above.x)
        keep = (first <= last) & (above.residual > 0)
        if not keep.any():
            return roots
        x = _next_point(newest, opposite, dropped, steps)
        x = np.clip(np.rint(x) if integer else x, first, last)[keep]
        active, newest, opposite = active[keep], newest.select(keep), opposite.select(keep)
        trial = _Point(x, residual(x, active))
        same_side = (trial.residual < 0) == (newest.residual < 0)
        dropped = _either(same_side, newest, opposite)
        newest, opposite = trial, _either(same_side, opposite, newest)
        steps += 1


def _next_point(newest: _Point, opposite: _Point, dropped: _Point, steps: int) -> Floats:
    (a, fa), (b, fb), (c, fc) = newest, opposite, dropped
    if steps >= _INTERPOLATING_STEPS:
        return _middle_float(a, b)
    if steps == 0:
        fraction = fa / (fa - fb)
        safe = (fraction > 0) & (fraction < 1)
    else:
        position, rise = (a - b) / (c - b), (fa - fb) / (fc - fb)
        safe = (rise**2 < position) & ((1 - rise) ** 2 < 1 - position)
        fraction = fa / (fb - fa) * fc / (fb - fc)
        fraction += (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
    x = a + np.where(safe, fraction, 0.5) * (b - a)
    # Plain halving serves roots of ordinary size; halving the floats finds one near 1e-200.
    plain = np.isfinite(x) & (safe | (steps < 4))
    return np.where(plain, x, _middle_float(a, b))


def _middle_float(a: Floats, b: Floats) -> Floats:
    """The float that has as many others between it and `a` as between it and `b`."""
    rank_a, rank_b = (np.sign(x).astype(np.int64) * np.abs(x).view(np.int64) for x in (a, b))
    middle = (rank_a >> 1) + (rank_b >> 1) + (rank_a & rank_b & 1)
    halfway: Floats = np.sign(middle) * np.abs(middle).view(np.float64)
    return halfway
