"""Regressions from a data frame to a printed table, beside the peers that take formulas."""

import warnings

import numpy as np
import pandas as pd

import probgraph as pg
from probgraph import distributions as dist

from .clock import duration, figure, print_table, timed

FORMULA = "age + dose + site + np.log(size)"
# The contenders take turns, so that a busy moment slows both.
ROUNDS, AGREEMENT = 15, 0.01


def frame_of(count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.normal(60, 10, count), "dose": rng.uniform(0, 2, count)})
    frame["size"], frame["site"] = rng.lognormal(size=count), rng.choice([*"abcd"], count)
    eta = 0.02 * (frame.age - 60) + 0.3 * frame.dose + 0.4 * (frame.site == "b")
    frame["level"] = eta + rng.normal(size=count)
    frame["cured"] = (eta > rng.logistic(size=count)).astype(int)
    frame["visits"] = rng.poisson(np.exp(eta))
    frame["claims"] = rng.poisson(np.exp(eta) * rng.gamma(2.0, 0.5, count))
    life, end = np.exp(eta) * rng.weibull(1.5, count), rng.exponential(3.0, count)
    return frame.assign(time=np.minimum(life, end), died=life <= end)


def ours(family, parameter, response):
    def fit(frame):
        model = pg.Regression(family, **{parameter: FORMULA})
        result = pg.fit(model, response(frame), covariates=frame)
        return str(result), result.log_likelihood

    return fit


def statsmodels(name, response):
    import statsmodels.formula.api as smf

    def fit(frame):
        model = getattr(smf, name)(f"{response} ~ {FORMULA}", frame)
        result = model.fit() if name == "ols" else model.fit(disp=False)
        return str(result.summary()), result.llf

    return fit


def lifelines(frame):
    from lifelines import WeibullAFTFitter

    fitter = WeibullAFTFitter().fit(frame, "time", "died", formula=FORMULA)
    return str(fitter.summary), fitter.log_likelihood_


def workloads():
    """The name, the number of rows, our fit, the peer's name and its fit."""
    for name, family, parameter, column, peer in [
        ("linear", dist.Normal, "loc", "level", "ols"),
        ("logistic", dist.Bernoulli, "probs", "cured", "logit"),
        ("Poisson", dist.Poisson, "rate", "visits", "poisson"),
        ("negative binomial", dist.NegativeBinomial, "mean", "claims", "negativebinomial"),
    ]:
        fit = ours(family, parameter, lambda frame, column=column: frame[column])
        yield name, 1000, fit, "statsmodels", statsmodels(peer, column)
    weibull = ours(dist.Weibull, "scale", lambda frame: pg.Censored.right(frame.time, frame.died))
    for count in (1000, 100_000):
        yield "censored Weibull", count, weibull, "lifelines", lifelines


def run():
    def row(name, count, fit, peer, peer_fit):
        times = []
        for seed in range(ROUNDS if count <= 1000 else 4):
            frame = frame_of(count, seed)
            (mine, (_, reached)), (theirs, (_, other)) = timed(fit, frame), timed(peer_fit, frame)
            assert abs(reached - other) < AGREEMENT, (name, reached, other)
            times.append((mine, theirs))
        mine, theirs = np.median(times[1:], axis=0)
        return [
            name,
            f"{count:,}",
            duration(mine),
            f"{peer} {duration(theirs)}",
            figure(theirs / mine),
        ]

    header = ["regression", "rows", "probgraph", "peer", "times faster"]
    with warnings.catch_warnings(action="ignore"):
        print_table("From a frame to a table", header, (row(*each) for each in workloads()))
