"""Pulls scalars out of sums over rows.

A per-row expression becomes a polynomial: scalar coefficients times products of per-row atoms.
Its sum is then a few dot products, which the value, gradient and Hessian share, and those made
of data alone are sufficient statistics. A sum that a formula wrote, such as x - loc, is never
multiplied out, because that would cancel.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import reduce
from typing import TypeAlias

import numpy as np

from probgraph import ops
from probgraph.graph import Tensor, constant, topological_order
from probgraph.runtime.rewrites import scalar_value

Monomial: TypeAlias = tuple[Tensor, ...]
Polynomial: TypeAlias = dict[Monomial, Tensor]
_Term: TypeAlias = tuple[Monomial, Tensor]
_Test: TypeAlias = Callable[[Tensor], bool]

# A product of two sums with more terms than this is cheaper computed as it stands.
_MOST_TERMS = 48
# A monomial of k atoms has up to 2^k splits, and compiling must stay quick.
_MOST_SPLITS = 64
_PRODUCTS = {ops.negative, ops.multiply, ops.divide, ops.square}


class Expander:
    """Converts the nodes of a scalar graph. If `is_coarse`, no sum at all is multiplied out."""

    def __init__(self, is_per_row: _Test, simplify: Callable[[Tensor], Tensor], is_coarse: bool):
        self._arithmetic = _PRODUCTS if is_coarse else {*_PRODUCTS, ops.accumulate}
        self._is_per_row, self._simplify = is_per_row, simplify
        self._known: dict[Tensor, Polynomial] = {}
        self._one = simplify(constant(1.0))

    def terms(self, node: Tensor, intact: Collection[Tensor] = ()) -> Iterator[_Term]:
        """The terms of a node, with a written sum taken apart where it stands alone.

        Sums in `intact` are left whole. Like terms are not merged, so cancellation shows.
        """
        pending = [(node, self._one)]
        while pending:
            node, factor = pending.pop()
            if _is_sum(node) and node not in intact:
                left, right = node.inputs
                pending += [(left, factor), (right, factor if node.op is ops.add else -factor)]
                continue
            for monomial, coefficient in self._polynomial(node).items():
                scaled = self._times(factor, coefficient)
                if len(monomial) == 1 and _is_sum(monomial[0]) and monomial[0] not in intact:
                    pending.append((monomial[0], scaled))
                else:
                    yield monomial, scaled

    def _polynomial(self, root: Tensor) -> Polynomial:
        def operands(node: Tensor) -> tuple[Tensor, ...]:
            return node.inputs if node not in self._known and self._is_arithmetic(node) else ()

        for node in topological_order([root], operands):
            if node not in self._known:
                self._known[node] = self._converted(node)
        return self._known[root]

    def _is_arithmetic(self, node: Tensor) -> bool:
        return self._is_per_row(node) and node.op in self._arithmetic and node.dtype == float

    def _converted(self, node: Tensor) -> Polynomial:
        if not self._is_per_row(node):
            return {} if scalar_value(node) == 0 else {(): ops.cast(node, np.float64)}
        if not self._is_arithmetic(node):
            return self._atom(node)
        left, right = self._known[node.inputs[0]], self._known[node.inputs[-1]]
        if node.op is ops.negative:
            return {monomial: -coefficient for monomial, coefficient in left.items()}
        if node.op is ops.accumulate:
            return _merged([*left.items(), *right.items()])
        if node.op is ops.divide:
            divisor = node.inputs[1]
            if self._is_per_row(divisor):
                return self._atom(node)
            return {monomial: coefficient / divisor for monomial, coefficient in left.items()}
        if len(left) * len(right) > _MOST_TERMS and min(len(left), len(right)) > 1:
            return self._atom(node)
        pairs = itertools.product(left, right)
        return _merged((_ordered(a + b), self._times(left[a], right[b])) for a, b in pairs)

    def _atom(self, node: Tensor) -> Polynomial:
        return {(self._simplify(ops.cast(node, np.float64)),): self._one}

    def _times(self, a: Tensor, b: Tensor) -> Tensor:
        return b if a is self._one else a if b is self._one else a * b


def _is_sum(node: Tensor) -> bool:
    return node.op in (ops.add, ops.subtract) and node.dtype == float


def _ordered(atoms: Monomial) -> Monomial:
    """The one spelling of a product."""
    return tuple(sorted(atoms, key=lambda atom: atom._serial))


def _merged(terms: Iterable[_Term]) -> Polynomial:
    result: Polynomial = {}
    for monomial, coefficient in terms:
        result[monomial] = result[monomial] + coefficient if monomial in result else coefficient
    return result


class RowProducts:
    """Forms the products of rows that make each monomial one dot product, and reuses them."""

    def __init__(self, monomials: Iterable[Monomial], is_data: _Test) -> None:
        self._is_data, self._formed = is_data, dict[Monomial, Tensor]()
        self._uses = Counter(x for each in monomials for split in _splits(each) for x in {*split})

    def factors(self, monomial: Monomial) -> list[Tensor]:
        """At most two Tensors whose product is the monomial. Ask for the short ones first."""
        if len(monomial) < 2:
            return list(monomial)
        return [self._form(each) for each in min(_splits(monomial), key=self._cost)]

    def _cost(self, split: tuple[Monomial, Monomial]) -> float:
        """The multiplications in each pass, shared among the monomials that could use them."""
        new = {x for x in split if x not in self._formed and not all(map(self._is_data, x))}
        return sum((len(each) - 1) / max(self._uses[each], 1) for each in new)

    def _form(self, monomial: Monomial) -> Tensor:
        if monomial not in self._formed:
            self._formed[monomial] = reduce(ops.multiply, self.factors(monomial))
        return self._formed[monomial]


def _splits(monomial: Monomial) -> Iterator[tuple[Monomial, Monomial]]:
    runs = [tuple(run) for _, run in itertools.groupby(_ordered(monomial), id)]
    cuts = [[(run[:count], run[count:]) for count in range(len(run) + 1)] for run in runs]
    for choice in itertools.islice(itertools.product(*cuts), _MOST_SPLITS):
        left, right = (sum((cut[side] for cut in choice), ()) for side in (0, 1))
        if left and right:
            yield left, right
