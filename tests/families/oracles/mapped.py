"""A rising function of a law of SciPy's, as a frozen law itself."""

import numpy as np
from scipy import stats


def mapped(base, forward, inverse, log_slope, moment, high=np.inf):
    """The law of forward(Y) on (0, high), given the log slope of `inverse` and the raw moments."""

    class Mapped(stats.rv_continuous):
        def _logpdf(self, x):
            return base.logpdf(inverse(x)) + log_slope(x)

        def _pdf(self, x):
            return np.exp(self._logpdf(x))

        def _cdf(self, x):
            return base.cdf(inverse(x))

        def _sf(self, x):
            return base.sf(inverse(x))

        def _ppf(self, p):
            return forward(base.ppf(p))

        def _isf(self, p):
            return forward(base.isf(p))

        def _stats(self):
            return float(moment(1)), float(moment(2) - moment(1) ** 2), None, None

        def _entropy(self):
            # The trapezoid rule in the logit of the cdf.
            logits = np.arange(-30, 30.1, 0.25)
            y = np.where(logits < 0, *(f(stats.logistic.sf(abs(logits))) for f in ends))
            return -0.25 * stats.logistic.pdf(logits) @ (base.logpdf(y) + log_slope(forward(y)))

    ends = base.ppf, base.isf
    return Mapped(a=0, b=high)()
