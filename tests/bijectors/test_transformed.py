"""TransformedDistribution, against SciPy's laws and sums over atoms."""

import pickle

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist
from probgraph.distributions import TransformedDistribution as Transformed
from tests.bijectors.cases import CASES, TRIANGLE, BoxCox, Cubic
from tests.support import check_derivatives, run

NORMAL = dist.Normal(0.0, 1.0)
SCIPY_NAMES = {
    "log_prob": "logpdf",
    "cdf": "cdf",
    "log_cdf": "logcdf",
    "survival_function": "sf",
    "log_survival_function": "logsf",
}


class Squash(bij.Bijector):
    """Declares nothing, is bounded, and is NaN at infinity."""

    def forward(self, x):
        return x / (1 + abs(x))

    def inverse(self, y):
        return y / (1 - abs(y))


class Inverse(bij.Bijector):
    """Declares nothing, and is monotone only on a half-line."""

    def forward(self, x):
        return 1 / x

    inverse = forward


def chain(*bijectors):
    return bij.Chain(bijectors)


def symbolic(law):
    return law.with_parameters({k: pg.constant(v) for k, v in law.parameters.items()})


CONTINUOUS = {
    "lognormal": (
        Transformed(dist.Normal(0.3, 0.5), bij.Exp()),
        stats.lognorm(0.5, 0, np.exp(0.3)),
    ),
    "inverse gamma": (Transformed(dist.Gamma(6.0, 2.0), bij.Reciprocal()), stats.invgamma(6, 0, 2)),
    "user's": (Transformed(dist.Gamma(6.0, 2.0), Inverse()), stats.invgamma(6, 0, 2)),
    "weibull": (Transformed(dist.Exponential(1.0), bij.Power(0.4)), stats.weibull_min(2.5)),
    "frechet": (Transformed(dist.Exponential(1.0), bij.Power(-0.2)), stats.invweibull(5)),
    "gumbel": (
        Transformed(dist.Exponential(1.0), chain(bij.Shift(1.0), bij.Scale(-2.0), bij.Log())),
        stats.gumbel_r(1, 2),
    ),
    "reflected": (
        Transformed(dist.Weibull(2.0, 1.0), chain(bij.Shift(3.0), bij.Scale(-0.5))),
        stats.weibull_max(2, 3, 0.5),
    ),
    "johnson": (Transformed(NORMAL, bij.Sigmoid(2.0, 5.0)), stats.johnsonsb(0, 1, 2, 3)),
    "logistic": (Transformed(dist.Uniform(0.0, 1.0), bij.Invert(bij.Sigmoid())), stats.logistic()),
    "nested": (
        Transformed(Transformed(NORMAL, bij.Scale(-0.5)), bij.Exp()),
        stats.lognorm(0.5),
    ),
}
each_law = pytest.mark.parametrize(("law", "oracle"), CONTINUOUS.values(), ids=CONTINUOUS)


@each_law
@pytest.mark.parametrize("form", [lambda law: law, symbolic], ids=["plain", "symbolic"])
def test_methods_match_scipy(law, oracle, form):
    law, p = form(pickle.loads(pickle.dumps(law))), np.array([0, 1e-5, 0.3, 0.8, 1 - 1e-5, 1])
    low, high = oracle.support()
    inside = oracle.ppf(p[1:-1])
    y = np.concatenate([inside, [low - 1, high + 1, np.nan]])
    for ours, theirs in SCIPY_NAMES.items():
        with np.errstate(all="ignore"):
            expected = getattr(oracle, theirs)(y)
        if ours == "log_prob":
            expected[np.isinf(y)] = -np.inf
        assert_allclose(run(getattr(law, ours)(y)), expected, rtol=1e-9, err_msg=ours)
    assert_allclose(run(law.quantile(p)), oracle.ppf(p), rtol=1e-9)
    assert_allclose(run(law.inverse_survival_function(p)), oracle.isf(p), rtol=1e-9)
    hazard = oracle.logpdf(inside) - oracle.logsf(inside)
    assert_allclose(run(law.log_hazard(inside)), hazard, rtol=1e-9, atol=1e-12)
    assert stats.kstest(run(law.sample(500, seed=1)), oracle.cdf).pvalue > 1e-3


@each_law
def test_moments_match_scipy(law, oracle):
    found = [law.mean(), law.variance(), law.entropy()]
    assert_allclose(found, [oracle.mean(), oracle.var(), oracle.entropy()], rtol=1e-7, atol=1e-12)
    mode = law.mode()
    assert (oracle.pdf(mode) > oracle.pdf([mode - 1e-4, mode + 1e-4])).all()


