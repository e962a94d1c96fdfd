"""Families that are made from other families, by `.of`."""

from __future__ import annotations

import inspect
import keyword
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from probgraph.distributions.distribution import Distribution
from probgraph.distributions.starting_values import Sample
from probgraph.graph import Array, Value, ValueLike
from probgraph.parameters import construction
from probgraph.parameters.fields import Nested, Numeric
from probgraph.pickling import State, Stored, restored_kind, stored_kind

if TYPE_CHECKING:
    from probgraph.distributions.compound.base import Compound

FamilyLike: TypeAlias = "type[Distribution] | Family"
# Gives the start of one inner family, from the rows that it is to account for.
Guess: TypeAlias = Callable[[Sample], Distribution]


def checked_part(given: Any, role: Nested, owner: str) -> FamilyLike | tuple[FamilyLike, ...]:
    """An argument of `.of` as the family, or the tuple of them, that its field takes."""
    if not role.many:
        return _checked_family(given, owner)
    if not isinstance(given, list | tuple) or not given:
        raise TypeError(
            f"{owner} takes a list of families, such as [dist.Weibull, dist.Exponential], "
            f"but got {given!r}."
        )
    return tuple(_checked_family(each, owner) for each in given)


def _checked_family(given: Any, owner: str) -> FamilyLike:
    # SciPy's laws are converted into these very wrappers.
    from probgraph.distributions.scipy_families import adopted

    family = adopted(given)
    if isinstance(family, Family):
        return family
    if not (isinstance(family, type) and issubclass(family, Distribution)):
        hint = f" To wrap a law, call {owner.removesuffix('.of')} itself."
        raise TypeError(
            f"{owner} takes families such as dist.Weibull, but got {given!r}."
            + hint * isinstance(family, Distribution)
        )
    if any(
        isinstance(x, Nested) and issubclass(x.kind, Distribution) for x in family._roles.values()
    ):
        name = family.__name__
        cure = f"Pass {name}.of(...)." if hasattr(family, "of") else "Wrap an instance instead."
        raise TypeError(f"{owner}: {name} does not say which laws it is made of. {cure}")
    return family


