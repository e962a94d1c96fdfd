"""Compiles a summand's value, gradient and Hessian into three stages.

The work is divided by what it depends on: data alone (once per fit), parameters alone (once per
evaluation), and both (once per block and evaluation). A derivative is named by a key: the
numbers of its variables, which are the scalar coordinates and then the linear predictors.
"""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property, reduce
from itertools import accumulate, filterfalse, pairwise
from typing import NamedTuple

import numpy as np

from probgraph import graph, ops
from probgraph.autodiff import backward
from probgraph.compiler.coordinates import ChainRule
from probgraph.compiler.polynomials import Expander, Monomial, RowProducts
from probgraph.compiler.rewrites import Dependence, Peephole
from probgraph.compiler.row import Row
from probgraph.compiler.summand import Summand
from probgraph.graph import Array, Program, Tensor
from probgraph.runtime import Compiled
from probgraph.runtime.codegen import generate
from probgraph.runtime.speculation import LONGEST_DOT

Key = tuple[int, ...]
# Beyond this, multiplying out makes more work on the rows than it saves.
_MOST_MONOMIALS = 150
_BELOW, _ABOVE = (ops.less, ops.less_equal), (ops.greater, ops.greater_equal)


class Stage:
    """A compiled function whose results come in sections."""

    def __init__(self, inputs: Sequence[Tensor], *sections: Sequence[Tensor]) -> None:
        outputs = tuple(node for section in sections for node in section)
        self.program = Program(tuple(inputs), outputs)
        edges = accumulate(map(len, sections), initial=0)
        self.sections = [slice(*ends) for ends in pairwise(edges)]
        self.is_empty = not outputs

    @cached_property
    def function(self) -> Compiled:
        return generate(self.program)


class Stages(NamedTuple):
    """A summand's derivatives, as sums of coefficient times total."""

    size: int  # The number of coordinates, with the derived ones.
    chain_rule: ChainRule | None  # Leads to those and back, if there are any.
    positions: Array  # Where each scalar variable lies among the coordinates.
    predictors: list[Array]  # The same for the coefficients of each linear predictor.
    is_index: list[bool]  # Whether the design of each is an index.
    data: Stage  # From a block's columns to (fixed totals, checks, designs, arrays for `rows`).
    # From the scalars and the smoothing to (coefficients, checks, scalars for `rows`).
    scalars: Stage
    # From those scalars, the predictors and those arrays to (moving totals, checks, rows).
    rows: Stage
    # From the columns to the conditions that the data's checks require of each row.
    assumed: Program
    # The derivative to which each coefficient belongs; the value's come first.
    term_keys: list[Key]
    term_totals: Array  # Its total, counted through the fixed and then the moving ones.
    row_keys: list[Key]  # The derivatives that involve a predictor, which `rows` leaves unsummed.

    @property
    def has_index(self) -> bool:
        """Whether some design is an index."""
        return any(self.is_index)


class _Term(NamedTuple):
    key: Key
    monomial: Monomial
    coefficient: Tensor


@graph.collector_paused()
def staged(summand: Summand) -> Stages:
    """Compile a summand, or raise NoPlan."""
    with graph.scratch():
        row = Row(summand)
        columns, scalars, symbols = row.columns, row.scalars, row.variables[len(row.scalars) :]
        dependence, speculation = row.dependence, row.speculation
        simplify, peephole = speculation.simplify, Peephole(dependence).simplify
        outputs = {(): row.value, **_derivatives(row)}
        weights = () if summand.weights is None else (columns[-1],)

        # Derivatives in scalars alone are summed here. The rest stay rows, to meet a design.
        row_keys = [key for key in outputs if key and max(key) >= len(scalars)]
        rows = [peephole(reduce(ops.multiply, weights, outputs.pop(key))) for key in row_keys]
        for is_coarse in (False, True):
            expander = Expander(dependence.is_per_row, simplify, is_coarse)
            terms = _terms(outputs, dependence, expander)
            monomials = list(dict.fromkeys([(), *(term.monomial for term in terms)]))
            if len(monomials) <= _MOST_MONOMIALS:
                break
        sums = _sums([each + weights for each in monomials], dependence, columns[0])
        totals = dict(zip(monomials, map(peephole, sums), strict=True))
        fixed, moving = _partitioned(totals.values(), dependence.is_data)
        place = {total: index for index, total in enumerate([*fixed, *moving])}

        per_row, scalar_checks = _partitioned(speculation.assumptions, dependence.is_per_row)
        checks = [peephole(in_every_row(each, dependence)) for each in per_row]
        data_checks, row_checks = _partitioned(checks, dependence.is_data)
        from_data, from_scalars = dependence.frontiers([*moving, *row_checks, *rows])
        designs = [each.design for each in row.predictors]
        coefficients = [simplify(term.coefficient) for term in terms]
        return Stages(
            size=row.size,
            chain_rule=row.chain_rule,
            positions=row.positions,
            predictors=[each.positions for each in row.predictors],
            is_index=[each.dtype.kind == "i" for each in designs],
            data=Stage(columns, fixed, data_checks, designs, from_data),
            scalars=Stage([*scalars, summand.smoothing], coefficients, scalar_checks, from_scalars),
            rows=Stage([*from_scalars, *symbols, *from_data], moving, row_checks, rows),
            assumed=Program(tuple(columns), tuple(filter(dependence.is_data, per_row))),
            term_keys=[term.key for term in terms],
            term_totals=np.array([place[totals[term.monomial]] for term in terms], np.intp),
            row_keys=row_keys,
        )


