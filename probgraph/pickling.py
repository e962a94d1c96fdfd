"""The format of pickles: a class's stored name, a version, and a dict of fields.

No module's path but `probgraph` enters a pickle, so classes may move. To change a stored name or
the fields, raise `VERSION` and register the step in `probgraph.migrations`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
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
        if _is_ours(cls):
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


def own_class(name: str) -> type | None:
    """Our class with this stored name, unless there is none or it is private."""
    return None if name.startswith("_") else _CLASSES.get(name)


def users_class(name: str, base: type, preferred: Sequence[type] = ()) -> type:
    """A user's subclass of `base` with this name, among those that are already defined."""
    named = {x for x in preferred if x.__name__ == name} or {
        x for x in _subclasses(base) if x.__name__ == name and not _is_ours(x)
    }
    # A notebook's cell that is run again leaves the earlier class behind, with no name bound to it.
    bound = {x: getattr(sys.modules.get(x.__module__), "__dict__", {}).get(name) for x in named}
    current = [x for x in named if bound[x] is x or bound[x] not in named]
    if not current:
        raise ValueError(f"no class {name} is defined. Define or import your class first.")
    if len(current) > 1:
        listing = " and ".join(sorted(f"{x.__module__}.{x.__qualname__}" for x in current))
        raise ValueError(f"{name} may be {listing}. Say which with classes=[{name}].")
    return current[0]


def _subclasses(base: type) -> set[type]:
    found: set[type] = set(type.__subclasses__(base))
    return found.union(*map(_subclasses, found))


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("probgraph.")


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
