"""Python functions traced once, and called as one node."""

from __future__ import annotations

import functools
import inspect
import itertools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from probgraph.control.branches import branch_op, rebuilt_nest
from probgraph.control.tracing import Closure, require_callable, scoped
from probgraph.graph import (
    Spec,
    Tensor,
    as_value,
    constant,
    convert_to_tensor,
    flatten,
    get_default_graph,
    map_nest,
    scratch,
    unflatten,
)
from probgraph.ops.random import substream

# A function that is called with ever new shapes must not keep a graph for each.
_TRACES_KEPT = 32


class _Trace:
    """What a function built from one kind of arguments."""

    def __init__(self, python_function: Callable[..., Any], nest: Any, leaves: list[Any]) -> None:
        self.closure = closure = Closure()
        # Held so that no other object can take the identity by which one of them is known.
        self._settings = [each for each in leaves if not _is_traced(each)]
        self._calls = itertools.count()
        given = [closure.argument(_spec(x)) if _is_traced(x) else x for x in leaves]
        arguments = [x for x, leaf in zip(given, leaves, strict=True) if _is_traced(leaf)]
        with closure.tracing() as finish:
            args, kwargs = unflatten(nest, given)
            returned = python_function(*args, **kwargs)
            body = finish([convert_to_tensor(x) for x in flatten(returned) if x is not None])
        self._program = closure.program(arguments, body)
        self._count = len(body.outputs)
        self._returned = returned

    def call(self, values: Sequence[Tensor]) -> Any:
        """Add one call to the graph. Each call has random draws of its own."""
        stream = functools.partial(substream, index=next(self._calls))
        operands = [np.True_, *values, *self.closure.operands(values, stream)]
        outputs = branch_op.build(operands, {"branches": (self._program,)})
        results = self.closure.stored(outputs[: self._count], outputs[self._count :])
        return rebuilt_nest(self._returned, results)


def function(python_function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a function so that it is traced once, and each call is one differentiable node.

    Tensors, arrays and floats, nested in lists, tuples and dicts, are the subgraph's inputs. Any
    other argument (an int, a bool, a string, an object) is a setting. The function is traced
    again for other settings, dtypes or static shapes, and for another graph.

    Given no Tensor, a function that uses no Tensor from outside returns arrays.
    """
    require_callable("function: python_function", python_function)
    signature = inspect.signature(python_function)
    name = getattr(python_function, "__name__", "function").strip("<>")
    traces: dict[Hashable, _Trace] = {}
    lock = threading.RLock()

    @functools.wraps(python_function)
    def traced(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        nest = (bound.args, bound.kwargs)
        leaves = _converted(flatten(nest))
        values = [each for each in leaves if _is_traced(each)]
        with scoped(name, values):
            key = (get_default_graph(), repr(map_nest(lambda _: 0, nest)), *map(_key, leaves))
            with lock:
                trace = traces.pop(key, None) or _Trace(python_function, nest, leaves)
                traces[key] = trace
                if len(traces) > _TRACES_KEPT:
                    del traces[next(iter(traces))]
            if trace.closure.captured or any(isinstance(each, Tensor) for each in values):
                return trace.call([convert_to_tensor(each) for each in values])
        with scratch():
            results = trace.call([constant(each) for each in values])
            return map_nest(lambda each: None if each is None else each.eval(), results)

    return traced


def _converted(leaves: list[Any]) -> list[Any]:
    """Arrays as NumPy values. As in NumPy, a Python float takes the other floats' precision."""
    values = [as_value(x) if hasattr(x, "__array__") else x for x in leaves]
    dtypes = [x.dtype for x in values if _is_traced(x) and x.dtype.kind == "f"]
    precision = np.result_type(*dtypes, 0.0).type
    return [precision(x) if type(x) is float else x for x in values]


def _is_traced(leaf: object) -> bool:
    return isinstance(leaf, Tensor | np.ndarray | np.generic)


def _spec(leaf: Any) -> Spec:
    return Spec(leaf.dtype, leaf.shape)


def _key(leaf: object) -> Hashable:
    if _is_traced(leaf):
        return _spec(leaf)
    return repr(leaf) if isinstance(leaf, int | str | None) else id(leaf)
