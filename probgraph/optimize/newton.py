"""A safeguarded Newton's method. Its tests also take a batch of points, as `batched` needs.

The Newton decrement g' I^-1 g is twice the gain that a step predicts. Tolerances on values are in
the objective's `unit`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from probgraph.graph import Array
from probgraph.optimize.information import Information, information_at, times
from probgraph.optimize.objective import Point, Unconstrained, diagonal

# "converged": convergence was quadratic, which happens only at a regular maximum.
# "stationary": nothing is left to gain, but the point may be on a plateau, a ridge or an asymptote.
# "stalled": the slope predicts a gain that no step delivers. "exhausted": out of iterations.
Termination: TypeAlias = Literal["converged", "stationary", "stalled", "exhausted"]

# A decrement this small is stationary, and so is one within this multiple of the rounding error.
STATIONARY, NOISE_MULTIPLE = 1e-10, 100
# Quadratic convergence cuts the decrement by at least this factor in a step. It must end below
# the first limit, a hundredth of a standard error away; below the second it need not fall.
_QUADRATIC_FALL, _LARGEST_FINAL, _SMALLEST_FINAL = 1e-6, 1e-4, 1e-14
# The most that the information changes in a last step. On an asymptote it falls by a factor of e.
STEADY = 0.1
# A logarithm or a logit with a greater variance lies on a plateau.
_LARGEST_LOG_VARIANCE = 1e3
# A first step that is smaller, relative to the point, shows a start in closed form.
_EXACT_START = 1e-10
# Armijo's condition: a step must deliver this share of the gain that its slope predicts.
_ARMIJO = 1e-4
# A quadratic delivers half of that. A step that delivers more, and a gain that matters, is doubled.
_SUPERQUADRATIC, USEFUL_GAIN = 0.6, 1e-3
# The longest first try in a logarithm or a logit, and the length at which doubling ends.
LONGEST_LOG_STEP, _LONGEST_DOUBLED_LOG_STEP, _LARGEST_MULTIPLE = 3.0, 16.0, 1e30
# A logarithm beyond this has left the range in which second derivatives can be represented.
_LARGEST_LOG = 330.0
# The shares of a step to try in turn. They fall ever faster, since a poor start can be off by any
# number of decades.
BACKTRACKING = (
    0.5,
    0.2,
    0.05,
    *(float(f"1e-{k}") for k in (2, 3, 4, 6, 8, 11, 15, 20, 30, 50, 100)),
)
# A step is idle if it gains less than this share of the decrement, and leaves more than this share
# of it. So many in a row end the run.
_IDLE_GAIN, _IDLE_DECREMENT, _MOST_IDLE_STEPS = 1e-6, 0.6, 4


class Run(NamedTuple):
    """Where Newton's method ended, and how."""

    point: Point
    information: Information
    termination: Termination
    iterations: int

    @property
    def decrement(self) -> float:
        """The Newton decrement at the end."""
        return float(self.point.gradient @ self.information.solve(self.point.gradient))

    @property
    def is_stationary(self) -> bool:
        """Whether nothing is left to gain."""
        return self.termination in ("converged", "stationary")


def newton(
    objective: Unconstrained, point: Point, limit: int, report: Callable[[], object] = lambda: None
) -> Run:
    """Take at most `limit` steps from a finite point, and call `report` after each."""
    before: tuple[Array, float] | None = None
    idle, least, unit = 0, np.inf, objective.unit
    for iteration in range(limit + 1):
        information = information_at(objective, point)
        step = information.solve(point.gradient)
        decrement = float(point.gradient.dot(step))
        if not iteration and (np.abs(step) <= _EXACT_START * np.abs(point.u)).all():
            before = point.information, decrement
        if before and has_converged(
            point, information, step, decrement, *before, unit, objective.is_bounded
        ):
            return Run(final_step(point, step, decrement), information, "converged", iteration)
        is_noise = decrement <= NOISE_MULTIPLE * max(point.noise, STATIONARY * unit)
        termination: Termination = "stationary" if is_noise else "stalled"
        if idle >= _MOST_IDLE_STEPS or (iteration and decrement <= STATIONARY * unit):
            return Run(point, information, termination, iteration)
        if iteration == limit:
            break
        new, is_full = _line_search(objective, point, step)
        if new is None and not is_noise:
            # The terms' mean slope bounds the information from below, so this step is never wild.
            sizes = np.abs(point.information.diagonal()) + point.gradient**2 / objective.weight
            new, _ = _line_search(objective, point, np.where(sizes > 0, point.gradient / sizes, 0))
        if new is None or objective.log_step(new.u) > _LARGEST_LOG:
            return Run(point, information, termination, iteration)
        gained = new.value - point.value > point.noise + _IDLE_GAIN * min(decrement, unit)
        idle = 0 if gained or decrement < _IDLE_DECREMENT * least else idle + 1
        least = np.inf if gained else min(least, decrement)
        before, point = ((point.information, decrement) if is_full else None), new
        report()
    return Run(point, information, "exhausted", limit)


