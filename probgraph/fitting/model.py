"""A family, an instance or a function, as one thing: named parameters, and their law."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias, TypeGuard

import numpy as np

from probgraph.compiler import FLOAT, detach_constants
from probgraph.distributions import Distribution
from probgraph.fitting.columns import Covariate
from probgraph.fitting.labels import AxisNames, NamedColumns, coefficient_names
from probgraph.fitting.observations import Observations
from probgraph.fitting.space import ParameterSpace, entrywise
from probgraph.fitting.tracing import CompiledModel, ModelTraits, Trace, compiled
from probgraph.fitting.validation import Kind
from probgraph.graph import Array, Spec, Tensor, Value, scratch, symbol
from probgraph.parameters import Constraint
from probgraph.parameters.constraint import Satisfying, entries
from probgraph.parameters.fields import Leaf
from probgraph.pickling import Stored

ModelLike: TypeAlias = type[Distribution] | Distribution | Callable[..., Distribution]


def is_family(model: object) -> TypeGuard[type[Distribution]]:
    """Whether a model is a bare distribution class."""
    return isinstance(model, type) and issubclass(model, Distribution)


@dataclass(frozen=True, eq=False)
class Model(Stored):
    """What to fit. It is traced once, and keeps the trace; a pickle of it is traced again.

    Attributes:
        source: A law whose parameters are replaced, or a function that returns a law.
        fixed: The values that are held for all rows.
        covariates: How each per-row argument is shown to the source.
        outline: Observations with the columns to be fitted. They have no rows, unless...
        mixes_rows: ...the model must see all the rows at once, and their covariates as arrays.
        kinds: The kinds of row to be fitted.
        is_guessed: Whether the start came from the data.
    """

    source: Distribution | Callable[..., Distribution]
    space: ParameterSpace
    fixed: Mapping[str, Any]
    covariates: Mapping[str, Covariate]
    outline: Observations
    kinds: frozenset[Kind]
    mixes_rows: bool = False
    is_guessed: bool = False

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def changed(self, **fields: Any) -> Self:
        """A copy with other ranges, kinds of row or rows to mix, which keeps what it can."""
        new = replace(self, **fields)
        kept = ["symbolic", "trace"] if new.mixes_rows == self.mixes_rows else ["symbolic"]
        vars(new).update({name: vars(self)[name] for name in kept if name in vars(self)})
        return new

    @property
    def is_function(self) -> bool:
        """Whether the user has named the parameters, so that a mixture's may not trade places."""
        return not isinstance(self.source, Distribution)

    @property
    def name(self) -> str:
        """The name of the family or the function."""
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
            return self.source.with_parameters({**params, **covariates})
        law = self.source(**params, **self.fixed, **covariates)
        if not isinstance(law, Distribution):
            raise TypeError(
                f"The model {self.name} must return a distribution, but it returned {law!r}. "
                "For a log-likelihood of your own, use pg.maximize."
            )
        return law

    def _traced(self, has_rows: bool) -> Trace:
        columns = self.outline.covariates
        with scratch():
            params = self.space.symbols()
            symbols = {
                name: symbol(Spec(self.covariates[name].dtype, (None, *column.shape[1:])), name)
                for name, column in ({} if has_rows else columns).items()
            }
            law = self._call(params, self._shown(columns) if has_rows else symbols)
        detach_constants(law._tensors())
        return Trace(law, params, symbols, len(self.outline) if has_rows else None)

    @cached_property
    def symbolic(self) -> Trace | None:
        """The trace for any rows; None if the source needs its covariates as real arrays."""
        with suppress(Exception):  # Such code may fail in any way. A true error recurs in `trace`.
            return self._traced(has_rows=False)
        return None

    @cached_property
    def trace(self) -> Trace:
        """The trace that is fitted."""
        return (None if self.mixes_rows else self.symbolic) or self._traced(self.mixes_rows)

    @cached_property
    def compiled(self) -> CompiledModel:
        """The likelihood of the rows."""
        return compiled(self.trace, self.space, self.kinds, self.outline)

    @property
    def traits(self) -> ModelTraits:
        """What is known about that likelihood."""
        return self.compiled.traits

    def _shown(self, columns: Mapping[str, Any]) -> dict[str, Array]:
        return {name: self.covariates[name].present(x) for name, x in columns.items()}

    @cached_property
    def _hides_symbols(self) -> bool:
        return self.trace.hides_symbols(self.kinds, self.outline)

    def calls_source(self, for_new_rows: bool) -> bool:
        """Whether no trace can give the law, so that the user's function must be called again."""
        return self._hides_symbols or (for_new_rows and self.symbolic is None)

    def distribution(
        self, params: Mapping[str, Array], covariates: Mapping[str, Any] | None
    ) -> Distribution:
        """The law at plain values. For a model that mixes rows, None stands for its own rows."""
        shown = self._shown(self.outline.covariates if covariates is None else covariates)
        trace = self.trace if covariates is None else self.symbolic
        if trace is None or self._hides_symbols:
            return self._call({name: params[name] for name in self.space.start}, shown)
        return trace.evaluated(params, shown)

    @cached_property
    def leaf_names(self) -> dict[str, str]:
        """For each parameter of the law that is simply a free parameter, the name of that."""
        return {leaf.name: name for name, leaf in direct_leaves(self.trace) if leaf.name}

    @cached_property
    def is_direct(self) -> bool:
        """Whether the free parameters are some of the law's own, as in a family or an instance."""
        uses = Counter(self.leaf_names.values())
        is_each_once = uses == Counter(list(self.space.start))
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
        """The names of the columns that some parameters' entries multiply."""
        trace = self.symbolic or self.trace
        frames = {
            name: NamedColumns(shown.names, trace.covariates[name] if self.symbolic else column)
            for name, column in self.outline.covariates.items()
            if (shown := self.covariates[name]).names
        }
        return coefficient_names(trace.law._tensors(), trace.params, frames) if frames else {}


