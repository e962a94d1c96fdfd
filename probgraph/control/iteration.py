"""The one op behind every loop."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from probgraph.control.pieces import Pieces
from probgraph.control.stacking import stack_rows
from probgraph.graph import (
    Array,
    Program,
    Shape,
    Spec,
    Tensor,
    Value,
    op,
    spec_of,
)

_T = TypeVar("_T")
UNLIMITED = np.array(sys.maxsize)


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
    for row in itertools.islice(rows, min(max(int(limit), 0), sys.maxsize)):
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
