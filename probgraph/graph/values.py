"""The types of values, and the conversion of what users pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from probgraph.graph.tensor import Tensor

Array: TypeAlias = NDArray[Any]
Value: TypeAlias = Tensor | Array | float
ValueLike: TypeAlias = "Tensor | ArrayLike | Sequence[ValueLike]"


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
