"""A factor of many levels, against the information matrix that NumPy forms from the design."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import probgraph as pg
from probgraph import distributions as dist
from probgraph.optimize.compression import recovered

LEVELS, OTHERS, ROWS = 300, 40, 6000
RNG = np.random.default_rng(0)
GROUP, OTHER = RNG.permutation(ROWS) % LEVELS, RNG.integers(OTHERS, size=ROWS)
X, YEAR = RNG.normal(size=ROWS), 1990.0 + RNG.integers(30, size=ROWS)
COUNTS = RNG.poisson(np.exp(1 + 0.2 * X + RNG.normal(0, 0.3, LEVELS)[GROUP])).astype(float)
ONES, COLUMNS = np.eye(LEVELS)[GROUP], {"x": X, "group": GROUP}
FRAME = pd.DataFrame({"x": X, "year": YEAR, "group": pd.Categorical(GROUP), "other": OTHER})


def poisson(b, effects, x, group):
    return dist.Poisson(pg.exp(b * x + effects[group]))


def fitted(y=COUNTS, model=poisson, levels=LEVELS, init=(), **options):
    init = {"b": 0.0, "effects": np.zeros(levels), **dict(init)}
    return pg.fit(model, y, init=init, covariates=COLUMNS, **options)


def by_formula(formula, y=COUNTS):
    return pg.fit(pg.Regression(dist.Poisson, rate=formula), y, covariates=FRAME)


def flat(values):
    return np.concatenate([np.ravel(each) for each in values.values()])


def exact(result, design, y=COUNTS, precision=0.0):
    """The covariance and the rows' scores, once the estimate is seen to be the maximum."""
    mean = np.exp(design @ (z := flat(result.params)))
    covariance = np.linalg.inv(design.T * mean @ design + np.diag(precision + 0 * z))
    slope = (y - mean) @ design - precision * z
    assert (result.status, slope @ covariance @ slope < 1e-9) == ("optimum", True)
    return covariance, (y - mean)[:, None] * design


@pytest.fixture(scope="module")
def plain():
    return (result := fitted()), *exact(result, np.c_[X, ONES])


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("x + group", [X, ONES[:, 1:]]),
        ("group + C(other)", [ONES[:, 1:], np.eye(OTHERS)[OTHER, 1:]]),
        ("group + group:x", [ONES[:, 1:], ONES * X[:, None]]),
    ],
)
def test_errors_and_the_sandwich(formula, columns):
    result = by_formula(formula)
    covariance, scores = exact(result, np.column_stack([np.ones(ROWS), *columns]))
    assert_allclose(result.covariance, covariance, 1e-5, 1e-8)
    assert_allclose(flat(result.stderr), covariance.diagonal() ** 0.5, 1e-5)
    for cluster, totals in ((None, scores), (OTHER % 7 + YEAR % 5 * 7, None)):
        totals = np.eye(35)[cluster.astype(int)].T @ scores if totals is None else totals
        robust, sandwich = result.robust(cluster), covariance @ (totals.T @ totals) @ covariance
        assert_allclose(robust.covariance, sandwich, 1e-4, 1e-7)
        assert_allclose(flat(robust.stderr), sandwich.diagonal() ** 0.5, 1e-5)


def test_a_prior_on_the_effects():
    result, precision = fitted(prior={"effects": dist.Normal(0.0, 0.5)}), np.r_[0, [4.0] * LEVELS]
    covariance = exact(result, np.c_[X, ONES], precision=precision)[0]
    assert_allclose(result.covariance, covariance, 1e-5, 1e-9)
    effective = LEVELS + 1 - covariance.diagonal() @ precision
    assert_allclose(result.aic, 2 * effective - 2 * result.log_likelihood, 1e-9)


def test_a_prior_with_a_free_centre_is_a_shift():
    prior = {"effects": lambda centre: dist.Normal(centre, 0.5)}
    result = fitted(init={"centre": 0.0}, prior=prior)
    design, differences = (
        np.c_[X, ONES, 0 * X],
        np.c_[np.zeros(LEVELS), np.eye(LEVELS), [-1] * LEVELS],
    )
    mean = np.exp(design @ flat(result.params))
    information = design.T * mean @ design + 4 * differences.T @ differences
    assert_allclose(result.covariance, np.linalg.inv(information), 1e-5, 1e-9)


