"""One law up to a threshold, and another beyond it."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.compound.family import Family, FamilyLike, Guess, member
from probgraph.distributions.compound.truncated import Truncated, given_above, require_mass
from probgraph.distributions.compound.two_part import TwoPart, two_part_log_prob
from probgraph.distributions.compound.wrapper import require_univariate
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.starting_values import Sample
from probgraph.graph import Array, Value, ValueLike
from probgraph.parameters import Field, parameter, part, real, structure, unit_interval

# For each part, the end of its support that faces the threshold.
_ENDS = {"below.": "high", "above.": "low"}


class Spliced(TwoPart):
    """With probability `weight`, a draw from `below` given X <= at; otherwise one from `above`
    given X > at.

    The density may jump at the threshold. A fit holds a parameter that is the end of its law's
    support and equals `at`, as the scale of a Pareto tail does.
    """

    below: Distribution = part(Distribution)
    above: Distribution = part(Distribution)
    at: Field = structure(real)
    weight: Field = parameter(unit_interval)

    @classmethod
    def of(cls, below: FamilyLike, above: FamilyLike, at: ValueLike) -> Family:
        """The family with the parameters `below.*`, `above.*` and `weight`.

        One that is the end of its law's support at the threshold is `at`, unless it is given.
        """
        return cls._family({"below": below, "above": above}, at=at)

    def _check(self) -> None:
        for field in ("below", "above"):
            require_univariate(self, field, getattr(self, field))
        if not self._symbolic:
            at = self.at
            require_mass(self, "below", f"up to at={at}", lambda law: law.log_cdf(at))
            require_mass(
                self, "above", f"beyond at={at}", lambda law: law.log_survival_function(at)
            )

    @property
    def _share(self) -> Value:
        return self.weight

    @property
    def _laws(self) -> Sequence[Distribution]:
        body = Truncated._unchecked(distribution=self.below, high=self.at)
        return body, given_above(self.above, self.at)

    def _log_probs(self, x: Value) -> Value:
        # Both densities reach the threshold, which belongs to the first.
        sides = ops.stack([x <= self.at, x > self.at], axis=-1)
        densities: Value = ops.where(sides, self._each(lambda law, x: law.log_prob(x), x), -np.inf)
        return densities

    def _log_prob(self, x: Value) -> Value:
        body, tail = self._laws
        first = body.log_prob(ops.where(x <= self.at, x, body._range.high))
        second = tail.log_prob(ops.where(x > self.at, x, tail._range.low))
        return two_part_log_prob(x <= self.at, self.weight, first, second)

    def _log_outer_tail(self, x: Value) -> Value:
        """The log mass of the side of `x` that faces away from the threshold."""
        at, before, beyond = self.at, self.below.log_cdf, self.above.log_survival_function
        first = ops.log(self.weight) + (before(ops.minimum(x, at)) - before(at))
        second = ops.log1p(-self.weight) + (beyond(ops.maximum(x, at)) - beyond(at))
        return ops.where(x <= at, first, second)

    def _log_cdf(self, x: Value) -> Value:
        tail = self._log_outer_tail(x)
        return ops.where(x <= self.at, tail, special.log1mexp(tail))

    def _log_survival_function(self, x: Value) -> Value:
        tail = self._log_outer_tail(x)
        return ops.where(x <= self.at, special.log1mexp(tail), tail)

    def _breakpoints(self) -> list[Value]:
        return [*super()._breakpoints(), self.at]

    def _mode_candidates(self) -> list[Value]:
        return [*super()._mode_candidates(), self.at, np.nextafter(np.asarray(self.at), np.inf)]

    def _redundant(self, fixed: Collection[str]) -> list[str]:
        return [
            prefix + name
            for prefix, law in zip(_ENDS, (self.below, self.above), strict=True)
            for name in _at_end(law, _ENDS[prefix])
            if np.asarray(law.parameters[name] == self.at).all()
        ]

    @classmethod
    def _defaults(cls, inner: Mapping[str, FamilyLike], **settings: Any) -> dict[str, Value]:
        return {
            prefix + name: settings["at"]
            for prefix, family in inner.items()
            for law in _example(family)
            for name in _at_end(law, _ENDS[prefix])
        }

    @classmethod
    def _guessed(cls, inner: Sequence[Guess], sample: Sample, **settings: Any) -> Self:
        at = settings["at"]
        is_low = sample.values <= np.mean(at)
        if is_low.all() or not is_low.any():
            raise ValueError(
                f"Spliced: the data run from {sample.values.min()} to {sample.values.max()}, so "
                f"all are on one side of at={at}. Move it, or fit that side's family alone."
            )
        below, above = inner[0](sample.where(is_low)), inner[1](sample.where(~is_low))
        return cls(below, above, at, sample.share(is_low))

    def _sides(self, data: Array) -> list[tuple[str, Distribution, Array]]:
        """Each part that has some of the data, between its field and those data."""
        is_low = data <= np.mean(np.asarray(self.at))
        sides = ("below", self.below, data[is_low]), ("above", self.above, data[~is_low])
        return [side for side in sides if side[2].size]

    def _restarted(self, data: Array) -> Self:
        with suppress(ValueError):
            guesses: Any = {field: law._restarted(own) for field, law, own in self._sides(data)}
            return self._replace(**guesses)
        return self

    def _alternative_starts(self, data: Array, rng: np.random.Generator) -> list[Self]:
        starts = []
        for field, law, own in self._sides(data):
            for start in law._alternative_starts(own, rng):
                with suppress(ValueError):
                    starts.append(self._replace(check=True, **{field: start}))
        return starts

    def _ordered(self) -> Self:
        return self._replace(below=self.below._ordered(), above=self.above._ordered())

    def _collapse(self, data: Array) -> str | None:
        found = ((field, law._collapse(own)) for field, law, own in self._sides(data))
        return next((f"{field}.{name}" for field, name in found if name), None)


def _at_end(law: Distribution, side: str) -> list[str]:
    """The free parameters that are the "low" or the "high" end of a plain law's support."""

    def is_end(name: str, value: Value) -> bool:
        # Another parameter may have the same value by chance, but the end would not follow it.
        moved = np.nextafter(np.asarray(value), np.inf)
        with suppress(ValueError):
            return bool(np.all(getattr(law.with_parameters({name: moved})._range, side) == moved))
        return False

    return [
        name for name, (value, _, free) in law._declared().items() if free and is_end(name, value)
    ]


def _example(family: FamilyLike) -> list[Distribution]:
    """Some member of a family of single numbers, if rising values of its parameters give one."""
    roles = enumerate(family._declarations().items(), start=1)
    with suppress(TypeError, ValueError):
        return [member(family, {k: x.constraint.constrain(j / 4) for j, (k, x) in roles})]
    return []
