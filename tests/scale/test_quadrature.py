"""Sums by quadrature are those over every row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist
from probgraph.compiler import BlockSum, Request
from probgraph.compiler.panels import PanelRule
from probgraph.fitting.joint import joined
from probgraph.fitting.quadrature import Quadratures
from tests.scale.models import assert_same_fit

ROWS = 70_000
rng = np.random.default_rng(0)
NORMAL, UNIFORM = rng.normal(size=ROWS), rng.random(ROWS)


@pytest.fixture
def lengths(monkeypatch):
    """The number of rows or nodes in each sum that has been evaluated."""
    seen, quickly = [], BlockSum.quickly
    monkeypatch.setattr(
        BlockSum, "quickly", lambda sums, x: seen.append(sums._count) or quickly(sums, x)
    )
    return seen


def over_every_row(work):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Quadratures, "sums", lambda *_: [])
        return work()


@np.errstate(all="ignore")
def rule_for(function, columns, weights=None):
    """The nodes and weights of a rule that suits a function; None if there is none."""
    rule = PanelRule(columns if weights is None else [*columns, weights], len(columns))

    def values(columns):
        return function(*columns)

    return rule.columns() if rule.refine(values, rule.values(values, rule.panels)) else None


SUMS = {
    "a pole at an end": (np.log, UNIFORM**20),
    "poles at both": (lambda x: np.log(x) + np.log1p(-x), stats.beta(0.3, 0.3).ppf(UNIFORM)),
    "heavy tails": (lambda x: np.log1p(x * x), NORMAL / NORMAL[::-1] ** 3),
    "an outlier": (np.square, np.append(NORMAL, 1e12)),
    "a gap": (np.tanh, NORMAL + 1e3 * (UNIFORM < 0.37)),
    "an offset": (lambda x: np.cos(x - 1e9), 1e9 + NORMAL),
    "a kink": (lambda x: np.abs(x - 0.3), NORMAL),
    "a kink on a row": (lambda x: np.abs(x - NORMAL[0]), NORMAL),
    "a small step": (lambda x: 1 + 1e-6 * (x > 0.3), NORMAL),
    "an atom": (lambda x: np.where(x > 0, np.log(x), 7.0), np.maximum(NORMAL, 0)),
    "tiny values": (lambda x: 1e-200 * np.exp(5 * x), NORMAL),
    "counts": (lambda x: stats.poisson.logpmf(x, 1e4), np.floor(1e6 * UNIFORM)),
}


@pytest.mark.parametrize("weights", [None, UNIFORM[::-1] ** -0.9], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", SUMS)
def test_a_short_rule_gives_the_sum(name, weights):
    function, x = SUMS[name][0], SUMS[name][1][-ROWS:]
    nodes, node_weights = rule_for(function, [x], weights)
    with np.errstate(all="ignore"):
        terms = function(x) * (1 if weights is None else weights)
        assert abs(node_weights @ function(nodes) - terms.sum()) < 1e-13 * np.abs(terms).sum()
    assert len(nodes) < ROWS / 10


@pytest.mark.parametrize("widths", [0.5, 10 ** (-UNIFORM)], ids=["equal", "varied"])
def test_a_rule_for_intervals_gives_the_sum(widths):
    def function(lower, upper):
        return np.log(np.arctan((upper - lower) / (99 + lower * upper)))

    ends, weights = [NORMAL, NORMAL + widths], UNIFORM[::-1]
    *nodes, node_weights = rule_for(function, ends, weights)
    assert_allclose(node_weights @ function(*nodes), weights @ function(*ends), rtol=1e-13)
    assert len(node_weights) < ROWS / 5


def test_there_is_no_rule_for_a_rough_function():
    assert rule_for(lambda x: 1 + 1e-9 * np.sin(1e9 * x), [NORMAL]) is None


def observed(law, scheme):
    x, limit = (law.sample(ROWS if scheme == "exact" else 90_000, seed=k) for k in (1, 2))
    if scheme == "interval":
        lower = x - np.random.default_rng(3).random(len(x))
        return pg.Censored(lower, lower + 1)
    if scheme == "left":
        return pg.Censored.left(np.maximum(x, limit), x >= limit)
    return x if scheme == "exact" else pg.Censored.right(np.minimum(x, limit), x <= limit)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("law", "scheme"),
    [
        (dist.Gamma(0.3, 2.0), "right"),
        (dist.Beta(0.6, 0.8), "left"),
        (dist.Logistic(1.0, 2.0), "interval"),
        (dist.Laplace(1.0, 2.0), "right"),
        (dist.Uniform(1.0, 2.0), "right"),
        (dist.GeneralizedPareto(1.0, 2.0, -0.3), "exact"),
        (dist.NegativeBinomial(3.0, logits=10.0), "exact"),
    ],
    ids=str,
)
def test_a_fit_is_that_to_every_row_and_visits_few(law, scheme, lengths):
    data = observed(law, scheme)
    fit = pg.fit(type(law), data)
    assert 0 < max(lengths) < 8000
    expected = over_every_row(lambda: pg.fit(type(law), data))
    assert_same_fit(fit, expected, 1e-5)
    assert_allclose([*fit.stderr.values()], [*expected.stderr.values()], rtol=1e-5)
    assert fit.message == expected.message


@np.errstate(all="ignore")
def sums_of(law, data, requests):
    objective = joined([pg.Likelihood(law, data)], None, None, None, 0, 1).terms[0].objective()
    return [objective.evaluate(request) for request in requests]


@pytest.mark.parametrize("variant", ["exact", "barrier", "smoothed", "outer_product"])
def test_every_variant_is_right_wherever_it_is_asked(variant):
    law = dist.Triangular(-1.0, 4.0, 0.5)
    data, points = observed(law, "right"), [[-1, 4, 0.5], [-9, 4.001, 3], [-1.01, 50, -0.9]]
    requests = [Request(np.array(z, float), 2, None, variant, 1e-3) for z in points]
    expected = over_every_row(lambda: sums_of(law, data, requests))
    for found, sums in zip(sums_of(law, data, requests), expected, strict=True):
        assert_allclose(found.value, sums.value, rtol=1e-13)
        assert_allclose(found.gradient, sums.gradient, rtol=1e-10, atol=1e-6)
        assert_allclose(found.hessian, sums.hessian, rtol=1e-9, atol=1e-6)


def test_a_point_that_leaves_rows_outside_the_support_has_no_value(lengths):
    (sums,) = sums_of(dist.Uniform(0.0, 1.0), UNIFORM, [Request(np.array([0.0, 0.7]), 2)])
    assert sums.value == -np.inf
    assert not lengths


def test_plain_arithmetic_is_sorted_only_for_many_passes(lengths):
    law = dist.Weibull(1.7, 2.0)
    x = law.sample(ROWS, seed=0)
    sums = sums_of(law, x, [Request(np.array([1.5, 2.0]), 2)] * 8)
    assert lengths[0] == ROWS > 50 * lengths[-1]
    assert_allclose(
        [each.value for each in sums], stats.weibull_min(1.5, 0, 2).logpdf(x).sum(), 1e-13
    )


def test_statistics_that_cancel_give_way_to_a_rule(reference_calls):
    law = dist.Gamma(1e4, 2.0)
    x = law.sample(ROWS, seed=0)
    (sums,) = sums_of(law, x, [Request(np.array([1e4, 2.0]), 2)])
    assert 0 < sum(reference_calls) < ROWS / 50
    assert_allclose(sums.value, law.log_prob(x).sum(), 1e-13)


def test_rows_that_are_not_kept_are_not_sorted_for_each_of_many_passes(lengths):
    lazy = pytest.importorskip("dask.array").from_array(NORMAL, chunks=ROWS // 2)
    sums_of(dist.Laplace(0.0, 1.0), lazy, [Request(np.array([0.0, 1.0]), 2)])
    assert lengths == [ROWS // 2] * 2


def test_a_narrow_component_is_not_passed_over():
    law = dist.Mixture(
        dist.Categorical(probs=[0.999, 0.001]), [dist.Normal(0.0, 1.0), dist.Normal(0.123, 1e-5)]
    )
    x = law.sample(ROWS, seed=0)
    z = joined([pg.Likelihood(law, x)], None, None, None, 0, 1).space.origin
    assert_allclose(sums_of(law, x, [Request(z, 0)] * 8)[-1].value, law.log_prob(x).sum(), 1e-12)


def test_counts_censored_between_whole_numbers_are_tallied(lengths):
    x, limit = dist.Poisson(4.0).sample(ROWS, seed=0), 6 * UNIFORM
    fit = pg.fit(dist.Poisson, pg.Censored.right(np.minimum(x, limit), x <= limit))
    law = stats.poisson(fit.params["rate"])
    expected = np.where(x <= limit, law.logpmf(x), law.logsf(limit)).sum()
    assert_allclose(fit.log_likelihood, expected, rtol=1e-12)
    assert set(lengths) == {6}


def test_one_value_that_is_no_count_is_not_passed_over():
    x = np.append(np.floor(1e6 * UNIFORM), 500_000.5)
    assert rule_for(lambda x: stats.poisson.logpmf(x, 1e4), [x]) is None
