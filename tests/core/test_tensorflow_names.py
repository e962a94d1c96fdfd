"""`eye`, `add_n`, `placeholder_with_default` and `clip_by_global_norm`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from tests.support import run


def test_eye():
    expected = np.tile(np.eye(2, 3, dtype=np.int32), (4, 1, 1))
    assert_array_equal(pg.eye(2, 3, [4], pg.int32), expected, strict=True)
    rows = pg.placeholder(pg.int32, [])
    found = pg.eye(rows, 3, batch_shape=[2 * rows], dtype=pg.int32)
    assert found.shape == (None, None, 3)
    assert_array_equal(found.eval({rows: 2}), expected, strict=True)


def test_a_default_serves_until_a_value_of_another_size_is_fed():
    w = pg.Variable([1.0, 2.0])
    x, other = (pg.placeholder_with_default(w * w, [None], name) for name in ("x", "other"))
    total = pg.reduce_sum(x * other)
    fetches = [total, pg.size(x), *pg.gradients(total, x)]
    assert x.shape == (None,)
    assert_allclose(np.hstack(run(fetches)), [17, 2, 1, 4])
    assert_allclose(np.hstack(run(fetches, {"x:0": [3]})), [15, 1, 5])
    assert_allclose(run(pg.gradients(x, w))[0], [2, 4])
    with pytest.raises(ValueError, match="must have shape"):
        run(x, {x: 1.0})


def test_a_default_can_choose_a_branch():
    is_training = pg.placeholder_with_default(False, ())
    y = pg.cond(is_training, lambda: 1.0, lambda: 2.0)
    assert [y.eval(), y.eval({is_training: True})] == [2, 1]


def test_clip_by_global_norm():
    values = [pg.constant([3.0, 0.0], pg.float32), None, np.array([[4.0]])]
    for limit, use_norm, scale in [(1, None, 0.2), (9, None, 1), (np.inf, None, 1), (1, 10, 0.1)]:
        (a, nothing, b), norm = pg.clip_by_global_norm(values, limit, use_norm)
        assert (nothing, a.dtype, run(norm)) == (None, np.float32, use_norm or 5)
        assert_allclose(np.hstack([run(a), run(b)[0]]), scale * np.array([3, 0, 4]), 1e-7)
    assert pg.clip_by_global_norm([0.0], 1) == ([0], 0)
    assert np.isnan(pg.clip_by_global_norm([1.0, np.inf], 1)[0]).all()
    assert np.isnan(run(pg.clip_by_global_norm([1.0], pg.constant(-1.0))[0])).all()


@pytest.mark.parametrize("unit", [np.float32(1e20), np.float64(1e200), np.float64(1e-200)])
def test_a_global_norm_whose_square_is_out_of_range(unit):
    clipped, norm = pg.clip_by_global_norm([3 * unit, 4 * unit], unit)
    assert_allclose([*clipped, norm], unit * np.array([0.6, 0.8, 5]), rtol=1e-6)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: pg.add_n([]), "empty"),
        (lambda: pg.add_n([np.ones(2), 1.0]), r"one shape.*\(2,\) and \(\)"),
        (lambda: pg.eye(-1), "negative"),
        (lambda: pg.eye(2.5), "integers"),
        (lambda: pg.placeholder_with_default([1, 2], [3]), r"default has shape \(2,\)"),
        (lambda: pg.clip_by_global_norm([1.0], -1), "clip_norm.*-1"),
        (lambda: pg.clip_by_global_norm(pg.constant([1.0]), 1), "t_list must be a list"),
    ],
)
def test_errors(build, words):
    with pytest.raises((ValueError, TypeError), match=words):
        build()
