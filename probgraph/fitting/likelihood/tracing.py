"""Calls a model once with symbols, to get each row's log-likelihood as a graph."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from probgraph import ops
from probgraph.distributions import Distribution
from probgraph.distributions.interval_mass import just_below
from probgraph.fitting.data.columns import Covariate
from probgraph.fitting.data.observations import Observations
from probgraph.fitting.data.survey import Kind
from probgraph.fitting.layout import Layout
from probgraph.fitting.likelihood.independence import row_axes
from probgraph.fitting.models import Model
from probgraph.graph import (
    Spec,
    Tensor,
    Value,
    constant_op,
    convert_to_tensor,
    descendants,
    scratch,
    symbol,
    topological_order,
)
from probgraph.parameters import Interval, Parameterized
from probgraph.parameters.fields import Nested
from probgraph.runtime.simplify import node_key

FLOAT = np.dtype(np.float64)
_LARGEST_KEYED_CONSTANT = 4096


class Setting(NamedTuple):
    """Everything but the rows themselves that decides the graph. It can be sent to a worker.

    `mixes_rows` means that the model must see all the rows at once, and sees real covariates.
    """

    model: Model
    layout: Layout
    covariates: Mapping[str, Covariate]
    mixes_rows: bool


@dataclass(frozen=True, eq=False)
class Trace:
    """A law whose parameters, and covariates if rows are independent, are symbols."""

    law: Distribution
    coordinates: tuple[Tensor, ...]
    covariates: dict[str, Tensor]
    rows: int | None


def trace(setting: Setting, observations: Observations) -> Trace:
    """Build the law."""
    with scratch():
        slots = setting.layout.slots
        coordinates = tuple(symbol(Spec(FLOAT, slot.shape), slot.name) for slot in slots)
        params = {slot.name: slot.value(x) for slot, x in zip(slots, coordinates, strict=True)}
        columns, shown = observations.covariates, setting.covariates
        if setting.mixes_rows:
            real = {name: shown[name].present(column) for name, column in columns.items()}
            return Trace(setting.model.build(params, real), coordinates, {}, len(observations))
        symbols = {
            name: symbol(Spec(shown[name].dtype, (None, *column.shape[1:])), name)
            for name, column in columns.items()
        }
        return Trace(setting.model.build(params, symbols), coordinates, symbols, None)


class Term(NamedTuple):
    """The log-likelihood of each row of one kind.

    `columns` maps the symbols for per-row inputs to their places in `Observations`: the name of
    a field, or "covariates" and a name. `gap` is the log distance of each row from those ends of
    the support that depend on the parameters.
    """

    rows: Tensor
    columns: dict[Tensor, tuple[str, ...]]
    gap: Value


def trace_term(traced: Trace, kind: Kind, outline: Observations) -> Term:
    """The graph for one kind of row, given observations that show which columns there are."""
    law = traced.law
    places: dict[Tensor, tuple[str, ...]]
    places = {x: ("covariates", name) for name, x in traced.covariates.items()}

    def column(name: str) -> Any:
        given = getattr(outline, name)
        if given is None or not given.ndim:
            return given
        new = symbol(Spec(FLOAT, (traced.rows, *given.shape[1:])), name)
        places[new] = (name,)
        return new

    with scratch(), np.errstate(all="ignore"):
        low, high = column("low"), column("high")
        gap: Value = 0.0
        if kind == "exact":
            x = column("lower")
            rows, gap = law.log_prob(x), _log_gap(traced, x)
        else:
            lower = -math.inf if kind == "left" else column("lower")
            upper = math.inf if kind == "right" else column("upper")
            if low is not None:
                lower = ops.where(lower < low, just_below(law, low), lower)
            rows = law._log_interval_mass(
                lower, upper if high is None else ops.minimum(upper, high)
            )
        if low is not None or high is not None:
            rows = rows - law._log_window_mass(low, high)
        return Term(convert_to_tensor(rows), places, gap)


def moving_ends(traced: Trace) -> dict[str, Tensor]:
    """Those ends of the support, "low" and "high", that depend on the free parameters."""
    with scratch(), np.errstate(all="ignore"):
        support = traced.law.support
    if not isinstance(support, Interval):
        return {}
    ends = {"low": support.low, "high": support.high}
    symbolic = {side: end for side, end in ends.items() if isinstance(end, Tensor)}
    moving = descendants(traced.coordinates, topological_order(symbolic.values()))
    return {side: end for side, end in symbolic.items() if end in moving}


def _log_gap(traced: Trace, x: Tensor) -> Value:
    ends = {} if traced.law._has_atoms else moving_ends(traced)
    distances = [x - end if side == "low" else end - x for side, end in ends.items()]
    return sum((ops.where(each < math.inf, ops.log(each), 0.0) for each in distances), 0.0)


def has_independent_rows(traced: Trace, kinds: frozenset[Kind], outline: Observations) -> bool:
    """Whether the rows of a law traced with symbols may be split, merged and sampled."""
    law = traced.law
    if law.batch_shape not in ((), (1,), (None,)):
        return False
    if not _is_built_in(law):
        terms = [trace_term(traced, kind, outline) for kind in kinds]
        return all((row_axes([t.rows], t.columns) or {}).get(t.rows) == -1 for t in terms)
    if not traced.covariates:
        return True
    leaves = [(x.value, x.ndims) for x in law._leaves() if isinstance(x.value, Tensor)]
    axes = row_axes([value for value, _ in leaves], traced.covariates.values())
    return axes is not None and all(axes[x] == -1 - ndims for x, ndims in leaves if x in axes)


def _is_built_in(law: Distribution) -> bool:
    """Whether a law's methods are known to depend on its fields alone, and on each row alone."""
    return all(
        type(part).__module__.startswith("probgraph.") and None not in _options(part)
        for _, part in law._parts()
    )


