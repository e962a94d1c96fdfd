"""Two laws on sets that do not overlap, each with its share of the mass."""

import numpy as np

from probgraph import ops
from probgraph.distributions.compound.blend import Blend
from probgraph.distributions.compound.categorical import Categorical
from probgraph.distributions.distribution import Distribution
from probgraph.graph import Tensor, Value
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


def either(is_first: Value, share: Value, first: Value, second: Value) -> Value:
    """A partition's log density, from that of each law at a point of its own or at its edge.

    Unlike `where`, a sum lets the fitter see the edges of both supports.
    """
    chosen = ops.cast(is_first, np.float64)
    chance = Chance.of(share)
    first, second = chance.log_p + first, chance.log_q + second
    return ops.chain(chosen, first) + ops.chain(1 - chosen, second)


def zero_or(law: Distribution, zero: Value, x: Value) -> Value:
    """The log density of an atom at zero, beside a law that has none there."""
    low = law._range.low
    # The zeros must not seem to the fitter to lie beyond an edge that it can move. Among counts
    # they are moved into the support, which keeps them on the specialised plan.
    inside = ops.where(x == 0, low, x) if isinstance(low, Tensor) or law._range.integer else x
    return either(x == 0, zero, 0.0, law.log_prob(inside))
