"""A family from its density alone, or from one tail alone."""

import pickle

import mpmath as mp
import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist
from tests.parameters import formulas as f
from tests.parameters.families import DensityOnly
from tests.parameters.test_base_class import to_second_order

LEVELS = np.array([1e-150, 1e-30, 1e-6, 0.1, 0.45])
CASES = [(family, values) for family, (_, each) in f.TWINS.items() for values in each]


def named(value):
    return getattr(value, "__name__", str(value))


def points(law, levels=LEVELS):
    """Quantiles of both tails that floats can tell from the ends of the support."""
    x = np.append(law.quantile(levels), law.inverse_survival_function(levels))
    return x[(law.support.low - law.support.integer + 1e-300 < x) & (x < law.support.high)]


@pytest.mark.parametrize(("family", "values"), CASES, ids=named)
def test_values_match_the_closed_forms_far_in_both_tails(family, values):
    law, twin = family(*values), f.TWINS[family][0](*values)
    # Neither a cdf nor a logarithm of 1 - x has the digits of the other tail.
    x = points(twin, LEVELS[3:] if family in (f.Sigmoid, f.PowerCdf) else LEVELS)
    for method in ("log_prob", "log_cdf", "log_survival_function"):
        expected = getattr(twin, method)(x)
        assert_allclose(getattr(law, method)(x), expected, rtol=1e-10)
    assert_allclose(law.cdf(x[2]), twin.cdf(x[2]), rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("family", f.TWINS, ids=named)
def test_two_derivatives_match_the_closed_forms(family):
    twin, (values, *_) = f.TWINS[family]
    theta, x = pg.constant([*values, 0.0]), points(twin(*values), np.array([1e-3, 0.3]))

    def likelihood(build):
        law = build(theta[0], theta[1])
        moved = x if law.support.integer else x + theta[2]
        tails = law.log_survival_function(moved) + 2 * law.log_cdf(moved)
        return to_second_order(pg.reduce_sum(tails + law.log_prob(moved)), theta)

    for got, expected in zip(likelihood(family), likelihood(twin), strict=True):
        assert_allclose(got, expected, atol=1e-9 * np.abs(expected).max())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("law", "oracle"),
    [
        (f.Gamma([[0.4], [30.0]], [1e-9, 1e9]), stats.gamma([[0.4], [30.0]], scale=[1e-9, 1e9])),
        (f.Counts([2.5, 40.0], 3.0), stats.nbinom([2.5, 40.0], 0.25)),
        (f.Wearing([0.4, 3.0], 2.0), stats.weibull_min([0.4, 3.0], scale=2.0)),
        (f.Largest([1.0, -5.0], 2.0), stats.gumbel_r([1.0, -5.0], 2.0)),
    ],
    ids=lambda x: type(x).__name__,
)
def test_batches_are_inverted_sampled_and_averaged(law, oracle):
    p = np.array([1e-12, 0.3]).reshape(2, 1, 1)
    assert_allclose(law.quantile(p), oracle.ppf(p), rtol=1e-9)
    assert_allclose(law.inverse_survival_function(p), oracle.isf(p), rtol=1e-9)
    assert_allclose(law.mean(), oracle.mean(), rtol=1e-10)
    draws = law.sample(300, seed=0)
    assert np.all(np.abs(draws.mean(axis=0) - oracle.mean()) < 4 * oracle.std() / 300**0.5)


def test_tails_beyond_the_floats_match_mpmath():
    x = [-1e5, -300.0]
    assert_allclose(f.Bell(0.0, 1.0).log_cdf(x), [float(mp.log(mp.ncdf(z))) for z in x], 1e-13)
    tail = mp.gammainc(5001, 0, 3, regularized=True)
    assert_allclose(f.Events(3.0, 1.0).log_survival_function(5000), float(mp.log(tail)), 1e-13)
    assert_allclose(f.Largest(0.0, 1.0).log_prob(1e4), -1e4, 1e-15)
    assert_allclose(f.Wearing(3.0, 1.0).log_prob(1e-200), np.log(3) - 400 * np.log(10), 1e-15)
    assert_allclose(f.Ageing(1.0, 2.0).log_hazard(600.0), np.log(2) + 600, 1e-15)
    assert_allclose(f.Bell(0.0, 1.0).hazard([1e3, 1e9]), [1e3 + 1e-3, nan], 1e-9)
    assert_allclose(f.Bell(1.0, 2.0).entropy(), stats.norm(1, 2).entropy(), 1e-12)


@pytest.mark.parametrize("lift", [np.asarray, pg.constant])
def test_ends_and_points_outside(lift):
    def check(method, x, expected):
        assert_allclose(pg.Session().run(method(lift(x))), expected, rtol=1e-12)

    x = [-inf, 1.0, 2.0, 4.0, inf, nan]
    for law in (f.Power(3.0, lift(2.0)), f.PowerCdf(3.0, lift(2.0))):
        check(law.prob, x, [0, 0, 1.5, 1.5 / 16, 0, nan])
        check(law.cdf, x, [0, 0, 0, 7 / 8, 1, nan])
    check(f.Wearing(lift([0.5, 1.0, 2.0]), 2.0).prob, 0.0, [inf, 0.5, 0])
    check(f.Ageing(1.0, 1.0).log_prob, [0.0, 1e3], [0, -inf])
    check(f.Events(1.0, 1.0).cdf, [-1.0, 0.5, inf, nan], [0, 1 / np.e, 1, nan])
    check(f.Bell(0.0, 1.0).cdf, np.zeros(0), [])


