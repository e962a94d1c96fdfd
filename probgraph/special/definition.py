"""What the special functions share in being defined as ops."""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce, wraps
from operator import add
from typing import Any, NoReturn

import numpy as np

from probgraph import ops
from probgraph.graph import Array, Op, Tensor, Value, elementwise
from probgraph.special.kernels import jets
from probgraph.special.kernels.branches import Floats, Method
from probgraph.special.kernels.third_order import Differenced, Exact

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
    name: str, jet: Method, variables: Sequence[Exact | Differenced]
) -> Callable[..., tuple[Value, ...]]:
    """The gradient of the function `name`, from a method that gives its jet in some inputs.

    One op yields all first and second derivatives, because they share nearly all their work and
    Newton's method wants them together. Its rule reads its own outputs. A third derivative is a
    slope of the Hessian in one of its variables, from an op that runs only if it is needed.
    """
    count = len(variables)
    pairs = jets.pairs(count)
    orders = [*((i,) for i in range(count)), *pairs]

    def hessian_slopes(*inputs: Array, along: int, **attributes: object) -> Array:
        variable = variables[along]
        if isinstance(variable, Exact):
            return variable.slopes(*inputs, **attributes)
        return variable.slopes_of(partial(jet, **attributes), *inputs)

    derivatives = _last_rows(f"{name}_derivatives", jet, len(orders))
    thirds = _last_rows(f"{name}_third_derivatives", hessian_slopes, len(pairs))

    @derivatives.vjp
    def _rule(
        g: tuple[Tensor | None, ...], y: tuple[Tensor, ...], *inputs: Tensor, **attributes: object
    ) -> tuple[Value | None, ...]:
        slopes = cache(lambda along: thirds(*inputs, along=along, **attributes))

        def derivative(*order: int) -> Tensor:
            if not order[2:]:
                return y[count + pairs.index((min(order), max(order)))]
            i, j, k = sorted(order)
            if i == j and not isinstance(variables[k], Exact):
                # One set of differences then serves a second derivative's whole gradient.
                j, k = k, j
            rows: Any = slopes(k)
            entry: Tensor = rows[pairs.index((i, j))]
            return entry

        gradients: list[Value | None] = [None] * len(inputs)
        for k, variable in enumerate(variables):
            terms = [
                ops.chain(upstream, derivative(*order, k))
                for order, upstream in zip(orders, g, strict=True)
                if upstream is not None
            ]
            gradients[variable.position] = reduce(add, terms)
        return tuple(gradients)

    @thirds.vjp
    def _refuse(*_: object, **__: object) -> NoReturn:
        raise NotImplementedError(f"{name} has three derivatives, but a fourth was asked for.")

    return lambda *inputs, **attributes: derivatives(*inputs, **attributes)[:count]


def from_jet(*variables: Differenced) -> Callable[[Method], Callable[..., Value]]:
    """Make an op, with three derivatives in these of its inputs, of a method for its jet.

    The method takes the keyword `derivatives`, and without them gives a jet in no variables.
    """
    positions = [variable.position for variable in variables]

    def define(jet: Method) -> Callable[..., Value]:
        def value(*inputs: Floats) -> Floats:
            return jets.value(jet(*inputs, derivatives=False))

        name = jet.__name__.strip("_")
        result = elementwise(in_float64(value), name=name, dtype=np.result_type)
        gradient = gradient_from_jet(name, partial(jet, derivatives=True), variables)

        @result.vjp
        def _rule(g: Tensor, y: Tensor, *inputs: Tensor) -> Sequence[Value | None]:
            slopes = dict(zip(positions, gradient(*inputs), strict=True))
            return tuple(
                ops.chain(g, slopes[i]) if i in slopes else None for i in range(len(inputs))
            )

        return result

    return define


def _last_rows(name: str, method: Method, count: int) -> Op:
    """An op whose outputs are the last `count` rows of a float64 method's result."""

    def kernel(*inputs: Array, **attributes: object) -> tuple[Array, ...]:
        rows = method(*_widened(inputs), **attributes)[-count:]
        return tuple(_narrowed(row, inputs) for row in rows)

    return elementwise(kernel, name=name, outputs=count, dtype=_floating)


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
