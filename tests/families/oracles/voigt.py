"""The Voigt law, as Cauchy's averaged over normal shifts by the trapezoid rule."""

import numpy as np
from scipy import integrate, stats


class Voigt(stats.rv_continuous):
    """With scale 1. The shape is the half width."""

    def _averaged(self, function, x, width):
        # The integrand's poles are `width` from the axis, so the error is exp(-2 pi width / step).
        step = min(np.min(width) / 6, 0.5)
        shifts = np.arange(-9, 9, step)
        values = function(np.subtract.outer(x, shifts), np.expand_dims(width, -1))
        return values @ np.exp(-(shifts**2) / 2) * step / np.sqrt(2 * np.pi) / np.pi

    def _pdf(self, x, width):
        return self._averaged(lambda x, width: width / (x**2 + width**2), x, width)

    def _cdf(self, x, width):
        return self._averaged(lambda x, width: np.arctan2(width, -x), x, width)

    def _sf(self, x, width):
        return self._cdf(-x, width)

    def _stats(self, width):
        return np.nan, np.nan, np.nan, np.nan

    def _entropy(self, width):
        u = np.linspace(0, 40, 1001)
        density = self._pdf(np.sinh(u), width)
        return -2 * integrate.trapezoid(density * np.log(density) * np.cosh(u), u)


def oracle(loc, scale, half_width):
    return Voigt(name="voigt")(half_width / scale, loc, scale)
