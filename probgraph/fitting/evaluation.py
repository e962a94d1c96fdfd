"""A model's log-likelihood over rows of data, wherever they lie."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from probgraph.compiler import (
    BLOCK_ROWS,
    NOT_ASKED,
    BatchedSum,
    BlockSum,
    Mapper,
    Request,
    RowFunction,
    Sums,
    Variant,
    block_sums,
    total,
)
from probgraph.fitting.columns import Column
from probgraph.fitting.model import Model
from probgraph.fitting.observations import Observations
from probgraph.fitting.validation import Kind, kinds_of
from probgraph.graph import Array
from probgraph.optimize import Objective

# Prepared rows are kept between passes while they take no more than the data in memory, or this.
_LEAST_ROOM = 2**27
# Until glibc has seen an array this large freed, it returns each block's temporaries to the system,
# and a pass takes five times as long.
_PRIMING_BYTES = 2**23


class RowLikelihood(Objective):
    """Sums a log-likelihood over observations, and keeps what it prepares while it lives.

    Rows are split by kind, so that none computes a branch that it does not use. The result does
    not depend on `workers`: blocks are fixed, and added in their order.
    """

    def __init__(
        self, model: Model, observations: Observations, weight: float, workers: int = 1
    ) -> None:
        self.model, self.observations = model, observations
        self.weight, self.unit = weight, min(1.0, float(weight) / len(observations))
        self._mapper = Mapper(workers)
        self._chunks = [slice(0, None)] if model.mixes_rows else observations.chunks()
        self._kept: dict[tuple[Variant, int], list[BlockSum]] = {}
        self._room = max(0 if observations.is_mapped else observations.nbytes, _LEAST_ROOM)
        np.empty(min(8 * len(observations), _PRIMING_BYTES), np.uint8)

    def evaluate(self, request: Request) -> Sums:
        """The sums at a point."""
        if self.observations.is_remote:
            return total(self.observations.map_chunks(_remote_sums, self.model, request))
        chunks = (self._prepared(request.variant, index) for index in range(len(self._chunks)))
        sums = [each.evaluate(request) for chunk in chunks for each in chunk]
        return total(sums) if sums else Sums(0.0, 0.0, 0 * request.z, NOT_ASKED)

    @property
    def is_summarised(self) -> bool:
        """Whether an evaluation costs little more than one on a sample would."""
        is_local = not self.observations.is_remote
        return is_local and all(each.is_summarised for each in self._prepared("exact", 0))

    def _prepared(self, variant: Variant, index: int) -> list[BlockSum]:
        if (variant, index) in self._kept:
            return self._kept[variant, index]
        model, load = self.model, partial(self.observations.take, self._chunks[index])

        def reload(kind: Kind) -> list[Array]:
            rows = load()
            return _columns(model, kind, rows, kinds_of(rows)[kind])

        rows, sums = load(), []
        for kind, mask in kinds_of(rows).items():
            function, columns = model.compiled.rows(kind)[0], _columns(model, kind, rows, mask)
            sums += block_sums(function, variant, columns, partial(reload, kind), self._mapper)
        size = self._new_bytes(sums) if index else 0
        if size <= self._room:
            self._room -= size
            self._kept[variant, index] = sums
        return sums

    def _new_bytes(self, sums: Sequence[BlockSum]) -> int:
        owners = {id(x): x for x in map(_owner, itertools.chain(*(x.arrays() for x in sums)))}
        given = {id(_owner(column)) for column in self.observations.columns}
        return sum(array.nbytes for key, array in owners.items() if key not in given)


def _owner(array: Column) -> Column:
    while isinstance(getattr(array, "base", None), np.ndarray):
        array = array.base
    return array


def _remote_sums(rows: Observations, _: int, model: Model, request: Request) -> Sums:
    return RowLikelihood(model, rows, len(rows)).evaluate(request)


def _columns(model: Model, kind: Kind, rows: Observations, mask: Array | None) -> list[Array]:
    """The inputs of a kind's function for the rows that a mask selects, and any weights."""
    columns = [
        np.asarray(rows.covariates[name[0]], model.covariates[name[0]].dtype)
        if name
        else getattr(rows, field)
        for field, *name in model.compiled.rows(kind)[1]
    ]
    weights = [] if rows.weights is None else [rows.weights]
    if mask is None and not (model.mixes_rows and weights):
        return columns + weights
    chosen = np.arange(len(rows)) if mask is None else np.flatnonzero(mask)
    if model.mixes_rows:
        return [*columns, chosen, rows.frequencies[chosen]]
    return [column.take(chosen, axis=0) for column in columns + weights]


def _blocks(model: Model, rows: Observations) -> Iterator[tuple[Array, RowFunction, list[Array]]]:
    """The positions of rows that have weight and share a function, with it and their columns."""
    for kind, mask in kinds_of(rows).items():
        function, columns = model.compiled.rows(kind)[0], _columns(model, kind, rows, mask)
        places = np.arange(len(rows)) if mask is None else np.flatnonzero(mask)
        step = len(rows) if model.mixes_rows else BLOCK_ROWS
        for block in (slice(start, start + step) for start in range(0, len(places), step)):
            yield places[block], function, [column[block] for column in columns]


def row_values(model: Model, rows: Observations, z: Array, order: int = 0) -> Array:
    """Each row's unweighted log-likelihood or, to order 1, its score; zero if it has no weight."""
    values = np.zeros((len(rows), *z.shape[:order]))
    for places, function, block in _blocks(model, rows):
        plan = function.plans("exact", weighted=len(block) > len(function.columns)).reference
        values[places] = (plan.row_gradients if order else plan.row_values)(z, block)
    return values


def has_specialised_plans(model: Model, rows: Observations) -> bool:
    """Whether the Hessian comes in one pass over the rows."""
    functions = [model.compiled.rows(kind)[0] for kind in model.kinds]
    return all(each.plans("exact", rows.weights is not None).specialised for each in functions)


class GroupLikelihood:
    """The log-likelihoods of `count` groups, whose rows are sorted by their `owners`.

    The model must have specialised plans.

    Attributes:
        weights: Each group's number of observations.
        units: For each group, the change of log-likelihood that matters, as in `Objective`.
    """

    def __init__(
        self, model: Model, rows: Observations, owners: Array, count: int, workers: int
    ) -> None:
        self.weights = np.bincount(owners, rows.weights, count)
        self.units = np.fmin(1, self.weights / np.bincount(owners, minlength=count))
        self._sums = []
        for kind, mask in kinds_of(rows).items():
            plan = model.compiled.rows(kind)[0].plans("exact", weighted=True).specialised
            assert plan is not None
            sizes = np.bincount(owners if mask is None else owners[mask], minlength=count)
            self._sums.append(
                BatchedSum(plan, _columns(model, kind, rows, mask), sizes, Mapper(workers))
            )

    def evaluate(self, groups: Array, z: Array) -> Sums:
        """The sums of some groups at the rows of `z`, with the groups along the first axis."""
        columns = z.T.copy()
        return Sums(*(x.T for x in total([each.evaluate(groups, columns) for each in self._sums])))
