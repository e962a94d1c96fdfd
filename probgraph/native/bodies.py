"""A loop as one function, with the branches, calls and loops inside it.

The function is written for the shapes of one call, except for the number of steps. A node without
a native form is handed back to Python on each step, and the rest of that step stays native.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from probgraph.control.branches import branch_op
from probgraph.control.iteration import Loop, loop_op
from probgraph.control.pieces import Pieces, assemble
from probgraph.control.stacking import resize
from probgraph.graph import (
    Array,
    Program,
    Tensor,
    constant_op,
    is_static,
    rebuilt,
    scratch,
    spec_of,
    symbol,
    topological_order,
)
from probgraph.native.ir import INTEGER, DType, Function, NoNativeForm
from probgraph.native.symbols import Memory, Symbol, as_symbol
from probgraph.ops.indexing import getitem_op

Shape: TypeAlias = tuple[int, ...]
# From a call's arguments, and the objects that have been made for it so far, to one more.
Maker: TypeAlias = Callable[[Sequence[Any], list[Any]], Any]

# Python gets a turn after so many steps, in which it sees Ctrl-C and lets other threads run.
_STEPS_IN_A_TURN = 2**14
# Unrolled arrays any larger than this are quicker in NumPy, or take seconds to compile.
_MOST_INSTRUCTIONS = 20_000


class Runtime(NamedTuple):
    """What the layer above does with a program."""

    simplify: Callable[[Program], Program]
    generate: Callable[[Program], Callable[..., tuple[Any, ...]]]


class Writer:
    """Writes the function for a loop on some values.

    Its table holds the most steps to take, and then the `id` of what each of `makers` makes:
    an array, or a Python function. `results` are the places of the loop's results among those.
    """

    def __init__(self, loop: Loop, values: Sequence[Array], runtime: Runtime) -> None:
        self.function, self._runtime = Function(), runtime
        self.makers: list[Maker] = []
        self._table = Memory(self.function, "%table", INTEGER)
        self._steps_in_turn = self._local(INTEGER, ())
        self._places: dict[Memory, int] = {}
        given = [
            self._array(x.dtype, x.shape, partial(_argument, at)) for at, x in enumerate(values, 1)
        ]
        found = self._loop(loop, self._table.load(0), given, self._stack, self._total)
        outputs = list(map(self._exported, found))
        self.results = [self._places[each] for each in outputs]

    def _address(self, make: Maker) -> Symbol:
        self.makers.append(make)
        return self._table.load(len(self.makers))

    def _array(self, dtype: DType, shape: Shape, make: Maker) -> Memory:
        memory = Memory.of_array(self._address(make), dtype, shape)
        self._places[memory] = len(self.makers) - 1
        return memory

    def _zeros(self, dtype: DType, shape: Shape) -> Memory:
        return self._array(dtype, shape, lambda *_: np.zeros(shape, dtype))

    def _stack(self, dtype: DType, row: Shape) -> Memory:
        return self._array(dtype, (1, *row), lambda given, _: np.empty((given[0], *row), dtype))

    def _total(self, dtype: DType, shape: Shape) -> Memory:
        """A scalar stays in a register. An array may be too large for the stack."""
        return (self._zeros if shape else self._local)(dtype, shape)

    def _exported(self, x: Symbol | Memory) -> Memory:
        """An array that Python can read."""
        if isinstance(x, Memory) and x in self._places:
            return x
        memory = self._zeros(x.dtype, x.shape)
        memory.assign(self._symbol(x))
        return memory

    def _local(self, dtype: DType, shape: Shape) -> Memory:
        return Memory.holding(as_symbol(self.function, np.broadcast_to(0, shape), dtype))

    def _symbol(self, x: Any) -> Symbol:
        """Any value, in registers."""
        if isinstance(x, Pieces):
            x, pieces = self._local(x.dtype, x.shape), x
            _add(x, pieces)
        return x[...] if isinstance(x, Memory) else as_symbol(self.function, x, x.dtype)

    def _memory(self, x: Any) -> Memory:
        """Any value, at an address."""
        if _is_known(x):
            return self._array(x.dtype, x.shape, lambda *_: np.asarray(x, order="C"))
        return x if isinstance(x, Memory) else Memory.holding(self._symbol(x))

    def _loop(
        self,
        loop: Loop,
        limit: Any,
        values: Sequence[Any],
        new_stack: Callable[[DType, Shape], Memory],
        new_total: Callable[[DType, Shape], Memory],
    ) -> list[Any]:
        """As `loop_op`. No sequence has fewer rows than the limit."""
        function, (body, test, layout) = self.function, loop
        starts, sequences, constants = layout.inputs(values)
        states = [Memory.holding(self._symbol(x)) for x in starts]
        sequences = list(map(self._memory, sequences))
        totals = [new_total(constants[at].dtype, constants[at].shape) for at, _ in layout.totals]
        counter = self._local(INTEGER, ())
        with function.repeated() as end:
            step, current = counter[...], [x[...] for x in states]
            function.require((step < self._symbol(limit)).name, end)
            if test is not None:
                (goes_on,) = self._run(test, [*current, *constants])
                function.require(self._symbol(goes_on).astype(bool).name, end)
            found = self._run(body, [*current, *(_row(x, step) for x in sequences), *constants])
            following, rows, terms = layout.outputs(found)
            stacks = [new_stack(x.dtype, x.shape) for x in rows]
            targets = [*states, *(_row(x, step) for x in stacks)]
            for memory, x in zip(targets, [*following, *rows], strict=True):
                memory.assign(self._symbol(x))
            for total, term in zip(totals, terms, strict=True):
                _add(total, term if isinstance(term, Pieces) else self._symbol(term))
            counter.assign(step + 1)
            self._count_step()
        return [*(x[...] for x in states), *stacks, *totals, counter[...]]

    def _count_step(self) -> None:
        """Give Python its turn when that is due. All loops, inner ones too, share the count."""
        steps = (self._steps_in_turn[...] + 1) & (_STEPS_IN_A_TURN - 1)
        self._steps_in_turn.assign(steps)
        with self.function.when((steps == 0).name):
            self._call(lambda *_: lambda: None)

    def _run(self, program: Program, values: Sequence[Any]) -> list[Any]:
        program = self._runtime.simplify(program)
        known = dict(zip(program.inputs, values, strict=True))
        roots = [*program.checks, *program.outputs]
        for node in topological_order(roots, lambda x: () if x in known else x.inputs):
            if node not in known:
                known[node] = self._node(node, [known[each] for each in node.inputs])
            if len(self.function) > _MOST_INSTRUCTIONS:
                raise NoNativeForm
        return [known[each] for each in program.outputs]

    def _node(self, node: Tensor, inputs: list[Any]) -> Any:
        """A NumPy value if it is known now; else a Symbol, a Memory, Pieces or a tuple."""
        op = node.op
        if op is constant_op:
            return node.attrs["value"]
        for at in op.shape_only:
            inputs[at] = np.broadcast_to(np.zeros((), inputs[at].dtype), inputs[at].shape)
        if all(map(_is_known, inputs)):
            return self._folded(node, inputs)
        if op is branch_op:
            return self._branch(inputs[0], inputs[1:], node.attrs["branches"])
        if op is loop_op:
            return self._inner_loop(Loop(**node.attrs), inputs[0], inputs[1:])
        if op is assemble:
            return self._symbol(inputs[0])
        if op is resize and not _is_known(inputs[1]):
            return self._of_shape(*map(self._symbol, inputs))
        inputs[1:] = [self._symbol(x) if isinstance(x, Memory) else x for x in inputs[1:]]
        if op is getitem_op:
            inputs[0] = inputs[0] if isinstance(inputs[0], Symbol) else self._memory(inputs[0])
        elif not (isinstance(inputs[0], tuple) or 0 in op.shape_only):
            inputs[0] = self._symbol(inputs[0])
        if op.native_form is None:
            return self._in_python(node, inputs)
        try:
            result = op.native_form(*inputs, **node.attrs)
        except NoNativeForm:
            return self._in_python(node, inputs)
        return result.astype(node.dtype) if isinstance(result, Symbol) else result

    def _kernel(self, node: Tensor) -> Callable[..., tuple[Any, ...]]:
        """One node in Python. An input that it takes twice, for value and for shape, is two."""
        with scratch():
            inputs = tuple(symbol(spec_of(each)) for each in node.inputs)
        return self._runtime.generate(Program(inputs, (rebuilt(node, inputs),)))

    def _folded(self, node: Tensor, inputs: Sequence[Any]) -> Any:
        try:
            (found,) = self._kernel(node)(*inputs)
        except Exception as error:  # It is an error only if a run reaches this node.
            raise NoNativeForm from error
        return np.asarray(found, node.dtype) if isinstance(found, int | float) else found

    def _of_shape(self, x: Symbol, sizes: Symbol) -> Symbol:
        """A recorded state, which must never have changed its shape."""
        for is_same in (sizes == np.array(x.shape, INTEGER)).names.flat:
            self.function.require(is_same)
        return x

    def _branch(
        self, first: Any, values: list[Any], branches: Sequence[Program]
    ) -> tuple[Any, ...]:
        if _is_known(first):
            return tuple(self._run(branches[0 if first else -1], values))
        condition, results = self._symbol(first).astype(bool), list[Memory]()
        for is_taken, branch in ((condition, branches[0]), (~condition, branches[-1])):
            with self.function.when(is_taken.name):
                found = list(map(self._symbol, self._run(branch, values)))
                results = results or [
                    Memory.on_stack(self.function, x.dtype, x.shape) for x in found
                ]
                for result, x in zip(results, found, strict=True):
                    result.assign(x)
        return tuple(x[...] for x in results)

    def _inner_loop(self, loop: Loop, limit: Any, values: list[Any]) -> tuple[Any, ...]:
        lengths = {x.shape[0] for x in loop.layout.inputs(values)[1]}
        if lengths or loop.layout.stacked:
            length = min(lengths) if lengths else limit
            if loop.test is not None or len(lengths) > 1 or not (lengths or _is_known(limit)):
                raise NoNativeForm
            self.function.require((self._symbol(limit) == length).name)

        def new_stack(dtype: DType, row: Shape) -> Memory:
            return Memory.on_stack(self.function, dtype, (int(length), *row))

        found = self._loop(loop, limit, values, new_stack, self._local)
        return tuple(map(self._symbol, found))

    def _in_python(self, node: Tensor, inputs: Sequence[Any]) -> Any:
        """Hand one node's inputs to its kernel through arrays, and take its results back."""
        specs = node._parts or [spec_of(node)]
        shapes: list[Any] = [each.shape for each in specs]
        if node.op.is_elementwise:
            shapes = [np.broadcast_shapes(*(x.shape for x in inputs))] * len(specs)
        if not all(map(is_static, shapes)):
            raise NoNativeForm
        sources = [self._places[self._exported(self._symbol(x))] for x in inputs]
        outputs = [self._zeros(x.dtype, shape) for x, shape in zip(specs, shapes, strict=True)]
        targets = [self._places[x] for x in outputs]
        self._call(partial(_step_in_python, self._kernel(node), sources, targets))
        return tuple(x[...] for x in outputs) if node._parts else outputs[0][...]

    def _call(self, make: Maker) -> None:
        """Call a Python function. If it raises, so does the loop."""
        result = self.function.call("i64", "PyObject_CallNoArgs", ("i64", self._address(make).name))
        self.function.require((Symbol(self.function, result, INTEGER) != 0).name)
        self.function.call("void", "Py_DecRef", ("i64", result))


def _is_known(x: Any) -> bool:
    return all(map(_is_known, x)) if type(x) is tuple else isinstance(x, np.ndarray | np.generic)


def _row(x: Memory, step: Symbol) -> Memory:
    return Memory(x.function, x.at(step * math.prod(x.shape[1:])), x.dtype, x.shape[1:])


def _add(total: Memory, term: Pieces | Symbol) -> None:
    for index, values in term.parts if isinstance(term, Pieces) else [(..., term)]:
        total.add_at(index, values)


def _argument(at: int, given: Sequence[Any], _: object) -> Array:
    return np.asarray(given[at], order="C")


def _step_in_python(
    kernel: Callable[..., Any], sources: list[int], targets: list[int], _: object, made: list[Any]
) -> Callable[[], None]:
    inputs, outputs = [made[at] for at in sources], [made[at] for at in targets]

    def step() -> None:
        (found,) = kernel(*[x[()] for x in inputs])
        for output, x in zip(outputs, found if type(found) is tuple else [found], strict=True):
            if np.shape(x) != output.shape:  # A user's op that breaks its own shape rule.
                raise NoNativeForm
            output[...] = x

    return step
