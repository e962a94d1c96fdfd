import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from tests.support import check_derivatives, run


@pg.custom_gradient
def log1pexp(x):
    return pg.log(1 + pg.exp(x)), lambda dy: dy * pg.sigmoid(x)


@pg.custom_gradient
def opaque_exp(x):
    y = pg.stop_gradient(pg.exp(x))
    return y, lambda dy: dy * y


@pg.custom_gradient
def product_and_sum(a, b, *, scale=1.0):
    return (scale * a * b, a + b), lambda dp, ds: (scale * dp * b + ds, scale * dp * a + ds)


@pytest.mark.parametrize("shapes", ["static", "nothing"])
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: log1pexp(a * b),
        lambda a, b: opaque_exp(a) * b,
        lambda a, b: product_and_sum(a, b, scale=2.0)[0],
        lambda a, b: pg.scan(lambda s, r: log1pexp(s * r), a, b),
        lambda a, b: pg.cond(b > 0, lambda: opaque_exp(a * b), lambda: a),
    ],
)
def test_higher_orders_and_forward_mode(function, shapes):
    check_derivatives(function, [0.3, -0.8], 0.6, shapes=shapes)


def test_the_rule_replaces_the_derivative():
    x = pg.constant([1000.0, 0.4])
    straight_through = pg.custom_gradient(lambda x: (pg.round(x), lambda dy: dy))
    clipped = pg.custom_gradient(lambda x: (x, lambda dy: pg.clip_by_value(dy, -1, 1)))
    assert_allclose(pg.gradients(log1pexp(x), x)[0].eval()[0], 1)
    assert_allclose(pg.gradients(straight_through(x) * 3, x)[0].eval(), [3, 3])
    assert_allclose(pg.gradients(clipped(x) ** 2, x)[0].eval(), [1, 0.8])


def test_arrays_in_give_arrays_out():
    assert_allclose(log1pexp(np.zeros(2)), np.log([2, 2]), strict=True)
    assert pg.get_default_graph().get_operations() == []


def test_methods_and_plain_arguments():
    class Layer:
        @pg.custom_gradient
        def scale(self, x, factor, shift):
            return x * factor + pg.cast(shift, x.dtype), lambda dy: (7 * dy, None, None)

    x = pg.constant([1, 2], pg.float32)
    y = Layer().scale(x, 2, [1.0, 2.0])
    assert y.dtype == pg.float32
    assert_allclose(run([y, *pg.gradients(y, x)]), [[3, 6], [7, 7]])


def test_what_is_closed_over_is_differentiated_as_usual():
    x = pg.constant(3.0)
    y = pg.custom_gradient(lambda a: (a * x, lambda dy: None))(x)
    assert run(pg.gradients(y, x)) == [3]


def test_a_rule_may_take_the_variables():
    w, x = pg.Variable(2.0), pg.constant(3.0)

    @pg.custom_gradient
    def scaled(x):
        return w * x, lambda dy, variables: (dy * variables[0], [100 * dy])

    assert run(pg.gradients(scaled(x), [x, w])) == [2, 100]


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x: x, TypeError, r"must return \(result, grad_fn\)"),
        (lambda x: (x, lambda dy: (dy, dy)), ValueError, "2 gradients, but must return 1"),
        (lambda x: (x, lambda dy: np.ones(3)), ValueError, r"shape \(3,\)"),
    ],
)
def test_errors(function, error, words):
    with pytest.raises(error, match=words):
        pg.custom_gradient(function)(pg.constant([1.0, 2.0]))
