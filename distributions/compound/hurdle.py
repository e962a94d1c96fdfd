"""A law that is zero or else positive."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from probgraph import ops
from probgraph.distributions.compound.family import Family, FamilyLike, Guess
from probgraph.distributions.compound.truncated import given_above, require_mass
from probgraph.distributions.compound.two_part import ALWAYS_ZERO, TwoPart, zero_or
from probgraph.distributions.compound.wrapper import Wrapper
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.starting_values import Sample
from probgraph.graph import Array, Value
from probgraph.parameters import Field, parameter, unit_interval
from probgraph.parameters.values import all_true


class Hurdle(Wrapper, TwoPart):
    """Zero with probability `zero`; otherwise a draw X from `distribution`, given X > 0.

    Around a continuous law, `log_prob` is the log mass of the atom at zero and a log density
    everywhere else.
    """

    zero: Field = parameter(unit_interval)

    @classmethod
    def of(cls, family: FamilyLike) -> Family:
        """The family of hurdle laws around `family`, with its parameters and `zero`."""
        return cls._family({"distribution": family})

    def _check(self) -> None:
        super()._check()
        if self._positive is not self.distribution:
            require_mass(self, "distribution", "above 0", lambda x: x.log_survival_function(0.0))

    @property
    def _share(self) -> Value:
        return self.zero

    @property
    def _laws(self) -> Sequence[Distribution]:
        return ALWAYS_ZERO, self._positive

    @property
    def _positive(self) -> Distribution:
        inner = self.distribution
        low = inner._range.low
        is_positive = all_true(low > 0 if inner._has_atoms else low >= 0)
        return inner if is_positive else given_above(inner, 0.0)

    def _log_prob(self, x: Value) -> Value:
        return zero_or(self._positive, self.zero, x)

    def _log_survival_function(self, x: Value) -> Value:
        return ops.log1p(-self.zero) + self._positive.log_survival_function(x)

    def _mean(self) -> Value:
        inner = self.distribution
        if self._positive is inner or not all_true(inner._range.low >= 0):
            return super()._mean()
        # The inner law loses only its zeros, which add nothing to its mean.
        return ops.chain(1 - self.zero, inner.mean() / inner.survival_function(0.0))

    @classmethod
    def _guessed(cls, inner: Sequence[Guess], sample: Sample, **settings: Any) -> Self:
        return cls(inner[0](sample.where(sample.values > 0)), sample.share(sample.values == 0))

    def _inner_data(self, data: Array) -> Array:
        return data[data > 0] if np.any(data > 0) else data
