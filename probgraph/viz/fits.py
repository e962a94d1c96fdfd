"""The figures of a fit, of a profile, and of a comparison."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from probgraph.fitting.diagnosis import STATUS_WORDS
from probgraph.fitting.reports import counted
from probgraph.fitting.terms import SAMPLE_ROWS, DataTerm
from probgraph.inference.contours import Contours, profile_contours
from probgraph.inference.effects import effects
from probgraph.inference.fitted_data import FittedData
from probgraph.inference.strata import MOST_CURVES, Stratum, fitted_data, strata
from probgraph.viz.canvas import (
    BAND,
    BARS,
    DATA,
    FIGURE_INCHES,
    GRID,
    GUIDE,
    MODEL,
    MODELS,
    PANEL_INCHES,
    AxesLike,
    Layout,
    Panel,
    describe,
    draw,
    literal,
    percent,
    short,
)
from probgraph.viz.components import Components, shares_of
from probgraph.viz.curves import Curves
from probgraph.viz.effects import effect_layout, effect_panels
from probgraph.viz.multivariate import multivariate_panels
from probgraph.viz.residuals import residual_panels
from probgraph.viz.scales import Asinh, Log, Scale
from probgraph.viz.univariate import Diagnostics

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from probgraph.fitting.group_fits import GroupFits
    from probgraph.fitting.result import FitResult
    from probgraph.inference.comparison import Candidate, Comparison
    from probgraph.inference.intervals import Curve

_CURVES = ("probability", "survival", "hazard", "return_level")
_KINDS = (*_CURVES, "components", "effects")
# The height of a ranking's row, and of its titles and axis.
_ROW_INCHES, _MARGIN_INCHES = 0.19, 1.2
# A difference in AIC of about this much is decisive, so larger ones can be squeezed.
_DECISIVE = 10.0
# Contours get a logarithmic axis where their ends differ by this factor.
_LOGARITHMIC_RATIO = 8


@np.errstate(all="ignore")
def plot_fit(
    result: FitResult, axes: AxesLike | None, kind: str | None, at: Any, level: float
) -> Figure:
    """One kind of plot, or the diagnostic panels that suit a fit's law and data."""
    if kind is None and at is None:
        data = _data(result)
        return draw(_diagnostics(result, data, level), axes, _title(result, data))
    _require_one_of(kind, _KINDS)
    if kind == "components":
        return _plot_components(result, axes, at, level)
    if kind == "effects":
        if at is not None:
            raise ValueError("kind='effects' averages over the fitted rows. Leave `at` out.")
        found = effects(result, level)
        return draw(effect_panels(found, level), axes, _title(result), effect_layout(found))
    chosen = strata(result, result._joint.only_term("plot"), at, str(kind))
    panel = getattr(Curves(chosen, level), str(kind))
    return draw([panel], axes, _title(result, chosen[0].everyone))


@np.errstate(all="ignore")
def plot_groups(fits: GroupFits, axes: AxesLike | None, kind: str, at: Any, level: float) -> Figure:
    """The curves of the groups that converged, in one panel."""
    _require_one_of(kind, _CURVES)
    labels, chosen = fits.groups[fits.converged], list[Stratum]()
    for label in labels[: MOST_CURVES + 1]:
        result, name = fits[label], label if isinstance(label, str) else f"group {label}"
        for each in strata(result, result._joint.data[0], at, kind):
            chosen.append(replace(each, label=", ".join(filter(None, [name, each.label]))))
    if not 0 < len(chosen) <= MOST_CURVES:
        raise ValueError(
            f"A plot holds 1 to {MOST_CURVES} curves, and {len(labels):,} groups converged. Plot "
            f"one at a time, with fits[label].plot(kind={kind!r})."
        )
    title = f"{chosen[0].result._joint.title} fitted to {counted(len(fits), 'group')}"
    title += f"\n{len(fits) - len(labels)} with no verified maximum not shown" * (
        len(labels) < len(fits)
    )
    return draw([getattr(Curves(chosen, level), kind)], axes, title)


def _require_one_of(kind: object, kinds: Sequence[str]) -> None:
    if kind not in kinds:
        raise ValueError(
            f"kind must be one of {', '.join(map(repr, kinds))}"
            f"{' when `at` is given' * (kind is None)}, but it is {kind!r}."
        )


def _title(result: FitResult, shown: FittedData | None = None, term: DataTerm | None = None) -> str:
    joint = result._joint
    title = f"{joint.title} fitted to {joint.data_title}"
    if term and not joint.has_one_law:
        title = f"{term.model.name} fitted to {term.data_title}, in a joint fit"
    count = len((term or joint.data[0]).observations)
    if shown and count > max(len(shown.rows), SAMPLE_ROWS):
        title += f"; {len(shown.rows):,} rows shown"
    return title if result.status == "optimum" else f"{title}\n{STATUS_WORDS[result.status]}"


def _data(result: FitResult) -> FittedData:
    term = result._joint.only_term("plot")
    return fitted_data(result, term, term.sample)


def _diagnostics(result: FitResult, data: FittedData, level: float) -> list[Panel]:
    rng = np.random.default_rng(result._joint.data[0].seed)
    panels: list[Panel]
    if data.law.event_shape:
        panels = multivariate_panels(data, level, rng)
    elif data.law.batch_shape not in ((), (1,)):
        panels = residual_panels(data, level, rng)
    else:
        plots = Diagnostics(data, level)
        panels = [plots.density, plots.cdf, plots.quantiles, plots.probabilities]
    if result.history:
        panels.append(partial(_losses, result))
    return panels


