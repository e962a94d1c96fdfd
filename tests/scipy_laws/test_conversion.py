"""Laws and families that go between SciPy and probgraph keep their values."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.stats._distr_params import distcont, distdiscrete

import probgraph as pg
from probgraph import bijectors
from probgraph import distributions as dist
from probgraph.distributions.scipy_families.twins import twins
from probgraph.distributions.univariate import _FAMILIES
from tests.scipy_laws.families import OwnWeibull, own_binomial, own_poisson, own_weibull
from tests.support import ROOT

SLOW = {"levy_stable", "studentized_range"}
EXAMPLES = [x for x in [*distcont, *distdiscrete] if isinstance(x[0], str) and x[0] not in SLOW]
LEVELS = np.array([0.01, 0.3, 0.6, 0.99])


def log_density(frozen, x):
    return frozen.logpmf(x) if hasattr(frozen, "logpmf") else frozen.logpdf(x)


def assert_same_law(law, frozen, x, rtol=1e-8):
    assert_allclose(law.log_prob(x), log_density(frozen, x), rtol=rtol, atol=1e-11)
    assert_allclose(law.cdf(x), frozen.cdf(x), rtol=rtol, atol=1e-12)
    assert_allclose(law.survival_function(x), frozen.sf(x), rtol=rtol, atol=1e-12)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # SciPy's own.
@pytest.mark.parametrize(("name", "shapes"), EXAMPLES, ids=[name for name, _ in EXAMPLES])
def test_every_frozen_family_keeps_its_values_there_and_back(name, shapes):
    family = getattr(stats, name)
    is_discrete = isinstance(family, stats.rv_discrete)
    frozen = family(*shapes, 3) if is_discrete else family(*shapes, -1.5, 2.5)
    law, x = dist.from_scipy(frozen), frozen.ppf(LEVELS)
    assert_same_law(law, frozen, x, rtol=1e-6)
    assert_allclose(law.quantile(LEVELS), x, rtol=1e-6)
    assert_allclose(log_density(law.to_scipy(), x), log_density(frozen, x), rtol=1e-12)
    if name not in ("pearson3", "vonmises"):  # SciPy gives these the whole line.
        assert_allclose([law.support.low, law.support.high], frozen.support())


def test_every_twin_names_a_family_of_scipys():
    names = {name for name in twins() if name.islower()}
    assert names <= {name for name, _ in EXAMPLES}


@pytest.mark.parametrize(
    "frozen",
    [
        stats.exponpow(2.7, 1.0, 2.0),
        stats.weibull_max(2.0, 1.0, 3.0),
        stats.dlaplace(0.8, loc=2),
        stats.truncnorm(0.0, np.inf),
        stats.t(np.inf),
        stats.triang(0.0),
        own_weibull(1.5, scale=2.0),
        own_binomial(9, 0.3),
        stats.rv_discrete(values=([1, 4, 9], [0.2, 0.5, 0.3]))(),
        stats.rv_histogram(([1, 3, 2], [0.0, 1.0, 2.0, 3.0]))(),
    ],
    ids=lambda frozen: frozen.dist.name,
)
def test_moments_draws_and_pickles(frozen):
    law = pickle.loads(pickle.dumps(dist.from_scipy(frozen)))
    assert_same_law(law, frozen, np.r_[-7.5, frozen.ppf(LEVELS), 12.0])
    assert_allclose([law.mean(), law.variance()], frozen.stats(), rtol=1e-7, atol=1e-12)
    assert_allclose(law.entropy(), frozen.expect(lambda x: -log_density(frozen, x)), rtol=1e-6)
    assert abs(law.sample(400, seed=1).mean() - frozen.mean()) < 4 * frozen.std() / 20


def test_a_family_is_one_class_that_pickles_and_takes_scipys_arguments():
    family = dist.from_scipy(stats.gamma)
    assert issubclass(family, dist.Distribution)
    assert family is dist.from_scipy(stats.gamma) is type(dist.from_scipy(stats.gamma(2.0)))
    assert repr(family(2.0, scale=3.0)) == "gamma(a=2.0, loc=0.0, scale=3.0)"
    for each in (family, dist.from_scipy(own_weibull), dist.from_scipy(own_poisson)):
        assert pickle.loads(pickle.dumps(each)) is each


def test_a_subclass_of_scipys_family_does_not_get_its_twin():
    class Doubled(type(stats.expon)):
        def _logpdf(self, x):
            return np.log(2) - 2 * x

    assert dist.from_scipy(Doubled(a=0.0, name="expon"))().log_prob(1.0) == np.log(2) - 2


def test_a_twin_is_right_where_scipy_underflows():
    law = dist.from_scipy(stats.gamma(2.0, scale=3.0))
    assert_allclose(law.log_survival_function(3e3), np.log(1001) - 1000, rtol=1e-14)


def test_a_shape_may_have_the_name_of_a_method():
    law = dist.from_scipy(own_poisson)(mean=2.5)
    assert law.parameters == {"mean": 2.5, "loc": 0}
    assert_allclose(law.mean(), 2.5)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: dist.from_scipy(stats.gamma(-1.0)), ValueError, "a must be positive, but a is -1"),
        (lambda: dist.from_scipy(stats.truncnorm(2, 1)), ValueError, "not allow a=2.0, b=1.0"),
        (lambda: dist.from_scipy(stats.poisson(1, 0.5)), ValueError, "loc must be a whole number"),
        (lambda: dist.from_scipy(stats.wishart), TypeError, "wishart is multivariate"),
        (lambda: dist.from_scipy(stats.multivariate_t([0, 0])), TypeError, "multivariate_t is"),
        (lambda: dist.from_scipy(OwnWeibull), TypeError, r"Pass OwnWeibull\(\)"),
        (lambda: dist.from_scipy("gamma"), TypeError, "'gamma' is not a distribution"),
        (lambda: dist.Dirichlet([1.0, 2.0]).to_scipy(), TypeError, "univariate"),
        (lambda: dist.Normal(pg.constant(0.0), 1.0).to_scipy(), TypeError, "holds Tensors"),
    ],
)
def test_bad_input_is_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_multivariate_twins():
    for frozen, x in [
        (stats.multivariate_normal([1.0, 2.0], [[2.0, 0.5], [0.5, 1.0]]), [0.3, 0.7]),
        (stats.dirichlet([1.5, 2.0]), [0.3, 0.7]),
        (stats.multinomial(5, [0.25, 0.75]), [2, 3]),
    ]:
        assert_allclose(dist.from_scipy(frozen).log_prob(x), log_density(frozen, x))
    assert dist.from_scipy(stats.dirichlet) is dist.Dirichlet


@pytest.mark.parametrize("family", _FAMILIES.values(), ids=_FAMILIES)
def test_a_native_family_goes_out_as_its_twin(family):
    listing = family._listing
    law = family(**{name: listing.ranges[name].typical for name in family._declarations()})
    frozen = law.to_scipy()
    assert_same_law(law, frozen, law.quantile(LEVELS), rtol=1e-6)
    assert (frozen.dist.name == family.__name__) == (listing.to_scipy is None)


@pytest.mark.parametrize(
    ("law", "name"),
    [
        (dist.Binomial(7, logits=0.3), "binom"),
        (dist.Poisson(log_rate=0.3), "poisson"),
        (dist.NegativeBinomial.from_mean_dispersion(3.0, 0.5), "nbinom"),
        (dist.Truncated(dist.Normal(1.0, 2.0), low=0.0), "truncnorm"),
        (dist.Shifted(dist.Weibull(2.0, 9.0), shift=1.0), "weibull_min"),
        (dist.Shifted(dist.Geometric(probs=0.3), shift=4.0), "geom"),
    ],
)
def test_other_forms_go_out_as_scipys_own(law, name):
    assert law.to_scipy().dist.name == name
    assert_same_law(law, law.to_scipy(), law.quantile(LEVELS))


class Flatter(dist.Exponential):
    def _log_prob(self, x):
        return np.log(self.rate / 2) - self.rate * x / 2


def test_a_users_subclass_does_not_go_out_as_its_parents_twin():
    assert_allclose(Flatter(1.0).to_scipy().logpdf(3.0), np.log(0.5) - 1.5)


WRAPPED = [
    dist.Mixture(dist.Categorical(probs=[0.3, 0.7]), [dist.Normal(0.0, 1.0), dist.Gamma(9.0, 2.0)]),
    dist.Truncated(dist.Weibull(1.5, 2.0), 0.5, 4.0),
    dist.TransformedDistribution(dist.Gamma(2.0, 1.0), bijectors.Scale(-2.0)),
    dist.QuantizedDistribution(dist.Logistic(0.0, 2.0)),
    dist.ZeroInflated(dist.Poisson(3.0), probs=0.2),
    dist.ZeroInflated(dist.Gamma(2.0, 1.0), probs=0.2),
    dist.Categorical(probs=[0.2, 0.3, 0.5]),
    dist.Minimum([dist.Weibull(0.8, 9.0), dist.Weibull(4.0, 5.0)]),
    dist.GeneralizedGamma(0.0, 0.5, 1e-7),  # SciPy's scale for it would underflow.
]


@pytest.mark.parametrize("law", WRAPPED, ids=lambda law: law._title)
def test_any_other_law_goes_out_as_a_frozen_distribution(law):
    frozen, x = pickle.loads(pickle.dumps(law.to_scipy())), law.quantile(LEVELS)
    assert isinstance(frozen, stats.distributions.rv_frozen)
    assert_same_law(law, frozen, np.r_[x, -50.0, 50.0])
    assert_array_equal(frozen.ppf(LEVELS), x)
    assert_allclose(frozen.isf(1e-30), law.inverse_survival_function(1e-30))
    assert_allclose(
        [*frozen.stats(), frozen.entropy()], [law.mean(), law.variance(), law.entropy()]
    )
    draws = frozen.rvs(400, random_state=3)
    assert_array_equal(draws, frozen.rvs(400, random_state=3))
    assert abs(draws.mean() - law.mean()) < 4 * law.stddev() / 20
    assert_array_equal(dist.from_scipy(frozen).log_prob(x), law.log_prob(x))


def test_a_batch_goes_out_whole():
    law = dist.Truncated(dist.Gamma([[1.0], [3.0]], [1.0, 2.0, 3.0]), low=[0.0, 0.5, 2.0])
    frozen = law.to_scipy()
    assert_same_law(law, frozen, np.array([1.0, 2.5])[:, None, None])
    assert_allclose([frozen.ppf(0.3), frozen.mean()], [law.quantile(0.3), law.mean()])
    draws = frozen.rvs((50, 2, 3), random_state=0)
    assert (draws > [0.0, 0.5, 2.0]).all()
    assert len(np.unique(draws)) == draws.size


def test_scipy_stats_is_not_imported_until_it_is_used():
    code = (
        "import sys, probgraph as pg; pg.fit(pg.distributions.Normal, [1.0, 2.0]);"
        "assert 'scipy.stats' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)
