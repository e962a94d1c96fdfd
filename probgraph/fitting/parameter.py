"""A starting value with bounds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from probgraph.fitting.data.columns import as_column
from probgraph.graph import Array


@dataclass(frozen=True, eq=False, init=False)
class Parameter:
    """An entry of `init` that the fit keeps within `low <= value <= high`.

    The bounds are numbers, or arrays that broadcast to the value's shape. None is no bound.
    """

    value: Array
    low: Array | None
    high: Array | None

    def __init__(
        self, value: ArrayLike, low: ArrayLike | None = None, high: ArrayLike | None = None
    ) -> None:
        given = {"value": value, "low": low, "high": high}
        for name, each in given.items():
            absent = each is None and name != "value"
            vars(self)[name] = None if absent else as_start(each, f"Parameter: {name}")
        lowest, highest = self._ends
        try:
            lows, highs = (np.broadcast_to(end, self.value.shape) for end in (lowest, highest))
        except ValueError:
            raise ValueError(
                f"Parameter: low and high must broadcast to the value's shape {self.value.shape}, "
                f"but their shapes are {np.shape(lowest)} and {np.shape(highest)}."
            ) from None
        if not np.all(lows < highs):
            raise ValueError(
                f"Parameter: low ({lowest}) must be less than high ({highest}). "
                "To hold a parameter at one value, pass it in `fixed`."
            )
        if not np.all((lows <= self.value) & (self.value <= highs)):
            raise ValueError(
                f"Parameter: value {self.value} is not between {lowest} and {highest}. "
                "Start inside the bounds."
            )

    @property
    def _ends(self) -> tuple[Array | float, Array | float]:
        return -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high


def as_start(value: object, what: str) -> Array:
    """A float64 copy of some numbers."""
    return np.array(as_column(value, what), np.float64)[()]
