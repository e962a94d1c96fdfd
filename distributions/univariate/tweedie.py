"""Tweedie's compound Poisson-gamma law."""

from functools import partial
from math import inf, log, pi
from typing import Any, Self

import numpy as np
from numpy.polynomial import chebyshev

from probgraph import ops, special
from probgraph.distributions.listing import Listing, Range
from probgraph.distributions.log_odds import TailsFromOdds
from probgraph.distributions.masking import unless
from probgraph.distributions.numerical import expectations
from probgraph.distributions.univariate.guesses import mean_and_deviation, typical
from probgraph.distributions.univariate.sampling import log_gamma_draw, poisson_draw
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Interval, Traits, nonnegative, parameter, positive
from probgraph.special.definition import from_jet
from probgraph.special.incomplete import gamma_quantile
from probgraph.special.kernels.branches import Floats, piecewise
from probgraph.special.kernels.remainders import deviance, stirling_error
from probgraph.special.kernels.series import Rows, Series, tabulated
from probgraph.special.kernels.third_order import Differenced
from probgraph.special.logarithms import expm1mx, log_quotient
from probgraph.special.poisson_gamma import poisson_gamma_log_odds

_BETWEEN_POISSON_AND_GAMMA = Interval(1.0, 2.0, open_low=True, open_high=True)
# A sum whose bell is wider than this is its own integral, to far below rounding.
_WIDE = 7.0
# Over this span of its log count, a polynomial of this degree follows such a sum to rounding.
_SHORT_SPAN, _DEGREE = 1.5, 19
_MANY_POINTS = 100  # From so many on, that polynomial is quicker than their own sums.
# The normal law with one correction has an entropy right to the square of this variance / loc^2.
_NEARLY_NORMAL = 1e-6
# Beyond this count, the deviance of any point outweighs the sum.
_VAST_COUNT = 1e290
# The least coefficient of variation in a guess, which constant data would make zero.
_LEAST_VARIATION = 1e-6


