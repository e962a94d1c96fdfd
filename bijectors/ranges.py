"""The sets that bijectors take and give, and the image of a set under a simple bijector."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from probgraph import ops
from probgraph.bijectors import probing
from probgraph.graph import Tensor, Value
from probgraph.parameters import Constraint, Each, Interval
from probgraph.parameters.constraint import Satisfying, entries
from probgraph.parameters.interval import WordedInterval, is_unbounded
from probgraph.parameters.values import all_true, known_equal

if TYPE_CHECKING:
    from probgraph.bijectors.bijector import Bijector


class _Nonzero(WordedInterval):
    def contains(self, value: Value) -> Value:
        """Whether each number is finite and not zero."""
        return super().contains(value) & ops.not_equal(value, 0)


nonzero = _Nonzero(words="nonzero")


def either(condition: Value, if_true: Callable[[], Value], if_false: Callable[[], Value]) -> Value:
    """`ops.where`, which computes only one side if the condition is known and uniform."""
    if all_true(condition):
        return if_true()
    if all_true(ops.logical_not(condition)):
        return if_false()
    return ops.where(condition, if_true(), if_false())


def of_rank(values: Constraint, event_ndims: int) -> Constraint:
    """The arrays of the given rank that are made of members of `values`."""
    extra = event_ndims - values.event_ndims
    return Each(values, extra) if extra > 0 else values


def overlap(values: Interval, domain: Constraint) -> Interval:
    """The part of an interval that lies in a domain, which keeps the ends that it reaches."""
    if not isinstance(domain, Interval):
        return values
    low, high, open_low, open_high = values.low, values.high, values.open_low, values.open_high
    if _reaches(low, domain.low, -1):
        open_low = domain.open_low or (open_low and known_equal(low, domain.low))
        low = domain.low
    elif not is_unbounded(domain.low):
        low = ops.maximum(low, domain.low)
    if _reaches(high, domain.high, 1):
        open_high = domain.open_high or (open_high and known_equal(high, domain.high))
        high = domain.high
    elif not is_unbounded(domain.high):
        high = ops.minimum(high, domain.high)
    return Interval(low, high, open_low=open_low, open_high=open_high)


def _reaches(end: Value, bound: Value, side: int) -> bool:
    """Whether `end` is known to be at or beyond `bound`, on the upper side if `side` is 1."""
    return end is bound or is_unbounded(end) or all_true(side * end >= side * bound)


def image(step: Bijector, values: Constraint) -> Constraint:
    """The set onto which `step` maps the part of `values` that lies in its domain."""
    ndims = values.event_ndims + step.inverse_min_event_ndims - step.forward_min_event_ndims
    given, domain = entries(values), entries(step.domain)
    if isinstance(given, Interval) and not step.forward_min_event_ndims:
        with np.errstate(all="ignore"):
            return of_rank(_interval_image(step, overlap(given, domain)), ndims)
    codomain = of_rank(step.codomain, ndims)
    if given is domain or (isinstance(given, Interval) and _is_everything(given)):
        return codomain
    return Satisfying(
        lambda y: ops.logical_and(codomain.contains(y), values.contains(step._inverse(y))),
        f"the image under {type(step).__name__} of something {values.description}",
        ndims,
    )


def _is_everything(values: Interval) -> bool:
    return is_unbounded(values.low) and is_unbounded(values.high)


def _interval_image(step: Bijector, values: Interval) -> Interval:
    domain, codomain = step.domain, step.codomain
    if not (isinstance(domain, Interval) and isinstance(codomain, Interval)):
        raise TypeError(
            f"{type(step).__name__}: the domain and codomain of a map of single numbers must be "
            "Intervals, such as real or positive."
        )
    # Declared ends are exact, and stay plain even when the parameters are Tensors.
    declared = step._declares("codomain")
    from_start = declared and values.low is domain.low
    to_finish = declared and values.high is domain.high
    if from_start and to_finish:
        return codomain
    increasing = step._increases_on(values)

    def end(bound: Value, source: Value, is_declared: bool) -> Callable[[], Value]:
        return lambda: bound if is_declared else probing.limit(step._forward, source, bound)

    low = either(
        increasing,
        end(codomain.low, values.low, from_start),
        end(codomain.low, values.high, to_finish),
    )
    high = either(
        increasing,
        end(codomain.high, values.high, to_finish),
        end(codomain.high, values.low, from_start),
    )
    first = values.open_low or is_unbounded(values.low)
    second = values.open_high or is_unbounded(values.high)
    if all_true(ops.logical_not(increasing)):
        first, second = second, first
    elif not all_true(increasing):
        first = second = first and second
    # Adding zero drops the sign that a zero may have picked up.
    return Interval(low + 0.0, high + 0.0, open_low=first, open_high=second)


def escapes(values: Constraint, domain: Constraint) -> bool:
    """Whether some of `values`, other than an end, are known to lie outside `domain`."""
    given, allowed = entries(values), entries(domain)
    if not isinstance(given, Interval):
        return False
    if not isinstance(allowed, Interval):
        return _is_everything(given)
    beyond = ops.less(given.low, allowed.low), ops.greater(given.high, allowed.high)
    return any(not isinstance(each, Tensor) and bool(np.any(each)) for each in beyond)
