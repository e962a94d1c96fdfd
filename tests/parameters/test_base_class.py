"""What the base class makes of a family that gives only the least."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist
from tests.parameters.families import Bell, DensityOnly, Failures, Flat, Rayleigh

CASES = [
    (Rayleigh(2.0), stats.rayleigh(scale=2.0)),
    (Rayleigh(3e-9), stats.rayleigh(scale=3e-9)),
    (Bell(1e6, 3.0), stats.logistic(1e6, 3.0)),
    (Bell([[-1.0], [4.0]], [0.5, 2.0]), stats.logistic([[-1.0], [4.0]], [0.5, 2.0])),
    (Flat(-1.0, 3.0), stats.uniform(-1.0, 4.0)),
    (Failures(probs=0.13), stats.geom(0.13, loc=-1)),
    (Failures(probs=1e-7), stats.geom(1e-7, loc=-1)),
]
each_case = pytest.mark.parametrize(("law", "oracle"), CASES, ids=[str(case[0]) for case in CASES])


@each_case
def test_tails_and_quantiles_are_derived(law, oracle):
    p = np.array([1e-6, 0.2, 0.5, 0.9]).reshape(-1, 1, 1)
    x = oracle.ppf(p)
    assert_allclose(law.quantile(p), x, rtol=1e-11, atol=1e-14)
    assert_allclose(law.inverse_survival_function(p), oracle.isf(p), rtol=1e-9, atol=1e-14)
    assert_allclose(law.cdf(x), oracle.cdf(x), rtol=1e-11)
    assert_allclose(law.survival_function(x), oracle.sf(x), rtol=1e-11)


@each_case
def test_moments_are_derived(law, oracle):
    assert_allclose(law.mean(), oracle.mean(), rtol=1e-10)
    assert_allclose(law.variance(), oracle.var(), rtol=1e-9)
    assert_allclose(law.stddev(), oracle.std(), rtol=1e-9)
    assert_allclose(law.entropy(), oracle.entropy(), rtol=1e-9)


def test_modes_are_found():
    assert_allclose(Rayleigh([2.0, 1e9]).mode(), [2.0, 1e9], rtol=1e-6)
    assert Failures(probs=0.2).mode() == 0


def test_samples_follow_the_law_and_the_seed():
    draws = Rayleigh([1.0, 5.0]).sample([3000], seed=1)
    assert draws.shape == (3000, 2)
    assert stats.kstest(draws[:, 1], stats.rayleigh(scale=5.0).cdf).pvalue > 0.01
    assert_array_equal(draws, Rayleigh([1.0, 5.0]).sample(3000, seed=1))
    fresh = Rayleigh(1.0).sample(seed=1, symbolic=True)
    with pg.Session() as session:
        session.run(pg.global_variables_initializer())
        assert session.run(fresh) != session.run(fresh)


@pytest.mark.parametrize("lift", [np.asarray, pg.constant])
def test_every_method_is_masked(lift):
    def check(method, x, expected):
        assert_allclose(pg.Session().run(method(lift(x))), expected, rtol=1e-14)

    flat, x = Flat(1.0, 3.0), [-inf, 0.0, 1.0, 3.0, 4.0, inf, nan]
    check(flat.prob, x, [0, 0, 0.5, 0.5, 0, 0, nan])
    check(flat.log_cdf, x, [-inf, -inf, -inf, 0, 0, 0, nan])
    check(flat.survival_function, x, [1, 1, 1, 0, 0, 0, nan])
    check(flat.log_hazard, x, [-inf, -inf, np.log(0.5), inf, nan, nan, nan])
    check(flat.log_prob, [1.5, 2.0], [-np.log(2)] * 2)
    p = [-0.1, 0.0, 0.25, 1.0, 1.1, nan]
    check(flat.quantile, p, [nan, 1, 1.5, 3, nan, nan])
    check(flat.inverse_survival_function, p, [nan, 3, 2.5, 1, nan, nan])
    counts, x = Failures(probs=0.5), [-0.5, 0.0, 0.7, 1.0, inf, nan]
    check(counts.prob, x, [0, 0.5, 0, 0.25, 0, nan])
    check(counts.cdf, x, [0, 0.5, 0.5, 0.75, 1, nan])
    check(counts.log_hazard, [0.0, 0.5, 7.0], [np.log(0.5), -inf, np.log(0.5)])
    check(counts.quantile, [0.0, 0.5, 0.5001, 0.75, 1.0], [0, 0, 1, 1, inf])


def test_masked_points_have_clean_gradients():
    scale = pg.constant(2.0)
    for method in (Rayleigh(scale).log_prob, Rayleigh(scale).log_cdf, Rayleigh(scale).cdf):
        (first,) = pg.gradients(method([-1.0, 0.0, inf]), [scale])
        assert pg.Session().run([first, *pg.gradients(first, [scale])]) == [0, 0]


@pytest.mark.parametrize("method", ["log_prob", "cdf", "log_survival_function", "quantile"])
def test_an_invalid_tensor_parameter_gives_nan(method):
    law = Flat(0.0, pg.constant([1.0, -1.0, inf]))
    values = getattr(law, method)([[0.5], [1.0]]).eval()
    assert_array_equal(np.isnan(values), [[False, True, True]] * 2)


def test_shapes_known_only_at_run_time():
    loc, count = pg.placeholder(np.float64, (None, 1)), pg.placeholder(np.int32, ())
    law = Bell(loc, [1.0, 2.0])
    assert (law.batch_shape, law.event_shape) == ((None, 2), ())
    draws = law.sample([count], seed=0)
    assert draws.shape == (None, None, 2)
    assert draws.eval({loc: np.zeros((3, 1)), count: 4}).shape == (4, 3, 2)
    anything = pg.placeholder(np.float64)
    assert Bell(anything).batch_shape is None
    assert Bell(anything).sample(5, seed=0).eval({anything: [1.0, 2.0]}).shape == (5, 2)


def test_empty_inputs_and_batches():
    assert (
        Bell(0.0).quantile([]).shape == Bell([]).mean().shape == Bell(0.0).sample(0).shape == (0,)
    )


@pytest.mark.parametrize("upper", [False, True])
def test_quantiles_have_implicit_derivatives_to_second_order(upper):
    scale, p = pg.constant(2.0), pg.constant(0.3)
    law = Rayleigh(pg.exp(scale))
    found = law.inverse_survival_function(p) if upper else law.quantile(p)
    formula = pg.exp(scale) * pg.sqrt(-2 * pg.log(p if upper else 1 - p))

    def derivatives(y):
        first = pg.gradients(y, [scale, p])
        second = [each for entry in first for each in pg.gradients(entry, [scale, p])]
        return pg.Session().run([y, *first, *second, *pg.fwd_gradients([y], [scale])])

    assert_allclose(derivatives(found), derivatives(formula), rtol=1e-11)


def bare(law):
    """The base class's numerical summaries of a law that has formulas for them."""
    names = ("_mean", "_variance", "_entropy", "_mode")
    with np.errstate(all="ignore"):
        return [getattr(dist.Distribution, name)(law) for name in names]


