"""Extreme inputs, users' subclasses and errors."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import bijectors as bij
from tests.bijectors.cases import TRIANGLE, BoxCox, Cubic, OwnSoftplus
from tests.support import run


def sinh_arcsinh_slope(x):
    multiplier = 2 / mp.sinh(mp.asinh(2) * 3)
    return multiplier * 3 * mp.cosh((mp.asinh(x) + 0.5) * 3) / mp.sqrt(1 + x * x)


@pytest.mark.parametrize(
    ("bijector", "slope", "points"),
    [
        (bij.Exp(), mp.exp, [-1e4, 1e4]),
        (bij.Softplus(), lambda x: 1 / (1 + mp.exp(-x)), [-1e4, -40, 40]),
        (bij.Sigmoid(-1.0, 3.0), lambda x: mp.sech(x / 2) ** 2, [-1e4, 40, 1e4]),
        (bij.Tanh(), lambda x: mp.sech(x) ** 2, [-1e4, 20, 1e4]),
        (bij.NormalCDF(), mp.npdf, [-1e4, 40]),
        (bij.Log(), lambda x: 1 / x, [1e-320, 1e308]),
        (bij.Reciprocal(), lambda x: x**-2, [-1e-300, 1e300]),
        (bij.Power(5.0), lambda x: 5 * x**4, [1e-300, -1e300, 1e300]),
        (bij.SinhArcsinh(0.5, 3.0), sinh_arcsinh_slope, [-1e300, 1e-300, 1e300]),
    ],
)
def test_log_determinants_at_extreme_inputs(bijector, slope, points):
    with mp.workdps(60):
        expected = [float(mp.log(slope(mp.mpf(x)))) for x in points]
    assert_allclose(bijector.forward_log_det_jacobian(points), expected, rtol=1e-13)
    x = pg.constant(points, pg.float64)
    assert not np.isnan(run(pg.gradients(bijector.forward_log_det_jacobian(x), x))).any()


def test_inverses_at_extreme_inputs():
    assert_allclose(bij.Softplus().inverse([1e-300, 1e4]), [np.log(1e-300), 1e4])
    assert_allclose(bij.Softplus().inverse_log_det_jacobian(1e-300), -np.log(1e-300))
    assert_allclose(bij.Sigmoid(-1.0, 0.0).forward(100.0), -np.exp(-100.0))
    assert_allclose(bij.Sigmoid(-1.0, 0.0).inverse(-np.exp(-100.0)), 100.0)
    assert_allclose(bij.SoftmaxCentered().forward_log_det_jacobian([2000.0, -1000.0]), -5000.0)


def test_a_power_takes_negative_numbers_only_if_it_is_odd():
    assert_allclose(bij.Power([3.0, 2.0]).forward(-2.0), [-8.0, np.nan])
    assert_allclose(bij.Power([3.0, 2.0]).inverse(-8.0), [-2.0, np.nan])
    x = pg.constant(0.0)
    assert run(pg.gradients(bij.Power(1.0).forward(x), x)) == [1.0]


def test_a_users_formulas_get_converted_arguments_and_event_ndims():
    x = [[0, 1, 2], [3, 4, 5]]
    expected = bij.Softplus().forward_log_det_jacobian(x).sum(axis=1)
    assert_allclose(OwnSoftplus().forward_log_det_jacobian(x, event_ndims=1), expected)
    assert_allclose(Cubic().forward_log_det_jacobian([1, 2], 1), np.log(15 * 51))


def test_a_derived_slope_holds_parameters_still_and_sees_tensors_in_closures():
    x = pg.constant(2.0)
    assert_allclose(run(BoxCox(x).forward_log_det_jacobian(x)), np.log(2.0))

    class Times(bij.Bijector):
        def forward(self, value):
            return -x * value

        def inverse(self, value):
            return -value / x

    assert_allclose(run(Times().forward_log_det_jacobian([1.0, 5.0])), np.log([2.0, 2.0]))
    assert not run(Times().is_increasing)


def test_a_subclass_with_its_own_map_inherits_nothing_derived_from_the_old_one():
    class Negative(bij.Exp):
        def forward(self, x):
            return -2 * super()._forward(x)

        def inverse(self, y):
            return np.log(-y / 2)

    assert_allclose(Negative().forward_log_det_jacobian(1.0), 1 + np.log(2))
    assert not Negative().is_increasing
    with pytest.raises(TypeError, match=r"super\(\)._forward"):

        class Endless(bij.Exp):
            def forward(self, x):
                return super().forward(x)


def test_a_direction_is_never_assumed():
    class Square(bij.Bijector):
        def forward(self, x):
            return x * x

        def inverse(self, y):
            return np.sqrt(y)

    with pytest.raises(ValueError, match="not strictly monotone"):
        _ = Square().is_increasing
    with pytest.raises(TypeError, match="no direction"):
        _ = bij.Ascending().is_increasing


def test_a_map_of_vectors_must_give_its_log_determinant():
    class Running(bij.Bijector):
        domain = codomain = bij.real_vector

        def forward(self, x):
            return np.cumsum(x, -1)

    with pytest.raises(NotImplementedError, match="must define forward_log_det_jacobian"):
        Running().forward_log_det_jacobian([1.0, 2.0])


def test_the_range_of_a_chain_follows_its_steps():
    chain = bij.Chain([bij.Scale(-2.0), bij.Sigmoid(), bij.Log(), bij.Shift(1.0)])
    assert (chain.domain.low, chain.domain.high) == (-1, np.inf)
    assert (chain.codomain.low, chain.codomain.high) == (-2, 0)
    assert list(chain.parameters) == ["bijectors.0.scale", "bijectors.3.shift"]


def test_an_invalid_tensor_parameter_gives_nan():
    scale = bij.Scale(pg.constant([0.0, 2.0]))
    assert_allclose(run(scale.forward(1.0)), [np.nan, 2.0])
    matrix = bij.ScaleMatvecTriL(pg.constant(-TRIANGLE))
    assert np.isnan(run(matrix.inverse([1.0, 2.0, 3.0]))).all()


def test_a_permutation_is_copied_and_is_no_parameter():
    order = np.array([1, 0])
    permute = bij.Permute(order)
    order[:] = 0
    assert permute.forward([5.0, 7.0]).tolist() == [7.0, 5.0]
    assert permute.parameters == {}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bij.Scale(0.0), "scale must be nonzero"),
        (lambda: bij.Scale(), "exactly one"),
        (lambda: bij.Power(0.0), "power must be nonzero"),
        (lambda: bij.Sigmoid(2.0, 1.0), "greater than low"),
        (lambda: bij.Sigmoid(low=2.0), "less than high"),
        (lambda: bij.Permute([0, 0]), "each once"),
        (lambda: bij.Permute([1, 0], axis=0), "count from the end"),
        (lambda: bij.Permute([1, 0]).forward([1.0, 2.0, 3.0]), "size 2"),
        (lambda: bij.ScaleMatvecTriL(TRIANGLE.T), "lower triangular"),
        (lambda: bij.ScaleMatvecTriL(TRIANGLE).inverse([1.0]), "size 3"),
        (lambda: bij.FillScaleTriL().forward(np.ones(4)), "1, 3, 6 or 10"),
        (lambda: bij.FillScaleTriL().inverse(np.ones((2, 3))), "square"),
        (lambda: bij.FillScaleTriL().forward(pg.placeholder(pg.float64, [None])), "set_shape"),
        (lambda: bij.FillScaleTriL(bij.Tanh()), "positive"),
        (lambda: bij.Ascending().forward(1.0), "rank 1"),
        (lambda: bij.Ascending().forward_log_det_jacobian([1.0], 0), "event_ndims"),
        (lambda: bij.Exp().forward_log_det_jacobian([1.0], 2), "event_ndims"),
        (lambda: bij.Shift([1.0, 2.0]).forward([1.0, 2.0, 3.0]), "do not broadcast"),
        (lambda: bij.Exp().forward("one"), "Exp: x .* real numbers"),
        (lambda: bij.Chain([bij.Exp]), "Call the class"),
    ],
)
def test_errors(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_the_log_determinant_of_tanh_keeps_its_digits_near_zero():
    assert_allclose(bij.Tanh().forward_log_det_jacobian(1e-9), -1e-18, rtol=1e-14)
    assert_allclose(bij.Tanh().inverse_log_det_jacobian([1e-9, 1.0]), [1e-18, np.inf], rtol=1e-14)
