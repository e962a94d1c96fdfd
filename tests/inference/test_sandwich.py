"""Scores, sandwich errors and the cluster bootstrap, against their closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist

RNG = np.random.default_rng(0)
CLUSTER = RNG.integers(0, 30, 240)
X = np.column_stack([np.ones(240), RNG.normal(size=240) + RNG.normal(size=30)[CLUSTER]])
Y = RNG.poisson(np.exp(0.3 * X[:, 1] + RNG.normal(size=30)[CLUSTER]))
WEIGHTS = RNG.integers(0, 4, 240)


def poisson(rows=slice(None), **keywords):
    return pg.fit(
        lambda beta, X: dist.Poisson(np.exp(X @ beta)),
        Y[rows],
        covariates={"X": X[rows]},
        init={"beta": np.zeros(2)},
        **keywords,
    )


@pytest.mark.parametrize("sampling", [False, True])
@pytest.mark.parametrize("cluster", [None, CLUSTER], ids=["rows", "clusters"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_the_sandwich_of_a_poisson_regression(weights, cluster, sampling):
    result = poisson(weights=weights)
    mean, w = np.exp(X @ result.params["beta"]), np.ones(240) if weights is None else weights
    bread, scores = np.linalg.inv(X.T @ ((w * mean)[:, None] * X)), (Y - mean)[:, None] * X
    totals = (w if sampling else np.sqrt(w))[:, None] * scores
    if cluster is not None:
        totals = np.array([w[cluster == each] @ scores[cluster == each] for each in range(30)])
    robust = result.robust(cluster, sampling_weights=sampling)
    assert_allclose(result.scores(), (w > 0)[:, None] * scores, 1e-10)
    assert_allclose(robust.covariance, bread @ totals.T @ totals @ bread, 1e-5)
    assert_allclose(robust.stderr["beta"] ** 2, robust.covariance.diagonal())


def test_frequency_weights_are_repeated_rows():
    repeated = poisson(np.repeat(np.arange(240), WEIGHTS))
    assert_allclose(
        poisson(weights=WEIGHTS).robust().covariance, repeated.robust().covariance, 1e-5
    )


def test_the_sandwich_is_in_the_user_s_parameters():
    x = Y + 0.5
    error = pg.fit(dist.Exponential, x).robust().stderr["rate"]
    assert_allclose(error, x.std() / np.sqrt(240) / x.mean() ** 2, 1e-5)


def test_the_scores_of_censored_and_truncated_rows():
    seen, entry = Y < 3, np.linspace(0, 0.4, 240)
    result = pg.fit(dist.Exponential, pg.Censored.right(Y + 0.5, seen), truncation=(entry, None))
    assert_allclose(
        result.scores()[:, 0], seen / result.params["rate"] - (Y + 0.5 - entry), 1e-9, 1e-12
    )


def test_the_scores_of_a_model_that_mixes_rows():
    result = pg.fit(
        lambda b, t: dist.Normal(b * (t - t.mean()), 1.0),
        Y,
        covariates={"t": X[:, 1]},
        init={"b": 0.0},
        weights=WEIGHTS,
    )
    t = X[:, 1] - X[:, 1].mean()
    assert_allclose(result.scores()[:, 0], (WEIGHTS > 0) * (Y - result.params["b"] * t) * t)


def test_the_scores_of_shares_give_each_row_s_influence():
    labels = np.minimum(Y, 2)
    result = pg.fit(dist.Categorical, labels)
    influence = (np.eye(3)[labels] - result.params["probs"]) / 240
    assert_allclose(result.scores() @ result.covariance, influence, atol=1e-7)
    assert_allclose(result.robust().covariance, result.covariance, atol=1e-7)


def test_a_parameter_on_a_bound_still_has_no_error():
    x = Y + 1.0
    robust = pg.fit(dist.Pareto, x).robust()
    index, logs = robust.params["concentration"], np.log(x)
    assert_allclose(list(robust.stderr.values()), [index**2 * logs.std() / 240**0.5, np.nan], 1e-5)


def test_a_robust_result_is_the_same_result_with_wald_intervals():
    result = poisson()
    robust = result.robust(pd.Series(CLUSTER).map("site {}".format))
    assert (robust.status, robust.aic) == (result.status, result.aic)
    assert "sandwich estimate, for 30 clusters" in str(robust)
    assert_allclose(np.ptp(robust.confint()["beta"], 0), 2 * 1.959964 * robust.stderr["beta"], 1e-6)
    assert_allclose(robust.derive(lambda p: p["beta"]).stderr, robust.stderr["beta"])
    assert_allclose(robust.robust().covariance, result.robust().covariance)
    for work in (
        lambda: robust.confint(method="profile"),
        lambda: robust.plot_profile("beta"),
        lambda: pg.likelihood_ratio_test(pg.fit(dist.Poisson, Y), robust),
    ):
        with pytest.raises(ValueError, match="assumes that the model is right"):
            work()


def test_the_cluster_bootstrap_draws_whole_clusters():
    values, clusters = [0.0, 0.0, 10.0, 10.0, 40.0, 40.0], list("aabbcc")
    result = pg.fit(dist.Normal, values, fixed={"scale": 1.0})
    found = result.bootstrap(300, cluster=clusters)
    sums = {a + b + c for a in (0, 10, 40) for b in (0, 10, 40) for c in (0, 10, 40)}
    assert set(np.round(3 * found.params["loc"], 6)) == sums
    assert "from 3 clusters" in str(found)
    assert_allclose(result.robust(clusters).bootstrap(300).params["loc"], found.params["loc"])


def test_the_cluster_bootstrap_agrees_with_the_sandwich():
    result = pg.fit(dist.Poisson, Y, weights=WEIGHTS)
    error = result.bootstrap(400, cluster=CLUSTER).stderr["rate"]
    assert_allclose(error, result.robust(CLUSTER).stderr["rate"], 0.12)
    assert error > 3 * result.stderr["rate"]


@pytest.mark.parametrize("method", ["robust", "bootstrap"])
@pytest.mark.parametrize(
    ("words", "cluster"),
    [
        ("one label for each of the 240 rows", CLUSTER[1:]),
        ("1 row with a missing label; the first is row 239", [*CLUSTER[1:], None]),
        ("one label for all the rows", np.ones(240)),
        ("2 columns", np.c_[CLUSTER, CLUSTER]),
    ],
)
def test_bad_clusters(method, words, cluster):
    with pytest.raises(ValueError, match=words):
        getattr(poisson(), method)(cluster=cluster)


def test_no_sandwich_is_given_where_it_would_be_wrong():
    with pytest.raises(ValueError, match="needs the curvature"):
        pg.fit(dist.Laplace, X[:, 1]).robust()
    halves = np.arange(240) % 2
    means = pg.fit(lambda m, g: dist.Poisson(m[g]), Y, covariates={"g": halves}, init={"m": [1, 1]})
    with pytest.raises(ValueError, match=r"no error for m\[0\]"):
        means.robust(halves)
    with pytest.raises(ValueError, match="Leave out `cluster`"):
        poisson().bootstrap(parametric=True, cluster=CLUSTER)
