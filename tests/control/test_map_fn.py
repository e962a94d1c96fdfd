import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from tests.support import check_derivatives, run

X = np.random.default_rng(0).normal(size=(4, 3))


def test_rows_and_results_may_be_nested_and_of_other_dtypes():
    def step(row):
        return {"sum": row[0].sum() * row[1], "more": (row[0] > 0, 7)}

    found = run(pg.map_fn(step, (X, np.arange(4))))
    assert_allclose(found["sum"], X.sum(1) * np.arange(4))
    assert_array_equal(found["more"][0], X > 0, strict=True)
    assert_array_equal(found["more"][1], [7] * 4)
    assert pg.map_fn(lambda x: x / 2, [1, 2], pg.float64).eval().tolist() == [0.5, 1]
    assert pg.map_fn(lambda row: row[:2], X[:0]).eval().shape == (0, 2)


@pytest.mark.parametrize("shapes", ["static", "rank", "nothing"])
def test_derivatives(shapes):
    def mapped(x, w):
        return pg.map_fn(lambda row: pg.sin(row * w) * pg.reduce_sum(row), x)

    check_derivatives(mapped, X, X[0], shapes=shapes)


def test_each_row_has_its_own_draw_and_effect():
    count = pg.Variable(0)
    steps, draws = run(pg.map_fn(lambda _: (count.assign_add(1), pg.random_normal([], seed=0)), X))
    assert steps.tolist() == [1, 2, 3, 4]
    assert len(set(draws)) == 4


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: pg.map_fn(lambda n: pg.range(n), [1, 2]).eval(), r"one shape.*\[\[1\], \[2\]\]"),
        (lambda: pg.map_fn(pg.exp, X, pg.float32), "dtype is.*float32.*returns float64"),
        (lambda: pg.map_fn(lambda row: None, X), "returns None"),
        (lambda: pg.map_fn(pg.exp, (X, X[1:])), "map_fn: elems must have equally many rows"),
    ],
)
def test_errors(build, words):
    with pytest.raises((ValueError, TypeError), match=words):
        build()
