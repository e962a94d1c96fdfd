"""Shifted, Hurdle, Cured, Minimum, Spliced and OrderedLogistic, against their definitions."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist
from tests.special.third_order import check_tails_to_third_order
from tests.support import check_derivatives, run

# Enough to take a cdf of 1e-300 from a survival function.
DIGITS = 400


@dataclass
class Case:
    """A law as a function of two numbers, and its survival function written with mpmath."""

    name: str
    build: Callable
    values: tuple
    survival: Callable
    points: list
    atoms: tuple = ()

    def __str__(self):
        return self.name

    @property
    def law(self):
        return self.build(*self.values)

    def is_atom(self, x):
        return self.law.support.integer or x in self.atoms

    def above(self, x):
        return self.survival(mp.mpf(x))

    def density(self, x):
        step = mp.mpf(10) ** -150 * (abs(x) or 1)
        return (self.above(x - step) - self.above(x)) / (1 if self.is_atom(x) else step)


def weibull(x, shape, scale):
    return mp.exp(-((max(x, 0) / scale) ** shape))


def poisson(x, rate):
    return mp.gammainc(mp.floor(x) + 1, 0, rate, regularized=True) if x >= 0 else mp.mpf(1)


def geometric(x, p):
    return (1 - mp.mpf(p)) ** max(mp.floor(x) + 1, 0)


def spliced(x):
    if x > 4:
        return (4 / x) ** 3 / 4
    return 1 - 0.75 * mp.ncdf(mp.log(x) - 1) / mp.ncdf(mp.log(4) - 1)


def ordered(x):
    cuts = [-mp.inf, -40, 0.5, mp.mpf(0.5 + 1e-9), 300, mp.inf]
    return 1 / (1 + mp.exp(cuts[int(mp.floor(x)) + 1] - 2))


CASES = [
    Case(
        "Shifted",
        lambda k, shift: dist.Shifted(dist.Weibull(k, 2.0), shift),
        (1.5, -3.0),
        lambda x: weibull(x + 3, 1.5, 2),
        [-3 + 1e-12, -2.0, 0.5, 100.0],
    ),
    Case(
        "Shifted-counts",
        lambda p, _: dist.Shifted(dist.Geometric(probs=p), 3.0),
        (0.25, 0.0),
        lambda x: geometric(x - 3, 0.25),
        [3.0, 5.0, 1000.0],
    ),
    Case(
        "Hurdle-counts",
        lambda rate, zero: dist.Hurdle(dist.Poisson(rate), zero),
        (2.0, 0.25),
        lambda x: 0.75 * poisson(x, 2) / poisson(0, 2) if x >= 0 else mp.mpf(1),
        [0.0, 1.0, 4.0, 120.0],
    ),
    Case(
        "Hurdle-far-tail",
        lambda loc, zero: dist.Hurdle(dist.Normal(loc, 1.0), zero),
        (-30.0, 0.25),
        lambda x: 0.75 * mp.ncdf(-30 - x) / mp.ncdf(-30) if x >= 0 else mp.mpf(1),
        [0.0, 1e-3, 0.1, 5.0],
        atoms=(0.0,),
    ),
    Case(
        "Hurdle-of-inflated",
        lambda k, zero: dist.Hurdle(dist.ZeroInflated(dist.Weibull(k, 2.0), zero=0.5), zero),
        (1.5, 0.25),
        lambda x: 0.75 * weibull(x, 1.5, 2) if x >= 0 else mp.mpf(1),
        [0.0, 1e-3, 1.0, 100.0],
        atoms=(0.0,),
    ),
    Case(
        "Cured",
        lambda k, cured: dist.Cured(dist.Weibull(k, 2.0), cured),
        (1.5, 0.25),
        lambda x: 0.25 + 0.75 * weibull(x, 1.5, 2),
        [1e-100, 1.0, 8.0, 100.0],
    ),
    Case(
        "Cured-counts",
        lambda p, cured: dist.Cured(dist.Geometric(probs=p), cured),
        (0.25, 0.125),
        lambda x: 0.125 + 0.875 * geometric(x, 0.25),
        [0.0, 3.0, 1000.0],
    ),
    Case(
        "Minimum",
        lambda k, scale: dist.Minimum([dist.Weibull(k, 30.0), dist.Weibull(4.0, scale)]),
        (0.5, 5.0),
        lambda x: weibull(x, 0.5, 30) * weibull(x, 4, 5),
        [1e-200, 1.0, 6.0, 24.0],
    ),
    Case(
        "Minimum-counts",
        lambda rate, p: dist.Minimum([dist.Poisson(rate), dist.Geometric(probs=p)]),
        (5.0, 0.25),
        lambda x: poisson(x, 5) * geometric(x, 0.25),
        [0.0, 3.0, 100.0],
    ),
    Case(
        "Minimum-mixed",
        lambda p, k: dist.Minimum([dist.Geometric(probs=p), dist.Weibull(k, 2.0)]),
        (0.25, 1.5),
        lambda x: geometric(x, 0.25) * weibull(x, 1.5, 2),
        [0.5, 2.0, 30.5],
        atoms=(2.0,),
    ),
    Case(
        "Minimum-of-cured",
        lambda k, c: dist.Minimum([dist.Cured(dist.Weibull(j, 2.0), c) for j in (k, 2.0)]),
        (1.5, 0.25),
        lambda x: (0.25 + 0.75 * weibull(x, 1.5, 2)) * (0.25 + 0.75 * weibull(x, 2, 2)),
        [1e-100, 1.0, 60.0],
    ),
    Case(
        "Spliced",
        lambda a, w: dist.Spliced(dist.LogNormal(1.0, 1.0), dist.Pareto(a, 1.0), 4.0, w),
        (3.0, 0.75),
        spliced,
        [1e-12, 1.0, 4.0, 4.000001, 1e80],
    ),
    Case(
        "Spliced-counts",
        lambda rate, w: dist.Spliced(dist.Poisson(rate), dist.Geometric(probs=0.25), 2.0, w),
        (5.0, 0.75),
        lambda x: (
            1 - 0.75 * (1 - poisson(x, 5)) / (1 - poisson(2, 5))
            if x < 3
            else geometric(x - 3, 0.25) / 4
        ),
        [0.0, 2.0, 3.0, 1000.0],
    ),
    Case(
        "OrderedLogistic",
        lambda loc, _: dist.OrderedLogistic([-40, 0.5, 0.5 + 1e-9, 300], loc),
        (2.0, 0.0),
        ordered,
        [0.0, 1.0, 2.0, 3.0],
    ),
]
every_case = pytest.mark.parametrize("case", CASES, ids=str)


@every_case
@mp.workdps(DIGITS)
def test_values_match_the_definition_on_arrays_and_tensors(case):
    x = np.array(case.points)
    above, density = ([f(each) for each in case.points] for f in (case.above, case.density))
    at_least = [s + f * case.is_atom(each) for s, f, each in zip(above, density, x, strict=True)]
    expected = {
        "log_prob": density,
        "log_cdf": [1 - s for s in above],
        "log_survival_function": above,
        "log_hazard": [f / s for f, s in zip(density, at_least, strict=True)],
    }
    symbolic = case.build(*map(pg.constant, case.values))
    found = run({name: getattr(symbolic, name)(x) for name in expected})
    for name, values in expected.items():
        desired = [float(mp.log(each)) for each in values]
        assert_allclose(getattr(case.law, name)(x), desired, rtol=1e-11, err_msg=name)
        assert_allclose(found[name], desired, rtol=1e-11, err_msg=name)


@every_case
@mp.workdps(DIGITS)
def test_cells_keep_their_digits(case):
    x = np.array(case.points)
    beside = x + 1 if case.law.support.integer else x + 1e-9 * np.abs(x) + 1e-300
    lower, upper = np.append(x[:-1], x[1:]), np.append(x[1:], beside[1:])
    masses = [case.above(a) - case.above(b) for a, b in zip(lower, upper, strict=True)]
    expected = [float(mp.log(each)) for each in masses]
    assert_allclose(case.law._log_interval_mass(lower, upper), expected, rtol=1e-10, atol=1e-13)


@every_case
def test_quantiles_invert_the_smaller_tail(case):
    law, x = case.law, np.array(case.points)
    below, above = law.cdf(x), law.survival_function(x)
    # On a plateau the tails no longer tell points apart.
    x, below, above = (y[above > 1.001 * law.prob(np.inf)] for y in (x, below, above))
    found = np.where(below < above, law.quantile(below), law.inverse_survival_function(above))
    assert_allclose(found, x, rtol=1e-9)


@every_case
def test_draws_follow_the_cdf(case):
    law = case.law
    draws, x = law.sample(4000, seed=1), law.quantile([0.1, 0.4, 0.7])
    assert_allclose((draws[:, None] <= x).mean(axis=0), law.cdf(x), atol=0.03)
    assert np.isfinite(law.log_prob(draws)).all()


@every_case
def test_a_batch_is_its_members_and_pickles(case):
    first, second = case.values
    batch = pickle.loads(pickle.dumps(case.build([[first], [first * 0.9]], second)))
    member = case.build(first * 0.9, second)
    for name in ("log_prob", "cdf", "log_hazard"):
        assert_allclose(getattr(batch, name)(case.points)[1], getattr(member, name)(case.points))
    assert_allclose(batch.quantile([0.3, 0.9])[1], member.quantile([0.3, 0.9]))
    assert batch.sample(3, seed=0).shape == (3, 2, 1)


@pytest.mark.parametrize("case", [x for x in CASES if "-" not in x.name], ids=str)
def test_derivatives(case):
    def both(first, second):
        law, x = case.build(first, second), case.points[1]
        return law.log_prob(x) + law.log_cdf(x) + 0 * second

    check_derivatives(both, *case.values)
    check_tails_to_third_order(case.law, case.points[1])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Shifted", "Hurdle-far-tail", "Minimum", "Spliced"])
def test_summaries_of_densities_match_quadrature(name):
    case = next(each for each in CASES if each.name == name)
    law = case.law
    edges = [law.support.low, *law.quantile([0.5, 0.75]), np.inf]

    def expected(f):
        pieces = pairwise(edges)
        dense = (integrate.quad(lambda x: f(x) * law.prob(x), *ends)[0] for ends in pieces)
        return sum(dense) + sum(f(x) * law.prob(x) for x in case.atoms)

    mean = expected(lambda x: x)
    desired = mean, expected(lambda x: (x - mean) ** 2), expected(lambda x: -law.log_prob(x))
    assert_allclose([law.mean(), law.variance(), law.entropy()], desired, rtol=1e-6)
    assert_allclose(run(case.build(*map(pg.constant, case.values)).mean()), mean, rtol=1e-6)
    assert law.prob(law.mode()) >= law.prob(np.linspace(-3, 9, 50)).max() or case.atoms


@pytest.mark.parametrize(
    "case", [x for x in CASES if x.law.support.integer and "Cured" not in x.name], ids=str
)
def test_summaries_of_counts_are_sums(case):
    law, x = case.law, np.arange(300.0)
    p = law.prob(x)
    desired = p @ x, p @ (x - p @ x) ** 2, stats.entropy(p), p.argmax()
    assert_allclose([law.mean(), law.variance(), law.entropy(), law.mode()], desired, rtol=1e-9)


CURED = dist.Cured(dist.Weibull(2.0, 3.0), 0.25)
AROUND_CURED = {
    "itself": (CURED, 0.25),
    "twice": (dist.Cured(CURED, 0.2), 0.4),
    "shifted": (dist.Shifted(CURED, 1.0), 0.25),
    "truncated": (dist.Truncated(CURED, low=3.0), 0.25 / (0.25 + 0.75 / np.e)),
    "quantized": (dist.QuantizedDistribution(CURED), 0.25),
    "hurdle": (dist.Hurdle(CURED, 0.2), 0.2),
    "minimum": (dist.Minimum([CURED, CURED]), 0.0625),
    "mixture": (dist.Mixture(dist.Categorical(probs=[0.5, 0.5]), [CURED, dist.Gamma(2, 1)]), 0.125),
}


@pytest.mark.parametrize(("law", "never"), AROUND_CURED.values(), ids=AROUND_CURED)
def test_mass_at_infinity_survives_nesting(law, never):
    assert_allclose([law.prob(np.inf), law.survival_function(1e300)], never)
    assert law.mean() == law.variance() == law.quantile(1 - never / 2) == np.inf
    draws = law.sample(4000, seed=0)
    assert_allclose(np.isinf(draws).mean(), never, atol=0.03)
    assert_allclose(law.entropy(), -law.log_prob(draws).mean(), atol=0.05)
    assert np.isfinite(law.mode())


def test_moments_are_finite_where_no_mass_is_at_infinity():
    scaled = stats.weibull_min(2, scale=3)
    some = dist.Cured(dist.Weibull(2.0, 3.0), [0.0, 0.5])
    assert_allclose(some.mean(), [scaled.mean(), np.inf])
    assert_allclose(some.variance(), [scaled.var(), np.inf])
    assert_allclose(dist.Truncated(some, low=0.0).mean(), [scaled.mean(), np.inf])
    before = scaled.expect(ub=4, conditional=True)
    assert_allclose(dist.Truncated(CURED, high=4.0).mean(), before)
    bounded = dist.Cured(dist.Uniform(0.0, 1.0), 0.25)
    assert_allclose(bounded.cdf([0.5, 1.0, 7.0, np.inf]), [0.375, 0.75, 0.75, 1])
    assert_array_equal(bounded.quantile([0.75, 0.8]), [1, np.inf])


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: dist.Hurdle(dist.Uniform(-2, -1), 0.5), "must have some mass above 0"),
        (lambda: dist.Hurdle(dist.Poisson(1), 1.5), "zero must be between 0 and 1"),
        (lambda: dist.Shifted(dist.Dirichlet([1, 2]), 1), "must be univariate"),
        (lambda: dist.Minimum([]), "components is empty"),
        (lambda: dist.Minimum([dist.Dirichlet([1, 2])]), "must be univariate"),
        (lambda: dist.Spliced(dist.Pareto(1, 5), dist.Pareto(1, 1), 2, 0.5), "below must have"),
        (lambda: dist.Spliced(dist.Normal(0, 1), dist.Beta(1, 1), 2, 0.5), "above must have"),
        (lambda: dist.OrderedLogistic([1, 0]), "ascending order"),
        (lambda: dist.TransformedDistribution(CURED, bij.Sigmoid()), "may be infinite"),
        (lambda: dist.TransformedDistribution(CURED, bij.Scale(-1.0)), "may be infinite"),
        (lambda: dist.ZeroInflated(CURED, probs=0.1, zero=0.1), "one of probs and zero, but both"),
    ],
)
def test_bad_arguments(build, words):
    with pytest.raises(ValueError, match=words):
        build()
