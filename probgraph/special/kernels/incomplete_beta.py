"""The logarithm of the regularised incomplete beta function I_x(a, b).

The point comes as x, y = 1 - x and both their logarithms, so that neither end of the interval
loses digits. Results are jets in (a, b, logit x), or in nothing when only the value is wanted.
"""

from functools import cache, partial

import numpy as np
from scipy import special

from probgraph.graph.floats import NEAR_UNDERFLOW
from probgraph.special.kernels import jets, third_order
from probgraph.special.kernels.branches import Floats, choose, piecewise, repair
from probgraph.special.kernels.power_series import log_series
from probgraph.special.kernels.remainders import log_gamma_1p, log_gamma_derivative, log_rising
from probgraph.special.kernels.saddle_point import beta_score, log_binomial
from probgraph.special.kernels.tail_integral import SLOWEST_DECAY, outward_integral

# SciPy takes x alone, and its error is a few ulps of the distance from the mean, in counts.
_FARTHEST_FOR_SCIPY = 2000.0
# Its factors may underflow in a smaller tail. A larger tail or point loses digits of 1 minus it.
_LEAST_TAIL, _MOST_TAIL, _MOST_POINT = 1e-200, 0.99, 0.999
# The rows of a jet in (b, a, -u), and their signs, as a jet in (a, b, u).
_MIRRORED_ROWS = [0, 2, 1, 3, 7, 5, 8, 4, 6, 9]
_MIRRORED_SIGNS = [1, 1, 1, -1, 1, 1, -1, 1, -1, 1]


def log_tail(a: Floats, b: Floats, x: Floats, y: Floats, log_x: Floats, log_y: Floats) -> Floats:
    """log I_x(a, b)."""

    def outward(a: Floats, b: Floats, x: Floats, y: Floats, *logs: Floats) -> Floats:
        below = b * x < a * y
        point = choose(below, x, y)
        tail = special.betainc(choose(below, a, b), choose(below, b, a), point)
        result = choose(below, np.log(tail), np.log1p(-tail))
        trusted = (tail > _LEAST_TAIL) & (tail < _MOST_TAIL)
        trusted &= (point > NEAR_UNDERFLOW) & (point < _MOST_POINT)
        return repair(result[None], ~trusted, own, a, b, x, y, *logs)

    own = partial(_anywhere, derivatives=False)
    distance = np.maximum(a - b * x / y, b - a * y / x)
    moderate = (distance < _FARTHEST_FOR_SCIPY) & (a + b < _largest_scipy_total())
    return jets.value(piecewise(moderate, outward, own, a, b, x, y, log_x, log_y))


@cache
def _largest_scipy_total() -> float:
    """The a + b up to which SciPy serves. Older releases lose about that many ulps."""
    a, b, x = np.full(3, 3e4), np.full(3, 1e5), np.array([0.2301, 0.2305, 0.231])
    own = jets.value(_anywhere(a, b, x, 1 - x, np.log(x), np.log1p(-x), derivatives=False))
    return 2e6 if np.allclose(special.betainc(a, b, x), np.exp(own), rtol=3e-13, atol=0) else 5e3


def log_tail_jet(
    a: Floats, b: Floats, x: Floats, y: Floats, log_x: Floats, log_y: Floats
) -> Floats:
    """The same with its derivatives in a, b and logit x."""
    return _anywhere(a, b, x, y, log_x, log_y, derivatives=True)


def hessian_slopes(a: Floats, b: Floats, x: Floats, y: Floats, *logs: Floats) -> Floats:
    """The derivatives in logit x of the Hessian's rows."""
    bend, by_ab = -(a + b) * x * y, log_gamma_derivative(a + b, 2)
    density_hessian = log_rising(a, b, 2), by_ab, y, log_rising(b, a, 2), -x, bend
    density_slopes = 0.0, 0.0, -x * y, 0.0, -x * y, bend * (y - x)
    return third_order.of_log_tail(log_tail_jet(a, b, x, y, *logs), density_hessian, density_slopes)


def spread(*counts: Floats) -> Floats:
    """The standard error of a logit from these counts, up to 1: a large relative change in one."""
    capped: Floats = np.minimum(np.sqrt(sum(1 / count for count in counts)), 1)
    return capped


