"""Shapes of events and of the arguments of a distribution's methods."""

from __future__ import annotations

from typing import TYPE_CHECKING

from probgraph import ops
from probgraph.graph import Shape, Value, ValueLike, is_static
from probgraph.parameters.construction import common_shape
from probgraph.parameters.values import ending_in, leading_shape, static_shape

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution


def event_shape(law: Distribution) -> Shape:
    """The trailing axes of the parameters that are at least as large as an event."""
    ndims = law._support_ndims
    if not ndims:
        return ()
    unknown = (None,) * ndims
    shapes = {
        f"parameter {index}": (static_shape(value) or unknown)[-ndims:]
        for index, value in enumerate(_event_sized(law))
    }
    return common_shape(shapes, type(law).__name__) if shapes else unknown


def runtime_event_shape(law: Distribution) -> ops.RuntimeShape:
    """The event shape as a tuple if it is known now, otherwise as an integer Tensor."""
    static = law.event_shape
    if is_static(static):
        return static
    ndims = law._support_ndims
    shapes = [ops.shape_of(value)[-ndims:] for value in _event_sized(law)]
    if not shapes:
        raise law._missing("a known event shape", "the property event_shape")
    return ops.broadcast_shapes(*shapes)


def _event_sized(law: Distribution) -> list[Value]:
    ndims = law._support_ndims
    return [leaf.value for leaf in law._leaves() if leaf.role.constraint.event_ndims >= ndims]


def checked(law: Distribution, x: Value, name: str) -> Value:
    """`x`, which must end in the event shape and broadcast against the batch before that."""
    ndims, shape = law._support_ndims, static_shape(x)
    if ndims and shape is not None:
        event = law.event_shape or (None,) * ndims
        pairs = zip(reversed(shape), reversed(event), strict=False)
        if len(shape) < ndims or any(None not in pair and pair[0] != pair[1] for pair in pairs):
            raise ValueError(
                f"{type(law).__name__}: the shape of {name} must end in the event shape {event}, "
                f"but it is {shape}."
            )
    if shape and law.batch_shape:
        shapes = {name: leading_shape(shape, ndims), "the parameters": law.batch_shape}
        common_shape(shapes, type(law).__name__)
    return ending_in(x, law.event_shape) if ndims else x


def sample_shape(given: ValueLike, owner: str) -> ops.RuntimeShape:
    """A count, or a sequence or Tensor of counts, as a shape."""
    try:
        sizes = ops.as_runtime_shape(given)
    except TypeError:
        raise TypeError(
            f"{owner}: sample_shape must be an integer or a list of integers, but it is {given!r}."
        ) from None
    if isinstance(sizes, tuple) and any(size < 0 for size in sizes):
        raise ValueError(f"{owner}: sample_shape cannot have a negative size, but it is {given!r}.")
    return sizes
