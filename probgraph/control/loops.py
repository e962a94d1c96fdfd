"""`while_loop` and `scan`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from probgraph import ops
from probgraph.control.iteration import UNLIMITED, Layout, Loop
from probgraph.control.states import State, as_states, settled
from probgraph.control.tracing import Closure, as_condition, require_callable, scoped
from probgraph.graph import (
    Array,
    Program,
    Spec,
    Tensor,
    Value,
    ValueLike,
    as_value,
    compatible,
    control_dependencies,
    convert_to_tensor,
    first_dtype,
    flatten,
    flatten_like,
    is_static,
    is_stream_state,
    op,
    scratch,
    spec_of,
    unflatten,
)
from probgraph.graph.program import Purified
from probgraph.ops.random import ONE_STEP, substream


class _Body:
    """One trace of a loop's step, which maps the states and a row of each sequence to states."""

    def __init__(
        self, step: Callable[..., list[Any]], states: Sequence[State], sequences: Sequence[Tensor]
    ) -> None:
        self.closure = closure = Closure()
        self.states, self._sequences = states, sequences
        self.arguments = [closure.argument(each.spec) for each in states]
        self._rows = [closure.argument(Spec(x.dtype, x.shape and x.shape[1:])) for x in sequences]
        with closure.tracing() as self._finish:
            self.returned = step(self.arguments, self._rows)

    def finish(self, results: Sequence[Tensor]) -> Purified:
        """The body with these results."""
        return self._finish(results)

    def run(
        self, body: Purified, test: Purified | None, limit: Value, length: int | None = None
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Add the loop to the graph. Gives the last states, and a stack of each further result."""
        closure, count = self.closure, len(self.states)
        starts = [each.start() for each in self.states]
        own = closure.symbols(self.arguments)
        operands = closure.operands([*starts, *self._sequences], _LOOP_STREAM)
        values = dict(zip((*own, *closure.captured.values()), (*starts, *operands), strict=True))

        # A state that is handed on unchanged is a constant, which a gradient need not record.
        following = {a: b for a, b in zip(own, body.outputs, strict=False) if a is not b}
        following |= {closure.captured[x]: value for x, value in body.updates.items()}
        with scratch():
            streams = [symbol for x, symbol in closure.captured.items() if is_stream_state(x)]
            following |= {each: each + ONE_STEP for each in streams}
        constants = [each for each in values if each not in following]
        stacked = body.outputs[count:]
        inputs = (*following, *closure.symbols(self._rows), *constants)
        loop = Loop(
            Program(inputs, (*following.values(), *stacked), tuple(body.checks)),
            test and Program(inputs, tuple(test.outputs), tuple(test.checks)),
            Layout(len(following), len(self._rows), tuple(map(spec_of, stacked)), length=length),
        )
        given = [*(values[x] for x in following), *self._sequences, *(values[x] for x in constants)]
        last, stacks, _ = loop.layout.outputs(loop.run(limit, given))
        values.update(zip(following, last, strict=True))
        results = closure.stored(
            [*(values[each] for each in own), *stacks],
            [values[closure.captured[each]] for each in closure.assigned],
        )
        return results[:count], results[count:]


_LOOP_STREAM = functools.partial(substream, index=0)


def _traced(
    step: Callable[..., list[Any]], states: list[State], sequences: Sequence[Tensor] = ()
) -> tuple[_Body, list[Tensor]]:
    """Trace until each state that began as a Python number has the dtype that the step returns."""
    body = _Body(step, states, sequences)
    while (revised := settled(body.states, body.returned)) is not None:
        body = _Body(step, revised, sequences)
    return body, [each.following(x) for each, x in zip(body.states, body.returned, strict=True)]


def while_loop(
    cond: Callable[..., ValueLike],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    *,
    maximum_iterations: ValueLike | None = None,
    return_same_structure: bool = False,
    name: str | None = None,
) -> Any:
    """Repeat `loop_vars = body(*loop_vars)` while `cond(*loop_vars)` holds.

    Args:
        cond: Returns one truth value.
        body: Returns the next loop variables, with the same structure, dtypes and shapes. It may
            assign to Variables, and its random draws are fresh on each step.
        loop_vars: A list or tuple of first values, which may be nested. A Python number takes the
            dtype that `body` returns for it.
        shape_invariants: A shape for each loop variable, with None for a size that changes.
        maximum_iterations: The most steps to take, a number or a Tensor.
        return_same_structure: Return a list of one loop variable as a list too.
        name: The name scope of the new nodes.

    Returns:
        The last loop variables, as Tensors. As in TensorFlow, one alone is not put in a list.
    """
    require_callable("while_loop: cond", cond)
    require_callable("while_loop: body", body)
    is_sequence = isinstance(loop_vars, list | tuple)
    nest = loop_vars if is_sequence else [loop_vars]
    if not flatten(nest):
        raise ValueError("while_loop: loop_vars is empty. Pass at least one first value.")

    def step(arguments: list[Tensor], _: object) -> list[Any]:
        returned = body(*unflatten(nest, arguments))
        if len(nest) == 1 and not (isinstance(returned, list | tuple) and len(returned) == 1):
            returned = [returned]
        what = "while_loop: body must return the structure of loop_vars"
        return flatten_like(nest, returned, what)

    with scoped(name or "while", [*flatten(nest), maximum_iterations]):
        invariants = None
        if shape_invariants is not None:
            what = "while_loop: shape_invariants must have the structure of loop_vars"
            invariants = flatten_like(loop_vars, shape_invariants, what)
        limit = UNLIMITED if maximum_iterations is None else _as_limit(maximum_iterations)
        traced, results = _traced(step, as_states("while_loop", flatten(nest), invariants))
        with traced.closure.tracing() as finish:
            condition = cond(*unflatten(nest, traced.arguments))
            test = finish([as_condition(condition, "while_loop: the result of cond")])
        if test.updates:
            raise ValueError(
                f"while_loop: cond assigns to Variable {next(iter(test.updates)).name!r}. "
                "Assign in body instead."
            )
        last = unflatten(nest, traced.run(traced.finish(results), test, limit)[0])
    return last if len(nest) > 1 or (return_same_structure and is_sequence) else last[0]


def _as_limit(maximum_iterations: ValueLike) -> Value:
    limit = as_value(maximum_iterations)
    is_negative = not isinstance(limit, Tensor) and (limit < 0).any()
    if limit.dtype.kind not in "iu" or not compatible(limit.shape, ()) or is_negative:
        raise ValueError(
            "while_loop: maximum_iterations must be one integer, 0 or more, but it is "
            f"{maximum_iterations!r}."
        )
    return limit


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
    if isinstance(elems, list) and all(np.isscalar(each) for each in flatten(elems)):
        elems = as_value(elems)
    nest = elems if initializer is None else initializer

    def step(arguments: list[Tensor], rows: list[Tensor]) -> list[Any]:
        returned = fn(unflatten(nest, arguments), unflatten(elems, rows))
        return flatten_like(nest, returned, "scan: fn must return the structure of its state")

    with scoped(name or "scan", flatten([elems, initializer])):
        sequences = _as_sequences(flatten(elems))
        sequences = [each[::-1] for each in sequences] if reverse else sequences
        firsts = flatten(initializer)
        if initializer is None:
            firsts, sequences = [x[0] for x in sequences], [x[1:] for x in sequences]
        traced, results = _traced(step, as_states("scan", firsts), sequences)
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
