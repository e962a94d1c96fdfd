"""Runs the stages of a summand, and says when their answer cannot be trusted."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from probgraph.fitting.likelihood.plain import Summand
from probgraph.fitting.likelihood.staging import staged
from probgraph.fitting.likelihood.sums import Request, Sums
from probgraph.graph import Array

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

# The terms of the value may be this many times their sum, or as large as the second limit,
# before the rounding of sufficient statistics matters.
CANCELLATION, HARMLESS_MAGNITUDE = 1e3, 1e6


class Prepared(NamedTuple):
    """What a plan needs of some rows: the fixed totals, and for each block designs and arrays."""

    totals: Array
    blocks: list[tuple[Sequence[Array], Sequence[Array]]]


class TunedPlan:
    """The value, gradient and Hessian in one pass. Raises CannotUnroll if there is no such plan."""

    def __init__(self, summand: Summand) -> None:
        self.stages = stages = staged(summand)
        keys = list(dict.fromkeys([(), *stages.term_keys]))
        number = {key: index for index, key in enumerate(keys)}
        self.term_outputs = np.array([number[key] for key in stages.term_keys], np.intp)
        self.value_terms = stages.term_keys.count(())
        # Where each derivative lies among the outputs. The one past the last is zero.
        self.outputs = zero = len(keys)
        size = sum(math.prod(each.shape or ()) for each in summand.coordinates)  # type: ignore[arg-type]
        self.gradient_places, self.hessian_places = np.full(size, zero), np.full((size, size), zero)
        for key in keys[1:]:
            at = tuple(stages.positions[list(key)])
            places = self.gradient_places if len(key) == 1 else self.hessian_places
            places[at] = places[at[::-1]] = number[key]

    def prepare(self, blocks: Sequence[Sequence[Array]], mapper: Mapper) -> Prepared | None:
        """The data's part of the work; None if the data break an assumption."""
        stage = self.stages.data
        totals, checks, designs, arrays = stage.groups
        results = list(mapper(lambda block: stage.function(*block), blocks))
        sums = np.add.reduce([each[totals] for each in results])
        if not (all(all(each[checks]) for each in results) and math.isfinite(sums.sum())):
            return None
        kept = [] if self.stages.rows.is_empty else results
        return Prepared(sums, [(each[designs], each[arrays]) for each in kept])

    def evaluate(self, request: Request, prepared: Prepared, mapper: Mapper) -> Sums | None:
        """The sums at a point; None if the plain plan must decide."""
        stages, z = self.stages, request.z
        coefficients, checks, scalars = stages.scalars.groups
        found = stages.scalars.function(*z[stages.positions], np.float64(request.softness))
        if not all(found[checks]):
            return None
        totals, by_design = prepared.totals, None
        if prepared.blocks:
            betas = [z[positions] for positions in stages.predictors]
            results = list(mapper(partial(self._block, found[scalars], betas), prepared.blocks))
            if None in results:
                return None
            moving, *by_design = (sum(each[1:], each[0]) for each in zip(*results, strict=True))
            totals = np.concatenate([totals, moving])
        terms = np.multiply(found[coefficients], totals[stages.term_totals])
        outputs = np.bincount(self.term_outputs, terms, self.outputs + 1)
        value, magnitude = outputs[0], np.abs(terms[: self.value_terms]).sum()
        gradient, hessian = outputs[self.gradient_places], outputs[self.hessian_places]
        if by_design:
            self._add_predictors(by_design, gradient, hessian)
        limit = max(CANCELLATION * max(abs(value), totals[0]), HARMLESS_MAGNITUDE)
        if not (magnitude <= limit and math.isfinite(value + gradient.sum() + hessian.sum())):
            return None
        return Sums(value, magnitude, gradient, hessian)

    def _block(
        self,
        scalars: Sequence[Array],
        betas: Sequence[Array],
        block: tuple[Sequence[Array], Sequence[Array]],
    ) -> list[Array] | None:
        """One block's totals, and its unsummed derivatives taken through the designs."""
        stages, (designs, arrays) = self.stages, block
        totals, checks, rows = stages.rows.groups
        found = stages.rows.function(*scalars, *map(np.dot, betas, designs), *arrays)
        if not all(found[checks]):
            return None
        results, first = [np.array(found[totals])], len(stages.positions)
        for key, row in zip(stages.row_keys, found[rows], strict=True):
            right = designs[key[-1] - first]
            if len(key) == 2 and key[0] >= first:
                results.append((designs[key[0] - first] * row) @ right.T)
            else:
                results.append(right @ row if row.ndim else right.sum(axis=1) * row)
        return results

    def _add_predictors(self, by_design: Sequence[Array], gradient: Array, hessian: Array) -> None:
        places = [*self.stages.positions[:, None], *self.stages.predictors]
        for key, part in zip(self.stages.row_keys, by_design, strict=True):
            rows, columns = places[key[0]], places[key[-1]]
            if len(key) == 1:
                gradient[rows] += part
                continue
            hessian[rows[:, None], columns] += part
            if key[0] != key[1]:
                hessian[columns, rows[:, None]] += part
