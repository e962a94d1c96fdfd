"""Each family's equivalent in scipy.stats, as a function of probgraph's parameters."""

import numpy as np
from scipy import special, stats

METHODS = {"log_prob": "logpdf", "log_cdf": "logcdf", "log_survival_function": "logsf"}


def _probs(probs=None, logits=None):
    return special.expit(logits) if probs is None else probs


def _negative_binomial(total_count, probs=None, logits=None):
    return stats.nbinom(total_count, special.expit(-logits) if probs is None else 1 - probs)


SCIPY_LAWS = {
    "Normal": lambda loc, scale: stats.norm(loc, scale),
    "LogNormal": lambda loc, scale: stats.lognorm(scale, scale=np.exp(loc)),
    "HalfNormal": lambda scale: stats.halfnorm(scale=scale),
    "SkewNormal": lambda loc, scale, skewness: stats.skewnorm(skewness, loc, scale),
    "Logistic": lambda loc, scale: stats.logistic(loc, scale),
    "LogLogistic": lambda loc, scale: stats.fisk(1 / scale, scale=np.exp(loc)),
    "Laplace": lambda loc, scale: stats.laplace(loc, scale),
    "Cauchy": lambda loc, scale: stats.cauchy(loc, scale),
    "StudentT": lambda df, loc, scale: stats.t(df, loc, scale),
    "Uniform": lambda low, high: stats.uniform(low, high - low),
    "Exponential": lambda rate: stats.expon(scale=1 / rate),
    "Gamma": lambda concentration, rate: stats.gamma(concentration, scale=1 / rate),
    "InverseGamma": lambda concentration, scale: stats.invgamma(concentration, scale=scale),
    "Chi2": lambda df: stats.chi2(df),
    "Beta": lambda concentration1, concentration0: stats.beta(concentration1, concentration0),
    "Weibull": lambda concentration, scale: stats.weibull_min(concentration, scale=scale),
    "Gumbel": lambda loc, scale: stats.gumbel_r(loc, scale),
    "GeneralizedExtremeValue": lambda loc, scale, concentration: stats.genextreme(
        -concentration, loc, scale
    ),
    "GeneralizedPareto": lambda loc, scale, concentration: stats.genpareto(
        concentration, loc, scale
    ),
    "Pareto": lambda concentration, scale: stats.pareto(concentration, scale=scale),
    "InverseGaussian": lambda loc, concentration: stats.invgauss(
        loc / concentration, scale=concentration
    ),
    "Bernoulli": lambda **chance: stats.bernoulli(_probs(**chance)),
    "Binomial": lambda total_count, **chance: stats.binom(total_count, _probs(**chance)),
    "Poisson": lambda rate=None, log_rate=None: stats.poisson(
        np.exp(log_rate) if rate is None else rate
    ),
    "Geometric": lambda **chance: stats.geom(_probs(**chance), loc=-1),
    "NegativeBinomial": _negative_binomial,
    "BetaBinomial": lambda total_count, concentration1, concentration0: stats.betabinom(
        total_count, concentration1, concentration0
    ),
}


def scipy_value(law, method, x):
    """One of probgraph's METHODS, from a frozen SciPy law."""
    if method == "log_prob" and hasattr(law, "logpmf"):
        return law.logpmf(x)
    return getattr(law, METHODS[method])(x)
