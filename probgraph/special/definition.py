"""What the special functions share in being defined as ops."""

from collections.abc import Callable, Sequence
from functools import reduce, wraps
from operator import add

import numpy as np

from probgraph import ops
from probgraph.graph import Array, Tensor, Value, elementwise
from probgraph.special.kernels import jets
from probgraph.special.kernels.branches import Method


def in_float64(method: Method) -> Callable[..., Array]:
    """Make a kernel of a float64 method: it broadcasts in full, and float32 in is float32 out."""

    @wraps(method)
    def kernel(*inputs: Array, **attributes: object) -> Array:
        dtype = np.result_type(*inputs)
        result = method(*(x.astype(np.float64, copy=False) for x in inputs), **attributes)
        shape = np.broadcast(*inputs).shape
        if result.shape != shape:
            result = np.broadcast_to(result, shape).copy()
        return result.astype(dtype, copy=False) if dtype.kind == "f" else result

    return kernel


def gradient_from_jet(
    name: str, jet: Method, variables: Sequence[int]
) -> Callable[..., tuple[Value, ...]]:
    """The gradient of the function `name`, from a method that gives its jet in some inputs.

    One op yields all first and second derivatives, because they share nearly all their work and
    Newton's method wants them together. Its rule reads its own outputs, and raises beyond those.
    """
    count = len(variables)
    pairs = jets.pairs(count)

    def kernel(*inputs: Array, **attributes: object) -> tuple[Array, ...]:
        dtype, shape = _floating(*inputs), np.broadcast(*inputs).shape
        rows = jet(*(x.astype(np.float64, copy=False) for x in inputs), **attributes)[1:]
        return tuple(np.broadcast_to(row, shape).astype(dtype) for row in rows)

    kernel.__name__ = f"{name}_derivatives"
    derivatives = elementwise(kernel, outputs=count + len(pairs), dtype=_floating)

    @derivatives.vjp
    def _rule(
        g: tuple[Tensor | None, ...], y: tuple[Tensor, ...], *inputs: Tensor, **_: object
    ) -> tuple[Value | None, ...]:
        if any(upstream is not None for upstream in g[count:]):
            raise NotImplementedError(
                f"{name} has first and second derivatives, but a third was asked for."
            )
        gradients: list[Value | None] = [None] * len(inputs)
        for j, position in enumerate(variables):
            terms = [
                ops.chain(upstream, y[count + pairs.index((min(i, j), max(i, j)))])
                for i, upstream in enumerate(g)
                if upstream is not None
            ]
            gradients[position] = reduce(add, terms)
        return tuple(gradients)

    return lambda *inputs, **attributes: derivatives(*inputs, **attributes)[:count]


def _floating(*inputs: Array | np.dtype[np.generic], **_: object) -> np.dtype[np.generic]:
    return np.result_type(*inputs, 1.0)


def with_expansion(careful: Value, plain: Callable[[], Value]) -> Value:
    """`careful`, with a cheaper formula for it that the fitter may use where it does not cancel."""
    return _equivalent(careful, plain()) if isinstance(careful, Tensor) else careful


@elementwise
def _equivalent(careful: Array, plain: Array) -> Array:
    return np.broadcast_to(careful, np.broadcast(careful, plain).shape).copy()


@_equivalent.vjp
def _equivalent_vjp(g: Tensor, y: Tensor, careful: Tensor, plain: Tensor) -> tuple[Value, None]:
    return g, None


@_equivalent.expansion
def _equivalent_expansion(careful: Value, plain: Value) -> Value:
    return plain