def name_of(source: object) -> str:
    """What to call a function, a class or an object."""
    return getattr(source, "__name__", type(source).__name__)


def argument_names(source: object) -> list[str] | None:
    """The names that a model or a function takes; None if it takes any."""
    if isinstance(source, Distribution):
        return list(source._declared())
    if is_family(source):
        return list(source._declarations())
    assert callable(source)
    arguments = inspect.signature(source).parameters.values()
    return None if any(x.kind is x.VAR_KEYWORD for x in arguments) else [x.name for x in arguments]


def check_call(function: Callable[..., Any], what: str, names: Mapping[str, Any]) -> None:
    """Require that a function can be called with some names."""
    signature = inspect.signature(function)
    try:
        signature.bind(**names)
    except TypeError as error:
        raise ValueError(
            f"The {what} {name_of(function)}{signature} does not match "
            f"{', '.join(names) or 'no arguments'}: {error}. Each argument must be named in one of "
            f"{'init, fixed and covariates' if what == 'model' else 'init and fixed'}."
        ) from None


def direct_leaves(trace: Trace) -> Iterator[tuple[str, Leaf]]:
    """The fields of a law that are simply a free parameter, each after the name of that."""
    names = {x: name for name, x in trace.params.items()}
    for leaf in trace.leaves:
        if isinstance(leaf.value, Tensor) and leaf.value in names:
            yield names[leaf.value], leaf


def implied_ranges(trace: Trace, space: ParameterSpace) -> Iterator[tuple[str, Constraint]]:
    """The ranges outside which parameters would make a law invalid, where they are its fields."""
    for name, leaf in direct_leaves(trace):
        constraint, start = leaf.role.constraint, space.start[name]
        if interval := entrywise(constraint):
            if interval.integer:
                raise ValueError(
                    f"{name} must be a whole number, so it cannot be estimated. Pass it in "
                    "`fixed`, and fit once for each value worth trying."
                )
            yield name, constraint
        # Logits are tied only to identify them. A function may do that in its own way.
        elif not isinstance(entries(constraint), Satisfying):
            inside, beside = (np.asarray(constraint.contains(x)).all() for x in (start, start + 1))
            yield from [(name, constraint)] if inside and not beside else []


def presentations(
    rows: Observations, names: Mapping[str, tuple[str, ...] | None]
) -> list[dict[str, Covariate]]:
    """Ways to show the covariates: as floats, and if that fails, as what they can index with."""
    given = {name: column.dtype.kind for name, column in rows.covariates.items()}
    ways = [{name: Covariate(FLOAT, names.get(name)) for name in given}]
    if set(given.values()) - {"f"}:
        dtypes = {"b": np.dtype(bool), "f": FLOAT, "i": np.dtype(np.int64), "u": np.dtype(np.int64)}
        ways.append({name: Covariate(dtypes[x], names.get(name)) for name, x in given.items()})
    return ways
