"""What every family must satisfy, for parameters that Hypothesis chooses."""

import importlib
import pkgutil
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from benchmarks.scipy_laws import scipy_value
from probgraph import distributions as dist
from probgraph.distributions.interval_mass import is_atom
from tests.families.cases import CASES, continuous_cases, discrete_cases, every_case

LEVELS = np.array([1e-5, 0.013, 0.21, 0.47, 0.83, 0.991])
LONGEST_SUM = 10**5
some = settings(max_examples=7)
few = settings(max_examples=3)


def draw(case, data):
    """A law of the family, and the same in SciPy."""
    parameters = data.draw(case.parameters())
    return case.build(**parameters), case.like(**parameters)


def test_every_family_that_has_a_listing_is_registered():
    files = pkgutil.iter_modules(dist.univariate.__path__, f"{dist.univariate.__name__}.")
    found = (x for file in files for x in vars(importlib.import_module(file.name)).values())
    listed = {x for x in found if isinstance(x, type) and "_listing" in vars(x)}
    assert listed == {case.build for case in CASES if isinstance(case.build, type)}


@every_case
def test_hazards_medians_and_expected_values_agree_with_the_tails(case):
    law, x = case.law, case.points()
    assert not law._hides_breakpoints
    at_least = law.survival_function(x) + case.discrete * law.prob(x)
    assert_allclose(law.hazard(x), law.prob(x) / at_least, rtol=1e-11)
    assert_allclose(law.expect(lambda y: y <= law.median()), law.cdf(law.median()), rtol=1e-11)


@every_case
@some
@given(data=st.data())
def test_densities_tails_and_quantiles_agree_with_scipy(case, data):
    law, oracle = draw(case, data)
    x = law.quantile(LEVELS)
    log_prob = scipy_value(oracle, "log_prob", x)
    close = {"rtol": 2e-8, "atol": 1e-12}
    assert_allclose(law.log_prob(x), log_prob, **close)
    assert_allclose(law.prob(x), np.exp(log_prob), **close)
    assert_allclose(law.cdf(x), oracle.cdf(x), **close)
    assert_allclose(law.survival_function(x), oracle.sf(x), **close)
    assert_allclose(np.exp(law.log_cdf(x)), oracle.cdf(x), **close)
    assert_allclose(np.exp(law.log_survival_function(x)), oracle.sf(x), **close)
    hazard = np.exp(log_prob) / oracle.sf(x - 1 if case.discrete else np.nextafter(x, -np.inf))
    assert_allclose(np.exp(law.log_hazard(x)), hazard, rtol=1e-7)
    assert_allclose(x[1:], oracle.ppf(LEVELS[1:]), rtol=1e-7, atol=1e-9)


@pytest.mark.slow
@every_case
@some
@given(data=st.data())
def test_moments_and_entropy_agree_with_scipy(case, data):
    law, oracle = draw(case, data)
    with warnings.catch_warnings(action="ignore"):
        mean, variance = oracle.stats("mv")
    # SciPy does not always tell a moment that diverges from one that is undefined.
    for ours, theirs in (
        (law.mean(), mean),
        (law.variance(), variance),
        (law.stddev() ** 2, variance),
    ):
        assert np.isfinite(ours) == np.isfinite(theirs)
        if np.isfinite(theirs):
            assert_allclose(ours, theirs, rtol=1e-7, atol=1e-12)
    if case.discrete and (top := oracle.isf(1e-14)) < LONGEST_SUM:
        entropy = stats.entropy(oracle.pmf(np.arange(min(oracle.ppf(1e-14), 0), top + 2)))
    else:
        entropy = oracle.entropy()
    assert_allclose(law.entropy(), entropy, rtol=1e-6, atol=1e-7)


@pytest.mark.slow
@every_case
@some
@given(data=st.data())
def test_no_point_is_likelier_than_the_mode(case, data):
    law, _ = draw(case, data)
    mode = law.mode()
    if np.isnan(mode):  # The density is flat, or has a pole at each end.
        assert law.log_prob(law.support.low) == law.log_prob(law.support.high)
        return
    step = 1 if case.discrete else 1e-5
    rivals = np.append(law.quantile(np.linspace(0.01, 0.99, 25)), [mode - step, mode + step])
    if law._has_atoms and not case.discrete:  # An atom ranks above any density.
        assert is_atom(law, mode)
        return
    assert law.log_prob(rivals).max() <= law.log_prob(mode) + 1e-13


