"""Fits against likelihoods that are written with scipy.stats, and the ways to search."""

import concurrent.futures
import gc
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import probgraph as pg
from probgraph import distributions as dist

ORACLES = {
    dist.Gamma(3.0, 0.5): lambda a, rate: stats.gamma(a, scale=1 / rate),
    dist.StudentT(3.0, 6.0, 2.0): stats.t,
    dist.Laplace(6.0, 2.0): stats.laplace,
    dist.GeneralizedExtremeValue(5.0, 2.0, 0.2): lambda m, s, c: stats.genextreme(-c, m, s),
    dist.NegativeBinomial(4.0, probs=0.6): lambda r, p: stats.nbinom(r, 1 - p),
    dist.Poisson(6.0): stats.poisson,
}


@pytest.mark.slow
@pytest.mark.parametrize("law", ORACLES, ids=repr)
def test_censoring_truncation_and_weights_together(law):
    rng = np.random.default_rng(3)
    x, low, high = law.sample(400, seed=rng), rng.integers(0, 4, 400), rng.choice([14, np.inf], 400)
    seen = (low <= x) & (x <= high)
    x, low, high = x[seen], low[seen], high[seen]
    kind, weights = rng.integers(4, size=len(x)), rng.integers(0, 3, len(x))
    lower = np.choose(kind, [x, x - 2, -np.inf, x - 2])
    upper = np.choose(kind, [x, np.inf, x + 1, x + 1])

    def log_likelihood(values):
        oracle = ORACLES[law](*values)
        is_count = hasattr(oracle, "pmf")
        start = low - is_count
        cells = oracle.cdf(np.minimum(upper, high)) - oracle.cdf(np.maximum(lower, start))
        masses = np.where(kind == 0, oracle.pmf(x) if is_count else oracle.pdf(x), cells)
        return weights @ np.log(masses / (oracle.cdf(high) - oracle.cdf(start)))

    result = pg.fit(type(law), pg.Censored(lower, upper), weights=weights, truncation=(low, high))
    values, errors = (np.array(list(each.values())) for each in (result.params, result.stderr))
    assert (result.status, result.n_obs) == ("optimum", weights.sum())
    assert result.log_likelihood == pytest.approx(log_likelihood(values), abs=1e-8)
    for move in 0.01 * np.vstack([np.diag(errors), -np.diag(errors)]):
        assert log_likelihood(values + move) < result.log_likelihood


def test_weights_are_frequencies():
    x, counts = np.array([1.0, 2.5, 3.0, -7.0]), np.array([3, 1, 5, 0])
    tallied, listed = pg.fit(dist.Gamma, x, weights=counts), pg.fit(dist.Gamma, x.repeat(counts))
    assert_allclose(tallied.covariance, listed.covariance, 1e-5)
    assert_allclose([tallied.aic, tallied.bic], [listed.aic, listed.bic])
    assert listed.bic == pytest.approx(2 * np.log(9) - 2 * listed.log_likelihood)


@pytest.mark.parametrize("size", [1e-12, 1e12])
def test_the_size_of_weights_only_scales_the_errors(size):
    x = np.random.default_rng(0).gamma(2, size=50)
    plain, scaled = pg.fit(dist.Gamma, x), pg.fit(dist.Gamma, x, weights=np.full(50, size))
    assert_allclose(list(scaled.params.values()), list(plain.params.values()), 1e-8)
    assert_allclose(scaled.covariance * size, plain.covariance, 1e-4)


def test_fixed_values_and_forms():
    x, errors = np.array([1.0, 2.0, 4.0]), np.array([1.0, 2.0, 0.5])
    result = pg.fit(dist.Normal, x, fixed={"scale": errors})
    assert result.params == {"loc": pytest.approx(np.average(x, weights=errors**-2))}
    assert_allclose(result.distribution.scale, errors)
    assert pg.fit(dist.Poisson(log_rate=0.0), x).params == {
        "log_rate": pytest.approx(np.log(7 / 3))
    }
    nothing_free = pg.fit(dist.Normal, x, fixed={"loc": 0, "scale": 2})
    assert nothing_free.log_likelihood == pytest.approx(stats.norm(0, 2).logpdf(x).sum())
    assert nothing_free.covariance.shape == (0, 0)


def test_a_family_of_ones_own():
    class Rayleigh(dist.Distribution):
        scale: pg.Value = dist.parameter(dist.positive)
        support = dist.positive

        def _log_prob(self, x):
            return np.log(x / self.scale**2) - (x / self.scale) ** 2 / 2

    x = np.random.default_rng(0).rayleigh(3e5, 80)
    assert pg.fit(Rayleigh, x).params["scale"] == pytest.approx(np.sqrt(np.mean(x**2) / 2))


