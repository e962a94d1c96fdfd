"""The log-gamma law of Prentice (1974), in forms that pass smoothly through its normal limit.

It is the law of W = log(G / a) / q, for G ~ Gamma(a) and a = 1 / q^2. At q = 0 it is standard
normal, and -W has the shape -q.
"""

from functools import partial
from math import inf, sqrt

import numpy as np
from scipy import special

from probgraph import ops
from probgraph.graph import Array, Tensor, Value, elementwise
from probgraph.graph.floats import NEAR_UNDERFLOW
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.special.box_cox import scaled_log1p
from probgraph.special.definition import gradient_from_jet, in_float64, with_expansion
from probgraph.special.kernels import jets
from probgraph.special.kernels import log_gamma_law as kernels
from probgraph.special.kernels.branches import Floats
from probgraph.special.kernels.remainders import HALF_LOG_2PI
from probgraph.special.kernels.third_order import Differenced
from probgraph.special.tails import log_hazard_from_slopes

# Below this shape, the rounding of log(G) / q exceeds the q^2 that the first order in q leaves out.
_NEARLY_NORMAL = 1e-5
# Above this shape, a plain formula keeps ten digits of its second derivative in q.
PLAIN_SHAPE = 0.01
# A second difference cancels over a relative step below this, where three nodes give 13 digits.
_SHORT_STEP = 0.01
# Gauss's rule for the weight 1 - |y - 1| on [0, 2].
_TRIANGLE_RULE = [(1 - sqrt(0.4), 5 / 24), (1.0, 7 / 12), (1 + sqrt(0.4), 5 / 24)]

exp_remainder = elementwise(in_float64(kernels.exp_remainder))
_stirling = elementwise(in_float64(kernels.reciprocal_stirling_error))


@exp_remainder.vjp
def _exp_remainder_vjp(
    g: Tensor, y: Tensor, w: Tensor, q: Tensor, *, terms: int, order: int = 0
) -> tuple[Value, Value]:
    if terms > 1:
        by_w = exp_remainder(w, q, terms=terms - 1, order=order)
    else:
        by_w = ops.exp(q * w) * w**order if order else ops.exp(q * w)
    return ops.chain(g, by_w), ops.chain(g, exp_remainder(w, q, terms=terms, order=order + 1))


@_stirling.vjp
def _stirling_vjp(g: Tensor, y: Tensor, s: Tensor, *, order: int = 0) -> Value:
    return ops.chain(g, _stirling(s, order=order + 1))


def log_peak(q: Value) -> Value:
    """The log density at its mode, which is zero."""
    return -HALF_LOG_2PI - _stirling(ops.square(q))


def log_density(w: Value, q: Value) -> Value:
    """log_peak(q) - (exp(q w) - 1 - q w) / q^2."""

    def plain() -> Value:
        u = q * w
        return ops.guard(ops.abs(q) > PLAIN_SHAPE, (ops.expm1(u) - u) / ops.square(q), np.nan)

    return log_peak(q) - with_expansion(exp_remainder(w, q, terms=2), plain)


@elementwise
@in_float64
def log_upper_tail(w: Floats, q: Floats) -> Floats:
    """log P[W > w]. The lower tail is this at (-w, -q)."""
    return jets.value(kernels.log_upper_tail(w, q, derivatives=False))


_log_upper_tail_gradient = gradient_from_jet(
    "log_gamma_law",
    partial(kernels.log_upper_tail, derivatives=True),
    [
        Differenced(0, lambda w, q: 1 / (1 + abs(q))),
        # The tail grows as exp(q w), and otherwise changes as a power of q.
        Differenced(1, lambda w, q: 1 / (1 + abs(w)) + abs(q) / 50),
    ],
)


@log_upper_tail.vjp
def _log_upper_tail_vjp(g: Tensor, y: Tensor, w: Tensor, q: Tensor) -> tuple[Value, ...]:
    return tuple(ops.chain(g, slope) for slope in _log_upper_tail_gradient(w, q))


