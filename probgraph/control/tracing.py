"""Turns what a Python function builds into the body of a branch, a loop or a graph function.

A body is a pure `Program`. What it takes from outside becomes an input of the node that runs it,
and the Variables that it assigns become outputs, which ordinary assignments then store.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NoReturn

import numpy as np

from probgraph.autodiff.reverse import building
from probgraph.graph import (
    SCRATCH,
    Program,
    Spec,
    Tensor,
    ValueLike,
    Variable,
    as_value,
    assign,
    compatible,
    constant_op,
    control_dependencies,
    convert_to_tensor,
    current_value,
    flatten,
    get_default_graph,
    identity,
    is_local,
    is_stream_state,
    new_constant,
    next_serial,
    op,
    purify,
    read,
    scratch,
    spec_of,
    symbol,
)
from probgraph.graph.program import Purified


@op(shape=lambda: None)
def _argument() -> NoReturn:
    """A value that exists only while a body runs. It is reached only by a Tensor that leaked."""
    raise ValueError(
        "a Tensor built inside a branch, a loop or a pg.function was used outside it. "
        "Return it from that function, and use the result of pg.cond, the loop or the call"
    )


class Closure:
    """The bodies of one node, and what they take from the graph around them.

    Attributes:
        captured: For each Tensor from outside, the symbol that stands for it in the bodies.
        assigned: The Variables that some body assigns.
    """

    def __init__(self) -> None:
        self.captured: dict[Tensor, Tensor] = {}
        self.assigned: dict[Variable, None] = {}
        self._arguments: dict[Tensor, Tensor] = {}
        self._ordered: set[Tensor] = set()

    def argument(self, spec: Spec, name: str = "argument") -> Tensor:
        """A Tensor to hand to the traced function."""
        node = Tensor(_argument, (), {}, spec, get_default_graph(), name)
        self._arguments[node] = _private_symbol(node)
        return node

    def marker(self) -> Tensor:
        """A node for all others in a body to wait for, so that one that leaks out cannot run."""
        node = self.argument(Spec(np.dtype(bool), ()), "taken")
        self._arguments[node] = new_constant(np.True_, SCRATCH)
        return node

    def symbols(self, arguments: Iterable[Tensor]) -> tuple[Tensor, ...]:
        """What stands for these arguments in the bodies."""
        return tuple(self._arguments[each] for each in arguments)

    @contextmanager
    def tracing(self) -> Iterator[Callable[[Sequence[Tensor]], Purified]]:
        """Record a body; yields the function that finishes it, given its results."""
        since = next_serial()
        with control_dependencies(None):
            yield lambda results: self.body(results, lambda node: is_local(node, since))

    def body(self, results: Sequence[Tensor], is_inside: Callable[[Tensor], bool]) -> Purified:
        """A pure copy of the nodes inside that the results need."""

        def boundary(node: Tensor) -> Tensor | None:
            if node in self._arguments:
                return self._arguments[node]
            if not is_inside(node):
                return self.capture(node)
            if node.op is constant_op and not node.control_inputs:
                return new_constant(node.attrs["value"], SCRATCH)
            if node.op is read and any(x.op is not _argument for x in node.control_inputs):
                self._ordered.add(node.inputs[0])
            return None

        outputs, updates, checks = purify(results, boundary)
        for variable in updates:
            self.assigned[variable] = None
            self.capture(variable)
        return Purified(outputs, updates, [each for each in checks if each.inputs])

    def capture(self, outer: Tensor) -> Tensor:
        """The symbol that stands for a Tensor from outside."""
        if outer not in self.captured:
            self.captured[outer] = _private_symbol(outer)
        return self.captured[outer]

    def program(self, arguments: Sequence[Tensor], body: Purified) -> Program:
        """From the arguments and the captured values to the results and the assigned values."""
        stored = [body.updates.get(each, self.captured[each]) for each in self.assigned]
        inputs = (*self.symbols(arguments), *self.captured.values())
        return Program(inputs, (*body.outputs, *stored), tuple(body.checks))

    def operands(
        self, others: Sequence[Tensor], stream: Callable[[Tensor], Tensor] = identity
    ) -> list[Tensor]:
        """The values of the captured symbols, for a node that also takes `others`.

        `stream` maps the state of a random stream to the one that the body draws from.
        """
        earlier = [x for x in (*others, *self.captured) if not isinstance(x, Variable)]

        def operand(outer: Tensor) -> Tensor:
            if isinstance(outer, Variable) and (outer in self.assigned or outer in self._ordered):
                return current_value(outer, *earlier)
            return stream(outer) if is_stream_state(outer) else outer

        return [operand(each) for each in self.captured]

    def stored(self, results: Sequence[Tensor], values: Sequence[Tensor]) -> list[Tensor]:
        """The results, made to wait until the assigned Variables have taken `values`."""
        if not self.assigned:
            return list(results)
        stores = [assign(*pair) for pair in zip(self.assigned, values, strict=True)]
        with control_dependencies(stores):
            return [identity(each) for each in results]


def _private_symbol(like: Tensor) -> Tensor:
    with scratch():
        return symbol(spec_of(like), like.name)


def scoped(name: str, nest: object) -> AbstractContextManager[None]:
    """Build under a name scope, in the graph of the Tensors in a nest."""
    return building(name, [each for each in flatten(nest) if isinstance(each, Tensor)])


def as_condition(value: ValueLike, what: str) -> Tensor:
    """One truth value, as a Tensor."""
    condition = convert_to_tensor(as_value(value, what))
    if condition.dtype != np.bool_:
        raise TypeError(f"{what} must be a bool, but it is {condition.dtype}. Compare it.")
    if not (compatible(condition.shape, ()) or compatible(condition.shape, (1,))):
        raise ValueError(
            f"{what} must be one truth value, but it has shape {condition.shape}. Reduce it with "
            "pg.reduce_all or pg.reduce_any, or choose element by element with pg.where."
        )
    return condition


def require_callable(what: str, function: object) -> None:
    """Catch a value that was passed in the place of a function that builds it."""
    if not callable(function):
        raise TypeError(f"{what} must be a function, but it is {function!r}. Pass a lambda.")
