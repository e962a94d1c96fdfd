"""Shares common subexpressions, folds constants and applies the rewrites, in one pass."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from probgraph.graph import (
    SCRATCH,
    Op,
    Program,
    Tensor,
    constant_op,
    is_static,
    new_constant,
    rebuilt,
    scratch,
    topological_order,
)
from probgraph.runtime.rewrites import Rewrite, rewrites_for

# A constant that is larger than this, and than its inputs, is not worth the memory to keep.
_LARGEST_FOLD = 4096


class Simplifier:
    """Maps stateless nodes to canonical ones, so that equal expressions become one node."""

    def __init__(self, rewrites: Callable[[Op], Sequence[Rewrite]] = rewrites_for) -> None:
        self._rewrites = rewrites
        self._canonical: dict[Tensor, Tensor] = {}
        self._by_key: dict[Hashable, Tensor] = {}

    def __call__(self, node: Tensor) -> Tensor:
        """The canonical form of a node. Call it while building in the scratch graph."""
        done = self._canonical
        if node not in done:
            for each in topological_order([node], lambda n: () if n in done else n.inputs):
                if each not in done:
                    done[each] = self._simplified(each)
        return done[node]

    def _simplified(self, node: Tensor) -> Tensor:
        inputs = [self._canonical[each] for each in node.inputs]
        key = node_key(node, [each._serial for each in inputs])
        if key not in self._by_key:
            unchanged = all(a is b for a, b in zip(inputs, node.inputs, strict=True))
            result = node if unchanged else rebuilt(node, inputs)
            replacement = self._replacement(result) if inputs else None
            if replacement is not None:
                if replacement._serial > result._serial:
                    replacement.name = node.name
                result = self(replacement)
            self._by_key[key] = self._canonical[result] = result
        return self._by_key[key]

    def _replacement(self, node: Tensor) -> Tensor | None:
        folded = _folded(node)
        if folded is not None:
            return folded
        for rewrite in self._rewrites(node.op):
            if (result := rewrite(node)) is not None:
                return result
        return None


def node_key(
    node: Tensor, inputs: Sequence[Hashable], attrs: Mapping[str, Hashable] | None = None
) -> Hashable:
    """Equal for nodes that compute the same, given keys for their inputs and any of `attrs`."""
    if node.op is constant_op:
        value = node.attrs["value"]
        return (value.dtype, value.shape, value.tobytes() if value.size <= 256 else id(value))
    if not node.inputs:
        return node._serial
    return (
        node.op,
        *inputs,
        *map(_hashable, ({**node.attrs, **attrs} if attrs else node.attrs).items()),
    )


def _hashable(pair: tuple[str, Any]) -> Hashable:
    key, value = pair
    if isinstance(value, Tensor):
        return key, value._serial
    try:
        hash(value)
    except TypeError:
        return key, id(value)
    return pair


def _folded(node: Tensor) -> Tensor | None:
    if any(each.op is not constant_op for each in node.inputs):
        return None
    if not is_static(node.shape) or node._parts or any(map(holds_program, node.attrs.values())):
        return None
    values = [each.attrs["value"] for each in node.inputs]
    if np.prod(node.shape) > max(_LARGEST_FOLD, *(value.size for value in values)):
        return None
    try:
        return new_constant(node.op(*values, **node.attrs), SCRATCH)
    except Exception:  # It will fail again if it is ever run, and be reported with its name.
        return None


def holds_program(attribute: object) -> bool:
    """Whether an attribute is a Program or a tuple of them."""
    first = attribute[0] if type(attribute) is tuple and attribute else attribute
    return isinstance(first, Program)


def simplify(program: Program) -> Program:
    """An equal program that does less work."""
    simplifier = Simplifier()
    with scratch():
        checks = tuple(map(simplifier, program.checks))
        return Program(program.inputs, tuple(map(simplifier, program.outputs)), checks)
