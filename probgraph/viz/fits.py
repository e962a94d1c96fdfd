"""The figures of a fit, and of the fits of several groups."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from probgraph.distributions import HiddenMarkovModel
from probgraph.fitting.diagnosis import STATUS_WORDS
from probgraph.fitting.reports import counted
from probgraph.fitting.terms import SAMPLE_ROWS, DataTerm
from probgraph.inference.effects import effects
from probgraph.inference.fitted_data import FittedData
from probgraph.inference.strata import MOST_CURVES, Stratum, sampled_data, strata
from probgraph.viz.canvas import (
    DATA,
    FIGURE_INCHES,
    MODEL,
    PANEL_INCHES,
    AxesLike,
    Layout,
    Panel,
    describe,
    draw,
)
from probgraph.viz.components import Components, shares_of
from probgraph.viz.curves import Curves
from probgraph.viz.effects import effect_layout, effect_panels
from probgraph.viz.multivariate import multivariate_panels
from probgraph.viz.residuals import residual_panels
from probgraph.viz.scales import Scale
from probgraph.viz.sequences import sequence_panels
from probgraph.viz.univariate import Diagnostics

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from probgraph.fitting.group_fits import GroupFits
    from probgraph.fitting.result import FitResult

_CURVES = ("probability", "survival", "hazard", "return_level")
_KINDS = (*_CURVES, "components", "effects")


@np.errstate(all="ignore")
def plot_fit(
    result: FitResult, axes: AxesLike | None, kind: str | None, at: Any, level: float
) -> Figure:
    """One kind of plot, or the diagnostic panels that suit a fit's law and data."""
    if kind is None and at is None:
        data = sampled_data(result)
        return draw(_diagnostics(result, data, level), axes, _title(result, data))
    _require_one_of(
        kind, _KINDS, " Without `kind` and `at`, it draws the density, Q-Q and P-P plots."
    )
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
    if failed := len(fits) - len(labels):
        title += f"\n{failed} with no verified maximum not shown"
    return draw([getattr(Curves(chosen, level), kind)], axes, title)


def _require_one_of(kind: object, kinds: Sequence[str], hint: str = "") -> None:
    if not isinstance(kind, str) or kind not in kinds:
        raise ValueError(
            f"kind must be one of {', '.join(map(repr, kinds))}"
            f"{' when `at` is given' * (kind is None)}, but it is {kind!r}.{hint}"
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


def _diagnostics(result: FitResult, data: FittedData, level: float) -> list[Panel]:
    rng = np.random.default_rng(result._joint.data[0].seed)
    panels: list[Panel]
    if isinstance(data.law, HiddenMarkovModel):
        panels = sequence_panels(data, level)
    elif data.law.event_shape:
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
                f"kind='components' needs data to count, but at most one row has {each.label}. "
                "Pass values in `at` that occur in the data."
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
