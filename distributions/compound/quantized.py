"""A law rounded up to the integers."""

import math

from probgraph import ops
from probgraph.distributions.compound.family import Family, FamilyLike
from probgraph.distributions.compound.wrapper import CutOffWrapper
from probgraph.distributions.masking import unless
from probgraph.distributions.numerical import quantiles
from probgraph.graph import Array, Value, ValueLike
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Interval, OptionalField, structure
from probgraph.parameters.constraint import Satisfying

# From here on x - 1 is not a float, and the mass of a cell is the density.
_LARGEST_EXACT = 2.0**53

_whole_low = Satisfying(lambda x: (ops.floor(x) == x) & (x < math.inf), "a whole number or -inf")
_whole_high = Satisfying(lambda x: (ops.floor(x) == x) & (x > -math.inf), "a whole number or inf")


class QuantizedDistribution(CutOffWrapper):
    """The law of Y = clip(ceil(X), low, high), for any univariate `distribution` of X.

    Each integer j has the mass P[j - 1 < X <= j], and `low` and `high` gather the tails beyond
    them; None means no cut-off. For data rounded to the nearest integer, X + 0.5 is the
    quantity that was measured.

    Examples:
        >>> dist.QuantizedDistribution(dist.Uniform(0.0, 2.5)).prob([1, 2, 3]).round(3)
        array([0.4, 0.4, 0.2])
    """

    low: OptionalField = structure(_whole_low, default=None)
    high: OptionalField = structure(_whole_high, default=None)

    @classmethod
    def of(
        cls, family: FamilyLike, low: "ValueLike | None" = None, high: "ValueLike | None" = None
    ) -> Family:
        """The family of quantized laws of `family`, which has the same parameters."""
        return cls._family({"distribution": family}, low=low, high=high)

    @property
    def support(self) -> Interval:
        """The integers that rounding can reach, between the cut-offs."""
        inner = self.distribution._range
        first = ops.ceil(inner.low) if self.distribution._has_atoms else ops.floor(inner.low) + 1
        return Interval(self._clip(first), self._clip(ops.ceil(inner.high)), integer=True)

    def _edge(self, y: Value) -> Value:
        """The point t for which Y <= y means X <= t, for a whole number y."""
        edge = y if self.high is None else ops.where(y >= self.high, math.inf, y)
        return edge if self.low is None else ops.where(y < self.low, -math.inf, edge)

    def _log_prob(self, x: Value) -> Value:
        inner = self.distribution
        lower = x - 1 if self.low is None else ops.where(x <= self.low, -math.inf, x - 1)
        upper = x if self.high is None else ops.where(x >= self.high, math.inf, x)
        mass = inner._log_interval_mass(lower, upper)

        def beyond_floats() -> Value:
            is_tail = (lower == -math.inf) | (upper == math.inf)
            return ops.where(is_tail, mass, inner.log_prob(x))

        return unless(ops.abs(x) < _LARGEST_EXACT, mass, beyond_floats)

    def _log_cdf(self, x: Value) -> Value:
        return self.distribution.log_cdf(x)

    def _log_survival_function(self, x: Value) -> Value:
        return self.distribution.log_survival_function(x)

    def _cdf(self, x: Value) -> Value:
        return self.distribution.cdf(x)

    def _survival_function(self, x: Value) -> Value:
        return self.distribution.survival_function(x)

    def _log_cell_mass(self, lower: Value, upper: Value) -> Value:
        edges = self._edge(ops.floor(lower)), self._edge(ops.floor(upper))
        return self.distribution._log_interval_mass(*edges)

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value | None:
        guess = quantiles.rough(self.distribution, p, upper=upper)
        return None if guess is None else self._round(guess)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return self._round(self.distribution._sample(shape, source))

    def _round(self, x: Value) -> Value:
        # Clipping to the support also mends a draw that underflowed onto its open end.
        support = self.support
        return ops.clip_by_value(ops.ceil(x), support.low, support.high) + 0.0

    def _mode_candidates(self) -> list[Value]:
        return [self._round(point) for point in self.distribution._mode_candidates()]

    def _collapse(self, data: Array) -> None:
        """Masses are at most one, so no component can make the likelihood unbounded."""
