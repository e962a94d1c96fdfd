"""Values nested in lists, tuples and dicts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any


def flatten(nest: object) -> list[Any]:
    """The leaves, in order."""
    if isinstance(nest, dict):
        nest = list(nest.values())
    if not isinstance(nest, list | tuple):
        return [nest]
    return [leaf for branch in nest for leaf in flatten(branch)]


def is_list_of_numbers(nest: object) -> bool:
    """Whether a nest is the way to write an array, rather than a structure of values."""
    return isinstance(nest, list) and all(isinstance(leaf, Real) for leaf in flatten(nest))


def flatten_like(template: object, nest: object, what: str) -> list[Any]:
    """What `nest` holds in the place of each leaf of `template`. Lists and tuples are alike."""
    if isinstance(template, dict):
        if isinstance(nest, dict) and nest.keys() == template.keys():
            return flatten_like(list(template.values()), [nest[key] for key in template], what)
    elif not isinstance(template, list | tuple):
        return [nest]
    elif isinstance(nest, list | tuple) and len(nest) == len(template):
        pairs = zip(template, nest, strict=True)
        return [leaf for pair in pairs for leaf in flatten_like(*pair, what)]
    raise ValueError(f"{what}, but it has {_outline(nest)} in the place of {_outline(template)}.")


def _outline(nest: object) -> str:
    if isinstance(nest, dict):
        return f"a dict with the keys {list(nest)}"
    if isinstance(nest, list | tuple):
        return f"a sequence of {len(nest)}"
    return "None" if nest is None else "one value"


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