@each_law
def test_it_can_be_quantized_and_truncated(law, oracle):
    k = np.arange(-3.0, 8.0)
    masses = oracle.cdf(k) - oracle.cdf(k - 1)
    for form in (law, symbolic(law)):
        assert_allclose(run(dist.QuantizedDistribution(form).prob(k)), masses, atol=1e-14)
    low, middle, high = oracle.ppf([0.2, 0.3, 0.7])
    assert_allclose(dist.Truncated(law, low, high).cdf(middle), 0.2)
    assert_allclose(dist.Truncated(law, low, high).quantile(0.2), middle)


@pytest.mark.parametrize("case", [x for x in CASES if not x.event and not x.batch], ids=str)
def test_the_density_integrates_to_the_cdf(case):
    law = Transformed(dist.Gamma(3.0, 2.0) if case.positive else NORMAL, case.bijector)
    low, high = law.quantile([0.2, 0.7])
    assert_allclose(integrate.quad(law.prob, low, high, limit=200)[0], 0.5, rtol=1e-7)
    assert_allclose(law.cdf([low, high]), [0.2, 0.7])


def test_g17_a_decreasing_bijector_swaps_the_tails():
    law = Transformed(dist.Exponential(2.0), bij.Scale(-1.0))
    assert_allclose(law.cdf(-0.5), 0.3678794411714423, rtol=1e-14)
    assert_allclose(law.log_cdf(-500.0), -1000, rtol=1e-14)
    assert_allclose(law.quantile(0.1), -1.151292546497023, rtol=1e-14)
    assert_allclose(law.prob([0.0, 1e-300]), [2, 0])


def test_g18_nothing_is_remembered_of_where_a_value_came_from():
    law, y = Transformed(NORMAL, bij.Exp()), bij.Exp().forward(pg.constant(0.7))
    assert_allclose(run(pg.gradients(law.log_prob(y), [y])), [-1.7 / np.exp(0.7)], rtol=1e-14)


def test_g19_a_scalar_bijector_counts_once_for_each_coordinate():
    law = Transformed(dist.MultivariateNormalTriL(np.zeros(3), np.eye(3)), bij.Scale(2.0))
    assert_allclose(law.log_prob([2.0, 0.0, -2.0]), -5.836257141293854, rtol=1e-14, strict=True)


def test_far_tails_and_narrow_cells():
    law = Transformed(NORMAL, bij.Exp())
    assert_allclose(law.log_cdf(1e-300), special.log_ndtr(np.log(1e-300)), rtol=1e-14)
    assert_allclose(law.log_survival_function(1e300), special.log_ndtr(-np.log(1e300)), rtol=1e-14)
    assert_allclose(law.inverse_survival_function(1e-200), np.exp(-special.ndtri(1e-200)))
    with mp.workdps(60):
        cells = [mp.ncdf(-mp.log(k - 1)) - mp.ncdf(-mp.log(k)) for k in (10**3, 10**7, 10**14)]
        expected = [float(mp.log(cell)) for cell in cells]
    assert_allclose(
        dist.QuantizedDistribution(law).log_prob([1e3, 1e7, 1e14]), expected, rtol=1e-13
    )
    apart = dist.MixtureSameFamily(dist.Categorical(probs=[0.5, 0.5]), dist.Normal([-40, 40], 1))
    valley = dist.QuantizedDistribution(Transformed(apart, bij.Scale(-1.0))).log_prob(1)
    assert_allclose(valley, np.log(0.5) + special.log_ndtr(-39), rtol=1e-13)


@pytest.mark.parametrize("form", [lambda law: law, symbolic], ids=["plain", "symbolic"])
def test_tails_go_on_where_the_inner_value_is_no_float(form):
    gumbel = form(Transformed(dist.Exponential(1.0), chain(bij.Scale(-1.0), bij.Invert(bij.Exp()))))
    y = np.array([3.0, 720.0, 5000.0])
    for method in ("log_prob", "log_survival_function", "log_hazard"):
        expected = getattr(dist.Gumbel(0.0, 1.0), method)(y)
        assert_allclose(run(getattr(gumbel, method)(y)), expected, rtol=1e-12, atol=1e-11)
    cell = dist.QuantizedDistribution(gumbel).log_prob(900)
    assert_allclose(run(cell), np.log(np.e - 1) - 900, rtol=1e-13)
    log_gamma = form(Transformed(dist.Gamma(0.001, 1.0), bij.Log()))
    expected = float(mp.gammainc(0.001, mp.exp(-900), regularized=True))
    assert_allclose(run(log_gamma.survival_function(-900.0)), expected, rtol=1e-10)
    log_pareto = form(Transformed(dist.Pareto(2.0, 1.0), bij.Log()))
    assert_allclose(run(log_pareto.log_survival_function(900.0)), -1800, rtol=1e-13)
    weibull = form(Transformed(dist.Exponential(1.0), bij.Power(0.1)))
    assert_allclose(run(weibull.log_cdf(1e-200)), -2000 * np.log(10), rtol=1e-13)


