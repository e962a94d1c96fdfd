"""Runs a program for many directions at once, which then lie along a new first axis."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

import numpy as np

from probgraph import graph, ops
from probgraph.graph import Array, Op, Program, Tensor
from probgraph.ops import arrays, cumulative, diagonals, indexing, linalg, products, reshaping
from probgraph.ops.reductions import sum_op
from probgraph.runtime.simplify import holds_program, simplify

# It is given an op, which of its inputs are stacks, the inputs and the attributes.
_Rule = Callable[..., Array]


def stacked(program: Program, directions: Collection[Tensor]) -> Program | None:
    """The program for stacks of some inputs; None if it has a loop, a branch or an unknown rank.

    An output that no direction moves is not stacked.
    """
    program, stacks = simplify(program), set[Tensor]()
    with graph.scratch():
        new = {x: graph.symbol(graph.Spec(x.dtype, None), "directions") for x in directions}
        stacks.update(new.values())
        for node in graph.topological_order(program.outputs):
            if node in new or new.keys().isdisjoint(node.inputs):
                continue
            if node._parts or node.shape is None or any(map(holds_program, node.attrs.values())):
                return None
            inputs = [new.get(x, x) for x in node.inputs]
            for index in node.op.shape_only:
                inputs[index] = inputs[index][0] if inputs[index] in stacks else inputs[index]
            marks = tuple(x in stacks for x in inputs)
            new[node] = _for_stacks(node, inputs, marks)
            stacks.update([new[node]] * any(marks))
    given, outputs = (tuple(new.get(x, x) for x in xs) for xs in (program.inputs, program.outputs))
    return Program(given, outputs)


def _for_stacks(node: Tensor, inputs: list[Tensor], marks: tuple[bool, ...]) -> Tensor:
    if not any(marks):
        return graph.rebuilt(node, inputs)
    op, attrs = node.op, node.attrs
    if (op.is_elementwise and "shape" not in attrs) or op in _ON_MATRICES:
        for index, old in enumerate(node.inputs):
            if marks[index] and old.ndim < node.ndim:
                inputs[index] = ops.expand_dims(inputs[index], range(1, 1 + node.ndim - old.ndim))
    else:
        op, attrs = _stacking(op), {"marks": marks, **attrs}
    return Tensor(op, tuple(inputs), attrs, graph.Spec(node.dtype, None), graph.SCRATCH, node.name)


@cache
def _stacking(op: Op) -> Op:
    def kernel(*values: Array, marks: Sequence[bool], **attrs: Any) -> Array:
        return _RULES.get(op, _one_by_one)(op, marks, *values, **attrs)

    return Op(kernel, lambda *_, **__: None, name=op.name, keeps_nan=op.keeps_nan)


def _spread(marks: Sequence[bool], values: Sequence[Array]) -> list[Array]:
    """All the values as stacks."""
    count = len(values[marks.index(True)])
    pairs = zip(marks, values, strict=True)
    return [x if mark else np.broadcast_to(x, (count, *x.shape)) for mark, x in pairs]


def _lifted(stack: Array, ndim: int) -> Array:
    """A stack with so many axes in all, whose members broadcast as they would alone."""
    return stack.reshape(len(stack), *[1] * (ndim - stack.ndim), *stack.shape[1:])


def _one_by_one(op: Op, marks: Sequence[bool], *values: Array, **attrs: Any) -> Array:
    members = zip(*_spread(marks, values), strict=True)
    return np.array([op.kernel(*each, **attrs) for each in members])


def _along(op: Op, marks: Sequence[bool], *values: Array, axis: Any, **attrs: Any) -> Array:
    if isinstance(axis, int):
        axis += axis >= 0
    else:
        axis = tuple(range(1, values[0].ndim) if axis is None else [x + (x >= 0) for x in axis])
    return np.asarray(op.kernel(*_spread(marks, values), axis=axis, **attrs))


def _reshaped(op: Op, marks: Sequence[bool], x: Array, *others: Array, **attrs: Any) -> Array:
    return x.reshape(len(x), *op.kernel(x[0], *others, **attrs).shape)


def _summed_like(op: Op, marks: Sequence[bool], *values: Array) -> Array:
    """For an op that sums to the shape of its last input."""
    *terms, like = _spread(marks, values)
    ndim = max(x.ndim for x in (*terms, like))
    total: Array = op.kernel(*(_lifted(x, ndim) for x in (*terms, like)))
    return total.reshape(like.shape)


def _product(op: Op, marks: Sequence[bool], a: Array, b: Array) -> Array:
    ranks = a.ndim - marks[0], b.ndim - marks[1]
    if marks[0] != marks[1] and ranks[marks[1]] == 1 and ranks[marks[0]] <= 2:
        # A stack of vectors is a matrix.
        return np.asarray(op.kernel(a, b) if marks[0] else op.kernel(a, b.T).T)
    if marks[0] != marks[1] and not (b if marks[0] else a).any():  # As a change often is.
        first = op.kernel(a[0] if marks[0] else a, b[0] if marks[1] else b)
        return np.zeros((len(a if marks[0] else b), *first.shape))
    a, b = a[..., None, :] if ranks[0] == 1 else a, b[..., None] if ranks[1] == 1 else b
    ndim = 1 + max(2, *ranks)
    product = op.kernel(_lifted(a, ndim) if marks[0] else a, _lifted(b, ndim) if marks[1] else b)
    added = tuple(axis for axis, rank in zip((-2, -1), ranks, strict=True) if rank == 1)
    return np.asarray(product).squeeze(added)


def _places(like: Array, *index: Array, pattern: indexing.Pattern) -> Array:
    """The flat positions that an index picks."""
    every = np.arange(like.size).reshape(like.shape)
    return np.asarray(indexing.getitem_op.kernel(every, *index, pattern=pattern))


def _picked(op: Op, marks: Sequence[bool], x: Array, *index: Array, pattern: Any) -> Array:
    if not index:
        return np.asarray(x[:, *indexing.as_index(pattern, ())])
    return x.reshape(len(x), -1).take(_places(x[0], *index, pattern=pattern), axis=1)


def _scattered(
    op: Op, marks: Sequence[bool], x: Array, like: Array, *index: Array, pattern: Any
) -> Array:
    if not index:
        result = np.zeros((len(x), *like.shape))
        view = result[:, *indexing.as_index(pattern, ())]
        view[...] = _lifted(x, view.ndim)
        return result
    count, places = len(x), _places(like, *index, pattern=pattern)
    x = np.broadcast_to(_lifted(x, 1 + places.ndim), (count, *places.shape))
    places = places.ravel() + like.size * np.arange(count)[:, None]
    return np.bincount(places.ravel(), x.ravel(), count * like.size).reshape(count, *like.shape)


# The axes before their last two broadcast.
_ON_MATRICES = {linalg._solve, linalg._shared_product, diagonals._band, reshaping.matrix_transpose}
_RULES: dict[Op, _Rule] = {
    **dict.fromkeys([sum_op, cumulative._cumsum, arrays.concat_op, graph.pack], _along),
    **dict.fromkeys([reshaping.reshape_op, reshaping.expand_dims_op], _reshaped),
    **dict.fromkeys([ops.unbroadcast, linalg._summed_outer], _summed_like),
    **dict.fromkeys([products.matmul_op, products.chain_matmul], _product),
    reshaping.squeeze_op: _reshaped,
    indexing.getitem_op: _picked,
    indexing.scatter_op: _scattered,
}
