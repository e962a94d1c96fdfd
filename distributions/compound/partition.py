"""Two laws on sets that do not overlap, each with its share of the mass."""

from probgraph import ops
from probgraph.distributions.compound.blend import Blend
from probgraph.distributions.compound.categorical import Categorical
from probgraph.graph import Value
from probgraph.special.chance import Chance


class Partition(Blend):
    """A blend of two laws, of which only one can give any value."""

    @property
    def _share(self) -> Value:
        """The probability of the first law."""
        raise NotImplementedError

    @property
    def _weights(self) -> Categorical:
        return Categorical._unchecked(probs=ops.stack([self._share, 1 - self._share], axis=-1))

    def _entropy(self) -> Value:
        within = self._average(self._each(lambda law: law.entropy()))
        return Chance.of(self._share).entropy() + within
