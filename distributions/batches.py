"""Treat a batch of laws as a flat list, from which numerical searches pick the members in play."""

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias, TypeVar

import numpy as np

from probgraph.graph import Array, Value
from probgraph.parameters import Parameterized
from probgraph.parameters.fields import Leaf
from probgraph.parameters.results import spanned_shape

Law = TypeVar("Law", bound=Parameterized)
# For the reader alone: NumPy's own annotations lose a dtype at the first `append`.
Floats: TypeAlias = Array
Indices: TypeAlias = Array

_LAWS_PER_BLOCK = 64  # Each law takes thousands of nodes, so this bounds the memory.


def members(law: Law, shape: tuple[int, ...], positions: Indices | int) -> Law:
    """The plain laws at the flat `positions` of the batch, once it is broadcast to `shape`."""
    if law._static_batch_shape == ():
        return law
    index = np.unravel_index(positions, shape)

    def pick(leaf: Leaf) -> Value:
        value = np.asarray(leaf.value)
        if value.ndim <= leaf.ndims:
            return leaf.value
        picked: Floats = np.broadcast_to(value, shape + value.shape[value.ndim - leaf.ndims :])
        return picked[index]

    return law._map(pick)


def flat(value: Value, shape: tuple[int, ...]) -> Floats:
    """A plain value broadcast to `shape`, as a new vector."""
    return np.broadcast_to(np.asarray(value, dtype=np.float64), shape).flatten()


def are_valid(law: Parameterized, shape: tuple[int, ...]) -> Array:
    """For each flat position in `shape`, whether the plain law there has valid parameters."""
    return flat(law._validity(plain_too=True), shape) > 0


def in_pieces(positions: Indices, size: int) -> Iterator[Indices]:
    """Some positions, `size` at a time."""
    return (positions[begin : begin + size] for begin in range(0, positions.size, size))


def parameter_rows(law: Parameterized, shape: tuple[int, ...]) -> Floats:
    """The numbers in a plain batch, with a column for each flat position in `shape`."""
    rows = [np.empty((0, math.prod(shape)))]
    for leaf in law._leaves():
        value = np.asarray(leaf.value)
        own = value.shape[value.ndim - leaf.ndims :]
        rows.append(flat(value, shape + own).reshape(math.prod(shape), -1).T)
    return np.vstack(rows)


def ranks(owner: Indices) -> Indices:
    """For each entry, how many before it have the same `owner`."""
    order = np.argsort(owner, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(owner.size) - np.searchsorted(owner[order], owner[order])
    return rank


def padded(values: Floats, owner: Indices, count: int, fill: float) -> Floats:
    """The last axis of `values` as rows, at least one, with a column for each of `count` owners."""
    rank = ranks(owner)
    table = np.full((*values.shape[:-1], rank.max(initial=0) + 1, count), fill)
    table[..., rank, owner] = values
    return table


def in_blocks(law: Law, compute: Callable[[Law, int], Floats]) -> Floats:
    """One number for each member of a plain batch, from `compute(some, count)` on a few at once."""
    shape = spanned_shape(law)
    result = np.empty(math.prod(shape))
    for block in in_pieces(np.arange(result.size), _LAWS_PER_BLOCK):
        result[block] = compute(members(law, shape, block), block.size)
    return result.reshape(shape)