def test_a_fed_batch_may_be_partly_invalid():
    scale = pg.placeholder(np.float64)
    tail = f.Bell(0.0, scale).log_cdf([[1.0], [-3.0]])
    z, feed = np.array([0.5, -1.5]), {scale: [2.0, -1.0]}
    assert_allclose(tail.eval(feed), np.transpose([stats.norm.logcdf(z), [nan, nan]]))
    (slope,) = pg.gradients(tail[:, 0], [scale])
    assert_allclose(slope.eval(feed), [-np.sum(z / 2 * stats.norm.pdf(z) / stats.norm.cdf(z)), 0])


@pytest.mark.slow
@pytest.mark.parametrize("family", [f.Gamma, f.Counts, f.Ageing, f.Largest], ids=named)
def test_a_censored_truncated_and_rounded_fit_is_that_of_the_closed_form(family):
    twin, ((a, b), *_) = f.TWINS[family]
    x = np.ceil(4 * dist.Truncated(twin(a, b), low=1.0).sample(80, seed=0)) / 4
    end = np.quantile(x, 0.8, method="lower")
    data = pg.Censored(np.minimum(x - 0.25, end), np.where(x > end, inf, x))
    found = pg.fit(family, data, truncation=(0.5, None))
    expected = pg.fit(lambda a, b: twin(a, b), data, init=found.params, truncation=(0.5, None))
    assert found.status == "optimum"
    for name in "ab":
        assert_allclose(found.params[name], expected.params[name], rtol=1e-5)
        assert_allclose(found.stderr[name], expected.stderr[name], rtol=1e-5)
    assert_allclose(found.log_likelihood, expected.log_likelihood, rtol=1e-11)


@pytest.mark.parametrize("family", [f.LogBell, f.Wearing], ids=named)
def test_a_censored_regression_is_that_of_the_closed_form(family):
    twin, z = f.TWINS[family][0], np.linspace(-1, 1, 60)
    x = twin(1.5, np.exp(z / 2)).sample(seed=0)
    data = pg.Censored.right(np.minimum(x, np.median(x)), x < np.median(x))
    found, expected = (
        pg.fit(
            lambda a, b, c, z, build=build: build(a, np.exp(b + c * z)),
            data,
            init={"a": 1.0, "b": 0.0, "c": 0.0},
            covariates={"z": z},
        )
        for build in (family, twin)
    )
    assert_allclose(found.covariance, expected.covariance, rtol=1e-6)
    assert_allclose(found.log_likelihood, expected.log_likelihood, rtol=1e-11)


def test_a_result_pickles():
    result = pg.fit(DensityOnly, pg.Censored.right([1.0, 2.0, 3.0], [True, True, False]))
    assert_allclose(pickle.loads(pickle.dumps(result)).distribution.scale, np.sqrt(14 / 4), 1e-5)


def test_a_density_that_is_not_normalized_is_noticed():
    family = f.family("Bare", f.DENSITY, lambda x, a, b: np.log(a) - b * x, dist.positive)
    with pytest.raises(ValueError, match=r"Bare\(a=3.0, b=2.0\) has a total mass of 1.5, and not"):
        family(3.0, 2.0).cdf(1.0)
    assert_array_equal(np.isnan(family(pg.constant([3.0, 2.0]), 2.0).cdf(1.0).eval()), [1, 0])
    doubled = f.family("Doubled", f.DENSITY, lambda x, a, b: f.log_bell(x, a, b), dist.positive)
    with pytest.warns(UserWarning, match="not normalized"):
        pg.fit(doubled, [0.1, 0.5, 3.0, 0.2])


def test_a_peak_that_cannot_be_found_is_refused():
    def hidden(x, a, b):
        return np.logaddexp(f.log_bell(x, a, b), f.log_bell(x, 4321.0, 1e-4)) - np.log(2)

    with pytest.raises(ValueError, match="too narrow to find"):
        f.family("Hidden", f.DENSITY, hidden, dist.real)(1.0, 1e3).cdf(0.0)


def test_a_tail_that_runs_the_wrong_way_has_no_density():
    family = f.family("Backwards", f.CDF, lambda x, a, b: -a * b * x, dist.positive)
    assert np.isnan(family(1.0, 1.0).log_prob(1.0))


def test_a_tail_that_cannot_be_traced_says_what_to_do():
    family = f.family("Borrowed", f.CDF, stats.norm.logcdf, dist.real)
    with pytest.raises(TypeError, match="define _log_prob too"):
        family(1.0, 1.0).log_prob(1.0)
    with pytest.raises(NotImplementedError, match="_log_prob, _log_cdf or _log_survival"):
        f.family("Empty", "unused", None, dist.real)(1.0, 1.0).cdf(1.0)
