"""Panels for a hidden Markov model, whose rows are sequences."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from probgraph import distributions as dist
from probgraph.fitting.observations import Observations
from probgraph.graph import Array
from probgraph.inference.fitted_data import FittedData
from probgraph.viz.canvas import BARS, Panel, colours, describe, dot_size
from probgraph.viz.scales import Scale
from probgraph.viz.univariate import Diagnostics

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More steps than this cannot be told apart in a panel.
_MOST_STEPS = 3000


def sequence_panels(data: FittedData, level: float) -> list[Panel]:
    """The states along the first sequence and, if they are numbers, all the observations pooled."""
    law, values = data.law, data.rows.lower
    assert isinstance(law, dist.HiddenMarkovModel)
    shares = np.exp(np.asarray(law.posterior_marginals(values).logits))
    shown = values[0].reshape(law.num_steps, -1)[:_MOST_STEPS, 0]
    states = np.asarray(law.posterior_mode(values))[0, :_MOST_STEPS]
    step = "step" if len(values) == 1 else "step of the first sequence"
    step += f" ({len(shown):,} of {law.num_steps:,})" * (len(shown) < law.num_steps)
    name = data.name if values.ndim == 2 else "coordinate 0"
    panels: list[Panel] = [
        partial(_path, shown, states, shares.shape[-1], step, name),
        partial(_posterior, shares[0, :_MOST_STEPS], step),
    ]
    if values.ndim == 2 and law.batch_shape == ():
        occupancy = dist.Categorical(probs=np.average(shares.mean(1), 0, data.weights))
        mixture = dist.MixtureSameFamily(occupancy, law.observation_distribution)
        rows = Observations(values.ravel(), None, data.weights.repeat(law.num_steps), name=name)
        # The steps are dependent, so the other panels' bands would be too narrow.
        panels.append(Diagnostics(FittedData(rows, mixture), level).density)
    return panels


def _path(values: Array, states: Array, count: int, step: str, name: str, axes: Axes) -> None:
    axes.plot(values, color=BARS, lw=0.6)
    for state, colour in enumerate(colours(count)):
        steps, size = np.flatnonzero(states == state), dot_size(len(values))
        label = f"state {state}"
        axes.scatter(steps, values[steps], size, color=colour, lw=0, zorder=3, label=label)
    Scale(is_whole=True).apply(axes.xaxis)
    describe(axes, "Likeliest states", step, name)


def _posterior(shares: Array, step: str, axes: Axes) -> None:
    edges, heights = np.arange(len(shares) + 1) - 0.5, np.vstack([shares, shares[-1]]).T
    axes.stackplot(edges, heights, colors=colours(len(heights)), step="post", lw=0)
    Scale(is_whole=True).apply(axes.xaxis)
    axes.set(xlim=edges[[0, -1]], ylim=(0, 1))
    describe(axes, "States, given the sequence", step, "probability")
