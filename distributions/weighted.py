"""Moments of rows under several sets of weights, for the M step of EM.

The weights have a row for each member of a batch. A parameter that members share is pooled,
which for a shared mean under unequal scales is only near the maximum.
"""

import numpy as np

from probgraph import ops
from probgraph.graph import Array, Value


def pooled(sums: Array, weights: Array, like: Value) -> Array:
    """Each member's weighted sums, as weighted means in the shape of a parameter."""
    totals = np.broadcast_to(weights.sum(axis=-1).reshape(-1, *[1] * (sums.ndim - 1)), sums.shape)
    return np.asarray(ops.unbroadcast(sums, like) / ops.unbroadcast(totals, like))


def centred(data: Array, weights: Array, loc: Value | None) -> tuple[Array | None, Array]:
    """The means in the shape of any `loc`, and the deviations from them, with the rows last."""
    columns = np.ascontiguousarray(np.moveaxis(data, 0, -1))
    if loc is None:
        return None, columns[None]
    mean = pooled(np.inner(weights, columns), weights, loc)
    return mean, columns - np.broadcast_to(mean, (len(weights), *data.shape[1:]))[..., None]


def deviation(deviations: Array, weights: Array, scale: Value) -> Array:
    """The root mean square, in the shape of `scale`."""
    each = weights.reshape(len(weights), *[1] * (deviations.ndim - 2), -1)
    return np.sqrt(pooled(np.vecdot(np.square(deviations), each), weights, scale))
