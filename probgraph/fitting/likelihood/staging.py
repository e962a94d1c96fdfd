"""Compiles a summand's value, gradient and Hessian into three stages.

The work is divided by what it depends on: data alone (once per fit), parameters alone (once per
evaluation), and both (once per block and evaluation). A derivative is named by a key: the
numbers of its variables, which are the scalar coordinates and then the linear predictors.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import reduce
from itertools import accumulate, filterfalse, pairwise
from typing import NamedTuple

import numpy as np

from probgraph import ops
from probgraph.autodiff import backward
from probgraph.fitting.likelihood.dependence import Dependence
from probgraph.fitting.likelihood.plain import Summand
from probgraph.fitting.likelihood.polynomials import Expander, Monomial
from probgraph.fitting.likelihood.products import Products
from probgraph.fitting.likelihood.shortcuts import Polish, Shortcuts
from probgraph.fitting.likelihood.totals import in_every_row, row_count, row_dot, row_sum
from probgraph.fitting.likelihood.unrolling import CannotUnroll, Unrolled
from probgraph.graph import (
    Array,
    Program,
    Tensor,
    collector_paused,
    constant,
    scratch,
    topological_order,
)
from probgraph.runtime import Compiled
from probgraph.runtime.codegen import generate

Key = tuple[int, ...]
_MOST_VARIABLES = 16
# Beyond this, multiplying out makes more work on the rows than it saves.
_MOST_MONOMIALS = 150


class Stage:
    """A compiled function whose results come in sections."""

    def __init__(self, inputs: Sequence[Tensor], *sections: Sequence[Tensor]) -> None:
        outputs = tuple(node for section in sections for node in section)
        self.function: Compiled = generate(Program(tuple(inputs), outputs))
        self.sections = [
            slice(*ends) for ends in pairwise(accumulate(map(len, sections), initial=0))
        ]
        self.is_empty = not outputs


class Stages(NamedTuple):
    """A summand's derivatives, as sums of coefficient times total.

    Attributes:
        positions: Where each scalar variable lies among the coordinates.
        predictors: The same for the coefficients of each linear predictor.
        data: From a block's columns to (fixed totals, checks, designs, arrays for `rows`).
        scalars: From the scalars and the softness to (coefficients, checks, scalars for `rows`).
        rows: From those scalars, the predictors and those arrays to (moving totals, checks, rows).
        assumed: From the columns to the conditions that the data's checks require of each row.
        term_keys: The derivative to which each coefficient belongs; the value's come first.
        term_totals: Its total, counted through the fixed and then the moving ones.
        row_keys: The derivatives that involve a predictor, which `rows` leaves unsummed.
    """

    positions: Array
    predictors: list[Array]
    data: Stage
    scalars: Stage
    rows: Stage
    assumed: Program
    term_keys: list[Key]
    term_totals: Array
    row_keys: list[Key]


class _Term(NamedTuple):
    key: Key
    monomial: Monomial
    coefficient: Tensor


@collector_paused()
def staged(summand: Summand) -> Stages:
    """Compile a summand, or raise CannotUnroll."""
    with scratch():
        unrolled = Unrolled(summand)
        columns, symbols = unrolled.columns, [each.symbol for each in unrolled.predictors]
        kinds = Dependence(columns, [*unrolled.positions, summand.softness], symbols)
        shortcuts, polish = Shortcuts(kinds), Polish(kinds).simplify
        simplify = shortcuts.simplify
        value = simplify(unrolled.value)
        used = set(topological_order([value, *shortcuts.assumptions]))
        scalars = [each for each in unrolled.positions if each in used]
        if len(scalars) + len(symbols) > _MOST_VARIABLES:
            raise CannotUnroll
        outputs = {(): value, **_derivatives(value, [*scalars, *symbols], simplify)}
        weights = () if summand.weights is None else (columns[-1],)

        # Derivatives in scalars alone are summed here. The rest stay rows, to meet a design.
        row_keys = [key for key in outputs if key and max(key) >= len(scalars)]
        rows = [polish(reduce(ops.multiply, weights, outputs.pop(key))) for key in row_keys]
        for is_coarse in (False, True):
            terms = _terms(outputs, kinds, Expander(kinds.is_per_row, simplify, is_coarse))
            monomials = list(dict.fromkeys([(), *(term.monomial for term in terms)]))
            if len(monomials) <= _MOST_MONOMIALS:
                break
        sums = _sums([each + weights for each in monomials], kinds, columns[0])
        totals = dict(zip(monomials, map(polish, sums), strict=True))
        fixed, moving = _partitioned(totals.values(), kinds.is_data)
        place = {total: index for index, total in enumerate([*fixed, *moving])}

        per_row, scalar_checks = _partitioned(shortcuts.assumptions, kinds.is_per_row)
        checks = [polish(in_every_row(each, kinds)) for each in per_row]
        data_checks, row_checks = _partitioned(checks, kinds.is_data)
        from_data, from_scalars = kinds.frontiers([*moving, *row_checks, *rows])
        designs = [each.design for each in unrolled.predictors]
        coefficients = [simplify(term.coefficient) for term in terms]
        return Stages(
            positions=np.array([unrolled.positions[each] for each in scalars], np.intp),
            predictors=[each.positions for each in unrolled.predictors],
            data=Stage(columns, fixed, data_checks, designs, from_data),
            scalars=Stage([*scalars, summand.softness], coefficients, scalar_checks, from_scalars),
            rows=Stage([*from_scalars, *symbols, *from_data], moving, row_checks, rows),
            assumed=Program(tuple(columns), tuple(filter(kinds.is_data, per_row))),
            term_keys=[term.key for term in terms],
            term_totals=np.array([place[totals[term.monomial]] for term in terms], np.intp),
            row_keys=row_keys,
        )


def _partitioned(
    nodes: Collection[Tensor], test: Callable[[Tensor], bool]
) -> tuple[list[Tensor], list[Tensor]]:
    return [*filter(test, nodes)], [*filterfalse(test, nodes)]


def _derivatives(
    value: Tensor, variables: Sequence[Tensor], simplify: Callable[[Tensor], Tensor]
) -> dict[Key, Tensor]:
    """The gradient, and the upper triangle of the Hessian, without the zeros."""

    def slopes(y: Tensor, first: int) -> dict[int, Tensor]:
        found = backward([y], variables[first:], [constant(1.0)])
        return {index: simplify(g) for index, g in enumerate(found, first) if g is not None}

    gradient = slopes(value, 0)
    result: dict[Key, Tensor] = {(i,): g for i, g in gradient.items()}
    return result | {(i, j): h for i, g in gradient.items() for j, h in slopes(g, i).items()}


def _terms(outputs: dict[Key, Tensor], kinds: Dependence, expander: Expander) -> list[_Term]:
    """The terms of each output in turn. The value has at least one."""
    terms = [_Term((), *each) for each in expander.terms(outputs[()])]
    terms = terms or [_Term((), (), constant(0.0))]
    # A difference that the value computes anyway is more accurate than its two sums.
    computed = set(topological_order(atom for term in terms for atom in term.monomial))
    computed.update(filterfalse(kinds.is_per_row, topological_order(outputs.values())))
    for key, node in outputs.items():
        terms += [_Term(key, *each) for each in expander.terms(node, computed)] if key else []
    return terms


def _sums(monomials: Sequence[Monomial], kinds: Dependence, column: Tensor) -> Iterator[Tensor]:
    """The sum over rows of each monomial."""
    products = Products(monomials, kinds.is_data)
    for factors in map(products.factors, monomials):
        if len(factors) == 2:
            yield row_dot(*factors)
        else:
            yield row_sum(*factors) if factors else row_count(column)
