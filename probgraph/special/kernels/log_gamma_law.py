"""The law of W = log(G / a) / q, for G ~ Gamma(a) and a = 1 / q^2, which is normal at q = 0.

Its density is exp(-(exp(q w) - 1 - q w) / q^2 - stirling_error(a)) / sqrt(2 pi). Results are jets
in (w, q), or in nothing when only the value is wanted.
"""

from functools import cache, partial
from math import comb, factorial

import numpy as np

from probgraph.graph.floats import LEAST_NORMAL
from probgraph.special.kernels import incomplete_gamma, jets, remainders
from probgraph.special.kernels.branches import Floats, in_blocks, piecewise, repair
from probgraph.special.kernels.remainders import HALF_LOG_2PI, polynomial, unit_quadrature

# Through the incomplete gamma function, a second derivative in q loses the digits of 1 / q^4.
_SMALL_SHAPE = 0.1
# The series of exp(u) has converged after so many terms, as far as this.
_SERIES_TERMS, _SERIES_END = 20, 1.25
# The rule of `tail_integral`. A shape this small leaves the integrand smoother, for fewer nodes.
_DEPTH, _NODES = 40.0, 28


def exp_remainder(w: Floats, q: Floats, *, terms: int, order: int = 0) -> Floats:
    """exp(q w) less its first one or two `terms`, over q^terms; or its derivative in q."""

    def series(w: Floats, q: Floats) -> Floats:
        u = np.where(q == 0, 0.0, q * w)
        total = polynomial(_exp_series(terms, order), u)
        for _ in range(terms + order):
            total = total * w
        return total

    def recurrence(w: Floats, q: Floats) -> Floats:
        # Each remainder, times q, is the one before it less a term that is constant in q.
        growth = np.expm1(q * w)
        rows = [growth / q]
        rising = np.exp(q * w) if order else growth
        for n in range(1, order + 1):
            rising = rising * w
            rows.append((rising - n * rows[-1]) / q)
        if terms == 1:
            return rows[-1]
        result = np.where(growth == np.inf, np.inf, (rows[0] - w) / q)
        for n in range(1, order + 1):
            result = (rows[n] - n * result) / q
        return result

    return piecewise((abs(q * w) < _SERIES_END) | (q == 0), series, recurrence, w, q)


@cache
def _exp_series(terms: int, order: int) -> list[float]:
    return [
        factorial(n + order) / (factorial(n) * factorial(n + order + terms))
        for n in range(_SERIES_TERMS)
    ]


def reciprocal_stirling_error(s: Floats, *, order: int = 0) -> Floats:
    """stirling_error(1 / s), which is zero at s = 0, or its derivative in s."""

    def series(s: Floats) -> Floats:
        return polynomial(_stirling_series(order), s)

    def chain_rule(s: Floats) -> Floats:
        a = 1 / s
        total = remainders.stirling_error(a) if order == 0 else np.zeros(())
        for k in range(1, order + 1):
            lah = comb(order - 1, k - 1) * factorial(order) / factorial(k)
            total = total + lah * (-a) ** order * (a**k * remainders.stirling_error(a, k))
        return np.where(a == 0, 0.0 if order else np.inf, total)

    return piecewise(s * remainders.STIRLING_START < 1, series, chain_rule, s)


@cache
def _stirling_series(order: int) -> list[float]:
    odd = [x for coefficient in remainders.STIRLING_SERIES for x in (0.0, coefficient)]
    return list(np.polynomial.polynomial.polyder(odd, order))


def log_upper_tail(w: Floats, q: Floats, *, derivatives: bool) -> Floats:
    """log P[W > w]. The lower tail is this at (-w, -q)."""

    def large(w: Floats, q: Floats) -> Floats:
        upper, lower = (partial(_by_gamma, upper=x, derivatives=derivatives) for x in (True, False))
        return piecewise(q > 0, upper, lower, w, q)

    def small(w: Floats, q: Floats) -> Floats:
        return piecewise(w < 0, inward, outward, w, q)

    def inward(w: Floats, q: Floats) -> Floats:
        jet = outward(-w, -q)
        jet[1:3] *= -1
        return jets.complement(jet)

    def outward(w: Floats, q: Floats) -> Floats:
        return in_blocks(partial(_by_integral, derivatives=derivatives), w, q, size=512)

    return piecewise(abs(q) < _SMALL_SHAPE, small, large, w, q)


def _by_gamma(w: Floats, q: Floats, *, upper: bool, derivatives: bool) -> Floats:
    a = np.maximum(1 / q / q, LEAST_NORMAL)
    log_x = q * w + np.log(a)
    if not derivatives:
        return jets.stack(incomplete_gamma.log_tail(a, np.exp(log_x), log_x, upper=upper))
    jet = incomplete_gamma.log_tail_jet(a, np.exp(log_x), log_x, upper=upper)
    value, by_a, by_x, by_aa, by_ax, by_xx = jet
    a_rate, x_rate = -2 * a / q, w - 2 / q  # The slopes of a and log x in q.
    mixed = by_ax * a_rate + by_xx * x_rate
    by_qq = a_rate * (by_aa * a_rate + by_ax * x_rate) + x_rate * mixed
    return jets.stack(
        value,
        q * by_x,
        by_a * a_rate + by_x * x_rate,
        q * q * by_xx,
        q * mixed + by_x,
        by_qq + 2 * a * (3 * a * by_a + by_x),
    )


def _by_integral(w: Floats, q: Floats, *, derivatives: bool) -> Floats:
    """For w >= 0: the density, times the integral over t > 0 of exp(-slope t - bend drop(t))."""
    drop, rise = partial(exp_remainder, terms=2), partial(exp_remainder, terms=1)
    slope, bend = rise(w, q), np.exp(q * w)
    end = _DEPTH / (slope / 2 + np.hypot(slope / 2, np.sqrt(bend) * np.sqrt(_DEPTH / 2)))
    for _ in range(2):
        end = end - (slope * end + bend * drop(end, q) - _DEPTH) / (slope + bend * rise(end, q))

    nodes, weights = unit_quadrature(_NODES)
    t = nodes[:, None] * end
    drops = drop(t, q)
    masses = np.exp(-slope * t - bend * drops) * weights[:, None]
    total = masses.sum(axis=0)
    depth, s = drop(w, q), q * q
    rows = [np.log(total * end) - depth - HALF_LOG_2PI - reciprocal_stirling_error(s)]

    def average(feature: Floats) -> Floats:
        weighted: Floats = np.einsum("ij,ij->j", masses, feature) / total
        return weighted

    if derivatives:
        hazard, drops_by_q = 1 / (total * end), drop(t, q, order=1)
        # The first two derivatives in q of the integrand's exponent, and of the density's.
        first = rise(w, q, order=1) * t + bend * (w * drops + drops_by_q)
        second = w * (w * drops + 2 * drops_by_q) + drop(t, q, order=2)
        second = rise(w, q, order=2) * t + bend * second
        by_s, by_ss = (reciprocal_stirling_error(s, order=n) for n in (1, 2))
        mean = average(first)
        rows += [
            -hazard,
            -mean - drop(w, q, order=1) - 2 * q * by_s,
            -hazard * bend * average(t + q * drops),
            -hazard * mean,
            average((first - mean) ** 2 - second) - drop(w, q, order=2) - 2 * by_s - 4 * s * by_ss,
        ]

    def beyond(depth: Floats) -> Floats:
        return jets.stack(-depth, *[0.0] * (len(rows) - 1))

    return repair(jets.stack(*rows), depth == np.inf, beyond, depth)
