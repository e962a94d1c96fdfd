import collections
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, signal, stats

import probgraph as pg
from probgraph import distributions as dist
from probgraph.graph import scratch
from tests.support import check_derivatives, columns, run

rng = np.random.default_rng(3)
ROWS, START = rng.normal(size=(4, 2)), rng.normal(size=2)


def repeat(count, step, state):
    return pg.while_loop(lambda i, _: i < count, lambda i, s: (i + 1, step(i, s)), [0, state])[1]


def derivatives(y, x, orders):
    found = [y]
    for _ in range(orders):
        found += pg.gradients(found[-1], x)
    return found


def test_pitfall_g27_a_trip_count_that_depends_on_the_values():
    x = pg.placeholder(pg.float64, [])
    v = pg.while_loop(lambda v: v < 20, lambda v: v * x, [1])
    assert run(derivatives(v, x, 3), {x: 3}) == [27, 27, 18, 6]
    assert run(derivatives(v, x, 3), {x: 2}) == [32, 80, 160, 240]
    assert run(pg.fwd_gradients(pg.fwd_gradients(v, x), x), {x: 3}) == [18]


def growing(rows, start):
    def step(i, kept):
        return i + 1, pg.concat([pg.sin(kept), pg.gather(rows, i) * kept[-1]], 0)

    return pg.while_loop(lambda i, _: i < 3, step, [0, start], [[], [None]])[1]


def swapping(rows, start):
    def step(state, row):
        return state[1], state[2] * row, pg.tanh(state[0]) + 1

    return pg.scan(step, rows, (start, pg.ones_like(start), pg.zeros_like(start)))[0]


LOOPS = {
    "scan": lambda rows, start: pg.scan(lambda s, r: pg.tanh(s * r) + start, rows, start),
    "reversed": lambda rows, start: pg.scan(lambda s, r: s * r + start, rows, reverse=True),
    "states that feed each other": swapping,
    "indexing": lambda rows, start: repeat(3, lambda i, s: s * pg.gather(rows, [i, i])[1], start),
    "branching": lambda rows, start: repeat(
        3, lambda i, s: pg.cond(i == 1, lambda: s * pg.gather(rows, i), lambda: pg.sin(s)), start
    ),
    "nested": lambda rows, start: repeat(
        3, lambda i, s: repeat(i, lambda j, t: pg.sin(t * pg.gather(rows, i + j)), s), start
    ),
    "growing": growing,
}


@pytest.mark.parametrize("shapes", ["static", "nothing"])
@pytest.mark.parametrize("name", LOOPS)
def test_derivatives(name, shapes):
    def function(rows, start):
        if name == "growing" and shapes == "nothing":
            start = pg.reshape(start, [-1])
        return LOOPS[name](rows, start)

    check_derivatives(function, ROWS, START, shapes=shapes)


def test_high_orders_through_indexing():
    x = pg.placeholder(pg.float64, [])
    n = pg.placeholder(pg.int32, [])
    factors = x * pg.ones([n])
    found = run(derivatives(repeat(n, lambda i, s: s * factors[i], 1), x, 4), {x: 1, n: 6})
    assert found == [math.perm(6, order) for order in range(5)]


@pytest.mark.parametrize("steps", [0, 1, 6])
def test_high_orders_through_the_states_that_a_scan_has_stacked(steps):
    x, ones = pg.placeholder(pg.float64, []), pg.placeholder(pg.float64, [None])
    total = pg.reduce_sum(pg.scan(lambda s, one: s * x * one, ones, x * x))
    found = run(derivatives(total, x, 4), {x: 2, ones: np.ones(steps)})
    powers = np.polynomial.Polynomial([0, 0, 0, *[1] * steps])
    assert found == [powers.deriv(order)(2) for order in range(5)]


def test_no_steps():
    rows, start = pg.placeholder(pg.float64, [None, None]), pg.placeholder(pg.float64, [None])
    stack = pg.scan(lambda s, r: s * r, rows, start)
    last = repeat(pg.shape(rows)[0], lambda i, s: s * rows[i], start)
    fetches = [stack, last, *pg.gradients([stack, last], [rows, start])]
    found = run(fetches, {rows: np.zeros((0, 2)), start: START})
    for actual, desired in zip(found, [ROWS[:0], START, ROWS[:0], np.ones(2)], strict=True):
        assert_array_equal(actual, desired, strict=True)


