"""Maps that grow like a power of x."""

import math

import numpy as np

from probgraph import ops
from probgraph.bijectors.bijector import Bijector
from probgraph.bijectors.ranges import either, nonzero, of_rank
from probgraph.graph import Array, Tensor, Value, control_dependencies
from probgraph.parameters import Constraint, Field, Interval, parameter, positive, real
from probgraph.parameters.constraint import entries
from probgraph.parameters.values import all_true
from probgraph.special.logarithms import log_cosh


class Power(Bijector):
    """Maps x >= 0 to x ** power; a positive, odd power takes negative x too."""

    power: Field = parameter(nonzero)

    @property
    def domain(self) -> Interval:
        """The numbers from zero up, or all of them where the power is positive and odd."""
        low = either(self._is_odd, lambda: -math.inf, lambda: 0.0)
        return Interval(low, open_low=all_true(self.power < 0))

    @property
    def codomain(self) -> Interval:
        """The same as the domain."""
        return self.domain

    @property
    def is_increasing(self) -> Value:
        """Whether the power is positive."""
        return self.power > 0

    @property
    def _is_odd(self) -> Value:
        return (self.power > 0) & (self.power % 2 == 1)

    def _raised(self, x: Value, power: Value) -> Value:
        return self._where_defined(x, ops.pow(_size(x), power), -1.0)

    def _where_defined(self, x: Value, value: Value, parity: float) -> Value:
        """`value` for x >= 0; for x < 0, `parity` times it if the power is odd, or else NaN."""
        return ops.guard(x >= 0, value, ops.where(self._is_odd, parity * value, math.nan))

    def _log_slope(self, x: Value, power: Value) -> Value:
        return self._where_defined(x, ops.log(ops.abs(power)) + ops.xlogy(power - 1, _size(x)), 1.0)

    def _forward(self, x: Value) -> Value:
        return self._raised(x, self.power)

    def _inverse(self, y: Value) -> Value:
        return self._raised(y, 1 / self.power)

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return self._log_slope(x, self.power)

    def _inverse_log_det_jacobian(self, y: Value) -> Value:
        return self._log_slope(y, 1 / self.power)

    def _log_inverse(self, y: Value) -> Value:
        return ops.log(y) / self.power

    def _of_log(self, log_x: Value) -> Value:
        return ops.exp(self.power * log_x)


def _size(x: Value) -> Value:
    """|x|, with the slope at 0 that it has just above."""
    return ops.guard(x > 0, x, ops.where(x == 0, x + 0.0, -x))


class Reciprocal(Bijector):
    """Maps x to 1 / x. It decreases on each side of zero, but not across it."""

    domain = nonzero
    codomain = nonzero
    is_increasing = False

    def _forward(self, x: Value) -> Value:
        return ops.reciprocal(x)

    def _inverse(self, y: Value) -> Value:
        return ops.reciprocal(y)

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return -2 * ops.log(ops.abs(x))

    def _inverse_log_det_jacobian(self, y: Value) -> Value:
        return self._forward_log_det_jacobian(y)

    def _inverted(self) -> Bijector:
        return self

    def _image(self, values: Constraint) -> Constraint:
        given = entries(values)
        if not isinstance(given, Interval):
            return super()._image(values)
        across = _straddles_zero(given)
        # An end at zero goes to the infinity on the side of the interval.
        with np.errstate(all="ignore"):
            low = ops.where(across | (given.high == 0), -math.inf, ops.reciprocal(given.high))
            high = ops.where(across | (given.low == 0), math.inf, ops.reciprocal(given.low))
        image = Interval(low + 0.0, high + 0.0, open_low=given.open_high, open_high=given.open_low)
        return of_rank(image, values.event_ndims)

    def _increases_on(self, values: Interval) -> Value:
        across = _straddles_zero(values)
        complaint = (
            "Reciprocal is not monotone across zero, so a law on both sides of zero gets a density "
            "and samples from it, but no tails, quantiles or moments. Truncate the law at zero."
        )
        if isinstance(across, Tensor):
            with control_dependencies([ops.Assert(~across, complaint)]):
                return ops.identity(across)
        if np.any(across):
            raise ValueError(complaint)
        return False


def _straddles_zero(values: Interval) -> Tensor | Array:
    return ops.less(values.low, 0) & ops.greater(values.high, 0)


class SinhArcsinh(Bijector):
    """Maps x to m sinh((asinh(x) + skewness) tailweight), for m = 2 / sinh(asinh(2) tailweight).

    This is the map of Jones and Pewsey (2009), with TensorFlow Probability's multiplier m, which
    keeps 2 in place when there is no skew. A `tailweight` above 1 makes the tails heavier.
    """

    skewness: Field = parameter(real, default=0.0)
    tailweight: Field = parameter(positive, default=1.0)
    domain = real
    codomain = real
    is_increasing = True

    @property
    def _multiplier(self) -> Value:
        return 2 / ops.sinh(math.asinh(2) * self.tailweight)

    def _angle(self, x: Value) -> Value:
        return (ops.asinh(x) + self.skewness) * self.tailweight

    def _forward(self, x: Value) -> Value:
        return self._multiplier * ops.sinh(self._angle(x))

    def _inverse(self, y: Value) -> Value:
        return ops.sinh(ops.asinh(y / self._multiplier) / self.tailweight - self.skewness)

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        stretch = ops.log(self._multiplier * self.tailweight)
        return stretch + log_cosh(self._angle(x)) - ops.log(ops.hypot(1.0, x))

    def _inverse_log_det_jacobian(self, y: Value) -> Value:
        # Not by way of x, which overflows first when the tails are made lighter.
        angle = ops.asinh(y / self._multiplier) / self.tailweight - self.skewness
        return log_cosh(angle) - ops.log(self.tailweight * ops.hypot(self._multiplier, y))
