"""Modified Bessel functions of real order, differentiable in their argument to any order."""

from collections.abc import Sequence
from math import comb, pi, sqrt

import numpy as np
from scipy import special

from probgraph import ops
from probgraph.graph import Op, Tensor, Value, elementwise, implements
from probgraph.special.definition import in_float64
from probgraph.special.kernels.branches import Floats, piecewise
from probgraph.special.kernels.remainders import HALF_LOG_2PI

# Above this plus half the squared order, so many terms of Hankel's expansion give 17 digits.
_EXPANSION_START = 25.0
_EXPANSION_TERMS = 25
# Beyond this, or its reciprocal, a function equals its leading term. Within, neither it nor its
# first derivatives leave the range of floats.
_EXTREME = 1e50


@implements(special.i0e)
@elementwise
@in_float64
def i0e(x: Floats) -> Floats:
    """exp(-|x|) I0(x). At its corner, x = 0, it has the derivatives from the right."""
    return special.i0e(x)


@implements(special.i1e)
@elementwise
@in_float64
def i1e(x: Floats) -> Floats:
    """exp(-|x|) I1(x)."""
    return special.i1e(x)


@elementwise
@in_float64
def _k1e(x: Floats) -> Floats:
    return special.k1e(x)


@implements(special.ive)
@elementwise
@in_float64
def ive(v: Floats, x: Floats) -> Floats:
    """exp(-|x|) Iv(x), for the modified Bessel function of the first kind and order v."""
    return _first_kind(v, x, 0)


@implements(special.kve)
@elementwise
@in_float64
def kve(v: Floats, x: Floats) -> Floats:
    """exp(x) Kv(x), for the modified Bessel function of the second kind and order v."""
    return _second_kind(v, x, 0)


@implements(special.kv)
@elementwise
@in_float64
def kv(v: Floats, x: Floats) -> Floats:
    """Kv(x), the modified Bessel function of the second kind and order v."""
    return _second_kind(v, x, 0) * np.exp(-x)


@kv.vjp
def _kv_vjp(
    g: Tensor, y: Tensor, v: Tensor, x: Tensor, wanted: Sequence[bool]
) -> tuple[None, Value]:
    _require_fixed_order("kv", wanted)
    return None, ops.chain(g, -0.5 * (kv(v - 1, x) + kv(v + 1, x)))


@elementwise
@in_float64
def ive_derivative(v: Floats, x: Floats, *, n: int) -> Floats:
    return _first_kind(v, x, n)


@elementwise
@in_float64
def _kve_derivative(v: Floats, x: Floats, *, n: int) -> Floats:
    return _second_kind(v, x, n)


def _differentiate(function: Op, derivative: Op) -> None:
    """Give a function, and the op for its nth derivative, the rule that raises n by one."""

    def rule(
        g: Tensor, y: Tensor, v: Tensor, x: Tensor, *, wanted: Sequence[bool], n: int = 0
    ) -> tuple[None, Value]:
        _require_fixed_order(function.name, wanted)
        return None, ops.chain(g, derivative(v, x, n=n + 1))

    function.vjp(rule)
    derivative.vjp(rule)


_differentiate(ive, ive_derivative)
_differentiate(kve, _kve_derivative)
_k1e.vjp(lambda g, y, x: ops.chain(g, _kve_derivative(1.0, x, n=1)))
i0e.vjp(lambda g, y, x: ops.chain(g, ive_derivative(0.0, x, n=1)))
i1e.vjp(lambda g, y, x: ops.chain(g, ive_derivative(1.0, x, n=1)))


implements(special.k0)(lambda x: kv(0, x))
implements(special.k1)(lambda x: kv(1, x))
implements(special.k0e)(lambda x: kve(0, x))
implements(special.k1e)(_k1e)


@implements(special.iv)
@elementwise
@in_float64
def _iv(v: Floats, x: Floats) -> Floats:
    return special.iv(v, x)


