"""A panel for each term of a regression, with its parameter in that parameter's own units."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from probgraph.graph import Array
from probgraph.inference.effects import Effect
from probgraph.viz.canvas import (
    DATA,
    GUIDE,
    PANEL_INCHES,
    Layout,
    Panel,
    colours,
    describe,
    entry,
    literal,
    percent,
    short,
)
from probgraph.viz.curves import BAND_ALPHA, explain_bands
from probgraph.viz.ranges import scale_for
from probgraph.viz.scales import Levels, Log, Scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Levels whose names would take more characters side by side are listed down the panel instead.
_MOST_ACROSS = 32
# Such a panel grows by this much for each level.
_LEVEL_INCHES = 0.25


def _is_listed(effect: Effect) -> bool:
    names = effect.levels or []
    return len(names) * max(map(len, names), default=0) > _MOST_ACROSS


def effect_layout(effects: Sequence[Effect]) -> Layout:
    layout = Layout.of(len(effects))
    heights = [layout.inches[1] / len(layout.heights)] * len(layout.heights)
    for effect, (row, _) in zip(effects, layout.cells, strict=True):
        listed = len(effect.x) * _is_listed(effect)
        heights[row] = max(heights[row], PANEL_INCHES[1] / 2 + _LEVEL_INCHES * listed)
    return layout._replace(inches=(layout.inches[0], sum(heights)), heights=heights)


def effect_panels(effects: Sequence[Effect], level: float) -> list[Panel]:
    """Those of one parameter share a range, so that their effects can be compared."""
    return [
        partial(_effect, each, [x for x in effects if x.predictor is each.predictor], level)
        for each in effects
    ]


def _effect(effect: Effect, siblings: Sequence[Effect], level: float, axes: Axes) -> None:
    predictor, curves = effect.predictor, effect.curves

    def value(linear: Any) -> Array:
        """One share of several has no link of its own, so it stays on the predictor's scale."""
        return np.asarray(linear if predictor.width else predictor.link.parameter(np.array(linear)))

    bands = [each.band.mapped(value) for each in curves]
    names = [literal(short(each)) for each in effect.levels or ()]
    is_listed = _is_listed(effect)
    along, across = (axes.yaxis, axes.xaxis) if is_listed else (axes.xaxis, axes.yaxis)
    for index, colour in enumerate(colours(len(curves))):
        curve, band = curves[index], bands[index]
        label = entry(curve.label) if curve.label else None
        if names:
            x = np.arange(len(names)) + 0.6 * ((index + 1) / (len(curves) + 1) - 0.5)
            bars: Any = axes.hlines if is_listed else axes.vlines
            bars(x, band.low, band.high, colour, lw=1.4)
            pair = (band.middle, x) if is_listed else (x, band.middle)
            axes.plot(*pair, "o", color=colour, ms=4.5, label=label)
        else:
            axes.fill_between(effect.x, band.low, band.high, color=colour, alpha=BAND_ALPHA, lw=0)
            axes.plot(effect.x, band.middle, color=colour, lw=1.8, label=label)
            dots = colour if curves[1:] else DATA
            axes.scatter(curve.points[0], value(curve.points[1]), 18, color=dots, lw=0, zorder=3)
    key = GUIDE if curves[1:] else colours(1)[0]
    if names and all(band.method for band in bands):
        axes.plot([], [], color=key, lw=1.4, label=f"{percent(level)} {bands[0].method} interval")
    else:
        explain_bands(axes, bands, level, key)
    if any(each.points.size for each in curves):
        label = "partial residuals, binned"
        axes.plot([], [], "o", color=GUIDE if curves[1:] else DATA, ms=4, label=label)

    scale: Scale
    if names:
        Levels(names=tuple(names)).apply(along)
        ends = (len(names) - 0.5, -0.5) if is_listed else (-0.5, len(names) - 0.5)
    else:
        values = effect.values
        scale = scale_for(values, np.ones(len(values)), not (values % 1).any())
        is_logged = re.search(rf"\blog(2|10)?\(`?{re.escape(effect.name)}`?\)", effect.title)
        (scale := Log() if is_logged else scale).apply(along)
        ends = scale.limits(effect.x, margin=0.02)
    (scale := Log() if predictor.link.name == "log" else Scale()).apply(across)
    everything = [curve for each in siblings for curve in each.curves]
    shown = np.concatenate([x for each in everything for x in (each.band.middle, each.points[1])])
    wanted = np.concatenate([x for each in everything for x in (each.band.low, each.band.high)])
    limits = scale.limits(value(shown), value(wanted))
    quantity = f"{predictor.name}, on the link's scale" if predictor.width else predictor.parameter
    if is_listed:
        axes.set(xlim=limits, ylim=ends)
        describe(axes, short(effect.title), quantity, effect.name)
    else:
        axes.set(xlim=ends, ylim=limits)
        describe(axes, short(effect.title), effect.name, quantity)
