"""Where values enter a graph, and how a composed function is named."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any, cast

from numpy.typing import ArrayLike, DTypeLike

from probgraph.graph.graph import get_default_graph
from probgraph.graph.op import as_value, elementwise, leaf_op, new_constant, op
from probgraph.graph.shapes import Shape, as_shape, compatible, is_static
from probgraph.graph.tensor import Spec, Tensor, next_serial, spec_of
from probgraph.graph.values import (
    Array,
    ValueFunction,
    ValueLike,
    as_array,
    as_dtype,
    convert_exactly,
)

placeholder_op = leaf_op("placeholder")


def constant(
    value: ArrayLike,
    dtype: DTypeLike | None = None,
    shape: int | Iterable[int] | None = None,
    name: str | None = None,
) -> Tensor:
    """A Tensor that holds a copy of `value`. With `shape`, one number is repeated to fill it."""
    array = _as_constant(value, dtype)
    if shape is not None:
        sizes = as_shape(shape)
        if not is_static(sizes):
            raise ValueError(f"The shape of a constant must be fully known, but it is {sizes}.")
        if array.size == 1:
            array = array.repeat(math.prod(sizes))
        array = array.reshape(sizes)
    node = new_constant(array, get_default_graph(), name)
    node.control_inputs = node.graph._building.control_inputs
    return node


def _as_constant(value: ArrayLike, dtype: DTypeLike | None) -> Array:
    what = "The value of a constant"
    return as_array(value, what) if dtype is None else convert_exactly(value, as_dtype(dtype), what)


def convert_to_tensor(
    value: ValueLike, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """A Tensor as it is, a list of Tensors stacked, and anything else as a constant."""
    converted = as_value(value)
    if not isinstance(converted, Tensor):
        return new_constant(_as_constant(converted, dtype), get_default_graph(), name)
    if dtype is not None and converted.dtype != as_dtype(dtype):
        raise TypeError(
            f"Tensor {converted.name!r} is {converted.dtype}, not {as_dtype(dtype)}. Use pg.cast."
        )
    return converted


def placeholder(
    dtype: DTypeLike, shape: Iterable[int | None] | None = None, name: str | None = None
) -> Tensor:
    """A Tensor whose value each run is fed. None is an unknown size, or an unknown rank."""
    spec = Spec(as_dtype(dtype), as_shape(shape))
    return Tensor(placeholder_op, (), {}, spec, get_default_graph(), name, keep=True)


def _declared_shape(actual: Shape, *, declared: Shape) -> Shape:
    if not compatible(actual, declared):
        raise ValueError(f"the default has shape {actual}, but shape is {declared}")
    return declared


# Not elementwise, since a feed need not have the shape of the default.
@op(shape=_declared_shape, keeps_nan=True, name="placeholder_with_default")
def _default(x: Array, *, declared: Shape) -> Array:
    _declared_shape(x.shape, declared=declared)
    return x


_default.vjp(lambda g, y, x, *, declared: g)


def placeholder_with_default(
    input: ValueLike, shape: Iterable[int | None] | None, name: str | None = None
) -> Tensor:
    """A Tensor that may be fed any value of that shape, and that is `input` when it is not fed."""
    node: Tensor = _default.build([convert_to_tensor(input)], {"declared": as_shape(shape)}, name)
    return node


def symbol(spec: Spec, name: str = "argument") -> Tensor:
    """A placeholder for the library's own use, which the graph does not keep."""
    return Tensor(placeholder_op, (), {}, spec, get_default_graph(), name)


def symbol_like(tensor: Tensor, name: str = "argument") -> Tensor:
    """A symbol that has the dtype of `tensor`, and is known to have its shape on every run."""
    result = symbol(spec_of(tensor), name)
    result._extent = tensor._extent
    return result


@elementwise(code="{0}", keeps_nan=True, is_native=True)
def identity(input: Array) -> Array:
    """The same value, as a new node that can carry a name or control dependencies."""
    return input


identity.vjp(lambda g, y, x: g)


def composite(function: Callable[..., Any]) -> ValueFunction:
    """Give a function made of ops the `name` keyword and the types that every op has."""

    @functools.wraps(function)
    def named(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        if name is None:
            return function(*args, **kwargs)
        since = next_serial()
        result = function(*args, **kwargs)
        if type(result) is not Tensor or result._serial < since or not result.inputs:
            return identity(result, name=name)
        # The last node again, under the name; the unnamed one is then freed.
        parts = (result.op, result.inputs, result.attrs, spec_of(result), result.graph, name)
        return Tensor(*parts, control_inputs=result.control_inputs, keep=True)

    signature = inspect.signature(function)
    keyword = inspect.Parameter("name", inspect.Parameter.KEYWORD_ONLY, default=None)
    parameters = [*signature.parameters.values(), keyword]
    vars(named)["__signature__"] = signature.replace(parameters=parameters)
    return cast(ValueFunction, named)
