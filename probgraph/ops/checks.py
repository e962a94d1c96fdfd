"""Ops that stop a run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from probgraph.graph import (
    SCRATCH,
    Array,
    Tensor,
    Value,
    ValueLike,
    as_value,
    compatible,
    composite,
    convert_to_tensor,
    elementwise,
    first_dtype,
    get_default_graph,
    group,
    is_static,
    op,
)


@op(shape=lambda *_, **__: (), dtype=lambda *_, **__: bool, name="Assert")
def _assert(condition: Array, *values: Array, words: tuple[str | None, ...], limit: int) -> Any:
    if not condition.all():
        shown = (np.array2string(np.asarray(x), threshold=limit) for x in values)
        details = " ".join(next(shown) if word is None else word for word in words)
        raise ValueError(f"assertion failed: {details}" if details else "assertion failed")
    return np.True_


def Assert(
    condition: ValueLike,
    data: Sequence[str | ValueLike] = (),
    summarize: int = 6,
    name: str | None = None,
) -> Tensor | None:
    """A node that raises ValueError, showing `data`, unless all of `condition` is true.

    Pass it to `control_dependencies`. An array in `data` is abridged beyond `summarize`
    elements. With no Tensor among the arguments, the check is made at once, unless it has to
    wait: in a branch of `cond`, or under `control_dependencies`.
    """
    if get_default_graph()._building.control_inputs:
        condition = convert_to_tensor(condition)
    entries = [data] if isinstance(data, str | Tensor) else list(data)
    words = tuple(each if isinstance(each, str) else None for each in entries)
    values = [each for each in entries if not isinstance(each, str)]
    check = _assert(condition, *values, words=words, limit=summarize, name=name)
    return group(check) if isinstance(check, Tensor) else None


@elementwise(name="check_numerics")
def _check_numerics(x: Array, *, message: str) -> Array:
    bad = ~np.isfinite(x)
    if bad.any():
        raise ValueError(
            f"{message}: {bad.sum()} of {x.size} values are NaN or infinite, "
            f"the first being {np.extract(bad, x)[0]}"
        )
    return x


_check_numerics.vjp(lambda g, y, x, *, message: g)


@composite
def check_numerics(tensor: ValueLike, message: str) -> Value:
    """The same value, but a ValueError that starts with `message` if any is NaN or infinite."""
    result: Value = _check_numerics(tensor, message=message)
    return result


@op(
    shape=lambda x, like, *, complaint: like,
    dtype=first_dtype,
    shape_only=[1],
    shaped_like=1,
    keeps_nan=True,
    is_native=True,
    name="same_shaped",
)
def same_shaped_op(x: Array, like: Array, *, complaint: str) -> Array:
    """x, if it has the shape of `like`. `complaint` has a place for that, and for the other."""
    if x.shape != like.shape:
        raise ValueError(complaint.format(like.shape, x.shape))
    return x


same_shaped_op.vjp(lambda g, y, x, like, *, complaint: (g, None))


def same_shaped(x: ValueLike, like: ValueLike, complaint: str) -> Any:
    """`x`, which must have the shape of `like`. Runs check what cannot be checked now."""
    x, like = as_value(x), as_value(like)
    if not compatible(x.shape, like.shape):
        raise ValueError(complaint.format(like.shape, x.shape))
    # In a fit, an unknown size is the number of rows, and the check would seem to mix them.
    if (is_static(x.shape) and is_static(like.shape)) or get_default_graph() is SCRATCH:
        return x
    return same_shaped_op(x, like, complaint=complaint)
