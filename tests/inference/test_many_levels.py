"""What follows a fit of thousands of levels is done, or refused at once."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist
from probgraph.inference import sandwich

LEVELS = 2100
# The last 50 levels have nine rows, and the others three.
SITE = np.concatenate([np.arange(LEVELS).repeat(3), np.arange(LEVELS - 50, LEVELS).repeat(6)])
Y = np.random.default_rng(0).normal(SITE % 7)


def fit(data=Y, **keywords):
    model = pg.Regression(dist.Normal, loc="C(site)")
    return pg.fit(model, data, covariates={"site": SITE}, **keywords)


@pytest.fixture(scope="module")
def result():
    return fit()


def test_a_bootstrap_that_would_lose_levels_is_refused(result):
    lost = np.sum((1 - np.bincount(SITE) / len(SITE)) ** len(SITE))
    with pytest.raises(ValueError, match=rf"about {lost:.0f} levels.*parametric=True"):
        result.bootstrap(2)
    with pytest.raises(ValueError, match="levels would have none"):
        result.bootstrap(2, cluster=SITE // 2)


def test_a_bootstrap_that_keeps_the_levels_is_done(result):
    assert result.bootstrap(2, parametric=True).n_failed == 0
    assert fit(weights=np.full(len(Y), 20)).bootstrap(2).n_failed == 0


def test_each_refusal_of_a_profile_names_a_cure_that_its_caller_has(result):
    for call, cure in [
        (result.confint, 'Choose some with `names`, or use method="wald"'),
        (lambda: result.estimate(lambda law: law.mean(), {"site": 3}), r'\. Use method="delta"'),
        (lambda: result.plot_profile("loc"), "Name one entry by its label"),
    ]:
        with pytest.raises(ValueError, match=cure):
            call()


def test_goodness_of_fit_refuses_too_many_scores(monkeypatch):
    monkeypatch.setattr(sandwich, "_MOST_SCORES", 10**6)
    with pytest.raises(ValueError, match="goodness_of_fit needs them"):
        fit(weights=np.full(len(Y), 1.5)).goodness_of_fit()


def test_the_effects_of_the_commonest_levels_are_drawn(result):
    (axes,) = result.plot(plt.Figure().add_subplot(), kind="effects").axes
    assert axes.get_title("left") == "C(site): commonest of 2,100"
    means = np.bincount(SITE, Y) / np.bincount(SITE)
    assert_allclose(axes.lines[0].get_xdata(), means[-50:], atol=1e-6)
