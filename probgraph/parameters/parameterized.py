"""The base of every object whose parameters are declared as fields."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np

from probgraph import ops
from probgraph.graph import Shape, Tensor, Value, ValueLike, is_static
from probgraph.ops import RuntimeShape
from probgraph.parameters import construction
from probgraph.parameters.constraint import Constraint
from probgraph.parameters.fields import (
    Declared,
    Leaf,
    Nested,
    Numeric,
    alternative,
    parameter,
    part,
    renamed,
    roles_of,
    structure,
)
from probgraph.parameters.traits import Traits
from probgraph.parameters.values import (
    all_of_last,
    as_double,
    as_floating,
    batch_axes,
    is_python_number,
    is_single,
    leading_shape,
    static_shape,
)
from probgraph.pickling import State, Stored

Built = TypeVar("Built", bound="Parameterized")


@dataclass_transform(
    frozen_default=True,
    eq_default=False,
    field_specifiers=(parameter, alternative, renamed, structure, part),
)
class Parameterized(Stored):
    """An immutable object whose annotated fields give its constructor, checks and `repr`.

    Subclasses become frozen dataclasses. Numbers are converted on entry: float32 stays, all
    else becomes float64, and arrays are copied and made read-only.
    """

    traits: ClassVar[Traits] = Traits()
    _roles: ClassVar[dict[str, Numeric | Nested]] = {}

    if TYPE_CHECKING:
        # Set by __post_init__, for this object and all its parts.
        _symbolic: bool  # Some value is a Tensor.
        _single: bool  # Some value is float32.
        _double: bool  # Some value is float64, other than a Python number.
        _python_numbers: list[str]  # Own fields that were given as Python numbers.
        _static_batch_shape: Shape

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        dataclass(frozen=True, eq=False, repr=False)(cls)
        cls.__setattr__ = construction.refuse_change  # type: ignore[method-assign]
        cls._roles = roles_of(cls)

    def __post_init__(self) -> None:
        state, owner = self.__dict__, type(self).__name__
        check = state.pop("_checked", True)
        symbolic = single = double = False
        python_numbers, shapes = [], {}
        for field, role in self._roles.items():
            given = state[field]
            if isinstance(role, Nested):
                state[field] = construction.nested_field(given, role, owner, field)
                continue
            if role.instead_of is not None:
                construction.check_alternatives(state, self._roles, role.instead_of, owner)
            if given is None and role.optional:
                continue
            value = state[field] = construction.numeric_field(
                given, role, owner, field, check=check
            )
            if is_python_number(given):
                python_numbers.append(field)
                continue
            symbolic |= isinstance(value, Tensor)
            single |= is_single(value)
            double |= not is_single(value)
            shapes[field] = leading_shape(static_shape(value), role.constraint.event_ndims)
        for prefix, child, absorbed in self._children():
            symbolic |= child._symbolic
            single |= child._single
            double |= child._double
            shapes[prefix[:-1] or type(child).__name__] = leading_shape(
                child._static_batch_shape, absorbed
            )
        state.update(
            _symbolic=symbolic,
            _single=single,
            _double=double,
            _python_numbers=python_numbers,
            _static_batch_shape=construction.common_shape(shapes, owner) if shapes else (),
        )
        if check:
            self._check()
            for field, constraint in self._relations().items():
                constraint._require(state[field], owner, field)

    def __repr__(self) -> str:
        given = ((field, self.__dict__[field]) for field in self._roles)
        shown = (f"{key}={construction.show(value)}" for key, value in given if value is not None)
        return f"{type(self).__name__}({', '.join(shown)})"

    def _stored_state(self) -> State:
        return self._arguments()

    @classmethod
    def _from_stored(cls, state: State) -> Self:
        return _build(cls, state)

    @property
    def parameters(self) -> dict[str, Value]:
        """Every parameter by name, with those of nested objects under dotted names."""
        return {name: declared.value for name, declared in self._declared().items()}

    def with_parameters(self, values: Mapping[str, ValueLike]) -> Self:
        """A copy in which the named parameters have new values, checked as on construction."""
        names = self._declared()
        if unknown := [name for name in values if name not in names]:
            raise ValueError(
                f"{type(self).__name__} has no parameter {unknown[0]!r}. "
                f"Its parameters are: {', '.join(names) or 'none'}."
            )
        return self._map(
            lambda leaf: leaf.value if leaf.name is None else values.get(leaf.name, leaf.value),
            check=True,
        )

    # What a subclass may add to its declarations.

    def _check(self) -> None:
        """Raise if the fields do not suit each other in kind or size."""

    def _relations(self) -> dict[str, Constraint]:
        """Further constraints, by field, that depend on the values of other fields."""
        return {}

    def _ranges_in_a_fit(self) -> dict[str, Constraint]:
        """By parameter, a part of its range within which a fit cannot break a relation."""
        return {}

    def _absorbed_ndims(self, field: str, index: int) -> int:
        """How many trailing batch axes of a part are not batch axes of this object.

        `index` is the part's position in `field`, if that holds several.
        """
        return 0

    def _members(self, field: str, role: Nested) -> Iterator[tuple[str, object]]:
        """The objects in a nested field, each with the prefix of its parameters' names."""
        return construction.nested_items(self.__dict__[field], role)

    def _redundant(self, fixed: Collection[str]) -> list[str]:
        """The parameters that a fit holds unless `init` names them, given those that are fixed."""
        return []

    def _traits_of_fit(self, free: Collection[str]) -> Traits:
        """The traits that hold at these plain values, if the parameters in `free` are estimated."""
        return self.traits

    def _divergence(self, free: Collection[str]) -> str | None:
        """Why there is no maximum, if a search for one has failed at these plain values."""
        return None

    # Views of the tree of parts.

    @classmethod
    def _declarations(cls) -> dict[str, Numeric]:
        """The parameters of the bare class, without alternative forms such as `logits`."""
        roles = (role for role in cls._roles.values() if isinstance(role, Numeric))
        return {role.name: role for role in roles if role.name and role.instead_of is None}

    def _declared(self) -> dict[str, Declared]:
        """Every parameter by its dotted name."""
        narrower = {
            prefix + name: constraint
            for prefix, nested in self._parts()
            for name, constraint in nested._ranges_in_a_fit().items()
        }
        return {
            name: Declared(value, narrower.get(name, role.constraint), role.free)
            for name, value, role, _ in self._leaves()
            if name is not None
        }

    def _children(self) -> Iterator[tuple[str, Parameterized, int]]:
        """Each directly nested object, between its name prefix and its absorbed axes."""
        for field, role in self._roles.items():
            if isinstance(role, Nested):
                for index, (prefix, item) in enumerate(self._members(field, role)):
                    if isinstance(item, Parameterized):
                        yield prefix, item, self._absorbed_ndims(field, index)

    def _parts(self) -> Iterator[tuple[str, Parameterized]]:
        """This object and all those inside it, each with its name prefix, such as "bijector."."""
        yield "", self
        for prefix, child, _ in self._children():
            yield from ((prefix + inner, nested) for inner, nested in child._parts())

    def _leaves(self) -> list[Leaf]:
        """Every numeric field of this object and its parts, in the order of declaration."""
        found: list[Leaf] = []

        def record(leaf: Leaf) -> Value:
            found.append(leaf)
            return leaf.value

        self._map(record)
        return found

    def _tensors(self) -> list[Tensor]:
        """The distinct Tensors among the leaves."""
        values = (leaf.value for leaf in self._leaves()) if self._symbolic else ()
        return list({id(value): value for value in values if isinstance(value, Tensor)}.values())

    def _map(
        self,
        change: Callable[[Leaf], object],
        *,
        check: bool = False,
        prefix: str = "",
        absorbed: int = 0,
    ) -> Self:
        """Replace each leaf by `change(leaf)`, rebuilding only the objects that differ."""
        changes: dict[str, object] = {}
        for field, role in self._roles.items():
            old = self.__dict__[field]
            if isinstance(role, Nested):
                items = list(self._members(field, role))
                mapped = tuple(
                    item._map(
                        change,
                        check=check,
                        prefix=prefix + name,
                        absorbed=absorbed + self._absorbed_ndims(field, index),
                    )
                    if isinstance(item, Parameterized)
                    else item
                    for index, (name, item) in enumerate(items)
                )
                if any(new is not item for new, (_, item) in zip(mapped, items, strict=True)):
                    changes[field] = mapped if isinstance(old, tuple) else mapped[0]
            elif old is not None:
                name = role.name and prefix + role.name
                new = change(Leaf(name, old, role, absorbed + role.constraint.event_ndims))
                if new is not old:
                    changes[field] = new
        return self._replace(check=check, **changes) if changes else self

    def _arguments(self) -> dict[str, object]:
        """The fields, in a form from which the same object can be built."""
        state = self.__dict__
        return {
            field: float(state[field]) if field in self._python_numbers else state[field]
            for field in self._roles
        }

    @classmethod
    def _unchecked(cls, **fields: object) -> Self:
        """Build from values that are derived from checked ones; other fields are None."""
        return _build(cls, fields, check=False)

    def _replace(self, *, check: bool = True, **fields: object) -> Self:
        """A copy with some of its own fields replaced."""
        return _build(type(self), self._arguments() | fields, check)

    # Evaluation.

    def _batch_shape(self) -> RuntimeShape:
        """The batch shape: a tuple if it is known now, otherwise an integer Tensor."""
        if is_static(self._static_batch_shape):
            return self._static_batch_shape
        return ops.broadcast_shapes(
            *(batch_axes(leaf.value, leaf.ndims) for leaf in self._leaves())
        )

    def _validity(self, *, plain_too: bool = False) -> Value:
        """For each member of the batch, whether its Tensors, or all its values, are valid."""
        state = self.__dict__
        kinds = (np.ndarray, np.generic, Tensor) if plain_too else Tensor
        checks = [
            role.constraint.contains(state[field])
            for field, role in self._roles.items()
            if isinstance(role, Numeric) and isinstance(state[field], kinds)
        ]
        checks += [rule.contains(state[field]) for field, rule in self._relations().items()]
        checks += [
            all_of_last(child._validity(plain_too=plain_too), absorbed)
            for _, child, absorbed in self._children()
            if plain_too or child._symbolic
        ]
        return reduce(ops.logical_and, checks) if checks else True

    def _apply(self, formula: Callable[[Self, Value], Value], x: object, name: str) -> Value:
        """Evaluate `formula(self, x)` quietly and in float64, for the argument called `name`.

        The result is float32 if some input is and none is float64; as in NumPy, Python numbers
        do not count.
        """
        value = as_floating(x, type(self).__name__, name)
        with np.errstate(all="ignore"):
            if not (self._single or is_single(value)):
                return formula(self, value)
            widened = self._map(lambda leaf: as_double(leaf.value)) if self._single else self
            result = formula(widened, as_double(value))
            double = self._double or not (is_single(value) or is_python_number(x))
            return result if double else ops.cast(result, np.float32)


def _build(cls: type[Built], fields: Mapping[str, object], check: bool = True) -> Built:
    """Make an object from its fields, whatever the signature of its constructor. Others are None.

    Unversioned pickles call this function by its path.
    """
    built = object.__new__(cls)
    built.__dict__.update(dict.fromkeys(cls._roles), **fields, _checked=check)
    built.__post_init__()
    return built
