"""Every public special function: values, derivatives, odd inputs and SciPy's names."""

from functools import partial

import numpy as np
import pytest
import scipy.special
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from benchmarks.oracle import mp
from probgraph import special
from tests.support import check_derivatives, run

A, B, X, SHARE = [0.3, 2.5, 40.0], [1.7, 0.6, 55.0], [0.9, 4.0, 37.0], [0.1, 0.85, 0.43]
LINE = [-3.0, 0.01, 0.7, 9.0]

# Each function's arguments, and for a function of one, its definition in mpmath.
FUNCTIONS = {
    "beta": ([A, B], None),
    "betainc": ([A, B, SHARE], None),
    "betaincc": ([A, B, SHARE], None),
    "betaln": ([A, B], None),
    "binom": ([B, A], None),
    "boxcox": ([X, SHARE], None),
    "erfcx": ([[-1.0, 0.01, 9.0]], lambda x: mp.exp(x * x) * mp.erfc(x)),
    "erfinv": ([SHARE], mp.erfinv),
    "exprel": ([LINE], lambda x: mp.expm1(x) / x),
    "gamma": ([[-2.5, 0.3, 4.0]], mp.gamma),
    "gammainc": ([A, X], None),
    "gammaincc": ([A, X], None),
    "i0e": ([[*LINE, 40.0]], lambda x: mp.besseli(0, x) * mp.exp(-abs(x))),
    "i1e": ([[*LINE, 40.0]], lambda x: mp.besseli(1, x) * mp.exp(-abs(x))),
    "ive": ([A, X], None),
    "kv": ([A, X], None),
    "kve": ([A, X], None),
    "log1mexp": ([[-9.0, -0.7, -0.1]], lambda x: mp.log(-mp.expm1(x))),
    "log1mexp_of_exp": ([[-50.0, -3.0, 2.0]], lambda x: mp.log(-mp.expm1(-mp.exp(x)))),
    "log1pmx": ([[-0.8, 0.01, 3.0]], lambda x: mp.log1p(x) - x),
    "log_betainc": ([A, B, SHARE], None),
    "log_betaincc": ([A, B, SHARE], None),
    "log_gammainc": ([A, X], None),
    "log_gammaincc": ([A, X], None),
    "log_ndtr": ([[-40.0, *LINE]], lambda x: mp.log(mp.ncdf(x))),
    "ndtr": ([LINE], mp.ncdf),
    "ndtri": ([SHARE], lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1)),
    "zeta": ([[1.5, 2.5, 9.0], X], None),
}
every_function = pytest.mark.parametrize("name", FUNCTIONS)


def test_every_public_function_is_listed():
    assert set(FUNCTIONS) == set(special.__all__)


@every_function
def test_values(name):
    arguments, definition = FUNCTIONS[name]
    if definition:
        expected = [float(definition(mp.mpf(x))) for x in arguments[0]]
    else:
        expected = getattr(scipy.special, name.removeprefix("log_"))(*arguments)
        expected = np.log(expected) if name.startswith("log_") else expected
    assert_allclose(getattr(special, name)(*arguments), expected, rtol=1e-13)


@every_function
def test_derivatives(name):
    function, arguments = getattr(special, name), FUNCTIONS[name][0]
    if name in ("ive", "kv", "kve"):  # They have no derivative in their order.
        function, arguments = partial(function, arguments[0]), arguments[1:]
    check_derivatives(function, *arguments, order=3)


@pytest.mark.parametrize(
    ("name", "x"),
    [
        *(("log_ndtr", x) for x in (-1e9, -8.1, -7.9, 5.0)),
        *(("erfcx", x) for x in (5.0, 6.0, 1e3)),
        *(("exprel", x) for x in (-800.0, -1e-9, 600.0)),
        *(("log1mexp", x) for x in (-1e-100, -50.0)),
        *(("log1pmx", x) for x in (1e-12, 0.19, -0.21)),
    ],
)
def test_two_derivatives_where_the_obvious_formulas_cancel(name, x):
    point = pg.constant(x)
    y = getattr(special, name)(point)
    (first,) = pg.gradients(y, [point])
    definition = FUNCTIONS[name][1]
    expected = [float(mp.diff(definition, x, n, h=abs(x) * 1e-15)) for n in range(3)]
    assert_allclose(run([y, first, *pg.gradients(first, [point])]), expected, rtol=1e-9)


@every_function
def test_dtypes_shapes_and_nan(name):
    function, arguments = getattr(special, name), FUNCTIONS[name][0]
    singles = [np.float32(each) for each in arguments]
    for result in function(*singles), run(function(*map(pg.constant, singles))):
        assert result.dtype == np.float32
        assert_allclose(result, function(*map(np.float64, singles)), rtol=1e-6)
    ones = [np.int8([1])] * len(arguments)
    assert_array_equal(function(*ones), function(*map(np.float64, ones)), strict=True)
    assert type(function(*(each[0] for each in arguments))) is np.float64
    for position in range(len(arguments)):
        scalars = [each[0] for each in arguments]
        scalars[position] = np.empty((0, 3))
        assert function(*scalars).shape == (0, 3)
        scalars[position] = [nan, nan]
        assert_array_equal(function(*scalars), [nan, nan], strict=True)
    with pytest.raises(TypeError, match="real numbers"):
        function(*["1"] * len(arguments))


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        ("log1mexp", [-inf, 0, 1], [0, -inf, nan]),
        ("log1mexp_of_exp", [-inf, -1e4, 1e4, inf], [-inf, -1e4, 0, 0]),
        ("log1pmx", [-2, -1, 0, inf], [nan, -inf, 0, -inf]),
        ("exprel", [-inf, 0, inf], [0, 1, inf]),
        ("log_ndtr", [-inf, inf], [-inf, 0]),
        ("ndtri", [0, 0.5, 1, 2], [-inf, 0, inf, nan]),
    ],
)
def test_zero_and_infinity(name, x, expected):
    assert_array_equal(getattr(special, name)(x), expected)


def test_betaln_for_unequal_and_negative_arguments():
    a, b = np.array([[0.5, 3e5], [1e-8, 1e12], [1e9, 2e9], [-0.5, 3.0]]).T
    expected = [float(mp.log(abs(mp.beta(*pair)))) for pair in zip(a, b, strict=True)]
    assert_allclose(special.betaln(a, b), expected, rtol=1e-14)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if hasattr(scipy.special, name)])
def test_scipy_functions_work_on_tensors(name):
    function, (first, *others) = getattr(scipy.special, name), FUNCTIONS[name][0]
    result = function(pg.constant(first), *others)
    assert isinstance(result, pg.Tensor)
    assert_allclose(run(result), function(first, *others), rtol=1e-13)
