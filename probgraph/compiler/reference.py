"""The reference plan: a summand and its derivatives exactly as its graph gives them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from probgraph import ops
from probgraph.autodiff import backward, forward
from probgraph.compiler.summand import NOT_ASKED, Request, Summand, Sums
from probgraph.graph import Array, Program, Tensor, constant, scratch, spec_of, symbol
from probgraph.runtime import Compiled, compile_program


class ReferencePlan:
    """Compiled functions of one summand, each made when it is first needed."""

    def __init__(self, summand: Summand) -> None:
        self._summand = summand
        with scratch():
            self._direction = [symbol(spec_of(x), "direction") for x in summand.coordinates]

    def evaluate(self, request: Request, block: Sequence[Array]) -> Sums:
        """The sums over one block of rows."""
        split = self._summand.split
        inputs = (*split(request.z), np.float64(request.smoothing), *block)
        value, magnitude, *slopes = (self._first if request.order else self._value)(*inputs)
        gradient = _joined(slopes) if request.order else NOT_ASKED
        if request.order < 2:
            return Sums(value, magnitude, gradient, NOT_ASKED)
        directions = np.eye(len(gradient)) if request.directions is None else request.directions
        hessian = np.full(directions.shape, np.nan)
        if np.isfinite(value):
            for index, direction in enumerate(directions.T):
                hessian[:, index] = _joined(self._second(*inputs, *split(direction)))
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

    def _compiled(self, outputs: Sequence[Tensor], *extra: Tensor) -> Compiled:
        summand = self._summand
        return compile_program(Program((*summand.inputs, *extra), tuple(outputs), summand.checks))

    def _derivatives(self, ys: Sequence[Tensor], seeds: Sequence[Tensor]) -> list[Tensor]:
        xs = self._summand.coordinates
        with scratch():
            found = backward(ys, xs, seeds)
            return [ops.zeros_like(x) if g is None else g for x, g in zip(xs, found, strict=True)]

    @cached_property
    def _totals(self) -> list[Tensor]:
        rows, weights = self._summand.rows, self._summand.weights
        with scratch():
            weighted = rows if weights is None else weights * rows
            return [ops.reduce_sum(weighted), ops.reduce_sum(abs(weighted))]

    @cached_property
    def _slopes(self) -> list[Tensor]:
        with scratch():
            return self._derivatives(self._totals[:1], [constant(1.0)])

    @cached_property
    def _rows(self) -> Compiled:
        return self._compiled([self._summand.rows])

    @cached_property
    def _tangents(self) -> Compiled:
        with scratch():
            tangents = forward([self._summand.rows], self._summand.coordinates, self._direction)
        return self._compiled(tangents, *self._direction)

    @cached_property
    def _value(self) -> Compiled:
        return self._compiled(self._totals)

    @cached_property
    def _first(self) -> Compiled:
        return self._compiled([*self._totals, *self._slopes])

    @cached_property
    def _second(self) -> Compiled:
        return self._compiled(self._derivatives(self._slopes, self._direction), *self._direction)


def _joined(parts: Sequence[Array]) -> Array:
    return np.concatenate([part.ravel() for part in parts]) if parts else np.empty(0)
