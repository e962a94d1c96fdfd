"""The law of a bijector's image of a draw."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.bijectors import Bijector, composition
from probgraph.bijectors.bijector import total_log_det
from probgraph.bijectors.ranges import either, of_rank
from probgraph.distributions import mapped_atoms, mapped_checks, mapped_moments
from probgraph.distributions.compound.wrapper import Wrapper
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.interval_mass import is_atom, just_below
from probgraph.distributions.masking import finish, unless
from probgraph.graph import Array, Shape, Value, ValueLike, as_value, is_static
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Constraint, Interval, part, real
from probgraph.parameters.interval import is_unbounded

# A cell narrower than this share of its ends loses too many digits when they are mapped.
_NARROW = 1e-4
_ROUNDING = 1e-13


class TransformedDistribution(Wrapper):
    """The law of Y = bijector.forward(X), for X from `distribution`.

    Its density at y is that of X at x = bijector.inverse(y), times |det dx/dy|; the masses of a
    discrete law are only moved. If the law is univariate and the bijector is monotone, in either
    direction, it has tails and quantiles, and can be truncated, quantized and censored.

    A bijector of single numbers acts on each entry of a vector event. Its parameters then
    broadcast against the event, as in `Scale([1.0, 2.0])`.
    """

    distribution: Distribution = part(Distribution)
    bijector: Bijector = part(Bijector)

    def _check(self) -> None:
        mapped_checks.check(self.distribution, self.bijector)

    def _absorbed_ndims(self, field: str, index: int) -> int:
        return max(self._extra_ndims, 0) if field == "bijector" else 0

    @property
    def _extra_ndims(self) -> int:
        """The number of axes of an event beyond those that the bijector acts on together."""
        return self.distribution.support.event_ndims - self.bijector.forward_min_event_ndims

    @property
    def _event_ndims(self) -> int:
        return self.bijector.inverse_min_event_ndims + self._extra_ndims

    @property
    def support(self) -> Constraint:
        """The image of the inner support."""
        if self._event_ndims and self._has_atoms:
            return of_rank(real, self._event_ndims)
        image = composition.image(self.bijector, self.distribution.support)
        if isinstance(image, Interval) and self._has_atoms:
            return mapped_atoms.support(self, image)
        return image

    @property
    def event_shape(self) -> Shape:
        """The shape of the image of an inner event."""
        inner = self.distribution.event_shape
        return None if inner is None else self.bijector.forward_event_shape(inner)

    def _event_shape(self) -> RuntimeShape:
        if is_static(shape := self.event_shape):
            return shape
        image = self.bijector._forward(ops.zeros(self.distribution._event_shape()))
        return ops.shape_of(image)[-self._event_ndims :]

    @property
    def _has_atoms(self) -> bool:
        return self.distribution._has_atoms

    @property
    def _kink(self) -> Value | None:
        kink = self.distribution._kink
        return None if kink is None else self.bijector._forward(kink)

    @property
    def _increasing(self) -> Value:
        return composition.increases_on(self.bijector, self.distribution._range)

    def covariance(self) -> Value:
        """The covariance matrix of a law on vectors, if the bijector is affine."""
        return self._apply(lambda law, _: finish(law, law._covariance(), 2), 0.0, "")

    def _at(self, x: ValueLike, formula: Callable[[Self, Value], Value], name: str = "x") -> Value:
        if name != "x" or not self._has_atoms:
            return super()._at(x, formula, name)
        return super()._at(x, lambda law, y: formula(law, mapped_atoms.snapped(law, y)), name)

    # The density.

    def _log_prob(self, y: Value) -> Value:
        inner = self.distribution
        if self._has_atoms and self._event_ndims:
            return mapped_atoms.log_mass_of_vectors(self, y)
        x, log_det = self._pulled_back(y)
        return _stretched(inner.log_prob(x), log_det)

    def _pulled_back(self, y: Value) -> tuple[Value, Value]:
        """The point that maps to `y`, and the logarithm of the factor that its density takes."""
        inner, least = self.distribution, self.bijector.inverse_min_event_ndims
        x, log_det = self.bijector._inverse_with_log_det(y)
        if self._has_atoms:
            x = mapped_atoms.source(self, y, x)
            return x, 0.0 if inner._range.integer else ops.where(is_atom(inner, x), 0.0, log_det)
        return _inside(x, inner.support), total_log_det(log_det, y, least, self._event_ndims)

    def _log_hazard(self, y: Value) -> Value:
        inner, (x, log_det) = self.distribution, self._pulled_back(y)
        hazard = either(
            self._increasing,
            lambda: inner.log_hazard(x),
            lambda: inner.log_prob(x) - inner.log_cdf(x),
        )
        return _stretched(hazard, log_det)

    # Tails. Y <= y means X <= x if the bijector increases, and X >= x if it decreases.

    def _tail(
        self, y: Value, same: Callable[[Value], Value], opposite: Callable[[Value], Value]
    ) -> Value:
        x = self._source(y)
        return either(
            self._increasing, lambda: same(x), lambda: opposite(just_below(self.distribution, x))
        )

    def _source(self, y: Value) -> Value:
        x = self.bijector._inverse(as_value(y))
        return mapped_atoms.source(self, y, x) if self._has_atoms else x

    def _cdf(self, y: Value) -> Value:
        return self._tail(y, self.distribution.cdf, self.distribution.survival_function)

    def _survival_function(self, y: Value) -> Value:
        return self._tail(y, self.distribution.survival_function, self.distribution.cdf)

    def _log_cdf(self, y: Value) -> Value:
        return self._tail(y, self.distribution.log_cdf, self.distribution.log_survival_function)

    def _log_survival_function(self, y: Value) -> Value:
        return self._tail(y, self.distribution.log_survival_function, self.distribution.log_cdf)

    def _edge(self, y: Value) -> Value:
        """The t for which Y <= y means X <= t, or X > t, for any `y` at all."""
        support, increasing = self._range, self._increasing
        if self._has_atoms:
            y = ops.floor(y) if support.integer else mapped_atoms.snapped(self, y)
        x = self._source(y)
        edge = either(increasing, lambda: x, lambda: just_below(self.distribution, x))
        before = y < support.low if self._has_atoms else y <= support.low
        after = y >= support.high
        beyond = ops.where(ops.equal(after, increasing), math.inf, -math.inf)
        return ops.guard(ops.logical_not(before | after), edge, beyond)

    def _log_cell_mass(self, lower: Value, upper: Value) -> Value:
        # The inner law knows best, as a mixture does between its modes.
        first, second, increasing = self._edge(lower), self._edge(upper), self._increasing
        start = either(increasing, lambda: first, lambda: second)
        stop = either(increasing, lambda: second, lambda: first)
        mass = self.distribution._log_interval_mass(start, stop)
        if self._has_atoms:
            return mass
        wide = ops.logical_not(ops.logical_or(_is_narrow(start, stop), _is_narrow(lower, upper)))
        return unless(wide, mass, lambda: Distribution._log_cell_mass(self, lower, upper))

    def _quantile(self, p: Value) -> Value:
        inner = self.distribution
        return self._mapped_quantile(p, inner.quantile, inner.inverse_survival_function, -1.0)

    def _inverse_survival_function(self, p: Value) -> Value:
        inner = self.distribution
        return self._mapped_quantile(p, inner.inverse_survival_function, inner.quantile, 1.0)

    def _mapped_quantile(
        self,
        p: Value,
        same: Callable[[Value], Value],
        opposite: Callable[[Value], Value],
        side: float,
    ) -> Value:
        def reflected() -> Value:
            return opposite(mapped_atoms.past_a_tie(p, side) if self._has_atoms else p)

        return self.bijector._forward(either(self._increasing, lambda: same(p), reflected)) + 0.0

    # Draws and summaries.

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return self.bijector._forward(self.distribution._sample(shape, source))

    @property
    def _is_affine(self) -> bool:
        return all(step._linear_part() is not None for step in self.bijector._steps())

    def _mean(self) -> Value:
        return (
            self.bijector._forward(self.distribution.mean()) if self._is_affine else super()._mean()
        )

    def _variance(self) -> Value:
        if not self._is_affine:
            return super()._variance()
        return mapped_moments.variance(self.distribution, self.bijector)

    def _covariance(self) -> Value:
        if not self._is_affine or self._event_ndims != 1:
            raise NotImplementedError(
                "TransformedDistribution has a covariance only for an affine map of vectors. "
                "Estimate it from a sample."
            )
        return mapped_moments.covariance(self.distribution, self.bijector)

    def _mode(self) -> Value:
        if self._is_affine or mapped_atoms.is_discrete(self.distribution):
            return self.bijector._forward(self.distribution.mode())
        return super()._mode()

    def _mode_candidates(self) -> list[Value]:
        return [self.bijector._forward(x) for x in self.distribution._mode_candidates()]

    def _entropy(self) -> Value:
        inner = self.distribution
        if mapped_atoms.is_discrete(inner):
            return inner.entropy()
        if not self._is_affine or self._has_atoms:
            return super()._entropy()
        anywhere = ops.zeros(inner._event_shape())
        log_det = self.bijector.forward_log_det_jacobian(
            ops.broadcast_like(anywhere, self.bijector._forward(anywhere)),
            inner.support.event_ndims,
        )
        return inner.entropy() + log_det

    def _inner_data(self, data: Array) -> Array:
        x = self.bijector.inverse(data)
        return x[np.isfinite(x).reshape(len(x), -1).all(axis=1)]


def _stretched(log_density: Value, log_det: Value) -> Value:
    """A density times a Jacobian, which is zero where the density is, whatever the Jacobian."""
    return ops.guard(log_density != -math.inf, log_density + log_det, -math.inf)


def _inside(x: Value, support: Constraint) -> Value:
    """Undo the rounding that may take the image of an end back to just outside the support."""
    ends = ((support.low, -1.0), (support.high, 1.0)) if isinstance(support, Interval) else ()
    for end, outwards in ends:
        if not is_unbounded(end):
            excess = outwards * (x - end)
            rounded_out = (excess > 0) & (excess < _ROUNDING * ops.abs(end))
            x = ops.guard(ops.logical_not(rounded_out), x, end)
    return x


def _is_narrow(lower: Value, upper: Value) -> Value:
    return ops.abs(upper - lower) < _NARROW * ops.minimum(ops.abs(lower), ops.abs(upper))
