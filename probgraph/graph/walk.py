"""Walks over a graph. None recurses, so depth is no limit."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from probgraph.graph.graph import graph_of
from probgraph.graph.op import item
from probgraph.graph.tensor import Tensor, spec_of

Edges = Callable[[Tensor], Sequence[Tensor]]


@contextmanager
def collector_paused() -> Iterator[None]:
    """Hold off the cycle collector during a pass that builds many nodes.

    They form no cycles, but each would be scanned several times, which doubles the time of the
    pass. Only the caller that paused the collector resumes it, so passes may nest and overlap.
    """
    if not gc.isenabled():
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        gc.enable()


def all_inputs(node: Tensor) -> Sequence[Tensor]:
    """What must run before a node."""
    return node.control_inputs + node.inputs


def value_inputs(node: Tensor) -> Sequence[Tensor]:
    """The inputs whose values, and not only shapes, a node uses."""
    if not node.op.shape_only:
        return node.inputs
    return [each for index, each in enumerate(node.inputs) if index not in node.op.shape_only]


def topological_order(outputs: Iterable[Tensor], edges: Edges = all_inputs) -> list[Tensor]:
    """The outputs and their ancestors, each after its inputs."""
    order: list[Tensor] = []
    seen: set[Tensor] = set()
    stack: list[tuple[Tensor | None, Iterable[Tensor]]] = [(None, iter(outputs))]
    while stack:
        for node in stack[-1][1]:
            if node not in seen:
                seen.add(node)
                stack.append((node, iter(edges(node))))
                break
        else:
            finished = stack.pop()[0]
            if finished is not None:
                order.append(finished)
    return order


def descendants(
    sources: Iterable[Tensor], order: Iterable[Tensor], edges: Edges = value_inputs
) -> set[Tensor]:
    """The sources, and the nodes of a topological order that depend on them."""
    found = set(sources)
    for node in order:
        if not found.isdisjoint(edges(node)):
            found.add(node)
    return found


def substitute(outputs: Sequence[Tensor], replacements: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """The outputs as they would be with some ancestors replaced by others of the same shape."""
    new = dict(replacements)
    for node in topological_order(outputs, lambda n: () if n in replacements else all_inputs(n)):
        if node not in new and not new.keys().isdisjoint(all_inputs(node)):
            inputs = tuple(new.get(each, each) for each in node.inputs)
            graph = graph_of(inputs)
            after = tuple(new.get(each, each) for each in node.control_inputs)
            if node.op is not item:
                after += graph._building.control_inputs
            new[node] = Tensor(
                node.op,
                inputs,
                node.attrs,
                spec_of(node),
                graph,
                parts=node._parts,
                control_inputs=after,
            )
    return [new.get(each, each) for each in outputs]
