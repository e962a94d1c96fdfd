"""A law built from symbols: its traits, and each row's log-likelihood as a compiled graph."""

import math
import threading
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from probgraph import graph, ops
from probgraph.autodiff.reverse import differentiable_paths
from probgraph.compiler import (
    FLOAT,
    MixesRows,
    RowFunction,
    Statement,
    graph_key,
    pure,
    row_axes,
    with_columns,
)
from probgraph.distributions import Distribution
from probgraph.distributions.interval_mass import just_below
from probgraph.distributions.scipy_families.differences import differenced
from probgraph.fitting.observations import Observations
from probgraph.fitting.space import ParameterSpace
from probgraph.fitting.validation import Kind
from probgraph.graph import Array, Spec, Tensor, Value
from probgraph.parameters import Interval, Parameterized
from probgraph.parameters.fields import Leaf, Nested
from probgraph.runtime import Compiled, compile_program

# Enough for a comparison of every family, with and without censoring.
_MODELS_KEPT = 64
_CLAMPS = {"low": ops.maximum, "high": ops.minimum}


class RowGraph(NamedTuple):
    """The log-likelihood of each row of one kind.

    `places` maps the symbols of per-row inputs to the name of a field of `Observations`, or to
    "covariates" and a name.
    """

    rows: Tensor
    places: dict[Tensor, tuple[str, ...]]
    statement: Statement


