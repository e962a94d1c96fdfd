"""Numerical derivatives, against the exact ones of the same laws, beside poles, ends and kinks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist
from tests.support import dense_gradients, run


def without_twin(family):
    kind = type("Copy", (type(family),), {})
    return dist.from_scipy(kind(a=family.a, b=family.b, name=family.name))


def derivatives(family, method, x, shapes):
    """Each row's first, second and third derivatives in the point and the shapes."""
    inputs = [pg.constant(np.broadcast_to(each, len(x)).astype(float)) for each in (x, *shapes)]
    orders = [[getattr(family(*inputs[1:]), method)(inputs[0])]]
    for _ in range(3):
        orders.append([each for y in orders[-1] for each in dense_gradients(y, inputs)])
    return [np.reshape(rows, (*[len(inputs)] * n, -1)) for n, rows in enumerate(run(orders))][1:]


@pytest.mark.parametrize(
    ("name", "shapes", "method", "x"),
    [
        ("gamma", [0.4], "log_prob", [1e-60, 1e-9, 0.01, 1.0, 300.0]),
        ("gamma", [1e5], "log_prob", [0.99e5, 1.001e5]),
        ("gamma", [2.5], "log_survival_function", [0.01, 1.0, 300.0]),
        ("beta", [2.3, 0.6], "log_prob", [1e-7, 0.5, 1 - 1e-9]),
        ("genpareto", [-0.3], "log_prob", [1e-13, 1.0, 3.3333]),
        ("truncnorm", [-1.0, 2.0], "log_prob", [-1 + 1e-12, 0.3, 2 - 1e-12]),
        ("loglaplace", [3.0], "log_prob", [1 - 1e-9, 1 + 1e-9, 1.001]),
        ("t", [3.0], "log_cdf", [-1e6, 0.1, 40.0]),
    ],
)
def test_they_match_the_exact_ones(name, shapes, method, x):
    family = getattr(stats, name)
    first, second, third = derivatives(without_twin(family), method, x, shapes)
    slopes, bends, twists = derivatives(dist.from_scipy(family), method, x, shapes)
    # Each is measured against what that input contributes to the information, which for some rows
    # is nothing.
    sizes = np.abs(slopes) + np.sqrt(np.abs(bends.diagonal().T))
    sizes[1:] += 0.01 / np.abs(shapes)[:, None]
    assert_allclose(first / sizes, slopes / sizes, rtol=0, atol=1e-6)
    assert_allclose(*(each / sizes / sizes[:, None] for each in (second, bends)), rtol=0, atol=2e-4)
    cubes = sizes * sizes[:, None] * sizes[:, None, None]
    assert_allclose(third / cubes, twists / cubes, rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize("method", ["log_prob", "log_cdf", "log_survival_function"])
@pytest.mark.parametrize(("name", "shapes"), [("gamma", [2.5]), ("beta", [2.3, 0.6]), ("t", [3.0])])
def test_third_derivatives_have_four_digits_in_the_body(name, shapes, method):
    family = getattr(stats, name)
    x = family.ppf([0.05, 0.3, 0.6, 0.9], *shapes)
    found, exact = (
        derivatives(each, method, x, shapes)[2]
        for each in (without_twin(family), dist.from_scipy(family))
    )
    sizes = np.abs(exact).max(axis=(0, 1, 2))
    assert_allclose(found / sizes, exact / sizes, rtol=0, atol=1e-4)


def test_a_fourth_derivative_is_refused():
    b = pg.constant(2.0)
    (first,) = pg.gradients(dist.from_scipy(stats.exponpow)(b).log_prob(0.5), [b])
    (third,) = pg.gradients(pg.gradients(first, [b]), [b])
    with pytest.raises(NotImplementedError, match="exponpow is differentiated numerically"):
        pg.gradients(third, [b])
