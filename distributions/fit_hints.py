"""What a law tells the fitter beyond its likelihood."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np

from probgraph.graph import Array
from probgraph.parameters import Parameterized


class FitHints(Parameterized):
    """Defaults for a regular family. Mixtures, and the laws around them, override the methods."""

    # The law that is reached as a parameter goes to an end of its range.
    _limits: ClassVar[Mapping[tuple[str, float], str]] = {}
    # The value of a parameter below which standard errors are invalid.
    _irregular_below: ClassVar[Mapping[str, float]] = {}
    # The value of a parameter below which the likelihood has no bound.
    _unbounded_below: ClassVar[Mapping[str, float]] = {}

    @classmethod
    def _implied(cls, data: Array) -> dict[str, Array]:
        """Parameters that are never estimated because each row of the data states them."""
        return {}

    def _alternative_starts(self, data: Array, rng: np.random.Generator) -> list[Self]:
        """Other points from which to start, if the likelihood may have several maxima."""
        return []

    def _ordered(self) -> Self:
        """The same law, with interchangeable components in a standard order."""
        return self

    def _collapse(self, data: Array) -> str | None:
        """The name of a parameter of a component that has collapsed onto a point, if any."""
        return None