def test_the_hazard_of_a_reflected_law_does_not_cancel():
    law, y = Transformed(NORMAL, bij.Scale(-1.0)), np.array([1.0, 1e3, 1e9])
    for form in (law, symbolic(law)):
        assert_allclose(run(form.log_hazard(y)), NORMAL.log_hazard(y), rtol=1e-13)
    check_derivatives(
        lambda a: Transformed(dist.Gamma(a, 1.0), bij.Reciprocal()).log_hazard(0.4), 2.5
    )


@pytest.mark.parametrize("signs", [[2.0, -3.0], [-2.0, -3.0]])
def test_the_direction_is_per_element_and_may_be_known_only_at_run_time(signs):
    scale = pg.placeholder(pg.float64, [None])
    y, p = np.array([[-1.5], [0.0], [2.0]]), np.array([[0.0], [0.25], [1.0]])
    for inner in (dist.Gamma(2.0, 1.0), dist.Poisson(1.5)):
        for method, at in [*((name, y) for name in SCIPY_NAMES), ("quantile", p)]:
            apart = np.hstack(
                [getattr(Transformed(inner, bij.Scale(s)), method)(at) for s in signs]
            )
            assert_allclose(getattr(Transformed(inner, bij.Scale(signs)), method)(at), apart)
            fed = getattr(Transformed(inner, bij.Scale(scale)), method)(at)
            assert_allclose(run(fed, {scale: signs}), apart)


@pytest.mark.slow
@pytest.mark.parametrize("method", [*SCIPY_NAMES, "log_hazard", "quantile"])
def test_derivatives(method):
    def evaluate(rate, scale, power, y):
        law = Transformed(
            dist.Exponential(rate), chain(bij.Shift(1.0), bij.Scale(scale), BoxCox(power))
        )
        return getattr(law, method)(y)

    check_derivatives(evaluate, 1.3, [0.8, -0.6], 0.7, [0.4, 0.6])


def test_the_support_of_a_users_bijector_is_found_from_its_limits():
    law = Transformed(NORMAL, Squash())
    assert_array_equal(law.quantile([0, 1]), [-1, 1])
    assert_array_equal(law.prob([-2.0, 1.0, 2.0]), 0)
    assert_array_equal(law.cdf([-2.0, 2.0]), [0, 1])
    assert_allclose(Transformed(NORMAL, Cubic()).cdf(7.0), special.ndtr(1.0))


def test_a_closed_end_keeps_its_density():
    law = Transformed(dist.Uniform(0.0, 3.0), bij.Scale(0.1))
    assert_allclose(law.prob(law.quantile([0.0, 1.0])), 1 / 0.3)


def test_reciprocal_on_either_side_of_zero_and_across_it():
    negative = Transformed(dist.Uniform(-2.0, 0.0), bij.Reciprocal())
    assert_allclose(negative.cdf([-1.0, -0.1]), [0.5, 1.0])
    across = Transformed(dist.Cauchy(0.0, 1.0), bij.Reciprocal())
    assert_allclose(across.prob([-2.0, 3.0]), stats.cauchy.pdf([-2.0, 3.0]))
    with pytest.raises(ValueError, match="not monotone"):
        across.cdf(1.0)


