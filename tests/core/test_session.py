"""Running: fetches, feeds, state, order, atomicity, random streams and threads."""

import collections
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import probgraph as pg
from tests.support import run


@pytest.fixture
def session():
    with pg.Session() as opened:
        yield opened


def test_fetches_nest_and_only_what_they_need_is_computed(session):
    x, plain = pg.constant(1.0, name="x"), np.arange(3)
    pg.placeholder(pg.float64)
    Pair = collections.namedtuple("Pair", ["a", "b"])
    found = session.run({"pair": Pair(x, [x + 1, ("x",)]), "none": pg.no_op(), "plain": plain})
    assert found.pop("plain") is plain
    assert found == {"pair": Pair(1, [2, (1,)]), "none": None}


def test_any_tensor_can_be_fed_for_one_run(session):
    v, c = pg.Variable(1.0), pg.constant(10.0)
    middle = pg.placeholder(pg.float64) * 2
    total = v + c + middle
    assert session.run(total, {v: 2, c: 20, middle: 200}) == 222
    v.initializer.run()
    assert total.eval({v: 2, middle: 0}) == 12
    assert total.eval({middle: 0}) == 11


@pytest.mark.parametrize(
    ("feed", "error", "words"),
    [
        (None, ValueError, "'counts'.*feed_dict"),
        ([1, 2], ValueError, r"'counts' must have shape \(3,\).*\(2,\).*Reshape"),
        ([1, 1.5, 2], ValueError, "'counts' must be int32.*1.5.*Round or cast"),
        ([1, np.nan, 2], ValueError, "'counts'.*nan"),
        ([1, 2**40, 2], ValueError, "'counts'.*wider dtype"),
        (["1", "2", "3"], TypeError, "'counts' must be real numbers"),
        (np.ma.masked_equal([1, 2, 3], 2), ValueError, "'counts' has masked"),
    ],
)
def test_bad_feeds_name_the_node_and_the_cure(feed, error, words):
    x = pg.placeholder(pg.int32, [3], name="counts")
    with pytest.raises(error, match=words):
        (x + 1).eval(None if feed is None else {x: feed})


def test_other_errors_name_the_node_and_the_cure(session):
    with pytest.raises(RuntimeError, match=r"'v'.*global_variables_initializer"):
        session.run(pg.Variable(1.0, name="v") + 1)
    index = pg.placeholder(pg.int64, [])
    with pytest.raises(IndexError, match=r"'pick'.*index 5"):
        session.run(pg.gather([1, 2], index, name="pick"), {index: 5})
    session.close()
    with pytest.raises(RuntimeError, match=r"closed.*'late'.*new pg\.Session"):
        session.run(pg.constant(1, name="late"))


def test_names_never_enter_the_generated_code():
    x = pg.placeholder(pg.float64, name="x'); raise SystemExit #\n{0}")
    assert pg.exp(x, name='"""').eval({x: 0}) == 1


def test_values_belong_to_a_session():
    v, first, second = pg.Variable(0), pg.Session(), pg.Session()
    for each in (first, second):
        each.run(v.initializer)
    first.run(v.assign_add(5))
    assert [first.run(v), second.run(v)] == [5, 0]


def test_a_variable_may_start_from_another():
    a = pg.Variable(pg.random_normal([2]))
    first, second = run([a, pg.Variable(a * 2)])
    assert_array_equal(second, 2 * first)


def test_nothing_aliases_the_state_a_feed_or_a_constant(session):
    source, x = np.zeros(2), pg.placeholder(pg.float64, [2])
    v, c = pg.Variable(source), pg.constant(source)
    store = v.assign(x)
    fetched = [session.run(store, {x: source}), *session.run([v, v[:], c, c, x], {x: source})]
    for index, each in enumerate([source, *fetched]):
        assert not each.any()
        each += index + 1
    assert_array_equal(session.run([v, c]), np.zeros((2, 2)))


def test_reads_see_the_start_of_the_run_unless_ordered(session):
    a, b = pg.Variable(1), pg.Variable(2)
    swap = [a.assign(b), b.assign(a)]
    with pg.control_dependencies(swap):
        after = 10 * a + b
        with pg.control_dependencies(None):
            before = 10 * a + b
    session.run(pg.global_variables_initializer())
    assert session.run([after, before, a]) == [21, 12, 1]


def test_a_constant_waits_like_any_other_node(session):
    count = pg.Variable(0)
    with pg.control_dependencies([count.assign_add(1)]):
        one = pg.constant(1.0)
    session.run(count.initializer)
    assert session.run(one + 1) == 2
    assert session.run(count) == 1