def _options(part: Parameterized) -> list[Hashable]:
    """The fields that are neither numbers nor parts, with None for any that is opaque."""
    values = [vars(part)[name] for name, role in part._roles.items() if isinstance(role, Nested)]
    flat = [x for value in values for x in (value if isinstance(value, tuple) else [value])]
    plain = [x for x in flat if not isinstance(x, Parameterized)]
    return [(x,) if isinstance(x, int | float | str | None) else None for x in plain]


def fingerprint(traced: Trace, kinds: frozenset[Kind], outline: Observations) -> Hashable | None:
    """Equal for traces that compile to the same code; None if the code should not be kept."""
    if traced.rows is not None:
        return None
    law, inputs = traced.law, [*traced.coordinates, *traced.covariates.values()]
    structure: list[object] = [*traced.covariates, outline.lower.shape[1:]]
    structure += [x if x is None or not x.ndim else "rows" for x in (outline.low, outline.high)]
    if _is_built_in(law):
        leaves = law._leaves()
        structure += [(prefix, type(part), tuple(_options(part))) for prefix, part in law._parts()]
        structure += [(leaf.name, id(leaf.role)) for leaf in leaves]
        with scratch():
            outputs = [convert_to_tensor(leaf.value) for leaf in leaves]
    else:
        terms = [trace_term(traced, kind, outline) for kind in sorted(kinds)]
        structure += [kinds]
        inputs += [each for term in terms for each in term.columns]
        outputs = [term.rows for term in terms]
    graph = _graph_key(outputs, inputs)
    return None if graph is None else (*structure, graph)


def _graph_key(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> Hashable | None:
    numbers = {node: index for index, node in enumerate(dict.fromkeys(inputs))}
    keys: list[Hashable] = [(node.dtype, node.shape) for node in numbers]
    for node in topological_order(outputs):
        if node in numbers:
            continue
        if node.op is constant_op:
            value = node.attrs["value"]
            if value.size > _LARGEST_KEYED_CONSTANT:
                return None
            # Kept code must not see later changes to an array that the model closed over.
            node.attrs = {"value": value.copy()}
            keys.append((value.dtype, value.shape, value.tobytes()))
        else:
            keys.append(node_key(node, [numbers[x] for x in (*node.control_inputs, *node.inputs)]))
        numbers[node] = len(numbers)
    return (*keys, *[numbers[node] for node in outputs])
