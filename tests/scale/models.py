"""Seeded fits of many kinds, and ways to see which path computed them."""

import numpy as np
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist
from probgraph.parameters import nonnegative, parameter, positive


class Lomax(dist.Distribution):
    """A family that a user wrote, in plain NumPy."""

    shape: float = parameter(positive)
    scale: float = parameter(positive)
    support = nonnegative

    def _log_prob(self, x):
        return np.log(self.shape / self.scale) - (self.shape + 1) * np.log1p(x / self.scale)

    def _log_cdf(self, x):
        return pg.special.log1mexp(self._log_survival_function(x))

    def _log_survival_function(self, x):
        return -self.shape * np.log1p(x / self.scale)

    def _quantile(self, p):
        return self.scale * np.expm1(-np.log1p(-p) / self.shape)


HALVES = dist.Categorical(probs=[0.4, 0.6])
LAWS = {
    "Beta": dist.Beta(2.0, 3.5),
    "BetaBinomial": dist.BetaBinomial(12, 2.0, 3.0),
    "Binomial": dist.Binomial(12, logits=-0.4),
    "Cauchy": dist.Cauchy(1.0, 2.0),
    "Chi2": dist.Chi2(3.0),
    "Exponential": dist.Exponential(0.7),
    "Gamma": dist.Gamma(2.5, 0.4),
    "GeneralizedExtremeValue": dist.GeneralizedExtremeValue(10.0, 2.0, 0.15),
    "Geometric": dist.Geometric(probs=0.2),
    "Gumbel": dist.Gumbel(1.0, 2.0),
    "HalfNormal": dist.HalfNormal(2.0),
    "InverseGamma": dist.InverseGamma(3.0, 2.0),
    "InverseGaussian": dist.InverseGaussian(2.0, 5.0),
    "LogLogistic": dist.LogLogistic(1.0, 0.4),
    "LogNormal": dist.LogNormal(1.0, 0.6),
    "Logistic": dist.Logistic(-1.0, 2.0),
    "NegativeBinomial": dist.NegativeBinomial(3.0, probs=0.7),
    "Normal": dist.Normal(3.0, 2.0),
    "Poisson": dist.Poisson(6.0),
    "SkewNormal": dist.SkewNormal(1.0, 2.0, 3.0),
    "StudentT": dist.StudentT(3.0, 1.0, 2.0),
    "Weibull": dist.Weibull(1.7, 8.0),
    "own family": Lomax(2.0, 3.0),
    "quantized": dist.QuantizedDistribution(dist.Normal(3.0, 2.5), low=0),
    "truncated": dist.Truncated(dist.Normal(1.0, 2.0), low=-1.0),
    "transformed": dist.TransformedDistribution(dist.Logistic(0.5, 0.3), bij.Exp()),
    "zero-inflated": dist.ZeroInflated(dist.Poisson(4.0), probs=0.3),
    "mixture": dist.MixtureSameFamily(HALVES, dist.Normal([-3.0, 3.0], [1.0, 1.5])),
    "unlike mixture": dist.Mixture(HALVES, [dist.Exponential(2.0), dist.Gamma(20.0, 2.0)]),
}
SCHEMES = ("exact", "weighted", "right", "left", "interval", "truncated", "everything")


def observed(x, scheme, rng):
    """Keywords for `fit` that hide values `x` as a scheme says."""
    count = len(x)
    lower, upper, keywords = x.copy(), x.copy(), {}
    # Other rows' values are limits inside the support, whole where the law is.
    limit, second = rng.permutation(x), rng.permutation(x)
    share = rng.random(count)
    if scheme in ("right", "everything"):
        hidden = (x > limit) & (share < 0.4)
        lower[hidden], upper[hidden] = limit[hidden], np.inf
    if scheme in ("left", "everything"):
        hidden = (x <= limit) & (share > 0.6)
        lower[hidden], upper[hidden] = -np.inf, limit[hidden]
    if scheme in ("interval", "everything"):
        hidden = (limit < x) & (x <= second) & (second - limit > x.std() / 4) & (lower == upper)
        lower[hidden], upper[hidden] = limit[hidden], second[hidden]
    if scheme in ("weighted", "everything"):
        keywords["weights"] = rng.integers(0, 4, count) / 2
    if scheme in ("truncated", "everything"):
        keywords["truncation"] = (np.minimum(x, np.quantile(x, 0.1, method="higher")), None)
    return {"data": x if (lower == upper).all() else pg.Censored(lower, upper), **keywords}