def test_a_corner_in_one_coordinate():
    x = np.random.default_rng(0).normal(size=41)

    def tilted(m):
        return dist.Exponential(np.exp(np.maximum(m - 0.3, 0.6 - 2 * m)))

    data = np.exp(x) + 1
    best = optimize.minimize_scalar(lambda m: -tilted(m).log_prob(data).sum(), (0, 1), tol=1e-12)
    result = pg.fit(tilted, data, init={"m": 1.0})
    assert result.status == "optimum"
    assert result.params["m"] == pytest.approx(best.x, abs=1e-8)


def group_rates(count, **options):
    groups = np.arange(6 * count) % count
    counts = np.random.default_rng(0).poisson(20, len(groups))
    result = pg.fit(
        lambda rates, group: dist.Poisson(rates[group]),
        counts,
        init={"rates": pg.Parameter(np.ones(count), low=0)},
        covariates={"group": groups},
        **options,
    )
    return result, np.bincount(groups, counts) / 6


def test_many_parameters_go_to_lbfgs_and_keep_their_errors():
    result, means = group_rates(100)
    assert result.status == "optimum"
    assert_allclose(
        [result.params["rates"], result.stderr["rates"]], [means, np.sqrt(means / 6)], 1e-5
    )


def test_too_many_parameters_for_a_hessian():
    counts, init = np.arange(3000) % 7 + 1.0, {"rates": pg.Parameter(np.ones(3000), low=0)}

    def terms(rates):
        return dist.Poisson(rates).log_prob(counts)

    result = pg.maximize(terms, init)
    assert (result.status, "limited to 2,000" in result.message) == ("optimum", True)
    assert_allclose(result.params["rates"], counts, 1e-5)
    with pytest.raises(ValueError, match="dense Hessian"):
        pg.maximize(terms, init, method="newton")


def test_minibatches():
    x = np.random.default_rng(0).normal(3, 2, 600)
    method = pg.Minibatch(
        batch_size=100, learning_rate=0.05, epochs=200, validation=0.2, patience=5
    )
    first, again = (pg.fit(dist.Normal(2.0, 1.0), x, method=method) for _ in range(2))
    assert (first.status, first.converged, first.params) == ("stopped", False, again.params)
    assert np.isnan(first.covariance).all()
    assert len(first.history["loss"]) == first.history["validation_loss"].argmin() + 6
    assert_allclose(list(first.params.values()), [x.mean(), x.std()], atol=0.3)
    assert first.log_likelihood == pytest.approx(first.distribution.log_prob(x).sum())


def test_a_fit_leaves_no_trace_in_the_graph():
    pg.fit(lambda a: dist.Normal(pg.exp(a, name="mean"), 1.0), [1.0, 2.0], init={"a": 0})
    assert pg.get_default_graph().get_operations() == []


def test_eight_threads_get_the_serial_answers():
    def fit(seed):
        family = [dist.Gamma, dist.LogLogistic, dist.Gumbel][seed % 3]
        x = np.random.default_rng(seed).gamma(3, size=200)
        return pg.fit(
            family, pg.Censored.left(np.maximum(x, 1), x > 1), truncation=(None, 99)
        ).params

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(fit, range(32))) == list(map(fit, range(32)))


@pytest.mark.slow
def test_memory_stays_level_even_when_every_model_is_new():
    x = np.random.default_rng(0).gamma(3, size=20)

    def in_use(shapes):
        for shape in shapes:
            pg.fit(dist.Weibull, x, fixed={"concentration": shape})
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        sizes = [in_use(np.linspace(k + 0.1, k + 0.9, n)) for k, n in enumerate([150, 100, 100], 1)]
    finally:
        tracemalloc.stop()
    # A leak shows in every stretch, and a table that is resized in one.
    assert np.diff(sizes).min() < 100_000


def test_an_interrupt_is_not_swallowed():
    calls = []

    @pg.elementwise
    def interrupted(x):
        calls.append(x)
        if len(calls) > 3:
            raise KeyboardInterrupt
        return x

    interrupted.vjp(lambda g, y, x: g)
    with pytest.raises(KeyboardInterrupt):
        pg.fit(lambda a: dist.Cauchy(interrupted(a), 1.0), [1.0, 2.0, 9.0], init={"a": 0})
