"""Whatever the arguments, the fitting functions give a right answer or a clear error."""

import traceback
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import probgraph as pg
from probgraph import distributions as dist
from tests.odd_input import REFUSALS

GOOD = np.array([1.0, 2.0, 2.0, 5.0, 3.0, 8.0])
ODD = [
    *([], np.empty((0, 2)), np.float64(2), 3, None, "text", {"a": 1}, [None] * 6, [[1], [2, 3]]),
    *(GOOD * scale for scale in (0, -1, 0.5, 1e300, 1e-300, np.nan)),
    *(np.r_[GOOD[1:], last] for last in (np.nan, np.inf, -np.inf, 1e308, 0)),
    *(GOOD.astype(dtype) for dtype in (np.int8, np.float16, bool, complex, str, object, ">f8")),
    *(GOOD[:, None], GOOD[None], GOOD[:2], np.ones((6, 2, 2)), np.tile(GOOD, 2)[::2]),
    np.broadcast_to(GOOD, 6),
]
FAMILIES = [dist.Normal, dist.Gamma, dist.Poisson, dist.Uniform, dist.GeneralizedPareto]


def line(a, b, x):
    return dist.Normal(a + b * x, 1.0)


CALLS = {
    "data": lambda family, odd: pg.fit(family, odd),
    "weights": lambda family, odd: pg.fit(family, GOOD, weights=odd),
    "low": lambda family, odd: pg.fit(family, GOOD, truncation=(odd, None)),
    "high": lambda family, odd: pg.fit(family, GOOD, truncation=(None, odd)),
    "truncation": lambda family, odd: pg.fit(family, GOOD, truncation=odd),
    "lower": lambda family, odd: pg.fit(family, pg.Censored(odd, GOOD)),
    "upper": lambda family, odd: pg.fit(family, pg.Censored(GOOD, odd)),
    "event": lambda family, odd: pg.fit(family, pg.Censored.right(GOOD, odd)),
    "fixed": lambda _, odd: pg.fit(dist.Gamma, GOOD, fixed={"rate": odd}),
    "init": lambda _, odd: pg.fit(dist.Gamma, GOOD, init={"rate": odd}),
    "bound": lambda _, odd: pg.fit(dist.Gamma, GOOD, init={"rate": pg.Parameter(4, odd)}),
    "covariate": lambda _, odd: pg.fit(line, GOOD, init={"a": 0, "b": 0}, covariates={"x": odd}),
    "model": lambda _, odd: pg.fit(odd, GOOD),
    "method": lambda family, odd: pg.fit(family, GOOD, method=odd),
    "seed": lambda family, odd: pg.fit(family, GOOD, seed=odd),
}


@pytest.mark.slow
@settings(max_examples=300)
@given(st.sampled_from(sorted(CALLS)), st.sampled_from(FAMILIES), st.integers(0, len(ODD) - 1))
def test_fit(argument, family, index):
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", pg.ConvergenceWarning)
            result = CALLS[argument](family, ODD[index])
    except (ValueError, TypeError) as error:
        assert_is_ours(error)
        return
    assert result.converged == (not caught)
    assert result.message in " ".join(str(result).split())
    if result.converged:
        assert np.isfinite(result.log_likelihood)
        assert all(np.isfinite(value).all() for value in result.params.values())
    if result.converged and argument == "data":
        total = result.distribution.log_prob(np.ravel(ODD[index]).astype(float)).sum()
        assert np.isclose(result.log_likelihood, total)


GROUPS, RESPONSE = np.array([0, 1, 0, 1, 2, 2]), np.array([0.4, 2.9, 1.8, 6.1, 2.2, 7.3])


def regression(formula="x", data=RESPONSE, x=GOOD % 3, g=GROUPS, **keywords):
    model = pg.Regression(dist.Normal, loc=formula)
    return pg.fit(model, data, **{"covariates": {"x": x, "g": g}} | keywords)


def squares(a, centre=GOOD):
    return -((a - centre) ** 2) / 2


def named(random="u", g=GROUPS, start=(0.0, 0.0, 0.0)):
    given = {"init": {"a": 0.0, "u": start}, "prior": {"u": dist.Normal(0.0, 1.0)}}
    return pg.fit(
        lambda a, u, g: dist.Normal(a + u[g], 1.0),
        GOOD,
        covariates={"g": g},
        random=random,
        **given,
    )


def term(data=GOOD, **keywords):
    return pg.maximize(pg.Likelihood(dist.Gamma, data, **keywords))


