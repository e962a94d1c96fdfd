"""Runs graphs, and owns the values of their Variables."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from probgraph.graph import (
    SCRATCH,
    Array,
    Graph,
    Stream,
    Tensor,
    Variable,
    as_value,
    compatible,
    convert_exactly,
    flatten,
    get_default_graph,
    graph_of,
    group_op,
    unflatten,
)
from probgraph.runtime.plan import Plan

# A loop that fetches ever new Tensors must not keep a plan for each.
_PLANS_KEPT = 64
_TENSORS = frozenset([Tensor, Variable])


class _Open(threading.local):
    def __init__(self) -> None:
        self.sessions: list[tuple[Session, ExitStack]] = []


_open = _Open()


class Session:
    """Computes Tensors with generated code, and holds the values of Variables.

    A run is atomic: if it raises or is interrupted, no Variable or random stream has changed.
    In a `with` block, the Session serves `Tensor.eval`, its graph is the default, and it is
    closed at the end.

    Examples:
        >>> x = pg.placeholder(pg.float64, [None])
        >>> pg.Session().run(2 * x, {x: [1.0, 3.0]})
        array([2., 6.])
    """

    def __init__(self, graph: Graph | None = None) -> None:
        if not isinstance(graph, Graph | None):
            raise TypeError(f"Session: graph must be a pg.Graph or None, but it is {graph!r}.")
        self.graph = get_default_graph() if graph is None else graph
        self._values: dict[int, Array] = {}
        self._plans: dict[object, Plan] = {}
        self._watchers: dict[int, weakref.ref[Stream]] = {}
        self._lock = threading.RLock()
        self._closed = False

    def run(self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None) -> Any:
        """Compute `fetches`, and only what they need.

        Args:
            fetches: Tensors or their names, nested in lists, tuples and dicts. A plain value is
                handed back as it is.
            feed_dict: Values that any Tensors, Variables included, take for this run only.

        Returns:
            The same nest of NumPy values, with None for a node that is run for its effect.
        """
        if self._closed:
            raise RuntimeError(
                f"This Session is closed, so it cannot run {fetches!r}. Run inside the `with` "
                "block, or open a new pg.Session()."
            )
        if type(fetches) is Tensor:
            return self._run((fetches,), feed_dict or {})[0]
        if type(fetches) is list and _TENSORS.issuperset(map(type, fetches)):
            return self._run(tuple(fetches), feed_dict or {})
        leaves = [self._fetch(leaf) for leaf in flatten(fetches)]
        tensors = tuple([leaf for leaf in leaves if isinstance(leaf, Tensor)])
        results = self._run(tensors, feed_dict or {})
        if len(tensors) < len(leaves):
            results = [results.pop(0) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        return unflatten(fetches, results)

    def _fetch(self, leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return leaf
        if isinstance(leaf, str):
            return self.graph.get_tensor_by_name(leaf)
        if leaf is None:
            raise TypeError(
                "fetches holds None, which pg.gradients returns where there is no dependence. "
                "Leave it out."
            )
        as_value(leaf)
        return leaf

    def _run(self, fetches: tuple[Tensor, ...], feed_dict: Mapping[Any, Any]) -> list[Any]:
        key = (fetches, tuple(feed_dict))
        plan = self._plans.get(key) or self._plan(*key)
        feeds = list(map(_fed_value, plan.feeds, feed_dict.values()))
        if not plan.reads and not plan.writes:
            return _handed_out(fetches, plan.function(*feeds), feeds)
        with self._lock:
            try:
                state = [self._values[serial] for serial in plan.read_keys]
            except KeyError:
                state = [self._value(variable) for variable in plan.reads]
            results = plan.function(*feeds, *state)
            fetched = _handed_out(fetches, results, feeds)
            self._commit(plan.write_keys, results[len(fetches) :])
        return fetched

    def _plan(self, fetches: tuple[Tensor, ...], keys: tuple[Any, ...]) -> Plan:
        feeds = [self._fetch(key) if isinstance(key, str) else key for key in keys]
        for node in [*fetches, *feeds]:
            if not isinstance(node, Tensor):
                raise TypeError(f"The keys of feed_dict must be Tensors, but one is {node!r}.")
            if node.graph not in (self.graph, SCRATCH) and self.graph is not SCRATCH:
                raise ValueError(
                    f"Tensor {node.name!r} belongs to a different graph than this Session. "
                    "Open pg.Session(graph=tensor.graph)."
                )
        if len(set(feeds)) < len(feeds):
            raise ValueError(f"feed_dict names one Tensor twice, among {list(keys)}.")
        plan = Plan(fetches, feeds)
        with self._lock:
            if len(self._plans) >= _PLANS_KEPT:
                del self._plans[next(iter(self._plans))]
            self._plans[fetches, keys] = plan
        return plan

    def _value(self, variable: Variable) -> Array:
        """A Variable's value, read-only. A stream that has not been used is at its start."""
        if variable._serial not in self._values:
            if not isinstance(variable, Stream):
                raise RuntimeError(
                    f"Variable {variable.name!r} is not initialized in this Session. "
                    "Run pg.global_variables_initializer() first, after building the optimizer."
                )
            self._set({variable: variable.initial_value.attrs["value"]})
        return self._values[variable._serial]

    def _set(self, values: Mapping[Variable, Array]) -> None:
        """Set several Variables at once, to values of their own dtypes and shapes."""
        with self._lock:
            for variable in values:
                if isinstance(variable, Stream) and variable._serial not in self._values:
                    self._forget_with(variable)
            self._commit([variable._serial for variable in values], values.values())

    def _forget_with(self, stream: Stream) -> None:
        session, serial = weakref.ref(self), stream._serial

        def forget(_: object) -> None:
            if (alive := session()) is not None:
                alive._values.pop(serial, None)
                alive._watchers.pop(serial, None)

        self._watchers[serial] = weakref.ref(stream, forget)

    def _commit(self, keys: Sequence[int], values: Iterable[Array]) -> None:
        owned = [_frozen(value) if type(value) is np.ndarray else value for value in values]
        # One call into C, which an interrupt cannot split.
        self._values.update(zip(keys, owned, strict=True))

    def close(self) -> None:
        """Free the Variables' values and the compiled plans."""
        with self._lock:
            self._closed = True
            self._values.clear()
            self._plans.clear()

    def __enter__(self) -> Self:
        stack = ExitStack()
        stack.enter_context(self.graph.as_default())
        _open.sessions.append((self, stack))
        return self

    def __exit__(self, *_: object) -> None:
        _open.sessions.pop()[1].close()
        self.close()


