"""The log-likelihood of all the rows, wherever they lie."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np

from probgraph.fitting.data.columns import Column
from probgraph.fitting.data.observations import Observations
from probgraph.fitting.data.survey import kinds_of
from probgraph.fitting.likelihood.formulas import Formulas, Variant, formulas_for
from probgraph.fitting.likelihood.parts import BLOCK_ROWS, Part, columns_for, parts_of
from probgraph.fitting.likelihood.sums import Request, Sums, total
from probgraph.fitting.likelihood.threads import Mapper
from probgraph.fitting.likelihood.tracing import Setting, trace
from probgraph.graph import Array

# Prepared rows are kept between passes while they take no more than the data in memory, or this.
_LEAST_ROOM = 2**27
_PRIMING_BYTES = 2**23


class Likelihood:
    """Sums one variant of a model's log-likelihood over some observations.

    The result does not depend on `workers`: blocks are fixed, and added in their order.
    """

    def __init__(
        self,
        setting: Setting,
        formulas: Formulas,
        observations: Observations,
        variant: Variant = "likelihood",
        workers: int = 1,
    ) -> None:
        self.setting, self.formulas, self.observations = setting, formulas, observations
        self._variant = variant
        self._mapper = Mapper(workers)
        self._chunks = [slice(0, None)] if setting.mixes_rows else observations.chunks()
        self._kept: dict[int, list[Part]] = {}
        in_memory = 0 if observations.is_mapped else observations.nbytes
        self._room = max(in_memory, _LEAST_ROOM)
        # Until glibc has seen a large array freed, it returns each block's temporaries to the
        # system, and a pass takes five times as long. This one is never touched.
        np.empty(min(8 * len(observations), _PRIMING_BYTES), np.uint8)

    def evaluate(self, request: Request) -> Sums:
        """The sums at a point. Call it with NumPy's floating-point warnings off."""
        if self.observations.is_remote:
            return total(
                self.observations.map_chunks(_remote_sums, self.setting, self._variant, request)
            )
        chunks = map(self._parts, range(len(self._chunks)))
        return total([part.evaluate(request) for parts in chunks for part in parts])

    @property
    def is_cheap(self) -> bool:
        """Whether an evaluation costs little more than one on a sample would."""
        if self.observations.is_remote:
            return False
        return all(part.is_summarised for part in self._parts(0))

    def _parts(self, index: int) -> list[Part]:
        if index in self._kept:
            return self._kept[index]
        rows = partial(self.observations.take, self._chunks[index])
        parts = list(parts_of(rows, self.setting, self.formulas, self._variant, self._mapper))
        size = self._new_bytes(parts) if index else 0
        if size <= self._room:
            self._room -= size
            self._kept[index] = parts
        return parts

    def _new_bytes(self, parts: Sequence[Part]) -> int:
        owners = {id(x): x for x in map(_owner, itertools.chain(*(p.arrays() for p in parts)))}
        given = {id(_owner(column)) for column in self.observations.columns}
        return sum(array.nbytes for key, array in owners.items() if key not in given)


def _owner(array: Column) -> Column:
    while isinstance(getattr(array, "base", None), np.ndarray):
        array = array.base
    return array


def formulas_on(setting: Setting, rows: Observations) -> Formulas:
    """The formulas for rows in memory, for a worker that was sent only the setting."""
    return formulas_for(trace(setting, rows), frozenset(kinds_of(rows)), rows)


def _remote_sums(
    rows: Observations, _: int, setting: Setting, variant: Variant, request: Request
) -> Sums:
    if not kinds_of(rows):
        return Sums(0.0, 0.0, np.zeros(()), np.zeros(()))
    return Likelihood(setting, formulas_on(setting, rows), rows, variant).evaluate(request)


def row_values(setting: Setting, formulas: Formulas, rows: Observations, z: Array) -> Array:
    """The unweighted log-likelihood of each row in memory; zero for a row without weight."""
    values = np.zeros(len(rows))
    for kind, mask in kinds_of(rows).items():
        plans = formulas.plans(kind, "likelihood", weighted=rows.weights is not None)
        columns = columns_for(plans, rows, mask, setting)
        places = np.arange(len(rows)) if mask is None else np.flatnonzero(mask)
        step = len(rows) if setting.mixes_rows else BLOCK_ROWS
        for start in range(0, len(places), step):
            block = [column[start : start + step] for column in columns]
            values[places[start : start + step]] = plans.plain.row_values(setting.layout, z, block)
    return values
