"""Each closed form against its textbook formula in 80 digits, where nothing cancels."""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist
from tests.support import check_derivatives, run

log, exp = mp.log, mp.exp


def normal(m, s, n, t):
    return log(t / s) + (s**2 + (m - n) ** 2) / (2 * t**2) - 0.5


def gamma(a, b, c, d):
    return (
        (a - c) * mp.psi(0, a) + log(mp.gamma(c) / mp.gamma(a)) + c * log(b / d) + a * (d / b - 1)
    )


def dirichlet(*both):
    a, b = both[: len(both) // 2], both[len(both) // 2 :]
    return sum(gamma(x, 1, y, 1) for x, y in zip(a, b, strict=True)) - gamma(sum(a), 1, sum(b), 1)


def gumbel(m, s, n, t):
    shift = (n - m) / t
    return log(t / s) + mp.euler * (s / t - 1) + exp(shift) * mp.gamma(1 + s / t) - 1 - shift


def weibull_and_gamma(k, s, a, b):
    entropy = mp.euler * (1 - 1 / k) + log(s / k) + 1
    mean_log, mean = log(s) - mp.euler / k, s * mp.gamma(1 + 1 / k)
    return mp.loggamma(a) - a * log(b) - (a - 1) * mean_log + b * mean - entropy


def von_mises(m, a, n, b):
    i0, i1 = mp.besseli(0, a), mp.besseli(1, a)
    return log(mp.besseli(0, b) / i0) + (a - b * mp.cos(m - n)) * i1 / i0


def softmax(*both):
    a, b = ([x - log(sum(map(exp, half))) for x in half] for half in (both[:3], both[3:]))
    return sum(exp(x) * (x - y) for x, y in zip(a, b, strict=True))


def trial(p, q):
    return p * log(p / q) + (1 - p) * log((1 - p) / (1 - q))


def vectors(m, a, b, c, n, d, e, f):
    p, q, gap = mp.matrix([[a, 0], [b, c]]), mp.matrix([[d, 0], [e, f]]), mp.matrix([m - n, 0])
    squares = mp.mnorm(q**-1 * p, "f") ** 2 + mp.norm(q**-1 * gap) ** 2
    return squares / 2 - 1 + log(d * f / (a * c))


def triangle(m, a, b, c):
    return dist.MultivariateNormalTriL([m, 0.0], [[a, 0.0], [b, c]])


@dataclass
class Pair:
    name: str
    oracle: Callable
    values: tuple
    build: Callable | None = None
    other: Callable | None = None
    # Where a probability is an argument, its logarithm is rounded before the two are subtracted.
    is_logged: bool = False

    def divergence(self, *both):
        build, count = self.build or getattr(dist, self.name), len(self.values)
        return dist.kl_divergence(build(*both[:count]), (self.other or build)(*both[count:]))

    def near(self, step):
        return [*self.values, *(x * (1 - step * (i + 1)) for i, x in enumerate(self.values))]

    def __str__(self):
        return self.name


PAIRS = [
    *(Pair(name, normal, (0.7, 1.3)) for name in ("Normal", "LogNormal", "LogitNormal")),
    Pair("HalfNormal", lambda s, t: normal(0, s, 0, t), (1e100,)),
    Pair(
        "Laplace",
        lambda m, s, n, t: log(t / s) + (abs(m - n) + s * exp(-abs(m - n) / s)) / t - 1,
        (0.7, 1.3),
    ),
    Pair("Cauchy", lambda m, s, n, t: log(((s + t) ** 2 + (m - n) ** 2) / (4 * s * t)), (0.7, 1.3)),
    Pair(
        "Uniform",
        lambda a, _, b, __: log((2 - b) / (2 - a)),
        (0.7, 1),
        lambda a, _: dist.Uniform(a, 2),
    ),
    Pair("Pareto", lambda a, s, b, t: b * log(s / t) + log(a / b) + b / a - 1, (2.5, 1.3)),
    *(Pair("VonMises", von_mises, (0.7, size)) for size in (1e-6, 2.5, 1e5)),
    Pair("Gumbel", gumbel, (0.7, 1.3)),
    Pair("GumbelMin", lambda m, s, n, t: gumbel(-m, s, -n, t), (0.7, 1.3)),
    Pair("Weibull", lambda k, s, j, t: gumbel(-log(s), 1 / k, -log(t), 1 / j), (2.5, 1.3)),
    Pair("Weibull and Gamma", weibull_and_gamma, (1.0, 1.0), dist.Weibull, dist.Gamma),
    Pair("Weibull far from Gamma", weibull_and_gamma, (0.4, 3.0), dist.Weibull, dist.Gamma),
    *(Pair("Gamma", gamma, (size, 1.3)) for size in (1e-6, 2.5, 1e9)),
    Pair("InverseGamma", gamma, (2.5, 1.3)),
    Pair("Exponential", lambda b, d: gamma(1, b, 1, d), (1.3,)),
    Pair(
        "Chi2 and Exponential",
        lambda df, d: gamma(df / 2, 0.5, 1, d / 4),
        (2.0,),
        dist.Chi2,
        lambda d: dist.Exponential(d / 4),
    ),
    *(Pair("Beta", dirichlet, values) for values in [(2.5, 0.4), (3e8, 1e9)]),
    Pair("Dirichlet", dirichlet, (2.5, 0.4, 7.0), lambda *a: dist.Dirichlet(list(a))),
    *(Pair("Poisson", lambda a, b: a * log(a / b) - a + b, (size,)) for size in (2.5, 1e12)),
    Pair(
        "Poisson by logarithm",
        lambda a, b: exp(a) * (a - b - 1) + exp(b),
        (2.5,),
        lambda a: dist.Poisson(log_rate=a),
    ),
    Pair("Bernoulli", trial, (0.3,), lambda p: dist.Bernoulli(probs=p), is_logged=True),
    Pair(
        "Binomial",
        lambda a, b: 7 * trial(1 / (1 + exp(-a)), 1 / (1 + exp(-b))),
        (40.0,),
        lambda a: dist.Binomial(7, logits=a),
        is_logged=True,
    ),
    Pair(
        "Geometric",
        lambda p, q: trial(p, q) / p,
        (0.3,),
        lambda p: dist.Geometric(probs=p),
        is_logged=True,
    ),
    Pair(
        "Categorical",
        softmax,
        (0.7, -1.3, 2.0),
        lambda *a: dist.Categorical(logits=list(a)),
        is_logged=True,
    ),
    Pair(
        "Multinomial",
        lambda *both: 4 * softmax(*both),
        (0.7, -1.3, 2.0),
        lambda *a: dist.Multinomial(4, logits=list(a)),
        is_logged=True,
    ),
    Pair("MultivariateNormalTriL", vectors, (0.7, 1.3, -0.4, 2.0), triangle),
    Pair(
        "Independent and TriL",
        lambda m, a, c, n, d, f: vectors(m, a, 0, c, n, d, 0, f),
        (0.7, 1.3, 2.0),
        lambda m, a, c: dist.Independent(dist.Normal([m, 0.0], [a, c])),
        lambda m, a, c: triangle(m, a, 0.0, c),
    ),
    Pair(
        "MultivariateNormalDiag",
        lambda m, s, n, t: normal(m, s, n, t) + normal(0, s, 0, t),
        (0.7, 1.3),
        lambda m, s: dist.MultivariateNormalDiag([m, 0.0], [s]),
    ),
]


@pytest.mark.parametrize("pair", PAIRS, ids=str)
def test_far_apart_and_close_together(pair):
    for step in (0.24, 0.05, 1e-4, 1e-8, 1e-12):
        with mp.workdps(80):
            exact = float(pair.oracle(*map(mp.mpf, pair.near(step))))
        rtol = 1e-12 + pair.is_logged * 1e-15 / step
        assert_allclose(pair.divergence(*pair.near(step)), exact, rtol=rtol, strict=True)
    assert pair.divergence(*pair.near(0)) == 0 or "far" in pair.name


ORDINARY = [x for x in PAIRS if all(0.1 < abs(value) < 10 for value in x.values)]


@pytest.mark.slow
@pytest.mark.parametrize("pair", ORDINARY, ids=str)
def test_derivatives(pair):
    check_derivatives(lambda x: pair.divergence(*pg.unstack(x)), pair.near(0.11))


@pytest.mark.parametrize(
    ("build", "value", "information"),
    [
        (lambda x: dist.Laplace(x, 2.0), 0.3, 0.25),
        (lambda x: dist.Cauchy(x, 2.0), 0.3, 0.125),
        (lambda x: dist.Gamma(x, 2.0), 1.0, np.pi**2 / 6),
        (lambda x: dist.Beta(x, 1.0), 2.0, 0.25),
        (lambda x: dist.Bernoulli(probs=x), 0.2, 6.25),
    ],
)
def test_the_curvature_at_equal_laws_is_fishers_information(build, value, information):
    x = pg.constant(value)
    (slope,) = pg.gradients(dist.kl_divergence(build(value), build(x)), [x])
    assert_allclose(run([slope, *pg.gradients(slope, [x])]), [0, information], atol=1e-14)


@pytest.mark.parametrize(
    ("p", "q", "expected"),
    [
        (dist.Uniform(0, [1, 3]), dist.Uniform(0, 2), [np.log(2), np.inf]),
        (dist.Pareto(2, 1), dist.Pareto(2, 1.5), np.inf),
        (dist.Poisson([0, 0, 2]), dist.Poisson([0, 2, 0]), [0, 2, np.inf]),
        (
            dist.Bernoulli(probs=[0, 1, 1]),
            dist.Bernoulli(probs=[0, 0.5, 0]),
            [0, np.log(2), np.inf],
        ),
        (dist.Bernoulli(logits=-800.0), dist.Bernoulli(probs=0.0), np.inf),
        (dist.Bernoulli(logits=800.0), dist.Bernoulli(logits=-800.0), 800),
        (dist.Binomial(0, probs=0.5), dist.Binomial(0, probs=1.0), 0),
        (dist.Categorical(probs=[0, 1]), dist.Categorical(logits=[0, 0]), np.log(2)),
        (dist.Multinomial(2, probs=[0.5, 0.5]), dist.Multinomial(3, probs=[0.5, 0.5]), np.inf),
        (dist.Normal(0, 1e-300), dist.Normal(0, 1e300), 600 * np.log(10) - 0.5),
        (dist.Normal(0, 1e300), dist.Normal(0, 1e-300), np.inf),
        (dist.Cauchy(0, 1), dist.Cauchy(2e200, 1), 400 * np.log(10)),
        (dist.Gumbel(0, 1e-200), dist.Gumbel(0, 1), 200 * np.log(10) - np.euler_gamma),
        (dist.Gumbel(0, 1e3), dist.Gumbel(0, 1), np.inf),
        (dist.Gamma(2, 1e-300), dist.Gamma(2, 1e300), np.inf),
    ],
)
def test_at_the_ends_of_the_ranges(p, q, expected):
    assert_allclose(dist.kl_divergence(p, q), expected, rtol=1e-13)


def test_independent_sums_over_the_event_however_it_is_nested():
    loc = np.arange(6.0).reshape(2, 3)
    p = dist.Independent(dist.Independent(dist.Laplace(loc, 1.0)))
    q = dist.Independent(dist.Laplace(np.zeros((4, 2, 3)), 1.0), 2)
    assert_allclose(dist.kl_divergence(p, q), np.full(4, np.sum(loc + np.expm1(-loc))), strict=True)


def test_the_same_bijector_on_both_sides_changes_nothing():
    def flow(loc, seed):
        layer = bij.RealNVP(1, bijector_fn=bij.SplineNetwork(1, 1, [3], seed=seed))
        return dist.TransformedDistribution(dist.MultivariateNormalDiag(loc), bij.Chain([layer]))

    assert dist.kl_divergence(flow([0, 0], 0), flow([3, 4], 0)) == 12.5
    with pytest.raises(NotImplementedError, match="no closed form"):
        dist.kl_divergence(flow([0, 0], 0), flow([3, 4], 1))


def test_cross_entropy_batches_dtypes_and_invalid_tensors():
    p, q = dist.Normal(np.float32([[0], [1]]), 2.0), dist.Normal(np.float32([1, 2, 3]), 1.0)
    expected = 0.5 * (np.log(2 * np.pi) + 4 + (p.loc - q.loc) ** 2)
    assert_allclose(dist.cross_entropy(p, q), np.float32(expected), rtol=1e-6, strict=True)
    assert pg.get_default_graph().get_operations() == []
    scale = pg.placeholder(pg.float64, [None])
    divergence = dist.kl_divergence(dist.Normal(0.0, scale), dist.Normal(0.0, scale))
    assert_array_equal(run(divergence, {scale: [1.0, -1.0]}), [0, np.nan])


@pytest.mark.parametrize(
    ("p", "q", "message"),
    [
        (dist.Poisson(1.0), dist.Normal(0, 1), "Poisson has point masses and Normal has a density"),
        (dist.Gamma(1, 1), dist.Poisson(1.0), "Poisson has point masses and Gamma has a density"),
        (dist.Normal, dist.Normal(0, 1), "p must be a law"),
        (dist.Normal([0, 1], 1), dist.Normal([0, 1, 2], 1), r"p \(2,\), the batch of q \(3,\)"),
        (dist.Dirichlet([1, 2]), dist.Dirichlet([1, 2, 3]), "one event shape"),
    ],
)
def test_refusals(p, q, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dist.kl_divergence(p, q)
