"""`maximize` takes bare functions, models on data, and sums of them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import probgraph as pg
from probgraph import distributions as dist

RNG = np.random.default_rng(0)
X, Y = RNG.exponential(2.0, 60), RNG.normal(1.0, 3.0, 40)
POSITIVE = pg.Parameter(1.0, low=0)
RATE = {"rate": POSITIVE}


def by_rows(rate):
    return np.log(rate) - rate * X


def by_sum(rate):
    return len(X) * np.log(rate) - rate * X.sum()


@pytest.mark.parametrize("method", ["auto", "lbfgs"])
@pytest.mark.parametrize(
    "term",
    [by_rows, by_sum, lambda rate: by_rows(rate)[:, None], pg.Likelihood(dist.Exponential, X)],
)
def test_every_form_gives_the_closed_form_and_its_profile(term, method):
    result, rate = pg.maximize(term, RATE, method=method), 1 / X.mean()
    assert result.status == "optimum"
    assert_allclose([result.params["rate"], result.stderr["rate"]], [rate, rate / 60**0.5], 1e-5)
    assert_allclose(result.log_likelihood, stats.expon(scale=1 / rate).logpdf(X).sum())
    assert_allclose(result.derive(lambda p: 1 / p["rate"]).stderr, X.mean() / 60**0.5, 1e-5)
    deviances = [2 * (by_sum(rate) - by_sum(end)) for end in result.confint()["rate"]]
    assert_allclose(deviances, stats.chi2(1).ppf(0.95), 1e-6)


def test_what_needs_rows_or_a_law_says_so():
    whole, rows = pg.maximize(by_sum, RATE), pg.maximize(by_rows, RATE)
    assert np.isnan([whole.n_obs, whole.bic]).all()
    assert "pass n_obs" in str(whole)
    assert whole.to_dict()["bic"] is None
    assert_allclose(
        [rows.bic, pg.maximize(by_sum, RATE, n_obs=60).bic], pg.fit(dist.Exponential, X).bic
    )
    for work in (whole.scores, whole.robust, whole.bootstrap):
        with pytest.raises(ValueError, match="by_sum returns one sum"):
            work()
    for work in (rows.plot, rows.predict, rows.goodness_of_fit, lambda: rows.distribution):
        with pytest.raises(ValueError, match="needs one law and its data"):
            work()
    with pytest.raises(ValueError, match="no law to draw from"):
        rows.bootstrap(parametric=True)


def test_a_function_of_rows_is_resampled_as_the_same_model_is():
    found = pg.maximize(by_rows, RATE).bootstrap(20, seed=1).params["rate"]
    assert_allclose(found, pg.fit(dist.Exponential, X).bootstrap(20, seed=1).params["rate"], 1e-6)


def test_a_shared_name_is_a_shared_parameter():
    weights = np.arange(40) % 3
    terms = [
        pg.Likelihood(lambda a, scale: dist.Normal(a, scale), X),
        pg.Likelihood(lambda b, scale: dist.Normal(b, scale), Y, weights=weights),
    ]
    result, other = pg.maximize(terms, {"scale": 1.0, "a": 0.0, "b": 0.0}), np.repeat(Y, weights)
    pooled = np.sqrt((60 * X.var() + len(other) * other.var()) / (60 + len(other)))
    assert (list(result.params), result.n_obs) == (["scale", "a", "b"], 99)
    assert_allclose(list(result.params.values()), [pooled, X.mean(), other.mean()], 1e-7)
    assert_allclose(list(result.stderr.values()), pooled / np.sqrt([198, 60, 39]), 1e-5)
    assert result.scores().shape == (100, 3)
    assert_allclose(result.bootstrap(300).stderr["a"], X.std() / 60**0.5, 0.15)


def test_a_family_brings_its_own_starts_and_ranges_to_the_functions():
    def constraint(scale):
        return -0.5 * ((scale - 2.0) / 0.2) ** 2

    result = pg.maximize([constraint, pg.Likelihood(dist.Normal, Y)])
    best = optimize.minimize_scalar(
        lambda s: -stats.norm.logpdf(Y, Y.mean(), s).sum() - constraint(s), (1, 3), tol=1e-12
    )
    assert_allclose([result.params["scale"], result.log_likelihood], [best.x, -best.fun], 1e-7)
    assert np.isnan(result.n_obs)


def test_a_function_sees_the_shares_of_another_term():
    labels = [0, 0, 1, 2, 2, 2]
    result = pg.maximize(
        [pg.Likelihood(dist.Categorical, labels), lambda probs: 4 * np.log(probs[1])]
    )
    assert_allclose(result.params["probs"], [0.2, 0.5, 0.3], 1e-6)


def test_a_value_fixed_in_one_term_is_free_in_another():
    terms = [pg.Likelihood(dist.Normal, X, fixed={"loc": 0.0}), pg.Likelihood(dist.Normal, Y)]
    result = pg.maximize(terms, {"loc": 0.0})
    expected = [Y.mean(), np.sqrt((X @ X + 40 * Y.var()) / 100)]
    assert_allclose([result.params["loc"], result.params["scale"]], expected, 1e-7)


def test_a_name_in_init_and_in_fixed_is_fixed():
    init = {"loc": 0.0, "scale": POSITIVE}
    for result in (
        pg.maximize(lambda loc, scale: dist.Normal(loc, scale).log_prob(Y), init, fixed={"loc": 2}),
        pg.fit(dist.Normal, Y, init=init, fixed={"loc": 2}),
    ):
        assert result.params == {"scale": pytest.approx(np.sqrt(np.mean((Y - 2) ** 2)))}
    held = pg.maximize(by_rows, RATE, fixed={"rate": 0.3})
    assert_allclose(held.log_likelihood, by_sum(0.3))
    test = pg.likelihood_ratio_test(held, pg.maximize(by_rows, RATE))
    assert_allclose(test.statistic, 2 * (by_sum(1 / X.mean()) - by_sum(0.3)))


@pytest.mark.parametrize(
    ("status", "function", "init"),
    [
        ("no_maximum", lambda a: -np.exp(-a), {"a": 0.0}),
        ("no_maximum", lambda a: np.log(a) + 0 * X, {"a": POSITIVE}),
        ("not_identified", lambda a, b: -((a + b - Y) ** 2), {"a": 0.0, "b": 1.0}),
        ("failed", lambda a: -((Y - np.where(X[:40] > a, 1.0, 0.0)) ** 2), {"a": 1.0}),
    ],
)
def test_a_function_gets_the_statuses_of_a_fit(status, function, init):
    with pytest.warns(pg.ConvergenceWarning, match=r"\ba\b") as caught:
        assert pg.maximize(function, init).status == status
    assert caught[0].filename == __file__


def test_a_function_on_a_bound():
    result = pg.maximize(lambda rate: special.xlogy(0, rate) - 5 * rate, RATE)
    assert (result.status, result.params["rate"]) == ("boundary", 0)


def test_a_corner_has_an_error_only_if_the_rows_are_known():
    def rows(loc, scale):
        return -np.abs(Y[:39] - loc) / scale - np.log(2 * scale)

    init, expected = {"loc": 0.0, "scale": POSITIVE}, pg.fit(dist.Laplace, Y[:39])
    apart, summed = pg.maximize(rows, init), pg.maximize(lambda **p: rows(**p).sum(), init)
    for result in (apart, summed):
        assert result.status == "optimum"
        assert_allclose(result.params["loc"], np.median(Y[:39]), 1e-7)
    assert_allclose(list(apart.stderr.values()), list(expected.stderr.values()), 2e-2)
    assert np.isnan(summed.stderr["loc"])


def test_the_function_is_called_once_and_its_arrays_are_kept():
    data, calls = X.copy(), []
    result = pg.maximize(lambda rate: calls.append(1) or np.log(rate) - rate * data, RATE)
    data[:] = 0
    assert_allclose(result.confint()["rate"], pg.maximize(by_rows, RATE).confint()["rate"])
    assert (result.robust().converged, len(calls)) == (True, 1)


def test_a_result_pickles_if_its_functions_do():
    terms = [by_rows, pg.Likelihood(dist.Exponential, X[:9], truncation=(None, 50))]
    result = pg.maximize(terms, RATE, prior={"rate": dist.Gamma(2.0, 1.0)})
    copy = pickle.loads(pickle.dumps(result))
    assert (str(copy), copy.confint()) == (str(result), result.confint())


@pytest.mark.parametrize(
    ("error", "words", "term", "keywords"),
    [
        (TypeError, "returned None. It must return a number", lambda rate: None, {}),
        (TypeError, "returned 'text'", lambda rate: "text", {}),
        (TypeError, "returned {'a'", lambda rate: {"a": rate}, {}),
        (TypeError, "dtype=bool", lambda rate: rate > X, {}),
        (TypeError, r"log_prob, or pass pg\.Likelihood", lambda rate: dist.Exponential(rate), {}),
        (ValueError, r"shape \(60, 60\)", lambda rate: rate * X[:, None] - X, {}),
        (ValueError, r"is NaN at the start \(rate=1", lambda rate: np.log(rate - 2), {}),
        (ValueError, "is NaN in row 1, and 0 more", lambda rate: rate * np.r_[1, np.nan], {}),
        (ValueError, "is -inf at the start", lambda rate: np.log(rate - 1), {}),
        (ValueError, "init names 'rate', but no term uses it", lambda rate: 1.0, {}),
        (ValueError, "init names 'b', but no term uses", by_rows, {"init": RATE | {"b": 0.0}}),
        (
            ValueError,
            "'b', but no term uses",
            lambda **p: by_rows(p["rate"]),
            {"init": RATE | {"b": 0}},
        ),
        (ValueError, "no term uses", pg.Likelihood(lambda rate: dist.Normal(0.0, 1.0), Y), {}),
        (ValueError, "fixed names 'b', but no term uses", by_rows, {"fixed": {"b": 0.0}}),
        (ValueError, "missing a required argument: 'b'", lambda rate, b: rate + b, {}),
        (TypeError, "must be a function, a pg.Likelihood", dist.Normal, {}),
        (TypeError, "holds 3", [by_rows, 3], {}),
        (TypeError, r"it (is|holds) \[\]", [], {}),
        (TypeError, "init must be a dict", by_rows, {"init": [1.0]}),
        (ValueError, "n_obs must be a positive number", by_rows, {"n_obs": 0}),
        (ValueError, "needs one law", by_rows, {"method": pg.Minibatch()}),
    ],
)
def test_bad_input(error, words, term, keywords):
    with pytest.raises(error, match=words):
        pg.maximize(term, **{"init": RATE} | keywords)


def test_terms_must_agree_on_the_shape_of_a_shared_parameter():
    pairs = pg.Likelihood(dist.MultivariateNormalDiag, X.reshape(30, 2))
    with pytest.raises(ValueError, match=r"loc has shape \(2,\) in one term, but \(\) in another"):
        pg.maximize([pg.Likelihood(dist.Normal, Y), pairs])
