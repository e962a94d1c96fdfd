"""A regression is the model that its formulas spell."""

import pickle
import tracemalloc

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist
from tests.regression.cases import frame_of, simulated

FRAME = simulated()
# Each term, with its columns written out.
TERMS = {
    "x": lambda d: [d.x],
    "np.log(z)": lambda d: [np.log(d.z)],
    "I(x ** 2)": lambda d: [d.x**2],
    "g": lambda d: [d.g == "b", d.g == "c"],
    "C(k)": lambda d: [d.k == 2, d.k == 3],
    "center(z)": lambda d: [d.z - d.z.mean()],
}
# A family, its parameter, the law from a predictor and one other number, and that number's name.
LAWS = [
    (dist.Normal, "loc", lambda eta, other: dist.Normal(eta, other), "scale"),
    (dist.Logistic, "scale", lambda eta, other: dist.Logistic(other, np.exp(eta)), "loc"),
    (dist.Weibull, "scale", lambda eta, other: dist.Weibull(other, np.exp(eta)), "concentration"),
    (dist.Gamma, "mean", lambda eta, a: dist.Gamma(a, a * np.exp(-eta)), "concentration"),
    (
        dist.Beta,
        "mean",
        lambda eta, total: dist.Beta(total / (1 + np.exp(-eta)), total / (1 + np.exp(eta))),
        "precision",
    ),
    (
        dist.ZeroInflated.of(dist.Poisson),
        "rate",
        lambda eta, zero: dist.ZeroInflated(dist.Poisson(np.exp(eta)), zero=zero),
        "zero",
    ),
]


@pytest.mark.slow
@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    terms=st.lists(st.sampled_from(sorted(TERMS)), min_size=1, max_size=3, unique=True),
    law=st.sampled_from(LAWS),
    has_offset=st.booleans(),
    extra=st.sampled_from(["none", "weights", "censored", "truncated"]),
    seed=st.integers(0, 99),
)
def test_a_regression_is_the_same_model_written_as_a_function(terms, law, has_offset, extra, seed):
    (family, parameter, build, other), frame, rng = (
        law,
        simulated(seed=seed),
        np.random.default_rng(seed),
    )
    columns = [np.ones(len(frame)), *(x for term in terms for x in TERMS[term](frame))]
    design, offset = np.column_stack(columns).astype(float), has_offset * frame.z.to_numpy() / 5
    truth = {
        "beta": rng.uniform(0.1, 0.3, design.shape[1]),
        "other": 0.4 if other == "zero" else 4.0,
    }
    y = build(design @ truth["beta"] + offset, truth["other"]).sample(seed=rng)
    limit, keywords = np.quantile(y, 0.8), {}
    if extra == "weights":
        keywords["weights"] = rng.integers(0, 4, len(y))
    if extra == "truncated":
        keywords["truncation"] = None, np.where(y > limit, np.inf, limit)
    data = pg.Censored.right(np.minimum(y, limit), y <= limit) if extra == "censored" else y
    by_hand = pg.fit(
        lambda beta, other, X, offset: build(X @ beta + offset, other),
        data,
        init=truth,
        covariates={"X": design, "offset": offset},
        **keywords,
    )
    formula = " + ".join(terms + ["offset(z / 5)"] * has_offset)
    result = pg.fit(
        pg.Regression(family, **{parameter: formula}), data, covariates=frame, **keywords
    )
    assert result.status == by_hand.status == "optimum"
    assert result.log_likelihood == pytest.approx(by_hand.log_likelihood, abs=1e-7)
    for ours, theirs in ((parameter, "beta"), (other, "other")):
        assert_allclose(result.params[ours], by_hand.params[theirs], rtol=1e-5, atol=1e-5)
        assert_allclose(result.stderr[ours], by_hand.stderr[theirs], rtol=1e-4)
    assert_allclose(result.predict(frame).log_prob(y), result.distribution.log_prob(y), rtol=1e-12)
    assert_allclose(result.distribution.log_prob(y), by_hand.distribution.log_prob(y), atol=1e-4)


def least_squares(columns, y):
    return np.linalg.lstsq(np.column_stack(columns).astype(float), y)[0]


def fit(formula, frame=FRAME, **keywords):
    return pg.fit(pg.Regression(dist.Normal, loc=formula), frame["y"], covariates=frame, **keywords)