@pytest.mark.slow
@every_case
@some
@given(data=st.data(), points=st.lists(st.floats(-60, 60) | st.floats(allow_nan=False), min_size=5))
def test_the_tails_are_monotone_and_sum_to_one(case, data, points):
    law, _ = draw(case, data)
    x = np.sort(np.concatenate([points, np.linspace(-20, 40, 241), [-1e308, 1e308]]))
    assert_allclose(law.cdf(x) + law.survival_function(x), 1, rtol=1e-13)
    assert_allclose(np.logaddexp(law.log_cdf(x), law.log_survival_function(x)), 0, atol=1e-13)
    for rising in law.log_cdf(x), law.log_survival_function(x)[::-1]:
        assert np.all(rising[:-1] * (1 + 1e-13) <= rising[1:])
        assert rising[-1] <= 0
    assert not np.isnan(law.log_prob(x)).any()


@pytest.mark.slow
@continuous_cases
@some
@given(data=st.data())
def test_quantiles_invert_the_tails(case, data):
    law, _ = draw(case, data)
    p = np.append([1e-100, 1e-20], LEVELS)
    for inverse, tail in (
        (law.quantile, law.cdf),
        (law.inverse_survival_function, law.survival_function),
    ):
        x = inverse(p)
        # Beside a finite end of the support, floats are too coarse to hit p.
        slack = 4 * np.spacing(np.maximum(abs(x), max(map(abs, law.parameters.values()))))
        slack = np.where(abs(x) < 1e-17, 4 * np.spacing(abs(x)), slack)
        ends = tail(x - slack), tail(x + slack)
        assert np.all(np.minimum(*ends) <= p * (1 + 1e-10))
        assert np.all(np.maximum(*ends) >= p * (1 - 1e-10))


@discrete_cases
@some
@given(data=st.data())
def test_quantiles_of_counts_invert_the_tails_exactly(case, data):
    law, _ = draw(case, data)
    k = np.unique(law.quantile(LEVELS))
    assert_array_equal(law.quantile(law.cdf(k)), k)
    assert_array_equal(law.inverse_survival_function(law.survival_function(k)), k)


@pytest.mark.slow
@continuous_cases
@few
@given(data=st.data())
def test_the_density_integrates_to_one(case, data):
    law, _ = draw(case, data)
    # The quantiles only place the panels: a wrong density or cdf would give another total.
    atom = law.prob(law.support.low) if law._has_atoms else 0.0
    edges = law.quantile(atom + (1 - atom) * stats.logistic.cdf(np.linspace(-12, 12, 97)))
    # They narrow towards any point at which the density is not smooth.
    for point in (x for x in law._breakpoints() if edges[0] < x < edges[-1]):
        beside = edges[edges < point][-1], edges[edges > point][0]
        edges = np.union1d(edges, point + np.outer(beside - point, 0.25 ** np.arange(20)))
    nodes, weights = np.polynomial.legendre.leggauss(12)
    halves = np.diff(edges)[:, None] / 2
    total = np.sum(law.prob(edges[:-1, None] + halves * (1 + nodes)) * weights * halves)
    assert_allclose(atom + total + (1 - atom) * 2 * stats.logistic.cdf(-12), 1, rtol=1e-9)


@discrete_cases
@few
@given(data=st.data())
def test_the_masses_sum_to_the_cdf_and_to_one(case, data):
    law, _ = draw(case, data)
    first = 0 if law.support.low >= 0 else law.quantile(1e-30)
    k = np.arange(first, min(law.inverse_survival_function(1e-15), LONGEST_SUM) + 1)
    totals = law.cdf(first - 1) + np.cumsum(law.prob(k))
    assert_allclose(totals, law.cdf(k), rtol=1e-11, atol=1e-300)
    assert_allclose(totals[-1] + law.survival_function(k[-1]), 1, rtol=1e-12)


@every_case
@few
@given(data=st.data())
def test_samples_follow_the_law(case, data):
    law, oracle = draw(case, data)
    draws = np.sort(law.sample(20_000, seed=1))
    assert law.support.contains(draws).all()
    x = draws[100::400]
    distance = abs(np.searchsorted(draws, x, side="right") / draws.size - oracle.cdf(x)).max()
    assert distance < stats.kstwobign.isf(1e-5) / np.sqrt(draws.size)
