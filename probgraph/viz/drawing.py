"""Draws a graph with Graphviz."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from probgraph.extras import require
from probgraph.graph import (
    Graph,
    Tensor,
    Variable,
    constant_op,
    flatten,
    get_default_graph,
    group_op,
    placeholder_op,
    topological_order,
)

Scope = tuple[str, ...]

# With more nodes than this, scopes are drawn closed.
_LARGEST_OPEN = 300
# Graphviz takes minutes for more boxes.
_LARGEST_LAYOUT = 2000
_LONGEST_LABEL = 80
_FONT = {"fontname": "Helvetica", "fontsize": "11"}
_SCOPE_COLOURS = {"color": "#9aa5b1", "fillcolor": "#f1f4f8"}
_GRADIENT_COLOURS = {"color": "#d9966b", "fillcolor": "#fdf0e6"}


class GraphDrawing:
    """A picture of a graph, which a notebook displays.

    Attributes:
        source: The picture in Graphviz's DOT language.
    """

    def __init__(self, source: str, boxes: int) -> None:
        self.source = source
        self._boxes = boxes

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an image to a path that ends in .svg, or the source to one in .dot or .gv."""
        target = Path(path)
        suffix = target.suffix.lower()
        if suffix not in (".svg", ".dot", ".gv"):
            raise ValueError(f"path must end in .svg, .dot or .gv, but it is {str(target)!r}.")
        target.write_text(self._repr_svg_() if suffix == ".svg" else self.source, "utf-8")

    def _repr_svg_(self) -> str:
        if self._boxes > _LARGEST_LAYOUT:
            raise ValueError(
                f"{self._boxes:,} nodes are too many to lay out; the limit is {_LARGEST_LAYOUT:,}. "
                "Collapse name scopes, show fewer Tensors, or use pg.summary.FileWriter."
            )
        graphviz = require("graphviz", "graph")
        try:
            return str(graphviz.Source(self.source).pipe("svg", encoding="utf-8", quiet=True))
        except graphviz.ExecutableNotFound:
            raise RuntimeError(
                "Drawing needs Graphviz's `dot` program, which is not on the PATH. Install it "
                "(`apt install graphviz`, `brew install graphviz`), or save to a .dot file."
            ) from None

    def __repr__(self) -> str:
        return f"<GraphDrawing of {self._boxes} nodes; call .save('graph.svg')>"


def show_graph(
    graph_or_tensors: Graph | Tensor | Iterable[Any] | None = None,
    *,
    collapse: bool | str | Iterable[str] | None = None,
) -> GraphDrawing:
    """Draw a graph, or some Tensors and what they depend on, with a box for each name scope.

    Args:
        graph_or_tensors: A Graph, or Tensors in any nest; by default, the default graph.
        collapse: The name scopes to draw as one node each, such as "gradients"; True for all the
            outermost and False for none. By default they collapse beyond 300 nodes.
    """
    nodes = _nodes(graph_or_tensors)
    closed = _closed_scopes(nodes, len(nodes) > _LARGEST_OPEN if collapse is None else collapse)
    boxes = {node: _outermost(_scope(node), closed) or node for node in nodes}
    sizes = Counter(boxes.values())
    ids = {box: f"n{index}" for index, box in enumerate(sizes)}

    picture = require("graphviz", "graph").Digraph(
        graph_attr={"newrank": "true", "nodesep": "0.2", "ranksep": "0.3", **_FONT},
        node_attr={"style": "filled", "color": "#52606d", "height": "0.3", **_FONT},
        edge_attr={"color": "#7b8794", "arrowsize": "0.6"},
    )
    members: dict[Scope, list[tuple[str, dict[str, str]]]] = defaultdict(list)
    for box, size in sizes.items():
        if isinstance(box, Tensor):
            members[_scope(box)].append((ids[box], _node_style(box)))
        else:
            members[box[:-1]].append((ids[box], _collapsed_style(box, size)))
    _fill(picture, members)
    edges = [(boxes[a], boxes[b], style) for node in nodes for a, b, style in _edges(node)]
    for tail, head, style in dict.fromkeys((ids[a], ids[b], style) for a, b, style in edges):
        if tail != head:
            picture.edge(tail, head, **dict(style))
    return GraphDrawing(picture.source, len(ids))


def _nodes(shown: Any) -> list[Tensor]:
    shown = get_default_graph() if shown is None else shown
    if isinstance(shown, Graph):
        roots = _without_initializers(shown.get_operations())
    else:
        roots = [each for each in flatten(shown) if each is not None]
    for each in roots:
        if not isinstance(each, Tensor):
            raise TypeError(f"show_graph takes a pg.Graph or Tensors, but got {each!r}.")
    return topological_order(roots, lambda node: [x for e in _edges(node) for x in e[:2]])


