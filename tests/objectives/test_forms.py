"""A family, an instance and a function for one model get one answer."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import probgraph as pg
from benchmarks.sweep import LAWS
from probgraph import distributions as dist
from tests.scale.models import assert_same_fit

RNG = np.random.default_rng(0)
GEV = dist.GeneralizedExtremeValue


class Lomax(dist.Distribution):
    concentration: pg.Value = dist.parameter(dist.positive)
    scale: pg.Value = dist.parameter(dist.positive)
    support = dist.nonnegative
    traits = dist.Traits(limits={("concentration", math.inf): "Exponential"})

    def _log_prob(self, x):
        rate = self.concentration / self.scale
        return np.log(rate) - (self.concentration + 1) * np.log1p(x / self.scale)


def three_fits(law, data, fixed):
    """The instance and the function start from `law`, and the function declares no bounds."""
    family, init = type(law), {k: x for k, x in law.parameters.items() if k not in fixed}
    with warnings.catch_warnings(action="ignore", category=pg.ConvergenceWarning):
        return [
            pg.fit(family, data, fixed=fixed),
            pg.fit(law, data, fixed=fixed),
            pg.fit(lambda **p: family(**p), data, fixed=fixed, init=init),
        ]


def labels(result):
    return [line.split()[0] for line in str(result).split("---\n")[1].splitlines()[:-2]]


def assert_one_answer(fits):
    for other in fits[1:]:
        assert (other.status, other.message) == (fits[0].status, fits[0].message)
        assert labels(other) == labels(fits[0])
        if other.converged:
            assert_same_fit(other, fits[0], 1e-3)


@pytest.mark.slow
@settings(max_examples=80)
@given(
    name=st.sampled_from(sorted(LAWS)),
    seed=st.integers(0, 2**32),
    unit=st.sampled_from([1e-6, 1.0, 1e6]),
    is_censored=st.booleans(),
)
@example(name="AsymmetricLaplace", seed=171, unit=1e-6, is_censored=False)
@example(name="AsymmetricLaplace", seed=100736, unit=1e-6, is_censored=True)
@example(name="AsymmetricLaplace", seed=2, unit=1e-6, is_censored=True)
@example(name="AsymmetricLaplace", seed=11, unit=1e-6, is_censored=True)
@example(name="AsymmetricLaplace", seed=24, unit=1.0, is_censored=True)
def test_the_three_forms_agree_on_a_family_s_own_draws(name, seed, unit, is_censored):
    rng = np.random.default_rng(seed)
    law = LAWS[name](rng, unit, 0.0)
    x, limit = law.sample(200, seed=rng), law.quantile(0.9) if is_censored else np.inf
    fixed = {"total_count": law.total_count} if name in ("Binomial", "BetaBinomial") else {}
    assert_one_answer(three_fits(law, pg.Censored.right(np.minimum(x, limit), x <= limit), fixed))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "law", "data", "fixed"),
    [
        ("boundary", GEV(0.5, 1.0, -1.0), -RNG.exponential(size=50), {"concentration": -1.0}),
        ("no_maximum", GEV(0.0, 1.0, -0.2), GEV(0.0, 1.0, -1.5).sample(400, seed=1), {}),
        ("boundary", dist.Poisson(1.0), [0] * 9, {}),
        ("boundary", dist.StudentT(5.0, 0.0, 1.0), np.linspace(0, 1, 60), {}),
        ("boundary", Lomax(3.0, 2.0), np.linspace(0.01, 1, 60), {}),
        ("boundary", dist.Categorical(probs=[0.3, 0.3, 0.4]), [0, 0, 2], {}),
        ("optimum", dist.MultivariateNormalTriL([0, 0], np.eye(2)), RNG.normal(size=(30, 2)), {}),
        ("no_maximum", dist.Exponential(1.0), pg.Censored([1.0, 2.0], np.inf), {}),
    ],
)
def test_the_three_forms_agree_on_hard_data(status, law, data, fixed):
    fits = three_fits(law, data, fixed)
    assert fits[0].status == status
    assert_one_answer(fits)


def test_a_family_of_one_s_own_names_its_limit():
    x = np.linspace(0.01, 1, 60)
    result, limit = pg.fit(Lomax, x), pg.fit(dist.Exponential, x)
    assert "as concentration goes to inf, the law becomes Exponential" in result.message
    assert_allclose(result.log_likelihood, limit.log_likelihood, atol=1e-7)
    assert "halve it" in pg.likelihood_ratio_test(limit, result).message


def test_a_message_uses_the_function_s_own_name_for_a_parameter():
    result = pg.fit(lambda nu: dist.StudentT(nu, 0.5, 0.3), np.linspace(0, 1, 60), init={"nu": 3})
    assert "as nu goes to inf" in result.message


def test_the_ratio_test_counts_the_components_of_a_function():
    x = RNG.normal(5.0 * RNG.integers(3, size=300))

    def mixture(raw, loc, scale):
        shares = dist.Categorical(logits=np.concatenate([raw, [0.0]]))
        return dist.MixtureSameFamily(shares, dist.Normal(loc, scale))

    two, three = (
        pg.fit(mixture, x, init={"raw": np.zeros(k - 1), "loc": np.linspace(0, 9, k), "scale": 1})
        for k in (2, 3)
    )
    assert "does not hold" in pg.likelihood_ratio_test(two, three).message


FRAME = pd.DataFrame({"age": RNG.normal(size=80), "dose": RNG.uniform(size=80)})


@pytest.mark.parametrize("start", [0.0, 1.0])
@pytest.mark.parametrize(
    "predictor",
    [
        lambda b, X: X @ b,
        lambda b, X: b @ X.T,
        lambda b, X: (X * b).sum(-1),
        lambda b, X: X @ (2 * b),
        lambda b, X: b[0] * X["age"] + X["dose"] * b[1],
        lambda b, X: (X - X.mean(0)) / X.std(0) @ b,
        lambda b, X: (np.asarray(X) - 1) @ b,
    ],
)
def test_labels_depend_on_neither_the_start_nor_the_spelling(predictor, start):
    y = 2 * np.exp(FRAME @ [0.3, 0.5]) + 0.1 * np.random.default_rng(1).normal(size=80)
    arguments = {"covariates": {"X": FRAME}, "init": {"a": start, "b": np.zeros(2)}}

    def model(a, b, X):
        return dist.Normal(a * np.exp(predictor(b, X)), 0.1)

    assert labels(pg.fit(model, y, **arguments)) == ["a", "b[age]", "b[dose]"]
    assert "b[dose]" in str(pg.fit_groups(model, y, np.arange(80) % 2, **arguments))


def test_an_intercept_column_that_the_model_adds_keeps_its_number():
    def model(b, X):
        return dist.Normal(np.column_stack([np.ones(len(X)), X]) @ b, 1.0)

    result = pg.fit(model, FRAME["age"] ** 2, covariates={"X": FRAME}, init={"b": np.zeros(3)})
    assert labels(result) == ["b[0]", "b[age]", "b[dose]"]
