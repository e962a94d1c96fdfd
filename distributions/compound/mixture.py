"""A mixture of separately given laws."""

from collections.abc import Sequence
from typing import Self

from probgraph.distributions.compound.categorical import Categorical
from probgraph.distributions.compound.fitted_mixture import FittedMixture
from probgraph.distributions.distribution import Distribution
from probgraph.graph import compatible
from probgraph.parameters import part


class Mixture(FittedMixture):
    """A draw from `components[j]`, where j is a draw from the Categorical `cat`.

    The components may be of different families, and their batch shapes broadcast. Where one has
    an atom and another a density, `log_prob` is the log mass of the atom.
    """

    cat: Categorical = part(Categorical)
    components: Sequence[Distribution] = part(Distribution, many=True)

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