def _partitioned(nodes: Collection[Tensor], test: Callable[[Tensor], bool]) -> list[list[Tensor]]:
    return [[*filter(test, nodes)], [*filterfalse(test, nodes)]]


def _derivatives(row: Row) -> dict[Key, Tensor]:
    """The gradient, and the upper triangle of the Hessian, without the zeros.

    An op that takes both x and log(x) may have a slope in only one. If those are separate derived
    coordinates the triangles differ, and the chain rule needs their mean.
    """
    simplify, is_symmetric = row.speculation.simplify, row.chain_rule is None

    def slopes(y: Tensor, first: int) -> dict[int, Tensor]:
        found = backward([y], row.variables[first:], [graph.constant(1.0)])
        return {index: simplify(g) for index, g in enumerate(found, first) if g is not None}

    gradient = slopes(row.value, 0)
    result: dict[Key, Tensor] = {(i,): g for i, g in gradient.items()}
    for i, g in gradient.items():
        for j, h in slopes(g, i * is_symmetric).items():
            key, share = (min(i, j), max(i, j)), h if is_symmetric or i == j else simplify(h / 2)
            result[key] = simplify(ops.accumulate(result[key], share)) if key in result else share
    return result


def _terms(outputs: dict[Key, Tensor], dependence: Dependence, expander: Expander) -> list[_Term]:
    """The terms of each output in turn. The value has at least one."""
    terms = [_Term((), *each) for each in expander.terms(outputs[()])]
    terms = terms or [_Term((), (), graph.constant(0.0))]
    # A difference that the value computes anyway is more accurate than its two sums.
    computed = set(graph.topological_order(atom for term in terms for atom in term.monomial))
    computed.update(filterfalse(dependence.is_per_row, graph.topological_order(outputs.values())))
    for key, node in outputs.items():
        terms += [_Term(key, *each) for each in expander.terms(node, computed)] if key else []
    return terms


def _sums(monomials: Sequence[Monomial], dependence: Dependence, column: Tensor) -> list[Tensor]:
    products, sums = RowProducts(monomials, dependence.is_data), {}
    for index in sorted(range(len(monomials)), key=lambda index: len(monomials[index])):
        factors = products.factors(monomials[index])
        sums[index] = (row_count, row_sum, row_dot)[len(factors)](*factors or [column])
    return [sums[index] for index in range(len(monomials))]


# The ops that reduce a block's rows, which lie along the last axis. A batch may lie before it.


@graph.op(shape=lambda _: ())
def row_sum(x: Array) -> Array:
    """The sum over rows."""
    total: Array = np.add.reduce(x, -1)
    return total


@graph.op(shape=lambda *_: ())
def row_dot(x: Array, y: Array) -> Array:
    """The sum over rows of a product."""
    if (count := x.shape[-1]) <= LONGEST_DOT:
        total: Array = x.dot(y) if x.ndim == 1 else np.vecdot(x, y)
        return total
    whole, pieces = count - count % LONGEST_DOT, (*x.shape[:-1], -1, LONGEST_DOT)
    most = np.add.reduce(np.vecdot(*(z[..., :whole].reshape(pieces) for z in (x, y))), -1)
    in_all: Array = most + np.vecdot(x[..., whole:], y[..., whole:]) if whole < count else most
    return in_all


@graph.op(shape=lambda _: (), dtype=lambda _: np.float64)
def row_count(column: Array) -> np.float64:
    """The number of rows, where there is no batch."""
    return np.float64(len(column))


@graph.op(shape=lambda _, **__: ())
def _folded(x: Array, *, by: np.ufunc) -> Array:
    # Each member's result keeps an axis, as its scalars do.
    result: Array = by.reduce(x, -1, keepdims=x.ndim > 1)
    return result


def in_every_row(condition: Tensor, dependence: Dependence) -> Tensor:
    """Whether a condition holds throughout. A limit is compared with the extreme row alone."""
    if condition.op in (*_BELOW, *_ABOVE):
        left, right = condition.inputs
        is_below = condition.op in _BELOW
        if not dependence.is_per_row(right):
            return condition.op(_extreme(left, largest=is_below), right)
        if not dependence.is_per_row(left):
            return condition.op(left, _extreme(right, largest=not is_below))
    return _folded(ops.cast(condition, bool), by=np.logical_and)


def _extreme(x: Tensor, largest: bool) -> Tensor:
    if x.op is ops.exp:
        return ops.exp(_extreme(x.inputs[0], largest))
    return _folded(x, by=np.maximum if largest else np.minimum)