def test_scan_values():
    assert_allclose(pg.scan(pg.add, ROWS).eval(), np.cumsum(ROWS, 0))
    assert_array_equal(pg.scan(pg.multiply, [1, 2, 3], 2, reverse=True).eval(), [12, 12, 6])
    both = pg.scan(lambda s, r: {"sum": s["sum"] + r[0] * r[1]}, (ROWS, ROWS), {"sum": START})
    assert both["sum"].shape == (4, 2)
    assert_allclose(both["sum"].eval(), START + np.cumsum(ROWS**2, 0))


def test_nested_loop_variables():
    Pair = collections.namedtuple("Pair", ["low", "high"])

    def step(i, state):
        low, high = state["pair"]
        return i + 1, {"pair": Pair(high, low + high), "fixed": state["fixed"]}

    result = pg.while_loop(lambda i, _: i < 10, step, (0, {"fixed": 2.0, "pair": Pair(0, 1)}))
    assert run(result) == (10, {"fixed": 2, "pair": Pair(55, 89)})


def test_one_loop_variable():
    arguments = (lambda i: i < 3, lambda i: [i + 1], [0])
    assert run(pg.while_loop(*arguments)) == 3
    assert run(pg.while_loop(*arguments, return_same_structure=True)) == [3]


def test_maximum_iterations():
    limit, x = pg.placeholder(pg.int32, []), pg.constant(2.0)
    y = pg.while_loop(lambda v: v < 20, lambda v: v * x, [1.0], maximum_iterations=limit)
    fetches = derivatives(y, x, 1)
    assert [run(fetches, {limit: n}) for n in (0, 3, 99)] == [[1, 0], [8, 12], [32, 80]]
    assert pg.while_loop(lambda _: True, lambda i: i + 1, [0], maximum_iterations=4).eval() == 4


@pytest.mark.parametrize("dtype", [pg.float32, pg.float64, pg.int32])
def test_python_numbers_take_the_dtype_of_the_body(dtype):
    x = pg.constant(3, dtype)

    def step(i, a, b, time):
        return i + 1, a + x + b, b + a, time + 0.1

    result = pg.while_loop(lambda i, *_: i < 2, step, [0, 0, 0, 0])
    assert [each.dtype for each in result] == [pg.int64, dtype, dtype, pg.float64]
    assert [each.dtype for each in run(result)] == [each.dtype for each in result]
    assert run(result) == [2, 6, 3, 0.2]


def test_each_step_sees_the_assignments_of_the_last():
    total = pg.Variable(1)

    def step(i):
        with pg.control_dependencies([total.assign(total * 2)]):
            return i + 1

    steps = pg.while_loop(lambda _: total < 100, step, [0])
    with pg.Session() as session:
        session.run(total.initializer)
        assert session.run([steps, total]) == [7, 1]
        assert session.run([steps, total]) == [0, 128]


def test_training_inside_a_loop_equals_training_outside():
    def trained(inside):
        pg.reset_default_graph()
        x, optimizer = pg.Variable([1.0, -2.0]), pg.train.AdamOptimizer(0.1)

        def step(i):
            with pg.control_dependencies([optimizer.minimize(pg.reduce_sum(x**4))]):
                return i + 1

        train = pg.while_loop(lambda i: i < 5, step, [0]) if inside else step(pg.constant(0))
        with pg.Session() as session:
            session.run(pg.global_variables_initializer())
            for _ in range(1 if inside else 5):
                session.run(train)
            return session.run(x)

    assert_array_equal(trained(inside=True), trained(inside=False))


def test_draws_are_fresh_on_each_step_and_run_and_depend_on_the_seed_alone():
    def draws():
        def row(*_):
            return pg.scan(lambda *_: pg.random_normal([], seed=4), np.zeros(30), 0.0)

        return pg.scan(row, np.zeros(30), np.zeros(30))

    tensor = draws()
    with pg.Session() as session:
        first, second = session.run(tensor), session.run(tensor)
    assert len(np.unique([first, second])) == 1800
    assert abs(first.mean()) < 0.15
    assert abs(first.std() - 1) < 0.1
    assert_array_equal(run(draws()), first)


def test_derivatives_see_the_draws_that_the_value_saw():
    x = pg.constant(np.arange(1.0, 11))
    y = pg.scan(lambda _, row: row * pg.random_normal([]), x, 0.0)
    value, slope, matrix = run([y, pg.gradients(y, x)[0], pg.jacobian(y, x)])
    assert_allclose(slope * np.arange(1, 11), value)
    assert_array_equal(matrix, np.diag(slope))


def test_a_failing_step_names_its_node_and_changes_nothing():
    count = pg.Variable(0)

    def step(i, total):
        with pg.control_dependencies([count.assign_add(1)]):
            return i + 1, total + pg.gather(START, i)

    result = pg.while_loop(lambda i, _: i < 5, step, [0, 0.0], name="walk")
    with pg.Session() as session:
        session.run(count.initializer)
        with pytest.raises(IndexError, match=r"walk/getitem.*index 2"):
            session.run(result)
        assert session.run(count) == 0


