"""A safeguarded Newton's method, for one objective or for a batch along the first axis.

Both forms share the step, the tests and the tolerances, which on values are in the objective's
`unit`. The Newton decrement g' I^-1 g is twice the gain that a step predicts.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from probgraph.compiler import Sums
from probgraph.graph import Array
from probgraph.optimize.information import Information, factored, information_at, times
from probgraph.optimize.objective import Bounds, Point, Unconstrained, diagonal

# "converged": convergence was quadratic, which happens only at a regular maximum.
# "stationary": nothing is left to gain, but the point may be on a plateau, a ridge or an asymptote.
# "stalled": the slope predicts a gain that no step delivers. "exhausted": out of iterations.
Termination: TypeAlias = Literal["converged", "stationary", "stalled", "exhausted"]

Report: TypeAlias = Callable[[], object]
# Gives the sums of some members of a batch, to second order, at the rows of z.
Batch: TypeAlias = Callable[[Array, Array], Sums]
# A point, its information, and Newton's step and decrement there.
Step: TypeAlias = tuple[Point, Information, Array, Any]

# A decrement this small is stationary, and so is one within this multiple of the rounding error.
STATIONARY, NOISE_MULTIPLE = 1e-10, 100
# Quadratic convergence cuts the decrement by at least this factor in a step. It must end below
# the first limit, a hundredth of a standard error away; below the second it need not fall.
_QUADRATIC_FALL, _LARGEST_FINAL, _SMALLEST_FINAL = 1e-6, 1e-4, 1e-14
# The first two for a maximum that is only a start. From a standard error away, a last step lands
# within a small part of one. Linear convergence, as along a slow valley, does not fall so far.
_PRELIMINARY_FALL, _PRELIMINARY_FINAL = 0.02, 1.0
# The most that its variances may have grown in a step. On an asymptote one grows by a factor of e.
_PRELIMINARY_GROWTH = 2.0
# The most that the information changes in a last step. On an asymptote it falls by a factor of e.
STEADY = 0.1
# A logarithm or a logit with a greater variance lies on a plateau.
_LARGEST_LOG_VARIANCE = 1e3
# A first step that is smaller, relative to the point, shows a start in closed form.
_EXACT_START = 1e-10
# Armijo's condition: a step must deliver this share of the gain that its slope predicts.
ARMIJO = 1e-4
# A quadratic delivers half of that. A step that delivers more, and a gain that matters, is doubled.
_SUPERQUADRATIC, USEFUL_GAIN = 0.6, 1e-3
# A decrement that falls by a factor of e, to within this share, shows an exponential asymptote.
_EXPONENTIAL = 0.02
# The longest first try in a logarithm or a logit, and the length at which doubling ends.
LONGEST_LOG_STEP, _LONGEST_DOUBLED_LOG_STEP, _LARGEST_MULTIPLE = 3.0, 16.0, 1e30
# A logarithm beyond this has left the range in which second derivatives can be represented.
_LARGEST_LOG = 330.0
# The shares of a step to try in turn. They fall ever faster, since a poor start can be off by any
# number of decades.
BACKTRACKING = 0.5, 0.2, 0.05, *10.0 ** -np.array([2, 3, 4, 6, 8, 11, 15, 20, 30, 50, 100])
# A step that fails to gain this much for each term is also tried at the length that predicts one.
_ABSURD_GAIN = 1e4
# The bend of an edge is measured at this share of the straight step that was possible.
_BEND_PROBE = 0.03
# A step is idle if it gains less than this share of the decrement, and leaves more than this share
# of it. So many in a row end the run.
_IDLE_GAIN, _IDLE_DECREMENT, _MOST_IDLE_STEPS = 1e-6, 0.6, 4
# Every pass waits for the slowest member, so one that needs more than this is quicker alone.
_MOST_STEPS, _MOST_BACKTRACKS = 50, 6
# The share of a unit that rounding may blur before the diagnostics are needed.
_NOISY = 1e-6


class Run(NamedTuple):
    """Where Newton's method ended, and how."""

    point: Point
    information: Information
    termination: Termination
    iterations: int

    @property
    def decrement(self) -> float:
        return float(self.point.gradient @ self.information.solve(self.point.gradient))

    @property
    def is_stationary(self) -> bool:
        return self.termination in ("converged", "stationary")


