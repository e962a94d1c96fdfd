"""The compiled forms of one model, kept between fits."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from probgraph import ops
from probgraph.autodiff.reverse import differentiable_paths
from probgraph.distributions import Distribution
from probgraph.fitting.data.observations import Observations
from probgraph.fitting.data.survey import Kind
from probgraph.fitting.likelihood.plain import PlainPlan, Summand
from probgraph.fitting.likelihood.tracing import (
    FLOAT,
    Term,
    Trace,
    fingerprint,
    moving_ends,
    trace_term,
)
from probgraph.fitting.likelihood.tuned import TunedPlan
from probgraph.fitting.likelihood.unrolling import CannotUnroll
from probgraph.graph import Spec, Tensor, rebuilt, scratch, symbol, topological_order, value_inputs
from probgraph.parameters import Parameterized

# "softened" rounds off the corner of |z| and holds the data away from the support's moving ends.
# "scores" has, as its Hessian, the sum of the outer products of the rows' gradients.
Variant: TypeAlias = Literal["likelihood", "softened", "scores"]

_MODELS_KEPT = 64


class Plans:
    """The ways to sum one variant of one term.

    Attributes:
        places: Where in `Observations` each column of a block comes from. For a model that mixes
            rows, a block holds all of them, and then the positions and weights of those to sum.
    """

    def __init__(self, traced: Trace, term: Term, variant: Variant, weighted: bool) -> None:
        with scratch():
            softness = symbol(Spec(FLOAT, ()), "softness")
            rows = _varied(term, variant, softness)
            used = set(topological_order([rows]))
            own = [x for x, place in term.columns.items() if x in used or place == ("lower",)]
            columns = own or [next(reversed(term.columns))]
            self.places = [term.columns[each] for each in columns]
            if traced.rows is not None:
                columns.append(symbol(Spec(np.dtype(np.intp), (None,)), "positions"))
                rows = ops.broadcast_to(rows, [traced.rows])[columns[-1]]
            weights = symbol(Spec(FLOAT, (None,)), "weights") if weighted else None
            columns += [] if weights is None else [weights]
            self.summand = Summand(rows, traced.coordinates, softness, columns, weights)
        self.plain = PlainPlan(self.summand)
        self._may_tune = traced.rows is None and not self.summand.checks

    @cached_property
    def tuned(self) -> TunedPlan | None:
        """The fast form, if the model has one."""
        try:
            return TunedPlan(self.summand) if self._may_tune else None
        except CannotUnroll:
            return None


def _varied(term: Term, variant: Variant, softness: Tensor) -> Tensor:
    if variant == "likelihood":
        return term.rows
    if variant == "scores":
        return ops.square(term.rows - ops.stop_gradient(term.rows)) / 2
    new: dict[Tensor, Tensor] = {}
    for node in topological_order([term.rows], lambda node: node.inputs):
        inputs = [new[each] for each in node.inputs]
        if node.op is ops.abs and node.dtype == FLOAT:
            new[node] = ops.sqrt(ops.square(inputs[0]) + ops.square(softness))
        else:
            new[node] = rebuilt(node, inputs) if inputs else node
    return new[term.rows] + softness * term.gap


class Formulas:
    """A traced model, with the plans that have been needed so far."""

    def __init__(self, traced: Trace, outline: Observations) -> None:
        self.traced = traced
        self._outline = outline.with_columns(lambda column: np.empty((0, *column.shape[1:])))
        self._terms: dict[Kind, Term] = {}
        self._plans: dict[tuple[Kind, Variant, bool], Plans] = {}

    @cached_property
    def moving_ends(self) -> dict[str, Tensor]:
        """Those ends of the support, "low" and "high", that depend on the free parameters."""
        return moving_ends(self.traced)

    @cached_property
    def parts(self) -> list[Parameterized]:
        """The traced law, and every law, bijector and network inside it."""
        with scratch():
            return [part for _, part in self.traced.law._parts()]

    @cached_property
    def has_kink(self) -> bool:
        """Whether some part of the law declares a corner in its density."""
        with scratch():
            return any(getattr(part, "_kink", None) is not None for part in self.parts)

    @cached_property
    def has_caveats(self) -> bool:
        """Whether some part of the law knows of ways in which its fit can mislead."""
        laws = [part for part in self.parts if isinstance(part, Distribution)]
        return any(law._irregular_below or law._defines("_collapse") for law in laws)

    @cached_property
    def thresholds(self) -> list[int]:
        """The slots whose parameters change the law, but only in jumps, as through comparisons."""
        values = self.traced.law._tensors()
        used = set(topological_order(values, value_inputs))
        return [
            index
            for index, x in enumerate(self.traced.coordinates)
            if x in used and differentiable_paths(values, [x])[1].isdisjoint(values)
        ]

    def term(self, kind: Kind) -> Term:
        """The graph for one kind of row."""
        if kind not in self._terms:
            self._terms[kind] = trace_term(self.traced, kind, self._outline)
        return self._terms[kind]

    def plans(self, kind: Kind, variant: Variant, weighted: bool) -> Plans:
        """The plans for one kind of row."""
        key = (kind, variant, weighted)
        if key not in self._plans:
            self._plans[key] = Plans(self.traced, self.term(kind), variant, weighted)
        return self._plans[key]


_kept: dict[Hashable, Formulas] = {}
_lock = threading.Lock()


def formulas_for(traced: Trace, kinds: frozenset[Kind], outline: Observations) -> Formulas:
    """The formulas of a trace, which are those of an earlier fit if it had the same graph."""
    key = fingerprint(traced, kinds, outline)
    censored = outline.upper is not None
    with _lock:
        formulas = _kept.pop((key, censored), None) or Formulas(traced, outline)
        if key is not None:
            _kept[key, censored] = formulas
        if len(_kept) > _MODELS_KEPT:
            del _kept[next(iter(_kept))]
    for kind in kinds:
        formulas.term(kind)
    return formulas
