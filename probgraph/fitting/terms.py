"""The terms of a joint log-likelihood: a model on its data, a bare function, and a prior."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from probgraph import ops
from probgraph.compiler import FLOAT, Request, RowFunction, Sums, detach_constants
from probgraph.distributions import Distribution
from probgraph.fitting.evaluation import RowLikelihood, row_values
from probgraph.fitting.model import Model, implied_ranges, name_of
from probgraph.fitting.observations import Observations
from probgraph.fitting.reports import counted
from probgraph.fitting.space import ParameterSpace, entrywise
from probgraph.fitting.tracing import Trace, has_kink, thresholds
from probgraph.fitting.validation import DataSummary, representatives, summarise
from probgraph.graph import (
    Array,
    Tensor,
    compatible,
    convert_to_tensor,
    scratch,
    topological_order,
    value_inputs,
)
from probgraph.optimize import Objective
from probgraph.parameters import Constraint, Interval
from probgraph.pickling import Stored

# Enough rows for a start within a few of the whole data's standard errors, and for a picture.
SAMPLE_ROWS = 16384


@dataclass(frozen=True, eq=False)
class DataTerm(Stored):
    """A model and its data, checked against each other. It pickles if the model does."""

    model: Model
    observations: Observations
    summary: DataSummary
    seed: int = 0
    workers: int = 1

    @property
    def space(self) -> ParameterSpace:
        """The parameters that it takes."""
        return self.model.space

    @property
    def name(self) -> str:
        """That of the model."""
        return self.model.name

    @property
    def title(self) -> str:
        """That of the model."""
        return self.model.title

    @property
    def fixed(self) -> Mapping[str, Any]:
        """The values that are held for all rows."""
        return self.model.fixed

    @property
    def data_title(self) -> str:
        """Such as "70 observations (right-censored)"."""
        rows = self.observations
        traits = [f"{kind}-censored" for kind in sorted(self.summary.kinds - {"exact"})]
        traits = ["censored"] if len(traits) > 1 else traits
        traits += ["truncated"] * (rows.low is not None or rows.high is not None)
        traits += [counted(len(rows), "weighted row")] * (rows.weights is not None)
        total = counted(self.n_obs, "observation")
        return f"{total} ({', '.join(traits)})" if traits else total

    @property
    def n_obs(self) -> float:
        """The sum of the weights."""
        return self.summary.weight

    @property
    def has_kink(self) -> bool:
        """Whether the density has a corner."""
        return self.model.traits.has_kink

    @property
    def thresholds(self) -> list[str]:
        """The parameters that change the term only in jumps."""
        return self.model.traits.thresholds

    @cached_property
    def sample(self) -> Observations:
        """Some of the rows in memory; all of them if they are few, or if the model mixes them."""
        size = len(self.observations) if self.model.mixes_rows else SAMPLE_ROWS
        return self.observations.sample(size, self.seed)

    @cached_property
    def points(self) -> Array:
        """Exact, unweighted values that resemble the data."""
        return representatives(self.sample, self.summary)[0]

    def objective(self) -> RowLikelihood:
        """A new evaluator."""
        return RowLikelihood(self.model, self.observations, self.n_obs, self.workers)

    def law(self, params: Mapping[str, Array], rows: Observations | None = None) -> Distribution:
        """The law of some of its own rows; by default, of the sample."""
        rows = self.sample if rows is None else rows
        return self.model.distribution(params, None if self.model.mixes_rows else rows.covariates)

    def frequencies(self) -> Array:
        """How many times each row counts."""
        return np.asarray(self.observations.frequencies, float)

    def scores(self, z: Array) -> Array:
        """Each row's gradient, without its weight."""
        return row_values(self.model, self.observations.in_memory("scores"), z, order=1)

    def within(self, space: ParameterSpace) -> Self:
        """The same term, with the starts and the ranges that a larger space gives it."""
        return replace(self, model=self.model.changed(space=space.subspace(self.space.start)))

    def with_rows(self, rows: Observations) -> Self:
        """The same model for other rows with the same columns, which are checked."""
        return replace(self, observations=rows, summary=summarise(rows))

    def reweighted(self, weights: Array) -> Self:
        """The same rows with other frequencies."""
        return self.with_rows(replace(self.observations.in_memory("bootstrap"), weights=weights))

    def retraced(self) -> Self:
        """The term as the user's function gives it now."""
        return replace(self, model=replace(self.model))


