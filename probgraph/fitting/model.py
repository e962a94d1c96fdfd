"""A family, an instance or a function, as one thing: named parameters, and their law."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias, TypeGuard, TypeVar

import numpy as np

from probgraph.autodiff.reverse import differentiable_paths
from probgraph.compiler import MixesRows, detach_constants
from probgraph.distributions import Distribution
from probgraph.distributions.compound.family import Family, FamilyLike
from probgraph.distributions.scipy_families import adopted
from probgraph.fitting.arguments import briefly, name_of
from probgraph.fitting.columns import computed
from probgraph.fitting.covariates import Covariate
from probgraph.fitting.labels import AxisNames, coefficient_names
from probgraph.fitting.lookups import Lookups
from probgraph.fitting.observations import Observations
from probgraph.fitting.space import ParameterSpace, entrywise
from probgraph.fitting.tracing import CompiledModel, ModelTraits, Trace, compiled
from probgraph.fitting.validation import Fault, Kind
from probgraph.graph import Array, Tensor, Value, scratch
from probgraph.parameters import Constraint
from probgraph.parameters.constraint import Satisfying, entries
from probgraph.parameters.fields import Leaf
from probgraph.pickling import Stored

ModelLike: TypeAlias = type[Distribution] | Distribution | Callable[..., Distribution]
_Record = TypeVar("_Record", bound=Any)
TRACES = ("symbolic", "trace")


def is_family(model: object) -> TypeGuard[FamilyLike]:
    """Whether a model is a bare family, or one that `.of` has made."""
    return issubclass(model, Distribution) if isinstance(model, type) else isinstance(model, Family)


@dataclass(frozen=True, eq=False)
class Model(Stored):
    """What to fit. It is traced once, and keeps the trace; a pickle of it is traced again."""

    # A law whose parameters are replaced, a function that returns a law, or a Regression.
    source: Any
    space: ParameterSpace
    fixed: Mapping[str, Any]  # The values that are held for all rows.
    covariates: Mapping[str, Covariate]  # How each per-row argument is shown to the source.
    outline: Observations  # The columns to be fitted, with their rows only if it mixes them.
    kinds: frozenset[Kind]
    mixes_rows: bool = False  # Whether it must see all the rows at once, as real arrays.
    is_guessed: bool = False  # Whether the start came from the data.

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def is_function(self) -> bool:
        """Whether the user has named the parameters, so that a mixture's may not trade places."""
        return not isinstance(self.source, Distribution)

    @property
    def name(self) -> str:
        return name_of(self.source)

    @property
    def title(self) -> str:
        """The name of the law, after that of the function that builds it if it has one."""
        family = self.trace.law._title
        if not self.is_function:
            return family
        return f"{family} model" if self.name == "<lambda>" else f"{self.name} ({family})"

    def _call(self, params: Mapping[str, Value], covariates: Mapping[str, Value]) -> Distribution:
        if isinstance(self.source, Distribution):
            new: dict[str | None, Value] = dict([*params.items(), *covariates.items()])
            return self.source._map(lambda leaf: new.get(leaf.name, leaf.value), check=True)
        law = adopted(self.source(**params, **self.fixed, **covariates))
        if not isinstance(law, Distribution):
            raise TypeError(
                f"The model {self.name} must return a distribution, but it returned "
                f"{briefly(law)}. For a log-likelihood of your own, use pg.maximize."
            )
        return law

    def _traced(self, has_rows: bool) -> Trace:
        columns, symbols = self.outline.covariates, {}
        with scratch():
            params = self.space.symbols()
            for name, column in () if has_rows else columns.items():
                symbols[name] = self.covariates[name].symbol(name, column.shape[1:])
            law = self._call(params, self._shown(columns, self.doubts) if has_rows else symbols)
        detach_constants(law._tensors() if self.is_function else [])
        trace = Trace(law, params, symbols, len(self.outline) if has_rows else None)
        if any(each.levels for each in self.covariates.values()):
            Lookups(trace, self.covariates, columns).require_levels_only_index()
        return trace

    @cached_property
    def doubts(self) -> list[str]:
        """What the source was seen to do, while it was traced, that it may not have meant."""
        return []

    @cached_property
    def lookups(self) -> Lookups | None:
        """Where it indexes by covariates; false if it does not."""
        is_possible = self.is_function and self.covariates
        return (
            Lookups(self.trace, self.covariates, self.outline.covariates) if is_possible else None
        )

    def index_faults(self, rows: Observations) -> list[Fault]:
        """What is wrong or doubtful in the indexes that it makes of some rows."""
        if not self.lookups:
            return []
        if self.mixes_rows:
            return _index_faults(rows, 0, self)
        return [each for found in rows.map_chunks(_index_faults, self) for each in found]

    @cached_property
    def symbolic(self) -> Trace | None:
        """The trace for any rows; None if the source needs its covariates as real arrays."""
        with suppress(Exception):  # Such code may fail in any way. A true error recurs in `trace`.
            return self._traced(has_rows=False)
        return None

    def failure(self) -> Exception | None:
        """What the source raises when it is traced. If nothing, the trace is kept."""
        try:
            trace = self._traced(self.mixes_rows)
        except Exception as error:  # Such code may fail in any way.
            return error
        vars(self).update(dict.fromkeys(["trace"] if self.mixes_rows else TRACES, trace))
        return None

    def for_rows(self, rows: Observations) -> Self:
        """A model without covariates that mixes some rows. Its source need not be called again."""
        model = replace(self, outline=rows, mixes_rows=True)
        vars(model).update(symbolic=self.trace, trace=replace(self.trace, count=len(rows)))
        return model

    @cached_property
    def trace(self) -> Trace:
        return (None if self.mixes_rows else self.symbolic) or self._traced(self.mixes_rows)

    @cached_property
    def compiled(self) -> CompiledModel:
        return compiled(self.trace, self.space, self.kinds, self.outline)

    @cached_property
    def separated(self) -> "tuple[Model, dict[str, Array]] | str":
        """For a model that takes real arrays, one with the same likelihood that takes them row by
        row, and its covariates; or else the reason why there is none. It is not for a user's eyes.
        """
        if self._hides_symbols:
            return "the law reaches a parameter through a closure"
        try:
            trace, columns = self.trace.for_any_rows()
        except MixesRows as error:
            return str(error)
        outline = replace(self.outline, covariates=columns).outline()
        if reason := trace.mixing(self.kinds, outline):
            return reason
        shown = {name: Covariate(x.dtype, None) for name, x in columns.items()}
        model = replace(self, covariates=shown, outline=outline, mixes_rows=False)
        vars(model).update(dict.fromkeys(TRACES, trace))
        return model, columns

    @property
    def traits(self) -> ModelTraits:
        return self.compiled.traits

    def _shown(self, columns: Mapping[str, Any], doubts: list[str]) -> dict[str, Array]:
        pairs = zip(columns, computed(list(columns.values())), strict=True)
        return {name: self.covariates[name].present(name, x, doubts) for name, x in pairs}

    @cached_property
    def _hides_symbols(self) -> bool:
        return self.trace.hides_symbols(self.kinds, self.outline)

    def calls_source(self, for_new_rows: bool) -> bool:
        """Whether no trace can give the law, so that the user's function must be called again."""
        return self._hides_symbols or (for_new_rows and self.symbolic is None)

    def distribution(self, params: Mapping[str, Array], covariates: Any) -> Distribution:
        """The law at plain values. For a model that mixes rows, None stands for its own rows."""
        shown = self._shown(self.outline.covariates if covariates is None else covariates, [])
        trace = self.trace if covariates is None else self.symbolic
        if trace is None or self._hides_symbols:
            return self._call({name: params[name] for name in self.space.start}, shown)
        return trace.evaluated(params, {name: np.asarray(x) for name, x in shown.items()})

    @cached_property
    def leaf_names(self) -> dict[str, str]:
        """For each parameter of the law that is simply a free parameter, the name of that."""
        return {leaf.name: name for name, leaf in direct_leaves(self.trace) if leaf.name}

    @cached_property
    def is_direct(self) -> bool:
        """Whether the free parameters are some of the law's own, as in a family or an instance."""
        is_each_once = sorted(self.leaf_names.values()) == sorted(self.space.start)
        return is_each_once and self.traits.moving_leaves <= self.leaf_names.keys()

    def coordinates_of(self, law: Distribution) -> Array:
        """The coordinates at which a direct model gives a law."""
        values = law.parameters
        return self.space.coordinates({name: values[x] for x, name in self.leaf_names.items()})

    def pattern(self, params: Mapping[str, Array]) -> Distribution:
        """The law of a direct model, with the source's own values for those that vary by row."""
        if isinstance(self.source, Distribution):
            return self.source.with_parameters({name: params[name] for name in self.space.start})
        return self.distribution(params, None if self.mixes_rows else {})

    def starts(self, points: Array, seed: int) -> tuple[list[Array], list[Array]]:
        """Coordinates guessed from some values: those always worth trying, and those to spare."""
        with suppress(ValueError):
            law = self.pattern(self.space.start)
            if others := law._alternative_starts(points, np.random.default_rng(seed)):
                return list(map(self.coordinates_of, others)), []
            return [], [self.coordinates_of(law._restarted(points))]
        return [], []

    @property
    def can_guess(self) -> bool:
        """Whether `starts` has anything to add to the model's own start."""
        return not (self.is_guessed or (self.is_function and self.covariates)) and self.is_direct

    def axis_names(self) -> AxisNames:
        trace = self.symbolic or self.trace
        sources = {**self.outline.covariates, **trace.covariates}
        frames = {k: (x.names, sources[k]) for k, x in self.covariates.items() if x.names}
        names = coefficient_names(trace.law._tensors(), trace.params, frames) if frames else {}
        return {**names, **self.lookups.axis_names()} if self.lookups else names


