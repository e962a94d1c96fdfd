"""Third derivatives, against differences in high precision."""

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
    return sizes * run([found(0, i, j)[k] for i, j, k in orders]), np.array([*map(expected, orders)])


def assert_third_derivatives(function, true_function, point, units):
    """To 1e-7 of the largest of them, unless all are negligible, as for a tail that is nearly 1."""
    found, expected = third_derivatives(function, true_function, point, units)
    assert_allclose(found, expected, rtol=0, atol=1e-7 * abs(expected).max() + 1e-18)
