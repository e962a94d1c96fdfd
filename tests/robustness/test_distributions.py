"""Every distribution, given odd input, keeps the laws of probability or refuses clearly."""

import inspect
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from probgraph import distributions as dist
from tests.families.cases import AT_POINTS, INVERSES, SUMMARIES
from tests.odd_input import EXTREME, NOT_REAL, ODD, SAME_VALUES, attempt, compiled, variants
from tests.robustness.laws import SUBJECTS

every_subject = pytest.mark.parametrize("subject", SUBJECTS, ids=str)
LEVELS = np.array([[0.01], [0.5], [0.9]])


def calls(subject):
    """Each method that takes an argument, with an ordinary one."""
    law = subject.law
    names = ["log_prob", "prob"] if law.event_shape else AT_POINTS
    names = [*names, *(["posterior_probs"] if hasattr(law, "posterior_probs") else [])]
    yield from ((getattr(law, name), subject.points) for name in names)
    yield from ((getattr(law, name), LEVELS) for name in INVERSES if not law.event_shape)


def assert_clear(error):
    """Our messages start with the name of the class whose rule was broken."""
    assert str(error).split(":")[0] in {*dist.__all__, "NegativeBinomialByMean", "Scale"}


def test_every_distribution_is_listed():
    exported = filter(inspect.isclass, (getattr(dist, name) for name in dist.__all__))
    listed = {type(each.law) for each in SUBJECTS} | {dist.Distribution, dist.Interval, dist.Traits}
    assert set(exported) <= listed


@pytest.mark.slow
@every_subject
def test_the_layout_of_the_values_does_not_matter(subject):
    expected = subject.law.log_prob(subject.points)
    for change in SAME_VALUES.values():
        law = subject.build(*map(change, subject.arguments))
        assert_array_equal(law.log_prob(subject.points), expected)
        for method, x in calls(subject):
            assert_allclose(method(change(x)), method(x), rtol=1e-14)


@every_subject
def test_text_and_complex_numbers_are_refused(subject):
    for change in NOT_REAL:
        for method, x in calls(subject):
            with pytest.raises(TypeError, match="real numbers"):
                method(change(x))
    for change in NOT_REAL[:2]:
        for arguments in variants(subject.arguments, change):
            with pytest.raises(TypeError, match="real numbers"):
                subject.build(*arguments)


@pytest.mark.slow
@every_subject
def test_an_odd_point_gets_the_answer_that_it_would_get_alone(subject):
    for method, ordinary in calls(subject):
        for kind, change in (ODD | EXTREME).items():
            x = change(ordinary)
            if isinstance(found := attempt(method, x), Exception):
                assert kind in ("empty rows", "0-d")
                assert_clear(found)
            elif x.ndim == ordinary.ndim:
                alone = [method(row) for row in x.astype(float)]
                assert_allclose(found, np.reshape(alone, found.shape), rtol=1e-12, err_msg=kind)
                if method.__name__ in ("log_prob", "cdf", "survival_function"):
                    assert np.isnan(found).any() == (kind == "nan")


@pytest.mark.parametrize("subject", [x for x in SUBJECTS if not x.law.event_shape], ids=str)
def test_the_expected_value_of_a_step_is_the_cdf(subject):
    x = subject.points.flat[0]
    assert_allclose(subject.law.expect(lambda y: y <= x), subject.law.cdf(x), rtol=1e-10)


def unless_too_much_work(method, *arguments):
    """The answer, or None if it is refused because of the documented limits."""
    try:
        return method(*arguments)
    except (ValueError, ArithmeticError) as error:
        if not re.search("too much work|sum of over|quadrature|To draw", str(error)):
            raise
    return None


def check_odd_parameters(subject, arguments):
    law = attempt(subject.build, *arguments)
    if isinstance(law, Exception):
        assert_clear(law)
        return
    if (draws := unless_too_much_work(law.sample, 2, 0)) is not None:
        assert draws.shape == (2, *law.batch_shape, *law.event_shape)
        assert not np.isnan(draws).any()
    x = subject.points.flat[0] * np.ones(law.event_shape)
    log_prob = law.log_prob(x)
    assert log_prob.shape == law.batch_shape
    assert not np.isnan(log_prob).any()
    symbolic = compiled(lambda *values: subject.build(*values).log_prob(x), arguments)
    assert_allclose(symbolic, log_prob, rtol=1e-12)
    if not law.event_shape and (cdf := unless_too_much_work(law.cdf, x)) is not None:
        assert_allclose(cdf + law.survival_function(x), 1, rtol=1e-12)
        assert not np.any(np.isnan(law.quantile(0.3)) | (law.quantile(0.3) > law.quantile(0.8)))
    assert not np.any(law.variance() < 0)
    # The mode and the entropy of a hidden chain would be sums over all its sequences.
    for name in SUMMARIES[:3] if isinstance(law, dist.HiddenMarkovModel) else SUMMARIES:
        if (summary := unless_too_much_work(getattr(law, name))) is not None:
            assert summary.shape[: len(law.batch_shape)] == law.batch_shape


@pytest.mark.slow
@every_subject
@settings(max_examples=8)
@given(data=st.data())
def test_odd_parameters_give_a_law_or_a_clear_error(subject, data):
    change = (ODD | EXTREME)[data.draw(st.sampled_from([*ODD, *EXTREME]))]
    arguments = data.draw(st.sampled_from([*variants(subject.arguments, change)]))
    check_odd_parameters(subject, arguments)