def test_counts_so_large_that_the_terms_cancel():
    y = np.random.default_rng(1).poisson(1e5 * np.exp(0.1 * X)).astype(float)
    result = fitted(y, init={"effects": np.full(LEVELS, 11.0)})
    assert_allclose(result.covariance, exact(result, np.c_[X, ONES], y)[0], 1e-5, 1e-14)


@pytest.mark.parametrize(
    ("formula", "offset", "last"),
    [("group + I({0}) + I(({0})**2)", 2005, 1), ("0 + group + group:I({0})", 1e9, LEVELS)],
)
def test_an_offset_does_not_change_the_slopes(formula, offset, last):
    raw, centred = (by_formula(formula.format(f"year - 2005 + {x}")) for x in (offset, 0))
    assert raw.status == "optimum"
    assert_allclose(raw.stderr["rate"][-last:], centred.stderr["rate"][-last:], 1e-4)
    assert_allclose(raw.log_likelihood, centred.log_likelihood, 0, 1e-5)


def test_derived_quantities(plain):
    result, covariance, _ = plain
    effects, inner = result.params["effects"], covariance[1:, 1:]
    for fn, jacobian in [
        (lambda x: x[:2] - pg.reduce_mean(x), np.eye(2, LEVELS) - 1 / LEVELS),
        (lambda x: x - pg.reduce_mean(x), np.eye(LEVELS) - 1 / LEVELS),
        (lambda x: pg.exp(x) - x[5], np.diag(np.exp(effects)) - np.eye(1, LEVELS, 5)),
    ]:
        errors = result.derive(lambda p, fn=fn: fn(p["effects"])).stderr
        assert_allclose(errors, (jacobian @ inner @ jacobian.T).diagonal() ** 0.5, 1e-5)


def test_a_profile_interval(plain):
    for end in plain[0].confint(names="b")["b"]:
        fall = plain[0].log_likelihood - fitted(fixed={"b": end}).log_likelihood
        assert_allclose(2 * fall, stats.chi2.ppf(0.95, 1), 1e-5)


def test_more_than_two_thousand_levels():
    group = np.arange(15_000) % 5000
    y = np.random.default_rng(2).poisson(3, len(group)) + 1.0
    frame, totals = {"group": pd.Categorical(group)}, np.bincount(group, y)
    result = pg.fit(pg.Regression(dist.Poisson, rate="0 + group"), y, covariates=frame)
    assert len(pickle.dumps(result)) < 3e6
    result = pickle.loads(pickle.dumps(result))
    assert_allclose(result.to_frame()["stderr"], totals**-0.5, 1e-6)
    assert_allclose(result.derive(lambda p: pg.exp(p["rate"])).stderr, totals**0.5 / 3, 1e-6)
    assert_allclose(result.predict(group=[7]).mean(), totals[7] / 3)
    low, high = np.exp(result.confint(names="rate[group[7]]")["rate[group[7]]"]) * 3
    deviances = 2 * (
        stats.poisson.logpmf(totals[7], totals[7]) - stats.poisson.logpmf(totals[7], [low, high])
    )
    assert_allclose(deviances, stats.chi2.ppf(0.95, 1), 1e-6)
    model = pg.Regression(dist.Poisson, rate="group + (1 | half)")
    with pytest.raises(ValueError, match="limited to 2,000 other parameters"):
        pg.fit(model, y, covariates=frame | {"half": np.arange(len(y)) % 7})
    assert result.to_dict()["covariance"] is None
    with pytest.raises(ValueError, match="at most 200 entries"):
        result.derive(lambda p: pg.concat([pg.cumsum(p["rate"])] * 20, 0))


def test_rates_on_their_bound_leave_the_others_their_errors():
    y, init = np.where(GROUP % 10, COUNTS, 0), {"rates": pg.Parameter(np.ones(LEVELS), low=0)}
    result = pg.fit(
        lambda rates, group: dist.Poisson(rates[group]), y, init=init, covariates={"group": GROUP}
    )
    means = np.bincount(GROUP, y) / 20
    assert result.status == "boundary"
    assert_allclose(result.params["rates"], means, 1e-6)
    errors = np.where(means, np.sqrt(means / 20), np.nan)
    assert_allclose(
        [result.stderr["rates"], result.covariance.diagonal() ** 0.5], [errors] * 2, 1e-5
    )


