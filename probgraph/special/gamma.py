"""Differences of log-gamma functions that would cancel if taken as written."""

import numpy as np
from scipy import special

from probgraph import ops
from probgraph.graph import Tensor, Value, elementwise, implements
from probgraph.special.definition import in_float64
from probgraph.special.kernels import remainders
from probgraph.special.kernels.branches import Floats, repair


@elementwise
@in_float64
def stirling_error(x: Floats, *, order: int = 0) -> Floats:
    """log Gamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2, or its derivative of that order."""
    return remainders.stirling_error(x, order)


@stirling_error.vjp
def _stirling_error_vjp(g: Tensor, y: Tensor, x: Tensor, *, order: int = 0) -> Value:
    return ops.chain(g, stirling_error(x, order=order + 1))


@elementwise
@in_float64
def log_rising(x: Floats, step: Floats, *, order: int = 0) -> Floats:
    """log Gamma(x + step) - log Gamma(x), or its derivative of that order in x."""
    return remainders.log_rising(x, step, order)


@log_rising.vjp
def _log_rising_vjp(
    g: Tensor, y: Tensor, x: Tensor, step: Tensor, *, order: int = 0
) -> tuple[Value, Value]:
    by_step = ops.polygamma(order, x + step) if order else ops.digamma(x + step)
    return ops.chain(g, log_rising(x, step, order=order + 1)), ops.chain(g, by_step)


@implements(special.betaln)
@elementwise
@in_float64
def betaln(a: Floats, b: Floats) -> Floats:
    """log |B(a, b)| = log |Gamma(a) Gamma(b) / Gamma(a + b)|."""
    small, large = np.minimum(a, b), np.maximum(a, b)
    # SciPy's form loses up to six digits when one argument is much the larger.
    result = special.gammaln(small) - remainders.log_rising(large, small)
    return repair(result, (small <= 0) | (large == np.inf), special.betaln, a, b)


@betaln.vjp
def _betaln_vjp(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Value, Value]:
    return ops.chain(g, -log_rising(a, b, order=1)), ops.chain(g, -log_rising(b, a, order=1))
