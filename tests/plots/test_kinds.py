"""The numbers in each kind of plot, against formulas that are written out here."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import probgraph as pg
from probgraph import distributions as dist
from probgraph.inference import bands
from tests.inference import fits
from tests.plots.seeing import band, faults, legend, line, points
from tests.support import columns

Z = stats.norm.isf(0.025)


def lung():
    table = pd.DataFrame(columns("lung.csv"))
    table["sex"] = table["female"].map({0: "male", 1: "female"})
    return table, pg.Censored.right(table["lower"], table["upper"].notna())


def assert_survival(curve, rows):
    """A drawn staircase is SciPy's Kaplan-Meier estimate."""
    x, heights = curve.get_xydata().T
    data = stats.CensoredData.right_censored(rows["lower"], rows["upper"].isna())
    assert_allclose(heights[2:-2:2], stats.ecdf(data).sf.evaluate(x[2:-2:2]), atol=1e-12)
    assert len(x) > 20


def test_weibull_paper_is_straight_and_its_band_is_the_profile():
    result = fits.case("genfan_weibull")
    (axes,) = result.plot(kind="probability", level=0.9).axes
    assert legend(axes) == ["fitted", "90% profile band", "Kaplan-Meier"]
    across, up = axes.transData.transform(line(axes, "fitted").T).T
    assert_allclose(np.diff(up) / np.diff(across), np.ptp(up) / np.ptp(across), rtol=1e-6)
    assert_allclose(points(axes)[:, 0], [450, 0.5 / 70])

    table = columns("genfan.csv")
    t, failed = table["lower"], ~np.isnan(table["upper"])

    def deviance(x, p):
        def fall(k):
            law = stats.weibull_min(k, scale=x / (-np.log1p(-p)) ** (1 / k))
            return result.log_likelihood - np.where(failed, law.logpdf(t), law.logsf(t)).sum()

        return 2 * optimize.minimize_scalar(fall, bounds=(0.2, 4)).fun

    found = [deviance(x, p) for x, *ends in np.transpose(band(axes))[17::90] for p in ends]
    assert_allclose(found, stats.chi2.ppf(0.9, 1), rtol=0.02)


@pytest.mark.parametrize(
    "law",
    [
        dist.LogNormal(1.0, 2.0),
        dist.Gumbel(-3.0, 2.0),
        dist.LogLogistic(1.0, 0.3),
        dist.Exponential(2.0),
    ],
    ids=lambda law: type(law).__name__,
)
def test_a_family_is_straight_on_its_own_paper_even_if_truncated(law):
    x, low = law.quantile((np.arange(60, 200) + 0.5) / 200), law.quantile(0.3)
    (axes,) = pg.fit(type(law), x, truncation=(low, None)).robust().plot(kind="probability").axes
    assert np.corrcoef(axes.transData.transform(points(axes).T).T)[0, 1] > 0.9995
    assert_allclose(points(axes)[1], law.cdf(x), atol=0.02)


def test_return_levels_have_the_band_of_estimate():
    result = fits.case("portpirie_gev")
    (axes,) = result.plot(kind="return_level").axes
    periods, levels = line(axes, "fitted")
    p = result.params
    assert_allclose(
        levels, stats.genextreme.isf(1 / periods, -p["concentration"], p["loc"], p["scale"])
    )
    periods, low, high = np.array(band(axes))[:, 40::80]
    exact = result.estimate(lambda law: law.inverse_survival_function(1 / periods))
    assert_allclose([low, high], [exact.low, exact.high], atol=0.005)
    assert_allclose(points(axes)[:, -1], [130, 4.69])


def test_counts_return_after_one_over_their_survival():
    result = pg.fit(dist.Poisson, [0, 1, 2, 3, 5], weights=[4, 6, 5, 3, 1])
    periods, counts = line(result.robust().plot(kind="return_level").axes[0], "fitted")
    assert_allclose(periods, 1 / stats.poisson.sf(counts, result.params["rate"]))


