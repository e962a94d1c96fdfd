"""Newton's method for many objectives at once, as far as it leads to a regular maximum.

The members lie along the first axis. One that needs a harder decision is left to `search`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from probgraph.compiler import Sums
from probgraph.graph import Array
from probgraph.optimize import newton
from probgraph.optimize.bounds import Bounds
from probgraph.optimize.information import factored
from probgraph.optimize.objective import Point

# Every pass waits for the slowest member, so one that needs more than this is quicker alone.
_MOST_STEPS, _MOST_BACKTRACKS = 50, 6
# The share of a unit that rounding may blur before the diagnostics are needed.
_NOISY = 1e-6


class Maxima(NamedTuple):
    """For each member, its regular maximum. The `value` is NaN if it reached none."""

    z: Array
    value: Array
    covariance_factor: Array


def maximize_batch(
    evaluate: Callable[[Array, Array], Sums], bounds: Bounds, starts: Array, units: Array
) -> Maxima:
    """Run from each row of `starts`. `evaluate(members, z)` gives their sums to second order."""

    def at(members: Array, u: Array) -> Point:
        expansion = bounds.expand(u)
        return Point.of(u, evaluate(members, expansion[0]), *expansion)

    count, size = starts.shape
    maxima = Maxima(starts.copy(), np.full(count, np.nan), np.zeros((count, size, size)))
    point = at(np.arange(count), bounds.unconstrain(starts))
    members = np.flatnonzero(np.isfinite(point.value))
    point = _only(point, members)
    before = point.information, np.full(len(members), np.nan)
    for _ in range(_MOST_STEPS):
        if not members.size:
            break
        information, unit = factored(point.information), units[members]
        step = information.solve(point.gradient)
        decrement = np.vecdot(point.gradient, step)
        done = newton.has_converged(
            point, information, step, decrement, *before, unit, bounds.is_bounded
        ) & (point.noise < _NOISY * unit)
        last = newton.final_step(_only(point, done), step[done], decrement[done])
        z, first, _ = bounds.expand(last.u)
        found = z, last.value, first[..., None] * information.factor[done]
        for field, values in zip(maxima, found, strict=True):
            field[members[done]] = values

        going = ~(done | information.is_ill_conditioned)
        point, step, members = _only(point, going), step[going], members[going]
        new, multiples = _line_search(at, members, point, step, bounds.log_step(step), unit[going])
        moved = multiples > 0
        before = point.information[moved], np.where(multiples == 1, decrement[going], np.nan)[moved]
        point, members = _only(new, moved), members[moved]
    return maxima


def _line_search(
    at: Callable[[Array, Array], Point],
    members: Array,
    point: Point,
    step: Array,
    log_step: Array,
    unit: Array,
) -> tuple[Point, Array]:
    """The next points, and the multiple of its step that each took; 0 if none was sufficient."""
    first = np.minimum(1, newton.LONGEST_LOG_STEP / log_step)
    multiples, slope = first.copy(), np.vecdot(point.gradient, step)

    def tried(chosen: Array, multiple: Array) -> Point:
        return at(members[chosen], point.u[chosen] + multiple[:, None] * step[chosen])

    def insufficient() -> Array:
        return np.flatnonzero(~newton.is_sufficient(point, new.value, multiples * slope))

    new = tried(np.arange(len(step)), multiples)
    for share in newton.BACKTRACKING[:_MOST_BACKTRACKS]:
        if (short := insufficient()).size:
            multiples[short] = share * first[short]
            _put(new, short, tried(short, multiples[short]))
    multiples[insufficient()] = 0
    is_far = newton.is_worth_doubling(point, new.value, first * slope, unit) & (multiples == first)
    far = np.flatnonzero(is_far)
    while (far := far[newton.may_double(multiples[far], log_step[far])]).size:
        further = tried(far, 2 * multiples[far])
        gains = further.value > new.value[far] + newton.USEFUL_GAIN * unit[far]
        far = far[gains]
        _put(new, far, _only(further, gains))
        multiples[far] *= 2
    return new, multiples


def _only(point: Point, chosen: Array) -> Point:
    return Point(*(field[chosen] for field in point))


def _put(point: Point, chosen: Array, new: Point) -> None:
    for field, values in zip(point, new, strict=True):
        field[chosen] = values
