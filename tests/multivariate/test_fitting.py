"""Multivariate laws with fit, Minibatch and trainable."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import probgraph as pg
from probgraph import distributions as dist
from tests.multivariate.support import assert_is_the_maximum
from tests.multivariate.test_laws import each_law, example
from tests.support import columns


@pytest.mark.parametrize("units", [[1.0, 1.0, 1.0], [1e-7, 1.0, 1e9]])
@pytest.mark.parametrize("bare", [True, False])
def test_the_fitted_normal_equals_the_closed_form(units, bare):
    x = (example("MultivariateNormalTriL", 3).sample(400, seed=0) + 5) * units
    start = dist.MultivariateNormalTriL(np.zeros(3), np.diag(units))
    result = pg.fit(dist.MultivariateNormalTriL if bare else start, x)
    covariance = np.cov(x.T, bias=True)
    assert (result.status, result.n_params) == ("optimum", 9)
    assert_allclose(result.params["loc"], x.mean(axis=0), rtol=1e-8)
    assert_allclose(result.params["scale_tril"], np.linalg.cholesky(covariance), rtol=1e-6)
    assert_allclose(result.stderr["loc"], np.sqrt(covariance.diagonal() / 400), rtol=1e-6)
    assert_allclose(result.aic, 18 - 2 * result.log_likelihood)


def test_a_diagonal_normal_with_weights_and_a_fixed_mean():
    x, weights = example("MultivariateNormalDiag", 3).sample(50, seed=0), np.arange(50.0)
    result = pg.fit(dist.MultivariateNormalDiag, x, weights=weights, fixed={"loc": np.zeros(3)})
    assert_allclose(result.params["scale_diag"] ** 2, np.average(x**2, 0, weights), rtol=1e-7)


def test_the_dirichlet_fit_solves_its_equations():
    x = dist.Dirichlet([0.3, 2.0, 40.0]).sample(500, seed=0)
    result = pg.fit(dist.Dirichlet, x)
    a = result.params["concentration"]
    information = np.diag(special.polygamma(1, a)) - special.polygamma(1, a.sum())
    assert_allclose(
        special.digamma(a) - special.digamma(a.sum()), np.log(x).mean(axis=0), rtol=1e-7
    )
    assert_allclose(result.covariance, np.linalg.inv(500 * information), rtol=1e-6)


@pytest.mark.parametrize("totals", [12, np.arange(60)])
@pytest.mark.parametrize("is_given", [True, False])
def test_the_multinomial_fit_is_the_pooled_shares(totals, is_given):
    x = dist.Multinomial(totals, probs=np.tile([0.2, 0.3, 0.5], (60, 1))).sample(seed=0)
    fixed = {"total_count": totals} if is_given else {}
    result, shares = pg.fit(dist.Multinomial, x, fixed=fixed), x.sum(axis=0) / x.sum()
    assert (result.status, result.n_params) == ("optimum", 2)
    assert_allclose(result.params["probs"], shares, rtol=1e-8)
    assert_allclose(result.stderr["probs"], np.sqrt(shares * (1 - shares) / x.sum()), rtol=1e-6)


@pytest.mark.parametrize(("df", "units"), [(4.0, [1.0, 1.0]), (0.6, [1e-7, 1e9])])
def test_the_student_t_fit_is_scipys_maximum(df, units):
    x = dist.MultivariateStudentT(df, [1.0, 2.0], [[1.0, 0.0], [2.0, 0.5]]).sample(300, seed=0)
    result = pg.fit(dist.MultivariateStudentT, x * units)
    assert (result.status, result.n_params) == ("optimum", 6)

    def log_likelihood(values):
        factor = np.array([[values[3], 0], values[4:]]) / np.reshape(units, (2, 1))
        oracle = stats.multivariate_t(values[1:3] / units, factor @ factor.T, values[0])
        return oracle.logpdf(x).sum() - len(x) * np.log(units).sum()

    assert_is_the_maximum(result, log_likelihood, [0, 1, 2, 3, 5, 6])


@pytest.mark.parametrize("totals", [12, np.arange(1, 101)])
def test_the_dirichlet_multinomial_fit_is_scipys_maximum(totals):
    x = dist.DirichletMultinomial(totals, np.tile([0.5, 2.0, 4.0], (100, 1))).sample(seed=0)
    result = pg.fit(dist.DirichletMultinomial, x)
    assert (result.status, result.n_params) == ("optimum", 3)
    assert_is_the_maximum(
        result, lambda a: stats.dirichlet_multinomial.logpmf(x, a, totals).sum(), [0, 1, 2]
    )


@pytest.mark.parametrize("seed", range(2))
def test_light_tails_and_little_dispersion_end_at_the_limiting_laws(seed):
    rng = np.random.default_rng(seed)
    shared = [
        (dist.MultivariateStudentT, dist.MultivariateNormalTriL, rng.random((200, 3))),
        (dist.DirichletMultinomial, dist.Multinomial, rng.multinomial(9, [0.2, 0.3, 0.5], 50) + 3),
    ]
    for family, limit, x in shared:
        result, expected = pg.fit(family, x), pg.fit(limit, x)
        assert result.status == "boundary"
        assert f"becomes {limit.__name__}" in result.message
        assert_allclose(result.log_likelihood, expected.log_likelihood, atol=1e-6, rtol=0)
        assert_allclose(result.distribution.mean(), x.mean(axis=0), rtol=1e-5)
        for name in result.stderr.keys() & expected.stderr.keys():
            assert_allclose(result.stderr[name], expected.stderr[name], rtol=1e-4)


def test_a_class_that_never_occurs_is_on_the_boundary():
    result = pg.fit(dist.Multinomial, [[1, 0, 3], [2, 0, 2]], fixed={"total_count": 4})
    assert result.status == "boundary"
    assert_allclose(result.params["probs"], [3 / 8, 0, 5 / 8], atol=1e-6)


def test_an_overdispersed_class_that_never_occurs_leaves_the_others_as_they_were():
    x = dist.DirichletMultinomial(20, [1.0, 2.0, 3.0]).sample(120, seed=0)
    wider, result = (pg.fit(dist.DirichletMultinomial, y) for y in (np.insert(x, 3, 0, axis=1), x))
    assert wider.status == "boundary"
    assert_allclose(wider.stderr["concentration"], [*result.stderr["concentration"], np.nan], 1e-5)


def test_independent_equals_a_fit_to_each_column():
    x = dist.Gamma([2.0, 7.0], [1.0, 0.1]).sample(200, seed=0)
    result = pg.fit(dist.Independent(dist.Gamma(np.ones(2), np.ones(2)), 1), x)
    apart = [pg.fit(dist.Gamma, column) for column in x.T]
    assert_allclose(result.params["rate"], [each.params["rate"] for each in apart], rtol=1e-6)
    assert_allclose(result.log_likelihood, sum(each.log_likelihood for each in apart))


def test_a_model_that_factorizes_a_covariance_survives_invalid_steps():
    def model(correlation):
        covariance = np.eye(3) + correlation * (1 - np.eye(3))
        return dist.MultivariateNormalTriL(np.zeros(3), np.linalg.cholesky(covariance))

    x = model(0.99).sample(300, seed=0)
    result = pg.fit(model, x, init={"correlation": 0.0})
    assert result.status == "optimum"
    assert_allclose(result.params["correlation"], 0.99, atol=0.003)


def test_a_regression_of_vectors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = X @ [[1.0, 2.0], [0.0, -1.0]] + rng.normal(size=(200, 2)) @ [[1.0, 0.5], [0.0, 0.3]]

    def model(B, raw, X):
        return dist.MultivariateNormalTriL(X @ B, pg.bijectors.FillScaleTriL().forward(raw))

    result = pg.fit(model, y, covariates={"X": X}, init={"B": np.zeros((2, 2)), "raw": np.ones(3)})
    assert_allclose(result.params["B"], np.linalg.lstsq(X, y)[0], rtol=1e-6)


def test_collinear_columns_do_not_converge():
    column = np.random.default_rng(0).normal(size=30)
    with pytest.warns(pg.ConvergenceWarning):
        result = pg.fit(
            dist.MultivariateNormalTriL, np.column_stack([column, 2 * column]), max_iterations=40
        )
    assert not result.converged


@pytest.mark.parametrize(
    "components",
    [
        dist.MultivariateNormalTriL(np.zeros((2, 2)), [np.eye(2)] * 2),
        dist.Independent(dist.Normal(np.zeros((2, 2)), np.ones((2, 2))), 1),
    ],
    ids=["correlated", "independent"],
)
def test_a_mixture_finds_the_two_kinds_of_eruption(components):
    x = np.column_stack(list(columns("faithful.csv").values()))
    result = pg.fit(dist.MixtureSameFamily(dist.Categorical(probs=[0.5, 0.5]), components), x)
    assert result.status == "optimum"
    assert_allclose(
        result.params["components_distribution.loc"], [[2.04, 54.5], [4.29, 80]], rtol=0.01
    )


@pytest.mark.slow
@each_law
def test_minibatch_and_trainable_approach_the_maximum(name):
    start = example(name, 3)
    free = {key: each for key, each in start._declared().items() if each.free}
    moved = {
        k: v.constraint.constrain(v.constraint.unconstrain(v.value) + 0.5) for k, v in free.items()
    }
    x = start.with_parameters(moved).sample(300, seed=0)
    best = pg.fit(start, x).log_likelihood
    method = pg.Minibatch(batch_size=100, learning_rate=0.03, epochs=100)
    assert pg.fit(start, x, method=method).log_likelihood > best - 5

    total = pg.reduce_sum(pg.trainable(start).log_prob(x))
    step = pg.train.AdamOptimizer(0.05).minimize(-total)
    with pg.Session() as session:
        session.run(pg.global_variables_initializer())
        assert [session.run([total, step])[0] for _ in range(300)][-1] > best - 2


@pytest.mark.parametrize("bad", [0.5, -9, np.nan, np.inf])
def test_a_row_that_is_not_counts_implies_no_total(bad):
    with pytest.raises(ValueError, match=r"data has 1 row .*; the first is row 1"):
        pg.fit(dist.Multinomial, [[1, 0, 3], [2, bad, 2], [1, 1, 1]])
