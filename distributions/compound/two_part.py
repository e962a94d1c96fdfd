"""Two laws on sets that do not overlap, each with its share of the mass."""

import numpy as np

from probgraph import ops
from probgraph.distributions.compound.categorical import Categorical
from probgraph.distributions.compound.finite_mixture import FiniteMixture
from probgraph.distributions.distribution import Distribution
from probgraph.graph import Tensor, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Interval
from probgraph.special.chance import Chance


class TwoPart(FiniteMixture):
    """A mixture of two laws, of which only one can give any value."""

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


def two_part_log_prob(is_first: Value, share: Value, first: Value, second: Value) -> Value:
    """A two-part law's log density, from that of each law at a point of its own or at its edge.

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
    return two_part_log_prob(x == 0, zero, 0.0, law.log_prob(inside))


class _Zero(Distribution):
    """All the mass at zero."""

    support = Interval(0.0, 0.0, integer=True)

    def _log_prob(self, x: Value) -> Value:
        return 0.0

    def _log_cdf(self, x: Value) -> Value:
        return 0.0

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return ops.zeros(shape)

    def _mean(self) -> Value:
        return 0.0

    _variance = _mode = _entropy = _mean


ALWAYS_ZERO = _Zero()
