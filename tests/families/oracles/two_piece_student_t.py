"""Fernández and Steel's skewed t law, from SciPy's t."""

import numpy as np
from scipy import integrate, special, stats


class _TwoPiece(stats.rv_continuous):
    def _pdf(self, z, df, g):
        return 2 / (g + 1 / g) * stats.t.pdf(np.where(z < 0, z * g, z / g), df)

    def _cdf(self, z, df, g):
        below, above = stats.t.cdf(z * g, df), g**2 * stats.t.sf(z / g, df)
        return np.where(z < 0, 2 * below / (1 + g**2), 1 - 2 * above / (1 + g**2))

    def _sf(self, z, df, g):
        return self._cdf(-z, df, 1 / g)

    def _ppf(self, p, df, g):
        below = stats.t.ppf(p * (1 + g**2) / 2, df) / g
        return np.where(p < 1 / (1 + g**2), below, g * stats.t.isf((1 - p) * (1 + g**-2) / 2, df))

    def _munp(self, order, df, g):
        # T^2 has the law F(1, df), and so is df times a beta prime draw.
        df, g, half = np.ravel(df)[0], np.ravel(g)[0], order / 2
        if df <= order:
            return np.inf
        absolute = df**half * special.beta(0.5 + half, df / 2 - half) / special.beta(0.5, df / 2)
        return absolute * (g ** (order + 1) + (-1) ** order / g ** (order + 1)) / (g + 1 / g)

    def _entropy(self, df, g):
        def integrand(z):
            return special.entr(self._pdf(z, df, g))

        return sum(integrate.quad(integrand, *ends)[0] for ends in ((-np.inf, 0), (0, np.inf)))


def oracle(df, loc, scale, skewness):
    return _TwoPiece()(df, skewness, loc, scale)