def test_assignments_must_be_ordered(session):
    v = pg.Variable([0.0, 0.0], name="v")
    first, second = v.assign([1, 2], name="first"), v.assign_add(1, name="second")
    with pg.control_dependencies([first]):
        third = pg.scatter_add(v, [1, 1], [10, 100])
    session.run(v.initializer)
    with pytest.raises(ValueError, match=r"'first' and 'second'.*'v'.*control_dependencies"):
        session.run([first, second])
    assert_array_equal(session.run(third), [1, 112])


@pytest.mark.parametrize(
    ("value", "error", "words"),
    [(1.5, ValueError, "1.5"), ([1, 2], ValueError, "shape"), ("1", TypeError, "real")],
)
def test_an_assignment_cannot_change_dtype_or_shape(value, error, words):
    with pytest.raises(error, match=f"'v'.*{words}"):
        pg.Variable(0, name="v").assign(value)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_run_that_fails_or_is_interrupted_changes_nothing(session, error):
    @pg.elementwise(dtype=lambda dtype: dtype)
    def stop(x):
        raise error

    v, draw = pg.Variable(0.0), pg.random_normal([], seed=1)
    session.run(v.initializer)
    with pytest.raises(error):
        session.run(stop(v.assign(draw)))
    assert session.run([v, draw]) == [0, pg.Session().run(draw)]


def test_checks():
    x = pg.placeholder(pg.float64)
    with pg.control_dependencies([pg.Assert(x >= 0, ["x is", x])]):
        y = pg.check_numerics(pg.log(x), "log")
    assert y.eval({x: 1}) == 0
    with pytest.raises(ValueError, match=r"x is -1\."):
        y.eval({x: -1})
    with pytest.raises(ValueError, match=r"log: 1 of 2 values.*-inf"):
        y.eval({x: [1, 0]})


def test_a_stream_depends_on_its_seed_alone(session):
    draw = pg.random_normal([3], seed=7)
    first, second = session.run(draw), session.run(draw)
    assert not np.isin(first, second).any()
    with pg.Session(pg.Graph()) as other:
        unrelated, again = pg.random_normal([3]), pg.random_normal([3], seed=7)
        other.run(unrelated)
        assert_array_equal([other.run([again, unrelated])[0] for _ in range(2)], [first, second])


def test_draws_have_their_laws():
    n = pg.placeholder(pg.int32, [])
    normal, uniform, dice = run(
        [
            pg.random_normal([n], 2, 3, pg.float32, seed=1),
            pg.random_uniform([n], -1, 3, seed=np.random.default_rng(2)),
            pg.random_uniform([n], -100, 100, pg.int8, seed=3),
        ],
        {n: 5000},
    )
    assert (normal.dtype, dice.dtype) == (pg.float32, pg.int8)
    assert stats.kstest(normal, stats.norm(2, 3).cdf).pvalue > 0.01
    assert stats.kstest(uniform, stats.uniform(-1, 4).cdf).pvalue > 0.01
    assert_array_equal(np.unique(dice), np.arange(-100, 100))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: pg.random_normal([2], stddev=-1), "stddev"),
        (lambda: pg.random_normal([-2]), "negative"),
        (lambda: pg.random_normal([2], seed=-1), "seed"),
        (lambda: pg.random_uniform([2], 3, 3, pg.int32), "below maxval"),
        (lambda: pg.random_uniform([2], dtype=pg.int32), "need maxval"),
    ],
)
def test_bad_arguments_of_draws(build, words):
    with pytest.raises(ValueError, match=words):
        build()


def test_eight_threads_share_a_graph_and_a_session(session):
    x, count = pg.placeholder(pg.float64, []), pg.Variable(0)
    tick, square = count.assign_add(1), pg.function(lambda v: v * v)
    session.run(count.initializer)

    def work(k):
        with x.graph.name_scope("worker"):
            y = pg.scan(lambda s, row: s + row * square(x), np.arange(k + 1), x)[-1]
            (slope,) = pg.gradients(y, x)
        return slope.name, [session.run([slope, tick], {x: i})[0] for i in range(20)]

    with ThreadPoolExecutor(8) as pool:
        names, slopes = zip(*pool.map(work, range(16)), strict=True)
    assert list(slopes) == [[1 + k * (k + 1) * i for i in range(20)] for k in range(16)]
    assert len(set(names)) == 16
    assert session.run(count) == 320


def test_each_thread_has_its_own_default_graph():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(pg.get_default_graph).result() is not pg.get_default_graph()
