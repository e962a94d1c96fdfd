"""A law whose density has a corner may have a local maximum at each row. This finds the best."""

from contextlib import suppress

import numpy as np

from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.terms import SAMPLE_ROWS
from probgraph.graph import Array
from probgraph.optimize import SAME_VALUE, Optimum, Options, Starts, Unconstrained, maximize
from probgraph.optimize.optimum import Geometry
from probgraph.optimize.probes import profiled

# The profile over the rows is rough, like a random walk. A walk along it ends where it has fallen
# by more than it is likely to regain, or after so many rows without a gain, to limit the work.
_DEEPEST_DIP, _PATIENCE = 1.0, 32


def best_corner(
    joint: JointLikelihood,
    objective: Unconstrained,
    geometry: Geometry,
    found: Optimum,
    options: Options,
) -> Optimum:
    """The point `found`, or a higher maximum with the law's corner on a row nearby."""
    is_smooth = found.status == "optimum" and found.reason != "corner"
    if is_smooth or not (geometry.has_kinks and joint.has_one_law):
        return found
    if (index := _corner_coordinate(joint, found.z)) is None:
        return found
    rows, bounds, corner = joint.data[0].sample, joint.bounds, found.z[index]
    x = np.unique(rows.lower[(rows.lower == rows.top) & (rows.frequencies > 0)])
    x = x[(bounds.low[index] < x) & (x < bounds.high[index])]
    best, margin = (found.u, found.value), SAME_VALUE * objective.unit
    for side in (x[x < corner][::-1], x[x > corner]):
        u, misses = found.u, 0
        for row in side:
            z = bounds.constrain(u)
            z[index] = row
            u, value = profiled(objective, bounds.unconstrain(z), index)
            best, misses = ((u, value), 0) if value > best[1] + margin else (best, misses + 1)
            if misses == _PATIENCE or value < found.value - _DEEPEST_DIP * objective.unit:
                break
    if best[0] is not found.u:
        with suppress(ValueError):
            again = maximize(objective, Starts([best[0]]), geometry, options)
            if again.converged and again.value > found.value:
                return again
    return found


def _corner_coordinate(joint: JointLikelihood, z: Array) -> int | None:
    """The coordinate that is the law's corner, if the rows are few enough for each to matter."""
    term = joint.data[0]
    # With the corner and a scale alone, as in Laplace's law, the profile has one peak.
    has_shape = len(z) > 2
    if not has_shape or term.model.covariates or len(term.observations) > SAMPLE_ROWS:
        return None
    try:
        kink = term.law(joint.space.params(z))._kink
    except ValueError:
        return None
    if kink is None or np.asarray(kink).ndim or term.sample.lower.ndim > 1:
        return None
    return next(map(int, np.flatnonzero(z == kink)), None)
