"""A user's function of one number, traced to learn which Tensors it uses and where it switches.

A switching function changes sign where a formula changes branch, as x - u does for
`np.minimum(x, u)`, or has a pole. Its roots are where quadrature must cut; Tensors may move them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from probgraph import ops
from probgraph.control.tracing import Closure
from probgraph.distributions.batches import Floats, Indices, flat, ranks
from probgraph.distributions.numerical.roots import first_crossing
from probgraph.graph import (
    Array,
    Op,
    Program,
    Shape,
    Spec,
    Tensor,
    Value,
    all_inputs,
    constant_op,
    convert_to_tensor,
    descendants,
    elementwise,
    is_local,
    next_serial,
    scratch,
    substitute,
    topological_order,
)
from probgraph.parameters.construction import common_shape
from probgraph.parameters.values import static_shape
from probgraph.runtime import compile_program

Function = Callable[[Any], Any]
# Maps points, and the number of the law that each belongs to, to a value for each.
Pointwise = Callable[[Floats, Indices], Floats]

_COMPARISONS = ops.less, ops.less_equal, ops.greater, ops.greater_equal, ops.equal, ops.not_equal
_SWITCHES: dict[Op, Callable[..., Any]] = {
    **dict.fromkeys([*_COMPARISONS, ops.maximum, ops.minimum], ops.subtract),
    **dict.fromkeys([ops.abs, ops.sign], ops.identity),
    **dict.fromkeys([ops.floor, ops.ceil], lambda x: ops.sin(math.pi * x)),
    **dict.fromkeys([ops.floordiv, ops.mod], lambda x, y: ops.sin(math.pi * x / y)),
    ops.round: lambda x: ops.cos(math.pi * x),
    ops.divide: lambda _, y: y,
    ops.reciprocal: ops.identity,
    ops.pow: lambda x, y: x if y.op is constant_op and np.any(y.attrs["value"] < 0) else None,
    ops.tan: ops.cos,
}


class Traced:
    """A function of points that lie along a first axis, before the axes of a batch of laws.

    Attributes:
        shape: That of the batch, which arrays or Tensors in the function may widen.
        captured: The Tensors that it uses, other than its argument.
    """

    def __init__(self, function: Function, batch_shape: Shape) -> None:
        with scratch():
            probe = ops.cast(function(np.ones(1)), np.float64)
            own = () if probe.shape == (1,) else static_shape(probe)
            self.shape = common_shape({"fn": own, "the parameters": batch_shape}, "expect")
            sizes = None if self.shape is None else (None,) * (1 + len(self.shape))
            closure, since = Closure(), next_serial()
            x = closure.argument(Spec(np.dtype(np.float64), sizes))
            try:
                y = convert_to_tensor(ops.cast(function(x), np.float64))
            except (TypeError, AttributeError):
                if isinstance(probe, Tensor):
                    raise
                function(np.ones((2,) + (1,) * len(own or ())))  # It must at least take arrays.
                y = _untraced(x, function=function)
            if x not in set(topological_order([y])):
                y = ops.broadcast_like(y, x)
            outputs = [y, *switches(y, x)]
            # What does not depend on x is captured whole, and so computed only once.
            order = topological_order(outputs)
            sources = [node for node in order if not is_local(node, since)]
            outer, moving = (descendants(each, order, all_inputs) for each in (sources, [x]))
            body = closure.body(outputs, lambda node: node in moving or node not in outer)
        self.captured = list(closure.captured)
        inputs = (*closure.symbols([x]), *closure.captured.values())
        self._programs = [Program(inputs, (output,)) for output in body.outputs]

    def rebuilt(self, values: Sequence[Tensor]) -> Function:
        """The function as a graph, with other Tensors in the place of those that it captured."""
        program = self._programs[0]
        return lambda x: substitute(
            program.outputs, dict(zip(program.inputs, [x, *values], strict=True))
        )[0]

    def compiled(
        self, values: Sequence[Array], batch_shape: tuple[int, ...]
    ) -> tuple[tuple[int, ...], list[Pointwise]]:
        """The whole shape; and on its flat positions the function, then its switching functions."""
        if self.shape is None:
            ndim = max(len(batch_shape), *map(np.ndim, values), 0)
        else:
            ndim = len(self.shape)
        (probe,) = compile_program(self._programs[0])(np.ones((1,) * (1 + ndim)), *values)
        own = np.shape(probe)[1:]
        shape = np.broadcast_shapes(own, batch_shape)
        columns = flat(np.arange(math.prod(own)).reshape(own), shape).astype(np.intp)

        def pointwise(program: Program) -> Pointwise:
            def evaluate(x: Floats, owner: Indices) -> Floats:
                column = np.broadcast_to(columns[owner], x.shape).ravel()
                row = ranks(column)
                table = np.ones((row.max(initial=1) + 1, math.prod(own)))
                table[row, column] = x.ravel()
                points = table.reshape(len(table), *own)
                (y,) = compile_program(program)(points, *values)
                if program is self._programs[0] and np.shape(y) != points.shape:
                    raise ValueError(
                        f"expect: fn must give one value for each point, but it maps the shape "
                        f"{points.shape} to {np.shape(y)}. Write it with elementwise functions."
                    )
                table = np.broadcast_to(y, points.shape).reshape(table.shape)
                return table[row, column].reshape(x.shape)

            return evaluate

        return shape, [pointwise(program) for program in self._programs]


@elementwise(dtype=lambda _, *, function: np.float64)
def _untraced(x: Array, *, function: Function) -> Array:
    """A function that takes only arrays."""
    return np.asarray(function(x), np.float64)


@_untraced.vjp
def _untraced_vjp(g: Tensor, y: Tensor, x: Tensor, *, function: Function) -> NoReturn:
    raise TypeError(
        "expect: this derivative needs that of fn, since a Tensor moves an end or a corner of the "
        "law, but fn does not take Tensors. Write it with NumPy functions that have a matching op."
    )


def switches(y: Value, x: Tensor) -> Iterator[Tensor]:
    """The switching functions of `y` in `x`, each before those that are built on it."""
    order = dict.fromkeys(topological_order([y]) if isinstance(y, Tensor) else [])
    moving = descendants([x], order)
    for node in order:
        if node in moving and node.op in _SWITCHES and node.inputs[0].dtype.kind == "f":
            switch = _SWITCHES[node.op](*node.inputs)
            if switch is None or (switch in order and switch not in moving):
                continue
            if x.shape is None or switch.shape is None or switch.ndim == x.ndim:
                yield switch
            elif switch.ndim == x.ndim + 1 and switch.shape[-1]:
                yield from ops.unstack(switch, axis=-1)


def roots(functions: Sequence[Pointwise], x: Floats, owner: Indices) -> tuple[Floats, Indices]:
    """Where some switching functions change sign between the points of a grid, and for which law.

    The roots of each join the grid, so both ends of `abs(x - c) < tiny` are found.
    """
    size = x.size
    for function in functions:
        order = np.lexsort((x, owner))
        found = _crossings(function, x[order], owner[order])
        x, owner = np.append(x, found[0]), np.append(owner, found[1])
    return x[size:], owner[size:]


def _crossings(function: Pointwise, x: Floats, owner: Indices) -> tuple[Floats, Indices]:
    values = function(x, owner)
    rises = np.diff(np.sign(values))
    (at,) = np.nonzero((np.abs(rises) > 0) & (owner[1:] == owner[:-1]))
    if not at.size:
        return x[at], owner[at]

    def residual(points: Floats, active: Indices) -> Floats:
        rising: Floats = np.sign(rises[at[active]]) * function(points, owner[at[active]])
        return rising

    low, high = x[at], x[at + 1]
    start = np.where(np.abs(values[at]) < np.abs(values[at + 1]), low, high)
    found = first_crossing(residual, start, (high - low) / 2, low, high, integer=False)
    return found[np.isfinite(found)], owner[at][np.isfinite(found)]
