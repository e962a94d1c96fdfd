"""The types of a distribution's methods: arrays in, array out; Tensor in, Tensor out."""

from collections.abc import Callable
from typing import Protocol, cast, overload

from numpy.typing import ArrayLike

from probgraph.graph import Array, Tensor, Value, ValueLike


class _Bound(Protocol):
    @overload
    def __call__(self, x: Tensor, /) -> Tensor: ...
    @overload
    def __call__(self, x: ArrayLike, /) -> Array: ...
    @overload
    def __call__(self, x: ValueLike, /) -> Value: ...


class _Method(Protocol):
    def __get__(self, instance: object, owner: type | None = None) -> _Bound: ...


def pointwise(method: Callable[..., Value]) -> _Method:
    """Give a method of one argument its overloads. At run time the method is unchanged."""
    return cast(_Method, method)
