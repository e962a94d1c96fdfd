"""Compiled code is reused between fits, and never gives the answer to an earlier question."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist
from probgraph.compiler import specialised
from probgraph.parameters import nonnegative, parameter, positive

X = np.random.default_rng(0).exponential(2.0, 300) + 1


def test_new_data_compile_nothing(monkeypatch):
    pg.fit(dist.Weibull, X)
    monkeypatch.setattr(specialised, "staged", None)
    assert pg.fit(dist.Weibull, 3 * X[:77]).converged


def test_a_closure_that_is_rebound():
    def model(rate):
        return dist.Exponential(factor * rate)

    for factor in (1.0, 2.0, 1.0 + 1e-6, 2):
        fit = pg.fit(model, X, init={"rate": pg.Parameter(1.0, low=0)})
        assert_allclose(fit.params["rate"], 1 / (factor * X.mean()), rtol=1e-8)


@pytest.mark.parametrize("size", [3, 5000])
def test_a_closed_over_array_that_is_changed_in_place(size):
    table = np.ones(size)
    for value in (1.0, 4.0, 1.0):
        table[-1] = value
        fit = pg.fit(lambda a: dist.Normal(np.sum(a * table), 1.0), X, init={"a": 0.0})
        assert_allclose(fit.params["a"], X.mean() / table.sum(), rtol=1e-9)


def test_an_array_that_is_changed_after_its_first_fit():
    first, second = np.array([1.0, 2.0]), np.array([1.0, 2.0])
    pg.fit(lambda a: dist.Normal(np.prod(a * first), 1.5), X, init={"a": 1.0})
    first[:] = 7
    # Weights need a plan that the first fit did not compile.
    fit = pg.fit(
        lambda a: dist.Normal(np.prod(a * second), 1.5), X, init={"a": 1.0}, weights=np.ones(300)
    )
    assert_allclose(2 * fit.params["a"] ** 2, X.mean(), rtol=1e-8)


def test_fixed_values():
    for loc in (0.0, 1.0, -0.0, X[::-1]):
        fit = pg.fit(dist.Normal, X, fixed={"loc": loc})
        assert_allclose(fit.params["scale"], np.sqrt(np.mean((X - loc) ** 2)), rtol=1e-8)
    assert list(pg.fit(dist.Normal, X, fixed={"scale": 1.0}).params) == ["loc"]


def test_windows_and_cut_offs():
    for low in (None, 0.5, 1.0, X / 2, X / 3):
        expected = 1 / np.mean(X - (0 if low is None else low))
        fit = pg.fit(dist.Exponential, X, truncation=(low, None))
        assert_allclose(fit.params["rate"], expected, rtol=1e-8)
    for low in (0.5, 1.0):
        fit = pg.fit(dist.Truncated(dist.Exponential(1.0), low=low), X)
        assert_allclose(fit.params["rate"], 1 / np.mean(X - low), rtol=1e-8)


def test_the_structure_of_a_law():
    for bijector in (bij.Exp(), bij.Softplus(), bij.Invert(bij.Softplus()), bij.Invert(bij.Exp())):
        law = dist.TransformedDistribution(dist.LogNormal(0.0, 1.0), bijector)
        fit = pg.fit(law, X)
        assert_allclose(fit.log_likelihood, fit.distribution.log_prob(X).sum(), rtol=1e-11)


def test_a_family_whose_formulas_read_a_setting_that_changes():
    speed = {"density": 1.0, "tail": 1.0}

    class Decay(dist.Distribution):
        rate: float = parameter(positive)
        support = nonnegative

        def _log_prob(self, x):
            return np.log(self.rate) - speed["density"] * self.rate * x

        def _log_survival_function(self, x):
            return -speed["tail"] * self.rate * x

    seen = np.arange(300) % 3 > 0
    for speed["density"], speed["tail"] in [(1.0, 1.0), (2.0, 1.0), (2.0, 3.0)]:
        fit = pg.fit(Decay(1.0), pg.Censored.right(X, seen))
        exposure = speed["density"] * X[seen].sum() + speed["tail"] * X[~seen].sum()
        assert_allclose(fit.params["rate"], 200 / exposure, rtol=1e-8)


def test_columns_that_swap_their_roles():
    rng = np.random.default_rng(1)
    columns = {"u": rng.normal(size=300), "v": rng.normal(size=300)}
    models = {
        "u": lambda b, u, v: dist.Normal(b * u, 1.0),
        "v": lambda b, u, v: dist.Normal(b * v, 1.0),
    }
    for name, model in models.items():
        for covariates in (columns, dict(reversed(columns.items()))):
            fit = pg.fit(model, X, init={"b": 0.0}, covariates=covariates)
            t = columns[name]
            assert_allclose(fit.params["b"], t @ X / (t @ t), rtol=1e-8)


def test_threads_that_share_one_new_plan():
    def rate(factor):
        fit = pg.fit(lambda a: dist.Exponential(np.exp(0.321 * a)), factor * X, init={"a": 0.0})
        return np.exp(0.321 * fit.params["a"]) * factor

    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(rate, range(1, 13))), 1 / X.mean(), rtol=1e-7)
