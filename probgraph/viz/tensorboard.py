"""Writes TensorBoard's event files, with its own package and without TensorFlow."""

from __future__ import annotations

import operator
import os
import re
import threading
import time
import uuid
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike

from probgraph.extras import require
from probgraph.graph import (
    Graph,
    Tensor,
    Variable,
    as_array,
    constant_op,
    placeholder_op,
    topological_order,
)

# TensorBoard picks an icon, and tucks constants away, by TensorFlow's names for these ops.
_OP_NAMES = {constant_op: "Const", placeholder_op: "Placeholder"}


def _module(name: str) -> Any:
    return require(f"tensorboard.{name}", "tensorboard")


class FileWriter:
    """Logs a graph and numbers to a new file in `logdir`, for `tensorboard --logdir`.

    In a `with` block, it is closed at the end.
    """

    def __init__(self, logdir: str | os.PathLike[str], graph: Graph | None = None) -> None:
        self._event = _module("compat.proto.event_pb2").Event
        records = _module("summary.writer.record_writer").RecordWriter
        definition = None if graph is None else _serialized(graph)
        Path(logdir).mkdir(parents=True, exist_ok=True)
        name = f"events.out.tfevents.{int(time.time()):010d}.{uuid.uuid4().hex[:12]}"
        self._records = records((Path(logdir) / name).open("xb"))
        self._close = weakref.finalize(self, self._records.close)
        self._lock = threading.Lock()
        self._write(file_version="brain.Event:2")
        if definition is not None:
            self._write(graph_def=definition)
        self.flush()

    def add_scalar(self, tag: str, value: ArrayLike, step: int) -> None:
        """Log one point of the curve called `tag`. TensorBoard keeps it in float32."""
        if not isinstance(tag, str) or not tag:
            raise TypeError(f"add_scalar: tag must be a non-empty string, but it is {tag!r}.")
        number = as_array(value, "add_scalar: value")
        if number.size != 1:
            raise ValueError(
                f"add_scalar: value must be one number, but has shape {number.shape}. Reduce it."
            )
        point = {"tag": tag, "simple_value": float(number.item())}
        self._write(step=operator.index(step), summary={"value": [point]})

    def flush(self) -> None:
        """Make what has been logged visible to TensorBoard."""
        with self._lock:
            if self._close.alive:
                self._records.flush()

    def close(self) -> None:
        """Flush and close the file."""
        with self._lock:
            self._close()

    def _write(self, **fields: object) -> None:
        event = self._event(wall_time=time.time(), **fields)
        with self._lock:
            if not self._close.alive:
                raise RuntimeError("This FileWriter is closed. Open a new one to log more.")
            self._records.write(event.SerializeToString())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _serialized(graph: Graph) -> bytes:
    """The graph as a GraphDef."""
    if not isinstance(graph, Graph):
        raise TypeError(f"FileWriter: graph must be a pg.Graph, but it is {graph!r}.")
    definition = _module("compat.proto.graph_pb2").GraphDef()
    as_type = _module("compat.tensorflow_stub.dtypes").as_dtype
    names = _names(topological_order(graph.get_operations()))
    for node, name in names.items():
        kind = "VariableV2" if isinstance(node, Variable) else _OP_NAMES.get(node.op, node.op.name)
        written = [x for x in [node.attrs.get("variable")] if isinstance(x, Variable)]
        inputs = [names[each] for each in (*written, *node.inputs)]
        inputs += [f"^{names[each]}" for each in node.control_inputs]
        entry = definition.node.add(name=name, op=kind, input=inputs)
        if not node._parts:
            entry.attr["dtype"].type = as_type(node.dtype).as_datatype_enum
        shape = entry.attr["_output_shapes"].list.shape.add(unknown_rank=node.shape is None)
        for size in node.shape or ():
            shape.dim.add(size=-1 if size is None else size)
    return bytes(definition.SerializeToString())


def _names(nodes: Iterable[Tensor]) -> dict[Tensor, str]:
    """Unique names in which TensorBoard reads no "^" as control input and no ":0" as output."""
    taken: dict[str, Tensor] = {}
    for node in nodes:
        name = node.name.encode(errors="backslashreplace").decode()
        name = re.sub(r"^\^|:\d+$", r"(\g<0>)", name)
        while name in taken:
            name += "_"
        taken[name] = node
    return {node: name for name, node in taken.items()}