def test_cutpoints_beside_levels():
    def ordinal(cutpoints, effects, group):
        return dist.OrderedLogistic(cutpoints, effects[group])

    y, prior = np.digitize(COUNTS[:900], [2, 4]), {"effects": dist.Normal(0.0, 1.0)}
    init = {"cutpoints": [-1.0, 1.0], "effects": np.zeros(LEVELS)}
    result = pg.fit(ordinal, y, init=init, covariates={"group": GROUP[:900]}, prior=prior)
    dense = pg.fit(
        lambda cutpoints, effects, ones: dist.OrderedLogistic(cutpoints, ones @ effects),
        y, init=init, covariates={"ones": ONES[:900]}, prior=prior,
    )  # fmt: skip
    assert_allclose(result.covariance, dense.covariance, 1e-4, 1e-8)


def test_no_level_of_a_mixture_leaps_onto_a_plateau():
    def model(shares, effects, group):
        parts = [dist.Poisson(pg.exp(effects[group])), dist.Poisson(40.0)]
        return dist.Mixture(dist.Categorical(probs=shares), parts)

    rng, group = np.random.default_rng(1), np.arange(ROWS) % LEVELS
    y = rng.poisson(np.exp(1 + rng.normal(0, 0.5, LEVELS)[group] + rng.normal(0, 0.6, ROWS)))
    y = np.where(rng.random(ROWS) < 0.2, rng.poisson(40, ROWS), y)
    init = {"shares": [0.5, 0.5], "effects": np.ones(LEVELS)}
    result = pg.fit(model, y, init=init, covariates={"group": group})
    assert result.status == "optimum"
    # The components hardly overlap, so that the shares are all but binomial.
    assert_allclose(result.stderr["shares"], np.sqrt(0.2 * 0.8 / ROWS), 0.02)


def with_intercept(a, b, effects, x, group):
    return dist.Poisson(pg.exp(a + b * x + effects[group]))


EVERY = np.arange(LEVELS)


@pytest.mark.parametrize(
    ("fit", "status", "involved"),
    [
        (
            lambda: fitted(model=with_intercept, init={"a": 0.0}),
            "not_identified",
            1 + np.r_[EVERY, LEVELS],
        ),
        (lambda: fitted(levels=LEVELS + 2), "not_identified", [LEVELS + 1, LEVELS + 2]),
        (lambda: by_formula("x + I(2 * x) + group"), "not_identified", [1, 2]),
        (lambda: fitted(np.where(GROUP % 9, COUNTS, 0)), "no_maximum", 1 + EVERY[::9]),
        (
            lambda: by_formula("x + group", np.where(GROUP, COUNTS, 0)),
            "no_maximum",
            np.r_[0, 1 + EVERY[1:]],
        ),
    ],
)
def test_verdicts_name_the_levels(fit, status, involved):
    with pytest.warns(pg.ConvergenceWarning):
        result = fit()
    assert (result.status, *np.flatnonzero(result._optimum.involved)) == (status, *involved)


def test_levels_of_one_row_have_no_slope():
    group, rng = np.r_[GROUP[:-5], LEVELS + np.arange(5)], np.random.default_rng(3)
    init = {"a": np.zeros(LEVELS + 5), "b": np.zeros(LEVELS + 5), "scale": 1.0}
    with pytest.warns(pg.ConvergenceWarning, match=r"identify a\[300\], .* b\[302\] and 2 more:"):
        pg.fit(
            lambda a, b, scale, x, group: dist.Normal(a[group] + b[group] * x, scale),
            rng.normal(size=ROWS), init=init, covariates={"x": X, "group": group},
        )  # fmt: skip


def test_interactions_are_coded_as_formulaic_codes_them():
    from formulaic import model_matrix

    formula = "C(third, contr.sum) * x * C(year > 2000) + 2:year:C(half)"
    frame = FRAME.assign(third=OTHER % 3, half=OTHER % 2)
    result = pg.fit(pg.Regression(dist.Poisson, rate=formula), COUNTS, covariates=frame)
    design = model_matrix(formula, frame)
    assert list(result.to_frame().index) == [f"rate[{name}]" for name in design]
    assert_allclose(result.covariance, exact(result, design.to_numpy(float))[0], 1e-4, 1e-9)


def test_a_sparse_matrix_is_recovered_from_few_products():
    matrix = sparse.csr_array(np.c_[X, YEAR, ONES * X[:, None], np.eye(OTHERS)[OTHER]])
    scales = np.ones(matrix.shape[1])
    assert_allclose(recovered(matrix.dot, scales, 150).toarray(), matrix.toarray(), 1e-14)
    assert recovered(matrix.dot, scales, 5) is None
