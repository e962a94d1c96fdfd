import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph import bijectors as bij
from tests.bijectors.cases import network
from tests.support import run

X = np.random.default_rng(0).normal(size=(5, 4))


def before(y):
    """The sum of the entries before each one, for vectors of any size."""
    return pg.cumsum(y, axis=-1, exclusive=True)


@pytest.mark.parametrize("hidden", [(), (3,), (8, 6)])
def test_the_jacobian_is_triangular_and_full(hidden):
    flow, x = bij.MaskedAutoregressiveFlow(network(4, hidden)), pg.constant(X[0])
    for jacobian in run([pg.jacobian(flow.forward(x), x), pg.jacobian(flow.inverse(x), x)]):
        assert_array_equal(jacobian != 0, np.tri(4, dtype=bool))


def test_looped_and_unrolled_forms_agree_in_value_and_gradient():
    made, x = pg.trainable(network(4)), pg.constant(X)
    results = []
    for unroll in (False, True):
        y = bij.MaskedAutoregressiveFlow(made, unroll_loop=unroll).forward(x)
        results.append(run([y, *pg.gradients(pg.reduce_sum(y**2), [x, *pg.global_variables()])]))
    for looped, unrolled in zip(*results, strict=True):
        assert_allclose(looped, unrolled, rtol=1e-12)


@pytest.mark.parametrize("shape", [(None, None), None])
def test_the_event_size_may_be_known_only_at_run_time(shape):
    def conditioner(y):
        return before(y), pg.tanh(before(y))

    flow, x = bij.MaskedAutoregressiveFlow(conditioner), pg.placeholder(pg.float64, shape)
    y = flow.forward(x)
    for size in (0, 1, 4):
        found, back = run([y, flow.inverse(y)], {x: X[:, :size]})
        assert_allclose(found, flow.forward(X[:, :size]))
        assert_allclose(back, X[:, :size])
    with pytest.raises(ValueError, match="unroll_loop=True needs the event size"):
        bij.MaskedAutoregressiveFlow(conditioner, unroll_loop=True).forward(x)


def test_either_output_may_be_none():
    walk = bij.MaskedAutoregressiveFlow(lambda y: (before(y), None))
    assert_allclose(walk.forward([1.0, 1.0, 1.0]), [1.0, 2.0, 4.0])
    assert_array_equal(walk.inverse_log_det_jacobian(X), np.zeros(5), strict=True)
    growth = bij.MaskedAutoregressiveFlow(lambda y: (None, before(y)))
    assert_allclose(growth.forward([1.0, 2.0]), [1.0, 2 * np.e])
    constant = bij.MaskedAutoregressiveFlow(lambda y: (None, 0.5))
    assert_allclose(constant.forward_log_det_jacobian(X), np.full(5, 2.0), strict=True)


def test_the_inverse_takes_one_pass():
    calls = []
    flow = bij.MaskedAutoregressiveFlow(lambda y: (calls.append(y), None))
    flow.inverse(X)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("size", "hidden"), [(1, [4]), (2, [3]), (4, [2, 5]), (4, [5, 2]), (3, [])]
)
def test_every_parameter_of_the_network_has_an_effect(size, hidden):
    shift, log_scale = pg.trainable(network(size, hidden))(X[:, :size])
    gradients = run(pg.gradients(pg.reduce_sum(shift**2 + log_scale**2), pg.global_variables()))
    assert np.concatenate(gradients).all()


def test_a_later_coordinate_cannot_reach_an_earlier_one_even_if_it_is_not_finite():
    made = network()
    assert_allclose(made([0.3, 0.1, np.nan]), made([0.3, 0.1, 0.0]))


def test_the_seed_decides_the_weights():
    first, again, other = (bij.AutoregressiveNetwork(3, [4], seed=s).weights for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bij.AutoregressiveNetwork(0, [4]), "positive integers"),
        (lambda: bij.AutoregressiveNetwork(2, [4.5]), "positive integers"),
        (lambda: bij.AutoregressiveNetwork(2, [4], activation="swish"), "one of tanh"),
        (lambda: network().with_parameters({"weights": np.ones(3)}), "weights must have shape"),
        (lambda: network()([1.0, 2.0]), "event size 3"),
        (lambda: bij.MaskedAutoregressiveFlow(network()).forward([1.0]), "size 3"),
        (lambda: bij.MaskedAutoregressiveFlow(3), "must be a function"),
        (lambda: bij.MaskedAutoregressiveFlow(before).inverse([1.0, 2.0]), "return the pair"),
    ],
)
def test_errors(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