@dataclass(frozen=True, eq=False)
class FunctionTerm(Stored):
    """A function of the parameters that returns a log-likelihood, or one for each row."""

    function: Any
    space: ParameterSpace
    fixed: Mapping[str, Any]
    weights: Array | None = field(default=None, kw_only=True)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def name(self) -> str:
        """That of the function."""
        return name_of(self.function)

    @property
    def title(self) -> str:
        """What a table calls it."""
        return "Log-likelihood function" if self.name == "<lambda>" else self.name

    @property
    def has_kink(self) -> bool:
        """Whether it declares a corner. The search finds those that it does not."""
        return False

    def _values(self, params: dict[str, Tensor]) -> Tensor:
        rule = "It must return a number, or one for each independent row"
        try:
            returned = self.function(**params, **self.fixed)
        except TypeError as error:
            error.add_note(
                f"maximize calls {self.name} once, with Tensors. Write it with operators, NumPy "
                "functions and the methods of probgraph's laws, and choose with np.where."
            )
            raise
        try:
            values = convert_to_tensor(returned)
        except (TypeError, ValueError):
            values = None
        if values is None or values.dtype == bool:
            is_law = isinstance(returned, Distribution)
            hint = ": call the law's log_prob, or pass pg.Likelihood(model, data)" * is_law
            raise TypeError(f"The function {self.name} returned {returned!r}. {rule}{hint}.")
        shape = values.shape
        if shape is None or None in shape or 0 in shape or shape[1:] not in ((), (1,)):
            raise ValueError(
                f"The function {self.name} returned an array of shape {shape}. {rule}: sum within "
                "each row, and check that no (n, 1) array has met an (n,) one."
            )
        return ops.cast(values[:, 0] if shape[1:] else values, FLOAT)

    @cached_property
    def _graph(self) -> tuple[dict[str, Tensor], Tensor]:
        with scratch(), np.errstate(all="ignore"):
            params = self.space.symbols()
            values = self._values(params)
        detach_constants([values])
        return params, values

    @cached_property
    def rows(self) -> RowFunction:
        """The compiled function."""
        params, values = self._graph
        with scratch():
            coordinates, (rows,) = self.space.in_coordinates(params, [values])
        return RowFunction(rows, coordinates, [], count=self.n_rows or 1)

    @property
    def n_rows(self) -> int | None:
        """The number of rows; None if the function returns only their sum."""
        return next(iter(self._graph[1].shape or ()), None)

    @property
    def n_obs(self) -> float:
        """The number of observations; NaN if the function returns only their sum."""
        return math.nan if self.n_rows is None else float(self.frequencies().sum())

    @cached_property
    def nodes(self) -> list[Tensor]:
        """The nodes on whose values the function depends."""
        return topological_order([self._graph[1]], value_inputs)

    @property
    def used(self) -> list[str]:
        """The parameters on which it depends."""
        return [name for name, x in self._graph[0].items() if x in set(self.nodes)]

    @cached_property
    def thresholds(self) -> list[str]:
        """The parameters that change it only in jumps."""
        return thresholds([self._graph[1]], self._graph[0])

    def objective(self) -> Objective:
        """A new evaluator. For a bare sum, its longest array stands in for the number of terms."""
        lengths = [size for node in self.nodes for size in node.shape or () if size]
        return _FunctionObjective(self, self.n_rows or max(lengths, default=1), bool(self.n_rows))

    def frequencies(self) -> Array:
        """How many times each row counts."""
        if self.n_rows is None:
            raise ValueError(
                f"The function {self.name} returns one sum, but this needs its rows. Return one "
                "term for each independent row, and give a constraint as a `prior`."
            )
        return np.ones(self.n_rows) if self.weights is None else self.weights

    def values(self, z: Array) -> Array:
        """What the function returns."""
        return self.rows.plans("exact", weighted=False).reference.row_values(z, [])

    def scores(self, z: Array) -> Array:
        """Each row's gradient."""
        return self.rows.plans("exact", weighted=False).reference.row_gradients(z, [])

    def within(self, space: ParameterSpace) -> Self:
        """The same term, with the starts and the ranges that a larger space gives it."""
        return self._changed(["_graph"], space=space.subspace(self.space.start))

    def reweighted(self, weights: Array) -> Self:
        """The same rows with other frequencies."""
        return self._changed(["_graph", "rows", "nodes", "thresholds"], weights=weights)

    def retraced(self) -> Self:
        """Itself, since the function is never called again."""
        return self

    def _changed(self, kept: list[str], **fields: Any) -> Self:
        new = replace(self, **fields)
        vars(new).update({name: getattr(self, name) for name in kept})
        return new


