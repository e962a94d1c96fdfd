"""SciPy's fits. Each returns a function for its log-likelihood, which is not timed."""

import numpy as np
from scipy import optimize, special, stats


def by_fit_method(family, start=lambda y: ((), {}), **fixed):
    def fit(data):
        y, event, _ = data
        observed = y if event is None else stats.CensoredData.right_censored(y, ~event)
        shapes, guesses = start(y)
        law = family(*family.fit(observed, *shapes, **guesses, **fixed))
        if event is None:
            return lambda: law.logpdf(y).sum()
        return lambda: law.logpdf(y[event]).sum() + law.logsf(y[~event]).sum()

    return fit


def by_minimize(log_density, start):
    """For the models that have no `fit` method."""

    def fit(data):
        found = optimize.minimize(
            lambda u: -log_density(u, data.y).mean(),
            start(data.y),
            method="L-BFGS-B",
            options={"ftol": 1e-12},
        )
        return lambda: -found.fun * len(data.y)

    return fit


def rounded_normal(data):
    y = data.y
    cells = stats.CensoredData.interval_censored(y - 1, y)
    law = stats.norm(*stats.norm.fit(cells, loc=y.mean() - 0.5, scale=y.std()))
    return lambda: np.log(law.cdf(y) - law.cdf(y - 1)).sum()


def negative_binomial(u, y):
    return stats.nbinom.logpmf(y, np.exp(u[0]), special.expit(u[0] - u[1]))


def two_normals(u, y):
    first = special.log_expit(u[0]) + stats.norm.logpdf(y, u[1], np.exp(u[3]))
    return np.logaddexp(first, special.log_expit(-u[0]) + stats.norm.logpdf(y, u[2], np.exp(u[4])))


def shape_and_scale(y):
    return ((y.mean() / y.std()) ** 2,), {"scale": y.var() / y.mean()}


FITS = {
    "Gamma": by_fit_method(stats.gamma, floc=0),
    "Weibull": by_fit_method(stats.weibull_min, floc=0),
    "Student t": by_fit_method(stats.t, lambda y: ((5,), {"loc": np.median(y), "scale": y.std()})),
    "extreme value": by_fit_method(
        stats.genextreme, lambda y: ((-0.1,), {"loc": np.median(y), "scale": y.std()})
    ),
    "censored Weibull": by_fit_method(
        stats.weibull_min, lambda y: ((1.5,), {"scale": y.mean()}), floc=0
    ),
    "censored Gamma": by_fit_method(stats.gamma, shape_and_scale, floc=0),
    "quantized Normal": rounded_normal,
    "negative binomial": by_minimize(
        negative_binomial, lambda y: np.log([y.mean() ** 2 / (y.var() - y.mean()), y.mean()])
    ),
    "two-Normal mixture": by_minimize(two_normals, lambda y: [0.0, -2.0, 2.0, 0.0, 0.0]),
}
