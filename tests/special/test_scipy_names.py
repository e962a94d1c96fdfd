"""SciPy's own functions on Tensors, at drawn arguments and where their formulas break down."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import probgraph as pg
from benchmarks.oracle import mp
from tests.support import check_derivatives, run

REAL = st.floats(-30, 30).map(lambda x: round(x, 6)) | st.integers(-5, 5).map(float)
POSITIVE = st.floats(1e-3, 300)
RANGES = {
    **dict.fromkeys(["gamma", "i0e", "i1e", "i0", "i1", "entr"], (REAL,)),
    **dict.fromkeys(["k0", "k1", "k0e", "k1e"], (POSITIVE,)),
    **dict.fromkeys(["beta", "binom", "boxcox", "boxcox1p", "inv_boxcox"], (REAL, REAL)),
    **dict.fromkeys(["iv", "ive", "kv", "kve"], (REAL, POSITIVE)),
    "erfcinv": (st.floats(1e-300, 2),),
    "zeta": (st.floats(1, 50), POSITIVE),
}


@pytest.mark.parametrize("name", RANGES)
@given(data=st.data())
def test_values(name, data):
    rows = data.draw(st.lists(st.tuples(*RANGES[name]), min_size=1, max_size=8))
    function, columns = getattr(special, name), np.transpose(rows)
    assert_allclose(function(*map(pg.constant, columns)).eval(), function(*columns), 1e-11)


@pytest.mark.parametrize(
    "function",
    [
        *(special.i0, special.i1, special.k0, special.k1, special.k0e, special.k1e, special.entr),
        lambda x: special.iv(0.7, x),
        lambda x: special.zeta(x),
        lambda x: special.boxcox1p(x, x[::-1] - 1),
        lambda x: special.inv_boxcox(x, x[::-1] / 9),
    ],
)
def test_derivatives_of_the_relatives(function):
    check_derivatives(function, [0.3, 1.6, 4.0])
    assert function(pg.constant([0.5], pg.float32)).dtype == np.float32


DEFINITIONS = {
    "gamma": mp.gamma,
    "beta": lambda a, b: mp.gamma(a) * mp.gamma(b) * mp.rgamma(a + b),
    "binom": lambda n, k: mp.gamma(n + 1) * mp.rgamma(k + 1) * mp.rgamma(n - k + 1),
    "boxcox": lambda x, c: mp.log(x) * mp.hyp1f1(1, 2, c * mp.log(x)),
}


@pytest.mark.parametrize(
    ("name", "point"),
    [
        *(("gamma", [x]) for x in (-0.5, -3.999, -20.3, 1e-5, 150.0)),
        *(("beta", x) for x in ([-0.5, 0.5], [-1.5, -1.5], [0.3, -2.1], [3.0, -0.5], [2.5, 1e9])),
        *(("beta", x) for x in ([0.1, 0.2], [-2.5, 1.0], [-0.25, 0.25 + 1e-9])),
        *(("binom", x) for x in ([3.0, 5.0], [1.0, 400.0], [0.4, 400.0], [0.0, 0.0], [4.0, -2.0])),
        *(("binom", x) for x in ([-2.5, 3.0], [-2.5, -1.0], [-0.5, 0.5], [1e10, 3.0], [9.0, 4.0])),
        *(("boxcox", [3.0, c]) for c in (0.0, 1e-300, 1e-9, -1e-4, 0.9, 0.92, -5.0)),
        *(("boxcox", x) for x in ([1.0, 0.5], [1e10, -2.0], [1e-200, 0.0])),
    ],
)
def test_two_derivatives_at_negative_arguments_poles_and_limits(name, point):
    x = pg.constant(point)
    y = getattr(special, name)(*x)
    found = run([y, *pg.gradients(y, x), pg.hessian(y, x)])

    def exact(orders):
        steps = [mp.mpf(abs(each) if abs(each) > 1e-250 else 1) for each in point]
        units = mp.fprod(step ** int(n) for step, n in zip(steps, orders, strict=True))

        def moved(*t):
            return DEFINITIONS[name](*(a + s * b for a, s, b in zip(point, steps, t, strict=True)))

        with mp.workdps(80):
            return float(mp.diff(moved, [0] * len(point), orders.tolist(), h=1e-20) / units)

    unit = np.eye(len(point), dtype=int)
    expected = [
        exact(0 * unit[0]),
        list(map(exact, unit)),
        [[exact(i + j) for j in unit] for i in unit],
    ]
    for actual, desired in zip(found, expected, strict=True):
        assert_allclose(actual, desired, 1e-9, 1e-30 if np.all(np.abs(desired) > 1e-30) else 1e-15)


def test_boxcox_at_zero_has_the_derivatives_of_its_limit():
    c = pg.constant(0.5)
    y = special.boxcox(0.0, c)
    assert_allclose(run([y, *pg.gradients(y, c), pg.hessian(y, c)]), [-2, 4, -16])
