import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph import parameters
from probgraph.parameters import Interval

SMOOTH = {
    "real": (parameters.real, (3,), (3,)),
    "positive": (parameters.positive, (3,), (3,)),
    "unit_interval": (parameters.unit_interval, (3,), (3,)),
    "below": (Interval(high=-2.0), (3,), (3,)),
    "between": (Interval(np.array([1.0, 2.0, 3.0]), 7.0), (3,), (3,)),
    "positive_vector": (parameters.positive_vector, (2, 3), (2, 3)),
    "simplex": (parameters.simplex, (2, 3), (2, 4)),
    "log_weights": (parameters.log_weights, (2, 3), (2, 4)),
    "lower_cholesky": (parameters.lower_cholesky, (2, 6), (2, 3, 3)),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_constrain_lands_in_the_set_and_is_inverted(name):
    constraint, raw_shape, shape = SMOOTH[name]
    raw = 2 * np.random.default_rng(0).normal(size=raw_shape)
    value = constraint.constrain(raw)
    assert value.shape == shape
    assert constraint.contains(value).shape == shape[: len(shape) - constraint.event_ndims]
    assert constraint.contains(value).all()
    assert_allclose(constraint.unconstrain(value), raw, rtol=1e-11)
    assert_allclose(constraint.constrain(pg.constant(raw)).eval(), value, rtol=1e-14)
    assert constraint.contains(pg.constant(value)).eval().all()
    assert not constraint.contains(np.full(shape, np.nan)).any()


def test_intervals_know_their_ends():
    x = np.array([-np.inf, 0.0, 0.5, 1.0, np.inf, np.nan])
    assert_array_equal(parameters.unit_interval.contains(x), [0, 1, 1, 1, 0, 0])
    assert_array_equal(parameters.open_unit_interval.contains(x), [0, 0, 1, 0, 0, 0])
    assert_array_equal(parameters.nonnegative_integers.contains(x), [0, 1, 0, 1, 0, 0])
    assert_array_equal(parameters.extended_real.contains(x), [1, 1, 1, 1, 1, 0])
    assert_array_equal(Interval(0.0, np.array([1.0, np.inf])).contains(np.inf), [0, 0])


@pytest.mark.parametrize(
    ("constraint", "value", "message"),
    [
        (parameters.positive, np.inf, "must be positive and finite, but a is inf"),
        (parameters.integers, [1.0, 1.5, 2.5], r"a\[1\] is 1.5 \(2 of 3 values fail\)"),
        (parameters.simplex, [[0.5, 0.5], [0.5, 0.6]], r"sum to 1, but a\[1\] is \[0.5, 0.6\]"),
        (parameters.simplex, 1.0, r"rank 1 or more, but its shape is \(\)"),
        (parameters.positive_vector, [[1.0, -1.0]], r"a\[0, 1\] is -1.0"),
        (parameters.lower_cholesky, [[1.0, 0.1], [0.0, 1.0]], "lower triangular"),
        (parameters.lower_cholesky, [[1.0, 0.0], [0.5, -2.0]], "positive diagonal"),
        (parameters.lower_cholesky, np.ones((2, 3)), "must be square"),
    ],
)
def test_a_complaint_points_to_the_offender(constraint, value, message):
    with pytest.raises(ValueError, match=message):
        constraint._require(np.asarray(value), "Law", "a")


def test_whole_numbers_cannot_be_optimised():
    with pytest.raises(TypeError, match="cannot vary smoothly"):
        parameters.nonnegative_integers.constrain(0.0)
