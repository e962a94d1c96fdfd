"""What to call each entry of a parameter, with a frame's column names for its coefficients."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from probgraph import ops
from probgraph.compiler.grids import MOVES, sizes
from probgraph.compiler.summand import NoPlan
from probgraph.fitting.arguments import choices
from probgraph.graph import Array, Tensor, constant_op, pack, topological_order, value_inputs
from probgraph.ops.arrays import concat_op
from probgraph.ops.products import matmul_op
from probgraph.pickling import State, Stored

# For some parameters, a name for each position along the first axis.
AxisNames: TypeAlias = Mapping[str, Sequence[str]]

# Columns whose correlation is this close to one are the same but for their origin and unit.
_SAME_COLUMN = 1e-12


class Entry(NamedTuple):
    """One number of a parameter."""

    name: str
    where: tuple[int, ...]

    def label(self, axis_names: AxisNames) -> str:
        """Such as `scale`, `beta[age]` or `scale_tril[1, 0]`."""
        if not self.where:
            return self.name
        first, *rest = self.where
        shown = axis_names[self.name][first] if self.name in axis_names else first
        return f"{self.name}[{', '.join(map(str, [shown, *rest]))}]"


def entries_of(name: str, shape: tuple[int, ...]) -> list[Entry]:
    """All the entries of a parameter, in the order of its flattened value."""
    return [Entry(name, where) for where in np.ndindex(shape)]


def entry_called(label: object, shapes: Mapping[str, Any], axis_names: AxisNames) -> Entry:
    """The entry with a label, such as `beta[age]` or `beta[1]`. Raises KeyError for no entry."""
    owners = [name for name in shapes if str(label).startswith(f"{name}[")]
    entries = [each for name in owners for each in entries_of(name, shapes[name])]
    for names in (axis_names, {}):
        if found := next((each for each in entries if each.label(names) == label), None):
            return found
    if not owners:
        raise KeyError(f"There is no parameter {label!r}. The fit has: {', '.join(shapes)}.")
    labels = [each.label(axis_names) for each in entries]
    raise KeyError(f"There is no entry {label!r}. {choices(str(label), labels, 'entries')}")


class ByLabel(Stored, dict[str, Any]):
    """Arrays, or pairs of them, by a parameter's name. A label gives one entry."""

    axis_names: AxisNames = MappingProxyType({})

    def __missing__(self, label: str) -> Any:
        shapes = {k: (x[0] if isinstance(x, tuple) else x).shape for k, x in self.items()}
        name, where = entry_called(label, shapes, self.axis_names)
        value = self[name]
        return tuple(x[where] for x in value) if isinstance(value, tuple) else value[where]

    def labelled(self, axis_names: AxisNames) -> Self:
        self.axis_names = axis_names
        return self

    def _stored_state(self) -> State:
        return {"values": dict(self), "axis_names": dict(self.axis_names)}

    @classmethod
    def _from_stored(cls, state: State) -> Self:
        return cls(state["values"]).labelled(state["axis_names"])


class _Origin(NamedTuple):
    """For each element of a node, the one position of a source that it stems from, or -1."""

    source: str
    positions: Array


def coefficient_names(
    outputs: Sequence[Tensor], params: Mapping[str, Tensor], frames: Mapping[str, Any]
) -> AxisNames:
    """The column names of each parameter whose entries multiply a frame's columns, in order.

    An intercept may come before those coefficients or after them. A frame is its column names, and
    its symbol or the values that became constants of the graph.
    """
    order, found = topological_order(outputs), {}
    for frame, (columns, source) in frames.items():
        origins = {x: _Origin(k, np.indices(sizes(x))[0]) for k, x in params.items() if x.shape}
        for node in order:
            if node is source:
                origins[node] = _Origin(frame, np.arange(len(columns)))
            elif node.op is constant_op and not isinstance(source, Tensor):
                origins[node] = _Origin(frame, _matching(node.attrs["value"], source))
        for name, pairs in _products(order, origins, frame).items():
            names = [str(position) for position in range(sizes(params[name])[0])]
            for first in (0, len(names) - len(columns)):
                run = range(first, first + len(columns))
                if {x for x in pairs if x[1] in run} == set(enumerate(run)) and name not in found:
                    found[name] = [*names[:first], *columns, *names[run.stop :]]
    return found


def _products(order: list[Tensor], origins: dict[Tensor, _Origin], frame: str) -> dict[str, Any]:
    """By parameter, the pairs of a column of the frame and an entry that multiplies it."""
    pairs: dict[str, set[tuple[int, int]]] = defaultdict(set)
    for node in order:
        known = [origins[x] for x in value_inputs(node) if x in origins]
        known = [each for each in known if (each.positions >= 0).any()]
        sources = {each.source for each in known}
        with suppress(ValueError, IndexError, NoPlan):  # Not every op suits one row.
            if len(sources) == 1:
                origins[node] = _Origin(known[0].source, _carried(node, origins))
            elif frame in sources and node.op in (ops.multiply, matmul_op):
                left, right = (each.positions for each in known)
                if node.op is matmul_op and node.inputs[1].ndim > 1:
                    left = left[..., None]
                step = 1 if known[0].source == frame else -1
                both = np.reshape(np.broadcast_arrays(left, right)[::step], (2, -1))
                pairs[known[::step][1].source].update(zip(*both[:, both.min(0) >= 0], strict=True))
                if node.op is ops.multiply:
                    origins[node] = known[::step][0]
    return pairs


def _carried(node: Tensor, origins: Mapping[Tensor, _Origin]) -> Array:
    given = [origins[x].positions if x in origins else np.array(-1) for x in node.inputs]
    if node.op.is_elementwise:
        spread = np.array(np.broadcast_arrays(*given))
        most = spread.max(0)
        return np.where(((spread == most) | (spread < 0)).all(0), most, -1)
    full = [np.broadcast_to(x, sizes(each)) for x, each in zip(given, node.inputs, strict=True)]
    if node.op in (pack, concat_op):
        return np.asarray(node.op.kernel(*full, **node.attrs))
    if node.op in MOVES and all(x.op is constant_op for x in node.inputs[1:]):
        others = [x.attrs["value"] for x in node.inputs[1:]]
        return np.asarray(node.op.kernel(full[0], *others, **node.attrs))
    return np.array(-1)


def _matching(value: Array, frame: Array) -> Array:
    """For each column of a constant, the column of the frame that it repeats."""
    if value.ndim == 2 and len(value) != len(frame) == value.shape[1]:
        return _matching(value.T, frame)[:, None]
    if value.ndim not in (1, 2) or len(value) != len(frame):
        return np.array(-1)
    ours, theirs = (np.asarray(x, float).reshape(len(frame), -1) for x in (value, frame))
    with np.errstate(all="ignore"):
        a, b = ((x - x.mean(0)) / x.std(0) for x in (ours, theirs))
        same = a.T @ b / len(frame) > 1 - _SAME_COLUMN
    same |= np.equal.outer(ours.min(0), theirs.max(0)) & np.equal.outer(ours.max(0), theirs.min(0))
    return np.where(same.any(1), same.argmax(1), -1).reshape(value.shape[1:])
