"""The law of a bijector's image of a draw."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from probgraph import ops
from probgraph.bijectors import Bijector, composition
from probgraph.bijectors.bijector import total_log_det
from probgraph.bijectors.ranges import either, of_rank
from probgraph.distributions.compound.wrapper import Wrapper
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.interval_mass import is_atom, just_below
from probgraph.distributions.masking import unless
from probgraph.distributions.multivariate.vector import VectorDistribution
from probgraph.distributions.transformed import atoms, checks, moments, tails
from probgraph.distributions.transformed.tails import Point
from probgraph.graph import Array, Shape, Value, ValueLike, as_value, is_static
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Constraint, Interval, part, real
from probgraph.parameters.interval import is_unbounded

# A cell narrower than this share of its ends loses too many digits when they are mapped.
_NARROW = 1e-4
# A point may come back from a map and its inverse with this relative error.
_ROUNDING = 1e-13


class Image(Wrapper):
    """The formulas of Y = f(X), for a bijector f that a subclass gives."""

    @property
    def _bijector(self) -> Bijector:
        raise NotImplementedError

    @property
    def _extra_ndims(self) -> int:
        """The number of axes of an event beyond those that the bijector acts on together."""
        return self.distribution.support.event_ndims - self._bijector.forward_min_event_ndims

    @property
    def _event_ndims(self) -> int:
        return self._bijector.inverse_min_event_ndims + self._extra_ndims

    @property
    def support(self) -> Constraint:
        """The image of the inner support."""
        if self._event_ndims and self._has_atoms:
            return of_rank(real, self._event_ndims)
        image = composition.image(self._bijector, self.distribution.support)
        if isinstance(image, Interval) and self._has_atoms:
            return atoms.support(self, image)
        return image

    @property
    def event_shape(self) -> Shape:
        """The shape of the image of an inner event."""
        inner = self.distribution.event_shape
        return None if inner is None else self._bijector.forward_event_shape(inner)

    def _event_shape(self) -> RuntimeShape:
        if is_static(shape := self.event_shape):
            return shape
        image = self._bijector._forward(ops.zeros(self.distribution._event_shape()))
        return ops.shape_of(image)[-self._event_ndims :]

    @property
    def _has_atoms(self) -> bool:
        return self.distribution._has_atoms

    @property
    def _log_mass_at_infinity(self) -> Value | None:
        return self.distribution._log_mass_at_infinity

    @property
    def _kink(self) -> Value | None:
        kink = self.distribution._kink
        return None if kink is None else self._bijector._forward(kink)

    @property
    def _increasing(self) -> Value:
        return composition.increases_on(self._bijector, self.distribution._range)

    def _at(self, x: ValueLike, formula: Callable[[Self, Value], Value], name: str = "x") -> Value:
        if name != "x" or not self._has_atoms:
            return super()._at(x, formula, name)
        return super()._at(x, lambda law, y: formula(law, atoms.snapped(law, y)), name)

    # The density.

    def _log_prob(self, y: Value) -> Value:
        if self._has_atoms and self._event_ndims:
            return atoms.log_mass_of_vectors(self, y)
        point, log_det = self._pulled_back(y)
        return _stretched(tails.log_prob(self.distribution, point), log_det)

    def _pulled_back(self, y: Value) -> tuple[Point, Value]:
        """The point that maps to `y`, and the logarithm of the factor that its density takes."""
        inner, least = self.distribution, self._bijector.inverse_min_event_ndims
        x, log_det = self._bijector._inverse_with_log_det(y)
        if self._has_atoms:
            x = atoms.source(self, y, x)
            factor = 0.0 if inner._range.integer else ops.where(is_atom(inner, x), 0.0, log_det)
            return Point(x), factor
        point = Point(_inside(x, inner.support), self._log_source(y))
        return point, total_log_det(log_det, y, least, self._event_ndims)

    def _log_source(self, y: Value) -> Value | None:
        return None if self._event_ndims else composition.log_inverse(self._bijector, y)

    def _log_hazard(self, y: Value) -> Value:
        inner, (point, log_det) = self.distribution, self._pulled_back(y)
        hazard = either(
            self._increasing,
            lambda: tails.log_hazard(inner, point),
            lambda: tails.log_reversed_hazard(inner, point),
        )
        return _stretched(hazard, log_det)

    # Tails. Y <= y means X <= x if the bijector increases, and X >= x if it decreases.

    def _cut(self, y: Value) -> Point:
        """The t for which Y <= y means X <= t, or X > t, for a `y` inside the support."""
        y = as_value(y)
        x = self._bijector._inverse(y)
        if not self._has_atoms:
            return Point(x, self._log_source(y))
        x = atoms.source(self, y, x)
        return Point(either(self._increasing, lambda: x, lambda: just_below(self.distribution, x)))

    def _tail(self, y: Value, *, upper: bool, log: bool) -> Value:
        inner_tail = partial(tails.tail, self.distribution, self._cut(y), log=log)
        return either(
            self._increasing, lambda: inner_tail(upper=upper), lambda: inner_tail(upper=not upper)
        )

    def _cdf(self, y: Value) -> Value:
        return self._tail(y, upper=False, log=False)

    def _survival_function(self, y: Value) -> Value:
        return self._tail(y, upper=True, log=False)

    def _log_cdf(self, y: Value) -> Value:
        return self._tail(y, upper=False, log=True)

    def _log_survival_function(self, y: Value) -> Value:
        return self._tail(y, upper=True, log=True)

    def _edge(self, y: Value) -> Point:
        """`_cut` for any `y` at all."""
        support = self._range
        if self._has_atoms:
            y = ops.floor(y) if support.integer else atoms.snapped(self, y)
        before = y < support.low if self._has_atoms else y <= support.low
        after, cut = y >= support.high, self._cut(y)
        beyond = ops.where(ops.equal(after, self._increasing), math.inf, -math.inf)
        return cut._replace(x=ops.guard(ops.logical_not(before | after), cut.x, beyond))

    def _log_cell_mass(self, lower: Value, upper: Value) -> Value:
        # The inner law knows best, as a mixture does between its modes, if the cell maps well.
        first, second, increasing = self._edge(lower), self._edge(upper), self._increasing
        start = either(increasing, lambda: first.x, lambda: second.x)
        stop = either(increasing, lambda: second.x, lambda: first.x)
        mass = self.distribution._log_interval_mass(start, stop)
        if self._has_atoms:
            return mass
        narrow = ops.logical_or(is_narrow_cell(start, stop), is_narrow_cell(lower, upper))
        maps_well = ops.logical_not(narrow) & ops.logical_and(first.in_range, second.in_range)
        return unless(maps_well, mass, lambda: Distribution._log_cell_mass(self, lower, upper))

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
            return opposite(atoms.past_a_tie(p, side) if self._has_atoms else p)

        def log_tail(towards: float) -> Value:
            is_p = ops.equal(self._increasing, towards == side)
            return ops.where(is_p, ops.log(p), ops.log1p(-p))

        x = either(self._increasing, lambda: same(p), reflected)
        return tails.forward(self.distribution, self._bijector, x, log_tail) + 0.0

    # Draws and summaries.

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        inner = self.distribution

        def log_tail(side: float) -> Value:
            # Given that a draw is out of range, its tail is a uniform share of that region's mass.
            region = (inner.log_survival_function if side > 0 else inner.log_cdf)(tails.edge(side))
            return ops.stop_gradient(region) + ops.log(source.uniform(shape))

        return tails.forward(inner, self._bijector, inner._sample(shape, source), log_tail)

    @property
    def _is_affine(self) -> bool:
        return all(step._linear_part() is not None for step in self._bijector._steps())

    def _expect(self, fn: Callable[[Any], Any]) -> Value:
        if atoms.is_on_integers(self.distribution):
            return self.distribution.expect(lambda x: fn(self._bijector._forward(x)))
        return super()._expect(fn)

    def _mean(self) -> Value:
        if self._is_affine:
            return self._bijector._forward(self.distribution.mean())
        if atoms.is_on_integers(self.distribution):
            return self._plain("mean")._expect(ops.identity)
        return super()._mean()

    def _variance(self) -> Value:
        if self._is_affine:
            return moments.variance(self.distribution, self._bijector)
        if atoms.is_on_integers(self.distribution):
            mean = self._plain("variance")._mean()
            return self._expect(lambda y: ops.square(y - mean))
        return super()._variance()

    def _mode(self) -> Value:
        if self._is_affine or atoms.is_on_integers(self.distribution):
            return self._bijector._forward(self.distribution.mode())
        return super()._mode()

    def _breakpoints(self) -> list[Value]:
        inner = self.distribution
        points = [] if inner._range.integer else inner._breakpoints()
        for step in self._bijector._steps():
            points = [step._forward(as_value(point)) for point in points + step._corners()]
        return [self._range.low, self._range.high, *points]

    def _mode_candidates(self) -> list[Value]:
        return [self._bijector._forward(x) for x in self.distribution._mode_candidates()]

    def _entropy(self) -> Value:
        inner = self.distribution
        if atoms.is_on_integers(inner):
            return inner.entropy()
        if not self._is_affine or self._has_atoms:
            return super()._entropy()
        anywhere = ops.zeros(inner._event_shape())
        log_det = self._bijector.forward_log_det_jacobian(anywhere, inner.support.event_ndims)
        return inner.entropy() + log_det

    def _plain(self, quantity: str) -> Self:
        if self._event_ndims:
            raise NotImplementedError(
                f"TransformedDistribution knows the {quantity} of vectors only for an affine map. "
                "Estimate it from a sample."
            )
        return super()._plain(quantity)

    def _inner_data(self, data: Array) -> Array:
        x = self._bijector.inverse(data)
        return x[np.isfinite(x).reshape(len(x), -1).all(axis=1)]


class TransformedDistribution(Image, VectorDistribution):
    """The law of Y = bijector.forward(X), for X from `distribution`.

    Its density at y is that of X at x = bijector.inverse(y), times |det dx/dy|; the masses of a
    discrete law are only moved. If the law is univariate and the bijector is monotone, in either
    direction, it has tails and quantiles, and can be truncated, quantized and censored.

    A bijector of single numbers acts on each entry of a vector event. Its parameters then
    broadcast against the event, as in `Scale([1.0, 2.0])`.

    Examples:
        >>> law = dist.TransformedDistribution(dist.Normal(0.0, 1.0), bij.Exp())
        >>> float(law.cdf(1.0))
        0.5
    """

    distribution: Distribution = part(Distribution)
    bijector: Bijector = part(Bijector)

    def _check(self) -> None:
        checks.check(self.distribution, self.bijector)

    def _absorbed_ndims(self, field: str, index: int) -> int:
        return max(self._extra_ndims, 0) if field == "bijector" else 0

    @property
    def _bijector(self) -> Bijector:
        return self.bijector

    def _covariance(self) -> Value:
        if not self._is_affine or self._event_ndims != 1:
            raise NotImplementedError(
                "TransformedDistribution has a covariance only for an affine map of vectors. "
                "Estimate it from a sample."
            )
        return moments.covariance(self.distribution, self._bijector)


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


def is_narrow_cell(lower: Value, upper: Value) -> Value:
    """Whether mapping the ends of a cell would cost its width too many digits."""
    return ops.abs(upper - lower) < _NARROW * ops.minimum(ops.abs(lower), ops.abs(upper))
