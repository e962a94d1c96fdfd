"""Poisson and binomial masses for real counts, right however large the counts are.

The method is from Loader, "Fast and accurate computation of binomial probabilities" (2000). A mean
or a probability comes with its logarithm, which is still right when the number has underflowed.
"""

import numpy as np
from scipy import special

from probgraph.special.kernels.branches import Floats, count_true, piecewise, repair
from probgraph.special.kernels.remainders import HALF_LOG_2PI, deviance, log_ratio, stirling_error

# Up to these counts, the terms of the textbook formula are too small to cancel much.
SMALL_COUNT = 30.0
_FEW_TRIALS = 100.0


def times_log(count: Floats, logarithm: Floats) -> Floats:
    """count * logarithm, which is zero for a count of zero."""
    none = count == 0
    return np.where(none, 0.0, count * logarithm) if count_true(none) else count * logarithm


def log_poisson(count: Floats, mean: Floats, log_mean: Floats) -> Floats:
    """count log(mean) - mean - log Gamma(count + 1)."""

    def textbook(count: Floats, mean: Floats, log_mean: Floats) -> Floats:
        return times_log(count, log_mean) - mean - special.gammaln(count + 1)

    def saddle_point(count: Floats, mean: Floats, log_mean: Floats) -> Floats:
        return log_poisson_peak(count) - deviance(count, mean, mean - count, log_mean)

    return piecewise(count < SMALL_COUNT, textbook, saddle_point, count, mean, log_mean)


def log_binomial(
    a: Floats, b: Floats, x: Floats, y: Floats, log_x: Floats, log_y: Floats
) -> Floats:
    """log(C(a + b, a) x^a y^b), for x + y = 1."""

    def textbook(
        a: Floats, b: Floats, x: Floats, y: Floats, log_x: Floats, log_y: Floats
    ) -> Floats:
        log_choices = special.gammaln(a + b + 1) - special.gammaln(a + 1) - special.gammaln(b + 1)
        return log_choices + times_log(a, log_x) + times_log(b, log_y)

    def saddle_point(
        a: Floats, b: Floats, x: Floats, y: Floats, log_x: Floats, log_y: Floats
    ) -> Floats:
        total, gap = a + b, b * x - a * y
        log_total = np.log(total)
        result = (
            log_poisson_peak(a)
            + log_poisson_peak(b)
            - log_poisson_peak(total)
            - deviance(a, total * x, gap, log_total + log_x)
            - deviance(b, total * y, -gap, log_total + log_y)
        )
        return repair(
            result,
            (a == 0) | (b == 0),
            lambda a, b, log_x, log_y: times_log(a, log_x) + times_log(b, log_y),
            a,
            b,
            log_x,
            log_y,
        )

    return piecewise(a + b <= _FEW_TRIALS, textbook, saddle_point, a, b, x, y, log_x, log_y)


def gamma_score(a: Floats, x: Floats, log_x: Floats) -> Floats:
    """log(x) - digamma(a): the derivative in a of the log density of Gamma(a, 1) at x."""

    def saddle_point(a: Floats, x: Floats, log_x: Floats) -> Floats:
        return log_ratio(x, a, x - a, log_x) + (0.5 / a - stirling_error(a, 1))

    return piecewise(
        a < SMALL_COUNT, lambda a, _, log_x: log_x - special.digamma(a), saddle_point, a, x, log_x
    )


def beta_score(a: Floats, b: Floats, x: Floats, y: Floats, log_x: Floats) -> Floats:
    """log(x) + digamma(a + b) - digamma(a): the same for Beta(a, b), with y = 1 - x."""
    total = a + b
    distance = log_ratio(total * x, a, b * x - a * y, np.log(total) + log_x)
    return distance + (0.5 * b / total / a + (stirling_error(total, 1) - stirling_error(a, 1)))


def log_poisson_peak(count: Floats) -> Floats:
    """The log Poisson mass of a count at a mean equal to it."""
    return -HALF_LOG_2PI - 0.5 * np.log(count) - stirling_error(count)
