"""The negative binomial law."""

from math import inf
from typing import TYPE_CHECKING, ClassVar, Self

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import LOGITS, Listing, Range
from probgraph.distributions.starting_values import LEAST_MARGIN
from probgraph.distributions.univariate.binomial import log_binomial_cdf
from probgraph.distributions.univariate.counts import CountDistribution, once_per_count
from probgraph.distributions.univariate.guesses import mean_and_deviation, positive_mean, typical
from probgraph.distributions.univariate.sampling import log_gamma_draw, poisson_draw
from probgraph.graph import Array, Value, ValueLike
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import (
    Field,
    Interval,
    OptionalField,
    Traits,
    alternative,
    nonnegative_integers,
    parameter,
    positive,
    real,
    renamed,
)
from probgraph.special.chance import Chance
from probgraph.special.definition import with_expansion
from probgraph.special.densities import log_binomial_mass, log_negative_binomial_mass
from probgraph.special.incomplete import gamma_quantile, log_beta_tail
from probgraph.special.logarithms import log_product

_UNCERTAIN = Interval(0.0, 1.0, open_high=True)


class NegativeBinomial(CountDistribution):
    """The number of successes before `total_count` failures, which may be any positive number.

    The mass at k is C(k + total_count - 1, k) probs^k (1 - probs)^total_count. Pass exactly one of
    `probs` and `logits` = log(probs / (1 - probs)). SciPy's `nbinom` takes 1 - probs.
    """

    total_count: Field = parameter(positive)
    probs: OptionalField = parameter(_UNCERTAIN, default=None, kw_only=True)
    logits: OptionalField = alternative(real, to="probs", default=None, kw_only=True)
    support = nonnegative_integers
    traits = Traits(limits={("total_count", inf): "Poisson"})
    _listing = Listing(
        {
            "total_count": Range(0.5, 4.5, 40, wide=(0.3, 30)),
            "probs": Range(0.02, 0.35, 0.98, wide=(0.2, 0.98)),
            "logits": LOGITS,
        },
        to_scipy=lambda stats, total_count, probs: stats.nbinom(total_count, 1 - probs),
        from_scipy={"nbinom": lambda n, p: NegativeBinomial(n, probs=1 - p)},
    )

    @staticmethod
    def from_mean_dispersion(mean: ValueLike, dispersion: ValueLike) -> "NegativeBinomial":
        """The law with that mean and the variance mean + dispersion mean^2.

        Its `parameters` are `mean` and `dispersion`.

        Examples:
            >>> law = dist.NegativeBinomial.from_mean_dispersion(mean=6.0, dispersion=0.5)
            >>> print(law.mean(), law.variance().round(1))
            6.0 24.0
        """
        return NegativeBinomialByMean(mean, dispersion)

    @property
    def _chance(self) -> Chance:
        return Chance.of(self.probs, self.logits)

    @once_per_count
    def _log_prob(self, x: Value) -> Value:
        r, chance = self.total_count, self._chance
        careful = log_binomial_mass(x, r, chance) - ops.log1p(x / r)
        return with_expansion(careful, lambda: self._plain_log_prob(x))

    def _plain_log_prob(self, x: Value) -> Value:
        r, chance = self.total_count, self._chance
        choices = ops.lgamma(x + r) - ops.lgamma(r) - ops.lgamma(x + 1)
        return choices + x * chance.logit + (x + r) * chance.log_q

    @once_per_count
    def _log_cdf(self, x: Value) -> Value:
        # At most x successes come before the last failure if at most x are in x + r trials.
        return log_binomial_cdf(x, self.total_count, self._chance)

    @once_per_count
    def _log_survival_function(self, x: Value) -> Value:
        return log_beta_tail(x + 1, self.total_count, self._chance)

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        mean, variance = self._mean(), self._variance()
        return gamma_quantile(mean / variance * mean, p, upper=upper) * (variance / mean)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        log_rate = log_gamma_draw(self.total_count, shape, source) + self._chance.logit
        return poisson_draw(ops.exp(log_rate), shape, source)

    def _mean(self) -> Value:
        chance = self._chance
        return self.total_count * chance.p / chance.q

    def _variance(self) -> Value:
        return self._mean() / self._chance.q

    def _mode(self) -> Value:
        chance = self._chance
        peak = ops.floor((self.total_count - 1) * chance.p / chance.q)
        return ops.where(self.total_count > 1, peak, 0.0)

    @classmethod
    def _parametrisations(cls) -> list[type[Distribution]]:
        return [NegativeBinomialByMean] if cls is NegativeBinomial else []

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean, and the variance as far as it exceeds the mean."""
        mean, dispersion = _mean_and_dispersion(data)
        total_count = typical(known.get("total_count", 1 / dispersion))
        return cls(total_count, probs=min(mean / (mean + total_count), 1 - LEAST_MARGIN))


class NegativeBinomialByMean(NegativeBinomial):
    """What `NegativeBinomial.from_mean_dispersion` returns."""

    mean_count: Field = renamed(positive, name="mean")
    dispersion: Field = parameter(positive)
    traits = Traits(limits={("dispersion", 0.0): "Poisson"})

    if TYPE_CHECKING:

        def __init__(self, mean_count: ValueLike, dispersion: ValueLike) -> None: ...

    else:
        # Declaring the inherited fields as class variables takes them out of the constructor.
        total_count: ClassVar = property(lambda self: 1 / self.dispersion)
        logits: ClassVar = property(lambda self: log_product(self.mean_count, self.dispersion))
        probs: ClassVar = None

    @property
    def _chance(self) -> Chance:
        odds = self.mean_count * self.dispersion
        return Chance.from_odds(odds, log_product(self.mean_count, self.dispersion))

    @once_per_count
    def _log_prob(self, x: Value) -> Value:
        careful = log_negative_binomial_mass(x, self.mean_count, self.total_count)
        return with_expansion(careful, lambda: self._plain_log_prob(x))

    def _mean(self) -> Value:
        return self.mean_count

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean, and the variance as far as it exceeds the mean."""
        return cls(*_mean_and_dispersion(data))


def _mean_and_dispersion(data: Array) -> tuple[float, float]:
    mean, deviation = positive_mean(data), mean_and_deviation(data)[1]
    return mean, max((deviation / mean) ** 2 - 1 / mean, 0.05 / mean)