def test_a_profile_that_takes_too_long_gives_way_to_the_delta_method(monkeypatch):
    monkeypatch.setattr(bands, "_MOST_EVALUATIONS", 5)
    x = np.random.default_rng(0).exponential(size=25)
    (axes,) = pg.fit(dist.Exponential, x).plot(kind="hazard").axes
    assert "95% delta band" in legend(axes)
    _, low, high = band(axes)
    assert_allclose([low, high], np.outer(np.exp([-Z / 5, Z / 5]), np.ones(len(low))) / x.mean())


def test_the_hazard_of_the_data_is_events_over_time_at_risk():
    rng = np.random.default_rng(0)
    entry, weights = rng.uniform(0, 2, 80), rng.integers(0, 4, 80)
    time, event = entry + rng.exponential(size=80), rng.random(80) < 0.7
    data = pg.Censored.right(time, event)
    result = pg.fit(dist.Weibull, data, weights=weights, truncation=(entry, None))
    x, rates = result.robust().plot(kind="hazard").axes[0].lines[1].get_xydata().T
    assert len(x) > 6
    for (a, b), rate in zip(x.reshape(-1, 2), rates[::2], strict=True):
        at_risk = weights @ (time.clip(a, b) - entry.clip(a, b))
        assert_allclose(rate, weights @ (event & (a < time) & (time <= b)) / at_risk)


@pytest.mark.parametrize("is_counted", [True, False])
def test_the_hazard_of_counts_and_of_inspections_is_level_where_it_should_be(is_counted):
    k = np.arange(40.0)
    data = k if is_counted else pg.Censored(k, k + 1)
    result = pg.fit(dist.Geometric if is_counted else dist.Exponential, data, weights=1e4 * 0.7**k)
    rates = result.robust().plot(kind="hazard").axes[0].lines[1].get_ydata()
    assert_allclose(rates, 0.3 if is_counted else -np.log(0.7), rtol=0.02)


def test_each_row_of_at_is_drawn_beside_the_rows_that_match_it():
    table, days = lung()
    result = pg.fit(pg.Regression(dist.Weibull, scale="sex + age + ecog"), days, covariates=table)
    at = {"sex": ["male", "female"], "age": 60.5, "ecog": 1}
    (axes,) = result.robust().plot(kind="survival", at=at).axes
    assert legend(axes) == ["sex = male", "sex = female", "95% delta band", "Kaplan-Meier, any age"]
    for index, sex in enumerate(at["sex"]):
        x, alive = line(axes, f"sex = {sex}")
        assert_allclose(alive, result.predict(at | {"sex": sex}).survival_function(x))
        assert_survival(axes.lines[2 + 2 * index], table[(table.sex == sex) & (table.ecog == 1)])
    unseen = result.robust().plot(kind="probability", at=pd.DataFrame(at | {"ecog": [0.5, 1.5]}))
    assert legend(unseen.axes[0])[1:] == ["sex = female, ecog = 1.5", "95% delta band"]


def test_a_few_distinct_rows_need_no_at_and_groups_are_drawn_alike():
    table, days = lung()
    init, sex = {"k": 1.0, "logs": [6.0, 6.0]}, {"sex": table["sex"]}
    result = pg.fit(
        lambda k, logs, sex: dist.Weibull(k, np.exp(logs[sex])), days, init=init, covariates=sex
    )
    groups = pg.fit_groups(dist.Exponential, days, table["sex"])
    for fitted, name in ((result.robust(), "sex = female"), (groups, "female")):
        (axes,) = fitted.plot(kind="survival").axes
        assert legend(axes)[0] == name
        assert_survival(axes.lines[2], table[table.sex == "female"])


def test_a_fit_without_errors_says_that_it_has_no_band():
    for result in (fits.without_maximum(), pg.fit(dist.Uniform, [1.0, 2, 4])):
        (axes,) = result.plot(kind="survival").axes
        assert "no band: no standard errors" in legend(axes)
        assert not axes.collections