def newton(
    objective: Unconstrained,
    point: Point,
    limit: int,
    report: Report = lambda: None,
    is_rough: bool = False,
    is_preliminary: bool = False,
) -> Run:
    """Take at most `limit` steps from a finite point, and call `report` after each.

    If it `is_rough`, an ill-conditioned information is never measured again. If it
    `is_preliminary`, it has converged once it is well within a standard error of the maximum.
    """
    before: tuple[Array, float] | None = None
    previous: Step | None = None
    idle, least, scales = 0, np.inf, (unit := objective.unit, objective.is_bounded)

    def ended(termination: Termination, steps: int) -> Run:
        is_due = information.is_ill_conditioned and decrement > enough and not is_rough
        return Run(
            point, information_at(objective, point) if is_due else information, termination, steps
        )

    for iteration in range(limit + 1):
        enough = NOISE_MULTIPLE * max(point.noise, STATIONARY * unit)
        information = information_at(objective, point, -math.inf if is_rough else enough)
        step = information.solve(point.gradient)
        decrement = float(point.gradient.dot(step))
        if not (iteration or np.count_nonzero(abs(step) > _EXACT_START * abs(point.u))):
            before = point.information, decrement
        now = point, information, step, decrement
        is_near = is_preliminary and _is_near(objective, now, previous)
        if is_near or (before and has_converged(now, before, *scales)):
            # The last step is so short that the quadratic model gives its value.
            last = point._replace(u=point.u + step, value=point.value + decrement / 2)
            return Run(last, information, "converged", iteration)
        termination: Termination = "stationary" if decrement <= enough else "stalled"
        if idle >= _MOST_IDLE_STEPS or (iteration and decrement <= STATIONARY * unit):
            return ended(termination, iteration)
        if iteration == limit:
            break
        new, is_full = None, False
        if before and abs(decrement * math.e - before[1]) < _EXPONENTIAL * before[1]:
            new = _along_asymptote(objective, point, step, decrement)
        if new is None:
            new, is_full = _line_search(objective, point, information, step)
        if new is None or objective.log_step(new.u) > _LARGEST_LOG:
            return ended(termination, iteration)
        gained = new.value - point.value > point.noise + _IDLE_GAIN * min(decrement, unit)
        idle = 0 if gained or decrement < _IDLE_DECREMENT * least else idle + 1
        least = np.inf if gained else min(least, decrement)
        before, point = ((point.information, decrement) if is_full else None), new
        previous = now
        report()
    return ended("exhausted", limit)


def has_converged(now: Step, before: tuple[Array, Any], unit: Any, is_bounded: Array) -> Any:
    """Whether the last full step left next to nothing to gain, and the information as it was."""
    (point, information, step, decrement), (previous_information, previous) = now, before
    fell = (decrement <= _QUADRATIC_FALL * previous) & (decrement <= _LARGEST_FINAL * unit)
    fell |= (decrement <= _SMALLEST_FINAL * unit) & (previous >= 0)
    if fell is False:
        return False
    is_steady = information.variances < _LARGEST_LOG_VARIANCE
    is_steady |= ~is_bounded
    if previous_information is not point.information:
        change = point.information - previous_information
        is_steady &= abs(diagonal(change)) <= STEADY * diagonal(point.information)
        fell &= abs(np.vecdot(step, times(change, step))) <= STEADY * decrement
    fell &= np.logical_and.reduce(is_steady & (information.signs == 1), -1)
    return fell & ~information.is_ill_conditioned


