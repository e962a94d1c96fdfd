"""The families of lifetimes and losses: their special cases, seams and limits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from benchmarks.oracle import mp
from probgraph import distributions as dist
from tests.families.cases import AT_POINTS, INVERSES, SUMMARIES
from tests.support import run

GG, GB2, EW = dist.GeneralizedGamma, dist.GeneralizedBetaPrime, dist.ExponentiatedWeibull
SAME = [
    (GG(0.3, 0.4, 0.0), dist.LogNormal(0.3, 0.4)),
    (GG(0.0, 0.25, 1.0), dist.Weibull(4.0, 1.0)),
    (GG(0.0, 1e-7, 1.0), dist.Weibull(1e7, 1.0)),
    (GG(0.0, 0.25, -1.0), dist.Frechet(4.0, 1.0)),
    (GG(0.0, 0.0625, 0.0625), dist.Gamma(256.0, 256.0)),
    (GG(np.log(3), 1.0, 1.0), dist.Exponential(1 / 3)),
    (dist.PearsonIII(1.0, 2.0, 0.0), dist.Normal(1.0, 2.0)),
    (dist.PearsonIII(1024.0, 32.0, 0.0625), dist.Gamma(1024.0, 1.0)),
    (dist.Nakagami(1.0, 8.0), dist.Rayleigh(2.0)),
    (dist.Nakagami(0.5, 4.0), dist.HalfNormal(2.0)),
    (dist.Rayleigh(2.0), dist.Weibull(2.0, np.sqrt(8))),
    (GB2(3.0, 1.0, 500.0, 2.0), dist.Burr(3.0, 500.0, 2.0)),
    (GB2(3.0, 0.6, 1.0, 2.0), dist.Dagum(3.0, 0.6, 2.0)),
    (dist.Burr(1.0, 2.5, 2.0), dist.Lomax(2.5, 2.0)),
    (dist.Dagum(4.0, 1.0, 1.0), dist.LogLogistic(0.0, 0.25)),
    (dist.Lomax(4.0, 2.0), dist.GeneralizedPareto(0.0, 0.5, 0.25)),
    (EW(1.7, 2.0, 1.0), dist.Weibull(1.7, 2.0)),
    (EW(1.0, 2.0, 1.0), dist.Exponential(0.5)),
    (dist.Gompertz(1e-300, 0.5), dist.Exponential(0.5)),
    (dist.Kumaraswamy(1.0, 3.0), dist.Beta(1.0, 3.0)),
    (dist.Kumaraswamy(3.0, 1.0), dist.Beta(3.0, 1.0)),
]


@pytest.mark.parametrize(("law", "other"), SAME, ids=lambda law: type(law).__name__)
def test_a_special_case_is_the_other_family(law, other):
    levels = [1e-12, 0.2, 0.9]
    x = np.append(other.quantile(levels), [0.0, 2.0**-30, 30.0, 1e4, 1e12, 1e70])
    calls = [(name, [x]) for name in AT_POINTS] + [(name, [levels]) for name in INVERSES]
    for name, arguments in calls + [(name, []) for name in SUMMARIES]:
        ours, theirs = (getattr(each, name)(*arguments) for each in (law, other))
        floor = 1e-13 if name in ("log_prob", "log_hazard") else 1e-300
        assert_allclose(ours, theirs, rtol=2e-11, atol=floor, err_msg=name)


@pytest.mark.parametrize(
    "law",
    [
        dist.Frechet(2, 3),
        dist.Burr(2, 3, 4),
        dist.Dagum(2, 3, 4),
        EW(2, 3, 4),
        dist.PearsonIII(2, 3, -0.4),
    ],
    ids=lambda law: type(law).__name__,
)
def test_a_twin_that_is_not_the_oracle_is_the_same_law(law):
    assert_allclose(law.to_scipy().cdf(law.quantile([0.1, 0.7])), [0.1, 0.7], rtol=1e-12)


def log_gamma_density(w, q):
    a = q**-2
    return mp.exp(a * (mp.log(a) + q * w - mp.exp(q * w)) - mp.loggamma(a)) * abs(q)


@pytest.mark.parametrize("q", [0.0, -1e-7, 0.0999, 0.1001])
@pytest.mark.parametrize("is_pearson", [False, True])
def test_two_derivatives_in_the_shape_pass_through_zero_and_the_seam(is_pearson, q):
    z, step = 1.5, mp.mpf(1e-8)
    nodes, weights = np.polynomial.legendre.leggauss(60)

    def truth(q):
        w = mp.log1p(q * z) / q if is_pearson else mp.mpf(z)
        density = log_gamma_density(w, q) * mp.exp(-q * w if is_pearson else -z)
        tail = 6 * weights @ [log_gamma_density(w + 6 * (1 + t), q) for t in nodes]
        return np.array([mp.log(density), mp.log(tail), mp.log1p(-tail)])

    below, at, above = (truth(mp.mpf(q) + mp.mpf(1e-16) + n * step) for n in (-1, 0, 1))
    expected = np.array([at, (above - below) / (2 * step), (above - 2 * at + below) / step**2])
    shape = pg.constant(np.full(3, q))
    law, x = (dist.PearsonIII(0, 1, 2 * shape), z) if is_pearson else (GG(0, 1, shape), np.exp(z))
    y = pg.stack([law.log_prob(x)[0], law.log_survival_function(x)[1], law.log_cdf(x)[2]])
    (first,) = pg.gradients(y, [shape])
    found = run([y, first, *pg.gradients(first, [shape])])
    assert_allclose(found, expected.astype(float), rtol=1e-9)


def test_draws_move_smoothly_through_a_shape_of_zero():
    skewness = pg.constant(np.zeros(50))
    z = dist.PearsonIII(0.0, 1.0, skewness).sample(seed=0)
    z, (slope,) = run([z, pg.gradients(z, [skewness])])
    assert_allclose(slope, (z * z - 1) / 6, atol=1e-13)  # The Cornish-Fisher expansion.


@pytest.mark.parametrize(
    "law",
    [EW(1e-2, 1.0, 1e30), EW(50.0, 1.0, 0.05), EW(3.0, 1.0, 1e250), dist.BirnbaumSaunders(1e3, 1)],
    ids=repr,
)
def test_newtons_steps_reach_the_mode_for_hard_parameters(law):
    step = pg.constant(0.0)
    (slope,) = pg.gradients(law.log_prob(law.mode() * pg.exp(step)), [step])
    slope, (curvature,) = run([slope, pg.gradients(slope, [step])])
    assert abs(slope) < -1e-12 * curvature


def test_narrow_laws_keep_the_digits_of_their_variance():
    assert_allclose(dist.Nakagami(1e12, 1.0).variance(), 0.25e-12, rtol=1e-11)
    assert_allclose(dist.Burr(1e12, 1.0, 1.0).variance(), np.pi**2 / 3e24, rtol=1e-11)


def test_a_gompertz_tail_outlasts_the_overflow_of_its_exponential():
    tail = dist.Gompertz(1.0, 1e-300).log_survival_function(720.0)
    assert_allclose(tail, float(-mp.mpf(1e-300) * mp.exp(720)), rtol=1e-12)


def test_zeros_in_the_data_count_where_the_density_is_finite():
    x = np.append(dist.Lomax(2.0, 3.0).sample(200, seed=0), [0.0, 0.0])
    lomax, burr = pg.fit(dist.Lomax, x), pg.fit(dist.Burr, x, fixed={"power": 1.0})
    for name in "concentration", "scale":
        assert_allclose(burr.params[name], lomax.params[name], rtol=1e-7)
        assert_allclose(burr.stderr[name], lomax.stderr[name], rtol=1e-4)


def grid(law):
    """Data without noise."""
    return law.quantile((np.arange(200) + 0.5) / 200)


PARETO, POWER_LAW = dist.Pareto(2.5, 2.0), dist.Beta(2.0, 1.0)


@pytest.mark.parametrize(
    ("family", "source", "limit", "same"),
    [
        (dist.Gompertz, dist.Weibull(0.8, 2.0), "Exponential", dist.Exponential),
        (dist.Lomax, dist.Weibull(1.2, 2.0), "Exponential", dist.Exponential),
        (dist.Burr, POWER_LAW, "Weibull", dist.Weibull),
        (dist.Burr, PARETO, "Pareto", dist.Pareto),
        (dist.Dagum, PARETO, "Frechet", dist.Frechet),
        (dist.Dagum, POWER_LAW, "a power law", None),
        (EW, POWER_LAW, "a power law", None),
        (GG, PARETO, "Pareto", dist.Pareto),
        (GG, POWER_LAW, "a power law", None),
        (GB2, dist.Rayleigh(1.0), "GeneralizedGamma", GG),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_a_fit_that_runs_to_a_limit_names_it(family, source, limit, same):
    x = grid(source)
    result = pg.fit(family, x)
    assert result.status == "boundary"
    assert f"the law becomes {limit}" in result.message
    if same:
        best = pg.fit(same, x).log_likelihood
    else:
        power = -1 / np.log(x / x.max()).mean()
        best = np.sum(np.log(power / x) + power * np.log(x / x.max()))
    assert_allclose(result.log_likelihood, best, atol=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_pearsons_likelihood_is_unbounded_beyond_a_skewness_of_two(sign):
    with pytest.warns(pg.ConvergenceWarning, match="skewness runs (above 2|below -2)"):
        result = pg.fit(dist.PearsonIII, sign * grid(dist.Gamma(0.5, 1.0)))
    assert result.status == "no_maximum"