@pytest.mark.parametrize(
    "bijector",
    [bij.Shift(1.0), bij.Scale(-2.0), bij.Scale(0.7), bij.Scale(-0.1), bij.Softplus(), Cubic()],
    ids=repr,
)
def test_a_discrete_law_has_its_masses_moved(bijector):
    law = Transformed(dist.Binomial(6, probs=0.5), bijector)
    order = np.argsort(bijector.forward(np.arange(7)))
    atoms, masses = bijector.forward(order), stats.binom.pmf(order, 6, 0.5)
    between, total = (atoms[1:] + 9 * atoms[:-1]) / 10, np.cumsum(masses)
    for form in (law, symbolic(law)):
        assert_allclose(run(form.prob(atoms)), masses)
        assert_array_equal(run(form.prob(between)), 0)
        assert_allclose(run(form.cdf(atoms)), total)
        assert_allclose(run(form.survival_function(between)), 1 - total[:-1])
        assert_allclose(
            run(form.log_hazard(atoms)), np.log(masses / (1 - total + masses)), atol=1e-13
        )
    assert_array_equal(law.quantile(law.cdf(atoms)), atoms)
    assert_array_equal(law.quantile(total - masses / 2), atoms)
    assert_array_equal(law.inverse_survival_function(law.survival_function(atoms)), atoms)
    assert set(law.sample(100, seed=0)) <= set(atoms)
    window = dist.Truncated(law, atoms[1], atoms[4])
    assert_allclose(window.prob(atoms[1:5]), masses[1:5] / masses[1:5].sum())
    assert_allclose(window.quantile(0.01), atoms[1], rtol=1e-14)
    mean = masses @ atoms
    assert_allclose([law.mean(), law.variance()], [mean, masses @ (atoms - mean) ** 2])
    assert_allclose([law.entropy(), law.mode()], [stats.entropy(masses), atoms[3]])


def test_moments_of_an_unbounded_discrete_law_are_summed_or_refused():
    rate = np.array([0.5, 3.0])
    assert_allclose(Transformed(dist.Poisson(rate), bij.Exp()).mean(), np.exp(rate * (np.e - 1)))
    with pytest.raises(ArithmeticError, match="may be infinite"):
        Transformed(dist.Geometric(probs=0.5), bij.Exp()).mean()
    assert_allclose(Transformed(dist.Poisson(1e14), bij.Softplus()).mean(), 1e14, rtol=1e-12)


def test_an_atom_is_found_by_its_decimal_spelling():
    law = Transformed(dist.Binomial(3, probs=0.5), bij.Scale([0.1, 0.7]))
    assert_allclose(law.prob([0.3, 2.1]), 0.125)
    assert_array_equal(law.cdf([0.3, 2.1]), 1)


def test_only_the_density_of_a_mixed_law_takes_the_jacobian():
    law = Transformed(dist.ZeroInflated(dist.Exponential(1.0), probs=0.3), bij.Scale(-2.0))
    assert_allclose(law.prob([0.0, -2.0]), [0.3, 0.7 * np.exp(-1) / 2])
    assert_allclose(law.cdf([0.0, -1e-300]), [1.0, 0.7])
    inflated = dist.ZeroInflated(dist.Exponential(3.0), probs=0.3)
    assert_allclose(Transformed(inflated, bij.Exp()).mean(), 0.3 + 0.7 * 1.5)


def test_an_affine_map_of_vectors():
    loc, scale = np.array([1.0, 2.0, 3.0]), np.array([2.0, -1.0, 0.5])
    bijector = chain(
        bij.Shift(loc), bij.Permute([2, 0, 1]), bij.ScaleMatvecTriL(TRIANGLE), bij.Scale(scale)
    )
    law = Transformed(dist.Independent(dist.Normal(np.zeros(3), 1.0), 1), bijector)
    matrix = (TRIANGLE * scale)[[2, 0, 1]]
    oracle, y = stats.multivariate_normal(loc, matrix @ matrix.T), law.sample(5, seed=0)
    assert (law.batch_shape, law.event_shape) == ((), (3,))
    for form in (law, symbolic(law)):
        assert_allclose(run(form.log_prob(y)), oracle.logpdf(y), strict=True)
        assert_allclose(run(form.covariance()), oracle.cov)
        assert_allclose(run([form.mean(), form.variance()]), [loc, oracle.cov.diagonal()])
        assert_allclose(run(form.entropy()), oracle.entropy(), strict=True)
    assert_allclose(Transformed(law, bij.Invert(bijector)).covariance(), np.eye(3), atol=1e-12)


def test_a_batch_of_bijectors_gives_independent_draws():
    law = Transformed(dist.MultivariateNormalDiag(np.zeros(3)), bij.Scale([[1.0], [2.0]]))
    first, second = law.sample(seed=0)
    assert (law.batch_shape, law.event_shape) == ((2,), (3,))
    assert not np.allclose(2 * first, second)
    assert_allclose(law.entropy(), 3 * stats.norm(0, [1, 2]).entropy())


