"""McDonald's generalized beta law of the second kind."""

from collections.abc import Mapping
from math import inf
from typing import Self

import numpy as np
import scipy.special

from probgraph import ops, special
from probgraph.distributions.listing import SCALE, Listing, Range
from probgraph.distributions.univariate.bases import PowerAtZero
from probgraph.distributions.univariate.gamma import log_gamma_entropy
from probgraph.distributions.univariate.guesses import (
    finite_exp,
    known_or,
    likeliest,
    mean_and_deviation,
    positive_part,
)
from probgraph.distributions.univariate.sampling import logit_beta_draw
from probgraph.graph import Array, Value
from probgraph.graph.floats import NEAR_UNDERFLOW
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, parameter, positive
from probgraph.special.chance import Chance
from probgraph.special.densities import log_logit_beta_density
from probgraph.special.gamma import log_rising
from probgraph.special.incomplete import log_beta_tail
from probgraph.special.log_gamma_law import log_moment_ratio
from probgraph.special.logarithms import log_quotient
from probgraph.special.tails import log_hazard_from_slopes


class _Powered:
    """The two fields, which each family declares in its own order among its shapes."""

    power: Field
    scale: Field


class BetaPrimeFormulas(_Powered, PowerAtZero):
    """What the laws share in which power log(X / scale) is the logit of a Beta(a, b) draw."""

    def _shapes(self) -> tuple[Value, Value]:
        raise NotImplementedError

    def _to_logit(self, x: Value) -> Value:
        return self.power * log_quotient(x, self.scale)

    def _from_logit(self, y: Value) -> Value:
        return self.scale * ops.exp(y / self.power)

    def _leading_term(self) -> tuple[Value, Value]:
        a, b = self._shapes()
        return self.power * a, log_quotient(self.power, self.scale) - special.betaln(a, b)

    def _mean(self) -> Value:
        (a, b), t = self._shapes(), 1 / self.power
        return ops.where(t < b, self.scale * ops.exp(log_rising(a, t) + log_rising(b, -t)), inf)

    def _variance(self) -> Value:
        # X is a power of the ratio of two independent gamma draws.
        (a, b), t = self._shapes(), 1 / self.power
        above, below = ops.rsqrt(a), ops.rsqrt(b)
        ratio = log_moment_ratio(t * above, above) + log_moment_ratio(-t * below, below)
        return ops.where(2 * t < b, ops.square(self._mean()) * ops.expm1(ratio), inf)

    def _mode(self) -> Value:
        (a, b), t = self._shapes(), 1 / self.power
        return ops.where(a > t, self._from_logit(log_quotient(a - t, b + t)), 0.0)

    def _entropy(self) -> Value:
        a, b = self._shapes()
        of_logit = log_gamma_entropy(a) + log_gamma_entropy(b) - log_gamma_entropy(a + b)
        mean_logit = ops.digamma(a) - ops.digamma(b)
        return of_logit + mean_logit / self.power + log_quotient(self.scale, self.power)


class GeneralizedBetaPrime(BetaPrimeFormulas):
    """The law of scale (B / (1 - B))^(1 / power) for B ~ Beta(concentration1, concentration0).

    It is McDonald's GB2: Burr for concentration1 = 1, and Dagum for concentration0 = 1.
    """

    power: Field = parameter(positive)
    concentration1: Field = parameter(positive)
    concentration0: Field = parameter(positive)
    scale: Field = parameter(positive)
    traits = Traits(
        limits={
            ("power", 0.0): "LogNormal",
            ("power", inf): "AsymmetricLaplace in log x",
            ("concentration1", inf): "GeneralizedGamma",
            ("concentration0", inf): "GeneralizedGamma",
        }
    )
    _listing = Listing(
        {
            "power": Range(0.7, 3.5, 10, wide=(0.5, 10)),
            "concentration1": Range(0.5, 0.8, 20, wide=(0.3, 5)),
            "concentration0": Range(0.5, 1.2, 20, wide=(0.3, 5)),
            "scale": SCALE,
        },
        from_scipy={"betaprime": lambda a, b: GeneralizedBetaPrime(1.0, a, b, 1.0)},
    )

    def _shapes(self) -> tuple[Value, Value]:
        return self.concentration1, self.concentration0

    def _chance(self, x: Value) -> Chance:
        return Chance.of(logits=self._to_logit(x))

    def _log_prob_of_log(self, x: Value) -> Value:
        return log_logit_beta_density(*self._shapes(), self._to_logit(x)) + ops.log(self.power)

    def _log_cdf(self, x: Value) -> Value:
        return log_beta_tail(*self._shapes(), self._chance(x))

    def _log_survival_function(self, x: Value) -> Value:
        return log_beta_tail(self.concentration0, self.concentration1, self._chance(x).opposite())

    def _log_hazard_of_log(self, x: Value) -> Value:
        (a, b), chance = self._shapes(), self._chance(x)
        p, q = chance.p, chance.q
        slope = b * p - a * q
        bend = (a + b) * p / slope * q / slope
        ratios = bend, bend * (q - p) / slope, bend * (1 - 6 * p * q) / slope / slope
        density = log_logit_beta_density(a, b, chance.logit)
        tail = log_beta_tail(b, a, chance.opposite())
        return log_hazard_from_slopes(density, tail, ops.log(slope), *ratios) + ops.log(self.power)

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        a, b = map(np.asarray, self._shapes()[:: -1 if upper else 1])
        share, rest = scipy.special.betaincinv(a, b, p), scipy.special.betainccinv(b, a, p)
        # Where the share underflows, its cdf is the leading power.
        leading = (np.log(p) + np.log(a) + scipy.special.betaln(a, b)) / a
        logit = np.where(share > NEAR_UNDERFLOW, np.log(share), leading) - np.log(rest)
        return self._from_logit(-logit if upper else logit)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return self._from_logit(logit_beta_draw(*self._shapes(), shape, source))

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The best of many shapes, each matching the mean and variance of the logarithms."""
        values, grid = positive_part(data), np.geomspace(1 / 16, 16, 9)
        a, b = (
            known_or(known, "concentration1", grid)[:, None],
            known_or(known, "concentration0", grid),
        )
        rest = matching_power_and_scale(values, known, a, b)
        return likeliest(cls, values, known, concentration1=a, concentration0=b, **rest)


def matching_power_and_scale(
    data: Array, known: Mapping[str, Value], a: Array | float, b: Array | float
) -> dict[str, Array]:
    """For the shapes a and b, the values that match the mean and variance of log(data)."""
    mean, deviation = mean_and_deviation(np.log(data))
    spread = np.sqrt(scipy.special.zeta(2, a) + scipy.special.zeta(2, b))
    power = known_or(known, "power", spread / deviation)
    centre = scipy.special.digamma(a) - scipy.special.digamma(b)
    return {"power": power, "scale": finite_exp(mean - centre / power)}
