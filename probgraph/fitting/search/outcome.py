"""What a search ends with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from probgraph.graph import Array

Status: TypeAlias = Literal[
    "optimum", "boundary", "stopped", "no_maximum", "not_identified", "failed"
]


@dataclass(frozen=True, eq=False)
class Outcome:
    """A point and the verdict on it.

    Attributes:
        z: The coordinates.
        value: The log-likelihood there.
        status: The verdict, which `message` explains.
        spread: A matrix S for which the coordinates' covariance is S S', if it is known.
        loose: A mask of the coordinates that have no standard error, if there are any.
        iterations: The steps taken on all the rows.
        history: The losses of minibatch training, by name.
    """

    z: Array
    value: float
    status: Status
    message: str
    spread: Array | None = None
    loose: Array | None = None
    iterations: int = 0
    history: dict[str, Array] | None = None

    @property
    def converged(self) -> bool:
        """Whether the point is a verified maximum."""
        return self.status in ("optimum", "boundary")


class ConvergenceWarning(UserWarning):
    """A fit found no verified maximum. The result's `message` says the same as the warning."""
