"""Fits of SciPy's families, against exact native fits and against SciPy's own densities."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import probgraph as pg
from probgraph import distributions as dist
from probgraph.fitting import numerical_derivatives
from tests.scipy_laws.families import Spoiled, own_binomial, own_poisson, own_weibull

RNG = np.random.default_rng(0)
X = 3.0 * RNG.weibull(2.5, 300)
COUNTS = RNG.binomial(12, 0.3, 300)
WEIBULLS = pytest.mark.parametrize("family", [stats.weibull_min, own_weibull], ids=["twin", "own"])
FORMS = {
    "exact": (X, {}),
    "right": (pg.Censored.right(np.minimum(X, 2.0), X < 2.0), {}),
    "intervals": (pg.Censored(np.floor(X), np.floor(X) + 1), {}),
    "truncated": (X[(X > 2) & (X < 5)], {"truncation": (2.0, 5.0)}),
    "weighted": (X, {"weights": RNG.integers(0, 4, len(X))}),
}


def assert_same_fit(result, expected):
    assert result.status == expected.status == "optimum"
    assert_allclose(result.log_likelihood, expected.log_likelihood, rtol=1e-10)
    assert_allclose([*result.params.values()], [*expected.params.values()], rtol=1e-6)
    assert_allclose(result.covariance, expected.covariance, rtol=1e-4)


@WEIBULLS
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_data_gives_the_native_fit(family, form):
    data, keywords = FORMS[form]
    result = pg.fit(family, data, fixed={"loc": 0}, **keywords)
    assert list(result.params) == ["c", "scale"]
    assert_same_fit(result, pg.fit(dist.Weibull, data, **keywords))
    assert ("numerical, with an estimated error of" in result.message) == (family is own_weibull)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_a_free_threshold_in_any_units(unit):
    x = unit * (X + 100)
    assert_same_fit(pg.fit(own_weibull, x), pg.fit(stats.weibull_min, x))


@WEIBULLS
def test_inference_and_pickles(family):
    result = pickle.loads(pickle.dumps(pg.fit(family, X, fixed={"loc": 0})))
    expected = pg.fit(dist.Weibull, X)
    assert_allclose(result.confint()["c"], expected.confint()["concentration"], rtol=1e-5)
    assert_allclose(result.robust().covariance, expected.robust().covariance, rtol=1e-4)
    assert_allclose(result.distribution.to_scipy().ppf(0.1), expected.distribution.quantile(0.1))
    found, wanted = (x.estimate(lambda law: law.quantile(0.1)) for x in (result, expected))
    assert_allclose(found.stderr, wanted.stderr, rtol=1e-4)
    assert family.name in result.plot().get_suptitle()
    plt.close("all")


@WEIBULLS
def test_a_model_function_with_tensors(family):
    covariates, law = {"t": np.linspace(-1, 1, len(X))}, dist.from_scipy(family)
    how = {"init": {"c": 1.0, "a": 0.0, "b": 0.0}, "covariates": covariates}
    result = pg.fit(lambda c, a, b, t: law(c, scale=np.exp(a + b * t)), X, **how)
    assert_same_fit(result, pg.fit(lambda c, a, b, t: dist.Weibull(c, np.exp(a + b * t)), X, **how))


@WEIBULLS
def test_priors_and_joint_likelihoods(family):
    def fitted(weibull, prior):
        terms = [pg.Likelihood(lambda c, scale: weibull(c, scale), X[:20])]
        return pg.maximize(terms, {"c": 1.0, "scale": 1.0}, prior={"c": prior})

    expected = fitted(dist.Weibull, dist.Weibull(4.0, 2.0))
    assert_same_fit(fitted(dist.Weibull, family(4.0, scale=2.0)), expected)
    assert_same_fit(fitted(dist.Weibull, lambda: family(4.0, scale=2.0)), expected)
    terms = [pg.Likelihood(family, part, fixed={"loc": 0}) for part in (X[:100], X[100:])]
    assert_same_fit(pg.maximize(terms), pg.fit(dist.Weibull, X))


@WEIBULLS
def test_groups(family):
    groups = np.arange(len(X)) % 3
    result = pg.fit_groups(family, X, groups, fixed={"loc": 0})
    expected = pg.fit_groups(dist.Weibull, X, groups)
    assert_allclose(result.params["c"], expected.params["concentration"], rtol=1e-6)
    assert_allclose(result.stderr["c"], expected.stderr["concentration"], rtol=1e-4)


def test_compare_names_them_as_scipy_does():
    table = pg.compare([stats.norm, stats.hypsecant, stats.gamma(3.0), dist.Weibull], X)
    assert set(table.ranked) == {"norm", "hypsecant", "gamma", "Weibull"}


@pytest.mark.parametrize("family", [stats.poisson, own_poisson], ids=["twin", "own"])
def test_a_discrete_loc_is_zero_unless_fixed(family):
    censored = pg.Censored.right(np.minimum(COUNTS, 5), COUNTS <= 5)
    assert_same_fit(pg.fit(family, censored), pg.fit(dist.Poisson, censored))
    assert_same_fit(pg.fit(family, COUNTS + 2, fixed={"loc": 2}), pg.fit(dist.Poisson, COUNTS))


@pytest.mark.parametrize("family", [stats.binom, own_binomial], ids=["twin", "own"])
def test_a_whole_number_shape_must_be_fixed(family):
    with pytest.raises(ValueError, match=r"n is not estimated.*whole number.*fixed=\{'n'"):
        pg.fit(family, COUNTS)
    n = COUNTS + np.arange(len(COUNTS)) % 4 + 1
    assert_allclose(pg.fit(family, COUNTS, fixed={"n": n}).params["p"], COUNTS.sum() / n.sum())
    assert_allclose(pg.fit(family(12, 0.5), COUNTS).params["p"], COUNTS.mean() / 12)


@pytest.mark.parametrize(
    ("name", "shapes", "status"),
    [
        ("alpha", [3.6], "optimum"),
        ("dweibull", [2.1], "optimum"),  # There is a maximum between every two rows.
        ("genhalflogistic", [0.4], "boundary"),  # The shape moves one end.
        ("foldcauchy", [4.7], "boundary"),
    ],
)
def test_no_search_on_scipys_own_density_does_better(name, shapes, status):
    family = getattr(stats, name)
    x = family.rvs(*shapes, -4.0, 0.3, size=300, random_state=2)
    result = pg.fit(family, x)
    assert result.status == status
    assert_allclose(result.log_likelihood, family.logpdf(x, **result.params).sum(), rtol=1e-10)
    for start in ([*shapes, -4.0, 0.3], [*result.params.values()]):
        found = optimize.minimize(family.nnlf, start, (x,), "Nelder-Mead")
        assert -found.fun < result.log_likelihood + 1e-5


@WEIBULLS
def test_a_pole_at_the_threshold_is_no_maximum(family):
    with pytest.warns(pg.ConvergenceWarning, match="lower end of the support.*as intervals"):
        assert pg.fit(family, 5 + X**4).status == "no_maximum"


@WEIBULLS
def test_a_steep_threshold_has_unreliable_errors(family):
    assert "unreliable" in pg.fit(family, X**1.7).message
    assert "unreliable" not in pg.fit(family, X**0.7).message
    assert "unreliable" not in pg.fit(family, X**1.7, fixed={"loc": 0}).message


def test_a_twins_limits_and_thresholds_carry_over():
    result = pg.fit(stats.t, np.linspace(-1, 1, 50))
    assert result.status == "boundary"
    assert "as df goes to inf, the law becomes Normal" in result.message
    x = stats.genextreme.ppf(np.linspace(0.005, 0.995, 200), 0.65)
    assert "But c is above 0.5" in pg.fit(stats.genextreme, x).message


SPOILS = {
    "rounded": lambda value, x: value.round(3),
    "single": lambda value, x: value.astype(np.float16).astype(float),
    "random": lambda value, x: value + np.random.default_rng(len(x)).normal(0, 1e-3, len(x)),
    "rippled": lambda value, x: value + 1e-4 * np.sin(1e5 * x),
}


@pytest.mark.parametrize("spoil", SPOILS)
def test_a_noisy_density_never_converges(spoil):
    family = Spoiled(name=spoil)
    family.spoil = SPOILS[spoil]
    with pytest.warns(pg.ConvergenceWarning, match="numerical"):
        assert not pg.fit(family, X[:100]).converged


def test_the_same_density_unspoiled_does():
    assert_same_fit(pg.fit(Spoiled(), X[:100]), pg.fit(dist.Logistic, X[:100]))


def test_rows_outside_a_fixed_support_are_named():
    with pytest.raises(ValueError, match="outside the support of weibull_min"):
        pg.fit(stats.weibull_min, [1.0, 2.0, -3.0], fixed={"loc": 0})


def test_a_pile_of_censored_rows_does_not_mislead_the_start():
    x = stats.genlogistic.rvs(2.0, 10.0, 2.0, size=400, random_state=1)
    data = pg.Censored.right(np.minimum(x, 11.0), x < 11.0)
    assert_same_fit(pg.fit(stats.genlogistic, data), pg.fit(stats.genlogistic(2, 10, 2), data))


@pytest.mark.parametrize("family", [stats.truncnorm, stats.bradford])
def test_a_density_that_jumps_at_both_ends_rests_on_the_extremes(family):
    x = stats.truncnorm.rvs(0.2, 1.5, 3.0, 2.0, size=200, random_state=0)
    result = pg.fit(family, x)
    assert result.status == "boundary"
    assert_allclose(family.support(**result.params), [x.min(), x.max()], rtol=1e-8)


@pytest.mark.parametrize(("c", "seed"), [(0.0, 1), (1.0, 0)])
def test_a_right_triangle_is_the_native_one(c, seed):
    x = stats.triang(c, 2, 3).rvs(200, random_state=seed)
    found, native = pg.fit(stats.triang, x), pg.fit(dist.Triangular, x)
    assert found.status == native.status == "boundary"
    assert found.log_likelihood == pytest.approx(native.log_likelihood, abs=1e-5)
    assert found.log_likelihood == pytest.approx(stats.triang(**found.params).logpdf(x).sum())


def test_a_search_along_an_asymptote_is_cut_short(monkeypatch):
    monkeypatch.setattr(numerical_derivatives, "_HESSIANS", 0)
    monkeypatch.setattr(numerical_derivatives, "_FEWEST_HESSIANS", 5)
    x = stats.gumbel_l.ppf(np.linspace(0.001, 0.999, 150)) - np.linspace(1, 0, 150) ** 9
    with pytest.warns(pg.ConvergenceWarning, match="in the steps allowed"):
        assert pg.fit(own_weibull, x).status == "failed"


@WEIBULLS
def test_wrappers_take_them(family):
    data = pg.Censored.right(np.r_[X, [20.0] * 100], np.arange(400) < 300)
    result = pickle.loads(pickle.dumps(pg.fit(dist.Cured.of(family), data, fixed={"loc": 0})))
    assert_same_fit(result, pg.fit(dist.Cured.of(dist.Weibull), data))


def test_a_family_alone_is_no_likelihood_and_no_prior():
    with pytest.raises(TypeError, match=r"SciPy's norm, which has no data"):
        pg.maximize(stats.norm, {"loc": 0.0})
    with pytest.raises(TypeError, match=r"it is <family norm>"):
        pg.fit(dist.Normal, X, prior={"loc": stats.norm})
