"""The density of a family that gives only a tail: its derivative, or for counts its difference."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from probgraph import ops, special
from probgraph.autodiff import fwd_gradients
from probgraph.distributions.masking import unless
from probgraph.graph import (
    Op,
    Program,
    Spec,
    Tensor,
    Value,
    convert_to_tensor,
    descendants,
    graph_of,
    scratch,
    symbol,
    topological_order,
)
from probgraph.runtime import compile_program
from probgraph.special.logarithms import LOG_2

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution

# The tails of two large counts that are this close cancel, and the slope between them is better.
_CLOSE = 1e-5
# log |slope| of the ops whose slope in their first input underflows or overflows early.
_LOG_SLOPES: dict[Op, Callable[..., Any]] = {
    ops.exp: lambda x: x,
    ops.expm1: lambda x: x,
    ops.log: lambda x: -ops.log(x),
    ops.log1p: lambda x: -ops.log1p(x),
    ops.pow: lambda x, power: ops.log(ops.abs(power)) + ops.xlogy(power - 1, ops.abs(x)),
    ops.reciprocal: lambda x: -2 * ops.log(ops.abs(x)),
    ops.sigmoid: lambda x: ops.log_sigmoid(x) + ops.log_sigmoid(-x),
    ops.softplus: ops.log_sigmoid,
}


def log_prob(law: Distribution, x: Value) -> Value:
    """The log density or mass, from the smaller tail if the law has a formula for each."""
    one_side = _log_difference if law._range.integer else _log_derivative
    sides = [upper for upper in (False, True) if gives_tail(law, upper)]
    if len(sides) == 1:
        return one_side(law, x, sides[0])
    return ops.where(law._log_cdf(x) < -LOG_2, *(one_side(law, x, side) for side in sides))


def gives_tail(law: Distribution, upper: bool) -> bool:
    """Whether the law has a formula for its `upper` or else its lower tail."""
    name = "survival_function" if upper else "cdf"
    return law._defines(f"_{name}") or law._defines(f"_log_{name}")


def log_hazard(law: Distribution, x: Value) -> Value:
    """log(-d log S / dx), which unlike log f - log S does not cancel far out."""
    return _log_derivative(law, x, True, of_log=True)


def _log_difference(law: Distribution, x: Value, upper: bool) -> Value:
    log_tail = law.log_survival_function if upper else law.log_cdf
    larger, smaller = (log_tail(x - 1), log_tail(x)) if upper else (log_tail(x), log_tail(x - 1))
    gap = larger - smaller
    mass = ops.guard(larger != -math.inf, larger + special.log1mexp(-gap), -math.inf)
    cancels = (gap < _CLOSE * ops.minimum(-larger, 1.0)) & (_CLOSE * ops.abs(x) > 1)
    return unless(ops.logical_not(cancels), mass, lambda: _log_derivative(law, x - 0.5, upper))


def _log_derivative(law: Distribution, x: Value, upper: bool, of_log: bool = False) -> Value:
    """The logarithm of the rate at which a tail, or its logarithm, falls outwards."""
    tensors = [*law._tensors(), *([x] if isinstance(x, Tensor) else [])]
    if tensors:
        with graph_of(tensors).as_default():
            return _traced(law, ops.identity(convert_to_tensor(x)), upper, of_log)
    programs = vars(law).setdefault("_derivative_programs", {})
    if (upper, of_log) not in programs:
        with scratch():
            point = symbol(Spec(np.dtype(np.float64), None))
            programs[upper, of_log] = Program((point,), (_traced(law, point, upper, of_log),))
    result: Value = compile_program(programs[upper, of_log])(np.asarray(x))[0]
    return result


def _traced(law: Distribution, x: Tensor, upper: bool, of_log: bool) -> Tensor:
    try:
        log_tail = convert_to_tensor((law._log_survival_function if upper else law._log_cdf)(x))
    except TypeError as error:
        error.add_note(
            f"{type(law).__name__} has no _log_prob, so its density is the derivative of its tail. "
            "Write the tail with functions that take Tensors, or define _log_prob too."
        )
        raise
    # Where the formula ends by taking a logarithm, undo that, or it is inf - inf at a zero tail.
    if of_log:
        density = _log_slope(log_tail, x)
    elif log_tail.op in (ops.log, ops.log1p):
        density = _log_slope(log_tail.inputs[0], x)
    elif log_tail.op is special.log1mexp:
        density = _log_slope(ops.exp(log_tail.inputs[0]), x)
    else:
        density = log_tail + _log_slope(log_tail, x)
    vanished = ops.is_nan(density) & ((log_tail == -math.inf) | (log_tail == 0))
    density = ops.guard(ops.logical_not(vanished), density, -math.inf)
    (slope,) = fwd_gradients([log_tail], [x])
    wrong_way = slope > 0 if upper else slope < 0
    result: Tensor = ops.guard(ops.logical_not(wrong_way), density, math.nan)
    return result


def _log_slope(y: Tensor, x: Tensor) -> Value:
    """log |dy/dx|, as a sum over the links of the chain rule, since their product may underflow."""
    moving = descendants([x], topological_order([y]))
    total: Value = 0.0
    while y is not x:
        links = [each for each in y.inputs if each in moving]
        is_chain = len(links) == 1 and links[0].dtype.kind == "f" and y.op.is_elementwise
        source = links[0] if is_chain else x
        if is_chain and y.op in _LOG_SLOPES and source is y.inputs[0]:
            total = total + _LOG_SLOPES[y.op](*y.inputs)
        else:
            total = total + ops.log(ops.abs(fwd_gradients([y], [source])[0]))
        y = source
    return total
