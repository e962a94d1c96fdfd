"""The first of several independent risks."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from typing import Any, Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.compound.base import Compound
from probgraph.distributions.compound.components import collapsed, in_standard_order
from probgraph.distributions.compound.family import Family, FamilyLike, Guess
from probgraph.distributions.compound.wrapper import require_univariate
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.interval_mass import is_atom
from probgraph.distributions.log_odds import TailsFromOdds
from probgraph.distributions.numerical import quantiles
from probgraph.distributions.starting_values import Sample
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Interval, Traits, part
from probgraph.parameters.interval import is_unbounded

# In a start, each risk accounts for this share of the values that the one before it does.
_LATER_SHARES = (0.9, 0.5, 0.15)
# A risk has vanished if it strikes as seldom as the second while all but the first share fail.
_LATE, _VANISHED = 1e-3, 1e-6


class Minimum(Compound, TailsFromOdds):
    """The least of independent draws from `components`: competing risks, or a series system.

    Its survival function is the product of theirs. They are univariate, and their batch shapes
    broadcast.
    """

    components: Sequence[Distribution] = part(Distribution, many=True)

    @classmethod
    def of(cls, families: Sequence[FamilyLike]) -> Family:
        """The family with the parameters `components.0.*`, `components.1.*` and so on."""
        return cls._family({"components": families})

    def _check(self) -> None:
        if not self.components:
            raise ValueError("Minimum: components is empty. Pass at least one law.")
        for law in self.components:
            require_univariate(self, "components", law)

    @property
    def support(self) -> Interval:
        """From the first start of the components' supports to the first end."""
        ranges = [law._range for law in self.components]
        lows = [each.low for each in ranges]
        highs = [each.high for each in ranges if not is_unbounded(each.high)]
        return Interval(
            -math.inf if any(map(is_unbounded, lows)) else reduce(ops.minimum, lows),
            reduce(ops.minimum, highs) if highs else math.inf,
            open_low=all(each.open_low for each in ranges),
            open_high=all(each.open_high for each in ranges if not is_unbounded(each.high)),
            integer=all(each.integer for each in ranges),
        )

    @property
    def _has_atoms(self) -> bool:
        return any(law._has_atoms for law in self.components)

    @property
    def _log_mass_at_infinity(self) -> Value | None:
        masses = [
            mass for law in self.components if (mass := law._log_mass_at_infinity) is not None
        ]
        return _total(masses) if len(masses) == len(self.components) else None

    def _causes(self, x: Value) -> list[Value]:
        """For each risk, the log density or mass of its being the first to strike, at `x`."""
        laws = self.components
        own = [law.log_prob(x) for law in laws]
        after = [law.log_survival_function(x) for law in laws]
        terms = _first(own, after, [law._log_at_least(x) for law in laws])
        if self._range.integer or not self._has_atoms:
            return terms
        # A density cannot be added to a mass: where there is an atom, only atoms count.
        atoms = [is_atom(law, x) for law in laws]
        is_dense = ops.logical_not(reduce(ops.logical_or, atoms))
        pairs = zip(atoms, terms, strict=True)
        return [ops.where(ops.logical_or(atom, is_dense), term, -math.inf) for atom, term in pairs]

    def _log_prob(self, x: Value) -> Value:
        return _log_sum(self._causes(x))

    def _log_survival_function(self, x: Value) -> Value:
        return _total([law.log_survival_function(x) for law in self.components])

    def _log_odds(self, x: Value) -> Value:
        after = [law.log_survival_function(x) for law in self.components]
        below = _first([law.log_cdf(x) for law in self.components], after, [0.0] * len(after))
        return _log_sum(below) - _total(after)

    def _log_hazard(self, x: Value) -> Value:
        if self._has_atoms and not self._range.integer:
            return super()._log_hazard(x)
        hazards: list[Value] = [law.log_hazard(x) for law in self.components]
        if self._has_atoms:
            spared = [special.log1mexp(ops.minimum(each, 0.0)) for each in hazards]
            hazards = _first(hazards, spared, [0.0] * len(hazards))
        return _log_sum(hazards)

    def _log_cell_mass(self, lower: Value, upper: Value) -> Value:
        laws = self.components
        after, before = ([law.log_survival_function(x) for law in laws] for x in (upper, lower))
        return _log_sum(
            _first([law._log_interval_mass(lower, upper) for law in laws], after, before)
        )

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value | None:
        guesses = [quantiles.rough(law, p, upper=upper) for law in self.components]
        known = [each for each in guesses if each is not None]
        return reduce(ops.minimum, known) if known else None

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return reduce(ops.minimum, [law._sample(shape, source) for law in self.components])

    def _mode_candidates(self) -> list[Value]:
        return [point for law in self.components for point in law._mode_candidates()]

    @property
    def _extra_components(self) -> int:
        return len(self.components) - 1

    def _traits_of_fit(self, free: Collection[str]) -> Traits:
        late = self.inverse_survival_function(_LATE)
        limits = {
            (f"components.{index}.{name}", end): "one without that risk"
            for index, law in enumerate(self.components)
            if np.all(law.cdf(late) < _VANISHED)
            for name in law.parameters
            for end in (-math.inf, 0.0, math.inf)
        }
        return Traits(limits=limits)

    @classmethod
    def _guessed(cls, inner: Sequence[Guess], sample: Sample, **settings: Any) -> Self:
        events = sample.where(sample.is_event)
        cuts = _cuts(events.values, len(inner), _LATER_SHARES[1])
        return cls([f(events.where(events.values >= x)) for f, x in zip(inner, cuts, strict=True)])

    def _staggered(self, data: Array, share: float) -> Iterator[Self]:
        """Starts in which one risk accounts for all the values, and the next for the later ones."""
        laws, values = self.components, np.unique(data)
        cuts = _cuts(values, len(laws), share)
        for turn in range(len(laws) if len({law._title for law in laws}) > 1 else 1):
            pairs = zip(laws, np.roll(cuts, turn), strict=True)
            yield self._replace(
                components=[law._restarted(values[values >= x]) for law, x in pairs]
            )

    def _restarted(self, data: Array) -> Self:
        return next(self._staggered(data, _LATER_SHARES[1]))

    def _alternative_starts(self, data: Array, rng: np.random.Generator) -> list[Self]:
        if not self._separable or not data.size:
            return []
        return [start for share in _LATER_SHARES for start in self._staggered(data, share)]

    def _ordered(self) -> Self:
        if not self._separable:
            return self
        laws = [law._ordered() for law in self.components]
        return self._replace(components=[laws[index] for index in in_standard_order(laws)])

    def _collapse(self, data: Array) -> str | None:
        if not self._separable or not data.size:
            return None

        def shares() -> Array:
            causes = self._causes(data)
            total = _log_sum(causes)
            return np.stack([np.exp(np.asarray(x - total)) for x in causes], axis=-1)

        found = collapsed(self.components, data, shares)
        return next((f"components.{index}.{name}" for index, name in found), None)


def _first(own: Sequence[Value], after: Sequence[Value], before: Sequence[Value]) -> list[Value]:
    """For each risk, the log chance that the least draw is in a set, and no earlier risk's is.

    The arguments hold each risk's log mass in the set, beyond it, and from its start on. Unlike a
    difference of two products of tails, the sum of these terms cannot cancel.
    """
    return [_total([*after[:j], own[j], *before[j + 1 :]]) for j in range(len(own))]


def _total(terms: Sequence[Value]) -> Value:
    return reduce(ops.add, terms)


def _log_sum(terms: Sequence[Value]) -> Value:
    return reduce(ops.logaddexp, terms)


def _cuts(values: Array, count: int, share: float) -> Array:
    """The points above which lie all the values, that share of them, its square, and so on."""
    return np.asarray(np.quantile(values, 1 - share ** np.arange(count), method="lower"))
