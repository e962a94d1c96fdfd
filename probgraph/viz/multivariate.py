"""Panels for a law of vectors, which set the data against draws from it."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from probgraph.fitting.tables import half_width
from probgraph.graph import Array
from probgraph.inference.fitted_data import FittedData
from probgraph.viz.canvas import BAND, BARS, DATA, MODEL, Panel, describe, dot_size, percent
from probgraph.viz.ranges import quantiles

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Draws stand for the law. So many give smooth margins, fewer are shown, and the last bounds memory.
_DRAWS, _DRAWS_SHOWN, _MOST_NUMBERS = 20_000, 1500, 5_000_000
_REGIONS = (0.5, 0.8, 0.95)
# A law on less of the panel than this, as a Dirichlet of two shares is, has no contours.
_LEAST_AREA = 0.05


def multivariate_panels(data: FittedData, level: float, rng: np.random.Generator) -> list[Panel]:
    """The first two coordinates together and apart, and a check that involves them all."""
    values, weights = data.rows.lower, data.weights
    count = max(100, min(_DRAWS, _MOST_NUMBERS // values[0].size))
    law = data.take(rng.choice(len(values), count, p=weights / weights.sum()), None).law
    draws = np.asarray(law.sample(() if law.batch_shape else count, seed=rng))
    heights = np.asarray(law.log_prob(draws))
    values, draws = values.reshape(len(values), -1), draws.reshape(count, -1)
    shown = range(min(2, values.shape[1]))
    panels: list[Panel] = [partial(_margin, data, values[:, i], draws[:, i], i) for i in shown]
    if len(shown) == 2:
        panels.insert(0, partial(_pair, data, values, draws, heights))
    return [panels[0], partial(_coverage, data, heights, level), *panels[1:]]


def _name(data: FittedData, index: int) -> str:
    names = (data.rows.column_names or {}).get("data")
    return names[index] if names else f"coordinate {index}"


def _pair(data: FittedData, values: Array, draws: Array, heights: Array, axes: Axes) -> None:
    law = data.law
    size = dot_size(len(values))
    axes.scatter(values[:, 0], values[:, 1], size, color=DATA, lw=0, alpha=0.7, label="data")
    axes.margins(0.15)
    limits = axes.get_xlim(), axes.get_ylim()
    levels = np.unique(np.quantile(heights, 1 - np.array(_REGIONS)))
    x, y = np.meshgrid(*(np.linspace(*ends, 150) for ends in limits))
    is_planar = law.event_shape == (2,) and law.batch_shape == () and not law._has_atoms
    surface = np.asarray(law.log_prob(np.stack([x, y], -1))) if is_planar else np.nan * x
    if np.isfinite(surface).mean() > _LEAST_AREA:
        axes.contour(x, y, surface, levels, colors=MODEL, linewidths=1.3, linestyles="solid")
        shares = ", ".join(f"{100 * each:g}" for each in _REGIONS)
        axes.plot([], [], color=MODEL, label=f"fitted {shares}% regions")
    else:
        x, y = draws[:_DRAWS_SHOWN, :2].T
        axes.scatter(x, y, 5, color=MODEL, lw=0, alpha=0.3, zorder=0, label="fitted draws")
    axes.set(xlim=limits[0], ylim=limits[1])
    describe(axes, "Joint", _name(data, 0), _name(data, 1))


def _margin(data: FittedData, values: Array, draws: Array, index: int, axes: Axes) -> None:
    weights = data.weights
    first, last = quantiles(values, weights, [0.001, 0.999])
    margin, count = (last - first or 1) / 10, int(np.clip(3 * len(values) ** (1 / 3), 8, 40))
    edges = np.linspace(first - margin, last + margin, count + 1)
    if data.law._has_atoms:
        step = np.ceil((last - first + 1) / 40)
        edges = np.arange(first - 0.5, last + step, step)
    seen = np.histogram(values, edges, weights=weights)[0] / weights.sum()
    drawn = np.histogram(draws, edges)[0] / len(draws)
    widths = np.diff(edges)
    centres = edges[:-1] + widths / 2
    axes.bar(centres, seen / widths, widths, color=BARS, edgecolor="white", lw=0.5, label="data")
    axes.plot(centres, drawn / widths, color=MODEL, lw=1.8, label="fitted draws")
    axes.margins(y=0.2)
    describe(axes, "Margin", _name(data, index), "density")


def _coverage(data: FittedData, heights: Array, level: float, axes: Axes) -> None:
    """The share of the data in each of the law's regions of highest density."""
    weights, own = data.weights, np.asarray(data.law.log_prob(data.rows.lower))
    floors = np.quantile(heights, np.linspace(1, 0, 201), method="nearest")[:, None]
    fitted, observed = (heights >= floors).mean(axis=1), (own >= floors) @ weights / weights.sum()
    reach = half_width(level) * np.sqrt(fitted * (1 - fitted) / weights.sum())
    label = f"{percent(level)} pointwise band"
    axes.fill_between(fitted, fitted - reach, fitted + reach, color=BAND, lw=0, label=label)
    axes.plot([0, 1], [0, 1], color=MODEL, lw=1.4)
    axes.plot(fitted, observed, color=DATA, lw=1.6)
    describe(axes, "Regions of highest density", "fitted probability", "share of the data inside")
