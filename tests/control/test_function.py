import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from tests.support import check_derivatives, run


@pytest.mark.parametrize("shapes", ["static", "rank", "nothing"])
def test_derivatives_through_arguments_and_closures(shapes):
    def twice(a, b):
        inner = pg.function(lambda x: pg.sin(x) * b[0])
        outer = pg.function(lambda x, y: {"sum": inner(x) + y, "unused": y * y})
        return outer(outer(a, b)["sum"], y=a)["sum"]

    check_derivatives(twice, [0.3, 0.9], [1.1, -0.4], shapes=shapes)


def test_it_is_traced_once_for_each_kind_of_arguments():
    traces = []

    @pg.function
    def power(x, scale, exponent=2):
        """Documented."""
        traces.append(exponent)
        return scale * x**exponent

    x = pg.constant(3.0)
    assert run([power(x, 1.0), power(x + 1, scale=x), power(np.float64(1), x)]) == [9, 48, 3]
    assert traces == [2]
    assert run(power(x, 1.0, 3)) == 27
    assert power(pg.constant([3], pg.float32), 0.5).dtype == pg.float32
    with pg.Graph().as_default():
        assert power(pg.constant(2.0), 1.0).eval() == 4
    assert traces == [2, 3, 2, 2]
    assert power.__doc__ == "Documented."


def test_a_call_adds_the_same_few_nodes_however_long_the_body():
    @pg.function
    def long(x):
        for _ in range(100):
            x = pg.sin(x)
        return x

    y = long(pg.constant(1.0))
    before = len(y.graph.get_operations())
    y = long(y)
    assert len(y.graph.get_operations()) - before <= 3


def test_arrays_in_give_arrays_out():
    result = pg.function(lambda x, y: (x + y, None))(np.ones(2), 2.0)
    assert_allclose(result[0], [3.0, 3.0], strict=True)
    assert result[1] is None


def test_variables_made_inside_are_made_once():
    layer = pg.function(lambda x: x * pg.Variable(pg.random_uniform([], 2, 3)))
    y = layer(layer(pg.constant(1.0)))
    (weight,) = pg.global_variables()
    value, slope, w = run([y, pg.gradients(y, weight)[0], weight])
    assert (value, slope) == (w * w, 2 * w)


def test_each_call_has_its_own_draws():
    noise = pg.function(lambda: pg.random_normal([], seed=1))
    pair = pg.function(lambda: pg.stack([noise(), noise()]))
    draws = pg.concat([pair(), pair(), pg.scan(lambda *_: noise(), [0, 0], 0.0), [noise()]], 0)
    with pg.Session() as session:
        assert len(np.unique([session.run(draws), session.run(draws)])) == 14


def test_calls_that_assign_must_be_ordered():
    calls = pg.Variable(0)

    @pg.function
    def counted(x):
        with pg.control_dependencies([calls.assign_add(1)]):
            return x + calls

    zero = pg.constant(0)
    assert run(counted(counted(zero))) == 3
    with pytest.raises(ValueError, match="no set order"):
        run(counted(zero) + counted(zero))


def test_an_argument_that_leaks_cannot_be_run():
    leaked = []
    pg.function(lambda x: leaked.append(x) or x)(pg.constant(1.0))
    with pytest.raises(ValueError, match="used outside it"):
        leaked[0].eval()
