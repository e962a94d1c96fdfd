"""A law's formulas at points that are out of the range of floats, though their images are not.

The logarithm of a Gamma draw can well be -800, whose exponential underflows. Where a density
is seen to follow a power law towards zero or infinity, that law is continued in log x.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from probgraph import ops, special
from probgraph.bijectors import Bijector
from probgraph.bijectors.probing import slope
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.masking import unless
from probgraph.graph import Value

# Soon beyond this, exp overflows or loses digits.
_LOG_RANGE = 700.0
# The sizes of log x at which the density is tried, and how straight it must be there.
_ANCHORS = (690.0, 590.0, 490.0)
_STRAIGHT = 1e-11
# From here on, the difference of a log density and a log tail loses over four digits.
_DEEP_TAIL = -1e4


class Point(NamedTuple):
    """A number, with its logarithm if that is known more accurately."""

    x: Value
    log_x: Value | None = None

    @property
    def in_range(self) -> Value:
        """Whether `x` itself is as good as its logarithm."""
        if self.log_x is None:
            return True
        size = ops.abs(self.log_x)
        return ops.logical_not((size > _LOG_RANGE) & (size < math.inf))


class _PowerLaw(NamedTuple):
    """The log density `intercept + power * log(x)`, towards zero or infinity, where it `holds`."""

    intercept: Value
    power: Value
    holds: Value

    @classmethod
    def of(cls, law: Distribution, side: float) -> "_PowerLaw":
        outer, middle, inner = (law.log_prob(math.exp(side * size)) for size in _ANCHORS)
        power = (outer - inner) / (side * (_ANCHORS[0] - _ANCHORS[2]))
        straight = ops.abs(outer + inner - 2 * middle) < _STRAIGHT * (1 + ops.abs(middle))
        return cls(outer - power * (side * _ANCHORS[0]), power, straight)

    def log_density(self, log_x: Value) -> Value:
        return self.intercept + self.power * log_x

    def log_tail(self, log_x: Value) -> Value:
        return self.intercept + (self.power + 1) * log_x - ops.log(ops.abs(self.power + 1))

    def log_quantile(self, log_tail: Value) -> Value:
        return (log_tail - self.log_tail(0.0)) / (self.power + 1)


def forward(
    law: Distribution, bijector: Bijector, x: Value, log_tail: Callable[[float], Value]
) -> Value:
    """The image of a draw or quantile `x`, even if that has underflowed or overflowed.

    It is then found again from `log_tail(side)`, the mass beyond it towards 0 (-1) or infinity.
    """
    direct, steps = bijector._forward(x), bijector._steps()
    if law._has_atoms or law.support.event_ndims or not (steps and steps[0]._defines("_of_log")):
        return direct
    tiny, vast = (law._range.low == 0) & (x < edge(-1.0)), x > edge(1.0)

    def beyond(side: float) -> Value:
        line = _PowerLaw.of(law, side)
        first = steps[0]._of_log(line.log_quantile(log_tail(side)))
        image = reduce(lambda y, step: step._forward(y), steps[1:], first)
        result: Value = ops.where(line.holds, image, direct)
        return result

    ordinary = ops.logical_not(tiny | vast)
    return unless(ordinary, direct, lambda: ops.where(vast, beyond(1.0), beyond(-1.0)))


def edge(side: float) -> float:
    """The least (-1) or greatest (1) number that counts as in range."""
    return math.exp(side * _LOG_RANGE)


def log_prob(law: Distribution, point: Point) -> Value:
    """The log density at a point."""
    return _continued(law, point, law.log_prob(point.x), lambda density, *_: density)


def tail(law: Distribution, point: Point, *, upper: bool, log: bool) -> Value:
    """The cdf, or the `upper` tail, at a point; with `log`, its logarithm."""

    def from_outer(density: Value, outer: Value, is_upper: bool) -> Value:
        log_tail = outer if is_upper == upper else special.log1mexp(outer)
        return log_tail if log else ops.exp(log_tail)

    if upper:
        direct = law.log_survival_function if log else law.survival_function
    else:
        direct = law.log_cdf if log else law.cdf
    return _continued(law, point, direct(point.x), from_outer)


def _continued(
    law: Distribution, point: Point, direct: Value, pick: Callable[[Value, Value, bool], Value]
) -> Value:
    """`direct`, or out of range `pick(log density, log of the outer tail, whether it is upper)`."""
    log_x = point.log_x
    if log_x is None:
        return direct

    def beyond(side: float) -> Value:
        line = _PowerLaw.of(law, side)
        continued = pick(line.log_density(log_x), line.log_tail(log_x), side > 0)
        result: Value = ops.where(line.holds, continued, direct)
        return result

    return unless(point.in_range, direct, lambda: ops.where(log_x > 0, beyond(1.0), beyond(-1.0)))


def log_hazard(law: Distribution, point: Point) -> Value:
    """log(prob(x) / P[X >= x])."""
    return unless(
        point.in_range,
        law.log_hazard(point.x),
        lambda: log_prob(law, point) - tail(law, point, upper=True, log=True),
    )


def log_reversed_hazard(law: Distribution, point: Point) -> Value:
    """log(prob(x) / P[X <= x]), which a decreasing bijector turns into the hazard."""
    log_cdf = tail(law, point, upper=False, log=True)
    difference = log_prob(law, point) - log_cdf
    if law._has_atoms:
        return difference

    def from_slope() -> Value:
        # Only the value comes from the slope: its derivatives would need a third order of the cdf.
        value = ops.stop_gradient(ops.log(slope(law.log_cdf, point.x)))
        return value + (difference - ops.stop_gradient(difference))

    cancels = ops.logical_and(log_cdf < _DEEP_TAIL, point.in_range)
    return unless(ops.logical_not(cancels), difference, from_slope)
