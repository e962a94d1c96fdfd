"""The terms of a joint log-likelihood: a model on its data, a bare function, and a prior."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, TypeAlias

import numpy as np

from probgraph import graph, native, ops
from probgraph.compiler import (
    BLOCK_ROWS,
    FLOAT,
    BlockSum,
    Mapper,
    MixesRows,
    Request,
    RowFunction,
    Statement,
    Sums,
    block_sums,
    detach_constants,
    row_axes,
    total,
    with_columns,
)
from probgraph.compiler.assembly import LARGEST_DENSE, by_products
from probgraph.compiler.blocks import Workload
from probgraph.distributions import Distribution
from probgraph.distributions.scipy_families import adopted
from probgraph.distributions.scipy_families.differences import differenced
from probgraph.fitting.arguments import name_of
from probgraph.fitting.effects.base import Effects, Marginal
from probgraph.fitting.evaluation import SOME_PASSES, RowBlock, RowLikelihood, row_scores
from probgraph.fitting.model import TRACES, Model, changed, implied_ranges
from probgraph.fitting.observations import Observations
from probgraph.fitting.reading import RowIndex
from probgraph.fitting.reports import counted
from probgraph.fitting.space import ParameterSpace, entrywise
from probgraph.fitting.tracing import ModelTraits, Trace, has_kink, thresholds
from probgraph.fitting.validation import DataSummary, representatives, summarise
from probgraph.graph import Array, Tensor, Value
from probgraph.ops.reductions import sum_op
from probgraph.optimize import Objective
from probgraph.parameters import Constraint, Interval
from probgraph.pickling import Stored

# Enough rows for a start within a few of the whole data's standard errors, and for a picture.
SAMPLE_ROWS = 16384
# A bare function is compiled anew for each fit, which fewer rows than this do not repay.
_ROWS_WORTH_COMPILING = BLOCK_ROWS // 2


@dataclass(frozen=True, eq=False)
class DataTerm(Stored):
    """A model and its data, checked against each other. It pickles if the model does."""

    model: Model
    observations: Observations
    summary: DataSummary
    seed: int = 0
    workers: int = 1
    doubts: tuple[str, ...] = ()  # What the input may have meant, other than what was fitted.
    index: RowIndex | None = None
    kept: Array | None = None  # Which of the rows that were given these are, if some were dropped.
    baseline: "DataTerm | None" = None  # Of a regression: the fit that gives its start.
    effects: Effects | None = None  # What is integrated out.

    @property
    def space(self) -> ParameterSpace:
        return self.model.space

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
        return self.summary.weight

    @property
    def n_dropped(self) -> int:
        return 0 if self.kept is None else int(np.count_nonzero(~self.kept))

    @property
    def traits(self) -> ModelTraits:
        return self.model.traits

    @cached_property
    def sample(self) -> Observations:
        """Some of the rows in memory; all of them if they are few, or if the model mixes them."""
        size = len(self.observations) if self.model.mixes_rows else SAMPLE_ROWS
        return self.observations.sample(size, self.seed)

    @cached_property
    def points(self) -> Array:
        return representatives(self.sample, self.summary)[0]

    @property
    def row_functions(self) -> list[RowFunction]:
        return [self.model.compiled.rows(kind)[0] for kind in self.model.kinds]

    def objective(self) -> Objective:
        return Marginal(self, self.effects) if self.effects else self.conditional()

    def conditional(self) -> RowLikelihood:
        """The likelihood given any effects."""
        term = self.separated
        return RowLikelihood(term.model, term.observations, self.n_obs, self.workers)

    @property
    def separated(self) -> Self:
        """The same likelihood, in independent rows if the arrays in the model allow that."""
        if not self.model.mixes_rows or isinstance(self.model.separated, str):
            return self
        model, columns = self.model.separated
        return replace(
            self, model=model, observations=replace(self.observations, covariates=columns)
        )

    @property
    def obstacle(self) -> str | None:
        """Why its Hessian takes a pass over the rows for each parameter, if it does."""
        if self.model.mixes_rows and isinstance(self.model.separated, str):
            return self.model.separated
        is_weighted = self.observations.weights is not None
        plans = (each.plans("exact", is_weighted) for each in self.separated.row_functions)
        return next(filter(None, (each.obstacle for each in plans)), None)

    def law(self, params: Mapping[str, Array], rows: Observations | None = None) -> Distribution:
        """The law of some of its own rows; by default, of the sample."""
        rows = self.sample if rows is None else rows
        return self.model.distribution(params, None if self.model.mixes_rows else rows.covariates)

    def frequencies(self) -> Array:
        return np.asarray(self.observations.frequencies, float)

    def scores(self, z: Array) -> Iterator[RowBlock]:
        """Each row's gradient, without its weight."""
        return row_scores(self.model, self.observations.in_memory("scores"), z)

    def within(self, space: ParameterSpace) -> Self:
        """The same term, with the starts and the ranges that a larger space gives it."""
        own = space.subspace(self.space.start)
        return replace(self, model=changed(self.model, TRACES, space=own))

    def with_rows(self, rows: Observations) -> Self:
        """The same model for other rows with the same columns, which are checked."""
        return replace(self, observations=rows, summary=summarise(rows))

    def reweighted(self, weights: Array) -> Self:
        return self.with_rows(replace(self.observations.in_memory("bootstrap"), weights=weights))


