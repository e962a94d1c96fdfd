"""The marginal likelihood of effects that are added to linear predictors.

Each level's effects are L u for a standard Normal u, so that a singular covariance L L' is no
special case. The information is then I + E' W E, for E = Z L and each row's curvature W.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from probgraph.compiler import NOT_ASKED, Sums
from probgraph.fitting.effects.covariances import Covariance
from probgraph.fitting.effects.laplace import Expansion, Laplace, Mode
from probgraph.fitting.effects.rows import Rows
from probgraph.graph import Array
from probgraph.optimize.sparse import Pattern


class Cells:
    """A partition of the rows: each has the number of one of `count` cells."""

    def __init__(self, codes: Array, count: int) -> None:
        self.codes, self.count = codes, count

    def sums(self, columns: Array) -> Array:
        """Of each of some columns, which lie along the first axis."""
        if len(columns) == 1:
            return np.bincount(self.codes, columns[0], self.count)[None]
        return columns.sum(1)[:, None] if self.count == 1 else np.asarray(columns @ self._members)

    def spread(self, values: Array) -> Array:
        """The value of each row's cell."""
        return values if self.count == 1 else values.take(self.codes, axis=-1)

    @cached_property
    def _members(self) -> Any:
        places = np.arange(len(self.codes) + 1)
        return sparse.csr_array(
            (np.ones(len(self.codes)), self.codes, places), (places[-1], self.count)
        )


@dataclass(frozen=True, eq=False)
class Block:
    """The effects of one grouping or smooth or, given a constant root, some with a flat prior."""

    name: str
    channel: int  # The predictor that they are added to.
    levels: Cells
    design: Array  # Z, with the terms along the first axis.
    covariance: Covariance | Array

    def root(self, z: Array) -> Array:
        own = self.covariance
        return own.root(z) if isinstance(own, Covariance) else own


class Moments(NamedTuple):
    """Of a block's effects given the data, by term and level."""

    modes: Array
    errors: Array
    unit_variances: Array  # Those of u.


class _Pair:
    """The entries of the information between two blocks: a matrix for each pair of levels."""

    def __init__(self, one: Block, other: Block, places: Sequence[Array]) -> None:
        left, right = np.arange(one.levels.count), np.arange(other.levels.count)
        self.cells = one.levels
        if one is not other:
            keys, codes = np.unique(
                one.levels.codes * len(right) + other.levels.codes, return_inverse=True
            )
            self.cells, (left, right) = Cells(codes, len(keys)), np.divmod(keys, len(right))
        self.rows, self.columns = np.broadcast_arrays(places[0][:, None, left], places[1][:, right])

    def crossed(self, left: Array, right: Array) -> Array:
        if self.cells.count == 1:
            return np.asarray(left @ right.T)[..., None]
        return np.stack([self.cells.sums(each * right) for each in left])

    def applied(self, matrices: Array, columns: Array) -> Array:
        """Each row's matrix, times that row's vector."""
        if self.cells.count == 1:
            return np.asarray(matrices[..., 0] @ columns)
        return np.asarray(np.einsum("ijn,jn->in", self.cells.spread(matrices), columns))