def _index_faults(rows: Observations, first: int, model: Model) -> list[Fault]:
    return list(model.lookups.faults(rows.covariates, first, rows.weights)) if model.lookups else []


def changed(record: _Record, kept: Iterable[str], **fields: Any) -> _Record:
    """A copy of a dataclass with other fields, and with the cached properties that are `kept`."""
    new = replace(record, **fields)
    vars(new).update({name: vars(record)[name] for name in kept if name in vars(record)})
    return new


def argument_names(source: object) -> list[str] | None:
    """The names that a model or a function takes; None if it takes any."""
    if isinstance(source, Distribution):
        return list(source._declared())
    if is_family(source):
        return list(source._declarations())
    assert callable(source)
    arguments = inspect.signature(source).parameters.values()
    return None if any(x.kind is x.VAR_KEYWORD for x in arguments) else [x.name for x in arguments]


def redundant(law: Distribution, fixed: Collection[str]) -> set[str]:
    """The parameters that others make needless unless they are `fixed`, as cutpoints do `loc`."""
    return {
        prefix + name
        for prefix, part in law._parts()
        for name in part._redundant([x.removeprefix(prefix) for x in fixed if x.startswith(prefix)])
    }


def direct_leaves(trace: Trace) -> Iterator[tuple[str, Leaf]]:
    """The fields of a law that are simply a free parameter, each after the name of that."""
    names = {x: name for name, x in trace.params.items()}
    for leaf in trace.leaves:
        if isinstance(leaf.value, Tensor) and leaf.value in names:
            yield names[leaf.value], leaf


