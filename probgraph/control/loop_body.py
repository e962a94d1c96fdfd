"""From a Python function that takes one step to the node that repeats it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from probgraph.control.iteration import Layout, Loop
from probgraph.control.states import State, settled
from probgraph.control.tracing import Closure
from probgraph.graph import (
    Program,
    Spec,
    Tensor,
    Value,
    identity,
    is_stream_state,
    scratch,
    spec_of,
)
from probgraph.graph.program import Purified
from probgraph.ops.random import ONE_STEP, substream


class LoopBody:
    """One trace of a loop's step, which maps the states and a row of each sequence to states."""

    def __init__(
        self, step: Callable[..., list[Any]], states: Sequence[State], sequences: Sequence[Tensor]
    ) -> None:
        self.closure = closure = Closure()
        self.states, self._sequences = states, sequences
        self.arguments = [closure.argument(each.spec) for each in states]
        self._rows = [closure.argument(Spec(x.dtype, x.shape and x.shape[1:])) for x in sequences]
        with closure.tracing() as self.finish:
            self.returned = step(self.arguments, self._rows)

    def run(
        self, body: Purified, test: Purified | None, limit: Value, length: int | None = None
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Add the loop to the graph. Gives the last states, and a stack of each further result."""
        closure, count = self.closure, len(self.states)
        starts = [each.start() for each in self.states]
        own = closure.symbols(self.arguments)
        operands = closure.operands([*starts, *self._sequences], lambda x: substream(x, index=0))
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
            [*(values[x] if x in following else identity(values[x]) for x in own), *stacks],
            [values[closure.captured[each]] for each in closure.assigned],
        )
        return results[:count], results[count:]


def trace_loop(
    step: Callable[..., list[Any]], states: list[State], sequences: Sequence[Tensor] = ()
) -> tuple[LoopBody, list[Tensor]]:
    """Trace until each state that began as a Python number has the dtype that the step returns."""
    body = LoopBody(step, states, sequences)
    for state, returned in zip(states, body.returned, strict=True):
        if returned is None:
            raise TypeError(f"{state.label} is None after a step. Return its next value.")
    while (revised := settled(body.states, body.returned)) is not None:
        body = LoopBody(step, revised, sequences)
    return body, [each.following(x) for each, x in zip(body.states, body.returned, strict=True)]
