"""The coordinates of a specialised plan: the summand's own, and then some derived from those.

An array that depends on the parameters alone, such as `exp(b)` in `X @ exp(b)`, needs no scalar
form. Its elements become coordinates too, and the chain rule leads back to the summand's own.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from probgraph import graph, ops
from probgraph.autodiff import backward
from probgraph.compiler.grids import sizes
from probgraph.compiler.reference import ReferencePlan
from probgraph.compiler.summand import FLOAT, LARGEST_HESSIAN, NoPlan, Request, Summand, Sums
from probgraph.graph import Array, Spec, Tensor


class Coordinates:
    """Numbers the coordinates, and makes a symbol for each that is used as a scalar.

    Attributes:
        places: For the summand's coordinates and each derived array, its elements' positions.
        positions: The position for which each symbol stands.
    """

    def __init__(self, summand: Summand) -> None:
        self._summand, self.size = summand, summand.size
        own = summand.split(np.arange(summand.size))
        self.places = dict(zip(summand.coordinates, map(np.asarray, own), strict=True))
        self.positions: dict[Tensor, int] = {}
        self._symbols: dict[int, Tensor] = {}
        self._derived: list[Tensor] = []

    def symbol(self, position: int) -> Tensor:
        if position not in self._symbols:
            self._symbols[position] = new = graph.symbol(Spec(FLOAT, ()), "coordinate")
            self.positions[new] = position
        return self._symbols[position]

    def derive(self, node: Tensor) -> Array:
        """The positions of new coordinates, which are the elements of a node of the summand."""
        if not graph.is_static(node.shape):
            raise NoPlan(f"the shape of `{node.op.name}` is not known in advance")
        places = self.size + np.arange(math.prod(node.shape)).reshape(node.shape)
        self.places[node], self.size = places, self.size + places.size
        self._derived.append(node)
        return np.asarray(places)

    def derive_scalars(self, scalars: Sequence[Tensor]) -> Array:
        """The same for expressions in the symbols."""
        packed, elements = ops.stack([ops.cast(x, FLOAT) for x in scalars]), {}
        used = [x for x in graph.topological_order([packed]) if x in self.positions]
        for source, places in self.places.items():
            for each in used:
                for at in np.argwhere(places == self.positions[each]).tolist():
                    elements[each] = ops.cast(source[*at] if at else source, FLOAT)
        return self.derive(graph.substitute([graph.convert_to_tensor(packed)], elements)[0])

    def chain_rule(self) -> "ChainRule | None":
        if not self._derived:
            return None
        values = ops.concat([ops.reshape(ops.cast(x, FLOAT), [-1]) for x in self._derived], 0)
        return ChainRule(self._summand, graph.convert_to_tensor(values), self.places)


class ChainRule:
    """Leads from a summand's coordinates to those and a vector of `values`, and back."""

    def __init__(self, summand: Summand, values: Tensor, places: dict[Tensor, Array]) -> None:
        reached = set(graph.topological_order([values]))
        arguments = [x for x in summand.coordinates if x in reached]
        self._at = np.concatenate([np.empty(0, np.intp), *(places[x] for x in arguments)], None)
        if len(self._at) > LARGEST_HESSIAN:  # The chain rule makes the Hessian dense in these.
            raise NoPlan(
                f"an expression in the parameters ties over {LARGEST_HESSIAN:,} of them together"
            )
        # The sum of the values, weighted by the slopes in them, has the terms of the chain rule.
        weights = graph.symbol_like(values, "weights")
        self._plan = ReferencePlan(
            Summand(values, [*arguments, summand.smoothing], [weights], True)
        )
        slopes = [x for x in backward([values], arguments, [weights]) if x is not None]
        self._is_affine = set(arguments).isdisjoint(
            graph.topological_order(slopes, graph.value_inputs)
        )
        self._size, self._ones = summand.size, np.ones(sizes(values))

    def extended(self, z: Array) -> Array:
        return np.concatenate([z, self._plan.row_values(z[self._at], [self._ones])])

    def pulled_back(self, z: Array, sums: Sums, order: int) -> Sums:
        """Sums in the extended coordinates, as sums in the summand's own."""
        size, at = self._size, self._at
        gradient, slopes = sums.gradient[:size].copy(), sums.gradient[size:]
        if order:
            own = self._plan.evaluate(Request(z[at], 1 if self._is_affine else order), [slopes])
            gradient[at] += own.gradient
        if order < 2:
            return sums._replace(gradient=gradient)
        whole = sums.hessian
        jacobian = self._constant_jacobian if self._is_affine else self._jacobian(z[at])
        jacobian = _placed(jacobian, np.arange(len(slopes)), at, (len(slopes), size), whole)
        half = whole[:, :size] + whole[:, size:] @ jacobian
        hessian = half[:size] + jacobian.T @ half[size:]
        if not self._is_affine:
            hessian = hessian + _placed(own.hessian, at, at, (size, size), whole)
        return sums._replace(gradient=gradient, hessian=hessian)

    @cached_property
    def _constant_jacobian(self) -> Array:
        return self._jacobian(np.zeros(len(self._at)))

    def _jacobian(self, z: Array) -> Array:
        if 0 < len(z) <= len(self._ones):
            return self._plan.row_gradients(z, [self._ones])
        seeds = np.eye(len(self._ones))
        return np.array([self._plan.evaluate(Request(z, 1), [x]).gradient for x in seeds])


def _placed(block: Array, rows: Array, columns: Array, shape: tuple[int, int], like: Any) -> Any:
    """A matrix that is zero but for a block, and is sparse if another is."""
    if isinstance(like, np.ndarray):
        matrix = np.zeros(shape)
        matrix[np.ix_(rows, columns)] = block
        return matrix
    i, j = block.nonzero()
    return sparse.csr_array((block[i, j], (rows[i], columns[j])), shape)
