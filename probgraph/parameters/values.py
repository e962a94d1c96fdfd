"""Conversion of arguments on entry, and questions that arrays and Tensors both answer."""

import numpy as np

from probgraph import ops
from probgraph.graph import (
    Array,
    Shape,
    Tensor,
    Value,
    as_array,
    as_value,
    compatible,
    elementwise,
    first_dtype,
    holds_tensor,
)


def is_python_number(value: object) -> bool:
    """Whether `value` has no dtype of its own, and so takes on that of its companions."""
    return type(value) in (float, int, bool)


def as_floating(value: object, owner: str, name: str) -> Value:
    """Convert the argument `name` of `owner`: float32 stays, other numbers become float64."""
    try:
        if type(value) is float or type(value) is int:
            return np.float64(value)
        converted = as_value(value) if holds_tensor(value) else as_array(value, "It")
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{owner}: {name} cannot be read as floats. {error}") from None
    if converted.dtype in (np.float64, np.float32):
        return converted
    return ops.cast(converted, np.float64)


def frozen(value: Value) -> Value:
    """A value that nobody can change: a read-only copy, if it is an array."""
    if not isinstance(value, np.ndarray):
        return value
    copy = value.copy()
    copy.flags.writeable = False
    return copy if copy.ndim else copy[()]


def is_single(value: Value) -> bool:
    """Whether `value` is float32."""
    return not isinstance(value, float) and value.dtype == np.float32


def as_double(value: Value) -> Value:
    """`value` in float64."""
    return ops.cast(value, np.float64) if is_single(value) else value


def all_true(flags: Value) -> bool:
    """Whether `flags` are known to be all true; those of a Tensor are not known."""
    if isinstance(flags, np.ndarray):
        return bool(flags.all())
    return not isinstance(flags, Tensor) and bool(flags)


def known_equal(a: Value, b: Value) -> bool:
    """Whether two values are known to be equal throughout; a Tensor equals only itself."""
    return a is b or all_true(ops.equal(a, b))


def static_shape(value: Value) -> Shape:
    """The shape as far as it is known before a run."""
    return () if isinstance(value, float | int) else value.shape


def last_size(value: Value, owner: str) -> int:
    """The size of the last axis, which `owner` must know before a run."""
    shape = static_shape(value)
    if not shape or shape[-1] is None:
        raise ValueError(
            f"{owner}: the last size must be known, but the shape is {shape}. "
            "Declare it with set_shape."
        )
    return shape[-1]


def ending_in(value: Value, event: Shape) -> Value:
    """`value`, checked on each run to end in `event` if its own sizes are unknown until then."""
    if not (event and isinstance(value, Tensor)):
        return value
    own = ((None,) * len(event) + (value.shape or ()))[-len(event) :]
    settled = all(size in (None, known) for size, known in zip(event, own, strict=True))
    return value if settled else _ending_in(value, event=event)


@elementwise(name="event_shape", dtype=first_dtype)
def _ending_in(x: Array, *, event: tuple[int | None, ...]) -> Array:
    if not compatible(x.shape[-len(event) :], event):
        raise ValueError(f"its shape must end in the event shape {event}, but it is {x.shape}")
    return x


_ending_in.vjp(lambda g, y, x, *, event: g)


def sum_of_last(value: Value, count: int) -> Value:
    """The sum over the last `count` axes."""
    return ops.reduce_sum(value, axis=tuple(range(-count, 0))) if count else value


def all_of_last(flags: Value, count: int) -> Value:
    """Whether all `flags` hold along the last `count` axes, some of which may be implicit."""
    shape = static_shape(flags)
    count = count if shape is None else min(count, len(shape))
    return ops.reduce_all(flags, axis=tuple(range(-count, 0))) if count else flags


def leading_shape(shape: Shape, count: int) -> Shape:
    """`shape` without its last `count` axes."""
    return shape[:-count] if shape and count else shape


def cover(value: Value, shape: tuple[int, ...]) -> Value:
    """Broadcast `value` against `shape`, leaving it alone if it already spans it."""
    if not shape or (own := static_shape(value)) == shape:
        return value
    if own is not None and len(own) >= len(shape):
        pairs = zip(own[-len(shape) :], shape, strict=True)
        if all(wanted in (1, size) for size, wanted in pairs):
            return value
    return value + np.zeros(shape, np.float32 if is_single(value) else np.float64)


def known_shape(value: Value) -> tuple[int, ...]:
    """The static shape with 1 for each unknown size: a shape that `value` is sure to span."""
    shape = static_shape(value)
    return tuple(1 if size is None else size for size in shape) if shape else ()


def batch_axes(value: Value, event_ndims: int) -> ops.RuntimeShape:
    """The run-time shape of `value` without its last `event_ndims` axes."""
    shape = static_shape(value)
    if shape is None:
        return ops.shape_of(value)[: -event_ndims or None]
    return ops.as_runtime_shape([ops.size_along(value, i) for i in range(len(shape) - event_ndims)])
