import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from tests.support import check_derivatives, run

rng = np.random.default_rng(8)


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(("rows", "columns"), [(2, 3), (12, 9), (40, 2), (60, 11), (0, 2), (2, 0)])
def test_jacobian(rows, columns, known):
    matrix, point = rng.normal(size=(rows, columns)), rng.normal(size=columns)
    x = pg.placeholder(pg.float64, [columns if known else None])
    a = pg.placeholder(pg.float64, [rows if known else None, None])
    found = pg.jacobian(pg.sin(a @ x), x)
    assert found.shape == ((rows, columns) if known else (None, None))
    expected = np.cos(matrix @ point)[:, None] * matrix
    assert_allclose(found.eval({x: point, a: matrix}), expected, strict=True)


@pytest.mark.parametrize("shape", [(3, 4), (None, 4), None])
def test_hessian_blocks(shape):
    x, s, unused = pg.placeholder(pg.float32, shape), pg.constant(2, pg.float32), pg.constant([1.0])
    point = rng.normal(size=(3, 4)).astype(np.float32)
    blocks = run(pg.hessian(s**2 * x**3, [x, s, unused]), {x: point})
    assert_allclose(
        blocks[0][0], np.diag(24 * point.ravel()).reshape(3, 4, 3, 4), 1e-5, strict=True
    )
    assert_allclose(blocks[0][1], 12 * point**2, 1e-5, strict=True)
    assert_allclose(blocks[1][0], blocks[0][1], 1e-5, strict=True)
    assert_allclose(blocks[1][1], 2 * np.sum(point**3), 1e-5, strict=True)
    assert_array_equal(blocks[0][2], np.zeros((3, 4, 1)), strict=True)


@pytest.mark.parametrize("shapes", ["static", "nothing"])
def test_a_jacobian_is_differentiable(shapes):
    def function(x):
        x = pg.convert_to_tensor(x)
        return pg.jacobian(pg.sin(pg.cumsum(x)), x)

    check_derivatives(function, rng.normal(size=9), shapes=shapes)


def test_a_large_hessian_has_a_small_graph():
    x = pg.constant(rng.normal(size=300))
    found = pg.hessian(pg.reduce_logsumexp(x), x)
    assert len(x.graph.get_operations()) < 100
    p = np.exp(x.eval()) / np.exp(x.eval()).sum()
    assert_allclose(found.eval(), np.diag(p) - np.outer(p, p), rtol=1e-10)


def test_a_tall_jacobian_goes_by_columns():
    t, x = np.linspace(0, 1, 200_000), pg.constant([1.0, 2.0])
    assert_allclose(pg.jacobian(x[0] * t + x[1], x).eval(), np.column_stack([t, np.ones_like(t)]))


def test_a_dense_hessian_of_a_million_parameters_is_refused():
    x = pg.placeholder(pg.float64, [10**6])
    with pytest.raises(ValueError, match=r"1,000,000 by 1,000,000.*hessian_vector_product"):
        pg.hessian(pg.reduce_sum(x**4), x)
    x = pg.placeholder(pg.float64, [None])
    with pytest.raises(ValueError, match="1,000,000 by 1,000,000"):
        pg.hessian(pg.reduce_sum(x**4), x).eval({x: np.ones(10**6)})


def test_hessian_vector_product():
    x, y, linear = pg.constant([1.0, 2.0]), pg.constant(3.0), pg.constant(1.0)
    loss = pg.reduce_sum(x**3) * y + linear
    found = run(pg.hessian_vector_product(loss, [x, y, linear], [[1, -1], 2, 5]))
    assert_allclose(np.hstack(found), [18 + 6, -36 + 24, 3 - 12, 0])
    assert_allclose(pg.hessian_vector_product(loss, x, [1, -1]).eval(), [18, -36])
