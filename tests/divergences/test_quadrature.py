"""Divergences that have no closed form here, against formulas, mpmath and sums."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist
from probgraph.distributions.divergences.quadrature import by_quadrature
from tests.support import run

HALF_LOG_2PI = 0.5 * np.log(2 * np.pi)
STANDARD = dist.Normal(0.0, 1.0)


def mixture(shares, *laws):
    return dist.Mixture(dist.Categorical(probs=shares), laws)


def scaled(law, scale):
    return dist.TransformedDistribution(law, bij.Scale(scale))


def ids(thing):
    return getattr(thing, "_title", "")


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (dist.Normal([[0.0], [1e6]], 2e-3), dist.Normal(1.0, [1e-9, 1.0, 1e9])),
        (dist.Normal(0.0, 1e-200), dist.Normal(1e-200, 3e-200)),
        (dist.Cauchy(0.0, 1.0), dist.Cauchy(1e4, 1e-3)),
        (dist.Laplace(0.0, 1.0), dist.Laplace(0.7, 2.0)),
        (dist.Gamma([1e-4, 0.01, 0.5, 1e6], 2.0), dist.Gamma(3.0, 1.0)),
        (dist.InverseGamma(0.05, 2.0), dist.InverseGamma(3.0, 1.0)),
        (dist.Beta([0.5, 0.1, 4.0], [0.5, 0.1, 1.0]), dist.Beta(2.0, 0.3)),
        (dist.Weibull([0.1, 5.0], 2.0), dist.Weibull(3.0, 1.0)),
        (dist.Gumbel(0.0, 3.0), dist.Gumbel(1.0, 0.5)),
        (dist.Pareto(0.5, [0.9, 1.0, 2.0]), dist.Pareto(3.0, 1.0)),
        (dist.Uniform(1e9, 1e9 + 1), dist.Uniform(0.0, 2e9)),
        (dist.VonMises(3.0, 2.0), dist.VonMises(-1.0, 0.5)),
        (dist.Poisson([0.0, 1e-3, 3.0, 1e7]), dist.Poisson([[0.0], [5.0]])),
        (dist.Geometric(probs=1e-6), dist.Geometric(probs=0.5)),
        (dist.Binomial(9, probs=[0.0, 0.3, 1.0]), dist.Binomial(9, probs=[[0.6], [1.0]])),
    ],
    ids=ids,
)
def test_it_agrees_with_the_closed_forms(p, q):
    with np.errstate(all="ignore"):
        assert_allclose(by_quadrature(p, q), dist.kl_divergence(p, q), rtol=1e-9, strict=True)


def from_normal(p):
    return HALF_LOG_2PI + (p.variance() + p.mean() ** 2) / 2


@pytest.mark.parametrize(
    ("p", "q", "expected"),
    [
        *(
            (p, STANDARD, from_normal(p))
            for p in [dist.StudentT([2.01, 3, 50], 1, 2), dist.Uniform(-1, 2)]
        ),
        # Nearly all of this one comes from where p has a tail of 1e-50.
        (dist.LogNormal(0, 3), dist.Weibull(5, 1), np.exp(112.5) - np.log(5)),
        (STANDARD, dist.Gumbel(0, 1), np.exp(0.5)),
        # The log density of q overflows well inside the support, where p has next to no mass.
        (dist.LogNormal(0, 1e-3), dist.Frechet(2000, 1), np.exp(2) - np.log(2000)),
        (dist.Laplace(0, 0.9), dist.Gumbel(0, 1), 1 / (1 - 0.81)),
        (dist.Gamma(1.01, 1), dist.InverseGamma(1, 1), 100 + 2 * special.digamma(1.01)),
        (
            dist.Exponential(1),
            dist.LogNormal(0, 1),
            HALF_LOG_2PI - np.euler_gamma + (np.euler_gamma**2 + np.pi**2 / 6) / 2,
        ),
        (
            dist.Zipf(3.0),
            dist.Geometric(probs=0.5),
            np.log(2) * (1 + special.zeta(2) / special.zeta(3)),
        ),
    ],
    ids=ids,
)
def test_cross_entropies_that_are_moments(p, q, expected):
    assert_allclose(dist.cross_entropy(p, q), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (dist.Normal(100, 1), dist.Exponential(1)),
        (dist.Poisson(1e-3), dist.Binomial(500, probs=0.5)),
        (dist.Binomial(3, probs=0.5), dist.Binomial(2, probs=0.5)),
        (dist.Poisson(2), dist.Zipf(2)),
        (dist.Uniform(0, 3), mixture([0.5, 0.5], dist.Uniform(0, 1), dist.Uniform(1.001, 3))),
        (dist.Poisson(2), scaled(dist.Poisson(1), 2)),
        (dist.Cauchy(0, 1), STANDARD),
        (dist.StudentT(2, 0, 1), STANDARD),
        (dist.Pareto(1, 1), dist.Exponential(1)),
        (dist.Zipf(2), dist.Poisson(1)),
        (dist.Exponential(1), dist.InverseGamma(1, 1)),
        (dist.Laplace(0, 1), dist.Gumbel(0, 1)),
        (dist.LogNormal(0, 0.01), dist.Gompertz(1, 1)),
        (STANDARD, dist.VonMises(0, 1)),
        (dist.ZeroInflated(dist.Gamma(1, 1), probs=0.1), dist.Gamma(1, 1)),
        (dist.Cured(dist.Exponential(1), 0.1), dist.Exponential(1)),
    ],
    ids=ids,
)
def test_supports_that_do_not_nest_and_integrals_that_diverge(p, q):
    assert dist.kl_divergence(p, q) == dist.cross_entropy(p, q) == np.inf


def test_what_cannot_be_reached_or_extrapolated_is_refused():
    with pytest.raises(ArithmeticError, match="where floats give out"):
        dist.kl_divergence(dist.Laplace(0, 0.995), dist.Gumbel(0, 1))


@pytest.mark.parametrize("step", [1e-2, 1e-5, 1e-8])
@pytest.mark.parametrize("family", [dist.Normal, dist.Gamma, dist.Cauchy, dist.Beta])
def test_close_laws_keep_their_digits(family, step):
    p, q = family(1.5, 2.0), family(1.5 + step, 2.0 - step)
    with np.errstate(all="ignore"):
        assert_allclose(by_quadrature(p, q), dist.kl_divergence(p, q), rtol=1e-10 + 1e-14 / step)
        assert by_quadrature(p, p) == 0


def test_mass_that_q_spends_elsewhere_counts_however_small():
    found = dist.kl_divergence(dist.Truncated(STANDARD, high=[0.0, 7.0]), STANDARD)
    assert_allclose(found, -special.log_ndtr([0.0, 7.0]), rtol=1e-13, atol=1e-15)


def test_a_narrow_peak_of_q_is_seen():
    q = mixture([0.5, 0.5], dist.Uniform(0, 1), dist.Normal(0.3141, 1e-6))
    peak = mp.quad(lambda z: mp.log1p(1e6 * mp.npdf(z)), mp.linspace(-12, 12, 13)) * 1e-6
    assert_allclose(dist.kl_divergence(dist.Uniform(0, 1), q), np.log(2) - float(peak), rtol=1e-11)


@pytest.mark.parametrize(
    "wrap", [lambda law, share: dist.ZeroInflated(law, probs=share), dist.Cured]
)
def test_an_atom_beside_a_density(wrap):
    p, q = dist.Gamma(0.5, 1.0), dist.Gamma(2.0, 3.0)
    shares, within = np.array([0.0, 0.2, 0.9]), dist.kl_divergence(p, q)
    between = special.rel_entr(shares, 0.4) + special.rel_entr(1 - shares, 0.6)
    found = dist.kl_divergence(wrap(p, shares), wrap(q, 0.4))
    assert_allclose(found, between + (1 - shares) * within, rtol=1e-10)
    assert_allclose(dist.kl_divergence(p, wrap(q, 0.4)), found[0], rtol=1e-10)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (dist.Binomial(30, probs=0.2), dist.Poisson(6.0)),
        (dist.Poisson(40.0), dist.NegativeBinomial(3.0, probs=0.9)),
        (dist.Categorical(probs=[0.5, 0.0, 0.5]), dist.OrderedLogistic([-1.0, 0.0, 2.0], 0.3)),
        (scaled(dist.Poisson(3.0), 2.0), dist.Poisson(6.0)),
        (dist.from_scipy(stats.hypergeom(20, 7, 12)), dist.Binomial(12, probs=0.35)),
    ],
    ids=ids,
)
def test_counts_against_a_plain_sum(p, q):
    k = np.arange(150.0)
    assert_allclose(dist.kl_divergence(p, q), special.rel_entr(p.prob(k), q.prob(k)).sum(), 1e-11)


class Doubled(dist.Normal):
    """The normal law of twice the scale."""

    def _log_prob(self, x):
        return dist.Normal(self.loc, 2 * self.scale).log_prob(x)

    def _log_cdf(self, x):
        return dist.Normal(self.loc, 2 * self.scale).log_cdf(x)

    def _log_survival_function(self, x):
        return dist.Normal(self.loc, 2 * self.scale).log_survival_function(x)


class Named(dist.Dirichlet):
    def describe(self):
        return "only a new method"


class Peaked(dist.Distribution):
    """Laplace's law from one formula, whose corner only a trace of it shows."""

    loc: pg.Value = dist.parameter(dist.real)
    support = dist.real

    def _log_prob(self, x):
        return -pg.abs(x - self.loc) - np.log(2)


