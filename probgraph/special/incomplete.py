"""The regularised incomplete gamma and beta functions, with three derivatives in every argument."""

import numpy as np
from scipy import special

from probgraph import ops
from probgraph.graph import Array, Tensor, Value, ValueLike, composite, elementwise, implements
from probgraph.special.chance import Chance
from probgraph.special.definition import gradient_from_jet, in_float64
from probgraph.special.densities import log_beta_density, log_gamma_density
from probgraph.special.kernels import incomplete_beta, incomplete_gamma
from probgraph.special.kernels.branches import Floats
from probgraph.special.kernels.third_order import Differenced, Exact


@elementwise
@in_float64
def log_gamma_tail(a: Floats, x: Floats, log_x: Floats, *, upper: bool) -> Floats:
    """log Q(a, x) if `upper`, else log P(a, x). The derivative in x goes through `log_x`."""
    return incomplete_gamma.log_tail(a, x, log_x, upper=upper)


log_gamma_tail_gradient = gradient_from_jet(
    "incomplete_gamma",
    incomplete_gamma.log_tail_jet,
    [
        Differenced(0, lambda a, *_: np.minimum(a, np.sqrt(a))),
        Exact(2, incomplete_gamma.hessian_slopes),
    ],
)


@log_gamma_tail.vjp
def _log_gamma_tail_vjp(
    g: Tensor, y: Tensor, a: Tensor, x: Tensor, log_x: Tensor, *, upper: bool
) -> tuple[Value, None, Value]:
    by_a, by_log_x = log_gamma_tail_gradient(a, x, log_x, upper=upper)
    return ops.chain(g, by_a), None, ops.chain(g, by_log_x)


def gamma_quantile(a: Value, p: Value, *, upper: bool) -> Array:
    """SciPy's point with `p` in the lower or the `upper` tail of Gamma(a, 1), for plain values."""
    inverse = special.gammainccinv if upper else special.gammaincinv
    x: Array = inverse(np.asarray(a), np.asarray(p))
    return x


def log_beta_tail(a: Value, b: Value, chance: Chance) -> Value:
    """log I_p(a, b). The derivative in p goes through its logit."""
    tail: Value = _log_beta_tail(a, b, *chance)
    return tail


@elementwise
@in_float64
def _log_beta_tail(a: Floats, b: Floats, *chance: Floats) -> Floats:
    return incomplete_beta.log_tail(a, b, *chance[:-1])


_log_beta_tail_gradient = gradient_from_jet(
    "incomplete_beta",
    lambda *inputs: incomplete_beta.log_tail_jet(*inputs[:-1]),
    [
        Differenced(0, lambda a, b, *_: a * incomplete_beta.spread(a, b)),
        Differenced(1, lambda a, b, *_: b * incomplete_beta.spread(a, b)),
        Exact(6, lambda *inputs: incomplete_beta.hessian_slopes(*inputs[:-1])),
    ],
)


@_log_beta_tail.vjp
def _log_beta_tail_vjp(g: Tensor, y: Tensor, *inputs: Tensor) -> tuple[Value | None, ...]:
    by_a, by_b, by_logit = (ops.chain(g, slope) for slope in _log_beta_tail_gradient(*inputs))
    return by_a, by_b, None, None, None, None, by_logit


@composite
def log_gammainc(a: ValueLike, x: ValueLike) -> Value:
    """log P(a, x), where P(a, x) is the integral of t^(a - 1) exp(-t) / Gamma(a) from 0 to x."""
    return _incomplete_gamma(a, x, upper=False, log=True)


@composite
def log_gammaincc(a: ValueLike, x: ValueLike) -> Value:
    """log Q(a, x), where Q(a, x) = 1 - P(a, x)."""
    return _incomplete_gamma(a, x, upper=True, log=True)


@implements(special.gammainc)
@composite
def gammainc(a: ValueLike, x: ValueLike) -> Value:
    """P(a, x): the cdf of Gamma(a, 1)."""
    return _incomplete_gamma(a, x, upper=False, log=False)


