"""A function of each row, and the plans that sum it, each compiled when it is first needed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from probgraph import ops
from probgraph.compiler.reference import ReferencePlan
from probgraph.compiler.scalarize import CannotScalarize
from probgraph.compiler.specialised import SpecialisedPlan
from probgraph.compiler.summand import FLOAT, Summand, Variant
from probgraph.graph import Spec, Tensor, Value, rebuilt, scratch, symbol, topological_order


class RowFunction:
    """Each row's value, as a graph of the coordinates' symbols and of the `columns`.

    `barrier` is each row's log barrier. `count` is None if the rows are independent. Otherwise it
    is their number, and a block holds them all; a weighted one ends with the positions of those
    to sum, and their weights.
    """

    def __init__(
        self,
        rows: Tensor,
        coordinates: Sequence[Tensor],
        columns: Sequence[Tensor],
        barrier: Value = 0.0,
        count: int | None = None,
    ) -> None:
        self.rows, self.coordinates, self.columns = rows, coordinates, columns
        self._barrier, self.count = barrier, count
        self._plans: dict[tuple[Variant, bool], Plans] = {}

    def plans(self, variant: Variant, weighted: bool) -> Plans:
        """The plans for one variant. A weighted block has the weights as its last column."""
        if (variant, weighted) not in self._plans:
            with scratch():
                summand = self._summand(variant, weighted)
            self._plans[variant, weighted] = Plans(summand, is_separable=self.count is None)
        return self._plans[variant, weighted]

    def _summand(self, variant: Variant, weighted: bool) -> Summand:
        rows, columns = self.rows, list(self.columns)
        smoothing = symbol(Spec(FLOAT, ()), "smoothing")
        if variant == "outer_product":
            rows = ops.square(rows - ops.stop_gradient(rows)) / -2
        elif variant == "smoothed":
            rows = _smoothed(rows, smoothing) + smoothing * self._barrier
        if not weighted:
            return Summand(rows, self.coordinates, smoothing, columns, None)
        if self.count is not None:
            columns.append(symbol(Spec(np.dtype(np.intp), (None,)), "positions"))
            rows = ops.broadcast_to(rows, [self.count])[columns[-1]]
        weights = symbol(Spec(FLOAT, (None,)), "weights")
        return Summand(rows, self.coordinates, smoothing, [*columns, weights], weights)


def _smoothed(output: Tensor, radius: Tensor) -> Tensor:
    """The graph with sqrt(x^2 + radius^2) in place of each |x|."""
    new: dict[Tensor, Tensor] = {}
    for node in topological_order([output], lambda node: node.inputs):
        inputs = [new[each] for each in node.inputs]
        if node.op is ops.abs and node.dtype == FLOAT:
            new[node] = ops.sqrt(ops.square(inputs[0]) + ops.square(radius))
        else:
            new[node] = rebuilt(node, inputs) if inputs else node
    return new[output]


class Plans:
    """The two ways to sum a summand. The reference plan always serves, and is the other's check."""

    def __init__(self, summand: Summand, is_separable: bool) -> None:
        self._summand, self.is_separable = summand, is_separable
        self.reference = ReferencePlan(summand)

    @cached_property
    def specialised(self) -> SpecialisedPlan | None:
        """The fast plan, if the summand has one."""
        if not self.is_separable or self._summand.checks:
            return None
        try:
            return SpecialisedPlan(self._summand)
        except CannotScalarize:
            return None
