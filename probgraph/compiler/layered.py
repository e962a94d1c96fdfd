"""The layered plan: a summand's layers on blocks of rows, and then the chain rule."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from probgraph import graph, ops
from probgraph.autodiff.reverse import differentiable_paths
from probgraph.compiler.fused import Block, Map
from probgraph.compiler.jacobians import NOWHERE
from probgraph.compiler.layers import Layers
from probgraph.compiler.reference import JacobianProducts, joined, pulled_back
from probgraph.compiler.specialised import Prepared
from probgraph.compiler.summand import (
    FLOAT,
    LARGEST_FACTOR,
    LARGEST_HESSIAN,
    NOT_ASKED,
    NoPlan,
    Request,
    Summand,
    Sums,
    summed,
)
from probgraph.graph import Array, Program, Spec, Tensor
from probgraph.ops.products import matmul_op
from probgraph.ops.reductions import logsumexp_op, sum_op
from probgraph.runtime import Compiled, compile_program

# The positions of more second derivatives than this would take hundreds of megabytes.
_MOST_TERMS = 2**23
# A mixture with fewer coordinates has a quicker specialised plan.
_MANY_COORDINATES = 18
# A block's widest array has about this many elements, to stay in the cache, if it has enough rows.
_BLOCK_ELEMENTS, _FEWEST_ROWS = 2**17, 512
# The terms on the Hessian's diagonal may be this many times their sum.
_CANCELLATION = 1e6
# The inner Hessian is kept sparse if it is larger than this, and no greater share of it is filled.
_LARGEST_DENSE, _SPARSE_SHARE = 500, 0.1


class LayeredPlan:
    """The value, gradient and Hessian in one pass. Raises NoPlan if there is no such plan."""

    def __init__(self, summand: Summand) -> None:
        if summand.checks:
            raise NoPlan("the model holds an `Assert`")
        if summand.size > LARGEST_HESSIAN:
            raise NoPlan(f"there are over {LARGEST_HESSIAN:,} parameters")
        self._summand, self._variables = summand, (*summand.coordinates, summand.smoothing)
        with graph.scratch():
            self._layers = layers = Layers(summand)
            self._grams = grams = list(layers.grams())
        if not layers.size:
            raise NoPlan("no row has a slope in the parameters")
        if sum(np.broadcast(*x[1:]).size for x in grams) > _MOST_TERMS:
            raise NoPlan(f"each row has over {_MOST_TERMS:,} second derivatives")
        widest = max((x.rows.size for x in grams), default=1)
        self._block_rows = max(_FEWEST_ROWS, _BLOCK_ELEMENTS // widest)
        self._passes: dict[int, Compiled] = {}

    def prepare(self, blocks: Sequence[Sequence[Array]], mapper: Map) -> Prepared | None:
        """The data's part of the work; None if the data break an assumption."""
        kept = []
        for block in blocks:
            if not self.admits(block).all():
                return None
            weights = np.ones(len(block[0])) if self._summand.weights is None else block[-1]
            arrays, count = [weights, *self._data(*block)], -(-len(weights) // self._block_rows)
            pieces = (np.array_split(np.moveaxis(x, 0, -1), count, axis=-1) for x in arrays)
            kept += [Block((), [x.copy() for x in each]) for each in zip(*pieces, strict=True)]
        weight = sum(block.arrays[0].sum() for block in kept)
        return Prepared(sum(len(block[0]) for block in blocks), [np.asarray(weight)], kept)

    def admits(self, columns: Sequence[Array]) -> Array:
        """Which rows meet the plan's assumptions about the data."""
        count = len(columns[0])
        conditions = (x.reshape(count, -1) for x in self._assumed(*columns))
        by_row = (x.all(axis=1) for x in conditions if not x.all())
        usual: Array = reduce(np.logical_and, by_row, np.ones(count, bool))
        return usual

    def evaluate(
        self, request: Request, prepared: Prepared, mapper: Map, is_native: bool = False
    ) -> Sums | None:
        """The sums at a point, always by NumPy; None if the reference plan must decide."""
        given = *self._summand.split(request.z), np.float64(request.smoothing)
        failures, *inner = self._parameters(*given)
        if failures:
            return None
        run = self._pass(request.order)
        found = mapper(lambda block: run(*inner, *block.arrays), prepared.blocks)
        failures, value, magnitude, *parts = summed(found)
        if failures or not np.isfinite(value):
            return None
        if not request.order:
            return Sums(value, magnitude, NOT_ASKED, NOT_ASKED)
        slopes = parts[: len(self._layers.places)]
        gradient, hessian = joined(self._gradient(*given, *slopes)), NOT_ASKED
        if request.order == 2:
            if (matrix := self._inner_hessian(parts[-1], slopes, *prepared.totals)) is None:
                return None
            hessian = self._products((*given, *slopes, matrix), np.eye(len(gradient)))
        is_finite = np.isfinite(gradient.sum() + hessian.sum())
        return Sums(value, magnitude, gradient, hessian) if is_finite else None

    # What depends on data alone, or on parameters alone.

    @cached_property
    def _assumed(self) -> Compiled:
        conditions = self._layers.assumptions["data"]
        return compile_program(Program(tuple(self._summand.columns), tuple(conditions)))

    @cached_property
    def _data(self) -> Compiled:
        return compile_program(Program(tuple(self._summand.columns), tuple(self._layers.data)))

    @cached_property
    def _parameters(self) -> Compiled:
        layers = self._layers
        with graph.scratch():
            failures = _failures(layers.assumptions["parameters"], list(layers.places))
        return compile_program(Program(self._variables, (failures, *layers.parameters)))

    # The rows.

    def _pass(self, order: int) -> Compiled:
        """A block's failed assumptions, value, magnitude, inner gradient and Gram matrices."""
        if order not in self._passes:
            layers = self._layers
            with graph.scratch():
                value = ops.reduce_sum(layers.rows)
                failures = _failures(layers.assumptions["both"], layers.totals * (order == 2))
                outputs = [failures, value, ops.reduce_sum(abs(layers.rows))]
                if order:
                    moving = [layers.parameters[x] for x in layers.places]
                    outputs += layers.slopes(moving)
                if order == 2:
                    outputs.append(_flattened(np.empty(0), *(x.matrices for x in self._grams)))
                outputs = [graph.convert_to_tensor(x) for x in outputs]
            inputs = *layers.parameters.values(), layers.weights, *layers.data.values()
            self._passes[order] = compile_program(Program(inputs, tuple(outputs)))
        return self._passes[order]

    @cached_property
    def _terms(self) -> Array:
        """For each term of the inner Hessian: its position among the Grams, its row and column."""
        found, start = [np.empty((3, 0), np.intp)], 0
        for matrices, rows, columns in self._grams:
            shape = [n or 0 for n in matrices.shape or ()]
            positions = start + np.arange(np.prod(shape)).reshape(shape)
            found.append(np.reshape(np.broadcast_arrays(positions, rows, columns), (3, -1)))
            start += positions.size
        terms = np.concatenate(found, axis=1)
        return terms[:, (terms != NOWHERE).all(axis=0)]

    def _inner_hessian(self, grams: Array, slopes: Sequence[Array], weight: Array) -> Any:
        """A dense or sparse matrix; None if its terms cancel."""
        (positions, rows, columns), size = self._terms, self._layers.size
        terms, own = grams[positions], rows == columns
        total, bound = (np.bincount(rows[own], x, size) for x in (terms[own], abs(terms[own])))
        # A term that all components share has no curvature, but its slope gives a scale.
        pairs = zip(slopes, self._layers.places.values(), strict=True)
        stand_in = np.minimum(weight, joined([x[at != NOWHERE] for x, at in pairs]) ** 2 / weight)
        if (bound > _CANCELLATION * (abs(total) + stand_in)).any():
            return None
        whole: Any
        if size > _LARGEST_DENSE and len(terms) < _SPARSE_SHARE * size**2:
            whole = sparse.csr_array((terms, (rows, columns)), (size, size))
        else:
            whole = np.bincount(rows * size + columns, terms, size**2).reshape(size, size)
        return (whole + whole.T) / 2

    # The chain rule, which differentiates the sum's Taylor expansion in the inner coordinates.

    @cached_property
    def _seeds(self) -> list[Tensor]:
        with graph.scratch():
            return [graph.symbol_like(x, "slopes") for x in self._layers.places]

    @cached_property
    def _gradient(self) -> Compiled:
        with graph.scratch():
            found = pulled_back(list(self._layers.places), self._summand.coordinates, self._seeds)
        return compile_program(Program((*self._variables, *self._seeds), tuple(found)))

    @cached_property
    def _products(self) -> JacobianProducts:
        places, coordinates = self._layers.places, self._summand.coordinates
        with graph.scratch():
            matrix = graph.symbol(Spec(FLOAT, (self._layers.size,) * 2), "hessian")
            inner = ops.concat([_free(x, at) for x, at in places.items()])
            seeds = [*self._seeds, _change_of_slopes(inner, matrix)]
            slopes = pulled_back([*places, inner], coordinates, seeds)
        return JacobianProducts((*self._variables, *self._seeds, matrix), slopes, coordinates)


def has_wide_sum(summand: Summand) -> bool:
    """Whether there are many coordinates, and each row adds up curved terms, as a mixture does.

    One row's second derivatives, which the specialised plan writes out, are then too many.
    """
    if summand.size < _MANY_COORDINATES:
        return False
    order, moving = differentiable_paths([summand.rows], summand.coordinates)
    mixed = moving & graph.descendants(summand.columns, order)
    if any(x.op is matmul_op and x.inputs[0] not in moving for x in mixed):
        return False  # A linear predictor counts as one coordinate, however many it has.
    curved = graph.descendants([x for x in mixed if x.op in (ops.exp, ops.square)], order)
    return any(x.op is logsumexp_op or (x.op is sum_op and x in curved) for x in mixed)


def _free(node: Tensor, places: Array) -> Tensor:
    """A node's inner coordinates, as a vector."""
    flat: Tensor = ops.reshape(node, (-1,))
    return flat[np.flatnonzero(places != NOWHERE)] if NOWHERE in places else flat


def _failures(conditions: Sequence[Tensor], values: Sequence[Tensor]) -> Tensor:
    """1 if a condition fails anywhere or a value is huge, and otherwise 0."""
    holds = [*map(ops.reduce_all, conditions)]
    holds += [ops.reduce_max(abs(x)) < LARGEST_FACTOR for x in values]
    every = reduce(ops.logical_and, holds, graph.constant(True))
    return graph.convert_to_tensor(ops.cast(ops.logical_not(every), np.intp))


@graph.op(shape=lambda *_: (None,), keeps_nan=True)
def _flattened(*arrays: Array) -> Array:
    return np.concatenate(arrays, None)


@graph.op(shape=lambda inner, hessian: inner)
def _change_of_slopes(inner: Array, hessian: Any) -> Array:
    """hessian @ (inner - its present value), which is zero."""
    return np.zeros(len(inner))


_change_of_slopes.vjp(lambda g, y, inner, hessian: (hessian @ g, None))
