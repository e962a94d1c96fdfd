"""An op for a function that is known only by its values, with derivatives by differences.

Each row has its own step along each input, and takes five points either around itself or on one
side. Those are chosen so that the third and fourth differences are small, which keeps the points
clear of a pole, a kink and the end of a support without knowing where any of them is.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import combinations_with_replacement, permutations
from math import prod
from typing import NamedTuple, Protocol

import numpy as np

from probgraph import graph, ops
from probgraph.graph import Array, Shape, Tensor, Value
from probgraph.graph.floats import FORMULA_ERROR

# This share of an input's scale balances the truncation error of five points against rounding.
_STEP = 2.0**-9
# A step shrinks or grows by this factor. So many rounds take it to the spacing of the floats.
_FACTOR, _ROUNDS = 16, 12
# A step is too short if no row's first and second differences reach these sizes.
_LEAST_FIRST, _LEAST_SECOND = 1e-5, 1e-9
# The third and the fourth difference may be these shares of the first and the second. Beside a
# logarithmic pole, that leaves a relative error below 1e-6 in both derivatives.
_THIRD, _FOURTH = np.array([1e-3, 5e-2]), np.array([1e-7, 1e-3])
# Once within this multiple of being smooth, a row that a shorter step makes rougher shows noise.
_NEARLY_SMOOTH = 100

# The points besides the row's own, in steps, for the central, forward and backward stencils.
_NODES = np.array([[-2, -1, 1, 2], [0.5, 1, 1.5, 2], [-0.5, -1, -1.5, -2]])
# For each stencil, the matrix from the rises at its points to the first four differences.
_WEIGHTS = np.linalg.inv(_NODES[..., None] ** np.arange(1, 5) / [1, 2, 6, 24])
_CENTRAL, _FORWARD = 0, 1
# A mixed difference comes from steps that are weighted means of two or three inputs' own. With
# these weights they stay within the range that is known to be smooth, and are added exactly.
_SHARES = {1: [1.0], 2: [0.5, 0.5], 3: [0.5, 0.25, 0.25]}


class Function(Protocol):
    """An elementwise function that can be hashed, and is NaN or infinite outside its domain."""

    @property
    def name(self) -> str:
        """What messages call it."""

    def __call__(self, *inputs: Array) -> Array:
        """The values at inputs that broadcast."""

    def __hash__(self) -> int: ...

    def scale(self, position: int, values: Array) -> Array:
        """For each value of an input, a change in it that would be large."""


def evaluate(function: Function, *inputs: Value) -> Value:
    """The function of arrays or Tensors. It has three derivatives."""
    value: Value = by_values(*inputs, function=function)
    return value


def differenced(outputs: Sequence[Tensor], sources: Iterable[Tensor]) -> list[str]:
    """The names of the functions through which some sources move the outputs by differences."""
    order = graph.topological_order(outputs)
    if not (nodes := [node for node in order if node.op is by_values]):
        return []
    moving = graph.descendants(sources, order)
    return [node.attrs["function"].name for node in nodes if node in moving]


def _shape(*shapes: Shape, **_: object) -> Shape:
    return graph.broadcast_shapes(*shapes)


# Neither op is declared elementwise. The fitter would then take derivatives along with every
# value, and they cost dozens of times as much.
@graph.op(shape=_shape)
def by_values(*inputs: Array, function: Function) -> Array:
    """The function itself."""
    return function(*inputs)


@graph.op(shape=_shape)
def by_differences(y: Array, *inputs: Array, function: Function, along: tuple[int, ...]) -> Array:
    """Its derivative `along` some inputs, given its value `y`; zero if that is not finite."""
    columns = (np.broadcast_to(np.asarray(x, np.float64), y.shape).tobytes() for x in (y, *inputs))
    return _stencils(function, *columns).derivative(*along).reshape(y.shape)


@by_values.vjp
def _by_values_vjp(
    g: Tensor, y: Tensor, *inputs: Tensor, function: Function, wanted: Sequence[bool]
) -> list[Value | None]:
    return _chained(g, y, inputs, function, (), wanted)


@by_differences.vjp
def _by_differences_vjp(
    g: Tensor,
    _: Tensor,
    y: Tensor,
    *inputs: Tensor,
    function: Function,
    along: tuple[int, ...],
    wanted: Sequence[bool],
) -> list[Value | None]:
    if along[2:]:
        raise NotImplementedError(
            f"{function.name} is differentiated numerically, which gives three derivatives, "
            "but a fourth was asked for."
        )
    return [None, *_chained(g, y, inputs, function, along, wanted[1:])]


def _chained(
    g: Tensor,
    y: Tensor,
    inputs: Sequence[Tensor],
    function: Function,
    along: tuple[int, ...],
    wanted: Sequence[bool],
) -> list[Value | None]:
    def derivative(position: int) -> Value:
        order = tuple(sorted((*along, position)))
        return by_differences(ops.stop_gradient(y), *inputs, function=function, along=order)

    return [
        ops.chain(g, derivative(i)) if is_wanted else None for i, is_wanted in enumerate(wanted)
    ]


class _Axis(NamedTuple):
    """Each row's step along one input, its stencil, and its first four differences."""

    step: Array
    stencil: Array
    differences: Array

    @property
    def sign(self) -> Array:
        """The direction in which the stencil has room."""
        return np.where(self.stencil > _FORWARD, -1.0, 1.0)


