"""NumPy and SciPy functions on Tensors give what they give on arrays."""

import inspect
import operator

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special

import probgraph as pg
from probgraph.graph.dispatch import EQUIVALENTS, _signature
from probgraph.ops.numpy_names import _TABLE
from tests.support import check_derivatives

X = np.random.default_rng(4).uniform(0.1, 0.9, (2, 3))
AXES = [{}, {"axis": 0}, {"axis": -1}]
REDUCING = [*AXES, {"axis": (0, 1), "keepdims": True}]


def with_keywords(options, prepare=lambda x: x):
    return [lambda f, x, keywords=keywords: f(prepare(x), **keywords) for keywords in options]


def with_arguments(*options):
    return [lambda f, x, arguments=arguments: f(x, *arguments) for arguments in options]


ALONE = with_arguments(())
JOINING = [lambda f, x: f([x, X]), lambda f, x: f((x[0], [1, 2, 3]))]
WITH_NAN = [lambda f, x: f(x * [1, np.nan, 1], [0.5, 0.5, np.nan])]
CALLS = {
    **dict.fromkeys([np.positive, special.log1p, special.expm1, np.ravel, np.ndim], ALONE),
    **dict.fromkeys([np.log2, np.log10, np.exp2, special.logit], ALONE),
    **dict.fromkeys(
        [np.sum, np.prod, np.mean, np.max, np.amax, np.min, np.amin], with_keywords(REDUCING)
    ),
    **dict.fromkeys([np.var, np.std], with_keywords([*REDUCING, {"axis": 1, "ddof": 1}])),
    **dict.fromkeys([np.all, np.any], with_keywords(REDUCING, lambda x: x > 0.6)),
    **dict.fromkeys([np.argmax, np.argmin, np.cumsum, np.cumprod, np.size], with_keywords(AXES)),
    **dict.fromkeys([np.sort, np.argsort, np.flip], with_keywords([*AXES, {"axis": None}])),
    **dict.fromkeys([np.round, np.around], with_arguments((), (1,), (-1,))),
    **dict.fromkeys([np.stack, np.concatenate, np.hstack, np.vstack, np.column_stack], JOINING),
    np.float_power: with_arguments((2,), (X,)),
    np.clip: with_arguments((0.3, 0.7), (None, X[0] + 0.01), (0.5, None)),
    np.diff: [
        *with_keywords([*AXES, {"n": 2, "prepend": 0, "append": X}]),
        lambda f, x: f(x > 0.5),
    ],
    np.roll: with_arguments((1,), (-4, 1), ((1, 2),), ((1, 2), (0, 1))),
    np.dot: [
        *with_arguments((2.0,), (X[0],), (X.T,), (np.stack([X.T] * 4),)),
        lambda f, x: f(X, x[0]),
    ],
    np.outer: with_arguments((X[0],)),
    np.shape: [lambda f, x: f(x.reshape(3, 2))],
    np.squeeze: with_keywords([{"axis": 1}], lambda x: x[:, None]),
    np.expand_dims: with_arguments((0,), ((0, -1),)),
    np.atleast_1d: [*ALONE, lambda f, x: f(x[0, 0])],
    np.transpose: with_arguments((), ((0, 1),)),
    np.swapaxes: with_arguments((0, -1)),
    np.take: with_arguments(([5, 0, 0],), ([-1], 1), (1, 0)),
    np.tile: with_arguments((2,), ((2, 1, 2),)),
    np.moveaxis: [lambda f, x: f(x[None], 0, -1), lambda f, x: f(x[None], (2, 0), (0, 1))],
    np.pad: [*with_arguments((1,), ((1, 0), "reflect")), lambda f, x: f(x, 1, constant_values=2)],
    np.split: [lambda f, x: f(x, 2)[1], lambda f, x: f(x, [1, 2], axis=1)[2]],
    np.linalg.matmul: with_arguments((X.T,)),
    np.diagonal: [*ALONE, lambda f, x: f(np.stack([x, 2 * x]))],
    np.trace: [*ALONE, lambda f, x: f(np.stack([x, 2 * x]))],
    np.append: with_arguments((1.0,), (X, 1)),
    **dict.fromkeys([np.copy, np.deg2rad, np.radians, np.rad2deg, np.degrees, special.entr], ALONE),
    **dict.fromkeys([np.average, np.ptp], with_keywords(REDUCING)),
    **dict.fromkeys(
        [np.nansum, np.nanmean], with_keywords(REDUCING, lambda x: x + np.diag([np.nan] * 3)[:2])
    ),
    **dict.fromkeys(
        [f.reduce for f in (np.add, np.multiply, np.maximum, np.minimum, np.logaddexp)],
        with_keywords(REDUCING),
    ),
    **dict.fromkeys(
        [np.logical_and.reduce, np.logical_or.reduce, np.count_nonzero],
        with_keywords(REDUCING, lambda x: x > 0.6),
    ),
    **dict.fromkeys([np.add.accumulate, np.multiply.accumulate], with_keywords(AXES)),
    **dict.fromkeys([np.fmax, np.fmin], WITH_NAN),
    special.loggamma: [lambda f, x: f(x - 0.5)],
    np.trunc: [lambda f, x: f(9 * x - [5, 5, np.inf])],
    np.heaviside: [lambda f, x: f(x - X[0], 0.5)],
    np.empty_like: [lambda f, x: f(x) > np.inf],
    np.atleast_2d: [lambda f, x: f(x[0], x)[0]],
    np.broadcast_arrays: [lambda f, x: f(x[0], 1, x[:, :1])],
    np.inner: with_arguments((2.0,), (X,)),
    np.linalg.multi_dot: [lambda f, x: f([x[0], X.T, x])],
    np.linspace: with_arguments((2,), (X[0], 3, False)),
    np.repeat: with_arguments((2,), ([1, 3], 0)),
    np.select: [lambda f, x: f([x > 0.6, x > 0.3], [1, x])],
    np.take_along_axis: with_arguments((np.array([[2], [0]]), 1)),
}


