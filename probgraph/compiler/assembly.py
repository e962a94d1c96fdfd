"""Puts the totals of a specialised plan together into the value, gradient and Hessian."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from probgraph.compiler.staging import Stages
from probgraph.compiler.summand import LARGEST_FACTOR, LARGEST_HESSIAN, Request, Sums
from probgraph.graph import Array

# With more coordinates than this, a sparse Hessian repays its bookkeeping.
LARGEST_DENSE = 256


class Assembly:
    """Where each term belongs in the value, gradient and Hessian of `size` coordinates.

    Attributes:
        design_shapes: The shape of each derivative that goes through a design.
        is_sparse: Whether the Hessian is an array of SciPy's, in CSR form.
        diagonal: The coordinates of the largest block of it that is known to be diagonal.
    """

    def __init__(self, stages: Stages, size: int) -> None:
        keys = list(dict.fromkeys(stages.term_keys))
        self._first_terms = np.array([stages.term_keys.index(key) for key in keys])
        self._terms, self._value_terms = len(stages.term_keys), stages.term_keys.count(())
        self._partners = self._terms + stages.term_totals
        # Where each derivative lies among the sums of terms. The one past the last is zero.
        self.is_sparse = stages.has_index and size > LARGEST_DENSE
        self._scalars, width = stages.positions, len(stages.positions) if self.is_sparse else size
        self._gradient, self._hessian = np.full(size, len(keys)), np.full((width, width), len(keys))
        for number, key in enumerate(keys[1:], 1):
            at = tuple(stages.positions[list(key)])
            if len(key) == 1:
                self._gradient[at] = number
            else:
                at = key if self.is_sparse else at
                self._hessian[at] = self._hessian[at[::-1]] = number
        positions = [*stages.positions[:, None], *stages.predictors]
        self._axes = axes = [[positions[each] for each in key] for key in stages.row_keys]
        self._spans = list(zip(stages.row_keys, map(_index, axes), strict=True))
        self.design_shapes = [tuple(map(len, each)) for each in axes]
        is_alone = np.bincount(np.concatenate([[], *positions]).astype(np.intp)) == 1
        pairs = zip(stages.predictors, stages.is_index, strict=True)
        levels = [x[is_alone[x]] for x, is_index in pairs if is_index and not stages.chain_rule]
        self.diagonal = max(levels, key=len, default=np.zeros(0, np.intp))

    def __call__(self, factors: Array, by_design: Sequence[Any]) -> Sums:
        """The sums, from the coefficients followed by the totals, and what the designs gave.

        A batch may lie along the last axis of each. The magnitude is not finite if some sum is
        not, or if a term may have underflowed.
        """
        terms = factors[: self._terms] * factors[self._partners]
        outputs = np.zeros((len(self._first_terms) + 1, *terms.shape[1:]))
        np.add.reduceat(terms, self._first_terms, out=outputs[:-1])
        gradient, hessian = outputs[self._gradient], outputs[self._hessian]
        is_ordinary = np.maximum.reduce(abs(factors)) < LARGEST_FACTOR
        blocks = []
        for (key, span), axes, found in zip(self._spans, self._axes, by_design, strict=False):
            if len(key) == 1:
                gradient[span] += found
            elif self.is_sparse:
                blocks.append((axes[0], axes[1], found))
                blocks += [(axes[1], axes[0], found.T)] if key[0] != key[1] else []
            else:
                hessian[span] += (part := dense(found))
                if key[0] != key[1]:
                    hessian.swapaxes(0, 1)[span] += part
        if self.is_sparse and (blocks or len(by_design) == len(self._spans)):
            hessian = sparse_sum([*blocks, (self._scalars, self._scalars, hessian)], len(gradient))
        if by_design:
            sums = hessian.data.sum() if blocks else np.add.reduce(hessian, (0, 1))
            is_ordinary &= np.isfinite(np.add.reduce(gradient) + sums)
        magnitude = np.add.reduce(abs(terms[: self._value_terms])) / is_ordinary
        return Sums(outputs[0], magnitude, gradient, hessian)


def dense(matrix: Any) -> Array:
    """An array, from one that may be sparse."""
    whole: Array = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    return whole


def sparse_sum(blocks: Iterable[tuple[Array, Array, Any]], size: int) -> Any:
    """The square CSR matrix that is the sum of some blocks, each after its rows and columns."""
    cells = []
    for rows, columns, block in blocks:
        if isinstance(block, np.ndarray):
            values = block[at := block.nonzero()]
        else:
            values, at = (block := block.tocoo()).data, block.coords
        cells.append((values, rows[at[0]], columns[at[1]]))
    values, rows, columns = map(np.concatenate, zip(*cells, strict=True))
    return sparse.csr_array((values, (rows, columns)), (size, size))


def by_products(evaluate: Callable[[Request], Sums], request: Request, diagonal: Array) -> Sums:
    """The sums with a sparse Hessian, in which one product gives all of a `diagonal` block.

    It is NaN if too many coordinates are left, so that a search backs away from the point.
    """
    if request.order < 2 or request.directions is not None:
        return evaluate(request)
    others = np.setdiff1d(every := np.arange(size := len(request.z)), diagonal)
    if len(others) > LARGEST_HESSIAN:
        unknown: Any = sparse.diags_array(np.full(size, np.nan), format="csr")
        return evaluate(request._replace(order=1))._replace(hessian=unknown)
    directions = np.zeros((size, 1 + len(others)))
    directions[diagonal, 0] = directions[others, np.arange(1, 1 + len(others))] = 1
    sums = evaluate(request._replace(directions=directions))
    pivots, columns = sparse.diags_array(sums.hessian[diagonal, 0]), sums.hessian[:, 1:]
    blocks = [(diagonal, diagonal, pivots), (every, others, columns)]
    return sums._replace(
        hessian=sparse_sum([*blocks, (others, diagonal, columns[diagonal].T)], size)
    )


def _index(axes: Sequence[Array]) -> tuple[slice | Array, ...]:
    """The block with these positions along each axis: slices if possible, which are quicker."""
    if all((np.diff(each) == 1).all() for each in axes):
        return tuple(slice(each[0], each[-1] + 1) for each in axes)
    return np.ix_(*axes)
