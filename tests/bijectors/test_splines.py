"""The spline, and the coupling layer that it most often serves in."""

import pickle

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist
from tests.bijectors.cases import KNOTS, enlarged, sheared, spline
from tests.support import run

Spline, Transformed = bij.RationalQuadraticSpline, dist.TransformedDistribution
X = np.random.default_rng(0).normal(size=(5, 3))


def test_it_passes_through_its_knots_at_their_slopes_and_is_the_identity_beyond():
    x, y = [-np.inf, -1e300, -1, -0.5, 0.7, 1, 5], [-np.inf, -1e300, -1, 0.1, 0.3, 1, 5]
    slopes, made, points = [1, 1, 1, 0.4, 2.5, 1, 1], Spline(*KNOTS), pg.constant(x)
    assert_allclose(made.forward(x), y, rtol=1e-14)
    assert_allclose(made.inverse(y), x, rtol=1e-14)
    assert_allclose(np.exp(made.forward_log_det_jacobian(x)), slopes, rtol=1e-14)
    assert_allclose(run(pg.gradients(made.forward(points), [points])[0]), slopes, rtol=1e-14)


@pytest.mark.parametrize("slope", [1e-12, 1.0, 1e12])
def test_steep_and_flat_bins_keep_their_digits(slope):
    small = 2.0**-30
    knots = [small, 1 - small], [1 - small, small], [slope], 0.0
    x = np.array([1e-200, 0.3 * small, 0.999999 * small, 1.000001 * small, 0.5, 1 - 1e-9])
    made = Spline(*knots)
    with mp.workdps(300):
        exact = lambda x: spline(x, *([*map(mp.mpf, each)] for each in knots[:3]), 0)  # noqa: E731
        y = np.array([float(exact(mp.mpf(each))) for each in x])
        slopes = [mp.diff(exact, mp.mpf(each), h=mp.mpf(10) ** -250) for each in x]
        assert_allclose(made.forward(x), y, rtol=1e-14)
        assert_allclose(
            made.forward_log_det_jacobian(x), [float(mp.log(s)) for s in slopes], atol=1e-13
        )
    # The inverse is as good as the rounding of y lets it be.
    room = 1e-14 * (x + y / np.array(slopes, float))
    assert (np.abs(made.inverse(y) - x) <= room).all()


def test_a_fit_recovers_the_knots_and_holds_the_range():
    true = Spline([1.0, 2.0, 1.0], [2.0, 0.5, 1.5], [0.5, 2.0], -2.0)
    start = Spline([4 / 3] * 3, [4 / 3] * 3, [1.0, 1.0], -2.0)
    x = Transformed(dist.Normal(0.0, 1.0), true).sample(2000, seed=0)
    standard = {"distribution.loc": 0.0, "distribution.scale": 1.0}
    result = pg.fit(Transformed(dist.Normal(0.0, 1.0), start), x, fixed=standard)
    result = pickle.loads(pickle.dumps(result))
    assert (result.status, result.n_params) == ("optimum", 6)
    for name, value in result.params.items():
        error = value - true.parameters[name.removeprefix("bijector.")]
        assert (np.abs(error) < 3 * result.stderr[name]).all()
    assert_allclose(result.distribution.bijector.bin_heights.sum(), 4)
    assert_allclose(result.distribution.cdf(result.distribution.quantile(0.7)), 0.7)


def test_with_its_heights_fixed_the_likelihood_is_smooth():
    law = Transformed(dist.Normal(0.0, 1.0), Spline([1.0, 3.0], [2.0, 2.0], [0.5], -2.0))
    fixed = {"distribution.loc": 0.0, "distribution.scale": 1.0, "bijector.bin_heights": [2.0, 2.0]}
    # With free heights, the maxima of these samples have the knot on a row.
    statuses = {pg.fit(law, law.sample(200, seed=seed), fixed=fixed).status for seed in range(3)}
    assert statuses == {"optimum"}


@pytest.mark.parametrize(
    ("arguments", "kept"),
    [
        ({"num_masked": 0}, []),
        ({"num_masked": 2}, [0, 1]),
        ({"num_masked": -1}, [2]),
        ({"fraction_masked": 0.6}, [0, 1]),
        ({"fraction_masked": -0.4}, [2]),
    ],
)
def test_which_entries_are_masked(arguments, kept):
    calls = []
    layer = bij.RealNVP(**arguments, shift_and_log_scale_fn=lambda *x: (calls.append(x), 0.5))
    assert_array_equal(np.flatnonzero((layer.forward(X) == X).all(axis=0)), kept)
    ((masked, size),) = calls
    assert_array_equal(masked, X[:, kept])
    assert size == 3 - len(kept)
    assert_array_equal(layer.inverse_log_det_jacobian(X), np.full(5, -0.5 * size), strict=True)


