"""The fits that are timed: how their data are drawn, and the call that fits them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import probgraph as pg
from probgraph import distributions as dist


class Data(NamedTuple):
    """Values or times, whether each was seen and not censored, and a design matrix."""

    y: np.ndarray
    event: np.ndarray | None = None
    design: np.ndarray | None = None


class Workload(NamedTuple):
    draw: Callable[[np.random.Generator, int], Data]
    fit: Callable[..., pg.FitResult]


def censored(rng, lifetimes, design=None):
    """Lifetimes, of which 40% are cut short by a random time of the same sort."""
    limits = rng.permutation(lifetimes)
    limits = limits * np.quantile(lifetimes / limits, 0.6)
    return Data(np.minimum(lifetimes, limits), lifetimes <= limits, design)


def design_matrix(rng, rows, covariates):
    return np.column_stack([np.ones(rows), rng.normal(size=(rows, covariates))])


def draw_extremes(rng, rows):
    return Data(10 + 2 * np.expm1(0.2 * rng.gumbel(size=rows)) / 0.2)


def draw_outcomes(rng, rows):
    design = design_matrix(rng, rows, 10)
    logits = design @ np.linspace(-0.8, 0.8, 11)
    return Data((rng.logistic(size=rows) < logits).astype(float), design=design)


def draw_mixture(rng, rows):
    first = rng.random(rows) < 0.35
    return Data(rng.normal(np.where(first, -1.0, 3.0), np.where(first, 0.8, 1.5)))


def draw_lifetimes(rng, rows):
    design = design_matrix(rng, rows, 4)
    scales = np.exp(design @ [2.0, 0.3, -0.2, 0.1, 0.4])
    return censored(rng, scales * rng.weibull(1.7, rows), design)


def fit_of(model):
    def fit(data, **options):
        observed = data.y if data.event is None else pg.Censored.right(data.y, data.event)
        return pg.fit(model, observed, **options)

    return fit


def logistic(beta, X):
    return dist.Bernoulli(logits=X @ beta)


def lifetime(beta, shape, X):
    return dist.Weibull(shape, np.exp(X @ beta))


def regression_of(model, **others):
    def fit(data, **options):
        init = {"beta": np.zeros(data.design.shape[1]), **others}
        return fit_of(model)(data, init=init, covariates={"X": data.design}, **options)

    return fit


TWO_NORMALS = dist.MixtureSameFamily(
    dist.Categorical(probs=[0.5, 0.5]), dist.Normal([-2.0, 2.0], [1.0, 1.0])
)

WORKLOADS = {
    "Gamma": Workload(lambda rng, n: Data(rng.gamma(2.5, 3.0, n)), fit_of(dist.Gamma)),
    "Weibull": Workload(lambda rng, n: Data(8 * rng.weibull(1.7, n)), fit_of(dist.Weibull)),
    "Student t": Workload(lambda rng, n: Data(1 + 2 * rng.standard_t(4, n)), fit_of(dist.StudentT)),
    "extreme value": Workload(draw_extremes, fit_of(dist.GeneralizedExtremeValue)),
    "censored Weibull": Workload(
        lambda rng, n: censored(rng, 8 * rng.weibull(1.7, n)), fit_of(dist.Weibull)
    ),
    "censored Gamma": Workload(
        lambda rng, n: censored(rng, rng.gamma(2.5, 3.0, n)), fit_of(dist.Gamma)
    ),
    "quantized Normal": Workload(
        lambda rng, n: Data(np.ceil(rng.normal(3.0, 2.5, n))),
        fit_of(dist.QuantizedDistribution(dist.Normal(0.0, 1.0))),
    ),
    "negative binomial": Workload(
        lambda rng, n: Data(rng.negative_binomial(3.0, 0.3, n).astype(float)),
        fit_of(dist.NegativeBinomial),
    ),
    "logistic regression": Workload(draw_outcomes, regression_of(logistic)),
    "two-Normal mixture": Workload(draw_mixture, fit_of(TWO_NORMALS)),
    "Weibull regression": Workload(
        draw_lifetimes, regression_of(lifetime, shape=pg.Parameter(1.0, low=0))
    ),
}


def drawn(name, rows, seed=0):
    """A workload's data, which depend on the seed alone."""
    return WORKLOADS[name].draw(np.random.default_rng(seed), rows)
