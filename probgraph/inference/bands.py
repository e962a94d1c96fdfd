"""Curves that depend on the fitted parameters, with pointwise confidence bands.

A curve's heights should be on a scale without ends, where the delta method's band is symmetric.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.interpolate import PchipInterpolator

from probgraph.fitting.diagnosis import ConvergenceWarning
from probgraph.fitting.result import FitResult, RobustResult
from probgraph.graph import Array, ValueLike, item, topological_order
from probgraph.inference.delta import Quantity, TracedQuantity
from probgraph.inference.quantities import derived

# A curve's heights at some points, given the parameters.
Heights: TypeAlias = Callable[[Any, Array], ValueLike]

# The profile is found at so many points of a curve. Its limits differ from the delta method's by
# a factor that changes slowly, and is interpolated between them.
_KNOTS = 9
# A profile band evaluates the likelihood about a thousand times, which is not even begun beyond
# these parameters, rows, or curves in one plot. It is given up after so many evaluations.
_MOST_PARAMETERS, _MOST_ROWS, _MOST_CURVES, _MOST_EVALUATIONS = 5, 5000, 3, 2000
# An infinite limit is drawn so many standard errors away.
_OPEN = 50.0
# On a fine grid, an error that falls by this factor in one step is near a pole.
_POLE = 1.3


class Band(NamedTuple):
    """A curve and its limits. With no `method` there is no band, and the limits are the curve."""

    middle: Array
    low: Array
    high: Array
    method: str | None = None

    def mapped(self, function: Callable[[Array], Array]) -> "Band":
        return Band(function(self.middle), function(self.low), function(self.high), self.method)


@np.errstate(all="ignore")
def delta_band(result: FitResult, heights: Heights, x: Array, level: float) -> Band:
    middle = np.asarray(heights(result.params, x), float)
    low, high, finite = middle.copy(), middle.copy(), np.isfinite(middle)
    if finite.any() and _has_errors(result):
        found = result.derive(lambda params: heights(params, x[finite]), level)
        if np.isfinite(found.stderr).any():
            low[finite], high[finite] = found.low, found.high
            return Band(middle, low, high, "delta")
    return Band(middle, low, high)


@np.errstate(all="ignore")
def best_bands(curves: Sequence[tuple[FitResult, Heights]], x: Array, level: float) -> list[Band]:
    """At points evenly spaced along an axis: profile bands if all can be had, or else delta's."""
    bands = [delta_band(*each, x, level) for each in curves]
    if len(curves) <= _MOST_CURVES and all(_can_profile(result) for result, _ in curves):
        pairs = zip(curves, bands, strict=True)
        with (
            suppress(ConvergenceWarning, _TooCostly),
            warnings.catch_warnings(action="error", category=ConvergenceWarning),
        ):
            return [_profile_band(*each, x, level, delta) for each, delta in pairs]
    return bands


def _has_errors(result: FitResult) -> bool:
    return result.converged and bool(any(np.isfinite(x).any() for x in result.stderr.values()))


def _can_profile(result: FitResult) -> bool:
    term = result._joint.data[0]
    is_small = result.n_params <= _MOST_PARAMETERS and len(term.observations) <= _MOST_ROWS
    is_small = is_small and not term.effects
    is_smooth = not (term.traits.differenced or term.traits.has_kink)
    return is_small and is_smooth and _has_errors(result) and not isinstance(result, RobustResult)


def _profile_band(result: FitResult, heights: Heights, x: Array, level: float, delta: Band) -> Band:
    middle, unit = delta.middle, delta.high - delta.middle
    if not delta.method or np.isnan(unit[np.isfinite(middle)]).any():
        unit = np.isfinite(middle) * 1.0  # A parameter on a boundary has a profile, but no error.
    if len(moving := np.flatnonzero(unit > 0)) < 2:
        return delta
    shares = (1 - np.cos(np.linspace(0, np.pi, _KNOTS))) / 2
    # Next to a threshold the error has a pole, and the profile is very slow to reach its limit.
    sizes, usable = unit[moving], moving
    if len(moving) > _KNOTS**2:
        usable = moving[np.append(sizes[:-1] < _POLE * sizes[1:], True)]
    knots = np.unique(np.quantile(usable, shares, method="nearest"))
    quantity = _Limited(result, lambda params: heights(params, x[knots]))
    found = derived(result, heights, quantity, level, "profile", "both", None)
    ratios = ((np.array([found.low, found.high]) - middle[knots]) / unit[knots]).clip(-_OPEN, _OPEN)
    if np.isnan(ratios).any():
        return delta
    ends = np.array([middle, middle])
    ends[:, moving] += (
        PchipInterpolator(knots, ratios, axis=1)(moving.clip(knots[0])) * unit[moving]
    )
    return Band(middle, ends[0], ends[1], "profile")


class _TooCostly(Exception):
    """A profile would take too long. That is counted and not timed, so a plot is reproducible."""


class _Limited(TracedQuantity):
    def __init__(self, result: FitResult, fn: Quantity) -> None:
        super().__init__(result, fn)
        self._evaluations = 0
        # Ops with several outputs, such as the slopes of an incomplete gamma function, iterate.
        if any(node.op is item for node in topological_order([self._slope])):
            raise _TooCostly

    def expansion(self, index: int, z: Array, order: int) -> Sequence[Array]:
        self._evaluations += 1
        if self._evaluations > _MOST_EVALUATIONS:
            raise _TooCostly
        return super().expansion(index, z, order)