@dataclass(frozen=True, eq=False)
class FunctionTerm(Stored):
    """A function of the parameters that returns a log-likelihood, or one for each row.

    Given a `target`, it is the prior of that parameter: a law, or a function that returns one.
    """

    source: Any
    space: ParameterSpace
    fixed: Mapping[str, Any]
    target: str | None = None
    weights: Array | None = None

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def name(self) -> str:
        return f"prior[{self.target!r}]" if self.target else name_of(self.source)

    @cached_property
    def traits(self) -> "_TracedFunction":
        return _TracedFunction(self)

    @cached_property
    def rows(self) -> RowFunction:
        with graph.scratch():
            coordinates, rows = self.space.in_coordinates(self.traits.params, [self.traits.values])
        statement = Statement(rows[0], rows)
        return RowFunction(rows[0], coordinates, [], statement, self.traits.n_rows or 1)

    @property
    def row_functions(self) -> list[RowFunction]:
        return [self.rows]

    @cached_property
    def separated(self) -> tuple[RowFunction, list[Array]] | str:
        """Its rows as a function of the arrays in it, and those; or why it has no such form."""
        rows = self.rows.rows
        rows = rows.inputs[0] if rows.op is sum_op and not rows.shape else rows
        match rows.shape:
            case (int(count),) if count >= _ROWS_WORTH_COMPILING:
                try:
                    with graph.scratch():
                        (rows,), columns = with_columns([rows], count)
                    if row_axes([rows], columns).get(rows) == -1:
                        statement = Statement(rows, [rows])
                        function = RowFunction(rows, self.rows.coordinates, [*columns], statement)
                        return function, list(columns.values())
                except MixesRows as error:
                    return str(error)
        return (
            f"it returns neither {_ROWS_WORTH_COMPILING:,} or more rows of data nor just their sum"
        )

    @property
    def obstacle(self) -> str | None:
        """Why its Hessian takes a pass over the rows for each parameter, if it does."""
        if isinstance(self.separated, str):
            return self.separated
        return self.separated[0].plans("exact", self.weights is not None).obstacle

    @property
    def n_obs(self) -> float:
        return float(self.frequencies().sum()) if self.traits.n_rows else math.nan

    def objective(self) -> Objective:
        return _FunctionObjective(self)

    def frequencies(self) -> Array:
        if not self.traits.n_rows:
            raise ValueError(
                f"The function {self.name} returns one sum, but this needs its rows. Return one "
                "term for each independent row, and give a constraint as a `prior`."
            )
        return np.ones(self.traits.n_rows) if self.weights is None else self.weights

    def values(self, z: Array) -> Array:
        return self.rows.plans("exact", weighted=False).reference.row_values(z, [])

    def scores(self, z: Array) -> Iterator[RowBlock]:
        plan = self.rows.plans("exact", weighted=False).reference
        yield np.arange(len(self.frequencies())), plan.row_gradients(z, [])

    def within(self, space: ParameterSpace) -> Self:
        return changed(self, ["traits"], space=space.subspace(self.space.start))

    def reweighted(self, weights: Array) -> Self:
        return changed(self, ["traits", "rows", "separated"], weights=weights)


