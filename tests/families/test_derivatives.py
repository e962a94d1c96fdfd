"""Derivatives of every method of every family, in its parameters and in its argument."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import probgraph as pg
from benchmarks.oracle import METHODS, mp, true_values
from probgraph import distributions as dist
from tests.families.cases import INVERSES, continuous_cases, every_case
from tests.support import check_derivatives, dense_gradients, run


@pytest.mark.slow
@every_case
def test_densities_and_tails_to_second_order_in_both_modes(case):
    def at(x, *values):
        law = case.with_free(*values)
        # The other two tails are left to the next test.
        return pg.stack([law.prob(x), law.cdf(x), law.log_survival_function(x), law.log_hazard(x)])

    x = case.points()
    if case.discrete:
        below_top = x[x < case.law.support.high]
        check_derivatives(lambda *values: at(below_top, *values), *case.free_values)
    else:
        check_derivatives(at, x, *case.free_values)


@pytest.mark.slow
@every_case
def test_gradients_match_differences_for_any_parameters(case):
    inputs = {name: pg.placeholder(pg.float64, []) for name in case.ranges}
    x = pg.placeholder(pg.float64, [None])
    law = case.build(**inputs)
    y = pg.reduce_sum(law.log_prob(x) + 2 * law.log_cdf(x) + law.survival_function(x))
    first = pg.stack(dense_gradients(y, [inputs[name] for name in case.free]))
    second = pg.stack(dense_gradients(pg.reduce_sum(first), [inputs[name] for name in case.free]))
    session = pg.Session()

    @settings(max_examples=8)
    @given(case.parameters(), st.sampled_from(case.free))
    def check(parameters, name):
        points = case.build(**parameters).quantile([0.23, 0.58, 0.9])

        def at(fetches, step=0.0):
            moved = parameters | {name: parameters[name] + step}
            return session.run(fetches, {x: points} | {inputs[n]: moved[n] for n in inputs})

        below, above = (np.array(at([y, pg.reduce_sum(first)], step)) for step in (-1e-7, 1e-7))
        exact = np.array(at([first, second]))[:, case.free.index(name)]
        assert_allclose(exact, (above - below) / 2e-7, rtol=1e-5, atol=1e-5)

    check()


@pytest.mark.slow
@continuous_cases
def test_quantiles_to_second_order_in_both_modes(case):
    def inverses(p, *values):
        return pg.stack([getattr(case.with_free(*values), method)(p) for method in INVERSES])

    check_derivatives(inverses, [0.1, 0.7], *case.free_values)


@pytest.mark.slow
@every_case
def test_moments_to_second_order_in_both_modes(case):
    names = ["mean", "variance"] * bool(np.isfinite(case.law.variance())) + ["mode", "entropy"]

    def summaries(*values):
        law = case.with_free(*values)
        return pg.stack([getattr(law, name)() for name in names]) + 0 * values[0]

    check_derivatives(summaries, *case.free_values)


@pytest.mark.slow
@continuous_cases
def test_samples_carry_unbiased_gradients(case):
    """The mean of a bounded function of the draws, against an integral over the quantiles."""
    values = [pg.constant(value) for value in case.free_values]
    law = case.with_free(*values)
    levels = (np.arange(500) + 0.5) / 500
    by_sampling, by_quadrature = (
        pg.gradients(pg.reduce_mean(pg.atan(x - case.points()[1])), values)
        for x in (law.sample(20_000, seed=3), law.quantile(levels))
    )
    assert_allclose(run(by_sampling), run(by_quadrature), rtol=0.03, atol=0.006)


def true_hessians(family, parameters, x):
    """One for each method, in the logarithms of the parameters, by 70-digit differences."""
    step, names = mp.mpf(1e-14), list(parameters)

    @cache
    def at(*moves):
        moved = {name: mp.mpf(value) for name, value in parameters.items()}
        for name, sign in moves:
            moved[name] *= mp.exp(sign * step)
        return np.array(true_values(family, moved, x))

    def entry(i, j):
        corners = (s * t * at(*sorted([(i, s), (j, t)])) for s in (1, -1) for t in (1, -1))
        return sum(corners) / (4 * step**2)

    return np.array([[entry(i, j) for j in names] for i in names], float).T


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "parameters", "x"),
    [
        ("Normal", {"loc": 1.0, "scale": 2.0}, 900.0),
        ("Gamma", {"concentration": 1e-3, "rate": 2.0}, 1e-180),
        ("Gamma", {"concentration": 3.0, "rate": 1.5}, 4000.0),
        ("Gamma", {"concentration": 1e6, "rate": 1.0}, 1.0003e6),
        ("InverseGamma", {"concentration": 40.0, "scale": 3.0}, 1e9),
        ("Beta", {"concentration1": 0.01, "concentration0": 3e4}, 1e-6),
        ("Beta", {"concentration1": 2e5, "concentration0": 1e5}, 0.6661),
        ("StudentT", {"df": 1e6, "loc": 0.5, "scale": 1.5}, -9.0),
        ("StudentT", {"df": 0.3, "loc": 0.5, "scale": 1.5}, 1e120),
        ("StudentT", {"df": 5.0, "loc": 0.5, "scale": 1.5}, 0.5001),
        ("Weibull", {"concentration": 30.0, "scale": 2.0}, 1e-12),
        ("GeneralizedExtremeValue", {"loc": 1.0, "scale": 2.0, "concentration": 1e-7}, 70.0),
        ("GeneralizedPareto", {"loc": 1.0, "scale": 2.0, "concentration": 0.9}, 1e80),
        ("InverseGaussian", {"loc": 2.0, "concentration": 0.01}, 3e6),
        ("InverseGaussian", {"loc": 2.0, "concentration": 1e4}, 1.1),
        ("Poisson", {"rate": 1500.0}, 4),
        ("NegativeBinomial", {"total_count": 1e8, "logits": -15.0}, 45),
        ("NegativeBinomial", {"total_count": 1e-3, "probs": 0.9}, 2000),
    ],
)
def test_second_derivatives_for_hard_parameters_and_far_tails(family, parameters, x):
    logs = pg.constant(np.zeros(len(parameters)))
    scaled = {name: value * pg.exp(logs[i]) for i, (name, value) in enumerate(parameters.items())}
    law = getattr(dist, family)(**scaled)
    for method, expected in zip(METHODS, true_hessians(family, parameters, x), strict=True):
        found = run(pg.hessian(getattr(law, method)(x), logs))
        assert_allclose(found, expected, rtol=1e-8, atol=1e-11 * abs(expected).max() + 1e-300)


def value_and_slopes(function, at):
    parameter = pg.constant(at)
    y = function(parameter)
    (first,) = dense_gradients(y, [parameter])
    return run([y, first, *dense_gradients(first, [parameter])])


def test_student_t_approaches_the_normal_law_at_the_right_rate():
    z, df = 2.5, 1e12
    value, slope, curvature = value_and_slopes(lambda v: dist.StudentT(v, 0, 1).log_prob(z), df)
    rate = (z**4 - 2 * z**2 - 1) / 4
    assert_allclose(value, dist.Normal(0, 1).log_prob(z) + rate / df, rtol=1e-15)
    assert_allclose([slope, curvature], [-rate / df**2, 2 * rate / df**3], rtol=1e-9)


def test_the_negative_binomial_approaches_the_poisson_law_at_the_right_rate():
    law = dist.NegativeBinomial.from_mean_dispersion
    _, slope, _ = value_and_slopes(lambda dispersion: law(20.0, dispersion).log_prob(11), 1e-12)
    assert_allclose(slope, ((11 - 20) ** 2 - 11) / 2, rtol=1e-9)


@pytest.mark.parametrize(
    ("function", "at", "expected"),
    [
        (lambda p: dist.Bernoulli(probs=p).log_prob(0), 0.0, [0, -1, -1]),
        (lambda p: dist.Bernoulli(probs=p).log_prob(1), 1.0, [0, 1, -1]),
        (lambda p: dist.Binomial(90, probs=p).log_prob(0), 0.0, [0, -90, -90]),
        (lambda p: dist.Binomial(6, probs=p).log_prob(6), 1.0, [0, 6, -6]),
        (lambda p: dist.Binomial(6, probs=p).log_cdf(0), 0.0, [0, -6, -6]),
        (lambda p: dist.Binomial(6, probs=p).log_survival_function(5), 1.0, [0, 6, -6]),
        (lambda p: dist.Geometric(probs=p).log_prob(0), 1.0, [0, 1, -1]),
        (lambda p: dist.NegativeBinomial(2.5, probs=p).log_prob(0), 0.0, [0, -2.5, -2.5]),
        (lambda rate: dist.Poisson(rate).log_prob(0), 0.0, [0, -1, 0]),
        (lambda rate: dist.Poisson(rate).log_cdf(0), 1e-300, [-1e-300, -1, 0]),
        (
            lambda rate: dist.Poisson(log_rate=rate).log_survival_function(1),
            -900.0,
            [-1800 - np.log(2), 2, 0],
        ),
        (lambda c: dist.GeneralizedPareto(0, 1, c).log_survival_function(3), 0.0, [-3, 4.5, -18]),
        (
            lambda c: dist.GeneralizedPareto(0, 1, c).inverse_survival_function(np.exp(-3)),
            0.0,
            [3, 4.5, 9],
        ),
        (lambda x: dist.StudentT(1, 0, 1).cdf(x), 0.0, [0.5, 1 / np.pi, 0]),
        (lambda x: dist.Laplace(0, 1).quantile(x), 0.5, [0, 2, 4]),
        (lambda x: dist.SkewNormal(0, 1, 0).cdf(x), 0.0, [0.5, (2 * np.pi) ** -0.5, 0]),
        (lambda a: dist.SkewNormal(0, 1, a).cdf(0), 0.0, [0.5, -1 / np.pi, 0]),
    ],
)
def test_slopes_at_the_ends_and_seams_of_a_range(function, at, expected):
    assert_allclose(value_and_slopes(function, at), expected, rtol=1e-13, atol=1e-15)
