"""Graph functions and optimizers, given odd input, answer as plain NumPy does or refuse.

With the tables of the ops and of `pg.special`, that covers every public function of the graph.
"""

import inspect
import itertools
import tempfile
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph.graph import flatten, topological_order
from tests.core.op_table import OTHER, POSITIVE, REAL, Entry
from tests.core.test_odd_input import ENTRIES as OPS
from tests.odd_input import NOT_REAL, ODD, SAME_VALUES, attempt, variants
from tests.robustness.test_functions import ENTRIES as FUNCTIONS
from tests.support import run
from tests.train.test_optimizers import RULES, after


def floats(x):
    return pg.cast(pg.constant(x), float)


def shaped(x, like):
    if np.shape(x) != np.shape(like):
        raise ValueError
    return x


def derivative(name, oracle, *directions):
    """Of sin(x), which each oracle is given with the directions."""

    def function(x, *directions):
        x = floats(x)
        found = getattr(pg, name)(pg.sin(x), x, *([v] for v in directions))
        return found[0] if isinstance(found, list) else found

    return Entry(name, oracle, (REAL, *directions), function)


def along(slope):
    return lambda x, v: slope(x) * np.broadcast_to(v, x.shape)


def on_the_diagonal(values):
    return np.diag(values.ravel()).reshape(values.shape * 2)


def assignment(name, oracle):
    return Entry(name, oracle, (REAL, OTHER), lambda x, y: getattr(pg, name)(variable(x), y))


def variable(x):
    return pg.Variable(x, dtype=float)


def method(name, *options):
    def call(x):
        found = getattr(x, name)
        return found(*options) if callable(found) else found

    return Entry(f"Tensor.{name}", call, (REAL,), lambda x: call(floats(x)))


def fed(x):
    placeholder = pg.placeholder(pg.float64, (None, 3))
    return pg.Session().run(placeholder, {placeholder: x})


def restored(x):
    saved, saver, first, second = variable(x), pg.train.Saver(), pg.Session(), pg.Session()
    first.run(saved.initializer)
    with tempfile.TemporaryDirectory() as folder:
        saver.restore(second, saver.save(first, f"{folder}/model"))
    pg.reset_default_graph()
    return second.run(saved)


def asserted(x):
    with pg.control_dependencies([pg.Assert(floats(x) > 0, ["x is", x])]):
        return pg.constant(1.0)


def positive(x):
    if not np.all(x > 0):
        raise ValueError
    return 1.0


def steered(x, slope):
    x = floats(x)
    return pg.gradients(pg.custom_gradient(lambda x: (x, lambda g: g * slope))(x), x)[0]


def step(rule):
    """One step from x, with the gradient g."""
    name = type(RULES[rule](0.1)).__name__

    def function(x, g, rate):
        x = variable(x)
        return after([RULES[rule](rate).apply_gradients([(g, x)])], x)

    def oracle(x, g, rate):
        return rule(x, shaped(g, x), [0, 0], 1, shaped(rate, positive(np.isfinite(rate) * rate)))[0]

    return Entry(name, oracle, (REAL, OTHER, 0.75), function)


def added_twice_to_row_1(x, y):
    total = x.copy()
    np.add.at(total, [1, 1], y)
    return total


def reversed_(x):
    return np.flip(x)


def scanned(rows, first):
    states = itertools.accumulate(rows, lambda a, x: shaped(a / 2 + x, a), initial=first)
    shaped(first + np.zeros(rows.shape[1:]), first)
    return np.reshape(list(states)[1:], (len(rows), *first.shape))


def drawn(name, oracle):
    """In terms of the standard draws from the same seed."""

    def draw(*parameters):
        return getattr(pg, name)([2, 3], *parameters, seed=0)

    return Entry(name, lambda *x: oracle(draw().eval(), *x), (-POSITIVE, POSITIVE), draw)


def normal(z, mean, stddev):
    return shaped(mean + z * stddev * positive(stddev + 1e-9), z)


def uniform(u, low, high):
    return shaped(low + u * (high - low) * positive(low <= high), u)


