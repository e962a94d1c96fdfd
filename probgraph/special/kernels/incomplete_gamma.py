"""The logarithms of the regularised incomplete gamma functions P(a, x) and Q(a, x).

Each method computes one tail in its own right, well enough that the other follows from it. Results
are jets in (a, log x), or in nothing when only the value is wanted.
"""

from functools import lru_cache, partial

import numpy as np
from scipy import special

from probgraph.graph.floats import NEAR_UNDERFLOW, NEGLIGIBLE
from probgraph.special.kernels import jets, third_order
from probgraph.special.kernels.branches import Floats, in_blocks, piecewise, repair
from probgraph.special.kernels.power_series import log_series, polynomials
from probgraph.special.kernels.remainders import log_gamma_1p, log_gamma_derivative
from probgraph.special.kernels.saddle_point import gamma_score, log_poisson
from probgraph.special.kernels.tail_integral import SLOWEST_DECAY, outward_integral

# For larger shapes SciPy is right within four deviations of the mean. Beyond, it loses digits and
# then stops converging.
_LARGE_SHAPE = 200.0
# Its factors may underflow in a smaller tail, and a larger one has a complement of few digits.
_LEAST_TAIL, _MOST_TAIL = 1e-280, 0.99
# A shared polynomial gives Q by way of P, which costs as many digits as Q has leading zeros.
_LEAST_Q, _LEAST_Q_FOR_SLOPES = 1e-2, 1e-4
# Smaller points are rare, and are left to the general way, which allows for underflow.
_LEAST_SHARED_POINT = 1e-6
_MANY_POINTS = 512  # From so many points of one shape on, its polynomial is worth finding.


def log_tail(a: Floats, x: Floats, log_x: Floats, *, upper: bool) -> Floats:
    """log Q(a, x) if `upper`, else log P(a, x)."""
    if _shares_shape(a, x):
        return jets.value(_by_shared_series(a, x, log_x, upper=upper, derivatives=False))
    return jets.value(_by_scipy(a, x, log_x, upper=upper))


def log_tail_jet(a: Floats, x: Floats, log_x: Floats, *, upper: bool) -> Floats:
    """The same with its derivatives in a and log x."""
    method = _by_shared_series if _shares_shape(a, x) else _anywhere
    return method(a, x, log_x, upper=upper, derivatives=True)


def hessian_slopes(a: Floats, x: Floats, log_x: Floats, *, upper: bool) -> Floats:
    """The derivatives in log x of the Hessian's rows."""
    density_hessian = -log_gamma_derivative(a, 2), 1.0, -x
    jet = log_tail_jet(a, x, log_x, upper=upper)
    return third_order.of_log_tail(jet, density_hessian, (0.0, 0.0, -x))


def _by_scipy(a: Floats, x: Floats, log_x: Floats, *, upper: bool) -> Floats:
    def outward(a: Floats, x: Floats, log_x: Floats, *, above: bool) -> Floats:
        tail = (special.gammaincc if above else special.gammainc)(a, x)
        result = np.log(tail) if above == upper else np.log1p(-tail)
        trusted = (tail > _LEAST_TAIL) & (tail < _MOST_TAIL) & (x > NEAR_UNDERFLOW)
        return repair(result[None], ~trusted, own, a, x, log_x)

    def moderate(a: Floats, x: Floats, log_x: Floats) -> Floats:
        tails = partial(outward, above=True), partial(outward, above=False)
        return piecewise(x > a, *tails, a, x, log_x)

    own = partial(_anywhere, upper=upper, derivatives=False)
    reliable = (a < _LARGE_SHAPE) | ((x - a) ** 2 < 16 * a)
    return piecewise(reliable, moderate, own, a, x, log_x)