def log_hazard(w: Value, q: Value) -> Value:
    """The log density less the log of the upper tail."""
    u = ops.chain(q, w)
    rising = u > 0  # Then exp(u), which may overflow, is taken out of the slope.
    rest = ops.log(exp_remainder(w, ops.where(rising, -q, q), terms=1))
    log_slope = ops.where(rising, u, 0.0) + rest
    bend, step = ops.exp(ops.where(rising, -u, u) - 2 * rest), q * ops.exp(-log_slope)
    ratios = bend, bend * step, bend * step * step
    return log_hazard_from_slopes(log_density(w, q), log_upper_tail(w, q), log_slope, *ratios)


def entropy(q: Value) -> Value:
    """The entropy of W."""
    s = ops.square(q)
    return 0.5 + s * _stirling(s, order=1) - log_peak(q)


def mean(q: Value) -> Value:
    """The mean of W: (digamma(a) - log(a)) / q."""
    s = ops.square(q)
    return -q * (0.5 + s * _stirling(s, order=1))


def log_moment(t: Value, q: Value) -> Value:
    """The logarithm of the mean of exp(t W), which is infinite unless 1 + t q > 0."""
    s, stretch, w = ops.square(q), 1 + t * q, scaled_log1p(t, 1.0, q)
    leading = stretch * exp_remainder(-w, q, terms=2) - q * w / 2
    return ops.where(stretch > 0, leading + (_stirling(s / stretch) - _stirling(s)), inf)


def log_moment_ratio(t: Value, q: Value) -> Value:
    """log_moment(2 t) - 2 log_moment(t): log1p of the variance of exp(t W) over its mean^2."""
    integral: Value = 0.0
    for node, weight in _TRIANGLE_RULE:
        # The second derivative of log_moment, which is a trigamma function.
        stretch = 1 + node * t * q
        s = ops.square(q) / stretch
        bend: Value = 2 * _stirling(s, order=1) + s * _stirling(s, order=2)
        excess = s / 2 + ops.square(s) * bend
        integral = integral + weight * (1 + excess) / stretch
    difference = log_moment(2 * t, q) - 2 * log_moment(t, q)
    ratio = ops.where(ops.abs(t * q) < _SHORT_STEP, ops.square(t) * integral, difference)
    return ops.where(1 + 2 * t * q > 0, ratio, inf)


def rough_quantile(p: Array, q: Value, *, upper: bool) -> Array:
    """About the point with `p` in its lower or `upper` tail, for a plain q."""
    sign, shape = -1 if upper else 1, np.asarray(q)
    a, from_zero = 1 / shape / shape, sign * shape > 0
    point = np.where(from_zero, special.gammaincinv(a, p), special.gammainccinv(a, p))
    # Where that underflows, the cdf of the gamma law is its leading power.
    leading = (np.where(from_zero, np.log(p), np.log1p(-p)) + special.gammaln(1 + a)) / a
    w = (np.where(point > NEAR_UNDERFLOW, np.log(point), leading) - np.log(a)) / shape
    return np.where(abs(shape) < _NEARLY_NORMAL, _from_normal(sign * special.ndtri(p), shape), w)


def draw(q: Value, shape: RuntimeShape, source: RandomSource) -> Value:
    """Draws of W. As q changes, each moves so as to keep its cdf, which gives its gradient."""
    return _following(source.draw(_draws, shape, q), q)


def _draws(rng: np.random.Generator, q: Array, size: tuple[int, ...]) -> Array:
    is_small = abs(q) < _NEARLY_NORMAL
    a = 1 / np.where(is_small, 1.0, q) ** 2
    # Gamma(a) is Gamma(a + 1) times a uniform draw to the power 1 / a.
    w = (np.log(rng.standard_gamma(a + 1, size)) + 2 * np.log(abs(q))) / q
    w = w - q * rng.standard_exponential(size)
    return np.where(is_small, _from_normal(rng.standard_normal(size), q), w)


def _from_normal(z: Array, q: Array) -> Array:
    """The Cornish-Fisher expansion, to the first order in q."""
    w: Array = z - q * (z * z + 2) / 6
    return w


@elementwise
def _following(w: Array, q: Array) -> Array:
    return np.where(np.isfinite(q), w, np.nan)


@_following.vjp
def _following_vjp(g: Tensor, y: Tensor, _: Tensor, q: Tensor) -> tuple[None, Value]:
    by_w, by_q = _log_upper_tail_gradient(y, q)
    return None, ops.chain(g, -by_q / by_w)
