"""Native forms against their kernels, and the vector functions against mpmath."""

import gc
from itertools import chain

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph import native, ops
from probgraph.graph import Op
from probgraph.native import elementary, rows

TINY, HUGE = np.finfo(float).tiny, np.finfo(float).max
SIZES = [0, 5e-324, 1e-310, TINY, 1e-200, 1e-17, 1e-8, 0.5, 1 - 2**-53, 1, 1 + 2**-52, 2.5, 37, 41]
SIZES += [700, 709.78, 709.79, 745.1, 745.2, 2.0**53, 2.0**63, 1e155, HUGE, np.inf, np.nan]
AWKWARD = np.array([*SIZES, *np.negative(SIZES)])


def spread(rng, low, high, count):
    """Numbers whose logarithms are uniform."""
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def arguments(name, count=1500):
    rng = np.random.default_rng(0)
    small = spread(rng, 1e-20, 1, count) * rng.choice([-1, 1], count)
    if name.startswith("exp"):
        return np.r_[small, rng.uniform(-2, 2, 2 * count), rng.uniform(-745, 709.78, count)]
    wide, near = spread(rng, 1e-323, HUGE, count), rng.uniform(0, 3, 2 * count)
    return np.r_[wide, near, 1 + small] if name == "log" else np.r_[wide, near - 1, small]


@pytest.mark.parametrize("fuses", [True, False], ids=["with fma", "without"])
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p"])
def test_the_vector_functions_are_within_two_ulp(name, fuses, by_rows, monkeypatch):
    if not fuses:
        monkeypatch.setattr(elementary, "_multiply_add", lambda x, y, z: x * y + z)
    x, values = pg.placeholder(pg.float64, ()), arguments(name)
    (found,) = by_rows([getattr(pg, name)(x)], [x], [values])
    with mpmath.workdps(30):
        errors = [
            abs(getattr(mpmath, name)(at) - mpmath.mpf(y)) / np.spacing(abs(y))
            for at, y in zip(values.tolist(), found.tolist(), strict=True)
        ]
    assert max(errors) < 2


@pytest.mark.parametrize("name", ["log", "log1p"])
def test_a_sum_of_logarithms_keeps_the_digits_of_its_terms(name):
    rng, x = np.random.default_rng(0), pg.placeholder(pg.float64, ())
    fold = rows.Fold(np.add, [getattr(pg, name)(x)])
    loop = rows.RowLoop(rows.Work([], [x], [], [], [fold]))

    def total(values):
        with np.errstate(all="ignore"):
            return loop.added([loop(np.empty(0), [values], [], 2)[1]])[0][0].item()

    # Products of these are ordinary, vanish beside 1, underflow, dip and recover, or overflow.
    cases = [spread(rng, *ends, 519) for ends in [(0.1, 3), (1e-30, 1e-20), (1e-6, 1e-4), (9, 1e9)]]
    cases += [np.repeat([1e-160, 1e160], 16)[::step] for step in (1, 2, 4)]
    cases += [-spread(rng, 0.3, 0.9, 519), rng.normal(size=3) * 1e-9] * (name == "log1p")
    for values in cases:
        terms = [getattr(mpmath, name)(each) for each in values.tolist()]
        assert abs(total(values) - mpmath.fsum(terms)) < 1e-15 * mpmath.fsum(terms, absolute=True)
    for odd in (0.0, -1.0, -2.0, np.inf, np.nan):
        values = np.r_[np.full(16, odd), cases[0]]
        with np.errstate(all="ignore"):
            assert_allclose(total(values), getattr(np, name)(values).sum(), rtol=1e-14)


def elementwise_ops():
    """Every op of the library that has a native form, and takes floats alone."""
    found = [x for x in gc.get_objects() if type(x) is Op and x.is_elementwise and x.native_form]
    plain = [x for x in found if len(x.__signature__.parameters) == len(x._input_names)]
    return sorted((x for x in plain if not x.name.startswith(("bitwise", "invert"))), key=repr)


def on_awkward_values(op):
    """A node of the op, its inputs, every combination of values for them, and what NumPy gives."""
    count = len(op._input_names)
    columns = [x.ravel() for x in np.meshgrid(*[AWKWARD[:: 1 + 3 * (count > 2)]] * count)]
    inputs = [pg.placeholder(pg.float64, ()) for _ in columns]
    return op(*inputs), inputs, columns, op(*columns)


