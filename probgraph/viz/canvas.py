"""What all the plots share: figures, colours, text, and legends that cover nothing."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from probgraph.extras import require
from probgraph.viz.scales import Scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

AxesLike: TypeAlias = "Axes | Sequence[Axes] | NDArray[Any]"
Panel: TypeAlias = "Callable[[Axes], None]"

DATA, BARS, BAND, GUIDE, GRID = "#27415f", "#c3d0df", "#dde5ee", "#7d8794", "#e9ecf0"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
MODELS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MODEL = MODELS[0]

PANEL_INCHES, FIGURE_INCHES = (4.6, 3.4), (6.4, 4.4)
_LEGEND: dict[str, Any] = {"frameon": False, "fontsize": "small", "columnspacing": 1.2}
_PLACES = [
    f"{row} {column}" for row in ("upper", "lower", "center") for column in ("right", "left")
] + ["upper center", "lower center"]
# The space around a legend, in points, which allows for markers and for small changes of layout.
_CLEARANCE = 4
# Matplotlib leaves out of a legend what starts with an underscore, so this goes before it.
_UNSEEN = "\N{ZERO WIDTH SPACE}"
_OURS = "probgraph"
# A line of more characters would be wider than a panel.
_LONGEST_NAME = 44


class Layout(NamedTuple):
    """The size of a figure, and each panel's cells in a grid whose rows have some `heights`."""

    inches: tuple[float, float]
    heights: Sequence[float]
    columns: int
    cells: Sequence[Any]
    shares_x: bool = False  # Whether the panels of a column have one horizontal axis.

    @classmethod
    def of(cls, count: int) -> Layout:
        """Up to three panels in a row, and more in two rows or in rows of three."""
        rows = 1 if count < 4 else max(2, -(-count // 3))
        columns, (width, height) = -(-count // rows), PANEL_INCHES
        cells = [divmod(index, columns) for index in range(count)]
        inches = (columns * width, max(rows * height, 4.0)) if count > 1 else FIGURE_INCHES
        return cls(inches, [1] * rows, columns, cells)


def draw(
    panels: Sequence[Panel], axes: AxesLike | None, title: str, layout: Layout | None = None
) -> Figure:
    """Draw the panels on a new figure, or as many as there is room for on the given axes."""
    layout = layout or Layout.of(len(panels))
    chosen = _new_axes(layout, title) if axes is None else _given_axes(axes)
    # The axes may belong to a subfigure, whose own `figure` is the whole.
    figure = chosen[0].figure.figure
    with np.errstate(all="ignore"):
        for panel, each in zip(panels, chosen, strict=False):
            each.spines[["top", "right"]].set_visible(False)
            for axis in (each.xaxis, each.yaxis):
                if axis.get_scale() == "linear":
                    Scale().apply(axis)
            panel(each)
        if axes is None and layout.shares_x:
            for upper, lower in zip(chosen[::2], chosen[1::2], strict=True):
                lower.sharex(upper)
                upper.tick_params(labelbottom=False)
                upper.set_xlabel("")
            figure.align_ylabels()
        _place_legends(figure)
    return figure


def _new_axes(layout: Layout, title: str) -> list[Axes]:
    pyplot = require("matplotlib.pyplot", "plot")
    figure = pyplot.figure(figsize=layout.inches, layout="constrained")
    figure.suptitle(literal(title), fontweight="bold", wrap=True)
    grid = figure.add_gridspec(len(layout.heights), layout.columns, height_ratios=layout.heights)
    return [figure.add_subplot(grid[cell]) for cell in layout.cells]


def _given_axes(axes: AxesLike) -> list[Axes]:
    chosen: list[Axes] = list(np.ravel(np.array(axes, object)))
    kind = require("matplotlib.axes", "plot").Axes
    if not chosen or not all(isinstance(each, kind) for each in chosen):
        hint = "Pass the second result of plt.subplots()."
        hint = f"For a kind of plot, pass kind={axes!r}." if isinstance(axes, str) else hint
        raise TypeError(f"axes must be one matplotlib Axes or several, but it is {axes!r}. {hint}")
    return chosen


def describe(axes: Axes, title: str, x: str, y: str) -> None:
    """Title a panel and its two axes, and add a legend if anything in it is labelled."""
    _set_title(axes, literal(title))
    axes.set(xlabel=_wrapped(x), ylabel=_wrapped(y))
    if axes.get_legend_handles_labels()[0]:
        _legend(axes, loc=_PLACES[0]).set_gid(_OURS)


def _set_title(axes: Axes, title: str, pad: float | None = None) -> None:
    axes.set_title(title, loc="left", fontsize="medium", fontweight="bold", pad=pad)


def _legend(axes: Axes, **options: Any) -> Any:
    legend = axes.legend(**_LEGEND, **options)
    for text in legend.get_texts():
        text.set_text(text.get_text().removeprefix(_UNSEEN))
    return legend


def _place_legends(figure: Figure) -> None:
    """Move each legend to a part of its panel that is empty or, if none is, above the panel.

    Those of earlier calls move too, since every new panel changes the layout.
    """
    inside: list[Any] = [x for x in figure.axes if (y := x.get_legend()) and y.get_gid() == _OURS]
    for axes in inside:
        axes.get_legend().set_in_layout(False)
    while inside:
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        if not (full := [axes for axes in inside if not _find_room(axes)]):
            break
        for axes in full:
            _legend_above(axes)
            inside.remove(axes)


def _find_room(axes: Any) -> bool:
    legend, clearance = axes.get_legend(), _CLEARANCE * axes.figure.dpi / 72
    axes.autoscale_view()
    drawn = list(_drawn(axes))
    for place in _PLACES:
        legend.set_loc(place)
        box = legend.get_window_extent()
        is_within = axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max)
        if is_within and not any(touches(box.padded(clearance)) for touches in drawn):
            return True
    return False


def _drawn(axes: Any) -> Iterator[Callable[[Any], bool]]:
    """For each thing in a panel, whether it reaches into a box of pixels."""

    def shape(path: Any, transform: Any, filled: bool) -> Callable[[Any], bool]:
        pixels = transform.transform_path(path)
        return lambda box: len(pixels) > 1 and pixels.intersects_bbox(box, filled)

    def dots(points: Any, transform: Any) -> Callable[[Any], bool]:
        pixels = transform.transform(points)
        return lambda box: box.count_contains(pixels) > 0

    for line in axes.lines:
        yield dots(line.get_xydata(), line.get_transform())
        if line.get_linestyle() != "None":
            yield shape(line.get_path(), line.get_transform(), False)
    for patch in axes.patches:
        yield shape(patch.get_path(), patch.get_transform(), patch.get_fill())
    for each in axes.collections:
        if each.get_offset_transform() == axes.transData:
            yield dots(each.get_offsets(), axes.transData)
        else:
            is_filled = len(each.get_facecolor()) > 0
            yield from (shape(path, each.get_transform(), is_filled) for path in each.get_paths())


def _legend_above(axes: Any) -> None:
    """Between the panel and its title, in as many columns as fit."""
    for columns in (4, 3, 2, 1):
        options = {"ncols": columns, "borderaxespad": 0.2, "borderpad": 0.1}
        legend = _legend(axes, loc="lower left", bbox_to_anchor=(0, 1), **options)
        if (box := legend.get_window_extent()).width <= axes.bbox.width:
            break
    _set_title(axes, axes.get_title("left"), box.height * 72 / axes.figure.dpi + 2 * _CLEARANCE)


def literal(text: str) -> str:
    """Text in which matplotlib will find no formula."""
    return text.replace("$", r"\$")


def short(name: str) -> str:
    """A user's name for something, without its middle if it is very long."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def entry(name: str) -> str:
    """A user's name for something, as the label of what draws it."""
    return _UNSEEN * name.startswith("_") + _wrapped(name)


def _wrapped(text: str) -> str:
    return literal(textwrap.fill(text, _LONGEST_NAME) if len(text) > _LONGEST_NAME else text)


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def colours(count: int) -> Sequence[Any]:
    """One for each of some curves. Many are told apart by their order."""
    if count <= len(MODELS):
        return MODELS[:count]
    return list(require("matplotlib", "plot").colormaps["viridis"](np.linspace(0, 0.9, count)))


def dot_size(count: int) -> float:
    """The area of a marker among `count`, in square points."""
    return float(np.clip(250 / np.sqrt(max(count, 1)), 3, 26))
