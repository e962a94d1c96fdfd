"""What `fit` asks of a mixture: where else to start, how to order it, whether it has collapsed."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from probgraph.distributions.compound.categorical import Categorical
from probgraph.distributions.compound.clustering import clusterings, some_rows
from probgraph.distributions.compound.components import (
    collapsed,
    in_standard_order,
    kind_of,
    sorted_within_kinds,
)
from probgraph.distributions.compound.finite_mixture import FiniteMixture
from probgraph.distributions.distribution import Distribution
from probgraph.graph import Array


class FittedMixture(FiniteMixture):
    """A mixture whose components can be taken apart and put together again."""

    def _separate(self) -> list[Distribution]:
        """The components of a plain, unbatched mixture, one by one."""
        raise NotImplementedError

    def _assemble(self, weights: Categorical, laws: list[Distribution]) -> Self:
        """The inverse of `_separate`."""
        raise NotImplementedError

    def _own_name(self, index: int, name: str) -> str | None:
        """The full name of a component's parameter, or None if all components share it."""
        raise NotImplementedError

    def _titled_parts(self) -> Sequence[Distribution]:
        return self._laws

    @property
    def _extra_components(self) -> int:
        count = self._component_count()
        return count - 1 if isinstance(count, int) else 1

    def _alternative_starts(self, data: Array, rng: np.random.Generator) -> list[Self]:
        if not self._separable or len(laws := self._separate()) > len(data):
            return []
        data = some_rows(data, rng)
        starts, seen, kinds = [], set(), [kind_of(law) for law in laws]
        for labels in clusterings(data.reshape(len(data), -1), len(laws), rng):
            # Which group goes to which component matters only among those of different kinds.
            members = labels == np.arange(len(laws))[:, None]
            groups = sorted_within_kinds(kinds, [(first,) for first in members.argmax(axis=1)])
            key = np.argsort(groups)[labels].tobytes()
            if members.any(axis=1).all() and key not in seen:
                seen.add(key)
                starts.append(self._from_groups(data, members))
        return starts

    def _from_groups(self, data: Array, members: Array) -> Self:
        """Each component guessed from the rows that its row of `members` selects."""
        pairs = zip(self._separate(), members, strict=True)
        guesses = [law._restarted(data[own]) for law, own in pairs]
        return self._assemble(self._weights._with_shares(members.mean(axis=1)), guesses)

    def _ordered(self) -> Self:
        if not self._separable:
            return self
        laws = [law._ordered() for law in self._separate()]
        order = in_standard_order(laws)
        weights = self._weights._map(lambda leaf: np.asarray(leaf.value)[order])
        return self._assemble(weights, [laws[index] for index in order])

    def _collapse(self, data: Array) -> str | None:
        if not self._separable or len(data) == 0:
            return None
        found = collapsed(self._separate(), data, lambda: np.asarray(self.posterior_probs(data)))
        return next(filter(None, (self._own_name(index, name) for index, name in found)), None)
