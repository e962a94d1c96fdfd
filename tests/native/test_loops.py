"""Loops as machine code, against the same loops in Python."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph import distributions as dist
from probgraph.graph import flatten
from probgraph.native import bodies
from tests.core.op_table import TABLE
from tests.support import ROOT, run

rng = np.random.default_rng(0)
ENTRIES = [each for each in TABLE if each.name != "cast"]  # That one goes through long double.
SERIES, SYMBOLS = rng.normal(size=1500), rng.integers(-3, 3, size=40)


@pytest.fixture
def handed_back(monkeypatch):
    """The ops that machine code leaves to Python."""
    names, hand_back = [], bodies.Writer._in_python

    def noted(writer, node, inputs):
        names.append(node.op.name)
        return hand_back(writer, node, inputs)

    monkeypatch.setattr(bodies.Writer, "_in_python", noted)
    return names


@pytest.fixture
def agree(backend, native_calls, monkeypatch):
    """Holds fetches to their values in Python, and requires that no loop runs there in full."""

    def check(fetches, feed_dict=None):
        backend("numpy")
        expected = run(fetches, feed_dict)
        assert not native_calls
        backend("native")
        write, refusals = bodies.Writer.__init__, []

        def noted(*arguments):
            refusals.append(None)
            write(*arguments)
            refusals.pop()

        monkeypatch.setattr(bodies.Writer, "__init__", noted)
        for mine, theirs in zip(flatten(run(fetches, feed_dict)), flatten(expected), strict=True):
            assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
            assert_allclose(mine, theirs, rtol=1e-5 if mine.itemsize < 8 else 1e-11, atol=1e-13)
        assert set(native_calls) == {True}
        assert not refusals

    return check


def garch(theta):
    variances = pg.scan(lambda v, r: theta[0] + theta[1] * r**2 + theta[2] * v, SERIES[:40], 1.0)
    return pg.reduce_sum(pg.log(variances))


def hidden_markov(theta):
    moves = pg.nn.softmax(pg.reshape(pg.concat([theta, theta[:1]]), [2, 2]))

    def step(before, x):
        emitted = dist.Normal(theta[:2], pg.exp(theta[2])).log_prob(x)
        return pg.reduce_logsumexp(before[:, None] + pg.log(moves), 0) + emitted

    return pg.reduce_logsumexp(pg.scan(step, SERIES[:40], np.zeros(2))[-1])


def looked_up_emissions(theta):
    table = theta[:2, None] * theta + 1

    def step(shares, symbol):
        joint = (shares @ table[:, :2]) * table[:, symbol] * pg.exp(theta)[symbol]
        return joint / pg.reduce_sum(joint)

    return pg.reduce_sum(pg.scan(step, SYMBOLS, np.full(2, 0.5), reverse=True)[:, 0])


def arma(theta):
    def step(state, x):
        past, error = state
        return pg.concat([x[None], past[:-1]]), x - theta[:2] @ past - theta[2] * error

    return pg.reduce_sum(pg.scan(step, SERIES[:40], (np.zeros(2), 0.0))[1] ** 2)


def kalman_with_gaps(theta):
    moves = np.array([[1.0, 1], [0, 1]])

    def step(state, x):
        mean, spread = moves @ state[0], moves @ state[1] @ moves.T + np.eye(2) * theta[:2]
        error, variance = x - mean[0], spread[0, 0] + theta[2]
        gain = spread[0] / variance
        updated = mean + gain * error, spread - gain[:, None] * spread[0], error**2 / variance
        return pg.cond(pg.is_nan(x), lambda: (mean, spread, 0.0), lambda: updated)

    series = np.where(SYMBOLS, SERIES[:40], np.nan)
    return pg.reduce_sum(pg.scan(step, series, (np.zeros(2), np.eye(2), 0.0))[2])


def indexing_while(theta):
    scaled = theta[0] * SERIES

    def step(i, total):
        return i + 7, theta[1] * total + pg.tanh(scaled[i] * theta[2]) * pg.gather(SERIES, -i)

    return pg.while_loop(lambda i, _: i < 300, step, [0, 0.0])[1]


def branching(theta):
    shrunk = pg.function(lambda v, by: v * by + 1)

    def step(v, x):
        return pg.cond(x > 0, lambda: shrunk(v, theta[0]), lambda: theta[1] * v - theta[2] * x)

    return pg.reduce_sum(pg.scan(step, SERIES[:40], 1.0) ** 2)


def nested(theta):
    def step(v, row):
        return pg.reduce_mean(pg.scan(lambda w, x: pg.sin(w * x[0]) + x[1], (theta, row), v))

    return pg.scan(step, SERIES[:30].reshape(10, 3), 1.0)[-1]


@pytest.mark.parametrize(
    "model",
    [
        garch,
        arma,
        kalman_with_gaps,
        hidden_markov,
        looked_up_emissions,
        indexing_while,
        branching,
        nested,
    ],
)
def test_a_recursion_and_two_of_its_derivatives(model, agree, handed_back):
    theta = pg.placeholder(pg.float64, [3])
    value = model(theta)
    (gradient,) = pg.gradients(value, theta)
    curvature = pg.gradients(pg.reduce_sum(gradient * [1.0, -2.0, 0.5]), theta)
    agree([value, gradient, curvature], {theta: [0.3, 0.2, 0.6]})
    assert not handed_back


def test_an_infinite_slope_on_a_side_not_taken_leaves_a_gradient_finite(backend, native_calls):
    backend("native")
    x = pg.placeholder(pg.float64, [])
    states = pg.scan(lambda s, row: s + pg.where(row > 0, pg.sqrt(row * x), 0), [1.0, 0, 4], 0.0)
    assert run(pg.gradients(states[-1], x), {x: 1}) == [1.5]
    assert set(native_calls) == {True}


def test_shapes_that_only_a_run_knows(agree):
    start, rows = pg.placeholder(pg.float64), pg.placeholder(pg.float64)
    states = pg.scan(lambda v, x: pg.sin(v) * x + v[::-1], rows, start)
    feeds = {start: [1.0, 2.0], rows: np.asfortranarray(SERIES[:20].reshape(10, 2))}
    agree([states, pg.gradients(states, [start, rows])], feeds)


@pytest.mark.parametrize("entries", [ENTRIES[start::4] for start in range(4)])
def test_every_op_in_a_body(entries, agree):
    arguments = [[pg.constant(np.stack([x, x])) for x in each.arguments] for each in entries]

    def step(rows):
        return [each.function(*row) for each, row in zip(entries, rows, strict=True)]

    found = flatten(step([[x[0] for x in each] for each in arguments]))
    fixed = [at for at, x in enumerate(found) if None not in x.shape]
    assert len(fixed) > 20
    agree(pg.map_fn(lambda rows: [flatten(step(rows))[at] for at in fixed], arguments))


def test_a_step_without_a_native_form_is_handed_back(agree, handed_back):
    def step(p, x):
        return np.linalg.inv(p + np.eye(2)) * (1 + x * x)

    agree(pg.scan(step, SERIES[:20], np.eye(2)))
    assert len(handed_back) == 1


def test_a_step_may_take_one_input_for_its_value_and_for_its_shape(agree):
    rows = SERIES[:12].reshape(3, 4)
    unsorted = pg.map_fn(lambda v: pg.gradients(pg.sort(v), v, v)[0], rows)
    agree(unsorted)
    assert_array_equal(unsorted.eval(), np.take_along_axis(rows, rows.argsort().argsort(), 1))


def test_integers_wrap_as_in_numpy(agree):
    products = pg.scan(lambda product, x: product * x + 1, np.full(80, 7), 1)
    narrowed = pg.map_fn(lambda x: [pg.cast(x, t) for t in ("i1", "i2")], [300.7, -7e4, 5.5])
    exact = pg.cast(products % 1000, float)  # The comparison would not see the last digits.
    agree([exact, narrowed])


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8"])
def test_a_number_that_fits_no_integer_is_cast_as_by_numpy(dtype, backend, native_calls):
    numbers = np.array([np.nan, np.inf, -np.inf, 1e300, -1e300, 2.0**63, -(2.0**63), 2.0**31])
    backend("native")
    with np.errstate(invalid="ignore"):
        found = pg.map_fn(lambda x: pg.cast(x, dtype), numbers).eval()
        # One at a time, as in a step: on Arm, NumPy casts a long array in another way.
        assert_array_equal(found, [x.astype(dtype) for x in numbers])
    assert native_calls == [True]


def test_a_limit_beyond_int64(agree):
    most = np.uint64(2**64 - 1)
    agree(pg.while_loop(lambda i: i < 9, lambda i: i + 1, [0], maximum_iterations=most))


def test_a_branch_that_is_never_taken_may_fail(backend):
    @pg.elementwise(dtype=lambda dtype: dtype)
    def broken(x):
        raise RuntimeError

    backend("native")
    kept = pg.map_fn(lambda x: pg.cond(x > 99, lambda: broken(pg.constant(1.0)), lambda: x), SERIES)
    assert_array_equal(kept.eval(), SERIES)


def test_the_result_of_an_op_that_breaks_its_shape_rule_is_not_broadcast(backend):
    first = pg.op(shape=lambda shape: shape)(lambda x: x[:1])
    backend("native")
    assert_array_equal(pg.map_fn(lambda row: first(row).sum(), np.ones((2, 3))).eval(), [1, 1])


def test_variables_draws_and_float32(agree):
    total = pg.Variable(np.float32(0))

    def step(i):
        with pg.control_dependencies(
            [total.assign_add(pg.cast(pg.random_normal([], seed=1), "f4"))]
        ):
            return i + 1

    with pg.control_dependencies([pg.while_loop(lambda i: i < 9, step, [0])]):
        after = pg.exp(total)
    agree(after)


def test_the_gradient_of_a_while_loop_longer_than_its_first_stack(agree):
    x = pg.placeholder(pg.float64, ())
    agree(pg.gradients(pg.while_loop(lambda v: v < 2, lambda v: v * x, [1.0]), x), {x: 1.00015})


def test_a_while_loop_inside_a_map(agree, handed_back):
    def halvings(rate):
        return pg.while_loop(lambda n: (1 - rate) ** n > 0.5, lambda n: n + 1, [0])

    agree(pg.map_fn(halvings, [0.5, 0.1, 0.001]))
    assert not handed_back


def test_a_jacobian_is_a_loop_over_loops(agree):
    x = pg.constant(SERIES[:5])
    agree(pg.jacobian(pg.scan(lambda v, row: pg.sin(v * row) + row, x, 1.0), x))


def test_a_state_that_grows_stays_in_python(backend, native_calls):
    backend("native")
    grown = pg.while_loop(
        lambda v: pg.size(v) < 9, lambda v: pg.concat([v, v]), [np.ones(1)], [(None,)]
    )
    assert_array_equal(grown.eval(), np.ones(16))
    assert not native_calls


@pytest.mark.parametrize("index", [1500, -1501, 2**62, -np.inf, 1e300])
@pytest.mark.parametrize("size", [3, 1500])
def test_an_index_out_of_range_is_an_error(index, size, backend, native_calls):
    backend("native")
    table = pg.constant(SERIES[:size])
    with pytest.raises(IndexError, match="out of bounds"):
        pg.map_fn(lambda i: table[pg.cast(i, int)], [0.0, 1.0, index]).eval()
    assert native_calls == [False]


def test_an_error_in_a_step_names_its_node(backend, texts):
    backend("native")
    with pytest.raises(ValueError, match=r"check_numerics.*lost: 1 of 1 values"):
        pg.map_fn(lambda x: pg.check_numerics(pg.log(x), "lost"), [1.0, 2.0, -1.0]).eval()
    assert texts


def test_shapes_that_clash_are_an_error(backend):
    backend("native")
    rows, matrix = pg.placeholder(pg.float64), pg.placeholder(pg.float64)
    with pytest.raises(ValueError, match="matmul"):
        pg.map_fn(lambda x: x @ matrix, rows).eval({rows: np.ones((5, 1)), matrix: np.ones((3, 2))})


ENDLESS = """
import os, signal, threading, probgraph as pg
from probgraph.native import machine

def call(code, table, call=machine.Code.__call__):
    threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
    return call(code, table)

machine.Code.__call__ = call
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    pg.map_fn(lambda x: pg.while_loop(lambda v: v > 0, lambda v: v + 1, [x]), [0.0, 1.0]).eval()
except KeyboardInterrupt:
    print("stopped")
"""


def test_ctrl_c_stops_an_endless_loop(backend):
    """It is sent by a thread, so the loop must also let that run."""
    backend("native")
    command = [sys.executable, "-c", ENDLESS]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert done.stdout == "stopped\n", done.stderr


def test_threads_share_a_plan(backend):
    backend("native")
    x = pg.placeholder(pg.float64, ())
    last = pg.scan(lambda v, _: pg.check_numerics(v + x, "lost"), np.zeros(20_000), 0.0)[-1]
    session = pg.Session()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda at: session.run(last, {x: at}), [1, 2, 3])) == [2e4, 4e4, 6e4]
