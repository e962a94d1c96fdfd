"""Every bijector, given odd input, treats each event on its own or refuses clearly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from probgraph import bijectors as bij
from tests.bijectors.cases import CASES
from tests.odd_input import EXTREME, NOT_REAL, ODD, SAME_VALUES, attempt, compiled

every_case = pytest.mark.parametrize("case", CASES, ids=str)


def calls(case):
    """Each method, with an ordinary argument."""
    bijector, x = case.bijector, case.points(3, *case.batch)
    y = bijector.forward(x)
    yield from ((each, x) for each in (bijector.forward, bijector.forward_log_det_jacobian))
    yield from ((each, y) for each in (bijector.inverse, bijector.inverse_log_det_jacobian))


def assert_clear(error):
    """Our messages start with the name of the class whose rule was broken."""
    assert str(error).split(":")[0] in {*bij.__all__, "BoxCox"}


@every_case
def test_the_layout_of_the_values_does_not_matter(case):
    for method, x in calls(case):
        for change in SAME_VALUES.values():
            assert_allclose(method(change(x)), method(x), rtol=1e-13, atol=1e-15)


@every_case
def test_text_and_complex_numbers_are_refused(case):
    for method, x in calls(case):
        for change in NOT_REAL:
            with pytest.raises(TypeError, match="real numbers"):
                method(change(x))


@pytest.mark.slow
@every_case
def test_an_odd_point_gets_the_answer_that_it_would_get_alone(case):
    for method, ordinary in calls(case):
        for kind, change in (ODD | EXTREME).items():
            x = change(ordinary)
            if isinstance(found := attempt(method, x), Exception):
                assert kind in ("empty rows", "0-d")
                assert_clear(found)
                continue
            if x.shape == ordinary.shape:
                alone = [method(row) for row in x.astype(float)]
                assert_allclose(found, alone, rtol=1e-12, atol=1e-14, err_msg=kind)
            if kind in ("empty", "nan", "inf"):
                assert_allclose(compiled(method, [x]), found, rtol=1e-12, atol=1e-14, strict=True)
            assert kind != "nan" or np.isnan(found).any()


@every_case
def test_odd_parameters_give_a_bijector_or_a_clear_error(case):
    for name, value in case.bijector.parameters.items():
        for kind, change in (ODD | EXTREME).items():
            changed = attempt(case.bijector.with_parameters, {name: change(np.atleast_1d(value))})
            if isinstance(changed, Exception):
                assert_clear(changed)
                continue
            assert kind not in ("nan", "inf", "-inf")
            x = case.points()
            if isinstance(y := attempt(changed.forward, x), Exception):
                assert_clear(y)
            else:
                assert_allclose(compiled(changed.forward, [x]), y, rtol=1e-12)
