"""What laws that modify one univariate law have in common."""

from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.graph import Array, Value
from probgraph.parameters import Constraint, OptionalField, extended_real, part, structure
from probgraph.parameters.constraint import Satisfying


class Wrapper(Distribution):
    """A law made from one univariate `distribution`, to which it passes the fitter's questions."""

    distribution: Distribution = part(Distribution, name="")

    def _check(self) -> None:
        if self.distribution.support.event_ndims:
            raise ValueError(
                f"{type(self).__name__}: distribution must be univariate, but "
                f"{type(self.distribution).__name__} has event shape "
                f"{self.distribution.event_shape}."
            )

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """A wrapper has no guess of its own: fit an instance, whose values are the start."""
        raise ValueError(
            f"{cls.__name__} does not say which law it wraps. Fit an instance, such as "
            f"{cls.__name__}(Poisson(1.0), ...), whose values are the start."
        )

    def _inner_data(self, data: Array) -> Array:
        """The observations that say something about the inner law."""
        return data

    def _restarted(self, data: Array) -> Self:
        return self._around(self.distribution._restarted(self._inner_data(data)))

    def _alternative_starts(self, data: Array, rng: np.random.Generator) -> list[Self]:
        starts = self.distribution._alternative_starts(self._inner_data(data), rng)
        return [self._around(start) for start in starts]

    def _ordered(self) -> Self:
        return self._around(self.distribution._ordered())

    def _collapse(self, data: Array) -> str | None:
        name = self.distribution._collapse(self._inner_data(data))
        prefix, _, _ = next(self._children())
        return None if name is None else prefix + name

    def _around(self, inner: Distribution) -> Self:
        """The same wrapper around another law, or unchanged if that law does not suit it."""
        try:
            return self._replace(distribution=inner)
        except ValueError:
            return self


class CutOffWrapper(Wrapper):
    """A wrapper with the optional cut-offs `low` and `high`."""

    low: OptionalField = structure(extended_real, default=None)
    high: OptionalField = structure(extended_real, default=None)

    def _relations(self) -> dict[str, Constraint]:
        if (low := self.low) is None or self.high is None:
            return {}
        return {"high": Satisfying(lambda high: high >= low, "at least low")}

    def _clip(self, x: Value) -> Value:
        """`x` moved between the cut-offs."""
        x = x if self.low is None else ops.maximum(x, self.low)
        return x if self.high is None else ops.minimum(x, self.high)
