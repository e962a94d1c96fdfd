"""The marginal likelihood against closed forms, differences, and the truth of simulations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import probgraph as pg
from probgraph import distributions as dist
from probgraph.compiler import Request


def design(rng, count=150, levels=12):
    frame = pd.DataFrame({"x": rng.normal(size=count), "z": rng.normal(size=count)})
    for name, size in {"g": levels, "h": 7}.items():
        frame[name] = rng.permutation(np.arange(count) % size)
    return frame.assign(one=1.0, **{"g:h": 7 * frame.g + frame.h})


def fit(frame, family=dist.Normal, keywords=(), **formulas):
    return pg.fit(pg.Regression(family, **formulas), frame.y, covariates=frame, **dict(keywords))


@pytest.mark.parametrize("how", ["plain", "weights", "reml"])
@pytest.mark.parametrize(
    ("bars", "groups"),
    [
        ("(1 | g/h)", {"g": ["one"], "g:h": ["one"]}),
        ("(1 | g) + (1 | h)", {"g": ["one"], "h": ["one"]}),
        ("(x | g)", {"g": ["one", "x"]}),
        ("(x + z | g) + (0 + z | h)", {"g": ["one", "x", "z"], "h": ["z"]}),
        ("(x + z || g)", {"g": ["one", "x", "z"]}),
    ],
)
def test_a_normal_linear_model_has_its_closed_form(bars, groups, how):
    rng = np.random.default_rng([*(bars + how).encode()])
    for levels in (5, 60):
        frame, fixed = design(rng, levels=levels), {}
        frame["y"] = frame.x + 2 * rng.normal(size=150)
        weights = rng.integers(0, 4, 150) if how == "weights" else np.ones(150, int)
        rows = frame.loc[frame.index.repeat(weights)]
        covariance = np.zeros((len(rows), len(rows)))
        for group, terms in groups.items():
            fixed[f"loc.{group}.sd"] = sd = rng.uniform(0.1, 2, size := len(terms))
            correlation = np.eye(size)
            if size > 1 and "||" not in bars:
                correlation = np.corrcoef(rng.normal(size=(size, 6)))
                fixed[f"loc.{group}.correlation"] = correlation[np.tril_indices(size, -1)]
            scaled, codes = rows[terms].to_numpy() * sd, rows[group].to_numpy()
            covariance += scaled @ correlation @ scaled.T * (codes[:, None] == codes)
        extra = {"plain": {}, "weights": {"weights": weights}, "reml": {"reml": True}}[how]
        result = fit(frame, keywords={"fixed": fixed, **extra}, loc=f"x + {bars}")
        covariance += result.params["scale"] ** 2 * np.eye(len(rows))
        columns = rows[["one", "x"]].to_numpy()
        whitened = np.linalg.solve(covariance, columns).T
        best = np.linalg.solve(whitened @ columns, whitened @ rows.y.to_numpy())
        expected = stats.multivariate_normal(columns @ best, covariance).logpdf(rows.y)
        if how == "reml":
            expected -= np.linalg.slogdet(whitened @ columns / (2 * np.pi))[1] / 2
        assert result.status == "optimum"
        assert_allclose(result.params["loc"], best, atol=1e-5)
        assert result.log_likelihood == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("formulas", "nodes"),
    [
        ({"mean": "x + (x | g) + s(z, k=5)", "concentration": "1 + (1 | h)"}, 1),
        ({"mean": "x", "concentration": "z + (1 | h)"}, 3),
    ],
)
def test_the_gradient_matches_differences(formulas, nodes):
    rng = np.random.default_rng(1)
    frame = design(rng, 400, 40)
    a, b, c = rng.normal(0, 0.5, (3, 40))
    shape = np.exp(1 + c[frame.h])
    mean = np.exp(a[frame.g] + b[frame.g] * frame.x + np.sin(2 * frame.z))
    frame["y"] = rng.gamma(shape, mean / shape)
    result = fit(frame, dist.Gamma, {"nodes": nodes}, **formulas)
    objective = result._joint.data[0].objective()
    z = np.concatenate([np.ravel(x) for x in result.params.values()])
    z *= rng.uniform(0.7, 0.9, len(z))
    # The values carry the inner search's error, so the steps are long and the rule is of order 4.
    values = [
        [objective.evaluate(Request(z + 1e-3 * k * step, 0)).value for k in (-2, -1, 1, 2)]
        for step in np.eye(len(z))
    ]
    expected = np.dot(values, [1, -8, 8, -1]) / 12e-3
    assert abs(expected).max() > 1
    assert_allclose(objective.evaluate(Request(z, 1)).gradient, expected, rtol=1e-5, atol=1e-4)


def censored_gamma(rng, frame, predictor):
    times, ends = rng.gamma(3, np.exp(predictor) / 3), rng.uniform(1, 8, len(frame))
    data = pg.Censored.right(np.minimum(times, ends), times <= ends)
    return pg.fit(pg.Regression(dist.Gamma, mean="x + (1 | g)"), data, covariates=frame), "mean"


def student_t(rng, frame, predictor):
    frame["y"] = predictor + 0.5 * rng.standard_t(5, len(frame))
    return fit(frame, dist.StudentT, loc="x + (1 | g)"), "loc"


@pytest.mark.slow
@pytest.mark.parametrize("study", [censored_gamma, student_t])
def test_a_study_recovers_the_variance(study):
    rng, found, truth, repeats = np.random.default_rng(2), [], 0.6, 12
    for _ in range(repeats):
        frame = design(rng, 800, 80)
        result, name = study(rng, frame, 1 + 0.3 * frame.x + rng.normal(0, truth, 80)[frame.g])
        assert result.status == "optimum"
        found.append([x[f"{name}.g.sd"].item() for x in (result.params, result.stderr)])
    estimates, errors = np.transpose(found)
    assert abs(estimates.mean() - truth) < 3 * errors.mean() / np.sqrt(repeats)
    assert 0.5 < estimates.std(ddof=1) / errors.mean() < 1.6


@pytest.mark.parametrize("is_crossed", [False, True])
def test_named_effects_equal_those_of_a_formula(is_crossed):
    def one(level, u, g):
        return dist.Poisson(np.exp(level + u[g]))

    def two(level, u, v, g, h):
        return dist.Poisson(np.exp(level + u[g] + v[h]))

    rng = np.random.default_rng(3)
    frame = design(rng)
    frame["y"] = rng.poisson(np.exp(1 + rng.normal(0, 0.5, 12)[frame.g] + frame.h / 5))
    init = {"level": 0.0, "u": np.zeros(12), "sd_g": pg.Parameter(1.0, low=0)}
    prior, groups = {"u": lambda sd_g: dist.Normal(0.0, sd_g)}, ["g", "h"][: 1 + is_crossed]
    if is_crossed:
        init |= {"v": np.zeros(7), "sd_h": pg.Parameter(1.0, low=0)}
        prior["v"] = lambda sd_h: dist.Normal(0.0, sd_h)
    covariates = {name: frame[name] for name in groups}
    model = two if is_crossed else one
    named = pg.fit(model, frame.y, covariates=covariates, init=init, prior=prior, random=[*prior])
    written = fit(frame, dist.Poisson, rate=" + ".join(f"(1 | {name})" for name in groups))
    assert named.status == written.status == "optimum"
    assert named.log_likelihood == pytest.approx(written.log_likelihood, abs=1e-7)
    columns = ["estimate", "stderr"]
    assert_allclose(named.to_frame()[columns], written.to_frame()[columns], rtol=1e-3)
    ours, theirs = named.random_effects["u"], written.random_effects["rate.g"]
    assert_allclose([ours.modes, ours.stderr], [theirs.modes, theirs.stderr], atol=1e-4)


def test_a_gamma_frailty_has_its_closed_form_with_stirlings_formula():
    """On the log scale, Laplace's approximation to a gamma function is Stirling's."""
    rng, g = np.random.default_rng(4), np.arange(600) % 30
    times = rng.exponential(1 / (2 * rng.gamma(3, 1 / 3, 30)[g]))

    def exact(rate, k):
        own = special.gammaln(k + 20) - (k + 20) * np.log(k + rate * np.bincount(g, times))
        return np.sum(own + 20 * np.log(rate) + k * np.log(k) - special.gammaln(k))

    result = pg.fit(
        lambda rate, u, g: dist.Exponential(rate * u[g]),
        times,
        covariates={"g": g},
        init={
            k: pg.Parameter(np.ones(x), low=0) for k, x in {"rate": (), "u": 30, "k": ()}.items()
        },
        prior={"u": lambda k: dist.Gamma(k, k)},
        random=["u"],
    )
    rate, k = result.params["rate"], result.params["k"]
    gap = special.gammaln(k + 20) - (k + 19.5) * np.log(k + 20) + k + 20 - np.log(2 * np.pi) / 2
    assert result.log_likelihood == pytest.approx(exact(rate, k) - 30 * gap, abs=1e-7)
    best = optimize.minimize(lambda x: -exact(*np.exp(x)), [0.0, 0.0], method="Nelder-Mead")
    assert_allclose([rate, k], np.exp(best.x), rtol=2e-3)