def test_every_entry_is_called():
    assert _TABLE.keys() <= CALLS.keys()


@pytest.mark.parametrize("shape", [X.shape, (None, None)])
@pytest.mark.parametrize("function", CALLS, ids=lambda f: f.__name__)
def test_functions(function, shape):
    x = pg.placeholder(pg.float64, shape)
    for call in CALLS[function]:
        found = pg.Session().run(call(function, x), {x: X})
        assert_allclose(found, call(function, X), rtol=1e-13, strict=True)


@pytest.mark.parametrize("function", [np.log2, np.log10, np.exp2, special.logit, np.std, np.diff])
def test_derivatives(function):
    check_derivatives(function, X)


@pytest.mark.parametrize(
    "ufunc", [f for f in EQUIVALENTS if isinstance(f, np.ufunc)], ids=lambda f: f.__name__
)
def test_ufuncs(ufunc):
    value = X[:, :2] + (ufunc is np.arccosh) if "d" in "".join(ufunc.types) else X > 0.5
    found = ufunc(pg.constant(value), *[value[::-1]] * (ufunc.nin - 1))
    assert_allclose(
        found.eval(), ufunc(value, *[value[::-1]] * (ufunc.nin - 1)), 1e-12, strict=True
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.sum(0, keepdims=True) + x.prod() + x.mean(axis=1)[0] + x.max() + x.min(),
        lambda x: x.var(ddof=1) + x.std(0),
        lambda x: (x > 0.6).any(1) & (x > 0).all(),
        lambda x: x.flatten() + x.ravel() + x.cumsum(),
        lambda x: x.clip(0.3, 0.7) + x.clip(max=0.5) + x.cumsum(1),
        lambda x: x[None].squeeze().dot(X.T),
        lambda x: x.transpose() + x.transpose(1, 0) + x.copy().transpose((1, 0)) * x.size,
        lambda x: np.concatenate([x.cumprod(1), x[0]], axis=None),
    ],
)
def test_array_methods(call):
    assert_allclose(call(pg.constant(X)).eval(), call(X), rtol=1e-13, strict=True)


def test_whole_numbers_stay_whole():
    assert np.log10(pg.constant(1000.0)).eval() == 3
    assert np.round(pg.constant(2**60 + 1)).eval() == 2**60 + 1


