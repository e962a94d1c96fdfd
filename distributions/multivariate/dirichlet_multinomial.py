"""The Dirichlet-multinomial law."""

from math import inf
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.multivariate.dirichlet import Dirichlet, check_classes
from probgraph.distributions.multivariate.multinomial import Counts, Multinomial
from probgraph.distributions.multivariate.vector import sum_of_others
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, parameter, positive_vector
from probgraph.special.beta_binomial import log_beta_binomial_mass
from probgraph.special.gamma import log_rising


class DirichletMultinomial(Counts):
    """Multinomial(total_count, probs) with probs drawn from Dirichlet(concentration).

    The mass is n! Gamma(A) / Gamma(n + A) prod(Gamma(x + a) / (x! Gamma(a))), for n =
    total_count, a = concentration and A = sum(a).
    """

    concentration: Field = parameter(positive_vector)
    traits = Traits(
        limits={
            ("concentration", inf): "Multinomial",
            ("concentration", 0.0): "one in which some class gets no counts, or all of them",
        }
    )

    def _check(self) -> None:
        check_classes(type(self).__name__, self.concentration)

    @property
    def _shares(self) -> Dirichlet:
        return Dirichlet._unchecked(concentration=self.concentration)

    def _given(self, probs: Value) -> Multinomial:
        return Multinomial._unchecked(total_count=self.total_count, probs=probs)

    @property
    def _overdispersion(self) -> Value:
        """The ratio of each variance to that of the Multinomial with the same means."""
        total = self._shares._total
        return (total + self._trials) / (total + 1)

    def _log_prob(self, x: Value) -> Value:
        # Each count is beta-binomial given those before it. No term is positive, so none cancels.
        a = self.concentration
        trials = ops.cumsum(x, axis=-1, reverse=True)
        later = ops.cumsum(a, axis=-1, reverse=True, exclusive=True)
        all_but_last = (ops.getitem(each, np.s_[..., :-1]) for each in (x, trials, a, later))
        terms: Value = log_beta_binomial_mass(*all_but_last)
        return ops.reduce_sum(terms, axis=-1)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return self._given(self._shares._sample(shape, source))._sample(shape, source)

    def _mean(self) -> Value:
        return self._trials * self._shares._mean()

    def _variance(self) -> Value:
        return self._given(self._shares._mean())._variance() * self._overdispersion

    def _covariance(self) -> Value:
        ratio = ops.expand_dims(self._overdispersion, -1)
        return self._given(self._shares._mean())._covariance() * ratio

    def _mode(self) -> Value:
        # One more count multiplies the mass by 1 + (a - 1) / (x + 1), which ranks the classes as
        # probs of a - 1 would. If no a exceeds 1, the largest takes everything.
        a = self.concentration
        first = ops.expand_dims(ops.argmax(a, axis=-1), -1)
        is_largest = ops.range(ops.size_along(a, -1)) == first
        is_peaked = ops.reduce_any(a > 1, axis=-1, keepdims=True)
        excess = ops.where(is_peaked, ops.maximum(a - 1, 0.0), ops.cast(is_largest, np.float64))
        return self._given(excess)._mode()

    def _entropy(self) -> Value:
        # The log mass is a sum over classes, so its mean needs only their beta-binomial marginals.
        self._require_plain_entropy()
        n, a = np.broadcast_arrays(np.asarray(self._trials), np.asarray(self.concentration))
        self._require_few_terms((n.max(initial=0) + 1) * n.size)
        steps = np.arange(n.max(initial=0) + 1).reshape(-1, *[1] * n.ndim)
        counts, others = np.minimum(steps, n), np.asarray(sum_of_others(a))
        masses = np.where(steps <= n, np.exp(log_beta_binomial_mass(counts, n, a, others)), 0)
        terms = np.sum(masses * _log_multisets(a, counts), axis=(0, -1))
        entropy: Array = _log_multisets(a.sum(axis=-1), n[..., 0]) - terms
        return entropy

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the pooled shares, and the dispersion that Pearson's statistic shows."""
        rows, pooled = np.maximum(cls._rows(data), 0), Multinomial.initial_guess(data, **known)
        n, shares = np.maximum(rows.sum(axis=1), 1), np.asarray(pooled.probs)
        # A row's statistic has the mean (k - 1) (1 + (n - 1) / (1 + A)).
        statistics = np.sum((rows - np.outer(n, shares)) ** 2 / shares, axis=1) / n
        correlation = (statistics.mean() / max(len(shares) - 1, 1) - 1) / max(n.mean() - 1, 1)
        total = 1 / np.clip(correlation, 0.05 / n.mean(), 0.95) - 1
        return cls(pooled.total_count, total * shares)


def _log_multisets(a: Array, count: Array) -> Array:
    """log(Gamma(a + count) / (count! Gamma(a)))."""
    return np.asarray(log_rising(a, count) - ops.lgamma(count + 1))
