"""The one op behind every loop, and its gradient, which is two more such loops.

The first runs forwards again and stacks the states that the second needs on its way back. So a
derivative of any order takes time and memory in proportion to the number of steps.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from probgraph import ops
from probgraph.autodiff.reverse import backward, differentiable_paths
from probgraph.control.branches import Flags, derived
from probgraph.control.pieces import Pieces, assemble, in_pieces
from probgraph.control.stacking import resize, resized, stack_rows
from probgraph.graph import (
    Array,
    Program,
    Shape,
    Spec,
    Tensor,
    Value,
    is_static,
    op,
    spec_of,
    substitute,
    symbol,
    symbol_like,
    topological_order,
)

_T = TypeVar("_T")
UNLIMITED = np.array(np.iinfo(np.intp).max)


class Total(NamedTuple):
    """An output that is summed over the steps, and is shaped like one of the constants."""

    constant: int
    in_pieces: bool


class Layout(NamedTuple):
    """How the inputs and outputs of a loop's body divide.

    The body maps (states, a row of each sequence, constants) to (states, rows to stack, terms of
    the totals). The loop gives (last states, stacks, totals, the number of steps).
    """

    states: int
    sequences: int = 0
    stacked: tuple[Spec, ...] = ()
    totals: tuple[Total, ...] = ()
    length: int | None = None

    def inputs(self, values: Sequence[_T]) -> tuple[Sequence[_T], Sequence[_T], Sequence[_T]]:
        """States, sequences and constants."""
        end = self.states + self.sequences
        return values[: self.states], values[self.states : end], values[end:]

    def outputs(self, values: Sequence[_T]) -> tuple[Sequence[_T], Sequence[_T], Sequence[_T]]:
        """States, stacks and totals."""
        end = self.states + len(self.stacked)
        return values[: self.states], values[self.states : end], values[end:][: len(self.totals)]


def _specs(body: Program, layout: Layout) -> list[Spec]:
    states, _, constants = layout.inputs(body.inputs)
    stacks = [Spec(dtype, _stack_shape(layout.length, shape)) for dtype, shape in layout.stacked]
    totals = [spec_of(constants[each.constant]) for each in layout.totals]
    return [*map(spec_of, states), *stacks, *totals, Spec(np.dtype(np.int64), ())]


def _stack_shape(length: int | None, row: Shape) -> Shape:
    return None if row is None else (length, *row)


@op(
    shape=lambda *_, body, test, layout: [each.shape for each in _specs(body, layout)],
    dtype=lambda *_, body, test, layout: [each.dtype for each in _specs(body, layout)],
    outputs=lambda body, test, layout: len(body.outputs) + 1,
    name="loop",
)
def loop_op(
    limit: Array,
    *values: Array,
    body: Callable[..., Any],
    test: Callable[..., Any] | None,
    layout: Layout,
) -> tuple[Any, ...]:
    """Run `body` up to `limit` times, while `test(*states, *constants)` holds."""
    states, sequences, constants = layout.inputs(values)
    totals: list[Any] = [_zero(constants[at], is_pieces) for at, is_pieces in layout.totals]
    first_row, first_term = layout.states, layout.states + len(layout.stacked)
    terms = list(enumerate(range(first_term, first_term + len(totals))))
    rows: Iterable[Any] = zip(*sequences, strict=True) if sequences else itertools.repeat(())
    kept, steps = [], 0
    for row in itertools.islice(rows, max(int(limit), 0)):
        if test is not None and not test(*states, *constants)[0]:
            break
        results = body(*states, *row, *constants)
        states = results[:first_row]
        steps += 1
        if first_term > first_row:
            kept.append(results[first_row:first_term])
        for index, position in terms:
            totals[index] += results[position]
    stacks = [stack_rows([row[i] for row in kept], spec) for i, spec in enumerate(layout.stacked)]
    return (*states, *stacks, *totals, np.int64(steps))


def _zero(like: Array, is_pieces: bool) -> Pieces | Array:
    return Pieces(like) if is_pieces else np.zeros(like.shape, like.dtype)[()]


class Loop(NamedTuple):
    """The attributes of a loop node."""

    body: Program
    test: Program | None
    layout: Layout

    def run(self, limit: Value, values: Sequence[Value]) -> tuple[Tensor, ...]:
        """Add the loop to the graph."""
        results: tuple[Tensor, ...] = loop_op.build([limit, *values], self._asdict())
        return results


class _Adjoint(NamedTuple):
    """The two loops of a gradient. The lists hold positions among the original's inputs."""

    record: Loop
    rewind: Loop
    states: list[int]
    sequences: list[int]
    constants: list[int]
    sequences_used: list[int]


