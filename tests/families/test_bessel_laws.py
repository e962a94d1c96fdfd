"""VonMises, Rice, NormalInverseGaussian and Voigt, and the quadrature behind their tails."""

import numpy as np
import pytest
from numpy import pi
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from benchmarks.oracle import mp
from probgraph import distributions as dist
from probgraph.distributions import NormalInverseGaussian, Rice, Voigt, VonMises
from probgraph.distributions.numerical.tails import TailsByQuadrature
from tests.support import run


class Integrated(TailsByQuadrature):
    """Student's law, given by its density alone."""

    df: pg.Value = dist.parameter(dist.positive)
    scale: pg.Value = dist.parameter(dist.positive)
    support = dist.real
    _pivot = 0.0

    def _log_prob(self, x):
        return dist.StudentT(self.df, 0.0, self.scale).log_prob(x)


@pytest.mark.parametrize("df", [0.4, 3.0, 1e4])
def test_a_density_alone_gives_both_tails_with_two_derivatives(df):
    theta, x = pg.constant([0.0, 0.0]), np.array([-1e40, -30.0, 0.0, 0.2, 5.0]) * 1e-9
    df, scale = df * pg.exp(theta[0]), 1e-9 * pg.exp(theta[1])
    found, expected = (
        run([y, pg.jacobian(y, theta), pg.hessian(y[1] + y[4], theta)])
        for y in (Integrated(df, scale).log_cdf(x), dist.StudentT(df, 0.0, scale).log_cdf(x))
    )
    assert_allclose(found[0], expected[0], rtol=1e-12)
    for got, wanted in zip(found[1:], expected[1:], strict=True):
        assert_allclose(got, wanted, rtol=1e-8, atol=1e-10)


def test_a_rough_density_is_refused():
    class Rippled(Integrated):
        def _log_prob(self, x):
            return np.sin(1e6 * x) / 2 - x**2

    with pytest.raises(ArithmeticError, match=r"Rippled.*too rough"):
        Rippled(1.0, 1.0).cdf(0.5)


@pytest.mark.parametrize(
    ("law", "limit"),
    [
        (Rice(1e-9, 2.0), dist.Weibull(2.0, 2 * np.sqrt(2))),
        (Rice(2.0**40, 2.0), dist.Normal(2.0**40, 2.0)),
        (VonMises(0.0, 1e20), dist.Normal(0.0, 1e-10)),
        (Voigt(1.0, 2.0, 1e-40), dist.Normal(1.0, 2.0)),
        (Voigt(1.0, 1e-7, 2.0), dist.Cauchy(1.0, 2.0)),
        (NormalInverseGaussian(1.0, 4e12, 1e12, 0.0), dist.Normal(1.0, 2.0)),
        (NormalInverseGaussian(1.0, 2.0, 1e-25, 0.0), dist.Cauchy(1.0, 2.0)),
    ],
    ids=str,
)
def test_limits(law, limit):
    x = limit.quantile([1e-12, 0.2, 0.5, 0.999])
    for method in "log_prob", "log_cdf", "log_survival_function", "log_hazard":
        assert_allclose(getattr(law, method)(x), getattr(limit, method)(x), rtol=1e-10, atol=1e-20)
    assert_allclose(law.entropy(), limit.entropy(), rtol=1e-10)
    assert_allclose(law.mode(), limit.mode(), rtol=1e-12)


def test_hazards_hold_where_the_log_tails_cancel():
    x = np.array([1e12, 1e150, 1.7e308])
    assert_allclose(Rice(3.0, 1.0).log_hazard(x), np.log(x - 3), rtol=1e-14)
    assert_allclose(Voigt(0.0, 1.0, 1.0).log_hazard(x), -np.log(x), rtol=1e-14)
    assert_allclose(NormalInverseGaussian(0, 0.5, 2, 0.5).log_hazard(x), np.log(1.5), rtol=1e-11)


