"""Giving each element of an array the method that it needs, and no other.

A method maps broadcastable arrays to one array. It may put axes of its own in front, to return
several numbers for each element.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Method: TypeAlias = Callable[..., Floats]


def count_true(mask: Mask) -> int:
    """`np.count_nonzero`, but quicker on scalars."""
    return int(np.count_nonzero(mask)) if mask.ndim else (1 if mask else 0)


def choose(condition: Mask, if_true: Floats, if_false: Floats) -> Floats:
    """`np.where`, but many times quicker on scalars, for which it also returns a scalar."""
    if condition.ndim or if_true.ndim or if_false.ndim:
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def piecewise(condition: Mask, if_true: Method, if_false: Method, *arguments: Floats) -> Floats:
    """Like `np.where`, but each method sees only its own elements."""
    count = count_true(condition)
    if count == condition.size:
        return if_true(*arguments)
    if count == 0:
        return if_false(*arguments)
    shape = np.broadcast(condition, *arguments).shape
    flags = _flatten(condition, shape)
    chosen, others = np.flatnonzero(flags), np.flatnonzero(np.logical_not(flags))
    first = if_true(*_take(arguments, shape, chosen))
    result = np.empty((*first.shape[:-1], flags.size))
    result[..., chosen] = first
    result[..., others] = if_false(*_take(arguments, shape, others))
    return result.reshape(first.shape[:-1] + shape)


def repair(values: Floats, faulty: Mask, method: Method, *arguments: Floats) -> Floats:
    """Recompute the few `faulty` elements of `values`, which the caller gives up, by `method`.

    The arguments and the mask must together span all the elements.
    """
    count = count_true(faulty)
    if count == 0:
        return values
    if count == faulty.size:
        return method(*arguments)
    shape = np.broadcast(faulty, *arguments).shape
    chosen = np.flatnonzero(_flatten(faulty, shape))
    flat = values.reshape((*values.shape[: values.ndim - len(shape)], -1))
    flat[..., chosen] = method(*_take(arguments, shape, chosen))
    return flat.reshape(values.shape)


def in_blocks(method: Method, *arguments: Floats, size: int = 1024) -> Floats:
    """Apply a method that needs much memory per element to short vectors, which stay in cache."""
    shape = np.broadcast(*arguments).shape
    flat = [_flatten(argument, shape) for argument in arguments]
    blocks = [
        method(*(argument[start : start + size] for argument in flat))
        for start in range(0, max(flat[0].size, 1), size)
    ]
    joined = np.concatenate(blocks, axis=-1) if len(blocks) > 1 else blocks[0]
    return joined.reshape(joined.shape[:-1] + shape)


def _flatten(array: NDArray[np.generic], shape: tuple[int, ...]) -> NDArray[np.generic]:
    return (array if array.shape == shape else np.broadcast_to(array, shape)).reshape(-1)


def _take(
    arguments: tuple[Floats, ...], shape: tuple[int, ...], indices: NDArray[np.intp]
) -> list[NDArray[np.generic]]:
    # A scalar stays one, so what depends on it alone is still computed once.
    return [_flatten(x, shape)[indices] if x.ndim else x for x in arguments]
