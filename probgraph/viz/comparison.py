"""The figure of a comparison: the best laws over the data, and the ranking."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from probgraph.fitting.diagnosis import STATUS_WORDS
from probgraph.inference.strata import sampled_data
from probgraph.viz.canvas import (
    BARS,
    FIGURE_INCHES,
    GRID,
    MODELS,
    PANEL_INCHES,
    AxesLike,
    Layout,
    Panel,
    describe,
    draw,
    literal,
    short,
)
from probgraph.viz.scales import Asinh, Scale
from probgraph.viz.univariate import Diagnostics

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from probgraph.inference.comparison import Candidate, Comparison

# The height of a ranking's row, and of its titles and axis.
_ROW_INCHES, _MARGIN_INCHES = 0.19, 1.2
# A difference in AIC of about this much is decisive, so larger ones can be squeezed.
_DECISIVE = 10.0
# A smaller weight would be shown as 0.00.
_LEAST_WEIGHT = 0.005


@np.errstate(all="ignore")
def plot_comparison(comparison: Comparison, axes: AxesLike | None) -> Figure:
    """The best models over the data, if each is one univariate law, and the differences in AIC."""
    title = f"Models for {comparison.best._joint.data_title}"
    best = list(comparison.ranked.items())[: len(MODELS)]
    data = {name: sampled_data(x) for name, x in best if x._joint.has_one_law}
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
    weight = f"  (weight {candidate.weight:.2f})" * (candidate.weight >= _LEAST_WEIGHT)
    return f"{candidate.delta_aic:,.1f}{weight}"
