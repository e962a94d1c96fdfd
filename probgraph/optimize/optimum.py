"""What a search is told about an objective beforehand, and what it ends with."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from probgraph.graph import Array
from probgraph.optimize.factors import CovarianceFactor
from probgraph.pickling import Stored

Status: TypeAlias = Literal[
    "optimum", "boundary", "stopped", "no_maximum", "not_identified", "failed"
]
Reason: TypeAlias = Literal[
    "regular",  # An interior maximum with positive definite information.
    "matrix_free",  # The same, verified without forming the information.
    "corner",  # A maximum at a corner in the `involved` coordinates.
    "bound",  # They are on their bounds; the `detail` names a limit there, or is None.
    "limit",  # They tend to the limit that the `detail` names.
    "barrier",  # They rest on a moving edge.
    "domain",  # They rest where the objective stops being defined.
    "recession",  # It rises for ever as they go to the ends that are the `detail`.
    "pole",  # It has no bound as they bring it to an edge.
    "ridge",  # It is level along them; everywhere, if the `detail` is REDUNDANT.
    "saddle",
    "stalled",  # It rises in the one involved, but no step gains.
    "exhausted",  # It rises in that one, at the last iteration.
    "overflow",  # The information is not finite.
    "unverified",  # The matrix-free test failed, above all in the one involved.
    "stated",  # The caller has set the status, and the `detail` says why.
]
REDUNDANT = "redundant"


@dataclass(frozen=True, eq=False)
class Optimum(Stored):
    """The point at which a search ended, and what kind of point it is."""

    z: Array  # The coordinates.
    u: Array  # Their unconstrained form or, if `z` is on a bound, a point within rounding of it.
    value: float
    status: Status
    reason: Reason
    involved: Array | None = None  # A mask of the coordinates that the `reason` is about.
    detail: Any = None
    # A matrix F for which the covariance of `z` is F F', if it is known.
    covariance_factor: CovarianceFactor | None = None
    # A mask of the coordinates that have no standard error, if there are any.
    singular: Array | None = None

    @property
    def converged(self) -> bool:
        return self.status in ("optimum", "boundary")

    def overruled(self, status: Status, why: str) -> Self:
        """The same point, which is known to be no maximum."""
        blank: dict[str, Any] = dict.fromkeys(["involved", "covariance_factor", "singular"])
        return replace(self, status=status, reason="stated", detail=why, **blank)


class Geometry:
    """What is known of an objective's shape. These defaults are for a smooth one.

    Attributes:
        has_kinks: Whether its terms have a corner at their peak, so that a maximum will be at one.
        has_knots: Whether its terms have other corners, whose share of the information the
            curvature between them misses.
        has_moving_edges: Whether some of its edges are the ends of a support.
        is_logarithmic: Which coordinates without bounds are logarithms all the same.
        is_degenerate: Whether it is expected to rise for ever, as on constant data.
        is_multimodal: Whether a regular maximum may well not be the only one.
        is_symmetric: Whether it has interchangeable parts that a start may leave equal.
    """

    has_kinks = has_knots = has_moving_edges = False
    is_degenerate = is_multimodal = is_symmetric = False
    is_logarithmic: Array | np.bool_ = np.False_

    def has_surfaces(self) -> bool:
        """Whether it has any edge or kink, so that its smoothed variant differs from it."""
        return False

    def has_cheap_hessian(self) -> bool:
        """Whether the Hessian costs about one gradient, and not one for each coordinate."""
        return False

    def has_sparse_hessian(self) -> bool:
        """Whether it is sparse too, because the rows look their coordinates up by an index."""
        return False

    def image(self, z: Array) -> Array:
        """The quantities that the coordinates stand for, which may converge while they diverge."""
        return z

    def together(self, z: Array) -> list[Array]:
        """Sets of coordinates, by position, that can diverge only with their differences kept."""
        return []

    def limit(self, z: Array, further: Array) -> str | None:
        """The name of a valid limit that is approached on the way from `z` to `further`."""
        return None

    def is_conclusive(self, optimum: Optimum) -> bool:
        """Whether a search that found no maximum has shown that no other start would."""
        return optimum.reason == "ridge" and optimum.detail == REDUNDANT

    def review(self, optimum: Optimum) -> Optimum:
        """The optimum, overruled if it is known to be spurious."""
        return optimum
