"""Turns a piece of graph with state into a pure function.

Assignments become outputs, and each read becomes the value that it is ordered to see. What
runs is then free of side effects, so a run can be abandoned or repeated at any point.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from probgraph.graph.graph import SCRATCH
from probgraph.graph.op import elementwise, item, read
from probgraph.graph.shapes import Shape, compatible, merge_shapes
from probgraph.graph.sources import placeholder_op
from probgraph.graph.tensor import Tensor, rebuilt, spec_of
from probgraph.graph.values import Array
from probgraph.graph.variables import Stream, Variable, assign_op
from probgraph.graph.walk import all_inputs, topological_order


@dataclass(frozen=True, eq=False)
class Program:
    """A pure function from placeholders to Tensors.

    When one is an attribute of an op, the kernel receives it compiled: a Python function from
    NumPy values to a tuple of them. `checks` are computed only for the errors they may raise.
    """

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    checks: tuple[Tensor, ...] = ()


class Purified(NamedTuple):
    """Private, stateless copies of some outputs, with the new values of Variables."""

    outputs: list[Tensor]
    updates: dict[Variable, Tensor]
    checks: list[Tensor]


def purify(outputs: Sequence[Tensor], boundary: Callable[[Tensor], Tensor | None]) -> Purified:
    """Copy the outputs back to a boundary, with no assignment or control input left.

    `boundary` is asked once about each node. It returns a stand-in at which the copy stops, or
    None. Its stand-in for a Variable is the value before any assignment.
    """
    new: dict[Tensor, Tensor] = {}

    def edges(node: Tensor) -> Sequence[Tensor]:
        stand_in = boundary(node)
        if stand_in is None:
            return all_inputs(node)
        new[node] = stand_in
        return ()

    order = [node for node in topological_order(outputs, edges) if node not in new]
    history = _History(order)
    checks: dict[Tensor, None] = {}
    for node in order:
        seen = history.visit(node)
        if node.op is read:
            new[node] = new[seen.get(node.inputs[0], node.inputs[0])]
        elif node.op is assign_op and _fits(new[node.inputs[0]], node):
            new[node] = new[node.inputs[0]]
        else:
            new[node] = _copy(node, [new[each] for each in node.inputs])
        checks.update(dict.fromkeys(new[each] for each in node.control_inputs))
    updates = {variable: new[node] for variable, node in history.last.items()}
    return Purified([new[each] for each in outputs], updates, list(checks))


def is_stream_state(node: Tensor) -> bool:
    """Whether a node is the state from which a random stream draws in this run."""
    return node.op is assign_op and isinstance(node.attrs["variable"], Stream)


def is_local(node: Tensor, since: int) -> bool:
    """Whether a node is part of a function whose tracing began at the serial number `since`.

    Variables, placeholders and random streams belong to the graph, wherever they were built.
    """
    whole = node.inputs[0] if node.op is item else node
    is_source = isinstance(node, Variable) or node.op is placeholder_op or is_stream_state(node)
    return whole._serial > since and not is_source


def _fits(value: Tensor, assignment: Tensor) -> bool:
    return spec_of(value) == spec_of(assignment)


def _copy(node: Tensor, inputs: list[Tensor]) -> Tensor:
    if not inputs and not node.control_inputs:
        return node
    if node.op is assign_op:
        return _as_promised(inputs[0], node)
    if not node._shape_is_asserted:
        return rebuilt(node, inputs)
    unchecked = rebuilt(node, inputs)
    unchecked.shape = None
    return _as_promised(unchecked, node)


def _as_promised(value: Tensor, node: Tensor) -> Tensor:
    attrs = {"dtype": node.dtype, "shape": node.shape}
    return Tensor(conform, (value,), attrs, spec_of(node), SCRATCH, node.name)


@elementwise(dtype=lambda _, *, dtype, shape: dtype, is_native=True)
def conform(x: Array, *, dtype: type, shape: Shape) -> Array:
    """`x` in `dtype`, if it has the shape that was promised."""
    if not compatible(x.shape, shape):
        raise ValueError(f"its value has shape {x.shape}, but must have shape {shape}")
    return x.astype(dtype, copy=False)


conform.vjp(lambda g, y, x, **_: g)


def conformed(value: Tensor, shape: Shape) -> Tensor:
    """`value`, known to have a compatible shape. Runs check what cannot be checked now."""
    merged = merge_shapes(value.shape, shape)
    if merged == value.shape:
        return value
    checked = conform(value, dtype=value.dtype, shape=shape)
    checked.shape = merged
    return checked


class _History:
    """Follows which assignment to each Variable is the latest that a node waits for."""

    def __init__(self, order: Sequence[Tensor]) -> None:
        assigned = Counter(node.attrs["variable"] for node in order if node.op is assign_op)
        reread = {node.inputs[0] for node in order if node.op is read}
        self._followed = {each for each, count in assigned.items() if count > 1 or each in reread}
        self._seen: dict[Tensor, dict[Tensor, Tensor]] = {}
        self._position: dict[Tensor, int] = {}
        self.last: dict[Variable, Tensor] = {}

    def visit(self, node: Tensor) -> dict[Tensor, Tensor]:
        """Take in the next node of the order; return the assignments that it sees."""
        seen = self._merged(node) if self._seen else {}
        if node.op is assign_op:
            variable = node.attrs["variable"]
            previous = self.last.get(variable)
            if previous is not seen.get(variable):
                raise ValueError(
                    f"{self.last[variable].name!r} and {node.name!r} both assign to Variable "
                    f"{variable.name!r}, in no set order. Build one inside "
                    "pg.control_dependencies([the other]), or run them separately."
                )
            self.last[variable] = node
            self._position[node] = len(self._position)
            if variable in self._followed:
                seen = {**seen, variable: node}
        if seen:
            self._seen[node] = seen
        return seen

    def _merged(self, node: Tensor) -> dict[Tensor, Tensor]:
        histories = [self._seen[each] for each in all_inputs(node) if each in self._seen]
        if all(each is histories[0] for each in histories):
            return histories[0] if histories else {}
        pairs = [pair for history in histories for pair in history.items()]
        return dict(sorted(pairs, key=lambda pair: self._position[pair[1]]))
