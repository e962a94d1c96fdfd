"""The base class of laws that are built from other laws."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

from probgraph import ops, special
from probgraph.distributions.compound.family import Family, FamilyLike, Guess, checked_part
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.starting_values import Sample
from probgraph.graph import Array, Value, ValueLike
from probgraph.graph.floats import LARGEST
from probgraph.parameters import construction
from probgraph.parameters.fields import Nested, Numeric
from probgraph.parameters.values import all_true


class Compound(Distribution):
    """A law that is built from others, and so can make a family from theirs."""

    _takes_vectors: ClassVar[bool] = False

    @classmethod
    def _guessed(cls, inner: Sequence[Guess], sample: Sample, **settings: Any) -> Self:
        """A start for a fit, given a way to guess each part and the arguments of `.of`."""
        raise NotImplementedError

    @classmethod
    def _defaults(cls, inner: Mapping[str, FamilyLike], **settings: Any) -> dict[str, Value]:
        """The values of those parameters that `settings` decide, given the families by prefix."""
        return {}

    @classmethod
    def _own_parameters(cls) -> dict[str, Numeric]:
        """What its families add to the parameters of their parts."""
        return cls._declarations()

    @classmethod
    def _family(cls, parts: Mapping[str, Any], **settings: "ValueLike | None") -> Family:
        """The family whose `parts` are families or lists of them, by field."""
        checked: dict[str, Any] = {}
        for field, role in cls._roles.items():
            owner, given = f"{cls.__name__}.of", parts.get(field, settings.get(field))
            if isinstance(role, Nested):
                checked[field] = checked_part(given, role, owner)
            elif field in settings and not (given is None and role.optional):
                checked[field] = construction.numeric_field(given, role, owner, field, check=True)
        own = {field: checked.pop(field) for field in parts}
        family = Family(cls, own, checked)
        if family._is_multivariate() and not cls._takes_vectors:
            raise ValueError(f"{family!r}: the families must be univariate.")
        return family

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The class alone has no guess: fit a family that `.of` has made, or an instance."""
        raise ValueError(
            f"{cls.__name__} does not say which laws it is made of. Fit an instance, whose values "
            f"are the start{f', or a family from {cls.__name__}.of(...)' * hasattr(cls, 'of')}."
        )

    @property
    def _separable(self) -> bool:
        """Whether it is one plain law, whose parts can be guessed, sorted and judged one by one."""
        return not self._symbolic and self.batch_shape == ()

    # A part may be defective, with mass at infinity that quadrature over the density would miss.

    def _mean(self) -> Value:
        return self._unless_infinite(super()._mean)

    def _variance(self) -> Value:
        return self._unless_infinite(super()._variance)

    def _mode(self) -> Value:
        return super()._mode() if self._is_finite else self._finite_part("mode").mode()

    def _entropy(self) -> Value:
        if self._is_finite or (log_never := self._log_mass_at_infinity) is None:
            return super()._entropy()
        log_ever, within = special.log1mexp(log_never), self._finite_part("entropy").entropy()
        finite = ops.chain(ops.exp(log_ever), within - log_ever)
        return finite - ops.chain(ops.exp(log_never), log_never)

    @property
    def _is_finite(self) -> bool:
        mass = self._log_mass_at_infinity
        return mass is None or all_true(mass == -math.inf)

    def _unless_infinite(self, moment: Callable[[], Value]) -> Value:
        if (mass := self._log_mass_at_infinity) is None:
            return moment()
        return (
            math.inf
            if all_true(mass > -math.inf)
            else ops.where(mass > -math.inf, math.inf, moment())
        )

    def _finite_part(self, quantity: str) -> Distribution:
        # Truncated is itself such a law.
        from probgraph.distributions.compound.truncated import Truncated

        return Truncated._unchecked(distribution=self._plain(quantity), high=LARGEST)
