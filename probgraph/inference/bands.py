"""A curve that depends on the fitted parameters, with a pointwise confidence band."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.interpolate import PchipInterpolator

from probgraph.fitting.diagnosis import ConvergenceWarning
from probgraph.fitting.result import FitResult, RobustResult
from probgraph.graph import Array, ValueLike

# A curve's heights at some points, given the parameters.
Heights: TypeAlias = Callable[[Any, Array], ValueLike]

# The profile is found at so many points of a curve. Its limits differ from the delta method's by
# a factor that changes slowly, and is interpolated between them.
_KNOTS = 9
# A profile takes some tens of fits at each knot, which is too long to wait for beyond these
# parameters, rows, or curves in one plot.
_MOST_PARAMETERS, _MOST_ROWS, _MOST_CURVES = 5, 5000, 3
# An infinite limit is drawn so many standard errors away.
_OPEN = 50.0


class Band(NamedTuple):
    """A curve and its limits. With no `method` there is no band, and the limits are the curve."""

    middle: Array
    low: Array
    high: Array
    method: str | None = None

    def mapped(self, function: Callable[[Array], Array]) -> "Band":
        return Band(function(self.middle), function(self.low), function(self.high), self.method)


def can_profile(result: FitResult, curves: int) -> bool:
    """Whether the profile bands of so many curves exist, and take no more than seconds."""
    joint = result._joint
    rows = sum(len(term.observations) for term in joint.data)
    is_small = result.n_params <= _MOST_PARAMETERS and rows <= _MOST_ROWS and curves <= _MOST_CURVES
    return is_small and not (joint.differenced or isinstance(result, RobustResult))


@np.errstate(all="ignore")
def band(
    result: FitResult, heights: Heights, x: Array, level: float, by_profile: bool = False
) -> Band:
    """The band of a curve at some points, which are evenly spaced along its axis.

    The heights should be on a scale without ends, where the delta method's band is symmetric.
    """
    middle = np.asarray(heights(result.params, x), float)
    none, finite = Band(middle, middle, middle), np.flatnonzero(np.isfinite(middle))
    if not (result.converged and finite.size and np.isfinite(result._covariance_factor).any()):
        return none

    def limits(where: Array, method: Any) -> Array:
        found = result.derive(lambda params: heights(params, x[where]), level, method=method)
        return np.array([found.low, found.high]) - middle[where]

    def around(offsets: Array, method: str) -> Band:
        ends = np.array([middle, middle])
        ends[:, finite] += offsets
        return Band(middle, ends[0], ends[1], method)

    delta = limits(finite, "delta")
    if by_profile:
        # A parameter on a boundary has no error, but it has a profile.
        unit = delta[1] if np.isfinite(delta).all() else np.ones(len(finite))
        moving = np.flatnonzero(unit > 0)
        shares = (1 - np.cos(np.linspace(0, np.pi, _KNOTS))) / 2
        knots = np.unique(np.quantile(moving, shares, method="nearest")) if moving.size else moving
        with suppress(ConvergenceWarning), warnings.catch_warnings():
            warnings.simplefilter("error", ConvergenceWarning)
            if len(knots) > 1:
                ratios = (limits(finite[knots], "profile") / unit[knots]).clip(-_OPEN, _OPEN)
                if np.isfinite(ratios).all():
                    between = PchipInterpolator(knots, ratios, axis=1)(np.arange(len(finite)))
                    return around(between * unit, "profile")
    return around(delta, "delta") if np.isfinite(delta).any() else none
