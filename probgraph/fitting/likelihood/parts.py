"""Rows of one kind, cut into blocks and ready to be summed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, pairwise

import numpy as np

from probgraph.fitting.data.observations import Observations
from probgraph.fitting.data.survey import kinds_of
from probgraph.fitting.likelihood.formulas import Formulas, Plans, Variant
from probgraph.fitting.likelihood.sums import Request, Sums, total
from probgraph.fitting.likelihood.tallies import tallied
from probgraph.fitting.likelihood.threads import Mapper
from probgraph.fitting.likelihood.tracing import Setting
from probgraph.graph import Array
from probgraph.runtime.speculation import LONGEST_DOT

# Short enough to stay in the processor's cache, and long enough to hide the cost of each call.
BLOCK_ROWS = 2 * LONGEST_DOT


class Part:
    """Rows that share their plans.

    Given a way to `reload` the columns, a long part keeps only what its tuned plan needs.
    """

    def __init__(
        self,
        setting: Setting,
        plans: Plans,
        columns: list[Array],
        mapper: Mapper,
        reload: Callable[[], list[Array]] | None = None,
    ) -> None:
        self._setting, self._plans, self._mapper, self._reload = setting, plans, mapper, reload
        self._blocks = self._cut(columns)
        self.prepared = plans.tuned.prepare(self._blocks, mapper) if plans.tuned else None
        if self.prepared and reload and len(self._blocks) > 1:
            self._blocks = []

    def _cut(self, columns: list[Array]) -> list[list[Array]]:
        count = len(columns[0])
        if self._setting.mixes_rows or count <= LONGEST_DOT:
            return [columns]
        # Each block is one dot product, or a whole number of them.
        whole = count - count % LONGEST_DOT
        cuts = sorted({*range(0, whole, BLOCK_ROWS), whole, count})
        return [[column[start:stop] for column in columns] for start, stop in pairwise(cuts)]

    @property
    def is_summarised(self) -> bool:
        """Whether an evaluation touches few rows, because of tallies or sufficient statistics."""
        return len(self.prepared.blocks if self.prepared else self._blocks) <= 1

    def arrays(self) -> Iterator[Array]:
        """Every array that the part keeps alive."""
        for designs, arrays in self.prepared.blocks if self.prepared else ():
            yield from (*designs, *arrays)
        for block in self._blocks:
            yield from block

    def evaluate(self, request: Request) -> Sums:
        """The sums over these rows, by the tuned plan if it can vouch for them."""
        tuned = self._plans.tuned
        if tuned and self.prepared and request.directions is None:
            sums = tuned.evaluate(request, self.prepared, self._mapper)
            if sums is not None:
                return sums
        blocks = self._cut(self._reload()) if self._reload and not self._blocks else self._blocks
        plain = partial(self._plans.plain.evaluate, self._setting.layout, request)
        return total(self._mapper(plain, blocks))


def parts_of(
    load: Callable[[], Observations],
    setting: Setting,
    formulas: Formulas,
    variant: Variant,
    mapper: Mapper,
) -> Iterator[Part]:
    """Split a chunk by kind, so that no row computes a branch that it does not use."""

    def pieces() -> Iterator[tuple[Plans, list[Array]]]:
        rows = load()
        weighted = rows.weights is not None
        for kind, mask in kinds_of(rows).items():
            plans = formulas.plans(kind, variant, weighted)
            columns = columns_for(plans, rows, mask, setting)
            tally = None if setting.mixes_rows else tallied(columns, weighted)
            yield (
                (formulas.plans(kind, variant, weighted=True), tally) if tally else (plans, columns)
            )

    def reload(index: int) -> list[Array]:
        return next(islice(pieces(), index, None))[1]

    for index, (plans, columns) in enumerate(pieces()):
        part = Part(setting, plans, columns, mapper, partial(reload, index))
        if part.prepared or not plans.tuned or (usual := plans.tuned.admits(columns)).all():
            yield part
            continue
        # A few rows at an end of the support need not send all the others to the plain plan.
        for mask in filter(np.any, (usual, ~usual)):
            yield Part(setting, plans, [column[mask] for column in columns], mapper)


def columns_for(
    plans: Plans, rows: Observations, mask: Array | None, setting: Setting
) -> list[Array]:
    """The inputs of a plan for the rows that a mask selects."""
    columns = [
        np.asarray(rows.covariates[name[0]], setting.covariates[name[0]].dtype)
        if name
        else getattr(rows, field)
        for field, *name in plans.places
    ]
    weights = [] if rows.weights is None else [rows.weights]
    if mask is None and not setting.mixes_rows:
        return columns + weights
    chosen = np.arange(len(rows)) if mask is None else np.flatnonzero(mask)
    if setting.mixes_rows:
        return [*columns, chosen, *(each[chosen] for each in weights)]
    return [column.take(chosen, axis=0) for column in columns + weights]
