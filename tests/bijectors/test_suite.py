"""What every bijector must do."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import bijectors as bij
from tests.bijectors.cases import CASES
from tests.support import check_derivatives, run

each_case = pytest.mark.parametrize("case", CASES, ids=str)


def everything(bijector, x, y):
    return [
        bijector.forward(x),
        bijector.inverse(y),
        bijector.forward_log_det_jacobian(x),
        bijector.inverse_log_det_jacobian(y),
    ]


def test_every_exported_bijector_is_listed():
    exported = (getattr(bij, name) for name in bij.__all__)
    classes = {x for x in exported if isinstance(x, type) and issubclass(x, bij.Bijector)}
    assert classes - {type(case.bijector) for case in CASES} == {bij.Bijector}


@each_case
def test_round_trip_and_cancelling_log_determinants(case):
    x = case.points(4, 2)
    y = case.bijector.forward(x)
    _, back, forward, inverse = everything(case.bijector, x, y)
    if case.oracle is not None:
        assert_allclose(y, case.oracle(x), rtol=1e-13, atol=1e-15, strict=True)
    assert_allclose(back, x, rtol=1e-11, strict=True)
    assert_allclose(forward, -inverse, atol=1e-11, strict=True)
    assert forward.shape == (4, 2)
    assert not np.shares_memory(x, y)
    assert case.bijector.domain.contains(x).all()
    assert case.bijector.codomain.contains(y).all()
    assert pg.get_default_graph().get_operations() == []


@each_case
def test_log_determinant_matches_the_jacobian(case):
    x = pg.constant(case.points(*case.batch))
    jacobian = run(pg.jacobian(case.bijector.forward(x), x)).reshape(
        -1, np.prod(x.shape, dtype=int)
    )
    # The free coordinates: not the zeros of a triangle, nor the last of some shares.
    square = jacobian[jacobian.any(axis=1)][: jacobian.shape[1]]
    found = case.bijector.forward_log_det_jacobian(x, event_ndims=len(x.shape))
    assert_allclose(run(found), np.linalg.slogdet(square).logabsdet, atol=1e-12, strict=True)
    if not case.event:
        assert np.all(case.bijector.is_increasing == (square.diagonal() > 0))


@each_case
def test_batch_shapes_and_larger_events(case):
    bijector, x = case.bijector, case.points(4, 1)
    y, batch = bijector.forward(x), np.broadcast_shapes((4, 1), case.batch)
    assert y.shape == batch + bijector.forward_event_shape(case.event)
    assert bijector.inverse_event_shape(y.shape) == batch + case.event
    assert bijector.forward_min_event_ndims == len(case.event)
    each = bijector.forward_log_det_jacobian(x)
    assert each.shape == batch
    total = bijector.forward_log_det_jacobian(x, len(case.event) + 1)
    assert_allclose(total, each.sum(axis=-1), atol=1e-14, strict=True)
    assert_allclose(
        bijector.inverse_log_det_jacobian(y, y.ndim), -each.sum(), atol=1e-10, strict=True
    )
    assert bijector.forward(x[:0]).shape == (0, *y.shape[1:])


@each_case
@pytest.mark.parametrize("known", ["all", "event"])
def test_arrays_and_graphs_agree(case, known):
    x = case.points(4, 2)
    y = case.bijector.forward(x)
    inputs = [
        pg.placeholder(pg.float64, v.shape if known == "all" else (None, None, *v.shape[2:]))
        for v in (x, y)
    ]
    expected, feeds = everything(case.bijector, x, y), dict(zip(inputs, (x, y), strict=True))
    found = run(everything(case.bijector, *inputs), feeds)
    trained = run(everything(pg.trainable(case.bijector), x, y))
    for first, second, plain in zip(found, trained, expected, strict=True):
        assert_allclose(first, plain, rtol=1e-13, atol=1e-14, strict=True)
        assert_allclose(second, plain, rtol=1e-12, atol=1e-13, strict=True)


@pytest.mark.slow
@each_case
def test_derivatives_in_the_argument_and_the_parameters(case):
    free = {name: each for name, each in case.bijector._declared().items() if each.free}

    def outputs(x, *raw):
        pairs = zip(free.items(), raw, strict=True)
        bijector = case.bijector.with_parameters(
            {k: v.constraint.constrain(r) for (k, v), r in pairs}
        )
        results = everything(bijector, x, case.bijector.forward(1.01 * x))
        return pg.concat([pg.reshape(each, [-1]) for each in results], 0)

    raw = [each.constraint.unconstrain(each.value) for each in free.values()]
    check_derivatives(outputs, case.points(*case.batch), *raw)


@each_case
def test_nan_float32_and_pickling(case):
    bijector, x = pickle.loads(pickle.dumps(case.bijector)), case.points(2)
    y = bijector.forward(x)
    assert_allclose(y, case.bijector.forward(x), rtol=0)
    assert all(np.isnan(each).any() for each in everything(bijector, np.nan * x, np.nan * y))
    single = bijector.with_parameters({k: np.float32(v) for k, v in bijector.parameters.items()})
    assert {each.dtype.name for each in everything(single, np.float32(x), np.float32(y))} == {
        "float32"
    }
