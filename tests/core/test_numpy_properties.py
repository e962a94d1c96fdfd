"""NumPy's functions on Tensors, for drawn shapes and options, and at their awkward points."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from tests.support import check_derivatives, run

SHAPES = arrays.array_shapes(min_dims=1, max_dims=3, max_side=3)
many = settings(max_examples=100)


def normal(*shapes):
    rng = np.random.default_rng(len(str(shapes)))
    return [np.asarray(rng.normal(size=shape)) for shape in shapes]


def assert_agrees(function, *values):
    """With static shapes, and with only their ranks known."""
    values, expected = list(map(np.asarray, values)), function(*values)
    for is_static in (True, False):
        feeds = {
            pg.placeholder(x.dtype, x.shape if is_static else [None] * x.ndim): x for x in values
        }
        y = function(*feeds)
        assert_allclose(pg.Session().run(y, feeds), expected, 1e-11, 1e-13, strict=True)
        assert pg.graph.compatible(y.shape, np.shape(expected))


def axis_of(shape):
    return st.integers(-len(shape), len(shape) - 1)


@many
@given(st.lists(st.text("ijkB", max_size=3), min_size=1, max_size=4), st.data())
def test_einsum(terms, data):
    sizes = {"i": 2, "j": 3, "k": 3, "B": 1}
    shapes = [[sizes[letter] for letter in term] for term in terms]
    batches = data.draw(arrays.mutually_broadcastable_shapes(num_shapes=len(terms), max_dims=2))
    for index, batch in enumerate(batches.input_shapes):
        at = data.draw(st.integers(0, len(terms[index])))
        terms[index] = terms[index][:at] + "..." * bool(batch) + terms[index][at:]
        shapes[index][at:at] = batch
    subscripts = ",".join(terms)
    if data.draw(st.booleans()):
        letters = data.draw(st.permutations(sorted(set(subscripts) & set(sizes))))
        kept = letters[: data.draw(st.integers(0, len(letters)))]
        subscripts += " -> " + "".join(data.draw(st.permutations([*kept, "..."])))
    assert_agrees(lambda *xs: np.einsum(subscripts, *xs), *normal(*shapes))


def test_einsum_with_lists_integers_and_broadcast_letters():
    a, b, one = normal((2, 3), (3, 4), (1,))
    assert_agrees(lambda a, b: np.einsum(a, [30, 1], b, [1, 2]), a, b)
    assert_agrees(lambda a, b: np.einsum(a, [..., 1], b, [1, 2], [2, ...], optimize=True), a, b)
    assert_agrees(lambda a: np.einsum("ij->i", a), np.int8([[100, 100]]))
    assert_agrees(lambda a: np.einsum("ij,j", a, one), a)
    unknown = pg.placeholder(pg.float64)
    assert_allclose(np.einsum("ij,jk", unknown, b).eval({unknown: a}), a @ b)
    with pytest.raises(IndexError):
        np.einsum("ii", unknown).eval({unknown: a})


def test_einsum_forms_no_large_outer_product():
    a = pg.constant(np.ones((300, 300)))
    y = np.einsum("ij,kl,jk->il", a, a, a)
    assert max(node.ndim for node in pg.graph.topological_order([y])) == 2


@given(SHAPES, SHAPES, st.data())
def test_tensordot(shape, extra, data):
    count = data.draw(st.integers(0, len(shape)))
    first = data.draw(st.permutations(range(len(shape))))[:count]
    a, b, c = normal(
        shape, (*extra, *(shape[i] for i in first)), shape[len(shape) - count :] + extra
    )
    assert_agrees(lambda a, b: np.tensordot(a, b, (first, range(-count, 0))), a, b)
    assert_agrees(lambda a, c: np.tensordot(a, c, count), a, c)


POINTS = st.integers(-6, 6).map(lambda n: n / 2)


@given(
    st.lists(POINTS | st.floats(-4, 4) | st.sampled_from([inf, -inf, nan]), max_size=6),
    st.lists(POINTS, min_size=2, max_size=20).map(sorted),
    st.sampled_from([{}, {"left": -7.0}, {"left": nan, "right": 7}]),
)
def test_interp(x, xp, ends):
    assert_agrees(lambda *xs: np.interp(*xs, **ends), x, xp, *normal(len(xp)))
    assert_agrees(
        lambda v: np.stack([np.searchsorted(xp, v, side) for side in ("left", "right")]), x
    )


@settings(max_examples=10)
@given(SHAPES, st.integers(1, 15), st.sampled_from([2.0, -0.7, 360]))
def test_interp_with_a_period(shape, count, period):
    x, xp, fp = normal(shape, count, count)
    assert_agrees(lambda *xs: np.interp(*xs, left=9, period=period), 3 * x, xp, fp)


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_puts_nan_last(side):
    assert_agrees(lambda a, v: np.searchsorted(a, v, side), [1, 2, nan, nan], [nan, 5, 2, -inf])


def test_interp_at_its_edges():
    assert np.interp(pg.constant(1.0), [0, 1], [1, 1e-30]).eval() == 1e-30
    assert_array_equal(np.interp(pg.constant([1, 0.5]), [0, 1], [-inf, 2]).eval(), [2, -inf])
    assert_array_equal(np.interp(pg.constant([0, 1, 2]), [1], [5]).eval(), [5, 5, 5])
    assert np.isnan(np.interp(0.5, pg.constant([1, 0]), [1, 2]).eval())
    x = pg.constant([-1.0, 0, 1, 3, 4])
    assert_allclose(run(pg.gradients(np.interp(x, [0, 1, 3], [0, 2, 3]), x))[0], [0, 2, 0.5, 0, 0])


@given(SHAPES, st.integers(1, 5))
def test_polyval(shape, count):
    assert_agrees(np.polyval, *normal(count, shape))
    assert_agrees(lambda a, x: np.polyval([a, 2, a * a], x), *normal((), shape))


@given(SHAPES, st.data())
def test_trapezoid(shape, data):
    axis = data.draw(axis_of(shape))
    y, x, line = normal(shape, shape, shape[axis])
    assert_agrees(lambda y: np.trapezoid(y, dx=0.3, axis=axis), y)
    for points in (x, line):
        assert_agrees(lambda y, x: np.trapezoid(y, x, axis=axis), y, points)


@given(arrays.mutually_broadcastable_shapes(num_shapes=4, max_dims=2))
def test_select(shapes):
    def chosen(a, b, c, d):
        return np.select([a > 0.5, b < 0, a > 0], [c, 2, a * b], d)

    assert_agrees(chosen, *normal(*shapes.input_shapes))


@given(SHAPES, st.data())
def test_repeat_and_take_along_axis(shape, data):
    (a,), axis = normal(shape), data.draw(axis_of(shape) | st.none())
    length = a.size if axis is None else shape[axis]
    counts = data.draw(arrays.arrays(int, length, elements=st.integers(0, 3)))
    assert_agrees(lambda a: a.repeat(2, axis), a)
    assert_agrees(lambda a, counts: np.repeat(a, counts, axis), a, counts)
    sizes = (
        [4]
        if axis is None
        else [3 if n == 1 else data.draw(st.sampled_from([1, n])) for n in shape]
    )
    at = data.draw(arrays.arrays(int, tuple(sizes), elements=st.integers(-length, length - 1)))
    assert_agrees(lambda a, at: np.take_along_axis(a, at, axis), a, at)


@given(SHAPES, st.booleans(), st.data())
def test_average(shape, keepdims, data):
    axes = tuple(sorted(data.draw(st.permutations(range(len(shape))))[:2]))
    a, full, part = normal(shape, shape, [shape[each] for each in axes])
    how = {"keepdims": keepdims}
    assert_agrees(lambda a: np.average(a, axes[0], **how), a)
    assert_agrees(lambda a, w: np.average(a, weights=w, **how), a, abs(full))
    for index in range(2):
        assert_agrees(lambda a, i=index: np.average(a, axes, abs(part), True, **how)[i], a)


@many
@given(SHAPES, st.booleans(), st.data())
def test_norm(shape, keepdims, data):
    axes = tuple(data.draw(st.permutations(range(len(shape)))))[: data.draw(st.integers(1, 2))]
    own = [2, 0, 3, -2, 0.5] if len(axes) == 1 else ["fro"]
    order = data.draw(st.sampled_from([None, 1, -1, inf, -inf, *own]))
    axis = None if len(axes) == len(shape) and data.draw(st.booleans()) else axes
    assert_agrees(lambda x: np.linalg.norm(x, order, axis, keepdims), *normal(shape))
    assert_agrees(lambda x: np.linalg.norm(x, keepdims=keepdims), np.ones(shape, int))


@pytest.mark.parametrize("order", [None, 1, 1.5, 3, inf])
def test_a_norm_has_zero_derivatives_at_zero(order):
    x = pg.constant([0.0, 0.0])
    y = np.linalg.norm(x, order)
    assert not np.hstack(
        [np.ravel(z) for z in run([y, pg.gradients(y, x), pg.hessian(y, x)])]
    ).any()


@given(arrays.array_shapes(min_dims=0, max_dims=2), st.integers(0, 4))
def test_det(batch, size):
    assert_agrees(np.linalg.det, *normal((*batch, size, size)))


def leibniz(a):
    terms = itertools.permutations(range(len(a)))
    rows = np.arange(len(a))
    return sum(round(np.linalg.det(np.eye(len(a))[[*p]])) * a[rows, [*p]].prod() for p in terms)


@pytest.mark.parametrize(
    ("matrix", "units"),
    [
        ([[0.0]], 1),
        ([[0.0, 2], [3, 1]], 1),
        (np.zeros((2, 2)), 1),
        (np.arange(1.0, 10).reshape(3, 3), 1),
        (np.outer([1.0, 2, 3], [1, -1, 2]), 1),
        ([[2.0, 1, 3], [1, -4, 2], [1, 1, 7]], np.outer([1e-20, 1, 1e9], [1e30, 1, 1e-19])),
    ],
)
def test_two_derivatives_of_det_at_negative_singular_and_unbalanced_matrices(matrix, units):
    a = pg.constant(matrix)
    found, expected = np.linalg.det(a * units), leibniz(a)
    for derivative in (pg.gradients, pg.hessian):
        assert_allclose(run(derivative(found, a)), run(derivative(expected, a)), 1e-12, 1e-13)


def test_det_refuses_a_third_derivative_and_contains_a_nan():
    a = pg.constant([[[1.0, 2], [3, 4]], [[nan, 1], [1, 1]]])
    (first,) = pg.gradients(np.linalg.det(a)[0], a)
    (second,) = pg.gradients(first[0, 0, 0], a)
    assert_allclose(first.eval(), [[[4, -3], [-2, 1]], np.zeros((2, 2))])
    assert_allclose(second.eval(), [[[0, 0], [0, 1]], np.zeros((2, 2))], atol=1e-14)
    assert np.isnan(pg.gradients(np.linalg.det(a), a)[0].eval()[1]).all()
    with pytest.raises(NotImplementedError, match="a third"):
        pg.gradients(second, a)


@given(arrays.array_shapes(min_dims=0, max_dims=2), SHAPES, st.data())
def test_the_methods_of_ufuncs(first, second, data):
    a, b = normal(first, second)
    for ufunc in (np.subtract, np.less):
        assert_agrees(ufunc.outer, a, b)
        assert_agrees(lambda b, ufunc=ufunc: ufunc.outer(b, 0.5), b)
    how = data.draw(st.fixed_dictionaries({}, optional={"axis": axis_of(second) | st.none()}))
    for ufunc in (np.add, np.multiply, np.maximum, np.minimum, np.logaddexp):
        assert_agrees(lambda b, ufunc=ufunc: ufunc.reduce(b, **how, keepdims=bool(first)), b)


A, B, V, W, CUBE = normal((2, 3), (3, 3), 3, 3, (2, 3, 3))
KNOTS = np.array([-1.0, 0.1, 0.9])
DIFFERENTIABLE = {
    "einsum": (lambda a, b, c: np.einsum("ij,jk,...ik->...i", a, b, c), A, B, A[None]),
    "einsum, diagonal": (lambda c, v: np.einsum("ijj,j", c, v), CUBE, V),
    "tensordot": (lambda c, b: np.tensordot(c, b), CUBE, B),
    "interp": (lambda x, xp, fp, end: np.interp(x, xp, fp, end, 2 * end), 2 * B, KNOTS, V, 0.3),
    "interp, period": (lambda x, xp, fp, t: np.interp(x, xp, fp, period=t), 2 * B, KNOTS, V, 1.3),
    "polyval": (np.polyval, V, A),
    "trapezoid": (np.trapezoid, A, V),
    "select": (lambda a, v: np.select([a > 0.5, a < 0], [np.log(a), v * a], v), A, V),
    "repeat": (lambda a: np.repeat(a, [2, 0, 1], 1), A),
    "take_along_axis": (lambda a: np.take_along_axis(a, np.array([[0, 0, 2]]), 1), A),
    "average": (lambda a, w: np.average(a, 1, w), A, abs(W)),
    "norm": (lambda a: np.linalg.norm(a, axis=1) + np.linalg.norm(a, 3, 0)[1:], A),
    "norm of a matrix": (lambda c: np.linalg.norm(c, inf, (2, 0)), CUBE),
    "outer and reduce": (lambda a, v: np.logaddexp.reduce(np.multiply.outer(a, v)), A, V),
    "diff": (lambda a, end: np.diff(a, prepend=0, append=end), A, 0.5),
    "linspace": (lambda a, v: np.linspace(a, v, 4), 0.5, V),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives_and_float32(name):
    function, *arguments = DIFFERENTIABLE[name]
    with np.errstate(invalid="ignore"):
        for shapes in ("static", "rank"):
            check_derivatives(function, *arguments, shapes=shapes)
    xs = [pg.constant(x, pg.float32) for x in arguments]
    results = [function(*xs), *pg.gradients(function(*xs), xs)]
    assert {each.dtype for each in [*results, *run(results)]} == {np.dtype("float32")}


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda a: np.einsum("ij,j", a), "a term of letters for each operand"),
        (lambda a: np.einsum("i.j", a), "a term of letters"),
        (lambda a: np.einsum("ijk...", a), "'ijk...' to an operand with 2 axes"),
        (lambda a: np.einsum("ij,i", a, V), "i sizes 2 and 3"),
        (lambda a: np.einsum("ii", a[:1]), "i sizes 1 and 3"),
        (lambda a: np.einsum("ij->k", a), "only letters of the inputs"),
        (lambda a: np.einsum("i...->i", a), "any '...'"),
        (lambda a: np.tensordot(a, V[:1], 1), "sizes must be equal"),
        (lambda a: np.interp(a, [1, 0], [1, 2]), "xp must be increasing"),
        (lambda a: np.interp(a, [0, 1], V), r"xp and fp.*\(2,\) and \(3,\)"),
        (lambda a: np.interp(1, a, a), "xp must be a vector"),
        (lambda a: np.interp(a, V, V, period=0), "period"),
        (lambda a: np.select([a > 0], [1, 2]), "1 entries and choicelist 2"),
        (lambda a: np.select([a], [a > 0]), "condlist must hold booleans"),
        (lambda a: np.repeat(a, 1.5), "repeats must be integers"),
        (lambda a: np.take_along_axis(a, np.array([0]), 0), "as many axes"),
        (lambda a: np.average(a, weights=V), "weights.*axis=None"),
        (lambda a: np.average(a, (1, 0), A), "axis must be in order"),
        (lambda a: np.linalg.norm(a, 2), "ord=2"),
        (lambda a: np.linalg.norm(a, "fro", 0), "ord='fro'"),
        (lambda a: np.linalg.det(a), "square"),
        (lambda a: np.pad(a, 1, constant_values=(1, 2)), "constant_values"),
    ],
)
def test_errors(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call(pg.constant(A))
