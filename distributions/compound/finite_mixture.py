"""The formulas of every law that draws one of several components at random."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

from probgraph import ops
from probgraph.distributions import arguments
from probgraph.distributions.compound.base import Compound
from probgraph.distributions.compound.categorical import Categorical
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.interval_mass import is_atom
from probgraph.distributions.log_odds import TailsFromOdds
from probgraph.graph import Shape, Tensor, Value, ValueLike
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Constraint, Each, Interval, real
from probgraph.parameters.interval import is_unbounded
from probgraph.parameters.results import finish
from probgraph.parameters.signatures import pointwise
from probgraph.parameters.structured import log_shares


class FiniteMixture(Compound, TailsFromOdds):
    """A weighted average of laws. Subclasses give the `_weights` and the `_laws`."""

    @property
    def _weights(self) -> Categorical:
        raise NotImplementedError

    @property
    def _laws(self) -> Sequence[Distribution]:
        raise NotImplementedError

    def _component_count(self) -> int | Tensor:
        return len(self._laws)

    def _validity(self, *, plain_too: bool = False) -> Value:
        # Sizes that are known only at run time could otherwise broadcast one weight to all.
        valid = super()._validity(plain_too=plain_too)
        matched = self._weights._count == self._component_count()
        return valid if matched is True else ops.logical_and(valid, matched)

    def _each(self, formula: Callable[..., Value], *points: Value, axis: int = -1) -> Value:
        """`formula(law, *points)` for every component, along a new `axis`."""
        values = [formula(law, *points) for law in self._laws]
        if any(law.batch_shape != () for law in self._laws):
            widest = reduce(ops.broadcast_like, values)
            values = [ops.broadcast_like(value, widest) for value in values]
        stacked: Value = ops.stack(values, axis=axis)
        return stacked

    def _draw_each(self, shape: RuntimeShape, source: RandomSource) -> Value:
        """A draw from every component, along the axis before the event."""
        return self._each(lambda law: law._sample(shape, source), axis=self._axis)

    def _extreme(self, ends: list[Value], lowest: bool) -> Value:
        """The outermost of the ends of the components' supports."""
        return reduce(ops.minimum if lowest else ops.maximum, ends)

    @property
    def _axis(self) -> int:
        """Where the components lie in a result that has event axes."""
        return -1 - self._laws[0].support.event_ndims

    @property
    def support(self) -> Constraint:
        """The smallest interval that holds the supports of all the components."""
        if event_ndims := self._laws[0].support.event_ndims:
            first, *others = (law.support for law in self._laws)
            return first if all(each is first for each in others) else Each(real, event_ndims)
        # A periodic density is defined beyond the range of its draws.
        ranges = [real if law.support is real else law._range for law in self._laws]
        lows, highs = [each.low for each in ranges], [each.high for each in ranges]
        return Interval(
            -math.inf if any(map(is_unbounded, lows)) else self._extreme(lows, lowest=True),
            math.inf if any(map(is_unbounded, highs)) else self._extreme(highs, lowest=False),
            open_low=all(each.open_low for each in ranges),
            open_high=all(each.open_high for each in ranges),
            integer=all(each.integer for each in ranges),
        )

    @property
    def event_shape(self) -> Shape:
        """The event shape of the components."""
        return self._laws[0].event_shape

    def _event_shape(self) -> RuntimeShape:
        return self._laws[0]._event_shape()

    @property
    def _has_atoms(self) -> bool:
        return any(law._has_atoms for law in self._laws)

    @property
    def _log_mass_at_infinity(self) -> Value | None:
        if all(law._log_mass_at_infinity is None for law in self._laws):
            return None
        return self._weights._log_average(self._each(lambda law: law.log_prob(math.inf)))

    @pointwise
    def posterior_probs(self, x: ValueLike) -> Value:
        """The probability that `x` came from each component, along a new last axis.

        It is NaN for an `x` that no component can give.
        """

        def shares(law: FiniteMixture, x: Value) -> Value:
            joint = law._log_probs(arguments.checked(law, x, "x")) + law._weights._log_shares()
            return finish(law, ops.exp(log_shares(joint)), event_ndims=1)

        return self._apply(shares, x, "x")

    def _log_probs(self, x: Value) -> Value:
        """The log density or mass of each component, along the last axis."""
        log_probs = self._each(lambda law, x: law.log_prob(x), x)
        if self.support.event_ndims or self._range.integer or not self._has_atoms:
            return log_probs
        # A density cannot be added to a mass: where there is an atom, only atoms count.
        atoms = self._each(lambda law, x: is_atom(law, x) & (law.log_prob(x) > -math.inf), x)
        counted = atoms | ops.logical_not(ops.reduce_any(atoms, axis=-1, keepdims=True))
        return ops.where(counted, log_probs, -math.inf)

    def _log_prob(self, x: Value) -> Value:
        return self._weights._log_average(self._log_probs(x))

    def _log_odds(self, x: Value) -> Value:
        below = self._each(lambda law, x: law.log_cdf(x), x)
        above = self._each(lambda law, x: law.log_survival_function(x), x)
        return self._weights._log_average(below) - self._weights._log_average(above)

    def _log_hazard(self, x: Value) -> Value:
        # The hazards of the components, averaged over the survivors. Far out, the log density
        # and the log tail of the whole are huge and nearly equal.
        log_probs = self._log_probs(x)
        hazards = self._each(lambda law, x: law.log_hazard(x), x)
        at_least = self._each(lambda law, x: law._log_at_least(x), x)
        peak = ops.stop_gradient(ops.reduce_max(at_least, axis=-1, keepdims=True))
        peak = ops.where(ops.is_finite(peak), peak, 0.0)
        survivors = at_least - peak
        ordinary = ops.is_finite(hazards) & (log_probs > -math.inf)
        deaths = ops.where(ordinary, survivors + hazards, log_probs - peak)
        return self._weights._log_average(deaths) - self._weights._log_average(survivors)

    def _log_cell_mass(self, lower: Value, upper: Value) -> Value:
        # Between two modes neither tail of the whole is small, but one of each component is.
        masses = self._each(lambda law, *ends: law._log_interval_mass(*ends), lower, upper)
        return self._weights._log_average(masses)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        weights = self._weights
        if weights._symbolic and not (self.support.event_ndims or self._range.integer):
            # Choosing a component is a jump; inverting the cdf carries a gradient to the weights.
            return super()._sample(shape, source)
        chosen = ops.expand_dims(weights._sample(shape, source), -1) == weights._classes()
        draws = ops.where(self._over_events(chosen), self._draw_each(shape, source), 0.0)
        return ops.reduce_sum(draws, axis=self._axis)

    def _mean(self) -> Value:
        return self._average(self._each(lambda law: law.mean(), axis=self._axis))

    def _variance(self) -> Value:
        means = self._each(lambda law: law.mean(), axis=self._axis)
        variances = self._each(lambda law: law.variance(), axis=self._axis)
        mean = self._average(means)
        variance = self._average(variances + ops.square(means - ops.expand_dims(mean, self._axis)))
        return ops.where(ops.is_inf(mean), math.inf, variance)

    def _mode_candidates(self) -> list[Value]:
        return [point for law in self._laws for point in law._mode_candidates()]

    def _average(self, values: Value) -> Value:
        """The weighted average over components, in which one of weight zero cannot count."""
        shares = self._over_events(self._weights._shares())
        return ops.reduce_sum(ops.chain(shares, values), axis=self._axis)

    def _over_events(self, per_component: Value) -> Value:
        for _ in range(-1 - self._axis):
            per_component = ops.expand_dims(per_component, -1)
        return per_component
