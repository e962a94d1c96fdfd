"""The reference plan: the summand's own graph, differentiated as it stands."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import accumulate, compress, pairwise
from typing import Any

import numpy as np

from probgraph import graph, ops
from probgraph.autodiff import backward, forward
from probgraph.compiler.directions import stacked
from probgraph.compiler.summand import NOT_ASKED, Request, Summand, Sums
from probgraph.graph import Array, Program, Tensor, constant_op
from probgraph.runtime import Compiled, compile_program

# Directions go together while each array stays in the cache, if enough do to repay the stacking.
_STACKED_ELEMENTS, _FEWEST_STACKED = 2**16, 6


class ReferencePlan:
    """Compiled functions of one summand, each made when it is first needed."""

    def __init__(self, summand: Summand) -> None:
        self._summand = summand

    def evaluate(self, request: Request, block: Sequence[Array]) -> Sums:
        split = self._summand.split
        inputs = (*split(request.z), np.float64(request.smoothing), *block)
        if request.order < 2:
            value, magnitude, *slopes = (self._first if request.order else self._value)(*inputs)
            return Sums(value, magnitude, joined(slopes) if request.order else NOT_ASKED, NOT_ASKED)
        (value, magnitude), shared, parts = self._second.prepared(inputs)
        gradient = joined(parts)
        directions = np.eye(len(gradient)) if request.directions is None else request.directions
        if not np.isfinite(value):
            return Sums(value, magnitude, gradient, np.full(directions.shape, np.nan))
        return Sums(value, magnitude, gradient, self._second.along(shared, parts, directions))

    def row_values(self, z: Array, block: Sequence[Array], smoothing: float = 0.0) -> Array:
        """Each row's unweighted value."""
        values: Array = self._rows(*self._summand.split(z), np.float64(smoothing), *block)[0]
        return values

    def row_gradients(
        self, z: Array, block: Sequence[Array], directions: Array | None = None
    ) -> Array:
        """Each row's unweighted gradient, times any `directions`, as a row of a matrix."""
        inputs = (*self._summand.split(z), np.float64(0), *block)
        return self._tangents(inputs, np.eye(len(z)) if directions is None else directions)

    def total(self, coordinates: Sequence[Tensor], block: Sequence[Array]) -> Tensor:
        """The sum over a block, as a graph of other nodes in the place of the coordinates."""
        given: list[Any] = [*coordinates, np.float64(0), *block]
        pairs = zip(self._summand.inputs, map(graph.convert_to_tensor, given), strict=True)
        return graph.substitute(self._totals[:1], dict(pairs))[0]

    def _compiled(self, outputs: Sequence[Tensor]) -> Compiled:
        summand = self._summand
        return compile_program(Program(summand.inputs, tuple(outputs), summand.checks))

    @cached_property
    def _totals(self) -> list[Tensor]:
        rows, weights = self._summand.rows, self._summand.weights
        with graph.scratch():
            weighted = rows if weights is None else weights * rows
            return [ops.reduce_sum(weighted), ops.reduce_sum(abs(weighted))]

    @cached_property
    def _slopes(self) -> list[Tensor]:
        with graph.scratch():
            return pulled_back(self._totals[:1], self._summand.coordinates, [graph.constant(1.0)])

    @cached_property
    def _rows(self) -> Compiled:
        return self._compiled([self._summand.rows])

    @cached_property
    def _tangents(self) -> JacobianProducts:
        summand = self._summand
        return JacobianProducts(
            summand.inputs, [summand.rows], summand.coordinates, forward, summand.checks
        )

    @cached_property
    def _value(self) -> Compiled:
        return self._compiled(self._totals)

    @cached_property
    def _first(self) -> Compiled:
        return self._compiled([*self._totals, *self._slopes])

    @cached_property
    def _second(self) -> JacobianProducts:
        summand = self._summand
        return JacobianProducts(
            summand.inputs,
            self._slopes,
            summand.coordinates,
            checks=summand.checks,
            also=self._totals,
        )


