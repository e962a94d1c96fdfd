"""The hazard of a log-concave density, also where the density and its tail would cancel."""

from probgraph import ops
from probgraph.graph import Value

# Beyond this log tail the difference has lost four digits, and the series gives fourteen.
_FAR = -1e4


def log_hazard_from_slopes(
    log_density: Value,
    log_tail: Value,
    log_slope: Value,
    second: Value,
    third: Value,
    fourth: Value,
) -> Value:
    """log_density - log_tail, which far out comes from integrating the tail by parts.

    `log_slope` is the logarithm of the derivative of -log_density. The rest are its derivatives of
    higher order, each over that power of the slope.
    """
    square = ops.square(second)
    last = 10 * second * third - 15 * second * square - fourth
    series = 3 * square - second - third + last
    return ops.where(log_tail < _FAR, log_slope - ops.log1p(series), log_density - log_tail)