def test_building_privately_leaves_no_node():
    x = pg.constant(2.0)
    with scratch():
        y = pg.scan(lambda s, r: pg.cond(r > 1, lambda: s * x, lambda: s), [1, 2, 3], 1.0)[-1]
        curvature = pg.hessian(y, x)
    assert curvature.eval() == 2
    assert [each.name for each in pg.get_default_graph().get_operations()] == [x.name]


def test_fitting_a_garch_model_reaches_the_maximum_of_the_same_likelihood_in_scipy():
    returns = columns("sp500.csv")["percent"][:400]
    first = returns.var()

    def model(omega, alpha, beta):
        later = pg.scan(lambda v, r: omega + alpha * r**2 + beta * v, returns[:-1], first)
        return dist.Normal(0.0, pg.sqrt(pg.concat([[first], later], 0)))

    def loss(theta):
        omega, alpha, beta = theta
        variance = signal.lfilter([1], [1, -beta], [first, *(omega + alpha * returns[:-1] ** 2)])
        return -stats.norm.logpdf(returns, 0, np.sqrt(variance)).sum()

    start = {"omega": 0.1, "alpha": 0.1, "beta": 0.8}
    result = pg.fit(model, returns, init={k: pg.Parameter(x, 0, 1) for k, x in start.items()})
    best = optimize.minimize(
        loss, list(start.values()), method="Nelder-Mead", bounds=[(0, 1)] * 3, tol=1e-9
    )
    assert result.converged
    assert_allclose(result.log_likelihood, -best.fun, rtol=0, atol=1e-6)


def test_a_loop_builds_in_the_graph_of_its_variables():
    with pg.Graph().as_default():
        x = pg.constant(1.0)
    assert pg.while_loop(lambda v: v < 5, lambda v: v * 2, [x]).graph is x.graph


def forever(*_):
    return True


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: pg.while_loop(forever, lambda a, b: a, [0, 1]), ValueError, "structure"),
        (lambda: pg.while_loop(forever, lambda a: None, [0]), TypeError, "None"),
        (lambda: pg.while_loop(forever, lambda a: a + START, [0.0]), ValueError, r"shape \(2,\)"),
        (lambda: pg.while_loop(forever, lambda a: a / 2, [np.int32(1)]), TypeError, "pg.cast"),
        (lambda: pg.while_loop(forever, lambda a: 0.5, [np.int32(1)]), ValueError, "0.5"),
        (lambda: pg.while_loop(forever, forever, []), ValueError, "empty"),
        (lambda: pg.while_loop(pg.abs, pg.abs, [1.0]), TypeError, "must be a bool"),
        (lambda: pg.while_loop(forever, pg.abs, [START], [[3]]), ValueError, "invariant"),
        (lambda: pg.while_loop(forever, pg.abs, [1], maximum_iterations=-1), ValueError, "-1"),
        (lambda: pg.while_loop(forever, pg.abs, [1], maximum_iterations=2.5), ValueError, "2.5"),
        (
            lambda: pg.while_loop(lambda _: pg.Variable(0).assign(1) > 0, pg.abs, [1]),
            ValueError,
            "Assign in body",
        ),
        (lambda: pg.scan(pg.add, 1.0), ValueError, "rows"),
        (lambda: pg.scan(pg.add, (ROWS, START)), ValueError, "equally many rows"),
        (lambda: pg.scan(pg.add, np.zeros(0)), IndexError, "no first row.*initializer"),
    ],
)
def test_errors_while_building(build, error, words):
    with pytest.raises(error, match=words):
        build()


def test_errors_while_running():
    x = pg.placeholder(pg.float64, [None])
    with pytest.raises(ValueError, match="equally many rows"):
        pg.scan(lambda s, r: s + r[0], (x, START), 0.0).eval({x: [1, 2, 3]})
    with pytest.raises(ValueError, match=r"from \(3,\) to \(2,\)"):
        pg.scan(lambda s, _: s[1:], START, x).eval({x: [1, 2, 3]})
    with pytest.raises(ValueError, match=r"shape \(3,\), but must have shape \(2,\)"):
        repeat(1, lambda *_: x, START).eval({x: [1, 2, 3]})


def test_a_loop_variable_that_leaks_cannot_be_run():
    leaked = []
    repeat(2, lambda _, s: leaked.append(s + 1) or s, 1.0)
    with pytest.raises(ValueError, match="used outside it"):
        leaked[0].eval()
