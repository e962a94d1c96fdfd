"""Models in plain NumPy and SciPy: their fits, against the same function run on arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import probgraph as pg
from probgraph import distributions as dist
from probgraph.compiler import row_axes

rng = np.random.default_rng(1)
X, NOISE = rng.uniform(0.2, 3, (80, 3)), 0.05 * rng.normal(size=80)
TRUTH = np.array([0.7, 1.9, 1.2])
GRID, LONG = np.linspace(0, 1, 5), np.linspace(-1, 3, 15)

ROW_WISE = {
    "einsum": lambda b, x: np.einsum("ij,j->i", x, b),
    "einsum, quadratic": lambda b, x: np.einsum("...j,jk,...k", x, np.diag(b), x),
    "tensordot": lambda b, x: np.tensordot(b, x, (0, 1)),
    "polyval": lambda b, x: np.polyval(b, x[:, 0]),
    "interp": lambda b, x: np.interp(x[:, 0], [0.5, 1, 2.5], b),
    "interp, knot": lambda b, x: np.interp(x[:, 0], [0, b[2], 3], [b[0], b[1], 0]),
    "interp, period": lambda b, x: np.interp(x[:, 0], [0, 0.3, 0.6], b, period=1),
    "interp, long": lambda b, x: np.interp(x[:, 0] - b[0], LONG, b[1] * np.sin(2 * LONG) + b[2]),
    "searchsorted": lambda b, x: b[np.searchsorted([1, 2], x[:, 0])],
    "select": lambda b, x: np.select([x[:, 0] < 1, x[:, 1] < 2], [b[0], b[1] * x[:, 2]], b[2]),
    "trapezoid": lambda b, x: np.trapezoid(np.polyval(b, np.multiply.outer(x[:, 0], GRID)), GRID),
    "average": lambda b, x: b[2] * np.average(x, 1, [1, b[0], b[1]]),
    "norm": lambda b, x: np.linalg.norm(x - b, axis=1),
    "reduce": lambda b, x: np.logaddexp.reduce(np.repeat(x * b, [1, 2, 1], 1), 1),
    "gamma": lambda b, x: special.gamma(b[0] * x[:, 0]) + special.beta(b[1], b[2] * x[:, 1]),
    "boxcox": lambda b, x: (
        special.boxcox(x[:, 0], b[0] - 0.7) + b[2] * special.binom(b[1], x[:, 1])
    ),
    "bessel": lambda b, x: special.kve(0.3, b[0] * x[:, 0]) + b[2] * special.zeta(b[1], x[:, 1]),
}
OTHERS = {
    "det": lambda b, x: np.linalg.det(x[:, None] * np.eye(3) + np.outer(b, b)),
    "take_along_axis": lambda b, x: np.take_along_axis(x * b, np.argmax(x, 1)[:, None], 1)[:, 0],
    "centred": lambda b, x: (x - np.average(x, 0, x[:, 0])) @ b + b[0] * x.size / 100,
}


@pytest.mark.parametrize("name", ROW_WISE | OTHERS)
def test_estimates_and_standard_errors(name):
    mean = (ROW_WISE | OTHERS)[name]
    y = mean(TRUTH, X) + NOISE
    result = pg.fit(
        lambda b, x: dist.Normal(mean(b, x), 0.05), y, init={"b": TRUTH + 0.05}, covariates={"x": X}
    )

    def cost(b):
        return np.sum((mean(b, X) - y) ** 2) / (2 * 0.05**2)

    best = optimize.least_squares(lambda b: mean(b, X) - y, TRUTH, "3-point", gtol=1e-14).x
    steps = 1e-5 * np.eye(3)
    information = [
        [
            cost(best + i + j) - cost(best + i - j) - cost(best - i + j) + cost(best - i - j)
            for j in steps
        ]
        for i in steps
    ]
    assert result.converged
    assert_allclose(result.params["b"], best, 1e-5)
    errors = np.sqrt(np.diag(np.linalg.inv(information))) * 2e-5
    assert_allclose(result.stderr["b"], errors, 1e-4)


@pytest.mark.parametrize("name", ROW_WISE)
def test_the_compiler_sees_that_rows_stay_apart(name):
    x = pg.placeholder(pg.float64, (None, 3))
    assert row_axes([ROW_WISE[name](pg.constant(TRUTH), x)], [x])


def test_the_best_knot_may_lie_on_a_row():
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 10, 100)
    y = np.interp(x, [0, 4, 10], [0, 3, 1]) + 0.5 * rng.normal(size=100)

    def squares(knot):
        basis = np.transpose([np.interp(x, [0, knot, 10], row) for row in np.eye(3)])
        return np.sum((basis @ np.linalg.lstsq(basis, y)[0] - y) ** 2)

    def stick(knot, heights, x):
        return dist.Normal(np.interp(x, [0, knot, 10], heights), 0.5)

    result = pg.fit(stick, y, init={"knot": 5.0, "heights": [0.0, 2, 1]}, covariates={"x": x})
    assert result.converged
    assert_allclose(result.params["knot"], min(x, key=squares), 1e-6)


def test_a_model_that_fills_an_array_is_told_of_scan_and_stack():
    def recursion(a):
        level = np.ones(80)
        for t in range(1, 80):
            level[t] = a * level[t - 1]
        return dist.Normal(level, 1.0)

    with pytest.raises(TypeError, match=r"pg\.stack.*pg\.scan"):
        pg.fit(recursion, NOISE, init={"a": 0.5})
    with pytest.raises(TypeError, match=r"pg\.stack.*pg\.scan"):
        pg.maximize(lambda a: recursion(a).log_prob(NOISE).sum(), init={"a": 0.5})
