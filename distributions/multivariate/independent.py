"""A batch of laws, read as one law with independent coordinates."""

import math
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.bijectors.ranges import of_rank
from probgraph.distributions.batches import members
from probgraph.distributions.compound.wrapper import Wrapper
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.multivariate.vector import VectorDistribution
from probgraph.graph import Array, Shape, Value, is_static
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Constraint, part
from probgraph.parameters.fields import Leaf
from probgraph.parameters.results import spanned_shape
from probgraph.parameters.values import static_shape, sum_of_last


class Independent(Wrapper, VectorDistribution):
    """The joint law of the last `reinterpreted_batch_ndims` batch axes of `distribution`.

    Those axes become the leading axes of the event, and `log_prob` sums over them.
    """

    distribution: Distribution = part(Distribution, name="")
    reinterpreted_batch_ndims: int = 1

    def __post_init__(self) -> None:
        count = self.reinterpreted_batch_ndims
        if not isinstance(count, int | np.integer) or count < 0:
            raise ValueError(
                "Independent: reinterpreted_batch_ndims must be a plain integer, 0 or more, but it "
                f"is {count!r}."
            )
        super().__post_init__()

    def _check(self) -> None:
        shape = self.distribution.batch_shape
        if shape is not None and len(shape) < self.reinterpreted_batch_ndims:
            raise ValueError(
                f"Independent: reinterpreted_batch_ndims is {self.reinterpreted_batch_ndims}, but "
                f"the batch shape of distribution is only {shape}. Give a parameter one value for "
                "each coordinate."
            )

    def _absorbed_ndims(self, field: str, index: int) -> int:
        return self.reinterpreted_batch_ndims

    @property
    def support(self) -> Constraint:
        """The arrays whose entries are in the inner support."""
        inner = self.distribution.support
        return of_rank(inner, inner.event_ndims + self.reinterpreted_batch_ndims)

    @property
    def event_shape(self) -> Shape:
        """The reinterpreted batch axes, followed by the inner event shape."""
        count, inner = self.reinterpreted_batch_ndims, self.distribution
        batch = (None,) * count if inner.batch_shape is None else inner.batch_shape
        return (
            None if inner.event_shape is None else batch[len(batch) - count :] + inner.event_shape
        )

    def _event_shape(self) -> RuntimeShape:
        return ops.join_shapes(self._coordinates(), self.distribution._event_shape())

    def _coordinates(self) -> RuntimeShape:
        """The shape of the reinterpreted axes."""
        count = self.reinterpreted_batch_ndims
        static = (self.event_shape or (None,) * count)[:count]
        return static if is_static(static) else self.distribution._batch_shape()[-count:]

    @property
    def _has_atoms(self) -> bool:
        return self.distribution._has_atoms

    def _log_prob(self, x: Value) -> Value:
        return sum_of_last(self.distribution.log_prob(x), self.reinterpreted_batch_ndims)

    def _log_cdf(self, x: Value) -> Value:
        # Asked only when no axis is reinterpreted, since otherwise the law is not univariate.
        return self.distribution.log_cdf(x)

    def _log_survival_function(self, x: Value) -> Value:
        return self.distribution.log_survival_function(x)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return self.distribution._sample(ops.join_shapes(shape, self._coordinates()), source)

    def _mean(self) -> Value:
        return self.distribution.mean()

    def _variance(self) -> Value:
        return self.distribution.variance()

    def _stddev(self) -> Value:
        return self.distribution.stddev()

    def _mode(self) -> Value:
        return self.distribution.mode()

    def _entropy(self) -> Value:
        return sum_of_last(self.distribution.entropy(), self.reinterpreted_batch_ndims)

    def _covariance(self) -> Value:
        if self.reinterpreted_batch_ndims != 1 or self.distribution.support.event_ndims:
            raise NotImplementedError(
                "Independent has a covariance matrix only if it joins single numbers into a "
                f"vector, but its event shape is {self.event_shape}. Use variance()."
            )
        return super()._covariance()

    def _restarted(self, data: Array) -> Self:
        """Guess each coordinate from its own column; a parameter that they share stays."""
        inner, shape = self.distribution, spanned_shape(self.distribution)
        if self.batch_shape != () or self._symbolic:
            return self
        columns = data.reshape(len(data), math.prod(shape), *data.shape[1 + len(shape) :])
        guesses = [
            members(inner, shape, j)._restarted(columns[:, j]) for j in range(columns.shape[1])
        ]
        leaves = zip(*(guess._leaves() for guess in guesses), strict=True)

        def joined(leaf: Leaf) -> Value:
            values = np.array([each.value for each in next(leaves)])
            values = values.reshape(shape + values.shape[1:])
            return values if values.shape == static_shape(leaf.value) else leaf.value

        return self._around(inner._map(joined))

    def _reweighted(self, data: Array, weights: Array) -> Self | None:
        if self.distribution.support.event_ndims:
            return None
        inner = self.distribution._reweighted(data, weights)
        return None if inner is None else self._replace(distribution=inner)
