"""A law on the first k whole numbers."""

import math
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.log_odds import TailsFromOdds
from probgraph.graph import Array, Tensor, Value, as_value, op, same_as_first
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import (
    Interval,
    OptionalField,
    alternative,
    log_weights,
    parameter,
    simplex,
)
from probgraph.parameters.structured import log_shares
from probgraph.parameters.values import static_shape

# A larger number in the data is an identifier and no class number.
_MOST_GUESSED_CLASSES = 1_000_000


class Categorical(TailsFromOdds):
    """The law on 0, 1, ..., k - 1 with P[X = j] = probs[..., j], or softmax(logits)[..., j].

    Like those of every law, its draws are floats.
    """

    probs: OptionalField = parameter(simplex, default=None, kw_only=True)
    logits: OptionalField = alternative(log_weights, to="probs", default=None, kw_only=True)
    _classes_are = "unordered"

    @property
    def support(self) -> Interval:
        """The whole numbers below the number of classes."""
        return Interval(0.0, ops.cast(self._count, np.float64) - 1, integer=True)

    @classmethod
    def _is_multivariate(cls) -> bool:
        return False

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The shares of the classes up to the largest one seen, each given half a count more."""
        counts = class_counts(cls.__name__, data) + 0.5
        return cls(probs=counts / counts.sum())

    def _restarted(self, data: Array) -> Self:
        counts = np.sum(np.ravel(data)[:, None] == self._classes(), axis=0) + 0.5
        return self._with_shares(counts / counts.sum())

    def _with_shares(self, shares: Array) -> Self:
        """The law with these probabilities, in the same form as this one."""
        if self.logits is None:
            return self._replace(probs=shares)
        return self._replace(logits=ops.log(shares))

    @property
    def _given(self) -> Tensor | Array:
        return as_value(self.probs if self.logits is None else self.logits)

    @property
    def _count(self) -> int | Tensor:
        return ops.size_along(self._given, -1)

    def _classes(self) -> Value:
        return ops.cast(ops.range(self._count), np.float64)

    def _shares(self) -> Value:
        """The probabilities, along the last axis."""
        if self.probs is None:
            return ops.exp(self._log_shares())
        return self.probs / ops.reduce_sum(self.probs, axis=-1, keepdims=True)

    def _log_shares(self) -> Value:
        return ops.log(self._shares()) if self.logits is None else log_shares(self.logits)

    def _log_average(self, log_values: Value) -> Value:
        """log E[exp(log_values[..., X])], with the right gradient at a probability of zero."""
        if self.logits is None:
            return ops.reduce_weighted_logsumexp(log_values, self._shares(), axis=-1)
        return ops.reduce_logsumexp(log_values + self._log_shares(), axis=-1)

    def _look_up(self, table: Value, x: Value) -> Value:
        """table[..., x] for each member of the batch; anything for an x that is no class."""
        return look_up(table, ops.where(self.support.contains(x), x, 0.0))

    def _log_prob(self, x: Value) -> Value:
        return self._look_up(self._log_shares(), x)

    def _log_odds(self, x: Value) -> Value:
        if self.logits is None:
            up_to: Value = ops.log(ops.cumsum(self._given, axis=-1))
            from_on: Value = ops.log(ops.cumsum(self._given, axis=-1, reverse=True))
        else:
            up_to, from_on = log_running_sums(self._log_shares())
        return self._look_up(up_to, x) - self._look_up(from_on, x + 1)

    def _log_cell_mass(self, lower: Value, upper: Value) -> Value:
        lower, upper = ops.expand_dims(lower, -1), ops.expand_dims(upper, -1)
        classes = self._classes()
        inside = ops.where((lower < classes) & (classes <= upper), 0.0, -math.inf)
        return self._log_average(ops.where(ops.is_nan(lower) | ops.is_nan(upper), math.nan, inside))

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return source.draw(_draw_classes, shape, self._shares())

    def _mean(self) -> Value:
        return ops.reduce_sum(self._shares() * self._classes(), axis=-1)

    def _variance(self) -> Value:
        deviations = self._classes() - ops.expand_dims(self._mean(), -1)
        return ops.reduce_sum(self._shares() * ops.square(deviations), axis=-1)

    def _mode(self) -> Value:
        return ops.cast(ops.argmax(self._given, axis=-1), np.float64)

    def _entropy(self) -> Value:
        return 0.0 - ops.reduce_sum(ops.chain(self._shares(), self._log_shares()), axis=-1)


def class_counts(owner: str, data: Array) -> Array:
    """How often each class occurs, up to the largest that does."""
    labels = np.maximum(np.ravel(data), 0)
    if not 0 <= labels.max(initial=-1) < _MOST_GUESSED_CLASSES:
        raise ValueError(
            f"{owner}: data must be class numbers below {_MOST_GUESSED_CLASSES:,}, but "
            f"the largest is {labels.max(initial=-np.inf)}. Number the classes from 0."
        )
    return np.bincount(labels.astype(np.intp))


def look_up(table: Value, position: Value) -> Value:
    """table[..., position], where the positions broadcast against the leading axes."""
    index, shape = ops.cast(position, np.int64), static_shape(table)
    if shape is None or len(shape) > 1:
        positions = ops.reshape(ops.range(ops.size(table)), ops.shape_of(table))
        index = index + ops.gather(positions, 0, axis=-1)
    return ops.gather(ops.reshape(table, (-1,)), index)


def _draw_classes(rng: np.random.Generator, shares: Array, size: tuple[int, ...]) -> Array:
    totals = np.cumsum(shares, axis=-1)
    edges, levels = totals[..., :-1] / totals[..., -1:], rng.random(size)
    if edges.ndim == 1:
        return np.asarray(np.searchsorted(edges, levels, side="right"))
    return np.asarray(np.sum(edges <= levels[..., None], axis=-1))


def log_running_sums(logs: Value) -> tuple[Value, Value]:
    """The log sums of exp(logs) along the last axis, up to each entry and from each on."""
    from_on = ops.reverse(running_logsumexp(ops.reverse(logs, [-1])), [-1])
    return running_logsumexp(logs), from_on


@op(shape=same_as_first)
def running_logsumexp(x: Array) -> Array:
    """log(cumsum(exp(x))) along the last axis, without underflow."""
    return np.logaddexp.accumulate(x, axis=-1)


@running_logsumexp.vjp
def _running_logsumexp_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    # Row i holds the share of each term in the i-th running sum.
    index = ops.range(ops.size_along(x, -1))
    counted = (ops.expand_dims(index, -1) >= index) & (x[..., None, :] > -math.inf)
    shares = ops.where(counted, ops.exp(x[..., None, :] - y[..., None]), 0.0)
    return ops.reduce_sum(ops.chain(g[..., None], shares), axis=-2)
