"""Remembers the programs that gradients derive from a program, for as long as it lives."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from probgraph.graph import (
    Program,
    scratch,
)

_T = TypeVar("_T")
Flags = tuple[bool, ...]

_derived: weakref.WeakKeyDictionary[Program, dict[Hashable, Any]] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def derived(program: Program, key: Hashable, derive: Callable[[], _T]) -> _T:
    """What is derived from a program, built once so that all its uses share one compilation."""
    with _lock:
        known = _derived.setdefault(program, {})
    if key not in known:
        with scratch():
            known[key] = derive()
    result: _T = known[key]
    return result
