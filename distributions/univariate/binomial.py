"""The binomial law."""

from collections.abc import Mapping
from typing import Self

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import LOGITS, PROBS, Listing, Range
from probgraph.distributions.univariate.counts import CountDistribution, once_per_count
from probgraph.distributions.univariate.guesses import success_rate
from probgraph.distributions.univariate.sampling import binomial_draw
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import (
    Field,
    Interval,
    OptionalField,
    Traits,
    alternative,
    nonnegative_integers,
    parameter,
    real,
    unit_interval,
)
from probgraph.special.chance import Chance
from probgraph.special.definition import with_expansion
from probgraph.special.densities import log_binomial_mass
from probgraph.special.incomplete import log_beta_tail


class Binomial(CountDistribution):
    """The number of successes in `total_count` trials that each succeed with probability `probs`.

    Pass exactly one of `probs` and `logits` = log(probs / (1 - probs)).

    Examples:
        >>> dist.Binomial(total_count=4, probs=0.5).prob([0, 1, 2]).round(4)
        array([0.0625, 0.25  , 0.375 ])
    """

    total_count: Field = parameter(nonnegative_integers, free=False)
    probs: OptionalField = parameter(unit_interval, default=None, kw_only=True)
    logits: OptionalField = alternative(real, to="probs", default=None, kw_only=True)
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"total_count": Range(1, 12, 200, wide=(2, 200)), "probs": PROBS, "logits": LOGITS},
        to_scipy=lambda stats, total_count, probs: stats.binom(total_count, probs),
        from_scipy={"binom": lambda n, p: Binomial(n, probs=p)},
    )

    @property
    def support(self) -> Interval:
        """The whole numbers from 0 to `total_count`."""
        return Interval(0.0, self.total_count, integer=True)

    @property
    def _chance(self) -> Chance:
        return Chance.of(self.probs, self.logits)

    @once_per_count
    def _log_prob(self, x: Value) -> Value:
        n, chance = self.total_count, self._chance

        def plain() -> Value:
            choices = ops.lgamma(n + 1) - ops.lgamma(x + 1) - ops.lgamma(n - x + 1)
            return choices + x * chance.logit + n * chance.log_q

        return with_expansion(log_binomial_mass(x, n - x, chance), plain)

    @once_per_count
    def _log_cdf(self, x: Value) -> Value:
        return log_binomial_cdf(x, self.total_count - x, self._chance)

    @once_per_count
    def _log_survival_function(self, x: Value) -> Value:
        return log_binomial_cdf(self.total_count - x - 1, x + 1, self._chance.opposite())

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return binomial_draw(self.total_count, self._chance, shape, source)

    def _mean(self) -> Value:
        return self.total_count * self._chance.p

    def _variance(self) -> Value:
        chance = self._chance
        return self.total_count * chance.p * chance.q

    def _mode(self) -> Value:
        return ops.minimum(ops.floor((self.total_count + 1) * self._chance.p), self.total_count)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The share of successes. The `total_count` must be known."""
        total_count = known_total_count(cls, known)
        return cls(total_count, probs=success_rate(data, total_count))


def log_binomial_cdf(successes: Value, failures: Value, chance: Chance) -> Value:
    """The log chance of at most that many successes in successes + failures trials."""
    tail = log_beta_tail(failures, successes + 1, chance.opposite())
    # The same value, but with a slope at p = 0, where the logit has none.
    return ops.where(successes == 0, failures * chance.log_q, tail)


def known_total_count(family: type[Distribution], known: Mapping[str, Value]) -> Value:
    """The number of trials, which no fit estimates."""
    if "total_count" not in known:
        raise ValueError(
            f"{family.__name__}: total_count is not estimated, so it must be given. "
            'Pass fixed={"total_count": ...}, or fit an instance.'
        )
    return known["total_count"]
