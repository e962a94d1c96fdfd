"""`fit` recovers the parameters of every family from its own draws."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import probgraph as pg
from tests.families.cases import every_case


def fit(case, data):
    """From the bare family if that is reported in this form, and else from a law beside it."""
    family = type(case.law)
    if list(family._declarations()) != list(case.typical):
        return pg.fit(case.with_free(*(value + 0.5 for value in case.free_values)), data)
    return pg.fit(family, data, fixed={n: v for n, v in case.typical.items() if n not in case.free})


def assert_recovered(result, truth):
    assert result.converged, result.message
    for name, value in truth.items():
        # An estimate that is an end of the support has no standard error, and is very close.
        error = np.nan_to_num(result.stderr[name], nan=0.002)
        assert abs(result.params[name] - value) < 4.5 * error, name


@every_case
@settings(max_examples=2)
@given(data=st.data())
def test_fit_recovers_the_parameters(case, data):
    def near(name):
        origin = max(case.law._declared()[name].constraint.low, 0)
        return origin + (case.typical[name] - origin) * data.draw(st.floats(0.7, 1.4))

    truth = {name: near(name) for name in case.free}
    law = case.with_free(*truth.values())
    draws = law.sample(3000, seed=5)
    result = fit(case, draws)
    assert_recovered(result, truth)
    assert result.log_likelihood >= law.log_prob(draws).sum()
    np.testing.assert_allclose(result.log_likelihood, result.distribution.log_prob(draws).sum())


@pytest.mark.slow
@every_case
def test_fit_recovers_the_parameters_from_censored_draws(case):
    draws, limit = case.law.sample(3000, seed=6), case.law.quantile(0.6)
    if limit == case.law.support.high:
        limit -= 1
    result = fit(case, pg.Censored.right(np.minimum(draws, limit), draws <= limit))
    assert_recovered(result, dict(zip(case.free, case.free_values, strict=True)))