def _is_near(objective: Unconstrained, now: Step, previous: Step | None) -> bool:
    """Whether a step ends close enough to a maximum for a start. On a plateau it is too long."""
    _, information, step, decrement = now
    if decrement > _PRELIMINARY_FINAL * objective.unit or objective.log_step(step) > STEADY:
        return False
    if previous is not None:
        _, earlier, _, greater = previous
        has_grown = information.variances > _PRELIMINARY_GROWTH * earlier.variances
        if decrement > _PRELIMINARY_FALL * greater or has_grown.any():
            return False
    return bool(information.is_definite and not information.is_ill_conditioned)


def is_sufficient(point: Point, value: Any, slope: Any) -> Any:
    """Whether a value meets Armijo's condition, for a step along which the gradient is `slope`."""
    return (point.value + ARMIJO * slope - point.noise <= value) & (value < np.inf)


def is_worth_doubling(point: Point, value: Any, slope: Any, unit: Any) -> Any:
    """Whether a step gained so much more than a quadratic would that there is far to go."""
    gain = value - point.value
    is_real = (gain > USEFUL_GAIN * unit) & (gain > NOISE_MULTIPLE * point.noise)
    return is_real & (gain > _SUPERQUADRATIC * slope)


def may_double(multiple: Any, log_step: Any) -> Any:
    """Whether a multiple of a step is still short enough to be doubled."""
    return (multiple * log_step < _LONGEST_DOUBLED_LOG_STEP) & (multiple < _LARGEST_MULTIPLE)


def _line_search(
    objective: Unconstrained, point: Point, information: Information, step: Array
) -> tuple[Point | None, bool]:
    """The next point along a step, and whether it is the whole of it."""
    log_step = objective.log_step(step)
    if is_capped := log_step > LONGEST_LOG_STEP:
        step = LONGEST_LOG_STEP / log_step * step
    slope, new = float(point.gradient.dot(step)), objective.at(point.u + step)
    if new.is_finite and is_sufficient(point, new.value, slope):
        is_far = is_worth_doubling(point, new.value, slope, objective.unit)
        if is_far and (further := _doubled(objective, point, step, new.value)):
            return further, False
        return new, not is_capped
    # Where the objective is all but linear, the step is absurd and the usual shares too far apart.
    modest = objective.weight / slope if slope > _ABSURD_GAIN * objective.weight else 1.0
    for share in sorted({*BACKTRACKING, *(modest * x for x in BACKTRACKING)}, reverse=True):
        if share * slope <= point.noise:
            break
        u = point.u + share * step
        is_good = is_sufficient(point, value := objective.value(u), share * slope)
        if is_good and objective.smoothing:
            u = _bent(objective, point, information, step, share, value)
        if is_good and (new := objective.at(u)).is_finite:
            return new, False
    return None, False


def _along_asymptote(
    objective: Unconstrained, point: Point, step: Array, decrement: float
) -> Point | None:
    """Where all the steps along an exponential asymptote would lead, as under separation.

    Each would leave 1/e of the decrement. A logarithm may have a hill on the way, and gets no leap.
    """
    count = math.log(decrement / (STATIONARY * objective.unit)) + 1 if decrement > 0 else 0
    if count < 2 or count * objective.log_step(step) > STEADY:
        return None
    u = point.u + count * step
    if not _SUPERQUADRATIC * decrement < objective.value(u) - point.value < 2 * decrement:
        return None
    return new if (new := objective.at(u)).is_finite else None


def _bent(
    objective: Unconstrained,
    point: Point,
    information: Information,
    step: Array,
    share: float,
    value: float,
) -> Array:
    """A point on Chebyshev's parabola, which follows a curved edge, or else a share of the step."""
    near = _BEND_PROBE * share
    gradient = objective.value_and_gradient(point.u + near * step)[1]
    bend = information.solve(gradient - point.gradient + near * point.information @ step) / near**2
    for longer in (x for x in (1, *BACKTRACKING) if x > share):
        if value < objective.value(u := point.u + longer * step + longer**2 * bend) < np.inf:
            return u
    straight: Array = point.u + share * step
    return straight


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


