"""The terms of which divergences are sums. Each is zero or more, and none cancels near zero."""

import math
from collections.abc import Callable

from probgraph import ops, special
from probgraph.graph import Value
from probgraph.special.gamma import stirling_error
from probgraph.special.kernels.remainders import unit_quadrature

# Over this share of the distance to the nearest singularity, the rule is exact to rounding.
_NEAR = 0.3
_NODES, _WEIGHTS = unit_quadrature(8)


def expm1mx(t: Value) -> Value:
    """exp(t) - 1 - t."""
    rise = ops.expm1(t)
    far: Value = ops.guard(t != math.inf, rise - t, math.inf)
    return ops.where(ops.abs(t) < 1, -special.log1pmx(rise), far)


def mass_term(p: Value, q: Value, t: Value) -> Value:
    """p log(p / q) - p + q for two masses, given t = log(q / p). Either may be zero."""
    term = ops.where(t < 1, p * expm1mx(t), q - ops.chain(p, 1 + t))
    return ops.guard(t != -math.inf, term, math.inf)


def log_mass_term(log_p: Value, log_q: Value) -> Value:
    """`mass_term`, from the logarithms of the masses."""
    return mass_term(ops.exp(log_p), ops.exp(log_q), log_q - log_p)


def bregman(f: Callable[[Value, int], Value], a: Value, b: Value, gap: Value, room: Value) -> Value:
    """f(b) - f(a) - gap f'(a), for gap = b - a and a convex f that is analytic within `room` of a.

    `f(x, order)` gives the derivatives. Near a, this is the integral form of Taylor's remainder.
    """
    points = ops.expand_dims(a, -1) + ops.expand_dims(gap, -1) * _NODES
    curvature = ops.reduce_sum(f(points, 2) * (_WEIGHTS * (1 - _NODES)), axis=-1)
    tangent = f(a, 0) + gap * f(a, 1)
    return ops.where(ops.abs(gap) < _NEAR * room, gap * curvature * gap, f(b, 0) - tangent)


def shape_term(a: Value, b: Value, t: Value) -> Value:
    """The divergence of gamma laws with one mean and the shapes a and b, given t = log(b / a).

    It is the Bregman divergence of log Gamma(x) - x log(x) + x, by way of Stirling's formula.
    """
    rest = bregman(lambda x, order: stirling_error(x, order=order), a, b, a * ops.expm1(t), a)
    return 0.5 * expm1mx(t) + rest
