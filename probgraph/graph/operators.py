"""Python's and NumPy's spellings of ops. This is the one place where `graph` reaches up."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np
from numpy.typing import DTypeLike

import probgraph
from probgraph.graph.dispatch import EQUIVALENTS, call_equivalent
from probgraph.graph.shapes import Axes, Shape, is_static

if TYPE_CHECKING:
    from probgraph.graph.tensor import Tensor
    from probgraph.graph.values import Array, ValueLike
    from probgraph.runtime import Session

FILLING = (
    "To fill an array in a loop, collect the Tensors in a list and join them with pg.stack, or "
    "write the recursion with pg.scan."
)


def _method(function: object) -> Callable[..., Tensor]:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result: Tensor = EQUIVALENTS[function](self, *args, **kwargs)
        return result

    return method


def _operator(function: object) -> Callable[[Any, ValueLike], Tensor]:
    return _method(function)


def _reflected(function: object) -> Callable[[Any, ValueLike], Tensor]:
    return lambda self, other: EQUIVALENTS[function](other, self)


def _reduction(function: Callable[..., Any]) -> Callable[..., Tensor]:
    def method(self: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return _method(function)(self, axis, keepdims=keepdims)

    method.__qualname__ = f"Tensor.{function.__name__}"
    method.__doc__ = f"`np.{function.__name__}` over some axes, by default all of them."
    return method


def _spread(function: Callable[..., Any]) -> Callable[..., Tensor]:
    def method(self: Tensor, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Tensor:
        return _method(function)(self, axis, ddof=ddof, keepdims=keepdims)

    method.__qualname__ = f"Tensor.{function.__name__}"
    method.__doc__ = f"`np.{function.__name__}` over some axes, with the divisor n - ddof."
    return method


class Operators:
    """The operators and array-like methods of a Tensor."""

    __slots__ = ()
    __pandas_priority__ = 5000

    if TYPE_CHECKING:
        name: str
        shape: Shape

    __add__, __radd__ = _operator(np.add), _reflected(np.add)
    __sub__, __rsub__ = _operator(np.subtract), _reflected(np.subtract)
    __mul__, __rmul__ = _operator(np.multiply), _reflected(np.multiply)
    __truediv__, __rtruediv__ = _operator(np.divide), _reflected(np.divide)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _reflected(np.floor_divide)
    __mod__, __rmod__ = _operator(np.mod), _reflected(np.mod)
    __pow__, __rpow__ = _operator(np.power), _reflected(np.power)
    __matmul__, __rmatmul__ = _operator(np.matmul), _reflected(np.matmul)
    __and__, __rand__ = _operator(np.bitwise_and), _reflected(np.bitwise_and)
    __or__, __ror__ = _operator(np.bitwise_or), _reflected(np.bitwise_or)
    __xor__, __rxor__ = _operator(np.bitwise_xor), _reflected(np.bitwise_xor)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __neg__, __pos__ = _method(np.negative), _method(np.positive)
    __abs__, __invert__ = _method(np.absolute), _method(np.invert)
    __hash__ = object.__hash__

    sum, prod, mean = _reduction(np.sum), _reduction(np.prod), _reduction(np.mean)
    max, min = _reduction(np.max), _reduction(np.min)
    all, any = _reduction(np.all), _reduction(np.any)
    var, std = _spread(np.var), _spread(np.std)

    def __eq__(self, other: Any) -> Tensor:  # type: ignore[override]
        return self._compare(np.equal, other)

    def __ne__(self, other: Any) -> Tensor:  # type: ignore[override]
        return self._compare(np.not_equal, other)

    def _compare(self, function: np.ufunc, other: Any) -> Tensor:
        is_numeric = other is not None and not isinstance(other, str)
        return _method(function)(self, other) if is_numeric else NotImplemented

    def __getitem__(self, index: Any) -> Tensor:
        result: Tensor = probgraph.ops.getitem(self, index)
        return result

    @property
    def T(self) -> Tensor:
        """The axes in reverse order."""
        return _method(np.transpose)(self)

    @property
    def size(self) -> int | Tensor:
        """The number of elements: an int if it is known now, and a Tensor if not."""
        return math.prod(self.shape) if is_static(self.shape) else _method(np.size)(self)

    def copy(self) -> Tensor:
        """The Tensor itself, since nothing can change it in place."""
        return cast("Tensor", self)

    def transpose(self, *axes: Any) -> Tensor:
        """The axes in that order, by default in reverse."""
        return _method(np.transpose)(self, axes[0] if len(axes) == 1 else axes or None)

    def repeat(self, repeats: ValueLike, axis: int | None = None) -> Tensor:
        """Each slice along an axis so many times, by default each of the flattened elements."""
        return _method(np.repeat)(self, repeats, axis)

    def reshape(self, *shape: ValueLike) -> Tensor:
        """The same elements in another shape."""
        return _method(np.reshape)(self, shape[0] if len(shape) == 1 else shape)

    def ravel(self) -> Tensor:
        """The elements as a vector."""
        return self.reshape(-1)

    flatten = ravel

    def squeeze(self, axis: Axes = None) -> Tensor:
        """The same elements without some axes of size one, by default all of them."""
        return _method(np.squeeze)(self, axis)

    def cumsum(self, axis: int | None = None) -> Tensor:
        """The running sums along an axis, by default of the flattened elements."""
        return _method(np.cumsum)(self, axis)

    def cumprod(self, axis: int | None = None) -> Tensor:
        """The running products along an axis, by default of the flattened elements."""
        return _method(np.cumprod)(self, axis)

    def dot(self, other: ValueLike) -> Tensor:
        """`np.dot` with another value."""
        return _method(np.dot)(self, other)

    def clip(self, min: ValueLike | None = None, max: ValueLike | None = None) -> Tensor:
        """The values moved between two bounds, either of which may be None."""
        return _method(np.clip)(self, min, max)

    def astype(self, dtype: DTypeLike) -> Tensor:
        """The same values in another dtype."""
        return _method(np.astype)(self, dtype)

    def eval(
        self, feed_dict: Mapping[Any, Any] | None = None, session: Session | None = None
    ) -> Array:
        """The value, from `session`, else the open Session, else a temporary one."""
        result: Array = probgraph.runtime.evaluate(cast("Tensor", self), feed_dict, session)
        return result

    def run(
        self, feed_dict: Mapping[Any, Any] | None = None, session: Session | None = None
    ) -> None:
        """Evaluate for the effect, as for an initializer or a training step."""
        self.eval(feed_dict, session)

    def __len__(self) -> int:
        if not self.shape or self.shape[0] is None:
            raise TypeError(
                f"Tensor {self.name!r} of shape {self.shape} has no length that is known while "
                "the graph is built. Use pg.shape(tensor)[0], or pg.scan to loop over it."
            )
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return iter([self[index] for index in range(len(self))])

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"Tensor {self.name!r} has no truth value until it is run. "
            "Choose with pg.where or pg.cond, and combine conditions with &, | and ~."
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        if method == "outer" and (added := tuple(range(-np.ndim(args[1]), 0))):
            args = np.expand_dims(args[0], added), args[1]
        function = ufunc if method in ("__call__", "outer") else getattr(ufunc, method)
        return self._dispatch(function, name, args, kwargs)

    def __array_function__(
        self, function: Any, types: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        return self._dispatch(function, function.__name__, args, kwargs)

    def _dispatch(
        self, function: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if function not in EQUIVALENTS:
            raise TypeError(
                f"{name} has no matching op, so it cannot take Tensor {self.name!r}. "
                "Compose it from pg's ops, or define one with pg.op."
            )
        return call_equivalent(function, name, args, kwargs, Operators)

    if not TYPE_CHECKING:  # A type checker would take these to mean that a Tensor is an array.

        def __array__(self, *args, **kwargs):
            raise TypeError(
                f"Tensor {self.name!r} has no value until it is run. Call .eval() for the value; "
                "to go on building, use pg's or NumPy's functions (pg.stack joins Tensors, and "
                "SciPy's logsumexp and softmax are pg.reduce_logsumexp and pg.nn.softmax). "
                "For `array[tensor]`, write `pg.gather(array, tensor)`; for `frame @ tensor`, "
                f"`frame.to_numpy() @ tensor`. {FILLING}"
            )

        def __setitem__(self, index, value):
            raise TypeError(
                f"Tensor {self.name!r} cannot be changed in place. To replace some elements, use "
                f"np.where. {FILLING}"
            )

        __float__ = __int__ = __array__