def _without_initializers(nodes: Sequence[Tensor]) -> list[Tensor]:
    """Initializers would add two nodes to every Variable and say nothing about the model."""
    variables = [each for each in nodes if isinstance(each, Variable)]
    hidden = {each.initializer for each in variables}
    groups = [x for x in nodes if x.op is group_op and hidden.issuperset(x.control_inputs)]
    hidden.update(groups, (x.initial_value for x in variables if x.initial_value.op is constant_op))
    return [each for each in nodes if each not in hidden]


def _edges(node: Tensor) -> list[tuple[Tensor, Tensor, tuple[tuple[str, str], ...]]]:
    """Solid for a value, dashed for a control dependency, and red from an assignment."""
    written = [x for x in [node.attrs.get("variable")] if isinstance(x, Variable)]
    return [
        *((each, node, ()) for each in node.inputs),
        *((each, node, (("style", "dashed"),)) for each in node.control_inputs),
        *((node, each, (("color", "#cf4b3f"), ("constraint", "false"))) for each in written),
    ]


def _scope(node: Tensor) -> Scope:
    return tuple(node.name.split("/")[:-1])


def _enclosing(scope: Scope) -> list[Scope]:
    return [scope[: depth + 1] for depth in range(len(scope))]


def _outermost(scope: Scope, closed: set[Scope]) -> Scope | None:
    return next((each for each in _enclosing(scope) if each in closed), None)


def _closed_scopes(nodes: Sequence[Tensor], collapse: bool | str | Iterable[str]) -> set[Scope]:
    scopes = {each for node in nodes for each in _enclosing(_scope(node))}
    if isinstance(collapse, bool):
        return scopes if collapse else set()
    names = [collapse] if isinstance(collapse, str) else collapse
    closed = {tuple(name.rstrip("/").split("/")) for name in names}
    if unknown := closed - scopes:
        raise ValueError(
            f"show_graph: collapse names {'/'.join(min(unknown))!r}, which is not a name scope "
            f"here. The outermost are {sorted({each[0] for each in scopes})[:20]}."
        )
    return closed


def _fill(picture: Any, members: dict[Scope, list[tuple[str, dict[str, str]]]]) -> None:
    """Add the nodes, in nested clusters. Inner ones come first, as adding one copies it."""
    scopes = sorted({each for scope in members for each in _enclosing(scope)})
    clusters = {scope: type(picture)(f"cluster_{index}") for index, scope in enumerate(scopes)}
    for scope, cluster in clusters.items():
        cluster.attr(label=_text(scope[-1]), style="rounded,filled", labeljust="l")
        cluster.attr(**_colours(scope))
    clusters[()] = picture
    for scope, nodes in members.items():
        for name, style in nodes:
            clusters[scope].node(name, **style)
    for scope in reversed(scopes):
        clusters[scope[:-1]].subgraph(clusters[scope])


def _colours(scope: Scope) -> dict[str, str]:
    return _GRADIENT_COLOURS if scope[-1].startswith("gradients") else _SCOPE_COLOURS


def _collapsed_style(scope: Scope, size: int) -> dict[str, str]:
    return {"label": _text(scope[-1], f"{size} nodes"), "shape": "box3d", **_colours(scope)}


def _node_style(node: Tensor) -> dict[str, str]:
    name = node.name.rpartition("/")[2]
    is_unnamed = name.startswith(node.op.name)
    if node.op is constant_op:
        value = f"{node.attrs['value']:.4g}" if node.shape == () else f"{node.shape}"
        label = _text(value) if is_unnamed and node.shape == () else _text(name, value)
        return {"label": label, "shape": "plain", "style": "", "fontcolor": "#52606d"}
    if isinstance(node, Variable) or node.op is placeholder_op:
        colour = "#d5ecd4" if isinstance(node, Variable) else "#d4e4f7"
        label = _text(name, f"{node.dtype} {'?' if node.shape is None else node.shape}")
        return {"label": label, "shape": "box", "fillcolor": colour}
    label = _text(name) if is_unnamed else _text(name, node.op.name)
    return {"label": label, "shape": "box", "style": "rounded,filled", "fillcolor": "white"}


def _text(*lines: str) -> str:
    """A label in which no character means anything to Graphviz."""

    def literal(line: str) -> str:
        line = line if len(line) <= _LONGEST_LABEL else line[: _LONGEST_LABEL - 3] + "..."
        shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
        return shown.replace("\\", "\\\\").replace("&", "&amp;").replace("<", "&lt;")

    return "\\n".join(map(literal, lines))
