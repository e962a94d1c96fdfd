"""Maps between the line and a half-line."""

from probgraph import ops, special
from probgraph.bijectors.bijector import Bijector
from probgraph.graph import Value
from probgraph.parameters import Interval, OptionalField, parameter, positive, real


class Exp(Bijector):
    """Maps x to exp(x)."""

    domain = real
    codomain = positive
    is_increasing = True

    def _forward(self, x: Value) -> Value:
        return ops.exp(x)

    def _inverse(self, y: Value) -> Value:
        return ops.log(y)

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return x

    def _inverted(self) -> Bijector:
        return Log()


class Log(Bijector):
    """Maps a positive x to log(x)."""

    domain = positive
    codomain = real
    is_increasing = True

    def _forward(self, x: Value) -> Value:
        return ops.log(x)

    def _inverse(self, y: Value) -> Value:
        return ops.exp(y)

    def _inverse_log_det_jacobian(self, y: Value) -> Value:
        return y

    def _log_inverse(self, y: Value) -> Value:
        return y

    def _of_log(self, log_x: Value) -> Value:
        return log_x


class Softplus(Bijector):
    """Maps x to low + c log(1 + exp(x / c)), for c = hinge_softness.

    By default c is 1 and `low` is 0. A fit varies c if it is given, and never `low`.
    """

    hinge_softness: OptionalField = parameter(positive, default=None)
    low: OptionalField = parameter(real, default=None, free=False)
    domain = real
    is_increasing = True

    @property
    def codomain(self) -> Interval:
        """The numbers above `low`."""
        return positive if self.low is None else Interval(self.low, open_low=True)

    @property
    def _softness(self) -> Value:
        return 1.0 if self.hinge_softness is None else self.hinge_softness

    def _height(self, y: Value) -> Value:
        return (y - self.codomain.low) / self._softness

    def _forward(self, x: Value) -> Value:
        return self.codomain.low + self._softness * ops.softplus(x / self._softness)

    def _inverse(self, y: Value) -> Value:
        # Equal to log(expm1(height)), which overflows from 710 up.
        height = self._height(y)
        return self._softness * (height + special.log1mexp(-height))

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return ops.log_sigmoid(x / self._softness)

    def _inverse_log_det_jacobian(self, y: Value) -> Value:
        return -special.log1mexp(-self._height(y))
