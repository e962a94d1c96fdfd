"""Give a formula's result the shape of the whole batch, and NaN where the batch is invalid."""

import math

import numpy as np

from probgraph import ops
from probgraph.graph import Tensor, Value
from probgraph.parameters.parameterized import Parameterized
from probgraph.parameters.values import cover, known_shape


def spanned_shape(model: Parameterized) -> tuple[int, ...]:
    """The batch shape, with 1 for any size that is known only at run time."""
    static = model._static_batch_shape
    if static is not None:
        return tuple(1 if size is None else size for size in static)
    shapes = (known_shape(leaf.value)[: -leaf.ndims or None] for leaf in model._leaves())
    return np.broadcast_shapes(*shapes)


def finish(model: Parameterized, value: Value, event_ndims: int = 0) -> Value:
    """Spread a result over the whole batch, with NaN where a Tensor parameter is invalid."""
    if model._symbolic:
        valid = model._validity()
        for _ in range(event_ndims):
            valid = ops.expand_dims(valid, -1)
        value = ops.guard(valid, value, math.nan)
    if model._static_batch_shape != ():
        # The validity spans every Tensor parameter; a formula may have left out a plain one.
        value = cover(value, spanned_shape(model) + (1,) * event_ndims)
    if isinstance(value, np.ndarray):
        if value.ndim == 0:
            return value[()]
        return value if value.flags.writeable else value.copy()
    return value if isinstance(value, Tensor) else np.float64(value)
