"""What the ops that are sums of series share."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from probgraph import ops
from probgraph.graph import Tensor, Value, elementwise
from probgraph.special.definition import gradient_from_jet, in_float64
from probgraph.special.kernels import jets, remainders
from probgraph.special.kernels.branches import Floats, Method
from probgraph.special.kernels.third_order import Differenced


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


@elementwise
@in_float64
def expm1mx(x: Floats) -> Floats:
    """exp(x) - 1 - x, with full relative accuracy near zero."""
    return remainders.expm1mx(x)


@expm1mx.vjp
def _expm1mx_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    return ops.chain(g, ops.expm1(x))
