"""The regular maxima of three-parameter likelihoods, from a profile written with SciPy alone."""

import numpy as np
from scipy import optimize, special


def _weibull(log_y):
    z = log_y - log_y.max()

    def slope(log_k):
        return np.exp(-log_k) + z.mean() - special.softmax(np.exp(log_k) * z) @ z

    k = np.exp(optimize.brentq(slope, -10, 30))
    return np.log(k) + k * z.mean() - np.log(np.exp(k * z).mean()) - 1


def _gamma(log_y):
    gap = np.log(np.exp(log_y - log_y.mean()).mean())
    a = np.exp(optimize.brentq(lambda u: u - special.digamma(np.exp(u)) - gap, -10, 25))
    return a * (np.log(a) - 1 - gap) - special.gammaln(a)


def _log_normal(log_y):
    return -np.log(log_y.std()) - np.log(2 * np.pi * np.e) / 2


# The greatest mean log density of the logarithms.
PROFILES = {"Weibull": _weibull, "Gamma": _gamma, "LogNormal": _log_normal}


def regular_maximum(name, x):
    """The highest local maximum with the threshold clear of the data; None if there is none."""

    def profile(log_gap):
        log_y = np.log((x - x.min()) + np.exp(log_gap))
        return len(x) * PROFILES[name](log_y) - log_y.sum()

    grid = np.log(np.ptp(x)) + np.linspace(-20, 4, 97)
    heights = np.array([profile(each) for each in grid])
    peaks = np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] > heights[2:]))
    found = [optimize.minimize_scalar(lambda u: -profile(u), grid[i : i + 3]).fun for i in peaks]
    return -min(found) if found else None
