"""The containers in which results hand out their numbers."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from probgraph.graph import Array

_Item = TypeVar("_Item")


class Frozen(dict[str, _Item]):
    """A dict that cannot be changed, with arrays that cannot either."""

    def __init__(self, values: Mapping[str, _Item]) -> None:
        super().__init__({name: read_only(value) for name, value in values.items()})

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("A result cannot be changed. Take a copy with dict(...).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


def read_only(value: _Item) -> _Item:
    """For an array, a copy that cannot be written to; a NumPy scalar if it has no axes."""
    if not isinstance(value, np.ndarray):
        return value
    copy = value.copy()
    copy.flags.writeable = False
    return cast(_Item, copy if copy.ndim else copy[()])


def by_name(flat: Array, like: Mapping[str, Array]) -> dict[str, Array]:
    """The last axis of `flat`, which runs over all the entries of `like`, split by parameter."""
    pieces, start = {}, 0
    for name, value in like.items():
        piece = flat[..., start : start + value.size]
        pieces[name], start = piece.reshape(flat.shape[:-1] + value.shape), start + value.size
    return pieces


def plain(value: object) -> Any:
    """Dicts, lists, text and numbers only. JSON has no NaN or infinity, so those become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
