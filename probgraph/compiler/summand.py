"""What each row adds to a sum, what can be asked of the sum, and the form of the answer."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from probgraph.graph import Array, Program, Tensor, placeholder_op, purify
from probgraph.graph.op import variable_op

FLOAT = np.dtype(np.float64)
NOT_ASKED = np.zeros(())
# The most coordinates of a Hessian, besides its diagonal blocks, for which it is formed at all.
LARGEST_HESSIAN = 2000
# Beside a larger factor, the one that it multiplies may have underflowed.
LARGEST_FACTOR = 1e90

# "barrier" adds a barrier on each edge, and "smoothed" also rounds each kink.
# "outer_product" has, as minus its Hessian, the sum of the outer products of the rows' gradients.
Variant: TypeAlias = Literal["exact", "barrier", "smoothed", "outer_product"]


class NoPlan(Exception):
    """A summand has no plan of some kind. The message says why, in words for the user."""

    @classmethod
    def at(cls, node: Tensor) -> Self:
        return cls(f"`{node.op.name}`, as it is used, has no rule for one row's derivatives")


class Request(NamedTuple):
    """A point, and what is wanted there."""

    z: Array  # The coordinates.
    order: int  # The highest derivative: 0, 1 or 2.
    # If given, the second derivative is the Hessian times these columns. Rounding then hurts less
    # in directions along which large terms cancel.
    directions: Array | None = None
    variant: Variant = "exact"
    # The radius of the corners, and the barrier's weight, in those variants.
    smoothing: float = 0.0


class Sums(NamedTuple):
    """A sum and its derivatives; `magnitude` is the size of the terms that cancel in it."""

    value: Any
    magnitude: Any
    gradient: Array
    hessian: Array

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.value + self.gradient.sum() + self.hessian.sum())


def total(parts: Sequence[Sums]) -> Sums:
    return parts[0] if len(parts) == 1 else Sums(*summed(parts))


def summed(records: Sequence[Sequence[Any]]) -> list[Any]:
    """The sum of each field over some records, added in their order."""
    return [sum(each[1:], each[0]) for each in zip(*records, strict=True)]


def pure(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Program:
    """The outputs as a function of the inputs alone. Raises ValueError if they need more."""
    given = set(inputs)

    def boundary(node: Tensor) -> Tensor | None:
        if node not in given and node.op in (placeholder_op, variable_op):
            raise ValueError(
                f"The model depends on {node.name!r}, which is a Variable, a placeholder or a "
                "random draw. Make it an argument, and name it in init, fixed or covariates."
            )
        return node if node in given else None

    copies, _, checks = purify(outputs, boundary)
    return Program(tuple(inputs), tuple(copies), tuple(checks))


class Summand:
    """The pure graph of each row's value, in `size` coordinates and then the smoothing."""

    def __init__(
        self, rows: Tensor, variables: Sequence[Tensor], columns: Sequence[Tensor], weighted: bool
    ) -> None:
        (*self.coordinates, self.smoothing), self.columns = variables, columns
        program = pure([*variables, *columns], [rows])
        self.inputs, (self.rows,), self.checks = program.inputs, program.outputs, program.checks
        shapes = [tuple(size or 0 for size in each.shape or ()) for each in self.coordinates]
        edges = list(accumulate(map(math.prod, shapes), initial=0))
        self._spans = list(zip(pairwise(edges), shapes, strict=True))
        self.weights, self.size = columns[-1] if weighted else None, edges[-1]

    def split(self, z: Array) -> list[Array]:
        return [z[a:b].reshape(shape) if shape else z[a] for (a, b), shape in self._spans]
