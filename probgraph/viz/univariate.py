"""The four classic panels, which set one univariate law against data."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from probgraph.distributions import Distribution
from probgraph.distributions.compound.truncated import windowed
from probgraph.distributions.interval_mass import just_below
from probgraph.graph import Array
from probgraph.inference.fitted_data import FittedData, empirical_cdf
from probgraph.viz.canvas import BAND, BARS, DATA, MODEL, MODELS, describe, dot_size, entry, percent
from probgraph.viz.ranges import Range, range_of, scale_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Diagnostics:
    """Draws data, through their empirical cdf, against their fitted law.

    Under truncation both are conditional on the union of the rows' windows. `rivals` are laws,
    by name, that the density and cdf panels show in place of that one.
    """

    def __init__(
        self, data: FittedData, level: float, rivals: Mapping[str, Distribution] | None = None
    ) -> None:
        self._law = windowed(data.law, *data.union)
        self._curves = {
            entry(name): windowed(law, *data.union)
            for name, law in (rivals or {"fitted": data.law}).items()
        }
        self._steps = empirical_cdf(data).within(self._law)
        self._range: Range = range_of(data)
        self._level, self._quantity = level, data.name
        self._band_label = f"{percent(level)} pointwise band"

    def density(self, axes: Axes) -> None:
        """The density or mass over a histogram, which for censored data is of the estimated cdf."""
        edges, steps = self._range.bins(), self._steps
        widths, centres = self._range.widths(edges), self._range.centres(edges)
        heights = np.diff(self._range.heights(steps, edges)) / widths
        is_mass = self._range.is_whole and bool((widths == 1).all())
        gap = 0.1 * is_mass
        axes.bar(
            edges[:-1] + gap,
            heights,
            np.diff(edges) - 2 * gap,
            align="edge",
            color=BARS,
            edgecolor="white",
            linewidth=0.5,
            label=steps.name,
        )
        tallest, x = heights.max(), self._range.grid()
        for (name, law), colour in zip(self._curves.items(), MODELS, strict=False):
            binned = np.diff(np.asarray(law.cdf(edges))) / widths
            tallest = max(tallest, np.nanmax(binned, initial=0))
            if law._has_atoms:
                axes.plot(centres, binned, "o-", color=colour, ms=4, lw=0.8, label=name)
            else:
                curve = law.prob(x) * (x * np.log(10) if self._range.is_log else 1)
                axes.plot(x, curve, color=colour, lw=1.8, label=name)
        # A density may be infinite at an end, so the bins limit the height.
        axes.set_ylim(0, min(1.2 * axes.dataLim.ymax, 1.8 * tallest) or None)
        self._across(axes)
        measure = "density per decade" if self._range.is_log else "density"
        title, measure = ("Mass", "probability") if is_mass else ("Density", measure)
        describe(axes, title, self._quantity, measure)

    def cdf(self, axes: Axes) -> None:
        """The cdf over the data's. A slope there marks an interval with mass at unknown places."""
        steps, (first, last) = self._steps, self._range.limits
        corners = np.column_stack([steps.left, steps.right]).ravel()
        x = np.concatenate([[min(first, corners[0])], corners, [max(last, corners[-1])]])
        known = np.isfinite(self._range.scale.forward(x))

        def stairs(heights: Array) -> Array:
            return np.where(known, np.repeat(np.concatenate([[0], heights]), 2), np.nan)

        low, high = map(stairs, steps.band(steps.cdf, self._level))
        axes.fill_between(x, low, high, color=BAND, lw=0, label=self._band_label)
        axes.plot(x, stairs(steps.cdf), color=DATA, lw=1.3, label=steps.name)
        grid = self._range.grid()
        for (name, law), colour in zip(self._curves.items(), MODELS, strict=False):
            style = "steps-post" if law._has_atoms else "default"
            axes.plot(grid, law.cdf(grid), color=colour, lw=1.8, drawstyle=style, label=name)
        self._across(axes)
        describe(axes, "Distribution function", self._quantity, "probability")

    def quantiles(self, axes: Axes) -> None:
        """The Q-Q plot, with the band in which each point should lie."""
        x, p, low, high = self._points
        fitted, below, above = np.asarray(self._law.quantile(np.stack([p, low, high])))
        # Where some of the mass is at infinity, the band is open above, and a point may be too.
        x, fitted, below, above = (each[fitted < np.inf] for each in (x, fitted, below, above))
        shown = np.concatenate([x, fitted])
        above = np.where(
            above < np.inf, above, np.append(shown, above[above < np.inf]).max(initial=0)
        )
        scale = self._range.scale
        if x.size and not (self._range.is_log and (shown > 0).all()):
            scale = scale_for(shown, np.ones(len(shown)), self._range.is_whole)
        for axis in (axes.xaxis, axes.yaxis):
            scale.apply(axis)
        axes.fill_between(fitted, below, above, color=BAND, lw=0, label=self._band_label)
        axes.plot(fitted, fitted, color=MODEL, lw=1.4)
        axes.scatter(fitted, x, dot_size(len(x)), color=DATA, lw=0, zorder=3)
        axes.set(xlim=scale.limits(fitted), ylim=scale.limits(shown, [below, above]))
        describe(axes, "Q-Q", "fitted quantile", f"observed {self._quantity}")

    def probabilities(self, axes: Axes) -> None:
        """The P-P plot, with the band in which each point should lie."""
        x, p, low, high = self._points
        fitted = np.asarray(self._law.cdf(x))
        if self._law._has_atoms:
            halfway = (fitted + np.asarray(self._law.cdf(just_below(self._law, x)))) / 2
            fitted = np.where(self._steps.left[self._steps.shown] == x, halfway, fitted)
        axes.fill_betweenx(p, low, high, color=BAND, lw=0, label=self._band_label)
        axes.plot(p, p, color=MODEL, lw=1.4)
        axes.scatter(fitted, p, dot_size(len(x)), color=DATA, lw=0, zorder=3)
        describe(axes, "P-P", "fitted probability", "observed probability")

    @cached_property
    def _points(self) -> tuple[Array, ...]:
        """Values, their plotting positions, and the band around those."""
        steps, p = self._steps, self._steps.positions
        return tuple(each[steps.shown] for each in (steps.right, p, *steps.band(p, self._level)))

    def _across(self, axes: Axes) -> None:
        self._range.scale.apply(axes.xaxis)
        axes.set_xlim(self._range.limits)
