"""The families that are sums of series, and the zeta function."""

import mpmath
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist
from probgraph.special.hurwitz import zeta
from probgraph.special.kernels.series import Series
from tests.support import check_derivatives, run

METHODS = ["log_prob", "log_cdf", "log_survival_function"]


@pytest.mark.parametrize(
    ("law", "same", "x"),
    [
        (dist.GeneralizedPoisson(3.5, 0.0), dist.Poisson(3.5), [0, 3, 400]),
        (dist.GeneralizedPoisson(1e8, 0.0), dist.Poisson(1e8), [1e8 - 9e4, 1e8, 1e8 + 5e3]),
        (dist.ConwayMaxwellPoisson(3.5, 1.0), dist.Poisson(3.5), [0, 3, 400]),
        (dist.ConwayMaxwellPoisson(1e5, 1.0), dist.Poisson(1e5), [0, 1e5, 1e5 + 900]),
        (
            dist.ConwayMaxwellPoisson(1 - 2**-30, 1e-40),
            dist.Geometric(probs=2**-30),
            [0, 1e9, 1e12],
        ),
        (dist.ConwayMaxwellPoisson(3.0, 1e9), dist.Bernoulli(probs=0.75), [0]),
        (dist.Skellam(1e6, 1e-30), dist.Poisson(1e6), [9e5, 1e6, 1e6 + 3e3]),
        (dist.Tweedie(3.0, 0.5, 2 - 1e-14), dist.Gamma(2.0, 2 / 3), [0.1, 3, 20]),
    ],
    ids=str,
)
def test_special_cases_are_other_families(law, same, x):
    for method in METHODS:
        # Tweedie's tails add up terms at 2e14 draws, whose shapes are rounded.
        assert_allclose(getattr(law, method)(x), getattr(same, method)(x), rtol=1e-10)


def test_tweedie_at_one_and_a_half_is_a_bessel_law():
    """Its draws are exponential. Many rows of a wide series are interpolated."""
    for dispersion in 3.0, 0.01, 1e-9:
        law = dist.Tweedie(1.0, dispersion, 1.5)
        x, rate = np.exp(np.linspace(-0.7, 0.7, 120) * min(1, 9 * dispersion**0.5)), 2 / dispersion
        height = np.log(rate / np.sqrt(x) * scipy.special.i1e(2 * rate * np.sqrt(x)))
        drop = rate * ((x - 1) / (np.sqrt(x) + 1)) ** 2
        assert_allclose(law.log_prob(x), height - drop, rtol=1e-13, atol=1e-13)


def test_derivatives_of_a_wide_tweedie_series():
    x = np.linspace(0.8, 1.3, 120)
    check_derivatives(lambda a, p: dist.Tweedie(1.0, a / 100, p).log_prob(x), 0.9, 1.6)


def test_tweedie_has_an_atom_at_zero():
    law, atom = dist.Tweedie(4.0, 2.0, 1.5), np.exp(-2)
    assert_allclose([law.prob(0), law.cdf(0), np.exp(law.log_hazard(0))], atom, rtol=1e-14)
    assert law.quantile(0.999 * atom) == 0 < law.quantile(1.001 * atom)
    assert_allclose(dist.Truncated(law, 0.0, 3.0).cdf(0), atom / law.cdf(3), rtol=1e-13)
    cells = dist.QuantizedDistribution(law).prob([-1, 0, 1, 9])
    assert_allclose(cells, [0, atom, law.cdf(1) - atom, law.cdf(9) - law.cdf(8)], rtol=1e-12)


def test_the_entropy_of_a_narrow_tweedie_law_has_no_seam():
    dispersion = np.array([0.999999e-6, 1.000001e-6])
    excess = (
        dist.Tweedie(1.0, dispersion, 1.5).entropy() - dist.Normal(0, dispersion**0.5).entropy()
    )
    assert_allclose(excess[0], excess[1], rtol=1e-4)


def test_a_log_series_of_astronomical_length():
    law, x = dist.LogSeries(logits=60.0), np.array([1e5, 1e20, 1e26, 1e28])
    tail = scipy.special.exp1((x + 0.5) * np.exp(-60)) / 60
    assert_allclose(law.survival_function(x), tail, rtol=1e-12)


def test_zipf_draws_beyond_the_integers_of_numpy():
    law = dist.Zipf(1.02)
    assert abs(np.mean(law.sample(20_000, seed=0) > 1e30) - law.survival_function(1e30)) < 0.015


@pytest.mark.parametrize(
    ("family", "data", "limit"),
    [
        (dist.GeneralizedPoisson, [3, 4, 4, 5, 6], "Poisson"),
        (dist.Skellam, [-3, -4, -4, -5, -6], "mirrored Poisson"),
        (dist.ConwayMaxwellPoisson, [0, 0, 0, 0, 1, 1, 7], "Geometric"),
        (dist.ConwayMaxwellPoisson, [0, 0, 1], "Bernoulli"),
        (dist.Tweedie, np.exp(scipy.special.ndtri(np.arange(1, 120) / 120)), "Gamma"),
    ],
)
def test_a_fit_names_its_limit(family, data, limit):
    result = pg.fit(family, data)
    assert result.status == "boundary"
    assert limit in result.message


def test_a_sum_that_cannot_finish_is_an_error():
    series = Series("Harmonic", lambda k, offset: [-np.log(k + offset)], (), 1e300, np.inf, 1e300)
    with np.errstate(all="ignore"), pytest.raises(ArithmeticError, match="cannot be finished"):
        series.averages(lambda rows: rows)


@pytest.mark.parametrize(
    ("x", "q"), [(1 + 1e-9, 1), (2, 1e-30), (2.5, 0.3), (7, 40), (60, 1), (3, 1e12), (40, 25)]
)
def test_zeta_and_its_derivatives(x, q):
    inputs = pg.constant(float(x)), pg.constant(float(q))
    y = scipy.special.zeta(*inputs)
    by_x, by_q = pg.gradients(y, inputs)
    with mpmath.workdps(100):
        a, b = mpmath.mpf(x), mpmath.mpf(q)
        shifted = mpmath.zeta(a + 1, b)
        expected = [mpmath.zeta(a, b, order) for order in range(3)]
        expected += [-shifted - a * mpmath.zeta(a + 1, b, 1), -a * shifted]
    found = run([y, by_x, *pg.gradients(by_x, inputs), by_q])
    assert_allclose(found, np.array(expected, float), rtol=1e-13)


def test_zeta_agrees_with_scipy_at_its_edges():
    x, q = np.array([[1.0], [0.5], [2.0], [np.nan]]), np.array([-2.0, -1.5, 0.0, 2.0])
    assert_allclose(zeta(x, q), scipy.special.zeta(x, q), rtol=1e-14)
    check_derivatives(scipy.special.zeta, [0.5, 1.5, 4.0])