def test_the_rest_raise():
    x = pg.constant(X, name="x")
    for call in (np.median, np.cbrt, np.asarray, float):
        with pytest.raises(TypeError, match="'x'"):
            call(x)
    with pytest.raises(TypeError, match=r"a = a \+ tensor"):
        X.copy().__iadd__(x)
    with pytest.raises(TypeError):
        np.sum(x, 0, np.float32)


def test_a_size_is_a_tensor_only_if_it_is_unknown():
    x = pg.placeholder(pg.float64, (None, 3))
    assert (x.size.eval({x: X}), list(range(pg.constant([5, 5]).size))) == (6, [0, 1])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: np.sum(x, 0, np.float32), "sum does not support the argument dtype"),
        (lambda x: np.std(x, where=X > 0), "std .* argument where"),
        (lambda x: np.reshape(x, -1, order="F"), "reshape .* argument order"),
        (lambda x: np.trace(x, 1), "trace .* argument offset"),
        (lambda x: np.linalg.cholesky(x, upper=True), "cholesky .* argument upper"),
        (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), "pad .* argument reflect_type"),
        (lambda x: np.einsum("ij", x, dtype=float), "einsum .* argument dtype"),
        (lambda x: np.concatenate([x], out=X), "concatenate .* argument out"),
        (lambda x: special.gamma(x, where=X > 0), "gamma .* argument where"),
        (lambda x: np.add.outer(x, x, dtype=float), "add.outer .* argument dtype"),
        (lambda x: np.maximum.reduce(x, initial=0), "maximum.reduce .* argument initial"),
        (lambda x: np.tile(x, x.size * pg.constant(1)), "tile: reps cannot be a Tensor"),
        (lambda x: np.subtract.reduce(x), "subtract.reduce has no matching op"),
        (lambda x: np.where(x > 0), r"where takes \(condition, x, y\)"),
        (lambda x: x.mean(dtype=float), r"Tensor.mean\(\) .* 'dtype'"),
    ],
)
def test_an_unsupported_argument_is_named(call, words):
    with pytest.raises(TypeError, match=words):
        call(pg.constant(X))


def test_numpys_own_names_and_defaults_are_accepted():
    x = pg.constant(X)
    assert_allclose(np.sum(x, 0, None, None, True).eval(), X.sum(0, keepdims=True), strict=True)
    assert_allclose(np.stack(arrays=[np.ravel(a=x, order="C")], out=None).eval(), [X.ravel()])


def test_options_have_numpys_defaults():
    # An option that is given its default is not passed on.
    for function, equivalent in EQUIVALENTS.items():
        theirs = _signature(function).parameters
        for name, ours in inspect.signature(equivalent).parameters.items():
            if name in theirs and ours.default is not ours.empty:
                assert theirs[name].default in (ours.default, ours.empty, np._NoValue), function


def test_filling_an_array_points_to_scan_and_stack():
    x = pg.constant(X[0])
    for array, index in [(np.empty_like(x), 0), (np.zeros(3), slice(1)), (np.zeros((3, 3)), 0)]:
        with pytest.raises(TypeError, match=r"pg\.stack.*pg\.scan"):
            array[index] = x[0]
    # For one element, NumPy raises an error of its own from ours.
    with pytest.raises(ValueError, match="setting an array element") as caught:
        np.zeros(3)[0] = x[0]
    assert "pg.scan" in str(caught.value.__cause__)


@pytest.mark.parametrize("product", [operator.matmul, np.matmul, np.dot])
@pytest.mark.parametrize("left", [pd.DataFrame(X), pd.Series(X[0]), pl.DataFrame(X)], ids=type)
def test_a_frame_times_a_tensor_is_a_tensor(left, product):
    result = product(left, pg.constant(X[1]))
    assert_allclose(result.eval(), np.asarray(left) @ X[1], strict=True)


def test_frames_multiply_other_things_as_before():
    pg.constant(0)
    frame = pd.DataFrame(X, index=["a", "b"], columns=["p", "q", "r"])
    result = frame @ pd.Series(X[1], index=["r", "q", "p"])
    assert list(result.index) == ["a", "b"]
    assert_allclose(result, X @ X[1, ::-1])
