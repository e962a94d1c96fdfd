"""A sparse positive definite matrix: solutions, its log-determinant, and entries of its inverse."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from probgraph.graph import Array

# Up to this size, dense algebra costs less than the bookkeeping that would avoid it.
_SMALL = 100
# A diagonal block is eliminated if it is at least this share of the matrix.
_LEAST_SHARE = 0.05
# A dense factor of this size and its inverse take 600 MB, and some ten seconds.
LARGEST_FACTORED = 6000
# The most entries of a dense product that are held at once.
_CHUNK = 2**18


class Pattern:
    """The positions of a symmetric matrix's entries: each once, from both triangles."""

    def __init__(self, rows: Array, columns: Array, size: int) -> None:
        self.rows, self.columns, self.size = rows, columns, size
        self._places = sparse.csr_array((np.arange(len(rows)), (rows, columns)), (size, size))
        self._places.sort_indices()  # Every matrix shares them, and SciPy may sort them in place.

    def matrix(self, values: Array) -> Any:
        places = self._places
        return sparse.csr_array((values[places.data], places.indices, places.indptr), places.shape)


def factor_of(matrix: Any) -> "Factor | None":
    """The factor of a CSR matrix; None unless it is positive definite.

    It is quickest if the matrix has its diagonal blocks in order, from the largest down.
    """
    size = matrix.shape[0]
    rows = np.repeat(np.arange(size), np.diff(matrix.indptr))
    head = int(rows.min(where=matrix.indices < rows, initial=size))
    if head == size or (size > _SMALL and head >= _LEAST_SHARE * size):
        pivots = matrix.diagonal()[:head]
        if not (pivots > 0).all():
            return None
        if head == size:
            return _Diagonal(pivots)
        lower = matrix[head:]
        below = lower[:, :head]
        multipliers = below.copy()
        multipliers.data /= pivots[below.indices]
        rest = factor_of(lower[:, head:] - multipliers @ below.T)
        return rest and _Eliminated(pivots, multipliers.T.tocsr(), rest)
    if size > LARGEST_FACTORED:
        raise ValueError(
            f"{size:,} effects are left to factor after the largest grouping, and the limit is "
            f"{LARGEST_FACTORED:,}. Merge levels, or leave a grouping out."
        )
    root, failure = linalg.lapack.dpotrf(matrix.toarray().T, lower=True, overwrite_a=True)
    return None if failure else _Dense(root)


class Factor:
    """What is asked of a factored matrix."""

    log_determinant: float

    def solve(self, vector: Array) -> Array:
        raise NotImplementedError

    def inverse_at(self, rows: Array, columns: Array) -> Array:
        """Entries of the inverse. They are cheap where the matrix itself has entries."""
        raise NotImplementedError

    def product_at(self, left: Any, rows: Array, columns: Array) -> Array:
        """Entries of a CSR matrix times the inverse."""
        owners, entries = entries_of(left, rows)
        found = self.inverse_at(left.indices[entries], columns[owners])
        return np.bincount(owners, left.data[entries] * found, len(rows))


class _Diagonal(Factor):
    def __init__(self, pivots: Array) -> None:
        self._pivots, self.log_determinant = pivots, float(np.log(pivots).sum())

    def solve(self, vector: Array) -> Array:
        return np.asarray(vector / self._pivots)

    def inverse_at(self, rows: Array, columns: Array) -> Array:
        return np.asarray((rows == columns) / self._pivots[rows])


class _Dense(Factor):
    def __init__(self, root: Array) -> None:
        self._root, self.log_determinant = root, 2 * float(np.log(root.diagonal()).sum())

    @cached_property
    def _inverse(self) -> Array:
        lower: Array = linalg.lapack.dpotri(self._root, lower=True)[0]
        whole = np.add(lower, lower.T, order="C")
        np.fill_diagonal(whole, lower.diagonal())
        return np.asarray(whole)

    def solve(self, vector: Array) -> Array:
        return np.asarray(linalg.lapack.dpotrs(self._root, vector, lower=True)[0])

    def inverse_at(self, rows: Array, columns: Array) -> Array:
        return np.asarray(self._inverse[rows, columns])

    def product_at(self, left: Any, rows: Array, columns: Array) -> Array:
        found, step = np.empty(len(rows)), max(_CHUNK // len(self._root), 1)
        order = np.argsort(rows, kind="stable")
        firsts = np.arange(0, left.shape[0], step)
        chunks = np.split(order, np.searchsorted(rows[order], firsts[1:]))
        for first, chosen in zip(firsts, chunks, strict=True):
            product = left[first : first + step] @ self._inverse
            found[chosen] = product[rows[chosen] - first, columns[chosen]]
        return found


class _Eliminated(Factor):
    """[[D, B'], [B, C]] for a diagonal D, from the multipliers D^-1 B' and C - B D^-1 B'."""

    def __init__(self, pivots: Array, multipliers: Any, rest: Factor) -> None:
        self._head, self._multipliers, self._rest = _Diagonal(pivots), multipliers, rest
        self._size = len(pivots)
        self.log_determinant = self._head.log_determinant + rest.log_determinant

    def solve(self, vector: Array) -> Array:
        head, tail = vector[: self._size], vector[self._size :]
        tail = self._rest.solve(tail - head @ self._multipliers)
        return np.concatenate([self._head.solve(head) - self._multipliers @ tail, tail])

    def inverse_at(self, rows: Array, columns: Array) -> Array:
        size, multipliers, found = self._size, self._multipliers, np.empty(len(rows))
        first, last = np.minimum(rows, columns), np.maximum(rows, columns)
        in_head, in_rest = last < size, first >= size
        across = ~(in_head | in_rest)
        found[in_rest] = self._rest.inverse_at(first[in_rest] - size, last[in_rest] - size)
        # An entry of the head is a sum over entries across, so all of those are found together.
        owners, entries = entries_of(multipliers, first[in_head])
        products = self._rest.product_at(
            multipliers,
            np.concatenate([last[in_head][owners], first[across]]),
            np.concatenate([multipliers.indices[entries], last[across] - size]),
        )
        found[across] = -products[len(owners) :]
        terms = multipliers.data[entries] * products[: len(owners)]
        found[in_head] = self._head.inverse_at(first[in_head], last[in_head])
        found[in_head] += np.bincount(owners, terms, np.count_nonzero(in_head))
        return found


def entries_of(matrix: Any, rows: Array) -> tuple[Array, Array]:
    """The entries in some rows of a CSR matrix: which row has each, and where it is kept."""
    starts, counts = matrix.indptr[rows], np.diff(matrix.indptr)[rows]
    owners = np.repeat(np.arange(len(rows)), counts)
    return owners, np.arange(len(owners)) + (starts + counts - np.cumsum(counts))[owners]
