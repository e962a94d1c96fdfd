"""A function of each row, and the plans that sum it, each compiled when it is first needed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np

from probgraph import graph, ops
from probgraph.compiler.layered import LayeredPlan, has_wide_sum
from probgraph.compiler.reference import ReferencePlan
from probgraph.compiler.smoothing import Statement, Surfaces
from probgraph.compiler.specialised import SpecialisedPlan
from probgraph.compiler.summand import FLOAT, NoPlan, Summand, Variant
from probgraph.graph import Spec, Tensor
from probgraph.special.definition import equivalent

_Plan = TypeVar("_Plan")
# The packages whose kernels are no special functions.
_PLAIN_KERNELS = "numpy", "probgraph.ops", "probgraph.graph"


@dataclass(eq=False)
class RowFunction:
    """Each row's value, as a graph of the coordinates' symbols and of the `columns`.

    `count` is None if the rows are independent. Otherwise it is their number, and a block holds
    them all; a weighted one ends with the positions of those to sum, and their weights.
    """

    rows: Tensor
    coordinates: Sequence[Tensor]
    columns: Sequence[Tensor]
    statement: Statement
    count: int | None = None
    _plans: dict[tuple[Variant, bool], Plans] = field(default_factory=dict)

    @cached_property
    def surfaces(self) -> Surfaces:
        return Surfaces(self.statement, self.coordinates)

    @cached_property
    def is_costly(self) -> bool:
        """Whether each pass takes a special function of every row, even with cheap expansions."""

        def inputs(node: Tensor) -> tuple[Tensor, ...]:
            return node.inputs[1:] if node.op is equivalent else node.inputs

        order = graph.topological_order([self.rows], inputs)
        by_row, moving = (graph.descendants(x, order) for x in (self.columns, self.coordinates))
        kernels = (node.op.kernel for node in by_row & moving if not node.op.expansion_rule)
        modules = (getattr(each, "__module__", "numpy") for each in kernels)
        return not all(each.startswith(_PLAIN_KERNELS) for each in modules)

    def plans(self, variant: Variant, weighted: bool) -> Plans:
        """The plans for one variant. A weighted block has the weights as its last column."""
        if variant == "barrier" and not self.surfaces.edges:
            variant = "exact"
        if (variant, weighted) not in self._plans:
            with graph.scratch():
                summand = self._summand(variant, weighted)
            self._plans[variant, weighted] = Plans(summand, is_separable=self.count is None)
        return self._plans[variant, weighted]

    def _summand(self, variant: Variant, weighted: bool) -> Summand:
        rows, columns = self.rows, list(self.columns)
        smoothing = graph.symbol(Spec(FLOAT, ()), "smoothing")
        if variant == "outer_product":
            rows = ops.square(rows - ops.stop_gradient(rows)) / -2
        elif variant != "exact":
            rows = self.surfaces.with_barrier(smoothing, variant == "smoothed")
        if weighted and self.count is not None:
            columns.append(graph.symbol(Spec(np.dtype(np.intp), (None,)), "positions"))
            rows = ops.broadcast_to(rows, [self.count])[columns[-1]]
        columns += [graph.symbol(Spec(FLOAT, (None,)), "weights")] if weighted else []
        return Summand(rows, (*self.coordinates, smoothing), columns, weighted)


class Plans:
    """The ways to sum a summand. The reference plan always serves, and is the others' check."""

    def __init__(self, summand: Summand, is_separable: bool) -> None:
        self.summand, self.is_separable = summand, is_separable
        self.reference = ReferencePlan(summand)
        self._obstacles: dict[str, None] = {}

    @cached_property
    def specialised(self) -> SpecialisedPlan | None:
        return self._attempted(SpecialisedPlan)

    @cached_property
    def quickest(self) -> SpecialisedPlan | LayeredPlan | None:
        """The plan that gives the Hessian in one pass over blocks of rows, if there is one."""
        is_layered = self.is_separable and (has_wide_sum(self.summand) or not self.specialised)
        return (self._attempted(LayeredPlan) if is_layered else None) or self.specialised

    @property
    def obstacle(self) -> str | None:
        """Why the reference plan must serve, if it must."""
        return None if self.quickest else "; ".join(self._obstacles) or "it mixes rows"

    def _attempted(self, plan: Callable[[Summand], _Plan]) -> _Plan | None:
        try:
            return plan(self.summand) if self.is_separable else None
        except NoPlan as error:
            self._obstacles[str(error)] = None
            return None