class Tweedie(TailsFromOdds):
    """A Poisson number of gamma draws, summed: mean `loc` and variance dispersion loc^power.

    For `1 < power < 2` the count has the mean loc^(2 - power) / (dispersion (2 - power)), and each
    draw has the shape (2 - power) / (power - 1). `log_prob` is the log mass of the atom at zero
    and a log density everywhere else, which is the likelihood of such data.
    """

    loc: Field = parameter(positive)
    dispersion: Field = parameter(positive)
    power: Field = parameter(_BETWEEN_POISSON_AND_GAMMA)
    support = nonnegative
    traits = Traits(limits={("power", 2.0): "Gamma", ("power", 1.0): "a scaled Poisson"})
    _listing = Listing(
        {
            "loc": Range(0.3, 2.5, 30, wide=(0.3, 3), power=1),
            # The dispersion has the unit to the power 2 - power; this is the middle of that.
            "dispersion": Range(0.2, 0.8, 5, wide=(0.3, 5), power=0.5),
            "power": Range(1.1, 1.4, 1.9, wide=(1.35, 1.65)),
        }
    )

    @property
    def _has_atoms(self) -> bool:
        return True

    @property
    def _shape(self) -> Value:
        """The shape of one gamma draw."""
        return (2 - self.power) / (self.power - 1)

    def _count(self, mean: Value) -> tuple[Value, Value]:
        """The mean number of draws in the law with that mean, and its logarithm."""
        index = 2 - self.power
        log_count = index * ops.log(mean) - ops.log(self.dispersion) - ops.log(index)
        return ops.pow(mean, index) / self.dispersion / index, log_count

    def _log_prob(self, x: Value) -> Value:
        # The density is that of the law whose mean is x, times exp(-deviance / (2 dispersion)).
        y, shape, rate = ops.where(x == 0, self.loc, x), self._shape, self._count(self.loc)[0]
        (count, log_count), t = self._count(y), log_quotient(self.loc, y)
        rise, fall = (2 - self.power) * t, (1 - self.power) * t
        bend = expm1mx(rise) + shape * expm1mx(fall)

        def overflowing() -> Value:
            jumps = ops.exp(log_count + fall)
            return rate + shape * jumps

        drop = unless(bend < inf, ops.chain(bend, count), overflowing)
        height = _log_tweedie_sum(log_count, ops.log(shape), count, shape) - log(2 * pi)
        return ops.where(x == 0, -rate, height + 0.5 * ops.log(shape) - ops.log(y) - drop)

    def _log_odds(self, x: Value) -> Value:
        y, shape = ops.where(x == 0, self.loc, x), self._shape
        rate, log_rate = self._count(self.loc)
        z, log_z = shape * rate * (y / self.loc), ops.log(shape) + log_rate
        log_z = log_z + log_quotient(y, self.loc)
        odds = poisson_gamma_log_odds(log_rate, shape, log_z, rate, z, 0.0, self._count(y)[0])
        return ops.where(x == 0, -rate - special.log1mexp_of_exp(log_rate), odds)

    def _log_cell_mass(self, lower: Value, upper: Value) -> Value:
        # The odds at the two ends give all four tails, for half the sums.
        a, b = (ops.where(x < 0, -inf, self._log_odds(x)) for x in (lower, upper))
        mass = ops.log_sigmoid(b) + ops.log_sigmoid(-a) + special.log1mexp(a - b)
        return ops.where((lower >= upper) | (a >= b), -inf, mass)

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        """Zero within the atom, and beyond it the gamma law with the moments of the rest."""
        rate = self._count(self.loc)[0]
        positive = -ops.expm1(-rate)
        level = p / positive if upper else (p - ops.exp(-rate)) / positive
        shape = 1 / (positive * (1 + 1 / (rate * (2 - self.power))) - 1)
        gamma = gamma_quantile(shape, np.clip(np.asarray(level), 0, 1), upper=upper)
        return gamma / shape * (self.loc / positive)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        if self._symbolic:  # A count has no gradient, but a quantile has.
            return super()._sample(shape, source)
        rate, log_rate = self._count(self.loc)
        count = poisson_draw(rate, shape, source)
        log_sum = log_gamma_draw(ops.maximum(count, 1.0) * self._shape, shape, source)
        draws = self.loc * ops.exp(log_sum - log_rate - ops.log(self._shape))
        return ops.where(count == 0, 0.0, draws)

    def _mean(self) -> Value:
        return self.loc

    def _variance(self) -> Value:
        return self.dispersion * ops.pow(self.loc, self.power)

    def _entropy(self) -> Value:
        loc, power = self.loc, self.power
        log_ratio = ops.log(self.dispersion) + (power - 2) * ops.log(loc)  # Variance over loc^2.
        ratio = ops.exp(log_ratio)
        # Edgeworth's expansion, for a law too narrow for the tails to guide a quadrature.
        is_normal = ratio < ops.minimum(_NEARLY_NORMAL, (power - 1) / _WIDE**2)
        normal = ops.log(loc) + (log_ratio + 1 + log(2 * pi)) / 2 - ops.square(power) * ratio / 12
        easy = {"loc": 1.0, "dispersion": 1.0, "power": 1.5}
        values = {name: ops.where(is_normal, x, getattr(self, name)) for name, x in easy.items()}
        rest = Tweedie._unchecked(**values)
        return ops.where(is_normal, normal, expectations.entropy(rest))

    def _mode(self) -> Value:
        return 0.0  # An atom ranks above any density.

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean, the variance, and the share of zeros or else the skewness."""
        mean, deviation = mean_and_deviation(np.maximum(data, 0.0))
        mean = mean or deviation
        variation, zeros = max(deviation / mean, _LEAST_VARIATION), float(np.mean(data <= 0))
        if 0 < zeros < 1:
            power = 2 + 1 / (variation**2 * log(zeros))
        else:
            power = float(np.mean(((data - mean) / deviation) ** 3)) / variation
        power = typical(known.get("power", np.clip(power, 1.2, 1.9)))
        return cls(mean, variation**2 * mean ** (2 - power), power)


@from_jet(
    # A large shape gives each term its own narrow peak.
    Differenced(0, lambda *inputs: 1 / (1 + inputs[3]), tied={2: np.exp}),
    Differenced(1, tied={3: np.exp}),
)
def _log_tweedie_sum(
    log_count: Floats, log_shape: Floats, count: Floats, shape: Floats, *, derivatives: bool
) -> Floats:
    """The series of Dunn and Smyth (2005) at the mean, with each term in Loader's form.

    The log term at k >= 1 is -(1 + shape) deviance(k, count) - S(k) - S(shape k), where S is the
    error of Stirling's formula. The derivatives go through the two logarithms.
    """

    def summed(count: Floats, log_count: Floats, shape: Floats, *, is_wide: bool) -> Floats:
        peak, width = np.where(shape > 0, count, np.nan), np.sqrt(count / (1 + shape))
        arguments = count, log_count, shape
        series = Series("Tweedie", partial(_terms, is_wide=is_wide), arguments, 1, inf, peak, width)
        return series.log_sum(derivatives=derivatives)

    def wide(count: Floats, log_count: Floats, shape: Floats) -> Floats:
        least, most = log_count.min(initial=inf), log_count.max(initial=-inf)
        if shape.ndim or count.size < _MANY_POINTS or not 0 < most - least < _SHORT_SPAN:
            return summed(count, log_count, shape, is_wide=True)

        # On the way to the gamma law, all the rows ask about one short arc of a smooth function.
        def at(t: Array) -> Any:
            logs = least + (most - least) * (1 + t) / 2
            return summed(np.exp(logs), logs, shape, is_wide=True).T

        coefficients: Array = chebyshev.chebinterpolate(at, _DEGREE)
        values: Array = chebyshev.chebval(
            2 * (log_count - least) / (most - least) - 1, coefficients
        )
        return values

    count, log_count = np.minimum(count, _VAST_COUNT), np.minimum(log_count, log(_VAST_COUNT))
    is_wide = count > _WIDE**2 * (1 + shape)
    return piecewise(is_wide, wide, partial(summed, is_wide=False), count, log_count, shape)


def _terms(
    anchor: Floats,
    offset: Floats,
    count: Floats,
    log_count: Floats,
    shape: Floats,
    *,
    is_wide: bool,
    derivatives: bool,
) -> Rows:
    def remainder(y: Floats) -> Floats:
        """S(y), as a jet in log y."""
        if not derivatives:
            return stirling_error(y)[None]
        slope = y * stirling_error(y, 1)
        return np.stack([stirling_error(y), slope, slope + y * (y * stirling_error(y, 2))])

    k, gap = anchor + offset, (count - anchor) - offset
    drop = deviance(k, count, gap, log_count)
    own = tabulated(remainder if is_wide else lambda k: stirling_error(k)[None], k)
    other = remainder(shape * k) if shape.ndim else tabulated(lambda k: remainder(shape * k), k)
    term = -(1 + shape) * drop - own[0] - other[0]
    if not derivatives:
        return [term]
    by_shape, twice_by_shape = -shape * drop - other[1:]
    if is_wide:
        # The nodes of an integral may move in proportion to the count. Held still, they would
        # give the curvature as a difference of two numbers as large as the count.
        by_count, twice = by_shape - drop - own[1] + 1, twice_by_shape - drop - own[2]
        return [term, by_count, by_shape, twice, twice_by_shape, twice_by_shape]
    return [term, -(1 + shape) * gap, by_shape, -(1 + shape) * count, -shape * gap, twice_by_shape]
