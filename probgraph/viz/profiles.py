"""Profile likelihoods, and the contours of two entries."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from probgraph.inference.contours import Contours, profile_contours
from probgraph.inference.intervals import Curve, is_wide, profile_curves
from probgraph.viz.canvas import (
    BAND,
    DATA,
    GUIDE,
    MODEL,
    AxesLike,
    Panel,
    describe,
    draw,
    percent,
)
from probgraph.viz.scales import Log, Scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from probgraph.fitting.result import FitResult


def plot_profile(
    result: FitResult, name: str | tuple[str, str], axes: AxesLike | None, level: float
) -> Figure:
    """A panel for each entry of a parameter, or one for the contours of a pair."""
    if isinstance(axes, str):
        raise TypeError(f"axes is {axes!r}. For contours, pass one pair: ({name!r}, {axes!r}).")
    panels: list[Panel]
    if isinstance(name, tuple | list):
        panels = [partial(_contours, profile_contours(result, name, level))]
    else:
        panels = [partial(_profile, curve) for curve in profile_curves(result, name, level)]
    return draw(panels, axes, f"Profile likelihood: {result._joint.title}")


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


def _contours(contours: Contours, axes: Axes) -> None:
    styles = ("-", "--", ":")
    for (level, outline, is_edge), style in zip(contours.regions[::-1], styles, strict=False):
        axes.fill(*outline, color=MODEL, alpha=0.13, lw=0)
        edge = np.where(is_edge, outline, np.nan)
        axes.plot(*edge, style, color=MODEL, lw=1.6, label=percent(level))
    axes.plot(*contours.estimate, "o", color=DATA, ms=5, label="estimate")
    for axis, values in zip((axes.xaxis, axes.yaxis), contours.regions[-1].outline, strict=True):
        (Log() if is_wide(values.min(), values.max()) else Scale()).apply(axis)
    axes.margins(0.08)
    describe(axes, "Joint confidence regions", *contours.labels)
