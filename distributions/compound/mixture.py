"""A mixture of separately given laws."""

import numbers
from collections.abc import Sequence
from itertools import islice
from typing import Any, Self

import numpy as np

from probgraph.distributions.compound.categorical import Categorical
from probgraph.distributions.compound.clustering import clusterings
from probgraph.distributions.compound.components import are_interchangeable
from probgraph.distributions.compound.family import Family, FamilyLike, Guess
from probgraph.distributions.compound.fitted_mixture import FittedMixture
from probgraph.distributions.compound.mixture_same_family import MixtureSameFamily
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.starting_values import Sample
from probgraph.graph import Array, compatible
from probgraph.parameters import part

# The first few of the ways to split rows, which need no clustering.
_PLAIN_SPLITS = 3
# Each component is a graph of its own, and one step for more than this would take hours.
_MOST_COMPONENTS = 1000


class Mixture(FittedMixture):
    """A draw from `components[j]`, where j is a draw from the Categorical `cat`.

    The components may be of different families, and their batch shapes broadcast. Where one has
    an atom and another a density, `log_prob` is the log mass of the atom.

    Examples:
        >>> weights = dist.Categorical(probs=[0.75, 0.25])
        >>> float(dist.Mixture(weights, [dist.Normal(0.0, 1.0), dist.Gamma(8.0, 1.0)]).mean())
        2.0
        >>> result = pg.fit(dist.Mixture.of(dist.Poisson, 2), [0, 1, 2, 49, 50, 51])
        >>> print(f"{result.params['components.1.rate']:.1f}")
        50.0
    """

    cat: Categorical = part(Categorical)
    components: Sequence[Distribution] = part(Distribution, many=True)
    _takes_vectors = True

    @classmethod
    def of(cls, families: "FamilyLike | Sequence[FamilyLike]", count: int | None = None) -> Family:
        """The mixtures of a list of families, or of `count` laws of one family.

        The parameters are `cat.probs`, `components.0.*`, `components.1.*` and so on.
        """
        if isinstance(families, list | tuple):
            if count not in (None, len(families)):
                raise ValueError(
                    f"Mixture.of: count is {count!r}, but the list has {len(families)} families. "
                    "Leave count out."
                )
            return cls._family({"cat": Categorical, "components": families})
        if isinstance(count, bool) or not isinstance(count, numbers.Integral) or count < 1:
            raise ValueError(
                f"Mixture.of: count must be a whole number, 1 or more, but it is {count!r}. Write "
                "Mixture.of(dist.Normal, 2), or pass a list of families."
            )
        if count > _MOST_COMPONENTS:
            raise ValueError(
                f"Mixture.of: count is {count:,}, and the limit is {_MOST_COMPONENTS:,}. Use fewer "
                "components, or fit a dist.MixtureSameFamily with method=pg.Minibatch()."
            )
        return cls.of([families] * count)

    @classmethod
    def _guessed(cls, inner: Sequence[Guess], sample: Sample, **settings: Any) -> Self:
        """The likelier of the two splits of the rows by position, or the split by remoteness."""
        guesses, rows = inner[1:], sample.values.reshape(len(sample.values), -1)
        count, starts, errors = len(guesses), [], []
        for labels in islice(clusterings(rows, count, np.random.default_rng(0)), _PLAIN_SPLITS):
            shares = np.array([sample.share(labels == j) for j in range(count)])
            try:
                laws = [guess(sample.where(labels == j)) for j, guess in enumerate(guesses)]
            except ValueError as error:  # A family may suit only some of the rows.
                errors.append(error)
            else:
                starts.append(cls(Categorical(probs=shares / shares.sum()), laws))
        if not starts:
            raise errors[0]
        return max(starts, key=sample.score)

    @property
    def _weights(self) -> Categorical:
        return self.cat

    @property
    def _laws(self) -> Sequence[Distribution]:
        return self.components

    def _check(self) -> None:
        count = self.cat._count
        if not self.components or (isinstance(count, int) and count != len(self.components)):
            raise ValueError(
                f"Mixture: cat has {count} classes, but there are {len(self.components)} "
                "components. Give one weight to each."
            )
        shapes = [law.event_shape for law in self.components]
        if not all(compatible(shape, shapes[0]) for shape in shapes):
            raise ValueError(
                f"Mixture: components must have one event shape, but they have {shapes}."
            )

    def _separate(self) -> list[Distribution]:
        return list(self.components)

    def _assemble(self, weights: Categorical, laws: list[Distribution]) -> Self:
        return self._replace(cat=weights, components=laws)

    def _own_name(self, index: int, name: str) -> str:
        return f"components.{index}.{name}"

    def _improved_starts(self, data: Array, rng: np.random.Generator) -> list[Self]:
        is_plain = not any(self.components[0]._children())  # Only then do parameters stack.
        if not (self._separable and is_plain and are_interchangeable(self.components)):
            return []
        columns = zip(*(law._leaves() for law in self.components), strict=True)
        batch = self.components[0]._map(lambda _: np.array([x.value for x in next(columns)]))
        same = MixtureSameFamily(self.cat, batch)
        starts = same._improved_starts(data, rng)
        return [self if x is same else self._assemble(x._weights, x._separate()) for x in starts]