def evaluate(tensor: Tensor, feed_dict: Mapping[Any, Any] | None, session: Session | None) -> Any:
    """Run in `session`, else in the open Session, else in a temporary one."""
    if session is None:
        session = _open.sessions[-1][0] if _open.sessions else Session(graph_of([tensor]))
    return session.run(tensor, feed_dict)


def _fed_value(tensor: Tensor, value: Any) -> Array:
    if type(value) is not np.ndarray or value.dtype != tensor.dtype or not value.ndim:
        value = convert_exactly(value, tensor.dtype, f"The value fed to {tensor.name!r}")
    if not compatible(tensor.shape, value.shape):
        raise ValueError(
            f"The value fed to {tensor.name!r} must have shape {tensor.shape}, but has shape "
            f"{value.shape}. Reshape it, or declare the size as None."
        )
    array: Array = value
    return array


def _frozen(value: Array) -> Array:
    copy = value.copy()
    copy.flags.writeable = False
    return copy if copy.ndim else copy[()]


def _handed_out(fetches: Sequence[Tensor], results: Sequence[Any], feeds: list[Array]) -> list[Any]:
    """Results that the caller may change: none shares memory with a feed, the state or another."""
    taken = set(map(id, feeds))
    values = []
    for fetch, value in zip(fetches, results, strict=False):
        if fetch.op is group_op:
            value = None
        elif type(value) is np.ndarray:
            if not value.ndim:
                value = value[()]
            elif id(value) in taken or value.base is not None or not value.flags.writeable:
                value = value.copy()
            taken.add(id(value))
        values.append(value)
    return values
