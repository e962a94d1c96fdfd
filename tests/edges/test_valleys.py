"""A narrow, curved valley is neither an unbounded likelihood nor a level ridge."""

import warnings
from functools import cache

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import probgraph as pg
from probgraph import distributions as dist
from tests.edges.checks import assert_maximum, normal_profile, positive

# Over so short a range, each parameter can almost make up for the other two.
T = np.linspace(4, 5, 60)
Y = 300 * np.log(T + 25) ** -1.5 + np.random.default_rng(0).normal(0, 1e-5, len(T))
FORMS = {
    "power": lambda a, b, c, t: a * np.log(t + b) ** c,
    "exponential": lambda a, b, c, t: np.exp(np.log(a) + c * np.log(np.log(t + b))),
}


@cache
def reference():
    """The maximum, its value and its errors: Levenberg-Marquardt, then Newton to 40 digits."""
    tight = dict.fromkeys(["xtol", "ftol", "gtol"], 1e-15)
    found = optimize.least_squares(
        lambda v: FORMS["power"](*v, T) - Y, [300, 25, -1.5], method="lm", **tight
    )

    def half_squares(a, b, c):
        return sum((y - a * mpmath.log(t + b) ** c) ** 2 for t, y in zip(T, Y, strict=True)) / 2

    with mpmath.workdps(40):
        units, point = np.eye(3, dtype=int), mpmath.matrix(found.x)

        def derivative(orders):
            return mpmath.diff(half_squares, list(point), orders.tolist())

        # The first step may end off the valley's floor, where the curvature differs.
        for _ in range(5):
            inverse = mpmath.matrix([[derivative(i + j) for i in units] for j in units]) ** -1
            step = inverse * mpmath.matrix([derivative(i) for i in units])
            point -= step
        assert mpmath.norm(step) < 1e-20
    errors = np.sqrt([float(inverse[i, i]) * np.mean(found.fun**2) for i in range(3)])
    return [float(each) for each in point], normal_profile(found.fun), errors


def fit(form, origin, start):
    a, b, c = map(float, start)
    return pg.fit(
        lambda a, b, c, s, t: dist.Normal(FORMS[form](a, b, c, t), s),
        Y,
        covariates={"t": T + origin},
        init={"a": a, "b": b - origin, "c": c, "s": positive(1.0)},
    )


def assert_is_the_maximum(result, origin):
    (a, b, c), value, errors = reference()
    assert_maximum(result, "optimum", value, {"a": a, "b": b - origin, "c": c})
    assert_allclose([result.stderr[name] for name in "abc"], errors, rtol=1e-3)


VARIANTS = [("power", 0.0), ("power", 1000.0), ("exponential", 0.0)]


@pytest.mark.slow
@pytest.mark.parametrize(("form", "origin"), VARIANTS)
@pytest.mark.parametrize("start", [(250, 20, -1.4), (100, 10, -1)])
def test_a_distant_start_reaches_the_maximum_or_fails(start, form, origin):
    with warnings.catch_warnings(action="ignore", category=pg.ConvergenceWarning):
        result = fit(form, origin, start)
    if result.status != "failed":
        assert_is_the_maximum(result, origin)


@pytest.mark.parametrize(("form", "origin"), VARIANTS)
def test_a_maximum_that_is_reached_is_identified(form, origin):
    assert_is_the_maximum(fit(form, origin, (300, 25, -1.5)), origin)
