"""A likelihood with numerical derivatives: how far they can be trusted, and how many to take."""

import itertools

import numpy as np

from probgraph.compiler import Request, Sums
from probgraph.graph import Array
from probgraph.optimize import Objective, Optimum

# The steps to try, in standard errors. Noise spoils the short ones, and a curved valley the long.
_STEPS = 0.03, 0.003, 0.2, 3e-4
# From a point on an edge every move may leave the domain, so it is made from further inside.
_TOWARDS_THE_START = 0.0, 0.01, 1.0
# An error that is too small to be worth another try.
_NEGLIGIBLE = 1e-5
# The points in steps, and the weights that give the slope and the curvature from their rises.
_NODES, _WEIGHTS = np.array([-2, -1, 1, 2]), np.array([[1, -8, 8, -1], [-1, 16, 16, -1]]) / 12
# With more axes than this, the directions between them are too many to try.
_MOST_PAIRED = 8
# A search may take so many Hessians over the square of the number of parameters, as their cost
# grows, but never fewer than the second number. A regular maximum needs about ten.
_HESSIANS, _FEWEST_HESSIANS = 3500, 80


class Rationed(Objective):
    """An objective whose Hessian is NaN after so many, which ends any search.

    Along a ridge or an asymptote, a search can use thousands to find nothing but their noise.
    """

    def __init__(self, objective: Objective, size: int, searches: int) -> None:
        self._objective = objective
        self._left = searches * max(_HESSIANS // max(size, 1) ** 2, _FEWEST_HESSIANS)
        self.weight, self.unit = objective.weight, objective.unit
        self.has_terms = objective.has_terms

    @property
    def is_spent(self) -> bool:
        return self._left < 0

    def evaluate(self, request: Request) -> Sums:
        self._left -= request.order == 2
        if not (self.is_spent and request.order == 2):
            return self._objective.evaluate(request)
        z, directions = request.z, request.directions
        unknown = np.full((len(z), len(z)) if directions is None else directions.shape, np.nan)
        sums = self._objective.evaluate(request._replace(order=0))
        return sums._replace(gradient=np.full(len(z), np.nan), hessian=unknown)


@np.errstate(all="ignore")
def derivative_error(objective: Objective, optimum: Optimum, start: Array) -> float | None:
    """The most by which the slope or the curvature differs from what values nearby show.

    Moves are one standard error long, so this bounds the shift of an estimate and the change of
    its standard error, as shares of that. It is None if every move leaves the likelihood's domain.
    """
    if (factor := optimum.covariance_factor) is None:
        return None
    axes = [np.sqrt(objective.unit) * axis for axis in np.transpose(factor) if axis.any()]
    pairs = itertools.combinations(axes if len(axes) <= _MOST_PAIRED else [], 2)
    moves = [*axes, *((first + second) / np.sqrt(2) for first, second in pairs)]
    for share in _TOWARDS_THE_START:
        z = optimum.z + share * (start - optimum.z)
        sums = objective.evaluate(Request(z, 2))
        errors = (_error(objective, z, sums, move) for move in moves)
        if known := [each for each in errors if each < np.inf]:
            return max(known)
    return None


def _error(objective: Objective, z: Array, sums: Sums, move: Array) -> float:
    """The least disagreement over some steps along one move; inf if all leave the domain."""
    least, claimed = np.inf, [sums.gradient @ move, move @ sums.hessian @ move]
    for step in _STEPS:
        values = [objective.evaluate(Request(z + x * step * move, 0)).value for x in _NODES]
        seen = _WEIGHTS @ (np.array(values) - sums.value) / [step, step**2]
        least = np.fmin(least, np.abs(seen - claimed).max() / objective.unit)
        if least < _NEGLIGIBLE:
            break
    return float(least)
