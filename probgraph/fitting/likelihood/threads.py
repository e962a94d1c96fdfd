"""Applies a function to blocks, on one thread or on several, with the results in their order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_BLOCKS_IN_A_TASK = 8


@dataclass(frozen=True)
class Mapper:
    """Like `map`, on up to `workers` threads."""

    workers: int = 1

    def __call__(
        self, function: Callable[[_Item], _Result], blocks: Sequence[_Item]
    ) -> list[_Result]:
        if self.workers == 1 or len(blocks) < 2 * _BLOCKS_IN_A_TASK:
            return list(map(function, blocks))

        @np.errstate(all="ignore")
        def task(start: int) -> list[_Result]:
            return list(map(function, blocks[start : start + _BLOCKS_IN_A_TASK]))

        with ThreadPoolExecutor(self.workers) as pool:
            tasks = pool.map(task, range(0, len(blocks), _BLOCKS_IN_A_TASK))
            return [result for results in tasks for result in results]
