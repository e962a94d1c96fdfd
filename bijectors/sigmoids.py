"""Maps from the line onto a bounded interval."""

from probgraph import ops, special
from probgraph.bijectors.bijector import Bijector
from probgraph.graph import Value
from probgraph.parameters import (
    Constraint,
    Interval,
    OptionalField,
    greater_than,
    open_unit_interval,
    parameter,
    real,
)
from probgraph.parameters.interval import WordedInterval
from probgraph.special.logarithms import log_cosh
from probgraph.special.normal import log_normal_density


class Sigmoid(Bijector):
    """Maps x to low + (high - low) / (1 + exp(-x)).

    By default `low` is 0 and `high` is 1. A fit varies neither.
    """

    low: OptionalField = parameter(real, default=None, free=False)
    high: OptionalField = parameter(real, default=None, free=False)
    domain = real
    is_increasing = True

    @property
    def codomain(self) -> Interval:
        """The numbers strictly between `low` and `high`."""
        return Interval(*self._ends, open_low=True, open_high=True)

    @property
    def _ends(self) -> tuple[Value, Value]:
        return 0.0 if self.low is None else self.low, 1.0 if self.high is None else self.high

    def _relations(self) -> dict[str, Constraint]:
        if self.high is not None:
            return {"high": greater_than(self._ends[0], "low")}
        below_one = WordedInterval(
            high=1.0, open_high=True, words="less than high, which is 1 by default"
        )
        return {} if self.low is None else {"low": below_one}

    def _forward(self, x: Value) -> Value:
        low, high = self._ends
        if self.low is None and self.high is None:
            return ops.sigmoid(x)
        # Measured from the nearer end, the result keeps its digits and cannot round past it.
        width = high - low
        return ops.where(x < 0, low + width * ops.sigmoid(x), high - width * ops.sigmoid(-x))

    def _inverse(self, y: Value) -> Value:
        low, high = self._ends
        return ops.log(y - low) - ops.log(high - y)

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        low, high = self._ends
        return ops.log(high - low) - ops.softplus(x) - ops.softplus(-x)

    def _inverse_log_det_jacobian(self, y: Value) -> Value:
        low, high = self._ends
        return ops.log(high - low) - ops.log(y - low) - ops.log(high - y)


class Tanh(Bijector):
    """Maps x to tanh(x)."""

    domain = real
    codomain = Interval(-1.0, 1.0, open_low=True, open_high=True)
    is_increasing = True

    def _forward(self, x: Value) -> Value:
        return ops.tanh(x)

    def _inverse(self, y: Value) -> Value:
        return ops.atanh(y)

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return -2 * log_cosh(x)

    def _inverse_log_det_jacobian(self, y: Value) -> Value:
        # Equal to -log1p(-y**2), without losing digits either at 0 or at the ends.
        return ops.log1p(ops.square(y) / ((1 - y) * (1 + y)))


class NormalCDF(Bijector):
    """Maps x to the standard Normal cdf at x."""

    domain = real
    codomain = open_unit_interval
    is_increasing = True

    def _forward(self, x: Value) -> Value:
        return special.ndtr(x)

    def _inverse(self, y: Value) -> Value:
        return special.ndtri(y)

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return log_normal_density(x)
