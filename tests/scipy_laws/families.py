"""A user's own families, at the top of a module so that they pickle."""

import numpy as np
from scipy import special, stats


class OwnWeibull(stats.rv_continuous):
    """A native family written again, so that its exact fits can judge the numerical ones."""

    def _logpdf(self, x, c):
        return np.log(c) + special.xlogy(c - 1, x) - x**c

    def _pdf(self, x, c):
        return np.exp(self._logpdf(x, c))

    def _cdf(self, x, c):
        return -np.expm1(-(x**c))

    def _sf(self, x, c):
        return np.exp(-(x**c))


class OwnPoisson(stats.rv_discrete):
    def _pmf(self, k, mean):
        return np.exp(special.xlogy(k, mean) - mean - special.gammaln(k + 1))


class OwnBinomial(stats.rv_discrete):
    """Its checks take single numbers only, and it does not state its ranges."""

    def _argcheck(self, n, p):
        return n >= 1 and n == int(n) and 0 < p < 1

    def _get_support(self, n, p):
        return 0, max(n, 0)

    def _pmf(self, k, n, p):
        return special.comb(n, k) * p**k * (1 - p) ** (n - k)


class Spoiled(stats.rv_continuous):
    """The logistic law, with its log density passed through `spoil(value, x)`."""

    spoil = staticmethod(lambda value, x: value)

    def _logpdf(self, x):
        return self.spoil(-2 * np.logaddexp(x / 2, -x / 2), x)

    def _pdf(self, x):
        return np.exp(self._logpdf(x))


own_weibull = OwnWeibull(momtype=0, a=0.0, name="own_weibull")
own_poisson = OwnPoisson(name="own_poisson")
own_binomial = OwnBinomial(name="own_binomial")
