"""What the fitter asks of a law, beyond its likelihood and its traits."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np

from probgraph.graph import Array, Value
from probgraph.parameters import Constraint, Parameterized


class FitHints(Parameterized):
    """Defaults for a regular family. Mixtures, and the laws around them, override the methods."""

    # For a family whose values number as many classes as the data have: whether order matters.
    _classes_are: ClassVar[Literal["ordered", "unordered"] | None] = None
    # Whether `_alternative_starts` holds one that has been improved from the law's own values.
    _improves_own_start: ClassVar[bool] = False

    @classmethod
    def _is_multivariate(cls) -> bool:
        """Whether a draw is a vector, as far as the bare family can tell."""
        if isinstance(support := getattr(cls, "support", None), Constraint):
            return support.event_ndims > 0
        return any(role.constraint.event_ndims for role in cls._declarations().values())

    @classmethod
    def _implied(cls, data: Array) -> dict[str, Array]:
        """Parameters that are never estimated because each row of the data states them."""
        return {}

    @classmethod
    def _parametrisations(cls) -> Sequence[type[Any]]:
        """The same family in other parameters, among which a regression's formulas choose."""
        return []

    @property
    def _title(self) -> str:
        """What a table calls the law, such as "ZeroInflated(Poisson)"."""
        inner = ", ".join(law._title for law in self._titled_parts())
        return type(self).__name__.strip("_") + (f"({inner})" if inner else "")

    def _titled_parts(self) -> "Sequence[FitHints]":
        return [part for _, part, _ in self._children() if isinstance(part, FitHints)]

    @property
    def _log_mass_at_infinity(self) -> Value | None:
        """log P[X = inf], or None for a law that is finite whatever its parameters."""
        return None

    @property
    def _extra_components(self) -> int:
        """How many components with parameters of their own it mixes, less one."""
        return 0

    def _alternative_starts(self, data: Array, rng: np.random.Generator) -> list[Self]:
        """Other points from which to start, if the likelihood may have several maxima."""
        return []

    def _improved_starts(self, data: Array, rng: np.random.Generator) -> list[Self]:
        """Starts that replace those and its own, if the data are complete and nothing is held."""
        return []

    def _reweighted(self, data: Array, weights: Array) -> Self | None:
        """EM's step for a batch, with a row of `weights` for each member; None if there is none."""
        return None

    def _search_form(self) -> "FitHints | None":
        """The same law in parameters that are easier to search, with its own as attributes."""
        return None

    def _ordered(self) -> Self:
        """The same law, with interchangeable components in a standard order."""
        return self

    def _collapse(self, data: Array) -> str | None:
        """The name of a parameter of a component that has collapsed onto a point, if any."""
        return None