def test_maps_onto_and_off_the_simplex():
    shares = Transformed(dist.MultivariateNormalDiag([0.3], [0.8]), bij.SoftmaxCentered())
    assert shares.event_shape == (2,)
    first = Transformed(dist.Normal(0.3, 0.8), bij.Sigmoid())
    assert_allclose(shares.prob([[0.2, 0.8], [0.2, 0.7], [0, 1]]), [first.prob(0.2), 0, 0])
    ratios = Transformed(dist.Dirichlet([2.0, 3.0]), bij.Invert(bij.SoftmaxCentered()))
    logit = Transformed(dist.Beta(2.0, 3.0), bij.Invert(bij.Sigmoid()))
    assert_allclose(ratios.log_prob([0.4]), logit.log_prob(0.4))
    assert ratios.sample(4, seed=0).shape == (4, 1)


@pytest.mark.parametrize(
    ("bijector", "outside"),
    [
        (bij.Exp(), [1.0, -1.0, 1.0]),
        (bij.Ascending(), [1.0, 3.0, 2.0]),
        (chain(bij.ScaleMatvecTriL(TRIANGLE), bij.Exp()), [1.0, -5.0, 1.0]),
        (chain(bij.Exp(), bij.Ascending()), [3.0, 2.0, 4.0]),
        (bij.FillScaleTriL(), [[1.0, 0.5], [0.0, 1.0]]),
        (bij.FillScaleTriL(), [[1e-9, 0.0], [0.0, 1.0]]),
    ],
)
def test_vectors_outside_the_image_have_no_density(bijector, outside):
    law = Transformed(dist.MultivariateNormalDiag(np.zeros(3)), bijector)
    assert law.log_prob(outside) == -np.inf
    assert np.isfinite(law.log_prob(law.sample(9, seed=0))).all()


def test_discrete_vectors_take_no_jacobian():
    counts = dist.Multinomial(4, probs=[0.2, 0.3, 0.5])
    law = Transformed(counts, bij.Scale(0.1))
    assert_allclose(law.prob([[0.3, 0.1, 0], [0.25, 0.15, 0]]), [counts.prob([3, 1, 0]), 0])


def test_sizes_may_be_known_only_at_run_time():
    loc = pg.placeholder(pg.float64, [None])
    law = Transformed(dist.MultivariateNormalDiag(loc), bij.SoftmaxCentered())
    draws = run(dist.Independent(law, 0).sample(4, seed=0), {loc: [0.0, 1.0]})
    assert draws.shape == (4, 3)
    assert_allclose(draws.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("inner", "bijector", "message"),
    [
        (NORMAL, bij.Log(), "Log must be positive"),
        (dist.Gamma(2.0, 1.0), chain(bij.Power(0.5), bij.Shift(-1.0)), "from -1.0 to inf"),
        (NORMAL, Inverse(), "not strictly monotone"),
        (dist.Normal([0.0, 0.0], 1.0), bij.Ascending(), "Independent"),
        (dist.Dirichlet([1.0, 2.0]), bij.Scale(2.0), "k - 1 dimensions"),
        (dist.MultivariateNormalDiag([0.0]), bij.Shift([1.0, 2.0]), "does not fit"),
        (dist.MultivariateNormalDiag([0.0, 0.0]), bij.ScaleMatvecTriL(TRIANGLE), "size 3"),
    ],
)
def test_combinations_that_are_no_law_are_refused(inner, bijector, message):
    with pytest.raises(ValueError, match=message):
        Transformed(inner, bijector)


@pytest.mark.parametrize("sign", [1.0, -1.0])
@pytest.mark.parametrize(("family", "power"), [(dist.Gamma, 1), (dist.InverseGamma, -1)])
def test_draws_and_quantiles_whose_inner_value_leaves_the_floats(family, power, sign):
    def law(a):
        return Transformed(family(a, 1.0), bij.Chain([bij.Scale(sign), bij.Log()]))

    a, sign_of_log = 1e-3, sign * power
    # So far out, P[Gamma <= x] is x**a / Gamma(a + 1).
    expected = sign_of_log * (np.log(1e-9) + special.gammaln(1 + a)) / a
    inverse = law(a).quantile if sign_of_log > 0 else law(a).inverse_survival_function
    assert_allclose(inverse(1e-9), expected, rtol=1e-10)

    draws = sign_of_log * law(a).sample(5000, seed=0)
    assert stats.kstest(draws, stats.loggamma(a).cdf).pvalue > 0.01
    shape = pg.constant(a)
    slope = pg.gradients(pg.reduce_mean(law(shape).sample(5000, seed=0)), shape)[0].eval()
    assert_allclose(sign_of_log * slope, special.polygamma(1, a), rtol=0.05)
