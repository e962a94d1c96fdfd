"""Whole matrices of derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np

from probgraph import ops
from probgraph.autodiff.reverse import Tensors, as_inputs, backward, building
from probgraph.graph import Tensor, convert_to_tensor, is_static


def jacobian(y: Tensor, xs: Tensors) -> Any:
    """The derivative of each element of `y` in each element of x, shaped `y.shape + x.shape`."""
    inputs = as_inputs(xs)
    assert is_static(y.shape)
    with building("jacobian", [y, *inputs]):
        basis = np.eye(int(np.prod(y.shape)), dtype=y.dtype).reshape(-1, *y.shape)
        rows = [backward([y], inputs, [convert_to_tensor(seed)]) for seed in basis]
        blocks = [
            ops.reshape(
                ops.stack([ops.zeros_like(x) if g is None else g for g in column]),
                ops.join_shapes(y.shape, ops.shape_of(x)),
            )
            for x, column in zip(inputs, zip(*rows, strict=True), strict=True)
        ]
    return blocks[0] if isinstance(xs, Tensor) else blocks


def hessian(y: Tensor, xs: Tensors) -> Any:
    """The second derivatives of a scalar `y`."""
    first = jacobian(y, xs)
    return jacobian(first, xs) if isinstance(xs, Tensor) else [jacobian(g, xs) for g in first]
