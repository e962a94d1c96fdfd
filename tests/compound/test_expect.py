"""Hazards, medians and expected values, on every kind of law."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist
from tests.parameters.formulas import Corner, StepTail
from tests.parameters.test_base_class import to_second_order

NORMAL, UNIT = dist.Normal(0.0, 1.0), dist.Exponential(1.0)
CURED = dist.Cured(UNIT, 0.6)


@pytest.mark.parametrize(
    ("law", "oracle"),
    [
        (dist.Weibull([0.7, 3.0], 2.0), stats.weibull_min([0.7, 3.0], scale=2.0)),
        (dist.Truncated(NORMAL, 1.0, 4.0), stats.truncnorm(1.0, 4.0)),
        (dist.TransformedDistribution(NORMAL, bij.Exp()), stats.lognorm(1.0)),
        (dist.from_scipy(stats.foldnorm(1.0)), stats.foldnorm(1.0)),
    ],
    ids=["batch", "truncated", "transformed", "scipy"],
)
def test_the_three_methods_match_scipy(law, oracle):
    assert_allclose(law.hazard(1.5), oracle.pdf(1.5) / oracle.sf(1.5), rtol=1e-12)
    assert_allclose(law.median(), oracle.median(), rtol=1e-12)
    assert_allclose(law.expect(np.square), oracle.moment(2), rtol=1e-11)


def test_hazards_and_medians_of_counts_and_cured_laws():
    counts = stats.poisson(3.0)
    assert_allclose(dist.Poisson(3.0).hazard([2.0, 2.5]), [counts.pmf(2) / counts.sf(1), 0])
    assert_allclose(dist.Weibull(2.0, 1.0).hazard([-1.0, 1e4]), [0, 2e4])
    assert_allclose(dist.Cured(UNIT, [0.2, 0.6]).median(), [-np.log(0.375), inf])
    assert dist.Poisson(3.0).median() == counts.median()


EXPECTED = {
    "corner": (UNIT, lambda x: np.minimum(x, 2), -np.expm1(-2)),
    "far jump": (NORMAL, lambda x: np.where(x > 30, x, 0), stats.norm.pdf(30)),
    "narrow window": (UNIT, lambda x: np.abs(x - 1) < 1e-4, 2 * np.sinh(1e-4) / np.e),
    "stairs": (UNIT, np.floor, 1 / np.expm1(1)),
    "untraced jump": (NORMAL, lambda x: stats.bernoulli(1).cdf(x - 0.3491), stats.norm.sf(1.3491)),
    "remote peak": (NORMAL, lambda x: np.exp(10 * x), np.exp(50)),
    "overflow that does not count": (UNIT, lambda x: np.exp(0.9 * x), 10),
    "pole": (UNIT, lambda x: x**-0.9, special.gamma(0.1)),
    "heavy": (dist.StudentT(4.1, 0.0, 1e-10), lambda x: x**4, 3 * 4.1**2 / 0.21 * 1e-40),
    "mass beyond the panels": (dist.Pareto(0.01, 1.0), lambda x: x > 1e9, 1e9**-0.01),
    "constant": (NORMAL, lambda x: 2, 2),
    "one count": (dist.Poisson(300.0), lambda x: x == 311, stats.poisson(300).pmf(311)),
    "table": (dist.Bernoulli(probs=0.3), lambda k: np.array([1, 5])[k.astype(int)], 2.2),
    "atom": (dist.ZeroInflated(NORMAL, probs=0.3), lambda x: x >= 0, 0.65),
    "cured": (CURED, lambda x: np.minimum(x, 2), 1.2 - 0.4 * np.expm1(-2)),
    "no value at infinity": (CURED, lambda x: x * (x < 2), 0.4 * (1 - 3 * np.exp(-2))),
    "none or all cured": (dist.Cured(UNIT, [0.0, 1.0]), lambda x: x > 1, [np.exp(-1), 1]),
    "moved counts": (dist.TransformedDistribution(dist.Poisson(3.0), bij.Scale(0.1)), abs, 0.3),
    "arrays broadcast": (
        dist.Exponential([[1.0], [2.0]]),
        lambda x: x > np.array([1, 2, 3]),
        np.exp(-np.outer([1, 2], [1, 2, 3])),
    ),
    "infinite": (dist.Cauchy(0.0, 1.0), np.abs, inf),
    "undefined": (dist.Cauchy(0.0, 1.0), lambda x: x, nan),
    "infinite at an atom": (dist.Poisson(3.0), lambda x: 1 / x, inf),
    "infinite in a tail": (NORMAL, lambda x: np.where(x > 5, -inf, 0), -inf),
    "infinite if cured": (CURED, lambda x: x, inf),
    "not a number": (NORMAL, np.log, nan),
}


@pytest.mark.parametrize(("law", "fn", "expected"), EXPECTED.values(), ids=EXPECTED)
def test_expected_values(law, fn, expected):
    assert_allclose(law.expect(fn), expected, rtol=1e-11)


@pytest.mark.parametrize(
    ("law", "fn"),
    [
        (UNIT, np.exp),
        (dist.LogNormal(0.0, 0.1), np.exp),
        (dist.Pareto(1.0, 3.0), lambda x: x / np.log(x)),
        (NORMAL, lambda x: np.exp(x * x / 2)),
        (NORMAL, lambda x: 1 / (x - 1)),
        (NORMAL, lambda x: 1 / (x - 10)),
        (dist.Uniform(0.0, 1.0), lambda x: 1 / (1 - x)),
        (dist.Uniform(0.0, 1.0), lambda x: (1 - x) ** -0.9),
        (dist.Uniform(0.0, 1.0), lambda x: np.abs(np.asarray(x) - 0.3) ** -0.9),
        (dist.Beta(1e14, 1.0), lambda x: 1 / (1 - x)),
    ],
)
def test_what_diverges_slowly_or_far_away_is_refused(law, fn):
    with pytest.raises(ArithmeticError, match=r"may be infinite|diverges"):
        law.expect(fn)


@pytest.mark.parametrize(("loc", "scale"), [(26.0, 3.0), (27.0, 3.0), (35.0, 0.8), (38.0, 6.0)])
def test_a_law_piled_at_an_end_has_the_variance_of_its_mirror_image(loc, scale):
    expected = dist.LogitNormal(-loc, scale).variance()
    # Rounding x by one float moves its standard deviation by as much at most.
    assert abs(dist.LogitNormal(loc, scale).variance() ** 0.5 - expected**0.5) < np.spacing(1.0)


@pytest.mark.parametrize(
    ("law", "fn", "expected"),
    [
        (dist.Uniform(0.0, 1.0), lambda x: np.where(x > 1 - 2.0**-43, 1.0, 0.0), 2.0**-43),
        (dist.Beta(1e9, 1.0), lambda x: x**1e13, 1 / 10_001),
    ],
)
def test_a_steep_but_bounded_integrand_has_no_pole(law, fn, expected):
    # Each is large on a thousand floats only.
    assert_allclose(law.expect(fn), expected, rtol=1e-3)


def shortfall(a, b, c):
    law = dist.Normal(a, b)
    u = law.quantile(c)
    return law.expect(lambda x: np.where(x > u, x, 0)) / (1 - c), a + b * b * law.prob(u) / (1 - c)


def restricted_mean(a, b, c):
    law = dist.Cured(dist.Exponential(a), b)
    return law.expect(lambda x: np.minimum(x, c)), b * c - (1 - b) * np.expm1(-a * c) / a


def moving_end_and_fixed_jump(a, b, c):
    law = dist.Pareto(a + 1, b * c)
    return law.expect(lambda x: np.where(x > 2, x, 0)), law.survival_function(2.0) * 2 * (a + 1) / a


def curved_threshold(a, b, c):
    law = dist.Gamma(b, a)
    return law.expect(lambda x: np.log(x) * c > b), law.survival_function(np.exp(b / c))


def plain_law(a, b, c):
    return UNIT.expect(lambda x: a * np.abs(x - b * c)), a * (b * c - 1 + 2 * np.exp(-b * c))


def counts(a, b, c):
    return dist.Poisson(a).expect(lambda k: b**k + (k > c)), np.exp(a * (b - 1)) - np.expm1(-a)


def moved_counts(a, b, c):
    law = dist.Shifted(dist.Poisson(a), b)
    return law.expect(lambda x: c * x * x), c * (a + (a + b) ** 2)


def untraced(a, b, c):
    score = a / np.sqrt(1 + (b * c) ** 2)
    return dist.Normal(a, b * c).expect(stats.norm.cdf), NORMAL.cdf(score)


def nearly_gumbel(a, b, c):
    law = dist.GeneralizedExtremeValue(a, b, c - 0.9 + 1e-9)
    return law.expect(lambda x: x > 3), law.survival_function(3.0)


def tail_mean(a, b, c):
    law = dist.GeneralizedPareto(0.0, a, b + 0.29)
    return dist.Truncated(law, low=10 * c).mean(), (10 * c + a) / (0.71 - b)


def corner_of_a_formula(a, b, c):
    return Corner(a, b).expect(lambda x: c * x * x), c * (a * a + 2 * b * b)


def jump_of_a_formula(a, b, c):
    return StepTail(a, b * c).mean(), np.exp(-a) / (b * c) - np.expm1(-a)


@pytest.mark.slow
@pytest.mark.parametrize(
    "pair",
    [
        *(shortfall, restricted_mean, moving_end_and_fixed_jump, curved_threshold, plain_law),
        *(counts, moved_counts, untraced, nearly_gumbel, tail_mean),
        *(corner_of_a_formula, jump_of_a_formula),
    ],
)
def test_derivatives_are_those_of_the_closed_form(pair):
    theta = pg.constant([1.5, 0.7, 0.9])
    found, expected = (to_second_order(y, theta) for y in pair(*theta))
    for got, wanted in zip(found, expected, strict=True):
        assert_allclose(got, wanted, atol=1e-9 * np.abs(wanted).max())


def test_fed_batches_of_laws_and_of_limits():
    rate, limit = pg.placeholder(np.float64, (None, 1)), pg.placeholder(np.float64, (None,))
    found = dist.Exponential(rate).expect(lambda x: np.minimum(x, limit))
    feed, product = {rate: [[1.0], [2.0], [-1.0]], limit: [0.5, 3.0]}, np.outer([1, 2], [0.5, 3])
    assert_allclose(found.eval(feed), [*(-np.expm1(-product) / [[1], [2]]), [nan, nan]])
    (slope,) = pg.gradients(found[:2], [limit])
    assert_allclose(slope.eval(feed), np.exp(-product).sum(axis=0))


def test_a_restricted_mean_has_the_error_and_profile_of_its_formula():
    data = stats.expon(scale=300).rvs(25, random_state=0)
    result = pg.fit(dist.Exponential, data)
    found = result.estimate(lambda law: law.expect(lambda x: np.minimum(x, 365)))
    area = [
        integrate.quad(stats.expon(scale=1 / rate).sf, 0, 365)[0]
        for rate in result.confint(method="profile")["rate"]
    ]
    assert_allclose([found.high, found.low], area, rtol=1e-6)
    closed = result.derive(lambda p: -np.expm1(-365 * p["rate"]) / p["rate"])
    assert_allclose(found.stderr, closed.stderr, rtol=1e-10)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: NORMAL.expect(3.0), TypeError, "fn must be a function"),
        (lambda: NORMAL.expect(lambda x: max(x, 0)), ValueError, "np.maximum for max"),
        (lambda: NORMAL.expect(np.mean), ValueError, "one value for each point"),
        (lambda: dist.Poisson([1.0, 2]).expect(lambda x: x * [1, 2, 3]), ValueError, r"fn \(3,\)"),
        (lambda: dist.Dirichlet([1.0, 2.0]).expect(abs), TypeError, "not univariate"),
        (lambda: dist.Dirichlet([1.0, 2.0]).median(), TypeError, "not univariate"),
    ],
)
def test_errors_name_the_cure(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_an_untraced_function_has_no_derivative_where_an_end_moves():
    end = pg.constant(1.0)
    with pytest.raises(TypeError, match="fn does not take Tensors"):
        pg.gradients(dist.Uniform(0.0, end).expect(stats.norm.cdf), [end])
