"""The rules on supports, tails, samples and types, each on every family."""

import pickle

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from tests.families.cases import (
    AT_POINTS,
    INVERSES,
    SUMMARIES,
    continuous_cases,
    discrete_cases,
    every_case,
)
from tests.support import dense_gradients, run


@every_case
def test_outside_the_support_and_at_nan(case):
    low, high = float(case.law.support.low), float(case.law.support.high)
    x = [-inf, low - 0.5, high + 0.5, inf, nan]
    expected = {
        "log_prob": [-inf, -inf, -inf, -inf, nan],
        "prob": [0, 0, 0, 0, nan],
        "cdf": [0, 0, 1, 1, nan],
        "log_cdf": [-inf, -inf, 0, 0, nan],
        "survival_function": [1, 1, 0, 0, nan],
        "log_survival_function": [0, 0, -inf, -inf, nan],
    }
    values = [pg.constant(value) for value in case.free_values]
    symbolic = {method: getattr(case.with_free(*values), method)(x) for method in expected}
    slopes = dense_gradients(pg.stack(list(symbolic.values()))[:, :-1], values)
    found, slopes = run([symbolic, slopes])
    for method, answers in expected.items():
        assert_array_equal(getattr(case.law, method)(x), answers)
        assert_array_equal(found[method], answers)
    assert_array_equal(slopes, 0)
    ends = case.law._range.low, case.law._range.high  # One turn, for a periodic density.
    assert_array_equal(case.law.quantile([0, 1, -0.1, 1.1, nan]), [*ends, nan, nan, nan])


@discrete_cases
def test_between_whole_numbers_there_is_no_mass(case):
    k = case.points()
    assert_array_equal(case.law.log_prob(k + 0.5), -inf)
    assert_array_equal(case.law.log_cdf(k + 0.5), case.law.log_cdf(k))
    assert_array_equal(case.law.survival_function(k + 0.5), case.law.survival_function(k))


@pytest.mark.slow
@every_case
def test_an_invalid_parameter_raises_if_plain_and_gives_nan_if_a_tensor(case):
    for name, declared in case.law._declared().items():
        invalid = [value for value in (nan, inf, -1.0) if not declared.constraint.contains(value)]
        for value in invalid:
            with pytest.raises(ValueError, match=name):
                case.build(**case.typical | {name: value})
        law = case.build(**case.typical | {name: pg.constant(invalid)})
        results = [getattr(law, method)(case.points()[1]) for method in AT_POINTS]
        assert np.isnan(run([*results, law.quantile(0.3), law.mean(), law.sample(seed=0)])).all()


@every_case
def test_far_tails_do_not_underflow(case):
    """Where the support has no end, a log tail is finite and its slope is about the hazard."""
    law = case.law
    if law._range.high == inf:
        x = np.floor(2 * law.inverse_survival_function(1e-300))
        assert -inf < law.log_survival_function(x) < np.log(1e-300)
        assert_allclose(law.log_hazard(x) + law._log_at_least(x), law.log_prob(x), rtol=1e-13)
    if law._range.low == -inf:
        assert -inf < law.log_cdf(2 * law.quantile(1e-300)) < np.log(1e-300)
    # The logarithm of a tail close to one keeps the digits of the other tail.
    x = law.inverse_survival_function(1e-30)
    assert_allclose(-law.log_cdf(x), law.survival_function(x), rtol=1e-12)


@pytest.mark.slow
@every_case
def test_the_graph_path_agrees_with_the_array_path(case):
    law = case.with_free(*map(pg.constant, case.free_values))
    calls = [(method, [case.points()]) for method in AT_POINTS]
    calls += [(method, [[0.2, 0.9]]) for method in INVERSES]
    calls += [(method, []) for method in SUMMARIES]
    found = run([getattr(law, method)(*arguments) for method, arguments in calls])
    for result, (method, arguments) in zip(found, calls, strict=True):
        assert_allclose(
            result,
            getattr(case.law, method)(*arguments),
            rtol=1e-12 if method == "entropy" else 1e-14,
        )


