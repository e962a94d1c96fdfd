"""Only what indexes is an integer, and levels keep their meaning."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist

RNG, N = np.random.default_rng(2), 60
G, PEOPLE = np.arange(N) % 3, RNG.integers(10**6, 10**7, N)
U, V = RNG.random((2, N)) < 0.5
CUBE, TEXT = 1e-21 * PEOPLE.astype(float) ** 3, np.array(["a", "b", "c"])[G]
Y = G + CUBE + U + V + RNG.normal(size=N)
INIT = {"m": np.zeros(3), "b": 0.0}


def model_of(mean):
    return lambda m, b, **covariates: dist.Normal(mean(m, b, **covariates), 1.0)


def fit(mean, **covariates):
    return pg.fit(model_of(mean), Y, init=INIT, covariates=covariates)


def assert_is_least_squares(result, x):
    right = np.linalg.lstsq(np.column_stack([np.eye(3)[G], x]), Y)[0]
    assert_allclose([*result.params["m"], result.params["b"]], right, rtol=1e-7)


def by_name(m, b, X):
    return m[X["g"]] + b * 1e-21 * X["n"] ** 3


TYPES = {
    "a power": (lambda m, b, g, n: m[g] + b * 1e-21 * n**3, {"g": G, "n": PEOPLE}, CUBE),
    "real arrays": (
        lambda m, b, g, n: np.eye(3)[g] @ m + b * 1e-21 * n**3,
        {"g": G, "n": PEOPLE},
        CUBE,
    ),
    "a reciprocal": (
        lambda m, b, n, g: np.eye(3)[g] @ m + b * 1e6 * n**-1,
        {"n": PEOPLE, "g": G},
        1e6 / PEOPLE,
    ),
    "a sum": (lambda m, b, g, u, v: m[g] + b * (u + v), {"g": G, "u": U, "v": V}, 1.0 * U + V),
    "logic beside a sum": (
        lambda m, b, g, u, v: m[g] + b * (~u + (v + v)),
        {"g": G, "u": U, "v": V},
        ~U + 2.0 * V,
    ),
    "two in an index": (
        lambda m, b, g, h, n: m[g + h] + b * 1e-21 * n**3,
        {"g": G // 2, "h": G - G // 2, "n": PEOPLE},
        CUBE,
    ),
    "shifted codes": (lambda m, b, g, x: m[g + 1] + b * x, {"g": G - 1, "x": CUBE}, CUBE),
    "whole floats": (lambda m, b, g, x: m[g] + b * x, {"g": 1.0 * G, "x": CUBE}, CUBE),
    "a frame of integers": (by_name, {"X": pd.DataFrame({"n": PEOPLE, "g": G})}, CUBE),
    "a mixed frame": (by_name, {"X": pl.DataFrame({"n": 1.0 * PEOPLE, "g": G})}, CUBE),
    "a frame with text": (by_name, {"X": pd.DataFrame({"n": PEOPLE, "g": TEXT})}, CUBE),
    "a matrix of integers": (
        lambda m, b, X: m[X[:, 0]] + b * 1e-21 * X[:, -1] ** 3,
        {"X": np.c_[G, PEOPLE]},
        CUBE,
    ),
    "a real matrix": (
        lambda m, b, X: np.eye(3)[X[:, 0]] @ m + b * X[:, 1],
        {"X": np.c_[G, CUBE]},
        CUBE,
    ),
    "a matrix": (lambda m, b, X: m[X[:, 0]] + b * X[:, 1], {"X": np.c_[G, CUBE]}, CUBE),
}


@pytest.mark.parametrize("case", TYPES)
def test_a_covariate_has_the_type_of_its_own_use(case):
    mean, covariates, x = TYPES[case]
    result = fit(mean, **covariates)
    assert_is_least_squares(result, x)
    assert_allclose(
        result.predict(**covariates).loc, result.params["m"][G] + result.params["b"] * x
    )


def effects(m, b, g, x):
    return m[g] + b * x


def lazy(values):
    return dd.from_pandas(pd.Series(values), npartitions=2)


LEVELS = {
    "text": (TEXT, "abc"),
    "ordered": (pd.Categorical.from_codes(G, ["z", "x", "y"]), "zxy"),
    "enum": (pl.Series(np.array(["z", "x", "y"])[G], dtype=pl.Enum(["z", "x", "y"])), "zxy"),
    "numbers": (pd.Categorical(G + 1), "123"),
    "lazy numbers": (lazy(pd.Categorical(G + 1)), "123"),
    "fractions": (pd.Categorical(G / 2), ["0.0", "0.5", "1.0"]),
    # Numbers that are valid positions index by value, whatever the order of the categories.
    "positions": (pd.Categorical(G, [2, 0, 1]), "012"),
}


@pytest.mark.parametrize("case", LEVELS)
def test_levels_index_in_their_order_and_label_the_table(case):
    g, labels = LEVELS[case]
    result = fit(effects, g=g, x=CUBE)
    assert_is_least_squares(result, CUBE)
    lines = [line.split()[0] for line in str(result).splitlines() if line.startswith("m[")]
    assert lines == [f"m[{label}]" for label in labels]
    assert result.predict(g=np.asarray(g)[2], x=0).loc == result.params["m"][2]
    fits = pg.fit_groups(model_of(effects), Y, U, init=INIT, covariates={"g": g, "x": CUBE})
    codes = pg.fit_groups(model_of(effects), Y, U, init=INIT, covariates={"g": G, "x": CUBE})
    assert_allclose(fits.params["m"], codes.params["m"], rtol=1e-7, equal_nan=False)


def test_partitions_with_different_levels():
    order = np.argsort(-G, kind="stable")
    covariates = {"g": lazy(TEXT[order]), "x": CUBE[order]}
    result = pg.fit(model_of(effects), Y[order], init=INIT, covariates=covariates)
    assert_is_least_squares(result, CUBE)


def test_a_new_level_is_refused():
    with pytest.raises(ValueError, match=r"g has 1 row with an unknown level.*'d'.*a, b, c"):
        fit(effects, g=TEXT, x=CUBE).predict(g=["a", "d"], x=0)


@pytest.mark.parametrize(
    "mean",
    [
        lambda m, b, g: m[0] + b * g,
        lambda m, b, g: m[g] + b * g,
        lambda m, b, g: m[g] + b * np.log(g + 1),
        lambda m, b, g: m[g] + b * (g == "a"),
        lambda m, b, g: m[g] + b * np.where(g, 1, 0),
        lambda m, b, g: np.eye(3)[g] @ m + b * g,
    ],
)
def test_text_is_never_a_quantity(mean):
    with pytest.raises(ValueError, match="covariate 'g' holds text"):
        fit(mean, g=TEXT)
    with pytest.raises(ValueError, match=r"covariate 'X' \(column 'g'\) holds text"):
        fit(lambda m, b, X: mean(m, b, X["g"]), X=pd.DataFrame({"x": CUBE, "g": TEXT}))


def test_a_design_with_text_is_refused():
    with pytest.raises(ValueError, match=r"column 'g'\) holds text"):
        fit(lambda m, b, X: X @ m + b, X=pd.DataFrame({"x": CUBE, "g": TEXT, "u": U}))


@pytest.mark.parametrize(
    ("g", "words"),
    [
        (np.r_[G[:-1], 0.5], r"'g' has 1 row that cannot index; the first is row 59 \(0.5\)"),
        (np.r_[G[:-1], 3], "'g' has 1 row with an index beyond 3 entries"),
        ([*TEXT[:-1], "d"], "'g' has 1 row with an index beyond 3 entries"),
        ([*TEXT[:-1], None], "'g' has 1 row with NaN"),
        (pd.Categorical([*TEXT[:-1], None]), "'g' has 1 row with NaN"),
    ],
)
def test_an_impossible_index(g, words):
    with pytest.raises(ValueError, match=words):
        fit(effects, g=g, x=CUBE)
    labels = np.arange(N) // 5
    with pytest.warns(pg.ConvergenceWarning, match="Group 11: covariate 'g' has 1 row"):
        pg.fit_groups(model_of(effects), Y, labels, init=INIT, covariates={"g": g, "x": CUBE})


def test_floats_do_not_become_integers_for_bitwise_logic():
    with pytest.raises(TypeError, match="invert"):
        fit(lambda m, b, g, u: m[g] + b * ~u, g=G, u=1.0 * U)


@pytest.mark.parametrize(
    ("mean", "shift"),
    [
        (effects, 0),
        (lambda m, b, g, x: m[g.astype(int)] + b * x, 0),
        (lambda m, b, g, x: m[g - 1] + b * x, 1),
        (lambda m, b, g, x: np.eye(3)[g] @ m + b * x, 0),
        (lambda m, b, g, x: m[g] + b * np.asarray(x), 0),
    ],
)
def test_a_negative_index_is_doubted(mean, shift):
    covariates = {"g": np.where(np.arange(N) == N - 1, -1, G) + shift, "x": CUBE}
    words = "covariate 'g' has 1 row with a negative index; the first is row 59"
    with pytest.warns(UserWarning, match=words):
        result = fit(mean, **covariates)
    assert_is_least_squares(result, CUBE)
    assert "negative index" in str(result)
    with pytest.warns(UserWarning, match=words):
        result.predict(**covariates)
    with pytest.raises(ValueError, match=words):
        pg.maximize(pg.Likelihood(model_of(mean), Y, covariates=covariates), INIT)
    with pytest.warns(UserWarning, match="Group 11: .*negative index"):
        pg.fit_groups(model_of(mean), Y, np.arange(N) // 5, init=INIT, covariates=covariates)


def test_an_index_is_not_doubted_without_cause():
    lagged = fit(lambda m, b, g, x: m[g] + (b * x)[np.arange(N) - 1], g=G, x=np.roll(CUBE, -1))
    assert_is_least_squares(lagged, CUBE)
    covariates = {"g": np.r_[G, -1, 99], "x": np.r_[CUBE, 0, 0]}
    given = {"init": INIT, "covariates": covariates, "weights": np.arange(N + 2) < N}
    assert_is_least_squares(pg.fit(model_of(effects), np.r_[Y, 0, 0], **given), CUBE)


@pytest.mark.parametrize(
    "guarded",
    [
        lambda m, g: np.where(g >= 0, m[g], 0),
        lambda m, g: np.where(g < 0, 0, 2 * m[g]) / 2,
        lambda m, g: (g >= 0) * m[g],
    ],
)
def test_a_negative_index_is_not_doubted_in_rows_that_discard_it(guarded):
    g = np.where(np.arange(N) % 7, G, -1)
    result = fit(lambda m, b, g, x: guarded(m, g) + b * x, g=g, x=CUBE)
    design = np.column_stack([g[:, None] == np.unique(G), CUBE])
    assert_allclose(np.hstack([*result.params.values()]), np.linalg.lstsq(design, Y)[0], atol=1e-8)
    with pytest.warns(UserWarning, match="negative index"):
        fit(lambda m, b, g, x: guarded(m, g) + m[g] + b * x, g=g, x=CUBE)
    with pytest.warns(UserWarning, match="negative index"):
        fit(lambda m, b, g, x: np.where(g < 1, m[g], m[g]) + b * x, g=g, x=CUBE)


FRAME = pd.DataFrame({"x": CUBE, "u": 10.0 * U, "g": G})


@pytest.mark.parametrize(
    "scaled",
    [
        lambda X, **axis: (X - X.mean(**axis)) / X.std(**axis),
        lambda X, **axis: X / np.exp(X).max(**axis),
        lambda X, **axis: X / X[["u", "x", "g"]].sum(**axis),
    ],
)
def test_a_reduction_of_a_frame_needs_an_axis(scaled):
    def mean(**axis):
        return lambda m, b, X: scaled(X, **axis) @ m + b

    with pytest.warns(UserWarning, match="all the cells of covariate 'X'.*Give `axis`"):
        result = fit(mean(), X=FRAME)
    assert "Give `axis`" in str(result)
    assert_allclose(result.params["m"], fit(mean(axis=None), X=FRAME).params["m"])
    assert fit(mean(axis=0), X=FRAME).converged
    assert fit(lambda m, b, X: (X - X.mean()) @ m + b, X=FRAME.to_numpy()).converged
    with pytest.raises(ValueError, match="Give `axis`"):
        pg.maximize(pg.Likelihood(model_of(mean()), Y, covariates={"X": FRAME}), INIT)
