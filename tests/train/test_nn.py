import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

import probgraph as pg
from probgraph import nn
from tests.support import check_derivatives, run

LOGITS = np.array([[0.5, -1.7, 0.1], [2.0, 1.6, 1.8]])
LABELS = np.array([[0.0, 1, 0], [0.5, 0, 0.5]])
inf, nan = np.inf, np.nan


def loss(logits, labels=LABELS):
    return nn.sparsemax_loss(logits, nn.sparsemax(logits), labels)


def projected(z):
    threshold = optimize.brentq(lambda t: np.maximum(z - t, 0).sum() - 1, max(z) - 2, max(z))
    return np.maximum(z - threshold, 0)


def expected_loss(logits):
    p = np.apply_along_axis(projected, 1, logits)
    return np.sum((LABELS - logits) ** 2 - (p - logits) ** 2, 1) / 2


CASES = {
    "relu": (nn.relu, lambda x: x.clip(0)),
    "softmax": (nn.softmax, lambda x: special.softmax(x, -1)),
    "log_softmax": (lambda x: nn.log_softmax(x, 0), lambda x: special.log_softmax(x, 0)),
    "l2_normalize": (nn.l2_normalize, lambda x: x / np.linalg.norm(x)),
    "l2_normalize, floored": (
        lambda x: nn.l2_normalize(x, 1, epsilon=4),
        lambda x: x / np.linalg.norm(x, axis=1, keepdims=True).clip(2),
    ),
    "sparsemax": (nn.sparsemax, lambda x: np.apply_along_axis(projected, 1, x)),
    "sparsemax, columns": (
        lambda x: nn.sparsemax(pg.divide(x, 2), 0),
        lambda x: np.apply_along_axis(projected, 0, x / 2),
    ),
    "sparsemax_loss": (loss, expected_loss),
    "sigmoid_cross_entropy_with_logits": (
        lambda x: nn.sigmoid_cross_entropy_with_logits(labels=pg.sin(x), logits=x),
        lambda x: np.logaddexp(0, x) - np.sin(x) * x,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values_dtypes_and_derivatives(name):
    function, oracle = CASES[name]
    assert_allclose(function(LOGITS), oracle(LOGITS), atol=1e-11, strict=True)
    x = pg.constant(LOGITS, pg.float32)
    assert function(x).eval().dtype == function(x.eval()).dtype == pg.float32
    for shapes in ("static", "rank", "nothing"):
        check_derivatives(function, LOGITS, shapes=shapes)


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=8))
def test_sparsemax_is_the_projection_onto_the_simplex(logits):
    assert_allclose(nn.sparsemax(logits), projected(np.array(logits)), atol=1e-10)


def test_pitfall_g20_infinite_and_huge_logits():
    assert_allclose(nn.sparsemax([0.5, -inf, 0.1]), [0.7, 0, 0.3], rtol=1e-15)
    assert_array_equal(nn.sparsemax([1e17, 3e17]), [0, 1])
    assert_array_equal(nn.sparsemax([-1e308, 1e308, 1e308]), [0, 0.5, 0.5])
    assert loss(np.array([1e17, 1e17]), [1, 0]) == 0.25


def test_the_loss_is_finite_where_a_class_is_ruled_out():
    z = pg.constant([0.5, -inf, 0.1])
    y = loss(z, [1, 0, 0])
    value, slope, curvature = run([y, pg.gradients(y, z)[0], pg.hessian(y, z)])
    assert_allclose(value, 0.09)
    assert_allclose(slope, [-0.3, 0, 0.3])
    assert_allclose(curvature, [[0.5, 0, -0.5], [0, 0, 0], [-0.5, 0, 0.5]])
    assert loss(z, [0, 1, 0]).eval() == inf


@pytest.mark.parametrize("row", [[0, nan, 1], [0, inf, 1], [-inf] * 3])
@pytest.mark.parametrize("function", [nn.sparsemax, nn.softmax, nn.log_softmax, loss])
def test_a_bad_row_gives_nan_for_that_row_alone(function, row):
    z = pg.constant([row, LOGITS[1]])
    for found in (function(z).eval(), function(z.eval())):
        assert np.isnan(found[0]).all()
        assert_allclose(found[1], function(LOGITS)[1])
    assert np.isfinite(pg.gradients(function(z)[1] ** 2, z)[0].eval()).all()


def test_softmax_in_the_tails():
    z, tiny = pg.constant([1e6, 1e6 - 100, -inf]), np.exp(-100)
    assert_allclose(nn.log_softmax(z).eval(), [-tiny, -100, -inf])
    for function in (nn.softmax, nn.log_softmax):
        assert_allclose(pg.gradients(function(z)[0], z)[0].eval(), [tiny, -tiny, 0])


def test_edges():
    zero = pg.constant([0.0, 0.0])
    assert_array_equal(pg.gradients(nn.relu(zero), zero)[0].eval(), [0, 0])
    assert_array_equal(nn.l2_normalize(zero).eval(), [0, 0])
    assert_allclose(nn.l2_normalize([3e200, -4e200]), [0.6, -0.8])
    assert_allclose(nn.softmax(np.array([3, 3], np.uint8)), [0.5, 0.5], strict=True)
    with pytest.raises(ValueError, match="one_hot"):
        loss(LOGITS, [0, 1, 2])
    with pytest.raises(ValueError, match="axis of classes"):
        nn.softmax(1.0)


def test_cross_entropy_at_confident_logits_and_at_zero():
    x = pg.constant([50.0, -50.0, 800.0, inf, 0.0])
    y = nn.sigmoid_cross_entropy_with_logits(labels=[1, 0, 0, 1, 1], logits=x)
    small = np.exp(-50)
    assert_allclose(y.eval(), [small, small, 800, 0, np.log(2)])
    assert_allclose(pg.gradients(y, x)[0].eval(), [-small, small, 1, 0, -0.5])
    with pytest.raises(ValueError, match=r"labels must have the shape of logits, \(5, 1\)"):
        nn.sigmoid_cross_entropy_with_logits(labels=np.ones(5), logits=x[:, None])
