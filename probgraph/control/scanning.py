"""`scan` and `map_fn`: a step for each row of a sequence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from probgraph import ops
from probgraph.control.loop_body import LoopBody, trace_loop
from probgraph.control.states import as_states
from probgraph.control.tracing import require_callable, scoped
from probgraph.graph import (
    Array,
    Tensor,
    ValueLike,
    as_value,
    control_dependencies,
    convert_to_tensor,
    first_dtype,
    flatten,
    flatten_like,
    is_list_of_numbers,
    is_static,
    op,
    same_as_first,
    unflatten,
)
from probgraph.ops.checks import same_shaped_op


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    *,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """The successive values of `state = fn(state, row)` over the rows of `elems`, stacked.

    Args:
        fn: Returns the next state, with the same structure, dtypes and shapes.
        elems: A value, or a nest of values with equally many rows.
        initializer: The state before the first row, which may be nested. A Python number takes
            the dtype that `fn` returns for it. By default the first row is the first state.
        reverse: Go from the last row to the first. Result i still belongs to row i.
        name: The name scope of the new nodes.

    Returns:
        The state's structure, of Tensors that have a row for each row of `elems`.

    Examples:
        >>> pg.scan(lambda level, x: 0.5 * level + x, [4.0, 0.0, 1.0], 0.0).eval()
        array([4., 2., 2.])
    """
    require_callable("scan: fn", fn)
    if is_list_of_numbers(elems):
        elems = as_value(elems)
    nest = elems if initializer is None else initializer

    def step(arguments: list[Tensor], rows: list[Tensor]) -> list[Any]:
        returned = fn(unflatten(nest, arguments), unflatten(elems, rows))
        return flatten_like(nest, returned, "scan: fn must return the structure of its state")

    with scoped(name or "scan", [elems, initializer]):
        sequences = _as_sequences("scan", flatten(elems))
        sequences = [each[::-1] for each in sequences] if reverse else sequences
        firsts = flatten(initializer)
        if initializer is None:
            if any(each.shape and each.shape[0] == 0 for each in sequences):
                raise IndexError("scan: elems has no first row to start from. Pass initializer.")
            firsts, sequences = [x[0] for x in sequences], [x[1:] for x in sequences]
        traced, results = trace_loop(step, as_states("scan", firsts), sequences)
        with control_dependencies(None):
            results = list(map(_of_same_shape, results, traced.arguments))
        stacks = _stacks(traced, results * 2, sequences)
        stacks = [_with_rows(x, y.start()) for x, y in zip(stacks, traced.states, strict=True)]
        if initializer is None:
            stacks = [ops.concat([x[None], y]) for x, y in zip(firsts, stacks, strict=True)]
        return unflatten(nest, [each[::-1] for each in stacks] if reverse else stacks)


def map_fn(
    fn: Callable[[Any], Any], elems: Any, dtype: Any = None, *, name: str | None = None
) -> Any:
    """`fn(row)` for each row of `elems`, stacked.

    Args:
        fn: Returns a value or a nest of values, whose shapes are the same for every row.
        elems: A value, or a nest of values with equally many rows.
        dtype: The dtype, or the nest of dtypes, that `fn` must return. It is never needed.
        name: The name scope of the new nodes.

    Returns:
        The structure that `fn` returns, of Tensors that have a row for each row of `elems`.
    """
    require_callable("map_fn: fn", fn)
    if is_list_of_numbers(elems):
        elems = as_value(elems)
    with scoped(name or "map", [elems]):
        sequences = _as_sequences("map_fn", flatten(elems))
        traced = LoopBody(lambda _, rows: [fn(unflatten(elems, rows))], [], sequences)
        (nest,) = traced.returned
        if any(each is None for each in flatten(nest)):
            raise TypeError("map_fn: fn must return a value for each row, but it returns None.")
        with control_dependencies(None):
            results = [convert_to_tensor(each) for each in flatten(nest)]
            shapes = [ops.shape(each) for each in results if not is_static(each.shape)]
        found = [each.dtype for each in results]
        if dtype is not None and found != flatten(dtype):
            raise TypeError(
                f"map_fn: dtype is {dtype}, but fn returns {', '.join(map(str, found))}. "
                "Leave dtype out, or use pg.cast in fn."
            )
        stacks = _stacks(traced, [*results, *shapes], sequences)
        sizes = iter(stacks[len(results) :])
        even = [
            stack if is_static(row.shape) else _unpadded(stack, next(sizes))
            for stack, row in zip(stacks, results, strict=False)
        ]
        return unflatten(nest, even)


def _stacks(traced: LoopBody, results: list[Tensor], sequences: Sequence[Tensor]) -> list[Tensor]:
    """Run a step for each row, and stack those of its results that follow the next states."""
    length = _length(sequences)
    known = None if isinstance(length, Tensor) else length
    return traced.run(traced.finish(results), None, as_value(length), known)[1]


@op(shape=same_as_first, dtype=first_dtype, shaped_like=0, keeps_nan=True)
def _unpadded(stack: Array, shapes: Array) -> Array:
    """A stack whose rows had one shape. A loop pads those that do not."""
    if (shapes != shapes[:1]).any():
        found = np.unique(shapes, axis=0).tolist()
        raise ValueError(f"map_fn: fn must return one shape for all rows, but returns {found}")
    return stack


_unpadded.vjp(lambda g, y, stack, shapes: (g, None))


def _as_sequences(function: str, leaves: Sequence[ValueLike]) -> list[Tensor]:
    sequences = [convert_to_tensor(each) for each in leaves]
    shapes = [each.shape for each in sequences]
    if not shapes or () in shapes or len({x[0] for x in shapes if x} - {None}) > 1:
        raise ValueError(
            f"{function}: elems must have equally many rows on their first axes, but their "
            f"shapes are {shapes}. To go over a list of values, pg.stack it."
        )
    return sequences


def _length(sequences: Sequence[Tensor]) -> int | Tensor:
    sizes = [ops.size_along(each, 0) for each in sequences]
    return sizes[0] if len(sizes) == 1 or Tensor not in map(type, sizes) else _common(*sizes)


@op(shape=lambda *_: ())
def _common(*lengths: Array) -> Array:
    if len(set(lengths)) > 1:
        raise ValueError(f"elems must have equally many rows, but have {np.array(lengths)}")
    return lengths[0]


def _of_same_shape(new: Tensor, old: Tensor) -> Tensor:
    complaint = "fn changes the shape of scan's state from {} to {}"
    return new if is_static(old.shape) else same_shaped_op(new, old, complaint=complaint)


def _with_rows(stack: Tensor, like: Tensor) -> Tensor:
    """A stack whose rows are shaped like `like`, even if it has none."""
    if is_static(like.shape):
        return stack
    return ops.reshape(stack, ops.join_shapes([ops.size_along(stack, 0)], ops.shape(like)))