ENTRIES = [
    *(
        Entry(name, np.positive, (REAL,), getattr(pg, name))
        for name in ("constant", "convert_to_tensor", "Variable")
    ),
    Entry("placeholder", lambda x: shaped(x, np.zeros((len(x), 3))), (REAL,), fed),
    Entry(
        "placeholder_with_default",
        lambda x: shaped(x, np.zeros((len(x), 3))),
        (REAL,),
        lambda x: pg.placeholder_with_default(x, (None, 3)),
    ),
    Entry("Saver", np.positive, (REAL,), restored),
    Entry("Assert", positive, (POSITIVE,), asserted),
    assignment("assign", lambda x, y: shaped(y, x)),
    assignment("assign_add", lambda x, y: shaped(x + y, x)),
    assignment("assign_sub", lambda x, y: shaped(x - y, x)),
    Entry(
        "scatter_add",
        added_twice_to_row_1,
        (REAL, OTHER[0]),
        lambda x, y: pg.scatter_add(variable(x), [1, 1], y),
    ),
    drawn("random_normal", normal),
    drawn("random_uniform", uniform),
    derivative("gradients", along(np.cos), OTHER),
    derivative("fwd_gradients", along(np.cos), OTHER),
    derivative("hessian_vector_product", along(lambda x: -np.sin(x)), OTHER),
    derivative("jacobian", lambda x: on_the_diagonal(np.cos(x))),
    derivative("hessian", lambda x: on_the_diagonal(-np.sin(x))),
    Entry("custom_gradient", lambda x: np.full(x.shape, 3.0), (REAL,), lambda x: steered(x, 3)),
    Entry("elementwise", np.cbrt, (REAL,), lambda x: pg.elementwise(np.cbrt)(floats(x))),
    Entry("op", np.flip, (REAL,), lambda x: pg.op(shape=lambda s: s)(reversed_)(floats(x))),
    Entry("function", np.add, (REAL, OTHER), pg.function(lambda x, y: pg.add(x, y))),
    Entry(
        "cond",
        lambda x, y: x if x.sum() > 0 else y,
        (REAL, OTHER),
        lambda x, y: pg.cond(floats(x).sum() > 0, lambda: floats(x), lambda: floats(y)),
    ),
    Entry(
        "while_loop",
        lambda x, y: shaped(x + y + y, x),
        (REAL, OTHER),
        lambda x, y: pg.while_loop(
            lambda i, _: i < 2, lambda i, x: (i + 1, pg.add(x, y)), [0, floats(x)]
        )[1],
    ),
    Entry(
        "scan",
        scanned,
        (REAL, OTHER[0]),
        lambda rows, first: pg.scan(lambda a, x: a / 2 + x, pg.constant(rows), floats(first)),
    ),
    Entry(
        "map_fn",
        lambda rows: np.sin(rows[:]),
        (REAL,),
        lambda rows: pg.map_fn(lambda x: pg.sin(pg.cast(x, float)), pg.constant(rows)),
    ),
    *map(method, ["copy", "cumprod", "size", "transpose"]),
    method("repeat", 2),
    *map(step, RULES),
]
every_entry = pytest.mark.parametrize("entry", ENTRIES, ids=str)

# They take Tensors or names, and no values; or they serve every entry above.
WITHOUT_VALUES = {
    *("Graph", "Optimizer", "Session", "Tensor", "control_dependencies", "get_default_graph"),
    *("global_variables", "global_variables_initializer", "group", "name_scope", "no_op"),
    *("reset_default_graph", "trainable_variables", "variables_initializer"),
}
LAYERS = {"graph", "ops", "special", "autodiff", "control", "runtime", "train"}
PUBLIC = {
    name: thing
    for module in (pg, pg.linalg, pg.nn, pg.special, pg.train)
    for name in module.__all__
    if LAYERS.intersection(getattr(thing := getattr(module, name), "__module__", "").split("."))
}


def value_of(entry, arguments):
    pg.reset_default_graph()
    return run(entry.function(*arguments))


def test_every_public_function_is_given_odd_input():
    covered = {each.name for each in (*ENTRIES, *OPS)} | {name for name, *_ in FUNCTIONS}
    assert PUBLIC.keys() - covered == WITHOUT_VALUES


@every_entry
def test_the_layout_of_the_values_does_not_matter(entry):
    expected = entry.oracle(*map(np.asarray, entry.arguments))
    for change in SAME_VALUES.values():
        arguments = [change(np.asarray(each)) for each in entry.arguments]
        assert_allclose(value_of(entry, arguments), expected, rtol=1e-13, strict=True)


@every_entry
def test_text_and_complex_numbers_are_refused(entry):
    for change in NOT_REAL[:2]:
        for arguments in variants(entry.arguments, change):
            with pytest.raises(TypeError, match="real numbers"):
                value_of(entry, arguments)


@every_entry
def test_odd_values_give_the_right_answer_or_an_error(entry):
    for kind, change in ODD.items():
        for arguments in variants(entry.arguments, change):
            with warnings.catch_warnings(action="ignore"):
                expected = attempt(entry.oracle, *(each.astype(float) for each in arguments))
            found = attempt(value_of, entry, arguments)
            assert isinstance(found, Exception) == isinstance(expected, Exception), (kind, found)
            if not isinstance(found, Exception):
                assert np.shape(found) == np.shape(expected), kind
                assert_allclose(found, expected, rtol=1e-12, atol=1e-15, err_msg=kind)


WITH_AN_AXIS = [
    name
    for name, thing in PUBLIC.items()
    if not inspect.isclass(thing) and "axis" in inspect.signature(thing).parameters
]
FURTHER = {"gather": [[0]], "split": [1], "one_hot": [2], "reduce_weighted_logsumexp": [1.0]}


