"""Where a model indexes by covariates, as in `effects[group]`, and whether the rows allow it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from probgraph import graph, ops
from probgraph.compiler import pure
from probgraph.fitting.covariates import Covariate, CovariateSymbol, only_indexes
from probgraph.fitting.labels import AxisNames
from probgraph.fitting.tracing import Trace
from probgraph.fitting.validation import Fault, fault
from probgraph.graph import Array, Tensor, constant_op, topological_order
from probgraph.ops.indexing import Indices, Mask, as_index, getitem_op
from probgraph.runtime import compile_program

# Indexes, each with what messages call it, the size of its table, and the node that it gives.
_Indexes: TypeAlias = Iterable[tuple[str, Array, int | None, Tensor | None]]

NEGATIVE = "with a negative index"
_FROM_THE_END = (
    "That counts from the end, but -1 is also pandas' code for a missing category. Drop those "
    "rows, or give them a position of their own."
)


class Lookup(NamedTuple):
    """`table[positions]` along an axis, or along None if that is not known."""

    node: Tensor
    table: Tensor
    positions: Tensor
    axis: int | None

    @property
    def size(self) -> int | None:
        return None if self.axis is None or not self.table.shape else self.table.shape[self.axis]


class Lookups:
    """Those of a trace whose index comes from the covariates alone.

    Attributes:
        sources: For each node that is a covariate or an integer column, its name and position.
    """

    def __init__(
        self, trace: Trace, shown: Mapping[str, Covariate], columns: Mapping[str, Array]
    ) -> None:
        self._trace, self._shown = trace, shown
        self._order = order = topological_order(trace.law._tensors())
        self.sources = {x: (k, 0) for k, x in trace.covariates.items()}
        for name, x in trace.covariates.items():
            taken = x.taken if isinstance(x, CovariateSymbol) else {}
            self.sources.update({node: (name, position) for node, position in taken.items()})
        self._constants = [
            x for x in order if x.op is constant_op and trace.count in (x.shape or ())
        ]
        integers = [x for x in self._constants if x.dtype.kind == "i"]
        is_derived = False  # Whether some other constant may have been computed from a covariate.
        for name, position, values in self._integers(columns) if integers else ():
            same = [x for x in integers if np.array_equal(x.attrs["value"], values.astype(int))]
            self.sources.update(dict.fromkeys(same, (name, position)))
            is_derived |= not same
        by_row = set(graph.descendants([*self.sources, *integers * is_derived], order))
        self._moving = set(graph.descendants(trace.params.values(), order))
        by_row -= self._moving
        self._found = [x for node in order for x in _lookups(node) if x.positions in by_row]

    def __bool__(self) -> bool:
        return bool(self._found) or any(each.has_integers for each in self._shown.values())

    def _integers(self, columns: Mapping[str, Array]) -> list[tuple[str, int, Array]]:
        return [(k, *each) for k, x in columns.items() for each in self._shown[k].integers(x)]

    def _levels(self, node: Tensor) -> tuple[object, ...]:
        name, position = self.sources.get(node, (None, 0))
        return (self._shown[name].levels or {}).get(position, ()) if name else ()

    def _title(self, name: str, position: int) -> str:
        return self._shown[name].title(name, position)

    def direct(self) -> Iterator[tuple[str, int, int | None]]:
        """The name and position of each column that is itself an index, and the table's size."""
        return (
            (*self.sources[x.positions], x.size) for x in self._found if x.positions in self.sources
        )

    def require_levels_only_index(self) -> None:
        """Refuse a graph that computes with the codes of text."""
        for node in self._order:
            for each in graph.value_inputs(node)[: 1 if node.op is getitem_op else None]:
                if self._levels(each):
                    raise only_indexes(self._title(*self.sources[each]))
        if outputs := [x for x in self._trace.law._tensors() if self._levels(x)]:
            raise only_indexes(self._title(*self.sources[outputs[0]]))
        # In the matrix of a frame, text is NaN.
        frames = [(k, min(x.levels)) for k, x in self._shown.items() if x.levels and x.names]
        if frames and any(np.isnan(x.attrs["value"]).any() for x in self._constants):
            raise only_indexes(self._title(*frames[0]))

    def axis_names(self) -> AxisNames:
        """The levels, for each parameter that has an entry for each."""
        names, params = {}, {x: name for name, x in self._trace.params.items()}
        for lookup in self._found:
            if lookup.axis == 0 and len(levels := self._levels(lookup.positions)) == lookup.size:
                made_of = topological_order(
                    [lookup.table], lambda x: x.inputs * x.op.is_elementwise
                )
                alike = (x for x in made_of if x in params and x.shape == lookup.table.shape)
                names.update({params[x]: [str(level) for level in levels] for x in alike})
        return names

    def faults(
        self,
        columns: Mapping[str, Array],
        first: int = 0,
        weights: Any = None,
        are_new: bool = False,
    ) -> Iterator[Fault]:
        """The rows with weight whose index is no whole number, beyond its table, or negative."""

        def rows(
            what: str, problem: str, wrong: Array, values: Array, hint: str
        ) -> Iterator[Fault]:
            if weights is not None and len(wrong) == len(weights):
                wrong = (wrong.T & (weights > 0)).T
            return fault(what, problem, wrong, [values], first, hint)

        own = {(name, position): values for name, position, values in self._integers(columns)}
        for column, values in own.items():
            if values.dtype.kind == "f":
                wrong, hint = values != values.astype(int), "The model needs whole numbers there."
                yield from rows(self._title(*column), "that cannot index", wrong, values, hint)
        if not self._found:  # An array that is indexed before it meets a Tensor leaves no lookup.
            indexes: _Indexes = [(self._title(*each), x, None, None) for each, x in own.items()]
        elif are_new and self._trace.count is not None:  # The graph holds the rows of the fit.
            indexes = [(self._title(k, j), own[k, j], size, None) for k, j, size in self.direct()]
        else:
            indexes = self._indexes(columns, [self._title(*each) for each in own])
        for what, values, size, node in indexes:
            if size is not None:
                hint = "Positions count from 0, and each level needs an entry in `init`."
                wrong = (values >= size) | (values < -size)
                yield from rows(what, f"with an index beyond {size} entries", wrong, values, hint)
            if (wrong := values < 0).any():
                wrong &= node is None or self._where_used(node, columns, values.shape)
                yield from rows(what, NEGATIVE, wrong, values, _FROM_THE_END)

    def _where_used(
        self, node: Tensor, columns: Mapping[str, Array], shape: tuple[int, ...]
    ) -> Array:
        """The rows in which a node reaches the law, past any `where` or factor made of data."""
        after = set(graph.descendants([node], self._order))
        gates = {x: gate for x in after if (gate := self._gate(x)) is not None}
        values = self._evaluated([*dict.fromkeys(gates.values())], columns)
        used: dict[Tensor, Any] = dict.fromkeys(self._trace.law._tensors(), True)
        for each in (x for x in reversed(self._order) if x in after):
            for position, source in enumerate(each.inputs):
                is_by_row = each.op.is_elementwise and each.ndim == source.ndim == len(shape)
                passed = used.get(each, False) if is_by_row else True
                if is_by_row and each in gates and np.shape(values[gates[each]]) == shape:
                    is_otherwise = position == 2  # The last argument of `where`.
                    passed = passed & ((values[gates[each]] != 0) != is_otherwise)
                used[source] = used.get(source, False) | passed
        return np.asarray(used.get(node, True))

    def _gate(self, node: Tensor) -> Tensor | None:
        """The condition of a `where`, or a factor of a product, if no parameter moves it."""
        count = {ops.where: 1, ops.multiply: 2}.get(node.op, 0)
        return next((x for x in node.inputs[:count] if x not in self._moving), None)

    def _evaluated(self, nodes: list[Tensor], columns: Mapping[str, Array]) -> dict[Tensor, Array]:
        given = {x: np.asarray(columns[k], x.dtype) for k, x in self._trace.covariates.items()}
        if given.keys() >= set(nodes):
            return given
        with graph.scratch():
            program = compile_program(pure(list(given), nodes))
        return dict(zip(nodes, program(*given.values()), strict=True))

    def _indexes(self, columns: Mapping[str, Array], titles: list[str]) -> _Indexes:
        given = self._evaluated([x.positions for x in self._found], columns)
        for lookup in self._found:
            inputs = topological_order(
                [lookup.positions], lambda x: x.inputs * (x not in self.sources)
            )
            used = [self._title(*self.sources[x]) for x in inputs if x in self.sources]
            what = " and ".join(used or titles)
            what = what if lookup.positions in self.sources else f"The index made from {what}"
            yield what, np.atleast_1d(given[lookup.positions]), lookup.size, lookup.node


def _lookups(node: Tensor) -> Iterator[Lookup]:
    if node.op is getitem_op:
        pattern, (table, *inputs) = node.attrs["pattern"], node.inputs
        is_plain = not any(x is None or x is ... or isinstance(x, Mask) for x in pattern)
        for axis, (entry, index) in enumerate(zip(pattern, as_index(pattern, inputs), strict=True)):
            if isinstance(entry, Indices):
                yield Lookup(node, table, index, axis if is_plain else None)
