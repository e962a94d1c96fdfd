"""Apply a distribution's formulas inside its support, and the known answers outside it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from probgraph import ops
from probgraph.graph import Value
from probgraph.parameters import open_unit_interval
from probgraph.parameters.interval import precedes
from probgraph.parameters.results import finish
from probgraph.parameters.values import all_of_last, all_true, cover, known_shape

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution

Formula = Callable[[Value], Value]


def unless(ok: Value, value: Value, otherwise: Callable[[], Value]) -> Value:
    """`ops.guard`, which does not even compute the alternative if `ok` is known to hold."""
    if all_true(ok):
        return cover(value, known_shape(ok))
    return ops.guard(ok, value, otherwise())


def log_prob(law: Distribution, x: Value) -> Value:
    """The log density: -inf outside the support, and NaN for an event that holds a NaN."""
    support = law._support

    def outside() -> Value:
        numbers = all_of_last(ops.logical_not(ops.is_nan(x)), support.event_ndims)
        nothing: Value = ops.where(numbers, -math.inf, math.nan)
        never = law._log_mass_at_infinity
        return nothing if never is None else ops.where(x == math.inf, never, nothing)

    return unless(support.contains(x), law._log_prob(x), outside)


def tail(law: Distribution, formula: Formula, x: Value, below: float, above: float) -> Value:
    """A cumulative function, which is `below` before the support and `above` from its top on."""
    support = law._range
    if support.integer:
        x = ops.floor(x)
    started = precedes(support.low, x, support.low, is_open=not law._has_atoms)

    def outside() -> Value:
        return ops.where(x >= support.high, above, ops.where(x <= support.low, below, math.nan))

    return unless(started & (x < support.high), formula(x), outside)


def log_hazard(law: Distribution, x: Value) -> Value:
    """The log hazard: -inf where nothing happens, and NaN once nothing survives."""
    support = law._range

    def outside() -> Value:
        return ops.where(x < support.high, -math.inf, math.nan)

    return unless(support.contains(x), law._log_hazard(x), outside)


def quantile(law: Distribution, p: Value) -> Value:
    """The inverse of the cdf."""
    support = law._range
    return _inverse(law._quantile, p, support.low, support.high)


def inverse_survival_function(law: Distribution, p: Value) -> Value:
    """The inverse of the survival function."""
    support = law._range
    return _inverse(law._inverse_survival_function, p, support.high, support.low)


def _inverse(formula: Formula, p: Value, at_zero: Value, at_one: Value) -> Value:
    def ends() -> Value:
        return ops.where(p == 0, at_zero, ops.where(p == 1, at_one, math.nan))

    return unless(open_unit_interval.contains(p), formula(p), ends)


def finish_events(law: Distribution, value: Value) -> Value:
    """`finish` for a result that has event axes, such as a mean or a draw."""
    event_ndims = law._support.event_ndims
    if event_ndims and (event_shape := law.event_shape) is not None:
        value = cover(value, tuple(1 if size is None else size for size in event_shape))
    return finish(law, value, event_ndims)
