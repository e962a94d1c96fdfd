"""An adaptive quadrature rule for the sum of a function over many points or intervals.

The rows are cut into panels. Where the function is a polynomial to within rounding, its sum over a
panel is a weighted sum over a grid of nodes. The weights come from the panel's moments, so they
serve for any function. Panels that fail are cut up, down to single rows at a kink or an edge.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit

from probgraph.compiler.blocks import BLOCK_ROWS, Columns
from probgraph.graph import Array
from probgraph.graph.floats import LEAST_NORMAL

Function: TypeAlias = Callable[[Columns], Array]

# The nodes along each axis of a panel. Its two ends come besides, and only test the polynomial.
_NODES = 12
_CHEBYSHEV = -np.cos(np.linspace(0, np.pi, _NODES + 2))
# Each first panel of points spans this much of the logit of the rank, so that they narrow towards
# the ends of the data, where a law may be singular.
_LOGIT_STEP = 0.5
# A panel that fails is cut into so many. It needs this many rows for each node.
_PARTS, _ROWS_FOR_A_NODE = 3, 2
# The polynomial may miss by this share of the function's size, which is above a kernel's noise.
_TOLERANCE = 1e-12
# A rule is not worth its checks with more nodes than this share of the rows.
_LARGEST_SHARE = 1 / 4


class Panels(NamedTuple):
    """Ranges of the ordered rows. All but the spans have the rows' axes as their second."""

    spans: Array  # The start and the stop of each.
    nodes: Array  # Between the least and the greatest of the rows, which come first and last.
    powers: Array  # Of the nodes, scaled to lie between -1 and 1, with a row for each degree.
    to_ends: Array  # Carries values at the nodes to their polynomial's at the two ends.

    def only(self, chosen: Array) -> "Panels":
        return Panels(*(field[chosen] for field in self))


