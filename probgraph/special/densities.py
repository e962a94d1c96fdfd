"""Log densities of the Poisson, binomial, gamma and beta kinds, right for parameters of any size.

Some ops take a number together with its logarithm. Their rules give the whole derivative to one
of the two, so both must be computed from the same Tensor.
"""

import numpy as np
from scipy import special

from probgraph import ops
from probgraph.graph import Tensor, Value, elementwise
from probgraph.special.chance import Chance
from probgraph.special.definition import in_float64
from probgraph.special.gamma import betaln, log_rising, stirling_error
from probgraph.special.kernels import saddle_point
from probgraph.special.kernels.branches import Floats, piecewise, repair
from probgraph.special.kernels.remainders import log_ratio
from probgraph.special.kernels.saddle_point import SMALL_COUNT, times_log
from probgraph.special.logarithms import log1pmx, log_product, log_quotient


@elementwise
@in_float64
def log_poisson_mass(count: Floats, mean: Floats, log_mean: Floats) -> Floats:
    """count log(mean) - mean - log Gamma(count + 1), for any real count >= 0."""
    result = saddle_point.log_poisson(count, mean, log_mean)
    return repair(result, mean == np.inf, lambda _, mean: -mean, count, mean)


@log_poisson_mass.vjp
def _log_poisson_mass_vjp(
    g: Tensor, y: Tensor, count: Tensor, mean: Tensor, log_mean: Tensor
) -> tuple[Value, Value, Value]:
    # A count of zero is the one that is possible at a mean of zero, where log_mean is of no use.
    none = count == 0
    return (
        ops.chain(g, _gamma_score(count + 1, mean, log_mean)),
        ops.where(none, -g, 0.0),
        ops.chain(g, ops.where(none, 0.0, count - mean)),
    )


@log_poisson_mass.expansion
def _log_poisson_mass_expansion(count: Value, mean: Value, log_mean: Value) -> Value:
    return count * log_mean - mean - ops.lgamma(count + 1)


@elementwise
@in_float64
def log_gamma_density(a: Floats, rate: Floats, x: Floats) -> Floats:
    """a log(rate) + (a - 1) log(x) - rate x - log Gamma(a)."""

    def textbook(a: Floats, z: Floats, log_z: Floats) -> Floats:
        return times_log(a - 1, log_z) - z - special.gammaln(a)

    def large(a: Floats, z: Floats, log_z: Floats) -> Floats:
        return saddle_point.log_poisson(a - 1, z, log_z)

    z = rate * x
    result = piecewise(a < SMALL_COUNT, textbook, large, a, z, log_product(rate, x))
    return repair(result + np.log(rate), z == np.inf, lambda _, z: -z, a, z)


@log_gamma_density.vjp
def _log_gamma_density_vjp(
    g: Tensor, y: Tensor, a: Tensor, rate: Tensor, x: Tensor
) -> tuple[Value, Value, Value]:
    return (
        ops.chain(g, _gamma_score(a, rate * x, log_product(rate, x))),
        ops.chain(g, a / rate - x),
        ops.chain(g, ops.chain(a - 1, 1 / x) - rate),
    )


@log_gamma_density.expansion
def _log_gamma_density_expansion(a: Value, rate: Value, x: Value) -> Value:
    return a * ops.log(rate) + (a - 1) * ops.log(x) - rate * x - ops.lgamma(a)


def log_binomial_mass(successes: Value, failures: Value, chance: Chance) -> Value:
    """log(C(successes + failures, successes) p^successes q^failures), for real counts >= 0."""
    p, q, log_p, log_q, _ = chance
    mass: Value = _log_binomial_mass(successes, failures, p, q, log_p, log_q)
    return mass


_log_binomial_mass = elementwise(in_float64(saddle_point.log_binomial))


@_log_binomial_mass.vjp
def _log_binomial_mass_vjp(
    g: Tensor, y: Tensor, a: Tensor, b: Tensor, p: Tensor, q: Tensor, log_p: Tensor, log_q: Tensor
) -> tuple[Value | None, ...]:
    by_a, by_b = _beta_score(a + 1, b, p, q, log_p), _beta_score(b + 1, a, q, p, log_q)
    return ops.chain(g, by_a), ops.chain(g, by_b), None, None, ops.chain(g, a), ops.chain(g, b)


@elementwise
@in_float64
def log_beta_density(a: Floats, b: Floats, x: Floats) -> Floats:
    """(a - 1) log(x) + (b - 1) log(1 - x) - log B(a, b)."""

    def textbook(a: Floats, b: Floats, x: Floats) -> Floats:
        powers = times_log(a - 1, np.log(x)) + times_log(b - 1, np.log1p(-x))
        return powers - betaln(a, b)

    def large(a: Floats, b: Floats, x: Floats) -> Floats:
        mass = saddle_point.log_binomial(a - 1, b - 1, x, 1 - x, np.log(x), np.log1p(-x))
        return mass + np.log(a + b - 1)

    return piecewise(np.minimum(a, b) < SMALL_COUNT, textbook, large, a, b, x)


