"""Statuses, errors and what follows a fit, mostly on a balanced design with answers by hand."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist
from tests.regression.cases import frame_of

RNG = np.random.default_rng(5)
EFFECTS, NOISE = RNG.normal(0, 1.5, (10, 1)), RNG.normal(size=(10, 6))
Y = 3 + EFFECTS + NOISE
FRAME = pd.DataFrame({"g": np.repeat([*"abcdefghij"], 6), "x": np.tile(np.arange(6) - 2.5, 10)})
FRAME = FRAME.assign(row=np.arange(60), same="only", twin=FRAME.g)
WITHIN, BETWEEN = Y.var(axis=1, ddof=1).mean(), Y.mean(axis=1).var()
VARIANCE = BETWEEN - WITHIN / 6
MODES = VARIANCE / BETWEEN * (Y.mean(axis=1) - Y.mean())


def fit(formula="1 + (1 | g)", y=Y, frame=FRAME, **keywords):
    return pg.fit(pg.Regression(dist.Normal, loc=formula), y.ravel(), covariates=frame, **keywords)


@pytest.fixture(scope="module")
def result():
    return fit()


def test_the_estimates_are_those_of_an_analysis_of_variance(result):
    assert_allclose(result.params["loc.g.sd"] ** 2, [VARIANCE], rtol=1e-5)
    effects = result.random_effects["loc.g"]
    assert (effects.levels, effects.terms) == (tuple("abcdefghij"), ("Intercept",))
    assert_allclose(effects.to_frame()["mode"], MODES, atol=1e-5)
    assert_allclose(effects.stderr**-2, 1 / VARIANCE + 6 / WITHIN, rtol=1e-5)


def test_a_variance_of_zero_is_a_boundary():
    y = NOISE - 0.9 * NOISE.mean(axis=1, keepdims=True)
    found = fit(y=y)
    assert (found.status, found.params["loc.g.sd"]) == ("boundary", 0)
    assert "loc.g.sd" in found.message
    assert found.log_likelihood == pytest.approx(stats.norm(y.mean(), y.std()).logpdf(y).sum())


@pytest.mark.parametrize("sign", [1, -1])
def test_a_correlation_of_one_is_a_boundary(sign):
    x = np.arange(6) - 2.5
    noise = NOISE - NOISE.mean(axis=1, keepdims=True) - np.outer(NOISE @ x / (x @ x), x)
    found = fit("x + (x | g)", EFFECTS * (1 + sign * x / 2) + noise)
    assert (found.status, found.params["loc.g.correlation"]) == ("boundary", sign)
    assert "loc.g.correlation" in found.message


def test_a_correlation_without_any_variance_is_a_boundary():
    x = np.arange(6) - 2.5
    y = NOISE - 0.9 * (NOISE.mean(axis=1, keepdims=True) + np.outer(NOISE @ x / (x @ x), x))
    found = fit("(x | g)", y)
    assert found.status == "boundary"
    assert_allclose(found.params["loc.g.sd"], 0, atol=1e-4)
    assert found.log_likelihood == pytest.approx(stats.norm(y.mean(), y.std()).logpdf(y).sum())


@pytest.mark.parametrize(
    ("family", "name", "y"),
    [(dist.Bernoulli, "probs", FRAME.x > 0), (dist.Poisson, "rate", (FRAME.x > 0) * FRAME.row)],
)
def test_reml_has_no_value_where_a_coefficient_diverges(family, name, y):
    model = pg.Regression(family, **{name: "I(x > 0) + (1 | g)"})
    with pytest.raises(ValueError, match="predict some rows exactly"):
        pg.fit(model, y, covariates=FRAME, reml=True)


@pytest.mark.parametrize("formula", ["(1 | row)", "(1 | g) + (1 | twin)"])
def test_effects_that_cannot_be_told_apart_are_named(formula):
    with pytest.warns(Warning, match="cannot be told from the residual"):
        assert fit(formula).status == "not_identified"


def test_the_noise_of_differences_does_not_pass_for_curvature():
    frame = frame_of("sleepstudy").assign(row=range(180))
    with pytest.warns(Warning, match="cannot be told from the residual"):
        found = fit("days + (1 | row)", frame.reaction.to_numpy(), frame)
    assert found.status == "not_identified"


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_predict_uses_the_mode_of_a_known_level(library):
    found = fit(frame=library.DataFrame({"g": [*FRAME.g]}))
    rows = library.DataFrame({"g": ["c", None, "a"]})
    assert_allclose(found.predict(rows).mean() - Y.mean(), [MODES[2], 0, MODES[0]], atol=1e-5)
    assert_allclose(found.predict(g="j").mean(), Y.mean() + MODES[9], atol=1e-5)
    assert_allclose(found.predict().mean(), Y.mean(), atol=1e-5)
    with pytest.warns(UserWarning, match=r"1 unknown level \(new\)") as caught:
        law = found.predict(library.DataFrame({"g": ["new", "b"]}))
    assert caught[0].filename == __file__
    assert_allclose(law.mean() - Y.mean(), [0, MODES[1]], atol=1e-5)


def test_the_limits_of_a_variance_are_where_its_profile_falls(result):
    low, high = np.ravel(result.confint(names=["loc.g.sd"])["loc.g.sd"])
    assert 0 < low < np.sqrt(VARIANCE) < high
    for limit in (low, high):
        fall = result.log_likelihood - fit(fixed={"loc.g.sd": limit}).log_likelihood
        assert 2 * fall == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


def test_estimate_describes_a_typical_group():
    found = fit("x + (1 | g)").estimate(lambda law: law.mean(), {"x": 0.0}, method="delta")
    assert_allclose([found.estimate, found.stderr], [Y.mean(), np.sqrt(BETWEEN / 10)], rtol=1e-4)


def test_a_test_of_a_variance_says_that_it_is_on_the_boundary(result):
    plain = fit("1")
    test = pg.likelihood_ratio_test(plain, result)
    expected = 60 * np.log(Y.var()) - 50 * np.log(WITHIN) - 10 * np.log(6 * BETWEEN)
    assert (test.df, test.statistic) == (1, pytest.approx(expected))
    assert "boundary" in test.message
    assert "boundary" not in pg.likelihood_ratio_test(result, fit("x + (1 | g)")).message
    assert pg.compare([plain, result]).best.log_likelihood == result.log_likelihood


def test_reml_fits_compare_only_with_the_same_fixed_effects(result):
    plain, mixed, wider = (fit(x, reml=True) for x in ("1", "(1 | g)", "x + (1 | g)"))
    assert pg.likelihood_ratio_test(plain, mixed).df == 1
    for smaller in (mixed, result):
        with pytest.raises(ValueError, match="same fixed effects"):
            pg.likelihood_ratio_test(smaller, wider)
        with pytest.raises(ValueError, match="same fixed effects"):
            pg.compare([smaller, wider])


def test_the_parametric_bootstrap_draws_new_effects(result):
    # With the effects kept, the intercept would scatter a third as far.
    replicates = result.bootstrap(40, parametric=True)
    assert replicates.n_failed == 0
    assert_allclose(replicates.stderr["loc"], np.sqrt(BETWEEN / 10), rtol=0.3)


def test_plots_are_drawn(result):
    def heights(kind):
        plt.close("all")
        drawn = result.plot(kind=kind)
        figure = getattr(np.ravel(drawn)[0], "figure", drawn)
        points = [x.get_xydata() for axes in figure.axes for x in axes.lines]
        points += [x.get_offsets() for axes in figure.axes for x in axes.collections]
        plt.close("all")
        return np.concatenate([np.ravel(x) for x in points])

    assert len(heights(None)) >= Y.size
    assert np.isclose(heights("effects")[:, None], MODES, atol=1e-5).any(axis=0).all()


def test_a_result_is_stored_with_its_effects(result):
    copy = pickle.loads(pickle.dumps(result))
    assert str(copy) == str(result)
    assert_allclose(copy.predict(g="c").mean(), Y.mean() + MODES[2], atol=1e-5)
    stored = json.loads(json.dumps(copy.to_dict()))["random_effects"]["loc.g"]
    assert_allclose(np.ravel(stored["modes"]), MODES, atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "keywords", "words"),
    [
        ("(1 | same)", {}, r"only one level \(only\)"),
        ("(1 | gg)", {}, "no column 'gg'"),
        ("x + 1 | g", {}, "added in parentheses"),
        ("x:(1 | g)", {}, "added in parentheses"),
        ("(1 | )", {}, "columns after it"),
        ("(0 | g)", {}, "need terms"),
        ("(1 | g) + (x | g)", {}, "Intercept varies with g twice"),
        ("s(g)", {}, "needs numbers"),
        ("s(x)", {}, r"distinct values \(6\)"),
        ("g:s(x, k=4)", {}, "added on its own"),
        ("(x | g)", {"nodes": 5}, "needs one random effect"),
        ("(1 | g)", {"nodes": 0}, "nodes must be a whole number"),
        ("(1 | g)", {"fixed": {"loc.g.sd": -1.0}}, "loc.g.sd must be"),
        ("(1 | g)", {"fixed": {"loc.g.sds": 1.0}}, "Did you mean 'loc.g.sd'"),
        ("x + I(2 * x) + (1 | g)", {"reml": True}, "combination of the columns"),
        ("x", {"random": ["loc"]}, "write the effect in the formula"),
        ("(1 | g)", {"method": pg.Minibatch()}, "sum over rows"),
    ],
)
def test_a_bad_model_is_refused(formula, keywords, words):
    with pytest.raises(ValueError, match=words):
        fit(formula, **keywords)


@pytest.mark.parametrize(("name", "words"), [("v", "not in init"), ("u", "has no prior")])
def test_a_bad_name_in_random_is_refused(name, words):
    with pytest.raises(ValueError, match=words):
        pg.fit(lambda u: dist.Normal(u, 1.0), Y[0], init={"u": 0.0}, random=[name])


@pytest.mark.parametrize("method", ["bootstrap", "robust", "scores", "goodness_of_fit"])
def test_what_needs_independent_rows_is_refused(result, method):
    with pytest.raises(ValueError, match=r"(?i)random effects"):
        getattr(result, method)()
