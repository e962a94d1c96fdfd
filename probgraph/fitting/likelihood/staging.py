"""Compiles a summand's value, gradient and Hessian into three stages.

The work is divided by what it depends on: data alone (once per fit), parameters alone (once per
evaluation), and both (once per block and evaluation). A derivative is named by a key: the
numbers of its variables, which are the scalar coordinates and then the linear predictors.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from probgraph import ops
from probgraph.autodiff import backward
from probgraph.fitting.likelihood.dependence import Dependence
from probgraph.fitting.likelihood.plain import Summand
from probgraph.fitting.likelihood.polynomials import Expander, Monomial, Products, ordered
from probgraph.fitting.likelihood.shortcuts import Shortcuts
from probgraph.fitting.likelihood.unrolling import CannotUnroll, Unrolled
from probgraph.graph import (
    Array,
    Program,
    Tensor,
    constant,
    op,
    scratch,
    topological_order,
)
from probgraph.runtime import Compiled
from probgraph.runtime.codegen import generate

Key = tuple[int, ...]
_MOST_VARIABLES = 16


class Stage:
    """A compiled function whose results come in groups."""

    def __init__(self, inputs: Sequence[Tensor], *groups: Sequence[Tensor]) -> None:
        outputs = tuple(node for group in groups for node in group)
        self.function: Compiled = generate(Program(tuple(inputs), outputs))
        ends = np.cumsum([len(group) for group in groups]).tolist()
        self.groups = [
            slice(end - len(group), end) for end, group in zip(ends, groups, strict=True)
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
        term_keys: The derivative to which each coefficient belongs; the value's come first.
        term_totals: Its total, counted through the fixed and then the moving ones.
        row_keys: The derivatives that involve a predictor, which `rows` leaves unsummed.
    """

    positions: Array
    predictors: list[Array]
    data: Stage
    scalars: Stage
    rows: Stage
    term_keys: list[Key]
    term_totals: Array
    row_keys: list[Key]


def staged(summand: Summand) -> Stages:
    """Compile a summand, or raise CannotUnroll."""
    with scratch():
        unrolled = Unrolled(summand)
        columns, symbols = unrolled.columns, [each.symbol for each in unrolled.predictors]
        kinds = Dependence(columns, [*unrolled.positions, summand.softness], symbols)
        shortcuts = Shortcuts(kinds)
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
        rows = [simplify(reduce(ops.multiply, weights, outputs.pop(key))) for key in row_keys]
        terms = _terms(outputs, kinds, simplify)
        monomials = sorted(dict.fromkeys([(), *(monomial for _, monomial, _ in terms)]), key=len)
        fixed = [each for each in monomials if all(map(kinds.is_data, each))]
        moving = [each for each in monomials if not all(map(kinds.is_data, each))]
        products = Products(kinds.is_data)

        def total(monomial: Monomial) -> Tensor:
            factors = products.factors(ordered(monomial + weights))
            return row_total(*factors) if factors else _count(columns[0])

        assumed = list(shortcuts.assumptions)
        checks = [_always(each) for each in assumed if kinds.is_per_row(each)]
        row_groups = [*map(total, moving)], [x for x in checks if not kinds.is_data(x)], rows
        from_data, from_scalars = kinds.frontiers([x for group in row_groups for x in group])
        place = {each: index for index, each in enumerate([*fixed, *moving])}
        return Stages(
            np.array([unrolled.positions[each] for each in scalars], np.intp),
            [each.positions for each in unrolled.predictors],
            Stage(
                columns,
                [*map(total, fixed)],
                [*filter(kinds.is_data, checks)],
                [each.design for each in unrolled.predictors],
                from_data,
            ),
            Stage(
                [*scalars, summand.softness],
                [simplify(coefficient) for _, _, coefficient in terms],
                [each for each in assumed if not kinds.is_per_row(each)],
                from_scalars,
            ),
            Stage([*from_scalars, *symbols, *from_data], *row_groups),
            [key for key, _, _ in terms],
            np.array([place[monomial] for _, monomial, _ in terms], np.intp),
            row_keys,
        )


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


def _terms(
    outputs: dict[Key, Tensor], kinds: Dependence, simplify: Callable[[Tensor], Tensor]
) -> list[tuple[Key, Monomial, Tensor]]:
    expander = Expander(kinds.is_per_row, simplify)
    terms: list[tuple[Key, Monomial, Tensor]] = [((), *x) for x in expander.terms(outputs[()])]
    # A difference that the value computes anyway is more accurate than its two sums.
    computed = set(topological_order(atom for _, monomial, _ in terms for atom in monomial))
    computed |= {x for x in topological_order(outputs.values()) if not kinds.is_per_row(x)}
    for key, node in outputs.items():
        terms += [(key, *term) for term in expander.terms(node, computed)] if key else []
    return terms


@op(shape=lambda *_: ())
def row_total(*factors: Array) -> Array:
    """The sum over rows of one factor, or of the product of two."""
    total: Array = np.vecdot(*factors) if len(factors) == 2 else np.add.reduce(factors[0], -1)
    return total


@op(shape=lambda _: (), dtype=lambda _: np.float64)
def _count(column: Array) -> np.float64:
    return np.float64(len(column))


@op(shape=lambda _: ())
def _always(condition: Array) -> Array:
    holds: Array = np.logical_and.reduce(condition, -1)
    return holds
