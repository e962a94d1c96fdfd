"""Constraints on single numbers."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from probgraph import ops
from probgraph.graph import Array, Tensor, Value
from probgraph.parameters.constraint import Constraint, Satisfying


@dataclass(frozen=True, eq=False, repr=False)
class Interval(Constraint):
    """The finite numbers from `low` to `high`, or with `integer=True` the whole ones.

    An end belongs to the set unless it is infinite or marked open. Ends may be arrays or
    Tensors, as in the support `Interval(self.low, self.high)`.
    """

    low: Value = -math.inf
    high: Value = math.inf
    _: KW_ONLY
    open_low: bool = False
    open_high: bool = False
    integer: bool = False

    def __repr__(self) -> str:
        return f"<Interval: {self.description}>"

    @property
    def description(self) -> str:
        """The ends in words."""
        low = f"{'above' if self.open_low else 'at least'} {_shown(self.low)}"
        high = f"{'below' if self.open_high else 'at most'} {_shown(self.high)}"
        ends = [text for text, end in ((low, self.low), (high, self.high)) if not is_unbounded(end)]
        return ("a whole number, " if self.integer else "") + (" and ".join(ends) or "finite")

    @property
    def _bijector_name(self) -> str | None:
        """Softplus for the positive numbers and Sigmoid for probabilities."""
        if self.integer or not (isinstance(self.low, float) and isinstance(self.high, float)):
            return None
        return {(0.0, math.inf): "Softplus()", (0.0, 1.0): "Sigmoid()"}.get((self.low, self.high))

    def contains(self, value: Value) -> Value:
        """Whether each number lies in the interval."""
        inside = precedes(self.low, value, self.low, self.open_low)
        inside = inside & precedes(value, self.high, self.high, self.open_high)
        return inside & (ops.floor(value) == value) if self.integer else inside

    def constrain(self, raw: Value) -> Value:
        """The identity on the line, exp on a half-line, and a sigmoid between two ends."""
        if self.integer:
            return super().constrain(raw)
        if is_unbounded(self.high):
            return raw if is_unbounded(self.low) else self.low + ops.exp(raw)
        if is_unbounded(self.low):
            return self.high - ops.exp(-raw)
        return self.low + (self.high - self.low) * ops.sigmoid(raw)

    def unconstrain(self, value: Value) -> Value:
        """The inverse of `constrain`."""
        if self.integer:
            return super().unconstrain(value)
        if is_unbounded(self.high):
            return value if is_unbounded(self.low) else ops.log(value - self.low)
        if is_unbounded(self.low):
            return -ops.log(self.high - value)
        return ops.log(value - self.low) - ops.log(self.high - value)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WordedInterval(Interval):
    """An interval that error messages call by better `words` than its ends."""

    words: str

    @property
    def description(self) -> str:
        """The given words."""
        return self.words


def _shown(end: Value) -> str:
    return str(end).removesuffix(".0")


def is_unbounded(end: Value) -> bool:
    """Whether the end of an interval is known to be infinite throughout."""
    if isinstance(end, float):
        return math.isinf(end)
    return not isinstance(end, Tensor) and np.size(end) > 0 and bool(np.isinf(end).all())


def precedes(left: Value, right: Value, end: Value, is_open: bool) -> Tensor | Array | bool:
    """Compare a value with `end`, which is one of the two sides; equality needs a closed end."""
    if is_open or is_unbounded(end):
        return left < right
    if isinstance(end, float):
        return left <= right
    # An array of ends may hold some infinite ones, which stay open.
    return (left <= right) & (left < math.inf) & (right > -math.inf)


def greater_than(bound: Value, name: str) -> Interval:
    """The numbers above `bound`, which is the value of the parameter called `name`."""
    shown = name if isinstance(bound, Tensor) or np.ndim(bound) else f"{name} ({bound})"
    return WordedInterval(bound, open_low=True, words=f"greater than {shown}")


real = Interval()
extended_real = Satisfying(lambda x: x <= math.inf, "a number, and not NaN")
positive = WordedInterval(0.0, open_low=True, words="positive")
nonnegative = WordedInterval(0.0, words="zero or positive")
unit_interval = WordedInterval(0.0, 1.0, words="between 0 and 1")
open_unit_interval = WordedInterval(
    0.0, 1.0, open_low=True, open_high=True, words="strictly between 0 and 1"
)
integers = WordedInterval(integer=True, words="a whole number")
nonnegative_integers = WordedInterval(0.0, integer=True, words="a whole number, zero or more")