def test_a_users_corner_is_followed():
    loc = pg.constant(0.7)
    y = dist.cross_entropy(STANDARD, Peaked(loc))
    (slope,) = pg.gradients(y, [loc])
    expected = [2 * STANDARD.cdf(0.7) - 1, 2 * STANDARD.prob(0.7)]
    assert_allclose(run([slope, *pg.gradients(slope, [loc])]), expected, rtol=1e-9)


def test_a_subclass_keeps_the_closed_form_only_if_it_keeps_the_density():
    assert_allclose(dist.kl_divergence(Doubled(0, 1), STANDARD), 1.5 - np.log(2), rtol=1e-11)
    assert_allclose(dist.kl_divergence(STANDARD, Doubled(0, 1)), np.log(2) - 0.375, rtol=1e-11)
    assert_allclose(dist.kl_divergence(Named([1, 1]), dist.Dirichlet([2, 1])), 1 - np.log(2))


@pytest.mark.parametrize(
    "pair",
    [
        lambda a, b: (dist.Gamma(a, b), dist.LogNormal(b, a)),
        lambda a, b: (dist.Logistic(a, 1.0), dist.Laplace(b, a)),
        lambda a, b: (dist.Uniform(-b, a), dist.StudentT(a, 0.2, b)),
        lambda a, b: (dist.Poisson(a), dist.NegativeBinomial(b, probs=0.4)),
        lambda a, b: (dist.Cured(dist.Rayleigh(a), b / 3), dist.Cured(dist.Exponential(b), a / 9)),
        lambda a, b: (
            dist.ZeroInflated(dist.Rayleigh(a), probs=b / 3),
            dist.ZeroInflated(dist.Exponential(b), probs=0.5),
        ),
    ],
)
def test_derivatives_in_both_laws(pair):
    """The batch holds a point and its neighbours, whose differences judge the derivatives."""
    x = pg.constant([2.5, 0.8] + 1e-5 * np.vstack([[0, 0], np.eye(2), -np.eye(2)]))
    y = dist.kl_divergence(*pair(x[:, 0], x[:, 1]))
    (slopes,) = pg.gradients(y, [x])
    rows = [pg.gradients(slopes[:, i], [x])[0][0] for i in range(2)]
    y, slopes, rows = run([y, slopes, rows])
    assert_allclose(slopes[0], (y[1:3] - y[3:]) / 2e-5, rtol=1e-7, equal_nan=False)
    assert_allclose(rows, (slopes[1:3] - slopes[3:]) / 2e-5, rtol=1e-6, atol=1e-9)


def test_the_curvature_at_equal_laws_is_fishers_information():
    loc = pg.constant(0.3)
    (slope,) = pg.gradients(dist.kl_divergence(dist.Logistic(loc, 1), dist.Logistic(0.3, 1)), [loc])
    assert_allclose(run([slope, *pg.gradients(slope, [loc])]), [0, 1 / 3], atol=1e-11)


def test_the_nearest_normal_has_the_same_moments():
    target = dist.Gamma(3.0, 2.0)
    # A million rows' worth, since a search stops within a share of a standard error.
    result = pg.maximize(
        lambda loc, scale: -1e6 * dist.kl_divergence(target, dist.Normal(loc, scale)),
        init={"loc": 1.3, "scale": pg.Parameter(0.8, low=0.0)},
    )
    assert_allclose([*result.params.values()], [target.mean(), target.stddev()], rtol=1e-6)
