"""Saves a Session's state, and puts it back."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from probgraph.graph import Array, Stream, Tensor, Variable, global_variables
from probgraph.runtime import Session
from probgraph.train import checkpoint_file
from probgraph.train.checkpoint_file import Checkpoint


class Saver:
    """Writes and reads checkpoints, from which training continues exactly.

    Args:
        var_list: The Variables to save, or a dict that gives them other names in the file. By
            default all of them, an optimizer's included. Random streams go with all of them.
    """

    def __init__(self, var_list: Iterable[Variable] | Mapping[str, Variable] | None = None) -> None:
        self._takes_all = var_list is None
        if isinstance(var_list, Mapping):
            self._variables: dict[str, Variable] = dict(var_list)
        else:
            listed = global_variables() if var_list is None else var_list
            self._variables = {getattr(each, "name", ""): each for each in listed}
        for name, each in self._variables.items():
            if not (isinstance(name, str) and isinstance(each, Variable)):
                raise TypeError(f"Saver: var_list must hold Variables, but it has {each!r}.")

    def save(
        self,
        sess: Session,
        save_path: str | os.PathLike[str],
        global_step: int | Tensor | None = None,
    ) -> str:
        """Write one file, atomically, and return its path.

        The path is `save_path` as it is; with `global_step`, "model.npz" becomes "model-7.npz".
        """
        required, later, streams = self._state_of(sess)
        path = Path(save_path)
        with sess._lock:
            if global_step is not None:
                path = path.with_stem(f"{path.stem}-{operator.index(sess.run(global_step))}")
            variables = required | {k: x for k, x in later.items() if x._serial in sess._values}
            checkpoint = Checkpoint(
                {name: sess._value(each) for name, each in variables.items()},
                {each.name: sess._value(each) for each in streams},
            )
        checkpoint_file.write(checkpoint, path)
        return str(path)

    def restore(self, sess: Session, save_path: str | os.PathLike[str]) -> None:
        """Set the Variables and random streams from a file: all of them, or on an error none.

        They need not be initialized. What the file holds beyond them is ignored.
        """
        required, later, streams = self._state_of(sess)
        path = Path(save_path)
        saved = checkpoint_file.read(path)
        variables = required | {name: x for name, x in later.items() if name in saved.variables}
        values = {x: _saved_value(saved, path, name, x) for name, x in variables.items()}
        sess._set(values | _matched(streams, saved.streams))

    def _state_of(
        self, sess: Session
    ) -> tuple[dict[str, Variable], dict[str, Variable], list[Stream]]:
        """The Saver's own Variables, those built after it, and the random streams."""
        if not isinstance(sess, Session):
            raise TypeError(f"Saver: sess must be a pg.Session, but it is {sess!r}.")
        if sess._closed:
            raise RuntimeError("This Session is closed. Save or restore inside its `with` block.")
        for each in self._variables.values():
            if each.graph is not sess.graph:
                raise ValueError(
                    f"Variable {each.name!r} belongs to a different graph than this Session. "
                    "Build the Saver inside `with sess.graph.as_default():`."
                )
        with sess.graph.as_default():
            own = set(self._variables.values())
            others = {each.name: each for each in global_variables() if each not in own}
        if others and not self._takes_all:
            return self._variables, {}, []
        streams = [each for each in sess.graph.get_operations() if isinstance(each, Stream)]
        return self._variables, others, streams


def _saved_value(saved: Checkpoint, path: Path, name: str, variable: Variable) -> Array:
    if name not in saved.variables:
        problem = f"it has no Variable {name!r}, only {list(saved.variables)[:20]}"
    else:
        value = saved.variables[name]
        if value.shape == variable.shape and np.can_cast(value.dtype, variable.dtype, "equiv"):
            return value.astype(variable.dtype)
        problem = (
            f"Variable {name!r} is {variable.dtype} of shape {variable.shape}, but was saved as "
            f"{value.dtype} of shape {value.shape}"
        )
    raise ValueError(
        f"{path} does not match this graph: {problem}. No Variable was changed. Build the graph "
        "that was saved, or give Saver a var_list."
    )


def _matched(streams: Iterable[Stream], saved: Mapping[str, Array]) -> dict[Variable, Array]:
    """Pair streams with states by seed, which survives a change of names, and else by name."""
    unused, waiting = dict(saved), list(streams)
    found: dict[Variable, Array] = {}

    def has_seed_of(stream: Stream, name: str) -> bool:
        return bool((unused[name][:2] == stream.initial_value.attrs["value"][:2]).all())

    for candidates in (
        lambda x: [x.name] if x.name in unused and has_seed_of(x, x.name) else [],
        lambda x: [name for name in unused if has_seed_of(x, name)],
        lambda x: [x.name] if x.name in unused else [],
    ):
        for stream in waiting:
            if stream not in found and (names := candidates(stream)):
                found[stream] = unused.pop(names[0])
    return found
