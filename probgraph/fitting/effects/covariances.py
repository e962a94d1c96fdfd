"""The covariance of one level's effects, from their standard deviations and correlations."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from probgraph import graph, ops
from probgraph.compiler import FLOAT
from probgraph.compiler.derivatives import slopes
from probgraph.graph import Array, Program, Spec, Value
from probgraph.parameters import Constraint, Interval
from probgraph.runtime import Compiled, compile_program

# What a correlation of exactly 1 is taken to leave of a variance, so that slopes stay finite.
_LEAST_SHARE = 1e-30


def _order(count: int) -> int:
    """The size of the matrix that has so many entries below its diagonal."""
    return round(0.5 + math.sqrt(0.25 + 2 * count))


def _cholesky(partials: Any) -> Value:
    """That of a correlation matrix, given its partial correlations row by row."""
    size, entries, used = _order(partials.shape[0]), list[Any](), 0
    for row in range(size):
        left: Any = 1.0
        for each in (partials[used + column] for column in range(row)):
            entries.append(each * left)
            left = left * ops.sqrt(ops.maximum((1 - each) * (1 + each), _LEAST_SHARE))
        entries, used = [*entries, left, *[0.0] * (size - row - 1)], used + row
    root: Value = ops.reshape(ops.stack(entries), [size, size])
    return root


class Correlations(Constraint):
    """The entries below the diagonal of a correlation matrix, row by row."""

    _on_edge = "the matrix of {} is singular"

    @property
    def event_ndims(self) -> int:
        return 1

    @property
    def description(self) -> str:
        return "the entries below the diagonal of a positive definite correlation matrix"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Correlations)

    def __hash__(self) -> int:
        return hash(Correlations)

    def contains(self, value: Value) -> Value:
        return np.asarray(np.linalg.eigvalsh(self._matrix(value))[0] > 0)

    def constrain(self, raw: Value) -> Value:
        root: Any = _cholesky(ops.tanh(raw))
        rows, columns = np.tril_indices(root.shape[0], -1)
        products: Value = ops.multiply(ops.gather(root, rows), ops.gather(root, columns))
        return ops.reduce_sum(products, -1)

    def unconstrain(self, value: Value) -> Value:
        below = np.tril_indices(_order(np.asarray(value).size), -1)
        if not np.asarray(self.contains(value)):
            return np.full(len(below[0]), np.inf)
        root = np.linalg.cholesky(self._matrix(value))
        left = np.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1]
        return np.asarray(np.arctanh(root[below] / np.sqrt(left[below])))

    @staticmethod
    def _matrix(value: Value) -> Array:
        """Its lower triangle."""
        matrix = np.eye(_order(np.asarray(value).size))
        matrix[np.tril_indices(len(matrix), -1)] = np.asarray(value)
        return matrix


def correlation_range(count: int) -> Constraint:
    return Interval(-1.0, 1.0) if count == 1 else Correlations()


@lru_cache(maxsize=8)
def _program(count: int) -> Compiled:
    """From coordinates and a seed, the Cholesky factor and the seed's pull on the coordinates."""
    with graph.scratch():
        raw, seed = (graph.symbol(Spec(FLOAT, x)) for x in ((count,), (_order(count),) * 2))
        root = graph.convert_to_tensor(_cholesky(raw if count == 1 else ops.tanh(raw)))
        return compile_program(Program((raw, seed), (root, *slopes(root, [raw], seed))))


@dataclass(frozen=True, eq=False)
class Covariance:
    """Where its parameters lie among the coordinates, and which of the terms are correlated."""

    deviations: Array
    correlations: Array
    correlated: Array

    def root(self, z: Array) -> Array:
        """The lower triangle L for which it is L L'."""
        size = len(self.deviations)
        return np.asarray(z[self.deviations, None] * self._unit(z, np.zeros((size, size)))[0])

    def pulled_back(self, z: Array, slope: Array) -> Array:
        """A gradient in the root, as one in the coordinates."""
        unit, pull = self._unit(z, z[self.deviations, None] * slope)
        gradient = np.bincount(self.deviations, np.vecdot(slope, unit), len(z))
        gradient[self.correlations] = pull
        return gradient

    def _unit(self, z: Array, seed: Array) -> tuple[Array, Array]:
        unit, pull = np.eye(len(self.deviations)), np.zeros(0)
        if count := len(self.correlations):
            among = np.ix_(self.correlated, self.correlated)
            unit[among], pull = _program(count)(z[self.correlations], seed[among])
        return unit, pull
