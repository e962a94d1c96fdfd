import tracemalloc

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph import linalg
from probgraph.ops.linalg import matvec
from tests.support import check_derivatives, run

RNG = np.random.default_rng(0)


def matrices(*batch, size=4):
    """Well-conditioned and not symmetric, with a lower triangle that is positive definite."""
    return RNG.uniform(-0.4, 0.4, (*batch, size, size)) + (1 + size / 2) * np.eye(size)


def transposed(a):
    return np.swapaxes(a, -1, -2)


# name, function, oracle, arguments
TABLE = [
    ("cholesky", linalg.cholesky, np.linalg.cholesky, [matrices(2)]),
    (
        "solve",
        linalg.solve,
        np.linalg.solve,
        [matrices(2, 1), RNG.normal(size=(3, 4, 2))],
    ),
    (
        "solve",
        lambda a, b: linalg.solve(a, b, adjoint=True),
        lambda a, b: np.linalg.solve(transposed(a), b),
        [matrices(2), RNG.normal(size=(4, 1))],
    ),
    (
        "triangular_solve",
        linalg.triangular_solve,
        lambda a, b: np.linalg.solve(np.tril(a), b),
        [matrices(), RNG.normal(size=(5, 4, 1))],
    ),
    (
        "triangular_solve",
        lambda a, b: linalg.triangular_solve(a, b, lower=False, adjoint=True),
        lambda a, b: np.linalg.solve(transposed(np.triu(a)), b),
        [matrices(5), RNG.normal(size=(2, 1, 4, 2))],
    ),
    (
        "slogdet",
        lambda a: linalg.slogdet(a).logabsdet,
        lambda a: np.linalg.slogdet(a).logabsdet,
        [-matrices(2, size=3)],
    ),
    ("diag", linalg.diag, lambda v: v[..., None, :] * np.eye(3), [RNG.normal(size=(2, 3))]),
    ("diag_part", linalg.diag_part, np.linalg.diagonal, [RNG.normal(size=(2, 3, 4))]),
    (
        "band_part",
        lambda a: linalg.band_part(a, 1, -1),
        lambda a: np.triu(a, -1),
        [RNG.normal(size=(2, 4, 3))],
    ),
    (
        "matvec",
        matvec,
        lambda a, v: (a @ v[..., None])[..., 0],
        [matrices(2, 1), RNG.normal(size=(3, 4))],
    ),
]
each_entry = pytest.mark.parametrize(
    ("function", "oracle", "arguments"), [pytest.param(*row[1:], id=row[0]) for row in TABLE]
)


def test_every_function_is_listed():
    assert set(linalg.__all__) <= {row[0] for row in TABLE}


@each_entry
def test_arrays_match_numpy_and_build_nothing(function, oracle, arguments):
    assert_allclose(function(*arguments), oracle(*arguments), rtol=1e-12, atol=1e-15, strict=True)
    assert pg.get_default_graph().get_operations() == []
    assert function(*map(pg.constant, arguments)).shape == oracle(*arguments).shape


@each_entry
@pytest.mark.parametrize("shapes", ["static", "rank", "nothing"])
def test_derivatives(function, oracle, arguments, shapes):
    check_derivatives(function, *arguments, shapes=shapes)


@each_entry
def test_float32_stays_float32(function, oracle, arguments):
    xs = [pg.constant(x, pg.float32) for x in arguments]
    results = [function(*xs), *pg.gradients(function(*xs), xs)]
    assert {each.dtype for each in [*results, *run(results)]} == {np.dtype("float32")}


@given(
    mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=3),
    st.integers(0, 6),
    st.integers(0, 2),
    st.booleans(),
)
def test_batches_broadcast(shapes, size, columns, lower):
    first, second = shapes.input_shapes
    a, b = matrices(*first, size=size), RNG.normal(size=(*second, size, columns))
    triangle = np.tril(a) if lower else np.triu(a)
    assert_allclose(linalg.solve(a, b), np.linalg.solve(a, b), atol=1e-13, strict=True)
    found = linalg.triangular_solve(a, b, lower=lower)
    assert_allclose(found, np.linalg.solve(triangle, b), atol=1e-13, strict=True)


