"""Random draws.

A draw is a pure function of its stream's key and position, and the position is a Variable. So
a failed run leaves streams as they were, a checkpoint saves them, and a gradient sees the very
numbers that the value saw.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from probgraph.graph import (
    Array,
    Shape,
    Stream,
    Tensor,
    Value,
    ValueLike,
    as_dtype,
    as_value,
    control_dependencies,
    graph_of,
    identity,
    op,
    same_as_first,
)
from probgraph.ops.arithmetic import stop_gradient
from probgraph.ops.broadcasting import broadcast_to
from probgraph.ops.logic import cast, is_finite, minimum, where
from probgraph.ops.sizes import RuntimeShape, as_runtime_shape, known_sizes, size_vector

Seed: TypeAlias = int | np.integer[Any] | np.random.Generator | None
Sampler: TypeAlias = Callable[..., Any]

ONE_STEP = np.array([0, 0, 1], np.uint64)


def generator(seed: Seed) -> np.random.Generator:
    """NumPy's generator for a seed that a user gave."""
    if isinstance(seed, np.random.Generator):
        return seed
    if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
        raise ValueError(
            f"seed must be an integer, 0 or more, or a numpy.random.Generator, but it is {seed!r}."
        )
    return np.random.default_rng(seed)


@op(shape=lambda *_, known, **__: known, dtype=lambda *_, dtype, **__: dtype, name="draw")
def _draw(
    state: Array,
    sizes: Array,
    *parameters: Array,
    sampler: Sampler,
    index: int,
    known: Shape,
    dtype: DTypeLike,
) -> Array:
    rng = np.random.default_rng([*state.tolist(), index])
    return np.asarray(sampler(rng, *parameters, tuple(sizes.tolist())), dtype)[()]


@op(shape=same_as_first)
def substream(state: Array, *, index: int) -> Array:
    """The state of an independent stream, for one loop or one call of a function."""
    return np.random.SeedSequence([*state.tolist(), index]).generate_state(3, np.uint64)


def _open_uniform(rng: np.random.Generator, size: tuple[int, ...]) -> Any:
    # The midpoints of 2**52 cells: never 0 or 1, whose quantiles are infinite.
    return (rng.integers(2**52, size=size) + 0.5) / 2**52


def _standard_normal(rng: np.random.Generator, size: tuple[int, ...]) -> Any:
    return rng.standard_normal(size)


class RandomSource:
    """Independent draws from one seed: arrays, or Tensors that are drawn afresh on each run."""

    def __init__(self, seed: Seed, symbolic: bool) -> None:
        self._rng = generator(seed)
        self._state: Tensor | None = None
        self._draws = 0
        if symbolic:
            key = self._rng.integers(2**64, size=2, dtype=np.uint64)
            stream = Stream(np.append(key, np.uint64(0)), trainable=False, name="random_stream")
            with control_dependencies(None):
                self._state = stream.assign_add(ONE_STEP)

    def draw(
        self,
        sampler: Sampler,
        shape: ValueLike,
        *parameters: ValueLike,
        dtype: DTypeLike = np.float64,
    ) -> Value:
        """`sampler(rng, *parameters, size)`, which has no gradient."""
        sizes = as_runtime_shape(shape)
        known = known_sizes(sizes)
        if any(size is not None and size < 0 for size in known or ()):
            raise ValueError(f"A sample's shape cannot have a negative size, but it is {known}.")
        values = [as_value(each) for each in parameters]
        if self._state is None:
            with np.errstate(all="ignore"):
                return np.asarray(sampler(self._rng, *values, sizes), dtype)[()]
        self._draws += 1
        attrs = {"sampler": sampler, "index": self._draws, "known": known, "dtype": dtype}
        return stop_gradient(_draw(self._state, size_vector(sizes), *values, **attrs))

    def uniform(self, shape: ValueLike) -> Value:
        """Uniform draws strictly between 0 and 1."""
        return self.draw(_open_uniform, shape)

    def normal(self, shape: ValueLike) -> Value:
        """Standard Normal draws."""
        return self.draw(_standard_normal, shape)


def _random(
    sampler: Sampler, shape: ValueLike, seed: Seed, *others: ValueLike
) -> tuple[Value, list[Any]]:
    """A draw in the graph of its arguments, and those arguments in its shape."""
    sizes: RuntimeShape = as_runtime_shape(shape)
    values = [as_value(each) for each in others]
    with graph_of(x for x in [sizes, *values] if isinstance(x, Tensor)).as_default():
        draw = RandomSource(seed, symbolic=True).draw(sampler, sizes)
    return draw, [x if x.shape == () else broadcast_to(x, sizes) for x in values]


def _require(condition: Tensor | Array, message: str) -> None:
    """Check a condition on plain arguments."""
    if not isinstance(condition, Tensor) and not condition.all():
        raise ValueError(message)


def random_normal(
    shape: ValueLike,
    mean: ValueLike = 0.0,
    stddev: ValueLike = 1.0,
    dtype: DTypeLike = np.float64,
    seed: Seed = None,
    name: str | None = None,
) -> Tensor:
    """Normal draws, afresh on each run."""
    if as_dtype(dtype).kind != "f":
        raise TypeError(f"random_normal: dtype must be a float type, but it is {as_dtype(dtype)}.")
    _require(
        as_value(stddev) >= 0, f"random_normal: stddev must be 0 or more, but it is {stddev!r}."
    )
    z, (mean, stddev) = _random(_standard_normal, shape, seed, mean, stddev)
    result: Tensor = identity(cast(z * stddev + mean, dtype), name=name)
    return result


def random_uniform(
    shape: ValueLike,
    minval: ValueLike = 0,
    maxval: ValueLike | None = None,
    dtype: DTypeLike = np.float64,
    seed: Seed = None,
    name: str | None = None,
) -> Tensor:
    """Uniform draws from `minval` up to but not including `maxval`, afresh on each run.

    `maxval` is 1 by default for floats, and must be given for integers.
    """
    target = as_dtype(dtype)
    if maxval is None and target.kind != "f":
        raise ValueError(f"random_uniform: draws of {target} need maxval.")
    low, high = as_value(minval), as_value(1 if maxval is None else maxval)
    _require(
        low <= high if target.kind == "f" else low < high,
        f"random_uniform: minval must be below maxval, but they are {low} and {high}.",
    )
    source, (low, high) = _random(_open_uniform, shape, seed, low, high)
    if target.kind != "f":
        draw = low + cast(source * (cast(high, np.float64) - low), np.int64)
    else:
        # Rounding must reach neither 1 nor maxval.
        share = minimum(cast(source, target), 1 - np.finfo(target).epsneg)
        draw = cast(low + share * (high - low), target)
        is_at_end = is_finite(draw) & (draw == cast(high, target))
        draw = where(is_at_end, cast(low, target), draw)
    result: Tensor = identity(cast(draw, target), name=name)
    return result
