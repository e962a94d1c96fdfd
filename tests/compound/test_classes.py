"""Fits of OrderedLogistic, and categorical columns as data."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import special

import probgraph as pg
from probgraph import distributions as dist
from tests.compound.test_fitting import maximum

LEVELS = ["low", "medium", "high"]
COUNTS = np.array([10, 30, 20])
CODES = np.repeat([2, 0, 1], COUNTS[[2, 0, 1]])
TEXT = [LEVELS[code] for code in CODES]
CUTPOINTS = special.logit([1 / 6, 2 / 3])
COLUMNS = {
    "pandas": lambda: pd.Series(pd.Categorical(TEXT, LEVELS)),
    "numbers": lambda: pd.Categorical.from_codes(CODES, [30, 10, 20]),
    "frame": lambda: pd.DataFrame({"y": pd.Categorical(TEXT, LEVELS, ordered=True)}),
    "Polars": lambda: pl.Series(TEXT, dtype=pl.Enum(LEVELS)),
    "Arrow": lambda: pa.DictionaryArray.from_arrays(pa.array(CODES), pa.array(LEVELS)),
    "Dask": lambda: dd.from_pandas(pd.Series(pd.Categorical.from_codes(CODES, [3, 1, 2])), 2),
}


def regression(cutpoints, slope, x):
    return dist.OrderedLogistic(cutpoints, slope * x)


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_categories_number_the_classes(column):
    result = pg.fit(dist.OrderedLogistic, column())
    assert list(result.params) == ["cutpoints"]
    assert_allclose(result.params["cutpoints"], CUTPOINTS)
    assert_allclose(pg.fit(dist.Categorical, column()).params["probs"], COUNTS / 60)
    instance = pg.fit(dist.OrderedLogistic([0.0, 1.0], 5.0), column())
    assert_allclose(instance.params["cutpoints"], CUTPOINTS + 5, rtol=1e-5)


def test_a_regression_on_years_from_an_unordered_start():
    year = np.linspace(1950, 2020, 300)
    y = dist.OrderedLogistic([198.0, 198.1, 200.0], 0.1 * year).sample(seed=0).astype(int)

    def log_likelihood(first, gap, other, slope):
        cuts = np.array([-np.inf, *np.cumsum([first, np.exp(gap), np.exp(other)]), np.inf])
        loc = slope * (year - 1985)
        return np.log(special.expit(cuts[y + 1] - loc) - special.expit(cuts[y] - loc)).sum()

    column, init = (
        pd.Categorical.from_codes(y, list("dcba")),
        {"cutpoints": np.zeros(3), "slope": 0},
    )
    result = pg.fit(regression, column, init=init, covariates={"x": year})
    assert result.status == "optimum"
    assert result._joint.space.is_tied.sum() == 3
    expected = maximum(log_likelihood, [-0.5, -2, 0.5, 0.1])
    assert_allclose(pickle.loads(pickle.dumps(result)).log_likelihood, expected, atol=1e-6, rtol=0)


def test_errors_and_intervals_of_cutpoints_are_binomial():
    result = pg.fit(dist.OrderedLogistic, CODES)
    assert_allclose(result.stderr["cutpoints"], np.sqrt([1 / 10 + 1 / 50, 1 / 40 + 1 / 20]))
    alone = pg.fit(dist.Bernoulli, CODES == 0).confint()["probs"]
    assert_allclose(np.array(result.confint()["cutpoints"])[:, 0], special.logit(alone), rtol=1e-5)


def test_fixed_cutpoints_free_the_location():
    result = pg.fit(dist.OrderedLogistic, CODES, fixed={"cutpoints": CUTPOINTS + 7})
    assert_allclose(result.params["loc"], 7)


@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize("family", [dist.OrderedLogistic, dist.Categorical])
def test_an_unused_category_is_a_class_without_mass(family, place):
    result = pg.fit(family, pd.Categorical(TEXT, [*LEVELS[:place], "none", *LEVELS[place:]]))
    assert result.status == "boundary"
    expected = np.insert(COUNTS / 60, place, 0)
    assert_allclose(result.distribution.prob(np.arange(4)), expected, atol=1e-8)


def test_separation_is_no_limit():
    init = {"cutpoints": [0.0, 1.0], "slope": 0.0}
    with pytest.warns(pg.ConvergenceWarning, match="separation"):
        pg.fit(regression, CODES, init=init, covariates={"x": CODES})


@pytest.mark.parametrize(
    ("values", "categories", "share"),
    [
        (["no", "yes", "yes", "yes"], ["yes", "no"], 0.25),
        (["no", "yes", "yes", "yes"], ["no", "maybe", "yes"], 0.75),
        ([1, 2, 2, 2], [1, 2], 0.75),
        ([0, 1, 1, 1], [1, 0], 0.75),
        ([True] * 4, [True], 1.0),
    ],
)
def test_two_classes(values, categories, share):
    column = pd.Categorical(values * 2, categories)
    assert_allclose(pg.fit(dist.Bernoulli, column).params["probs"], share)
    groups = pg.fit_groups(dist.Bernoulli, column, np.repeat([0, 1], 4))
    assert_allclose(groups.params["probs"], share)


def test_other_laws_take_categories_of_numbers_as_numbers():
    assert_allclose(pg.fit(dist.Poisson, pd.Categorical([10, 30])).params["rate"], 20)


@pytest.mark.parametrize(
    ("model", "column", "words"),
    [
        (dist.Normal, pd.Categorical(TEXT), "Normal is no law of classes"),
        (dist.Bernoulli, pd.Categorical(TEXT), "Bernoulli has 2 classes"),
        (dist.OrderedLogistic, pl.Series(TEXT, dtype=pl.Categorical), "Cast it to pl.Enum"),
        (dist.OrderedLogistic, pd.Categorical([*TEXT, None]), "1 row with NaN"),
        (dist.OrderedLogistic, TEXT, "text"),
    ],
)
def test_what_cannot_be_numbered(model, column, words):
    with pytest.raises(ValueError, match=words):
        pg.fit(model, column)
