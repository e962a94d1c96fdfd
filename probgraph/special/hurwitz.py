"""Hurwitz's zeta function, with derivatives of any order by the Euler-Maclaurin formula."""

from __future__ import annotations

from math import comb, factorial

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from probgraph import ops
from probgraph.graph import Tensor, Value, ValueLike, composite, elementwise, implements
from probgraph.graph.floats import NEGLIGIBLE
from probgraph.special.definition import in_float64
from probgraph.special.kernels.branches import Floats

# Ten terms and eight corrections leave less than 1e-16 of the sum, at any x >= 0 and q > 0.
_TERMS = 10
_BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510]


# `scipy.special.zeta` is a plain function, which hands its arguments to one of these ufuncs.
@implements(_ufuncs._zeta, _ufuncs._riemann_zeta)
@composite
def zeta(x: ValueLike, q: ValueLike | None = None) -> Value:
    """Hurwitz's zeta function, the sum of (k + q)^-x over k >= 0, for x > 1.

    Without `q` it is Riemann's, which continues below 1 and has derivatives for x >= 0.
    """
    result: Value = _riemann(x) if q is None else _hurwitz(x, q)
    return result


@elementwise
@in_float64
def _riemann(x: Floats) -> Floats:
    return special.zeta(x)


@_riemann.vjp
def _riemann_vjp(g: Tensor, y: Tensor, x: Tensor) -> Value:
    return ops.chain(g, _derivative(x, 1.0, order=1))


@elementwise
@in_float64
def _hurwitz(x: Floats, q: Floats) -> Floats:
    # SciPy's sum is NaN at an enormous x, and for q > 1e8 it keeps only two terms.
    return np.where((x > 1) & (q > 0) & (x + q < np.inf), _series(x, q, 0), special.zeta(x, q))


@elementwise(name="zeta_derivative")
@in_float64
def _derivative(x: Floats, q: Floats, *, order: int) -> Floats:
    """The derivative of that order in x."""
    return np.where((x >= 0) & (q > 0), _series(x, q, order), np.nan)


@_hurwitz.vjp
@_derivative.vjp
def _hurwitz_vjp(
    g: Tensor, y: Tensor, x: Tensor, q: Tensor, *, order: int = 0
) -> tuple[Value, Value]:
    def shifted(order: int) -> Value:
        value: Value = _derivative(x + 1, q, order=order) if order else _hurwitz(x + 1, q)
        return value

    by_q = -x * shifted(order) - (order * shifted(order - 1) if order else 0.0)
    return ops.chain(g, _derivative(x, q, order=order + 1)), ops.chain(g, by_q)


def _series(x: Floats, q: Floats, order: int) -> Floats:
    """The derivative of zeta(x, q) of that order in x."""
    ends = [q + k for k in range(_TERMS + 1)]
    logs = [np.log(end) for end in ends]
    powers = [logs[-1] ** (order - i) / (x - 1) ** (i + 1) for i in range(order + 1)]
    terms = [comb(order, i) * factorial(i) * power for i, power in enumerate(powers)]
    integral = ends[-1] ** (1 - x) * sum(terms)
    rest = _less_integral(x, ends[-1], [end**-x for end in ends], logs, order)
    total: Floats = rest + (-1) ** order * integral
    return total


@elementwise
@in_float64
def zeta_excess(x: Floats, q: Floats, *, order: int = 0) -> Floats:
    """q^(x - 1) zeta(x, q) - 1 / (x - 1), or its derivative of that order in x; `q` is constant.

    This is what the sum has over the integral from q on. It neither underflows nor has a pole.
    """
    logs = [np.log1p(k / q) for k in range(_TERMS + 1)]
    rest = _less_integral(x, q + _TERMS, [np.exp(-x * log) for log in logs], logs, order)
    # The integral over the first terms is an incomplete gamma function of u.
    span, u, n = logs[-1], (x - 1) * logs[-1], order + 1
    mean = np.where(u < NEGLIGIBLE, 1 / n, factorial(order) * special.gammainc(n, u) / u**n)
    excess: Floats = rest / q + (-span) ** n * mean
    return excess


@zeta_excess.vjp
def _zeta_excess_vjp(
    g: Tensor, y: Tensor, x: Tensor, q: Tensor, *, order: int = 0
) -> tuple[Value, None]:
    return ops.chain(g, zeta_excess(x, q, order=order + 1)), None


def _less_integral(
    x: Floats, end: Floats, terms: list[Floats], logs: list[Floats], order: int
) -> Floats:
    """A derivative of the sum of the terms exp(-x log), without its integral from `end` on.

    The last of the terms is that at `end`.
    """
    last = [(-logs[-1]) ** n * terms[-1] for n in range(order + 1)]
    total = last[-1] / 2
    for i in range(2 * len(_BERNOULLI) - 1):
        # Leibniz's rule, for one more factor (x + i) / end.
        last = [(x + i) / end * row + n / end * last[n - 1] for n, row in enumerate(last)]
        if i % 2 == 0:
            total = total + _BERNOULLI[i // 2] / factorial(i + 2) * last[-1]
    for term, log in zip(terms[-2::-1], logs[-2::-1], strict=True):
        total = total + (-log) ** order * term
    return total
