"""Third derivatives of a jet, as the slopes of its Hessian's rows in one variable."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from probgraph.special.kernels import jets
from probgraph.special.kernels.branches import Floats, Method

# This share of a unit balances an error of the fourth order in the step against rounding.
_STEP = 2.0**-9
# The points of each stencil, in steps, and their weights.
_CENTRAL = (-2, -1, 1, 2), (1 / 12, -2 / 3, 2 / 3, -1 / 12)
_FORWARD = (0, 0.5, 1, 1.5, 2), (-25 / 6, 8, -6, 8 / 3, -1 / 2)
# A log tail's closed form loses the digits of its size, and its density's is off by the reciprocal.
_FAR_TAIL = -1e7


class Exact(NamedTuple):
    """The input at `position`, with a method that gives the Hessian's slopes in it."""

    position: int
    slopes: Method


class Differenced(NamedTuple):
    """The input at `position`, in which differences of the exact Hessian give its slopes.

    Attributes:
        position: Its place among the jet's inputs.
        unit: Maps the inputs to a change in this one over which the Hessian changes much.
        tied: For each input that is only another form of this one, the map from this to that.
        forward: Whether to step only upward, for a range that includes its lower end.
    """

    position: int
    unit: Callable[..., Floats | float] = lambda *_: 1.0
    tied: Mapping[int, Method] = {}
    forward: bool = False

    def slopes_of(self, jet: Method, *inputs: Floats) -> Floats:
        """The slope of every row of the jet."""
        # A power of two is added without rounding.
        share, exponent = np.frexp(_STEP * self.unit(*inputs))
        step = np.ldexp(np.sign(share), exponent - 1)

        def at(node: float) -> Floats:
            x = inputs[self.position] + node * step
            moved = {self.position: x} | {i: form(x) for i, form in self.tied.items()}
            return jet(*(moved.get(i, each) for i, each in enumerate(inputs)))

        nodes, weights = _FORWARD if self.forward else _CENTRAL
        first, *others = map(at, nodes)
        # The weights add up to zero, so a constant row has no slope, even if it is infinite.
        rises = [np.where(each == first, 0.0, each - first) for each in others]
        total = np.tensordot(weights[1:], rises, 1)
        return np.where(total == 0, 0.0, total / step)


def of_log_tail(
    jet: Floats, density_hessian: Sequence[Floats | float], density_slopes: Sequence[Floats | float]
) -> Floats:
    """The slopes of the Hessian of a log tail L in its point u, which is the last variable.

    With f the log density of u, L_u = ±exp(f - L), so L_uij = L_ui L_uj / L_u + L_u (f_ij - L_ij).
    The density's Hessian and its slopes in u come in the order of the jet's rows.
    """
    value, (*_, slope), hessian = jets.split(jet)
    by_point = [row for (_, j), row in hessian if j == hessian[-1][0][1]]
    rows = [
        np.where(value < _FAR_TAIL, far, by_point[i] * (by_point[j] / slope) + slope * (own - row))
        for ((i, j), row), own, far in zip(hessian, density_hessian, density_slopes, strict=True)
    ]
    return np.where(slope == 0, 0.0, jets.stack(*rows))