HOLDERS = {
    "polars": lambda d: pl.DataFrame(d.to_dict("list")),
    "polars categorical": lambda d: pl.DataFrame(d.to_dict("list")).cast({"g": pl.Categorical}),
    "arrow": lambda d: pa.table(d.to_dict("list")),
    "lists": lambda d: d.to_dict("list"),
    "arrays": lambda d: {name: np.array(x) for name, x in d.to_dict("list").items()},
    "nullable": lambda d: d.convert_dtypes(),
    "objects": lambda d: d.astype(object),
    "narrow": lambda d: d.astype({"k": np.int8}),
    "unused level": lambda d: d.assign(g=pd.Categorical(d.g, ["0", "a", "b", "c"])),
    "index": lambda d: d.set_axis([7] * len(d)),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_kind_of_frame_gives_the_same_table(holder):
    formula = "x * g + C(k) + I(k ** 7):z"
    expected, frame = fit(formula), HOLDERS[holder](FRAME)
    result = fit(formula, frame)
    pd.testing.assert_frame_equal(result.to_frame(), expected.to_frame())
    assert "loc[C(k)[T.2]]" in result.to_frame().index
    assert_allclose(result.predict(frame).mean(), expected.distribution.mean())


def test_the_first_category_is_the_reference():
    result = fit("g", FRAME.assign(g=pd.Categorical(FRAME.g, ["c", "a", "b"])))
    means = FRAME.groupby("g").y.mean()
    assert result.params["loc[Intercept]"] == pytest.approx(means["c"])
    assert result.params["loc[g[T.b]]"] == pytest.approx(means["b"] - means["c"])


@pytest.mark.parametrize(
    "name",
    ["scale", "offset", "log", "s", "ph.ecog", "a b", "lambda", "größe", "'); 1/0 #", "<b>$"],
)
def test_a_column_may_have_any_name(name):
    frame = FRAME.rename(columns={"x": name})
    quoted = name if name.replace(".", "").isidentifier() and name != "lambda" else f"`{name}`"
    result = fit(f"{quoted} + offset(z)", frame)
    assert_allclose(result.params["loc"], least_squares([np.ones(200), FRAME.x], FRAME.y - FRAME.z))
    assert f"loc[{name}]" in str(result)
    assert "<b>" not in result._repr_html_()


def doubled(x):
    return 2 * x


def test_a_formula_sees_the_functions_and_constants_around_it():
    knot, x = 0.5, 99.0  # noqa: F841
    formula = "doubled(z) + np.maximum(x - knot, 0) + scipy.special.expit(x)"
    result = pg.fit(pg.Regression(dist.Normal, loc=formula), FRAME.y, covariates=FRAME)
    columns = np.ones(200), 2 * FRAME.z, np.maximum(FRAME.x - 0.5, 0), scipy.special.expit(FRAME.x)
    assert_allclose(result.params["loc"], least_squares(columns, FRAME.y))
    assert_allclose(pickle.loads(pickle.dumps(result)).predict(FRAME).loc, result.distribution.loc)


@pytest.mark.parametrize(
    "formula", ["bs(x, df=5) + g", "poly(x, 2):C(k)", "scale(x) + cr(z, df=3) - 1"]
)
def test_new_rows_are_coded_as_the_fit_coded_its_own(formula):
    result = pickle.loads(pickle.dumps(fit(formula)))
    fitted = result.distribution.mean()
    assert_allclose(result.predict(FRAME.iloc[[9, 3]]).mean(), fitted[[9, 3]])
    for one in (result.predict(FRAME.iloc[5]), result.predict(FRAME.iloc[5].to_dict())):
        assert one.batch_shape == ()
        assert one.mean() == pytest.approx(fitted[5])


def test_a_formula_without_columns_predicts_a_law_for_each_row():
    assert_allclose(fit("1").predict(FRAME[:3]).loc, [FRAME.y.mean()] * 3, strict=True)


def test_a_formula_that_mixes_rows_warns_of_new_ones():
    with pytest.warns(UserWarning, match="mixes rows.*center"):
        fit("I(x - x.mean())").predict(FRAME[:5])


INVERSES = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    bij.NormalCDF(): stats.norm,
}


@pytest.mark.parametrize("link", INVERSES, ids=str)
def test_a_link_is_the_one_that_it_names(link):
    model = pg.Regression(dist.Bernoulli, probs="x", links={"probs": link})
    result = pg.fit(model, y := FRAME.y > 1.5, covariates=FRAME)
    eta, law = result.params["probs"] @ [np.ones(200), FRAME.x], INVERSES[link]
    assert_allclose(result.distribution.probs, law.cdf(eta))
    assert result.log_likelihood == pytest.approx(
        np.where(y, law.logcdf(eta), law.logsf(eta)).sum()
    )


