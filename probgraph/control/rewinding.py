"""The gradient of a loop, which is two more loops.

The first runs forwards again and stacks the states that the second needs on its way back, unless
the loop has stacked them itself, as `scan` does. So a derivative of any order takes time and memory
in proportion to the number of steps.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from probgraph import ops
from probgraph.autodiff.reverse import backward, differentiable_paths
from probgraph.control.derived import Flags, derived
from probgraph.control.iteration import Layout, Loop, Total, loop_op
from probgraph.control.pieces import assemble, in_pieces
from probgraph.control.stacking import resize, resized
from probgraph.graph import (
    Program,
    Tensor,
    is_static,
    spec_of,
    substitute,
    symbol,
    symbol_like,
    topological_order,
)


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
    recorded, history = y, _own_history(loop, adjoint.record, values, y)
    if history is None:
        recorded = adjoint.record.run(limit, values)
        history = adjoint.record.layout.outputs(recorded)[1]
    _, g_stacks, g_totals = (_present(part) for part in loop.layout.outputs(g))
    starts = [ops.zeros_like(recorded[i]) if (x := g[i]) is None else x for i in adjoint.states]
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


def _own_history(
    loop: Loop, record: Loop, values: Sequence[Tensor], results: Sequence[Tensor]
) -> Sequence[Tensor] | None:
    """The stacks that `record` would give, if a loop's own results hold them all."""
    following, rows, _ = loop.layout.outputs(loop.body.outputs)
    stacks = dict(zip(rows, loop.layout.outputs(results)[1], strict=True))
    one_step_late = {
        state: (start, stacks[after])
        for state, after, start in zip(loop.body.inputs, following, values, strict=False)
        if after in stacks and is_static(state.shape) and spec_of(after) == spec_of(state)
    }
    kept = record.layout.outputs(record.body.outputs)[1]
    if not all(x in stacks or x in one_step_late for x in kept):
        return None
    return [stacks[x] if x in stacks else _shifted(*one_step_late[x]) for x in kept]


def _shifted(first: Tensor, stack: Tensor) -> Tensor:
    return ops.concat([first[None], stack])[:-1]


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
