"""A law moved along its axis."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np

from probgraph import ops
from probgraph.bijectors import Bijector, Shift
from probgraph.distributions.compound.family import Family, FamilyLike, Guess
from probgraph.distributions.interval_mass import step_down
from probgraph.distributions.starting_values import Sample
from probgraph.distributions.transformed.law import Image, is_narrow_cell
from probgraph.graph import Array, Tensor, Value
from probgraph.parameters import Field, Traits, parameter, real

# A start lies below the least value by the span of this share of the distinct values.
_LOWEST_SHARE = 0.1
# If the cdf starts as a lower power than this, the information on the shift is infinite.
_REGULAR_POWER = 2
# That power is read off between two quantiles, and is right to this share.
_PROBES, _SAME_POWER = [1e-30, 1e-20], 1e-3
# A threshold this many interquartile ranges below the quartiles is on its way to -inf.
_RECEDED = 1000


class Shifted(Image):
    """The law of shift + X, for X from a univariate `distribution`.

    Around a law of positive values, `shift` is a threshold: `Shifted.of(Weibull)` is the
    three-parameter Weibull family.
    """

    shift: Field = parameter(real)

    @classmethod
    def of(cls, family: FamilyLike) -> Family:
        """The family of shifted laws of `family`, with its parameters and `shift`."""
        return cls._family({"distribution": family})

    @property
    def _bijector(self) -> Bijector:
        return Shift._unchecked(shift=self._arguments()["shift"])

    def _log_cell_mass(self, lower: Value, upper: Value) -> Value:
        if self._has_atoms:
            return super()._log_cell_mass(lower, upper)
        # Rounding the ends changes the width of a narrow cell, and its mass in proportion.
        start, stop = lower - self.shift, upper - self.shift
        is_narrow = ops.logical_and(is_narrow_cell(start, stop), lower < upper)
        start = ops.where(is_narrow & (start == stop), step_down(start), start)
        stretch = ops.where(is_narrow, (upper - lower) / (stop - start), 1.0)
        mass = self.distribution._log_interval_mass(start, stop)
        return mass + ops.log(ops.stop_gradient(stretch))

    def _breakpoints(self) -> list[Value]:
        if self._has_atoms and isinstance(self.shift, Tensor):
            raise NotImplementedError(
                "Shifted: a numerical summary has no derivative while a Tensor moves the law's "
                "atoms. Give shift as a plain number."
            )
        return super()._breakpoints()

    @classmethod
    def _guessed(cls, inner: Sequence[Guess], sample: Sample, **settings: Any) -> Self:
        if (given := sample.given("shift")) is not None:
            return cls(inner[0](sample.moved(given)), np.mean(np.asarray(given)))
        # A row that was only seen to survive may lie below the threshold.
        shift = _below(sample.where(sample.is_event).values)
        law = inner[0](sample.where(sample.values > shift).moved(shift))
        if law._has_atoms:
            raise ValueError(
                f"Shifted: {law._title} has point masses, so the likelihood has no slope in shift. "
                "Pass it in `fixed`, and fit once for each value worth trying."
            )
        return cls(law, shift)

    def _redundant(self, fixed: Collection[str]) -> list[str]:
        return ["shift"] * self._has_atoms

    def _inner_data(self, data: Array) -> Array:
        moved: Array = data - np.mean(np.asarray(self.shift))
        return moved

    def _restarted(self, data: Array) -> Self:
        is_kept = self._has_atoms or self.batch_shape != () or not data.size
        return Image._restarted(self if is_kept else self._replace(shift=_below(data)), data)

    def _gaps(self, levels: list[float], free: Collection[str]) -> Array:
        """How far some quantiles lie above an estimated threshold; NaN if there is none."""
        inner = self.distribution
        if "shift" in free and inner.batch_shape == () and inner._range.low > -math.inf:
            with suppress(NotImplementedError):
                return np.asarray(inner.quantile(levels) - inner._range.low)
        return np.full(len(levels), np.nan)

    def _traits_of_fit(self, free: Collection[str]) -> Traits:
        power = np.ptp(np.log(_PROBES)) / np.ptp(np.log(self._gaps(_PROBES, free)))
        values = {name: np.asarray(x) for name, x in self.parameters.items()}
        shapes = [k for k, x in values.items() if np.allclose(x, power, _SAME_POWER, 0)]
        return Traits(irregular_below={name: _REGULAR_POWER for name in shapes if name != "shift"})

    def _divergence(self, free: Collection[str]) -> str | None:
        first, third = self._gaps([0.25, 0.75], free)
        if not first > _RECEDED * (third - first):
            return None
        return (
            "it keeps rising as the threshold goes to -inf, since the data are skewed less to the "
            f"right than any {self.distribution._title} law. Fix shift, or choose a family without "
            "a threshold."
        )


def _below(values: Array) -> float:
    """A threshold that leaves room under all the values, in any units."""
    distinct = np.unique(values)
    span = distinct[min(math.ceil(_LOWEST_SHARE * distinct.size), distinct.size - 1)] - distinct[0]
    return float(distinct[0] - (span or abs(distinct[0]) or 1.0))
