"""The bootstrap and the test of fit, beside a loop of as many fits to replicates of the data."""

import numpy as np

import probgraph as pg
from probgraph import distributions as dist

from .clock import duration, figure, median_time, print_table, timed

REPLICATES, LOOPED = 1000, 100


def logistic(b, X):
    return dist.Bernoulli(logits=X @ b)


def line(b, scale, X):
    return dist.Normal(X @ b, scale)


def workloads(rng):
    """A name, the number of rows, and a function that fits some of the rows."""

    def plain(law, count, hide=lambda x: x):
        x = law.sample(count, rng)
        return count, lambda rows: pg.fit(type(law), hide(x[rows]))

    def regression(model, count, **more):
        X, truth = rng.normal(size=(count, 3)), {"b": np.array([0.5, -0.5, 1.0]), **more}
        y, init = model(**truth, X=X).sample(seed=rng), {"b": np.zeros(3), **more}
        return count, lambda rows: pg.fit(model, y[rows], init=init, covariates={"X": X[rows]})

    def censored(x):
        return pg.Censored.right(np.minimum(x, 10), x < 10)

    yield "Weibull", *plain(dist.Weibull(1.7, 8.0), 200)
    yield "Weibull", *plain(dist.Weibull(1.7, 8.0), 1000)
    yield "censored Weibull", *plain(dist.Weibull(1.7, 8.0), 200, censored)
    yield "Gamma", *plain(dist.Gamma(2.5, 0.4), 200)
    yield "GeneralizedExtremeValue", *plain(dist.GeneralizedExtremeValue(10.0, 2.0, 0.1), 200)
    yield "NegativeBinomial", *plain(dist.NegativeBinomial(3.0, probs=0.6), 200)
    yield "linear regression", *regression(line, 200, scale=1.0)
    yield "logistic regression", *regression(logistic, 200)


def run():
    rng = np.random.default_rng(0)

    def row(name, count, fit):
        result = fit(np.arange(count))
        loop = REPLICATES * median_time(fit, rng.integers(count, size=(LOOPED, count)))
        cells = [name, f"{count:,}", duration(loop)]
        for method in (result.bootstrap, result.goodness_of_fit):
            seconds = min(timed(method, REPLICATES)[0] for _ in range(2))
            cells.append(f"{duration(seconds)} ({figure(loop / seconds)} times)")
        return cells

    header = ["model", "rows", "a loop of fits", "`bootstrap`", "`goodness_of_fit`"]
    print_table(f"{REPLICATES:,} replicates", header, (row(*each) for each in workloads(rng)))
