"""A law's formulas at points that are out of the range of floats, though their images are not.

The logarithm of a Gamma draw can well be -800, whose exponential underflows. Where a density
is seen to follow a power law towards zero or infinity, that law is continued in log x.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from probgraph import ops, special
from probgraph.bijectors.probing import slope
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.masking import unless
from probgraph.graph import Value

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
        outer, middle, inner = (law.log_prob(math.exp(side * size)) for size in _ANCHORS)
        power = (outer - inner) / (side * (_ANCHORS[0] - _ANCHORS[2]))
        density = outer + power * (log_x - side * _ANCHORS[0])
        mass = density + log_x - ops.log(ops.abs(power + 1))
        straight = ops.abs(outer + inner - 2 * middle) < _STRAIGHT * (1 + ops.abs(middle))
        result: Value = ops.where(straight, pick(density, mass, side > 0), direct)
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
