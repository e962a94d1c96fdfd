"""The moments of powers of an exponential draw E, as used by the laws of extremes.

The mean of E^-t is Gamma(1 - t). These forms of it stay accurate as t goes to zero.
"""

import numpy as np
import scipy.special

from probgraph import ops
from probgraph.graph import Value

_SERIES_END = 0.05
_SERIES = [float(scipy.special.zeta(n)) / n for n in range(2, 16)]


def log_gamma_slope(t: Value) -> Value:
    """log Gamma(1 - t) / t, which is Euler's constant at zero."""
    return np.euler_gamma + t * _curvature(t)


def variance_exponent(t: Value) -> Value:
    """The c for which the variance of E^-t is expm1(c t^2) times its squared mean."""
    return 4 * _curvature(2 * t) - 2 * _curvature(t)


def _curvature(t: Value) -> Value:
    series: Value = 0.0
    for coefficient in reversed(_SERIES):
        series = series * t + coefficient
    closed = (ops.lgamma(1 - t) / t - np.euler_gamma) / t
    return ops.where(ops.abs(t) < _SERIES_END, series, closed)
