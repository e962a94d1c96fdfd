"""The geometric law."""

from typing import Self

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import LOGITS, Listing, Range
from probgraph.distributions.masking import unless
from probgraph.distributions.univariate.guesses import positive_mean
from probgraph.graph import Array, Value
from probgraph.graph.floats import NEGLIGIBLE
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import (
    Interval,
    OptionalField,
    Traits,
    alternative,
    nonnegative_integers,
    parameter,
    real,
)
from probgraph.special.chance import Chance

_POSSIBLE = Interval(0.0, 1.0, open_low=True)


class Geometric(Distribution):
    """The number of failures before a first success: the mass probs (1 - probs)^k at k >= 0.

    Pass exactly one of `probs` and `logits` = log(probs / (1 - probs)).
    """

    probs: OptionalField = parameter(_POSSIBLE, default=None, kw_only=True)
    logits: OptionalField = alternative(real, to="probs", default=None, kw_only=True)
    support = nonnegative_integers
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"probs": Range(0.02, 0.35, 0.98, wide=(1e-4, 0.8)), "logits": LOGITS},
        to_scipy=lambda stats, probs: stats.geom(probs, loc=-1),
    )

    @property
    def _chance(self) -> Chance:
        return Chance.of(self.probs, self.logits)

    def _log_prob(self, x: Value) -> Value:
        chance = self._chance
        return chance.log_p + ops.chain(x, chance.log_q)

    def _log_cdf(self, x: Value) -> Value:
        chance = self._chance
        survival = (x + 1) * chance.log_q
        # A tiny cdf is (x + 1) p, in which p may have underflowed.
        usual = special.log1mexp(survival)
        return unless(survival < -NEGLIGIBLE, usual, lambda: ops.log1p(x) + chance.log_p)

    def _log_survival_function(self, x: Value) -> Value:
        return (x + 1) * self._chance.log_q

    def _log_hazard(self, x: Value) -> Value:
        return self._chance.log_p

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        # The exact formula, but rounding may put it on the wrong side of a whole number.
        return ops.floor((ops.log(p) if upper else ops.log1p(-p)) / self._chance.log_q)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return ops.stop_gradient(ops.floor(ops.log(source.uniform(shape)) / self._chance.log_q))

    def _mean(self) -> Value:
        chance = self._chance
        return chance.q / chance.p

    def _variance(self) -> Value:
        return self._mean() / self._chance.p

    def _mode(self) -> Value:
        return 0.0

    def _entropy(self) -> Value:
        chance = self._chance
        return chance.entropy() / chance.p

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood, which matches the mean, kept below one."""
        return cls(probs=1 / (1 + positive_mean(data)))
