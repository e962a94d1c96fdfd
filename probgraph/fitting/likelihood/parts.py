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

# Blocks with wide rows, as in a design or the plain plan, must stay in the processor's cache.
BLOCK_ROWS = LONGEST_DOT
# Others grow with the data, since threads must take turns between one NumPy call and the next.
_LONGEST_BLOCK, _BLOCKS_WANTED = 8 * BLOCK_ROWS, 16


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
        self._setting, self._plans, self._mapper = setting, plans, mapper
        self._count = count = len(columns[0])
        self.prepared = None
        if tuned := plans.tuned:
            longest = BLOCK_ROWS if tuned.stages.predictors else _LONGEST_BLOCK
            length = min(longest, BLOCK_ROWS * (1 + count // (_BLOCKS_WANTED * BLOCK_ROWS)))
            self.prepared = tuned.prepare(_cut(columns, length), mapper)
        self._reload = reload if self.prepared and count > BLOCK_ROWS else None
        self._columns = [] if self._reload else columns

    @property
    def is_summarised(self) -> bool:
        """Whether an evaluation touches few rows, because of tallies or sufficient statistics."""
        return self._count <= BLOCK_ROWS or bool(self.prepared and not self.prepared.blocks)

    def arrays(self) -> Iterator[Array]:
        """Every array that the part keeps alive."""
        yield from self._columns
        for designs, arrays in self.prepared.blocks if self.prepared else ():
            yield from (*designs, *arrays)

    def evaluate(self, request: Request) -> Sums:
        """The sums over these rows, by the tuned plan if it can vouch for them."""
        tuned = self._plans.tuned
        if tuned and self.prepared and request.directions is None:
            sums = tuned.evaluate(request, self.prepared, self._mapper)
            if sums is not None:
                return sums
        columns = self._reload() if self._reload else self._columns
        blocks = [columns] if self._setting.mixes_rows else _cut(columns, BLOCK_ROWS)
        plain = partial(self._plans.plain.evaluate, self._setting.layout, request)
        return total(self._mapper(plain, blocks))


def _cut(columns: list[Array], length: int) -> list[list[Array]]:
    """Blocks of up to `length` rows, each one dot product or a whole number of them."""
    count = len(columns[0])
    if count <= LONGEST_DOT:
        return [columns]
    whole = count - count % LONGEST_DOT
    cuts = sorted({*range(0, whole, length), whole, count})
    return [[column[start:stop] for column in columns] for start, stop in pairwise(cuts)]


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
