"""Many rows, which take the specialised code, against the same rows as a few weighted ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist
from probgraph.compiler import BLOCK_ROWS

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.normal(size=120), "g": np.arange(120) % 12})
MEANS = np.exp(0.3 * FRAME.x.to_numpy() + RNG.normal(0, 0.5, 12)[FRAME.g])
LIVES = MEANS * RNG.weibull(1.5, 120)


@pytest.mark.parametrize(
    ("model", "values", "is_censored"),
    [
        (pg.Regression(dist.Poisson, rate="x + (1 | g)"), RNG.poisson(3 * MEANS), False),
        (pg.Regression(dist.Weibull, scale="x + (1 | g)", concentration="(1 | g)"), LIVES, True),
    ],
    ids=["counts", "censored"],
)
def test_repeated_rows_equal_weighted_ones(model, values, is_censored):
    def fit(rows, weights):
        y = values[rows]
        y = pg.Censored.right(np.minimum(y, 2), y < 2) if is_censored else y
        return pg.fit(model, y, covariates=FRAME.iloc[rows], weights=weights)

    copies = BLOCK_ROWS // 120 + 1
    many, few = fit(np.tile(np.arange(120), copies), None), fit(np.arange(120), [copies] * 120)
    assert many.status == few.status == "optimum"
    assert many.log_likelihood == pytest.approx(few.log_likelihood, abs=1e-7)
    assert_allclose(many.to_frame().estimate, few.to_frame().estimate, atol=1e-6)
    assert_allclose(many.to_frame().stderr, few.to_frame().stderr, rtol=1e-3)