def _require_constant_counts(trace: Trace) -> None:
    """Refuse a parameter that moves a field which must be a whole number."""
    for leaf in trace.leaves:
        interval = entrywise(leaf.role.constraint)
        if interval and interval.integer and isinstance(leaf.value, Tensor):
            for name, x in trace.params.items():
                if leaf.value in differentiable_paths([leaf.value], [x])[1]:
                    raise ValueError(
                        f"{leaf.name} must be a whole number, so {name} cannot be estimated. Pass "
                        "it in `fixed`, and fit once for each value worth trying."
                    )


def implied_ranges(trace: Trace, space: ParameterSpace) -> Iterator[tuple[str, Constraint]]:
    """The ranges outside which parameters would make a law invalid, where they are its fields."""
    _require_constant_counts(trace)
    for name, leaf in direct_leaves(trace):
        constraint, start = leaf.role.constraint, space.start[name]
        if entrywise(constraint):
            yield name, constraint
        # Logits are tied only to identify them. A function may do that in its own way.
        elif not isinstance(entries(constraint), Satisfying):
            probes = start, start + 1, -np.cumsum(np.ones_like(start), axis=-1)
            inside, *beside = (np.asarray(constraint.contains(x)).all() for x in probes)
            yield from [(name, constraint)] if inside and not all(beside) else []
