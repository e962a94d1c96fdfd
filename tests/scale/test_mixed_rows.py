"""Models whose rows are not independent must not be split, tallied or sampled."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist
from probgraph.parameters import parameter, positive, real
from tests.scale.models import assert_same_fit, observed

# More rows than start a fit from a sample, in whole numbers that would be tallied.
ROWS = 70_000
RNG = np.random.default_rng(0)
T = np.sort(RNG.integers(0, 6, ROWS)).astype(float)
OUTSIDE = RNG.normal(size=ROWS)

FEATURES = {
    "centred": lambda t: t - t.mean(0),
    "standardised": lambda t: t / np.std(t),
    "lag": lambda t: np.concatenate([t[:1], t[:-1]]),
    "rolled": lambda t: np.roll(t, ROWS // 3),
    "reversed": lambda t: t[::-1],
    "cumsum": lambda t: np.cumsum(t) / ROWS,
    "less the first": lambda t: t - t[0] + 1,
    "share of the largest": lambda t: t / np.max(t),
    "by length": lambda t: t * len(t) / ROWS,
    "projected": lambda t: t * (t @ t) / ROWS,
    "closed over": lambda t: t + OUTSIDE,
}


def line(a, b, scale, t):
    return dist.Normal(a + b * t, scale)


INIT = {"a": 0.0, "b": 0.0, "scale": pg.Parameter(1.0, low=0)}


@pytest.mark.parametrize("name", FEATURES)
def test_a_feature_of_all_rows_gives_the_least_squares_answer(name):
    feature = FEATURES[name]
    y = np.round(1 + 2 * feature(T) + np.random.default_rng(1).normal(size=ROWS))
    fit = pg.fit(
        lambda a, b, scale, t: line(a, b, scale, feature(t)), y, init=INIT, covariates={"t": T}
    )
    assert_allclose([fit.params["b"], fit.params["a"]], np.polyfit(feature(T), y, 1), rtol=1e-7)
    assert_allclose(fit.log_likelihood, fit.distribution.log_prob(y).sum(), rtol=1e-12)


def test_rows_mixed_through_a_parameter_or_a_matrix():
    design = np.column_stack([T, OUTSIDE])
    y = np.round(design @ [1.0, -2.0] + np.random.default_rng(1).normal(size=ROWS))
    centred = design - design.mean(0)
    expected = np.linalg.lstsq(centred, y)[0]
    for location in (lambda X, b: (X - X.mean(0)) @ b, lambda X, b: X @ b - np.mean(X @ b)):
        fit = pg.fit(
            lambda beta, X, location=location: dist.Normal(location(X, beta), 1.0),
            y,
            init={"beta": np.zeros(2)},
            covariates={"X": design},
        )
        assert_allclose(fit.params["beta"], expected, rtol=1e-7)


@pytest.mark.parametrize("scheme", ["weighted", "everything"])
def test_censored_and_weightless_rows_still_count_in_a_feature(scheme):
    rng, t = np.random.default_rng(2), OUTSIDE[:600]
    arguments = observed(np.cumsum(t) / 10 + rng.normal(size=600), scheme, rng)
    fit = pg.fit(
        lambda a, b, scale, t: line(a, b, scale, np.cumsum(t)),
        init=INIT,
        covariates={"t": t},
        **arguments,
    )
    assert_same_fit(fit, pg.fit(line, init=INIT, covariates={"t": np.cumsum(t)}, **arguments))


def test_a_law_with_one_fixed_value_for_each_row():
    y = np.round(OUTSIDE + np.random.default_rng(1).normal(size=ROWS))
    fit = pg.fit(lambda scale: dist.Normal(OUTSIDE, scale), y, init={"scale": INIT["scale"]})
    assert_allclose(fit.params["scale"], np.sqrt(np.mean((y - OUTSIDE) ** 2)), rtol=1e-8)


class Deviations(dist.Distribution):
    scale: float = parameter(positive)
    support = real

    def _log_prob(self, x):
        return dist.Normal(np.mean(x), self.scale).log_prob(x)


def test_a_log_prob_that_mixes_the_data():
    fit = pg.fit(Deviations(1.0), T)
    assert_allclose(fit.params["scale"], T.std(), rtol=1e-8)


def test_a_recursion_over_the_rows():
    shocks = OUTSIDE[:150]

    def levels(decay):
        return np.array([decay ** np.arange(i, -1, -1) @ shocks[: i + 1] for i in range(150)])

    def smoothed(decay, t):
        return dist.Normal(pg.scan(lambda level, x: decay * level + x, t, 0.0), 0.5)

    y = levels(0.6) + np.random.default_rng(3).normal(0, 0.5, 150)
    fit = pg.fit(smoothed, y, init={"decay": 0.3}, covariates={"t": shocks})
    decay = fit.params["decay"]
    below, at, above = (
        dist.Normal(levels(decay + step), 0.5).log_prob(y).sum() for step in (-1e-4, 0, 1e-4)
    )
    assert_allclose(fit.log_likelihood, at, rtol=1e-10)
    assert below < at > above
    assert_allclose(fit.stderr["decay"] ** -2, (2 * at - below - above) / 1e-8, rtol=1e-3)


def test_a_recursion_without_covariates_is_traced_once():
    shocks, calls = OUTSIDE[:150], []

    def summed(slope):
        calls.append(slope)
        return dist.Normal(pg.scan(lambda level, x: level + slope * x, shocks, 0.0), 1.0)

    walk = np.cumsum(shocks)
    y = 0.6 * walk + np.random.default_rng(3).normal(size=150)
    fit = pg.fit(summed, y, init={"slope": 0.3})
    assert_allclose(fit.params["slope"], walk @ y / (walk @ walk))
    assert len(calls) == 1