def logistic(beta, X):
    return dist.Bernoulli(logits=X @ beta)


def counts(beta, X, exposure):
    return dist.Poisson(exposure * np.exp(X @ beta))


def lifetime(beta, shape, X):
    return dist.Weibull(shape, np.exp(X @ beta))


def two_predictors(beta, gamma, X):
    return dist.Normal(X @ beta, np.exp(X[:, :2] @ gamma))


def curve(top, rate, noise, t):
    return dist.StudentT(4.0, top * pg.sigmoid(rate * t), pg.softplus(noise))


def overdispersed(beta, dispersion, X):
    return dist.NegativeBinomial.from_mean_dispersion(np.exp((2 * X) @ beta), dispersion)


BETA = np.array([0.5, -0.4, 0.3])
REGRESSIONS = {
    "logistic": (logistic, {"beta": BETA}),
    "counts": (counts, {"beta": BETA}),
    "lifetime": (lifetime, {"beta": BETA, "shape": pg.Parameter(1.5, low=0)}),
    "two predictors": (two_predictors, {"beta": BETA, "gamma": BETA[:2]}),
    "curve": (curve, {"top": 6.0, "rate": 1.5, "noise": 0.2}),
    "overdispersed": (overdispersed, {"beta": BETA, "dispersion": pg.Parameter(0.8, low=0)}),
}


def fit_arguments(name, scheme, count, seed=0):
    """The keywords of a fit to data that the named law or regression drew."""
    rng = np.random.default_rng(seed)
    if name in LAWS:
        return {"model": LAWS[name], **observed(LAWS[name].sample(count, rng), scheme, rng)}
    model, init = REGRESSIONS[name]
    design = np.column_stack([np.ones(count), rng.normal(size=(count, 2))])
    offered = {"X": design, "t": design[:, 1].copy(), "exposure": rng.uniform(1, 3, count)}
    covariates = {key: offered[key] for key in model.__code__.co_varnames if key in offered}
    truth = {key: getattr(value, "value", value) for key, value in init.items()}
    x = model(**truth, **covariates).sample(seed=rng)
    return {"model": model, "init": init, "covariates": covariates, **observed(x, scheme, rng)}


def with_columns(arguments, change):
    """The keywords of a fit, with `change` applied to everything that has a value for each row."""

    def changed(value):
        if isinstance(value, pg.Censored):
            return pg.Censored(change(value.lower), change(value.upper))
        if isinstance(value, dict):
            return {name: changed(each) for name, each in value.items()}
        if isinstance(value, tuple):
            return tuple(map(changed, value))
        return change(value) if np.ndim(value) else value

    shared = ("model", "init")
    return {key: value if key in shared else changed(value) for key, value in arguments.items()}


def assert_same_fit(actual, desired, tolerance=1e-4):
    """The same status, and the same estimates to `tolerance` standard errors.

    An estimate without an error is held to that share of its own size, unless both have gone so
    far towards an infinite limit that their place means nothing.
    """
    assert actual.status == desired.status
    assert list(actual.params) == list(desired.params)
    assert np.isfinite(desired.log_likelihood)
    assert_allclose(actual.log_likelihood, desired.log_likelihood, rtol=1e-11, atol=tolerance / 10)
    for name, value in desired.params.items():
        error = desired.stderr[name]
        allowed = tolerance * np.where(error > 0, error, np.abs(value))
        at_limit = np.isnan(error) & (np.minimum(actual.params[name], value) > 1e8)
        at_limit &= "the law becomes" in desired.message
        assert np.all(at_limit | (np.abs(actual.params[name] - value) <= allowed)), name
        assert_allclose(actual.stderr[name], error, rtol=30 * tolerance)
