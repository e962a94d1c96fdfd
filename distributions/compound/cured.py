"""A lifetime that may never end."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from probgraph import ops
from probgraph.distributions.compound.family import Family, FamilyLike, Guess
from probgraph.distributions.compound.two_part import TwoPart
from probgraph.distributions.compound.wrapper import Wrapper
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.starting_values import Sample
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Interval, Traits, parameter, unit_interval

# A second start leaves nearly all the censored rows to the inner law's tail.
_FEW_CURED = 0.05


class Cured(Wrapper, TwoPart):
    """Infinite with probability `cured`; otherwise a draw from `distribution`.

    The survival function falls to `cured`, and not to zero. This is the mixture cure model of
    medicine, and the limited failure population of engineering. Its `mode` is that of the finite
    values.
    """

    cured: Field = parameter(unit_interval)
    traits = Traits(limits={("cured", 0.0): "its inner law"})

    @classmethod
    def of(cls, family: FamilyLike) -> Family:
        """The family of cure models around `family`, with its parameters and `cured`."""
        return cls._family({"distribution": family})

    @property
    def support(self) -> Interval:
        """From the start of the inner support up."""
        return replace(self.distribution._range, high=math.inf)

    @property
    def _share(self) -> Value:
        return self.cured

    @property
    def _laws(self) -> Sequence[Distribution]:
        return _Infinity(), self.distribution

    def _log_prob(self, x: Value) -> Value:
        return ops.log1p(-self.cured) + self.distribution.log_prob(x)

    def _log_cdf(self, x: Value) -> Value:
        return ops.log1p(-self.cured) + self.distribution.log_cdf(x)

    def _log_survival_function(self, x: Value) -> Value:
        cured, log_rest = self.cured, self.distribution.log_survival_function(x)
        failed = (cured - 1) * ops.expm1(log_rest)
        left = ops.log(cured + (1 - cured) * ops.exp(log_rest))
        # With none cured the rest may underflow. The last term is the slope in `cured` there.
        left = ops.guard(cured > 0, left, log_rest + ops.chain(cured, ops.expm1(-log_rest)))
        return ops.where(failed < 0.5, ops.log1p(-failed), left)

    def _log_cell_mass(self, lower: Value, upper: Value) -> Value:
        finite = ops.log1p(-self.cured) + self.distribution._log_interval_mass(lower, upper)
        return ops.where(upper == math.inf, self.log_survival_function(lower), finite)

    def _quantile(self, p: Value) -> Value:
        if self._has_atoms:  # Rescaling p would round it across a step.
            return super()._quantile(p)
        return self._inverse(p, (1 - p) - self.cured)

    def _inverse_survival_function(self, p: Value) -> Value:
        if self._has_atoms:
            return super()._inverse_survival_function(p)
        return self._inverse(1 - p, p - self.cured)

    def _inverse(self, below: Value, above: Value) -> Value:
        """The point with these finite masses on its two sides, from the smaller of them."""
        inner, finite = self.distribution, 1 - self.cured
        lower = inner.quantile(below / finite)
        upper = inner.inverse_survival_function(above / finite)
        return ops.where(above < 0, math.inf, ops.where(below < above, lower, upper))

    def _mode(self) -> Value:
        return self.distribution.mode()

    def _entropy(self) -> Value:
        is_nested = self.distribution._log_mass_at_infinity is not None
        return Wrapper._entropy(self) if is_nested else TwoPart._entropy(self)

    @classmethod
    def _guessed(cls, inner: Sequence[Guess], sample: Sample, **settings: Any) -> Self:
        return cls(inner[0](sample.where(sample.is_event)), sample.share(~sample.is_event))

    def _inner_data(self, data: Array) -> Array:
        # Those that never fail pile up where the study ends.
        earlier = data[data < data.max(initial=-np.inf)]
        return earlier if earlier.size else data

    def _alternative_starts(self, data: Array, rng: np.random.Generator) -> list[Self]:
        few = self._replace(cured=_FEW_CURED)._around(self.distribution._restarted(data))
        return [*(super()._alternative_starts(data, rng) or [self._restarted(data)]), few]


class _Infinity(Distribution):
    """All the mass at infinity."""

    support = Interval(math.inf, math.inf)

    @property
    def _log_mass_at_infinity(self) -> Value:
        return 0.0

    def _log_prob(self, x: Value) -> Value:
        return -math.inf

    _log_cdf = _log_prob

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return ops.zeros(shape) + math.inf

    def _mean(self) -> Value:
        return math.inf

    def _variance(self) -> Value:
        return 0.0

    _entropy = _variance
