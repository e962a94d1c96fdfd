"""Owen's T function, in the form that gives the tails of the skew-normal law."""

from math import log, pi

import numpy as np
from scipy import special

from probgraph import ops
from probgraph.graph import Tensor, Value, elementwise
from probgraph.special.definition import in_float64
from probgraph.special.kernels.branches import Floats, in_blocks, piecewise
from probgraph.special.kernels.remainders import unit_quadrature
from probgraph.special.logarithms import log1p_square
from probgraph.special.normal import SQRT_2, log_normal_hazard

# The integrand is cut where its logarithm has fallen this far, and so many nodes then resolve it.
_DEPTH, _NODES = 40.0, 40


def log_wedge(h: Value, a: Value) -> Value:
    """log(2 P[X > h, Y > a X]) for standard normal X and Y, and h, a >= 0.

    This is log(Phi(-h) - 2 T(h, a)), or the logarithm of the integral of
    exp(-h^2 (1 + t^2) / 2) / (pi (1 + t^2)) over t > a (Owen, 1956).
    """
    exponent = 0.5 * (ops.square(h) + ops.square(ops.chain(h, a)))
    return ops.where(exponent == np.inf, -np.inf, _log_scaled_wedge(h, a) - exponent)


@elementwise
@in_float64
def _log_scaled_wedge(h: Floats, a: Floats) -> Floats:
    """Without the exponential factor, which would cancel in the derivatives."""

    def near_origin(h: Floats, a: Floats) -> Floats:
        shallow = special.ndtr(-h) - 2 * special.owens_t(h, a)
        steep = 2 * special.owens_t(a * h, 1 / a) - special.ndtr(-a * h) * special.erf(h / SQRT_2)
        return np.log(np.where(a > 1, steep, shallow)) + 0.5 * (h * h + (h * a) ** 2)

    def integral(h: Floats, a: Floats) -> Floats:
        nodes, weights = unit_quadrature(_NODES)
        # In s = h (t - a) the exponent is -s (h a + s / 2), which is cut where it reaches -_DEPTH.
        end = 2 * _DEPTH / (h * a + np.hypot(h * a, np.sqrt(2 * _DEPTH)))
        s, size = nodes[:, None] * end, np.hypot(1, a)
        terms = np.exp(-s * (h * a + s / 2)) / (size**-2 + ((a + s / h) / size) ** 2)
        result: Floats = np.log(weights @ terms * end) - np.log(h) - 2 * np.log(size) - log(pi)
        return result

    close = (h < 1) & (h * a < 1)
    return piecewise(close, near_origin, lambda h, a: in_blocks(integral, h, a), h, a)


@_log_scaled_wedge.vjp
def _log_scaled_wedge_vjp(g: Tensor, y: Tensor, h: Tensor, a: Tensor) -> tuple[Value, Value]:
    by_h = h + h * a * a - ops.exp(-y - log_normal_hazard(h * a)) / pi
    by_a = h * a * h - ops.exp(-y - log1p_square(a)) / pi
    return ops.chain(g, by_h), ops.chain(g, by_a)
