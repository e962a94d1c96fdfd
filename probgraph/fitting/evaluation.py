"""A model's log-likelihood over rows of data, wherever they lie."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from probgraph import compiler
from probgraph.compiler import BatchedSum, BlockSum, Mapper, Request, RowFunction, Sums, Variant
from probgraph.compiler.blocks import Workload
from probgraph.compiler.quadrature import QuadratureSum
from probgraph.compiler.specialised import SpecialisedPlan
from probgraph.compiler.threads import selected
from probgraph.fitting.columns import Column
from probgraph.fitting.model import Model
from probgraph.fitting.observations import Observations
from probgraph.fitting.quadrature import Quadratures
from probgraph.fitting.validation import Kind, kinds_of
from probgraph.graph import Array
from probgraph.optimize import Bounds, Maxima, Objective, maximize_batch

# The positions of some rows, and something about each.
RowBlock: TypeAlias = tuple[Array, Array]
_Part: TypeAlias = BlockSum | QuadratureSum

# Prepared rows are kept between passes while they take no more than the data in memory, or this.
_LEAST_ROOM = 2**27
# With fewer rows than this, a start from a sample saves less than it costs.
_ROWS_WORTH_SAMPLING = 2**16
# About how many passes are made after such a start, without one, and from several starts or along
# a path of barriers.
_FEW_PASSES, SOME_PASSES, _MANY_PASSES = 3, 8, 40
# glibc keeps twice as much freed memory as the largest array that it has seen freed. With less than
# the first size it returns each block's temporaries to the system, and a pass takes five times as
# long. The second holds what is prepared of a chunk.
_LEAST_PRIMING, _MOST_PRIMING = 2**23, 2**24

# Each fit has a Model of its own. What it compiles for all its rows also serves its sample.
_compiled: WeakKeyDictionary[Model, set[SpecialisedPlan]] = WeakKeyDictionary()


class RowLikelihood(Objective):
    """Sums a log-likelihood over observations, and keeps what it prepares while it lives.

    Rows are split by kind, so that none computes a branch that it does not use. The result does
    not depend on `workers`: blocks are fixed, and added in their order. The rows may be one
    chunk `among` so many, whose other chunks are summed elsewhere and in no set order.
    """

    def __init__(
        self, model: Model, rows: Observations, weight: float, workers: int = 1, among: int = 0
    ) -> None:
        self.model, self.observations = model, rows
        self.weight, self.unit = weight, min(1.0, float(weight) / len(rows))
        self._mapper, self._count = Mapper(workers), among or len(rows)
        self._compiled = set() if among else _compiled.setdefault(model, set())
        self._quadratures = Quadratures(model, is_lasting=not (among or rows.is_mapped))
        self._chunks = [slice(0, None)] if model.mixes_rows else rows.chunks()
        self._kept: dict[tuple[Variant, int], list[_Part]] = {}
        in_memory = 0 if rows.is_mapped else rows.nbytes
        self._room = max(in_memory, _LEAST_ROOM)
        np.empty(min(max(in_memory, _LEAST_PRIMING), _MOST_PRIMING), np.uint8)

    def evaluate(self, request: Request) -> Sums:
        if self.observations.is_remote:
            job = (_remote_sums, self.model, self._count, request)
            return compiler.total(self.observations.map_chunks(*job))
        chunks, variant = range(len(self._chunks)), request.variant
        sums = [x.evaluate(request) for index in chunks for x in self._prepared(variant, index)]
        return compiler.total(sums) if sums else Sums(0.0, 0.0, 0 * request.z, compiler.NOT_ASKED)

    @property
    def is_worth_sampling(self) -> bool:
        """Whether an evaluation costs far more than one on a sample would."""
        if len(self.observations) <= _ROWS_WORTH_SAMPLING or self.model.mixes_rows:
            return False
        is_remote = self.observations.is_remote
        return is_remote or not all(each.is_summarised for each in self._prepared("exact", 0))

    def _prepared(self, variant: Variant, index: int) -> list[_Part]:
        if (variant, index) in self._kept:
            return self._kept[variant, index]
        model, load = self.model, partial(self.observations.take, self._chunks[index])

        def reload(kind: Kind) -> list[Array]:
            rows = load()
            return _columns(model, kind, rows, kinds_of(rows)[kind])

        rows, sums = load(), list[_Part]()
        passes = self._passes(variant) * self._count / len(rows)
        for kind, mask in kinds_of(rows).items():
            columns = _columns(model, kind, rows, mask, self._mapper)
            function, again = model.compiled.rows(kind)[0], partial(reload, kind)
            share = 1 if mask is None else len(columns[0]) / len(rows)
            workload = Workload(passes, self._compiled, share)
            prepare = partial(compiler.block_sums, function, mapper=self._mapper, workload=workload)
            found: Sequence[_Part] = self._quadratures.sums(kind, index, columns, again, prepare)
            sums += found or prepare(variant, columns, again)
        size = self._new_bytes(sums) if index else 0
        if size <= self._room:
            self._room -= size
            self._kept[variant, index] = sums
        return sums

    def _passes(self, variant: Variant) -> int:
        if variant == "outer_product":
            return 1
        is_sampled = self._count > _ROWS_WORTH_SAMPLING
        if variant != "exact" or (self.model.traits.extra_components and not is_sampled):
            return _MANY_PASSES
        return _FEW_PASSES if is_sampled else SOME_PASSES

    def _new_bytes(self, sums: Sequence[_Part]) -> int:
        owners = {id(x): x for x in map(_owner, itertools.chain(*(x.arrays() for x in sums)))}
        given = {id(_owner(column)) for column in self.observations.columns}
        return sum(array.nbytes for key, array in owners.items() if key not in given)


def _owner(array: Column) -> Column:
    while isinstance(getattr(array, "base", None), np.ndarray):
        array = array.base
    return array


def _remote_sums(rows: Observations, _: int, model: Model, among: int, request: Request) -> Sums:
    return RowLikelihood(model, rows, len(rows), among=among).evaluate(request)


def _columns(
    model: Model, kind: Kind, rows: Observations, mask: Array | None, mapper: Mapper | None = None
) -> list[Array]:
    """The inputs of a kind's function for the rows that a mask selects, and any weights."""
    shown = {k: np.asarray(x, model.covariates[k].dtype) for k, x in rows.covariates.items()}
    places = model.compiled.rows(kind)[1]
    columns = [shown[name[0]] if name else getattr(rows, field) for field, *name in places]
    weights = [] if rows.weights is None else [rows.weights]
    if model.mixes_rows and (weights or mask is not None):
        chosen = np.arange(len(rows)) if mask is None else np.flatnonzero(mask)
        return [*columns, chosen, rows.frequencies[chosen]]
    return columns + weights if mask is None else selected(columns + weights, mask, mapper)


