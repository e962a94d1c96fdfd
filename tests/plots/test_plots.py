import subprocess
import sys

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist
from probgraph.parameters import Field, parameter, positive
from tests.inference import fits
from tests.plots.seeing import faults, legend, line, points
from tests.support import columns

UNIVARIATE = ["Density", "Distribution function", "Q-Q", "P-P"]
RESIDUALS = ["Residuals", "Density", "Q-Q", "P-P"]
MULTIVARIATE = ["Joint", "Regions of highest density", "Margin", "Margin"]


def titles(figure):
    return [axes.get_title("left") for axes in figure.axes]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected", "shown"),
    [
        ("smokedfish_lognormal", UNIVARIATE, "Turnbull"),
        ("channing_weibull", UNIVARIATE, "Kaplan-Meier"),
        ("oxford_quantized_gev", ["Mass", *UNIVARIATE[1:]], "data"),
        ("menarche_logit", RESIDUALS, "data"),
        ("lung_weibull_aft", RESIDUALS, "Kaplan-Meier"),
    ],
)
def test_each_kind_of_data_gets_its_panels(name, expected, shown):
    figure = fits.case(name).plot()
    figure.canvas.draw()
    assert titles(figure) == expected
    assert shown in figure.axes[1].get_legend_handles_labels()[1]


def test_the_panels_hold_the_right_numbers():
    x = np.sort(fits.normal_draws())
    law, p = stats.norm(x.mean(), x.std()), (np.arange(40) + 0.5) / 40
    density, cdf, qq, pp = pg.fit(dist.Normal, x).plot().axes
    grid, curve = line(density, "fitted")
    assert_allclose(curve, law.pdf(grid), rtol=1e-6)
    heights = [bar.get_height() for bar in density.patches]
    assert_allclose(heights, np.histogram(x, len(heights), density=True)[0], rtol=1e-6)
    assert_allclose(line(cdf, "fitted")[1], law.cdf(grid), rtol=1e-6)
    assert_allclose(points(qq), [law.ppf(p), x], rtol=1e-6)
    assert_allclose(points(pp), [law.cdf(x), p], rtol=1e-6)


def test_weights_and_truncation_reach_the_picture():
    result = pg.fit(dist.Poisson, [0, 1, 2, 3], weights=[0, 5, 3, 2], truncation=(1, None))
    mass, law = result.plot().axes[0], stats.poisson(result.params["rate"])
    assert_allclose([bar.get_height() for bar in mass.patches], [0.5, 0.3, 0.2])
    assert_allclose(line(mass, "fitted"), [[1, 2, 3], law.pmf([1, 2, 3]) / law.sf(0)])


def test_quantile_residuals_of_a_normal_regression_are_its_standardised_errors():
    t = np.linspace(1, 2, 40)
    y = fits.normal_draws() + 5 * t
    y[0] = 500  # So far out that its cdf rounds to one.
    result = pg.fit(lambda b, t: dist.Normal(b * t, 2.0), y, init={"b": 0.0}, covariates={"t": t})
    mean = result.params["b"] * t
    assert_allclose(points(result.plot().axes[0]), [mean, (y - mean) / 2], rtol=1e-9)


def test_data_that_span_decades_get_log_axes():
    x = np.exp(fits.normal_draws(200))
    density, cdf, qq, pp = pg.fit(dist.LogNormal, x).plot().axes
    assert [each.get_xscale() for each in (density, cdf, qq, pp)] == ["log"] * 3 + ["linear"]
    grid, curve = line(density, "fitted")
    assert_allclose(curve, stats.norm.pdf(np.log10(grid), *stats.norm.fit(np.log10(x))), 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "data"),
    [
        (dist.Poisson, np.zeros(5)),
        (dist.Exponential, [2.0]),
        (dist.Uniform, 1e9 + np.linspace(0, 1, 9)),
        (dist.Cauchy, np.tan(np.linspace(-1.57, 1.57, 300))),
        (dist.Geometric, np.round(np.geomspace(1, 1e6, 50))),
        (dist.Weibull, pg.Censored([1.0, 2.0, 3.0], np.inf)),
        (dist.Normal, [1.0, 1.0, 1.0]),
    ],
)
def test_awkward_fits_draw_cleanly_and_show_their_status(model, data):
    result = fits.fit_quietly(model, data)
    figure = result.plot()
    figure.canvas.draw()
    assert ("NO MAXIMUM" in figure.get_suptitle()) == (not result.converged)


def test_a_family_with_only_a_density_gets_every_plot():
    class Rayleigh(dist.Distribution):
        scale: Field = parameter(positive)
        support = positive

        def _log_prob(self, x):
            return np.log(x / self.scale**2) - (x / self.scale) ** 2 / 2

    result = pg.fit(Rayleigh, np.random.default_rng(0).rayleigh(size=50))
    law = stats.rayleigh(0, result.params["scale"])
    grid, curve = line(result.plot().axes[0], "fitted")
    assert_allclose(curve, law.pdf(grid))
    grid, curve = line(result.plot(kind="survival").axes[0], "fitted")
    assert_allclose(curve, law.sf(grid))


def test_large_and_remote_data_are_sampled():
    figure = pg.fit(dist.Normal, da.from_array(fits.normal_draws(40_000), 20_000)).plot()
    assert "40,000 observations; 16,384 rows shown" in figure.get_suptitle()
    assert len(points(figure.axes[2])[0]) <= 1500