@pytest.mark.slow
@every_case
def test_each_parameter_broadcasts_against_the_argument(case):
    for name, each in case.ranges.items():
        column = np.array([[each.low], [each.typical], [each.high]])
        batch = case.build(**case.typical | {name: column})
        laws = [case.build(**case.typical | {name: value}) for value in column.flat]
        assert batch.batch_shape == (3, 1)
        assert batch.sample([5, 2], seed=0).shape == (5, 2, 3, 1)
        for method in AT_POINTS + INVERSES + SUMMARIES:
            arguments = [case.points()] * (method in AT_POINTS) + [[0.2, 0.9]] * (
                method in INVERSES
            )
            rows = [np.atleast_1d(getattr(law, method)(*arguments)) for law in laws]
            assert_allclose(getattr(batch, method)(*arguments), rows, rtol=1e-11, strict=True)


@every_case
def test_long_arrays_agree_with_short_ones(case):
    """Long arrays take faster methods."""
    x = case.law.quantile(np.append(np.linspace(0.01, 0.99, 30), [1e-9, 1 - 1e-9]))
    for method in "log_prob", "log_cdf", "log_survival_function":
        function = getattr(case.law, method)
        assert_allclose(function(np.tile(x, (50, 1))), np.tile(function(x), (50, 1)), rtol=1e-12)


@pytest.mark.slow
@every_case
def test_types_of_arguments(case):
    law, k = case.law, 1
    for method in AT_POINTS + INVERSES:
        function = getattr(law, method)
        for x in k, np.int8(k), np.uint64(k), np.array(k), True:
            assert type(function(x)) is np.float64
            assert_array_equal(function(x), function(float(k)))
        assert function(np.float32([0.5])).dtype == np.float32
        assert function(np.empty((0, 2))).shape == (0, 2)
    assert law.sample(0).shape == (0,)


@every_case
def test_a_stream_depends_on_its_seed_alone(case):
    first = run(case.law.sample(50, seed=7, symbolic=True))
    pg.reset_default_graph()
    unrelated = pg.random_normal([4], seed=7)
    assert_array_equal(run([unrelated, case.law.sample(50, seed=7, symbolic=True)])[1], first)
    assert_array_equal(case.law.sample(50, seed=7), case.law.sample(50, seed=7))
    assert np.any(case.law.sample(50, seed=7) != case.law.sample(50, seed=8))


@every_case
def test_laws_pickle_and_name_their_parameters(case):
    copy = pickle.loads(pickle.dumps(case.law))
    assert list(copy.parameters.items()) == list(case.typical.items())
    assert_array_equal(copy.log_prob(case.points()), case.law.log_prob(case.points()))


def assert_usable_start(case, data):
    known = {name: value for name, value in case.typical.items() if name not in case.free}
    start = type(case.law).initial_guess(data, **known)
    assert np.isfinite(start.log_prob(data)).all(), start


@every_case
def test_starting_values_are_near_the_truth(case):
    data = case.law.sample(4000, seed=2)
    known = {name: value for name, value in case.typical.items() if name not in case.free}
    start = type(case.law).initial_guess(data, **known)
    assert start.log_prob(data).mean() > case.law.log_prob(data).mean() - 0.02


@every_case
def test_starting_values_suit_one_row_constant_data_and_outliers(case):
    points = case.points()
    far = case.law.inverse_survival_function(1e-15)
    for data in points[:1], points[-1:], np.full(9, points[1]), np.append(np.tile(points, 99), far):
        assert_usable_start(case, data)
    if case.discrete:
        assert_usable_start(case, np.full(5, max(case.law.support.low, 0.0)))


@continuous_cases
@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1e200])
def test_starting_values_suit_any_units(case, unit):
    data = case.law.sample(50, seed=2) * unit
    assert_usable_start(case, data / unit if data.max() > case.law.support.high == 1 else data)