@pytest.mark.parametrize(
    "law",
    [Rice(0.5, 1), VonMises(1, 0.3), Voigt(0, 1, 1e-3), NormalInverseGaussian(0, 1, 0.01, 0.0099)],
    ids=str,
)
def test_points_that_share_an_integral_get_what_they_would_alone(law):
    x = np.append(law.sample(600, seed=0), [np.nan, -np.inf, 1e9, -50.0, 0.0, 0.0])
    alone = np.concatenate([law.log_cdf(some) for some in np.split(x, 6)])
    assert_allclose(law.log_cdf(x), alone, rtol=1e-13)


def rice(x, a, s):
    return x / s**2 * mp.exp(-(x * x + a * a) / (2 * s * s)) * mp.besseli(0, x * a / s**2)


def von_mises(x, loc, kappa):
    return mp.exp(kappa * mp.cos(x - loc)) / (2 * mp.pi * mp.besseli(0, kappa))


def voigt(x, loc, s, width):
    z = mp.mpc(x - loc, width) / (s * mp.sqrt(2))
    return (mp.exp(-z * z) * mp.erfc(-1j * z)).real / (s * mp.sqrt(2 * mp.pi))


@pytest.mark.parametrize(
    ("law", "density", "cuts"),
    [
        (Rice(9e3, 1.0), rice, [9000.5, 9003, 9012]),
        (VonMises(0.5, 30.0), von_mises, [3.0, 0.5 + pi]),
        (Voigt(0.0, 1.0, 1e-11), voigt, [6.5, 9, 14, 40]),
    ],
    ids=["Rice", "VonMises", "Voigt"],
)
def test_tails_differ_by_an_integral_in_mpmath(law, density, cuts):
    values = [mp.mpf(float(value)) for value in law.parameters.values()]
    with mp.workdps(32):
        top = density(mp.mpf(cuts[0]), *values)
        tail = top * mp.quad(lambda x: density(x, *values) / top, cuts, maxdegree=4)
    first, last = law.survival_function([cuts[0], cuts[-1]])
    assert_allclose(first - last, float(tail), rtol=1e-12)


def test_angles_may_come_in_any_turn():
    angles = VonMises(3.0, 4.0).sample(200, seed=0)
    concentration, loc, _ = stats.vonmises.fit(angles, fscale=1)
    for turned in angles, (angles + pi) % (2 * pi) - pi, angles + 2 * pi * np.arange(200):
        found = pg.fit(VonMises, turned).params
        assert_allclose(np.exp(1j * found["loc"]), np.exp(1j * loc), rtol=1e-8)
        assert_allclose(found["concentration"], concentration, rtol=1e-8)


@pytest.mark.parametrize("concentration", [1e7, 1e40])
def test_draws_of_a_tight_angle_keep_their_spread(concentration):
    draws = VonMises(0.0, concentration).sample(2000, seed=0)
    assert stats.kstest(draws * np.sqrt(concentration), "norm").pvalue > 0.01


LEVELS = (np.arange(200) + 0.5) / 200


@pytest.mark.parametrize(
    ("family", "data", "limit"),
    [
        (VonMises, 2 * pi * LEVELS, "uniform on the circle"),
        (Rice, stats.expon.ppf(LEVELS), "Rayleigh"),
        (Voigt, stats.norm.ppf(LEVELS), "Normal"),
        (Voigt, stats.t.ppf(LEVELS, 0.7), "Cauchy"),
        (NormalInverseGaussian, stats.expon.ppf(LEVELS), "shifted InverseGaussian"),
        (NormalInverseGaussian, -stats.gamma.ppf(LEVELS, 5), "mirrored InverseGaussian"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_fit_that_runs_to_a_limit_names_it(family, data, limit):
    result = pg.fit(family, data)
    assert result.status == "boundary"
    assert f"the law becomes {limit}." in result.message
    assert_allclose(result.log_likelihood, result.distribution.log_prob(data).sum(), rtol=1e-8)


def test_a_skewness_as_large_as_the_tailweight_is_refused():
    with pytest.raises(ValueError, match="skewness must be smaller in size than tailweight"):
        NormalInverseGaussian(0.0, 1.0, 2.0, -2.0)
