"""If each level's outcomes are all at one extreme, the approximation's peak is no maximum."""

import numpy as np
import pytest

import probgraph as pg
from probgraph import distributions as dist
from probgraph.fitting.effects import linear

G = np.arange(48) // 4
Y = G % 2
MODEL = pg.Regression(dist.Bernoulli, probs="(1 | g)")


def fit(y=Y, model=MODEL, g=G, **keywords):
    return pg.fit(model, y, covariates={"g": g}, **keywords)


def by_name(y):
    return fit(
        y,
        lambda a, u, g: dist.Bernoulli(logits=a + u[g]),
        init={"a": 0.0, "u": np.zeros(12), "sd": pg.Parameter(1.0, low=0)},
        prior={"u": lambda sd: dist.Normal(0.0, sd)},
        random="u",
    )


FORMS = {
    "binary": fit,
    "quadrature": lambda: fit(nodes=7),
    "weighted": lambda: fit(Y[::4], g=G[::4], weights=[4] * 12),
    "binomial": lambda: fit(
        4 * Y[::4], pg.Regression(dist.Binomial, probs="(1 | g)"), G[::4], fixed={"total_count": 4}
    ),
    "censored": lambda: fit(
        pg.Censored(np.where(Y, 0, -np.inf), np.where(Y, np.inf, 0)),
        pg.Regression(dist.Logistic, loc="(1 | g)"),
        fixed={"scale": 1.0},
    ),
    "named": lambda: by_name(Y),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_levels_that_are_each_all_alike_have_no_maximum(form):
    with pytest.warns(pg.ConvergenceWarning, match="each level of g has only.*sd a prior"):
        assert FORMS[form]().status == "no_maximum"


def test_a_mixed_level_a_prior_or_a_held_spread_gives_a_maximum():
    mixed = np.where(np.arange(48) % 16 == 0, 1 - Y, Y)
    assert fit(mixed).status == by_name(mixed).status == "optimum"
    assert fit(prior={"probs.g.sd": dist.HalfNormal(2.0)}).status == "optimum"
    assert fit(fixed={"probs.g.sd": 2.0}).status == "optimum"


def test_a_response_that_the_levels_fix_is_diagnosed_in_few_steps(monkeypatch):
    expanded, calls = linear.LinearLaplace._expanded, []
    monkeypatch.setattr(
        linear.LinearLaplace, "_expanded", lambda *given: calls.append(1) or expanded(*given)
    )
    y = np.array([1.0, 2.0, 2.0, 5.0, 3.0, 8.0])
    with pytest.warns(pg.ConvergenceWarning, match="scale goes to 0"):
        assert fit(y, pg.Regression(dist.Normal, loc="(1 | g)"), g=y).status == "no_maximum"
    assert len(calls) < 10_000