@dataclass(frozen=True, eq=False)
class Prior(FunctionTerm):
    """The log density of the parameter `target`. The function may be the distribution itself."""

    target: str

    @property
    def name(self) -> str:
        """The argument that it was."""
        return f"prior[{self.target!r}]"

    @property
    def title(self) -> str:
        """What a message calls it."""
        return f"The log density of {self.name}"

    @cached_property
    def _trace(self) -> Trace:
        law = self.function
        with scratch():
            params = self.space.symbols()
            if not isinstance(law, Distribution):
                law = law(**{k: x for k, x in {**params, **self.fixed}.items() if k != self.target})
        if not isinstance(law, Distribution):
            raise TypeError(f"{self.name} must return a distribution, but it returned {law!r}.")
        return Trace(law, params, {})

    @cached_property
    def _graph(self) -> tuple[dict[str, Tensor], Tensor]:
        law, params = self._trace.law, self._trace.params
        value = {**params, **self.fixed}[self.target]
        shape = tuple(value.shape or ()) if isinstance(value, Tensor) else np.shape(value)
        drawn = (*(law.batch_shape or ()), *(law.event_shape or ()))
        if len(drawn) > len(shape) or not all(
            size == 1 or compatible((size,), (own,))
            for size, own in zip(drawn[::-1], shape[::-1], strict=False)
        ):
            raise ValueError(
                f"{self.name} is a law for values of shape {drawn}, but {self.target} has shape "
                f"{shape}. Give one law for all its entries, or one for each."
            )
        with scratch(), np.errstate(all="ignore"):
            if law._has_atoms and self.target in params:
                raise ValueError(f"{self.name} must be continuous, but it is a {law._title}.")
            values = ops.cast(convert_to_tensor(ops.reduce_sum(law.log_prob(value))), FLOAT)
        detach_constants([values])
        return params, values

    @property
    def has_kink(self) -> bool:
        """Whether the density has a corner."""
        return has_kink(self._trace.law)

    def ranges(self) -> list[tuple[str, Constraint]]:
        """Where the parameters must lie for the prior to be valid and positive."""
        with scratch():
            found, support = [*implied_ranges(self._trace, self.space)], self._trace.law.support
        if self.target in self.space.start and (ends := entrywise(support)):
            low = -np.inf if isinstance(ends.low, Tensor) else ends.low
            high = np.inf if isinstance(ends.high, Tensor) else ends.high
            found.append((self.target, Interval(low, high)))
        return found

    def within(self, space: ParameterSpace) -> Self:
        """The same term, with the starts and the ranges that a larger space gives it."""
        return self._changed(["_graph", "_trace"], space=space.subspace(self.space.start))

    def objective(self) -> Objective:
        """A new evaluator. A prior adds no observations, and its information is exact."""
        return _FunctionObjective(self, 0, has_terms=True)


class _FunctionObjective(Objective):
    def __init__(self, term: FunctionTerm, weight: float, has_terms: bool) -> None:
        self._term, self.weight, self.has_terms, self._block = term, weight, has_terms, []
        if term.weights is not None:
            positions = np.flatnonzero(term.weights)
            self._block = [positions, term.weights[positions]]

    def evaluate(self, request: Request) -> Sums:
        is_sum = request.variant == "outer_product" and self._term.n_rows is None
        plans = self._term.rows.plans("exact" if is_sum else request.variant, bool(self._block))
        return plans.reference.evaluate(request, self._block)


Term: TypeAlias = DataTerm | FunctionTerm