class PanelRule:
    """The rule for a column of points, or for two that hold the ends of intervals.

    An interval's axes are its lower end and the logarithm of its width, in which the logarithm of
    its probability stays smooth as it narrows. A peak that lies between two nodes goes unseen.

    Attributes:
        rows: Those `rank` columns and any weights, as one matrix, in the order of the panels.
    """

    def __init__(self, columns: Columns, rank: int) -> None:
        self.rows, self._rank, count = np.array(columns), rank, len(columns[0])
        cuts, self._is_whole = np.array([0, count]), False
        if rank == 1:
            if len(columns) == 1:
                self.rows.sort()
            else:
                self.rows = self.rows.take(np.argsort(columns[0]), axis=1)
            logits = np.arange(-np.log(count), np.log(count), _LOGIT_STEP)
            cuts = np.union1d(cuts, (count * expit(logits)).astype(int))
            self._is_whole = all((x == np.rint(x)).all() for x in (self.rows[0, -1], self.rows[0]))
        self.panels, self._single = self._between(cuts)
        self._node_weights: dict[tuple[int, int], Array] = {}

    def values(self, function: Function, panels: Panels) -> Array:
        """A function on each panel's grid, with its ends."""
        shape = len(panels.nodes), *(_NODES + 2,) * self._rank
        return function(_grid(panels.nodes)).reshape(shape) if shape[0] else np.empty(shape)

    def refine(self, function: Function, values: Array) -> bool:
        """Cut up panels until they suit a function, which has these `values` on them.

        If too many nodes would be needed, the rule stays as it is and the answer is False.
        """
        panels, passed, single, count = self.panels, [], [self._single], self.rows.shape[1]
        size = values.size + len(self._single)
        least = np.abs(values).min(axis=tuple(range(1, values.ndim)))
        typical = np.where(least < np.inf, least, 0) @ np.diff(panels.spans)[:, 0] / count
        while True:
            misses = np.array([_misses(panels, values, k, typical) for k in range(self._rank)])
            fits = np.asarray((misses <= _TOLERANCE).all(axis=0))
            if fits.all():
                break
            passed.append(panels.only(fits))
            panels, rest = self._cut(panels.spans[~fits], misses.argmax(axis=0)[~fits])
            single.append(rest)
            size += len(panels.spans) * values[0].size + len(rest)
            if size > _LARGEST_SHARE * count:
                return False
            values = self.values(function, panels)
        if passed:
            self.panels = Panels(*map(np.concatenate, zip(*passed, panels, strict=True)))
            self._single = np.concatenate(single)
        return True

    def columns(self) -> Columns:
        """The nodes and the single rows, and then their weights, of which some may be negative."""
        panels, known = self.panels, self._node_weights
        spans = [(start, stop) for start, stop in panels.spans.tolist()]
        for (start, stop), nodes, powers in zip(spans, panels.nodes, panels.powers, strict=True):
            if (start, stop) not in known:
                cuts = range(BLOCK_ROWS, stop - start, BLOCK_ROWS)
                blocks = np.split(self.rows[:, start:stop], cuts, axis=1)
                weights = np.sum([self._moments(block, nodes) for block in blocks], axis=0)
                for along_an_axis in powers:
                    weights = np.linalg.solve(along_an_axis, weights).T
                known[start, stop] = weights
        inner = [*_grid(panels.nodes[..., 1:-1]), np.ravel([known[span] for span in spans])]
        single = [*self.rows[:, self._single], np.ones(len(self._single))][: len(inner)]
        return [np.concatenate(pair) for pair in zip(inner, single, strict=True)]

    def _axes(self, rows: Array) -> Array:
        return rows[:1] if self._rank == 1 else np.array([rows[0], np.log(rows[1] - rows[0])])

    def _cut(self, spans: Array, axes: Array) -> tuple[Panels, Array]:
        """Equal parts of some panels, each along its own axis. Points are in order already."""
        cuts = np.linspace(spans[:, 0], spans[:, 1], _PARTS + 1, dtype=int, axis=1)
        for each, axis in zip(cuts, axes, strict=True) if self._rank > 1 else ():
            rows = self.rows[:, each[0] : each[-1]]
            order = np.argpartition(self._axes(rows)[axis], each[1:-1] - each[0])
            rows[:] = rows.take(order, axis=1)
        return self._between(cuts)

    def _between(self, cuts: Array) -> tuple[Panels, Array]:
        """The panels between cuts along the last axis, and the rows of those that are too short."""
        spans = np.column_stack([cuts[..., :-1].ravel(), cuts[..., 1:].ravel()])
        fewest = _ROWS_FOR_A_NODE * (_NODES + 2) ** self._rank
        is_short = spans[:, 1] - spans[:, 0] < fewest
        rows = spans[is_short, :1] + np.arange(fewest)
        single, spans = rows[rows < spans[is_short, 1:]], spans[~is_short]
        if self._rank == 1:
            ends = self.rows[0, spans - [0, 1]][:, None]
        else:
            each = (self._axes(self.rows[:, start:stop]) for start, stop in spans)
            ends = np.reshape([(x.min(axis=1), x.max(axis=1)) for x in each], (-1, 2, 2)).mT
        low, high = ends[..., :1], ends[..., 1:]
        nodes = (low + (high - low) / 2 * (1 + _CHEBYSHEV)).clip(low, high)
        nodes[..., -1:] = high
        # A function of counts may have no value between them.
        nodes = np.rint(nodes) if self._is_whole else nodes
        # Rounding has moved the nodes. Where it has merged some, only a level function will pass.
        are_distinct = (np.diff(nodes) > 0).all(axis=-1, keepdims=True)
        inner = np.where(are_distinct, _scaled(nodes, nodes), _CHEBYSHEV)[..., None, 1:-1]
        degrees = np.arange(_NODES)[:, None]
        powers = inner**degrees
        to_ends = np.linalg.solve(powers, np.array([-1.0, 1.0]) ** degrees)
        return Panels(spans, nodes, powers, to_ends), single

    def _moments(self, rows: Array, nodes: Array) -> Array:
        """The weighted sums of the scaled points' powers, or of products of two axes' powers."""
        t, half = _scaled(self._axes(rows), nodes), _NODES // 2
        if self._rank == 1:  # The upper half of the powers are products too.
            powers = _powers(t[0], half + 1)
            left, right = powers[::half], powers[:half]
        else:
            left, right = (_powers(x, _NODES) for x in t)
        moments: Array = (left * rows[-1] if len(rows) > self._rank else left) @ right.T
        return moments.reshape((_NODES,) * self._rank)


def _grid(nodes: Array) -> Columns:
    """The columns for every combination of each panel's nodes."""
    if nodes.shape[1] == 1:
        return [nodes.ravel()]
    lower, width = np.broadcast_arrays(nodes[:, 0, :, None], np.exp(nodes[:, 1, None]))
    return [lower.ravel(), (lower + width).ravel()]


def _misses(panels: Panels, values: Array, axis: int, typical: float) -> Array:
    """How far the polynomials along an axis miss the ends, where they stray most.

    That is a share of the function's size there, plus its `typical` size in all the rows.
    """
    lines = np.moveaxis(values, 1 + axis, -1)
    lines = lines if lines.ndim == 3 else lines[:, None]
    ends = lines[..., [0, -1]]
    misses = np.abs(ends - lines[..., 1:-1] @ panels.to_ends[:, axis])
    shares: Array = misses / (np.abs(ends) + typical + LEAST_NORMAL)
    return np.asarray(shares.max(axis=(1, 2)))


def _scaled(x: Array, nodes: Array) -> Array:
    """From -1 at the first node to 1 at the last."""
    low, high = nodes[..., :1], nodes[..., -1:]
    scaled: Array = (x - low) / np.where(high > low, (high - low) / 2, 1) - 1
    return scaled


def _powers(t: Array, count: int) -> Array:
    powers = np.empty((count, len(t)))
    powers[0] = 1
    for degree in range(1, count):
        np.multiply(powers[degree - 1], t, out=powers[degree])
    return powers
