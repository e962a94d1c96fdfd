"""A safeguarded Newton's method."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from probgraph.fitting.search.axes import Axes, principal_axes
from probgraph.fitting.search.objective import Objective, Point
from probgraph.graph import Array

# "settled": convergence was quadratic, which happens only at a regular maximum.
# "level": nothing is left to gain, but the point may be on a plateau, a ridge or an asymptote.
# "stuck": the slope promises a gain that no step delivers. "exhausted": out of iterations.
Ending: TypeAlias = Literal["settled", "level", "stuck", "exhausted"]

# Twice the gain that is left when the objective counts as level.
_LEVEL = 1e-10
# The longest first try in a logarithm or a logit; a step that pays well is then doubled.
LONGEST_STEP = 3.0
# A logarithm beyond this has left the range in which second derivatives can be represented.
_FARTHEST = 330.0
SHRINKING = (
    0.5,
    0.2,
    0.05,
    1e-2,
    1e-3,
    1e-4,
    1e-6,
    1e-8,
    1e-11,
    1e-15,
    1e-20,
    1e-30,
    1e-50,
    1e-100,
)


class Climb(NamedTuple):
    """Where Newton's method ended, and how."""

    point: Point
    axes: Axes
    ending: Ending
    iterations: int


def climb(
    objective: Objective, point: Point, limit: int, report: Callable[[], object] = lambda: None
) -> Climb:
    """Climb from a finite point for at most `limit` steps, calling `report` after each."""
    before: tuple[Point, float] | None = None
    idle, least = 0, np.inf
    for iteration in range(limit + 1):
        axes = principal_axes(objective, point)
        step = axes.step(point.gradient)
        promise = float(point.gradient.dot(step))
        if not iteration and (np.abs(step) <= 1e-10 * np.abs(point.u)).all():
            before = point, promise  # A start in closed form: the step would change nothing.
        if before and _has_settled(objective, point, axes, step, promise, *before):
            last = point._replace(u=point.u + step, value=point.value + promise / 2)
            return Climb(last, axes, "settled", iteration)
        ending: Ending = "level" if _is_noise(objective, point, promise) else "stuck"
        if idle > 3 or (iteration and promise <= _LEVEL * objective.unit):
            return Climb(point, axes, ending, iteration)
        if iteration == limit:
            break
        new, is_full = _advance(objective, point, step, promise)
        if new is None or objective.pace(new.u) > _FARTHEST:
            return Climb(point, axes, ending, iteration)
        gained = new.value - point.value > point.noise + 1e-6 * min(promise, objective.unit)
        idle = 0 if gained or promise < 0.6 * least else idle + 1
        least = np.inf if gained else min(least, promise)
        before, point = ((point, promise) if is_full else None), new
        report()
    return Climb(point, axes, "exhausted", limit)


def _is_noise(objective: Objective, point: Point, promise: float) -> bool:
    return promise <= 100 * max(point.noise, _LEVEL * objective.unit)


def _has_settled(
    objective: Objective,
    point: Point,
    axes: Axes,
    step: Array,
    promise: float,
    previous: Point,
    previous_promise: float,
) -> bool:
    """Whether the last full step left next to nothing to gain, and the curvature as it was.

    On an asymptote the gain also vanishes, but the curvature falls by a factor at every step.
    """
    negligible = max(min(1e-6 * previous_promise, 1e-4 * objective.unit), 1e-14 * objective.unit)
    if promise > negligible or axes.is_refined or axes.signs.min(initial=1) < 1:
        return False
    change = point.curvature - previous.curvature
    if abs(step @ change @ step) > 0.1 * promise:
        return False
    variances = np.square(axes.vectors).sum(axis=1)
    steady = np.abs(change.diagonal()) <= 0.1 * point.curvature.diagonal()
    return bool(steady.all()) and variances[objective.is_bounded].max(initial=0) < 1e3


def _advance(
    objective: Objective, point: Point, step: Array, promise: float
) -> tuple[Point | None, bool]:
    """The next point, and whether it is Newton's whole step."""
    for index, direction in enumerate(_directions(objective, point, step, promise)):
        longest = objective.pace(direction)
        length = min(1.0, LONGEST_STEP / longest) if longest else 1.0
        new, taken = _line_search(objective, point, length * direction)
        if new is not None:
            return new, index == 0 and length == taken == 1
    return None, False


def _directions(objective: Objective, point: Point, step: Array, promise: float) -> Iterator[Array]:
    yield step
    if not _is_noise(objective, point, promise):
        # The rows' mean score bounds the information from below, so this step is never wild.
        diagonal = np.abs(point.curvature.diagonal()) + point.gradient**2 / objective.weight
        yield np.where(diagonal > 0, point.gradient / diagonal, 0)


def _line_search(objective: Objective, point: Point, step: Array) -> tuple[Point | None, float]:
    slope = float(point.gradient.dot(step))

    def pays(value: float, length: float) -> bool:
        return point.value + 1e-4 * length * slope - point.noise <= value < np.inf

    new = objective.at(point.u + step)
    if new.is_finite and pays(new.value, 1):
        # A quadratic would have paid half the slope. Much more means a long way to go.
        if new.value - point.value > max(0.6 * slope, 1e-3 * objective.unit, 100 * point.noise):
            return _extended(objective, point, step, new)
        return new, 1
    for length in SHRINKING:
        if length * slope <= point.noise:
            break
        u = point.u + length * step
        if pays(objective.value(u), length) and (new := objective.at(u)).is_finite:
            return new, length
    return None, 0


def _extended(objective: Objective, point: Point, step: Array, best: Point) -> tuple[Point, float]:
    length, value = 1.0, best.value
    while length * objective.pace(step) < 16 and length < 1e30:
        further = objective.value(point.u + 2 * length * step)
        if not value + 1e-3 * objective.unit < further < np.inf:
            break
        length, value = 2 * length, further
    if length > 1 and (new := objective.at(point.u + length * step)).is_finite:
        return new, length
    return best, 1
