"""Runs a loop of the graph as machine code, when it takes enough steps to repay compiling it."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any

import numpy as np

from probgraph.control.iteration import Loop
from probgraph.graph import Array, Tensor, pack, topological_order
from probgraph.native import choice, machine
from probgraph.native.bodies import Runtime, Writer
from probgraph.native.ir import NoNativeForm
from probgraph.ops.indexing import getitem_op

# The seconds that machine code saves on a step, on an operator of Python, on any other call of
# NumPy, and on a node that it must hand back.
_STEP, _OPERATOR, _CALL, _HANDED_BACK = 7e-7, 8e-8, 8e-7, -3e-6
# The saving of a body that gains nothing, so small that no loop is long enough to repay it.
_NO_SAVING = 1e-30
# The seconds that it takes to call machine code at all.
_ENTERING = 3e-5
# The instructions of a bare loop, and about as many as a node adds.
_LEAST_INSTRUCTIONS, _INSTRUCTIONS_IN_A_NODE = 50, 3
# Python keeps the gradient of an indexed array in pieces, and machine code whole. Filling this many
# zeros costs about a step in Python; with more, a short inner loop makes its outer one quadratic.
_ZEROS_IN_A_STEP = 1024
# A search runs each of its loops about so often.
_RUNS_IN_A_SEARCH = 50
# Functions are kept for so many sets of shapes of one loop, and for so many of the latest loops.
_SHAPES_KEPT, _FUNCTIONS_KEPT = 8, 32
# The stacks of a `while_loop` first get so many rows, and this many times more when they are full.
_FIRST_ROWS, _GROWTH = 4096, 8

_spec = attrgetter("dtype", "shape")
_runs: ContextVar[int] = ContextVar("runs", default=1)


@contextmanager
def searching() -> Iterator[None]:
    """Declare that the loops that run inside will be run many times."""
    token = _runs.set(_RUNS_IN_A_SEARCH)
    try:
        yield
    finally:
        _runs.reset(token)


@lru_cache(_FUNCTIONS_KEPT)
def _compiled(text: str) -> machine.Code:
    """A gradient repeats its loop, and a model of other data has the same ones."""
    return machine.Code(text, calls_python=True)


class _Version:
    """A loop's function for some shapes."""

    def __init__(self, writer: Writer) -> None:
        self._text, self.instructions = str(writer.function), len(writer.function)
        self._makers, self._results = writer.makers, writer.results

    @cached_property
    def _code(self) -> machine.Code:
        return _compiled(self._text)

    def __call__(self, *given: Any) -> list[Array] | None:
        """The results, with a row in each stack for each step allowed; None if it gave up."""
        made: list[Any] = []
        for make in self._makers:
            made.append(make(given, made))
        try:
            has_ended = self._code([given[0], *map(id, made)])
        except NoNativeForm:
            return None
        return [made[at][()] for at in self._results] if has_ended else None


class NativeLoop:
    """A loop's kernel. `in_python` is the other one, which also reports whatever is wrong."""

    def __init__(self, loop: Loop, in_python: Callable[..., Any], runtime: Runtime) -> None:
        self._loop, self._in_python, self._runtime = loop, in_python, runtime
        self._versions: dict[object, _Version | None] = {}
        self._steps_taken = 0
        # A search repeats one call, and choosing again would take longer than a short loop does.
        self._latest: tuple[object, _Version, int] | None = None
        roots = [*loop.body.outputs, *(loop.test.outputs if loop.test else ())]
        nodes = [each for each in topological_order(roots) if each.inputs]
        self._saving = max(_STEP + sum(map(_saving, nodes)), _NO_SAVING)
        self._instructions = _LEAST_INSTRUCTIONS + _INSTRUCTIONS_IN_A_NODE * len(nodes)
        # Sums round otherwise in machine code. Without any, nobody can tell which kernel has run.
        self._is_exact = all(x.op.is_elementwise or x.op in (pack, getitem_op) for x in nodes)

    def __call__(self, limit: Array, *values: Array) -> Any:
        forced, latest = choice.forced(), self._latest
        if latest and latest[0] == _signature(forced, limit, values):
            return self._natively(*latest[1:], values) or self._in_python(limit, *values)
        _, sequences, constants = (layout := self._loop.layout).inputs(values)
        lengths = set(map(len, sequences))
        most = min(int(limit), sys.maxsize, *lengths)
        whole = sum([constants[at].size for at, in_pieces in layout.totals if in_pieces])
        if forced is False or len(lengths) > 1 or whole > _ZEROS_IN_A_STEP * most:
            return self._in_python(limit, *values)
        # A first estimate spares a short loop the time that it takes to write the function.
        enough = 1 if forced else self._enough_steps(self._instructions)
        if (results := self._if_short(enough, most, values)) is not None:
            return results
        if not choice.is_available() or (version := self._version(values)) is None:
            return self._in_python(limit, *values)
        more = enough if forced else self._enough_steps(version.instructions)
        results = self._if_short(more, most, values) if more > enough else None
        if results is None and self._loop.test is None:
            self._latest = _signature(forced, limit, values), version, most
        return results or self._natively(version, most, values) or self._in_python(limit, *values)

    def _enough_steps(self, instructions: int) -> int:
        steps = choice.compiling_seconds(instructions) / self._saving / _runs.get()
        return math.ceil(max(steps - self._steps_taken * self._is_exact, _ENTERING / self._saving))

    def _if_short(self, enough: int, most: int, values: Sequence[Array]) -> Any:
        """The results if there are not enough steps, which a loop with a test must try out."""
        if most >= enough and self._loop.test is None:
            return None
        results = self._in_python(min(most, enough), *values)
        self._steps_taken += int(results[-1])
        return results if results[-1] < enough else None

    def _version(self, values: Sequence[Array]) -> _Version | None:
        values = list(map(np.asarray, values))
        states, sequences, constants = self._loop.layout.inputs(values)
        key = (*map(_spec, [*states, *constants]), *[(x.dtype, x.shape[1:]) for x in sequences])
        versions = self._versions
        if key not in versions:
            self._versions = versions = {**versions} if len(versions) < _SHAPES_KEPT else {}
            try:
                versions[key] = _Version(Writer(self._loop, values, self._runtime))
            except (NoNativeForm, ValueError, IndexError):  # These two are for shapes that clash.
                versions[key] = None
        return versions[key]

    def _natively(self, version: _Version, most: int, values: Sequence[Array]) -> Any:
        layout = self._loop.layout
        rows = min(most, _FIRST_ROWS) if layout.stacked and self._loop.test else most
        while (results := version(rows, *values)) and results[-1] == rows < most:
            rows = min(most, rows * _GROWTH)
        if results is None:
            return None
        states, stacks, totals = layout.outputs(results)
        return (*states, *(each[: results[-1]] for each in stacks), *totals, results[-1])


def _signature(forced: bool | None, limit: Array, values: Sequence[Array]) -> object:
    """All that the choice depends on, in a call."""
    return forced, _runs.get(), int(limit), *map(_spec, map(np.asarray, values))


def _saving(node: Tensor) -> float:
    if node.op.native_form is None and not node._parts:
        return _HANDED_BACK
    return _OPERATOR if node.shape == () and (node.op.code or node.op.hasty_code) else _CALL
