"""The logarithm of the probability of an interval, for quantizing, truncating and censoring."""

from __future__ import annotations

import math
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from probgraph import ops, special
from probgraph.distributions.masking import unless
from probgraph.graph import Array, Tensor, Value, elementwise
from probgraph.graph.floats import EPSILON

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution

Rule = list[tuple[Value, Value]]

# A cell that holds less than this share of its tail is narrow: a difference of tails would lose
# over two digits, while the density is nearly always flat enough for four nodes.
_NARROW = 1 / 128
# Quadrature must see the log density vary less than this, and must agree with the difference of
# tails to within what that may have lost. Otherwise the density is not smooth across the cell.
_FLAT = 0.05
_AGREEMENT = 1e-11
# Two log masses that are this close are one, found in two ways.
_SAME_MASS = 1e-6

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)


def between(law: Distribution, lower: Value, upper: Value) -> Value:
    """log P[lower < X <= upper], from the smaller tail, or by quadrature in a narrow cell."""
    support, ordered = law._range, lower < upper
    from_start = ordered & (lower < support.low if law._has_atoms else lower <= support.low)
    to_end = ordered & (upper >= support.high)
    # An end beyond the support is ordinary here, as in the first and last cells of a quantized
    # law. The other end stands in for it, since the fitter is fast only while all guards hold.
    first, last = ops.where(from_start, upper, lower), ops.where(to_end, lower, upper)
    below = ops.where(to_end, 0.0, law.log_cdf(last))
    above = ops.where(from_start, 0.0, law.log_survival_function(first))
    from_above = above < below
    tail = ops.where(from_above, above, below)
    beyond = ops.where(from_above, law.log_survival_function(last), law.log_cdf(first))
    gap = ops.where(from_start | to_end, -math.inf, beyond - tail)
    difference = tail + special.log1mexp(gap)
    return unless(
        gap < -_NARROW, difference, lambda: _narrow(law, first, last, tail, gap, difference)
    )


def _narrow(
    law: Distribution, lower: Value, upper: Value, tail: Value, gap: Value, difference: Value
) -> Value:
    """The mass of cells where the tails nearly cancel, which includes empty cells and NaN."""
    integer = law._range.integer
    if integer:
        lower, upper = ops.floor(lower), ops.floor(upper)
    empty = ((tail == -math.inf) | (gap >= 0) | (lower >= upper)) & ops.logical_not(
        ops.is_nan(tail)
    )
    difference = ops.where(empty, -math.inf, difference)
    if law._has_atoms and not integer:
        return difference
    if integer or law._kink is None:
        rule = quadrature_rule(lower, upper, integer=integer)
    else:
        kink = ops.minimum(ops.maximum(law._kink, lower), upper)
        rule = quadrature_rule(lower, kink) + quadrature_rule(kink, upper)
    heights = [law.log_prob(node) for node, _ in rule]
    rises = [height - heights[0] for height in heights]
    terms = [weight * ops.exp(rise) for (_, weight), rise in zip(rule, rises, strict=True)]
    quadrature: Value = heights[0] + ops.log(reduce(ops.add, terms))
    flat = reduce(ops.maximum, map(ops.square, rises)) < _FLAT**2
    mismatch = (ops.exp(quadrature - tail) + ops.expm1(gap)) / (1 - tail)
    trusted: Value = flat & (ops.square(mismatch) < _AGREEMENT**2) & (lower < upper)
    return ops.where(trusted, quadrature, difference)


def quadrature_rule(lower: Value, upper: Value, *, integer: bool = False) -> Rule:
    """Four nodes with their weights for the integral, or the sum, over lower < x <= upper.

    The integral is Gauss-Legendre's. The sum is over whole numbers between whole ends; it takes
    the first, the last and two near Lobatto's nodes, and is exact for cubics and for up to four
    terms.
    """
    width = upper - lower
    if not integer:
        pairs = zip(_NODES, _WEIGHTS, strict=True)
        return [(lower + width * ((1 + node) / 2), width * (weight / 2)) for node, weight in pairs]
    span = width - 1
    step = ops.floor(span * ((1 - 1 / math.sqrt(5)) / 2) + 0.5)
    # Match the second moment. With one or two terms the step is zero and any split would do.
    share = 0.5 - (span - 1) / ops.maximum(step, 1.0) * (span / ops.maximum(span - step, 1.0)) / 12
    outer, inner = width * share, width * (0.5 - share)
    return [(lower + 1, outer), (lower + 1 + step, inner), (upper - step, inner), (upper, outer)]


def just_below(law: Distribution, x: Value) -> Value:
    """A point t for which X > t means X >= x, and X <= t means X < x."""
    if law._range.integer:
        return ops.ceil(x) - 1
    return step_down(x) if law._has_atoms else x


def is_atom(law: Distribution, x: Value) -> Value:
    """Whether the single point `x` has positive probability."""
    if not law._has_atoms:
        return False
    log_prob = law.log_prob(x)
    if law._range.integer:
        return log_prob > -math.inf
    # At an atom log_prob is the mass of the point; a density is far above the mass of a few floats.
    return (log_prob > -math.inf) & (law._log_window_mass(x, x) > log_prob - _SAME_MASS)


@elementwise
def step_down(x: Array) -> Array:
    """A few floats below `x`, since a transformed atom is placed only to within rounding."""
    below: Array = np.nextafter(x * (1 - 16 * EPSILON * np.sign(x)), -np.inf)
    return below


@step_down.vjp
def _step_down_vjp(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    return g


def is_always(value: Value, constant: float) -> bool:
    """Whether `value` is known to equal `constant` throughout."""
    return not isinstance(value, Tensor) and bool(np.all(value == constant))