class Maxima(NamedTuple):
    """For each member, its regular maximum. `value` is NaN for none, and -inf for no start."""

    z: Array
    value: Array
    covariance_factor: Array


def maximize_batch(evaluate: Batch, bounds: Bounds, starts: Array, units: Array) -> Maxima:
    """Run from each row of `starts`. A member that needs a harder decision is left to `search`."""

    def at(members: Array, chosen: Any, u: Array) -> Point:
        expansion = bounds.expand(u)
        return Point.of(u, evaluate(members[chosen], expansion[0]), *expansion)

    count, size = starts.shape
    point = at(np.arange(count), ..., bounds.unconstrain(starts))
    members, values = np.flatnonzero(np.isfinite(point.value)), np.full(count, -np.inf)
    maxima, values[members] = Maxima(starts.copy(), values, np.zeros((count, size, size))), np.nan
    point = _only(point, members)
    before = point.information, np.full(len(members), np.nan)
    for _ in range(_MOST_STEPS):
        if not members.size:
            break
        information, unit = factored(point.information), units[members]
        step = information.solve(point.gradient)
        decrement = np.vecdot(point.gradient, step)
        now, is_clear = (point, information, step, decrement), point.noise < _NOISY * unit
        done = has_converged(now, before, unit, bounds.is_bounded) & is_clear
        z, first, _ = bounds.expand(point.u[done] + step[done])
        value = point.value[done] + decrement[done] / 2
        _put(maxima, members[done], (z, value, first[..., None] * information.factor[done]))

        going = ~(done | information.is_ill_conditioned)
        point, step, members = _only(point, going), step[going], members[going]
        log_step = bounds.log_step(step)
        point_at, unit = partial(at, members), unit[going]
        new, multiples = _batched_line_search(point_at, point, step, log_step, unit)
        moved = multiples > 0
        before = point.information[moved], np.where(multiples == 1, decrement[going], np.nan)[moved]
        point, members = _only(new, moved), members[moved]
    return maxima


def _batched_line_search(
    at: Callable[[Any, Array], Point], point: Point, step: Array, log_step: Array, unit: Array
) -> tuple[Point, Array]:
    """The next points, and the multiple of its step that each took; 0 if none was sufficient."""
    first = np.minimum(1, LONGEST_LOG_STEP / log_step)
    multiples, slope = first.copy(), np.vecdot(point.gradient, step)

    def tried(chosen: Array, multiple: Array) -> Point:
        return at(chosen, point.u[chosen] + multiple[:, None] * step[chosen])

    def insufficient() -> Array:
        return np.flatnonzero(~is_sufficient(point, new.value, multiples * slope))

    new = tried(np.arange(len(step)), multiples)
    for share in BACKTRACKING[:_MOST_BACKTRACKS]:
        if (short := insufficient()).size:
            multiples[short] = share * first[short]
            _put(new, short, tried(short, multiples[short]))
    multiples[insufficient()] = 0
    is_far = is_worth_doubling(point, new.value, first * slope, unit) & (multiples == first)
    far = np.flatnonzero(is_far)
    while (far := far[may_double(multiples[far], log_step[far])]).size:
        further = tried(far, 2 * multiples[far])
        gains = further.value > new.value[far] + USEFUL_GAIN * unit[far]
        far = far[gains]
        _put(new, far, _only(further, gains))
        multiples[far] *= 2
    return new, multiples


def _only(point: Point, chosen: Array) -> Point:
    return Point(*(field[chosen] for field in point))


def _put(record: tuple[Any, ...], chosen: Array, new: tuple[Any, ...]) -> None:
    for field, values in zip(record, new, strict=True):
        field[chosen] = values
