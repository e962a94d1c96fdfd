"""The types of values, and the conversion of what users pass."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from probgraph.graph.tensor import Tensor

Array: TypeAlias = NDArray[Any]
Value: TypeAlias = Tensor | Array | float
ValueLike: TypeAlias = "Tensor | ArrayLike | Sequence[ValueLike]"


class ValueFunction:
    """The type of a function that follows the rule: any Tensor in, Tensor out."""

    if TYPE_CHECKING:
        __name__: str

        @overload
        def __call__(self, x: Tensor, /, *args: Any, **kwargs: Any) -> Tensor: ...
        @overload
        def __call__(self, x: object, y: Tensor, /, *args: Any, **kwargs: Any) -> Tensor: ...
        @overload
        def __call__(self, x: object, y: object, z: Tensor, /, **kwargs: Any) -> Tensor: ...
        @overload
        def __call__(self, xs: Sequence[Tensor], /, *args: Any, **kwargs: Any) -> Tensor: ...
        @overload
        def __call__(self, x: ArrayLike, /, *args: ArrayLike | None, **kwargs: Any) -> Array: ...
        @overload
        def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
        def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...


def as_array(value: object, what: str = "A value") -> Array:
    """Real numbers as an array, or as a NumPy scalar if there is no axis. Seldom a copy."""
    if getattr(value, "_mask", False) is not False and np.ma.is_masked(value):
        raise ValueError(f"{what} has masked entries. Drop them, or call .filled(np.nan).")
    array = np.asarray(value)
    if array.dtype.kind == "O" and all(map(_is_number, array.flat)):
        array = array.astype(np.float64)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{what} must be real numbers, but it is {_brief(value)} ({array.dtype}). "
            "Convert it to a float array first."
        )
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return array if array.ndim else array[()]


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Check a dtype that a user wrote."""
    result = np.dtype(dtype)
    if result.kind not in "biuf":
        raise TypeError(f"dtype must be a bool, integer or float type, but it is {result}.")
    return result


def convert_exactly(value: object, dtype: np.dtype[Any], what: str) -> Array:
    """Convert to `dtype`, allowing rounding between floats and no other change of value."""
    array = as_array(value, what)
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
        lost = np.isinf(converted) & ~np.isinf(array) if dtype.kind == "f" else converted != array
    if lost.any():
        raise ValueError(
            f"{what} must be {dtype}, which cannot hold {np.extract(lost, array)[0]}. "
            "Round or cast the value yourself, or use a wider dtype."
        )
    return converted


def adapted(number: Any, dtypes: tuple[np.dtype[Any], ...]) -> Any:
    """A Python number in the dtype of its companions, as in NumPy, unless it does not fit."""
    scalar_type, low, high = _adapted_type(type(number) is float, dtypes)
    fits = low <= number <= high or (type(number) is float and not math.isfinite(number))
    return scalar_type(number) if fits else as_array(number)


@functools.lru_cache(maxsize=1024)
def _adapted_type(is_float: bool, dtypes: tuple[np.dtype[Any], ...]) -> tuple[type, float, float]:
    """The type that a Python number takes beside `dtypes`, and the range in which it fits."""
    dtype = np.result_type(*dtypes, 0.0 if is_float else 0)
    if dtype.kind == "f":
        return dtype.type, float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return dtype.type, np.iinfo(dtype).min, np.iinfo(dtype).max


def holds_tensor(value: object) -> bool:
    """Whether a value is a Tensor or a nested list that has one."""
    if isinstance(value, list | tuple):
        return not _NUMBERS.issuperset(map(type, value)) and any(map(holds_tensor, value))
    return isinstance(value, Tensor)


_NUMBERS = frozenset([bool, int, float])


def _is_number(value: object) -> bool:
    return hasattr(value, "__float__") and not isinstance(value, str | complex)


def _brief(value: object) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 60 else text[:57] + "..."