@loop_op.vjp
def _loop_vjp(
    g: Sequence[Tensor | None],
    y: Sequence[Tensor],
    limit: Tensor,
    *values: Tensor,
    wanted: Flags,
    **attributes: Any,
) -> list[Tensor | None]:
    loop = Loop(**attributes)
    seeded = tuple(each is not None for each in g[:-1])
    adjoint = derived(loop.body, (seeded, wanted), lambda: _adjoint(loop, seeded, wanted[1:]))
    recorded = adjoint.record.run(limit, values)
    last, history, _ = adjoint.record.layout.outputs(recorded)
    _, g_stacks, g_totals = (_present(part) for part in loop.layout.outputs(g))
    starts = [ops.zeros_like(last[i]) if (seed := g[i]) is None else seed for i in adjoint.states]
    sequences = [*history, *(values[i] for i in adjoint.sequences_used), *g_stacks]
    constants = [*loop.layout.inputs(values)[2], *g_totals]
    steps = recorded[-1] if history or loop.test is not None else limit
    results = adjoint.rewind.run(steps, [*starts, *(x[::-1] for x in sequences), *constants])

    for_states, for_sequences, for_constants = adjoint.rewind.layout.outputs(results)
    found = dict(zip(adjoint.states, for_states, strict=True))
    for i, result in zip(adjoint.sequences, for_sequences, strict=True):
        found[i] = resized(result[::-1], values[i])
    totals = adjoint.rewind.layout.totals
    for i, total, result in zip(adjoint.constants, totals, for_constants, strict=True):
        found[i] = assemble(result, values[i]) if total.in_pieces else result
    return [None, *map(found.get, range(len(values)))]


def _present(values: Iterable[Tensor | None]) -> list[Tensor]:
    return [each for each in values if each is not None]


def _live_states(loop: Loop, seeded: Flags, wanted: Flags) -> list[int]:
    """The states that lie, over some number of steps, between a wanted input and a seed."""
    inputs, outputs, states = loop.body.inputs, loop.body.outputs, range(loop.layout.states)
    moved = set(itertools.compress(inputs, wanted))
    while True:
        active = differentiable_paths(outputs, list(moved))[1]
        if not (more := {inputs[i] for i in states if outputs[i] in active} - moved):
            break
        moved |= more
    needed = set(itertools.compress(range(len(outputs)), seeded))
    while True:
        reached = set(differentiable_paths([outputs[i] for i in needed], [])[0])
        if not (others := {i for i in states if inputs[i] in reached} - needed):
            return [i for i in states if i in needed and inputs[i] in moved]
        needed |= others


def _adjoint(loop: Loop, seeded: Flags, wanted: Flags) -> _Adjoint:
    body, layout = loop.body, loop.layout
    inputs, live = body.inputs, _live_states(loop, seeded, wanted)
    state_places, sequence_places, constant_places = layout.inputs(range(len(inputs)))
    _, stack_places, total_places = layout.outputs(range(len(body.outputs)))
    rows = [body.outputs[i] for i in stack_places if seeded[i]]
    terms = [body.outputs[i] for i in total_places if seeded[i]]

    carried = [symbol(spec_of(inputs[i])) for i in live]
    row_seeds = [symbol(spec_of(each)) for each in rows]
    term_seeds = [symbol_like(each) for each in terms]
    seeds = [*carried, *map(resized, row_seeds, rows), *term_seeds]
    targets = [*live, *(i for i in (*sequence_places, *constant_places) if wanted[i])]
    ys = [*(body.outputs[i] for i in live), *rows, *terms]
    gradients = zip(targets, backward(ys, [inputs[i] for i in targets], seeds), strict=True)
    found = {i: each for i, each in gradients if each is not None}

    sequences = [i for i in sequence_places if i in found]
    constants = [i for i in constant_places if i in found]
    pieces = {i: p for i in constants if (p := in_pieces(found[i], inputs[i])) is not None}
    outputs = [found[i] if i in found else ops.zeros_like(inputs[i]) for i in live]
    outputs += [pieces.get(i, found[i]) for i in (*sequences, *constants)]

    used = set(topological_order(outputs))
    kept, replayed, restored = _history([inputs[i] for i in state_places if inputs[i] in used])
    sequences_used = [i for i in sequence_places if inputs[i] in used]
    scanned = [*replayed, *(inputs[i] for i in sequences_used), *row_seeds]
    record = Loop(
        Program(inputs, (*body.outputs[: layout.states], *kept), body.checks),
        loop.test,
        layout._replace(stacked=tuple(map(spec_of, kept)), totals=()),
    )
    rewind = Loop(
        Program(
            (*carried, *scanned, *layout.inputs(inputs)[2], *term_seeds),
            tuple(substitute(outputs, restored)),
        ),
        None,
        Layout(
            len(live),
            len(scanned),
            tuple(spec_of(inputs[i]) for i in sequences),
            tuple(Total(constant_places.index(i), i in pieces) for i in constants),
            layout.length,
        ),
    )
    return _Adjoint(record, rewind, live, sequences, constants, sequences_used)


def _history(states: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor], dict[Tensor, Tensor]]:
    """What to stack on each step, symbols for those rows, and the states in terms of them.

    A state whose shape may change is padded in its stack, so its shape is stacked too.
    """
    varying = [each for each in states if not is_static(each.shape)]
    kept = [*states, *map(ops.shape, varying)]
    rows = {each: symbol(spec_of(each)) for each in kept}
    restored = {each: rows[each] for each in states}
    for state, sizes in zip(varying, kept[len(states) :], strict=True):
        restored[state] = resize(rows[state], rows[sizes], known=state.shape)
    return kept, list(rows.values()), restored
