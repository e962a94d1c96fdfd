"""Linear predictors: symbols that stand for many coefficients, and the sums that are such."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from probgraph import graph, ops
from probgraph.compiler.coordinates import Coordinates
from probgraph.compiler.rewrites import Dependence, choose
from probgraph.compiler.summand import FLOAT
from probgraph.graph import Array, Spec, Tensor

# A factor that does not vary with the parameters, and the rest. None stands for 1.
Factors: TypeAlias = tuple[Tensor | None, Tensor | None]

# With fewer terms, a sum is as quick with a scalar for each coefficient as with a design.
FEWEST_TERMS = 5
_SUMS = (ops.add, ops.subtract, ops.accumulate)


class Predictor(NamedTuple):
    """A symbol that stands for `z[positions] @ design`, where `design` depends on data alone.

    A design of integers is an index: the symbol then stands for `z[positions][design]`.
    """

    symbol: Tensor
    positions: Array
    design: Tensor


class Predictors(dict[Hashable, Predictor]):
    """The predictors of one summand, each made once."""

    def symbol(self, positions: Array, design: Tensor) -> Tensor:
        if (key := (design, positions.tobytes())) not in self:
            self[key] = Predictor(graph.symbol(Spec(FLOAT, ()), "predictor"), positions, design)
        return self[key].symbol


def factoriser(is_varying: Callable[[Tensor], bool]) -> Callable[[Tensor], Factors]:
    """A function that takes the factors which do not vary out of a product."""
    known: dict[Tensor, Factors] = {}

    def operands(node: Tensor) -> Sequence[Tensor]:
        is_product = node.op in (ops.multiply, ops.divide, ops.negative) and node.dtype == FLOAT
        return node.inputs if is_product and node not in known and is_varying(node) else ()

    def factors(node: Tensor) -> Factors:
        if not operands(node):
            return (None, node) if is_varying(node) else (ops.cast(node, FLOAT), None)
        fixed, rest = zip(*(known[each] for each in node.inputs), strict=True)
        if node.op is ops.negative:
            return _product(ops.multiply, graph.constant(-1.0), fixed[0]), rest[0]
        if all(each is None for each in fixed):
            return None, node
        return _product(node.op, *fixed), _product(node.op, *rest)

    def factorised(root: Tensor) -> Factors:
        for node in graph.topological_order([root], operands):
            known[node] = known.get(node) or factors(node)
        return known[root]

    return factorised


def _product(op: graph.Op, left: Tensor | None, right: Tensor | None) -> Tensor | None:
    if right is None or (left is None and op is ops.multiply):
        return left if right is None else right
    product: Tensor = op(1.0 if left is None else left, right)
    return product


class LongSums:
    """Finds the sums of coefficients times data in a simplified scalar graph, however spelt."""

    def __init__(
        self, outputs: Sequence[Tensor], known: Dependence, is_coefficient: Callable[[Tensor], bool]
    ) -> None:
        self._outputs, self._known, self._is_coefficient = outputs, known, is_coefficient
        self._uses = Counter(x for each in graph.topological_order(outputs) for x in each.inputs)
        self._factors, self._long = factoriser(known.is_varying), cache(self._long_terms)
        # The terms of the value itself are left to become sufficient statistics.
        self._outermost = self._terms(outputs[0])[1]

    def replaced(self, coordinates: Coordinates, predictors: Predictors) -> list[Tensor]:
        """The outputs, with a predictor for the linear part of each long sum."""
        new: dict[Tensor, Tensor] = {}
        for node in graph.topological_order(self._outputs, self._operands):
            if (terms := self._long(node)) is None:
                inputs = [new[each] for each in node.inputs]
                is_same = all(a is b for a, b in zip(inputs, node.inputs, strict=True))
                new[node] = node if is_same else graph.rebuilt(node, inputs)
                continue
            linear = {k: x for k, x in terms.items() if k is not None and self._is_coefficient(k)}
            positions = np.array([coordinates.positions.get(each, -1) for each in linear])
            if derived := [each for each in linear if each not in coordinates.positions]:
                positions[positions < 0] = coordinates.derive_scalars(derived)
            order, columns = np.argsort(positions), list(linear.values())
            symbol = predictors.symbol(positions[order], _design(*(columns[i] for i in order)))
            self._known.add([symbol], per_row=True)
            rest = [x if k is None else x * new[k] for k, x in terms.items() if k not in linear]
            new[node] = reduce(ops.add, rest, symbol)
        return [new[each] for each in self._outputs]

    def _operands(self, node: Tensor) -> Sequence[Tensor]:
        if (terms := self._long(node)) is None:
            return node.inputs
        return [x for x in terms if x is not None and not self._is_coefficient(x)]

    def _long_terms(self, node: Tensor) -> dict[Tensor | None, Tensor] | None:
        if not (self._is_sum(node) and self._known.is_mixed(node)) or node in self._outermost:
            return None
        terms = self._terms(node)[0]
        columns = [x for k, x in terms.items() if k is not None and self._is_coefficient(k)]
        return terms if sum(map(self._known.is_data, columns)) >= FEWEST_TERMS else None

    def _is_sum(self, node: Tensor) -> bool:
        is_switch = node.op is choose and self._known.is_data(node.inputs[0])
        return node.dtype == FLOAT and (node.op in _SUMS or is_switch)

    def _terms(self, root: Tensor) -> tuple[dict[Tensor | None, Tensor], set[Tensor]]:
        """What multiplies each varying factor of a sum, and the sums that were taken apart."""
        terms, sums, pending = dict[Tensor | None, Tensor](), set(), [(root, graph.constant(1.0))]
        while pending:
            node, factor = pending.pop()
            own, rest = self._factors(node)
            factor = factor if own is None else factor * own
            # A sum that is used elsewhere too is better computed once.
            if (
                rest is None
                or not self._is_sum(rest)
                or (node is not root and self._uses[rest] > 1)
            ):
                terms[rest] = terms[rest] + factor if rest in terms else factor
                continue
            sums.add(rest)
            *condition, left, right = rest.inputs
            first, second = factor, -factor if rest.op is ops.subtract else factor
            if condition:
                first, second = choose(*condition, first, 0.0), choose(*condition, 0.0, second)
            pending += [(right, second), (left, first)]
        return terms, sums


@graph.op(shape=lambda *columns: (len(columns),))
def _design(*columns: Array) -> Array:
    """Columns, some of which may be constants, as the rows of a matrix."""
    return np.stack(np.broadcast_arrays(*columns), axis=-2)
