"""Convert and check the fields of a newly built object."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import FrozenInstanceError
from typing import NoReturn

import numpy as np

from probgraph.graph import Shape, Value, broadcast_shapes
from probgraph.parameters.fields import Nested, Numeric
from probgraph.parameters.values import as_floating, frozen


def numeric_field(value: object, role: Numeric, owner: str, field: str, *, check: bool) -> Value:
    """The stored form of a numeric argument."""
    if value is None:
        raise TypeError(f"{owner}: {field} is required, but it is None.")
    converted = as_floating(value, owner, field)
    if not check:
        return converted
    role.constraint._require(converted, owner, field)
    return frozen(converted)


def nested_field(value: object, role: Nested, owner: str, field: str) -> object:
    """The stored form of any other argument: lists become tuples, and classes are checked."""
    if role.many:
        if not isinstance(value, Iterable):
            raise TypeError(
                f"{owner}: {field} must be a list of {role.kind.__name__} objects, "
                f"but it is {value!r}."
            )
        value = tuple(value)
    elif isinstance(value, list):
        value = tuple(value)
    for item in value if role.many and isinstance(value, tuple) else [value]:
        if not isinstance(item, role.kind):
            hint = " Call the class with its parameters." if isinstance(item, type) else ""
            raise TypeError(
                f"{owner}: {field} takes {role.kind.__name__} objects, but got {item!r}.{hint}"
            )
    return value


def nested_items(value: object, role: Nested) -> Iterator[tuple[str, object]]:
    """The objects in a nested field, each with the prefix of its parameters' names."""
    prefix = f"{role.name}." if role.name else ""
    if isinstance(value, tuple):
        yield from ((f"{prefix}{index}.", item) for index, item in enumerate(value))
    else:
        yield prefix, value


def check_alternatives(
    values: Mapping[str, object], roles: Mapping[str, Numeric | Nested], usual: str, owner: str
) -> None:
    """Require exactly one of the field `usual` and the others that say the same thing."""
    forms = [usual, *(k for k, x in roles.items() if getattr(x, "instead_of", None) == usual)]
    if len(given := [field for field in forms if values[field] is not None]) != 1:
        first, second, *_ = given or forms
        found = "both were" if given else "neither was"
        raise ValueError(f"{owner}: pass exactly one of {first} and {second}, but {found} given.")


def common_shape(shapes: Mapping[str, Shape], owner: str) -> Shape:
    """Broadcast the named shapes, in which a size or the rank may be unknown."""
    try:
        return broadcast_shapes(*shapes.values())
    except ValueError:
        listing = ", ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
        raise ValueError(f"{owner}: these shapes do not broadcast together: {listing}.") from None


def refuse_change(self: object, name: str, value: object) -> NoReturn:
    """The `__setattr__` of a built object, which says what to do instead."""
    raise FrozenInstanceError(
        f"{type(self).__name__} is immutable, so {name} cannot be set. Use with_parameters for a "
        f"changed copy; in a new class, declare `{name}: Value = parameter(real)` and no __init__."
    )


def show(value: object) -> str:
    """A field as it appears in a `repr`: on one line, with long arrays abridged."""
    if isinstance(value, np.ndarray | np.generic):
        text = np.array2string(
            np.asarray(value), separator=", ", threshold=12, edgeitems=2, formatter={"all": str}
        )
        return " ".join(text.split())
    if isinstance(value, tuple):
        return f"[{', '.join(map(show, value))}]"
    return repr(value)