class LinearLaplace(Laplace):
    """Takes the coordinates at the positions `outer` of a `point`, which holds the others.

    The blocks come in the order of elimination. The effects of each are ordered term by term.
    """

    def __init__(
        self, rows: Rows, blocks: Sequence[Block], point: Array, outer: Array, start: Array
    ):
        self._rows, self.blocks, self._z, self._outer = rows, blocks, point.copy(), outer
        sizes = [len(each.design) * each.levels.count for each in blocks]
        places = np.split(np.arange(size := sum(sizes)), np.cumsum(sizes)[:-1])
        self.places = [
            x.reshape(len(each.design), -1) for x, each in zip(places, blocks, strict=True)
        ]
        is_flat = [not isinstance(each.covariance, Covariance) for each in blocks]
        self._precision = 1.0 - np.repeat(is_flat, sizes)
        flat = (each.root(point) for each in itertools.compress(blocks, is_flat))
        self._constant = sum(np.linalg.slogdet(np.sqrt(2 * np.pi) * each)[1] for each in flat)
        self._pairs = {
            (a, b): _Pair(blocks[a], blocks[b], [self.places[a], self.places[b]])
            for a, b in itertools.combinations_with_replacement(range(len(blocks)), 2)
        }
        self._first = np.concatenate([x.rows.ravel() for x in self._pairs.values()])
        self._second = np.concatenate([x.columns.ravel() for x in self._pairs.values()])
        counts = [x.rows.size for x in self._pairs.values()]
        self._is_mirrored = np.repeat([a != b for a, b in self._pairs], counts)
        self._splits = np.cumsum(counts)[:-1]
        self._diagonal = np.flatnonzero(self._first == self._second)
        self.pattern = Pattern(
            np.append(self._first, self._second[self._is_mirrored]),
            np.append(self._second, self._first[self._is_mirrored]),
            size,
        )
        self._width = 1 + max(each.channel for each in blocks)
        super().__init__(start)

    def moments(self, index: int, mode: Mode) -> Moments:
        pair, root = self._pairs[index, index], self.roots[index]
        unit = mode.factor.inverse_at(pair.rows.ravel(), pair.columns.ravel())
        unit = unit.reshape(pair.rows.shape)
        errors = np.sqrt(np.einsum("ij,jkl,ik->il", root, unit, root, optimize=True))
        return Moments(root @ mode.effects[self.places[index]], errors, unit.diagonal().T)

    def is_quadratic(self, z: Array) -> bool:
        """Whether the curvature is the same away from the mode, as in a Normal linear model."""
        if (mode := self.mode(z)) is None:
            return False
        further = self._expanded(2 * mode.effects + 1).curvature
        return np.allclose(further, mode.expansion.curvature, atol=0)

    def _place(self, z: Array) -> None:
        self._z[self._outer] = z
        self._rows.place(self._z)
        self.roots = [each.root(self._z) for each in self.blocks]
        self._scaled = [
            _times(x.T, each.design) for x, each in zip(self.roots, self.blocks, strict=True)
        ]

    def _by_row(self, effects: Array) -> list[Array]:
        pairs = zip(self.blocks, self.places, strict=True)
        return [each.levels.spread(effects[places]) for each, places in pairs]

    def _shifts(self, effects: Array) -> Array:
        """E u, for each predictor."""
        shifts = np.zeros((self._width, self.blocks[0].design.shape[1]))
        for each, scaled, own in zip(self.blocks, self._scaled, self._by_row(effects), strict=True):
            shifts[each.channel] += np.einsum("kn,kn->n", scaled, own)
        return shifts

    def _gathered(self, slopes: Array) -> Array:
        """E' times a slope in each predictor."""
        pairs = zip(self.blocks, self._scaled, strict=True)
        return np.concatenate([x.levels.sums(e * slopes[x.channel]).ravel() for x, e in pairs])

    def _value(self, effects: Array) -> float:
        return float(
            self._rows.values(self._shifts(effects)).sum() - self._precision @ effects**2 / 2
        )

    def _expanded(self, effects: Array) -> Expansion:
        values, first, second = self._rows.expansion(shifts := self._shifts(effects))
        prior = self._precision @ effects**2 / 2
        gradient = self._gathered(first) - self._precision * effects
        return Expansion(
            values.sum() - prior, abs(values).sum() + prior, gradient, -second, (shifts, first)
        )

    def _information(self, curvature: Array) -> Array:
        parts = []
        for (a, b), pair in self._pairs.items():
            weights = curvature[self.blocks[a].channel, self.blocks[b].channel]
            parts.append(pair.crossed(weights * self._scaled[a], self._scaled[b]).ravel())
        values = np.concatenate(parts)
        values[self._diagonal] += self._precision
        return np.append(values, values[self._is_mirrored])

    def _stand_ins(self, curvature: Array) -> Iterator[Array]:
        yield abs(curvature) * np.eye(self._width)[..., None]

    def _integral(self, mode: Mode, order: int) -> Sums:
        now, half = mode.expansion, mode.factor.log_determinant / 2
        gradient = NOT_ASKED
        if order:
            inverse = mode.factor.inverse_at(self._first, self._second)
            gradient = self._gradient(mode, inverse, now.gradient, 1.0)[self._outer]
        return Sums(
            now.value - half + self._constant, now.magnitude + abs(half), gradient, NOT_ASKED
        )

    def _gradient(self, mode: Mode, inverse: Array, residual: Array, share: float) -> Array:
        """That of share f - trace(inverse H) / 2. The first term's slope in u is `residual`."""
        (shifts, first), curvature = mode.expansion.detail, mode.expansion.curvature
        variances, pulls = np.zeros_like(curvature), [np.zeros_like(x) for x in self._scaled]
        parts = np.split(inverse, self._splits)
        for ((a, b), pair), part in zip(self._pairs.items(), parts, strict=True):
            matrices = part.reshape(pair.rows.shape)
            mirrored = [(b, a, matrices.swapaxes(0, 1))] if a != b else []
            for one, other, matrix in [(a, b, matrices), *mirrored]:
                channels = self.blocks[one].channel, self.blocks[other].channel
                product = pair.applied(matrix, self._scaled[other])
                variances[channels] += np.einsum("kn,kn->n", product, self._scaled[one])
                pulls[one] -= curvature[channels] * product
        third = self._rows.third(shifts, variances / 2)
        move = mode.factor.solve(self._gathered(third) + residual)
        moved = self._shifts(move)
        slopes = share * first + third - np.einsum("pqn,qn->pn", curvature, moved)
        gradient = np.zeros(len(self._z))
        direct = self._rows.gradient(shifts, share, moved, variances / 2)
        gradient[: len(direct)] = direct
        by_row = zip(
            self.blocks, pulls, self._by_row(mode.effects), self._by_row(move), strict=True
        )
        for each, pull, own, change in by_row:
            if isinstance(each.covariance, Covariance):
                pull += slopes[each.channel] * own + first[each.channel] * change
                gradient += each.covariance.pulled_back(self._z, each.design @ pull.T)
        return gradient


