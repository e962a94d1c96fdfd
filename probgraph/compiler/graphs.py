"""What can be read off a traced graph: whether it keeps rows apart, and which graphs equal it."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from probgraph.graph import Program, Tensor, constant_op, normalize_axes, pack, topological_order
from probgraph.ops import reductions, reshaping
from probgraph.ops.arrays import concat_op
from probgraph.ops.indexing import Slice, getitem_op
from probgraph.ops.products import chain_matmul, matmul_op
from probgraph.runtime.simplify import node_key

_MOVING = {pack, reshaping.expand_dims_op, reshaping.transpose_op, reshaping.matrix_transpose}
_ALONG_AXES = {
    *(reductions.sum_op, reductions.prod_op, reductions.max_op, reductions.min_op, concat_op),
    *(reductions.all_op, reductions.any_op, reductions.logsumexp_op, reductions.peak_op),
    reshaping.squeeze_op,
}
# A size that no slice or index of a real model gives back unless it takes the whole axis.
_MANY_ROWS = 2**61 - 1
# A larger constant is data, which another call will not repeat and a cache should not hold.
_LARGEST_KEYED_CONSTANT = 4096


def row_axes(outputs: Sequence[Tensor], sources: Iterable[Tensor]) -> dict[Tensor, int] | None:
    """The row axis, counted from the end, of each node that has one. None if rows may mix.

    The sources have one axis of unknown size. An op is accepted only if it is known to keep that
    axis intact, so one that is not listed costs speed and never correctness.
    """
    axes = {source: -source.ndim for source in sources}
    for node in topological_order(outputs):
        if node in axes or axes.keys().isdisjoint(node.inputs):
            continue
        if node.shape is None or node.shape.count(None) != 1:
            return None
        axes[node] = node.shape.index(None) - len(node.shape)
        if any(x.shape is None or None in x.shape for x in node.inputs if x not in axes):
            return None
        if not _keeps_rows(node, axes):
            return None
    return axes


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
            keys.append(node_key(node, [numbers[x] for x in (*node.control_inputs, *node.inputs)]))
        numbers[node] = len(numbers)
    return (*keys, *[numbers[node] for node in outputs])


def detach_constants(outputs: Iterable[Tensor]) -> None:
    """Give a private graph its own copy of each array, so that later changes cannot reach it."""
    for node in topological_order(outputs):
        if node.op is constant_op and node.shape:
            node.attrs = {"value": node.attrs["value"].copy()}
        for body in node.attrs.values():
            if isinstance(body, Program):
                detach_constants(body.outputs)
