"""The Bernoulli law."""

from typing import Self

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import LOGITS, PROBS, Listing
from probgraph.distributions.univariate.guesses import success_rate
from probgraph.graph import Array, Value
from probgraph.parameters import (
    Interval,
    OptionalField,
    Traits,
    alternative,
    parameter,
    real,
    unit_interval,
)
from probgraph.special.chance import Chance


class Bernoulli(Distribution):
    """The law that gives 1 with probability `probs`, and 0 otherwise.

    Pass exactly one of `probs` and `logits` = log(probs / (1 - probs)).
    """

    probs: OptionalField = parameter(unit_interval, default=None, kw_only=True)
    logits: OptionalField = alternative(real, to="probs", default=None, kw_only=True)
    support = Interval(0.0, 1.0, integer=True)
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"probs": PROBS, "logits": LOGITS},
        to_scipy=lambda stats, probs: stats.bernoulli(probs),
        from_scipy={"bernoulli": lambda p: Bernoulli(probs=p)},
    )

    @property
    def _chance(self) -> Chance:
        return Chance.of(self.probs, self.logits)

    def _log_prob(self, x: Value) -> Value:
        if self.logits is not None:
            return -ops.softplus((1 - 2 * x) * self.logits)
        chance = self._chance
        return ops.chain(x, chance.log_p) + ops.chain(1 - x, chance.log_q)

    # Zero is the only point at which the tails are not 0 or 1.

    def _cdf(self, x: Value) -> Value:
        return self._chance.q

    def _survival_function(self, x: Value) -> Value:
        return self._chance.p

    def _log_cdf(self, x: Value) -> Value:
        return self._chance.log_q

    def _log_survival_function(self, x: Value) -> Value:
        return self._chance.log_p

    def _quantile(self, p: Value) -> Value:
        return ops.where(p <= self._chance.q, 0.0, 1.0)

    def _inverse_survival_function(self, p: Value) -> Value:
        return ops.where(p >= self._chance.p, 0.0, 1.0)

    def _mean(self) -> Value:
        return self._chance.p

    def _variance(self) -> Value:
        chance = self._chance
        return chance.p * chance.q

    def _mode(self) -> Value:
        return ops.where(self._chance.logit > 0, 1.0, 0.0)

    def _entropy(self) -> Value:
        return self._chance.entropy()

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The share of ones."""
        return cls(probs=success_rate(data, 1.0))
