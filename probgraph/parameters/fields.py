"""The three kinds of declared field: parameters, numeric structure, and nested parts."""

from __future__ import annotations

import dataclasses
from dataclasses import MISSING, dataclass
from typing import Any, NamedTuple, Protocol

from probgraph.graph import Value, ValueLike
from probgraph.parameters.constraint import Constraint


class Field(Protocol):
    """The annotation of a numeric field: it accepts anything array-like, and reads as a Value."""

    def __get__(self, instance: object, owner: type | None = None) -> Value: ...
    def __set__(self, instance: object, value: ValueLike) -> None: ...


class OptionalField(Protocol):
    """The annotation of a numeric field that may be None."""

    def __get__(self, instance: object, owner: type | None = None) -> Value | None: ...
    def __set__(self, instance: object, value: ValueLike | None) -> None: ...


@dataclass(frozen=True)
class Numeric:
    """How a field of numbers was declared; `name` is None for structure, which is not listed."""

    constraint: Constraint
    name: str | None
    free: bool
    optional: bool
    instead_of: str | None = None


@dataclass(frozen=True)
class Nested:
    """How a field that may hold other parameterized objects was declared."""

    name: str
    kind: type = object
    many: bool = False


class Declared(NamedTuple):
    """A parameter: its value, its range, and whether a fit may vary it."""

    value: Value
    constraint: Constraint
    free: bool


class Leaf(NamedTuple):
    """The numbers in one field, at any depth of nesting.

    `name` is None for structure. The last `ndims` axes of `value` are not batch axes of the
    outermost object.
    """

    name: str | None
    value: Value
    role: Numeric
    ndims: int


def parameter(
    constraint: Constraint,
    *,
    default: object = MISSING,
    kw_only: bool = False,
    free: bool = True,
    name: str | None = None,
    instead_of: str | None = None,
) -> Any:
    """Declare a parameter, as in `scale: Value = parameter(positive)`.

    Args:
        constraint: The set of valid values.
        default: The value used when none is given; None makes the parameter optional.
        kw_only: Whether the constructor takes it by keyword only.
        free: Whether `fit` and `trainable` may vary it.
        name: Its key in `parameters`, if that is not the name of the field.
        instead_of: Another field that says the same in other terms, as `logits` does for
            `probs`. Exactly one of the two must be given.
    """
    if not isinstance(constraint, Constraint):
        raise TypeError(f"parameter needs a constraint such as positive, but got {constraint!r}.")

    def role(field: str) -> Numeric:
        return Numeric(constraint, name or field, free, default is None, instead_of)

    return dataclasses.field(default=default, kw_only=kw_only, metadata={"role": role})


def structure(constraint: Constraint, *, default: object = MISSING, kw_only: bool = False) -> Any:
    """Declare numbers, such as cut-offs, that are checked and batched but are not parameters."""

    def role(field: str) -> Numeric:
        return Numeric(constraint, None, free=False, optional=default is None)

    return dataclasses.field(default=default, kw_only=kw_only, metadata={"role": role})


def part(kind: type, *, name: str | None = None, many: bool = False) -> Any:
    """Declare a nested object of class `kind`, or with `many=True` a sequence of them.

    Its parameters are listed under `name`, by default the name of the field. With `name=""`
    they keep their own names.
    """

    def role(field: str) -> Nested:
        return Nested(field if name is None else name, kind, many)

    return dataclasses.field(metadata={"role": role})


def roles_of(cls: Any) -> dict[str, Numeric | Nested]:
    """The role of each field of a dataclass, in the order of declaration."""
    return {
        field.name: field.metadata.get("role", Nested)(field.name)
        for field in dataclasses.fields(cls)
    }
