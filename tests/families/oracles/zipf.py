"""SciPy's own law adds up every term of its cdf, which a heavy tail makes too many."""

import mpmath
import numpy as np
from scipy import special, stats


def oracle(power):
    class Zipf(type(stats.zipf)):
        def _sf(self, k, a):
            return special.zeta(a, np.floor(k) + 1) / special.zeta(a)

        def _cdf(self, k, a):
            return 1 - self._sf(k, a)

        def _ppf(self, p, a):
            return self._isf(1 - p, a)

        def _isf(self, p, a):
            low, high = np.zeros_like(p), np.full_like(p, 1e300)
            for _ in range(90):
                middle = np.floor(np.sqrt(low + 1) * np.sqrt(high))
                reached = self._sf(middle, a) <= p
                low, high = np.where(reached, low, middle), np.where(reached, middle, high)
            return high

        def _entropy(self, a):
            total = mpmath.zeta(power)
            return float(mpmath.log(total) - power * mpmath.zeta(power, derivative=1) / total)

    return Zipf(a=1)(power)
