"""The three forms of model, reduced to one: named parameters, and a way to build the law."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from probgraph import ops
from probgraph.distributions import Distribution
from probgraph.fitting.data.columns import as_column
from probgraph.fitting.parameter import Parameter, as_start
from probgraph.graph import Array, Value
from probgraph.parameters import Constraint, Interval, real
from probgraph.parameters.constraint import entries

ModelLike: TypeAlias = type[Distribution] | Distribution | Callable[..., Distribution]


@dataclass(frozen=True, eq=False)
class Model:
    """What to fit.

    Attributes:
        name: What the table calls it.
        source: A law whose parameters are replaced, or a function that returns a law.
        start: The starting value of each free parameter, in the order of the results.
        constraints: The range of each free parameter.
        constants: The arguments of a function that are fixed at one value.
        is_guessed: Whether the start came from the data.
    """

    name: str
    source: Distribution | Callable[..., Distribution]
    start: Mapping[str, Array]
    constraints: Mapping[str, Constraint]
    constants: Mapping[str, Any] = field(default_factory=dict)
    is_guessed: bool = False

    def build(self, params: Mapping[str, Value], covariates: Mapping[str, Value]) -> Distribution:
        """The law at some values, plain or symbolic, of the free and the per-row arguments."""
        if isinstance(self.source, Distribution):
            return self.source.with_parameters({**params, **covariates})
        law = self.source(**params, **self.constants, **covariates)
        if not isinstance(law, Distribution):
            raise TypeError(
                f"The model {self.name} must return a distribution, but it returned {law!r}. "
                "For a likelihood of your own, subclass Distribution and write _log_prob."
            )
        return law


def is_family(model: object) -> TypeGuard[type[Distribution]]:
    """Whether a model is a bare distribution class."""
    return isinstance(model, type) and issubclass(model, Distribution)


def check_arguments(model: object, **mappings: object) -> None:
    """Check the kinds of `fit`'s arguments, and that no name is given twice."""
    if not (isinstance(model, Distribution) or callable(model)):
        raise TypeError(
            f"model must be a family such as dist.Normal, a distribution, or a function that "
            f"returns one, but it is {type(model).__name__}. The call is fit(model, data)."
        )
    owners: dict[str, str] = {}
    for what, mapping in mappings.items():
        if not isinstance(mapping, Mapping):
            raise TypeError(
                f"{what} must be a dict by name, but it is a {type(mapping).__name__}. "
                f"Write {what}={{'name': value}}."
            )
        for name in mapping:
            if owners.setdefault(name, what) != what:
                raise ValueError(f"{name!r} is in both {owners[name]} and {what}. Keep one.")
    if mappings["covariates"] and (is_family(model) or isinstance(model, Distribution)):
        raise ValueError(
            "covariates need a model that says how to use them. Pass a function that takes "
            "them by name and returns a distribution."
        )