@_iv.vjp
def _iv_vjp(
    g: Tensor, y: Tensor, v: Tensor, x: Tensor, wanted: Sequence[bool]
) -> tuple[None, Value]:
    _require_fixed_order("iv", wanted)
    return None, ops.chain(g, 0.5 * (_iv(v - 1, x) + _iv(v + 1, x)))


implements(special.i0, np.i0)(lambda x: _iv(0, x))
implements(special.i1)(lambda x: _iv(1, x))


def _require_fixed_order(name: str, wanted: Sequence[bool]) -> None:
    if wanted[0]:
        raise NotImplementedError(
            f"{name} has no derivative in its order v. Pass a number, or pg.stop_gradient(v)."
        )


def log_i0e(a: Value, b: Value) -> Value:
    """log(i0e(a b)) for a, b >= 0, also where the product overflows."""
    x = a * b
    return ops.guard(x < _EXTREME, ops.log(i0e(x)), -HALF_LOG_2PI - 0.5 * (ops.log(a) + ops.log(b)))


def log_k1e(a: Value, b: Value) -> Value:
    """log(kve(1, a b)) for a, b > 0, also where the product leaves the range of floats."""
    x, log_x = a * b, ops.log(a) + ops.log(b)
    leading = ops.where(x < 1, -log_x, 0.5 * (np.log(pi / 2) - log_x))
    value: Value = ops.guard((x > 1 / _EXTREME) & (x < _EXTREME), ops.log(_k1e(x)), leading)
    return value


def _first_kind(v: Floats, x: Floats, n: int) -> Floats:
    """The nth derivative of ive. Only a whole order has real values left of zero."""

    def ive(v: Floats, x: Floats) -> Floats:
        quick = {0.0: special.i0e, 1.0: special.i1e}.get(abs(v).item()) if v.ndim == 0 else None
        value: Floats = quick(x) if quick else special.ive(v, x)
        return value

    def near(v: Floats, x: Floats) -> Floats:
        derivative: Floats = _central_difference([ive(v + k, x) for k in range(-n, n + 1)]) / 2**n
        return derivative

    def far(v: Floats, x: Floats) -> Floats:
        return _hankel(v, x, n, sign=-1) / sqrt(2 * pi)

    size = abs(x)
    value = piecewise(size > _EXPANSION_START + v * v / 2, far, near, v, size)
    return value * np.where(x < 0, (-1.0) ** (v + n), 1.0)


def _second_kind(v: Floats, x: Floats, n: int) -> Floats:
    """The nth derivative of kve."""

    def kve(v: Floats, x: Floats) -> Floats:
        quick = {0.0: special.k0e, 1.0: special.k1e}.get(abs(v).item()) if v.ndim == 0 else None
        value: Floats = quick(x) if quick else special.kve(v, x)
        return value

    def near(v: Floats, x: Floats) -> Floats:
        derivative: Floats = (
            _central_difference([kve(v + k, x) for k in range(-n, n + 1)]) / (-2) ** n
        )
        return derivative

    def far(v: Floats, x: Floats) -> Floats:
        return _hankel(v, x, n, sign=1) * sqrt(pi / 2)

    return piecewise(x > _EXPANSION_START + v * v / 2, far, near, v, x)


def _central_difference(values: list[Floats]) -> Floats:
    """The difference of order 2n in v. By DLMF 10.29.1 it gives the nth derivative in x."""
    order = len(values) - 1
    terms = [(-1) ** k * comb(order, k) * value for k, value in enumerate(values)]
    total: Floats = sum(terms[1:], terms[0])
    return total


def _hankel(v: Floats, x: Floats, n: int, sign: int) -> Floats:
    """The nth derivative of the sum of sign^k a_k(v) / x^(k + 1/2), from DLMF 10.40.1 and 10.40.2.

    Term by term, it does not cancel as the differences do.
    """
    total = np.zeros(())
    for k in range(_EXPANSION_TERMS, -1, -1):
        ratio = sign * (4 * v * v - (2 * k + 1) ** 2) / (8 * (k + 1))
        total = special.poch(k + 0.5, n) + total * ratio / x
    value: Floats = (-1) ** n * total * x ** -(n + 0.5)
    return value
