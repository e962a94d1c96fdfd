"""The reference plan: the summand's own graph, differentiated as it stands."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from probgraph import graph, ops
from probgraph.autodiff import backward, forward
from probgraph.compiler.summand import NOT_ASKED, Request, Summand, Sums
from probgraph.graph import Array, Program, Tensor, constant_op
from probgraph.runtime import Compiled, compile_program


class ReferencePlan:
    """Compiled functions of one summand, each made when it is first needed."""

    def __init__(self, summand: Summand) -> None:
        self._summand = summand
        with graph.scratch():
            self._direction = [graph.symbol_like(x, "direction") for x in summand.coordinates]

    def evaluate(self, request: Request, block: Sequence[Array]) -> Sums:
        split = self._summand.split
        inputs = (*split(request.z), np.float64(request.smoothing), *block)
        value, magnitude, *slopes = (self._first if request.order else self._value)(*inputs)
        gradient = _joined(slopes) if request.order else NOT_ASKED
        if request.order < 2:
            return Sums(value, magnitude, gradient, NOT_ASKED)
        directions = np.eye(len(gradient)) if request.directions is None else request.directions
        hessian = np.full(directions.shape, np.nan)
        if np.isfinite(value):
            prepare, times = self._second
            shared = prepare(*inputs)
            for index, direction in enumerate(directions.T):
                hessian[:, index] = _joined(times(*shared, *split(direction)))
        return Sums(value, magnitude, gradient, hessian)

    def row_values(self, z: Array, block: Sequence[Array]) -> Array:
        """Each row's unweighted value."""
        values: Array = self._rows(*self._summand.split(z), np.float64(0), *block)[0]
        return values

    def row_gradients(self, z: Array, block: Sequence[Array]) -> Array:
        """Each row's unweighted gradient, as a row of a matrix."""
        split = self._summand.split
        inputs = (*split(z), np.float64(0), *block)
        return np.column_stack([self._tangents(*inputs, *split(x))[0] for x in np.eye(len(z))])

    def total(self, coordinates: Sequence[Tensor], block: Sequence[Array]) -> Tensor:
        """The sum over a block, as a graph of other nodes in the place of the coordinates."""
        given: list[Any] = [*coordinates, np.float64(0), *block]
        pairs = zip(self._summand.inputs, map(graph.convert_to_tensor, given), strict=True)
        return graph.substitute(self._totals[:1], dict(pairs))[0]

    def _compiled(self, outputs: Sequence[Tensor], *extra: Tensor) -> Compiled:
        summand = self._summand
        return compile_program(Program((*summand.inputs, *extra), tuple(outputs), summand.checks))

    def _derivatives(self, ys: Sequence[Tensor], seeds: Sequence[Tensor]) -> list[Tensor]:
        xs = self._summand.coordinates
        with graph.scratch():
            found = backward(ys, xs, seeds)
            return [ops.zeros_like(x) if g is None else g for x, g in zip(xs, found, strict=True)]

    @cached_property
    def _totals(self) -> list[Tensor]:
        rows, weights = self._summand.rows, self._summand.weights
        with graph.scratch():
            weighted = rows if weights is None else weights * rows
            return [ops.reduce_sum(weighted), ops.reduce_sum(abs(weighted))]

    @cached_property
    def _slopes(self) -> list[Tensor]:
        with graph.scratch():
            return self._derivatives(self._totals[:1], [graph.constant(1.0)])

    @cached_property
    def _rows(self) -> Compiled:
        return self._compiled([self._summand.rows])

    @cached_property
    def _tangents(self) -> Compiled:
        with graph.scratch():
            tangents = forward([self._summand.rows], self._summand.coordinates, self._direction)
        return self._compiled(tangents, *self._direction)

    @cached_property
    def _value(self) -> Compiled:
        return self._compiled(self._totals)

    @cached_property
    def _first(self) -> Compiled:
        return self._compiled([*self._totals, *self._slopes])

    @cached_property
    def _second(self) -> tuple[Compiled, Compiled]:
        """What all products with the Hessian share, and one product given that and a direction."""
        products = self._derivatives(self._slopes, self._direction)
        shared, rest = hoisted(products, self._direction)
        return self._compiled(shared), compile_program(rest)


def hoisted(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> tuple[list[Tensor], Program]:
    """The nodes that stay as they are when some inputs change, and the rest, given those first."""
    order = graph.topological_order(outputs)
    moving = graph.descendants(inputs, order, lambda node: node.inputs)
    used = [*outputs, *(x for node in order if node in moving for x in node.inputs)]
    shared = [x for x in dict.fromkeys(used) if x not in moving and x.op is not constant_op]
    with graph.scratch():
        symbols = {x: graph.symbol_like(x, "shared") for x in shared}
        outputs = graph.substitute(outputs, symbols)
    return shared, Program((*symbols.values(), *inputs), tuple(outputs))


def _joined(parts: Sequence[Array]) -> Array:
    return np.concatenate([part.ravel() for part in parts]) if parts else np.empty(0)
