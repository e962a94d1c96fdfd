"""The Conway-Maxwell-Poisson law."""

from functools import cache, partial
from itertools import product
from math import comb, inf, log
from typing import Self

import numpy as np
import scipy.special

from probgraph import ops
from probgraph.distributions.listing import Listing, Range
from probgraph.distributions.univariate.counts import SummedCounts, once_per_count
from probgraph.distributions.univariate.guesses import mean_and_deviation, typical
from probgraph.graph import Array, Tensor, Value, elementwise
from probgraph.graph.floats import NEAR_OVERFLOW
from probgraph.parameters import Field, Traits, nonnegative_integers, parameter, positive
from probgraph.special.definition import from_jet, in_float64
from probgraph.special.kernels import jets
from probgraph.special.kernels.branches import Floats, piecewise
from probgraph.special.kernels.saddle_point import SMALL_COUNT
from probgraph.special.kernels.series import Rows, Series, log_poisson_term, tabulated
from probgraph.special.kernels.third_order import Differenced

# The term at zero is about exp(-concentration * peak) of the largest. Beyond this it is nothing.
_WHOLE_BELL = 45.0
# A start keeps its rate, a power of the counts, below exp of this.
_LARGEST_LOG_RATE = 600.0
_TWO_COUNTS = "one on two neighbouring counts, such as Bernoulli"
# A log term is clipped to this, which is still finite.
_HIGHEST_TERM = 1e308


class ConwayMaxwellPoisson(SummedCounts):
    """A mass proportional to rate^k / k!^concentration at k = 0, 1, 2, ...

    It is Poisson's law at concentration = 1, narrower above that and wider below. The mean is
    about rate^(1 / concentration).
    """

    rate: Field = parameter(positive)
    concentration: Field = parameter(positive)
    support = nonnegative_integers
    traits = Traits(
        limits={
            ("concentration", 0.0): "Geometric",
            ("concentration", inf): _TWO_COUNTS,
            ("rate", inf): _TWO_COUNTS,  # Unless the lower count is zero, the rate runs ahead.
        },
        single_peak=True,
    )
    _listing = Listing(
        {
            "rate": Range(0.3, 4.5, 30, wide=(0.5, 300)),
            "concentration": Range(0.4, 0.8, 4, wide=(0.4, 3)),
        }
    )

    @property
    def _natural(self) -> tuple[Value, Value]:
        """The natural parameters, for the statistics k and -log k!."""
        return ops.log(self.rate), self.concentration

    @once_per_count
    def _log_prob(self, x: Value) -> Value:
        return _log_weight(*self._natural, x) - _log_total_weight(*self._natural, 0.0, inf)

    def _log_odds(self, x: Value) -> Value:
        total = partial(_log_total_weight, *self._natural)
        return total(0.0, x) - total(x + 1, inf)

    def _mean(self) -> Value:
        mean: Value = _cumulant(*self._natural, orders=(1, 0))
        return mean

    def _variance(self) -> Value:
        variance: Value = _cumulant(*self._natural, orders=(2, 0))
        return variance

    def _mode(self) -> Value:
        peak = ops.floor(ops.pow(self.rate, 1 / self.concentration))
        return ops.where(self.rate < 1, 0.0, peak)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The concentration is about mean / variance, and the rate is E[X^concentration]."""
        counts = np.maximum(data, 0.0)
        mean, deviation = mean_and_deviation(counts)
        # Constant data say nothing of the width.
        guess = min(mean / deviation / deviation, 100.0) if np.ptp(counts) else 1.0
        if "rate" in known and mean > 1 and typical(known["rate"]) > 1:
            guess = log(typical(known["rate"])) / log(mean)
        highest = _LARGEST_LOG_RATE / log(2 + counts.max())
        concentration = min(typical(known.get("concentration", guess)), highest)
        # A wide law's rate is better found between Poisson's and the geometric law's.
        between = mean / (1 + mean) ** max(1 - concentration, 0)
        rate = between if concentration < 1 else float(np.mean(counts**concentration))
        return cls(max(rate, 0.5 / data.size), concentration)


# The weights and their sums share a factor that keeps a high peak near 1. It cancels from every
# probability, so it is differentiated as a constant; so is the origin of k in the derivatives.


def _origin(log_rate: Floats, concentration: Floats) -> Floats:
    """The peak, if that is large and finite, and otherwise zero."""
    peak = np.exp(log_rate / concentration)
    return np.where((peak >= SMALL_COUNT) & (peak < inf), peak, 0.0)


def _terms(
    anchor: Floats,
    offset: Floats,
    log_rate: Floats,
    concentration: Floats,
    origin: Floats,
    *,
    derivatives: bool,
) -> Rows:
    def textbook(k: Floats, _: Floats, log_rate: Floats, power: Floats, __: Floats) -> Floats:
        # In this form an overflow never meets another, here or in the total.
        return np.minimum(k * (log_rate - power * tabulated(_mean_log, k)), _HIGHEST_TERM)

    def saddle_point(k: Floats, gap: Floats, _: Floats, power: Floats, peak: Floats) -> Floats:
        return power * log_poisson_term(k, peak, gap, np.log(peak))

    k, gap = np.asarray(anchor + offset), (origin - anchor) - offset
    term = piecewise(origin == 0, textbook, saddle_point, k, gap, log_rate, concentration, origin)
    if not derivatives:
        return [term]
    return [term, -gap, -k * tabulated(_mean_log, k), *[np.zeros(())] * 3]


def _mean_log(k: Floats) -> Floats:
    """log(k!) / k, which is 0 at 0."""
    usual = scipy.special.gammaln(k + 1) / np.maximum(k, 1)
    return np.where(k > NEAR_OVERFLOW, np.log(k) - 1, usual)


def _series(
    log_rate: Floats, concentration: Floats, first: Floats | float, last: Floats | float
) -> Series:
    peak = np.where((concentration > 0) & (first >= 0), np.exp(log_rate / concentration), np.nan)
    is_whole = (first == 0) & (last == inf) & (concentration * peak > _WHOLE_BELL)
    width = np.where(is_whole, np.sqrt(peak) / np.sqrt(concentration), 0.0)
    arguments = log_rate, concentration, _origin(log_rate, concentration)
    return Series("ConwayMaxwellPoisson", _terms, arguments, first, last, peak, width)


@from_jet(Differenced(0), Differenced(1, forward=True))
def _log_weight(log_rate: Floats, concentration: Floats, k: Floats, *, derivatives: bool) -> Floats:
    """k log(rate) - concentration log(k!)."""
    arguments = log_rate, concentration, _origin(log_rate, concentration)
    return jets.stack(*_terms(k, np.zeros(()), *arguments, derivatives=derivatives))


def _unit(row: int, *inputs: Floats) -> Floats:
    """The reciprocal of a statistic's standard deviation, from its row of the jet; at most 1."""
    unit: Floats = (1 + _series(*inputs).log_sum(derivatives=True)[row]) ** -0.5
    return unit


