"""Random effects, with standard errors, beside GPBoost; and how their cost grows."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd

import probgraph as pg
from probgraph import distributions as dist

from .clock import duration, figure, print_table, timed

AGREEMENT = 0.01


def counts(rows, seed=0):
    """Poisson counts in groups of about ten."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "a": rng.integers(rows // 10, size=rows)})
    effects = rng.normal(0, 0.7, rows // 10)
    return frame.assign(y=rng.poisson(np.exp(0.5 + 0.3 * frame.x + effects[frame.a])))


def ratings(rows, seed=0):
    """A crossed design of the size of lme4's InstEval: students, lecturers and departments."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.integers(2, size=rows), "a": rng.integers(2972, size=rows)})
    frame["b"] = rng.integers(1128, size=rows)
    frame["c"] = frame.b % 14
    deviations = {"a": 0.3, "b": 0.5, "c": 0.1}
    effects = (rng.normal(0, sd, 2972)[frame[name]] for name, sd in deviations.items())
    return frame.assign(y=rng.normal(3.3 - 0.1 * frame.x + sum(effects), 1.2))


def ours(frame, groups):
    formula = " + ".join(["x", *(f"(1 | {name})" for name in groups)])
    if frame.y.dtype.kind == "i":
        model = pg.Regression(dist.Poisson, rate=formula)
    else:
        model = pg.Regression(dist.Normal, loc=formula)
    return pg.fit(model, frame.y, covariates=frame).log_likelihood


def gpboost(frame, groups):
    from gpboost import GPModel

    likelihood = "poisson" if frame.y.dtype.kind == "i" else "gaussian"
    # One grouping is exact by default, and quickest on one thread.
    options = {"matrix_inversion_method": "cholesky"} if groups[1:] else {"num_parallel_threads": 1}
    model = GPModel(group_data=frame[groups].to_numpy(), likelihood=likelihood, **options)
    model.fit(frame.y.to_numpy(float), np.column_stack([np.ones(len(frame)), frame.x]))
    model.get_coef(std_err=True), model.get_cov_pars(std_err=True)
    return -model.get_current_neg_log_likelihood()


def beside_gpboost(name, make, rows, groups, rounds):
    times = []
    for seed in range(rounds):
        frame = make(rows, seed)
        (mine, reached), (theirs, other) = (timed(fit, frame, groups) for fit in (ours, gpboost))
        assert reached > other - AGREEMENT, (name, reached, other)
        times.append((mine, theirs))
    mine, theirs = np.median(times, axis=0)
    return [name, f"{rows:,}", duration(mine), duration(theirs), figure(theirs / mine)]


def growth(rows):
    frame = counts(rows)
    seconds = timed(ours, frame, ["a"])[0]
    tracemalloc.start()
    ours(frame, ["a"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [f"{rows:,}", f"{rows // 10:,}", duration(seconds), f"{figure(peak / 1e6)} MB"]


def run():
    workloads = [
        ("Poisson, 10,000 groups", counts, 100_000, ["a"], 5),
        ("Normal, 4,114 crossed effects", ratings, 73_421, ["a", "b", "c"], 1),
    ]
    header = ["model", "rows", "probgraph", "GPBoost", "times faster"]
    with warnings.catch_warnings(action="ignore"):
        print_table("Random effects", header, (beside_gpboost(*each) for each in workloads))
    header = ["rows", "groups", "time", "peak memory"]
    print_table("Growth with the groups", header, map(growth, (100_000, 1_000_000)))
