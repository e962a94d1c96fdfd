"""Third derivatives of densities and tails, which Laplace's approximation needs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from benchmarks.oracle import gamma_tails, mp, true_values
from probgraph import distributions as dist
from tests.families.cases import every_case
from tests.parameters import formulas
from tests.special.third_order import assert_third_derivatives, check_tails_to_third_order
from tests.support import run


@pytest.mark.slow
@every_case
def test_every_family_matches_differences(case):
    x = case.points()
    check_tails_to_third_order(case.law, x[x < case.law.support.high])


@pytest.mark.slow
@pytest.mark.parametrize("family", formulas.TWINS, ids=lambda family: family.__name__)
def test_a_family_of_one_formula_matches_the_closed_forms(family):
    twin, (values, *_) = formulas.TWINS[family]
    t, x = pg.constant(0.0), twin(*values).quantile([0.01, 0.3, 0.99])

    def third(build):
        law = build(values[0] + 0.1 * t, values[1] * pg.exp(0.2 * t))
        moved = x if law.support.integer else x * (1 + 0.01 * t)
        y = law.log_prob(moved) + 2 * law.log_cdf(moved) + 3 * law.log_survival_function(moved)
        return run(pg.gradients(pg.gradients(pg.gradients(y, [t]), [t]), [t]))

    assert_allclose(third(family), third(twin), rtol=1e-7, equal_nan=False)


def poisson(k, rate):
    return mp.exp(k * mp.log(rate) - rate - mp.loggamma(k + 1))


def beta_binomial(x, a, b):
    parameters = {"total_count": 60, "concentration1": a, "concentration0": b}
    return true_values("BetaBinomial", parameters, x)[2]


def conway_maxwell_poisson(x, rate, concentration):
    weights = [mp.exp(k * mp.log(rate) - concentration * mp.loggamma(k + 1)) for k in range(200)]
    return mp.log(sum(weights[x + 1 :]) / sum(weights))


def generalized_gamma(x, scale, q):
    return gamma_tails(q**-2, mp.exp(q * mp.log(x) / scale) / q**2)[1]


def generalized_poisson(x, rate, dispersion):
    means = [rate + dispersion * k for k in range(x + 1)]
    return mp.log(1 - sum(rate / mean * poisson(k, mean) for k, mean in enumerate(means)))


def log_series(x, p):
    return mp.log(1 + sum(p**k / k for k in range(1, x + 1)) / mp.log(1 - p))


def skellam(x, ahead, behind):
    cdf = np.cumsum([poisson(k, ahead) for k in range(x + 40)])
    return mp.log(1 - sum(poisson(k, behind) * cdf[x + k] for k in range(40)))


def tweedie(x, mean, power):
    rate, shape = mean ** (2 - power) / (2 - power), (2 - power) / (power - 1)
    z = x * shape * rate / mean
    return mp.log(
        sum(poisson(k, rate) * mp.exp(gamma_tails(k * shape, z)[1]) for k in range(1, 45))
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "true_log_survival", "x", "values"),
    [
        (lambda *ab: dist.BetaBinomial(60, *ab), beta_binomial, 3, [0.02, 3e3]),
        (lambda *ab: dist.BetaBinomial(60, *ab), beta_binomial, 20, [40.0, 70.0]),
        (dist.ConwayMaxwellPoisson, conway_maxwell_poisson, 9, [0.7, 1e-4]),
        (dist.ConwayMaxwellPoisson, conway_maxwell_poisson, 110, [1e4, 2.0]),
        (lambda *rest: dist.GeneralizedGamma(0.0, *rest), generalized_gamma, 2, [1.5, 0.1]),
        (lambda *rest: dist.GeneralizedGamma(0.0, *rest), generalized_gamma, 900, [0.5, 2.0]),
        (dist.GeneralizedPoisson, generalized_poisson, 120, [100.0, 1e-9]),
        (dist.GeneralizedPoisson, generalized_poisson, 30, [0.05, 0.95]),
        (lambda p: dist.LogSeries(probs=p), log_series, 90, [0.99]),
        (dist.Skellam, skellam, 130, [100.0, 0.3]),
        (lambda mean, power: dist.Tweedie(mean, 1.0, power), tweedie, 7, [3.0, 1.05]),
        (lambda mean, power: dist.Tweedie(mean, 1.0, power), tweedie, 2, [3.0, 1.8]),
    ],
)
def test_differenced_tails_match_mpmath(build, true_log_survival, x, values):
    assert_third_derivatives(
        lambda *values: build(*values).log_survival_function(x),
        lambda *values: true_log_survival(x, *values),
        values,
        values,
    )
