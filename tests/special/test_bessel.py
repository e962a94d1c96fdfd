"""The Bessel and Faddeeva functions, with their higher derivatives, against mpmath."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from benchmarks.oracle import mp
from probgraph import special
from probgraph.special.faddeeva import faddeeva
from tests.support import run

DEFINITIONS = {
    "ive": lambda v, x: mp.besseli(v, x) * mp.exp(-abs(x)),
    "kve": lambda v, x: mp.besselk(v, x) * mp.exp(x),
    "kv": mp.besselk,
}


def with_derivatives(y, x, count):
    found = [y]
    for _ in range(count):
        found += pg.gradients(found[-1], [x])
    return run(found)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "v", "x"),
    [
        *(("ive", v, x) for v in (0, 1, 2.5) for x in (1e-3, 3.0, 24.0, 29.0, 1e12)),
        *(("ive", v, -30.0) for v in (0, 1, -3)),
        ("ive", 30.0, 500.0),
        *(("kve", v, x) for v in (0.3, -2.7) for x in (1e-3, 3.0, 24.0, 29.0, 1e12)),
        ("kve", 1, 1e5),
        ("kv", 0.3, 600.0),
    ],
)
def test_three_derivatives_on_each_side_of_the_expansion(name, v, x):
    point = pg.constant(x)
    found = with_derivatives(getattr(special, name)(v, point), point, 3)
    expected = [
        mp.diff(lambda x: DEFINITIONS[name](v, x), x, n, h=abs(x) * 1e-12) for n in range(4)
    ]
    assert_allclose(found[0], float(expected[0]), rtol=1e-13)
    assert_allclose(found, np.array(expected, float), rtol=1e-9)


def test_the_ends_of_the_range():
    assert_array_equal(special.ive([0, 1, 0.5, 2], [0, 0, -1, np.inf]), [1, 0, np.nan, 0])
    assert_array_equal(special.kve(1.5, [-1, 0, np.inf]), [np.nan, np.inf, 0])
    zero = pg.constant(0.0)
    assert_allclose(with_derivatives(special.i0e(zero), zero, 2), [1, -1, 1.5])


@pytest.mark.parametrize("name", DEFINITIONS)
def test_a_derivative_in_the_order_is_refused(name):
    v = pg.constant(1.5)
    with pytest.raises(NotImplementedError, match=f"{name} has no derivative in its order"):
        pg.gradients(getattr(special, name)(v, 2.0), [v])


@pytest.mark.parametrize("z", [0.3 + 2j, -6.9 + 1e-3j, 7.1 + 1e-22j, 7.1 + 0.6j, 1e5 + 3j, 1 + 50j])
def test_the_real_part_of_faddeeva_keeps_its_digits(z):
    def real_part(x, y):
        return (mp.exp(-(mp.mpc(x, y) ** 2)) * mp.erfc(mp.mpc(y, -x))).real

    x, y = pg.constant(z.real), pg.constant(z.imag)
    height, _ = faddeeva(x, y, n=0)
    by_x, by_y = pg.gradients(height, [x, y])
    found = run([height, by_x, by_y, *pg.gradients(by_x, [x, y])])
    orders = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1)]
    expected = [float(mp.diff(real_part, (z.real, z.imag), order)) for order in orders]
    assert_allclose(found, expected, rtol=1e-9)
