"""Unique scoped names, in memory that does not grow with the number of nodes."""

from __future__ import annotations

import re

_NUMBERED = re.compile(r"(.+)_([1-9][0-9]*)")


class Scope:
    """Hands out `x`, `x_1`, `x_2`, ... under one prefix, and never the same name twice.

    A counter per stem stands for all the names issued from it. A nested scope has counters of
    its own, which are freed when it closes.
    """

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self._counts: dict[str, int] = {}
        self._paths: dict[str, Scope] = {}

    def claim(self, name: str) -> str:
        """A full name that starts with `name` and has not been issued before."""
        scope = self
        *path, stem = name.split("/")
        for step in path:
            if step not in scope._paths:
                scope._paths[step] = scope.nested(step)
            scope = scope._paths[step]
        return scope.prefix + scope._next(stem)

    def nested(self, name: str) -> Scope:
        """A new scope inside this one."""
        return Scope(self.claim(name) + "/")

    def _next(self, stem: str) -> str:
        count = self._counts.get(stem, 0)
        if count == 0 and self._was_issued_with_number(stem):
            count = 1
        while count and f"{stem}_{count}" in self._counts:
            count += 1
        self._counts[stem] = count + 1
        return f"{stem}_{count}" if count else stem

    def _was_issued_with_number(self, name: str) -> bool:
        match = _NUMBERED.fullmatch(name)
        return match is not None and int(match[2]) < self._counts.get(match[1], 0)