@from_jet(Differenced(0, partial(_unit, 3)), Differenced(1, partial(_unit, 5), forward=True))
def _log_total_weight(
    log_rate: Floats, concentration: Floats, first: Floats, last: Floats, *, derivatives: bool
) -> Floats:
    """The logarithm of the sum of the weights from `first` to `last`."""
    series = _series(log_rate, concentration, first, last)
    total = series.log_sum(derivatives=derivatives)
    total[0] = np.where(np.minimum(series.peak, last) == inf, inf, total[0])
    return total


@elementwise(dtype=lambda *dtypes, orders: np.result_type(*dtypes))
@in_float64
def _cumulant(log_rate: Floats, concentration: Floats, *, orders: tuple[int, int]) -> Floats:
    """A joint cumulant of k and -log k!, of at least the first order in k."""
    powers = list(product(range(orders[0] + 1), range(orders[1] + 1)))[1:]
    series = _series(log_rate, concentration, 0.0, inf)
    series = series._replace(terms=lambda *inputs: _terms(*inputs, derivatives=True)[:3])
    _, top, _, _, *means = series.averages(lambda x: [x[0] ** i * x[1] ** j for i, j in powers])
    moments = dict(zip(powers, means, strict=True))

    @cache
    def cumulant(i: int, j: int) -> Floats:
        total: Floats = moments[i, j]
        for a, b in list(product(range(i), range(j + 1)))[:-1]:
            share = comb(i - 1, a) * comb(j, b) * moments[i - 1 - a, j - b]
            total = total - share * cumulant(a + 1, b)
        return total

    shift = series.arguments[-1] + top if orders == (1, 0) else 0.0
    return np.where(series.peak == inf, inf, shift + cumulant(*orders))


@_cumulant.vjp
def _cumulant_vjp(
    g: Tensor, y: Tensor, *natural: Tensor, orders: tuple[int, int]
) -> tuple[Value, ...]:
    i, j = orders
    return tuple(ops.chain(g, _cumulant(*natural, orders=x)) for x in ((i + 1, j), (i, j + 1)))
