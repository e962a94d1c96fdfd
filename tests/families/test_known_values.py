"""Small inputs that probability libraries get wrong, with answers worked by hand or in mpmath."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from benchmarks.oracle import mp
from probgraph import distributions as dist
from tests.support import run

by_mean = dist.NegativeBinomial.from_mean_dispersion
GEV, GPD = dist.GeneralizedExtremeValue, dist.GeneralizedPareto


@pytest.mark.parametrize(
    ("law", "method", "x", "expected"),
    [
        # The edges of the support.
        (dist.Beta(1.0, 5.0), "log_prob", [0, 1], [1.6094379124341003, -inf]),
        (dist.Beta(0.5, 1.0), "prob", [0, 1], [inf, 0.5]),
        (dist.Gamma([0.5, 1, 2, 90], 3.0), "prob", 0, [inf, 3, 0, 0]),
        (dist.Chi2([1, 2, 3]), "prob", 0, [inf, 0.5, 0]),
        (dist.Weibull([0.5, 1, 2], 4.0), "prob", 0, [inf, 0.25, 0]),
        (dist.LogLogistic(0.0, [2, 1, 0.5]), "prob", 0, [inf, 1, 0]),
        (dist.LogNormal(0.0, 1.0), "prob", 0, 0),
        (dist.Uniform(1.0, 3.0), "prob", [1, 3], 0.5),
        (dist.Pareto(3.0, 2.0), "prob", 2, 1.5),
        (GPD(1.0, 2.0, 0.3), "log_prob", 0.5, -inf),
        (GPD(1.0, 2.0, 0.3), "cdf", 0.5, 0),
        (GPD(1.0, 2.0, 0.3), "survival_function", 0.5, 1),
        (GPD(0.0, 2.0, -1.0), "prob", [0, 2, 2.1], [0.5, 0.5, 0]),
        (GEV(0.0, 1.0, -0.25), "cdf", [4, 5], 1),
        (GEV(0.0, 1.0, -0.25), "log_cdf", [4, 5], 0),
        (GEV(0.0, 1.0, -0.25), "log_prob", [4, 5], -inf),
        (GEV(0.0, 1.0, 0.25), "log_prob", [-5, -4], -inf),
        # Underflow and cancellation.
        (dist.Poisson(1500.0), "log_cdf", 4, -1473.922503838336),
        (dist.Gamma(3.0, 1.0), "log_survival_function", 900, -887.086135433515),
        (dist.Gamma(2.0, 1e-300), "log_cdf", 1e-300, -1200 * np.log(10) - np.log(2)),
        (dist.Exponential(1e-300), "log_cdf", 1e-300, -600 * np.log(10)),
        (by_mean(2e9, 0.004), "log_prob", 2e9, -19.57495448743546),
        (by_mean(20.0, 1e-15), "log_prob", 17, -2.577624799719046),
        (dist.Normal(0.0, 1.0), "log_hazard", 1e12, np.log(1e12)),
        (dist.Gamma(3.0, 2.0), "log_hazard", 1e18, np.log(2)),
        (dist.Gumbel(0.0, 2.0), "log_hazard", 1e18, -np.log(2)),
        (dist.InverseGaussian(1.0, 3.0), "log_hazard", 1e18, np.log(1.5)),
        (dist.Gamma(1e30, 1.0), "cdf", 1e30, 0.5),
        (dist.Beta(1e20, 1e20), "cdf", 0.5, 0.5),
        # Probabilities are never clamped.
        (dist.Bernoulli(probs=[0, 1e-30]), "log_prob", 1, [-inf, -69.07755278982137]),
        (dist.Binomial(6, probs=1.0), "log_prob", [5, 6], [-inf, 0]),
        (dist.Binomial(600, probs=0.0), "log_prob", [0, 1], [0, -inf]),
        (dist.Binomial(6, probs=[0, 1]), "cdf", 3, [1, 0]),
        (dist.Binomial(0, probs=0.4), "prob", [0, 1], [1, 0]),
        (dist.BetaBinomial(0, 2.0, 3.0), "cdf", [-1, 0], [0, 1]),
        (dist.Geometric(probs=1.0), "prob", [0, 1], [1, 0]),
        (dist.NegativeBinomial(2.5, probs=0.0), "prob", [0, 1], [1, 0]),
        (dist.Poisson(0.0), "prob", [0, 1, 99], [1, 0, 0]),
        # Integers become float64.
        (dist.Poisson(2), "log_prob", np.int32(3), -1.712317927548219),
        (dist.Normal(0, 1), "log_prob", 0.1, -0.9239385332046727),
    ],
    ids=str,
)
def test_values(law, method, x, expected):
    function = getattr(law, method)
    for result in function(x), run(function(pg.constant(x))):
        assert result.dtype == np.float64
        assert_allclose(result, expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("function", "at", "expected"),
    [
        (lambda rate: dist.Gamma(1.0, rate).log_prob(0.0), 3.0, 1 / 3),
        (lambda a: dist.Beta(a, 3.0).cdf(0.4), 2.5, -0.2078385217852447),
        (lambda b: dist.Beta(2.5, b).cdf(0.4), 3.0, 0.153908009143855),
        (lambda df: dist.StudentT(df, 0.0, 1.0).cdf(1.5), 4.0, 0.008682460457807249),
        (lambda a: dist.Gamma(a, 1.0).cdf(2.0), 3.0, -0.2318486720439896),
        (lambda a: pg.gradients(dist.Gamma(a, 1.0).cdf(2.0), [a])[0], 3.0, 0.09884154888754006),
    ],
)
def test_derivatives(function, at, expected):
    parameter = pg.constant(at)
    assert_allclose(run(pg.gradients(function(parameter), [parameter])), expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("law", "mean_is_finite", "variance"),
    [
        (dist.Cauchy(0, 1), False, nan),
        (dist.StudentT(1, 0, 1), False, nan),
        (dist.StudentT(2, 0, 1), True, inf),
        (dist.Pareto(1, 1), False, inf),
        (dist.Pareto(2, 1), True, inf),
        (dist.InverseGamma(1, 1), False, inf),
        (dist.InverseGamma(2, 1), True, inf),
        (dist.LogLogistic(0, 1), False, inf),
        (dist.LogLogistic(0, 0.5), True, inf),
        (GEV(0, 1, 1), False, inf),
        (GEV(0, 1, 0.5), True, inf),
        (GPD(0, 1, 1), False, inf),
        (GPD(0, 1, 0.5), True, inf),
    ],
    ids=str,
)
def test_a_moment_is_infinite_if_it_diverges_and_nan_if_undefined(law, mean_is_finite, variance):
    assert_array_equal(law.variance(), variance)
    assert np.isfinite(law.mean()) if mean_is_finite else np.array_equal(law.mean(), variance, True)


@pytest.mark.parametrize(
    ("law", "limit"),
    [
        (GEV(1, 2, 1e-13), dist.Gumbel(1, 2)),
        (dist.StudentT(1e14, 1, 2), dist.Normal(1, 2)),
        (dist.SkewNormal(0, 2, 1e14), dist.HalfNormal(2)),
        (dist.InverseGaussian(1, 1e24), dist.Normal(1, 1e-12)),
        (dist.Gamma(1e24, 1e24), dist.Normal(1, 1e-12)),
        (dist.Beta(1e24, 1e24), dist.Normal(0.5, 1e-12 / np.sqrt(8))),
        (dist.BetaBinomial(9, 1e14, 3e14), dist.Binomial(9, probs=0.25)),
        (by_mean(2.5, 1e-14), dist.Poisson(2.5)),
    ],
    ids=str,
)
def test_summaries_keep_their_digits_near_a_limiting_law(law, limit):
    for name in "mean", "stddev", "entropy":
        assert_allclose(getattr(law, name)(), getattr(limit, name)(), rtol=1e-9)
    assert_allclose(law.mode(), limit.mode(), atol=1e-11)


def test_draws_for_tiny_shapes_are_made_in_log_space():
    draws = dist.Beta(1e-4, 3e-4).sample([20000], seed=1)
    assert not np.isnan(draws).any()
    assert np.mean(draws > 0.5) == pytest.approx(0.25, abs=0.015)
    assert np.mean((draws > 0.01) & (draws < 0.99)) < 0.003


@pytest.mark.parametrize(
    ("law", "x"),
    [
        (dist.Gamma(1e-3, 1e-300), 1e-100),
        (dist.InverseGamma(1e-3, 1e-300), 1e100),
        (dist.StudentT(2e-3, 0, 1), 1e200),
        (dist.Chi2(2e-3), 1e-200),
        (dist.BetaBinomial(9, 1e-4, 3e-4), 4),
        (dist.NegativeBinomial(1e-3, logits=500.0), 1e30),
        (dist.Poisson(1e20), 1e20 + 1e10),
        (dist.Binomial(1e15, logits=33.0), 1e15 - 5),
    ],
    ids=str,
)
def test_draws_follow_laws_with_extreme_parameters(law, x):
    draws = law.sample(20000, seed=1)
    assert not np.isnan(draws).any()
    assert np.mean(draws <= x) == pytest.approx(law.cdf(x), abs=0.015)


def test_the_form_by_mean_and_dispersion_is_a_negative_binomial():
    law = by_mean(6.0, 0.5)
    assert isinstance(law, dist.NegativeBinomial)
    assert law.with_parameters({"mean": 4.0}).variance() == pytest.approx(4 + 0.5 * 4**2)
    assert (law.total_count, law.logits) == pytest.approx((2, np.log(3)))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: dist.Normal(0.0, -1.0), "scale must be positive"),
        (lambda: dist.Uniform(2.0, 2.0), "high must be greater than low"),
        (lambda: dist.Binomial(2.5, probs=0.5), "total_count must be a whole number"),
        (lambda: dist.Binomial(2), "exactly one of probs and logits"),
        (lambda: dist.Poisson(1.0, log_rate=0.0), "exactly one of rate and log_rate"),
        (lambda: dist.Geometric(probs=0.0), "probs must be above 0"),
        (lambda: dist.NegativeBinomial(2, probs=1.0), "probs must be at least 0 and below 1"),
        (lambda: dist.Binomial.initial_guess(np.ones(3)), "total_count is not estimated"),
        (lambda: dist.Binomial(1e19, probs=0.5).sample(), "total_count must be below"),
        (lambda: run(dist.Poisson(pg.constant(1e14)).entropy()), "the limit is"),
        (lambda: dist.BetaBinomial(1e12, 2.0, 3.0).cdf(5), "too much work"),
    ],
)
def test_errors(action, message):
    with pytest.raises(ValueError, match=message):
        action()


@pytest.mark.parametrize("z", [-2.0, -4.0, -6.5, -7.0, -13.0, -300.0])
@pytest.mark.parametrize("method", ["log_prob", "log_cdf", "log_survival_function"])
def test_gumbel_s_far_left_tail(method, z):
    """There the cdf falls as exp(-exp(-z)), and the log survival function is minus that."""
    loc, scale = 0.5, 2.0
    x = loc + scale * z

    def true(loc, scale):
        y = (loc - x) / scale
        return {
            "log_prob": lambda: y - mp.exp(y) - mp.log(scale),
            "log_cdf": lambda: -mp.exp(y),
            "log_survival_function": lambda: mp.log1p(-mp.exp(-mp.exp(y))),
        }[method]()

    at = mp.mpf(loc), mp.mpf(scale)
    right = [float(mp.diff(true, at, order)) for order in ((0, 0), (1, 0), (0, 1))]
    inputs = [pg.constant(loc), pg.constant(scale)]
    y = getattr(dist.Gumbel(*inputs), method)(x)
    assert_allclose(run([y, *pg.gradients(y, inputs)]), right, rtol=1e-11)
    assert_allclose(getattr(dist.Gumbel(loc, scale), method)(x), right[0], rtol=1e-11)
