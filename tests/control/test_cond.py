import numpy as np
import pytest
from numpy.testing import assert_array_equal

import probgraph as pg
from tests.support import check_derivatives, run


@pytest.fixture
def flag():
    return pg.placeholder(pg.bool, [])


@pytest.fixture
def session():
    with pg.Session() as opened:
        yield opened


@pytest.mark.parametrize("shapes", ["static", "rank", "nothing"])
@pytest.mark.parametrize("sign", [1, -1])
def test_derivatives_of_nested_branches(sign, shapes):
    def function(a, b):
        def inner():
            return pg.cond(b[0] > 0, lambda: pg.sin(a) * b[1], lambda: a * a)

        return pg.cond(a[0] > 0, inner, lambda: pg.exp(a) + pg.reduce_sum(b**3))

    check_derivatives(function, [0.7 * sign, 0.2], [0.3, -1.2, 2.0], shapes=shapes)


def test_the_other_branch_cannot_poison_a_derivative_of_any_order():
    x = pg.placeholder(pg.float64, [])
    ys = [pg.cond(x > 0, lambda: pg.check_numerics(pg.sqrt(x), "root"), lambda: x**3)]
    for _ in range(4):
        ys += pg.gradients(ys[-1], x)
    assert run(ys, {x: -2}) == [-8, 12, -12, 6, 0]


def test_no_dependence_gives_none(flag):
    x, y = pg.constant(1.0), pg.constant(2.0)
    first, _ = pg.cond(flag, lambda: (x, y), lambda: (2 * x, 2 * y))
    assert pg.gradients(first, y) == [None]


def test_structures_and_python_numbers(flag):
    x = pg.constant([1, 2], pg.float32)
    result = pg.cond(
        flag,
        lambda: {"a": x, "b": (1, x[0]), "c": None},
        lambda: {"c": None, "b": [2.5, 0], "a": x[:1]},
    )
    assert result.pop("c") is None
    assert (result["a"].shape, result["b"][1].dtype) == ((None,), pg.float32)
    assert run(result["b"], {flag: True}) == (1, 1)
    assert run(result["b"], {flag: False}) == (2.5, 0)
    assert_array_equal(run(result["a"], {flag: False}), [1])


def test_a_plain_predicate_gives_a_tensor():
    assert pg.cond(False, lambda: 1.0, lambda: 2.0).eval() == 2


def test_only_the_taken_branch_assigns(flag, session):
    a, b = pg.Variable(0), pg.Variable(0)
    step = pg.cond(flag, lambda: a.assign_add(1), lambda: b.assign_add(10))
    session.run(pg.global_variables_initializer())
    assert [session.run(step, {flag: each}) for each in (True, True, False)] == [1, 2, 10]
    assert session.run([a, b]) == [2, 10]


def test_only_the_taken_branch_asserts_and_a_failure_changes_nothing(flag, session):
    count = pg.Variable(0)

    def refuse():
        with pg.control_dependencies([count.assign_add(1), pg.Assert(~flag, ["taken"])]):
            return pg.identity(count)

    result = pg.cond(flag, refuse, lambda: count - 1)
    session.run(count.initializer)
    assert session.run(result, {flag: False}) == -1
    with pytest.raises(ValueError, match="assertion failed: taken"):
        session.run(result, {flag: True})
    assert session.run(count) == 0


def test_a_branch_of_plain_values_still_has_its_effects(flag, session):
    def ending_in(effect):
        with pg.control_dependencies([effect]):
            return pg.constant(1.0)

    result = pg.cond(
        flag,
        lambda: ending_in(pg.Variable(pg.constant(0), name="count").assign_add(1)),
        lambda: ending_in(pg.Assert(False, ["taken"])),
    )
    session.run(pg.global_variables_initializer())
    assert session.run(result, {flag: True}) == session.run("cond/count") == 1
    with pytest.raises(ValueError, match="taken"):
        session.run(result, {flag: False})