@implements(special.gammaincc)
@composite
def gammaincc(a: ValueLike, x: ValueLike) -> Value:
    """Q(a, x): the survival function of Gamma(a, 1)."""
    return _incomplete_gamma(a, x, upper=True, log=False)


@composite
def log_betainc(a: ValueLike, b: ValueLike, x: ValueLike) -> Value:
    """log I_x(a, b), the integral of t^(a - 1) (1 - t)^(b - 1) / B(a, b) from 0 to x."""
    tail: Value = _incomplete_beta(a, b, x, upper=False, log=True)
    return tail


@composite
def log_betaincc(a: ValueLike, b: ValueLike, x: ValueLike) -> Value:
    """log(1 - I_x(a, b))."""
    tail: Value = _incomplete_beta(a, b, x, upper=True, log=True)
    return tail


@implements(special.betainc)
@composite
def betainc(a: ValueLike, b: ValueLike, x: ValueLike) -> Value:
    """I_x(a, b): the cdf of Beta(a, b)."""
    tail: Value = _incomplete_beta(a, b, x, upper=False, log=False)
    return tail


@implements(special.betaincc)
@composite
def betaincc(a: ValueLike, b: ValueLike, x: ValueLike) -> Value:
    """1 - I_x(a, b): the survival function of Beta(a, b)."""
    tail: Value = _incomplete_beta(a, b, x, upper=True, log=False)
    return tail


@elementwise
@in_float64
def _incomplete_gamma(a: Floats, x: Floats, *, upper: bool, log: bool) -> Floats:
    result = incomplete_gamma.log_tail(a, x, np.log(x), upper=upper)
    return result if log else np.exp(result)


@_incomplete_gamma.vjp
def _incomplete_gamma_vjp(
    g: Tensor, y: Tensor, a: Tensor, x: Tensor, *, upper: bool, log: bool
) -> tuple[Value, ...]:
    by_a, by_log_x = log_gamma_tail_gradient(a, x, ops.log(x), upper=upper)
    density = log_gamma_density(a, 1.0, x)
    return _tail_gradients(g, y, [by_a], by_log_x / x, density, upper=upper, log=log)


@elementwise
@in_float64
def _incomplete_beta(a: Floats, b: Floats, x: Floats, *, upper: bool, log: bool) -> Floats:
    y, log_x, log_y = 1 - x, np.log(x), np.log1p(-x)
    arguments = (b, a, y, x, log_y, log_x) if upper else (a, b, x, y, log_x, log_y)
    result = incomplete_beta.log_tail(*arguments)
    return result if log else np.exp(result)


@_incomplete_beta.vjp
def _incomplete_beta_vjp(
    g: Tensor, y: Tensor, a: Tensor, b: Tensor, x: Tensor, *, upper: bool, log: bool
) -> tuple[Value, ...]:
    if upper:
        by_b, by_a, by_logit = _log_beta_tail_gradient(b, a, *Chance.of(x).opposite())
    else:
        by_a, by_b, by_logit = _log_beta_tail_gradient(a, b, *Chance.of(x))
    by_x = by_logit / (x * (x - 1 if upper else 1 - x))
    density = log_beta_density(a, b, x)
    return _tail_gradients(g, y, [by_a, by_b], by_x, density, upper=upper, log=log)


def _tail_gradients(
    g: Tensor,
    y: Tensor,
    by_shapes: list[Value],
    by_x: Value,
    log_density: Value,
    *,
    upper: bool,
    log: bool,
) -> tuple[Value, ...]:
    """The rule of a tail `y`, or of its logarithm, from the slopes of the logarithm."""
    sign = -1.0 if upper else 1.0
    if log:
        # The density is right at the ends of the range too, but cancels against a far tail.
        slopes = [*by_shapes, ops.where(y > -10, sign * ops.exp(log_density - y), by_x)]
    else:
        slopes = [*(ops.chain(y, slope) for slope in by_shapes), sign * ops.exp(log_density)]
    return tuple(ops.chain(g, slope) for slope in slopes)
