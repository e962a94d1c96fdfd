"""Generated code may assume things, but never gives another answer for it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist
from probgraph import ops
from probgraph.special.definition import with_expansion
from tests.support import run

SUMS = [
    lambda x, c: np.sum(c * x),
    lambda x, c: np.sum(x / c),
    lambda x, c: np.sum((c * x) * (x / c)),
    lambda x, c: np.sum(np.square(c * x)),
    lambda x, c: np.sum(ops.chain(c, x)),
    lambda x, c: np.sum(ops.chain(x, 1 / x)),
    lambda x, c: np.sum(ops.broadcast_like(c, x)),
    lambda x, c: np.sum(x * x[:1]),
]
VALUES = [
    ([1.0, -2.5, 4.0], 3.0),
    ([1.0, -1.0], 2.0),
    ([1e308, 1e308], 1e-300),
    ([1e-200, 2e-200], 1e150),
    ([0.0, 1.0, -2.0], np.inf),
    ([np.inf, 1.0], 0.0),
    ([np.nan, 1.0], 2.0),
    ([], np.nan),
    (np.linspace(1, 2, 20_000), 0.5),
]


@pytest.mark.parametrize("formula", SUMS)
def test_factored_sums_equal_plain_ones(formula):
    x, c = pg.placeholder(pg.float64, [None]), pg.placeholder(pg.float64, [])
    total, session = formula(x, c), pg.Session()
    for values, factor in VALUES:
        with np.errstate(all="ignore"):
            expected = formula(np.array(values), np.float64(factor))
        assert_allclose(session.run(total, {x: values, c: factor}), expected, rtol=1e-14)


def test_a_guard_that_fails_takes_its_other_branch():
    x, scale = pg.placeholder(pg.float64, [None]), pg.placeholder(pg.float64, [])
    log_prob = dist.HalfNormal(scale).log_prob(x)
    fetches, session = [log_prob, pg.gradients(log_prob, x)[0]], pg.Session()
    for values in ([1.0, 2.0], [1.0, -2.0], [1.0, 2.0]):
        found, slope = session.run(fetches, {x: values, scale: 1.0})
        assert_allclose(found, dist.HalfNormal(1.0).log_prob(values))
        assert_allclose(slope, -np.maximum(values, 0))
    assert np.isnan(session.run(log_prob, {x: [1.0], scale: -1.0})).all()


def test_a_guard_is_checked_before_its_value_is_used():
    index = pg.placeholder(pg.int64, [None])
    picked = pg.gather(pg.constant([10.0, 20.0]), ops.guard(index < 2, index, 0))
    assert_allclose(run(picked, {index: [1, 5]}), [20, 10])


def test_a_guard_keeps_the_shape_of_its_other_branch():
    value, other = (pg.placeholder(pg.float64, [None]) for _ in range(2))
    assert run(ops.guard(value > 0, value, other), {value: [1.0], other: [2.0, 3.0]}).shape == (2,)


def test_the_cheap_form_of_a_formula_is_not_run():
    x = pg.placeholder(pg.float64, [None])
    y = with_expansion(2 * x, lambda: pg.check_numerics(x / 0, "the cheap form ran"))
    assert_allclose(run(y, {x: [1.0]}), [2])