@pytest.mark.parametrize("name", WITH_AN_AXIS)
def test_an_odd_axis_is_named(name):
    for x in (REAL, pg.constant(REAL)):
        first = [x, x] if name in ("concat", "stack") else x
        for axis in (1.5, "rows", pg.constant(1), 7):
            with pytest.raises((TypeError, ValueError, IndexError), match=r"axis"):
                PUBLIC[name](first, *FURTHER.get(name, []), axis=axis)


CALLS = {
    **{each.name: (each.function, each.arguments, np.asarray) for each in ENTRIES},
    **{each.name: (each.function, each.arguments, pg.constant) for each in OPS},
    **{name: (function, arguments, pg.constant) for name, function, _, arguments in FUNCTIONS},
    **{name: (getattr(pg, name), (), None) for name in ("group", "no_op")},
    "variables_initializer": (pg.variables_initializer, ([],), list),
    "global_variables_initializer": (pg.global_variables_initializer, (), None),
}
DECORATORS = {"custom_gradient", "elementwise", "function", "op"}


@pytest.mark.parametrize(
    "name", [x for x in CALLS if x in PUBLIC.keys() - DECORATORS and not inspect.isclass(PUBLIC[x])]
)
def test_whatever_builds_nodes_takes_a_name(name, monkeypatch):
    results = []

    def named(*arguments, **options):
        results.append(PUBLIC[name](*arguments, **options, name="given"))
        return results[-1]

    for module in (pg, pg.ops, pg.linalg, pg.nn):
        monkeypatch.setattr(module, name, named, raising=False)
    function, arguments, convert = CALLS[name]
    (named if function is PUBLIC[name] else function)(*(convert(x) for x in arguments))
    nodes = topological_order(x for x in flatten(results) if x is not None)
    assert any(each.name.startswith("given") for each in nodes)


def test_each_piece_has_the_name():
    x = pg.constant(REAL)
    pieces = [*pg.split(x, 2, name="half"), *pg.unstack(x, name="row")]
    assert [each.name for each in pieces] == ["half", "half_1", "row", "row_1"]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: pg.stack(3.0), "stack takes a list of values, but got 3.0"),
        (lambda: pg.split(REAL, 1.5), "num_or_size_splits.*1.5"),
        (lambda: pg.split(REAL, pg.constant(2)), "num_or_size_splits cannot be a Tensor"),
        (lambda: pg.unstack(REAL, 2.5), "num.*2.5"),
        (lambda: pg.tile(REAL, [1.5, 2]), "multiples.*1.5"),
        (lambda: pg.tile(REAL, 2), "multiples must be a list"),
        (lambda: pg.one_hot([0], 2.5), "depth.*2.5"),
        (lambda: pg.one_hot([0], -1), "depth.*-1"),
        (lambda: pg.reverse(REAL, None), "axis is None"),
        (lambda: pg.gather(REAL, [0], None), "axis.*None"),
        (lambda: pg.pad(REAL, [[1, 1], [0, 0]], None), "mode.*None"),
        (lambda: pg.clip_by_global_norm(3.0, 1), "t_list must be a list"),
        (lambda: pg.clip_by_global_norm([REAL], np.nan), "clip_norm is nan"),
        (lambda: pg.clip_by_global_norm([REAL], 1, -1), "use_norm.*-1"),
        (lambda: pg.clip_by_global_norm([REAL], 1, [1, 2, 3]), "use_norm must be one number"),
        (lambda: pg.scan(lambda a, x: None, REAL, 0.0), "variable 0 is None after a step"),
        (lambda: pg.while_loop(lambda i: i < 3, lambda i: None, [0]), "is None after a step"),
        (lambda: pg.variables_initializer([1.0]), "var_list.*1.0"),
        (lambda: pg.train.RMSPropOptimizer(0.1).apply_gradients([1.0]), "pairs.*1.0"),
        (lambda: pg.train.RMSPropOptimizer(0.1, decay=1), "decay.*below 1"),
        (lambda: pg.train.RMSPropOptimizer(0.1, momentum=np.nan), "momentum.*nan"),
        (lambda: pg.train.RMSPropOptimizer(0.1, epsilon=-1), "epsilon.*-1"),
    ],
)
def test_an_odd_option_is_named(build, words):
    with pytest.raises((TypeError, ValueError), match=words):
        build()


@pytest.mark.parametrize(
    "function", [lambda *xs: pg.add_n(xs), pg.nn.sigmoid_cross_entropy_with_logits]
)
def test_a_column_never_broadcasts_against_a_vector(function):
    x, y = pg.placeholder(pg.float64), pg.placeholder(pg.float64)
    result, values = function(x, y), REAL[0]
    assert_allclose(result.eval({x: values, y: values}), function(values, values))
    with pytest.raises(ValueError, match=r"\(3, 1\)"):
        result.eval({x: values[:, None], y: values})