@dataclass(frozen=True, eq=False)
class Trace:
    """A law whose parameters are symbols. So are its covariates, unless it is for `count` rows."""

    law: Distribution
    params: dict[str, Tensor]
    covariates: dict[str, Tensor]
    count: int | None = None

    @cached_property
    def leaves(self) -> list[Leaf]:
        return self.law._leaves()

    @cached_property
    def parts(self) -> list[tuple[str, Parameterized]]:
        """The law, and every law, bijector and network inside it, each with its name's prefix."""
        return list(self.law._parts())

    @cached_property
    def is_built_in(self) -> bool:
        """Whether the law's methods are known to depend on its fields alone, row by row."""
        is_ours = all(type(part).__module__.startswith("probgraph.") for _, part in self.parts)
        return is_ours and all(None not in _options(part) for _, part in self.parts)

    def evaluated(self, params: Mapping[str, Any], covariates: Mapping[str, Any]) -> Distribution:
        """The law at some values of the symbols. It is plain unless the parameters are Tensors."""
        known = {x: params[name] for name, x in self.params.items()}
        known |= {x: covariates[name] for name, x in self.covariates.items()}
        if any(isinstance(x, Tensor) for x in params.values()):
            known = {x: graph.convert_to_tensor(value) for x, value in known.items()}
            known = dict(zip(self._outputs, graph.substitute(self._outputs, known), strict=True))
        elif not known.keys() >= set(self._outputs):
            with np.errstate(all="ignore"):
                known = dict(zip(self._outputs, self._program(*known.values()), strict=True))
        return self.law._map(
            lambda x: known[x.value] if isinstance(x.value, Tensor) else x.value, check=True
        )

    def stacked(
        self, params: Sequence[Mapping[str, Any]], covariates: Mapping[str, Any]
    ) -> Distribution:
        """The laws at several values of the parameters, along an axis before that of the rows."""
        columns = [np.asarray(covariates[name], x.dtype) for name, x in self.covariates.items()]
        found = [self._program(*(x[name] for name in self.params), *columns) for x in params]
        known = dict(zip(self._outputs, map(np.array, zip(*found, strict=True)), strict=True))

        def stack(leaf: Leaf) -> Value:
            if not isinstance(leaf.value, Tensor):
                return leaf.value
            values = known[leaf.value]
            return np.expand_dims(values, tuple(range(1, 3 + leaf.ndims - values.ndim)))

        return self.law._map(stack)

    @cached_property
    def _outputs(self) -> list[Tensor]:
        return self.law._tensors()

    @cached_property
    def _program(self) -> Compiled:
        with graph.scratch():
            inputs = [*self.params.values(), *self.covariates.values()]
            return compile_program(pure(inputs, self._outputs))

    def hides_symbols(self, kinds: Iterable[Kind], outline: Observations) -> bool:
        """Whether the law reaches a symbol other than through its fields, as by a closure."""
        if self.is_built_in:
            return False
        rows, fields = [self.row_graph(kind, outline).rows for kind in kinds], set(self._outputs)
        reached = set(graph.topological_order(rows, lambda x: () if x in fields else x.inputs))
        return not (reached - fields).isdisjoint([*self.params.values(), *self.covariates.values()])

    def moving_ends(self) -> dict[str, Tensor]:
        """Those ends of the support, "low" and "high", that depend on the free parameters."""
        with graph.scratch(), np.errstate(all="ignore"):
            support = self.law.support
        ends = {"low": support.low, "high": support.high} if isinstance(support, Interval) else {}
        return self.moving(ends)

    def moving(self, values: Mapping[Any, Value]) -> dict[Any, Tensor]:
        """Those of some values that depend on the free parameters."""
        symbolic = {key: value for key, value in values.items() if isinstance(value, Tensor)}
        moving = graph.descendants(self.params.values(), graph.topological_order(symbolic.values()))
        return {key: value for key, value in symbolic.items() if value in moving}

    def row_graph(self, kind: Kind, outline: Observations) -> RowGraph:
        """The graph for one kind of row, given observations that show which columns there are."""
        law = self.law
        places: dict[Tensor, tuple[str, ...]]
        places = {x: ("covariates", name) for name, x in self.covariates.items()}

        def column(name: str) -> Any:
            given = getattr(outline, name)
            if given is None or not given.ndim:
                return given
            new = graph.symbol(Spec(FLOAT, (self.count, *given.shape[1:])), name)
            places[new] = (name,)
            return new

        def value(lower: Any, upper: Any, low: Any, high: Any) -> Tensor:
            if kind == "exact":
                rows = law.log_prob(x)
            else:
                if low is not None:
                    lower = ops.where(lower < low, just_below(law, low), lower)
                upper = upper if high is None else ops.minimum(upper, high)
                rows = law._log_interval_mass(lower, upper)
            if low is not None or high is not None:
                rows = rows - law._log_window_mass(low, high)
            return graph.convert_to_tensor(rows)

        with graph.scratch(), np.errstate(all="ignore"):
            low, high = column("low"), column("high")
            x = -math.inf if kind == "left" else column("lower")
            top = math.inf if kind in ("exact", "right") else column("upper")
            limits: list[Any] = [x, top, low, high]
            rows, stated = value(*limits), law._tensors()
            # Where a moving end passes a censoring or truncation limit, there is a kink.
            ends, clamps = {} if law._has_atoms else self.moving_ends(), list[Tensor]()
            for index, side in enumerate(["low", "high"] * 2):
                is_limit = isinstance(limits[index], Tensor | np.ndarray | np.generic)
                if side in ends and is_limit and (index or kind != "exact"):
                    limits[index] = _CLAMPS[side](limits[index], ends[side])
                    clamps.append(limits[index])
            statement = Statement(value(*limits) if clamps else rows, [*stated, *clamps])
        if not self.is_built_in:
            statement = statement._replace(stated=[statement.rows, *stated])
        return RowGraph(rows, places, statement)

    def mixing(self, kinds: Iterable[Kind], outline: Observations) -> str | None:
        """Why the rows may not be split, merged and sampled; None if they may."""
        is_aligned = self.law.batch_shape in ((), (1,), (None,))
        try:
            if not self.is_built_in:
                graphs = [self.row_graph(kind, outline) for kind in kinds]
                is_aligned &= all(row_axes([x.rows], x.places).get(x.rows) == -1 for x in graphs)
            elif self.covariates:
                leaves = [(x.value, x.ndims) for x in self.leaves if isinstance(x.value, Tensor)]
                axes = row_axes([value for value, _ in leaves], self.covariates.values())
                is_aligned &= all(axes[x] == -1 - ndims for x, ndims in leaves if x in axes)
        except MixesRows as error:
            return str(error)
        return None if is_aligned else "the law is built for a fixed number of rows"

    def for_any_rows(self) -> tuple["Trace", dict[str, Array]]:
        """A trace for `count` rows with covariates in place of its arrays, and their values.

        Raises MixesRows, and the result may still mix them.
        """
        assert self.count is not None
        with graph.scratch():
            given = [graph.convert_to_tensor(leaf.value) for leaf in self.leaves]
            found, columns = with_columns(given, self.count)
            triples = zip(self.leaves, given, found, strict=True)
            values = (x.value if old is new else new for x, old, new in triples)
            law = self.law._map(lambda _: next(values))
        names = {x: f"array {number}" for number, x in enumerate(columns)}
        trace = Trace(law, self.params, {name: x for x, name in names.items()})
        return trace, {names[x]: values for x, values in columns.items()}

    def fingerprint(self, kinds: frozenset[Kind], outline: Observations) -> Hashable | None:
        """Equal for traces that compile to the same code; None if the code should not be kept."""
        inputs = [*self.params.values(), *self.covariates.values()]
        key: list[object] = [self.count, *self.params, *self.covariates]
        key += [outline.lower.shape[1:], outline.upper is None]
        key += [x if x is None or not x.ndim else "rows" for x in (outline.low, outline.high)]
        key += [(prefix, type(part), tuple(_options(part))) for prefix, part in self.parts]
        key += [(leaf.name, id(leaf.role)) for leaf in self.leaves]
        with graph.scratch():
            outputs = [graph.convert_to_tensor(leaf.value) for leaf in self.leaves]
        if not self.is_built_in:
            graphs = [self.row_graph(kind, outline) for kind in sorted(kinds)]
            key += [kinds]
            inputs += [each for x in graphs for each in x.places]
            outputs += [x.rows for x in graphs]
        code = graph_key(outputs, inputs)
        return None if code is None else (*key, code)


