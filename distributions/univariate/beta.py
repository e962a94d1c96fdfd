"""The beta law."""

from math import nan
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import scipy.special

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.listing import Listing, Range
from probgraph.distributions.univariate.gamma import log_gamma_entropy
from probgraph.distributions.univariate.guesses import mean_and_deviation
from probgraph.distributions.univariate.sampling import logit_beta_draw
from probgraph.graph import Array, Value, ValueLike
from probgraph.graph.floats import BELOW_ONE, NEAR_UNDERFLOW
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import (
    Field,
    Traits,
    open_unit_interval,
    parameter,
    positive,
    renamed,
    unit_interval,
)
from probgraph.special.chance import Chance
from probgraph.special.densities import log_beta_density
from probgraph.special.gamma import log_rising

# A guess's concentrations have a sum between these, even if the data are all 0 or 1, or constant.
_LEAST_TOTAL, _MOST_TOTAL = 0.01, 1e305


class Beta(Distribution):
    """The density x^(a - 1) (1 - x)^(b - 1) / B(a, b) on `[0, 1]`.

    Here a = concentration1 and b = concentration0.
    """

    concentration1: Field = parameter(positive)
    concentration0: Field = parameter(positive)
    support = unit_interval
    traits = Traits(single_peak=True)
    _listing = Listing(
        {
            "concentration1": Range(0.5, 4.5, 40, wide=(0.5, 50)),
            "concentration0": Range(0.5, 1.7, 40, wide=(0.5, 50)),
        },
        to_scipy=lambda stats, concentration1, concentration0: stats.beta(
            concentration1, concentration0
        ),
        from_scipy={"beta": lambda a, b: Beta(a, b)},
    )

    def _log_prob(self, x: Value) -> Value:
        return log_beta_density(self.concentration1, self.concentration0, x)

    def _log_cdf(self, x: Value) -> Value:
        return special.log_betainc(self.concentration1, self.concentration0, x)

    def _log_survival_function(self, x: Value) -> Value:
        return special.log_betaincc(self.concentration1, self.concentration0, x)

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        inverse = scipy.special.betainccinv if upper else scipy.special.betaincinv
        x: Array = inverse(np.asarray(self.concentration1), np.asarray(self.concentration0), p)
        return x

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return ops.sigmoid(logit_beta_draw(self.concentration1, self.concentration0, shape, source))

    def _mean(self) -> Value:
        return self.concentration1 / (self.concentration1 + self.concentration0)

    def _variance(self) -> Value:
        a, b = self.concentration1, self.concentration0
        return a / (a + b) * b / (a + b) / (a + b + 1)

    def _mode(self) -> Value:
        # There is no single mode if the density is flat, or infinite at both ends.
        a, b = self.concentration1, self.concentration0
        end = ops.where((ops.maximum(a, b) < 1) | (a == b), nan, ops.where(a > b, 1.0, 0.0))
        return ops.where(ops.minimum(a, b) > 1, (a - 1) / (a + b - 2), end)

    def _entropy(self) -> Value:
        a, b = self.concentration1, self.concentration0
        of_logit = log_gamma_entropy(a) + log_gamma_entropy(b) - log_gamma_entropy(a + b)
        return of_logit - log_rising(a, b, order=1) - log_rising(b, a, order=1)

    @classmethod
    def _parametrisations(cls) -> list[type[Distribution]]:
        return [BetaByMean] if cls is Beta else []

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean and variance."""
        mean, deviation = mean_and_deviation(np.clip(data, NEAR_UNDERFLOW, BELOW_ONE))
        mean = min(mean, BELOW_ONE)
        total = min(max(mean / deviation * (1 - mean) / deviation - 1, _LEAST_TOTAL), _MOST_TOTAL)
        return cls(mean * total, (1 - mean) * total)


# The two concentrations of a law that has a `share` and a `precision`.
CONCENTRATION1 = property(lambda law: law.share * law.precision)
CONCENTRATION0 = property(lambda law: Chance.of(law.share).q * law.precision)


def share_and_precision(law: Any) -> tuple[Value, Value]:
    total = law.concentration1 + law.concentration0
    return law.concentration1 / total, total


class BetaByMean(Beta):
    """The beta law with the concentrations mean precision and (1 - mean) precision."""

    share: Field = renamed(open_unit_interval, name="mean")
    precision: Field = parameter(positive)

    if TYPE_CHECKING:

        def __init__(self, share: ValueLike, precision: ValueLike) -> None: ...

    else:
        # Declaring the inherited fields as class variables takes them out of the constructor.
        concentration1: ClassVar = CONCENTRATION1
        concentration0: ClassVar = CONCENTRATION0

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean and variance."""
        return cls(*share_and_precision(Beta.initial_guess(data)))