def _plot_components(result: FitResult, axes: AxesLike | None, at: Any, level: float) -> Figure:
    """A column for each stratum. Of several terms, those whose law has components are drawn."""
    joint = result._joint
    terms = joint.data if joint.data and at is None else [joint.only_term("plot")]
    chosen = [each for term in terms for each in strata(result, term, at, "components")]
    if not (chosen := [each for each in chosen if shares_of(each.law, np.zeros(1))]):
        raise ValueError(
            f"kind='components' needs a Mixture, a Minimum or a Spliced law, but {joint.title} has "
            "no components. Call plot() with no kind."
        )
    panels: list[Panel] = []
    for each in chosen:
        if each.data is None:
            raise ValueError(
                f"kind='components' needs data to count, but no row has {each.label}. Pass values "
                "in `at` that occur in the data."
            )
        plots = Components(each, each.data, level)
        panels += [plots.counts, plots.pulls]
    inches = max(FIGURE_INCHES[0], PANEL_INCHES[0] * len(chosen)), 1.2 * FIGURE_INCHES[1]
    cells = [(row, column) for column in range(len(chosen)) for row in range(2)]
    title = _title(result, chosen[0].everyone, None if chosen[1:] else chosen[0].term)
    return draw(panels, axes, title, Layout(inches, [3.4, 1], len(chosen), cells, shares_x=True))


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
    Scale(is_whole=True).apply(axes.xaxis)
    describe(axes, "Loss", "epoch", "negative log-likelihood per observation")


def plot_profile(result: FitResult, curves: list[Curve], axes: AxesLike | None) -> Figure:
    """A panel for each curve."""
    title = f"Profile likelihood: {result._joint.title}"
    return draw([partial(_profile, curve) for curve in curves], axes, title)


def _profile(curve: Curve, axes: Axes) -> None:
    x, share = curve.values, percent(curve.level)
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
    (Log() if curve.is_log else Scale()).apply(axes.xaxis)
    axes.set_ylim(-curve.cutoff, curve.cutoff / 4)
    low, high = (float(f"{end:.{offset + 4}g}") for end in curve.interval)
    describe(
        axes,
        f"{share} interval: {low:.15g} to {high:.15g}",
        curve.label,
        "change in log-likelihood",
    )


def plot_contours(
    result: FitResult, names: Sequence[str], axes: AxesLike | None, level: float
) -> Figure:
    panel = partial(_contours, profile_contours(result, names, level))
    return draw([panel], axes, f"Profile likelihood: {result._joint.title}")


def _contours(contours: Contours, axes: Axes) -> None:
    styles = ("-", "--", ":")
    for (level, outline, is_edge), style in zip(contours.regions[::-1], styles, strict=False):
        axes.fill(*outline, color=MODEL, alpha=0.13, lw=0)
        edge = np.where(is_edge, outline, np.nan)
        axes.plot(*edge, style, color=MODEL, lw=1.6, label=percent(level))
    axes.plot(*contours.estimate, "o", color=DATA, ms=5, label="estimate")
    for axis, values in zip((axes.xaxis, axes.yaxis), contours.regions[-1].outline, strict=True):
        is_log = 0 < _LOGARITHMIC_RATIO * values.min() < values.max()
        (Log() if is_log else Scale()).apply(axis)
    axes.margins(0.08)
    describe(axes, "Joint confidence regions", *contours.labels)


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
        panels = [plots.density, plots.cdf, *panels]
    layout, height = Layout.of(len(panels)), _ROW_INCHES * len(comparison) + _MARGIN_INCHES
    if height > layout.inches[1]:
        # The ranking stands beside the other panels, and is as tall as it needs to be.
        rows, columns = max(len(panels) - 1, 1), min(len(panels), 2)
        cells = [*((row, 0) for row in range(len(panels) - 1)), np.s_[:, -1]]
        inches = FIGURE_INCHES[0] * columns, max(height, rows * PANEL_INCHES[1])
        layout = Layout(inches, [1] * rows, columns, cells)
    if axes is not None:
        panels[-1] = partial(_differences, comparison, is_given=True)
    return draw(panels, axes, title, layout)


def _differences(comparison: Comparison, axes: Axes, is_given: bool = False) -> None:
    # The layout may yet shrink the panel, to make room for the legends of its neighbours.
    room = max(int(0.8 * axes.bbox.height / axes.figure.dpi / _ROW_INCHES), 1)
    shown = comparison.candidates[: room if is_given else None]
    gaps, rows = np.nan_to_num([each.delta_aic for each in shown]), np.arange(len(shown))
    axes.barh(rows, gaps, 0.6, color=[*MODELS, *[BARS] * len(gaps)][: len(gaps)])
    for row, each in zip(rows, shown, strict=True):
        place = axes.get_yaxis_transform()
        axes.text(1.02, float(row), _verdict(each), transform=place, va="center", fontsize="small")
    axes.set_yticks(rows, [literal(short(each.name)) for each in shown], fontsize="small")
    (Asinh(width=_DECISIVE) if gaps.max() > 10 * _DECISIVE else Scale()).apply(axes.xaxis)
    axes.set(xlim=(0, 1.03 * gaps.max() or 1), ylim=(len(gaps) - 0.4, -0.6), axisbelow=True)
    axes.grid(axis="y", color=GRID, lw=0.7)
    cut = f": the best {len(shown)} of {len(comparison)}" * (len(shown) < len(comparison))
    describe(axes, f"Ranking{cut}", "AIC above the best", "")


def _verdict(candidate: Candidate) -> str:
    if candidate.reason:
        return STATUS_WORDS[candidate.result.status if candidate.result else "failed"]
    weight = f"  (weight {candidate.weight:.2f})" * (candidate.weight >= 0.005)
    return f"{candidate.delta_aic:,.1f}{weight}"
