"""What an evaluation of the likelihood gives, and what it is asked for."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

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


def total(parts: Iterable[Sums]) -> Sums:
    """The sums over all the parts, added in their order."""
    first, *rest = parts
    if not rest:
        return first
    return Sums(*(sum(others, start) for start, *others in zip(first, *rest, strict=True)))
