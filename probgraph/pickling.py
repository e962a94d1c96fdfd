"""The format of pickles: a class's stored name, a version, and a dict of fields.

No module's path but `probgraph` enters a pickle, so classes may move. To change a stored name or
the fields, raise `VERSION` and register the step in `probgraph.migrations`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, TypeAlias

State: TypeAlias = dict[str, Any]

VERSION = 1
# By stored name and version, the step to the next version. Version 0 had no number.
MIGRATIONS: dict[tuple[str, int], Callable[[State], State]] = {}
_CLASSES: dict[str, type[Stored]] = {}


class Stored:
    """Pickles as its attributes, without the cached ones. A user's subclass goes by its path."""

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("probgraph."):
            _CLASSES[cls.__name__] = cls

    def _stored_state(self) -> State:
        return _uncached(type(self), vars(self))

    @classmethod
    def _from_stored(cls, state: State) -> Self:
        restored = object.__new__(cls)
        vars(restored).update(state)
        return restored

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (stored_kind(type(self)), VERSION, self._stored_state())

    def __setstate__(self, state: State) -> None:
        # Only pickles of version 0 come this way.
        vars(self).update(_migrated(type(self).__name__, 0, _uncached(type(self), state)))


def stored_kind(thing: Any) -> Any:
    """One of our classes as its name, which no move of a module changes; else the thing itself."""
    is_ours = isinstance(thing, type) and _CLASSES.get(thing.__name__) is thing
    return thing.__name__ if is_ours else thing


def restored_kind(kind: Any) -> Any:
    """The inverse of `stored_kind`."""
    if isinstance(kind, str) and kind not in _CLASSES:
        raise _too_new(kind)
    return _CLASSES[kind] if isinstance(kind, str) else kind


def _too_new(what: object) -> ValueError:
    return ValueError(
        f"This pickle of {what} was made by a later release of probgraph. "
        "Upgrade probgraph to open it."
    )


def _restore(kind: str | type[Stored], version: int, state: State) -> Stored:
    if version > VERSION or (isinstance(kind, str) and kind not in _CLASSES):
        raise _too_new(f"{kind} (format {version})")
    if isinstance(kind, str):
        return _CLASSES[kind]._from_stored(_migrated(kind, version, state))
    return kind._from_stored(state)


_restore.__module__ = "probgraph"


def _migrated(name: str, version: int, state: State) -> State:
    for step in range(version, VERSION):
        state = MIGRATIONS.get((name, step), dict)(state)
    return state


def _uncached(cls: type, state: State) -> State:
    return {
        k: x for k, x in state.items() if not isinstance(getattr(cls, k, None), cached_property)
    }
