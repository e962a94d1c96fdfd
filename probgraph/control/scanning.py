"""`scan`: a step for each row of a sequence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from probgraph import ops
from probgraph.control.loop_body import trace_loop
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
    unflatten,
)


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
    """
    require_callable("scan: fn", fn)
    if is_list_of_numbers(elems):
        elems = as_value(elems)
    nest = elems if initializer is None else initializer

    def step(arguments: list[Tensor], rows: list[Tensor]) -> list[Any]:
        returned = fn(unflatten(nest, arguments), unflatten(elems, rows))
        return flatten_like(nest, returned, "scan: fn must return the structure of its state")

    with scoped(name or "scan", [elems, initializer]):
        sequences = _as_sequences(flatten(elems))
        sequences = [each[::-1] for each in sequences] if reverse else sequences
        firsts = flatten(initializer)
        if initializer is None:
            firsts, sequences = [x[0] for x in sequences], [x[1:] for x in sequences]
        traced, results = trace_loop(step, as_states("scan", firsts), sequences)
        with control_dependencies(None):
            results = list(map(_of_same_shape, results, traced.arguments))
        length = _length(sequences)
        known = None if isinstance(length, Tensor) else length
        stacks = traced.run(traced.finish(results * 2), None, as_value(length), known)[1]
        stacks = [_with_rows(x, y.start()) for x, y in zip(stacks, traced.states, strict=True)]
        if initializer is None:
            stacks = [ops.concat([x[None], y]) for x, y in zip(firsts, stacks, strict=True)]
        return unflatten(nest, [each[::-1] for each in stacks] if reverse else stacks)


def _as_sequences(leaves: Sequence[ValueLike]) -> list[Tensor]:
    sequences = [convert_to_tensor(each) for each in leaves]
    shapes = [each.shape for each in sequences]
    if not shapes or () in shapes or len({x[0] for x in shapes if x} - {None}) > 1:
        raise ValueError(
            f"scan: elems must have equally many rows on their first axes, but their shapes are "
            f"{shapes}. To scan over a list of values, pg.stack it."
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
    return new if is_static(old.shape) else _keeping_shape(new, old)


@op(shape=lambda new, old: old, dtype=first_dtype, shape_only=[1], shaped_like=1, keeps_nan=True)
def _keeping_shape(new: Array, old: Array) -> Array:
    if new.shape != old.shape:
        raise ValueError(f"fn changes the shape of scan's state from {old.shape} to {new.shape}")
    return new


_keeping_shape.vjp(lambda g, y, new, old: (g, None))


def _with_rows(stack: Tensor, like: Tensor) -> Tensor:
    """A stack whose rows are shaped like `like`, even if it has none."""
    if is_static(like.shape):
        return stack
    return ops.reshape(stack, ops.join_shapes([ops.size_along(stack, 0)], ops.shape(like)))
