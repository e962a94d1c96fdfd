"""Tails as integrals of a law's own density, from x outward and in log space.

A tail is the density at x times Mills' ratio, the integral of f(x + step) / f(x). That ratio
neither underflows nor cancels, however far out x is. It is taken over v, for step = s expm1(v),
where s is the distance in which the density falls a few times over: a light tail is then a smooth
hump, and a power tail an exponential. Panels in v are halved until a polynomial fits each.

For Tensors an op finds the steps and their weights, with no gradient, and the sum is built from the
law's formulas. The steps ride on x and stretch with the room up to a finite end of the support, so
the sum has the derivatives of the integral.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from probgraph import ops, special
from probgraph.distributions.batches import Floats, Indices, are_valid, flat, in_pieces, members
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.numerical.substitution import substitute
from probgraph.graph import Array, Shape, Tensor, Value, op
from probgraph.graph.floats import FORMULA_ERROR, LARGEST
from probgraph.parameters.construction import common_shape
from probgraph.parameters.results import spanned_shape
from probgraph.special.kernels.remainders import unit_quadrature

_NODES, _WEIGHTS = unit_quadrature(32)
# A rule is exact to twice the degree that `_roughness` sees, so its error is about this squared.
_SMOOTH = 3e-9
# At a zero of the density f log f is not analytic, and the error is not squared.
_SMOOTH_WITH_LOG = 1e-11
# Only a power tail reaches further in v than this, and it is smooth beyond.
_FIRST_WIDTH = 4.0
# The log density falls by this much over s, and the integrand by that much where it is cut.
_FALL, _DEPTH = 3.0, 38.0
# A point that needs more panels has a density that is not smooth.
_MOST_PANELS = 400
# So many points are integrated together, which bounds the memory.
_BLOCK = 1024
# From so many points of one law on, only one in each group gets a rule of its own.
_LONG, _GROUP = 256, 16
# A density costs hardly more at so many points than at one.
_CHEAP_CALL = 100


class TailsByQuadrature(Distribution):
    """A continuous law whose tails, hazard and entropy come from its density.

    The density must be smooth, and have one peak.
    """

    @property
    def _pivot(self) -> Value:
        """A point near the peak. Each tail from there must hold a few percent of the mass."""
        raise self._missing("a point in its body", "_pivot")

    def _log_density_ratio(self, x: Value, step: Value) -> Value:
        """log f(x + step) - log f(x). A family may know a form that does not cancel far out."""
        return self._log_prob(x + step) - self._log_prob(x)

    def _log_mills_ratio(self, x: Value, upper: Value) -> Value:
        """The logarithm of the `upper` or else the lower tail at x, over the density there."""
        room = self._room(x, upper)
        if not (self._symbolic or isinstance(room, Tensor)):
            is_long = np.size(room) >= _LONG and self.batch_shape == ()
            integrals = _in_groups if is_long else _log_integrals
            return integrals(self, np.asarray(x), np.asarray(room))
        steps, log_weights = self._rule(x, room)
        return ops.reduce_logsumexp(log_weights + self._log_density_ratio(x, steps), 0)

    def _room(self, x: Value, upper: Value) -> Value:
        return ops.where(upper, self._range.high, self._range.low) - x

    def _rule(self, x: Value, room: Value, *, with_log: bool = False) -> tuple[Value, Value]:
        """Steps from x into its `room`, along a new first axis, and their log weights.

        They resolve the density, and if `with_log` its product with its logarithm.
        """
        fixed = [ops.stop_gradient(value) for value in (x, room, *self._tensors())]
        rule = outward_rule(*fixed, law=self, with_log=with_log)
        room = ops.where(ops.is_finite(room), room, 1.0)
        stretch = room / ops.stop_gradient(room)
        return rule[0] * stretch, rule[1] + ops.log(stretch)

    def _log_outer_tail(self, x: Value) -> tuple[Value, Value]:
        """Whether x is above the pivot, and the logarithm of the tail that leads away from it."""
        upper, log_density = x > self._pivot, self._log_prob(x)
        tail = log_density + self._log_mills_ratio(x, upper)
        return upper, ops.guard(log_density != -math.inf, tail, -math.inf)

    def _log_cdf(self, x: Value) -> Value:
        upper, tail = self._log_outer_tail(x)
        return ops.where(upper, special.log1mexp(tail), tail)

    def _log_survival_function(self, x: Value) -> Value:
        upper, tail = self._log_outer_tail(x)
        return ops.where(upper, tail, special.log1mexp(tail))

    def _log_hazard(self, x: Value) -> Value:
        upper, log_density = x > self._pivot, self._log_prob(x)
        mills = self._log_mills_ratio(x, upper)
        below = log_density - special.log1mexp(log_density + mills)
        return ops.where(upper, -mills, ops.guard(log_density != -math.inf, below, -math.inf))

    def _body(self) -> tuple[Value, Value, Value]:
        """Steps from the pivot along a new first axis, their probabilities and density ratios."""
        pivot = self._pivot
        rooms = self._room(pivot, False), self._room(pivot, True)
        sides = [self._rule(pivot, room, with_log=True) for room in rooms]
        steps, log_weights = (ops.concat(list(pair), 0) for pair in zip(*sides, strict=True))
        ratios = self._log_density_ratio(pivot, steps)
        terms = log_weights + ratios
        return steps, ops.exp(terms - ops.reduce_logsumexp(terms, 0)), ratios

    def _body_moments(self) -> tuple[Value, Value]:
        """The mean and the variance, if the tails are light."""
        steps, shares, _ = self._body()
        shift = ops.reduce_sum(shares * steps, 0)
        return self._pivot + shift, ops.reduce_sum(ops.chain(shares, ops.square(steps - shift)), 0)

    def _entropy(self) -> Value:
        _, shares, ratios = self._body()
        return -self._log_prob(self._pivot) - ops.reduce_sum(ops.chain(shares, ratios), 0)


class _Rule(NamedTuple):
    """Panels, one in each column, for the points at the flat positions `owner`."""

    owner: Indices
    steps: Floats
    log_weights: Floats
    log_integral: Floats


def _log_integrals(law: TailsByQuadrature, x: Array, room: Array) -> Floats:
    shape = np.broadcast_shapes(room.shape, spanned_shape(law))
    result = np.full(math.prod(shape), np.nan)
    for owner, _, _, log_integral in _rules(law, x, room, shape, with_log=False):
        result[owner] = -np.inf
        np.logaddexp.at(result, owner, log_integral)
    return result.reshape(shape)


def _in_groups(law: TailsByQuadrature, x: Array, room: Array) -> Floats:
    """The same for many points of one law: a short rule leads to the end of each group."""
    shape, (nodes, weights) = room.shape, unit_quadrature(8)
    x, room = flat(x, shape), room.ravel()
    result = np.full(x.size, np.nan)
    for sign in (-1, 1):
        side = np.flatnonzero((sign * room > 0) & np.asarray(law._range.contains(x)))
        side = side[np.argsort(-sign * x[side])]
        leaders, group = side[::_GROUP], np.arange(side.size) // _GROUP
        beyond = _log_integrals(law, x[leaders], room[leaders])[group]
        gap = x[leaders][group] - x[side]
        ratios = np.asarray(law._log_density_ratio(x[side], gap * np.append(nodes, 1)[:, None]))
        heights = np.exp(ratios[:-1])
        mean = weights @ heights
        is_smooth = (_roughness(heights) < _SMOOTH * mean) & (np.abs(ratios[-1]) < _FALL)
        value = np.logaddexp(np.log(mean * np.abs(gap)), ratios[-1] + beyond)
        result[side] = np.where(is_smooth, value, np.nan)
    rest = np.isnan(result)
    result[rest] = _log_integrals(law, x[rest], room[rest])
    return result.reshape(shape)


def _rule_shape(_: Shape, room: Shape, *__: Shape, law: Distribution, with_log: bool) -> Shape:
    shape = common_shape({"x": room, "the parameters": law.batch_shape}, type(law).__name__)
    return None if shape is None else (2, None, *shape)


@op(shape=_rule_shape, dtype=lambda *_, **__: np.dtype(np.float64))
def outward_rule(
    x: Array, room: Array, *values: Array, law: TailsByQuadrature, with_log: bool
) -> Array:
    """The steps and the log weights for `law`, whose Tensors have the given `values`."""
    law = substitute(law, values)
    shape = np.broadcast_shapes(np.shape(room), spanned_shape(law))
    rules = list(_rules(law, x, room, shape, with_log))
    most = max((np.bincount(rule.owner).max() for rule in rules), default=1)
    table = np.zeros((2, _NODES.size, most, math.prod(shape)))
    # A point with fewer panels is filled up at no weight, and one with none gets NaN.
    table[1], table[1, :, 0] = -np.inf, np.nan
    for owner, steps, log_weights, _ in rules:
        rank = np.arange(owner.size) - np.searchsorted(owner, owner)
        table[:, :, rank, owner] = steps, log_weights
    return table.reshape(2, _NODES.size * most, *shape)


def _rules(
    law: TailsByQuadrature, x: Array, room: Array, shape: tuple[int, ...], with_log: bool
) -> Iterator[_Rule]:
    """Block by block, for the points that are inside the support of a valid law."""
    x, room, support = flat(x, shape), flat(room, shape), law._range
    inside = (flat(support.low, shape) <= x) & (x <= flat(support.high, shape)) & np.isfinite(x)
    positions = np.flatnonzero(inside & are_valid(law, shape))
    for block in in_pieces(positions, _BLOCK):
        rule = _panels(members(law, shape, block), x[block], room[block], with_log)
        yield rule._replace(owner=block[rule.owner])


def _panels(law: TailsByQuadrature, x: Floats, room: Floats, with_log: bool) -> _Rule:
    """The panels for a vector of points, in the order of those."""
    sign, reach = np.sign(room), np.minimum(np.abs(room), LARGEST)

    def fall(distance: Floats) -> Floats:
        return -np.asarray(law._log_density_ratio(x, sign * np.minimum(distance, reach)))

    unit = np.minimum(_least(lambda s: fall(s) < _FALL, x.size, -1074, 1024, bits=12), reach)
    end = _least(lambda v: fall(unit * np.expm1(v)) - v < _DEPTH, x.size, -2, 10, bits=7)
    limit = np.nan_to_num(np.logaddexp(0, np.log(reach) - np.log(unit)))
    # The density's rounding errors are no reason to split a panel.
    noise = FORMULA_ERROR * (1 + np.abs(law._log_prob(x)))

    found: list[_Rule] = []
    end = np.minimum(end, limit)
    (long,) = np.nonzero(end > 2 * _FIRST_WIDTH)
    owner = np.append(np.arange(x.size), long)
    start = np.append(np.zeros(x.size), np.full(long.size, _FIRST_WIDTH))
    width = end[owner] - start
    width[long] = _FIRST_WIDTH
    total, spent = np.zeros((2, x.size))
    while owner.size:
        spent += np.bincount(owner, minlength=x.size)
        if spent.max() > _MOST_PANELS:
            raise ArithmeticError(
                f"{type(law).__name__}: quadrature of the tail at {x[spent.argmax()]} did not "
                f"settle within {_MOST_PANELS} panels, since the density is too rough there."
            )
        v = start + width * _NODES[:, None]
        steps = (sign * unit)[owner] * np.expm1(v)
        ratios = np.asarray(members(law, x.shape, owner)._log_density_ratio(x[owner], steps))
        heights = np.exp(ratios + v)
        integral = _WEIGHTS @ heights * width
        size = (total + np.bincount(owner, integral, x.size))[owner]
        # A panel's error is its integral times the square of its relative roughness.
        allowed = _SMOOTH * np.sqrt(size * integral) + noise[owner] * size
        rough = _roughness(heights) * width > allowed
        if with_log:
            allowed = (_SMOOTH_WITH_LOG + noise[owner]) * size
            rough |= _roughness(ops.chain(heights, ratios)) * width > allowed
        log_unit = np.log(unit[owner])
        log_weights = np.log(_WEIGHTS)[:, None] + v + (np.log(width) + log_unit)
        rule: tuple[Array, ...] = owner, steps, log_weights, np.log(integral) + log_unit
        found.append(_Rule(*(field[..., ~rough] for field in rule)))
        total += np.bincount(owner[~rough], integral[~rough], x.size)
        owner, start, width = owner[rough], start[rough], width[rough] / 2
        owner, start, width = np.tile(owner, 2), np.append(start, start + width), np.tile(width, 2)
    fields = [np.concatenate(field, axis=-1) for field in zip(*found, strict=True)]
    order = np.argsort(fields[0], kind="stable")
    return _Rule(*(field[..., order] for field in fields))


def _roughness(heights: Array) -> Floats:
    """The size of the last two Legendre coefficients of the polynomial through each column."""
    size: Floats = np.abs(_last_coefficients(len(heights)) @ heights).sum(axis=0)
    return size


@cache
def _last_coefficients(count: int) -> Floats:
    nodes, weights = unit_quadrature(count)
    polynomials: Array = np.polynomial.legendre.legvander(2 * nodes - 1, count - 1)
    rows: Floats = 2 * count * weights * polynomials[:, -2:].T
    return rows


def _least(
    is_short: Callable[[Floats], Array], count: int, low: float, high: float, bits: int
) -> Floats:
    """For `count` points, the least power from 2**low to 2**high that is not too short.

    The exponent is found to so many `bits`: one in each round, or several if the points are few.
    """
    exponent, stride = np.full(count, float(low)), high - low
    while bits:
        now = min(bits, max(1, (_CHEAP_CALL // count).bit_length()))
        bits, stride = bits - now, stride / 2**now
        trials = exponent + stride * np.arange(1, 2**now)[:, None]
        exponent += stride * np.logical_and.accumulate(is_short(np.exp2(trials))).sum(axis=0)
    power: Floats = np.exp2(exponent + stride)
    return power
