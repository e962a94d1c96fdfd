"""Student's t law."""

from math import inf, nan
from typing import Self

import numpy as np
import scipy.special

from probgraph import ops, special
from probgraph.distributions.listing import LOCATION, SCALE, Listing, Range
from probgraph.distributions.masking import unless
from probgraph.distributions.univariate.guesses import median_and_spread
from probgraph.distributions.univariate.location_scale import LocationScale
from probgraph.distributions.univariate.sampling import log_gamma_draw
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, parameter, positive, real
from probgraph.special.box_cox import scaled_log1p
from probgraph.special.chance import Chance
from probgraph.special.definition import with_expansion
from probgraph.special.gamma import log_rising, stirling_error
from probgraph.special.incomplete import log_beta_tail
from probgraph.special.kernels.remainders import HALF_LOG_2PI
from probgraph.special.logarithms import LOG_2, log1p_square, log_quotient

# Beyond this squared distance, powers of it in the derivatives would overflow.
LARGEST_SQUARE = 1e100
# Below this squared distance, three terms of the series about the centre are right to rounding.
_CENTRE = 1e-6


class StudentT(LocationScale):
    """The density proportional to (1 + z^2 / df)^(-(df + 1) / 2), for z = (x - loc) / scale."""

    df: Field = parameter(positive)
    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    _is_symmetric = True
    traits = Traits(limits={("df", inf): "Normal"})
    _listing = Listing(
        {"df": Range(0.5, 4.5, 40, wide=(1, 30)), "loc": LOCATION, "scale": SCALE},
        to_scipy=lambda stats, df, loc, scale: stats.t(df, loc, scale),
        from_scipy={"t": lambda df: StudentT(df, 0.0, 1.0)},
    )

    def _standard_log_prob(self, z: Value) -> Value:
        df, squared = self.df, ops.square(z)
        # df log1p(z^2 / df), in a form whose slope in df does not cancel when df is large.
        decay: Value = scaled_log1p(squared, 1.0, 1 / df)
        decay = unless(squared < LARGEST_SQUARE, decay, lambda: df * log1p_square(z / ops.sqrt(df)))
        decay = with_expansion(decay, lambda: df * ops.log1p(squared / df))
        return log_t_peak(df) - (0.5 + 0.5 / df) * decay

    # The tails take the gap and not z, which may overflow where they are far from zero.

    def _log_cdf(self, x: Value) -> Value:
        return self._centred_log_cdf(x - self.loc)

    def _log_survival_function(self, x: Value) -> Value:
        return self._centred_log_cdf(self.loc - x)

    def _centred_log_cdf(self, gap: Value) -> Value:
        # Not abs, whose slope at zero would belong to neither side.
        outward = log_t_beyond(self.df, ops.where(gap < 0, -gap, gap), self.scale) - LOG_2
        return ops.where(gap < 0, outward, special.log1mexp(outward))

    def _standard_quantile_guess(self, p: Array, *, upper: bool) -> Value:
        z: Array = scipy.special.stdtrit(np.asarray(self.df), p)
        return -z if upper else z

    def _standard_sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        log_precision = log_gamma_draw(self.df / 2, shape, source) - ops.log(self.df / 2)
        return source.normal(shape) * ops.exp(-log_precision / 2)

    def _standard_mean(self) -> Value:
        return ops.where(self.df > 1, 0.0, nan)

    def _standard_variance(self) -> Value:
        return ops.where(self.df > 2, self.df / (self.df - 2), ops.where(self.df > 1, inf, nan))

    def _standard_entropy(self) -> Value:
        return (self.df + 1) / 2 * log_rising(self.df / 2, 0.5, order=1) - log_t_peak(self.df)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the median, and the 50% and 90% points of the distance from it."""
        median, spread = median_and_spread(data)
        candidates = np.geomspace(30, 0.2, 30)
        middle, far = scipy.special.stdtrit(candidates, [[0.75], [0.95]])
        reach = float(np.quantile(np.abs(data - median), 0.9)) / spread
        df = float(np.interp(reach, far / middle, candidates))
        return cls(df, median, spread / scipy.special.stdtrit(df, 0.75))


def log_t_peak(df: Value) -> Value:
    """The log density of T at zero, in terms that each vanish as df grows."""
    half = df / 2
    remainders = stirling_error(half + 0.5) - stirling_error(half)
    return half * special.log1pmx(1 / df) + remainders - HALF_LOG_2PI


def log_t_beyond(df: Value, distance: Value, scale: Value) -> Value:
    """log P[scale |T| > distance], with full relative accuracy near zero."""
    z = distance / scale
    squared = ops.square(z)
    logit = ops.log(df) - 2 * log_quotient(distance, scale)
    tails = log_beta_tail(df / 2, 0.5, Chance.from_odds(df / squared, logit))
    # That form depends on log z, which has no derivatives at zero.
    first, second = squared * (1 + 1 / df), squared * (1 + 3 / df)
    series = 1 - first * (1 / 6 - second / 40)
    centre = ops.log1p(-2 * ops.exp(log_t_peak(df)) * z * series)
    return ops.where(first < _CENTRE, centre, tails)
