import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import probgraph as pg
from benchmarks import sweep
from probgraph import distributions as dist
from tests.fitting.cases import in_case_order
from tests.inference import fits
from tests.support import CASES, columns

DROP = stats.chi2(1).ppf(0.95) / 2


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name]["profile_ci95"]])
def test_profile_ends_match_the_real_cases(name):
    intervals = fits.case(name).confint()
    ends = [in_case_order(name, {k: pair[i] for k, pair in intervals.items()}) for i in (0, 1)]
    assert_allclose(np.transpose(ends), list(CASES[name]["profile_ci95"].values()), rtol=1e-6)


def test_a_mixtures_weights_match_a_profile_by_scipy():
    result, x = fits.case("faithful_normal_mixture"), columns("faithful.csv")["waiting"]
    low, high = result.confint()["mixture_distribution.probs"]
    assert_allclose(low, 1 - high[::-1])

    def loss(p, w):
        return -np.log(stats.norm.pdf(x[:, None], p[:2], p[2:]) @ [w, 1 - w]).sum()

    for w in (low[0], high[0]):
        best = optimize.minimize(loss, [55, 80, 6, 6], args=(w,))
        assert_allclose(result.log_likelihood + best.fun, DROP, atol=1e-6)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e9)])
def test_a_normal_mean_has_its_closed_form_in_any_units(unit, offset):
    x = fits.normal_draws()
    reach = x.std() * np.sqrt(np.expm1(stats.chi2(1).ppf(0.9) / len(x)))
    ends = np.array(pg.fit(dist.Normal, offset + unit * x).confint(0.9)["loc"])
    assert_allclose((ends - offset) / unit, [x.mean() - reach, x.mean() + reach], rtol=1e-6)


def test_wald_intervals_and_shapes():
    result = fits.case("lung_weibull_aft")
    low, high = result.confint(0.9, "wald")["beta"]
    assert_allclose(
        [low, high], stats.norm(result.params["beta"], result.stderr["beta"]).interval(0.9)
    )
    assert [end.shape for end in result.confint()["beta"]] == [(4,), (4,)]
    assert all(isinstance(end, float) for end in result.confint()["concentration"])
    assert list(result.confint(names=["concentration"])) == ["concentration"]


def test_a_boundary_has_a_one_sided_profile_and_no_wald_interval():
    result = pg.fit(dist.Poisson, np.zeros(20))
    assert_allclose(result.confint()["rate"], [0, DROP / 20], rtol=1e-6)
    assert np.isnan(result.confint(method="wald")["rate"]).all()


def test_a_limit_is_an_open_end():
    result, x = fits.student_on_light_tails(), np.linspace(0, 1, 60)
    low, high = result.confint()["df"]
    assert high == np.inf
    held = pg.fit(dist.StudentT, x, fixed={"df": low})
    assert_allclose(result.log_likelihood - held.log_likelihood, DROP, rtol=1e-6)


def test_a_limit_of_an_unbounded_parameter():
    x = np.abs(np.random.default_rng(3).normal(size=30))
    result = pg.fit(dist.SkewNormal, x)
    intervals = result.confint(names=["loc", "skewness"])
    # Just past the least value, the profile of loc falls off a cliff and then seems level.
    assert x.min() < intervals["loc"][1] < x.mean()
    low, high = intervals["skewness"]
    assert high == np.inf
    held = pg.fit(dist.SkewNormal, x, fixed={"skewness": low})
    assert_allclose(result.log_likelihood - held.log_likelihood, DROP, rtol=1e-5)


def test_a_profile_returns_from_a_limit_when_that_pays():
    x = np.random.default_rng(5).standard_t(10, 25)
    result = pg.fit(dist.StudentT, x)
    assert result.status == "boundary"
    for end in result.confint()["scale"]:
        held = pg.fit(dist.StudentT, x, fixed={"scale": end})
        assert_allclose(result.log_likelihood - held.log_likelihood, DROP, rtol=1e-5)