def _options(part: Parameterized) -> list[Hashable]:
    """The fields that are neither numbers nor parts, with None for any that is opaque."""
    values = [vars(part)[name] for name, role in part._roles.items() if isinstance(role, Nested)]
    flat = [x for value in values for x in (value if isinstance(value, tuple) else [value])]
    plain = [x for x in flat if not isinstance(x, Parameterized)]
    return [(x,) if isinstance(x, int | float | str | None) else None for x in plain]


def has_kink(law: Distribution) -> bool:
    """Whether some part of a law declares a corner in its density."""
    with graph.scratch():
        return any(getattr(part, "_kink", None) is not None for _, part in law._parts())


def thresholds(outputs: Sequence[Tensor], params: Mapping[str, Tensor]) -> list[str]:
    """The parameters that change some outputs, but only in jumps, as through comparisons."""
    used = set(graph.topological_order(outputs, graph.value_inputs))
    moved = {k: differentiable_paths(outputs, [x])[1] for k, x in params.items() if x in used}
    return [name for name, nodes in moved.items() if nodes.isdisjoint(outputs)]


class ModelTraits:
    """What the traits and the graph of a traced law say about its likelihood.

    Attributes:
        moving_ends: Which of "low" and "high", the support's ends, depend on the parameters.
        end_movers: For each of those ends, the parameters on which it depends.
        moving_leaves: The names of the law's parameters that do.
        extra_components: The number of components that its mixtures add.
        has_knots: Whether a bijector, such as a spline, gives the density corners.
        has_caveats: Whether some part knows of ways in which its fit can mislead.
        differenced: The families that the rows compiled so far differentiate numerically.
    """

    def __init__(self, trace: Trace) -> None:
        law, parts = trace.law, [part for _, part in trace.parts]
        laws = [part for part in parts if isinstance(part, Distribution)]
        ends = {side: set(graph.topological_order([x])) for side, x in trace.moving_ends().items()}
        self.end_movers = {
            side: [name for name, x in trace.params.items() if x in nodes]
            for side, nodes in ends.items()
        }
        self.moving_ends, self.has_kink = tuple(ends), has_kink(law)
        self.moving_leaves = set(trace.moving({leaf.name: leaf.value for leaf in trace.leaves}))
        self.thresholds = thresholds(law._tensors(), trace.params)
        self.is_network = any(part.traits.is_network for part in parts)
        # A subclass may have changed the formulas, so it must make this claim for itself.
        self.single_peak = law.traits.single_peak and "traits" in vars(type(law))
        with graph.scratch():
            self.has_knots = any(getattr(part, "_corners", list)() for part in parts)
            self.extra_components = sum(each._extra_components for each in laws)
        is_irregular = any(x.traits._has_thresholds for x in laws)
        self.has_caveats = is_irregular or bool(self.extra_components)
        self.differenced = set[str]()


class CompiledModel:
    """A trace's traits, and the functions of its rows that have been needed so far."""

    def __init__(self, trace: Trace, space: ParameterSpace, outline: Observations) -> None:
        self._trace, self._space, self._outline = trace, space, outline.outline()
        self._functions: dict[Kind, tuple[RowFunction, list[tuple[str, ...]]]] = {}
        self.traits = ModelTraits(trace)

    def rows(self, kind: Kind) -> tuple[RowFunction, list[tuple[str, ...]]]:
        """The log-likelihood of one kind of row, and the place of each of its columns."""
        if kind not in self._functions:
            trace = self._trace
            rows, places, (kinked, stated, _) = trace.row_graph(kind, self._outline)
            self.traits.differenced.update(differenced([rows], trace.params.values()))
            bounded = [x for x in trace.params.values() if x in set(trace.law._tensors())]
            with graph.scratch():
                outputs = [rows, kinked, *stated, *bounded]
                coordinates, outputs = self._space.in_coordinates(trace.params, outputs)
            used, split = set(graph.topological_order(outputs[:2])), 2 + len(stated)
            statement = Statement(outputs[1], outputs[2:split], outputs[split:])
            columns = [x for x, place in places.items() if x in used or place == ("lower",)]
            columns = columns or [next(reversed(places))]  # Some column must count the rows.
            function = RowFunction(outputs[0], coordinates, columns, statement, trace.count)
            self._functions[kind] = function, [places[each] for each in columns]
        return self._functions[kind]


_kept: dict[Hashable, CompiledModel] = {}
_lock = threading.Lock()


def compiled(
    trace: Trace, space: ParameterSpace, kinds: frozenset[Kind], outline: Observations
) -> CompiledModel:
    """A trace's compiled form, which is that of an earlier fit if it had the same graph."""
    fingerprint = trace.fingerprint(kinds, outline)
    key = fingerprint, *(slot.tie for slot in space.slots.values())
    with _lock:
        model = _kept.pop(key, None) or CompiledModel(trace, space, outline)
        if fingerprint is not None:
            _kept[key] = model
        if len(_kept) > _MODELS_KEPT:
            del _kept[next(iter(_kept))]
    for kind in kinds:
        model.rows(kind)
    return model
