"""Maps that shift and scale single numbers."""

from probgraph import ops
from probgraph.bijectors.bijector import Bijector
from probgraph.bijectors.ranges import nonzero
from probgraph.graph import Value
from probgraph.parameters import Field, OptionalField, alternative, parameter, real


class Identity(Bijector):
    """Maps x to itself."""

    domain = real
    codomain = real
    is_increasing = True

    def _forward(self, x: Value) -> Value:
        return x

    def _inverse(self, y: Value) -> Value:
        return y

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return 0.0

    def _linear_part(self) -> Value:
        return 1.0

    def _steps(self) -> list[Bijector]:
        return []


class Shift(Bijector):
    """Maps x to x + shift."""

    shift: Field = parameter(real)
    domain = real
    codomain = real
    is_increasing = True

    def _forward(self, x: Value) -> Value:
        return x + self.shift

    def _inverse(self, y: Value) -> Value:
        return y - self.shift

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return 0.0

    def _linear_part(self) -> Value:
        return 1.0


class Scale(Bijector):
    """Maps x to scale * x. Pass exactly one of `scale`, of either sign, and `log_scale`."""

    scale: OptionalField = parameter(nonzero, default=None)
    log_scale: OptionalField = alternative(real, to="scale", default=None)
    domain = real
    codomain = real

    @property
    def is_increasing(self) -> Value:
        """Whether the scale is positive."""
        return True if self.scale is None else self.scale > 0

    def _forward(self, x: Value) -> Value:
        return self._linear_part() * x

    def _inverse(self, y: Value) -> Value:
        return y / self._linear_part()

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return ops.log(ops.abs(self.scale)) if self.log_scale is None else self.log_scale

    def _linear_part(self) -> Value:
        return ops.exp(self.log_scale) if self.scale is None else self.scale