def formulas(law):
    return [law.mean(), law.variance(), law.entropy(), law.mode()]


def to_second_order(y, theta):
    (forward,) = pg.fwd_gradients([y], [theta])
    return pg.Session().run([y, forward, pg.jacobian(y, theta), pg.hessian(y, theta)])


@pytest.mark.slow
@pytest.mark.parametrize(
    "build",
    [
        lambda a, b: dist.Gamma(a + 1, b),
        lambda a, b: dist.Laplace(a * b, b),
        lambda a, b: dist.Pareto(a + 4, a * b),
        lambda a, b: dist.GeneralizedExtremeValue(a, b, -a / 5),
        lambda a, b: dist.NegativeBinomial(300 * a, probs=b),
    ],
    ids=["smooth", "corner", "moving start", "moving end", "counts"],
)
def test_numerical_summaries_have_the_derivatives_of_the_formulas(build):
    theta = pg.constant([1.5, 0.7])
    law = build(theta[0], theta[1])
    for found, formula in zip(bare(law), formulas(law), strict=True):
        formula = formula + 0 * pg.reduce_sum(theta**3)
        pairs = zip(to_second_order(found, theta), to_second_order(formula, theta), strict=True)
        for got, expected in pairs:
            assert_allclose(got, expected, atol=1e-9 * max(1, np.abs(expected).max()))


