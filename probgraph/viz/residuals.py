"""Panels for a model in which each row has its own law."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from probgraph.distributions import Normal
from probgraph.fitting.observations import Observations
from probgraph.fitting.tables import half_width
from probgraph.graph import Array
from probgraph.inference.fitted_data import FittedData
from probgraph.viz.canvas import BAND, DATA, GUIDE, MODEL, Panel, describe, dot_size
from probgraph.viz.ranges import scale_for
from probgraph.viz.univariate import Diagnostics

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_QUANTITY = "quantile residual"
# A weighted row gets a residual for each time that it counts, up to about so many in all.
_MOST_COPIES = 5000
# A row at the very end of a fitted support has an infinite score, which is drawn just outside.
_BEYOND = 0.5


def residual_panels(data: FittedData, level: float, rng: np.random.Generator) -> list[Panel]:
    """Quantile residuals against fitted values, and against the standard normal law.

    A count's residual is drawn at random within its step. A censored row's is an interval, so
    the last three panels use the Kaplan-Meier or Turnbull estimate of the residuals' law.
    """
    if data.law._has_atoms:
        data = _unpacked(data)
    exact = data.is_exact
    lower, drawn, upper = data.normal_scores(0.0, rng.random(len(exact)), 1.0)
    finite = drawn[np.isfinite(drawn)]
    drawn = np.clip(drawn, finite.min(initial=-2) - _BEYOND, finite.max(initial=2) + _BEYOND)
    lower, upper = np.where(exact, drawn, lower), np.where(exact, drawn, upper)
    scores = FittedData(Observations(lower, upper, data.weights, name=_QUANTITY), Normal(0.0, 1.0))
    normal = Diagnostics(scores, level, {"standard normal": scores.law})
    scatter = partial(_against_fitted, data, drawn, level)
    return [scatter, normal.density, normal.quantiles, normal.probabilities]


def _unpacked(data: FittedData) -> FittedData:
    """A tallied row as several, so that each of its observations can draw its own residual."""
    weights = data.weights
    copies = np.ceil(weights * min(1, _MOST_COPIES / weights.sum())).astype(int)
    positions = np.repeat(np.arange(len(weights)), copies)
    return data.take(positions, (weights / copies)[positions])


def _against_fitted(data: FittedData, residuals: Array, level: float, axes: Axes) -> None:
    fitted, exact, weights = data.fitted_values(), data.is_exact, data.weights
    size, reach = dot_size(len(fitted)), half_width(level)
    axes.axhspan(-reach, reach, color=BAND, alpha=0.6, lw=0)
    axes.axhline(0, color=GUIDE, lw=0.8)
    axes.scatter(fitted[exact], residuals[exact], size, color=DATA, lw=0, alpha=0.8)
    if not exact.all():
        x, y, label = fitted[~exact], residuals[~exact], "censored, drawn at random"
        axes.scatter(x, y, size, facecolors="none", edgecolors=DATA, lw=0.6, label=label)
    groups = np.array_split(np.argsort(fitted), int(min(np.sqrt(len(fitted)), 10)))
    means = [np.average([fitted[g], residuals[g]], axis=1, weights=weights[g]) for g in groups]
    axes.plot(*np.transpose(means), "o-", color=MODEL, lw=1.6, ms=3, label="local mean")
    if (finite := np.isfinite(fitted)).any():
        scale_for(fitted[finite], weights[finite]).apply(axes.xaxis)
    axes.margins(y=0.2)
    describe(axes, "Residuals", f"fitted {data.name}", _QUANTITY)
