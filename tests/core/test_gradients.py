import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph import distributions as dist
from tests.support import dense_gradients, run


def derivatives(function, point, orders):
    """The value and successive derivatives of an elementwise function."""
    x = pg.placeholder(pg.float64, np.shape(point))
    found = [function(x)]
    for _ in range(orders):
        found += dense_gradients(found[-1], [x])
    return run(found, {x: point})


def test_pitfall_g1_the_branch_not_taken():
    found = derivatives(lambda x: pg.where(x > 0, pg.sqrt(x), 2 * x), [-4, 0, 9], 3)
    assert_allclose(found[1:], [[2, 2, 1 / 6], [0, 0, -1 / 108], [0, 0, 1 / 648]])
    assert derivatives(lambda x: pg.where(x < 50, pg.exp(x), x), 900, 2) == [900, 1, 0]


def test_pitfall_g2_powers_at_zero():
    assert derivatives(lambda x: pg.reduce_sum(pg.pow(x, [1.0, 2, 3])), 0, 4) == [0, 1, 2, 6, 0]


def test_pitfall_g3_a_sum_of_nothing():
    nothing = np.full(2, -np.inf)
    assert derivatives(lambda x: pg.reduce_logsumexp(x + nothing), 1, 2) == [-np.inf, 0, 0]


def test_a_zero_upstream_gradient_still_has_a_derivative():
    assert derivatives(lambda x: (pg.exp(x) - 1) ** 2, 0, 3) == [0, 0, 2, 6]


def test_the_price_of_the_zero_rule():
    assert derivatives(lambda x: pg.sqrt(x) ** 2, 0, 1) == [0, 0]


def test_a_real_nan_is_not_hidden():
    assert np.isnan(derivatives(pg.sqrt, -1, 2)).all()


def test_unused_rows_of_a_product_cannot_poison_a_gradient():
    w = pg.constant([1.0, 2.0])
    rows = np.array([[1, 3], [np.nan, np.inf]]) @ w
    assert_array_equal(pg.gradients(rows[0], w)[0].eval(), [1, 3])


def test_pitfall_g26_forward_mode_needs_no_dummy():
    x = pg.placeholder(pg.float64)
    (tangent,) = pg.fwd_gradients([pg.square(x)], [x], [[1.0, 0.5, 2.0]], assert_unused=True)
    assert_array_equal(tangent.eval({x: [1, -2, 3]}), [2, -2, 12])


def test_pitfall_g30_a_gradient_has_the_shape_of_its_tensor():
    x, loc = pg.constant([1.0, 2.0]), pg.constant([[0.0], [1.0]])
    total = pg.reduce_sum(pg.broadcast_to(x, [5, 2]))
    total += pg.reduce_sum(dist.Normal(loc, 1.0).log_prob([1.0, 2.0, 3.0]))
    for_x, for_loc = run(pg.gradients(total, [x, loc]))
    assert_array_equal(for_x, [5.0, 5.0], strict=True)
    assert_array_equal(for_loc, [[6.0], [3.0]], strict=True)


def test_broadcasting_that_shows_only_in_a_run():
    a, b = (pg.placeholder(pg.float64, [None]) for _ in range(2))
    for_a, for_b = run(pg.gradients(a * b, [a, b]), {a: [2], b: [1, 2, 3]})
    assert (for_a.tolist(), for_b.tolist()) == ([6], [2, 2, 2])


def test_stopping_and_no_dependence():
    x, other = pg.constant(3.0), pg.constant(1.0)
    y = x * x
    assert pg.gradients(pg.stop_gradient(y), [x, other]) == [None, None]
    assert run(pg.gradients(y * x, [x, y], stop_gradients=[y])) == [9, 3]
    assert run(pg.fwd_gradients([y, other], x)) == [6, 0]


def test_errors():
    x, count = pg.constant(1.0), pg.constant(1, name="count")
    with pytest.raises(TypeError, match="'count', which is int64"):
        pg.gradients(count * x, count)
    with pytest.raises(LookupError, match=r"cbrt.*no gradient rule"):
        pg.gradients(pg.elementwise(np.cbrt)(x), x)
    with pytest.raises(ValueError, match="not linear"):
        pg.fwd_gradients(pg.custom_gradient(lambda a: (a, pg.square))(x), x, assert_unused=True)


def test_the_collector_is_left_as_it_was_found():
    x = pg.constant(2.0)
    with pytest.raises(LookupError):
        pg.gradients(pg.elementwise(np.cbrt)(x), x)
    assert gc.isenabled()
    with pg.graph.collector_paused():
        pg.gradients(x * x, x)[0].eval()
        assert not gc.isenabled()
    assert gc.isenabled()
