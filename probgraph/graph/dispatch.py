"""From a call of a NumPy or SciPy function that meets a Tensor, to one of its equivalent."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

_F = TypeVar("_F", bound=Callable[..., Any])
EQUIVALENTS: dict[object, Callable[..., Any]] = {}
# The arguments that decide which nodes are built, so that they cannot wait for a run.
_PLAIN = {
    *("axis", "axes", "axis1", "axis2", "source", "destination", "keepdims", "pad_width"),
    *("n", "num", "k", "ord", "decimals", "ddof", "reps"),
}


def implements(*functions: object) -> Callable[[_F], _F]:
    """Make NumPy or `scipy.special` functions call this one when they meet a Tensor.

    It gets their required arguments by position, and their options under NumPy's names.
    """

    def register(equivalent: _F) -> _F:
        EQUIVALENTS.update(dict.fromkeys(functions, equivalent))
        return equivalent

    return register


def call_equivalent(
    function: Callable[..., Any],
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    tensor_type: type,
) -> Any:
    """Call the equivalent of `function`, or refuse an option that it lacks."""
    equivalent = EQUIVALENTS[function]
    theirs, ours = _signature(function), _signature(equivalent)
    required: list[Any] = []
    options: dict[str, Any] = {}
    for key, value in theirs.bind(*args, **kwargs).arguments.items():
        parameter = theirs.parameters[key]
        if key in _PLAIN and isinstance(value, tensor_type):
            raise TypeError(f"{name}: {key} cannot be a Tensor, but is {value!r}. Pass a number.")
        if parameter.kind is parameter.VAR_POSITIONAL:
            required += value
        elif parameter.kind is parameter.VAR_KEYWORD:
            options |= value
        elif parameter.default is parameter.empty:
            required.append(value)
        elif type(value) is not type(parameter.default) or value != parameter.default:
            options[key] = value
    lacking = options.keys() - ours.parameters.keys()
    if refused := sorted(key for key in lacking if options.pop(key) is not None):
        cure = "Write `a = a + tensor`, not `a += tensor`" if "out" in refused else "Leave it out"
        raise TypeError(
            f"{name} does not support the argument {' or '.join(refused)} with Tensors. {cure}."
        )
    try:
        ours.bind(*required, **options)
    except TypeError as error:
        takes = ", ".join(key for key in ours.parameters if key != "name")
        raise TypeError(f"With Tensors, {name} takes ({takes}): {error}.") from None
    return equivalent(*required, **options)


@functools.cache
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # Before NumPy 2.4, a function that is written in C has none.
        return inspect.signature(lambda *args, **kwargs: None)