def _anywhere(
    a: Floats, b: Floats, x: Floats, y: Floats, log_x: Floats, log_y: Floats, *, derivatives: bool
) -> Floats:
    def inside(a: Floats, b: Floats, x: Floats, y: Floats, *logs: Floats) -> Floats:
        direct = partial(_lower_half, upper=False, derivatives=derivatives)
        return piecewise(x <= y, direct, mirrored, a, b, x, y, *logs)

    def mirrored(
        a: Floats, b: Floats, x: Floats, y: Floats, log_x: Floats, log_y: Floats
    ) -> Floats:
        jet = _lower_half(b, a, y, x, log_y, log_x, upper=True, derivatives=derivatives)
        return (jet[_MIRRORED_ROWS].T * _MIRRORED_SIGNS).T if derivatives else jet

    def edge(a: Floats, b: Floats, x: Floats, y: Floats, log_x: Floats, log_y: Floats) -> Floats:
        none_below = (log_x == -np.inf) | (a == np.inf) | (b == 0)
        all_below = (log_y == -np.inf) | (b == np.inf) | (a == 0)
        valid = (a >= 0) & (b >= 0) & (x >= 0) & (y >= 0) & (none_below != all_below)
        flat = np.where(valid, 0.0, np.nan)
        value = np.where(none_below, -np.inf, 0.0) + flat
        return jets.stack(value, *[flat] * (9 if derivatives else 0))

    regular = (a > 0) & (b > 0) & (a + b < np.inf) & (log_x > -np.inf) & (log_y > -np.inf)
    return piecewise(regular, inside, edge, a, b, x, y, log_x, log_y)


def _lower_half(
    a: Floats, b: Floats, x: Floats, y: Floats, *logs: Floats, upper: bool, derivatives: bool
) -> Floats:
    """log(1 - I_x(a, b)) if `upper`, else log I_x(a, b), for x <= 1/2."""

    def series(*arguments: Floats) -> Floats:
        lower = _by_series(*arguments, derivatives=derivatives)
        return jets.complement(lower) if upper else lower

    def integral(a: Floats, b: Floats, x: Floats, y: Floats, *logs: Floats) -> Floats:
        outward = _by_integral(a, b, x, y, *logs, derivatives=derivatives)
        return np.where((b * x >= a * y) == upper, outward, jets.complement(outward))

    small = (a < SLOWEST_DECAY) & (b * x < SLOWEST_DECAY)
    return piecewise(small, series, integral, a, b, x, y, *logs)


def _by_series(
    a: Floats, b: Floats, x: Floats, y: Floats, log_x: Floats, log_y: Floats, *, derivatives: bool
) -> Floats:
    """log I_x(a, b) for small a and b x."""
    series = log_series(a, b, x, derivatives=derivatives)
    value = a * log_x + log_rising(b, a) - log_gamma_1p(a) + series[0]
    if not derivatives:
        return jets.stack(value)
    _, by_a, by_b, by_aa, by_ab, by_bb = series
    log_share = b * log_y - series[0]
    slope, trigamma = a * np.exp(log_share), log_gamma_derivative(a + b, 2)
    return jets.stack(
        value,
        log_x + special.digamma(a + b) - special.digamma(1 + a) + by_a,
        log_rising(b, a, 1) + by_b,
        slope,
        trigamma - log_gamma_derivative(1 + a, 2) + by_aa,
        trigamma + by_ab,
        slope * (1 / a - by_a),
        log_rising(b, a, 2) + by_bb,
        slope * (log_y - by_b),
        slope * (-(a + b) * x - a * np.expm1(log_share)),
    )


def _by_integral(
    a: Floats, b: Floats, x: Floats, y: Floats, log_x: Floats, log_y: Floats, *, derivatives: bool
) -> Floats:
    """log(1 - I_x(a, b)) from the mean up, and log I_x(a, b) below it."""
    gap = b * x - a * y
    ratio = outward_integral(gap, (a + b) * x, x, derivatives=derivatives)
    value = log_binomial(a, b, x, y, log_x, log_y) - np.log(1 / a + 1 / b) + ratio[0]
    if not derivatives:
        return jets.stack(value)
    _, by_a, by_b, by_aa, by_ab, by_bb, by_uu = ratio
    slope = np.where(gap < 0, 1, -1) * np.exp(-ratio[0])
    return jets.stack(
        value,
        beta_score(a, b, x, y, log_x) + by_a,
        beta_score(b, a, y, x, log_y) + by_b,
        slope,
        log_rising(a, b, 2) + by_aa,
        log_gamma_derivative(a + b, 2) + by_ab,
        -slope * by_a,
        log_rising(b, a, 2) + by_bb,
        -slope * by_b,
        by_uu,
    )