class _Stencils:
    """The derivatives at some rows, each found when it is first asked for."""

    def __init__(self, function: Function, y: Array, *inputs: Array) -> None:
        self._function, self._finite = function, np.isfinite(y)
        self._y, self._inputs = y[self._finite], [x[self._finite] for x in inputs]
        self._axes: dict[int, _Axis] = {}
        self._blends: dict[tuple[int, ...], Array] = {}

    def derivative(self, *along: int) -> Array:
        blends, weights = _polarization(along)
        found = weights @ np.array([self._blend(each) for each in blends])
        for axis in map(self._axis, along):
            found = found / (axis.sign * axis.step)
        result = np.zeros(len(self._finite))
        result[self._finite] = found
        return result

    def _differences(self, rows: Array, stencil: int, steps: dict[int, Array]) -> Array:
        """The first four differences of some rows, along a step in some inputs."""
        nodes = _NODES[stencil, :, None]
        moved = [x[rows] + nodes * steps.get(i, 0.0) for i, x in enumerate(self._inputs)]
        differences: Array = _WEIGHTS[stencil] @ (self._function(*moved) - self._y[rows])
        return differences

    def _axis(self, position: int) -> _Axis:
        if position not in self._axes:
            self._axes[position] = self._refined(position, self._first_try(position))
        return self._axes[position]

    def _first_try(self, position: int) -> _Axis:
        """Central differences, with a step that is long enough to show above rounding."""
        rows = np.arange(len(self._y))
        step = _power_of_two(_STEP * self._function.scale(position, self._inputs[position]))
        found = self._differences(rows, _CENTRAL, {position: step})
        for _ in range(_ROUNDS):
            first, second = np.abs(found[:2])
            if not ((first < _LEAST_FIRST) & (second < _LEAST_SECOND)).all() or not first.any():
                break
            longer = self._differences(rows, _CENTRAL, {position: _FACTOR * step})
            if not (_roughness(longer, self._y) <= 1).all():
                break
            step, found = _FACTOR * step, longer
        return _Axis(step, np.full(len(rows), _CENTRAL), found)

    def _refined(self, position: int, best: _Axis) -> _Axis:
        """The same, with another stencil or a shorter step for each row that is not smooth."""
        least, sizes = _roughness(best.differences, self._y), np.abs(self._inputs[position])
        step = best.step[rows := np.flatnonzero(least > 1)]
        for attempt in range(_ROUNDS):
            before = least[rows]
            for stencil in range(not attempt, len(_NODES)):
                rough = least[rows] > 1
                if not (some := rows[rough]).size:
                    return best
                found = self._differences(some, stencil, {position: step[rough]})
                roughness = _roughness(found, self._y[some])
                # Rounded values are constant over a short enough step, which says nothing.
                better = (roughness < least[some]) & (found[:2].any(axis=0) | (not attempt))
                chosen = some[better]
                least[chosen], best.differences[:, chosen] = roughness[better], found[:, better]
                best.step[chosen], best.stencil[chosen] = step[rough][better], stencil
            is_noise = (least[rows] == before) & (before < _NEARLY_SMOOTH) & (attempt > 0)
            # Most poles are at zero, and a row may be any number of decades from one.
            step = np.fmin(step / _FACTOR, _power_of_two(_STEP * sizes[rows]))
            going = (least[rows] > 1) & ~is_noise & (step > np.spacing(sizes[rows]))
            rows, step = rows[going], step[going]
        return best

    def _blend(self, along: tuple[int, ...]) -> Array:
        """The difference of the order len(along), along a weighted mean of those inputs' steps."""
        if along not in self._blends:
            found = self._scaled(along, 1.0)
            if along[2:]:
                # Its error is of the second order in the step, which extrapolation takes out.
                found = (4 * self._scaled(along, 0.5) - found) / 3
            self._blends[along] = found
        return self._blends[along]

    def _scaled(self, along: tuple[int, ...], length: float) -> Array:
        """The same, as estimated from steps of that relative length."""
        order, axes = len(along), {i: self._axis(i) for i in along}
        if len(axes) == 1 and length == 1:
            own: Array = axes[along[0]].differences[order - 1] * axes[along[0]].sign ** order
            return own
        steps = {i: length * _share(along, i) * axis.sign * axis.step for i, axis in axes.items()}
        is_sided = np.any([axis.stencil > _CENTRAL for axis in axes.values()], axis=0)
        found = np.empty(len(self._y))
        for stencil in {*is_sided.astype(int).tolist()}:
            rows = np.flatnonzero(is_sided == stencil)
            some = {i: step[rows] for i, step in steps.items()}
            found[rows] = self._differences(rows, stencil, some)[order - 1] / length**order
        return found


