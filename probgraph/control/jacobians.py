"""Whole matrices of derivatives, a row or a column at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import overload

import numpy as np

from probgraph import ops
from probgraph.autodiff.forward import forward
from probgraph.autodiff.reverse import (
    Seeds,
    Tensors,
    as_inputs,
    as_outputs,
    as_seeds,
    backward,
)
from probgraph.control.iteration import Layout, Loop
from probgraph.control.tracing import Closure, scoped
from probgraph.graph import (
    Array,
    Spec,
    Tensor,
    ValueLike,
    all_inputs,
    constant,
    convert_to_tensor,
    descendants,
    is_static,
    op,
    spec_of,
    topological_order,
)

# So many elements take 2 GB.
LARGEST_JACOBIAN = 2**28
# Up to so many rows, a copy of the gradient for each is quicker than a loop.
_LARGEST_UNROLLED = 8


@overload
def jacobian(y: ValueLike, xs: Tensor, *, name: str | None = None) -> Tensor: ...
@overload
def jacobian(y: ValueLike, xs: Sequence[Tensor], *, name: str | None = None) -> list[Tensor]: ...
def jacobian(y: ValueLike, xs: Tensors, *, name: str | None = None) -> Tensor | list[Tensor]:
    """The derivative of each element of `y` in each element of x, shaped `y.shape + x.shape`.

    One Tensor x gives a Tensor, and a list gives a list. Where there is no dependence the answer
    is zeros. A Jacobian of more than 2**28 elements is refused.
    """
    with scoped(name or "jacobian", [y, xs]):
        blocks = _jacobians(convert_to_tensor(y), as_inputs(xs), may_go_forwards=True)
    return blocks[0] if isinstance(xs, Tensor) else blocks


@overload
def hessian(y: ValueLike, xs: Tensor, *, name: str | None = None) -> Tensor: ...
@overload
def hessian(
    y: ValueLike, xs: Sequence[Tensor], *, name: str | None = None
) -> list[list[Tensor]]: ...
def hessian(y: ValueLike, xs: Tensors, *, name: str | None = None) -> Tensor | list[list[Tensor]]:
    """The second derivatives of the sum of `y`.

    One Tensor x gives a Tensor shaped `x.shape + x.shape`. A list gives blocks, of which `[i][j]`
    is shaped `xs[i].shape + xs[j].shape`. A block of more than 2**28 elements is refused.
    """
    with scoped(name or "hessian", [y, xs]):
        outputs, inputs = [convert_to_tensor(y)], as_inputs(xs)
        rows = [_jacobians(g, inputs, may_go_forwards=False) for g in _slopes(outputs, inputs)]
    return rows[0][0] if isinstance(xs, Tensor) else rows


@overload
def hessian_vector_product(
    ys: Tensors, xs: Tensor, v: Seeds, *, name: str | None = None
) -> Tensor: ...
@overload
def hessian_vector_product(
    ys: Tensors, xs: Sequence[Tensor], v: Seeds, *, name: str | None = None
) -> list[Tensor]: ...
def hessian_vector_product(
    ys: Tensors, xs: Tensors, v: Seeds, *, name: str | None = None
) -> Tensor | list[Tensor]:
    """The Hessian of the sum of `ys` times `v`, at the cost of a few gradients.

    `v` and the result are shaped like `xs`: one Tensor, or a list.
    """
    outputs, inputs = as_outputs(ys), as_inputs(xs)
    with scoped(name or "hessian_vector_product", [ys, xs]):
        products = _dense(_slopes(outputs, inputs), inputs, as_seeds(v, xs, inputs, "v"))
    return products[0] if isinstance(xs, Tensor) else products


def _dense(ys: Sequence[Tensor], xs: Sequence[Tensor], seeds: Sequence[Tensor]) -> list[Tensor]:
    pairs = zip(xs, backward(ys, xs, seeds), strict=True)
    return [ops.zeros_like(x) if g is None else g for x, g in pairs]


def _slopes(ys: Sequence[Tensor], xs: Sequence[Tensor]) -> list[Tensor]:
    return _dense(ys, xs, [ops.ones_like(y) for y in ys])


def _size(tensor: Tensor) -> float:
    return math.prod(tensor.shape) if is_static(tensor.shape) else math.inf


def _jacobians(y: Tensor, xs: Sequence[Tensor], may_go_forwards: bool) -> list[Tensor]:
    """By rows in reverse mode, or by columns in forward mode if there are far fewer."""
    for x in xs:
        if math.isfinite(_size(y) * _size(x)):
            _check_size(int(_size(y)), int(_size(x)))
    if y.dtype.kind != "f":
        matrices = [ops.zeros([ops.size(y), ops.size(x)], x.dtype) for x in xs]
    elif may_go_forwards and max(2 * sum(map(_size, xs)), _LARGEST_UNROLLED) < _size(y):
        matrices = [_columns(y, x) for x in xs]
    else:
        matrices = _over_basis(y, xs, lambda unit: _dense([y], xs, [unit]))
    shapes = [ops.join_shapes(ops.shape_of(y), ops.shape_of(x)) for x in xs]
    return [ops.reshape(*pair) for pair in zip(matrices, shapes, strict=True)]


def _columns(y: Tensor, x: Tensor) -> Tensor:
    (columns,) = _over_basis(x, [y], lambda unit: forward([y], [x], [unit]))
    return ops.cast(ops.reshape(columns, [ops.size(x), ops.size(y)]).T, x.dtype)


def _over_basis(
    space: Tensor, targets: Sequence[Tensor], linear: Callable[[Tensor], list[Tensor]]
) -> list[Tensor]:
    """The stacked values, shaped like `targets`, of a map on each unit array like `space`."""
    if is_static(space.shape) and 0 < _size(space) <= _LARGEST_UNROLLED:
        units = np.eye(math.prod(space.shape), dtype=space.dtype).reshape(-1, *space.shape)
        values = [linear(constant(unit)) for unit in units]
        return [ops.stack(column) for column in zip(*values, strict=True)]
    closure = Closure()
    index = closure.argument(Spec(np.dtype(np.int64), ()), "index")
    results = linear(_unit(index, space))
    # What does not depend on the index stays outside the loop, and is computed once.
    varying = descendants([index], topological_order(results), all_inputs)
    body = closure.body(results, varying.__contains__)
    layout = Layout(0, 1, tuple(map(spec_of, results)))
    count = _checked_size(*map(ops.size, [space, *targets]))
    loop = Loop(closure.program([index], body), None, layout)
    return list(loop.run(count, [ops.range(count), *closure.operands([])])[:-1])


@op(shape=lambda _, like: like, dtype=lambda _, like: like, shape_only=[1], shaped_like=1)
def _unit(index: Array, like: Array) -> Array:
    result = np.zeros(like.shape, like.dtype)
    result.flat[index] = 1
    return result[()]


@op(shape=lambda *_: (), name="jacobian_size")
def _checked_size(rows: Array, *columns: Array) -> Array:
    _check_size(int(rows), int(max(columns, default=0)))
    return rows


def _check_size(rows: int, columns: int) -> None:
    if rows * columns > LARGEST_JACOBIAN:
        raise ValueError(
            f"A dense matrix of {rows:,} by {columns:,} derivatives is beyond the limit of "
            f"{LARGEST_JACOBIAN:,} elements. Use pg.hessian_vector_product, pg.gradients or "
            "pg.fwd_gradients, which multiply by it without building it."
        )
