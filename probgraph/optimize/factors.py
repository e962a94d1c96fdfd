"""A factor F of a covariance F F', which for a factor's many levels is not held as an array."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from probgraph.graph import Array
from probgraph.pickling import State, Stored

# The most entries of a dense product that are held at once, and of one that is kept: 1 GB.
_CHUNK, _MOST_ENTRIES = 2**20, 2**27


@dataclass(frozen=True, eq=False)
class SparseFactor(Stored):
    """The matrix `own + border @ shared`, in which the first two are in CSR form.

    `own` holds what each level has to itself. `shared` has a row for each of the few other
    coordinates; it is `core`, after as many columns of zeros as it needs.
    """

    own: Any
    border: Any
    core: Array

    __array_ufunc__ = None  # So that an array on the left of an operator defers to this class.

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), int(self.own.shape[1])

    def __len__(self) -> int:
        return int(self.own.shape[0])

    @property
    def _columns(self) -> slice:
        return slice(self.own.shape[1] - self.core.shape[1], None)

    def __matmul__(self, x: Array) -> Array:
        return np.asarray(self.own @ x + self.border @ (self.core @ x[self._columns]))

    dot = __matmul__

    def __rmatmul__(self, x: Array) -> Array:
        product: Array = x @ self.own
        product[..., self._columns] += x @ self.border @ self.core
        return product

    def __rmul__(self, column: Array) -> Self:
        return self.mapped(sparse.diags_array(column[:, 0], format="csr"))

    def __truediv__(self, column: Array) -> Self:
        return self.__rmul__(1 / column)

    def __getitem__(self, row: int | np.intp) -> Array:
        return self.__rmatmul__(np.eye(1, len(self), int(row))[0])

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        if len(self) * self.shape[1] > _MOST_ENTRIES:
            raise ValueError(f"{len(self):,} parameters are too many for a dense covariance.")
        whole: Array = self.own.toarray()
        whole[:, self._columns] += self.border @ self.core
        return whole

    def mapped(self, matrix: Any) -> Self:
        """A CSR matrix times this one."""
        return replace(self, own=matrix @ self.own, border=matrix @ self.border)

    def _through_border(self, matrix: Array) -> Iterator[tuple[slice, Array]]:
        """`border @ matrix`, some rows at a time."""
        step = _CHUNK // max(matrix.shape[1], 1)
        for rows in (slice(first, first + step) for first in range(0, len(self), step)):
            yield rows, (self.border[rows] if step < len(self) else self.border) @ matrix

    @cached_property
    def lengths(self) -> Array:
        """That of each row."""
        core, overlap = self.core, self.own[:, self._columns]
        if overlap.nnz:  # With orthonormal rows in the core's place, few columns are needed.
            basis, triangle = np.linalg.qr(core.T)
            core, overlap = triangle.T, overlap @ basis
        squares = self.own.multiply(self.own).sum(axis=1)
        for rows, shared in self._through_border(core):
            both = shared + 2 * overlap[rows] if isinstance(overlap, np.ndarray) else shared
            squares[rows] += np.vecdot(shared, both)
        return np.asarray(np.sqrt(np.maximum(squares, 0)))

    def trace_with(self, matrix: Any) -> float:
        """trace(F' M F), for a symmetric M."""
        matrix, core = sparse.csr_array(matrix), self.core
        own, border = matrix @ self.own, matrix @ self.border
        across = (self.border.T @ own[:, self._columns]).multiply(core).sum()
        shared = np.vdot(core, (self.border.T @ border) @ core)
        return float(self.own.multiply(own).sum() + 2 * across + shared)

    def _stored_state(self) -> State:
        parts = {"own": self.own, "border": self.border}
        plain = {name: ((x.data, x.indices, x.indptr), x.shape) for name, x in parts.items()}
        return {**plain, "core": self.core}

    @classmethod
    def _from_stored(cls, state: State) -> Self:
        own, border = (sparse.csr_array(*state[name]) for name in ("own", "border"))
        return cls(own, border, state["core"])


CovarianceFactor: TypeAlias = Array | SparseFactor


def row_lengths(factor: CovarianceFactor) -> Array:
    """The standard errors."""
    if isinstance(factor, SparseFactor):
        return factor.lengths
    lengths: Array = np.hypot.reduce(factor, axis=-1, initial=0)
    return lengths


def embedded(factor: CovarianceFactor, rows: Array) -> CovarianceFactor:
    """With its rows where a mask is true, and zeros elsewhere."""
    if isinstance(factor, SparseFactor):
        return factor.mapped(sparse.eye_array(len(rows), format="csr")[:, rows])
    whole = np.zeros((len(rows), factor.shape[1]))
    whole[rows] = factor
    return whole


def with_columns(factor: CovarianceFactor, kept: Array) -> CovarianceFactor:
    """With zeros in the columns where a mask is false."""
    if not isinstance(factor, SparseFactor):
        return np.where(kept, factor, 0)
    own = factor.own @ sparse.diags_array(kept.astype(float), format="csr")
    return replace(factor, own=own, core=np.where(kept[factor._columns], factor.core, 0))


def finite(factor: CovarianceFactor) -> CovarianceFactor:
    """With zeros in the place of NaN."""
    if not isinstance(factor, SparseFactor):
        return np.nan_to_num(factor)
    own, border = factor.own.copy(), factor.border.copy()
    own.data, border.data = np.nan_to_num(own.data), np.nan_to_num(border.data)
    return replace(factor, own=own, border=border)


def product(factor: CovarianceFactor) -> Array:
    """F F'."""
    if not isinstance(factor, SparseFactor):
        return factor @ factor.T
    border, core = factor.border, factor.core
    half = factor.own[:, factor._columns] @ core.T + border @ (core @ core.T) / 2
    across = border @ half.T
    whole: Array = across + across.T + factor.own @ factor.own.T
    is_unknown = np.isnan(factor.lengths)
    whole[is_unknown] = whole[:, is_unknown] = np.nan
    return whole