def blocks_of(
    model: Model, rows: Observations, size: int = compiler.BLOCK_ROWS
) -> Iterator[tuple[Array, RowFunction, list[Array]]]:
    """The positions of rows that have weight and share a function, with it and their columns."""
    for kind, mask in kinds_of(rows).items():
        function, columns = model.compiled.rows(kind)[0], _columns(model, kind, rows, mask)
        places = np.arange(len(rows)) if mask is None else np.flatnonzero(mask)
        step = len(rows) if model.mixes_rows else size
        for block in (slice(start, start + step) for start in range(0, len(places), step)):
            yield places[block], function, [column[block] for column in columns]


def _row_blocks(model: Model, rows: Observations, z: Array, order: int) -> Iterator[RowBlock]:
    for places, function, block in blocks_of(model, rows):
        plan = function.plans("exact", weighted=len(block) > len(function.columns)).reference
        yield places, (plan.row_gradients if order else plan.row_values)(z, block)


def row_values(model: Model, rows: Observations, z: Array) -> Array:
    """Each row's unweighted log-likelihood; zero if it has no weight."""
    values = np.zeros(len(rows))
    for places, block in _row_blocks(model, rows, z, order=0):
        values[places] = block
    return values


def row_scores(model: Model, rows: Observations, z: Array) -> Iterator[RowBlock]:
    """The unweighted scores of the rows that have weight, a block at a time."""
    return _row_blocks(model, rows, z, order=1)


def has_batched_plans(model: Model) -> bool:
    """Whether `GroupLikelihood` can sum its rows."""
    functions = [model.compiled.rows(kind)[0] for kind in model.kinds]
    plans = (each.plans("exact", weighted=True).specialised for each in functions)
    return all(each and compiler.can_batch(each) for each in plans)


class GroupLikelihood:
    """The log-likelihoods of `count` groups, whose rows are sorted by their `owners`.

    Each has its `weights` and `units`, as in `Objective`. The model must have batched plans.
    """

    def __init__(self, model: Model, rows: Observations, owners: Array, count: int, workers: int):
        self.weights = np.bincount(owners, rows.weights, count)
        self.units = np.fmin(1, self.weights / np.bincount(owners, minlength=count))
        self._sums, self.bounds = [], Bounds(model.space.low, model.space.high)
        for kind, mask in kinds_of(rows).items():
            plan = model.compiled.rows(kind)[0].plans("exact", weighted=True).specialised
            assert plan is not None
            sizes = np.bincount(owners if mask is None else owners[mask], minlength=count)
            columns = _columns(model, kind, rows, mask)
            self._sums.append(BatchedSum(plan, columns, sizes, Mapper(workers)))

    def evaluate(self, groups: Array, z: Array) -> Sums:
        """The sums of some groups at the rows of `z`, with the groups along the first axis."""
        columns = z.T.copy()
        sums = compiler.total([each.evaluate(groups, columns) for each in self._sums])
        return Sums(*(field.T for field in sums))

    def maximize(self, groups: Array, starts: Array) -> Maxima:
        units = self.units[groups]
        return maximize_batch(lambda i, z: self.evaluate(groups[i], z), self.bounds, starts, units)