def test_a_kind_that_does_not_suit_names_the_cure():
    plain, regression = fits.case("genfan_weibull"), fits.lung(pd.DataFrame)
    vectors = pg.fit(dist.MultivariateNormalDiag, fits.normal_draws().reshape(-1, 2))
    for result, keywords, message in [
        (plain, {"kind": "qq"}, "one of 'probability'.*it is 'qq'"),
        (plain, {"at": {"x": 1}}, "when `at` is given"),
        (plain, {"kind": "survival", "at": {"x": 1}}, "covariates are: none"),
        (plain, {"kind": "components"}, "needs a Mixture"),
        (plain, {"kind": "effects"}, "needs a pg.Regression"),
        (regression, {"kind": "hazard"}, r"at=\{'X': ...\}"),
        (regression, {"kind": "hazard", "at": {"X": np.ones((13, 4))}}, "13 rows"),
        (vectors, {"kind": "survival"}, "univariate"),
    ]:
        with pytest.raises(ValueError, match=message):
            result.plot(**keywords)
    with pytest.raises(TypeError, match="pass kind='survival'"):
        plain.plot("survival")


def peak(share, loc):
    parts = [dist.Normal(loc, 0.3), dist.Exponential(0.2)]
    return dist.Mixture(dist.Categorical(probs=[share, 1 - share]), parts)


@pytest.mark.parametrize("is_binned", [False, True])
def test_components_add_up_and_pulls_are_poisson_deviances(is_binned):
    x = dist.Truncated(peak(0.1, 5.0), 2, 8).sample(500, seed=0)
    edges = np.array(
        [2, 3, 4, 4.5, 5, 5.5, 6, 7, 7.9999, 8] if is_binned else np.arange(10, 41) / 5
    )
    counts = np.histogram(x, edges)[0]
    data, weights = (pg.Censored(edges[:-1], edges[1:]), counts) if is_binned else (x, None)
    result = pg.fit(peak, data, weights=weights, init={"share": 0.2, "loc": 5.0}, truncation=(2, 8))
    upper, lower = (figure := result.plot(kind="components")).axes
    share, loc = result.params.values()
    mass = np.diff(share * stats.norm.cdf(edges, loc, 0.3) - (1 - share) * np.exp(-edges / 5))
    expected, width = 500 * mass / mass.sum(), np.median(np.diff(edges))
    deviances = 2 * (special.xlogy(counts, counts / expected) - counts + expected)
    assert_allclose(lower.lines[-1].get_ydata(), np.sign(counts - expected) * deviances**0.5, 1e-5)
    assert_allclose(
        upper.containers[0][0].get_ydata().astype(float), counts * width / np.diff(edges), 1e-6
    )
    grid, signal = line(upper, "Normal")
    assert_allclose(signal, 500 * width * share * stats.norm.pdf(grid, loc, 0.3) / mass.sum(), 1e-6)
    assert_allclose(signal + line(upper, "Exponential")[1], line(upper, "fitted")[1])
    assert faults(figure) == []


def test_pulls_are_standard_under_censoring_and_delayed_entry():
    rng = np.random.default_rng(0)
    law = dist.Minimum([dist.Exponential(0.3), dist.Weibull(5.0, 3.0)])
    life, entry = law.sample(20_000, seed=rng), rng.uniform(-1, 2, 20_000).clip(0)
    life, entry = life[life > entry], entry[life > entry]
    end = entry + rng.exponential(2, len(life))
    result = pg.fit(
        law, pg.Censored.right(np.minimum(life, end), life < end), truncation=(entry, None)
    )
    pulls = result.plot(kind="components").axes[1].lines[-1].get_ydata()
    assert len(pulls) > 50
    assert abs(np.nanmean(pulls)) < 0.3
    assert 0.75 < np.nanstd(pulls) < 1.25


def test_effects_are_those_of_least_squares():
    rng = np.random.default_rng(0)
    x, g = rng.uniform(1, 3, 120), rng.choice(["a", "b"], 120)
    y, b = x**2 + (g == "b") * x + rng.normal(size=120), g == "b"
    model = pg.Regression(dist.Normal, loc="x + I(x**2) + g + x:g")
    figure = pg.fit(model, y, covariates={"x": x, "g": g}).plot(kind="effects")
    assert [each.get_title("left") for each in figure.axes] == ["x + I(x ** 2)", "g", "x:g"]

    def design(x, b):
        return np.column_stack(np.broadcast_arrays(1, x, x**2, b, x * b))

    beta, (squares,), *_ = np.linalg.lstsq(design(x, b), y)
    covariance = squares / 120 * np.linalg.inv(design(x, b).T @ design(x, b))
    for axes, index, share in ((figure.axes[0], 0, b.mean()), (figure.axes[2], 2, 1)):
        grid, *limits = band(axes, index)
        rows = design(grid, share)
        errors = np.sqrt(np.sum(rows @ covariance * rows, axis=1))
        assert_allclose(limits, rows @ beta + np.outer([-Z, Z], errors), rtol=1e-6)
    means = [design(x, each).mean(axis=0) @ beta for each in (0, 1)]
    assert_allclose(figure.axes[1].lines[0].get_ydata(), means)
    first = np.argsort(x)[:12]
    partial = design(x, b.mean()) @ beta + y - design(x, b) @ beta
    assert_allclose(points(figure.axes[0])[:, 0], [x[first].mean(), partial[first].mean()], 1e-4)
    assert faults(figure) == []


