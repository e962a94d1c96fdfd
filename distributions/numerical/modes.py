"""The mode of a univariate law, by a search over its quantiles."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from probgraph import ops
from probgraph.autodiff import gradients
from probgraph.distributions.batches import Floats, Indices, flat, in_blocks, members
from probgraph.distributions.interval_mass import is_atom
from probgraph.distributions.numerical.roots import first_crossing
from probgraph.distributions.numerical.substitution import require_fixed_atoms, summarize
from probgraph.graph import Array, Tensor, Value, convert_to_tensor

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution
    from probgraph.distributions.numerical.tails import TailsByQuadrature

Smooth = TypeVar("Smooth", bound="TailsByQuadrature")

# The quantiles at which the search begins: evenly spread, and some far in each tail.
_LEVELS = np.concatenate([[0, 1e-12, 1e-6], np.arange(1, 128) / 128, [1 - 1e-6, 1 - 1e-12, 1]])
# So many of the highest peaks among those quantiles are refined.
_PEAKS = 4
# Each round narrows the bracket eightfold, so these leave less than the spacing of the floats.
_FRACTIONS = np.linspace(0, 1, 17)
_ROUNDS = 20
# The search ends this close to the top of a corner, in log density.
_AT_CORNER = 1e-13
# Log densities that differ by this share are equal but for rounding.
_TIE = 4e-15
# To rank atoms first, log densities are capped at one of these, and log masses raised by the other.
_HIGHEST_DENSITY, _ATOM_PRIORITY = 1e3, 1e4


def mode(law: Distribution) -> Value:
    """The point of highest density or mass."""
    return summarize(law, search, _mode_rule)


def smooth_peak(law: Smooth, slope: Callable[[Smooth, Array], Value]) -> Value:
    """The mode to the last digit, as the point near the pivot where `slope(law, x)` turns negative.

    That function is only called with plain parameters.
    """
    return summarize(law, partial(in_blocks, compute=partial(_root, slope=slope)), _mode_rule)


def _root(law: Smooth, count: int, slope: Callable[[Smooth, Array], Value]) -> Floats:
    def residual(x: Floats, active: Indices) -> Floats:
        return -np.asarray(slope(members(law, (count,), active), x))

    support = law._range
    start, low, high = (flat(x, (count,)) for x in (law._pivot, support.low, support.high))
    width = np.maximum(np.exp(-law.log_prob(start)), np.spacing(np.abs(start)))
    return first_crossing(residual, start, width, low, high, integer=False)


def _mode_rule(law: Distribution, y: Tensor, g: Tensor) -> tuple[Value, Value]:
    """A mode at a breakpoint moves with it; a smooth one keeps the slope of the density zero."""
    if law._range.integer:
        return 0.0, g
    require_fixed_atoms(law)
    slope, curvature = _slope_and_curvature(law, y)
    # One Newton step recovers the digits that the search cannot see on a flat peak.
    step = ops.stop_gradient(slope / curvature)
    slope, curvature = _slope_and_curvature(law, y - ops.where(ops.is_finite(step), step, 0.0))
    moved: Value = slope
    weights = ops.chain(g, -1 / curvature)
    points, top = law._breakpoints(), law.log_prob(y)
    matches = [(point, law.log_prob(point) >= top - _AT_CORNER) for point in points]
    for point, there in matches + [(point, y == point) for point in points]:
        moved, weights = ops.where(there, point, moved), ops.where(there, g, weights)
    return moved, ops.where(is_atom(law, y), 0.0, weights)


def _slope_and_curvature(law: Distribution, x: Value) -> tuple[Tensor, Tensor]:
    point = convert_to_tensor(ops.identity(x))
    derivatives = [law.log_prob(point)]
    for _ in range(2):
        (found,) = gradients(derivatives[-1], [point])
        derivatives.append(ops.zeros_like(point) if found is None else found)
    return derivatives[1], derivatives[2]


def search(law: Distribution) -> Floats:
    """The highest of the peaks on a grid of quantiles, each refined by repeated subdivision.

    A smooth peak is flat to rounding over about 1e-8 of its width, which bounds the accuracy;
    so a candidate that the law proposes wins whenever it is as high as what the search finds.
    """
    return in_blocks(law, _search_block)


def _search_block(law: Distribution, count: int) -> Floats:
    support = law._range
    low, high = flat(support.low, (count,)), flat(support.high, (count,))
    proposed = [flat(point, (count,)) for point in law._mode_candidates()]
    candidates = np.clip([*proposed, low, high], low, high)
    quantiles = law.quantile(np.broadcast_to(_LEVELS[:, None], (_LEVELS.size, count)))
    grid = np.vstack([candidates, quantiles])
    grid = np.sort(np.where(np.isfinite(grid), grid, quantiles[_LEVELS.size // 2]), axis=0)
    peaks = _peaks(grid, _height(law, grid))
    lower = np.where(grid[:, None] < peaks, grid[:, None], grid[0]).max(axis=0)
    upper = np.where(grid[:, None] > peaks, grid[:, None], grid[-1]).min(axis=0)
    for _ in range(_ROUNDS):
        step = (upper - lower) * _FRACTIONS[1]
        points = lower + (upper - lower) * _FRACTIONS[:, None, None]
        points = np.rint(points) if support.integer else points
        best = _take(points, _height(law, points).argmax(axis=0))
        lower, upper = np.maximum(best - step, lower), np.minimum(best + step, upper)
    finalists = np.vstack([candidates, np.sort(np.vstack([peaks, best]), axis=0)])
    heights = _height(law, finalists)
    top = heights.max(axis=0)
    tied = (heights == top) | (heights >= top - _TIE * np.maximum(1, np.abs(top)))
    return _take(finalists, tied.argmax(axis=0))


def _peaks(grid: Floats, heights: Floats) -> Floats:
    """The few highest local maxima in each column."""
    padded = np.pad(heights, ((1, 1), (0, 0)), constant_values=-np.inf)
    is_peak = (heights > padded[:-2]) & (heights >= padded[2:])
    order = np.argsort(np.where(is_peak, -heights, np.inf), axis=0, kind="stable")
    return np.take_along_axis(grid, order[:_PEAKS], axis=0)


def _height(law: Distribution, x: Floats) -> Floats:
    """The log density, with any atom ranked above any density."""
    height = law.log_prob(x)
    if law._has_atoms and not law._range.integer:
        density = np.minimum(height, _HIGHEST_DENSITY)
        height = np.where(np.asarray(is_atom(law, x)), _ATOM_PRIORITY + height, density)
    return np.where(np.isnan(height), -np.inf, height)


def _take(points: Floats, index: Indices) -> Floats:
    chosen: Floats = np.take_along_axis(points, index[None], axis=0)[0]
    return chosen
