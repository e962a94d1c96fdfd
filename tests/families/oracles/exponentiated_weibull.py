import numpy as np
from scipy import stats

from tests.families.oracles.mapped import mapped


def oracle(concentration, scale, exponent):
    """The Weibull cdf to that power is uniform. `exponweib.sf` is 1 wherever that cdf is tiny."""
    weibull = stats.weibull_min(concentration, scale=scale)

    def forward(y):
        root = -np.logaddexp(0, -y) / exponent
        return np.where(root < -1, weibull.ppf(np.exp(root)), weibull.isf(-np.expm1(root)))

    def log_cdf(x):
        with np.errstate(divide="ignore"):
            return np.where(x < scale, np.log(weibull.cdf(x)), np.log1p(-weibull.sf(x)))

    def log_rest(x):
        return np.log(-np.expm1(exponent * log_cdf(x)))

    logits = np.arange(-40, 80, 0.25)
    return mapped(
        stats.logistic(),
        forward,
        lambda x: exponent * log_cdf(x) - log_rest(x),
        lambda x: np.log(exponent) + weibull.logpdf(x) - log_cdf(x) - log_rest(x),
        lambda n: 0.25 * stats.logistic.pdf(logits) @ forward(logits) ** n,
    )