class _TracedFunction:
    """A function's `values` as a graph of `params`, and what can be read off it."""

    def __init__(self, term: FunctionTerm) -> None:
        self.has_kink, self.ranges = False, list[tuple[str, Constraint]]()
        self.independent: slice | None = None  # The coordinates, if a prior is a sum over them.
        with graph.scratch(), np.errstate(all="ignore"):
            self.params = term.space.symbols()
            values = self._log_prior(term, term.target) if term.target else self._returned(term)
            self.values: Tensor = ops.cast(graph.convert_to_tensor(values), FLOAT)
        detach_constants([self.values])
        nodes = set(graph.topological_order([self.values], graph.value_inputs))
        self.used = [name for name, x in self.params.items() if x in nodes]
        self.thresholds = [x for x in thresholds([self.values], self.params) if x != term.target]
        self.differenced = set(differenced([self.values], self.params.values()))
        self.n_rows = next(iter(self.values.shape or ()), None)
        self.longest = max((size or 1 for x in nodes for size in x.shape or ()), default=1)

    def _returned(self, term: FunctionTerm) -> Tensor:
        returned, values = term.source(**self.params, **term.fixed), None
        rule = "It must return a number, or one for each independent row"
        with suppress(TypeError, ValueError):
            values = graph.convert_to_tensor(returned)
        if values is None or values.dtype == bool:
            is_law = isinstance(returned, Distribution)
            hint = ": call the law's log_prob, or pass pg.Likelihood(model, data)" * is_law
            raise TypeError(f"The function {term.name} returned {returned!r}. {rule}{hint}.")
        shape = values.shape
        if shape is None or None in shape or 0 in shape or shape[1:] not in ((), (1,)):
            raise ValueError(
                f"The function {term.name} returned an array of shape {shape}. {rule}: sum within "
                "each row, and check that no (n, 1) array has met an (n,) one."
            )
        return values[:, 0] if shape[1:] else values

    def _log_prior(self, term: FunctionTerm, target: str) -> Value:
        others = {**self.params, **term.fixed}
        value, law = graph.convert_to_tensor(others.pop(target)), term.source
        law = law if isinstance(law, Distribution) else adopted(law(**others))
        if not isinstance(law, Distribution) or (law._has_atoms and target in self.params):
            raise TypeError(f"{term.name} must be a continuous distribution, but it is {law!r}.")
        shape, drawn = value.shape or (), (*(law.batch_shape or ()), *(law.event_shape or ()))
        pairs = zip(drawn[::-1], shape[::-1], strict=False)
        if len(drawn) > len(shape) or any(size not in (1, None, own) for size, own in pairs):
            raise ValueError(
                f"{term.name} is a law for values of shape {drawn}, but {target} has shape "
                f"{shape}. Give one law for all its entries, or one for each."
            )
        self.has_kink = has_kink(law)
        if (slot := term.space.slots.get(target)) and not slot.tie and law.event_shape == ():
            self.independent = slot.span
        self.ranges += implied_ranges(Trace(law, self.params, {}), term.space)
        if target in self.params and (ends := entrywise(law.support)):
            low = -np.inf if isinstance(ends.low, Tensor) else ends.low
            high = np.inf if isinstance(ends.high, Tensor) else ends.high
            self.ranges.append((target, Interval(low, high)))
        return ops.reduce_sum(law.log_prob(value))


class _FunctionObjective(Objective):
    def __init__(self, term: FunctionTerm) -> None:
        self._term, self._block = term, []
        if term.weights is not None:
            self._block = [np.flatnonzero(term.weights), term.weights[term.weights > 0]]
        # A prior adds no observations. For a bare sum, its longest array stands in for them.
        self.weight = 0 if term.target else term.traits.n_rows or term.traits.longest
        self.has_terms = bool(term.target or term.traits.n_rows)

    @cached_property
    def _blocks(self) -> list[BlockSum]:
        """Its rows as those of data are summed, if they have a specialised plan."""
        term = self._term
        if term.obstacle or isinstance(term.separated, str):
            return []
        function, columns = term.separated
        if self._block:
            columns = [*(each[self._block[0]] for each in columns), self._block[1]]
        workload = Workload(SOME_PASSES, set())
        return block_sums(function, "exact", columns, lambda: columns, Mapper(1), workload)

    def evaluate(self, request: Request) -> Sums:
        if request.variant == "exact" and self._blocks:
            return total([each.evaluate(request) for each in self._blocks])
        is_exact = request.variant == "outer_product" and self._term.target
        plans = self._term.rows.plans("exact" if is_exact else request.variant, bool(self._block))
        evaluate = partial(native.searching()(plans.reference.evaluate), block=self._block)
        if (span := self._term.traits.independent) and span.stop - span.start > LARGEST_DENSE:
            return by_products(evaluate, request, np.arange(span.start, span.stop))
        return evaluate(request)


Term: TypeAlias = DataTerm | FunctionTerm