def pulled_back(
    ys: Sequence[Tensor], xs: Sequence[Tensor], seeds: Sequence[Tensor]
) -> list[Tensor]:
    """The gradient of a weighted sum of the ys, with zeros where it has none."""
    found = backward(ys, xs, seeds)
    return [ops.zeros_like(x) if g is None else g for x, g in zip(xs, found, strict=True)]


class JacobianProducts:
    """The Jacobian of `ys` in `xs`, times directions. What all directions share is found once.

    Reverse mode serves if the ys are a gradient, whose Jacobian is symmetric. The nodes in `also`
    are found on the way.
    """

    def __init__(
        self,
        inputs: Sequence[Tensor],
        ys: Sequence[Tensor],
        xs: Sequence[Tensor],
        mode: Callable[..., list[Tensor]] = pulled_back,
        checks: Sequence[Tensor] = (),
        also: Sequence[Tensor] = (),
    ) -> None:
        with graph.scratch():
            self._direction = [graph.symbol_like(x, "direction") for x in xs]
            shared, self._rest = hoisted(mode(ys, xs, self._direction), self._direction)
        self._shapes = [tuple(size or 0 for size in x.shape or ()) for x in xs]
        outputs = (*also, *shared, *ys)
        self._prepare = compile_program(Program(tuple(inputs), outputs, tuple(checks)))
        self._cuts = len(also), len(also) + len(shared)
        # The arrays that a direction moves have known sizes, or are about as large as some others.
        moving = graph.descendants(self._direction, graph.topological_order(self._rest.outputs))
        self._largest = max([1, *(math.prod(x.shape) for x in moving if graph.is_static(x.shape))])
        self._is_unsized = [not (x._parts or graph.is_static(x.shape)) for x in (*shared, *ys)]

    def __call__(self, inputs: Sequence[Any], directions: Array) -> Array:
        """A column for each column of `directions`, and a row for each element of the ys."""
        return self.along(*self.prepared(inputs)[1:], directions)

    def prepared(self, inputs: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any], Sequence[Any]]:
        """The values of `also`, of what the directions share, and of the ys."""
        found, (first, second) = self._prepare(*inputs), self._cuts
        return found[:first], found[first:second], found[second:]

    def along(self, shared: Sequence[Any], ys: Sequence[Any], directions: Array) -> Array:
        """The products, given those."""
        total = directions.shape[1]
        sizes = [x.size for x in compress([*shared, *ys], self._is_unsized)]
        step = _STACKED_ELEMENTS // max([self._largest, *sizes])
        is_stacked = min(step, total) >= _FEWEST_STACKED and self._stacked is not None
        function = compile_program(self._stacked if is_stacked and self._stacked else self._rest)
        products = np.empty((total, sum(y.size for y in ys)))
        parts = _columns(np.ascontiguousarray(directions.T), map(math.prod, self._shapes))
        parts = [x.reshape(total, *shape) for x, shape in zip(parts, self._shapes, strict=False)]
        outputs = _columns(products, [y.size for y in ys])
        for at in range(0, total, step if is_stacked else 1):
            chunk = slice(at, at + step) if is_stacked else at
            results = function(*shared, *(x[chunk] for x in parts))
            for output, y, result in zip(outputs, ys, results, strict=True):
                output[chunk] = result.reshape(*result.shape[: result.ndim - y.ndim], y.size)
        return products.T

    @cached_property
    def _stacked(self) -> Program | None:
        return stacked(self._rest, self._direction)


def _columns(matrix: Array, widths: Iterable[int]) -> list[Array]:
    """Views of so many columns each. `np.split` takes longer than a short loop does."""
    return [matrix[:, start:stop] for start, stop in pairwise(accumulate(widths, initial=0))]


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


def joined(parts: Sequence[Array]) -> Array:
    return np.concatenate([part.ravel() for part in parts]) if parts else np.empty(0)
