"""Large mixtures, whose starts are improved by EM before Newton's method verifies a maximum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import probgraph as pg
from probgraph import distributions as dist
from probgraph.distributions.compound.mixture_same_family import MixtureSameFamily

CENTRES = np.array([[-5.0, 0.0], [0.0, 4.0], [4.0, -2.0]])
FACTORS = np.array([[[1.0, 0], [0.5, 0.7]], [[0.6, 0], [-0.8, 1.0]], [[1.3, 0], [0.0, 0.5]]])
UNITS = np.tile(np.eye(2), (3, 1, 1))


def mixed(components, probs=None):
    count = components.batch_shape[-1]
    weights = dist.Categorical(probs=np.full(count, 1 / count) if probs is None else probs)
    return dist.MixtureSameFamily(weights, components)


POINTS = mixed(dist.MultivariateNormalTriL(CENTRES, FACTORS)).sample(2500, seed=0)


def by_em(x, means, is_shared=False):
    """The textbook's algorithm: the log-likelihood and the means at its end."""
    shares, covariances = np.full(3, 1 / 3), UNITS
    for _ in range(40):
        laws = map(stats.multivariate_normal, means, covariances)
        joint = np.log(shares)[:, None] + [law.logpdf(x) for law in laws]
        weights = special.softmax(joint, axis=0)
        shares, means = weights.mean(axis=1), [np.average(x, 0, each) for each in weights]
        covariances = [np.cov(x.T, aweights=each, bias=True) for each in weights]
        covariances = [np.average(covariances, 0, shares)] * 3 if is_shared else covariances
    return special.logsumexp(joint, axis=0).sum(), np.array(means)


@pytest.fixture
def improved(monkeypatch):
    """The numbers of starts that mixtures have improved."""
    counts, method = [], MixtureSameFamily._improved_starts

    def counted(*arguments):
        counts.append(len(starts := method(*arguments)))
        return starts

    monkeypatch.setattr(MixtureSameFamily, "_improved_starts", counted)
    return counts


@pytest.mark.parametrize(("offset", "unit"), [(0.0, 1.0), (1e7, 1.0), (0.0, 1e-40)])
def test_a_rough_start_reaches_the_maximum(improved, offset, unit):
    x = offset + unit * POINTS
    result = pg.fit(mixed(dist.MultivariateNormalTriL(x[:3], unit * UNITS)), x)
    value, means = by_em(POINTS, CENTRES)
    assert (result.status, improved) == ("optimum", [1])
    assert result.log_likelihood + POINTS.size * np.log(unit) == pytest.approx(value, abs=1e-5)
    name = "components_distribution.loc"
    assert_allclose((result.params[name] - offset) / unit, means, atol=1e-6)
    # The components hardly overlap, so each mean is about as certain as that of its own rows.
    alone = np.linalg.norm(FACTORS, axis=-1) / np.sqrt(len(x) / 3)
    assert_allclose(result.stderr[name] / unit, alone, rtol=0.08)


def test_a_shared_covariance_is_pooled(improved):
    result = pg.fit(mixed(dist.MultivariateNormalTriL(POINTS[:3], np.eye(2))), POINTS)
    assert improved == [1]
    assert result.log_likelihood == pytest.approx(by_em(POINTS, CENTRES, True)[0], abs=1e-6)


def test_a_function_keeps_the_order_of_its_start(improved):
    def model(shares, loc, factor):
        return mixed(dist.MultivariateNormalTriL(loc, factor), shares)

    init = {"shares": [0.3, 0.3, 0.4], "loc": CENTRES[[2, 0, 1]] + 1, "factor": UNITS}
    result = pg.fit(model, POINTS, init=init)
    assert improved == [1]
    assert_allclose(result.params["loc"], by_em(POINTS, CENTRES)[1][[2, 0, 1]], atol=1e-6)


@pytest.mark.parametrize(
    "components",
    [
        dist.MultivariateNormalDiag(CENTRES, np.ones((3, 1))),
        dist.MultivariateNormalDiag(scale_diag=[[1.0, 2.0], [2.0, 1.0], [3.0, 3.0]]),
        dist.MultivariateNormalTriL(CENTRES),
        dist.Independent(dist.Normal(CENTRES, [1.0, 2.0])),
        dist.MultivariateStudentT([3.0, 5.0, 9.0], CENTRES, FACTORS),
    ],
    ids=["spherical", "no means", "no scale", "independent", "student"],
)
def test_the_m_step_leaves_no_slope(components):
    x, weights = POINTS[:200], np.random.default_rng(0).dirichlet(np.ones(3), 200).T
    for _ in range(60):
        components = components._reweighted(x, weights)

    def value(name, factor):
        law = components.with_parameters({name: components.parameters[name] * factor})
        return np.sum(weights.T * law.log_prob(x[:, None]))

    for name in components.parameters.keys() - {"df"}:
        assert abs(value(name, 1 + 1e-5) - value(name, 1 - 1e-5)) < 1e-9


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"fixed": {"mixture_distribution.probs": np.full(5, 0.2)}},
        {"prior": {"components_distribution.scale": dist.Gamma(2.0, 2.0)}},
        {"data": "censored"},
    ],
    ids=["fixed", "prior", "censored"],
)
def test_em_is_not_asked_about_another_likelihood(improved, options):
    law = mixed(dist.Normal(6.0 * np.arange(5), np.ones(5)))
    x = law.sample(200, seed=0)
    data = pg.Censored.right(np.minimum(x, 25), x < 25) if "data" in options else x
    assert pg.fit(law, **{**options, "data": data}).status == "optimum"
    assert not improved


@pytest.mark.parametrize("family", [dist.Normal, dist.Gumbel])
def test_many_components_reach_at_least_the_maximum_near_the_truth(improved, family):
    laws = [family(8.0 * index, 1.0) for index in range(14)]
    law = dist.Mixture(dist.Categorical(probs=np.full(14, 1 / 14)), laws)
    x = law.sample(600, seed=1)
    result = pg.fit(law, x)
    assert result.status == "optimum"
    assert improved[0] > 0
    assert result.log_likelihood > law.log_prob(x).sum()
    assert_allclose(
        [each.loc for each in result.distribution.components], 8 * np.arange(14), atol=0.6
    )


def test_a_rare_component_of_the_start_is_not_lost_with_the_sample():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(8.0 * rng.integers(3, size=20_000)), rng.normal(4.0, 0.001, 9))
    start = mixed(dist.Normal([0.0, 4.0, 8.0, 16.0], [1.0, 0.001, 1.0, 1.0]))
    assert pg.fit(start, x).params["components_distribution.scale"][1] < 0.002


def test_ties_alone_still_have_no_maximum():
    x = np.repeat([0.0, 1.0, 5.0, 9.0], 10)
    with pytest.warns(pg.ConvergenceWarning, match="collapsed"):
        result = pg.fit(mixed(dist.Normal([0.0, 1.0, 5.0, 9.0], np.ones(4))), x)
    assert result.status == "no_maximum"
