"""An adaptive quadrature rule for the sum of a function of one column over many rows.

The sorted rows are cut into panels. Where the function is a polynomial to within rounding, its sum
over a panel is a weighted sum over a few nodes. The weights come from the panel's moments, so they
serve for any function. Panels that fail are cut up, down to single rows at a kink or an edge.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from probgraph.compiler.blocks import BLOCK_ROWS, Columns
from probgraph.graph import Array

# A panel has so many inner nodes, and at first spans this much of the logit of the rank. That keeps
# it far enough from the ends of the data for a logarithm with its pole there to pass, or nearly.
_NODES, _LOGIT_STEP = 12, 0.5
_CHEBYSHEV = -np.cos(np.linspace(0, np.pi, _NODES + 2))
# A panel that fails is cut into so many. With no more rows than this, they are summed one by one.
_PARTS, _FEWEST_ROWS = 3, 32
# The polynomial may miss by this share of the function's size, which is above a kernel's noise.
_TOLERANCE = 1e-12
# A rule is not worth its checks with more nodes than this share of the rows, and a block.
_LARGEST_SHARE = 1 / 8


class Panels(NamedTuple):
    """Ranges of the sorted rows. The first and the last node of each are rows."""

    spans: Array  # The start and the stop of each.
    nodes: Array
    powers: Array  # Of the inner nodes, scaled to lie between -1 and 1, with a row for each degree.
    to_ends: Array  # Carries values at the inner nodes to their polynomial's at the two ends.

    def only(self, chosen: Array) -> "Panels":
        return Panels(*(field[chosen] for field in self))


class PanelRule:
    """The rule for a column and any weights. It cannot see a peak that lies between two nodes."""

    def __init__(self, columns: Columns) -> None:
        x, *weights = columns
        if weights:
            order = np.argsort(x)
            self.x, self.weights = x[order], weights[0][order]
        else:
            self.x, self.weights = np.sort(x), np.broadcast_to(1.0, len(x))
        self._is_whole = all((part == np.rint(part)).all() for part in (x[:_FEWEST_ROWS], x))
        logits = np.arange(-np.log(len(x)), np.log(len(x)), _LOGIT_STEP)
        cuts = np.unique([0, *(len(x) * expit(logits)).astype(int), len(x)])
        self.panels, self._single = self._cut(cuts)
        self._node_weights: dict[tuple[int, int], Array] = {}

    def refine(self, function: Callable[[Array], Array], values: Array) -> bool:
        """Cut up panels until they suit a function, which has these `values` at the nodes.

        The test is at a panel's ends, where the polynomial through its inner nodes strays most.
        If too many nodes would be needed, nothing changes and the answer is False.
        """
        panels, passed, single = self.panels, [], [self._single]
        size = panels.nodes.size + len(self._single)
        typical = np.diff(panels.spans)[:, 0] @ np.abs(values[:, [0, -1]]).min(1) / len(self.x)
        while True:
            ends = values[:, [0, -1]]
            misses = np.abs(ends - np.vecdot(panels.to_ends, values[:, None, 1:-1]))
            fits = (misses - _TOLERANCE * (np.abs(ends) + typical) <= 0).all(axis=1)
            if fits.all():
                break
            passed.append(panels.only(fits))
            start, stop = panels.spans[~fits].T
            panels, rest = self._cut(np.linspace(start, stop, _PARTS + 1, dtype=int, axis=1))
            single.append(rest)
            size += panels.nodes.size + len(rest)
            if size > _LARGEST_SHARE * len(self.x) + BLOCK_ROWS:
                return False
            values = function(panels.nodes) if len(panels.nodes) else panels.nodes
        if passed:
            self.panels = Panels(*map(np.concatenate, zip(*passed, panels, strict=True)))
            self._single = np.concatenate(single)
        return True

    def columns(self) -> Columns:
        """The nodes and the single rows, and then their weights, of which some may be negative."""
        spans, known = list(map(tuple, self.panels.spans.tolist())), self._node_weights
        for (start, stop), powers in zip(spans, self.panels.powers, strict=True):
            if (start, stop) not in known:
                x, weights = self.x[start:stop], self.weights[start:stop]
                inner = np.linalg.solve(powers, _moments(x[1:-1], weights[1:-1], x[0], x[-1]))
                known[start, stop] = np.concatenate([weights[:1], inner, weights[-1:]])
        nodes = np.concatenate([self.panels.nodes.ravel(), self.x[self._single]])
        return [nodes, np.concatenate([*(known[x] for x in spans), self.weights[self._single]])]

    def _cut(self, cuts: Array) -> tuple[Panels, Array]:
        """The panels between cuts along the last axis, and the rows of those that are too short."""
        spans = np.column_stack([cuts[..., :-1].ravel(), cuts[..., 1:].ravel()])
        is_short = spans[:, 1] - spans[:, 0] <= _FEWEST_ROWS
        rows = spans[is_short, :1] + np.arange(_FEWEST_ROWS)
        single, spans = rows[rows < spans[is_short, 1:]], spans[~is_short]
        low, high = self.x[spans[:, :1]], self.x[spans[:, 1:] - 1]
        nodes = (low + (high - low) / 2 * (1 + _CHEBYSHEV)).clip(low, high)
        nodes[:, -1:] = high
        # A function of counts may have no value between them.
        nodes = np.rint(nodes) if self._is_whole else nodes
        # Rounding has moved the nodes. Where it has merged some, only a level function will pass.
        are_distinct = (np.diff(nodes) > 0).all(axis=1, keepdims=True)
        inner = np.where(are_distinct, _scaled(nodes, low, high), _CHEBYSHEV)[:, 1:-1]
        degrees = np.arange(_NODES)[:, None]
        powers = inner[:, None] ** degrees
        to_ends = np.linalg.solve(powers, np.array([-1.0, 1.0]) ** degrees).mT
        return Panels(spans, nodes, powers, to_ends), single


def _scaled(x: Array, low: Array, high: Array) -> Array:
    """From -1 at `low` to 1 at `high`."""
    scaled: Array = (x - low) / np.where(high > low, (high - low) / 2, 1) - 1
    return scaled


def _moments(x: Array, weights: Array, low: Array, high: Array) -> Array:
    """The weighted sums of the powers of the scaled rows, from the zeroth."""
    moments, half = np.zeros(_NODES), _NODES // 2
    for block in (slice(start, start + BLOCK_ROWS) for start in range(0, len(x), BLOCK_ROWS)):
        t = _scaled(x[block], low, high)
        powers = np.empty((half + 1, len(t)))
        powers[0] = 1
        for degree in range(half):
            np.multiply(powers[degree], t, out=powers[degree + 1])
        moments += ((powers[::half] * weights[block]) @ powers[:half].T).ravel()
    return moments
