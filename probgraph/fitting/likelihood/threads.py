"""Applies a function to blocks, on one thread or on several, with the results in their order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Mapper:
    """Like `map`, on up to `workers` threads, which start when first needed and end with it."""

    def __init__(self, workers: int) -> None:
        self._pool = ThreadPoolExecutor(workers, "probgraph") if workers > 1 else None

    def __call__(
        self, function: Callable[[_Item], _Result], blocks: Sequence[_Item]
    ) -> list[_Result]:
        if self._pool is None or len(blocks) < 3:
            return list(map(function, blocks))
        return list(self._pool.map(np.errstate(all="ignore")(function), blocks))
