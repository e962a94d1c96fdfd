"""The mixture of SciPy's gamma laws over SciPy's Poisson law, term by term."""

import numpy as np
from scipy import integrate, optimize, special, stats


def oracle(loc, dispersion, power):
    counts = stats.poisson(loc ** (2 - power) / (dispersion * (2 - power)))
    k = np.arange(1, 3 * counts.mean() + 80)
    scale = dispersion * (power - 1) * loc ** (power - 1)
    shapes = k * (2 - power) / (power - 1)
    sums = stats.gamma(shapes, scale=scale)
    atom, weights = counts.pmf(0), counts.pmf(k)

    def mixed(method, x):
        return method(np.asarray(x)[..., None]) @ weights

    class Tweedie(stats.rv_continuous):
        def _pdf(self, x):
            return np.where(x == 0, atom, mixed(sums.pdf, np.where(x == 0, 1, x)))

        def cdf(self, x):
            return np.where(
                x < 0, 0, atom + mixed(lambda y: special.gammainc(shapes, y / scale), x)
            )

        def sf(self, x):
            return np.where(x < 0, 1, mixed(sums.sf, x))

        def _ppf(self, p):
            def root(p):
                return np.exp(optimize.brentq(lambda t: self.cdf(np.exp(t)) - p, -700, 20))

            return np.vectorize(lambda p: root(p) if p > atom else 0.0)(p)

        def _stats(self):
            mean = sums.mean() @ weights
            return mean, (sums.var() + sums.mean() ** 2) @ weights - mean**2, None, None

        def _entropy(self):
            t = np.linspace(-np.sqrt(600), np.sqrt(8), 6000)
            x = loc * np.exp(t * abs(t) + t)
            heights = special.entr(self._pdf(x)) * x * (2 * abs(t) + 1)
            return special.entr(atom) + integrate.simpson(heights, x=t)

    return Tweedie(a=0)()
