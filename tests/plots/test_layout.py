"""Whatever the data, a reader can read the figure."""

import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import probgraph as pg
from probgraph import distributions as dist
from tests.plots.seeing import faults, legend, line, points, spread
from tests.support import columns

KINDS = ["probability", "survival", "hazard", "return_level"]
SPACING = {"left": 0.08, "right": 0.97, "wspace": 0.5, "hspace": 0.7, "top": 0.85}


def all_kinds(result, kinds=KINDS):
    """The default panels and some kinds, in panels smaller than their own. Robust is quick."""
    figure, axes = plt.subplots(2, 4, figsize=(15, 7.5), gridspec_kw=SPACING)
    result.plot(axes[0])
    for kind, each in zip(kinds, axes[1], strict=False):
        result.robust().plot(each, kind=kind)
    return figure


@pytest.mark.slow
@pytest.mark.parametrize(("origin", "unit"), [(0, 1e-9), (0, 1e9), (1e9, 1), (-5, 1e-4)])
def test_nothing_collides_in_any_units(origin, unit):
    x = origin + unit * np.random.default_rng(0).weibull(3, 60)
    assert faults(all_kinds(pg.fit(dist.Normal if origin else dist.Weibull, x))) == []


def test_ticks_follow_the_size_of_the_figure():
    x = np.exp(np.random.default_rng(0).normal(22, 0.4, 50))
    figure = pickle.loads(pickle.dumps(pg.fit(dist.LogNormal, x).robust().plot(kind="probability")))
    (axes,), counts = figure.axes, []
    for width in (12, 5):
        figure.set_size_inches(width, 4)
        figure.savefig(io.BytesIO(), format="pdf")
        counts.append(len(axes.get_xticks()))
    assert counts[0] > counts[1]
    assert faults(figure) == []
    assert axes.get_xticks()[0] == 2e9
    assert axes.get_xticklabels()[0].get_text() == r"$\mathdefault{2\!\times\!10^{9}}$"


def test_a_legend_with_no_room_goes_above_its_panel():
    result = pg.fit(dist.Normal, np.random.default_rng(0).normal(size=50))
    (axes,) = (figure := result.plot_profile(("loc", "scale"))).axes
    assert faults(figure) == []
    assert axes.get_legend().get_window_extent().y0 >= axes.bbox.y1


@pytest.mark.slow
@pytest.mark.parametrize("origin", [0, 1e6])
def test_a_very_heavy_tail_leaves_room_for_the_bulk(origin):
    x = origin + np.random.default_rng(1).standard_t(0.7, 400)
    figure = all_kinds(pg.fit(dist.Cauchy, x))
    assert faults(figure) == []
    qq, paper, survival, levels = (figure.axes[index] for index in (2, 4, 5, 7))
    assert spread(qq, points(qq))[1] > 0.1
    assert spread(paper, points(paper)).min() > 0.1
    assert spread(survival, [x, np.full(400, 0.5)])[0] > 0.1
    assert spread(levels, points(levels))[1] > 0.1


@pytest.mark.slow
def test_a_cured_share_leaves_room_for_the_failures():
    table = columns("circuits.csv")
    hours = pg.Censored.right(table["hours"], table["failed"])
    result = pg.fit(dist.Cured.of(dist.Weibull), hours, weights=table["count"])
    figure = all_kinds(result, KINDS[:3])
    assert faults(figure) == []
    failures = table["hours"][table["failed"] == 1]
    failed = result.distribution.cdf(failures)
    for index, heights in ((1, failed), (4, failed), (5, 1 - failed)):
        assert spread(figure.axes[index], [failures, heights]).min() > 0.15
    with pytest.raises(ValueError, match='Use kind="survival"'):
        result.plot(kind="return_level")


def test_the_users_text_stays_text():
    rng, name = np.random.default_rng(0), r"_cost in $ or \frac{$"
    groups = pd.Series(rng.choice(["_a", "$b^{$"], 60), name="_kind")
    costs = pd.Series(rng.gamma(3, size=60), name=name)
    result = pg.fit(pg.Regression(dist.Gamma, mean="_kind"), costs, covariates=groups.to_frame())
    figure = result.robust().plot(kind="survival")
    assert faults(figure) == []  # As formulas, these could not even be drawn.
    assert figure.axes[0].get_xlabel() == name.replace("$", r"\$")
    assert legend(figure.axes[0])[:2] == [r"_kind = \$b^{\$", "_kind = _a"]
    assert faults(result.plot(kind="effects")) == []


def test_axes_carry_the_names_of_columns():
    table = pd.DataFrame(columns("faithful.csv"))
    waits = pg.fit(dist.Normal, pg.Censored.right(table["waiting"], table["waiting"] < 90))
    assert waits.plot().axes[0].get_xlabel() == "waiting"
    assert waits.robust().plot(kind="return_level").axes[0].get_ylabel() == "waiting"
    joint = pg.fit(dist.MultivariateNormalTriL, table).plot().axes[0]
    assert [joint.get_xlabel(), joint.get_ylabel()] == list(table)


def test_a_legend_over_a_curve_would_be_noticed():
    (axes,) = (figure := pg.fit(dist.Normal, [1.0, 2, 4]).robust().plot(kind="survival")).axes
    axes.legend(loc="center")
    assert faults(figure) == ["legend"]
    assert len(line(axes, "fitted")[0]) > 100