def test_an_interior_estimate_can_have_an_open_end():
    x = dist.InverseGaussian(10.0, 0.3).sample(12, seed=1)
    result = pg.fit(dist.InverseGaussian, x)
    levy = stats.levy(0, 1 / np.mean(1 / x)).logpdf(x).sum()
    assert 0 < result.log_likelihood - levy < DROP
    assert result.confint()["loc"][1] == np.inf


def test_bounds_of_the_user_end_an_interval():
    x = fits.normal_draws()
    init = {"loc": pg.Parameter(0.0, high=x.mean() + 0.1)}
    assert pg.fit(dist.Normal, x, init=init).confint()["loc"][1] == x.mean() + 0.1


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1, 1e9)])
def test_the_end_of_a_uniform_has_its_exact_interval(unit, offset):
    x = offset + unit * np.random.default_rng(0).uniform(2, 5, 40)
    result = pg.fit(dist.Uniform, x, fixed={"low": offset + 2 * unit})
    low, high = result.confint()["high"]
    assert low == x.max()
    # P[max / width <= t] = t^n, so this covers with probability 0.95 exactly.
    assert_allclose(((x.max() - offset - 2 * unit) / (high - offset - 2 * unit)) ** 40, 0.05, 1e-4)


def test_an_end_of_the_support_that_depends_on_a_covariate():
    t = np.linspace(1, 5, 40)
    x = t * np.random.default_rng(0).random(40)
    result = pg.fit(lambda b, t: dist.Uniform(0.0, b * t), x, init={"b": 5.0}, covariates={"t": t})
    assert_allclose(result.confint()["b"], (x / t).max() * np.array([1, 20 ** (1 / 40)]), 1e-6)


@pytest.mark.slow
def test_one_parameter_moves_to_keep_the_rows_in_the_support_of_another():
    x = np.random.default_rng(0).uniform(2, 5, 40)
    init = {"centre": 3.0, "reach": pg.Parameter(5.0, low=0)}
    result = pg.fit(
        lambda centre, reach: dist.Uniform(centre - reach, centre + reach), x, init=init
    )
    intervals, least = result.confint(), np.ptp(x) / 2
    most = least * 20 ** (1 / 40)
    assert_allclose(intervals["reach"], [least, most], rtol=1e-6)
    assert_allclose(intervals["centre"], [x.max() - most, x.min() + most], rtol=1e-6)


def test_pareto():
    x = dist.Pareto(2.0, 3.0).sample(50, seed=1)
    result = pg.fit(dist.Pareto, x)
    intervals = result.confint()
    assert intervals["scale"][1] == x.min()
    best = 1 / np.log(x / intervals["scale"][0]).mean()
    drop = result.log_likelihood - stats.pareto(best, 0, intervals["scale"][0]).logpdf(x).sum()
    assert_allclose(drop, -np.log(0.05), rtol=1e-6)
    for end in intervals["concentration"]:
        drop = result.log_likelihood - stats.pareto(end, 0, x.min()).logpdf(x).sum()
        assert_allclose(drop, DROP, rtol=1e-6)


@pytest.mark.parametrize("count", [40, 41])
def test_kinks(count):
    x = np.random.default_rng(0).laplace(size=count)
    result = pg.fit(dist.Laplace, x)
    intervals = result.confint()
    laws = [stats.laplace(end, np.abs(x - end).mean()) for end in intervals["loc"]]
    laws += [stats.laplace(np.median(x), end) for end in intervals["scale"]]
    assert_allclose([result.log_likelihood - law.logpdf(x).sum() for law in laws], DROP, 1e-6)


def test_shares_are_binomial_even_beside_an_empty_class():
    counts = np.array([3, 5, 0])
    result = pg.fit(dist.Categorical(probs=[0.3, 0.3, 0.4]), [0, 1, 2], weights=counts)
    low, high = result.confint()["probs"]

    def binomial(p):
        return special.xlogy(counts, p) + special.xlog1py(8 - counts, -p)

    assert low[2] == 0
    assert_allclose((binomial(counts / 8) - binomial(low))[:2], DROP, rtol=1e-6)
    assert_allclose(binomial(counts / 8) - binomial(high), DROP, rtol=1e-6)


