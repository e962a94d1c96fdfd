"""Decorators that give methods their types: arrays in, array out; Tensor in, Tensor out.

At run time the methods are unchanged. A type checker cannot see whether an object's parameters
are Tensors, so these types assume that they are plain.
"""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol, TypeVar, cast, overload

from numpy.typing import ArrayLike

from probgraph.graph import Array, Tensor, Value, ValueLike
from probgraph.ops import Seed

_Bound_co = TypeVar("_Bound_co", covariant=True)
_Sizes = int | Sequence[int]
_AnySizes = int | Sequence[int | Tensor] | Tensor


class _Method(Protocol[_Bound_co]):
    def __get__(self, instance: object, owner: type | None = None) -> _Bound_co: ...


class _Pointwise(Protocol):
    @overload
    def __call__(self, x: Tensor, /) -> Tensor: ...
    @overload
    def __call__(self, x: ArrayLike, /) -> Array: ...
    @overload
    def __call__(self, x: ValueLike, /) -> Value: ...


class _LogDet(Protocol):
    @overload
    def __call__(self, x: Tensor, /, event_ndims: int | None = None) -> Tensor: ...
    @overload
    def __call__(self, x: ArrayLike, /, event_ndims: int | None = None) -> Array: ...
    @overload
    def __call__(self, x: ValueLike, /, event_ndims: int | None = None) -> Value: ...


class _Sampler(Protocol):
    @overload
    def __call__(
        self, sample_shape: Tensor, seed: Seed = None, *, symbolic: bool = False
    ) -> Tensor: ...
    @overload
    def __call__(
        self, sample_shape: _AnySizes = (), seed: Seed = None, *, symbolic: Literal[True]
    ) -> Tensor: ...
    @overload
    def __call__(
        self, sample_shape: _Sizes = (), seed: Seed = None, *, symbolic: Literal[False] = False
    ) -> Array: ...
    @overload
    def __call__(
        self, sample_shape: _AnySizes = (), seed: Seed = None, *, symbolic: bool = False
    ) -> Value: ...


def pointwise(method: Callable[..., Value]) -> _Method[_Pointwise]:
    """Type a method of one argument."""
    return cast(_Method[_Pointwise], method)


def per_event(method: Callable[..., Value]) -> _Method[_LogDet]:
    """Type a method of one argument and `event_ndims`."""
    return cast(_Method[_LogDet], method)


def sampler(method: Callable[..., Value]) -> _Method[_Sampler]:
    """Type `sample`."""
    return cast(_Method[_Sampler], method)


def summary(method: Callable[..., Value]) -> _Method[Callable[[], Array]]:
    """Type a method without arguments, such as `mean`."""
    return cast(_Method[Callable[[], Array]], method)
