"""Hosking's generalized logistic law, as a shifted and perhaps mirrored Fisk law."""

import numpy as np
from scipy import stats


class _Hosking(stats.rv_continuous):
    """1 + c z has the law fisk(1 / |c|), and falls with z if c is negative."""

    def __init__(self, c=1.0, **_):
        self.c, self.fisk = c, stats.fisk(1 / abs(c))
        super().__init__(**{"a" if c > 0 else "b": -1 / c})

    def _updated_ctor_param(self):
        return {"c": self.c}

    def _pdf(self, z):
        return abs(self.c) * self.fisk.pdf(1 + self.c * z)

    def _cdf(self, z):
        return (self.fisk.cdf if self.c > 0 else self.fisk.sf)(1 + self.c * z)

    def _sf(self, z):
        return (self.fisk.sf if self.c > 0 else self.fisk.cdf)(1 + self.c * z)

    def _ppf(self, p):
        return ((self.fisk.ppf if self.c > 0 else self.fisk.isf)(p) - 1) / self.c

    def _stats(self):
        mean, variance = self.fisk.stats("mv")
        return (mean - 1) / self.c, variance / self.c**2, None, None

    def _entropy(self):
        return self.fisk.entropy() - np.log(abs(self.c))


def oracle(loc, scale, concentration):
    return (_Hosking(concentration) if concentration else stats.logistic)(loc, scale)