OTHER_CALLS = {
    "missing": lambda odd: pg.fit(dist.Normal, GOOD, missing=odd),
    "dropped data": lambda odd: pg.fit(dist.Normal, odd, missing="drop"),
    "dropped weights": lambda odd: pg.fit(dist.Normal, GOOD, weights=odd, missing="drop"),
    "dropped window": lambda odd: pg.fit(dist.Normal, GOOD, truncation=(odd, 9), missing="drop"),
    "dropped fixed": lambda odd: pg.fit(dist.Normal, GOOD, fixed={"loc": odd}, missing="drop"),
    "dropped column": lambda odd: regression(x=odd, missing="drop"),
    "dropped groups": lambda odd: pg.fit_groups(dist.Poisson, GOOD, odd, missing="drop"),
    "priors": lambda odd: pg.fit(dist.Normal, GOOD, prior=odd),
    "prior": lambda odd: pg.fit(dist.Normal, GOOD, prior={"loc": odd}),
    "prior's result": lambda odd: pg.fit(dist.Normal, GOOD, prior={"loc": lambda: odd}),
    "random": named,
    "random's index": lambda odd: named(g=odd),
    "random's start": lambda odd: named(start=odd),
    "reml": lambda odd: regression(reml=odd),
    "nodes": lambda odd: regression("(1 | g)", nodes=odd),
    "family": lambda odd: pg.fit(pg.Regression(odd, loc="1"), GOOD),
    "formula": regression,
    "links": lambda odd: pg.fit(pg.Regression(dist.Normal, loc="1", links=odd), GOOD),
    "link": lambda odd: pg.fit(pg.Regression(dist.Normal, loc="1", links={"loc": odd}), GOOD),
    "response": lambda odd: regression(data=odd),
    "frame": lambda odd: regression(covariates=odd),
    "column": lambda odd: regression(x=odd),
    "factor": lambda odd: regression("C(x)", x=odd),
    "offset": lambda odd: regression("offset(x)", x=odd),
    "smooth": lambda odd: regression("s(x, k=3)", x=odd),
    "basis size": lambda odd: pg.fit(
        pg.Regression(dist.Normal, loc="s(x, k=odd)"), GOOD, covariates={"x": GOOD % 3}
    ),
    "grouping": lambda odd: regression("(1 | g)", g=odd),
    "slope": lambda odd: regression("(0 + x | g)", x=odd),
    "coefficients": lambda odd: regression(init={"loc": odd}),
    "variance": lambda odd: regression("(1 | g)", init={"loc.g.sd": odd}),
    "held variance": lambda odd: regression("(1 | g)", fixed={"loc.g.sd": odd}),
    "log_likelihood": lambda odd: pg.maximize(odd, {"a": 0.0}),
    "a term": lambda odd: pg.maximize([squares, odd], {"a": 0.0}),
    "returned": lambda odd: pg.maximize(lambda a: odd, {"a": 0.0}),
    "starts": lambda odd: pg.maximize(squares, odd),
    "start": lambda odd: pg.maximize(lambda a: -(a**2).sum(), {"a": odd}),
    "constant": lambda odd: pg.maximize(squares, {"a": 0.0}, fixed={"centre": odd}),
    **{
        name: lambda odd, name=name: pg.maximize(squares, {"a": 0.0}, **{name: odd})
        for name in ("fixed", "n_obs", "method", "max_iterations", "seed", "workers")
    },
    "term's model": lambda odd: pg.maximize(pg.Likelihood(odd, GOOD)),
    "term's data": term,
    **{
        f"term's {name}": lambda odd, name=name: term(**{name: odd})
        for name in ("covariates", "fixed", "weights", "truncation", "missing")
    },
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("argument", OTHER_CALLS)
def test_regressions_effects_priors_and_bare_likelihoods(argument):
    for odd in ODD:
        try:
            result = OTHER_CALLS[argument](odd)
        except REFUSALS as error:  # An IndexError is what NumPy gives the model's own indexing.
            assert_is_ours(error)
            continue
        assert np.isfinite(np.where(result.converged, result.log_likelihood, 0)).all(), odd
        assert str(result.summary())
        assert result.to_dict()
        assert result.to_frame() is not None
        for effects in getattr(result, "random_effects", {}).values():
            assert len(effects.to_frame()) == np.size(effects.to_dict()["modes"])
            assert str(effects.summary())


SAME_NUMBERS = {
    **{str(dtype): lambda x, dtype=dtype: x.astype(dtype) for dtype in ("i1", "f2", "O", ">f8")},
    "list": list,
    "strided": lambda x: np.repeat(x, 2)[::2],
    "read-only": lambda x: np.broadcast_to(x, x.shape),
}
VALID = {
    **dict.fromkeys(["data", "weights", "covariate", "fixed"], GOOD),
    **dict.fromkeys(["low", "lower"], np.array([0.0, 1.0, 2.0, 1.0, 0.0, 1.0])),
    **dict.fromkeys(["high", "upper"], np.array([1.0, 9.0, 2.0, 7.0, 9.0, 8.0])),
    "event": np.array([1.0, 1.0, 0.0, 1.0, 1.0, 1.0]),
}


@pytest.mark.parametrize("argument", VALID)
@pytest.mark.parametrize("family", [dist.Normal, dist.Gamma, dist.Poisson])
def test_valid_input_in_any_form_gives_the_fit_of_a_clean_array(argument, family):
    expected = CALLS[argument](family, VALID[argument])
    assert expected.converged
    for form, change in SAME_NUMBERS.items():
        assert CALLS[argument](family, change(VALID[argument])).params == expected.params, form


def assert_is_ours(error):
    """The error came from a `raise` in probgraph, not from deep inside NumPy."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    assert last.line.startswith("raise"), error
    assert "site-packages" not in last.filename, error
