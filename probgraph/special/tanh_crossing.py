"""Where tanh crosses a straight line, as it does at the modes of Johnson's laws."""

import numpy as np

from probgraph import ops
from probgraph.graph import Tensor, Value, elementwise
from probgraph.special.definition import in_float64
from probgraph.special.kernels.branches import Floats

_MOST_STEPS = 100  # At a triple root each step gains only a third of the way.


@elementwise
@in_float64
def tanh_crossing(slope: Floats, level: Floats) -> Floats:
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


@tanh_crossing.vjp
def _tanh_crossing_vjp(g: Tensor, u: Tensor, slope: Tensor, level: Tensor) -> tuple[Value, Value]:
    by_level = ops.chain(g, 1 / (slope + ops.square(1 / ops.cosh(u))))
    return -ops.chain(by_level, u), by_level
