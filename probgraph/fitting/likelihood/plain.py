"""The likelihood and its derivatives exactly as the model's formulas give them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from probgraph import ops
from probgraph.autodiff import backward
from probgraph.fitting.layout import Layout
from probgraph.fitting.likelihood.sums import NOT_ASKED, Request, Sums
from probgraph.graph import (
    Array,
    Program,
    Tensor,
    constant,
    placeholder_op,
    purify,
    scratch,
    spec_of,
    symbol,
)
from probgraph.graph.op import variable_op
from probgraph.runtime import Compiled, compile_program


class Summand:
    """The pure graph of what each row adds to the log-likelihood, with its inputs.

    Attributes:
        rows: Each row's log-likelihood.
        size: The number of coordinates.
        weights: The rows' frequencies, or None. It is among the columns.
    """

    def __init__(
        self,
        rows: Tensor,
        coordinates: Sequence[Tensor],
        softness: Tensor,
        columns: Sequence[Tensor],
        weights: Tensor | None,
    ) -> None:
        self.coordinates, self.softness, self.columns = tuple(coordinates), softness, tuple(columns)
        self.weights = weights
        self.size = sum(math.prod(size or 0 for size in each.shape or ()) for each in coordinates)
        self.inputs = (*coordinates, softness, *columns)
        given = set(self.inputs)

        def boundary(node: Tensor) -> Tensor | None:
            if node not in given and node.op in (placeholder_op, variable_op):
                raise ValueError(
                    f"The model depends on {node.name!r}, which is a Variable, a placeholder or a "
                    "random draw. Make it an argument, and name it in init, fixed or covariates."
                )
            return node if node in given else None

        (self.rows,), _, checks = purify([rows], boundary)
        self.checks = tuple(checks)


class PlainPlan:
    """Compiled functions of one summand, each made when it is first needed."""

    def __init__(self, summand: Summand) -> None:
        self._summand = summand

    def row_values(self, layout: Layout, z: Array, block: Sequence[Array]) -> Array:
        """Each row's unweighted log-likelihood."""
        values: Array = self._rows(*layout.split(z), np.float64(0), *block)[0]
        return values

    def evaluate(self, layout: Layout, request: Request, block: Sequence[Array]) -> Sums:
        """The sums over one block of rows."""
        inputs = (*layout.split(request.z), np.float64(request.softness), *block)
        value, magnitude, *slopes = (self._first if request.order else self._value)(*inputs)
        gradient = _joined(slopes) if request.order else NOT_ASKED
        if request.order < 2:
            return Sums(value, magnitude, gradient, NOT_ASKED)
        directions = np.eye(layout.size) if request.directions is None else request.directions
        hessian = np.full(directions.shape, np.nan)
        if np.isfinite(value):
            for index, direction in enumerate(directions.T):
                hessian[:, index] = _joined(self._second(*inputs, *layout.split(direction)))
        return Sums(value, magnitude, gradient, hessian)

    def _compiled(self, outputs: Sequence[Tensor], *extra: Tensor) -> Compiled:
        summand = self._summand
        return compile_program(Program((*summand.inputs, *extra), tuple(outputs), summand.checks))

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

    def _derivatives(self, ys: Sequence[Tensor], seeds: Sequence[Tensor]) -> list[Tensor]:
        xs = self._summand.coordinates
        found = backward(ys, xs, seeds)
        return [ops.zeros_like(x) if g is None else g for x, g in zip(xs, found, strict=True)]

    @cached_property
    def _rows(self) -> Compiled:
        return self._compiled([self._summand.rows])

    @cached_property
    def _value(self) -> Compiled:
        return self._compiled(self._totals)

    @cached_property
    def _first(self) -> Compiled:
        return self._compiled([*self._totals, *self._slopes])

    @cached_property
    def _second(self) -> Compiled:
        with scratch():
            direction = [symbol(spec_of(x), "direction") for x in self._summand.coordinates]
            return self._compiled(self._derivatives(self._slopes, direction), *direction)


def _joined(parts: Sequence[Array]) -> Array:
    return np.concatenate([part.ravel() for part in parts]) if parts else np.empty(0)
