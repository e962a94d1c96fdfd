"""The steps of `search.newton` for many groups at once, as far as they lead to a regular maximum.

Groups lie along the first axis. One that needs any of the harder decisions is left unsettled.
"""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from probgraph.fitting.groups.likelihood import GroupLikelihood
from probgraph.fitting.layout import Layout
from probgraph.fitting.search.axes import ILL_CONDITIONED
from probgraph.fitting.search.bounds import Bounds
from probgraph.fitting.search.newton import LONGEST_STEP, SHRINKING
from probgraph.fitting.search.objective import EPSILON
from probgraph.graph import Array

_MOST_STEPS, _MOST_SHRINKINGS = 50, 6
# The share of a unit of log-likelihood that rounding may blur before a closer look is needed.
_NOISY = 1e-6


class Peaks(NamedTuple):
    """Where each climb ended. `value` is NaN if it did not settle, and -inf if it could not start.

    The covariance of the coordinates `z` is `spread` times its transpose.
    """

    z: Array
    value: Array
    spread: Array


class _Points(NamedTuple):
    groups: Array
    u: Array
    value: Array
    gradient: Array
    curvature: Array
    noise: Array

    def only(self, chosen: Array) -> Self:
        return type(self)(*(field[chosen] for field in self))

    def put(self, chosen: Array, new: Self) -> None:
        for field, values in zip(self, new, strict=True):
            field[chosen] = values


class Climber:
    """Climbs a likelihood in unconstrained coordinates. Use it with NumPy's warnings off."""

    def __init__(self, likelihood: GroupLikelihood, layout: Layout) -> None:
        self.likelihood, self.layout = likelihood, layout
        self._is_bounded = Bounds(layout.low, layout.high).is_bounded

    def climb(self, groups: Array, starts: Array) -> Peaks:
        """Climb each of some distinct groups from its own coordinates."""
        count, size = starts.shape
        point = self._at(
            groups, self._bounds(count).unconstrain(starts.ravel()).reshape(count, size)
        )
        can_start = np.isfinite(point.value)
        peaks = Peaks(
            starts.copy(), np.where(can_start, np.nan, -np.inf), np.zeros((count, size, size))
        )
        places, point = np.flatnonzero(can_start), point.only(can_start)
        before, promised = point.curvature, np.full(len(places), np.nan)
        for _ in range(_MOST_STEPS):
            if not places.size:
                break
            vectors, is_concave, is_sound = _axes(point.curvature)
            step = _times(vectors, _times(vectors.mT, point.gradient))
            promise = np.vecdot(point.gradient, step)
            done = is_concave & self._has_settled(point, vectors, step, before, promised)
            z, slope, _ = self._constrained(point.u[done] + step[done])
            peaks.z[places[done]], peaks.spread[places[done]] = z, slope[..., None] * vectors[done]
            peaks.value[places[done]] = point.value[done] + promise[done] / 2

            going = is_sound & ~done
            point, promise, places = point.only(going), promise[going], places[going]
            new, lengths = self._advance(point, step[going])
            moved = lengths > 0
            before, promised = (
                point.curvature[moved],
                np.where(lengths == 1, promise, np.nan)[moved],
            )
            point, places = new.only(moved), places[moved]
        return peaks

    def _has_settled(
        self, point: _Points, vectors: Array, step: Array, before: Array, promised: Array
    ) -> Array:
        """Whether a whole step, if `promised` is not NaN, left no gain and the same curvature."""
        unit, promise = self.likelihood.units[point.groups], np.vecdot(point.gradient, step)
        change = point.curvature - before
        settled: Array = (
            (promise <= np.clip(1e-6 * promised, 1e-14 * unit, 1e-8 * unit))
            & (np.abs(np.vecdot(step, _times(change, step))) <= 0.1 * promise)
            & (np.abs(_diagonal(change)) <= 0.1 * _diagonal(point.curvature)).all(axis=1)
            & (np.vecdot(vectors, vectors)[:, self._is_bounded] < 1e3).all(axis=1)
            & (point.noise < _NOISY * unit)
        )
        return settled

    def _advance(self, point: _Points, step: Array) -> tuple[_Points, Array]:
        """The next points, and the share of Newton's step that each took; 0 if none would pay."""
        reach = np.abs(step[:, self._is_bounded]).max(axis=1, initial=0)
        first = np.minimum(1, LONGEST_STEP / reach)
        lengths, slope = first.copy(), np.vecdot(point.gradient, step)

        def tried(chosen: Array, length: Array) -> _Points:
            return self._at(point.groups[chosen], point.u[chosen] + length[:, None] * step[chosen])

        def fails() -> Array:
            return np.flatnonzero(
                ~(new.value >= point.value + 1e-4 * lengths * slope - point.noise)
            )

        new = tried(np.arange(len(step)), lengths)
        for share in SHRINKING[:_MOST_SHRINKINGS]:
            if (short := fails()).size:
                lengths[short] = share * first[short]
                new.put(short, tried(short, lengths[short]))
        lengths[fails()] = 0
        least = 1e-3 * self.likelihood.units[point.groups]
        pays_well = new.value - point.value > np.maximum(0.6 * first * slope, least)
        far = np.flatnonzero(pays_well & (lengths == first))
        while (far := far[(lengths[far] * reach[far] < 16) & (lengths[far] < 1e30)]).size:
            further = tried(far, 2 * lengths[far])
            gains = further.value > new.value[far] + least[far]
            far = far[gains]
            new.put(far, further.only(gains))
            lengths[far] *= 2
        return new, lengths

    def _bounds(self, count: int) -> Bounds:
        return Bounds(np.tile(self.layout.low, count), np.tile(self.layout.high, count))

    def _constrained(self, u: Array) -> list[Array]:
        return [each.reshape(u.shape) for each in self._bounds(len(u)).constrain(u.ravel())]

    def _at(self, groups: Array, u: Array) -> _Points:
        z, slope, bend = self._constrained(u)
        value, magnitude, gradient, hessian = self.likelihood.evaluate(groups, z.T.copy())
        curvature = hessian.T * slope[:, None] * -slope[..., None]
        curvature -= (gradient.T * bend)[..., None] * np.eye(u.shape[1])
        grain = EPSILON * np.vecdot(np.abs(z), np.sqrt(np.abs(hessian.diagonal())))
        noise = 4 * EPSILON * magnitude + grain + grain * grain
        return _Points(groups, u, value, gradient.T * slope, curvature, noise)


def _axes(curvature: Array) -> tuple[Array, Array, Array]:
    """Directions of unit curvature, whether all are concave, and whether they can be relied on."""
    scale = np.abs(_diagonal(curvature)) ** -0.5
    scaled = np.nan_to_num(curvature * scale[:, None] * scale[..., None], posinf=0, neginf=0)
    values, rotation = np.linalg.eigh(scaled)
    is_sound = np.abs(values).min(axis=1) > ILL_CONDITIONED
    vectors = scale[..., None] * rotation / np.sqrt(np.abs(values))[:, None]
    return vectors, is_sound & (values[:, 0] > 0), is_sound


def _diagonal(matrices: Array) -> Array:
    return matrices.diagonal(axis1=1, axis2=2)


def _times(matrices: Array, vectors: Array) -> Array:
    products: Array = np.einsum("gij,gj->gi", matrices, vectors)
    return products
