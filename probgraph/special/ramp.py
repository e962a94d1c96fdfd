"""max(x, 0) for densities that change their formula at a point which moves."""

from probgraph import ops
from probgraph.graph import Array, Tensor, Value, elementwise


def ramp(x: Value) -> Value:
    """max(x, 0), by way of the abs that the fitter rounds where it meets a kink."""
    return _midpoint(ops.abs(x), x)


@elementwise(is_native=True)
def _midpoint(a: Array, b: Array) -> Array:
    """(a + b) / 2. As one op, it is not expanded into sums over the rows that cancel."""
    return a / 2 + b / 2


@_midpoint.vjp
def _midpoint_vjp(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Value, Value]:
    half = g / 2
    return half, half