@dataclass(frozen=True, eq=False, repr=False)
class Family(Stored):
    """A wrapper or a mixture of families. Like a bare family, it is called with its parameters.

    The result is a plain instance of `wrapper`, whose parameters have the same names.
    """

    wrapper: type[Compound]
    parts: Mapping[str, FamilyLike | tuple[FamilyLike, ...]]  # By the wrapper's fields.
    settings: Mapping[str, Value]  # Its fields that are not parameters, such as cut-offs.

    def __call__(self, *ordered: ValueLike, **named: ValueLike) -> Any:
        values = self._defaults | self._bound(ordered, named)
        own = {name: values.pop(name) for name in self.wrapper._own_parameters()}
        laws = iter([member(family, _under(prefix, values)) for prefix, family in self._inner])
        parts = {
            field: [next(laws) for _ in part] if isinstance(part, tuple) else next(laws)
            for field, part in self.parts.items()
        }
        return self.wrapper(**parts, **self.settings, **own)

    def initial_guess(self, data: ValueLike, **known: Value) -> Any:
        """A law from which to start a fit to `data`, given the parameters that are `known`."""
        values, declared = np.asarray(data, np.float64), self._declarations()
        if values.size == 0:
            raise ValueError(f"{self!r}.initial_guess: data is empty.")
        self._require_known(known)
        columns = {
            name: np.asarray(value)
            for name, value in known.items()
            if np.asarray(value).ndim > declared[name].constraint.event_ndims
            and len(np.asarray(value)) == len(values)
        }
        shared = {name: value for name, value in known.items() if name not in columns}
        ones = np.ones(len(values))
        return self._start(Sample(values, ones, ones > 0, shared, columns)).with_parameters(columns)

    def __repr__(self) -> str:
        shown = [_source(part) for part in self.parts.values() if isinstance(part, tuple)]
        shown = shown or [_source(part) for part in self.parts.values()]
        shown += [f"{name}={construction.show(value)}" for name, value in self.settings.items()]
        return f"{self.wrapper.__name__}.of({', '.join(shown)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def _stored_state(self) -> State:
        return self._with_kinds(vars(self), stored_kind)

    @classmethod
    def _from_stored(cls, state: State) -> Self:
        return cls(**cls._with_kinds(state, restored_kind))

    @staticmethod
    def _with_kinds(state: State, convert: Callable[[Any], Any]) -> State:
        parts = {
            field: tuple(map(convert, part)) if isinstance(part, tuple) else convert(part)
            for field, part in state["parts"].items()
        }
        return {"wrapper": convert(state["wrapper"]), "parts": parts, "settings": state["settings"]}

    @property
    def __name__(self) -> str:
        lists = [part for part in self.parts.values() if isinstance(part, tuple)]
        families = lists[0] if lists else [family for _, family in self._inner]
        return f"{self.wrapper.__name__}({', '.join(each.__name__ for each in families)})"

    @property
    def __signature__(self) -> inspect.Signature:
        names, kind = list(self._declarations()), inspect.Parameter
        if all(name.isidentifier() and not keyword.iskeyword(name) for name in names):
            return inspect.Signature([kind(name, kind.POSITIONAL_OR_KEYWORD) for name in names])
        return inspect.signature(self.__call__)

    @property
    def _key(self) -> tuple[object, ...]:
        settings = ((name, np.asarray(x).tobytes()) for name, x in self.settings.items())
        return self.wrapper, *self.parts.items(), *settings

    # What the fitter asks of any family.

    def _declarations(self) -> dict[str, Numeric]:
        """Every parameter by its name, in the order of an instance's."""
        inner = {
            prefix + name: replace(role, name=prefix + name)
            for prefix, family in self._inner
            for name, role in family._declarations().items()
        }
        return inner | self.wrapper._own_parameters()

    def _is_multivariate(self) -> bool:
        return any(family._is_multivariate() for _, family in self._inner)

    def _implied(self, data: Array) -> dict[str, Array]:
        return {
            prefix + name: value
            for prefix, family in self._inner
            for name, value in family._implied(data).items()
        }

    def _start(self, sample: Sample) -> Any:
        """The guess for some rows, with the first row's value of what is known row by row."""
        unknown = {k: x for k, x in self._defaults.items() if k not in sample.columns}
        sample = replace(sample, known=unknown | dict(sample.known))
        guesses = [partial(self._inner_start, prefix, family) for prefix, family in self._inner]
        law = self.wrapper._guessed(guesses, sample, **self.settings)
        return law.with_parameters(sample.pattern)

    def _inner_start(self, prefix: str, family: FamilyLike, sample: Sample) -> Distribution:
        own = self.wrapper._own_parameters()
        known, columns = (
            _under(prefix, {name: x for name, x in given.items() if name not in own})
            for given in (sample.known, sample.columns)
        )
        sample = replace(sample, known=known, columns=columns)
        law: Distribution = (
            family._start(sample) if isinstance(family, Family) else sample.guess(family)
        )
        return law

    # Names.

    @cached_property
    def _inner(self) -> list[tuple[str, FamilyLike]]:
        """Each inner family, after the prefix of its parameters' names."""
        return list(self._prefixed())

    def _prefixed(self) -> Iterator[tuple[str, FamilyLike]]:
        own = self.wrapper._own_parameters().keys()
        for field, part in self.parts.items():
            if isinstance(part, tuple):
                yield from ((f"{field}.{index}.", each) for index, each in enumerate(part))
            else:
                is_flat = field == "distribution" and own.isdisjoint(part._declarations())
                yield "" if is_flat else f"{field}.", part

    @cached_property
    def _defaults(self) -> dict[str, Value]:
        return self.wrapper._defaults(dict(self._inner), **self.settings)

    def _forms(self) -> dict[str, tuple[str, bool]]:
        """For each name that a call takes, the parameter that it gives, and whether one must."""
        forms = {name: (name, True) for name in self.wrapper._own_parameters()}
        for prefix, family in self._inner:
            inner = family._forms() if isinstance(family, Family) else _forms_of(family)
            forms |= {prefix + k: (prefix + name, must) for k, (name, must) in inner.items()}
        return forms | {name: (name, False) for name in self._defaults}

    def _bound(self, ordered: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of a call, by name."""
        names, forms = list(self._declarations()), self._forms()
        values = dict(zip(names, ordered, strict=False))
        given = {forms[name][0] for name in [*values, *named] if name in forms}
        problems = [
            *[f"got {len(ordered)} values"] * (len(ordered) > len(names)),
            *(f"has no parameter {name!r}" for name in named if name not in forms),
            *(f"got {name} twice" for name in named if name in values),
            *(f"needs {name}" for name, must in forms.values() if must and name not in given),
        ]
        if problems:
            raise TypeError(f"{self!r} {problems[0]}. Its parameters are: {', '.join(names)}.")
        return values | dict(named)

    def _require_known(self, known: Mapping[str, Value]) -> None:
        declared = self._declarations()
        if unknown := [name for name in known if name not in declared]:
            raise ValueError(
                f"{self!r} has no parameter {unknown[0]!r}. "
                f"Its parameters are: {', '.join(declared)}."
            )


def member(family: FamilyLike, values: Mapping[str, Any]) -> Any:
    """The law of any family with these parameters, by their names."""
    arguments = {} if isinstance(family, Family) else _arguments(family)
    return family(**{arguments[k].name if k in arguments else k: x for k, x in values.items()})


def usual_names(family: FamilyLike) -> dict[str, str]:
    """For each name that a family takes, the parameter that it gives: `probs` for `logits`."""
    forms = family._forms() if isinstance(family, Family) else _forms_of(family)
    usual = {name: each for name, (each, _) in forms.items() if each in family._declarations()}
    return usual | {name: name for name in family._declarations()}


def parametrisations(family: FamilyLike, names: Collection[str]) -> list[FamilyLike]:
    """A family and its other forms. Of a wrapper's, those that may have these parameters."""
    if not isinstance(family, Family):
        return [family, *family._parametrisations()]

    def closest(prefix: str, inner: FamilyLike) -> FamilyLike:
        own = _under(prefix, dict.fromkeys(names)).keys()
        return max(parametrisations(inner, own), key=lambda x: len(own & usual_names(x).keys()))

    chosen = iter([closest(*each) for each in family._inner])
    parts = {
        field: tuple(next(chosen) for _ in part) if isinstance(part, tuple) else next(chosen)
        for field, part in family.parts.items()
    }
    return list(dict.fromkeys([family, replace(family, parts=parts)]))


def _arguments(family: type[Distribution]) -> dict[str, inspect.Parameter]:
    """Those of a bare family, each by its parameter's name, which its field may not have."""
    arguments = inspect.signature(family).parameters.items()
    return {getattr(family._roles.get(field), "name", None) or field: x for field, x in arguments}


def _forms_of(family: type[Distribution]) -> dict[str, tuple[str, bool]]:
    """`Family._forms` for a bare family, whose `logits` may stand for its `probs`."""
    forms = {}
    for name, argument in _arguments(family).items():
        usual = getattr(family._roles.get(name), "instead_of", None) or name
        forms[name] = usual, argument.default is argument.empty or usual != name
    return forms


def _under(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {k.removeprefix(prefix): x for k, x in values.items() if k.startswith(prefix)}


def _source(part: FamilyLike | tuple[FamilyLike, ...]) -> str:
    if isinstance(part, tuple):
        return f"[{', '.join(map(_source, part))}]"
    return repr(part) if isinstance(part, Family) else part.__name__
