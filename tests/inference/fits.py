"""Fits that several test files look at."""

import warnings
from functools import cache

import numpy as np

import probgraph as pg
from probgraph import distributions as dist
from tests.fitting.cases import fit_case
from tests.support import columns

case = cache(fit_case)


def fit_quietly(*arguments, **keywords):
    with warnings.catch_warnings(action="ignore", category=pg.ConvergenceWarning):
        return pg.fit(*arguments, **keywords)


def normal_draws(count=40, seed=0):
    return np.random.default_rng(seed).normal(3.0, 2.0, count)


@cache
def without_maximum():
    return fit_quietly(dist.Weibull, pg.Censored([1.0, 2.0, 3.0], np.inf))


@cache
def student_on_light_tails():
    return pg.fit(dist.StudentT, np.linspace(0, 1, 60))


def lifetime(beta, shape, X):
    return dist.Weibull(shape, np.exp(X @ beta))


def lung(frame):
    """The lung regression, with its covariates in the kind of frame that `frame` makes."""
    table = columns("lung.csv")
    X = frame({"one": np.ones(227), **{name: table[name] for name in ("age", "female", "ecog")}})
    days = pg.Censored.right(table["lower"], ~np.isnan(table["upper"]))
    init = {"beta": np.zeros(4), "shape": pg.Parameter(1.0, low=0)}
    return pg.fit(lifetime, days, covariates={"X": X}, init=init)
