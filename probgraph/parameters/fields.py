"""The three kinds of declared field: parameters, numeric structure, and nested parts."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import MISSING, dataclass
from types import EllipsisType
from typing import Any, NamedTuple, Protocol, TypeAlias

from probgraph.graph import Value, ValueLike
from probgraph.parameters.constraint import Constraint

Default: TypeAlias = "ValueLike | EllipsisType | None"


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
    constraint: Constraint, *, default: Default = ..., kw_only: bool = False, free: bool = True
) -> Any:
    """Declare a parameter, as in `scale: Value = parameter(positive)`.

    Args:
        constraint: The set of valid values.
        default: The value used when none is given. None makes the parameter optional, and `...`
            makes it required.
        kw_only: Whether the constructor takes it by keyword only.
        free: Whether `fit` and `trainable` may vary it.
    """
    if not isinstance(constraint, Constraint):
        raise TypeError(f"parameter needs a constraint such as positive, but got {constraint!r}.")
    return field_with_role(
        lambda field: Numeric(constraint, field, free, default is None), default, kw_only
    )


def alternative(constraint: Constraint, *, to: str, default: None, kw_only: bool = False) -> Any:
    """Declare another form of the field `to`, as `logits` is of `probs`; exactly one is given."""
    return field_with_role(
        lambda field: Numeric(constraint, field, free=True, optional=True, instead_of=to),
        default,
        kw_only,
    )


def renamed(constraint: Constraint, *, name: str) -> Any:
    """Declare a parameter whose `name` cannot be that of its field, because a method has it."""
    return field_with_role(lambda _: Numeric(constraint, name, free=True, optional=False))


def structure(constraint: Constraint, *, default: Default = ...) -> Any:
    """Declare numbers, such as cut-offs, that are checked and batched but are not parameters."""
    return field_with_role(
        lambda _: Numeric(constraint, None, free=False, optional=default is None), default
    )


def part(kind: type, *, name: str | None = None, many: bool = False) -> Any:
    """Declare a nested object of class `kind`, or with `many=True` a sequence of them.

    Its parameters are listed under `name`, by default the name of the field. With `name=""`
    they keep their own names.
    """
    return field_with_role(lambda field: Nested(field if name is None else name, kind, many))


def field_with_role(
    role: Callable[[str], Numeric | Nested], default: Default = ..., kw_only: bool = False
) -> Any:
    """A dataclass field that knows its role, given its name."""
    value = MISSING if default is ... else default
    return dataclasses.field(default=value, kw_only=kw_only, metadata={"role": role})


def roles_of(cls: Any) -> dict[str, Numeric | Nested]:
    """The role of each field of a dataclass, in the order of declaration."""
    return {
        field.name: field.metadata.get("role", Nested)(field.name)
        for field in dataclasses.fields(cls)
    }
