"""The beta-binomial law."""

from math import inf
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import Listing, Range
from probgraph.distributions.univariate.beta import (
    CONCENTRATION0,
    CONCENTRATION1,
    share_and_precision,
)
from probgraph.distributions.univariate.binomial import known_total_count
from probgraph.distributions.univariate.counts import CountDistribution, once_per_count
from probgraph.distributions.univariate.guesses import success_rate, typical
from probgraph.distributions.univariate.sampling import binomial_draw, logit_beta_draw
from probgraph.graph import Array, Value, ValueLike
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import (
    Field,
    Interval,
    Traits,
    nonnegative_integers,
    open_unit_interval,
    parameter,
    positive,
    renamed,
)
from probgraph.special.beta_binomial import log_beta_binomial_cdf, log_beta_binomial_mass
from probgraph.special.chance import Chance


class BetaBinomial(CountDistribution):
    """Binomial(total_count, probs) with probs drawn from Beta(concentration1, concentration0).

    Its tails are sums over the support, which are refused for a total_count above two million.
    """

    total_count: Field = parameter(nonnegative_integers, free=False)
    concentration1: Field = parameter(positive)
    concentration0: Field = parameter(positive)
    traits = Traits(
        limits={("concentration1", inf): "Binomial", ("concentration0", inf): "Binomial"}
    )
    _listing = Listing(
        {
            "total_count": Range(1, 12, 200, wide=(5, 60)),
            "concentration1": Range(0.5, 4.5, 40, wide=(0.5, 20)),
            "concentration0": Range(0.5, 1.7, 40, wide=(0.5, 20)),
        },
        to_scipy=lambda stats, total_count, concentration1, concentration0: stats.betabinom(
            total_count, concentration1, concentration0
        ),
        from_scipy={"betabinom": lambda n, a, b: BetaBinomial(n, a, b)},
    )

    @property
    def support(self) -> Interval:
        """The whole numbers from 0 to `total_count`."""
        return Interval(0.0, self.total_count, integer=True)

    @once_per_count
    def _log_prob(self, x: Value) -> Value:
        return log_beta_binomial_mass(x, self.total_count, self.concentration1, self.concentration0)

    def _log_cdf(self, x: Value) -> Value:
        return log_beta_binomial_cdf(x, self.total_count, self.concentration1, self.concentration0)

    def _log_survival_function(self, x: Value) -> Value:
        n = self.total_count
        return log_beta_binomial_cdf(n - x - 1, n, self.concentration0, self.concentration1)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        logits = logit_beta_draw(self.concentration1, self.concentration0, shape, source)
        return binomial_draw(self.total_count, Chance.of(logits=logits), shape, source)

    def _mean(self) -> Value:
        return self.total_count / (1 + self.concentration0 / self.concentration1)

    def _variance(self) -> Value:
        n, total = self.total_count, self.concentration1 + self.concentration0
        return self._mean() * (self.concentration0 / total) * ((total + n) / (total + 1))

    def _mode(self) -> Value:
        n, a, b = self.total_count, self.concentration1, self.concentration0
        peak = ops.minimum(ops.maximum(ops.floor((n + 1) * (a - 1) / (a + b - 2)), 0), n)
        return ops.where(a + b > 2, peak, ops.where(a > b, n, 0.0))

    @classmethod
    def _parametrisations(cls) -> list[type[Distribution]]:
        return [BetaBinomialByMean] if cls is BetaBinomial else []

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean and variance. The `total_count` must be known."""
        total_count = known_total_count(cls, known)
        n, p = np.asarray(total_count, np.float64), success_rate(data, total_count)
        # The variance is n p q (1 + (n - 1) correlation), with correlation 1 / (1 + a + b).
        excess = np.mean((data - n * p) ** 2) / (p * (1 - p)) - np.mean(n)
        correlation = excess / (np.mean(n * (n - 1)) or 1.0)
        total = 1 / np.clip(correlation, 0.05 / max(typical(n), 1), 0.95) - 1
        return cls(total_count, p * total, (1 - p) * total)


class BetaBinomialByMean(BetaBinomial):
    """The beta-binomial law by the `mean` and the `precision` of its chance of success."""

    share: Field = renamed(open_unit_interval, name="mean")
    precision: Field = parameter(positive)
    traits = Traits(limits={("precision", inf): "Binomial"})

    if TYPE_CHECKING:

        def __init__(self, total_count: ValueLike, share: ValueLike, precision: ValueLike): ...

    else:
        # Declaring the inherited fields as class variables takes them out of the constructor.
        concentration1: ClassVar = CONCENTRATION1
        concentration0: ClassVar = CONCENTRATION0

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean and variance. The `total_count` must be known."""
        law = BetaBinomial.initial_guess(data, **known)
        return cls(law.total_count, *share_and_precision(law))
