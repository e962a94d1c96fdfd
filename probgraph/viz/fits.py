"""The figures of a fit, of a profile, and of a comparison."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from probgraph.fitting.diagnosis import STATUS_WORDS
from probgraph.inference.fitted_data import FittedData
from probgraph.viz.canvas import (
    BAND,
    BARS,
    DATA,
    GUIDE,
    MODEL,
    MODELS,
    AxesLike,
    Panel,
    describe,
    draw,
    literal,
    whole_ticks,
)
from probgraph.viz.multivariate import multivariate_panels
from probgraph.viz.residuals import residual_panels
from probgraph.viz.univariate import Diagnostics, has_cdf

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from probgraph.fitting.result import FitResult
    from probgraph.inference.comparison import Comparison
    from probgraph.inference.intervals import Curve

_MOST_BARS = 14  # The labels of more would overlap.


@np.errstate(all="ignore")
def plot_fit(result: FitResult, axes: AxesLike | None, level: float) -> Figure:
    """The diagnostic panels that suit a fit's law and data."""
    term, data = result._joint.only_term("plot"), _data(result)
    rng = np.random.default_rng(term.seed)
    panels: list[Panel]
    if data.law.event_shape:
        panels = multivariate_panels(data, level, rng)
    elif data.law.batch_shape not in ((), (1,)):
        panels = residual_panels(data, level, rng)
    else:
        plots = Diagnostics(data, level)
        panels = [plots.density, plots.cdf, plots.quantiles, plots.probabilities]
        panels = panels if has_cdf(data.law) else panels[:1]
    if result.history:
        panels.append(partial(_losses, result))
    title = f"{term.model.title} fitted to {term.data_title}"
    if len(term.sample) < len(term.observations):
        title += f"; {len(term.sample):,} rows shown"
    if result.status != "optimum":
        title += f"\n{STATUS_WORDS[result.status]}"
    return draw(panels, axes, title)


def _data(result: FitResult) -> FittedData:
    term = result._joint.only_term("plot")
    result._require_unchanged()
    try:
        return FittedData.of(term, result.params, term.sample)
    except ValueError as error:
        raise ValueError(f"The fit ended at no law that can be drawn. {result.message}") from error


def _losses(result: FitResult, axes: Axes) -> None:
    names = {"loss": "training", "validation_loss": "validation"}
    for (key, losses), colour in zip(result.history.items(), (DATA, MODEL), strict=False):
        axes.plot(np.arange(1, len(losses) + 1), losses, color=colour, lw=1.6, label=names[key])
    everything = np.concatenate(list(result.history.values()))
    finite = everything[np.isfinite(everything)]
    if finite.size and (rise := 4 * (np.quantile(finite, 0.8) - finite.min())):
        # The first epochs can be so far off that they would flatten the rest.
        rise = min(rise, 1.05 * np.ptp(finite))
        axes.set_ylim(finite.min() - 0.05 * rise, finite.min() + rise)
    whole_ticks(axes)
    describe(axes, "Loss", "epoch", "negative log-likelihood per observation")


def plot_profile(result: FitResult, curves: list[Curve], axes: AxesLike | None) -> Figure:
    """A panel for each curve."""
    title = f"Profile likelihood: {result._joint.title}"
    return draw([partial(_profile, curve) for curve in curves], axes, title)


def _profile(curve: Curve, axes: Axes) -> None:
    x, share = curve.values, f"{100 * curve.level:g}%"
    offset = max(0, int(np.log10(np.abs(x).max() / np.ptp(x))))
    first, last = np.clip(curve.interval, x[0], x[-1])
    axes.axvspan(first, last, color=BAND, lw=0)
    axes.axhline(-curve.cutoff / 2, color=GUIDE, lw=0.8)
    if curve.stderr > 0:
        parabola = -(((x - curve.estimate) / curve.stderr) ** 2) / 2
        axes.plot(x, parabola, "--", color=DATA, lw=1, label="Wald")
    axes.plot(x, -curve.deviances / 2, color=MODEL, lw=2, label="profile")
    if x[0] <= curve.estimate <= x[-1]:
        axes.plot(curve.estimate, 0, "o", color=MODEL, ms=5)
    axes.set_xscale("log" if curve.is_log else "linear")
    axes.set_ylim(-curve.cutoff, curve.cutoff / 4)
    low, high = (float(f"{end:.{offset + 4}g}") for end in curve.interval)
    describe(
        axes,
        f"{share} interval: {low:.15g} to {high:.15g}",
        curve.label,
        "change in log-likelihood",
    )


@np.errstate(all="ignore")
def plot_comparison(comparison: Comparison, axes: AxesLike | None) -> Figure:
    """The best models over the data, if each is one univariate law, and the differences in AIC."""
    title = f"Models for {comparison.best._joint.data_title}"
    best = list(comparison.ranked.items())[: len(MODELS)]
    data = {name: _data(x) for name, x in best if x._joint.has_one_law}
    laws = {name: each.law for name, each in data.items()}
    panels: list[Panel] = [partial(_differences, comparison)]
    if len(laws) == len(best) and all(
        law.batch_shape == law.event_shape == () for law in laws.values()
    ):
        plots = Diagnostics(next(iter(data.values())), 0.95, rivals=laws)
        panels = [plots.density, *[plots.cdf] * all(map(has_cdf, laws.values())), *panels]
    return draw(panels, axes, title)


def _differences(comparison: Comparison, axes: Axes) -> None:
    shown = comparison.candidates[:_MOST_BARS]
    gaps = np.nan_to_num([each.delta_aic for each in shown])
    colours = [*MODELS, *[BARS] * len(gaps)][: len(gaps)]
    bars = axes.barh(np.arange(len(gaps)), gaps, 0.6, color=colours)
    notes = [
        "FAILED" if each.reason else f"{each.delta_aic:.1f}  (weight {each.weight:.2f})"
        for each in shown
    ]
    axes.bar_label(bars, notes, padding=4, fontsize="small")
    axes.set_yticks(np.arange(len(gaps)), [literal(each.name) for each in shown])
    axes.set(xlim=(0, 1.8 * gaps.max() or 1), ylim=(len(gaps) - 0.4, -0.6))
    cut = f": the best {len(shown)} of {len(comparison)}" * (len(shown) < len(comparison))
    describe(axes, f"Ranking{cut}", "AIC above the best", "")
