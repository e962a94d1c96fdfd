"""The specialised plan is held to the reference plan."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist
from probgraph.compiler import BLOCK_ROWS, Request
from probgraph.compiler.specialised import SpecialisedPlan
from probgraph.fitting.joint import joined
from tests.scale.models import LAWS, REGRESSIONS, assert_same_fit, fit_arguments

HIDDEN = ["Gamma", "Normal", "Poisson", "Weibull", "own family", "lifetime"]
CASES = [
    *((name, "exact") for name in [*LAWS, *REGRESSIONS]),
    *((name, "weighted") for name in ["StudentT", "mixture", "logistic", "two predictors"]),
    *((name, "everything") for name in HIDDEN if name != "Poisson"),
    *((name, "right") for name in ["LogNormal", "NegativeBinomial", "mixture", "counts"]),
    *((name, "left") for name in ["Gumbel", "Beta", "two predictors"]),
    *((name, "truncated") for name in ["Logistic", "StudentT", "Exponential"]),
]


def term_for(model, data, init=None, **keywords):
    with np.errstate(all="ignore"):
        return joined([pg.Likelihood(model, data, **keywords)], init, None, None, 0, 1).terms[0]


def sums_at(term, z, order=2):
    with np.errstate(all="ignore"):
        return term.objective().evaluate(Request(z, order))


def assert_same_sums(actual, desired, rtol=1e-9):
    scale = np.sqrt(np.abs(desired.hessian.diagonal()))
    assert np.isfinite(desired.value)
    assert_allclose(actual.value, desired.value, rtol=rtol / 100)
    assert_allclose(actual.gradient / scale, desired.gradient / scale, rtol=rtol, atol=10 * rtol)
    areas = np.outer(scale, scale)
    assert_allclose(actual.hessian / areas, desired.hessian / areas, rtol=rtol, atol=rtol)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "scheme"), CASES)
def test_both_paths_give_the_same_sums_and_the_same_fit(
    name, scheme, by_reference, reference_calls
):
    arguments = fit_arguments(name, scheme, 400)
    term = term_for(**arguments)
    start = term.space.coordinates(term.space.start)
    points = start * np.random.default_rng(1).uniform(0.97, 1.03, (3, len(start)))
    specialised = [sums_at(term, z) for z in points]
    assert not reference_calls
    fit = pg.fit(**arguments)
    with by_reference():
        for z, sums in zip(points, specialised, strict=True):
            assert_same_sums(sums, sums_at(term, z))
        assert reference_calls
        assert_same_fit(fit, pg.fit(**arguments))


@given(
    name=st.sampled_from(HIDDEN),
    count=st.sampled_from([30, 255, 257, 1000, BLOCK_ROWS + 1]),
    seed=st.integers(0, 2**32),
    stretch=st.floats(0.3, 3),
)
def test_both_paths_agree_at_random_points_on_random_rows(name, count, seed, stretch, by_reference):
    term = term_for(**fit_arguments(name, "everything", count, seed))
    z = stretch * term.space.coordinates(term.space.start)
    specialised = sums_at(term, z)
    with by_reference():
        assert_same_sums(specialised, sums_at(term, z), rtol=1e-7)


@pytest.mark.parametrize("name", ["logistic", "two predictors", "lifetime", "Poisson"])
def test_lower_orders_and_many_blocks(name, by_reference):
    term = term_for(**fit_arguments(name, "exact", 17 * BLOCK_ROWS + 900))
    z = term.space.coordinates(term.space.start)
    value, slope, whole = (sums_at(term, z, order) for order in range(3))
    assert_allclose([value.value, slope.value], whole.value, rtol=1e-13)
    assert_allclose(slope.gradient, whole.gradient, rtol=1e-9)
    with by_reference():
        assert_same_sums(whole, sums_at(term, z))


def test_a_value_and_then_its_derivatives_take_one_pass(monkeypatch):
    term = term_for(**fit_arguments("StudentT", "exact", 400))
    z, passes, evaluate = term.space.origin, [], SpecialisedPlan.evaluate
    expected = [sums_at(term, z), sums_at(term, 1.1 * z)]
    monkeypatch.setattr(SpecialisedPlan, "evaluate", lambda *x: passes.append(x) or evaluate(*x))
    objective, moving = term.objective(), z.copy()
    for sums in expected:
        assert objective.evaluate(Request(moving, 0)).value == sums.value
        assert_same_sums(objective.evaluate(Request(moving, 2)), sums, rtol=0)
        moving *= 1.1
    assert len(passes) == 2


def test_only_the_rows_at_an_end_of_the_support_take_the_reference_plan(
    by_reference, reference_calls
):
    times = np.where(np.arange(500) < 7, 0, LAWS["Weibull"].sample(500, seed=0))
    term = term_for(dist.Weibull, pg.Censored.right(times, np.arange(500) > 200))
    z = np.array([1.5, 6.0])
    specialised = sums_at(term, z)
    assert reference_calls == [7]
    with by_reference():
        assert_same_sums(specialised, sums_at(term, z))


@pytest.mark.parametrize("name", LAWS)
def test_the_value_is_the_sum_of_log_prob(name):
    arguments = fit_arguments(name, "exact", 400)
    term = term_for(**arguments)
    value = sums_at(term, term.space.coordinates(term.space.start)).value
    assert_allclose(value, LAWS[name].log_prob(arguments["data"]).sum(), rtol=1e-12)


@pytest.mark.parametrize("weight", [1.0, 1e-9])
@pytest.mark.parametrize(
    "law",
    [
        dist.Gamma(1e9, 1e3),
        dist.Beta(3e8, 1e8),
        dist.Poisson(1e12),
        dist.Normal(1e9, 1.0),
        dist.Logistic(-1e9, 1.0),
        dist.Weibull(1e6, 1e9),
        dist.LogNormal(20.0, 1e-7),
    ],
    ids=repr,
)
def test_sufficient_statistics_are_not_allowed_to_cancel(law, weight, by_reference):
    x, weights = law.sample(2000, seed=1), np.full(2000, weight)
    fit = pg.fit(type(law), x, weights=weights)
    assert fit.status == "optimum"
    assert_allclose(fit.log_likelihood / weight, fit.distribution.log_prob(x).sum(), atol=1e-5)
    with by_reference():
        assert_same_fit(fit, pg.fit(type(law), x, weights=weights), 1e-3)


@pytest.mark.parametrize("unit", [1e-120, 1e-80, 1e80, 1e120])
@pytest.mark.parametrize("family", [dist.StudentT, dist.Gumbel, dist.Weibull])
def test_products_of_rows_may_overflow_or_underflow(family, unit):
    x = LAWS[family.__name__].sample(300, seed=2)
    fit, scaled = pg.fit(family, x), pg.fit(family, unit * x)
    assert_allclose(scaled.params["scale"] / unit, fit.params["scale"], rtol=1e-6)
    assert_allclose(scaled.stderr["scale"] / unit, fit.stderr["scale"], rtol=1e-3)


def test_a_covariate_with_a_large_offset_only_moves_the_intercept():
    arguments = fit_arguments("logistic", "exact", 2000)
    moved = {"X": arguments["covariates"]["X"] + [0, 1e9, 0]}
    fit = pg.fit(**arguments)
    far = pg.fit(**{**arguments, "covariates": moved, "init": {"beta": np.zeros(3)}})
    assert_allclose(far.params["beta"][1:], fit.params["beta"][1:], rtol=1e-4)
    assert_allclose(far.log_likelihood, fit.log_likelihood, atol=1e-4)


def test_predictors_beyond_the_range_of_exp(by_reference):
    arguments = fit_arguments("logistic", "exact", 300)
    arguments["covariates"]["X"][:2, 1] = 5000, -5000
    arguments["data"][:2] = 1
    term = term_for(**arguments)
    z = term.space.coordinates(term.space.start)
    specialised = sums_at(term, z)
    with by_reference():
        assert_same_sums(specialised, sums_at(term, z))


def test_a_row_outside_a_moving_support_has_no_likelihood():
    term = term_for(dist.GeneralizedExtremeValue, np.linspace(-1, 5, 50))
    assert sums_at(term, np.array([0.0, 1.0, -0.25])).value == -np.inf
    assert sums_at(term, np.array([3.0, 1.0, 0.5])).value == -np.inf
    assert np.isfinite(sums_at(term, np.array([0.0, 1.0, 0.0])).hessian).all()
