"""Consul's generalized Poisson law."""

from math import inf, sqrt
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.listing import Listing, Range
from probgraph.distributions.univariate.counts import SummedCounts, once_per_count
from probgraph.distributions.univariate.guesses import mean_and_deviation, positive_mean, typical
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Interval, Traits, nonnegative_integers, parameter, positive
from probgraph.special.definition import from_jet
from probgraph.special.densities import log_poisson_mass
from probgraph.special.kernels.branches import Floats
from probgraph.special.kernels.series import Rows, Series, log_poisson_term
from probgraph.special.kernels.third_order import Differenced
from probgraph.special.logarithms import log_quotient

_SUBCRITICAL = Interval(0.0, 1.0, open_high=True)
# A guess stays clear of both ends of the range, where a search could not begin.
_GUESSED_DISPERSIONS = 0.02, 1 - 1e-9


class GeneralizedPoisson(SummedCounts):
    """Consul's law: the mass rate m^(k - 1) exp(-m) / k!, with m = rate + dispersion k, at k >= 0.

    For `0 <= dispersion < 1` the mean is rate / (1 - dispersion), and the variance is the mean
    over (1 - dispersion)^2. It is Poisson's law at dispersion = 0.
    """

    rate: Field = parameter(positive)
    dispersion: Field = parameter(_SUBCRITICAL)
    support = nonnegative_integers
    traits = Traits(limits={("dispersion", 0.0): "Poisson"})
    _listing = Listing(
        {
            "rate": Range(0.3, 4.5, 40, wide=(0.2, 1e5)),
            "dispersion": Range(0.02, 0.3, 0.85, wide=(0.05, 0.95)),
        }
    )

    @once_per_count
    def _log_prob(self, x: Value) -> Value:
        mean = self.rate + self.dispersion * x
        return log_poisson_mass(x, mean, ops.log(mean)) + log_quotient(self.rate, mean)

    def _log_odds(self, x: Value) -> Value:
        rate = self.rate
        # About the median, which stays near 2 rate^2 as the mean grows without bound.
        is_lower = x + 1 <= rate / (1 - self.dispersion + 0.5 / rate)
        ends = ops.where(is_lower, 0.0, x + 1), ops.where(is_lower, x, inf)
        tail = _log_generalized_poisson_sum(ops.log(rate), self.dispersion, rate, *ends)
        return self._log_odds_from(tail, is_lower)

    def _mean(self) -> Value:
        return self.rate / (1 - self.dispersion)

    def _variance(self) -> Value:
        return self._mean() / ops.square(1 - self.dispersion)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean, and the variance as far as it exceeds the mean."""
        mean, deviation = positive_mean(data), mean_and_deviation(data)[1]
        share = typical(known["rate"]) / mean if "rate" in known else sqrt(mean) / deviation
        dispersion = typical(known.get("dispersion", np.clip(1 - share, *_GUESSED_DISPERSIONS)))
        return cls(mean * (1 - dispersion), dispersion)


def _dispersion_unit(
    _: Floats, dispersion: Floats, rate: Floats, first: Floats, __: Floats
) -> Floats:
    """A change that moves the law by its own width, or doubles the first term's Poisson mean."""
    unit: Floats = np.minimum((1 - dispersion) / np.sqrt(1 + rate), dispersion + rate / (1 + first))
    return unit


@from_jet(
    Differenced(0, lambda *inputs: (1 + inputs[2]) ** -0.5, tied={2: np.exp}),
    Differenced(1, _dispersion_unit, forward=True),
)
def _log_generalized_poisson_sum(
    log_rate: Floats,
    dispersion: Floats,
    rate: Floats,
    first: Floats,
    last: Floats,
    *,
    derivatives: bool,
) -> Floats:
    """The logarithm of a tail that lies to one side of the median."""
    valid = (dispersion >= 0) & (dispersion < 1) & (rate > 0) & (first >= 0)
    peak = np.where(valid, np.where(last < inf, last, first), np.nan)
    series = Series("GeneralizedPoisson", _terms, (log_rate, dispersion, rate), first, last, peak)
    return series.log_sum(derivatives=derivatives)


def _terms(
    anchor: Floats,
    offset: Floats,
    log_rate: Floats,
    dispersion: Floats,
    rate: Floats,
    *,
    derivatives: bool,
) -> Rows:
    k, gap = anchor + offset, (rate - (1 - dispersion) * anchor) - (1 - dispersion) * offset
    mean = rate + dispersion * k
    log_mean = np.log(mean)
    term = log_poisson_term(k, mean, gap, log_mean) + (log_rate - log_mean)
    if not derivatives:
        return [term]
    # The slope of the term in the mean is (k - 1) / mean - 1.
    excess, share, ratio = -1 - gap, rate / mean, k / mean
    by_rate = share * excess
    hessian = by_rate - (k - 1) * share**2, (1 - k) * share * ratio, (1 - k) * ratio**2
    return [term, 1 + by_rate, ratio * excess, *hessian]
