"""A prior makes the estimate a posterior mode, in the user's own parameters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import probgraph as pg
from probgraph import distributions as dist

RNG = np.random.default_rng(0)
X = RNG.normal(size=(50, 4))
Y = X @ [1.0, -2.0, 0.0, 0.05] + RNG.normal(size=50)
COUNTS = np.array([0, 2, 1, 0, 3])


def linear(prior, X=X, **keywords):
    return pg.fit(
        lambda beta, X: dist.Normal(X @ beta, 1.0),
        Y,
        covariates={"X": X},
        init={"beta": np.zeros(X.shape[1]), **keywords.pop("init", {})},
        prior={"beta": prior},
        **keywords,
    )


@pytest.mark.parametrize("design", [X, np.c_[X, X[:, 0]]], ids=["regular", "collinear"])
@pytest.mark.parametrize("scale", [0.1, 2.0])
def test_a_normal_prior_is_ridge_regression(design, scale):
    result = linear(dist.Normal(0.0, scale), design)
    covariance = np.linalg.inv(design.T @ design + np.eye(design.shape[1]) / scale**2)
    beta, effective = covariance @ design.T @ Y, np.trace(covariance @ design.T @ design)
    value = stats.norm.logpdf(Y, design @ beta).sum()
    assert_allclose(result.params["beta"], beta, 1e-9)
    assert_allclose(result.covariance, covariance, 1e-9)
    assert_allclose(result.log_likelihood, value)
    assert_allclose(result.log_prior, stats.norm.logpdf(beta, 0, scale).sum())
    assert_allclose([result.aic, result.bic], np.array([2, np.log(50)]) * effective - 2 * value)
    assert_allclose(result.confint()["beta"], result.confint(method="wald")["beta"], 1e-6)
    assert f"({effective:.2f} effective)" in str(result)
    assert result.to_dict()["log_prior"] == result.log_prior


def test_the_prior_that_the_message_offers_cures_separation():
    design = pd.DataFrame({"one": 1.0, "dose": X[:, 0]})
    arguments = {"covariates": {"X": design}, "init": {"beta": np.zeros(2)}}
    model, y = lambda beta, X: dist.Bernoulli(logits=X @ beta), X[:, 0] > 0.1
    offer = r"beta\[dose\].*separation.*prior=\{'beta': dist.Normal\(0.0, 2.5\)\}"
    with pytest.warns(pg.ConvergenceWarning, match=offer):
        pg.fit(model, y, **arguments)
    result = pg.fit(model, y, prior={"beta": dist.Normal(0.0, 2.5)}, **arguments)
    rows = design.to_numpy()
    mode = optimize.fsolve(lambda b: rows.T @ (y - special.expit(rows @ b)) - b / 2.5**2, [0, 0])
    assert result.status == "optimum"
    assert_allclose(result.params["beta"], mode, 1e-6)


@pytest.mark.parametrize(
    "model", [dist.Poisson, dist.Poisson(9.0), lambda rate: dist.Poisson(rate)]
)
def test_there_is_no_jacobian(model):
    result = pg.fit(model, COUNTS, init={"rate": 1.0}, prior={"rate": dist.Gamma(3.0, 2.0)})
    assert_allclose([result.params["rate"], result.stderr["rate"]], [8 / 7, 8**0.5 / 7], 1e-5)


def test_a_prior_on_shares():
    result = pg.fit(dist.Categorical, COUNTS, prior={"probs": dist.Dirichlet(np.full(4, 3.0))})
    assert_allclose(result.params["probs"], np.array([4, 3, 3, 3]) / 13, 1e-6)


def test_the_support_of_a_prior_bounds_its_parameter():
    result = pg.fit(dist.Normal, Y, prior={"loc": dist.Uniform(2.0, 3.0)})
    assert (result.status, result.params["loc"], result.log_prior) == ("boundary", 2, 0)


def test_a_laplace_prior_is_the_lasso():
    result = linear(dist.Laplace(0.0, 0.05))
    beta = np.zeros(4)
    for j in np.tile(np.arange(4), 200):
        pull = X[:, j] @ (Y - X @ beta + X[:, j] * beta[j])
        beta[j] = np.sign(pull) * max(abs(pull) - 20, 0) / (X[:, j] @ X[:, j])
    assert 0 < np.count_nonzero(beta) < 4
    assert_allclose(result.params["beta"], beta, atol=1e-7)
    assert_allclose(result.aic / 2 + result.log_likelihood, np.count_nonzero(beta), atol=1e-6)


def test_a_prior_may_take_parameters_that_the_model_does_not():
    result = linear(lambda centre: dist.Normal(centre, 0.5), init={"centre": 0.0})
    shrinkage = (np.eye(4) - 1 / 4) / 0.25
    beta = np.linalg.solve(X.T @ X + shrinkage, X.T @ Y)
    assert_allclose([*result.params["beta"], result.params["centre"]], [*beta, beta.mean()], 1e-7)
    assert result.predict(X=X[0]).loc == pytest.approx(X[0] @ beta)
    held = linear(lambda sd: dist.Normal(0.0, sd), fixed={"sd": 0.1})
    assert_allclose(held.params["beta"], linear(dist.Normal(0.0, 0.1)).params["beta"])


def test_a_scan_over_a_fixed_parameter_follows_the_profile():
    keywords = {"init": {"loc": 0.0}, "prior": {"loc": dist.Normal(1.0, 0.3)}}
    result = pg.fit(dist.Normal, Y, **keywords)
    held = pg.fit(dist.Normal, Y, fixed={"loc": result.confint()["loc"][0]}, **keywords)
    fall = result.log_likelihood + result.log_prior - held.log_likelihood - held.log_prior
    assert_allclose(2 * fall, stats.chi2(1).ppf(0.95), 1e-6)


def test_refits_and_minibatches_keep_the_prior():
    tight = dist.Normal(0.0, 0.05)
    result, method = linear(tight), pg.Minibatch(batch_size=25, learning_rate=0.002, epochs=300)
    assert_allclose(result.bootstrap(30).params["beta"].mean(0), result.params["beta"], atol=0.03)
    assert_allclose(linear(tight, method=method).params["beta"], result.params["beta"], atol=0.02)


def test_large_data_start_from_a_sample_with_the_prior():
    x = RNG.gumbel(size=80_000)
    result = pg.fit(dist.Gumbel, x, fixed={"scale": 1.0}, prior={"loc": dist.Normal(1.0, 0.01)})
    root = optimize.brentq(lambda m: len(x) - np.exp(m - x).sum() - (m - 1) / 1e-4, -1, 1)
    assert_allclose(result.params["loc"], root, 1e-7)


def test_fits_with_priors_are_ranked_but_not_tested():
    loose, tight = linear(dist.Normal(0.0, 2.0)), linear(dist.Normal(0.0, 0.1))
    assert [each.aic for each in pg.compare([tight, loose])] == [loose.aic, tight.aic]
    with pytest.raises(ValueError, match="smaller has a prior"):
        pg.likelihood_ratio_test(tight, loose)


@pytest.mark.parametrize(
    ("error", "words", "prior"),
    [
        (
            ValueError,
            "prior names 'mu', but the parameters are: loc, scale",
            {"mu": dist.Normal(0.0, 1.0)},
        ),
        (TypeError, "one of probgraph's distributions", {"loc": "normal"}),
        (TypeError, "one of probgraph's distributions", {"loc": dist.Normal}),
        (TypeError, "continuous distribution, but it is Poisson", {"loc": dist.Poisson(1.0)}),
        (TypeError, "continuous distribution, but it is <Tensor", {"loc": lambda scale: -scale}),
        (ValueError, "takes loc itself", {"loc": lambda loc: -(loc**2)}),
        (ValueError, "missing a required argument: 'sd'", {"loc": lambda sd: dist.Normal(0.0, sd)}),
        (
            ValueError,
            r"shape \(2,\), but loc has shape \(\)",
            {"loc": dist.Normal([0.0, 1.0], 1.0)},
        ),
        (ValueError, "leaves it no room", {"scale": dist.Uniform(-2.0, -1.0)}),
        (TypeError, "prior must be a dict", dist.Normal(0.0, 1.0)),
    ],
)
def test_bad_priors(error, words, prior):
    with pytest.raises(error, match=words):
        pg.fit(dist.Normal, Y, prior=prior)
