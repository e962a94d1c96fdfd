"""The law of ordered classes under proportional odds."""

import math
from collections.abc import Collection
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.compound.categorical import (
    Categorical,
    class_counts,
    log_running_sums,
    look_up,
)
from probgraph.distributions.log_odds import TailsFromOdds
from probgraph.graph import Array, Tensor, Value, as_value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Constraint, Field, Interval, Traits, log_weights, parameter, real

# A class is empty once no row gives it this probability.
_EMPTY = 1e-6
# A gradient relates every pair of cutpoints, which beyond this many classes takes gigabytes.
_MOST_ORDERED_CLASSES = 10_000


class _Ascending(Constraint):
    """Vectors that never decrease.

    Their free dimensions are the logits of the cells that they cut from the logistic law, so that
    a class without rows takes just one of those to its end.
    """

    event_ndims = 1
    description = "a vector of finite numbers in ascending order"
    _on_edge = "two entries of {} are equal"

    def contains(self, value: Value) -> Value:
        """Whether each vector is finite, and no entry is below the one before it."""
        cuts = as_value(value)
        ascends = ops.reduce_all(cuts[..., 1:] >= cuts[..., :-1], axis=-1)
        return ascends & ops.reduce_all(real.contains(cuts), axis=-1)

    def constrain(self, raw: Value) -> Value:
        """The log odds of the cells up to each cut, against those beyond it."""
        up_to, from_on = map(as_value, log_running_sums(log_weights.constrain(raw)))
        return ops.subtract(up_to[..., :-1], from_on[..., 1:])

    def unconstrain(self, value: Value) -> Value:
        """The inverse of `constrain`."""
        ends = _with_ends(value)
        return log_weights.unconstrain(_log_cell(ends[..., :-1], ends[..., 1:], 0.0))


class OrderedLogistic(TailsFromOdds):
    """The law on 0, 1, ..., K with P[X <= k] = sigmoid(cutpoints[..., k] - loc).

    The K cutpoints ascend. Only their differences from `loc` matter, so a fit of the family or of
    an instance holds `loc`, unless the cutpoints are fixed.
    """

    cutpoints: Field = parameter(_Ascending())
    loc: Field = parameter(real, default=0.0)
    _classes_are = "ordered"

    @property
    def support(self) -> Interval:
        """The whole numbers up to the number of cutpoints."""
        return Interval(0.0, ops.cast(ops.size_along(self.cutpoints, -1), np.float64), integer=True)

    @classmethod
    def _is_multivariate(cls) -> bool:
        return False

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The log odds of the classes up to the largest one seen; an empty one has half a count."""
        counts = class_counts(cls.__name__, data)
        if counts.size > _MOST_ORDERED_CLASSES:
            raise ValueError(
                f"{cls.__name__}: data has {counts.size:,} classes, and the limit is "
                f"{_MOST_ORDERED_CLASSES:,}. Merge classes, or fit a family for numbers."
            )
        counts = np.maximum(np.pad(counts, (0, max(2 - counts.size, 0))), 0.5)
        odds = np.log(np.cumsum(counts)[:-1] / np.cumsum(counts[::-1])[-2::-1])
        if "cutpoints" in known:
            return cls(known["cutpoints"], np.mean(np.asarray(known["cutpoints"])) - odds.mean())
        return cls(odds + np.mean(np.asarray(known.get("loc", 0.0))))

    def _restarted(self, data: Array) -> Self:
        top = np.max(np.asarray(self._range.high))
        guess = self.initial_guess(np.append(np.minimum(data, top), top), loc=self.loc)
        return self._replace(cutpoints=guess.cutpoints) if self.batch_shape == () else self

    def _redundant(self, fixed: Collection[str]) -> list[str]:
        return [] if "cutpoints" in fixed else ["loc"]

    def _traits_of_fit(self, free: Collection[str]) -> Traits:
        # Under separation the cutpoints diverge too, but then every class keeps its rows.
        chances = {-math.inf: self.cdf(0.0), math.inf: self.prob(self._range.high)}
        empty = [end for end, chance in chances.items() if np.all(np.asarray(chance) < _EMPTY)]
        return Traits(limits={("cutpoints", end): "one without that end's class" for end in empty})

    def _cut(self, x: Value) -> Value:
        """The cutpoint above class `x`: -inf below the first class, and inf from the last on."""
        ends, index = _with_ends(self.cutpoints), ops.floor(x) + 1
        index = ops.where(index > 0, ops.minimum(index, self._range.high + 1), 0.0)
        return look_up(ends, index)

    def _log_prob(self, x: Value) -> Value:
        # The outer classes are told by `x`, since an infinite cutpoint would need the slow plan.
        has_lower, has_upper = x > 0, x < self._range.high
        lower = self._cut(ops.where(has_lower, x - 1, 0.0))
        upper = self._cut(ops.where(has_upper, x, 0.0))
        below: Value = ops.where(has_upper, ops.log_sigmoid(upper - self.loc), 0.0)
        above: Value = ops.where(has_lower, ops.log_sigmoid(self.loc - lower), 0.0)
        is_inner = has_lower & has_upper
        width = special.log1mexp(ops.where(is_inner, lower - upper, -1.0))
        between: Value = ops.where(is_inner, width, 0.0)
        return below + above + between

    def _log_odds(self, x: Value) -> Value:
        return self._cut(x) - self.loc

    def _log_hazard(self, x: Value) -> Value:
        lower, upper = self._cut(x - 1), self._cut(x)
        return ops.log_sigmoid(upper - self.loc) + special.log1mexp(lower - upper)

    def _log_cell_mass(self, lower: Value, upper: Value) -> Value:
        first, last = self._cut(lower), self._cut(upper)
        mass = ops.where(first < last, _log_cell(first, last, self.loc), -math.inf)
        return ops.where(ops.is_nan(lower) | ops.is_nan(upper), math.nan, mass)

    @property
    def _categorical(self) -> Categorical:
        ends, loc = _with_ends(self.cutpoints), ops.expand_dims(self.loc, -1)
        return Categorical._unchecked(logits=_log_cell(ends[..., :-1], ends[..., 1:], loc))

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return self._categorical._sample(shape, source)

    def _mean(self) -> Value:
        return self._categorical._mean()

    def _variance(self) -> Value:
        return self._categorical._variance()

    def _mode(self) -> Value:
        return self._categorical._mode()

    def _entropy(self) -> Value:
        return self._categorical._entropy()


def _with_ends(cutpoints: Value) -> Tensor | Array:
    end = ops.zeros_like(ops.reduce_sum(cutpoints, axis=-1, keepdims=True)) + math.inf
    return as_value(ops.concat([-end, cutpoints, end], axis=-1))


def _log_cell(lower: Value, upper: Value, loc: Value) -> Value:
    """log(sigmoid(upper - loc) - sigmoid(lower - loc)), as a product that cannot cancel."""
    tails = ops.log_sigmoid(upper - loc) + ops.log_sigmoid(loc - lower)
    return tails + special.log1mexp(lower - upper)
