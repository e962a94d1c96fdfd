"""Hard problems get honest answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist

rng = np.random.default_rng(0)
Z, U, E = rng.normal(size=200), rng.uniform(size=200), rng.exponential(size=200)
X = np.column_stack([np.ones(200), Z])
COIN = rng.uniform(size=200) < 1 / (1 + np.exp(-Z))
LINE = 1 + 2 * Z + rng.normal(size=200)
RARE = U > 0.9
POSITIVE = pg.Parameter(1.0, low=0)
GEV, GPD = dist.GeneralizedExtremeValue, dist.GeneralizedPareto


def logit(y, X):
    init = {"beta": np.zeros(X.shape[1])}
    return pg.fit(
        lambda beta, X: dist.Bernoulli(logits=X @ beta), y, covariates={"X": X}, init=init
    )


def linear(y, X, family=dist.Normal):
    init = {"beta": np.zeros(X.shape[1]), "scale": POSITIVE}
    return pg.fit(lambda beta, scale, X: family(X @ beta, scale), y, covariates={"X": X}, init=init)


def shifted(law):
    return dist.TransformedDistribution(law, bij.Shift(0.0))


def assert_warns(status, words, fit, *arguments, **keywords):
    with pytest.warns(pg.ConvergenceWarning, match=words) as caught:
        result = fit(*arguments, **keywords)
    assert (result.status, result.converged, len(caught)) == (status, False, 1)
    assert np.isnan(result.covariance).all()
    assert all(np.isfinite(value).all() for value in result.params.values())


@pytest.mark.parametrize("family", [dist.Exponential, dist.Weibull, dist.Normal, dist.Gamma])
@pytest.mark.parametrize("data", [pg.Censored(E, np.inf), pg.Censored(-np.inf, E)])
def test_all_rows_censored(family, data):
    assert_warns("no_maximum", "(rate|scale|loc|concentration).*censored", pg.fit, family, data)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "Normal",
        "Gamma",
        "Weibull",
        "LogNormal",
        "Laplace",
        "StudentT",
        "Uniform",
        "Cauchy",
        "Gumbel",
        "Pareto",
        "Beta",
        "Logistic",
        "GeneralizedExtremeValue",
        "InverseGaussian",
        "SkewNormal",
        "InverseGamma",
        "LogLogistic",
    ],
)
@pytest.mark.parametrize("data", [[0.3] * 20, [0.7]], ids=len)
def test_constant_data(name, data):
    assert_warns("no_maximum", "no maximum", pg.fit, getattr(dist, name), data)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_separation(unit):
    assert_warns("no_maximum", r"beta\[1\].*separation", logit, Z > 0.2, X * [1, unit])
    design = np.column_stack([X, RARE * unit])
    assert_warns("no_maximum", r"as beta\[2\] goes to inf\.", logit, COIN | RARE, design)


def test_an_exact_line_has_no_maximum():
    assert_warns("no_maximum", "scale goes to 0", linear, 1 + 2 * Z, X)


@pytest.mark.parametrize(
    "extra", [Z, 2 * Z + 1, 1e9 * Z, 0 * Z], ids=["same", "affine", "unit", "0"]
)
def test_collinear_covariates(extra):
    design = np.column_stack([X, extra])
    assert_warns("not_identified", r"beta\[2\]", logit, COIN, design)
    assert_warns("not_identified", r"beta\[2\]", linear, LINE, design)


@pytest.mark.parametrize("rate", [lambda a, b: a * b, lambda a, b: a + b, lambda a, b: a + 0 * b])
@pytest.mark.parametrize("start", [1.5, POSITIVE])
def test_redundant_parameters(rate, start):
    def model(a, b):
        return dist.Exponential(rate(a, b))

    assert_warns("not_identified", r"\bb\b", pg.fit, model, E, init={"a": start, "b": start})


def test_too_few_iterations():
    assert_warns("failed", "max_iterations", pg.fit, dist.Cauchy, Z, max_iterations=1)


def test_data_beyond_the_range_of_a_hessian():
    assert_warns("failed", "Rescale", pg.fit, dist.Normal, Z * 1e300)


def test_student_t_becomes_normal():
    result = pg.fit(dist.StudentT, U)
    assert result.status == "boundary"
    assert "Normal" in result.message
    assert result.log_likelihood == pytest.approx(stats.norm(U.mean(), U.std()).logpdf(U).sum())
    assert_allclose(list(result.stderr.values()), [np.nan, *U.std() / np.sqrt([200, 400])], 1e-6)


@pytest.mark.parametrize(
    "model", [dist.NegativeBinomial, dist.NegativeBinomial.from_mean_dispersion(2.0, 1.0)]
)
def test_negative_binomial_becomes_poisson(model):
    counts = np.random.default_rng(1).binomial(10, 0.5, 300)
    result = pg.fit(model, counts)
    assert (result.status, "Poisson" in result.message) == ("boundary", True)
    best = stats.poisson(counts.mean()).logpmf(counts).sum()
    assert result.log_likelihood == pytest.approx(best, abs=1e-8)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_skew_normal_becomes_half_normal(offset):
    result = pg.fit(dist.SkewNormal, E[:40] + offset)
    assert (result.status, "HalfNormal" in result.message) == ("boundary", True)
    best = stats.halfnorm.logpdf(E[:40], *stats.halfnorm.fit(E[:40])).sum()
    assert result.log_likelihood == pytest.approx(best, abs=1e-3 if offset else 1e-8)


@pytest.mark.parametrize(
    ("model", "data", "edges"),
    [
        (dist.Poisson, [0] * 9, {"rate": 0}),
        (dist.Bernoulli, [1] * 9, {"probs": 1}),
        (dist.Uniform, U, {"low": U.min(), "high": U.max()}),
        (dist.Uniform, U + 1e9, {"low": U.min() + 1e9, "high": U.max() + 1e9}),
        (dist.Uniform, pg.Censored.right(np.minimum(U, 0.7), U < 0.7), {"low": U.min()}),
        (dist.Pareto, np.exp(E), {"scale": np.exp(E).min()}),
        (GPD, E, {"loc": E.min()}),
        (shifted(dist.Exponential(1.0)), E + 3, {"bijector.shift": E.min() + 3}),
        (dist.ZeroInflated(dist.Poisson(1.0), probs=0.3), np.ceil(3 * E), {"probs": 0}),
    ],
)
def test_edges_are_exact_and_have_no_error(model, data, edges):
    result = pg.fit(model, data)
    assert (result.status, result.converged) == ("boundary", True)
    assert {name: result.params[name] for name in edges} == edges
    assert {name for name, error in result.stderr.items() if np.isnan(error)} == set(edges)


@pytest.mark.parametrize("seed", [4, 7, 18])
def test_a_limit_is_named_even_if_another_parameter_is_pressed_against_a_row(seed):
    result = pg.fit(dist.SkewNormal, np.abs(np.random.default_rng(seed).normal(size=30)))
    assert (result.status, "HalfNormal" in result.message) == ("boundary", True)


def test_an_end_beyond_a_plateau():
    # Below the window, the scale has no effect at all.
    data = 1.5 * np.exp(E / 2)
    result = pg.fit(dist.Pareto(1.0, 1.0), data, truncation=(1.5, 500))
    assert (result.status, result.params["scale"]) == ("boundary", data.min())


def test_a_users_bound():
    init = {"loc": pg.Parameter(2.0, low=1), "scale": POSITIVE}
    result = pg.fit(lambda loc, scale: dist.Normal(loc, scale), Z, init=init)
    scale = np.sqrt(np.mean((Z - 1) ** 2))
    assert result.status == "boundary"
    assert_allclose(
        [*result.params.values(), *result.stderr.values()], [1, scale, np.nan, scale / 20]
    )


@pytest.mark.parametrize(("low", "high"), [(None, 1e15), (-1e30, None), (-1e12, 1e100), (-9, 5)])
def test_distant_bounds_cost_no_precision(low, high):
    init = {"loc": pg.Parameter(-2.0, low, high), "scale": POSITIVE}
    result, free = (
        pg.fit(lambda **p: dist.Normal(**p), Z + 3, init=init),
        pg.fit(dist.Normal, Z + 3),
    )
    assert result.status == "optimum"
    assert result.params["loc"] == pytest.approx(Z.mean() + 3, abs=1e-9)
    assert_allclose(result.confint()["loc"], free.confint()["loc"], 1e-6)


@pytest.mark.parametrize(("low", "high", "shift"), [(-7, 2.7, 9), (None, 49, 60), (-49, None, -60)])
def test_the_ends_of_a_wide_range_are_exact(low, high, shift):
    init = {"loc": pg.Parameter(0.0, low, high)}
    result = pg.fit(lambda loc: dist.Normal(loc, 1.0), Z + shift, init=init)
    assert (result.status, result.params["loc"]) == ("boundary", high if shift > 0 else low)


@pytest.mark.parametrize("seed", range(4))
def test_an_end_at_a_large_offset_is_reached_to_the_last_digit(seed):
    data = 1e9 + np.random.default_rng(seed).exponential(size=10_000)
    result = pg.fit(GPD, data)
    assert (result.status, result.params["loc"]) == ("boundary", data.min())


def test_an_empty_class():
    result = pg.fit(dist.Categorical, [0, 0, 2, 2, 2, 3])
    shares = np.array([2, 0, 3, 1]) / 6
    assert (result.status, result.n_params) == ("boundary", 3)
    assert_allclose(result.params["probs"], shares, atol=1e-9)
    assert_allclose(
        result.stderr["probs"], np.sqrt(shares * (1 - shares) / 6) * [1, np.nan, 1, 1], 1e-6
    )


def test_ends_of_the_support_that_are_expressions():
    init = {"centre": 0.0, "reach": POSITIVE}
    result = pg.fit(
        lambda centre, reach: dist.Uniform(centre - reach, centre + reach), 5 * U, init=init
    )
    assert result.status == "boundary"
    assert_allclose(
        list(result.params.values()), [2.5 * (U.min() + U.max()), 2.5 * np.ptp(U)], 1e-9
    )


@pytest.mark.parametrize(("family", "fixed"), [(GEV, {}), (GPD, {"loc": 0})])
def test_extreme_value_shapes(family, fixed):
    result = pg.fit(family, family(0.0, 1.0, -0.7).sample(400, seed=1), fixed=fixed)
    assert (result.status, "below -0.5" in result.message) == ("optimum", True)
    data = family(0.0, 1.0, -1.5).sample(400, seed=1)
    assert_warns("no_maximum", "concentration runs below -1", pg.fit, family, data, fixed=fixed)


def test_a_threshold_with_an_infinite_density():
    assert_warns("no_maximum", "shift", pg.fit, shifted(dist.Weibull(1.0, 1.0)), E**2 + 3)


def test_a_collapsed_component():
    mixture = dist.MixtureSameFamily(
        dist.Categorical(probs=[0.5, 0.5]), dist.Normal([0.0, 1.0], [1.0, 1.0])
    )
    assert_warns("no_maximum", "collapsed", pg.fit, mixture, [*Z[:30], *[5.0] * 10])


@pytest.mark.slow
def test_collinear_columns_of_a_multivariate_normal():
    data = np.column_stack([Z, 2 * Z])
    assert_warns("no_maximum", "scale_tril", pg.fit, dist.MultivariateNormalTriL, data)


@pytest.mark.parametrize("data", [Z[:199], np.round(Z), Z[:199] * 1e-9, Z[:199] + 1e9])
def test_laplace_is_at_the_median(data):
    result, scale = pg.fit(dist.Laplace, data), np.mean(np.abs(data - np.median(data)))
    assert result.status == "optimum"
    assert_allclose(result.params["loc"] - np.median(data), 0, atol=1e-6 * scale)
    assert_allclose(result.params["scale"], scale, 1e-6)
    assert_allclose(list(result.stderr.values()), scale / np.sqrt(len(data)), 1e-2)


@pytest.mark.parametrize("data", [Z, Z[:199] * 1e6])
def test_a_corner_in_a_family_of_ones_own(data):
    class TwoSided(dist.Distribution):
        loc: pg.Value = dist.parameter(dist.real)
        scale: pg.Value = dist.parameter(dist.positive)
        support = dist.real

        def _log_prob(self, x):
            return -np.abs(x - self.loc) / self.scale - np.log(2 * self.scale)

    result, built_in = pg.fit(TwoSided, data), pg.fit(dist.Laplace, data)
    assert result.status == "optimum"
    assert result.log_likelihood == pytest.approx(built_in.log_likelihood, abs=1e-8)
    assert_allclose(list(result.stderr.values()), list(built_in.stderr.values()), 1e-2)


@pytest.mark.parametrize(
    ("model", "data", "edge"),
    [(lambda a: dist.Bernoulli(probs=a), [1] * 9, 1), (lambda a: dist.Poisson(a), [0] * 9, 0)],
)
def test_an_edge_that_was_not_declared(model, data, edge):
    result = pg.fit(model, data, init={"a": 0.5})
    assert (result.status, result.params["a"]) == ("boundary", pytest.approx(edge, abs=1e-12))
    assert np.isnan(result.stderr["a"])


@pytest.mark.parametrize("cut", [0.4, 0.5, 0.6, 0.8])
def test_a_symmetric_start_is_left(cut):
    def mixture(a, b, share, scale):
        weights = dist.Categorical(probs=[share, 1 - share])
        return dist.MixtureSameFamily(weights, dist.Normal([a, b], scale))

    init = {"a": 0, "b": 0, "share": pg.Parameter(0.5, 0, 1), "scale": POSITIVE}
    result = pg.fit(mixture, Z + 8 * (cut < U), init=init)
    assert result.status == "optimum"
    assert_allclose(sorted([result.params["a"], result.params["b"]]), [0, 8], atol=0.3)


@pytest.mark.parametrize("rows", [5, 70, 100, 200])
def test_a_parameter_for_every_row(rows):
    model = dist.Normal(np.zeros(rows), 1.0)
    assert_warns("no_maximum", "scale goes to 0", pg.fit, model, Z[:rows])


def test_least_absolute_deviations_match_a_linear_program():
    costs = np.r_[0, 0, np.ones(400)]
    bounds = [(None, None)] * 2 + [(0, None)] * 400
    matrix = np.hstack([X, np.eye(200), -np.eye(200)])
    best = optimize.linprog(costs, A_eq=matrix, b_eq=LINE, bounds=bounds)
    result = linear(LINE, X, dist.Laplace)
    assert result.status == "optimum"
    assert_allclose(result.params["beta"], best.x[:2], 1e-7)


@pytest.mark.parametrize(
    ("family", "data", "init"),
    [
        (dist.Weibull, E * 1e9, {"concentration": pg.Parameter(5, 0), "scale": POSITIVE}),
        (dist.Gumbel, Z - 1e9, {"loc": 0, "scale": POSITIVE}),
        (dist.Cauchy, Z + 1e9, {"loc": 0, "scale": POSITIVE}),
        (dist.Normal, Z * 1e-6, {"loc": 0, "scale": 1}),
        (dist.Normal, Z, {"loc": 0, "scale": -1}),
        (GEV, Z + 50, {"loc": 0, "scale": POSITIVE, "concentration": -0.5}),
        (dist.StudentT, Z / np.sqrt(E + 0.2), {"df": pg.Parameter(1e15, 0), "loc": 0, "scale": 1}),
    ],
)
def test_bad_starts_reach_the_same_maximum(family, data, init):
    result = pg.fit(lambda **params: family(**params), data, init=init)
    assert result.status == "optimum"
    assert result.log_likelihood == pytest.approx(pg.fit(family, data).log_likelihood, abs=1e-6)


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9), (1e3, 1.7e12)])
@pytest.mark.parametrize(("fit", "y"), [(logit, COIN), (linear, LINE)])
def test_covariates_units_and_offsets(fit, y, unit, offset):
    plain, moved = fit(y, X), fit(y, X * [1, unit] + [0, offset])
    assert moved.status == "optimum"
    assert moved.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-5)
    assert moved.params["beta"][1] * unit == pytest.approx(plain.params["beta"][1], rel=1e-6)
    assert moved.stderr["beta"][1] * unit == pytest.approx(plain.stderr["beta"][1], rel=1e-5)


@pytest.mark.parametrize("unit", [1e-100, 1e-6, 1, 1e6, 1e100])
def test_pitfall_g24_interval_censored_weibull(unit):
    ends = np.array([2, 30, 500, 9000, 200000]) * unit
    result = pg.fit(dist.Weibull, pg.Censored(ends[:-1], ends[1:]))
    assert_allclose(list(result.params.values()), [0.3618810, 2411.411 * unit], 1e-5)
    assert result.log_likelihood == pytest.approx(-6.241494774, abs=1e-8)


def test_pitfall_g25_extreme_values():
    data = [9120, 9340, 9410, 9480, 9560, 9630, 9750, 9890, 10080, 10420, 11150, 12900]
    result = pg.fit(GEV, data)
    assert_allclose(list(result.params.values()), [9557.046, 427.3166, 0.4224774], 1e-5)
    assert result.log_likelihood == pytest.approx(-94.54655738, abs=1e-7)


def test_an_unfinished_network_is_sent_to_minibatches():
    steps = bij.MaskedAutoregressiveFlow(bij.AutoregressiveNetwork(2, [3], seed=0))
    flow = dist.TransformedDistribution(dist.MultivariateNormalDiag(np.zeros(2)), steps)
    rows = np.column_stack([Z, LINE**2])
    assert_warns("failed", "pg.Minibatch", pg.fit, flow, rows, max_iterations=2)


def test_a_link_that_overflows_under_separation_points_to_it():
    def model(beta, X):
        return dist.Bernoulli(probs=np.exp(X @ beta) / (1 + np.exp(X @ beta)))

    with pytest.warns(pg.ConvergenceWarning, match="[Ss]eparation"):
        result = pg.fit(model, Z > 0, covariates={"X": X}, init={"beta": np.zeros(2)})
    assert not result.converged


@pytest.mark.parametrize("start", [-1.0, 0.4, pg.Parameter(3.0, low=-4, high=4)])
def test_a_threshold_has_no_slope_to_follow(start):
    def model(at, x):
        return dist.Normal(np.where(x > at, 3.0, 0.0), 1.0)

    y, inputs = 3 * (Z > 0) + U, {"covariates": {"x": Z}, "init": {"at": start}}
    assert_warns("failed", "no slope in at", pg.fit, model, y, **inputs)
