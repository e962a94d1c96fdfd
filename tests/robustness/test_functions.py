"""`pg.special` and `pg.linalg`, given odd input, answer as SciPy and NumPy do or refuse."""

import inspect
import warnings

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

from probgraph import special
from tests.linalg.test_linalg import TABLE
from tests.odd_input import EXTREME, NOT_REAL, ODD, SAME_VALUES, attempt, compiled, variants
from tests.special.test_functions import FUNCTIONS


def scipy_form(name):
    """SciPy's function, or the logarithm of one; for the rest, the plain formula."""
    plain = {
        "log1mexp": lambda x: np.log(-np.expm1(x)),
        "log1mexp_of_exp": lambda x: np.log(-np.expm1(-np.exp(x))),
        "log1pmx": lambda x: np.log1p(x) - x,
    }
    if name in plain or hasattr(scipy.special, name):
        return plain.get(name) or getattr(scipy.special, name)
    return lambda *arguments: np.log(getattr(scipy.special, name.removeprefix("log_"))(*arguments))


ENTRIES = [
    *((name, getattr(special, name), scipy_form(name), x) for name, (x, _) in FUNCTIONS.items()),
    *TABLE,
]
every_function = pytest.mark.parametrize(
    ("name", "function", "oracle", "arguments"), ENTRIES, ids=[entry[0] for entry in ENTRIES]
)


@every_function
def test_the_layout_of_the_values_does_not_matter(name, function, oracle, arguments):
    for change in SAME_VALUES.values():
        for changed in variants(arguments, change):
            assert_allclose(function(*changed), function(*arguments), rtol=1e-13)


@every_function
def test_text_and_complex_numbers_are_refused(name, function, oracle, arguments):
    last = [*inspect.signature(function).parameters.values()][: len(arguments)][-1]
    for change in NOT_REAL:
        for changed in variants(arguments, change):
            if changed[-1] is None is last.default:
                # As in SciPy, None stands for an optional argument that is left out.
                assert_allclose(function(*changed), oracle(*changed), rtol=1e-13)
                continue
            with pytest.raises(TypeError, match="real numbers"):
                function(*changed)


@every_function
def test_odd_values_give_the_right_answer_or_an_error(name, function, oracle, arguments):
    for kind, change in (ODD | EXTREME).items():
        for changed in variants(arguments, change):
            with warnings.catch_warnings(action="ignore"):
                expected = attempt(oracle, *(each.astype(float) for each in changed))
            if isinstance(found := attempt(function, *changed), Exception):
                assert isinstance(expected, Exception), f"{kind} was refused: {found}"
                assert len(str(found)) > 20
                continue
            assert_allclose(compiled(function, changed), found, rtol=1e-13, err_msg=kind)
            # The oracles underflow in far tails, which the accuracy tests cover, and they take
            # an infinite entry of a matrix in ways of their own.
            if not isinstance(expected, Exception) and kind not in ("inf", "-inf", "huge"):
                known = np.isfinite(expected)
                assert_allclose(
                    np.asarray(found)[known], np.asarray(expected)[known], 1e-9, 1e-14, err_msg=kind
                )
