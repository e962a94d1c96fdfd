"""The log-likelihoods of many groups, each at its own point, from the tuned plan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from probgraph.fitting.data.observations import Observations
from probgraph.fitting.data.survey import kinds_of
from probgraph.fitting.likelihood.assembly import is_trusted
from probgraph.fitting.likelihood.formulas import Plans
from probgraph.fitting.likelihood.likelihood import formulas_on
from probgraph.fitting.likelihood.parts import BLOCK_ROWS, columns_for
from probgraph.fitting.likelihood.sums import summed
from probgraph.fitting.likelihood.threads import Mapper
from probgraph.fitting.likelihood.tracing import Setting, has_independent_rows
from probgraph.fitting.likelihood.tuned import Block, BlockSums, TunedPlan
from probgraph.fitting.likelihood.unrolling import CannotUnroll
from probgraph.graph import Array

_CELLS_IN_A_PILE = 4 * BLOCK_ROWS


class GroupSums(NamedTuple):
    """`Sums` with the groups along the last axis. A value that cannot be trusted is NaN."""

    value: Array
    magnitude: Array
    gradient: Array
    hessian: Array


class GroupLikelihood:
    """The rows of `count` groups, sorted by their `owners`. Raises CannotUnroll for some models.

    Attributes:
        weights: Each group's number of observations.
        units: For each group, the change of log-likelihood that matters, as in `Objective`.
    """

    def __init__(
        self, setting: Setting, rows: Observations, owners: Array, count: int, workers: int
    ) -> None:
        masks, formulas = kinds_of(rows), formulas_on(setting, rows)
        if not (masks and has_independent_rows(formulas.traced, frozenset(masks), rows)):
            raise CannotUnroll
        self.weights = np.bincount(owners, rows.weights, count)
        self.units = np.fmin(1, self.weights / np.bincount(owners, minlength=count))
        self._parts = []
        for kind, mask in masks.items():
            plans = formulas.plans(kind, "likelihood", weighted=True)
            columns = columns_for(plans, rows, mask, setting)
            columns += [np.ones(len(columns[0]))] if rows.weights is None else []
            sizes = np.bincount(owners if mask is None else owners[mask], minlength=count)
            self._parts.append(_Part(plans, columns, sizes, Mapper(workers)))

    def evaluate(self, groups: Array, z: Array) -> GroupSums:
        """The sums of some groups, at the columns of `z`."""
        parts = [part.evaluate(groups, z) for part in self._parts]
        return GroupSums(*summed(parts))


class _Pile(NamedTuple):
    """Groups of about one size, as the rows of a block."""

    groups: Array
    block: Block


class _Part:
    """The rows of one kind."""

    def __init__(
        self, plans: Plans, columns: Sequence[Array], sizes: Array, mapper: Mapper
    ) -> None:
        if plans.tuned is None:
            raise CannotUnroll
        self._plan: TunedPlan = plans.tuned
        self._sizes, self._mapper, self._piles = sizes, mapper, []
        stage = self._plan.stages.data
        totals, checks, designs, arrays = stage.sections
        self._totals = np.zeros((totals.stop, len(sizes)))
        for groups, padded in _padded(columns, sizes):
            found = stage.function(*padded)
            self._totals[:, groups] = np.where(
                _all(found[checks], len(groups)), found[totals], np.nan
            )
            if not self._plan.stages.rows.is_empty:
                self._piles.append(_Pile(groups, Block(found[designs], found[arrays])))

    def evaluate(self, groups: Array, z: Array) -> GroupSums:
        plan, stages, count = self._plan, self._plan.stages, len(groups)
        coefficients, checks, scalars = stages.scalars.sections
        found = stages.scalars.function(*z[stages.positions], np.float64(0))
        places = np.full(len(self._sizes), -1)
        places[groups] = np.arange(count)

        def sums_of(pile: _Pile) -> tuple[Array, BlockSums]:
            asked = places[pile.groups] >= 0
            at, block = places[pile.groups[asked]], pile.block
            if not asked.all():
                block = Block(*([x[asked] for x in section] for section in block))
            betas = [z[np.ix_(positions, at)].T for positions in stages.predictors]
            return at, plan.block_sums([x[at, None] for x in found[scalars]], betas, 2, block)

        ok, moving = _all(found[checks], count), np.zeros((stages.rows.sections[0].stop, count))
        by_design = [np.zeros((*shape, count)) for shape in plan.assembly.design_shapes]
        piles = [pile for pile in self._piles if places[pile.groups].max() >= 0]
        for at, (conditions, found_totals, parts) in self._mapper(sums_of, piles):
            ok[at] &= _all(conditions, len(at))
            moving[:, at] = np.reshape(found_totals, (-1, len(at)))
            for whole, part in zip(by_design, parts, strict=True):
                whole[..., at] = np.moveaxis(part, 0, -1)
        factors = [np.broadcast_to(each, count) for each in found[coefficients]]
        totals = self._totals[:, groups]
        sums = plan.assembly(np.array([*factors, *totals, *moving]), by_design)
        ok &= is_trusted(sums, totals[0], self._sizes[groups])
        return GroupSums(np.where(ok, sums.value, np.nan), *map(np.asarray, sums[1:]))


def _padded(columns: Sequence[Array], sizes: Array) -> Iterator[tuple[Array, list[Array]]]:
    """Groups with their columns as matrices, filled up by the last row at a weight of zero."""
    starts = np.cumsum(sizes) - sizes
    waiting = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    while waiting.size:
        width = sizes[waiting[0]]
        groups, waiting = np.split(waiting, [max(1, _CELLS_IN_A_PILE // width)])
        steps, lengths = np.arange(width), sizes[groups, None]
        rows = starts[groups, None] + np.minimum(steps, lengths - 1)
        *values, weights = (column.take(rows, axis=0) for column in columns)
        yield groups, [*values, weights * (steps < lengths)]


def _all(conditions: Sequence[Array], count: int) -> Array:
    holds = np.ones(count, bool)
    for condition in conditions:
        holds &= np.ravel(condition).astype(bool)
    return holds
