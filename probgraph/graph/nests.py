"""Values nested in lists, tuples and dicts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


def flatten(nest: object) -> list[Any]:
    """The leaves, in order."""
    if isinstance(nest, dict):
        nest = list(nest.values())
    if not isinstance(nest, list | tuple):
        return [nest]
    return [leaf for branch in nest for leaf in flatten(branch)]


def map_nest(function: Callable[[Any], Any], nest: Any) -> Any:
    """The same nest, with `function` applied to each leaf in order."""
    if isinstance(nest, dict):
        return {key: map_nest(function, branch) for key, branch in nest.items()}
    if not isinstance(nest, list | tuple):
        return function(nest)
    branches = [map_nest(function, branch) for branch in nest]
    return type(nest)(*branches) if hasattr(nest, "_fields") else type(nest)(branches)


def unflatten(nest: Any, leaves: Iterable[Any]) -> Any:
    """The same nest with other leaves."""
    remaining = iter(leaves)
    return map_nest(lambda _: next(remaining), nest)
