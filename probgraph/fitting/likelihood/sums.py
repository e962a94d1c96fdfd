"""What an evaluation of the likelihood gives, and what it is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from probgraph.graph import Array


class Request(NamedTuple):
    """A point, and how many orders of derivatives are wanted there.

    Attributes:
        z: The coordinates.
        order: 0, 1 or 2.
        directions: If given, the second derivative is the Hessian times these columns. Rounding
            then hurts less in directions along which large terms cancel.
        softness: How much a softened likelihood is softened.
    """

    z: Array
    order: int
    directions: Array | None = None
    softness: float = 0.0


class Sums(NamedTuple):
    """The log-likelihood of some rows; `magnitude` is the size of the terms that cancel in it."""

    value: float
    magnitude: float
    gradient: Array
    hessian: Array


NOT_ASKED = np.zeros(())


def total(parts: Sequence[Sums]) -> Sums:
    """The sums over all the parts, added in their order."""
    return parts[0] if len(parts) == 1 else Sums(*summed(parts))


def summed(records: Sequence[Sequence[Any]]) -> list[Any]:
    """The sum of each field over some records, added in their order."""
    return [sum(each[1:], each[0]) for each in zip(*records, strict=True)]
