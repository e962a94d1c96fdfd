"""The logarithmic series law."""

from math import expm1, inf, log, log1p
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.listing import LOGITS, Listing, Range
from probgraph.distributions.starting_values import LEAST_MARGIN
from probgraph.distributions.univariate.counts import SummedCounts, positive_integers
from probgraph.distributions.univariate.guesses import mean_and_deviation
from probgraph.graph import Array, Value
from probgraph.graph.floats import NEGLIGIBLE
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import (
    OptionalField,
    Traits,
    alternative,
    open_unit_interval,
    parameter,
    real,
)
from probgraph.special.chance import Chance
from probgraph.special.definition import from_jet
from probgraph.special.kernels.branches import Floats
from probgraph.special.kernels.series import Rows, Series
from probgraph.special.kernels.third_order import Differenced
from probgraph.special.logarithms import expm1mx

# Below this size, a series is its first term to within rounding.
_LINEAR = 1e-20


class LogSeries(SummedCounts):
    """Fisher's logarithmic series: the mass probs^k / (-k log(1 - probs)) at k = 1, 2, 3, ...

    Pass exactly one of `probs` and `logits` = log(probs / (1 - probs)).
    """

    probs: OptionalField = parameter(open_unit_interval, default=None, kw_only=True)
    logits: OptionalField = alternative(real, to="probs", default=None, kw_only=True)
    support = positive_integers
    traits = Traits(
        limits={("probs", 0.0): "a point mass at 1", ("logits", -inf): "a point mass at 1"},
        single_peak=True,
    )
    _listing = Listing(
        {"probs": Range(0.02, 0.6, 0.98, wide=(0.1, 0.9999)), "logits": LOGITS},
        to_scipy=lambda stats, probs: stats.logser(probs),
        from_scipy={"logser": lambda p: LogSeries(probs=p)},
    )

    @property
    def _chance(self) -> Chance:
        return Chance.of(self.probs, self.logits)

    def _log_first_mass(self) -> Value:
        """log(probs / -log(1 - probs)), also where `probs` underflows."""
        return ops.log(special.exprel(self._chance.log_q))

    def _log_prob(self, x: Value) -> Value:
        return (x - 1) * self._chance.log_p - ops.log(x) + self._log_first_mass()

    def _log_odds(self, x: Value) -> Value:
        chance = self._chance
        # Up to here the terms fall as 1 / k, and from here on exponentially.
        is_lower = x * chance.log_p > -0.5
        # Where probs^x rounds to 1, the sum is a harmonic number.
        is_harmonic = x * chance.log_p > -NEGLIGIBLE
        first = ops.where(is_lower, 1.0, x + 1)
        last = ops.where(is_harmonic, 1.0, ops.where(is_lower, x, inf))
        total = _log_series_sum(chance.logit, chance.log_p, chance.q, first, last)
        total = ops.where(is_harmonic, ops.log(ops.digamma(x + 1) + np.euler_gamma), total)
        return self._log_odds_from(total + self._log_first_mass(), is_lower)

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        return ops.maximum(super()._quantile_guess(p, upper=upper), 1.0)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        # Kemp's mixture: a geometric count, whose chance of stopping is (1 - probs)^U.
        log_ratio = special.log1mexp(source.uniform(shape) * self._chance.log_q)
        failures = ops.abs(ops.log(source.uniform(shape)) / log_ratio)
        return ops.stop_gradient(1 + ops.floor(failures))

    def _mean(self) -> Value:
        return special.exprel(-self._chance.log_q)

    def _variance(self) -> Value:
        chance = self._chance
        log_q = chance.log_q
        above_one = ops.where(log_q > -_LINEAR, -log_q / 2, -expm1mx(log_q) / log_q)
        return self._mean() * above_one / chance.q

    def _mode(self) -> Value:
        return 1.0

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean, by a formula that is right at both ends of its range."""
        log_mean = log(max(mean_and_deviation(data)[0], 1 + 0.5 / data.size))
        return cls(probs=min(-expm1(-log_mean - log1p(log_mean)), 1 - LEAST_MARGIN))


@from_jet(Differenced(0, tied={1: ops.log_sigmoid, 2: lambda logit: ops.sigmoid(-logit)}))
def _log_series_sum(
    logit: Floats, log_p: Floats, q: Floats, first: Floats, last: Floats, *, derivatives: bool
) -> Floats:
    """The logarithm of the sum of p^(k - 1) / k. Its derivatives go through the logit of p."""
    peak = np.where((log_p <= 0) & (first >= 1), first, np.nan)
    series = Series("LogSeries", _terms, (log_p, q), first, last, peak)
    return series.log_sum(derivatives=derivatives)


def _terms(anchor: Floats, offset: Floats, log_p: Floats, q: Floats, *, derivatives: bool) -> Rows:
    k = anchor + offset
    term = (k - 1) * log_p - np.log(k)
    return [term, (k - 1) * q, (1 - k) * q * np.exp(log_p)] if derivatives else [term]
