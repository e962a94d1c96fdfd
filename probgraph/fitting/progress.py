"""A progress bar that shows in a terminal or a notebook, and stays out of logs."""

from __future__ import annotations

import importlib.util
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from probgraph.extras import require

_PATIENCE_SECONDS = 1.0


@contextmanager
def progress_bar(
    wanted: bool | None, title: str, total: int | None
) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each step.

    With `wanted=None`, a bar appears once the work has proved long, if someone is watching and
    tqdm is installed.
    """
    bars = [_new_bar(title, total, 0)] if wanted else []
    started, done = time.monotonic(), 0

    def tick() -> None:
        nonlocal done, wanted
        done += 1
        if bars:
            bars[0].update()
        elif wanted is None and time.monotonic() - started > _PATIENCE_SECONDS:
            wanted = _is_watched() and importlib.util.find_spec("tqdm") is not None
            bars.extend([_new_bar(title, total, done)] if wanted else [])

    try:
        yield tick
    finally:
        for bar in bars:
            bar.close()


def _new_bar(title: str, total: int | None, done: int) -> Any:
    return require("tqdm", "progress").tqdm(desc=title, total=total, initial=done, leave=False)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
