"""Third derivatives, against differences of high precision or of a high order."""

from functools import cache
from itertools import combinations_with_replacement, product

import numpy as np
from numpy.testing import assert_allclose

import probgraph as pg
from benchmarks.oracle import mp
from tests.support import dense_gradients, run


def third_derivatives(function, true_function, point, units):
    """All of them as found and as expected, each variable being measured in its unit."""
    step, axes = mp.mpf(1e-12), range(len(point))
    orders = list(combinations_with_replacement(axes, 3))
    xs = [pg.constant(float(x)) for x in point]

    @cache
    def found(*order):
        if not order:
            return [function(*xs)]
        return dense_gradients(found(*order[:-1])[order[-1]], xs)

    @cache
    def at(*counts):
        moves = zip(point, units, counts, strict=True)
        return true_function(*(mp.mpf(x) + count * step * unit for x, unit, count in moves))

    def expected(order):
        total = 0
        for signs in product([1, -1], repeat=3):
            counts = np.bincount(order, signs, len(point)).astype(int).tolist()
            total += int(np.prod(signs)) * at(*counts)
        return float(total / (2 * step) ** 3)

    sizes = np.prod(np.array(units, float)[orders], axis=1)
    return sizes * run([found(0, i, j)[k] for i, j, k in orders]), np.array(
        [*map(expected, orders)]
    )


def assert_third_derivatives(function, true_function, point, units):
    """To 1e-7 of the largest of them, unless all are negligible, as for a tail that is nearly 1."""
    found, expected = third_derivatives(function, true_function, point, units)
    assert_allclose(found, expected, rtol=0, atol=1e-7 * abs(expected).max() + 1e-18)


def check_tails_to_third_order(law, x):
    """The log density and tails at `x`, against differences of their second derivatives.

    All free parameters move at once, each at its own speed, so every mixed derivative counts.
    """
    rng, step = np.random.default_rng(0), 2e-4

    def likelihood(t):
        moved = {}
        for name, (value, constraint, free) in law._declared().items():
            if free:
                raw = constraint.unconstrain(value)
                moved[name] = constraint.constrain(raw + t * rng.uniform(0.1, 0.3, np.shape(raw)))
        other, y = law.with_parameters(moved), x if law._has_atoms else x + 0.01 * t
        return other.log_prob(y) + 2 * other.log_cdf(y) + 3 * other.log_survival_function(y)

    t, session = pg.placeholder(pg.float64, []), pg.Session()
    orders = [likelihood(t)]
    for _ in range(3):
        orders += dense_gradients(orders[-1], [t])
    bends = [session.run(orders[2], {t: count * step}) for count in (-2, -1, 1, 2)]
    second, third = session.run(orders[2:], {t: 0.0})
    expected = np.dot([1, -8, 8, -1], bends) / (12 * step)
    assert_allclose(third, expected, rtol=1e-7, atol=1e-8 * abs(second), equal_nan=False)