def test_multivariate_laws_and_losses():
    x = np.column_stack(list(columns("faithful.csv").values()))
    result = pg.fit(dist.MultivariateNormalTriL, x, method=pg.Minibatch(epochs=4, validation=0.2))
    figure = result.plot()
    assert titles(figure) == [*MULTIVARIATE, "Loss"]
    assert_allclose(line(figure.axes[4], "validation")[1], result.history["validation_loss"])
    shares = np.random.default_rng(0).dirichlet([2, 3, 4], 500)
    fitted, observed = pg.fit(dist.Dirichlet, shares).plot().axes[1].lines[-1].get_xydata().T
    assert_allclose(observed, fitted, atol=0.06)


def test_given_axes_are_used():
    result, (figure, axes) = fits.case("genfan_weibull"), plt.subplots(2, 2)
    assert result.plot(axes[0]) is result.plot_profile("scale", axes[1, 0]) is figure
    assert titles(figure)[:2] == UNIVARIATE[:2]
    assert len(plt.get_fignums()) == 1
    with pytest.raises(TypeError, match="axes must be"):
        result.plot(figure)


def test_a_profile_is_drawn_from_the_likelihood():
    x = fits.normal_draws()
    loc, height = line(pg.fit(dist.Normal, x).plot_profile("loc").axes[0], "profile")
    assert_allclose(height, -20 * np.log1p((loc - x.mean()) ** 2 / x.var()), atol=1e-6)
    df, height = line(fits.student_on_light_tails().plot_profile("df").axes[0], "profile")
    assert (np.diff(height) > 0).all()
    assert height[0] < -1.92 < -0.1 < height[-1]
    assert df[-1] < 1e4


def test_profiles_are_chosen_by_label():
    result = fits.lung(pd.DataFrame)
    for name in ("beta[age]", "beta[1]"):
        assert result.plot_profile(name).axes[0].get_xlabel() == "beta[age]"
    assert len(result.plot_profile("beta").axes) == 4
    with pytest.raises(ValueError, match=r"no entry 'beta\[9\]'.*beta\[one\]"):
        result.plot_profile("beta[9]")
    with pytest.raises(ValueError, match="no parameter 'gamma'"):
        result.plot_profile("gamma")


def test_a_comparison():
    grams = columns("groundbeef.csv")["serving"]
    ranking = pg.compare({"$a": dist.Weibull, "b": dist.Gamma, "c": dist.Beta}, grams)
    figure = ranking.plot()
    figure.canvas.draw()
    assert titles(figure) == [*UNIVARIATE[:2], "Ranking"]
    grid, curve = line(figure.axes[0], "b")
    assert_allclose(curve, ranking.best.distribution.prob(grid))
    assert_allclose([bar.get_width() for bar in figure.axes[2].patches], [0, 3.1992, 0], 1e-4)
    assert titles(pg.compare([fits.case("lung_weibull_aft")]).plot()) == ["Ranking"]


@pytest.mark.slow
def test_a_long_ranking_shows_every_model_with_the_word_of_its_table():
    x = np.linspace(1, 2, 30)
    models = {f"_model ${index}$": pg.fit(dist.Normal, x) for index in range(37)}
    models |= {"far": pg.fit(dist.Normal, x, fixed={"loc": 0, "scale": 0.1}), "error": dist.Beta}
    models["twice"] = fits.fit_quietly(lambda a, b: dist.Normal(a + b, 1), x, init={"a": 0, "b": 0})
    figure = (ranking := pg.compare(models, x)).plot()
    axes = figure.axes[-1]
    names = [each.get_text().replace(r"\$", "$") for each in axes.get_yticklabels()]
    assert names == [each.name for each in ranking]
    assert [each.get_text() for each in axes.texts[-2:]] == ["FAILED", "NOT IDENTIFIED"]
    assert legend(figure.axes[0])[0] == r"_model \$0\$"
    assert faults(figure) == []
    small = ranking.plot(plt.subplots(1, 3, figsize=(12, 3), layout="constrained")[1])
    assert titles(small)[-1] == f"Ranking: the best {len(small.axes[-1].patches)} of 40"
    assert faults(small) == []


def test_matplotlib_is_needed_only_for_a_plot():
    script = (
        "import sys; sys.modules['matplotlib'] = None; import probgraph as pg;"
        "result = pg.fit(pg.distributions.Normal, [1.0, 2.0, 4.0]); print(result); result.plot()"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "Normal fitted to 3 observations" in run.stdout
    assert "probgraph[plot]" in run.stderr


def test_a_hidden_markov_model_shows_its_states():
    states = np.repeat([0, 1, 0, 1], [30, 20, 15, 15])
    x = np.random.default_rng(0).normal(10.0 * states)
    chain = dist.Categorical(probs=[0.5, 0.5]), dist.Categorical(probs=[[0.9, 0.1], [0.1, 0.9]])
    model = dist.HiddenMarkovModel(*chain, dist.Normal([1.0, 8.0], 1.0), num_steps=80)
    path, shares, density = (figure := pg.fit(model, x[None]).plot()).axes
    assert_allclose(points(path), [np.flatnonzero(states), x[states == 1]])
    first = shares.collections[0].get_paths()[0]
    assert [first.contains_point((step, 0.5)) for step in range(80)] == list(states == 0)
    grid, curve = line(density, "fitted")
    means = np.bincount(states, x) / [45, 35]
    spread = np.std(x - means[states])
    assert_allclose(curve, stats.norm.pdf(grid[:, None], means, spread) @ [45 / 80, 35 / 80], 1e-4)
    assert faults(figure) == []