def _times(matrix: Array, columns: Array) -> Array:
    """A matrix product, which BLAS makes slow for a 1 by 1 matrix."""
    return np.asarray(matrix * columns if matrix.size == 1 else matrix @ columns)


class Quadrature(LinearLaplace):
    """Gauss-Hermite quadrature about each mode, for one block with one term."""

    def __init__(
        self, rows: Rows, blocks: Any, point: Array, outer: Array, start: Array, nodes: int
    ):
        super().__init__(rows, blocks, point, outer, start)
        self._rule = special.roots_hermitenorm(nodes)

    def _integral(self, mode: Mode, order: int) -> Sums:
        (block,), levels = self.blocks, self.blocks[0].levels
        nodes, weights = self._rule
        variance = mode.factor.inverse_at(self._first, self._second)
        offsets = np.outer(nodes, np.sqrt(variance))
        points = mode.effects + offsets
        logs = np.array([levels.sums(self._rows.values(self._shifts(x))[None])[0] for x in points])
        logs += (np.log(weights / weights.sum()) + nodes**2 / 2)[:, None] - points**2 / 2
        # A node at which the law is not valid has no likelihood.
        logs[np.isnan(logs)] = -np.inf
        totals = special.logsumexp(logs, axis=0)
        value = totals.sum() + np.log(variance).sum() / 2
        if not order:
            return Sums(value, mode.expansion.magnitude, NOT_ASKED, NOT_ASKED)
        gradient, slopes, pull = np.zeros(len(self._z)), np.empty_like(points), np.zeros((1, 1))
        for index, shares in enumerate(np.exp(logs - totals)):
            point = np.where(shares > 0, points[index], mode.effects)
            direct, first = self._rows.plain_gradient(self._shifts(point), levels.spread(shares))
            gradient[: len(direct)] += direct
            slopes[index] = self._gathered(first) - shares * point
            pull += block.design @ (first * levels.spread(point)).T
        assert isinstance(block.covariance, Covariance)
        gradient += block.covariance.pulled_back(self._z, pull)
        # The nodes move with the mode, and spread with its standard error.
        widened = variance * (1 + np.sum(slopes * offsets, axis=0))
        gradient += self._gradient(mode, widened, slopes.sum(axis=0), 0.0)
        return Sums(value, mode.expansion.magnitude, gradient[self._outer], NOT_ASKED)