def test_every_vector_form_agrees_with_its_kernel(by_rows):
    cases = {op.name: on_awkward_values(op) for op in elementwise_ops()}
    cases = {name: x for name, x in cases.items() if native.instructions(x[0]) is not None}
    assert {"exp", "log1p", "chain", "guard", "softplus", "maximum", "sign"} <= cases.keys()
    for count in (1, 2, 3):
        group = {name: x for name, x in cases.items() if len(x[1]) == count}
        nodes, inputs, columns, expected = zip(*group.values(), strict=True)
        found = by_rows(nodes, [*chain(*inputs)], [*chain(*columns)])
        for name, mine, theirs in zip(group, found, expected, strict=True):
            assert mine.dtype == theirs.dtype, name
            assert_allclose(mine, theirs, rtol=1e-15, atol=1e-323, err_msg=name)
            if name in ("negative", "expm1", "log1p", "abs", "sqrt"):
                assert_array_equal(np.signbit(mine[mine == 0]), np.signbit(theirs[mine == 0]))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_every_scalar_form_agrees_with_its_kernel(count, backend, native_calls):
    chosen = [op for op in elementwise_ops() if len(op._input_names) == count]
    columns = tuple(on_awkward_values(chosen[0])[2])
    stacks = pg.map_fn(lambda row: [op(*row) for op in chosen], columns)
    backend("numpy")
    expected = pg.Session().run(stacks)
    backend("native")
    found = pg.Session().run(stacks)
    assert native_calls == [True]
    for op, mine, theirs in zip(chosen, found, expected, strict=True):
        assert_allclose(mine, theirs, rtol=1e-15, atol=1e-323, err_msg=op.name)


UNARY = [pg.exp, pg.log, pg.log1p, pg.expm1, pg.sqrt, pg.abs, pg.square, pg.negative, pg.sigmoid]
UNARY += [pg.softplus, pg.sign, pg.floor, ops.reciprocal, lambda x: pg.cast(x > 1, float)]
BINARY = [pg.add, pg.subtract, pg.multiply, pg.divide, pg.maximum, pg.minimum, pg.chain]
BINARY += [lambda x, y: pg.where((x < y) | pg.is_nan(y), x, -y), lambda x, y: x * 3 + (y == 0)]


def random_nodes(rng, leaves, count):
    nodes = list(leaves)
    for _ in range(count):
        functions = BINARY if rng.random() < 0.5 else UNARY
        operands = rng.integers(len(nodes), size=1 + (functions is BINARY))
        nodes.append(functions[rng.integers(len(functions))](*(nodes[at] for at in operands)))
    return nodes[len(leaves) :]


def awkward_columns(rng, count, rows):
    usual = rng.normal(size=(count, rows)) * 3
    return list(
        np.where(rng.random((count, rows)) < 0.4, rng.choice(AWKWARD, (count, rows)), usual)
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_expressions_by_rows(seed, by_rows):
    """Each node is held to its kernel on its own inputs, since a whole formula may cancel."""
    rng = np.random.default_rng(seed)
    inputs = [pg.placeholder(pg.float64, ()) for _ in range(3)]
    columns = awkward_columns(rng, 3, rng.integers(1, 900))
    nodes = [x for x in pg.graph.topological_order(random_nodes(rng, inputs, 25)) if x.inputs]
    values = dict(zip([*inputs, *nodes], [*columns, *by_rows(nodes, inputs, columns)], strict=True))
    for node in nodes:
        given = [values[x] if x in values else x.attrs["value"] for x in node.inputs]
        expected = node.op(*given, **node.attrs)
        assert_allclose(values[node], expected, rtol=1e-15, atol=1e-323, err_msg=node.name)


@pytest.mark.parametrize("seed", range(8))
def test_random_recursions_give_the_same_bits(seed, backend, native_calls):
    def step(states, rows):
        nodes = random_nodes(np.random.default_rng(seed), [*states, *rows], 25)
        return [pg.where(pg.is_finite(new), new, rows[0]) for new in nodes[-12:]]

    stacks = pg.scan(step, awkward_columns(np.random.default_rng(seed), 3, 200), [0.5] * 12)
    backend("numpy")
    expected = pg.Session().run(stacks)
    backend("native")
    assert_array_equal(pg.Session().run(stacks), expected)
    assert native_calls == [True]


@pytest.mark.parametrize("old", ["?", "i1", "u1", "i4", "i8", "u8", "f4", "f8"])
def test_casts_and_integer_arithmetic(old, backend, native_calls):
    values = np.array([0, 1, 2.75, 100, -3.5 if old[0] in "if" else 3]).astype(old)

    def work(x):
        results = [pg.cast(x, new) for new in ("?", "i1", "i4", "i8", "f4", "f8")]
        return [*results, x + x, x * x, x < 2, pg.maximum(x, 1), x // 2, x % 3, x / 2, abs(x)]

    backend("native")
    for mine, theirs in zip(pg.Session().run(pg.map_fn(work, values)), work(values), strict=True):
        assert_array_equal(mine, theirs, strict=True)
    assert native_calls == [True]