def _share(blend: tuple[int, ...], position: int) -> float:
    return sum(share for i, share in zip(blend, _SHARES[len(blend)], strict=True) if i == position)


@cache
def _polarization(along: tuple[int, ...]) -> tuple[list[tuple[int, ...]], Array]:
    """The blends of some inputs, with the weights that sum their differences to the mixed one."""
    blends = list(combinations_with_replacement(sorted({*along}), len(along)))
    # By the multinomial theorem, the difference along each blend is a sum over the mixed ones.
    terms = [
        [len({*permutations(mixed)}) * prod(_share(blend, i) for i in mixed) for mixed in blends]
        for blend in blends
    ]
    return blends, np.linalg.inv(terms)[blends.index(along)]


# Every entry of a Hessian comes back for the same rows. Their values are part of the key, so a
# function that has changed since cannot get a stale answer.
@lru_cache(maxsize=8)
def _stencils(function: Function, *columns: bytes) -> _Stencils:
    return _Stencils(function, *(np.frombuffer(column) for column in columns))


def _roughness(differences: Array, y: Array) -> Array:
    """The third or fourth difference as a multiple of what is allowed; inf if one is unknown."""
    sizes, rounding = np.abs(differences), FORMULA_ERROR * (1 + np.abs(y))
    third, fourth = (shares @ sizes[:2] + rounding for shares in (_THIRD, _FOURTH))
    roughness: Array = np.maximum(sizes[2] / third, sizes[3] / fourth)
    return np.where(np.isnan(roughness), np.inf, roughness)


def _power_of_two(x: Array) -> Array:
    """The next one below, so that adding it to an input is exact; NaN for zero."""
    return np.where(x > 0, np.exp2(np.floor(np.log2(x))), np.nan)