def test_ordered_assignments_in_a_branch(flag, session):
    a, b = pg.Variable(1.0), pg.Variable(0.0)

    def both():
        with pg.control_dependencies([a.assign(a * 3)]):
            copied = b.assign(a + 1)
        with pg.control_dependencies([copied]):
            return pg.group(a.assign(a * b))

    step = pg.cond(flag, both, pg.no_op)
    with pg.control_dependencies([step]):
        after = a + b
    session.run(pg.global_variables_initializer())
    assert session.run([step, after], {flag: False}) == [None, 1]
    assert session.run([step, after, a], {flag: True}) == [None, 16, 1]


def test_reads_follow_assignments_made_outside(flag):
    v = pg.Variable(1.0)
    store = v.assign(5.0)

    def waiting():
        with pg.control_dependencies([store]):
            return v * 1

    inside = pg.cond(flag, waiting, lambda: 0.0)
    unordered = pg.cond(store > 0, lambda: v * 1, lambda: 0.0)
    with pg.control_dependencies([store]):
        around = pg.cond(flag, lambda: v * 1, lambda: 0.0)
    assert run([inside, around, unordered], {flag: True}) == [5, 5, 1]


def test_unordered_assignments_in_a_branch_raise(flag):
    v = pg.Variable(1.0, name="v")
    with pytest.raises(ValueError, match="both assign to Variable 'v'"):
        pg.cond(flag, lambda: v.assign(1) + v.assign(2), lambda: 0.0)


def test_a_gradient_sees_the_draw_that_the_value_saw(flag, session):
    x = pg.constant(2.0)
    y = pg.cond(flag, lambda: x * pg.random_normal([], seed=1), lambda: x)
    (slope,) = pg.gradients(y, x)
    value, first = session.run([y, slope], {flag: True})
    assert value == 2 * first
    assert first == run(pg.random_normal([], seed=1))
    assert len({first, *(session.run(slope, {flag: True}) for _ in range(2))}) == 3


def test_an_optimizer_inside_a_branch(flag, session):
    x = pg.Variable(1.0)
    step = pg.cond(flag, lambda: pg.train.MomentumOptimizer(0.25, 0.5).minimize(x * x), pg.no_op)
    session.run(pg.global_variables_initializer())
    for each in (True, False, True):
        session.run(step, {flag: each})
    assert session.run(x) == 0.5 - 0.25 * (0.5 * 2 + 1)


@pytest.mark.parametrize(
    ("true_fn", "false_fn", "error", "words"),
    [
        (lambda: (1, 2), lambda: (1, 2, 3), ValueError, "sequence of 3 in the place of a seq"),
        (lambda: {"a": 1}, lambda: {"b": 1}, ValueError, "keys"),
        (lambda: 1, lambda: [1, 2], ValueError, "same structure"),
        (lambda: None, lambda: 1, ValueError, "same structure"),
        (lambda: pg.constant(1), lambda: pg.constant(1.0), TypeError, "int64.*float64.*pg.cast"),
        (1.0, lambda: 1.0, TypeError, "true_fn must be a function"),
    ],
)
def test_mismatched_branches(flag, true_fn, false_fn, error, words):
    with pytest.raises(error, match=words):
        pg.cond(flag, true_fn, false_fn)


def test_bad_predicates():
    with pytest.raises(TypeError, match="must be a bool"):
        pg.cond(pg.constant(1.0), lambda: 1, lambda: 2)
    with pytest.raises(ValueError, match=r"shape \(2,\).*pg.where"):
        pg.cond(np.array([True, False]), lambda: 1, lambda: 2)
    unknown = pg.placeholder(pg.bool)
    with pytest.raises(ValueError, match=r"'cond.*ambiguous"):
        pg.cond(unknown, lambda: 1, lambda: 2).eval({unknown: [True, False]})


def test_a_tensor_that_leaks_out_of_a_branch_cannot_be_run(flag):
    x, leaked = pg.constant(1.0), []
    pg.cond(flag, lambda: leaked.append(x + 1) or x, lambda: x)
    with pytest.raises(ValueError, match=r"cond/.*used outside it\. Return it"):
        run(leaked[0] * 2, {flag: True})
