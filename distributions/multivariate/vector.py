"""What laws on vectors have in common."""

import numpy as np

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.graph import Array, Value
from probgraph.ops import diagonals
from probgraph.parameters.results import finish
from probgraph.parameters.signatures import summary


class VectorDistribution(Distribution):
    """A law whose draws can be vectors, which lie along the last axis."""

    @summary
    def covariance(self) -> Value:
        """The covariance matrices, of shape `batch_shape + event_shape + event_shape`."""
        return self._apply(lambda law, _: finish(law, law._covariance(), 2), 0.0, "")

    def _covariance(self) -> Value:
        """By default the coordinates are uncorrelated."""
        return diagonals.diag(self.variance())

    @classmethod
    def _rows(cls, data: Array) -> Array:
        """Data for `initial_guess`, as a matrix with one vector in each row."""
        rows = np.asarray(data, np.float64)
        if rows.ndim < 2 or rows.size == 0:
            raise ValueError(
                f"{cls.__name__}: data must hold one vector in each row, but its shape is "
                f"{rows.shape}. Pass an array of shape (observations, coordinates)."
            )
        return rows.reshape(-1, rows.shape[-1])


def sum_of_others(x: Value) -> Value:
    """For each entry of a vector, the sum of the rest; taking it from the total would cancel."""
    before = ops.cumsum(x, axis=-1, exclusive=True)
    return before + ops.cumsum(x, axis=-1, exclusive=True, reverse=True)


def class_covariance(shares: Value) -> Value:
    """diag(p) - p p^T, the covariance of the indicator vector of a class drawn with chances p."""
    products = ops.expand_dims(shares, -1) * ops.expand_dims(shares, -2)
    return diagonals.diag(shares * sum_of_others(shares)) - (
        products - diagonals.band_part(products, 0, 0)
    )
