"""One Poisson regression, with its linear predictor written in many ways."""

import inspect

import numpy as np
import pandas as pd

import probgraph as pg
from probgraph import distributions as dist

from .clock import duration, figure, print_table, timed

ROWS, WIDTH, ROUNDS, AGREEMENT = 20_000, 40, 7, 1e-6


def fits():
    """By name, a function that fits each spelling to the same data."""
    rng = np.random.default_rng(0)
    X, names = rng.normal(size=(ROWS, WIDTH)), [f"x{j}" for j in range(WIDTH)]
    y, frame = rng.poisson(np.exp(X @ rng.normal(0, 0.1, WIDTH))), pd.DataFrame(X, columns=names)
    sd, vector, scalars = X.std(0), {"b": np.zeros(WIDTH)}, dict.fromkeys(names, 0.0)

    def fit(predictor, init=vector, covariates=X):
        def model(**arguments):
            return dist.Poisson(np.exp(predictor(**arguments)))

        model.__signature__ = inspect.signature(predictor)
        given = None if covariates is None else {"X": covariates}
        return lambda: pg.fit(model, y, init=init, covariates=given)

    return {
        "`X @ b`": fit(lambda b, X: X @ b),
        "`X @ (2 * b)`": fit(lambda b, X: X @ (2 * b)),
        "`(X / sd) @ b`": fit(lambda b, X: (X / sd) @ b),
        "`X @ np.sinh(b)`": fit(lambda b, X: X @ np.sinh(b)),
        "`(X * b).sum(-1)`": fit(lambda b, X: (X * b).sum(-1)),
        "`np.einsum`": fit(lambda b, X: np.einsum("ij,j->i", X, b)),
        "`sum(b[j] * X[:, j] ...)`": fit(lambda b, X: sum(b[j] * X[:, j] for j in range(WIDTH))),
        "40 scalars": fit(lambda X, **b: sum(b[k] * X[:, j] for j, k in enumerate(names)), scalars),
        "named columns": fit(
            lambda b, X: sum(b[j] * X[k] for j, k in enumerate(names)), covariates=frame
        ),
        "a closed-over `X`": fit(lambda b: X @ b, covariates=None),
        "`pg.maximize`, closed over": lambda: pg.maximize(
            lambda b: dist.Poisson(np.exp(X @ b)).log_prob(y), vector
        ),
    }


def with_errors(fit):
    result = fit()
    assert all(np.isfinite(each).all() for each in result.stderr.values())
    return result.log_likelihood


def run():
    cases = fits()
    rounds = np.array([[timed(with_errors, x) for x in cases.values()] for _ in range(ROUNDS)])
    assert np.ptp(rounds[..., 1]) < AGREEMENT
    first, later = rounds[0, :, 0], np.median(rounds[1:, :, 0], axis=0)
    rows = (
        [name, duration(once), duration(again), figure(again / later[0])]
        for name, once, again in zip(cases, first, later, strict=True)
    )
    header = ["predictor", "first fit", "repeated", "times `X @ b`"]
    print_table(f"A Poisson regression of {ROWS:,} rows and {WIDTH} columns", header, rows)