def own_splines(masked, size):
    shares = pg.nn.softmax(masked[..., None] * np.array([1.0, -1.0, 0.3]))
    return Spline(4 * shares, [1.0, 2.0, 1.0], knot_slopes=1.5, range_min=-2)


def test_a_missing_value_spoils_only_its_own_row():
    layer, x = bij.RealNVP(1, bijector_fn=own_splines), X.copy()
    x[0, 0] = np.nan
    assert np.isnan(layer.forward(x)[0]).all()
    assert_array_equal(layer.forward(x)[1:], layer.forward(X[1:]))
    assert_allclose(run(layer.inverse(pg.constant(layer.forward(X)))), X)


def test_tensors_that_make_no_spline_give_nan():
    layer = bij.RealNVP(1, bijector_fn=lambda x, _: Spline(pg.exp(x[..., None]), [1.0], 1.0))
    found = run(layer.forward_log_det_jacobian(pg.constant([[0.0, 0.5], [0.1, 0.5]])))
    assert_array_equal(found, [0, np.nan])


@pytest.mark.parametrize("kind", [bij.CouplingNetwork, bij.SplineNetwork])
@pytest.mark.parametrize("masked", [0, 1])
def test_a_coupled_density_integrates_to_one(kind, masked):
    name = "bijector_fn" if kind is bij.SplineNetwork else "shift_and_log_scale_fn"
    layer = bij.RealNVP(masked, **{name: enlarged(kind(masked, 2 - masked, [2]))})
    law = Transformed(dist.MultivariateNormalDiag(np.zeros(2)), layer)
    axis, step = np.linspace(-8, 8, 321, retstep=True)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1)
    assert_allclose(law.prob(grid).sum() * step**2, 1, atol=5e-3)


def test_a_spline_network_without_weights_is_the_identity():
    made = bij.SplineNetwork(1, 2, [4])
    zeroed = made.with_parameters({name: 0 * x for name, x in made.parameters.items()})
    assert_allclose(bij.RealNVP(1, bijector_fn=zeroed).forward(X), X, rtol=1e-13)


def test_a_network_tells_the_size_that_a_graph_does_not():
    layer = bij.RealNVP(1, bijector_fn=bij.SplineNetwork(1, 2, [4], seed=0))
    x = pg.placeholder(pg.float64)
    assert_allclose(run(layer.forward(x), {x: X}), layer.forward(X))
    with pytest.raises(ValueError, match="last size must be known"):
        bij.RealNVP(1, shift_and_log_scale_fn=sheared).forward(x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Spline([1, 1], [1, 2], [1]), r"same sum as bin_widths, but bin_heights is \[1"),
        (lambda: Spline([1, 1], [2], [1]), "sizes 2, 1 and 1"),
        (lambda: Spline([1, 1], [1, 1], [1, 1, 1]), "k - 1 knot_slopes"),
        (lambda: Spline([1, 1], [1, 1], 0), "knot_slopes must be positive"),
        (lambda: Spline([1, 1], [1, 1], None), "knot_slopes"),
        (lambda: bij.RealNVP(bijector_fn=own_splines), "either num_masked"),
        (lambda: bij.RealNVP(1, sheared), "either num_masked"),
        (lambda: bij.RealNVP(fraction_masked=1.0, bijector_fn=own_splines), "between -1 and 1"),
        (lambda: bij.RealNVP(1), "either shift_and_log_scale_fn or bijector_fn"),
        (lambda: bij.RealNVP(3, bijector_fn=own_splines).forward(X), "leaves none"),
        (lambda: bij.RealNVP(1, bijector_fn=sheared).forward(X), "must return a bijector"),
        (lambda: bij.RealNVP(1, None, own_splines).forward(X), "return the pair"),
        (lambda: bij.RealNVP(2, bijector_fn=bij.SplineNetwork(1, 2)), "input_size is 1"),
        (lambda: bij.RealNVP(1, bijector_fn=bij.SplineNetwork(1, 1)).forward(X), "size 2"),
        (lambda: bij.SplineNetwork(1, 1, bins=0), "bins takes positive integers"),
        (lambda: bij.SplineNetwork(1, 1, range_min=3), "in that order"),
    ],
)
def test_errors(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
