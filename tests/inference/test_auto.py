"""`compare("auto")` chooses families by the data's support and kind."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from probgraph.distributions.candidates import suitable_families

RNG = np.random.default_rng(0)


def names(values, kind="auto", named=()):
    values = np.asarray(values, float)
    found = suitable_families(kind, values, values.min(), values.max(), named)
    return {each.__name__ for each in found.families}


@pytest.mark.parametrize(
    ("values", "some", "none"),
    [
        ([0.5, 7.2], "Weibull Burr Pareto Normal PearsonIII", "Beta Poisson Tweedie JohnsonSU"),
        ([0.1, 0.7], "Beta Kumaraswamy LogitNormal Gamma", "Bernoulli"),
        ([0.1, 1.0], "Gamma", "Beta"),
        ([-0.5, 7.2], "Normal JohnsonSU Triangular Uniform", "Gamma Pareto VonMises"),
        ([0, 0.5, 7.2], "Tweedie Hurdle(Gamma) Hurdle(LogNormal)", "Gamma Normal Hurdle(Beta)"),
        ([0, 1, 7], "Poisson ZeroInflated(Poisson)", "Zipf Skellam Bernoulli Binomial Normal"),
        ([1, 1, 2, 7000], "Zipf LogSeries NegativeBinomial", "ZeroInflated(Poisson) Pareto"),
        ([0, 1, 1], "Bernoulli Poisson", "ZeroInflated(Poisson)"),
        ([-2, 0, 3], "Skellam", "Poisson"),
        ([380, 421, 396], "Poisson", "Normal"),
        ([120, 450, 900], "Weibull", "Poisson"),
    ],
)
def test_candidates_follow_the_support_and_the_kind(values, some, none):
    assert names(values) >= set(some.split())
    assert names(values).isdisjoint(none.split())


def test_the_reading_of_whole_numbers_can_be_chosen():
    assert "Normal" in names([380, 421, 396], "continuous")
    assert "Poisson" in names([120, 450, 900], "counts")


def test_named_parameters_narrow_the_candidates():
    assert {"Binomial", "BetaBinomial"} <= names([0, 30], named=["total_count"])
    assert "Poisson" not in names([0, 30], named=["total_count"])


def test_a_long_ranking_fits_on_a_screen_and_keeps_every_model():
    x = stats.gamma(3.0, scale=2.0).ppf((np.arange(500) + 0.5) / 500)
    ranking = pg.compare("auto", x)
    assert ranking[0].name == "Gamma"
    shape, _, scale = stats.weibull_min.fit(x, floc=0)
    right = stats.weibull_min.logpdf(x, shape, scale=scale).sum()
    assert_allclose(ranking["Weibull"].result.log_likelihood, right, 1e-9)
    assert all(each.result for each in ranking)
    lines = str(ranking).splitlines()
    assert len(lines) <= 24 < len(ranking)
    assert max(map(len, lines)) <= 100
    assert str(pickle.loads(pickle.dumps(ranking))) == str(ranking)


def test_counts_with_weights_and_truncation():
    k = np.arange(1, 25)
    weights = 5000 * stats.nbinom.pmf(k, 2, 0.45)
    ranking = pg.compare("auto", k, weights=weights, truncation=(1, None))
    assert ranking[0].name == "NegativeBinomial"
    assert 'taken as counts; see also "continuous"' in str(ranking)


def test_every_candidate_gives_exact_zeros_a_probability():
    ranking = pg.compare("auto", np.append(np.zeros(40), RNG.lognormal(0, 1.5, 160)))
    assert ranking[0].name == "Hurdle(LogNormal)"
    assert_allclose(ranking.best.params["zero"], 0.2)


@pytest.mark.parametrize(
    ("arguments", "keywords", "error", "words"),
    [
        (("all", [1.5]), {}, TypeError, "one of 'auto', 'counts', 'continuous', but it is 'all'"),
        (("auto",), {}, ValueError, "needs data"),
        (("auto", [1.5]), {"covariates": {"x": [1]}}, ValueError, "takes no covariates"),
        (("auto", np.ones((3, 2))), {}, ValueError, r"shape \(3, 2\)"),
        (("auto", [1.5, np.nan]), {}, ValueError, "NaN"),
        (("auto", [1.5]), {"fixed": {"shape": 1}}, ValueError, "No family .*'shape'"),
    ],
)
def test_bad_input_is_named(arguments, keywords, error, words):
    with pytest.raises(error, match=words):
        pg.compare(*arguments, **keywords)
