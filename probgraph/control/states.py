"""The variables of a loop: their first values, and what each step must keep about them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from probgraph.graph import (
    Shape,
    Spec,
    Tensor,
    as_value,
    compatible,
    conformed,
    constant,
    control_dependencies,
    convert_exactly,
    convert_to_tensor,
    merge_shapes,
    topological_order,
)
from probgraph.graph.shapes import as_shape
from probgraph.ops.logic import cast_op

_PYTHON_NUMBERS = (int, float)


class State(NamedTuple):
    """One loop variable.

    Attributes:
        first: A Tensor, or a Python number, whose dtype is still open.
        narrowed: Whether a dtype narrower than Python's own has been tried for it.
    """

    label: str
    first: Tensor | float
    spec: Spec
    narrowed: bool = False

    def start(self) -> Tensor:
        """The value before the first step."""
        if isinstance(self.first, Tensor):
            return self.first
        return constant(self.first, self.spec.dtype)

    def following(self, returned: Any) -> Tensor:
        """What a step returned for this variable, if it can be the next value."""
        dtype, shape = self.spec
        if type(returned) in _PYTHON_NUMBERS:
            returned = convert_exactly(returned, dtype, self.label)
        with control_dependencies(None):
            value = convert_to_tensor(returned)
            if value.dtype != dtype:
                raise TypeError(
                    f"{self.label} starts as {dtype}, but a step returns {value.name!r}, which is "
                    f"{value.dtype}. Start it in that dtype, or use pg.cast."
                )
            if not compatible(value.shape, shape):
                raise ValueError(
                    f"{self.label} starts with shape {shape}, but a step returns {value.name!r}, "
                    f"of shape {value.shape}. Start it in that shape; in a while_loop, "
                    "shape_invariants can let a size change."
                )
            return conformed(value, shape)


def as_states(
    loop: str, firsts: Sequence[Any], invariants: Sequence[Shape] | None = None
) -> list[State]:
    """The loop variables that start from these values."""
    states = []
    for index, first in enumerate(firsts):
        label, value = f"{loop}: loop variable {index}", convert_to_tensor(first)
        shape = value.shape if invariants is None else as_shape(invariants[index])
        if not compatible(shape, value.shape) or merge_shapes(shape, value.shape) != value.shape:
            raise ValueError(
                f"{label} starts with shape {value.shape}, which does not fit its shape invariant "
                f"{shape}. Write None for each size that is unknown or changes."
            )
        kept = first if type(first) in _PYTHON_NUMBERS else value
        states.append(State(label, kept, Spec(value.dtype, shape)))
    return states


def settled(states: Sequence[State], returned: Sequence[Any]) -> list[State] | None:
    """The states with the dtypes to trace with next, or None if these were right."""
    # Each state narrows at most once and then only widens, so the search ends.
    for revise in (_narrowed, _widened):
        revised = list(map(revise, states, returned))
        if any(a is not b for a, b in zip(states, revised, strict=True)):
            return revised
    return None


def _narrowed(state: State, returned: Any) -> State:
    if isinstance(state.first, Tensor) or state.narrowed or type(returned) in _PYTHON_NUMBERS:
        return state
    dtype = np.result_type(_narrowest(as_value(returned)), state.first)
    if dtype.itemsize == 8 or not _fits(state.first, dtype):
        return state
    return state._replace(spec=Spec(dtype, state.spec.shape), narrowed=True)


def _widened(state: State, returned: Any) -> State:
    if isinstance(state.first, Tensor):
        return state
    old = state.spec.dtype
    new = np.result_type(
        old, returned if type(returned) in _PYTHON_NUMBERS else as_value(returned).dtype
    )
    return state if new == old else state._replace(spec=Spec(new, state.spec.shape))


def _narrowest(value: Any) -> np.dtype[Any]:
    """The dtype that `value` might have had, if a Python number had not widened it."""
    sources = [value]
    if isinstance(value, Tensor):
        sources = topological_order([value], _promoted_inputs)
    dtypes: list[np.dtype[Any]] = [x.dtype for x in sources if x.dtype.kind == value.dtype.kind]
    return min(dtypes, key=lambda dtype: dtype.itemsize)


def _promoted_inputs(node: Tensor) -> Sequence[Tensor]:
    return [] if node.op is cast_op else [x for x in node.inputs if x.dtype.kind == node.dtype.kind]


def _fits(number: float, dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or np.iinfo(dtype).min <= number <= np.iinfo(dtype).max
