"""A SciPy law on the counts, from a table of masses that reaches as far as they count."""

import numpy as np
from scipy import stats


def from_masses(masses):
    masses = np.asarray(masses, float)
    above = np.append(np.cumsum(masses[::-1])[-2::-1], 0.0)
    k = np.arange(masses.size)
    assert masses[-1] < 1e-25

    class Tabulated(stats.rv_discrete):
        def _pmf(self, x):
            return masses[x.astype(int)]

        def _cdf(self, x):
            return np.cumsum(masses)[x.astype(int)]

        def _sf(self, x):
            return above[x.astype(int)]

        def _ppf(self, p):
            return np.searchsorted(np.cumsum(masses), p)

        def _isf(self, p):
            return np.searchsorted(-above, -p)

        def _stats(self):
            return k @ masses, (k - k @ masses) ** 2 @ masses, None, None

    return Tabulated(b=k[-1])()