def test_one_vector_and_integers_are_accepted():
    a = [[2, 0], [1, 4]]
    assert_allclose(linalg.solve(a, [2, 9]), [1.0, 2.0], strict=True)
    assert_allclose(linalg.triangular_solve(a, pg.constant([2, 9])).eval(), [1.0, 2.0], strict=True)
    assert_array_equal(linalg.diag([1, 2]), np.diag([1, 2]), strict=True)
    assert_allclose(linalg.slogdet([[0, 2], [3, 0]]), [-1, np.log(6)])


@pytest.mark.parametrize(
    "function",
    [
        np.linalg.cholesky,
        np.linalg.inv,
        np.linalg.diagonal,
        lambda a: np.linalg.solve(a, np.arange(4.0)),
        lambda a: np.linalg.slogdet(a)[1],
        lambda a: np.tril(a, -1),
        np.triu,
        np.diag,
        lambda a: np.diag(a[0]),
    ],
)
def test_numpy_functions_take_tensors(function):
    a = matrices()
    assert_allclose(function(pg.constant(a)).eval(), function(a), rtol=1e-13, strict=True)


@pytest.mark.parametrize("size", [2, 5])
@pytest.mark.parametrize(
    "function",
    [
        linalg.cholesky,
        lambda a: linalg.solve(a, np.ones((a.shape[-1], 1))),
        lambda a: linalg.triangular_solve(a, np.ones((a.shape[-1], 1))),
        lambda a: linalg.slogdet(a).logabsdet,
    ],
)
@pytest.mark.parametrize("bad", [0.0, np.nan])
def test_a_failed_matrix_spoils_neither_the_others_nor_an_unused_gradient(function, size, bad):
    good = matrices(size=size)
    both, alone = pg.constant([good, np.full_like(good, bad)]), pg.constant(good)
    values, expected = run([function(both), function(alone)])
    assert_allclose(values[0], expected, rtol=1e-13)
    assert not np.isfinite(values[1]).all()
    used, reference = function(both)[0], function(alone)
    for _ in range(2):
        used = pg.gradients(pg.reduce_sum(used**2), both)[0]
        reference = pg.gradients(pg.reduce_sum(reference**2), alone)[0]
        found, expected = run([used, reference])
        assert_allclose(found, [expected, 0 * expected], rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linalg.cholesky([np.eye(2), -np.eye(2)]), r"matrix\[1\] is not positive definite"),
        (lambda: linalg.solve(np.ones((2, 2)), [1.0, 2.0]), "singular"),
        (lambda: linalg.triangular_solve([[1.0, 0.0], [1.0, 0.0]], [1.0, 2.0]), "singular"),
        (lambda: linalg.cholesky(np.ones((2, 3))), "square"),
        (lambda: linalg.slogdet(pg.constant([1.0, 2.0])), "two axes"),
        (lambda: linalg.solve(np.eye(2), np.ones((5, 2))), r"vectors\[\.\.\., None\]"),
        (lambda: linalg.band_part([1.0], 0, 0), "two axes"),
        (lambda: linalg.diag(1.0), "scalar"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("solve", [linalg.triangular_solve, linalg.solve])
def test_one_matrix_is_never_copied_for_each_vector(solve):
    factor, vectors = np.tril(matrices(size=60)), RNG.normal(size=(4000, 60, 1))
    matrix = pg.placeholder(pg.float64, factor.shape)
    solution = solve(matrix, vectors)
    (first,) = pg.gradients(pg.reduce_sum(solution**2), matrix)
    (second,) = pg.gradients(pg.reduce_sum(first**2), matrix)
    expected = scipy.linalg.solve_triangular(factor, vectors[..., 0].T, lower=True).T
    tracemalloc.start()
    found, _ = run([solution, second], {matrix: factor})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found[..., 0], expected, atol=1e-13)
    assert peak < 15 * vectors.nbytes


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize(("size", "columns"), [(13, 5), (13, 40), (32, 33), (101, 5000)])
def test_triangular_systems_of_every_proportion(size, columns, lower):
    a, b = matrices(size=size), RNG.normal(size=(size, columns))
    expected = scipy.linalg.solve_triangular(a, b, lower=lower)
    assert_allclose(linalg.triangular_solve(a, b, lower=lower), expected, atol=1e-12)
