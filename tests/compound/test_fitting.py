"""Fits of wrappers, mixtures and a user's own family."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import probgraph as pg
from probgraph import distributions as dist
from probgraph.optimize import search
from tests.parameters.families import DensityOnly, Rayleigh
from tests.support import CASES, columns

HALVES = dist.Categorical(probs=[0.5, 0.5])
WAITING = columns("faithful.csv")["waiting"]


def normals(loc, scale, weights=HALVES):
    return dist.MixtureSameFamily(weights, dist.Normal(loc, scale))


def maximum(log_likelihood, start):
    """The independent answer: a simplex search on a likelihood written with SciPy."""
    options = {"xatol": 1e-7, "fatol": 1e-10, "maxfev": 5000}
    return -optimize.minimize(
        lambda theta: -log_likelihood(*theta), start, method="Nelder-Mead", options=options
    ).fun


@pytest.mark.parametrize("loc", [[50.0, 85.0], [85.0, 50.0], [0.0, 0.0]])
def test_faithful_from_any_start(loc):
    case = CASES["faithful_normal_mixture"]
    result = pg.fit(normals(loc, [10.0, 10.0]), WAITING)
    assert result.status == "optimum"
    assert_allclose(result.log_likelihood, case["log_likelihood"], atol=1e-6, rtol=0)
    assert_allclose(result.aic, 2 * 5 - 2 * result.log_likelihood)
    for found, expected in [(result.params, case["params"]), (result.stderr, case["stderr"])]:
        assert_allclose(found["mixture_distribution.probs"][0], expected["weight_0"], rtol=1e-4)
        for name in ("loc", "scale"):
            pair = [expected[f"{name}_{j}"] for j in range(2)]
            assert_allclose(found[f"components_distribution.{name}"], pair, rtol=1e-4)


def test_faithful_as_a_list_with_logits():
    components = [dist.Normal(90.0, 5.0), dist.Normal(60.0, 5.0)]
    result = pg.fit(dist.Mixture(dist.Categorical(logits=[0.0, 0.0]), components), WAITING)
    case = CASES["faithful_normal_mixture"]
    assert_allclose(result.log_likelihood, case["log_likelihood"], atol=1e-6, rtol=0)
    assert_allclose(result.params["components.0.loc"], case["params"]["loc_0"], rtol=1e-5)


@pytest.mark.parametrize("kind", ["quantized", "truncated", "censored"])
def test_mixtures_of_incomplete_data(kind):
    def log_likelihood(w, loc0, loc1, scale):
        def mixed(method, x):
            return w * method(x, loc0, scale) + (1 - w) * method(x, loc1, scale)

        pdf, cdf, sf = stats.norm.pdf, stats.norm.cdf, stats.norm.sf
        seen = WAITING[WAITING <= 85]
        if kind == "quantized":
            return np.log(mixed(cdf, WAITING) - mixed(cdf, WAITING - 1)).sum()
        if kind == "truncated":
            return np.log(mixed(pdf, seen) / mixed(cdf, 85)).sum()
        return np.log(mixed(pdf, seen)).sum() + np.sum(WAITING > 85) * np.log(mixed(sf, 85))

    law = normals([60.0, 70.0], 10.0)
    model, data = {
        "quantized": (dist.QuantizedDistribution(law), WAITING),
        "truncated": (dist.Truncated(law, high=85), WAITING[WAITING <= 85]),
        "censored": (law, pg.Censored.right(np.minimum(WAITING, 85), WAITING <= 85)),
    }[kind]
    result = pg.fit(model, data)
    assert result.status == "optimum"
    assert_allclose(result.log_likelihood, maximum(log_likelihood, [0.4, 55, 80, 6]), atol=1e-6)


def test_zero_truncated_and_zero_inflated_counts_share_a_rate():
    counts = dist.ZeroInflated(dist.Poisson(2.0), probs=0.3).sample(500, seed=0)
    mean = counts[counts > 0].mean()
    rate = optimize.brentq(lambda rate: rate / -np.expm1(-rate) - mean, 0.1, 10)
    truncated = pg.fit(dist.Truncated(dist.Poisson(1.0), low=1), counts[counts > 0])
    inflated = pg.fit(dist.ZeroInflated(dist.Poisson(1.0), probs=0.5), counts)
    assert_allclose([truncated.params["rate"], inflated.params["distribution.rate"]], rate)
    assert_allclose(inflated.params["probs"], 1 - counts.mean() / rate, rtol=1e-6)


def test_zeros_among_amounts():
    amounts = dist.ZeroInflated(dist.Exponential(0.2), probs=0.6).sample(400, seed=0)
    result = pg.fit(dist.ZeroInflated(dist.Exponential(1.0), probs=0.5), amounts)
    expected = [1 / amounts[amounts > 0].mean(), np.mean(amounts == 0)]
    assert_allclose(list(result.params.values()), expected, rtol=1e-6)


def test_categorical_shares():
    result = pg.fit(dist.Categorical, [0, 1, 1, 2, 2, 2, 2, 1])
    shares = np.array([1, 3, 4]) / 8
    assert_allclose(result.params["probs"], shares, rtol=1e-6)
    assert_allclose(result.stderr["probs"], np.sqrt(shares * (1 - shares) / 8), rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_users_family_needs_no_start(unit):
    data = unit * stats.rayleigh.rvs(size=100, random_state=0)
    assert_allclose(pg.fit(DensityOnly, data).params["scale"], np.sqrt(np.mean(data**2) / 2))
    seen, event = np.minimum(data, unit), data < unit
    censored = pg.fit(Rayleigh, pg.Censored.right(seen, event))
    assert_allclose(censored.params["scale"], np.sqrt(np.sum(seen**2) / (2 * event.sum())))


def test_starts_keep_the_form_of_the_model():
    rng = np.random.default_rng(0)
    components = [dist.Poisson(log_rate=0.0), dist.Binomial(100, logits=0.0)]
    for law in (
        dist.QuantizedDistribution(normals([0.0, 1.0], 2.0), high=100),
        dist.Mixture(dist.Categorical(logits=[0.0, 0.0]), components),
    ):
        starts = law._alternative_starts(WAITING, rng)
        assert len(starts) >= 3
        for start in starts:
            shapes = [{k: np.shape(v) for k, v in d.parameters.items()} for d in (start, law)]
            assert shapes[0] == shapes[1]
            assert start.log_prob(WAITING).mean() > -7


def test_only_interchangeable_components_are_ordered():
    components = [dist.Normal(9.0, 1.0), dist.Laplace(0.0, 1.0), dist.Normal(3.0, 2.0)]
    law = dist.Mixture(dist.Categorical(probs=[0.2, 0.3, 0.5]), components)
    ordered = law._ordered()
    assert [component.loc for component in ordered.components] == [3, 0, 9]
    assert_array_equal(ordered.cat.probs, [0.5, 0.3, 0.2])
    assert_allclose(ordered.log_prob(1.0), law.log_prob(1.0))
    assert_array_equal(normals(0.0, [5.0, 1.0])._ordered().components_distribution.scale, [1, 5])


def test_collapse_is_told_from_a_tight_cluster():
    data = np.array([0.0, 1.0, 2.0, 3.0, 1e9, 1e9 + 0.01, 1e9 + 0.02])
    assert normals([1.5, 1e9 + 0.01], [1.0, 0.01])._collapse(data) is None
    spike = normals([1.0, 1e9], [1e-6, 1e9])
    assert spike._collapse(data) == "components_distribution.scale"
    inflated = dist.ZeroInflated(spike, probs=0.5)
    assert inflated._collapse(data) == "distribution.components_distribution.scale"


def test_a_fit_does_not_end_on_a_spike():
    result = pg.fit(normals([78.0, 70.0], [1e-3, 13.0]), WAITING)
    expected = CASES["faithful_normal_mixture"]["log_likelihood"]
    assert_allclose(result.log_likelihood, expected, atol=1e-6, rtol=0)


def test_a_poor_start_is_dropped_once_another_has_converged():
    rng = np.random.default_rng(0)
    data = rng.normal(4.0 * rng.choice(5, 1000), 1)
    crowded = normals(np.arange(5.0), np.ones(5), dist.Categorical(probs=np.full(5, 0.2)))
    with mock.patch.object(search, "surroundings", wraps=search.surroundings) as probing:
        result = pg.fit(crowded, data)
    assert (result.status, probing.call_count) == ("optimum", 0)
    assert_allclose(result.params["components_distribution.loc"], 4 * np.arange(5), atol=0.3)