@pytest.mark.slow
@pytest.mark.parametrize(
    "build",
    [
        lambda a, b: dist.Truncated(dist.Laplace(a, b), b, 3 * a),
        lambda a, b: dist.Truncated(dist.Gamma(b, a), high=a),
        lambda a, b: dist.ZeroInflated(dist.Laplace(a, b), probs=b / 2),
        lambda a, b: dist.MixtureSameFamily(
            dist.Categorical(probs=[0.3, 0.7]), dist.Laplace(pg.stack([a, -b]), b)
        ),
        lambda a, b: dist.Mixture(
            dist.Categorical(probs=[0.3, 0.7]), [dist.Normal(a, 1.0), dist.Pareto(6.0, b)]
        ),
    ],
    ids=["window", "pole", "atom", "corners", "jump"],
)
def test_numerical_summaries_of_compound_laws_match_finite_differences(build):
    t, h = pg.constant(0.0), 1e-2
    plain = [bare(build(1.5 + k * h, 0.7 - k * h / 3)) for k in range(-2, 3)]
    for found, values in zip(bare(build(1.5 + t, 0.7 - t / 3)), np.transpose(plain), strict=True):
        value, _, slope, curvature = to_second_order(found, t)
        assert value == values[2]
        assert_allclose(slope, values @ [1, -8, 0, 8, -1] / (12 * h), atol=1e-7)
        assert_allclose(curvature, values @ [-1, 16, -30, 16, -1] / (12 * h**2), atol=1e-6)


def test_atoms_that_a_tensor_moves_are_refused():
    step = pg.constant(0.5)
    grid = dist.TransformedDistribution(dist.Poisson(3.0), pg.bijectors.Scale(step))
    with pytest.raises(NotImplementedError, match="Scale move the law's atoms"):
        pg.gradients(dist.Truncated(grid, 0.2).mean(), [step])


def test_numerical_summaries_take_batches_that_are_fed_and_partly_invalid():
    high = pg.placeholder(np.float64)
    law, feed = Flat([[0.0], [1.0]], high), {high: [3.0, 0.5]}
    width = np.array([[3.0, 0.5], [2.0, nan]])
    assert_allclose(law.variance().eval(feed), width**2 / 12, rtol=1e-12)
    (slope,) = pg.gradients(law.entropy()[:, 0], [high])
    assert_allclose(slope.eval(feed), [1 / 3 + 1 / 2, 0], rtol=1e-12)


def test_a_moment_that_diverges_has_no_derivative():
    df = pg.constant([1.5, 5.0])
    variance = bare(dist.StudentT(df, 0.0, 1.0))[1]
    assert_allclose(variance.eval(), [inf, 5 / 3])
    assert_allclose(pg.gradients(variance, [df])[0].eval(), [nan, -2 / 9])


def test_one_tensor_may_serve_as_two_parameters():
    both = pg.constant(2.0)
    (slope,) = pg.gradients(Bell(both, both).quantile(0.8), [both])
    assert_allclose(slope.eval(), 1 + np.log(4), rtol=1e-12)


def test_quantiles_reach_the_far_tails():
    p = np.array([1e-300, 1e-30])
    assert_allclose(Bell(0.0).quantile(p), np.log(p), rtol=1e-14)
    assert_allclose(Bell(0.0).inverse_survival_function(p), -np.log(p), rtol=1e-14)
    assert_allclose(Rayleigh(1.0).quantile(p), np.sqrt(2 * p), rtol=1e-12)
    assert_array_equal(Failures(probs=0.5).inverse_survival_function(p), [996, 99])


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: dist.Distribution().log_prob(1.0), NotImplementedError, "lacks a support"),
        (lambda: Bell(0.0).cdf("a"), TypeError, "Bell: x cannot be read"),
        (lambda: Bell([0.0, 1.0]).cdf([1, 2, 3]), ValueError, r"x \(3,\), the parameters \(2,\)"),
        (lambda: Bell(0.0).sample(2.5), TypeError, "sample_shape must be an integer"),
        (lambda: Bell(0.0).sample([-1]), ValueError, "negative size"),
    ],
)
def test_errors_say_what_is_missing(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_the_default_guess_covers_the_data_in_any_units(unit):
    data = unit * stats.rayleigh.rvs(size=50, random_state=0)
    for family in (DensityOnly, Bell, Flat):
        assert np.mean(family.initial_guess(data).log_prob(data)) > -3 - np.log(unit)
