"""One row's value, ready to be differentiated: scalarized, simplified, and in few variables."""

from collections.abc import Callable, Sequence

import numpy as np

from probgraph import graph, ops
from probgraph.compiler.coordinates import Coordinates
from probgraph.compiler.predictors import FEWEST_TERMS, LongSums
from probgraph.compiler.rewrites import Dependence, Speculation
from probgraph.compiler.scalarize import Scalarized
from probgraph.compiler.summand import NoPlan, Summand
from probgraph.graph import Tensor

# The Hessian's code grows as the square of the variables, and would take too long to compile.
_MOST_VARIABLES = 16


class Row:
    """Build it in the scratch graph. Raises NoPlan.

    The summand's columns that are `moving` are no data: they change from one call to the next.

    Attributes:
        columns: A symbol for one row of each column. At run time it is given many rows.
        scalars: The symbols of the coordinates that it uses one by one, at some `positions`.
        predictors: The linear predictors, which stand for the rest.
        size: The number of coordinates, with the derived ones that the `chain_rule` adds.
    """

    def __init__(self, summand: Summand, moving: Sequence[Tensor] = ()) -> None:
        if summand.checks:
            raise NoPlan("the model holds an `Assert`")
        scalarized = Scalarized(summand, moving)
        coordinates, predictors = scalarized.coordinates, scalarized.predictors
        self.columns = [scalarized.row_of(each) for each in summand.columns]
        mixed = [*map(scalarized.row_of, moving), *(each.symbol for each in predictors.values())]
        known = Dependence(self.columns, [*coordinates.positions, summand.smoothing], mixed)
        self.dependence, self.speculation = known, Speculation(known)
        simplify, assumptions = self.speculation.simplify, self.speculation.assumptions
        outputs = [simplify(scalarized.value), *assumptions]

        def is_coefficient(node: Tensor) -> bool:
            if moving or known.is_per_row(node):
                return node in coordinates.positions
            return summand.smoothing not in set(graph.topological_order([node]))

        if len(coordinates.positions) >= FEWEST_TERMS:
            found = LongSums(outputs, known, is_coefficient).replaced(coordinates, predictors)
            found = (
                found
                if moving
                else _with_derived_scalars(found, known, coordinates, is_coefficient)
            )
            outputs = list(map(simplify, found))
            assumptions.clear()
            assumptions.update(dict.fromkeys(outputs[1:]))
        self.value, used = outputs[0], set(graph.topological_order(outputs))
        self.scalars = sorted(
            used & {*coordinates.positions}, key=coordinates.positions.__getitem__
        )
        self.positions = np.array([coordinates.positions[x] for x in self.scalars], np.intp)
        self.predictors = [each for each in predictors.values() if each.symbol in used]
        self.variables = [*self.scalars, *(each.symbol for each in self.predictors)]
        count = len(set(graph.topological_order([self.value])).intersection(self.variables))
        if count > _MOST_VARIABLES:
            raise NoPlan(
                f"each row depends on {count} parameters and linear predictors, and the limit is "
                f"{_MOST_VARIABLES}"
            )
        self.size, self.chain_rule = coordinates.size, coordinates.chain_rule()


def _with_derived_scalars(
    outputs: list[Tensor],
    known: Dependence,
    coordinates: Coordinates,
    is_coefficient: Callable[[Tensor], bool],
) -> list[Tensor]:
    """With a coordinate for each function of many, such as a mean, if that saves many variables."""

    def arguments(nodes: Sequence[Tensor]) -> set[Tensor]:
        return coordinates.positions.keys() & graph.topological_order(nodes)

    scalars = known.frontiers(outputs[:1])[1]
    wide = [x for x in scalars if len(arguments([x])) >= FEWEST_TERMS and is_coefficient(x)]
    saved = arguments(wide) - arguments([x for x in scalars if x not in set(wide)])
    if len(saved) - len(wide) < FEWEST_TERMS:
        return outputs
    symbols = list(map(coordinates.symbol, coordinates.derive_scalars(wide).tolist()))
    known.add(symbols, per_row=False)
    new = {x: ops.cast(symbol, x.dtype) for x, symbol in zip(wide, symbols, strict=True)}
    return [*graph.substitute(outputs[:1], new), *outputs[1:]]
