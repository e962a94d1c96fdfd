"""Figures, colours and scales that all the plots share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from probgraph.extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

AxesLike: TypeAlias = "Axes | Sequence[Axes] | NDArray[Any]"
Panel: TypeAlias = "Callable[[Axes], None]"

DATA, BARS, BAND, GUIDE = "#27415f", "#c3d0df", "#dde5ee", "#7d8794"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
MODELS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MODEL = MODELS[0]

_PANEL_INCHES = (4.6, 3.4)


def draw(panels: Sequence[Panel], axes: AxesLike | None, title: str) -> Figure:
    """Draw the panels on a new figure, or as many as there is room for on the given axes."""
    chosen = _new_axes(len(panels), title) if axes is None else _given_axes(axes)
    with np.errstate(all="ignore"):
        for panel, each in zip(panels, chosen, strict=False):
            each.spines[["top", "right"]].set_visible(False)
            panel(each)
    # The axes may belong to a subfigure, whose own `figure` is the whole.
    return chosen[0].figure.figure


def _new_axes(count: int, title: str) -> list[Axes]:
    rows = 1 if count < 4 else 2
    columns = -(-count // rows)
    width, height = _PANEL_INCHES
    size = (max(columns * width, 6.0), max(rows * height, 4.0))
    figure = require("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained")
    figure.suptitle(literal(title), fontweight="bold", wrap=True)
    grid = figure.add_gridspec(rows, columns)
    cells = [grid[divmod(index, count // rows)] for index in range(count - count % rows)]
    return [figure.add_subplot(cell) for cell in cells + [grid[:, -1]] * (count % rows)]


def _given_axes(axes: AxesLike) -> list[Axes]:
    chosen: list[Axes] = list(np.ravel(np.array(axes, object)))
    kind = require("matplotlib.axes", "plot").Axes
    if not chosen or not all(isinstance(each, kind) for each in chosen):
        raise TypeError(
            f"axes must be one matplotlib Axes or several, but it is {axes!r}. "
            "Pass the second result of plt.subplots()."
        )
    return chosen


def describe(axes: Axes, title: str, x: str, y: str) -> None:
    """Title a panel and its two axes, and add a legend if anything in it is labelled."""
    axes.set_title(literal(title), loc="left", fontsize="medium", fontweight="bold")
    axes.set(xlabel=literal(x), ylabel=literal(y))
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, fontsize="small", loc="best")


def whole_ticks(axes: Axes) -> None:
    """Put the horizontal ticks at integers."""
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)


def literal(text: str) -> str:
    """Text in which matplotlib will find no formula."""
    return text.replace("$", r"\$")


def dot_size(count: int) -> float:
    """The area of a marker among `count`, in square points."""
    return float(np.clip(250 / np.sqrt(max(count, 1)), 3, 26))
