"""What laws that modify one univariate law have in common."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from probgraph import ops
from probgraph.distributions.compound.base import Compound
from probgraph.distributions.compound.family import Guess
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.starting_values import Sample
from probgraph.graph import Array, Value
from probgraph.parameters import Constraint, OptionalField, extended_real, part, structure
from probgraph.parameters.constraint import Satisfying
from probgraph.parameters.fields import Nested, Numeric


def require_univariate(owner: Distribution, field: str, law: Distribution) -> None:
    if law.support.event_ndims:
        raise ValueError(
            f"{type(owner).__name__}: {field} must be univariate, but {type(law).__name__} has "
            f"event shape {law.event_shape}."
        )


class Wrapper(Compound):
    """A law made from one univariate `distribution`, to which it passes the fitter's questions.

    The inner parameters keep their names, unless the wrapper has one of those itself. They are
    then all under `distribution.`.
    """

    distribution: Distribution = part(Distribution, name="")

    def _check(self) -> None:
        require_univariate(self, "distribution", self.distribution)

    def _members(self, field: str, role: Nested) -> Iterator[tuple[str, object]]:
        return super()._members(
            field, role if role.name or self._is_flat else replace(role, name=field)
        )

    @cached_property
    def _is_flat(self) -> bool:
        own = {
            role.name for role in self._roles.values() if isinstance(role, Numeric) and role.name
        }
        return not own or own.isdisjoint(self.distribution._declared())

    def _inner_data(self, data: Array) -> Array:
        """The observations that say something about the inner law."""
        return data

    def _restarted(self, data: Array) -> Self:
        return self._around(self.distribution._restarted(self._inner_data(data)))

    def _alternative_starts(self, data: Array, rng: np.random.Generator) -> list[Self]:
        starts = self.distribution._alternative_starts(self._inner_data(data), rng)
        return [self._around(start) for start in starts]

    def _ordered(self) -> Self:
        return self._around(self.distribution._ordered())

    def _collapse(self, data: Array) -> str | None:
        name = self.distribution._collapse(self._inner_data(data))
        prefix, _, _ = next(self._children())
        return None if name is None else prefix + name

    def _around(self, inner: Distribution) -> Self:
        """The same wrapper around another law, or unchanged if that law does not suit it."""
        try:
            return self._replace(distribution=inner)
        except ValueError:
            return self


class CutOffWrapper(Wrapper):
    """A wrapper with the optional cut-offs `low` and `high`."""

    low: OptionalField = structure(extended_real, default=None)
    high: OptionalField = structure(extended_real, default=None)

    def _relations(self) -> dict[str, Constraint]:
        if (low := self.low) is None or self.high is None:
            return {}
        return {"high": Satisfying(lambda high: high >= low, "at least low")}

    @classmethod
    def _guessed(cls, inner: Sequence[Guess], sample: Sample, **settings: Any) -> Self:
        return cls(inner[0](sample), **settings)

    @property
    def _log_mass_at_infinity(self) -> Value | None:
        mass = self.distribution._log_mass_at_infinity
        if mass is None or self.high is None:
            return mass
        return ops.where(self.high == math.inf, mass, -math.inf)

    def _clip(self, x: Value) -> Value:
        """`x` moved between the cut-offs."""
        x = x if self.low is None else ops.maximum(x, self.low)
        return x if self.high is None else ops.minimum(x, self.high)