def has_converged(
    point: Point,
    information: Information,
    step: Array,
    decrement: Any,
    previous_information: Array,
    previous_decrement: Any,
    unit: Any,
    is_bounded: Array,
) -> Any:
    """Whether the last full step left next to nothing to gain, and the information as it was."""
    fell = (decrement <= _QUADRATIC_FALL * previous_decrement) & (
        decrement <= _LARGEST_FINAL * unit
    )
    fell |= (decrement <= _SMALLEST_FINAL * unit) & (previous_decrement >= 0)
    if fell is False:
        return False
    change, factor = point.information - previous_information, information.factor
    is_steady = abs(diagonal(change)) <= STEADY * diagonal(point.information)
    is_steady &= ~is_bounded | (np.vecdot(factor, factor) < _LARGEST_LOG_VARIANCE)
    return (
        fell
        & (abs(np.vecdot(step, times(change, step))) <= STEADY * decrement)
        & np.logical_and.reduce(is_steady & (information.signs == 1), -1)
        & np.logical_not(information.is_ill_conditioned)
    )


def final_step(point: Point, step: Array, decrement: Any) -> Point:
    """The point after a step so short that the quadratic model gives its value."""
    return point._replace(u=point.u + step, value=point.value + decrement / 2)


def is_sufficient(point: Point, value: Any, slope: Any) -> Any:
    """Whether a value meets Armijo's condition, for a step along which the gradient is `slope`."""
    return (point.value + _ARMIJO * slope - point.noise <= value) & (value < np.inf)


def is_worth_doubling(point: Point, value: Any, slope: Any, unit: Any) -> Any:
    """Whether a step gained so much more than a quadratic would that there is far to go."""
    gain = value - point.value
    is_real = (gain > USEFUL_GAIN * unit) & (gain > NOISE_MULTIPLE * point.noise)
    return is_real & (gain > _SUPERQUADRATIC * slope)


def may_double(multiple: Any, log_step: Any) -> Any:
    """Whether a multiple of a step is still short enough to be doubled."""
    return (multiple * log_step < _LONGEST_DOUBLED_LOG_STEP) & (multiple < _LARGEST_MULTIPLE)


def _line_search(objective: Unconstrained, point: Point, step: Array) -> tuple[Point | None, bool]:
    """The next point along a step, and whether it is the whole of it."""
    log_step = objective.log_step(step)
    if is_capped := log_step > LONGEST_LOG_STEP:
        step = LONGEST_LOG_STEP / log_step * step
    slope, new = float(point.gradient.dot(step)), objective.at(point.u + step)
    if new.is_finite and is_sufficient(point, new.value, slope):
        if is_worth_doubling(point, new.value, slope, objective.unit) and (
            further := _doubled(objective, point, step, new.value)
        ):
            return further, False
        return new, not is_capped
    for share in BACKTRACKING:
        if share * slope <= point.noise:
            break
        u = point.u + share * step
        is_good = is_sufficient(point, objective.value(u), share * slope)
        if is_good and (new := objective.at(u)).is_finite:
            return new, False
    return None, False


def _doubled(objective: Unconstrained, point: Point, step: Array, value: float) -> Point | None:
    multiple, log_step = 1.0, objective.log_step(step)
    while may_double(multiple, log_step):
        further = objective.value(point.u + 2 * multiple * step)
        if not value + USEFUL_GAIN * objective.unit < further < np.inf:
            break
        multiple, value = 2 * multiple, further
    if multiple > 1 and (new := objective.at(point.u + multiple * step)).is_finite:
        return new
    return None
