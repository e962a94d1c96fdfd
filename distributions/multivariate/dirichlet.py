"""The Dirichlet law."""

import math
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.multivariate.vector import (
    VectorDistribution,
    class_covariance,
    sum_of_others,
)
from probgraph.distributions.univariate.gamma import log_gamma_entropy
from probgraph.distributions.univariate.sampling import log_gamma_draw
from probgraph.graph import Array, Value
from probgraph.graph.floats import NEAR_UNDERFLOW
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, parameter, positive_vector, simplex
from probgraph.parameters.structured import log_shares
from probgraph.parameters.values import static_shape
from probgraph.special.definition import with_expansion
from probgraph.special.densities import log_gamma_density
from probgraph.special.gamma import log_rising

# The total concentration guessed for data that do not vary.
_NOMINAL_TOTAL = 1e6


def check_classes(owner: str, concentration: Value) -> None:
    """Raise if there are known to be fewer than two classes."""
    shape = static_shape(concentration)
    if shape and shape[-1] in (0, 1):
        raise ValueError(
            f"{owner}: concentration needs two or more classes on its last axis, but its shape is "
            f"{shape}."
        )


class Dirichlet(VectorDistribution):
    """The density Gamma(sum(a)) prod(x^(a - 1) / Gamma(a)) on k shares that sum to one.

    Here a = concentration, and the density is that of the first k - 1 shares.
    """

    concentration: Field = parameter(positive_vector)
    support = simplex

    def _check(self) -> None:
        check_classes(type(self).__name__, self.concentration)

    @property
    def _total(self) -> Value:
        return ops.reduce_sum(self.concentration, axis=-1, keepdims=True)

    def _log_prob(self, x: Value) -> Value:
        a, total = self.concentration, ops.reduce_sum(self.concentration, axis=-1)

        def plain() -> Value:
            normalizer = ops.reduce_sum(ops.lgamma(a), axis=-1) - ops.lgamma(total)
            return ops.reduce_sum((a - 1) * ops.log(x), axis=-1) - normalizer

        # Independent Gamma draws, given that their sum is one. With this rate each is near its
        # mean, so no term is large, and an error in the sum of the shares cancels.
        joint = ops.reduce_sum(log_gamma_density(a, self._total, x), axis=-1)
        return with_expansion(joint - log_gamma_density(total, total, 1.0), plain)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        shape = ops.join_shapes(shape, self._event_shape())
        return ops.exp(log_shares(log_gamma_draw(self.concentration, shape, source)))

    def _mean(self) -> Value:
        return self.concentration / self._total

    def _variance(self) -> Value:
        mean = self._mean()
        return mean * sum_of_others(mean) / (self._total + 1)

    def _covariance(self) -> Value:
        return class_covariance(self._mean()) / ops.expand_dims(self._total + 1, -1)

    def _mode(self) -> Value:
        # There is no single mode if the density is flat, or infinite along a face.
        excess = self.concentration - 1
        peaked = ops.reduce_all(excess >= 0, axis=-1, keepdims=True)
        return ops.where(peaked, excess / ops.reduce_sum(excess, axis=-1, keepdims=True), math.nan)

    def _entropy(self) -> Value:
        # The entropy of the log ratios, plus E[sum(log(x))] for the change of variables.
        a = self.concentration
        terms = log_gamma_entropy(a) - log_rising(a, sum_of_others(a), order=1)
        return ops.reduce_sum(terms, axis=-1) - log_gamma_entropy(ops.reduce_sum(a, axis=-1))

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean shares and their total variance."""
        rows = np.clip(cls._rows(data), NEAR_UNDERFLOW, 1.0)
        mean, variance = rows.mean(axis=0), rows.var(axis=0).sum()
        if not np.ptp(rows, axis=0).any() or variance == 0:
            return cls(mean * _NOMINAL_TOTAL)
        total = max(np.sum(mean * (1 - mean)) / variance - 1, 0.01)
        # A tiny mean share comes from a concentration near 1 / -log(share), not from a tiny one.
        least = np.minimum(-1 / np.log(np.minimum(rows, 0.5)).mean(axis=0), 0.01)
        return cls(np.maximum(mean * total, least))