def test_effects_of_a_spline_and_of_a_long_factor_are_in_the_units_of_the_parameter():
    table, days = lung()
    table["ward"] = [f"ward number {row % 20}" for row in range(len(table))]
    model = pg.Regression(dist.Weibull, scale="bs(age, df=4)", concentration="ward")
    result = pg.fit(model, days, covariates=table)
    spline, wards = (figure := result.plot(kind="effects")).axes
    ages, scales = spline.lines[0].get_xydata().T
    assert_allclose(scales, result.predict(age=ages, ward="ward number 0").scale)
    names = [each.get_text() for each in wards.get_yticklabels()]
    assert len(names) == 20
    assert_allclose(wards.lines[0].get_xdata(), result.predict(age=60, ward=names).concentration)
    assert faults(figure) == []


def test_contours_lie_where_the_profile_says():
    rng = np.random.default_rng(0)
    year = 2000 + np.arange(15.0)
    y = year + rng.normal(size=15)
    result = pg.fit(pg.Regression(dist.Normal, loc="year"), y, covariates={"year": year})
    (axes,) = result.plot_profile(("loc[Intercept]", "loc[year]"), level=0.9).axes
    assert axes.get_ylabel() == "loc[year]"
    for level in (0.5, 0.8, 0.9):
        a, b = line(axes, f"{level:.0%}")[..., None]
        deviances = 15 * np.log(np.mean((y - a - b * year) ** 2, 1) / result.params["scale"] ** 2)
        assert_allclose(deviances, stats.chi2.ppf(level, 2), rtol=0.02)


@pytest.mark.slow
def test_contours_of_a_share_and_of_a_region_without_an_end():
    counts = np.array([12, 7, 21])
    result = pg.fit(dist.Categorical, [0, 1, 2], weights=counts)
    p, q = line(result.plot_profile(("probs[0]", "probs[1]")).axes[0], "95%")
    deviances = 2 * counts @ np.log(counts[:, None] / 40 / [p, q, 1 - p - q])
    assert_allclose(deviances, stats.chi2.ppf(0.95, 2), rtol=0.02)
    result = pg.fit(dist.StudentT, stats.t.ppf((np.arange(60) + 0.5) / 60, 4), fixed={"loc": 0})
    df, _ = line(result.plot_profile(("df", "scale")).axes[0], "95%")
    assert np.isnan(df).any()
    assert np.nanmax(df) > 100


def test_contours_refuse_what_has_none():
    result = fits.case("genfan_weibull")
    for names in (("scale",), ("scale", "scale")):
        with pytest.raises(ValueError, match="two different numbers"):
            result.plot_profile(names)
    with pytest.raises(ValueError, match="robust result"):
        result.robust().plot_profile(("concentration", "scale"))
    with pytest.raises(ValueError, match=r"plot_profile\('df'\)"):
        fits.student_on_light_tails().plot_profile(("df", "scale"))
    with pytest.raises(ValueError, match="determine each other"):
        pg.fit(dist.Categorical, [0, 1, 1]).plot_profile(("probs[0]", "probs[1]"))


def test_one_year_of_a_trend_is_not_drawn_as_a_sample():
    year = np.arange(30.0)
    level = year + np.random.default_rng(0).gumbel(size=30)
    result = pg.fit(pg.Regression(dist.Gumbel, loc="year"), level, covariates={"year": year})
    (axes,) = result.robust().plot(kind="return_level", at={"year": [0, 29]}).axes
    assert legend(axes) == ["year = 0", "year = 29", "95% delta band"]