def split_fixed(
    model: ModelLike, fixed: Mapping[str, Any], count: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fixed values that hold for all rows, and those that have one value per row."""
    ranks: dict[str, int] = {}
    if isinstance(model, Distribution):
        ranks = {leaf.name: leaf.ndims for leaf in model._leaves() if leaf.name}
    elif is_family(model):
        ranks = {name: role.constraint.event_ndims for name, role in model._declarations().items()}
    shared, per_row = {}, {}
    for name, value in fixed.items():
        column = as_column(value, f"fixed[{name!r}]")
        if column.ndim > ranks.get(name, 0) and len(column) == count:
            per_row[name] = column
        elif name in ranks and column.ndim > ranks[name] and len(column) != 1:
            raise ValueError(
                f"fixed[{name!r}] has {len(column)} rows but data has {count}. "
                "Give one value, or one per row."
            )
        elif np.isnan(column).any():
            raise ValueError(f"fixed[{name!r}] is {column}. Hold it at a number.")
        else:
            shared[name] = value if isinstance(value, int | float) else np.array(column)[()]
    return shared, per_row


def check_names(owner: str, known: Mapping[str, bool], init: Any, fixed: Any) -> None:
    """Check `init` and `fixed` against a law's parameters, given with whether each is free."""
    for what, names in (("init", init), ("fixed", fixed)):
        for name in names:
            if name not in known:
                raise ValueError(
                    f"{what} names {name!r}, but the parameters of {owner} are: "
                    f"{', '.join(known) or 'none'}."
                )
            if what == "init" and not known[name]:
                raise ValueError(f"{owner}'s {name} is never estimated. Pass it in `fixed`.")


def guess_law(family: type[Distribution], points: Array, known: Mapping[str, Any]) -> Distribution:
    """A family's own guess from representative values, given the fixed parameters."""
    declared = family._declarations()
    for name, role in declared.items():
        if not role.free and name not in known:
            raise ValueError(
                f"{family.__name__}'s {name} is not estimated. Pass fixed={{{name!r}: ...}}, "
                "as one number or one per row."
            )
    if known:
        accepted = inspect.signature(family.initial_guess).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in accepted.values()):
            known = {name: value for name, value in known.items() if name in accepted}
    return family.initial_guess(points, **known)


def law_model(
    law: Distribution,
    init: Mapping[str, Any],
    fixed: Mapping[str, Any],
    per_row: Any,
    guessed: bool,
) -> Model:
    """A model whose free parameters are those of a law."""
    if law._symbolic:
        raise TypeError(
            f"fit needs a law with plain parameters, but {law!r} holds Tensors. "
            "Pass their values, which serve as the start."
        )
    given = {name: _value(value, name) for name, value in init.items()}
    if given or fixed:
        law = law.with_parameters({**given, **fixed})
    start, constraints = {}, {}
    for name, (value, constraint, free) in law._declared().items():
        if free and name not in fixed and name not in per_row:
            start[name] = np.asarray(value, np.float64)[()]
            constraints[name] = _narrowed(constraint, init.get(name), name)
    return Model(type(law).__name__, law, start, constraints, is_guessed=guessed and not init)


def function_model(
    function: Callable[..., Distribution],
    init: Mapping[str, Any],
    fixed: Mapping[str, Any],
    per_row: Mapping[str, Any],
) -> Model:
    """A model whose free parameters are the arguments named in `init`."""
    name = getattr(function, "__name__", type(function).__name__)
    signature = inspect.signature(function)
    try:
        signature.bind(**init, **fixed, **per_row)
    except TypeError as error:
        given = ", ".join({**init, **fixed, **per_row})
        raise ValueError(
            f"The model {name}{signature} does not match {given or 'no arguments'}: {error}. "
            "Each argument must be named in one of init, fixed and covariates."
        ) from None
    start = {key: _value(value, key) for key, value in init.items()}
    constraints = {key: _narrowed(real, value, key) for key, value in init.items()}
    return Model(name, function, start, constraints, fixed)


def _value(given: object, name: str) -> Array:
    value = given.value if isinstance(given, Parameter) else as_start(given, f"init[{name!r}]")
    if not np.isfinite(value).all():
        raise ValueError(f"init[{name!r}] is {value}. Start from finite numbers.")
    return value


def entrywise(constraint: Constraint) -> Interval | None:
    """The interval that each entry must lie in, if a constraint says no more than that."""
    inner = entries(constraint)
    return inner if isinstance(inner, Interval) else None


def _narrowed(constraint: Constraint, given: object, name: str) -> Constraint:
    if not isinstance(given, Parameter) or (given.low is None and given.high is None):
        return constraint
    own, (low, high) = entrywise(constraint), given._ends
    if own is None:
        raise ValueError(f"init[{name!r}] cannot have bounds: it is {constraint.description}.")
    return Interval(ops.maximum(own.low, low), ops.minimum(own.high, high))
