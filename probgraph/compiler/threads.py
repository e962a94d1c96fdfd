"""Shares work on rows among threads, in pieces that do not depend on their number."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from probgraph.graph import Array

_Result = TypeVar("_Result")

# With fewer blocks, starting threads costs more than it saves. A long call seldom waits for the
# interpreter's lock, so even two of those gain.
_BLOCKS_WORTH_THREADS, _LONG_CALLS_WORTH_THREADS = 3, 2
# One NumPy call on so many rows is long, and its arrays are still in the cache for the next.
ROWS_IN_A_LONG_CALL = 2**18


class Mapper:
    """Like `map`, on up to `workers` threads: the caller's, and others that start when needed.

    With no number of workers, short calls get one thread and long ones all the cores.
    """

    def __init__(self, workers: int, fewest_blocks: int = _BLOCKS_WORTH_THREADS) -> None:
        self._workers, self._fewest_blocks = workers, fewest_blocks
        self._pool = ThreadPoolExecutor(workers - 1, "probgraph") if workers > 1 else None

    @cached_property
    def for_long_calls(self) -> "Mapper":
        """The one for machine code, and for copying rows."""
        return Mapper(self._workers or _cores(), _LONG_CALLS_WORTH_THREADS)

    def __call__(self, function: Callable[[Any], _Result], blocks: Sequence[Any]) -> list[_Result]:
        if self._pool is None or len(blocks) < self._fewest_blocks:
            return list(map(function, blocks))
        waiting, results = deque(range(len(blocks))), dict[int, _Result]()

        @np.errstate(all="ignore")
        def work() -> None:
            try:
                for at in _taken(waiting):
                    results[at] = function(blocks[at])
            finally:
                waiting.clear()  # After an error or Ctrl-C, the other threads stop too.

        others = [self._pool.submit(work) for _ in blocks[1 : self._workers]]
        work()
        for each in others:
            if not each.cancel():
                each.result()
        return [results[at] for at in range(len(blocks))]


def _taken(waiting: deque[int]) -> Iterator[int]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def even_pieces(count: int, longest: int) -> list[slice]:
    """Equal ranges of rows. Their number is a power of two, so that threads finish together."""
    number = 2 ** (max(count - 1, 0) // longest).bit_length()
    return [slice(count * at // number, count * (at + 1) // number) for at in range(number)]


def selected(columns: Sequence[Array], mask: Array, mapper: Mapper | None) -> list[Array]:
    """The rows at which a mask is true."""
    if mapper is None or len(mask) <= ROWS_IN_A_LONG_CALL:
        chosen = np.flatnonzero(mask)
        return [column.take(chosen, axis=0) for column in columns]
    pieces = even_pieces(len(mask), ROWS_IN_A_LONG_CALL)
    edges = [*accumulate((int(np.count_nonzero(mask[rows])) for rows in pieces), initial=0)]
    results = [np.empty((edges[-1], *x.shape[1:]), x.dtype) for x in columns]

    def fill(at: int) -> None:
        chosen = np.flatnonzero(mask[pieces[at]])
        for column, result in zip(columns, results, strict=True):
            # In its default mode, `take` fills a copy of the output.
            column[pieces[at]].take(chosen, 0, result[edges[at] : edges[at + 1]], "clip")

    mapper.for_long_calls(fill, range(len(pieces)))
    return results