@pytest.mark.parametrize(("link", "far"), [("logit", 50.0), ("probit", 10.0), ("cloglog", 4.0)])
def test_a_failure_counts_where_its_chance_is_below_rounding(link, far):
    frame, y = {"eta": [far, -far, 0.0]}, [0, 1, 1]
    model = pg.Regression(dist.Bernoulli, probs="0 + offset(eta)", links={"probs": link})
    law = INVERSES[link]
    expected = law.logsf(far) + law.logcdf(-far) + law.logcdf(0)
    assert pg.fit(model, y, covariates=frame).log_likelihood == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("link", "inverse"), [("inverse", np.reciprocal), ("identity", np.positive)]
)
def test_a_link_need_not_keep_the_range(link, inverse):
    y = dist.Gamma(5.0, 5 / inverse(0.5 + FRAME.z.to_numpy())).sample(seed=0)
    model = pg.Regression(dist.Gamma, mean="z", links={"mean": link})
    result = pg.fit(model, y, covariates=FRAME)
    mean = inverse(result.params["mean"] @ [np.ones(200), FRAME.z])
    assert result.status == "optimum"
    # The quasi-score of a gamma law, for any link, with the slope of the mean in the predictor.
    slope = -(mean**2) if link == "inverse" else 1
    assert_allclose([np.ones(200), FRAME.z] @ ((y - mean) / mean**2 * slope), 0, atol=1e-6)


def test_logits_may_stand_for_probs():
    y = FRAME.y > 1.5
    one, other = (
        pg.fit(pg.Regression(dist.Bernoulli, **{name: "x"}), y, covariates=FRAME, init={name: 0.3})
        for name in ("probs", "logits")
    )
    assert_allclose(other.params["logits"], one.params["probs"])


def test_a_total_count_comes_from_the_column_that_held_it():
    beetles = frame_of("beetles")
    model = pg.Regression(dist.Binomial, probs="dose")
    result = pg.fit(
        model, beetles.killed, covariates=beetles, fixed={"total_count": beetles.exposed}
    )
    assert_allclose(result.predict(beetles).mean(), result.distribution.mean())
    assert (
        result.predict(dose=60, total_count=1).mean()
        == result.predict(dose=60, total_count=9).probs
    )
    doubled = pg.fit(
        model, beetles.killed, covariates=beetles, fixed={"total_count": 2 * beetles.exposed}
    )
    with pytest.raises(ValueError, match="predict needs total_count"):
        doubled.predict(beetles)
    named = pg.fit(model, beetles.killed, covariates=beetles.assign(total_count=beetles.exposed))
    assert named.log_likelihood == result.log_likelihood


def test_a_beta_binomial_by_its_mean_is_scipys():
    y = dist.BetaBinomial(
        12, 4 * scipy.special.expit(FRAME.x), 4 * scipy.special.expit(-FRAME.x)
    ).sample(seed=0)
    model = pg.Regression(dist.BetaBinomial, mean="x")
    result = pg.fit(model, y, covariates=FRAME, fixed={"total_count": 12})
    mean, total = (
        scipy.special.expit(result.params["mean"] @ [np.ones(200), FRAME.x]),
        result.params["precision"],
    )
    expected = stats.betabinom(12, mean * total, (1 - mean) * total)
    assert result.log_likelihood == pytest.approx(expected.logpmf(y).sum())
    assert_allclose(result.distribution.to_scipy().var(), expected.var())


def test_a_function_takes_its_other_arguments_from_the_frame_init_and_fixed():
    def decay(height, rate, noise, power, z):
        return dist.Normal(height * np.exp(-rate * z**power), noise)

    y = decay(np.where(FRAME.g == "b", 900.0, 600.0), 0.7, 5.0, 1, FRAME.z.to_numpy()).sample(
        seed=0
    )
    init = {"height": pg.Parameter(500.0, low=0), "rate": 1.0, "noise": 10.0}
    frame, fixed = FRAME.assign(rate=-1.0), {"power": 1}
    result = pg.fit(pg.Regression(decay, height="g"), y, covariates=frame, init=init, fixed=fixed)
    by_hand = pg.fit(
        lambda b, rate, noise, X, z: decay(np.exp(X @ b), rate, noise, 1, z),
        y,
        init={"b": [6.0, 0, 0], "rate": 1.0, "noise": 10.0},
        covariates={
            "X": np.column_stack([np.ones(200), FRAME.g == "b", FRAME.g == "c"]),
            "z": FRAME.z,
        },
    )
    assert_allclose(result.params["height"], by_hand.params["b"], atol=1e-7)
    assert_allclose(result.predict(frame[:3]).mean(), by_hand.distribution.mean()[:3])


def test_cutpoints_stand_for_the_intercept_in_a_function_too():
    model = pg.Regression(lambda cuts, eta: dist.OrderedLogistic(cuts, eta), eta="x + g")
    result = pg.fit(model, y := FRAME.n.clip(upper=2), covariates=FRAME, init={"cuts": [-1, 1]})
    bare = pg.fit(pg.Regression(dist.OrderedLogistic, loc="x + g"), y, covariates=FRAME)
    assert_allclose(result.to_frame(), bare.to_frame(), atol=1e-6)


