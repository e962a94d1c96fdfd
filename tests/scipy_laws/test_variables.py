"""SciPy's newer interface: classes of random variables, their instances and their transforms."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist

pytestmark = pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs SciPy 1.16")

LEVELS = np.array([0.01, 0.3, 0.6, 0.99])
X = stats.weibull_min.rvs(2.5, scale=3.0, size=200, random_state=1)


class Rayleigh:
    __make_distribution_version__ = "1.16.0"
    parameters = {"scale": {"endpoints": (0, np.inf)}}  # noqa: RUF012
    support = {"endpoints": (0, np.inf)}  # noqa: RUF012

    def pdf(self, x, scale):
        return x / scale**2 * np.exp(-0.5 * (x / scale) ** 2)


def weibull(c):
    return stats.make_distribution(stats.weibull_min)(c=c)


def normal():
    return stats.Normal(mu=1.0, sigma=2.0)


VARIABLES = {
    "normal": (normal, "mu sigma"),
    "standard": (lambda: stats.Normal(), "mu sigma"),
    "uniform": (lambda: stats.Uniform(a=1.0, b=4.0), "a b"),
    "binomial": (lambda: stats.Binomial(n=9, p=0.3), "n p"),
    "made": (lambda: stats.make_distribution(stats.exponpow)(b=2.0), "b"),
    "made discrete": (lambda: stats.make_distribution(stats.poisson)(mu=2.0), "mu"),
    "custom": (lambda: stats.make_distribution(Rayleigh())(scale=2.0), "scale"),
    "scaled": (lambda: 3 * weibull(2.0), "c scale"),
    "placed": (lambda: 3 * weibull(2.0) + 1, "c loc scale"),
    "mirrored": (lambda: 1 - 3 * weibull(2.0), "c loc scale"),
    "placed standard": (lambda: 2 * stats.Normal() + 1, "loc scale"),
    "truncated": (lambda: stats.truncate(normal(), lb=0.0), "mu sigma"),
    "exp": (lambda: stats.exp(normal()), "mu sigma"),
    "log": (lambda: stats.log(weibull(2.0)), "c"),
    "folded": (lambda: stats.abs(normal()), "mu sigma"),
    "reciprocal": (lambda: 1 / weibull(2.0), "c"),
    "order": (lambda: stats.order_statistic(normal(), r=2, n=5), "mu n r sigma"),
    "mixed": (
        lambda: stats.Mixture([normal(), 2 * weibull(3.0)], weights=[0.3, 0.7]),
        "cat.probs components.0.mu components.0.sigma components.1.c components.1.scale",
    ),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # SciPy's own.
@pytest.mark.parametrize("case", VARIABLES)
def test_an_instance_keeps_its_values_and_names(case):
    build, names = VARIABLES[case]
    law, x = dist.from_scipy(variable := build()), variable.icdf(LEVELS)
    density = variable.logpmf if law.support.integer else variable.logpdf
    assert sorted(law.parameters) == names.split()
    assert_allclose(law.log_prob(x), density(x), rtol=1e-9)
    assert_allclose(law.survival_function(x), variable.ccdf(x), rtol=1e-8)
    assert_allclose(law.quantile(LEVELS), x, rtol=1e-8)
    assert_allclose(law.to_scipy().cdf(x), variable.cdf(x), rtol=1e-8)


@pytest.mark.parametrize(
    ("model", "native", "pairs"),
    [
        (lambda: stats.Normal, dist.Normal, {"mu": "loc", "sigma": "scale"}),
        (lambda: 5 * stats.Normal() + 1, dist.Normal, {"loc": "loc", "scale": "scale"}),
        (lambda: 2 * weibull(1.0), dist.Weibull, {"c": "concentration", "scale": "scale"}),
        (lambda: stats.exp(normal()), dist.LogNormal, {"mu": "loc", "sigma": "scale"}),
        (lambda: stats.make_distribution(stats.chi2), dist.Chi2, {"df": "df"}),
        (
            lambda: stats.truncate(normal(), lb=0.0),
            dist.Truncated(dist.Normal(1.0, 1.0), low=0.0),
            {"mu": "loc", "sigma": "scale"},
        ),
    ],
)
def test_a_fit_is_that_of_the_native_family(model, native, pairs):
    result, expected = pickle.loads(pickle.dumps(pg.fit(model(), X))), pg.fit(native, X)
    assert result.status == "optimum"
    assert list(result.params) == list(pairs)
    for name, other in pairs.items():
        assert_allclose(result.params[name], expected.params[other], rtol=1e-7)
        assert_allclose(result.stderr[name], expected.stderr[other], rtol=1e-5)


def test_a_custom_class_is_fitted_numerically():
    result = pg.fit(stats.make_distribution(Rayleigh()), X)
    scale = np.sqrt(np.mean(X**2) / 2)
    assert_allclose(result.params["scale"], scale, rtol=1e-8)
    assert_allclose(result.stderr["scale"], scale / np.sqrt(4 * len(X)), rtol=1e-6)
    assert "derivatives of Rayleigh are numerical" in result.message


def test_uniform_ends_at_the_extremes():
    result = pg.fit(stats.Uniform, X)
    assert result.status == "boundary"
    assert_allclose([result.params["a"], result.params["b"]], [X.min(), X.max()])


def test_scipys_normal_does_not_replace_ours_in_pickles():
    theirs = dist.from_scipy(stats.Normal)
    assert type(pickle.loads(pickle.dumps(theirs(0.0, 1.0)))) is theirs
    assert type(pickle.loads(pickle.dumps(dist.Normal(0.0, 1.0)))) is dist.Normal
