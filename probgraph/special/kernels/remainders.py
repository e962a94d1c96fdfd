"""What is left of a function once its leading terms, which would cancel, are taken away."""

from collections.abc import Sequence
from functools import cache, partial
from math import comb, factorial, log, pi

import numpy as np
from scipy import special

from probgraph.graph.floats import NEAR_UNDERFLOW
from probgraph.special.kernels.branches import Floats, choose, count_true, piecewise, repair

HALF_LOG_2PI = 0.5 * log(2 * pi)

# Each is right to rounding where it is used; the last from `STIRLING_START` on.
_ATANH_SERIES = [2 / (2 * n + 3) for n in range(9)]
_EXP_SERIES = [1 / factorial(n + 2) for n in range(10)]
STIRLING_SERIES = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156]
STIRLING_START = 12.0


def polynomial(coefficients: Sequence[float], x: Floats) -> Floats:
    """Horner's rule, for at least two coefficients, lowest power first."""
    total = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    return total + coefficients[0]


@cache
def unit_quadrature(count: int) -> tuple[Floats, Floats]:
    """The nodes and weights of the Gauss-Legendre rule on [0, 1]."""
    # NumPy's rule has 13 digits near the ends. A Newton step in the angle, on the cosine series of
    # the Legendre polynomial (DLMF 18.5.11), gives the nodes near zero all their digits.
    angles = np.arccos(np.polynomial.legendre.leggauss(count)[0][::-1])
    factors = np.array([comb(2 * k, k) / 4**k for k in range(count + 1)])
    amplitudes, frequencies = factors * factors[::-1], count - 2 * np.arange(count + 1)
    phases = np.outer(angles, frequencies)
    angles += (np.cos(phases) @ amplitudes) / (np.sin(phases) @ (amplitudes * frequencies))
    slopes = np.sin(np.outer(angles, frequencies)) @ (amplitudes * frequencies)
    return np.sin(angles / 2) ** 2, slopes**-2


def log1pmx(x: Floats) -> Floats:
    """log(1 + x) - x."""

    def series(x: Floats) -> Floats:
        v = x / (2 + x)  # log1p(x) = 2 atanh(v)
        return v * (v * v * polynomial(_ATANH_SERIES, v * v) - x)

    return piecewise(abs(x) < 0.2, series, lambda x: np.log1p(x) - x, x)


def expm1mx(x: Floats) -> Floats:
    """exp(x) - 1 - x."""
    return piecewise(
        abs(x) < 0.1, lambda x: x * x * polynomial(_EXP_SERIES, x), lambda x: np.expm1(x) - x, x
    )


def log_ratio(x: Floats, y: Floats, gap: Floats, log_x: Floats) -> Floats:
    """log(x / y), given also gap = x - y and log(x), which is used only if x has underflowed."""
    close = abs(gap) < 0.5 * y
    if count_true(close) == close.size:
        return np.log1p(gap / y)
    ratio = x / y
    result = choose(close, np.log1p(gap / y), np.log(ratio))
    lost = (x < NEAR_UNDERFLOW) | (ratio < NEAR_UNDERFLOW) | (ratio == np.inf)
    return repair(result, lost, lambda log_x, y: log_x - np.log(y), log_x, y)


def deviance(count: Floats, mean: Floats, gap: Floats, log_mean: Floats) -> Floats:
    """count log(count / mean) + gap for gap = mean - count: the `bd0` of Loader (2000)."""
    result = gap - count * log_ratio(mean, count, gap, log_mean)
    result = repair(result, count == 0, lambda gap: gap, gap)
    # The form above is off by an ulp of `gap`, which matters only if that is large.
    cancels = (abs(gap) > 100) & (abs(gap) < 0.2 * count)
    return repair(result, cancels, lambda count, gap: -count * log1pmx(gap / count), count, gap)


def log_gamma_1p(x: Floats) -> Floats:
    """log Gamma(1 + x), with full relative accuracy near zero."""
    return log_rising(np.ones(()), x)


def log_gamma_derivative(x: Floats, order: int) -> Floats:
    """The derivative of log Gamma(x) of the given order, from zero up."""
    if order < 2:
        return special.digamma(x) if order else special.gammaln(x)
    return (-1 if order % 2 else 1) * factorial(order - 1) * special.zeta(order, x)


def stirling_error(x: Floats, order: int = 0) -> Floats:
    """log Gamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2, or its derivative of that order."""

    def series(x: Floats) -> Floats:
        inverse = 1 / x
        return polynomial(_stirling_series(order), inverse * inverse) * inverse ** (order + 1)

    def difference(x: Floats) -> Floats:
        if order == 0:
            leading = (x - 0.5) * np.log(x) - x + HALF_LOG_2PI
        elif order == 1:
            leading = np.log(x) - 0.5 / x
        else:
            leading = factorial(order - 2) * (x + (order - 1) / 2) / (-x) ** order
        return log_gamma_derivative(x, order) - leading

    return piecewise(x < STIRLING_START, difference, series, x)


@cache
def _stirling_series(order: int) -> list[float]:
    return [
        (-1) ** order * coefficient * factorial(2 * n + order) / factorial(2 * n)
        for n, coefficient in enumerate(STIRLING_SERIES)
    ]


def log_rising(x: Floats, step: Floats, order: int = 0) -> Floats:
    """log Gamma(x + step) - log Gamma(x), or its derivative of that order in x."""
    function = partial(log_gamma_derivative, order=order)

    def integral(x: Floats, step: Floats) -> Floats:
        nodes, weights = unit_quadrature(6)
        points = x[..., None] + step[..., None] * nodes
        return step * (log_gamma_derivative(points, order + 1) @ weights)

    return piecewise(
        abs(step) < 0.2 * x, integral, lambda x, step: function(x + step) - function(x), x, step
    )