def test_a_cholesky_factor():
    x = np.column_stack(list(columns("faithful.csv").values()))
    low, high = pg.fit(dist.MultivariateNormalTriL, x).confint(names="scale_tril")["scale_tril"]
    assert low[0, 1] == high[0, 1] == 0
    assert_allclose([low[0, 0], high[0, 0]], pg.fit(dist.Normal, x[:, 0]).confint()["scale"])


def test_a_profile_that_climbs_past_the_fit_is_reported():
    x = dist.GeneralizedExtremeValue(0.0, 1.0, -0.3).sample(15, seed=2)
    result = pg.fit(dist.GeneralizedExtremeValue, x)
    with pytest.warns(pg.ConvergenceWarning, match="concentration is unreliable") as caught:
        assert result.confint(names="concentration")["concentration"][0] == -np.inf
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"level": 95}, "level must be between 0 and 1"),
        ({"level": np.nan}, "level must be between 0 and 1"),
        ({"method": "bca"}, "method must be"),
        ({"names": "shape"}, "no parameter 'shape'. The fit has: concentration, scale"),
    ],
)
def test_bad_arguments(keywords, message):
    with pytest.raises(ValueError, match=message):
        fits.case("genfan_weibull").confint(**keywords)


def test_nothing_is_inferred_from_an_unconverged_fit():
    result = fits.without_maximum()
    for work in (result.confint, result.bootstrap, result.goodness_of_fit):
        with pytest.raises(ValueError, match=r"needs a converged fit.*no_maximum"):
            work()
    with pytest.raises(ValueError, match="needs a converged fit"):
        result.derive(lambda p: p["scale"])


def test_progress_shows_only_when_asked_for(capsys):
    result = fits.case("genfan_weibull")
    result.confint()
    result.bootstrap(3)
    assert capsys.readouterr() == ("", "")
    result.confint(progress=True)
    result.bootstrap(3, progress=True)
    shown = capsys.readouterr().err
    assert "Profiling" in shown
    assert "Refitting" in shown


@pytest.mark.parametrize("seed", [5, 11, 12])
def test_a_profile_that_levels_off_towards_a_power_law_is_open(seed):
    # As its scale grows, a truncated log-normal becomes a power law, which fits nearly as well.
    x = dist.Truncated(dist.LogNormal(8.0, 3.0), 1e3, 6e5).sample(100, seed=seed)
    result = pg.fit(dist.LogNormal, x, truncation=(1e3, 6e5))
    limit = pg.fit(dist.Exponential, np.log(x), truncation=np.log([1e3, 6e5]))
    assert result.log_likelihood - (limit.log_likelihood - np.log(x).sum()) < 1.9
    assert result.confint(names="scale")["scale"][1] == np.inf


@pytest.mark.parametrize("index", [9, 18])
def test_a_profile_leaves_the_plateau_on_which_a_limit_lies(index):
    # At a small scale a finite df pays, but no slope leads to it from df = 1e12.
    _, data, _ = sweep.draw("StudentT", index)
    data = pg.Censored(data.lower - 1e9, data.upper - 1e9)
    result, seen = pg.fit(dist.StudentT, data), data.lower == data.upper
    assert result.status == "boundary"
    low = result.confint(names="scale")["scale"][0]

    def loss(p):
        law = stats.t(np.exp(p[0]), p[1], low)
        return -np.where(seen, law.logpdf(data.lower), law.logsf(data.lower)).sum()

    best = optimize.minimize(loss, [1.0, 0.0])
    assert_allclose(result.log_likelihood + best.fun, DROP, 1e-5)


def test_a_share_that_is_one():
    low, high = pg.fit(dist.Categorical(probs=[0.5, 0.5]), [0] * 400).confint()["probs"]
    assert_allclose([low, high], [[np.exp(-DROP / 400), 0], [1, -np.expm1(-DROP / 400)]], 1e-6)
