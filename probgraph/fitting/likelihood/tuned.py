"""Runs the stages of a summand, and says when their answer cannot be trusted."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from probgraph.fitting.likelihood.designs import crossed, predicted, projected
from probgraph.fitting.likelihood.plain import Summand
from probgraph.fitting.likelihood.staging import staged
from probgraph.fitting.likelihood.sums import NOT_ASKED, Request, Sums
from probgraph.fitting.likelihood.threads import Mapper
from probgraph.graph import Array
from probgraph.runtime import compile_program

# The terms of the value may be this many times their sum, or as large as the second limit,
# before the rounding of sufficient statistics matters.
_CANCELLATION, _HARMLESS_MAGNITUDE = 1e3, 1e6
# Beside a larger coefficient or total, the one that it multiplies may have underflowed.
_LARGEST_FACTOR = 1e90


class Block(NamedTuple):
    """What the data stage leaves of a block for the rows stage."""

    designs: Sequence[Array]
    arrays: Sequence[Array]


class BlockSums(NamedTuple):
    """A block's checks, its moving totals, and the derivatives that go through a design."""

    checks: Sequence[Array]
    totals: Sequence[Array]
    by_design: Sequence[Array]


class Prepared(NamedTuple):
    """What a plan needs of some rows: their number, their fixed totals, and their blocks."""

    rows: int
    totals: Array
    blocks: list[Block]


class TunedPlan:
    """The value, gradient and Hessian in one pass. Raises CannotUnroll if there is no such plan.

    `block_sums` and `assembled` also serve many groups at once. The groups then lie along the
    first axis of a block and of its sums, and along the last axis of what is assembled.
    """

    def __init__(self, summand: Summand) -> None:
        self.stages = stages = staged(summand)
        keys = list(dict.fromkeys(stages.term_keys))
        self._first_terms = np.array([stages.term_keys.index(key) for key in keys])
        self._value_terms = stages.term_keys.count(())
        # Where each derivative lies among the outputs. The one past the last is zero.
        size, zero = summand.size, len(keys)
        self._places = [np.full(size, zero), np.full((size, size), zero)]
        for number, key in enumerate(keys[1:], 1):
            places, at = self._places[len(key) - 1], tuple(stages.positions[list(key)])
            places[at] = places[at[::-1]] = number
        spans = [*stages.positions[:, None], *stages.predictors]
        self._spans = [np.ix_(*(spans[each] for each in key)) for key in stages.row_keys]
        self.design_shapes = [np.broadcast(*span).shape for span in self._spans]

    def prepare(self, blocks: Sequence[Sequence[Array]], mapper: Mapper) -> Prepared | None:
        """The data's part of the work; None if the data break an assumption."""
        stage = self.stages.data
        totals, checks, designs, arrays = stage.sections
        results = mapper(lambda block: stage.function(*block), blocks)
        sums = np.add.reduce([each[totals] for each in results])
        if not (all(all(each[checks]) for each in results) and math.isfinite(sums.sum())):
            return None
        kept = [] if self.stages.rows.is_empty else results
        rows = sum(len(block[0]) for block in blocks)
        return Prepared(rows, sums, [Block(each[designs], each[arrays]) for each in kept])

    def admits(self, columns: Sequence[Array]) -> Array:
        """Which rows meet the plan's assumptions about the data."""
        conditions = compile_program(self.stages.assumed)(*columns)
        usual: Array = reduce(np.logical_and, conditions, np.ones(len(columns[0]), bool))
        return usual

    def evaluate(self, request: Request, prepared: Prepared, mapper: Mapper) -> Sums | None:
        """The sums at a point; None if the plain plan must decide."""
        stages, z = self.stages, request.z
        coefficients, checks, scalars = stages.scalars.sections
        found = stages.scalars.function(*z[stages.positions], np.float64(request.softness))
        if not all(found[checks]):
            return None
        totals, by_design = prepared.totals, []
        if prepared.blocks:
            betas = [z[positions] for positions in stages.predictors]
            run = partial(self.block_sums, found[scalars], betas, request.order)
            conditions, moving, parts = zip(*mapper(run, prepared.blocks), strict=True)
            if not all(map(all, conditions)):
                return None
            totals = np.concatenate([totals, np.add.reduce(moving)])
            by_design = [sum(each[1:], each[0]) for each in zip(*parts, strict=True)]
        sums = self.assembled(np.array(found[coefficients]), totals, by_design)
        if not is_trusted(sums, totals[0], prepared.rows):
            return None
        return sums if request.order == 2 else sums._replace(hessian=NOT_ASKED)

    def block_sums(
        self, scalars: Sequence[Array], betas: Sequence[Array], order: int, block: Block
    ) -> BlockSums:
        """The work on one block, with the derivatives in predictors up to an order."""
        stages, designs = self.stages, block.designs
        if order == 2 and designs:
            # A copy that stays in the cache is quicker than one kept for the whole fit.
            designs = [np.ascontiguousarray(each) for each in designs]
        totals, checks, rows = stages.rows.sections
        found = stages.rows.function(*scalars, *map(predicted, designs, betas), *block.arrays)
        results, first = [], len(stages.positions)
        for key, row in zip(stages.row_keys, found[rows], strict=True):
            if len(key) > order:
                break
            right = designs[key[-1] - first]
            if len(key) == 1:
                results.append(projected(right, row))
            elif key[0] < first:
                results.append(projected(right, row)[..., None, :])
            else:
                results.append(crossed(designs[key[0] - first], row, right))
        return BlockSums(found[checks], found[totals], results)

    def assembled(self, coefficients: Array, totals: Array, by_design: Sequence[Array]) -> Sums:
        """The sums, from the terms' coefficients and what the blocks gave.

        The magnitude is not finite if a term may have underflowed.
        """
        terms = coefficients * totals[self.stages.term_totals]
        outputs = np.zeros((len(self._first_terms) + 1, *terms.shape[1:]))
        np.add.reduceat(terms, self._first_terms, out=outputs[:-1])
        gradient, hessian = outputs[self._places[0]], outputs[self._places[1]]
        for key, span, part in zip(self.stages.row_keys, self._spans, by_design, strict=False):
            (gradient if len(key) == 1 else hessian)[span] += part
            if key[0] != key[-1]:
                hessian[span[::-1]] += part
        largest = np.maximum.reduce(abs(np.concatenate([coefficients, totals])))
        magnitude = np.add.reduce(abs(terms[: self._value_terms])) / (largest < _LARGEST_FACTOR)
        return Sums(outputs[0], magnitude, gradient, hessian)


def is_trusted(sums: Sums, weight: Array, rows: Array | int) -> Array:
    """Whether the sums over some rows are finite, and have lost little by cancellation."""
    size = sums.magnitude
    is_harmless = (size <= _HARMLESS_MAGNITUDE) & (size * rows <= _HARMLESS_MAGNITUDE * weight)
    is_accurate = size <= _CANCELLATION * (abs(sums.value) + weight)
    everything = sums.value + np.add.reduce(sums.gradient) + np.add.reduce(sums.hessian, (0, 1))
    trusted: Array = (is_harmless | is_accurate) & (abs(everything) < math.inf)
    return trusted