def _anywhere(a: Floats, x: Floats, log_x: Floats, *, upper: bool, derivatives: bool) -> Floats:
    def inside(a: Floats, x: Floats, log_x: Floats) -> Floats:
        return piecewise((a < SLOWEST_DECAY) & (x < SLOWEST_DECAY), series, integral, a, x, log_x)

    def series(a: Floats, x: Floats, log_x: Floats) -> Floats:
        lower = _by_series(a, x, log_x, derivatives=derivatives)
        return jets.complement(lower) if upper else lower

    def integral(a: Floats, x: Floats, log_x: Floats) -> Floats:
        outward = _by_integral(a, x, log_x, derivatives=derivatives)
        return np.where((x >= a) == upper, outward, jets.complement(outward))

    def edge(a: Floats, x: Floats, log_x: Floats) -> Floats:
        none_below, all_below = (log_x == -np.inf) | (a == np.inf), (x == np.inf) | (a == 0)
        valid = (a >= 0) & (x >= 0) & (none_below != all_below)
        flat = np.where(valid, 0.0, np.nan)
        value = np.where(all_below == upper, -np.inf, 0.0) + flat
        return jets.stack(value, *[flat] * (5 if derivatives else 0))

    regular = (a > 0) & (a < np.inf) & (log_x > -np.inf) & (x < np.inf)
    return piecewise(regular, inside, edge, a, x, log_x)


def _by_series(a: Floats, x: Floats, log_x: Floats, *, derivatives: bool) -> Floats:
    """log P for small a and x."""
    series = log_series(a, None, x, derivatives=derivatives)
    value = a * log_x - log_gamma_1p(a) + series[0]
    if not derivatives:
        return jets.stack(value)
    slope = np.exp(-x - series[0]) * a
    return jets.stack(
        value,
        log_x - special.digamma(1 + a) + series[1],
        slope,
        series[2] - log_gamma_derivative(1 + a, 2),
        slope * (1 / a - series[1]),
        slope * (-x - a * np.expm1(-x - series[0])),
    )


def _by_integral(a: Floats, x: Floats, log_x: Floats, *, derivatives: bool) -> Floats:
    """log Q where x >= a, and log P elsewhere."""
    ratio = outward_integral(x - a, x, derivatives=derivatives)
    value = log_poisson(a, x, log_x) + np.log(a) + ratio[0]
    if not derivatives:
        return jets.stack(value)
    slope = np.where(x < a, 1, -1) * np.exp(-ratio[0])
    by_a = gamma_score(a, x, log_x) + ratio[1]
    by_aa = ratio[2] - log_gamma_derivative(a, 2)
    return jets.stack(value, by_a, slope, by_aa, -slope * ratio[1], ratio[3])


def _shares_shape(a: Floats, x: Floats) -> bool:
    return a.ndim == 0 and x.size >= _MANY_POINTS and bool(0.05 < a < _LARGE_SHAPE)


def _by_shared_series(
    a: Floats, x: Floats, log_x: Floats, *, upper: bool, derivatives: bool
) -> Floats:
    """Many points and one shape, as in a fit: the series of P is then one polynomial."""
    least_q = _LEAST_Q_FOR_SLOPES if derivatives else _LEAST_Q
    reach, coefficients = _shared_coefficients(float(a), least_q)

    def series(x: Floats, log_x: Floats) -> Floats:
        total, *slopes = polynomials(coefficients[: 3 if derivatives else 1], x / reach)
        rows = [log_poisson(a, x, log_x) + np.log(total)]
        if derivatives:
            slope, by_a = a / total, slopes[0] / total
            rows += [
                gamma_score(a, x, log_x) + (by_a - 1 / a),
                slope,
                slopes[1] / total - by_a * by_a - log_gamma_derivative(a + 1, 2),
                slope * (1 / a - by_a),
                slope * (a - x - slope),
            ]
        return jets.complement(rows) if upper else jets.stack(*rows)

    result = in_blocks(series, x, log_x, size=8192)
    rest = partial(_anywhere, derivatives=True) if derivatives else _by_scipy
    is_served = (x > _LEAST_SHARED_POINT) & (x < reach)
    return repair(result, ~is_served, partial(rest, upper=upper), a, x, log_x)


@lru_cache(maxsize=8)
def _shared_coefficients(a: float, smallest_tail: float) -> tuple[float, Floats]:
    """The sum of x^n / (a + 1)_n (DLMF 8.7.1) and its derivatives in a, in powers of x / reach."""
    reach = float(special.gammainccinv(a, smallest_tail))
    # The terms are Poisson masses, which are negligible ten deviations above their mean.
    inverses = 1 / (a + np.arange(1, reach - a + 10 * np.sqrt(reach) + 15))
    terms, harmonic = np.cumprod(reach * inverses), np.cumsum(inverses)
    rows = terms * np.stack([np.ones_like(terms), -harmonic, harmonic**2 + np.cumsum(inverses**2)])
    return reach, np.column_stack([[1, 0, 0], rows[:, terms > NEGLIGIBLE * terms.max()]])
