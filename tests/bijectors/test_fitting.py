"""Transformed laws and flows with fit, Minibatch and trainable."""

import runpy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist
from probgraph.distributions import TransformedDistribution as Transformed
from tests.bijectors.cases import CASES, BoxCox
from tests.support import ROOT

STANDARD = {"distribution.loc": 0.0, "distribution.scale": 1.0}


@pytest.mark.parametrize("case", [case for case in CASES if not case.batch], ids=str)
def test_every_bijector_can_be_fitted_through(case):
    ones = np.ones(case.event)
    inner = dist.LogNormal(0 * ones, 0.5 * ones) if case.positive else dist.Normal(0 * ones, ones)
    inner = dist.Independent(inner, len(case.event)) if case.event else inner
    law, x = Transformed(inner, case.bijector), inner.sample(100, seed=0)
    fixed = {key: value for key, value in law.parameters.items() if key.startswith("bijector.")}
    result = pg.fit(law, case.bijector.forward(x), fixed=fixed)
    normal = np.log(x) if case.positive else x
    assert result.status == "optimum"
    assert_allclose(result.params["distribution.loc"], normal.mean(axis=0), atol=1e-7)
    assert_allclose(result.params["distribution.scale"], normal.std(axis=0), rtol=1e-6)


def test_censored_and_truncated_rows_through_a_decreasing_bijector():
    y = dist.InverseGamma(3.0, 2.0).sample(200, seed=0)
    y = y[y > 0.3]
    data = pg.Censored(
        np.where(y > 2, 2.0, np.floor(10 * y) / 10), np.where(y > 2, np.inf, np.ceil(10 * y) / 10)
    )
    expected = pg.fit(dist.InverseGamma, data, truncation=(0.3, None))
    result = pg.fit(
        Transformed(dist.Gamma(1.0, 1.0), bij.Reciprocal()), data, truncation=(0.3, None)
    )
    assert_allclose(result.log_likelihood, expected.log_likelihood, rtol=1e-10)
    assert_allclose(list(result.stderr.values()), list(expected.stderr.values()), rtol=1e-5)


@pytest.mark.parametrize("unit", [1.0, 1e-8, 1e8])
def test_a_negative_scale_is_fitted(unit):
    y = -unit * dist.Exponential(0.5).sample(100, seed=0)
    law = Transformed(dist.Exponential(1.0), bij.Scale(-1.0))
    result = pg.fit(law, y, fixed={"distribution.rate": 1.0})
    assert result.status == "optimum"
    assert_allclose(result.params["bijector.scale"], y.mean(), rtol=1e-6)
    assert_allclose(result.stderr["bijector.scale"], -y.mean() / 10, rtol=1e-5)


@pytest.mark.parametrize("censored", [False, True])
def test_a_power_of_an_exponential_is_the_weibull_fit(censored):
    y = dist.Weibull(2.5, 3.0).sample(150, seed=0)
    data = pg.Censored.right(np.minimum(y, 4.0), y < 4) if censored else y
    result = pg.fit(Transformed(dist.Exponential(1.0), bij.Power(1.0)), data)
    expected = pg.fit(dist.Weibull, data)
    assert result.status == "optimum"
    assert_allclose(result.log_likelihood, expected.log_likelihood, rtol=1e-10)
    assert_allclose(
        1 / result.params["bijector.power"], expected.params["concentration"], rtol=1e-6
    )


@pytest.mark.parametrize(
    ("inner", "truth", "start"),
    [
        (dist.Normal(0.0, 1.0), bij.SinhArcsinh(0.5, 1.5), bij.SinhArcsinh()),
        (dist.Normal(0.0, 1.0), bij.Softplus(2.0), bij.Softplus(1.0)),
        (dist.LogNormal(0.0, 1.0), BoxCox(0.5), BoxCox(0.3)),
    ],
    ids=["SinhArcsinh", "Softplus", "user's"],
)
def test_the_parameters_of_a_bijector_are_recovered(inner, truth, start):
    y = Transformed(inner, truth).sample(1000, seed=0)
    result = pg.fit(Transformed(inner, start), y, fixed=STANDARD)
    assert result.status == "optimum"
    for name, value in truth.parameters.items():
        name = f"bijector.{name}"
        assert abs(result.params[name] - value) < 3 * result.stderr[name] < 0.5


def test_a_shifted_count_is_fitted():
    counts = dist.Poisson(2.0).sample(100, seed=0)
    law = Transformed(dist.Poisson(1.0), bij.Shift(1.0))
    result = pg.fit(law, counts + 1, fixed={"bijector.shift": 1.0})
    assert_allclose(result.params["distribution.rate"], counts.mean(), rtol=1e-7)


@pytest.mark.slow
def test_a_scale_on_both_sides_is_not_identified():
    y = dist.Normal(0.0, 2.0).sample(50, seed=0)
    with pytest.warns(pg.ConvergenceWarning):
        assert (
            pg.fit(Transformed(dist.Normal(0.0, 1.0), bij.Scale(1.0)), y).status == "not_identified"
        )


def banana(count):
    first, second = np.random.default_rng(0).normal(size=(2, count))
    return np.column_stack([first, 0.5 * second + 0.6 * first**2])


def flow(*hidden, invert=False):
    bijector = bij.MaskedAutoregressiveFlow(bij.AutoregressiveNetwork(2, hidden, seed=0))
    base = dist.MultivariateNormalDiag(np.zeros(2))
    return Transformed(base, bij.Invert(bijector) if invert else bijector)


def test_a_linear_flow_counts_only_the_weights_that_its_masks_allow():
    x = banana(200)
    result = pg.fit(flow(), x, fixed={"distribution.loc": np.zeros(2)})
    # Two shifts and two log-scales, of which the second has a slope.
    assert (result.status, result.n_params) == ("optimum", 6)
    assert result.log_likelihood > pg.fit(dist.MultivariateNormalTriL, x).log_likelihood


@pytest.mark.parametrize("invert", [False, True])
def test_a_fitted_flow_beats_a_normal_and_integrates_to_one(invert):
    x = banana(600)
    method = pg.Minibatch(batch_size=100, learning_rate=0.02, epochs=60, validation=0.2)
    result = pg.fit(flow(8, invert=invert), x, method=method)
    assert result.log_likelihood > pg.fit(dist.MultivariateNormalTriL, x).log_likelihood + 200
    axis, step = np.linspace(-12, 12, 301, retstep=True)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1)
    assert_allclose(result.distribution.prob(grid).sum() * step**2, 1, atol=1e-4)


def test_a_trainable_flow_learns_through_its_draws():
    law, target = (
        pg.trainable(flow(4, invert=True)),
        dist.MultivariateNormalDiag([2.0, -1.0], [0.5, 2.0]),
    )
    draws = law.sample(400, seed=0)
    divergence = pg.reduce_mean(law.log_prob(draws) - target.log_prob(draws))
    step = pg.train.AdamOptimizer(0.03).minimize(divergence)
    with pg.Session() as session:
        session.run(pg.global_variables_initializer())
        history = [session.run([divergence, step])[0] for _ in range(200)]
    assert np.mean(history[-20:]) < 0.05 < history[0]


@pytest.mark.slow
def test_on_held_out_rows_splines_beat_an_affine_flow_which_beats_a_normal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    scores = runpy.run_path(str(ROOT / "examples/faithful_flow.py"))["main"]()
    assert scores["Affine flow"] > scores["Normal"] + 0.2
    assert scores["Spline flow"] > scores["Affine flow"] + 0.03
