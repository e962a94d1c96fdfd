"""The rows' scores as a sparse matrix, for a model in which each row has its own level."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from probgraph.compiler import RowFunction
from probgraph.fitting.evaluation import blocks_of
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.terms import DataTerm, Term
from probgraph.graph import Array
from probgraph.optimize import LARGEST_HESSIAN
from probgraph.optimize.compression import recovered
from probgraph.optimize.factors import SparseFactor

# Each block of rows copies the levels, so a block is longer than usual.
_BLOCK_ROWS = 2**15


def sparse_scores(joint: JointLikelihood, z: Array, factor: SparseFactor) -> Any:
    """The rows' scores in the coordinates that have errors; None unless they are sparse."""
    blocks, count = [], 0
    for term, size in zip(joint.terms, map(len, joint.frequencies()), strict=True):
        at = joint.positions(term)
        for places, function, block in _blocks(term, size):
            plan = function.plans("exact", len(block) > len(function.columns)).reference
            blocks.append((count + places, at, partial(plan.row_gradients, z[at], block)))
        count += size

    def slopes(direction: Array) -> Array:
        found = np.zeros(count)
        for places, at, times in blocks:
            found[places] = times(direction[at, None])[:, 0]
        return found

    return recovered(slopes, factor.lengths, LARGEST_HESSIAN, np.diff(factor.own.indptr) == 0)


def _blocks(term: Term, size: int) -> Iterable[tuple[Array, RowFunction, list[Array]]]:
    if isinstance(term, DataTerm):
        return blocks_of(term.model, term.observations.in_memory("scores"), _BLOCK_ROWS)
    return [(np.arange(size), term.rows, [])]
