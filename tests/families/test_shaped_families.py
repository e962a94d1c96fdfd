"""Families that skew or bend a simpler law: their special cases, far tails, limits and starts."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import probgraph as pg
from benchmarks.oracle import METHODS, mp
from probgraph import distributions as dist
from tests.families.cases import AT_POINTS, INVERSES, SUMMARIES
from tests.support import run

ExGaussian = dist.ExponentiallyModifiedGaussian


@pytest.mark.parametrize(
    ("law", "same"),
    [
        (dist.GeneralizedLogistic(0.4, 2, 0), dist.Logistic(0.4, 2)),
        (dist.GeneralizedLogistic(1, 0.3, 0.3), dist.LogLogistic(0, 0.3)),
        (dist.GeneralizedNormal(0.4, 2, 1), dist.Laplace(0.4, 2)),
        (dist.GeneralizedNormal(0.4, 2, 2), dist.Normal(0.4, np.sqrt(2))),
        (dist.AsymmetricLaplace(0.4, 2, 1), dist.Laplace(0.4, 2)),
        (dist.AsymmetricLaplace(0, 2e-20, 1e20), dist.Exponential(0.5)),
        (dist.TwoPieceStudentT(3.5, 0.4, 2, 1), dist.StudentT(3.5, 0.4, 2)),
        (dist.TwoPieceStudentT(1e18, 0, 2e-20, 1e20), dist.HalfNormal(2)),
        (dist.JohnsonSB(-0.6, 2, 0, 1), dist.LogitNormal(0.3, 0.5)),
        (dist.JohnsonSU(0, 1e8, 0.4, 2e8), dist.Normal(0.4, 2)),
        (dist.JohnsonSU(-60, 2, 0, 2 * np.exp(-30)), dist.LogNormal(0, 0.5)),
        (ExGaussian(0.4, 2, 1e15), dist.Normal(0.4, 2)),
        (ExGaussian(0, 1e-15, 0.5), dist.Exponential(0.5)),
        (dist.CrystalBall(0.4, 2, 12, 5), dist.Normal(0.4, 2)),
    ],
    ids=lambda law: type(law).__name__,
)
def test_special_cases_and_limits_equal_other_families(law, same):
    p = np.array([1e-6, 0.2, 0.5, 0.9, 1 - 1e-9])
    calls = [(name, [same.quantile(p)]) for name in AT_POINTS] + [(name, [p]) for name in INVERSES]
    for name, arguments in calls + [(name, []) for name in SUMMARIES]:
        found, expected = (getattr(each, name)(*arguments) for each in (law, same))
        assert_allclose(found, expected, rtol=1e-10, atol=1e-12, err_msg=name)


def test_the_two_piece_families_take_the_skewness_last():
    assert list(inspect.signature(dist.AsymmetricLaplace).parameters)[-1] == "skewness"
    assert list(inspect.signature(dist.TwoPieceStudentT).parameters)[-1] == "skewness"


# The density and the two tails as the textbooks give them, for mpmath to evaluate.


def generalized_logistic(x, loc, scale, c):
    odds = (base := 1 + c * (x - loc) / scale) ** (1 / c)
    return odds / (1 + odds) ** 2 / base / scale, odds / (1 + odds), 1 / (1 + odds)


def johnson_sb(x, skewness, tailweight, loc, scale):
    z = (x - loc) / scale
    w = skewness + tailweight * mp.log(z / (1 - z))
    return mp.npdf(w) * tailweight / (scale * z * (1 - z)), mp.ncdf(w), mp.ncdf(-w)


def generalized_normal(x, loc, scale, power):
    decay = abs((x - loc) / scale) ** power
    tail = mp.gammainc(1 / power, decay, regularized=True) / 2
    tails = (tail, 1 - tail) if x < loc else (1 - tail, tail)
    return power * mp.exp(-decay) / (2 * scale * mp.gamma(1 / power)), *tails


def two_piece_t(x, df, loc, scale, skewness):
    factor = skewness if x < loc else 1 / skewness
    ratio = df / (df + (factor * (x - loc) / scale) ** 2)
    height = ratio ** ((df + 1) / 2) / mp.sqrt(df) / mp.beta(df / 2, 0.5)
    tail = mp.betainc(df / 2, 0.5, 0, ratio, regularized=True) / (1 + factor**2)
    tails = (tail, 1 - tail) if x < loc else (1 - tail, tail)
    return 2 * height / scale / (skewness + 1 / skewness), *tails


def asymmetric_laplace(x, loc, scale, skewness):
    factor = skewness if x < loc else 1 / skewness
    height = mp.exp(-factor * abs(x - loc) / scale)
    tail = height / (1 + factor**2)
    tails = (tail, 1 - tail) if x < loc else (1 - tail, tail)
    return height / scale / (skewness + 1 / skewness), *tails


def ex_gaussian(x, loc, scale, rate):
    z, k = (x - loc) / scale, rate * scale
    carried = mp.exp(k**2 / 2 - k * z) * mp.ncdf(z - k)
    return rate * carried, mp.ncdf(z) - carried, mp.ncdf(-z) + carried


def crystal_ball(x, loc, scale, t, m):
    z, tail = (x - loc) / scale, m / t / (m - 1) * mp.npdf(t)
    total, base = tail + mp.ncdf(t), 1 - t * (z + t) / m
    if z > -t:
        lower = (tail + mp.ncdf(z) - mp.ncdf(-t)) / total
        return mp.npdf(z) / total / scale, lower, mp.ncdf(-z) / total
    lower = tail * base ** (1 - m) / total
    return mp.npdf(t) * base**-m / total / scale, lower, 1 - lower


def triangular(x, low, high, peak):
    near, side = (x - low, peak - low) if x < peak else (high - x, high - peak)
    tail = near**2 / side / (high - low)
    return 2 * tail / near, *((tail, 1 - tail) if x < peak else (1 - tail, tail))


def true_logs(formulas, x, parameters):
    """By method, the value and then its slope in the logarithm of each parameter."""

    def at(moved=None, step=0):
        values = [mp.mpf(value) * (1 + step * (i == moved)) for i, value in enumerate(parameters)]
        density, lower, upper = formulas(mp.mpf(x), *values)
        if lower < upper:
            return np.array([mp.log(density), mp.log(lower), mp.log1p(-lower)])
        return np.array([mp.log(density), mp.log1p(-upper), mp.log(upper)])

    step = mp.mpf(1e-25)
    slopes = [(at(i, step) - at(i, -step)) / (2 * step) for i in range(len(parameters))]
    return np.array([at(), *slopes], float).T


@pytest.mark.parametrize(
    ("family", "formulas", "parameters", "x"),
    [
        (dist.GeneralizedLogistic, generalized_logistic, (1, 0.01, 3), 1e307),
        (dist.JohnsonSB, johnson_sb, (0.5, 2, -1, 1), -1e-17),
        (dist.JohnsonSB, johnson_sb, (-30, 2, -1e9, 1e9 + 0.1), 0.05),
        (dist.GeneralizedNormal, generalized_normal, (1, 2, 1e4), 2.9),
        (dist.GeneralizedNormal, generalized_normal, (1e-9, 2, 1.01), 2e-9),
        (dist.TwoPieceStudentT, two_piece_t, (3, 1e-9, 2, 1e6), 1e-4),
        (dist.TwoPieceStudentT, two_piece_t, (0.4, 1, 2, 1e-5), 1e200),
        (dist.AsymmetricLaplace, asymmetric_laplace, (1, 2, 1e7), 3e7),
        (ExGaussian, ex_gaussian, (1, 2, 1e-12), 5e3),
        (ExGaussian, ex_gaussian, (1, 2, 1e-9), -900),
        (ExGaussian, ex_gaussian, (1, 2, 1e8), -9),
        (dist.CrystalBall, crystal_ball, (1, 2, 1e-7, 1.001), -3),
        (dist.CrystalBall, crystal_ball, (1, 2, 45, 3), -87),
        (dist.CrystalBall, crystal_ball, (1, 2, 0.7, 1e9), -400),
        (dist.Triangular, triangular, (-1, 1e-200, -0.3), -1e-200),
        (dist.Triangular, triangular, (-1e-12, 1, 1e-12), 3e-11),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_values_and_gradients_at_hard_points(family, formulas, parameters, x):
    inputs = [pg.constant(float(value)) for value in parameters]
    for method, truth in zip(METHODS, true_logs(formulas, x, parameters), strict=True):
        y = getattr(family(*inputs), method)(x)
        value, slopes = run([y, pg.gradients(y, inputs)])
        allowed = 1e-11 * max(abs(truth[0]), method == "log_prob") + 1e-300
        assert abs(value - truth[0]) <= allowed, method
        assert_allclose(np.multiply(slopes, parameters), truth[1:], 1e-8, allowed, err_msg=method)


@pytest.mark.parametrize("loc", [-0.2, 0.2])
def test_of_two_modes_the_higher_is_given(loc):
    law, x = dist.LogitNormal(loc, 2.0), special.expit(np.linspace(-9, 9, 18_001))
    assert_allclose(special.logit(law.mode()), special.logit(x[law.log_prob(x).argmax()]), 1e-3)


def test_the_peak_of_a_triangle_lies_between_its_ends():
    with pytest.raises(ValueError, match=r"peak must be greater than low \(0.0\) and less than hi"):
        dist.Triangular(0.0, 1.0, 1.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "law",
    [
        dist.AsymmetricLaplace(0, 1, 1.5),
        dist.GeneralizedNormal(0, 1, 0.8),
        dist.Triangular(-1, 2, 0),
    ],
    ids=lambda law: type(law).__name__,
)
def test_a_fit_is_the_best_with_its_kink_at_any_row(law):
    x, kink = law.sample(120, seed=4), "peak" if isinstance(law, dist.Triangular) else "loc"
    others = [name for name in law.parameters if name != kink]

    def best_at(row):
        def loss(logs):
            values = np.exp(logs) if kink == "loc" else np.exp(logs) * [-1, 1] + ends
            moved = law.with_parameters(dict(zip(others, values, strict=True)) | {kink: row})
            return -moved.log_prob(x).sum()

        ends = [x.min(), x.max()]
        return -optimize.minimize(loss, [0, 0], bounds=[(-5, 1)] * 2, tol=1e-10).fun

    result = pg.fit(type(law), x)
    assert result.status == "optimum"
    assert result.params[kink] == pytest.approx(x[abs(x - result.params[kink]).argmin()], abs=1e-6)
    assert_allclose(result.log_likelihood, max(map(best_at, np.sort(x)[15:-40])), atol=1e-5)


def test_errors_at_a_kink_allow_for_the_other_parameters():
    """Estimating the skewness doubles the variance of loc, from scale^2 / n."""
    result = pg.fit(dist.AsymmetricLaplace, dist.AsymmetricLaplace(0, 3, 1.6).sample(4000, seed=1))
    assert_allclose(result.stderr["loc"], 3 * np.sqrt(2 / 4000), rtol=0.08)


def test_the_row_at_a_cusp_does_not_shrink_the_error():
    power = 0.85
    result = pg.fit(
        dist.GeneralizedNormal, dist.GeneralizedNormal(0, 1, power).sample(2000, seed=1)
    )
    information = power**2 * special.gamma(2 - 1 / power) / special.gamma(1 / power)
    assert_allclose(result.stderr["loc"], (2000 * information) ** -0.5, rtol=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "source", "sign", "words"),
    [
        (dist.JohnsonSU, dist.Gamma(3, 1), 1, "becomes shifted LogNormal"),
        (dist.JohnsonSU, dist.Gamma(3, 1), -1, "becomes mirrored, shifted LogNormal"),
        (dist.JohnsonSB, dist.LogLogistic(0, 0.2), 1, "becomes shifted LogNormal"),
        (dist.JohnsonSB, dist.LogLogistic(0, 0.4), -1, "becomes mirrored, shifted LogNormal"),
        (dist.JohnsonSU, dist.Beta(4, 3), 1, "shifted LogNormal"),
        (dist.GeneralizedNormal, dist.Uniform(0, 1), 1, "becomes Uniform"),
        (dist.TwoPieceStudentT, dist.Beta(2, 3), 1, "becomes two-piece Normal"),
        (dist.TwoPieceStudentT, dist.Pareto(3, 1), 1, "becomes half-t"),
        (dist.AsymmetricLaplace, dist.Pareto(3, 1), -1, "becomes mirrored, shifted Exponential"),
        (ExGaussian, dist.Gamma(3, 1e-9), -1, "becomes Normal"),
        (ExGaussian, dist.Pareto(3, 1), 1, "becomes shifted Exponential"),
        (dist.CrystalBall, dist.Gamma(3, 1), 1, "becomes Normal"),
        (dist.CrystalBall, dist.Gamma(3, 1), -1, "with an exponential tail"),
        (dist.CrystalBall, dist.Pareto(3, 1), -1, "becomes mirrored, shifted Lomax"),
        (dist.Triangular, dist.Exponential(1), 1, "no standard error for low, peak"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_fit_that_runs_to_a_limit_names_it(family, source, sign, words):
    result = pg.fit(family, x := sign * source.sample(400, seed=0))
    assert_allclose(result.distribution.log_prob(x).sum(), result.log_likelihood, atol=1e-6)
    assert result.status == "boundary"
    assert words in result.message


@pytest.mark.parametrize("sign", [1, -1])
def test_a_generalized_logistic_fit_with_a_pole_at_its_end_has_no_maximum(sign):
    with pytest.warns(pg.ConvergenceWarning, match="without bound"):
        pg.fit(dist.GeneralizedLogistic, dist.GeneralizedLogistic(0, 1, 1.6 * sign).sample(200, 0))


@pytest.mark.parametrize(
    "law",
    [
        dist.GeneralizedLogistic(5, 2, -0.4),
        dist.JohnsonSU(0.5, 1.5, 5, 2),
        dist.JohnsonSB(0.5, 1.5, 5, 2),
        dist.GeneralizedNormal(5, 2, 3),
        dist.TwoPieceStudentT(4, 5, 2, 2),
        dist.AsymmetricLaplace(5, 2, 2),
        ExGaussian(5, 2, 0.3),
        dist.CrystalBall(5, 2, 1, 3),
        dist.Triangular(5, 9, 6),
    ],
    ids=lambda law: type(law).__name__,
)
def test_a_start_suits_any_one_known_parameter(law):
    x = law.sample(1000, seed=3)
    for name, value in law.parameters.items():
        start = type(law).initial_guess(x, **{name: value})
        assert_allclose(start.parameters[name], value, rtol=1e-12)
        assert start.log_prob(x).mean() > law.log_prob(x).mean() - 0.03, name
