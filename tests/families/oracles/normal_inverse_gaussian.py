"""SciPy's law with tails from the normal mixture, since its own search for a quantile overflows."""

import numpy as np
from scipy import special, stats

STEP = 0.04


class Mixed(type(stats.norminvgauss)):
    """The law of b V + sqrt(V) Z, by the trapezoid rule in log V."""

    def _cdf(self, x, a, b):
        x, a, b = (np.expand_dims(each, -1) for each in (x, a, b))
        v = np.exp(np.arange(-12, 12, STEP))
        weights = STEP * np.exp(-((1 - np.sqrt(a * a - b * b) * v) ** 2) / (2 * v))
        return np.sum(weights / np.sqrt(2 * np.pi * v) * special.ndtr((x - b * v) / v**0.5), -1)

    def _sf(self, x, a, b):
        return self._cdf(-x, a, -b)


def oracle(loc, scale, tailweight, skewness):
    return Mixed(name="mixed")(tailweight * scale, skewness * scale, loc, scale)
