"""The node of a graph."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from probgraph.graph.frames import take_over_matmul
from probgraph.graph.graph import SCRATCH, Graph
from probgraph.graph.operators import Operators
from probgraph.graph.shapes import Shape, as_shape, compatible, is_static, merge_shapes

if TYPE_CHECKING:
    from probgraph.graph.op import Op

next_serial = itertools.count().__next__


class Spec(NamedTuple):
    """What is known about a value before it is computed."""

    dtype: np.dtype[Any]
    shape: Shape


class Tensor(Operators):
    """A value that a Session can compute: an op applied to other Tensors.

    Ops make Tensors; the constructor is not for users.

    Attributes:
        name: The unique, scoped name.
        dtype: The NumPy dtype.
        shape: A tuple with None for each unknown size, or None if the rank is unknown.
        graph: The Graph that it belongs to.
        op: The op that computes it.
        inputs: The op's inputs.
        control_inputs: The nodes that run before it, although it does not use their values.
    """

    __slots__ = (
        *("op", "inputs", "attrs", "control_inputs", "dtype", "shape", "graph", "name"),
        *("_serial", "_parts", "_extent", "_shape_is_asserted", "__weakref__"),
    )
    __match_args__ = ("op", "inputs")

    def __init__(
        self,
        op: Op,
        inputs: tuple[Tensor, ...],
        attrs: Mapping[str, Any],
        spec: Spec,
        graph: Graph,
        name: str | None = None,
        *,
        parts: tuple[Spec, ...] = (),
        control_inputs: tuple[Tensor, ...] = (),
        keep: bool = False,
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.attrs = attrs
        self.control_inputs = control_inputs
        self.dtype: np.dtype[Any] = spec.dtype
        self.shape = spec.shape
        self.graph = graph
        self._serial = next_serial()
        self._parts = parts
        self._extent = self._find_extent()
        self._shape_is_asserted = False
        self.name = graph._register(self, name, keep)
        take_over_matmul()

    def _find_extent(self) -> frozenset[object]:
        """The shapes whose broadcast is this node's, unknown ones standing as serial numbers."""
        if is_static(self.shape):
            return frozenset([self.shape]) if self.shape else _SCALAR
        if self.op.shaped_like is not None:
            return self.inputs[self.op.shaped_like]._extent
        if self.op.is_elementwise:
            extent = _SCALAR.union(*(each._extent for each in self.inputs))
            if len(extent) <= _LARGEST_EXTENT:
                return extent
        return frozenset([self._serial])

    @property
    def ndim(self) -> int:
        """The number of axes, which must be known."""
        if self.shape is None:
            raise ValueError(
                f"The rank of Tensor {self.name!r} is unknown. Give its placeholder a shape, "
                "with None for each unknown size, or call set_shape."
            )
        return len(self.shape)

    def get_shape(self) -> Shape:
        """The static shape."""
        return self.shape

    def set_shape(self, shape: Iterable[int | None] | None) -> None:
        """State more about the shape than could be inferred. Runs check the statement."""
        stated = as_shape(shape)
        if not compatible(self.shape, stated):
            raise ValueError(
                f"Tensor {self.name!r} has shape {self.shape}, which contradicts {stated}. "
                "Use pg.reshape to change a shape."
            )
        self.shape = merge_shapes(self.shape, stated)
        self._shape_is_asserted = True

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} shape={self.shape} dtype={self.dtype}>"

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> str:
        raise TypeError(
            f"Tensor {self.name!r} cannot be pickled. Pickle its value, or save Variables with "
            "pg.train.Saver."
        )


_SCALAR: frozenset[object] = frozenset()
# A long chain of ops must not take quadratic time, so larger sets of shapes are not tracked.
_LARGEST_EXTENT = 8


def spec_of(tensor: Tensor) -> Spec:
    """A Tensor's dtype and static shape."""
    return Spec(tensor.dtype, tensor.shape)


def same_shape(first: Tensor, second: Tensor) -> bool:
    """Whether two Tensors are certain to have one shape on every run."""
    return first.shape == second.shape and (
        is_static(first.shape) or first._extent == second._extent
    )


def rebuilt(node: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    """A private copy of a node with other inputs of the same dtypes and shapes.

    It keeps the node's name, for error messages, and drops its control inputs.
    """
    spec = Spec(node.dtype, node.shape)
    return Tensor(node.op, tuple(inputs), node.attrs, spec, SCRATCH, node.name, parts=node._parts)
