"""Generates straight-line Python from a program.

Only numbered names enter the source; kernels and constants come through its globals. A
function first runs hastily: on the assumptions of `speculation`, and with plain products for
`chain`. If an assumption fails, or a NaN reaches an output or an op that could hide it, the call
is repeated carefully.
"""

from __future__ import annotations

import dataclasses
import functools
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any, NoReturn

import numpy as np

from probgraph.control.iteration import Loop, loop_op
from probgraph.graph import Array, Program, Tensor, constant_op, topological_order, value_inputs
from probgraph.native import NativeLoop, Runtime
from probgraph.runtime.simplify import holds_program, simplify
from probgraph.runtime.speculation import assume, speculated

Compiled = Callable[..., tuple[Any, ...]]

_compiled: weakref.WeakKeyDictionary[Program, Compiled] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def compile_program(program: Program) -> Compiled:
    """A function from the inputs' NumPy values to a tuple of the outputs'.

    Call it with NumPy's floating-point warnings off. Its results may share memory with its
    arguments and with each other.
    """
    function = _compiled.get(program)
    if function is None:
        copy = dataclasses.replace(program)  # The function must not keep its own key alive.
        function = generate(speculated(program), functools.cache(lambda: generate(simplify(copy))))
        with _lock:
            _compiled[program] = function
    return function


def generate(program: Program, careful: Callable[[], Compiled] | None = None) -> Compiled:
    """Compile a program as it stands; hastily, if there is a `careful` function to turn to."""
    writer = _Writer(program, hasty=careful is not None)
    namespace = writer.namespace
    namespace.update(careful=careful, has_nan=_has_nan, fail=functools.partial(_fail, writer.nodes))
    exec(_code(writer.source), namespace)
    function: Compiled = namespace.pop("plan")
    return function


def _code(source: str) -> CodeType:
    return (_cached_code if len(source) < 20_000 else _cached_code.__wrapped__)(source)


@functools.lru_cache(maxsize=128)
def _cached_code(source: str) -> CodeType:
    return compile(source, "<probgraph plan>", "exec")


class _Writer:
    """Writes one line for each node, reusing a name, and freeing its array, after its last use."""

    def __init__(self, program: Program, hasty: bool) -> None:
        self.namespace: dict[str, Any] = {}
        self.nodes: dict[int, str] = {}
        self._hasty = hasty
        self._names = {each: f"x{index}" for index, each in enumerate(program.inputs)}
        self._arguments = ", ".join(f"x{index}" for index in range(len(program.inputs)))
        self._lines = [f"def plan({self._arguments}):", "  try:"]
        self._suspect: set[Tensor] = set()
        self._free: list[str] = []

        given = set(program.inputs)
        roots = [*program.checks, *program.outputs]
        order = topological_order(roots, lambda node: () if node in given else node.inputs)
        steps = [node for node in order if node not in given]
        self._uses = Counter(each for node in steps for each in node.inputs)
        self._uses.update(program.outputs)
        for node in steps:
            self._write(node)
        self._check(program.outputs)
        results = "".join(f"{self._names[each]}, " for each in program.outputs)
        self._lines += [
            f"    return ({results})",
            "  except Exception as error:",
            "    fail(error)",
        ]
        self.source = "\n".join(self._lines)

    def _global(self, value: object) -> str:
        name = f"g{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def _write(self, node: Tensor) -> None:
        if node.op is constant_op:
            self._names[node] = self._global(node.attrs["value"])
            return
        code = node.op.code
        if self._hasty and node.op.hasty_code:
            code = node.op.hasty_code
            self._suspect.add(node)
        if not self._suspect.isdisjoint(used := value_inputs(node)):
            if node.op.keeps_nan and node.dtype.kind == "f":
                self._suspect.add(node)
            else:
                self._check(used)
        arguments = [self._names[each] for each in node.inputs]
        is_flag = node.op is assume and node.inputs[0].shape == ()
        code = "{0}" if is_flag else code
        call = code.format(*arguments) if code else f"{self._kernel(node)}({', '.join(arguments)})"
        for each, name in zip(node.inputs, arguments, strict=True):
            self._uses[each] -= 1
            if not self._uses[each] and name.startswith("v"):
                self._free.append(name)
        if node.op is assume:
            self._give_up_if(f"not {call}")
            return
        self._names[node] = self._free.pop() if self._free else f"v{len(self._lines)}"
        self._lines.append(f"    {self._names[node]} = {call}")
        self.nodes[len(self._lines)] = node.name

    def _kernel(self, node: Tensor) -> str:
        attrs = {key: _runnable(value) for key, value in node.attrs.items()}
        kernel = functools.partial(node.op.kernel, **attrs) if attrs else node.op.kernel
        if node.op is loop_op:
            kernel = NativeLoop(Loop(**node.attrs), kernel, Runtime(simplify, generate))
        return self._global(kernel)

    def _check(self, nodes: Sequence[Tensor]) -> None:
        for node in nodes:
            if node in self._suspect:
                self._suspect.remove(node)
                name = self._names[node]
                self._give_up_if(f"{name} != {name}" if node.shape == () else f"has_nan({name})")

    def _give_up_if(self, test: str) -> None:
        self._lines.append(f"    if {test}: return careful()({self._arguments})")


def _runnable(attribute: Any) -> Any:
    if not holds_program(attribute):
        return attribute
    if isinstance(attribute, Program):
        return compile_program(attribute)
    return tuple(map(compile_program, attribute))


def _has_nan(x: Array) -> bool:
    lowest = np.minimum.reduce(x, None, initial=0)
    return bool(lowest != lowest)


def _fail(nodes: dict[int, str], error: Exception) -> NoReturn:
    """Raise an error of the same built-in kind that names the node at the failing line."""
    name = error.__traceback__ and nodes.get(error.__traceback__.tb_lineno)
    if not name:
        raise error
    message = f"Node {name!r} failed: {error}"
    for kind in type(error).__mro__:
        try:
            named = kind(message)
        except Exception:
            continue
        raise named from error
    raise error
