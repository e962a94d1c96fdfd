"""A law with extra mass at zero."""

import math
from collections.abc import Sequence

from probgraph import ops
from probgraph.distributions.compound.blend import Blend
from probgraph.distributions.compound.categorical import Categorical
from probgraph.distributions.compound.wrapper import Wrapper
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.interval_mass import is_atom
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import (
    Interval,
    OptionalField,
    Traits,
    alternative,
    parameter,
    part,
    real,
    unit_interval,
)
from probgraph.special.definition import with_expansion


class ZeroInflated(Wrapper, Blend):
    """Zero with probability `probs`, or sigmoid(`logits`); otherwise a draw from `distribution`.

    Around a continuous law, `log_prob` is the log mass of the atom at zero and a log density
    everywhere else, which is the likelihood of such data.
    """

    distribution: Distribution = part(Distribution)
    probs: OptionalField = parameter(unit_interval, default=None, kw_only=True)
    logits: OptionalField = alternative(real, to="probs", default=None, kw_only=True)
    traits = Traits(
        limits={("probs", 0.0): "its inner law", ("logits", -math.inf): "its inner law"}
    )

    @property
    def _laws(self) -> Sequence[Distribution]:
        return _Zero(), self.distribution

    @property
    def _weights(self) -> Categorical:
        if self.probs is not None:
            return Categorical._unchecked(probs=ops.stack([self.probs, 1 - self.probs], axis=-1))
        logits = ops.stack([self.logits, ops.zeros_like(self.logits)], axis=-1)
        return Categorical._unchecked(logits=logits)

    def _log_prob(self, x: Value) -> Value:
        inner = self.distribution
        log_prob = inner.log_prob(x)
        # At x = 0 this is the inner mass at zero, so the inner law is evaluated only once.
        own = (
            log_prob if inner._range.integer else ops.where(is_atom(inner, x), log_prob, -math.inf)
        )
        if self.probs is not None:
            rest, log_rest = 1 - self.probs, ops.log1p(-self.probs)
            at_zero = self._weights._log_average(ops.stack([ops.zeros_like(own), own], axis=-1))
        else:
            log_rest = ops.log_sigmoid(ops.negative(self.logits))
            rest = ops.exp(log_rest)
            at_zero = ops.logaddexp(ops.log_sigmoid(self.logits), log_rest + own)
        # Where zero is nearly certain, its logarithm comes from the chance of anything else.
        near_one = ops.log1p(rest * ops.expm1(own))
        careful = with_expansion(ops.where(at_zero > -0.5, near_one, at_zero), lambda: at_zero)
        return ops.where(x == 0, careful, log_rest + log_prob)

    def _inner_data(self, data: Array) -> Array:
        return data if self.distribution._has_atoms else data[data != 0]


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

    _variance = _mode = _mean
