"""What Johnson's bounded and unbounded laws share: their limits, and the equation of a mode."""

from math import inf

import numpy as np

from probgraph import ops
from probgraph.graph import Tensor, Value, elementwise
from probgraph.parameters import Traits
from probgraph.special.definition import in_float64
from probgraph.special.kernels.branches import Floats

# From this tailweight up, Johnson's four parameters can only move together, along a curved valley.
NEARLY_NORMAL = 2.5
LARGEST_ANGLE = 20  # Beyond this size of skewness / tailweight, his laws are lognormal to rounding.
_MOST_STEPS = 100  # At a triple root each of Newton's steps gains only a third of the way.


def centred_traits(tilt: str) -> Traits:
    """The limits of either of Johnson's laws, in the parameters that a fit searches.

    Those are a `tilt` that skews to the left above one, the tailweight, the median, and the slope
    of x in the score there. Only one of them moves towards each limit.
    """
    return Traits(
        limits={
            (tilt, 0): "shifted LogNormal",
            (tilt, inf): "mirrored, shifted LogNormal",
            ("tailweight", inf): "Normal",
        }
    )


@elementwise
@in_float64
def solve_tanh(slope: Floats, level: Floats) -> Floats:
    """The u with tanh(u) + slope u = level; of three, the farthest from zero, or else the least."""
    size = abs(level)
    # Newton's method rises to the root from these starts, since the curvature keeps its sign.
    u = np.where(slope < 0, (1 + size) / slope, 0.0)
    for _ in range(_MOST_STEPS):
        step = (size - np.tanh(u) - slope * u) / (slope + np.cosh(u) ** -2)
        if not np.any(rises := u + step > u):
            break
        u = np.where(rises, u + step, u)
    return np.where(level < 0, -u, u)


@solve_tanh.vjp
def _solve_tanh_vjp(g: Tensor, u: Tensor, slope: Tensor, level: Tensor) -> tuple[Value, Value]:
    by_level = ops.chain(g, 1 / (slope + ops.square(1 / ops.cosh(u))))
    return -ops.chain(by_level, u), by_level
