"""A law conditioned on a window."""

import math
from collections.abc import Callable

import numpy as np

from probgraph import ops
from probgraph.distributions.compound.family import Family, FamilyLike
from probgraph.distributions.compound.wrapper import CutOffWrapper
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.interval_mass import just_below, step_down
from probgraph.distributions.log_odds import TailsFromOdds
from probgraph.distributions.numerical import quantiles
from probgraph.graph import Array, Value, ValueLike
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Interval, OptionalField, extended_real, structure
from probgraph.parameters.values import all_true

# Inverting the inner law directly keeps enough digits for a draw while the window holds this
# share of its tail, and the tail is far from underflow.
_LOG_WIDE_ENOUGH = math.log(1e-4)
_LOG_REPRESENTABLE = math.log(1e-250)


class Truncated(CutOffWrapper, TailsFromOdds):
    """The law of X given low <= X <= high, for any univariate `distribution`.

    Both ends belong to the window, which matters for a discrete law; None leaves one open. The
    window may lie arbitrarily far out in a tail, but must have positive probability.

    Examples:
        >>> print(f"{dist.Truncated(dist.Exponential(0.5), low=1000.0).mean():.3f}")
        1002.000
    """

    low: OptionalField = structure(extended_real, default=None)
    high: OptionalField = structure(extended_real, default=None)

    @classmethod
    def of(
        cls, family: FamilyLike, low: "ValueLike | None" = None, high: "ValueLike | None" = None
    ) -> Family:
        """The family of truncated laws of `family`, which has the same parameters."""
        return cls._family({"distribution": family}, low=low, high=high)

    @property
    def support(self) -> Interval:
        """The part of the inner support that lies in the window."""
        inner = self.distribution._range
        low, high = inner.low, inner.high
        if self.low is not None:
            low = ops.maximum(low, ops.ceil(self.low) if inner.integer else self.low)
        if self.high is not None:
            high = ops.minimum(high, ops.floor(self.high) if inner.integer else self.high)
        return Interval(
            low,
            high,
            open_low=inner.open_low and self.low is None,
            open_high=inner.open_high and self.high is None,
            integer=inner.integer,
        )

    def _check(self) -> None:
        super()._check()
        for field, constraint in self._relations().items():
            constraint._require(getattr(self, field), "Truncated", field)
        if not self._symbolic and np.any(empty := np.asarray(self._log_mass()) == -np.inf):
            where = f" at batch index {np.argwhere(empty)[0].tolist()}" if empty.ndim else ""
            raise ValueError(
                f"Truncated: the window from low={self.low} to high={self.high} has probability "
                f"zero under {self.distribution!r}{where}. Widen it to overlap the support."
            )

    def _validity(self, *, plain_too: bool = False) -> Value:
        # A Tensor may move the window off the inner support.
        support = self.support
        reached = (ops.less_equal if self._has_atoms else ops.less)(support.low, support.high)
        return ops.logical_and(super()._validity(plain_too=plain_too), reached)

    @property
    def _has_atoms(self) -> bool:
        return self.distribution._has_atoms

    @property
    def _log_mass_at_infinity(self) -> Value | None:
        mass = super()._log_mass_at_infinity
        return None if mass is None else mass - self._log_mass()

    def _log_mass(self) -> Value:
        """The log probability of the window."""
        return self.distribution._log_window_mass(self.low, self.high)

    def _ends(self) -> tuple[Value, Value]:
        """The window as lower < X <= upper."""
        lower = -math.inf if self.low is None else just_below(self.distribution, self.low)
        return lower, math.inf if self.high is None else self.high

    def _log_odds(self, x: Value) -> Value:
        (lower, upper), mass = self._ends(), self.distribution._log_interval_mass
        return mass(lower, x) - mass(x, upper)

    def _log_prob(self, x: Value) -> Value:
        return self.distribution.log_prob(x) - self._log_mass()

    def _log_hazard(self, x: Value) -> Value:
        if self.high is None:
            return self.distribution.log_hazard(x)
        return self.distribution.log_prob(x) - self.distribution._log_window_mass(x, self.high)

    def _log_cell_mass(self, lower: Value, upper: Value) -> Value:
        first, last = self._ends()
        cell = ops.maximum(lower, first), ops.minimum(upper, last)
        return self.distribution._log_interval_mass(*cell) - self._log_mass()

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value | None:
        inner, (first, last) = self.distribution, self._ends()
        before, after = inner.cdf(first), inner.survival_function(last)
        mass = ops.exp(self._log_mass())
        below, above = (1 - p, p) if upper else (p, 1 - p)
        below, above = np.asarray(before + below * mass), np.asarray(after + above * mass)
        from_below = quantiles.rough(inner, below, upper=False)
        from_above = quantiles.rough(inner, above, upper=True)
        if from_below is None or from_above is None:
            return None
        return ops.where(below < above, from_below, from_above)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        p = source.uniform(shape)
        if isinstance(p, np.ndarray) and self._inverts_directly():
            draws = self._quantile_guess(p, upper=False)
            if draws is not None:
                return ops.clip_by_value(draws, self.support.low, self.support.high)
        return self._quantile(p)

    def _inverts_directly(self) -> bool:
        """Whether the guess at a quantile is exact enough to need no search."""
        inner, (first, last) = self.distribution, self._ends()
        if not (inner._defines("_quantile") and inner._defines("_inverse_survival_function")):
            return False
        tail = ops.minimum(inner.log_cdf(last), inner.log_survival_function(first))
        wide = self._log_mass() - tail > _LOG_WIDE_ENOUGH
        return all_true(wide & (tail > _LOG_REPRESENTABLE))

    def _mode_candidates(self) -> list[Value]:
        return self.distribution._mode_candidates()


def windowed(law: Distribution, low: Value | None, high: Value | None) -> Distribution:
    """A law truncated to a window, if there is one."""
    return law if low is None and high is None else Truncated(law, low, high)


def given_above(law: Distribution, point: Value) -> Distribution:
    """The law given X > point, which the caller knows to be possible."""
    if law._range.integer:
        point = ops.floor(point) + 1
    elif law._has_atoms:  # The window itself starts one step below its end.
        point = -step_down(step_down(-point))
    return Truncated._unchecked(distribution=law, low=point)


def require_mass(
    owner: Distribution, field: str, where: str, log_mass: Callable[[Distribution], Value]
) -> None:
    """Refuse a plain part that has no mass where its owner needs some."""
    law = getattr(owner, field)
    if not law._symbolic and np.any(np.asarray(log_mass(law)) == -np.inf):
        raise ValueError(
            f"{type(owner).__name__}: {field} must have some mass {where}, but {law!r} has none."
        )
