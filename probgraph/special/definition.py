"""What the special functions share in being defined as ops."""

from collections.abc import Callable, Sequence
from functools import reduce, wraps
from operator import add

import numpy as np

from probgraph import ops
from probgraph.graph import Array, Tensor, Value, elementwise
from probgraph.special.kernels import jets
from probgraph.special.kernels.branches import Method

_ONLY_SCALARS = frozenset([np.float64])


def in_float64(method: Method) -> Callable[..., Array]:
    """Make a kernel of a float64 method: it broadcasts in full, and float32 in is float32 out."""

    @wraps(method)
    def kernel(*inputs: Array, **attributes: object) -> Array:
        if _ONLY_SCALARS.issuperset(map(type, inputs)):
            return method(*inputs, **attributes)
        result = method(*_widened(inputs), **attributes)
        return _narrowed(result, inputs)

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
        return tuple(_narrowed(row, inputs) for row in jet(*_widened(inputs), **attributes)[1:])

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


def _widened(inputs: Sequence[Array]) -> list[Array]:
    return [x.astype(np.float64, copy=False) for x in inputs]


def _narrowed(result: Array, inputs: Sequence[Array]) -> Array:
    """The result with the shape and dtype that its inputs call for."""
    shape = np.broadcast(*inputs).shape
    if result.shape != shape:
        result = np.broadcast_to(result, shape).copy()
    return result.astype(_floating(*inputs), copy=False)


def _floating(*inputs: Array | np.dtype[np.generic], **_: object) -> np.dtype[np.generic]:
    return np.result_type(*inputs, 1.0)


def with_expansion(careful: Value, plain: Callable[[], Value]) -> Value:
    """`careful`, with a cheaper formula for it that the fitter may use where it does not cancel."""
    return equivalent(careful, plain()) if isinstance(careful, Tensor) else careful


@elementwise
def equivalent(careful: Array, plain: Array) -> Array:
    """The first of two equal formulas."""
    return np.broadcast_to(careful, np.broadcast(careful, plain).shape).copy()


@equivalent.vjp
def _equivalent_vjp(g: Tensor, y: Tensor, careful: Tensor, plain: Tensor) -> tuple[Value, None]:
    return g, None


@equivalent.expansion
def _equivalent_expansion(careful: Value, plain: Value) -> Value:
    return plain