@log_beta_density.vjp
def _log_beta_density_vjp(
    g: Tensor, y: Tensor, a: Tensor, b: Tensor, x: Tensor
) -> tuple[Value, Value, Value]:
    return (
        ops.chain(g, _beta_score(a, b, x, 1 - x, ops.log(x))),
        ops.chain(g, _beta_score(b, a, 1 - x, x, ops.log1p(-x))),
        ops.chain(g, ops.chain(a - 1, 1 / x) - ops.chain(b - 1, 1 / (1 - x))),
    )


@log_beta_density.expansion
def _log_beta_density_expansion(a: Value, b: Value, x: Value) -> Value:
    return (a - 1) * ops.log(x) + (b - 1) * ops.log1p(-x) - betaln(a, b)


_gamma_score = elementwise(in_float64(saddle_point.gamma_score))


@_gamma_score.vjp
def _gamma_score_vjp(
    g: Tensor, y: Tensor, a: Tensor, x: Tensor, log_x: Tensor
) -> tuple[Value, None, Value]:
    return ops.chain(g, -ops.polygamma(1, a)), None, g


_beta_score = elementwise(in_float64(saddle_point.beta_score))


@_beta_score.vjp
def _beta_score_vjp(
    g: Tensor, y: Tensor, a: Tensor, b: Tensor, p: Tensor, q: Tensor, log_p: Tensor
) -> tuple[Value | None, ...]:
    by_a, by_b = log_rising(a, b, order=2), ops.polygamma(1, a + b)
    return ops.chain(g, by_a), ops.chain(g, by_b), None, None, g


@elementwise
@in_float64
def log_logit_beta_density(a: Floats, b: Floats, y: Floats) -> Floats:
    """a log(p) + b log(1 - p) - log B(a, b), for p = sigmoid(y)."""
    mass: Floats = saddle_point.log_binomial(a, b, *_sigmoids(y))
    return mass - np.log(1 / a + 1 / b)


@log_logit_beta_density.vjp
def _log_logit_beta_density_vjp(
    g: Tensor, _: Tensor, a: Tensor, b: Tensor, y: Tensor
) -> tuple[Value, ...]:
    slopes = (
        _logit_beta_score(a, b, y),
        _logit_beta_score(b, a, -y),
        a * ops.sigmoid(-y) - b * ops.sigmoid(y),
    )
    return tuple(ops.chain(g, slope) for slope in slopes)


@log_logit_beta_density.expansion
def _log_logit_beta_density_expansion(a: Value, b: Value, y: Value) -> Value:
    return -a * ops.softplus(-y) - b * ops.softplus(y) - betaln(a, b)


@elementwise
@in_float64
def _logit_beta_score(a: Floats, b: Floats, y: Floats) -> Floats:
    """The derivative of `log_logit_beta_density` in a."""
    return saddle_point.beta_score(a, b, *_sigmoids(y)[:3])


@_logit_beta_score.vjp
def _logit_beta_score_vjp(
    g: Tensor, _: Tensor, a: Tensor, b: Tensor, y: Tensor
) -> tuple[Value, ...]:
    slopes = log_rising(a, b, order=2), ops.polygamma(1, a + b), ops.sigmoid(-y)
    return tuple(ops.chain(g, slope) for slope in slopes)


def _sigmoids(y: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """p, 1 - p and their logarithms, from one exponential."""
    odds, is_low = np.exp(-abs(y)), y < 0
    larger, log_larger = 1 / (1 + odds), -np.log1p(odds)
    p, q = np.where(is_low, odds, 1.0) * larger, np.where(is_low, 1.0, odds) * larger
    return p, q, log_larger + np.minimum(y, 0), log_larger - np.maximum(y, 0)


@elementwise
@in_float64
def log_negative_binomial_mass(count: Floats, mean: Floats, r: Floats) -> Floats:
    """The log mass of `count` under the law with that mean and the variance mean + mean^2 / r.

    As r grows the law tends to Poisson's, and the slope in r falls as 1 / r^2. Going through the
    probability would find that slope as a difference of terms of size 1 / r.
    """
    total = mean + r
    log_p, log_q = log_ratio(mean, total, -r, np.log(mean)), log_ratio(r, total, -mean, np.log(r))
    mass = saddle_point.log_binomial(count, r, mean / total, r / total, log_p, log_q)
    return mass - np.log1p(count / r)


@log_negative_binomial_mass.vjp
def _log_negative_binomial_mass_vjp(
    g: Tensor, y: Tensor, count: Tensor, mean: Tensor, r: Tensor
) -> tuple[Value, Value, Value]:
    t = (count - mean) / (r + mean)
    deviance = ops.where(t > -0.5, log1pmx(t), log_quotient(r + count, r + mean) - t)
    remainders = stirling_error(r + count, order=1) - stirling_error(r, order=1)
    return (
        ops.chain(g, log_rising(count + 1, r - 1, order=1) - ops.log1p(r / mean)),
        ops.chain(g, (count - mean) / mean / (1 + mean / r)),
        ops.chain(g, deviance + (0.5 * count / (r + count) / r + remainders)),
    )
