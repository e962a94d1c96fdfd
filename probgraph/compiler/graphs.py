"""What can be read off a traced graph: whether it keeps rows apart, and which graphs equal it."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from probgraph.graph import (
    Array,
    Program,
    Spec,
    Tensor,
    all_inputs,
    constant_op,
    is_static,
    item,
    normalize_axes,
    pack,
    symbol,
    topological_order,
)
from probgraph.ops import reductions, reshaping
from probgraph.ops.arrays import concat_op
from probgraph.ops.indexing import Slice, getitem_op
from probgraph.ops.products import chain_matmul, matmul_op
from probgraph.runtime.simplify import holds_program, node_key

_MOVING = {pack, reshaping.expand_dims_op, reshaping.transpose_op, reshaping.matrix_transpose}
_ALONG_AXES = {
    *(reductions.sum_op, reductions.prod_op, reductions.max_op, reductions.min_op, concat_op),
    *(reductions.all_op, reductions.any_op, reductions.logsumexp_op, reductions.peak_op),
    reshaping.squeeze_op,
}
# A size that no slice or index of a real model gives back unless it takes the whole axis.
_MANY_ROWS = 2**61 - 1
# A larger constant is data, which another call will not repeat and a cache should not hold.
_LARGEST_KEYED_CONSTANT = 2**15


class MixesRows(Exception):
    """A graph may combine rows. The message says where, in words for the user."""

    @classmethod
    def at(cls, node: Tensor) -> Self:
        return cls(f"`{node.op.name}` may combine several rows")


def row_axes(outputs: Sequence[Tensor], sources: Iterable[Tensor]) -> dict[Tensor, int]:
    """The row axis, counted from the end, of each node that has one. Raises MixesRows.

    The sources have one axis of unknown size. An op is accepted only if it is known to keep that
    axis intact, so one that is not listed costs speed and never correctness.
    """
    axes = {source: -source.ndim for source in sources}
    for node in topological_order(outputs):
        if node in axes or axes.keys().isdisjoint(node.inputs):
            continue
        if node.shape is None or node.shape.count(None) != 1:
            raise MixesRows.at(node)
        axes[node] = node.shape.index(None) - len(node.shape)
        is_sized = all(is_static(x.shape) for x in node.inputs if x not in axes)
        if not (is_sized and _keeps_rows(node, axes)):
            raise MixesRows.at(node)
    return axes


def with_columns(outputs: Sequence[Tensor], count: int) -> tuple[list[Tensor], dict[Tensor, Array]]:
    """A graph in which each constant with `count` rows is a column of any length, and their values.

    Build it in the scratch graph, and check it with `row_axes`. Raises MixesRows.
    """
    new, columns = dict[Tensor, Any](), dict[Tensor, Array]()
    for node in topological_order(outputs):
        if node.op is constant_op and count in (shape := node.shape or ())[:2]:
            is_across = shape[0] != count
            values = node.attrs["value"].swapaxes(0, int(is_across))
            columns[column := symbol(Spec(node.dtype, (None, *values.shape[1:])))] = values
            new[node] = (
                reshaping.transpose(column, [1, 0, *range(2, len(shape))]) if is_across else column
            )
        elif node.op is item and node.inputs[0] in new:
            new[node] = new[node.inputs[0]][node.attrs["index"]]
        elif not new.keys().isdisjoint(all_inputs(node)):
            if node.control_inputs or any(map(holds_program, node.attrs.values())):
                raise MixesRows.at(node)
            try:
                new[node] = node.op.build([new.get(x, x) for x in node.inputs], node.attrs)
            except (ValueError, IndexError):  # Its attributes are those for `count` rows.
                raise MixesRows.at(node) from None
    return [new.get(each, each) for each in outputs], columns


def _keeps_rows(node: Tensor, axes: dict[Tensor, int]) -> bool:
    carriers = [each for each in node.inputs if each in axes]
    first = node.inputs[0]
    if node.op.is_elementwise:
        return all(axes[each] == axes[node] for each in carriers)
    if node.op in _MOVING:
        return True
    if node.op in _ALONG_AXES:
        along = node.attrs["axis"]
        return all(x.ndim + axes[x] not in normalize_axes(along, x.ndim) for x in carriers)
    if node.op in (matmul_op, chain_matmul):
        second = node.inputs[1]
        return axes.get(first) != -1 and axes.get(second) != -min(second.ndim, 2)
    if node.op is getitem_op:
        return _indexing_keeps_rows(node, axes)
    if node.op is reshaping.reshape_op and node.inputs[1].op is constant_op:
        old, new = first.shape or (), node.shape or ()
        return old[0] is None is new[0] and np.prod(np.array(old[1:])) == np.prod(np.array(new[1:]))
    return False


def _indexing_keeps_rows(node: Tensor, axes: dict[Tensor, int]) -> bool:
    pattern = node.attrs["pattern"]
    if any(isinstance(x, Slice) and x.step not in (None, 1) for x in pattern):
        return False
    if node.inputs[0] in axes and not axes.keys().isdisjoint(node.inputs[1:]):
        return False
    shapes = [tuple(_MANY_ROWS if n is None else n for n in x.shape or ()) for x in node.inputs]
    return _MANY_ROWS in (node.op._shape_rule(*shapes, pattern=pattern) or ())


def graph_key(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> Hashable | None:
    """Equal for graphs that compute the same function; None if one should not be kept."""
    numbers = {node: index for index, node in enumerate(dict.fromkeys(inputs))}
    keys: list[Hashable] = [(node.dtype, node.shape) for node in numbers]
    for node in topological_order(outputs):
        if node in numbers:
            continue
        if node.op is constant_op:
            value = node.attrs["value"]
            if value.size > _LARGEST_KEYED_CONSTANT:
                return None
            detach_constants([node])
            keys.append((value.dtype, value.shape, value.tobytes()))
        else:
            bodies = {name: _body_keys(x) for name, x in node.attrs.items() if holds_program(x)}
            if any(None in each for each in bodies.values()):
                return None
            keys.append(node_key(node, [numbers[x] for x in all_inputs(node)], bodies))
        numbers[node] = len(numbers)
    return (*keys, *[numbers[node] for node in outputs])


def _body_keys(bodies: Program | Sequence[Program]) -> tuple[Hashable, ...]:
    listed = [bodies] if isinstance(bodies, Program) else bodies
    return tuple(graph_key([*x.outputs, *x.checks], x.inputs) for x in listed)


def detach_constants(outputs: Iterable[Tensor]) -> None:
    """Give a private graph its own copy of each array, so that later changes cannot reach it."""
    for node in topological_order(outputs):
        if node.op is constant_op and node.shape:
            node.attrs = {"value": node.attrs["value"].copy()}
        for body in node.attrs.values():
            if isinstance(body, Program):
                detach_constants(body.outputs)