def test_a_formula_for_shares_is_a_multinomial_logit():
    model = pg.Regression(dist.Categorical, probs="C(k)")
    result = pg.fit(model, FRAME.g.astype("category"), covariates=FRAME)
    shares = pd.crosstab(FRAME.k, FRAME.g, normalize="index")
    assert_allclose(result.predict(k=[1, 2, 3]).probs, shares, rtol=1e-7)
    assert result.params["probs[Intercept, 0]"] == pytest.approx(np.log(shares.a[1] / shares.c[1]))


def test_a_formula_for_a_vector_has_a_predictor_for_each_entry():
    y = FRAME[["y", "n"]].to_numpy()
    result = pg.fit(pg.Regression(dist.MultivariateNormalTriL, loc="x"), y, covariates=FRAME)
    expected = least_squares([np.ones(200), FRAME.x], y)
    assert_allclose(result.params["loc"], expected.T.ravel(), rtol=1e-6)


def test_components_of_a_mixture_take_formulas():
    rng = np.random.default_rng(0)
    y = np.where(rng.random(200) < 0.4, FRAME.x - 4, 5 - 2 * FRAME.x) + rng.normal(0, 0.3, 200)
    formulas = {f"components.{j}.loc": "x" for j in range(2)}
    result = pg.fit(pg.Regression(dist.Mixture.of(dist.Normal, 2), **formulas), y, covariates=FRAME)
    assert_allclose([result.params[name] for name in formulas], [[-4, 1], [5, -2]], atol=0.1)


@pytest.mark.parametrize(("origin", "unit"), [(2000, 30), (1.7e9, 1e5), (0, 1e-9), (-5e12, 1e11)])
@pytest.mark.parametrize(
    ("family", "formulas", "column"),
    [
        (dist.Poisson, {"rate": "x + I(x ** 2)"}, "n"),
        (dist.GeneralizedExtremeValue, {"loc": "x", "scale": "x"}, "y"),
        (dist.OrderedLogistic, {"loc": "x * g"}, "n"),
    ],
)
def test_the_origin_and_unit_of_a_covariate_do_not_matter(origin, unit, family, formulas, column):
    y, model = FRAME[column].clip(upper=5), pg.Regression(family, **formulas)
    centred = pg.fit(model, y, covariates=FRAME)
    result = pg.fit(model, y, covariates=FRAME.assign(x=origin + unit * FRAME.x))
    assert result.status == centred.status == "optimum"
    assert result.log_likelihood == pytest.approx(centred.log_likelihood, abs=1e-5)
    assert_allclose(result.distribution.mean(), centred.distribution.mean(), atol=1e-4)


def with_levels(count, levels):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=count), "w": rng.integers(0, 20, count)})
    frame["site"] = [f"s{each:03}" for each in rng.integers(0, levels, count)]
    return frame.assign(y=rng.poisson(np.exp(1 + 0.3 * frame.x + frame.w / 40)))


@pytest.mark.parametrize("formula", ["site + x", "0 + site + x:site", "x + site + C(w)"])
def test_a_factor_of_many_levels_is_indexed_with_the_answer_of_its_dummies(formula):
    frame = with_levels(2000, 30)
    result = pg.fit(
        pg.Regression(dist.Normal, loc=formula, scale="site"), frame.y, covariates=frame
    )
    X, Z = (formulaic.model_matrix(each, frame) for each in (formula, "site"))
    dense = pg.fit(
        lambda loc, scale, X, Z: dist.Normal(X @ loc, np.exp(Z @ scale)),
        frame.y,
        init={"loc": np.zeros(X.shape[1]), "scale": np.zeros(30)},
        covariates={"X": pd.DataFrame(X), "Z": pd.DataFrame(Z)},
    )
    columns = ["estimate", "stderr"]
    pd.testing.assert_frame_equal(result.to_frame()[columns], dense.to_frame()[columns], atol=1e-6)
    assert_allclose(result.predict(frame[:4]).mean(), dense.distribution.mean()[:4], rtol=1e-6)
    (term,) = result._joint.data
    assert term.row_functions[0].plans("exact", weighted=False).specialised.stages.has_index


def test_memory_does_not_grow_with_rows_times_levels():
    frame, model = with_levels(40_000, 300), pg.Regression(dist.Poisson, rate="site + x + w")
    tracemalloc.start()
    result = pg.fit(model, frame.y, covariates=frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.status == "optimum"
    assert peak < 8 * 40_000 * 300 / 4
    # The long term is cut short, and the terms after it are not.
    assert "286 more" in str(result)
    assert "rate[x]" in str(result)
