"""Graphs: who owns a node, what it is called, and what it must wait for."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from probgraph.graph.names import Scope
from probgraph.graph.operators import FILLING

if TYPE_CHECKING:
    from probgraph.graph.tensor import Tensor


class _Building(threading.local):
    """The `with` blocks that one thread has open on one graph."""

    scope: Scope | None = None
    control_inputs: tuple[Tensor, ...] = ()


class Graph:
    """A set of uniquely named Tensors that can be run together.

    A graph keeps its Variables, placeholders and explicitly named nodes. It refers to the rest
    weakly, so building in a loop does not grow memory.
    """

    def __init__(self) -> None:
        self._root = Scope()
        self._nodes: weakref.WeakValueDictionary[str, Tensor] = weakref.WeakValueDictionary()
        self._kept: list[Tensor] = []
        self._building = _Building()
        self._lock = threading.RLock()

    @contextmanager
    def as_default(self) -> Iterator[Graph]:
        """Make this the graph of new nodes, in this thread."""
        _defaults.stack.append(self)
        try:
            yield self
        finally:
            _defaults.stack.pop()

    @contextmanager
    def name_scope(self, name: str) -> Iterator[str]:
        """Start the names of new nodes with `name/`, made unique; yields that prefix."""
        _check_name(name)
        outer = self._building.scope
        with self._lock:
            self._building.scope = scope = (outer or self._root).nested(name.rstrip("/"))
        try:
            yield scope.prefix
        finally:
            self._building.scope = outer

    @contextmanager
    def control_dependencies(self, control_inputs: Iterable[Tensor] | None) -> Iterator[None]:
        """Run new nodes after `control_inputs`; None lifts the enclosing blocks' dependencies."""
        outer = self._building.control_inputs
        self._building.control_inputs = () if control_inputs is None else (*outer, *control_inputs)
        try:
            yield
        finally:
            self._building.control_inputs = outer

    def get_operations(self) -> list[Tensor]:
        """The nodes that are alive, oldest first."""
        with self._lock:
            return list(self._nodes.values())

    def get_tensor_by_name(self, name: str) -> Tensor:
        """The node called `name`; TensorFlow's suffix `:0` is accepted."""
        for spelling in (name, name.removesuffix(":0")):
            if (node := self._nodes.get(spelling)) is not None:
                return node
        raise KeyError(f"The graph has no node named {name!r}. See graph.get_operations().")

    def _register(self, node: Tensor, name: str | None, keep: bool) -> str:
        if name is not None:
            _check_name(name)
        with self._lock:
            unique = (self._building.scope or self._root).claim(name or node.op.name)
            self._nodes[unique] = node
            if keep:
                self._kept.append(node)
        return unique


class _Scratch(Graph):
    """Where the library builds for itself: it lists nothing, and mixes with any graph."""

    def _register(self, node: Tensor, name: str | None, keep: bool) -> str:
        return name or node.op.name


SCRATCH = _Scratch()


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.stack = [Graph()]


_defaults = _Defaults()


def get_default_graph() -> Graph:
    """The graph that this thread builds in."""
    return _defaults.stack[-1]


def reset_default_graph() -> None:
    """Give this thread a new, empty default graph."""
    if len(_defaults.stack) > 1:
        raise RuntimeError(
            "reset_default_graph() was called inside `with graph.as_default()` or "
            "`with Session()`. Leave the block first."
        )
    _defaults.stack[0] = Graph()


def name_scope(name: str) -> AbstractContextManager[str]:
    """Start the names of the default graph's new nodes with `name/`."""
    return get_default_graph().name_scope(name)


@contextmanager
def scratch() -> Iterator[None]:
    """Build privately, leaving no node or name in any user's graph."""
    with SCRATCH.as_default(), SCRATCH.control_dependencies(None):
        try:
            yield
        except ValueError as error:
            # For `array[i] = tensor`, NumPy puts an error of its own in front of the Tensor's.
            if isinstance(error.__cause__, TypeError) and FILLING in str(error.__cause__):
                raise TypeError(*error.__cause__.args).with_traceback(error.__traceback__) from None
            raise


def graph_of(tensors: Iterable[Tensor]) -> Graph:
    """The graph in which a node with these inputs belongs."""
    default = _defaults.stack[-1]
    if default is SCRATCH:
        return default
    first = None
    for tensor in tensors:
        if tensor.graph is SCRATCH:
            continue
        if first is None:
            first = tensor
        elif tensor.graph is not first.graph:
            raise ValueError(
                f"Tensors {first.name!r} and {tensor.name!r} belong to different graphs. "
                "Build both inside one `with graph.as_default():` block."
            )
    return default if first is None else first.graph


def _check_name(name: object) -> None:
    if not isinstance(name, str) or not name.strip("/"):
        raise ValueError(f"name must be a non-empty string, but it is {name!r}.")
