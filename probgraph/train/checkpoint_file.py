"""The checkpoint format: an `.npz` archive without pickles. Version 1 holds

version         the integer 1
variable_names  n strings
variable_<i>    the value of the Variable variable_names[i]
stream_names    m strings
stream_states   uint64, m by 3: two words of key and the position of each random stream
"""

from __future__ import annotations

import os
import uuid
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from probgraph.graph import Array

VERSION = 1


class Checkpoint(NamedTuple):
    """The values of Variables and the states of random streams, by name."""

    variables: dict[str, Array]
    streams: dict[str, Array]


def write(checkpoint: Checkpoint, path: Path) -> None:
    """Replace `path` in one step, so that a failure leaves the earlier file whole."""
    arrays = {
        "version": np.array(VERSION),
        "variable_names": np.array(list(checkpoint.variables), str),
        "stream_names": np.array(list(checkpoint.streams), str),
        "stream_states": np.array(list(checkpoint.streams.values()), np.uint64).reshape(-1, 3),
        **{f"variable_{i}": value for i, value in enumerate(checkpoint.variables.values())},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path) -> Checkpoint:
    """The whole of a file, checked."""
    with path.open("rb") as file:
        try:
            arrays = _arrays(file)
            version = int(arrays["version"][()])
            if version == VERSION:
                return _contents(arrays)
        # Damage surfaces as any of a dozen errors from zipfile and NumPy.
        except Exception as error:
            raise ValueError(
                f"{path} is damaged, or is not a probgraph checkpoint ({error!r}). "
                "No Variable was changed. Restore from another file."
            ) from error
    raise ValueError(
        f"{path} has checkpoint format version {version}, but this release reads version "
        f"{VERSION}. No Variable was changed. Upgrade probgraph."
    )


def _arrays(file: BinaryIO) -> dict[str, Array]:
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        # NumPy reads only as much as a header promises, which can stop short of the checksum.
        if archive.zip is None or archive.zip.testzip() is not None:
            raise ValueError("a checksum does not match")
        return dict(archive)


def _contents(arrays: dict[str, Array]) -> Checkpoint:
    states = arrays["stream_states"].astype(np.uint64, casting="equiv").reshape(-1, 3)
    names = arrays["variable_names"].tolist()
    return Checkpoint(
        {name: arrays[f"variable_{index}"] for index, name in enumerate(names)},
        dict(zip(arrays["stream_names"].tolist(), states, strict=True)),
    )
