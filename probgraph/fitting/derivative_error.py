"""How far numerical derivatives can be trusted, judged by the values of the whole likelihood."""

import itertools

import numpy as np

from probgraph.compiler import Request
from probgraph.graph import Array
from probgraph.optimize import Objective, Optimum

# The steps to try, in standard errors. Noise spoils the short ones, and a curved valley the long.
_STEPS = 0.03, 0.003, 0.2, 3e-4
# An error that is too small to be worth another try.
_NEGLIGIBLE = 1e-5
# The points in steps, and the weights that give the slope and the curvature from their rises.
_NODES, _WEIGHTS = np.array([-2, -1, 1, 2]), np.array([[1, -8, 8, -1], [-1, 16, 16, -1]]) / 12
# With more axes than this, the directions between them are too many to try.
_MOST_PAIRED = 8


@np.errstate(all="ignore")
def derivative_error(objective: Objective, optimum: Optimum) -> float | None:
    """The most by which the slope or the curvature differs from what values nearby show.

    Moves are one standard error long, so this bounds the shift of an estimate and the change of
    its standard error, as shares of that. It is None if every move leaves the likelihood's domain.
    """
    if (factor := optimum.covariance_factor) is None:
        return None
    z, axes = optimum.z, [np.sqrt(objective.unit) * axis for axis in factor.T if axis.any()]
    pairs = itertools.combinations(axes if len(axes) <= _MOST_PAIRED else [], 2)
    sums = objective.evaluate(Request(z, 2))

    def error(move: Array) -> float:
        least, claimed = np.inf, [sums.gradient @ move, move @ sums.hessian @ move]
        for step in _STEPS:
            values = [objective.evaluate(Request(z + x * step * move, 0)).value for x in _NODES]
            seen = _WEIGHTS @ (np.array(values) - sums.value) / [step, step**2]
            least = np.fmin(least, np.abs(seen - claimed).max() / objective.unit)
            if least < _NEGLIGIBLE:
                break
        return float(least)

    errors = [error(move) for move in [*axes, *((a + b) / np.sqrt(2) for a, b in pairs)]]
    return max((each for each in errors if each < np.inf), default=None)
